//! What STOMP's frames mean: acks, receipts, transactions, destinations, heart-beats and errors.

use serde_json::json;

use crate::support::stomp::{ACTIVEMQ, RABBITMQ, Talk, frame};
use crate::support::wire::Flag;
use crate::support::wire::Side::{Broker, Client};

/// Delivers three messages to the subscription `0`.
fn deliver_three(talk: &mut Talk) -> &mut Talk {
    for number in 1..=3 {
        talk.deliver("0", number, "/queue/a", &number.to_string());
    }
    talk
}

/// A consumer that has subscribed with these headers, and has been given three messages.
fn consumer(server: &str, headers: &str) -> Talk {
    let mut talk = Talk::open(server);
    deliver_three(talk.client(&format!("SUBSCRIBE|id:0|destination:/queue/a|{headers}")));
    talk
}

#[test]
fn the_ack_mode_decides_what_an_ack_settles() {
    for (mode, settled, problems) in [
        ("auto", json!([]), &[][..]),
        ("client", json!([1, 2, 3]), &[]),
        ("client-individual", json!([3]), &["unacked"]),
    ] {
        let mut talk = consumer(RABBITMQ, &format!("ack:{mode}"));
        talk.client("ACK|id:a3").disconnect();
        assert_eq!(talk.column("settlement", "/message"), settled);
        assert_eq!(talk.problems(), problems);
    }
}

#[test]
fn an_ack_stays_within_its_subscription_even_if_ids_are_shared() {
    let mut talk = Talk::open(ACTIVEMQ);
    for id in ["x", "y"] {
        talk.client(&format!(
            "SUBSCRIBE|id:{id}|destination:/topic/a|ack:client"
        ));
    }
    for (number, id) in [(1, "x"), (1, "y"), (2, "x"), (2, "y")] {
        talk.broker(&format!(
            "MESSAGE|destination:/topic/a|subscription:{id}|message-id:{number}"
        ));
    }
    talk.client("ACK|subscription:y|message-id:2");
    assert_eq!(talk.column("settlement", "/message"), json!([2, 4]));
}

#[test]
fn a_subscription_without_an_id_gets_the_messages_of_its_pattern() {
    let mut talk = Talk::open(ACTIVEMQ);
    talk.client("SUBSCRIBE|destination:/topic/prices.*|ack:client")
        .broker("MESSAGE|destination:/topic/prices.eu|message-id:1")
        .client("ACK|message-id:1");
    assert_eq!(
        talk.column("consumer", "/queue"),
        json!(["/topic/prices.*"])
    );
    assert_eq!(talk.column("settlement", "/outcome"), json!(["ack"]));
}

#[test]
fn an_unknown_mode_is_cumulative_until_an_ack_shows_otherwise() {
    let mut batches = Talk::joined(61613);
    deliver_three(&mut batches).client("ACK|id:a3").disconnect();
    assert_eq!(batches.column("settlement", "/message"), json!([1, 2, 3]));
    assert!(batches.problems().is_empty());

    let mut singly = Talk::joined(61613);
    deliver_three(&mut singly)
        .client("ACK|id:a3")
        .client("ACK|id:a1")
        .client("ACK|id:a2");
    singly
        .deliver("0", 4, "/queue/a", "4")
        .deliver("0", 5, "/queue/a", "5");
    singly.client("ACK|id:a5").disconnect();
    assert_eq!(singly.problems(), ["unacked"]);

    let mut automatic = Talk::joined(61613);
    deliver_three(&mut automatic).wait(120.0).disconnect();
    assert!(automatic.problems().is_empty());
}

#[test]
fn after_a_late_start_only_a_known_brokers_ack_header_shows_that_acks_are_owed() {
    for (ids, problems) in [
        (
            "message-id:T_0@@session-x@@1|ack:T_0@@session-x@@1",
            &["unacked"][..],
        ),
        (r"message-id:ID\cmq-1\c1|ack:ID\cmq-2\c1", &["unacked"]),
        ("message-id:T_0@@session-x@@1", &[]),
        (r"message-id:ID\cmq-1\c1|ack:client", &[]),
        ("message-id:1|ack:1", &[]),
    ] {
        let mut talk = Talk::joined(61613);
        talk.send("/queue/b", "").broker(&format!(
            "MESSAGE|destination:/queue/a|subscription:0|{ids}"
        ));
        assert_eq!(talk.disconnect().problems(), problems, "{ids}");
    }
}

#[test]
fn a_window_is_full_only_by_the_header_that_the_broker_reads() {
    for (server, headers, is_stalled) in [
        (RABBITMQ, "prefetch-count:3|activemq.prefetchSize:9", true),
        (RABBITMQ, "prefetch-count:9|activemq.prefetchSize:3", false),
        (ACTIVEMQ, "prefetch-count:9|activemq.prefetchSize:3", true),
        (ACTIVEMQ, "prefetch-count:3", false),
    ] {
        let mut talk = consumer(server, &format!("ack:client|{headers}"));
        talk.wait(8.0).client("ACK|id:a3").disconnect();
        assert_eq!(
            talk.problems() == ["prefetch-stall"],
            is_stalled,
            "{server} {headers}"
        );
    }
}

#[test]
fn a_nack_requeues_on_rabbitmq_and_rejects_one_message_on_activemq() {
    for (server, nack, requeues) in [
        (RABBITMQ, "NACK|id:a2", json!([true, true])),
        (RABBITMQ, "NACK|id:a2|requeue:False", json!([false, false])),
        (ACTIVEMQ, "NACK|id:a2", json!([false])),
    ] {
        let mut talk = consumer(server, "ack:client");
        assert_eq!(talk.client(nack).column("settlement", "/requeue"), requeues);
    }
}

#[test]
fn a_poison_message_is_followed_although_its_id_changes() {
    for (is_poison, problems) in [(true, &["redelivery-loop"][..]), (false, &[])] {
        let mut talk = Talk::open(RABBITMQ);
        talk.client("SUBSCRIBE|id:0|destination:/queue/a|ack:client-individual");
        for number in 0..20 {
            let body = if is_poison { 0 } else { number }.to_string();
            talk.deliver("0", number, "/queue/a|redelivered:true", &body)
                .client(&format!("NACK|id:a{number}"));
        }
        assert_eq!(talk.problems(), problems);
    }
}

#[test]
fn only_a_send_with_a_receipt_awaits_a_confirm() {
    let mut talk = Talk::open(RABBITMQ);
    talk.send("/queue/a", "1")
        .send("/queue/a|receipt:r", "2")
        .send("/queue/a|receipt:r", "3");
    talk.broker("RECEIPT|receipt-id:r")
        .wait(60.0)
        .bytes(Broker, "\n");
    assert_eq!(talk.column("settlement", "/message"), json!([2]));
    assert_eq!(talk.problems(), ["unconfirmed"]);
}

#[test]
fn a_lost_receipt_does_not_shift_those_with_the_same_id() {
    let mut talk = Talk::open(RABBITMQ);
    talk.send("/queue/a|receipt:r", "1")
        .lose(Broker, frame("RECEIPT|receipt-id:r", ""));
    talk.bytes(Broker, "\n")
        .wait(2.0)
        .send("/queue/a|receipt:r", "2");
    talk.broker("RECEIPT|receipt-id:r").disconnect();
    assert_eq!(talk.problems(), ["capture-gap"]);
}

#[test]
fn a_receipt_that_was_lost_before_the_protocol_was_known_is_not_missed() {
    let mut talk = Talk::joined(61613);
    talk.bytes(Client, b"end of a body\0")
        .bytes(Broker, "end of a frame\0");
    talk.send("/queue/a|receipt:1", "1")
        .lose(Broker, frame("RECEIPT|receipt-id:1", ""));
    talk.bytes(Broker, "\n").wait(2.0).bytes(Broker, "\n");
    talk.send("/queue/a|receipt:2", "2")
        .broker("RECEIPT|receipt-id:2")
        .disconnect();
    assert_eq!(talk.column("settlement", "/message"), json!([2]));
    assert_eq!(talk.problems(), ["capture-gap"]);
}

#[test]
fn a_subscription_whose_receipt_never_comes_is_unanswered() {
    for (headers, problems) in [
        ("receipt:1", &["request-unanswered"][..]),
        ("ack:auto", &[]),
    ] {
        let mut talk = Talk::open(RABBITMQ);
        talk.client(&format!("SUBSCRIBE|id:0|destination:/queue/a|{headers}"));
        assert_eq!(talk.wait(10.0).bytes(Broker, "\n").problems(), problems);
    }
}

#[test]
fn acks_count_at_the_commit_and_an_aborted_send_is_never_delivered() {
    let mut talk = consumer(RABBITMQ, "ack:client");
    talk.client("BEGIN|transaction:t")
        .client("ACK|id:a3|transaction:t");
    talk.send("/queue/a|transaction:t|receipt:never", "same")
        .client("ABORT|transaction:t");
    assert_eq!(talk.column("settlement", "/message"), json!([]));

    talk.client("BEGIN|transaction:t")
        .client("ACK|id:a3|transaction:t");
    talk.send("/queue/a|transaction:t", "same")
        .client("COMMIT|transaction:t|receipt:c");
    talk.broker("RECEIPT|receipt-id:c")
        .deliver("0", 4, "/queue/a", "same");
    talk.client("ACK|id:a4").disconnect();
    assert_eq!(talk.column("settlement", "/message"), json!([1, 2, 3, 6]));
    assert_eq!(talk.column("message", "/published_as")[5], 5);
    assert!(talk.problems().is_empty());
}

#[test]
fn a_topic_gives_each_subscriber_a_copy_and_a_queue_does_not() {
    for (sent, subscribed, delivered, second) in [
        ("/topic/a", "/topic/a", "/topic/a", 1),
        ("/exchange/e/k", "/exchange/e/#", "/exchange/e/k", 1),
        ("/exchange/amq.topic/a", "/topic/a", "/topic/a", 1),
        ("/topic/a", "/topic/a|x-queue-name:shared", "/topic/a", 2),
        ("/topic/a", "/amq/queue/bound", "/topic/a", 2),
        ("/amq/queue/a", "/queue/a", "/queue/a", 2),
    ] {
        let mut talk = Talk::open(RABBITMQ);
        for id in ["x", "y"] {
            talk.client(&format!("SUBSCRIBE|id:{id}|destination:{subscribed}"));
        }
        talk.send(sent, "same").send(sent, "same");
        talk.deliver("x", 1, delivered, "same")
            .deliver("y", 2, delivered, "same");
        let expected = json!([null, null, 1, second]);
        assert_eq!(
            talk.column("message", "/published_as"),
            expected,
            "{subscribed}"
        );
    }
}

#[test]
fn a_call_through_a_temporary_queue_finds_its_reply() {
    let mut talk = Talk::open(RABBITMQ);
    talk.client("SUBSCRIBE|id:0|destination:/queue/rpc")
        .send(
            "/queue/rpc|reply-to:/temp-queue/mine|correlation-id:7",
            "ask",
        )
        .deliver(
            "0",
            1,
            "/queue/rpc|reply-to:/reply-queue/amq.gen-1|correlation-id:7",
            "ask",
        )
        .send("/reply-queue/amq.gen-1|correlation-id:7", "answer")
        .deliver(
            "/temp-queue/mine",
            2,
            "/queue/amq.gen-1|correlation-id:7",
            "answer",
        );
    talk.wait(60.0).disconnect();
    assert_eq!(
        talk.column("message", "/published_as"),
        json!([null, 1, null, 3])
    );
    assert_eq!(talk.column("rpc", "/reply"), json!([4]));
    assert!(talk.problems().is_empty());
}

#[test]
fn each_side_has_its_own_heartbeat_timeout() {
    for (client, broker, problems) in [
        ("1000,0", "0,2000", &["heartbeat-missed"][..]),
        ("9000,1000", "1000,1000", &[]),
        ("0,1000", "1000,1000", &[]),
    ] {
        let mut talk = Talk::connected();
        talk.log_in(
            &format!("heart-beat:{client}"),
            &format!("heart-beat:{broker}"),
        );
        for _ in 0..8 {
            talk.wait(1.0).bytes(Broker, "\n");
        }
        assert_eq!(talk.disconnect().problems(), problems, "{client}");
    }
}

/// Logs in to ActiveMQ with heart-beats of a second, which only the client then sends.
fn silent_broker(seconds: f64) -> Talk {
    let mut talk = Talk::connected();
    let beats = "heart-beat:1000,1000";
    talk.log_in(beats, &format!("{beats}|server:{ACTIVEMQ}"));
    for _ in 0..4 {
        talk.wait(seconds / 4.0).bytes(Client, "\n");
    }
    talk
}

/// Returns a field of the finding with this code.
fn said(talk: &Talk, code: &str, field: &str) -> String {
    let records = talk.records();
    let finding = records.iter().find(|record| record["code"] == code);
    finding.expect(code)[field].to_string()
}

#[test]
fn a_healthy_broker_may_be_silent_for_two_intervals() {
    for (seconds, problems) in [(2.01, &[][..]), (2.5, &["heartbeat-missed"])] {
        let mut talk = silent_broker(seconds);
        assert_eq!(talk.bytes(Broker, "\n").disconnect().problems(), problems);
    }
    for (seconds, cause) in [(1.2, "gave up too soon"), (3.0, "stalled")] {
        let said = said(
            silent_broker(seconds).hang_up(Client),
            "heartbeat-missed",
            "cause",
        );
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_lost_answer_to_the_login_is_still_an_answer() {
    for is_error_captured in [true, false] {
        let mut talk = Talk::open(RABBITMQ);
        talk.lose(Client, frame("DISCONNECT|receipt:bye", ""))
            .broker("RECEIPT|receipt-id:bye")
            .hang_up(Broker)
            .hang_up(Client);
        talk.conn = talk.capture.connect(61613);
        talk.client("CONNECT|accept-version:1.2")
            .lose(Broker, frame("CONNECTED|version:1.2", ""))
            .client("SUBSCRIBE|id:0|destination:/amq/queue/a");
        let error = frame("ERROR|message:not_found", "");
        let expected: &[_] = if is_error_captured {
            talk.bytes(Broker, error);
            &["capture-gap", "connection-error"]
        } else {
            talk.lose(Broker, error);
            &["capture-gap"]
        };
        let mut problems = talk.hang_up(Broker).hang_up(Client).problems();
        problems.dedup();
        assert_eq!(problems, expected);
    }
}

#[test]
fn a_later_frame_is_an_answer_although_the_brokers_syn_is_lost_too() {
    let mut talk = Talk::connected();
    talk.capture.segments.remove(1);
    talk.client("CONNECT|accept-version:1.2")
        .lose(Broker, frame("CONNECTED|version:1.2", ""))
        .client("SUBSCRIBE|id:0|destination:/amq/queue/a")
        .broker("ERROR|message:not_found");
    let problems = talk.hang_up(Broker).hang_up(Client).problems();
    assert_eq!(problems, ["connection-error"]);
}

#[test]
fn ends_whose_last_bytes_are_lost_show_no_crash() {
    for is_lost in [true, false] {
        let mut talk = Talk::open(RABBITMQ);
        let first = talk.conn;
        talk.conn = talk.capture.connect(61613);
        talk.log_in("host:/", "server:other");
        for conn in [first, talk.conn] {
            talk.conn = conn;
            if is_lost {
                talk.lose(Broker, frame("ERROR|message:not_found", ""));
            }
            talk.hang_up(Broker).hang_up(Client);
        }
        assert_eq!(talk.problems().contains(&"broker-down".into()), !is_lost);
    }
}

#[test]
fn a_broker_that_goes_without_a_goodbye_may_have_been_stopped() {
    for (is_lost, goodbye) in [(false, "with no goodbye"), (true, "does not show whether")] {
        let mut talk = Talk::open(ACTIVEMQ);
        if is_lost {
            talk.lose(Broker, frame("ERROR|message:connection_forced", ""));
        }
        talk.hang_up(Broker).hang_up(Client).wait(1.0);
        let attempt = talk.capture.join(61613);
        talk.capture.segment(attempt, Client, Flag::Syn, &[]).ack = None;
        talk.capture.segment(attempt, Broker, Flag::Reset, &[]);
        assert!(said(&talk, "broker-down", "summary").contains(goodbye));
        assert!(said(&talk, "broker-down", "cause").contains("died or was stopped"));
    }
}

#[test]
fn an_end_is_abrupt_only_if_the_capture_would_have_shown_a_disconnect() {
    assert_eq!(
        Talk::open(RABBITMQ).hang_up(Client).problems(),
        ["abrupt-disconnect"]
    );
    assert!(
        Talk::open(RABBITMQ)
            .client("DISCONNECT")
            .hang_up(Client)
            .problems()
            .is_empty()
    );
    let mut cut = Talk::open(RABBITMQ);
    cut.lose(Client, "DISC")
        .bytes(Client, "ONNECT\n\n\0")
        .bytes(Client, "\n");
    assert_eq!(cut.hang_up(Client).problems(), ["capture-gap"]);
    let mut late = Talk::joined(61613);
    assert!(
        late.broker("RECEIPT|receipt-id:bye")
            .hang_up(Broker)
            .problems()
            .is_empty()
    );
}

#[test]
fn an_error_is_a_failed_login_only_in_place_of_connected() {
    let error = "ERROR|message:Access is denied";
    let mut refused = Talk::connected();
    refused
        .client("CONNECT|login:app")
        .broker(error)
        .hang_up(Broker);
    assert_eq!(refused.problems(), ["auth-failed"]);
    let mut unseen = Talk::joined(61613);
    unseen
        .client("CONNECT|login:app")
        .send("/queue/a", "")
        .broker(error);
    assert_eq!(unseen.problems(), ["connection-error"]);
    let mut later = Talk::open(ACTIVEMQ);
    assert_eq!(
        later.broker(error).hang_up(Broker).problems(),
        ["connection-error"]
    );
}

#[test]
fn an_error_refuses_the_send_that_it_names_or_that_alone_came_before_it() {
    for (sends, error, refused) in [
        (2, "ERROR|message:full|receipt-id:1", json!([1])),
        (1, "ERROR|message:full", json!([1])),
        (2, "ERROR|message:full", json!([])),
        (1, "ERROR|message:connection_forced", json!([])),
    ] {
        let mut talk = Talk::open(RABBITMQ);
        for receipt in 1..=sends {
            talk.send(&format!("/queue/a|receipt:{receipt}"), "");
        }
        talk.broker(error);
        assert_eq!(talk.column("settlement", "/message"), refused, "{error}");
        assert!(!talk.problems().contains(&"publish-nacked".into()));
        assert!(talk.problems().contains(&"connection-error".into()));
    }
}

#[test]
fn a_subscription_that_the_broker_cancels_is_no_error_of_the_connection() {
    let mut talk = consumer(RABBITMQ, "ack:auto");
    talk.broker("ERROR|message:Server cancelled subscription|subscription:0");
    assert_eq!(talk.disconnect().problems(), ["consumer-cancelled"]);
}

#[test]
fn dead_letters_are_known_by_either_brokers_headers() {
    for (headers, is_dead) in [
        (
            "x-first-death-queue:jobs|x-first-death-reason:rejected",
            true,
        ),
        (
            "original-destination:/queue/jobs|dlqDeliveryFailureCause:poison",
            true,
        ),
        ("original-destination:/topic/VirtualTopic.jobs", false),
    ] {
        let mut talk = Talk::joined(61613);
        talk.deliver("0", 1, &format!("/queue/dead|{headers}"), "");
        let codes = talk.column("finding", "/code");
        assert_eq!(
            codes.as_array().unwrap().contains(&json!("dead-lettered")),
            is_dead
        );
    }
}
