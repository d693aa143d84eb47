//! What the decoders work out on a connection that was open before the capture.

use serde_json::{Value, json};

use crate::support::amqp10::{ACCEPTED, FLOW, Talk, flag, message, null, uint};
use crate::support::amqp091::{Script, ack, method};
use crate::support::wire::Side::{Broker, Client};

/// The place of each confirmed publish among the captured ones, and its latency in whole seconds.
fn confirmed(script: &Script) -> Vec<(u64, u64)> {
    let of = |record: &Value| {
        let seconds = record["latency_ms"].as_f64().unwrap() / 1000.0;
        (record["message"].as_u64().unwrap(), seconds.round() as u64)
    };
    script.records("settlement").iter().map(of).collect()
}

/// Lets enough time pass for an unconfirmed publish to be a finding, and returns all findings.
fn findings_later(script: &mut Script) -> Value {
    script.idle(50.0).idle(50.0).column("finding", "/code")
}

/// Publishes, and has the publish confirmed a second later.
fn round_trip(script: &mut Script, tag: u64) -> &mut Script {
    script.publish("jobs", "x").wait(1.0).confirm(tag)
}

#[test]
fn a_publisher_that_waits_is_paired_from_its_second_confirm() {
    let mut script = Script::joined(5672);
    script.repeat(4, |it, number| round_trip(it, 500 + number));
    assert_eq!(confirmed(&script), [(2, 1), (3, 1), (4, 1)]);
    assert_eq!(findings_later(&mut script), json!([]));
}

#[test]
fn a_pipelined_publisher_is_paired_once_the_confirms_have_caught_up() {
    let mut script = Script::joined(5672);
    // The first two confirms are for publishes from before the capture.
    script
        .publish("jobs", "x")
        .confirm(99)
        .confirm(100)
        .confirm(101);
    for first in [102, 104, 106, 108, 110] {
        script
            .publish("jobs", "x")
            .wait(1.0)
            .publish("jobs", "x")
            .wait(1.0);
        script.broker(&ack(1, first + 1, true));
    }
    // These two are confirmed out of order.
    script
        .publish("a", "x")
        .wait(1.0)
        .publish("b", "x")
        .wait(1.0);
    script.confirm(113).wait(1.0).confirm(112);
    assert_eq!(
        confirmed(&script),
        [(8, 2), (9, 1), (10, 2), (11, 1), (13, 1), (12, 3)]
    );
    assert_eq!(findings_later(&mut script), json!([]));
}

#[test]
fn confirms_are_paired_again_after_lost_publishes() {
    let mut script = Script::open(600);
    script.confirms().publish("jobs", "x");
    script.unseen(|it| it.publish("jobs", "x").publish("jobs", "x"));
    script
        .publish("jobs", "x")
        .wait(2.0)
        .broker(&ack(1, 4, true));
    script.repeat(5, |it, number| round_trip(it, 4 + number));
    let pairs = confirmed(&script);
    assert_eq!(pairs[0].0, 1);
    assert_eq!(pairs[pairs.len() - 2..], [(6, 1), (7, 1)]);
    assert_eq!(findings_later(&mut script), json!(["capture-gap"]));
}

#[test]
fn a_repeated_confirm_select_leaves_no_publish_unconfirmed() {
    let mut script = Script::joined(5672);
    script.repeat(3, |it, number| round_trip(it.confirms(), 40 + number));
    assert_eq!(confirmed(&script), [(2, 1), (3, 1)]);
    assert_eq!(findings_later(&mut script), json!([]));
}

#[test]
fn a_nack_is_a_finding_before_it_can_be_paired() {
    let mut script = Script::joined(5672);
    script.publish("jobs", "x");
    script.broker(&method(1, 60, 120, &[&77u64.to_be_bytes(), &[0]]));
    assert_eq!(confirmed(&script), []);
    assert_eq!(findings_later(&mut script), json!(["publish-nacked"]));
}

/// An AMQP 1.0 session of which neither begin nor attach is captured.
struct Joined {
    talk: Talk,
    next_id: u32,
}

impl Joined {
    /// Both sides have the same channel. The broker's handles are ten more than the client's.
    fn new() -> Joined {
        let mut talk = Talk::joined();
        talk.broker_channel_offset = 0;
        Joined { talk, next_id: 70 }
    }

    /// The broker delivers on this link, and the client accepts each message.
    fn deliver(&mut self, handle: u32, count: u32) -> &mut Self {
        for id in self.next_id..self.next_id + count {
            let job = message(&format!("job-{id}"), b"work");
            self.talk
                .transfer(Broker, handle, id, &job)
                .settle(Client, id, ACCEPTED);
        }
        self.next_id += count;
        self
    }

    fn grant(&mut self, handle: u32, count: u32, credit: u32) -> &mut Self {
        self.talk.flow(Client, handle, count, credit);
        self
    }

    /// The findings after both sides have been idle for long enough to be a stall.
    fn findings(&mut self) -> Vec<String> {
        self.talk
            .wait(20.0)
            .frame(Client, &[])
            .frame(Broker, &[])
            .findings()
    }
}

#[test]
fn a_consumer_whose_attach_was_missed_runs_out_of_credit() {
    for (delivered, expected) in [(3, &["prefetch-stall"][..]), (2, &[])] {
        let mut session = Joined::new();
        session
            .deliver(0, 1)
            .grant(0, 40, 3)
            .deliver(0, 3)
            .grant(0, 43, 3);
        assert_eq!(session.deliver(0, delivered).findings(), expected);
    }
}

#[test]
fn one_link_does_not_use_up_the_credit_of_another() {
    let mut session = Joined::new();
    // Link 0 is idle, and only repeats its grant.
    session
        .grant(0, 40, 3)
        .deliver(1, 3)
        .grant(0, 40, 3)
        .deliver(1, 3);
    assert_eq!(session.findings(), [""; 0]);

    let mut session = Joined::new();
    // Both are busy, and their counts do not tell them apart.
    session
        .grant(0, 40, 3)
        .deliver(0, 2)
        .deliver(1, 2)
        .grant(0, 42, 3)
        .deliver(1, 3);
    assert_eq!(session.findings(), [""; 0]);
}

#[test]
fn a_consumer_that_takes_its_credit_back_or_drains_is_not_stalled() {
    let mut session = Joined::new();
    session.grant(0, 40, 9).deliver(0, 3).grant(0, 43, 0);
    assert_eq!(session.findings(), [""; 0]);

    let mut session = Joined::new();
    session.grant(0, 40, 3).deliver(0, 3);
    let drain = [
        &[0, 99, 0, 99, 0, 43, 1].map(uint)[..],
        &[null(), flag(true)],
    ]
    .concat();
    session.talk.say(Client, FLOW, &drain);
    assert_eq!(session.deliver(0, 1).findings(), [""; 0]);
}

#[test]
fn a_consumer_that_detaches_is_not_stalled() {
    let mut session = Joined::new();
    session
        .grant(0, 40, 3)
        .deliver(0, 3)
        .grant(0, 43, 3)
        .deliver(0, 3);
    session
        .talk
        .detach(Client, 0, null())
        .detach(Broker, 0, null());
    assert_eq!(session.findings(), [""; 0]);
}

#[test]
fn deliveries_that_are_settled_on_another_channel_are_not_called_unacked() {
    let mut talk = Talk::joined();
    for id in 70..73 {
        talk.transfer(Broker, 0, id, &message("job", b"work"))
            .settle(Client, id, ACCEPTED);
    }
    talk.wait(100.0)
        .frame(Client, &[])
        .frame(Broker, &[])
        .close();
    assert_eq!(talk.findings(), [""; 0]);
}
