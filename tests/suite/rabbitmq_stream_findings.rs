//! Each finding that the stream protocol can raise, beside healthy traffic that looks like it.

use serde_json::Value;

use crate::rabbitmq_stream::column;
use crate::support::amqp10::{self, message};
use crate::support::rabbitmq_stream::*;
use crate::support::text;
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Flag, Side};

const NONE: [&str; 0] = [];

fn findings(talk: &mut Talk) -> Vec<Value> {
    column(&talk.capture.records(), "finding", "/code")
}

fn one() -> [Bytes; 1] {
    [entry(&message("m", b"body"))]
}

fn hang_up(talk: &mut Talk, by: Side) -> &mut Talk {
    talk.capture.segment(talk.conn, by, Flag::Fin, &[]);
    talk
}

#[test]
fn refused_logins_and_virtual_hosts() {
    let mut talk = Talk::greeted();
    assert_eq!(
        findings(hang_up(talk.login("wrong", 8), Broker)),
        ["auth-failed"]
    );

    let mut talk = Talk::greeted();
    talk.login("right", OK)
        .tune()
        .call(OPEN, &[name("other")], 12);
    assert_eq!(findings(hang_up(&mut talk, Broker)), ["connection-error"]);

    assert_eq!(findings(Talk::opened().login("renewed", OK).close()), NONE);
}

#[test]
fn refusals_and_routine_answers() {
    let mut talk = Talk::opened();
    talk.call(QUERY_OFFSET, &[name("reader"), name("s")], 19);
    talk.call(CREATE, &[name("s"), properties(&[])], 5);
    talk.send(Broker, &frame(RESPONSE | CREDIT, &[short(4), vec![0]]));
    assert_eq!(findings(&mut talk), NONE);

    // A publisher that was refused is not left open, so the client may hang up.
    talk.call(DECLARE_PUBLISHER, &[vec![0], name(""), name("typo")], 2);
    assert_eq!(findings(hang_up(&mut talk, Client)), ["channel-error"]);
    let summary = &column(&talk.capture.records(), "finding", "/summary")[0];
    assert!(
        summary.as_str().unwrap().contains("stream 'typo'"),
        "{summary}"
    );
}

#[test]
fn a_stream_that_goes_away() {
    let mut talk = Talk::opened();
    talk.publisher("s").subscribe("s", 1, &[]);
    talk.send(Broker, &frame(METADATA_UPDATE, &[short(6), name("s")]));
    talk.send(Client, &publish(1, &one()));
    let errors = counted([[long(1), short(18)].concat()]);
    talk.send(Broker, &frame(PUBLISH_ERROR, &[vec![0], errors]));
    let codes = findings(hang_up(&mut talk, Client));
    assert_eq!(codes, ["channel-error", "publish-nacked"]);
}

#[test]
fn only_a_client_with_nothing_open_may_hang_up() {
    let mut talk = Talk::opened();
    assert_eq!(
        findings(hang_up(talk.publisher("s"), Client)),
        ["abrupt-disconnect"]
    );
    assert_eq!(
        findings(hang_up(&mut Talk::opened(), Broker)),
        ["abrupt-disconnect"]
    );

    let mut talk = Talk::opened();
    talk.publisher("s").subscribe("s", 1, &[]);
    talk.call(DELETE_PUBLISHER, &[vec![0]], OK)
        .call(UNSUBSCRIBE, &[vec![0]], OK);
    assert_eq!(findings(hang_up(&mut talk, Client)), NONE);
}

#[test]
fn each_publisher_has_its_own_confirms() {
    let mut of_second_publisher = publish(1, &one());
    of_second_publisher[8] = 1;
    let mut talk = Talk::opened();
    talk.publisher("s").send(Client, &publish(1, &one()));
    let mut other = Talk::opened();
    other
        .send(Client, &publish(1, &one()))
        .send(Client, &of_second_publisher);
    for talk in [&mut talk, &mut other] {
        talk.send(Broker, &confirm([1])).wait(40.0).close();
    }
    assert_eq!(findings(&mut talk), NONE);
    assert_eq!(findings(&mut other), ["unconfirmed"]);
}

#[test]
fn a_request_without_a_response() {
    let mut talk = Talk::opened();
    talk.ask(CREATE, &[name("s"), properties(&[])]).wait(9.0);
    talk.send(Broker, &frame(HEARTBEAT, &[]));
    assert_eq!(findings(&mut talk), ["request-unanswered"]);
}

#[test]
fn a_client_may_take_two_timeouts_to_send_a_heartbeat() {
    let after_silence = |seconds: f64| {
        let beat = frame(HEARTBEAT, &[]);
        let mut talk = Talk::opened();
        talk.wait(60.0)
            .send(Broker, &beat)
            .wait(60.0)
            .send(Broker, &beat);
        findings(talk.wait(seconds - 120.0).send(Client, &beat).close())
    };
    assert_eq!(after_silence(120.1), NONE);
    assert_eq!(after_silence(150.0), ["heartbeat-missed"]);
}

#[test]
fn a_confirmed_publish_needs_no_reader() {
    let mut talk = Talk::opened();
    talk.publisher("s").send(Client, &publish(1, &one()));
    let records = talk
        .send(Broker, &confirm([1]))
        .wait(9.0)
        .close()
        .capture
        .records();
    assert_eq!(column(&records, "summary", "/unjudged"), [Value::Null]);
}

#[test]
fn credit_counts_chunks_and_not_messages() {
    let after_two_chunks = |granted, loses_its_turn| {
        let three = [one(), one(), one()].concat();
        let mut talk = Talk::opened();
        talk.subscribe("s", granted, &[]);
        talk.send(
            Broker,
            &[deliver(0, None, &three), deliver(3, None, &three)].concat(),
        );
        if loses_its_turn {
            talk.send(Broker, &frame(CONSUMER_UPDATE, &[int(1), vec![0, 0]]));
        }
        findings(talk.wait(8.0).send(Client, &credit(1)).close())
    };
    assert_eq!(after_two_chunks(2, false), ["prefetch-stall"]);
    // The broker waits while half of the initial credit is left, or less.
    assert_eq!(after_two_chunks(4, false), ["prefetch-stall"]);
    assert_eq!(after_two_chunks(5, false), NONE);
    assert_eq!(after_two_chunks(2, true), NONE);
}

/// Delivers chunks at the stream's end. The client returns the credit of the first four alone.
fn stop_returning_credit(talk: &mut Talk, unreturned: u64) -> &mut Talk {
    for offset in 0..4 + unreturned {
        talk.send(Broker, &deliver(offset, Some(offset), &one()));
        if offset < 4 {
            talk.send(Client, &credit(1));
        }
    }
    talk
}

#[test]
fn a_consumer_at_the_end_of_its_stream_stalls_with_half_of_its_credit() {
    for (unreturned, expected) in [(4, &NONE[..]), (5, &["prefetch-stall"])] {
        let mut subscribed = Talk::opened();
        subscribed.subscribe("s", 10, &[]);
        for mut talk in [subscribed, Talk::joined()] {
            stop_returning_credit(&mut talk, unreturned).wait(8.0);
            assert_eq!(findings(talk.send(Client, &credit(1))), expected);
        }
    }

    // A broker without that rule sends the next chunk whenever there is one.
    let mut talk = Talk::opened();
    stop_returning_credit(talk.subscribe("s", 10, &[]), 5).wait(8.0);
    assert_eq!(findings(talk.send(Broker, &deliver(9, None, &one()))), NONE);

    // The stream that has gone may be the one that it reads.
    let mut talk = Talk::joined();
    let gone = frame(METADATA_UPDATE, &[short(6), name("s")]);
    stop_returning_credit(&mut talk, 5).send(Broker, &gone);
    assert_eq!(findings(talk.wait(8.0).close()), ["channel-error"]);
}

#[test]
fn a_consumer_that_works_through_its_chunks_stalls_only_when_it_stops() {
    let after_pause = |seconds| {
        let mut talk = Talk::opened();
        talk.subscribe("s", 10, &[]);
        for offset in 0..10 {
            talk.send(Broker, &deliver(offset, None, &one()));
        }
        for _ in 0..4 {
            talk.wait(3.0).send(Client, &credit(1));
        }
        findings(talk.wait(seconds).send(Client, &credit(6)))
    };
    assert_eq!(after_pause(3.0), NONE);
    assert_eq!(after_pause(8.0), ["prefetch-stall"]);
}

#[test]
fn findings_speak_of_streams_and_publishers() {
    let mut talk = Talk::opened();
    talk.publisher("s").send(Client, &publish(1, &one()));
    talk.wait(1.0).call(DELETE_PUBLISHER, &[vec![0]], OK);
    let records = talk.close().capture.records();
    assert_eq!(
        column(&records, "finding", "/summary"),
        ["1 publish was still unconfirmed when the publisher was deleted."]
    );
    let advice = column(&records, "finding", "/advice")[0].to_string();
    assert!(advice.contains("publishing ids"), "{advice}");
}

#[test]
fn refused_publishes_are_counted_for_each_stream() {
    let mut talk = Talk::opened();
    for (id, stream) in [(0, "orders-0"), (1, "orders-1")] {
        talk.call(DECLARE_PUBLISHER, &[vec![id], name(""), name(stream)], OK);
        let errors = counted([[long(1), short(18)].concat()]);
        talk.send(Broker, &frame(PUBLISH_ERROR, &[vec![id], errors]));
    }
    assert_eq!(findings(talk.close()), ["publish-nacked", "publish-nacked"]);
}

#[test]
fn streams_without_names_are_not_taken_for_one() {
    let has_note = |talk: &mut Talk| {
        talk.send(Client, &publish(1, &one()));
        talk.send(Broker, &deliver(0, None, &one()));
        let file = talk.capture.file();
        text(&[file.path().to_str().unwrap(), "--show", "topology"])
            .contains("can stand for several names")
    };
    assert!(has_note(&mut Talk::joined()));
    assert!(!has_note(Talk::opened().publisher("s").subscribe(
        "s",
        10,
        &[]
    )));
}

#[test]
fn views_speak_of_streams() {
    let views = text(&["captures/streams.pcap", "--show", "all"]);
    for word in ["Most read streams", "\nStreams", ", ids "] {
        assert!(views.contains(word), "{word}");
    }
    for word in ["auto-ack", "Queue", "queues", "consumer_tag", ", tags "] {
        assert!(!views.contains(word), "{word}");
    }
}

#[test]
fn a_stall_is_inferred_on_an_open_connection_while_the_stream_holds_more() {
    let with_committed_chunk = |committed, ends_with: (Side, Bytes)| {
        let mut talk = Talk::joined();
        for offset in 0..4 {
            talk.send(Broker, &deliver(offset, Some(committed), &one()));
            talk.send(Client, &credit(1));
        }
        talk.send(Broker, &deliver(4, Some(committed), &one()));
        findings(talk.wait(8.0).send(ends_with.0, &ends_with.1))
    };
    assert_eq!(
        with_committed_chunk(90, (Client, credit(1))),
        ["prefetch-stall"]
    );
    assert_eq!(with_committed_chunk(4, (Client, credit(1))), NONE);
    // A delivery shows that it had credit after all.
    assert_eq!(
        with_committed_chunk(90, (Broker, deliver(90, Some(90), &one()))),
        NONE
    );
}

#[test]
fn replaying_old_messages_is_healthy() {
    use amqp10::{composite, described, flag, list, map, null, string, uint};
    let death = map(&[("reason", string("rejected")), ("queue", string("jobs"))]);
    let old = [
        composite(0x70, &[flag(true), null(), null(), flag(false), uint(9)]),
        described(
            amqp10::ANNOTATIONS,
            map(&[("x-opt-deaths", list(&[death]))]),
        ),
        composite(
            amqp10::PROPERTIES,
            &[string("m"), null(), null(), null(), string("replies")],
        ),
        described(amqp10::DATA, amqp10::binary(b"body")),
    ];
    let mut talk = Talk::opened();
    for _ in 0..30 {
        talk.subscribe("s", 2, &[])
            .send(Broker, &deliver(0, None, &[entry(&old.concat())]));
        talk.wait(1.5).call(UNSUBSCRIBE, &[vec![0]], OK);
    }
    assert_eq!(findings(talk.close()), NONE);
}

#[test]
fn a_chunk_with_a_wrong_checksum_is_reported_and_shown() {
    let mut chunk = deliver(12, None, &one());
    *chunk.last_mut().unwrap() = b'!';
    let mut talk = Talk::opened();
    let records = talk
        .subscribe("s", 5, &[])
        .send(Broker, &chunk)
        .capture
        .records();
    assert_eq!(column(&records, "finding", "/code"), ["checksum-mismatch"]);
    assert_eq!(column(&records, "message", "/body/text"), ["bod!"]);
}

#[test]
fn a_late_grant_on_an_open_connection_is_listed_as_not_judged() {
    let is_listed = |script: fn(&mut Talk) -> &mut Talk| {
        let mut talk = Talk::joined();
        for offset in 0..2 {
            talk.send(Broker, &deliver(offset, None, &one()));
        }
        assert_eq!(findings(script(&mut talk)), NONE);
        let unjudged = column(&talk.capture.records(), "summary", "/unjudged");
        unjudged[0].to_string().contains("ran out of credit")
    };
    assert!(is_listed(|talk| talk.wait(8.0).send(Client, &credit(10))));
    assert!(is_listed(|talk| talk.wait(8.0).close()));
    assert!(!is_listed(|talk| talk
        .send(Client, &credit(2))
        .wait(8.0)
        .close()));
}
