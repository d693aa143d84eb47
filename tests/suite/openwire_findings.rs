//! Each finding that OpenWire can raise, beside healthy traffic that looks like it.

use crate::support::openwire::*;
use crate::support::wire::{Flag, Side};
use crate::support::*;

const DELIVERED: u8 = 0;
const POISON: u8 = 1;
const STANDARD: u8 = 2;
const NONE: [&str; 0] = [];

fn values(talk: &Talk, record_type: &str, key: &str) -> Vec<String> {
    let records = talk.capture.records();
    of_type(&records, record_type)
        .iter()
        .map(|record| record[key].as_str().unwrap().into())
        .collect()
}

fn findings(script: impl FnOnce(&mut Talk)) -> Vec<String> {
    let mut talk = Talk::logged_in(DEFAULT);
    script(&mut talk);
    values(&talk, "finding", "code")
}

/// Subscribes and is sent this many messages.
fn receive(talk: &mut Talk, destination: Id, prefetch: i32, optimised: bool, count: i64) {
    talk.subscribe(1, &destination, prefetch, optimised);
    for sequence in 1..=count {
        talk.dispatch(
            1,
            &Message {
                destination: destination.clone(),
                ..text_message(sequence, "m")
            },
        );
    }
}

#[test]
fn recorded_sessions_are_healthy() {
    for file in [
        "captures/jms-openwire.pcap",
        "tests/data/openwire/session.pcap",
    ] {
        let records = json(&[file]);
        assert!(
            of_type(&records, "finding").is_empty() && !of_type(&records, "message").is_empty()
        );
    }
}

#[test]
fn refusals() {
    let mut talk = Talk::open(DEFAULT);
    talk.login();
    talk.refuse("java.lang.SecurityException", "no");
    talk.capture
        .segment(talk.conn, Side::Client, Flag::Fin, &[]);
    assert_eq!(values(&talk, "finding", "code"), ["auth-failed"]);

    let mut talk = Talk::logged_in(DEFAULT);
    talk.publish(&text_message(1, "m"), true);
    talk.refuse("java.lang.SecurityException", "not to this queue");
    talk.close();
    assert_eq!(values(&talk, "finding", "code"), ["channel-error"]);
    assert_eq!(values(&talk, "settlement", "outcome"), ["confirm-nack"]);

    let failed =
        |talk: &mut Talk| talk.broker(16, |it| it.throwable("java.io.IOException", "gone").none(1));
    assert_eq!(findings(failed), ["connection-error"]);
}

#[test]
fn abrupt_disconnect() {
    let hang_up = |talk: &mut Talk| {
        talk.capture
            .segment(talk.conn, Side::Client, Flag::Fin, &[])
            .window = 1
    };
    assert_eq!(findings(hang_up), ["abrupt-disconnect"]);
    let politely = |talk: &mut Talk| {
        talk.close();
        hang_up(talk);
    };
    assert_eq!(findings(politely), NONE);
}

#[test]
fn connection_churn() {
    let churn = |count: u16| {
        let mut talk = Talk::logged_in(DEFAULT);
        talk.close();
        for side in [Side::Client, Side::Broker] {
            talk.capture.segment(talk.conn, side, Flag::Fin, &[]);
        }
        let once = std::mem::take(&mut talk.capture.segments);
        for (number, mut segment) in
            (0..count).flat_map(|number| once.iter().map(move |it| (number, it.clone())))
        {
            let client = if segment.source.port() == 4000 {
                &mut segment.destination
            } else {
                &mut segment.source
            };
            client.set_port(50_000 + number);
            segment.micros += u64::from(number) * 1_000_000;
            talk.capture.segments.push(segment);
        }
        values(&talk, "finding", "code")
    };
    assert_eq!(churn(20), ["connection-churn"]);
    assert_eq!(churn(19), NONE);
}

#[test]
fn zero_window() {
    let closed = |side, seconds| {
        findings(|talk| {
            talk.capture.segment(talk.conn, side, Flag::Ack, &[]).window = 0;
            talk.capture.wait(seconds);
            talk.keep_alive(side);
        })
    };
    for side in [Side::Client, Side::Broker] {
        assert_eq!(closed(side, 1.1), ["zero-window"]);
        assert_eq!(closed(side, 0.9), NONE);
    }
}

#[test]
fn heartbeats() {
    let silence = |timeout, initial_delay| {
        let options = [
            ("MaxInactivityDuration", timeout),
            ("MaxInactivityDurationInitalDelay", initial_delay),
        ];
        let mut talk = Talk::offering(DEFAULT, &options);
        for _ in 0..10 {
            talk.capture.wait(1.0);
            talk.keep_alive(Side::Broker);
        }
        talk.keep_alive(Side::Client);
        values(&talk, "finding", "code")
    };
    assert_eq!(silence(2000, 1000), ["heartbeat-missed"]);
    assert_eq!(silence(2000, 10_000), NONE);
    assert_eq!(silence(0, 0), ["heartbeat-disabled"]);
}

#[test]
fn prefetch_stall() {
    let pause = |prefetch, meanwhile: fn(&mut Talk)| {
        findings(|talk| {
            receive(talk, queue("orders"), prefetch, false, 4);
            meanwhile(talk);
            talk.capture.wait(10.0);
            talk.ack(1, STANDARD, [1, 4], &Id::Null);
        })
    };
    assert_eq!(pause(4, |_| ()), ["prefetch-stall"]);
    assert_eq!(pause(5, |_| ()), NONE);
    assert_eq!(pause(0, |_| ()), NONE);
    assert_eq!(
        pause(4, |talk| talk.ack(1, DELIVERED, [1, 2], &Id::Null)),
        NONE
    );
    let raise = |talk: &mut Talk| {
        talk.client(17, false, |it| {
            it.none(2).nested(&Id::Consumer(1)).int(9).none(3)
        })
    };
    assert_eq!(pause(4, raise), NONE);
}

#[test]
fn unacked() {
    let idle = |destination, optimised, meanwhile: fn(&mut Talk)| {
        findings(|talk| {
            receive(talk, destination, 100, optimised, 3);
            talk.ack(1, STANDARD, [1, 1], &Id::Null);
            meanwhile(talk);
            talk.capture.wait(60.0);
            talk.ack(1, STANDARD, [2, 2], &Id::Null);
        })
    };
    assert!(
        idle(queue("orders"), false, |_| ())
            .iter()
            .map(|code| assert_eq!(code, "unacked"))
            .count()
            > 0
    );
    assert_eq!(idle(queue("orders"), true, |_| ()), NONE);
    assert_eq!(idle(Id::Topic("prices".into()), false, |_| ()), NONE);
    assert_eq!(
        idle(
            Id::Topic("ActiveMQ.Advisory.TempQueue".into()),
            false,
            |_| ()
        ),
        NONE
    );
    assert_eq!(
        idle(queue("orders"), false, |talk| talk.remove(&Id::Consumer(1))),
        NONE
    );
    assert_eq!(
        idle(queue("orders"), false, |talk| talk.remove(&Id::Connection)),
        NONE
    );
}

#[test]
fn unconfirmed() {
    let send = |asks| {
        findings(|talk| {
            talk.publish(&text_message(1, "m"), asks);
            talk.capture.wait(60.0);
            talk.keep_alive(Side::Broker);
        })
    };
    assert_eq!(send(true), ["unconfirmed"]);
    assert_eq!(send(false), NONE);
}

#[test]
fn consumer_cancelled() {
    let control = |close| {
        findings(|talk| {
            receive(talk, queue("orders"), 10, false, 1);
            talk.broker(17, |it| {
                it.none(1)
                    .flag(close)
                    .nested(&Id::Consumer(1))
                    .int(10)
                    .none(3)
            });
        })
    };
    assert_eq!(control(true), ["consumer-cancelled"]);
    assert_eq!(control(false), NONE);
}

#[test]
fn redelivery_loop() {
    let five = |same: bool| {
        findings(|talk| {
            for consumer in 1..=5 {
                let (sequence, redeliveries) = if same {
                    (1, consumer as i32 - 1)
                } else {
                    (consumer, 1)
                };
                talk.subscribe(consumer, &queue("orders"), 10, false);
                talk.dispatch(
                    consumer,
                    &Message {
                        redeliveries,
                        ..text_message(sequence, "m")
                    },
                );
                talk.remove(&Id::Consumer(consumer));
            }
        })
    };
    assert_eq!(five(true), ["redelivery-loop"]);
    assert_eq!(five(false), NONE);
}

#[test]
fn dead_lettered() {
    let moved = |property| {
        let properties = map(&[(property, b"\x09\0\x07expired")]);
        let message = Message {
            properties,
            original_destination: queue("old"),
            ..text_message(1, "m")
        };
        findings(|talk| talk.dispatch(1, &message))
    };
    assert_eq!(moved("dlqDeliveryFailureCause"), ["dead-lettered"]);
    assert_eq!(moved("note"), NONE);
}

#[test]
fn polling() {
    let pulls = |count, timeout: i64| {
        findings(|talk| {
            for _ in 0..count {
                talk.client(20, false, |it| {
                    it.cached(&Id::Consumer(1))
                        .cached(&queue("q"))
                        .long(timeout)
                        .none(2)
                });
                talk.broker(21, |it| {
                    it.cached(&Id::Consumer(1))
                        .cached(&queue("q"))
                        .none(1)
                        .int(0)
                });
            }
        })
    };
    assert_eq!(pulls(50, -1), ["polling"]);
    assert_eq!(pulls(5, -1), NONE);
    assert_eq!(
        pulls(50, 1000),
        NONE,
        "a pull with a timeout waits at the broker"
    );
}

#[test]
fn counts_have_thousands_separators() {
    let mut talk = Talk::logged_in(DEFAULT);
    receive(&mut talk, queue("orders"), 1200, false, 1200);
    talk.capture.wait(60.0);
    talk.keep_alive(Side::Client);
    let summaries = values(&talk, "finding", "summary").concat();
    assert!(
        summaries.contains("prefetch of 1,200") && summaries.contains("1,200 deliveries"),
        "{summaries}"
    );
}

#[test]
fn rpc_unanswered() {
    let calls = |answered: &[&'static str]| {
        findings(|talk| {
            talk.subscribe(1, &queue("replies"), 10, false);
            for (sequence, id) in [(1, "a"), (2, "b")] {
                let request = Message {
                    correlation_id: Some(id),
                    ..text_message(sequence, "?")
                };
                talk.publish(
                    &Message {
                        reply_to: queue("replies"),
                        ..request.clone()
                    },
                    false,
                );
                if answered.contains(&id) {
                    talk.dispatch(
                        1,
                        &Message {
                            sequence: sequence + 10,
                            destination: queue("replies"),
                            ..request
                        },
                    );
                }
            }
            talk.capture.wait(10.0);
            talk.close();
        })
    };
    assert_eq!(calls(&["a"]), ["rpc-unanswered"]);
    assert_eq!(calls(&["a", "b"]), NONE);
}

#[test]
fn frame_too_large() {
    let send = |size| {
        let mut talk = Talk::offering(
            DEFAULT,
            &[("MaxInactivityDuration", 30_000), ("MaxFrameSize", 1000)],
        );
        talk.publish(&text_message(1, &"x".repeat(size)), false);
        values(&talk, "finding", "code")
    };
    assert_eq!(send(1000), ["frame-too-large"]);
    assert_eq!(send(800), NONE);
}

#[test]
fn an_ack_settles_its_own_consumer_and_waits_for_its_commit() {
    let mut talk = Talk::logged_in(DEFAULT);
    receive(&mut talk, queue("orders"), 10, false, 1);
    talk.subscribe(2, &queue("orders"), 10, false);
    talk.dispatch(2, &text_message(2, "m"));
    talk.dispatch(1, &text_message(3, "m"));
    talk.ack(1, STANDARD, [1, 3], &Id::Transaction(1));
    talk.transaction(&Id::Transaction(1), 4);
    talk.ack(2, POISON, [2, 2], &Id::Null);
    talk.ack(1, STANDARD, [1, 3], &Id::Transaction(2));
    assert_eq!(values(&talk, "settlement", "outcome"), ["reject"]);
    talk.transaction(&Id::Transaction(2), 2);
    assert_eq!(
        values(&talk, "settlement", "outcome"),
        ["reject", "ack", "ack"]
    );
}
