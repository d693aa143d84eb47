//! Failures to connect, outages, and the causes of connections that end with no goodbye.

use serde_json::{Value, json};

use crate::findings::{closing, finds, says};
use crate::support::amqp091::*;
use crate::support::wire::Flag::{Fin, Reset, Syn};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Conn};

/// Sends a SYN from a new port, and returns its connection.
fn knock(capture: &mut Capture, port: u16) -> Conn {
    let conn = capture.join(port);
    capture.segment(conn, Client, Syn, &[]).ack = None;
    conn
}

fn refuse(script: &mut Script, port: u16) -> &mut Script {
    let conn = knock(&mut script.capture, port);
    script.capture.segment(conn, Broker, Reset, &[]);
    script.wait(1.0)
}

/// Repeats a new SYN twice, and returns its connection.
fn knock_in_vain(script: &mut Script) -> Conn {
    let conn = knock(&mut script.capture, 5672);
    let syn = script.capture.segments.len() - 1;
    for pause in [1.0, 2.0] {
        script.wait(pause).capture.repeat(syn);
    }
    conn
}

/// Returns three connections that were already open, and are in use.
fn three_in_use() -> (Script, [Conn; 3]) {
    let mut script = Script::joined(5672);
    let conns = [
        script.conn,
        script.capture.join(5672),
        script.capture.join(5672),
    ];
    for conn in conns {
        script.on(conn).idle(0.1).idle(0.1);
    }
    (script, conns)
}

fn finding<'a>(findings: &'a [Value], code: &str) -> &'a Value {
    findings
        .iter()
        .find(|finding| finding["code"] == code)
        .expect(code)
}

#[test]
fn refused_attempts_are_one_finding_and_no_connection() {
    let mut script = Script::joined(5672);
    script.repeat(4, |it, _| refuse(it, 5672));
    let refused = finds(&script, &["connection-refused"]);
    assert_eq!(
        (&refused["count"], &refused["server"]),
        (&json!(4), &json!("10.0.0.1:5672"))
    );
    assert_eq!(script.records("connection"), [Value::Null; 0]);

    finds(refuse(&mut Script::joined(5672), 5432), &[]);
}

#[test]
fn a_refusal_beside_a_working_port_suggests_that_port() {
    let refused = finds(refuse(&mut Script::open(60), 5671), &["connection-refused"]);
    says(&refused, "cause", "on port 5672");
}

#[test]
fn a_client_that_tries_another_address_at_once_has_not_failed() {
    for (pause, codes) in [(0.001, &[][..]), (3.0, &["connection-refused"])] {
        let mut script = Script::joined(5672);
        let first = knock(&mut script.capture, 5672);
        script.capture.segment(first, Broker, Reset, &[]);
        script.wait(pause).reconnect();
        for (index, segment) in script.capture.segments.iter_mut().enumerate() {
            let server = [127, 0, 0, if index < 2 { 2 } else { 1 }].into();
            for end in [&mut segment.source, &mut segment.destination] {
                if end.port() == 5672 {
                    end.set_ip(server);
                }
            }
        }
        finds(&script, codes);
    }
}

#[test]
fn a_syn_that_is_repeated_times_out_unless_it_is_answered() {
    let mut script = Script::joined(5672);
    let conn = knock_in_vain(&mut script);
    says(
        &finds(&script, &["connect-timeout"]),
        "summary",
        "got no answer in 3",
    );
    finds(
        script.on(conn).tcp(Broker, Syn).greet(b"").log_in(60, "/"),
        &[],
    );
}

#[test]
fn a_greeting_gets_no_answer() {
    let greeted = |port| {
        let mut script = Script::joined(port);
        script.conn = script.capture.connect(port);
        script.client(b"AMQP\0\0\x09\x01");
        script
    };
    let proxy = finds(greeted(5672).tcp(Broker, Fin), &["handshake-unanswered"]);
    says(&proxy, "cause", "a proxy with no broker");
    let wrong_port = finds(
        greeted(15672).wait(30.0).tcp(Client, Fin),
        &["handshake-unanswered"],
    );
    says(&wrong_port, "cause", "Port 15672");
    // The capture ends before the answer is due.
    finds(&greeted(5672), &[]);
}

#[test]
fn health_checks_are_no_finding() {
    let mut script = Script::open(60);
    script.repeat(30, |it, number| {
        it.conn = it.capture.connect(5672);
        if number % 2 == 0 {
            let start = method(
                0,
                10,
                10,
                &[&[0, 9], &long(b""), &long(b"PLAIN"), &long(b"en_US")],
            );
            it.client(b"AMQP\0\0\x09\x01").broker(&start);
        }
        it.tcp(Client, Reset).wait(1.0)
    });
    finds(&script, &[]);
}

#[test]
fn a_crash_is_one_error_that_explains_the_rest() {
    let (mut script, conns) = three_in_use();
    for conn in conns {
        script.on(conn).tcp(Broker, Reset);
    }
    says(
        finding(&script.records("finding"), "broker-down"),
        "cause",
        "holds no reconnect",
    );

    script
        .wait(1.0)
        .repeat(5, |it, _| refuse(it, 5672))
        .reconnect();
    let findings = script.records("finding");
    let down = finding(&findings, "broker-down");
    assert_eq!(down["severity"], "error");
    says(down, "summary", "with no goodbye. It was back after 6");
    says(down, "cause", "died");
    let explained = findings
        .iter()
        .filter(|finding| finding["caused_by"] == "broker-down");
    assert_eq!((explained.count(), findings.len()), (4, 5), "{findings:#?}");
}

#[test]
fn an_orderly_stop_is_an_outage_only_if_new_connections_fail() {
    let stopped = || {
        let (mut script, conns) = three_in_use();
        for conn in conns {
            let close = method(
                0,
                10,
                50,
                &[&closing(320, "CONNECTION_FORCED - shutdown", [0, 0])],
            );
            script
                .on(conn)
                .broker(&close)
                .client(&method(0, 10, 51, &[]));
        }
        script
    };
    finds(stopped().wait(1.0).reconnect(), &["connection-error"; 3]);
    let findings = refuse(stopped().wait(1.0), 5672).records("finding");
    says(finding(&findings, "broker-down"), "cause", "on purpose");
}

#[test]
fn connections_that_are_cut_together_and_come_straight_back_are_no_outage() {
    let (mut script, conns) = three_in_use();
    for conn in conns {
        script.on(conn).tcp(Broker, Reset);
    }
    let first = finds(script.wait(0.5).reconnect(), &["abrupt-disconnect"; 3]);
    says(&first, "cause", "no new one failed");
}

#[test]
fn the_other_connections_show_that_the_broker_lives() {
    let (mut script, [cut, other, _]) = three_in_use();
    script.on(cut).tcp(Broker, Reset);
    says(
        &finds(&script, &["abrupt-disconnect"]),
        "cause",
        "Not visible from here",
    );
    let finding = finds(script.on(other).idle(1.0), &["abrupt-disconnect"]);
    says(&finding, "cause", "did not go down");
}

#[test]
fn an_idle_time_that_recurs_is_a_timeout() {
    let mut script = Script::open(600);
    script.wait(7.3).tcp(Broker, Fin).tcp(Client, Fin);
    says(
        &finds(&script, &["abrupt-disconnect"]),
        "cause",
        "Not visible from here",
    );
    script
        .reconnect()
        .wait(7.3)
        .tcp(Broker, Fin)
        .tcp(Client, Fin);
    says(
        &finds(&script, &["abrupt-disconnect"; 2]),
        "cause",
        "An idle timeout: 1 other",
    );
}

#[test]
fn the_stage_of_the_handshake_names_the_cause() {
    let mut script = Script::greeted();
    let tuning = [&[0, 0, 0, 0, 0x10, 0, 0, 60][..]];
    script.broker(&method(0, 10, 30, &tuning));
    let mut tuned = Script {
        capture: script.capture.clone(),
        ..script
    };
    let timeout = finds(script.wait(10.0).tcp(Broker, Fin), &["abrupt-disconnect"]);
    says(
        &timeout,
        "summary",
        "left connection.tune unanswered for 10",
    );

    tuned
        .client(&method(0, 10, 31, &tuning))
        .wait(3.0)
        .tcp(Broker, Reset);
    says(
        &finds(&tuned, &["abrupt-disconnect"]),
        "cause",
        "frame_max of 4096",
    );
}

#[test]
fn a_client_that_gives_up_on_a_silent_broker_is_not_blamed() {
    let mut script = Script::open(600);
    script
        .confirms()
        .publish("q", "x")
        .wait(8.0)
        .tcp(Client, Fin);
    let finding = finds(&script, &["abrupt-disconnect", "unconfirmed"]);
    says(&finding, "cause", "gave up on the broker");
}

#[test]
fn a_client_comes_back_without_its_consumer() {
    let back = || {
        let mut script = Script::open(600);
        script
            .qos(5, false)
            .consume("jobs")
            .tcp(Broker, Reset)
            .wait(2.0)
            .reconnect();
        script
    };
    let findings = back().idle(20.0).records("finding");
    says(
        finding(&findings, "consumer-not-restored"),
        "summary",
        "consumed from \"jobs\"",
    );

    finds(
        back().qos(5, false).consume("jobs").idle(20.0),
        &["abrupt-disconnect"],
    );
    finds(back().idle(5.0), &["abrupt-disconnect"]);
    // Its publisher and its consumer have a connection each.
    finds(
        back().reconnect().consume("jobs").idle(20.0),
        &["abrupt-disconnect"],
    );
}

#[test]
fn a_broker_that_serves_one_connection_throughout_is_not_down() {
    let (mut script, [first, second, survivor]) = three_in_use();
    script
        .on(first)
        .tcp(Broker, Reset)
        .on(second)
        .tcp(Broker, Reset);
    finds(&script, &["abrupt-disconnect"; 2]);
    refuse(&mut script, 5672).reconnect().on(survivor).idle(1.0);
    finds(
        &script,
        &[
            "abrupt-disconnect",
            "abrupt-disconnect",
            "connection-refused",
        ],
    );
}

#[test]
fn a_crash_explains_thousands_of_connections() {
    let mut script = Script::joined(5672);
    let conns: Vec<_> = (0..1000).map(|_| script.capture.join(5672)).collect();
    for &conn in &conns {
        script.on(conn).idle(0.0).idle(0.0);
    }
    for &conn in &conns {
        script.on(conn).wait(0.001).tcp(Broker, Reset);
    }
    let causes = script.column("finding", "/caused_by");
    let explained = causes
        .as_array()
        .unwrap()
        .iter()
        .filter(|cause| *cause == "broker-down");
    assert_eq!(explained.count(), conns.len());
}

#[test]
fn a_client_that_was_silent_before_the_capture_began_is_still_the_suspect() {
    let mut script = Script::joined(5672);
    script
        .broker(HEARTBEAT)
        .wait(3.0)
        .broker(HEARTBEAT)
        .wait(2.9)
        .tcp(Broker, Reset);
    let finding = finds(&script, &["abrupt-disconnect"]);
    says(
        &finding,
        "summary",
        "the client had sent nothing for at least 5.9",
    );
    says(&finding, "cause", "missed heartbeats");
}
