//! `--redact` also covers the places where an error, a request or a report quotes the application.

use std::fs;

use crate::redact::{diagnosis, outputs, path_of, saved};
use crate::support::amqp10::{self, composite, described, map, null, string, symbol};
use crate::support::amqp091::{Script, method, short};
use crate::support::openwire::{self, Id, queue, text_message};
use crate::support::planted::{BODY, has_trace};
use crate::support::wire::Capture;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{json, of_type, text};

/// Checks that the planted text is shown without `--redact`, and that with it nothing else changes.
/// Returns all that the redacted runs have put out.
fn assert_redacted(capture: &Capture) -> String {
    let file = capture.file();
    let path = path_of(&file);
    let plain = text(&[path, "--show", "all", "--json"]);
    assert!(has_trace(plain.as_bytes(), BODY));

    let outputs = outputs(path, &[]);
    assert!(!has_trace(&outputs, BODY));
    assert!(diagnosis(&[path, "--redact"]) == diagnosis(&[path]));
    assert!(diagnosis(&[path_of(&saved(&[path]))]) == diagnosis(&[path]));
    String::from_utf8_lossy(&outputs).into_owned()
}

#[test]
fn a_clients_reasons_for_closing_are_redacted_and_still_make_one_finding() {
    let close = |reason: &str| [&541u16.to_be_bytes()[..], &short(reason), &[0; 4]].concat();
    let mut script = Script::open(60);
    for order in [9, 10, 11] {
        let reason = close(&format!("order {order} of {BODY} failed"));
        script.client(&method(1, 20, 40, &[&reason]));
        script.broker(&method(1, 20, 41, &[])).open_channel(1);
    }
    script.broker(&method(1, 20, 40, &[&close("the broker's words")]));
    script.client(&method(0, 10, 50, &[&close(BODY)]));
    assert!(assert_redacted(&script.capture).contains("the broker's words"));
}

#[test]
fn a_rejection_and_its_echo_keep_only_their_condition() {
    let info = map(&[("DeadLetterReason", string(BODY))]);
    let error = composite(0x1d, &[symbol("app:invalid-order"), string(BODY), info]);
    let rejected = composite(0x25, std::slice::from_ref(&error));
    let mut talk = amqp10::Talk::begun();
    talk.consumer(1, "/queues/jobs").flow(Client, 1, 0, 10);
    talk.transfer(Broker, 1, 0, &amqp10::message("m", b"x"));
    talk.dispose(Client, 0, 0, rejected.clone());
    let (zero, settled) = (amqp10::uint(0), amqp10::flag(true));
    let echo = [amqp10::flag(false), zero.clone(), zero, settled, rejected];
    talk.say(Broker, 0x15, &echo);
    talk.detach(Client, 1, error.clone());
    talk.say(Client, 0x17, std::slice::from_ref(&error));
    talk.say(Client, 0x18, &[error]);
    assert!(assert_redacted(&talk.capture).contains("app:invalid-order"));
}

#[test]
fn a_client_that_times_out_is_diagnosed_from_the_saved_file() {
    let description = format!("{BODY}: local-idle-timeout expired");
    let error = amqp10::error("amqp:resource-limit-exceeded", &description);
    let mut talk = amqp10::Talk::begun();
    talk.say(Client, 0x18, &[error]);
    assert_redacted(&talk.capture);

    let advice = |path: &str| of_type(&json(&[path]), "finding")[0]["advice"].clone();
    let file = talk.capture.file();
    let original = advice(path_of(&file));
    assert!(original.is_string());
    assert_eq!(advice(path_of(&saved(&[path_of(&file)]))), original);
}

#[test]
fn a_binding_by_management_request_loses_the_values_that_it_matches() {
    let arguments = map(&[("x-match", string("any-with-x")), ("to", string(BODY))]);
    let body = map(&[("source", string("orders")), ("arguments", arguments)]);
    let [id, to, subject] = ["1", "/bindings", "POST"].map(string);
    let properties = composite(0x73, &[id, null(), to, subject, string("$me")]);
    let mut talk = amqp10::Talk::begun();
    talk.publisher(1, "/management");
    talk.transfer(Client, 1, 0, &[properties, described(0x77, body)].concat());
    assert!(assert_redacted(&talk.capture).contains("any-with-x"));
}

#[test]
fn a_consumers_exception_keeps_only_its_class() {
    let mut talk = openwire::Talk::logged_in(openwire::DEFAULT);
    talk.subscribe(1, &queue("orders"), 10, false);
    talk.dispatch(1, &text_message(1, "x"));
    talk.client(22, false, |it| {
        it.cached(&queue("orders")).cached(&Id::Null);
        it.cached(&Id::Consumer(1)).raw(&[1]).none(2).int(1);
        // The exception has no stack trace, and then a cause.
        it.flag(true).string("java.lang.Throwable").string(BODY);
        it.raw(&[0, 0]).throwable("com.example.BadOrder", BODY)
    });

    let cause = [&[9, 0, BODY.len() as u8], BODY.as_bytes()].concat();
    let dead_letter = openwire::Message {
        destination: queue("ActiveMQ.DLQ"),
        original_destination: queue("orders"),
        properties: openwire::map(&[("dlqDeliveryFailureCause", &cause)]),
        ..text_message(1, "x")
    };
    talk.subscribe(2, &queue("ActiveMQ.DLQ"), 10, false);
    talk.dispatch(2, &dead_letter);
    let outputs = assert_redacted(&talk.capture);
    assert!(outputs.contains("com.example.BadOrder") && outputs.contains("dead-lettered"));
}

#[test]
fn a_page_says_that_it_is_redacted_and_does_not_quote_the_filter() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    let filter = r#"message_id == "story-1""#;
    let flags = [
        "--redact",
        "--show-secrets",
        "--html",
        page.to_str().unwrap(),
    ];
    text(&[&["captures/fanout-topic.pcap", "-Y", filter], &flags[..]].concat());
    let page = fs::read_to_string(page).unwrap();
    assert!(!page.contains("story-1"));
    assert!(page.contains("This page is redacted") && page.contains("What remains: passwords"));
}

#[test]
fn suggested_commands_stay_redacted() {
    let report = text(&["captures/double-ack.pcap", "--redact"]);
    let commands = Vec::from_iter(report.lines().filter(|it| it.contains("amqp-inspect ")));
    assert!(!commands.is_empty());
    assert!(
        commands.iter().all(|it| it.contains(" --redact ")),
        "{report}"
    );
}
