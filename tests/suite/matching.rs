//! Messages and calls that look alike, and must still be told apart.

use serde_json::json;

use crate::support::amqp091::*;

fn with_id(id: &str) -> Properties<'_> {
    Properties {
        message_id: Some(id),
        ..Properties::default()
    }
}

#[test]
fn each_tenant_has_its_own_journeys() {
    const TENANTS: u64 = 300;
    let mut script = Script::open(60);
    let mut tenants = Vec::new();
    for tenant in 0..TENANTS {
        script
            .reconnect_to(&format!("tenant-{tenant}"))
            .publish_with("jobs", with_id("1"), b"x");
        tenants.push(script.conn);
    }
    for &conn in tenants.iter().rev() {
        script.conn = conn;
        script.deliver_with("jobs", 1, with_id("1"), "x");
    }
    // Its virtual host was not captured, so any of them may be meant.
    script.conn = script.capture.join(5672);
    script.deliver_with("jobs", 1, with_id("1"), "x");
    let mut expected: Vec<_> = (1..=TENANTS).rev().map(Some).collect();
    expected.push(None);
    assert_eq!(
        json!(
            script
                .column("message", "/published_as")
                .as_array()
                .unwrap()[TENANTS as usize..]
        ),
        json!(expected)
    );
}

#[test]
fn a_virtual_host_that_was_not_captured_may_be_any() {
    let mut script = Script::joined(5672);
    let joined = script.publish("jobs", "first").conn;
    script
        .reconnect_to("shop")
        .deliver("jobs", 1, "first")
        .publish("jobs", "second")
        .conn = joined;
    assert_eq!(
        script
            .deliver("jobs", 1, "second")
            .column("message", "/published_as"),
        json!([null, 1, null, 3])
    );
}

#[test]
fn a_reply_stays_in_its_virtual_host() {
    let reply = Properties {
        correlation_id: Some("1"),
        ..Properties::default()
    };
    let call = Properties {
        reply_to: Some("replies"),
        ..reply
    };
    let mut script = Script::open(60);
    script
        .publish_with("sum", call, b"")
        .reconnect_to("other")
        .publish_with("sum", call, b"")
        .deliver_with("replies", 1, reply, "");
    assert_eq!(
        (
            script.column("rpc", "/request"),
            script.column("rpc", "/reply")
        ),
        (json!([2, 1]), json!([3, null]))
    );
}

fn call_and_reply(id: &str) -> (Properties<'_>, Properties<'_>) {
    let reply = Properties {
        correlation_id: Some(id),
        ..Properties::default()
    };
    let call = Properties {
        reply_to: Some("replies"),
        ..reply
    };
    (call, reply)
}

#[test]
fn a_reply_goes_to_its_own_caller_if_the_virtual_hosts_were_not_captured() {
    let (call, reply) = call_and_reply("1");
    let mut script = Script::joined(5672);
    let second = script.capture.join(5672);
    script
        .publish_with("sum", call, b"")
        .on(second)
        .publish_with("sum", call, b"")
        .deliver_with("replies", 1, reply, "")
        .idle(10.0);
    assert_eq!(script.column("rpc", "/request"), json!([2, 1]));
    assert_eq!(script.column("rpc", "/reply"), json!([3, null]));
    assert_eq!(script.column("finding", "/code"), json!([]));

    // This caller has had a reply, so the capture would show the next one too.
    script
        .publish_with("sum", call_and_reply("2").0, b"")
        .idle(10.0);
    assert_eq!(script.column("finding", "/code"), json!(["rpc-unanswered"]));
    assert_eq!(script.column("finding", "/conn"), json!([2]));
}

#[test]
fn two_calls_with_one_id_are_answered_by_two_published_replies() {
    let (call, reply) = call_and_reply("1");
    let mut script = Script::open(60);
    script
        .publish_with("sum", call, b"")
        .publish_with("sum", call, b"")
        .reconnect()
        .publish_with("replies", reply, b"")
        .publish_with("replies", reply, b"")
        .idle(10.0);
    assert_eq!(script.column("rpc", "/reply"), json!([3, 4]));
    assert_eq!(script.column("finding", "/code"), json!([]));
}

#[test]
fn equal_bodies_that_are_each_retried_once_make_no_loop() {
    let mut script = Script::open(60);
    script
        .qos(1, false)
        .consume("jobs")
        .repeat(10, |it, number| {
            it.deliver("jobs", 2 * number - 1, "same")
                .requeue(2 * number - 1)
                .redeliver("jobs", 2 * number, "same");
            it.client(&method(1, 60, 90, &[&(2 * number).to_be_bytes(), &[0]]))
        });
    assert_eq!(script.column("finding", "/code"), json!([]));
}

#[test]
fn replies_without_a_correlation_id_are_paired_by_order_and_blame_no_call() {
    let mut script = Script::open(60);
    for id in 1..=40 {
        script.publish_with(
            "sum",
            Properties {
                reply_to: Some("replies"),
                ..with_id(&id.to_string())
            },
            b"",
        );
    }
    script
        .consume_without_acks("replies")
        .repeat(39, |it, tag| it.deliver("replies", tag, "r"))
        .idle(10.0);
    let calls = script.records("rpc");
    let is_in_turn = |call: &&serde_json::Value| {
        call["reply"] == call["request"].as_u64().unwrap() + 40 && call["matched_by"] == "order"
    };
    assert_eq!(
        (calls.len(), calls.iter().filter(is_in_turn).count()),
        (40, 39)
    );
    assert_eq!(script.column("finding", "/code"), json!([]));
}

#[test]
fn a_task_is_a_call_only_if_its_result_is_wanted() {
    let calls = |headers: &[u8], is_another_answered: bool| {
        let task = |id| Properties {
            headers: Some(headers),
            reply_to: Some("me"),
            correlation_id: Some(id),
            ..Properties::default()
        };
        let mut script = Script::open(60);
        script
            .publish_with("celery", task("1"), b"")
            .publish_with("celery", task("2"), b"");
        if is_another_answered {
            script.deliver_with(
                "me",
                1,
                Properties {
                    correlation_id: Some("2"),
                    ..Properties::default()
                },
                "",
            );
        }
        script.records("rpc").len()
    };
    let task = text_entry("task", "add");
    let ignored = [&task[..], &short("ignore_result"), b"t\x01"].concat();
    assert_eq!(
        [
            calls(b"", false),
            calls(&task, false),
            calls(&task, true),
            calls(&ignored, true)
        ],
        [2, 0, 2, 0]
    );
}
