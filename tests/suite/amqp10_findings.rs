//! Each finding that AMQP 1.0 can raise, beside a look-alike that must raise none.

use crate::support::amqp10::*;
use crate::support::wire::Flag;
use crate::support::wire::Side::{Broker, Client};
use serde_json::json;

/// Runs the script once with the fault and once without. Gives the faulty conversation.
#[track_caller]
fn contrast(
    code: &str,
    start: fn() -> Talk,
    script: impl Fn(&mut Talk, bool) -> &mut Talk,
) -> Talk {
    let [mut faulty, mut healthy] = [start(), start()];
    assert_eq!(script(&mut faulty, true).findings(), [code]);
    assert_eq!(script(&mut healthy, false).findings(), [""; 0]);
    faulty
}

fn job(number: u32) -> Bytes {
    message(&format!("job-{number}"), b"work")
}

fn error_if(fault: bool, condition: &str) -> Bytes {
    if fault {
        error(condition, "as the broker put it")
    } else {
        null()
    }
}

#[test]
fn protocol_mismatch() {
    for refusal in [SASL_HEADER, b"AMQP\0\0\x09\x01"] {
        contrast("protocol-mismatch", Talk::connect, |talk, fault| {
            talk.send(Client, HEADER)
                .send(Broker, if fault { refusal } else { HEADER })
        });
    }
}

#[test]
fn encrypted() {
    contrast("encrypted", Talk::connect, |talk, fault| match fault {
        true => talk
            .send(Client, b"AMQP\x02\x01\0\0")
            .send(Broker, b"AMQP\x02\x01\0\0")
            .send(Client, &[0x16; 40]),
        false => talk.open(&[], &[]),
    });
}

#[test]
fn malformed() {
    let faults = [
        frame(0, &composite(0x19, &[])),
        frame(0, &composite(FLOW, &[null(), string("no number")])),
        frame(
            0,
            &[
                composite(TRANSFER, &[uint(0), uint(0)]),
                b"no sections".to_vec(),
            ]
            .concat(),
        ),
        b"\0\0\0\x08\x01\0\0\0".to_vec(),
    ];
    for bytes in faults {
        let talk = contrast("malformed", Talk::begun, |talk, fault| {
            // An extended header is no fault.
            let sound = b"\0\0\0\x0c\x03\0\0\0more";
            talk.publisher(0, "q")
                .send(Client, if fault { &bytes } else { sound })
                .transfer(Client, 0, 1, &job(1))
        });
        assert_eq!(
            talk.select("message", &["/body/text"])
                .as_array()
                .unwrap()
                .last(),
            Some(&json!("work"))
        );
    }
}

#[test]
fn interleaved_frames() {
    contrast("interleaved-frames", Talk::begun, |talk, fault| {
        talk.publisher(0, "q")
            .publisher(1, "r")
            .part(Client, 0, 0, &job(0)[..9]);
        talk.transfer(Client, u32::from(!fault), 1, &job(1))
    });
}

#[test]
fn frame_too_large() {
    let talk = contrast("frame-too-large", Talk::connect, |talk, fault| {
        // A side's max-frame-size binds only the other.
        let (small, large) = ([uint(512)], [uint(4096)]);
        let (client, broker) = if fault {
            (large, small)
        } else {
            (small, large)
        };
        talk.open(&client, &broker)
            .begin()
            .publisher(0, "q")
            .transfer(Client, 0, 0, &message("m", &[0; 600]))
    });
    assert_eq!(talk.select("message", &["/body/size"]), json!([600]));
}

#[test]
fn auth_failed() {
    contrast("auth-failed", Talk::connect, |talk, fault| {
        talk.send(
            Client,
            &[
                SASL_HEADER,
                &sasl(0x41, &[symbol("PLAIN"), binary(b"\0app\0pw")]),
            ]
            .concat(),
        );
        talk.send(
            Broker,
            &[SASL_HEADER, &sasl(0x44, &[vec![0x50, fault.into()]])].concat(),
        )
    });
}

#[test]
fn heartbeat_missed() {
    contrast("heartbeat-missed", Talk::connect, |talk, fault| {
        // A side's idle-time-out binds only the other.
        let (short, long) = ([null(), null(), uint(1000)], [null(), null(), uint(60_000)]);
        let (client, broker) = if fault { (long, short) } else { (short, long) };
        talk.open(&client, &broker);
        (0..8)
            .fold(talk, |talk, _| talk.wait(0.5).send(Broker, &frame(0, b"")))
            .close()
    });
}

#[test]
fn heartbeat_disabled() {
    assert_eq!(
        Talk::begun().select("finding", &["/code"]),
        json!(["heartbeat-disabled"])
    );
    assert_eq!(
        Talk::connect()
            .open(&[], &[null(), null(), uint(1000)])
            .select("finding", &["/code"]),
        json!([])
    );
}

#[test]
fn connection_error() {
    contrast("connection-error", Talk::begun, |talk, fault| {
        talk.say(Broker, CLOSE, &[error_if(fault, "amqp:connection:forced")])
            .say(Client, CLOSE, &[])
    });
}

#[test]
fn channel_error() {
    contrast("channel-error", Talk::begun, |talk, fault| {
        talk.say(
            Broker,
            END,
            &[error_if(fault, "amqp:session:window-violation")],
        )
        .say(Client, END, &[])
    });
    let refused = contrast("channel-error", Talk::begun, |talk, fault| {
        talk.attach(Client, Broker, 0, terminus(0x28, "gone"))
            .attach(Broker, Broker, 0, null());
        talk.detach(Broker, 0, error_if(fault, "amqp:not-found"))
            .detach(Client, 0, null())
    });
    assert!(
        refused
            .select("finding", &["/summary"])
            .to_string()
            .contains("attach")
    );
    assert_eq!(refused.select("consumer", &["/queue"]), json!([]));
}

#[test]
fn abrupt_disconnect() {
    contrast("abrupt-disconnect", Talk::begun, |talk, fault| {
        if !fault {
            talk.close();
        }
        talk.capture.segment(talk.conn, Client, Flag::Fin, &[]);
        talk
    });
}

#[test]
fn consumer_cancelled() {
    contrast("consumer-cancelled", Talk::begun, |talk, fault| {
        let (first, second) = if fault {
            (Broker, Client)
        } else {
            (Client, Broker)
        };
        talk.consumer(0, "q")
            .detach(first, 0, null())
            .detach(second, 0, null())
    });
    let mut closing = Talk::begun();
    closing
        .consumer(0, "q")
        .say(Client, CLOSE, &[])
        .detach(Broker, 0, null());
    assert_eq!(closing.findings(), [""; 0]);

    let mut lossy = Talk::begun();
    lossy
        .consumer(0, "q")
        .detach(Client, 0, null())
        .lose()
        .capture
        .segments
        .pop();
    assert_eq!(
        lossy.detach(Broker, 0, null()).close().findings(),
        ["capture-gap"]
    );
}

#[test]
fn unroutable_and_publish_nacked() {
    for (code, outcome) in [("unroutable", RELEASED), ("publish-nacked", REJECTED)] {
        contrast(code, Talk::begun, |talk, fault| {
            // From a consumer, the same outcomes are its own business.
            let (sender, receiver) = if fault {
                (Client, Broker)
            } else {
                (Broker, Client)
            };
            talk.link(sender, 0, terminus(if fault { 0x29 } else { 0x28 }, "q"));
            talk.transfer(sender, 0, 0, &job(0))
                .settle(receiver, 0, outcome)
        });
    }
}

#[test]
fn unconfirmed_and_unacked() {
    for (code, sender, kind) in [("unconfirmed", Client, 0x29), ("unacked", Broker, 0x28)] {
        contrast(code, Talk::begun, |talk, fault| {
            talk.link(sender, 0, terminus(kind, "q"));
            talk.transfer_with(sender, 0, 0, &[flag(!fault)], &job(0))
                .wait(1.0)
                .end()
        });
    }
}

#[test]
fn prefetch_stall() {
    contrast("prefetch-stall", Talk::begun, |talk, fault| {
        talk.consumer(0, "q")
            .flow(Client, 0, 0, 1)
            .transfer(Broker, 0, 0, &job(0));
        // The same grant is worth nothing if it counts from before that delivery.
        talk.flow(Client, 0, u32::from(!fault), 1)
            .wait(6.0)
            .settle(Client, 0, ACCEPTED)
    });
    let mut drained = Talk::begun();
    drained
        .consumer(0, "q")
        .flow(Client, 0, 0, 5)
        .flow(Broker, 0, 5, 0)
        .wait(6.0)
        .close();
    assert_eq!(drained.findings(), [""; 0]);
}

#[test]
fn redelivery_loop() {
    contrast("redelivery-loop", Talk::begun, |talk, fault| {
        talk.consumer(0, "q");
        (0..5).fold(talk, |talk, count| {
            let header = composite(0x70, &[null(), null(), null(), null(), uint(count)]);
            let payload = [header, job(if fault { 0 } else { count })].concat();
            talk.transfer(Broker, 0, count, &payload)
                .settle(Client, count, MODIFIED)
        })
    });
    let topic = composite(
        0x28,
        &[vec![string("news")], vec![null(); 9], vec![symbol("topic")]].concat(),
    );
    let mut fan_out = Talk::begun();
    for link in 0..5 {
        fan_out
            .link(Broker, link, topic.clone())
            .transfer(Broker, link, link, &job(0))
            .settle(Client, link, RELEASED);
    }
    assert_eq!(fan_out.findings(), [""; 0]);
}

#[test]
fn dead_lettered() {
    let talk = contrast("dead-lettered", Talk::begun, |talk, fault| {
        let deaths = compound(
            0xf0,
            1,
            &map(&[("queue", string("work")), ("reason", symbol("expired"))]),
        );
        let annotations = described(
            ANNOTATIONS,
            map(&[(if fault { "x-opt-deaths" } else { "x-other" }, deaths)]),
        );
        talk.consumer(0, "dead")
            .transfer(Broker, 0, 0, &[annotations, job(0)].concat())
    });
    assert!(
        talk.select("finding", &["/summary"])
            .to_string()
            .contains("expired")
    );
}

#[test]
fn rpc_unanswered() {
    contrast("rpc-unanswered", Talk::begun, |talk, fault| {
        let with = |reply_to, id| {
            composite(
                PROPERTIES,
                &[null(), null(), null(), null(), reply_to, uint(id)],
            )
        };
        talk.publisher(0, "/queues/calls")
            .consumer(1, "/queues/replies");
        for id in 0..2 {
            talk.transfer_with(
                Client,
                0,
                id,
                &[flag(true)],
                &with(string("/queues/replies"), id),
            );
            if id == 0 || !fault {
                talk.transfer_with(Broker, 1, id, &[flag(true)], &with(null(), id));
            }
        }
        talk.wait(6.0).close()
    });
}

#[test]
fn channel_churn() {
    contrast("channel-churn", Talk::begun, |talk, fault| {
        talk.end();
        (0..50).fold(talk, |talk, _| {
            talk.begin().wait(if fault { 0.1 } else { 6.0 }).end()
        })
    });
}

#[test]
fn channel_leak() {
    contrast("channel-leak", Talk::begun, |talk, fault| {
        for channel in 1..=100 {
            talk.channel = channel;
            talk.begin();
            if !fault {
                talk.consumer(0, "q");
            }
        }
        talk
    });
}

#[test]
fn connection_churn() {
    contrast("connection-churn", Talk::connect, |talk, fault| {
        for _ in 0..20 {
            talk.conn = talk.capture.connect(5672);
            talk.open(&[], &[])
                .wait(if fault { 0.1 } else { 6.0 })
                .close();
        }
        talk
    });
}
