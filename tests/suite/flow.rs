//! Consumers that stop, and queues that grow, each beside the healthy traffic that looks like it.

use serde_json::json;

use crate::findings::{finds, says};
use crate::support::amqp091::*;
use crate::support::wire::Conn;

/// A publisher and a consumer of the queue "jobs", which were both connected before the capture.
pub struct Queue {
    pub script: Script,
    publisher: Conn,
    pub consumer: Conn,
    published: u64,
    delivered: u64,
}

impl Queue {
    pub fn new() -> Queue {
        let mut script = Script::joined(5672);
        let consumer = script.conn;
        let publisher = script.capture.join(5672);
        script.idle(0.0).on(publisher).idle(0.0);
        Queue {
            script,
            publisher,
            consumer,
            published: 0,
            delivered: 0,
        }
    }

    pub fn publish(&mut self, count: u64) -> &mut Self {
        for _ in 0..count {
            self.published += 1;
            self.script
                .on(self.publisher)
                .publish("jobs", &self.published.to_string());
        }
        self
    }

    pub fn deliver(&mut self) -> &mut Self {
        self.delivered += 1;
        self.script
            .on(self.consumer)
            .deliver("jobs", self.delivered, &self.delivered.to_string());
        self
    }

    /// Acknowledges all that has been delivered.
    pub fn ack(&mut self) -> &mut Self {
        self.script
            .on(self.consumer)
            .client(&ack(1, self.delivered, true));
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.script.wait(seconds);
        self
    }

    pub fn repeat(&mut self, times: u64, mut act: impl FnMut(&mut Self) -> &mut Self) -> &mut Self {
        for _ in 0..times {
            act(self);
        }
        self
    }

    /// Handles ten messages promptly, and then takes three more.
    pub fn work_and_take_three(&mut self) -> &mut Self {
        self.repeat(10, |it| it.publish(1).deliver().wait(0.1).ack().wait(0.4));
        self.repeat(3, |it| it.publish(1).deliver().wait(0.5))
    }
}

#[test]
fn a_consumer_stalls_only_if_work_waits_for_it() {
    let mut queue = Queue::new();
    queue
        .work_and_take_three()
        .repeat(10, |it| it.publish(1).wait(1.0));
    let finding = finds(&queue.script, &["consumer-stalled"]);
    says(
        &finding,
        "summary",
        "\"jobs\" of \"jobs\" held 3 deliveries and did nothing for at least 9",
    );
    says(
        &finds(&queue.ack().script, &["consumer-stalled"]),
        "summary",
        "nothing for 10",
    );

    // A batch acker holds part of a batch while nothing is published.
    let mut queue = Queue::new();
    finds(
        &queue
            .work_and_take_three()
            .wait(20.0)
            .publish(1)
            .deliver()
            .ack()
            .script,
        &[],
    );
}

#[test]
fn a_consumer_that_needs_no_acks_never_stalls() {
    let mut queue = Queue::new();
    queue
        .repeat(30, |it| it.publish(1).deliver().wait(0.5))
        .repeat(8, |it| it.publish(1).wait(1.0));
    finds(&queue.script, &[]);
    let consumer = &queue.script.records("consumer")[0];
    assert_eq!(consumer["sources"]["queue"], "inferred", "{consumer}");
}

#[test]
fn long_tasks_with_a_standing_queue_are_no_stall() {
    let mut queue = Queue::new();
    queue.publish(5).wait(2.0).deliver();
    queue
        .repeat(6, |it| it.wait(12.0).publish(1).ack().deliver())
        .wait(11.0)
        .publish(1);
    finds(&queue.script, &[]);
}

#[test]
fn a_consumer_whose_messages_each_have_a_route_is_not_taken_to_have_no_work() {
    for has_own_keys in [true, false] {
        let mut script = Script::joined(5672);
        for number in 1..=10 {
            let key = format!("order.{}", if has_own_keys { number } else { 0 });
            let body = number.to_string();
            let route = [short("orders"), short(&key)].concat();
            let tag = u64::to_be_bytes(number);
            let content = content(1, Properties::default(), body.as_bytes());
            script
                .client(&[method(1, 60, 40, &[&[0, 0], &route, &[0]]), content.clone()].concat())
                .broker(
                    &[
                        method(1, 60, 60, &[&short("c"), &tag, &[0], &route]),
                        content,
                    ]
                    .concat(),
                )
                .wait(0.1);
            if number < 10 {
                script.ack(number);
            }
        }
        let unjudged = script.idle(10.0).column("summary", "/unjudged").to_string();
        assert_eq!(unjudged.contains("as it has held 1 delivery"), has_own_keys);
    }
}

#[test]
fn consumers_outside_the_capture_may_have_taken_the_work() {
    let mut queue = Queue::new();
    queue.repeat(10, |it| {
        it.delivered += 2;
        it.publish(3).deliver().wait(0.1).ack().wait(0.4)
    });
    queue.delivered += 2;
    queue
        .publish(3)
        .deliver()
        .repeat(30, |it| it.publish(3).wait(0.5));
    finds(&queue.script, &[]);
}

#[test]
fn a_window_is_inferred_from_deliveries_that_follow_acks() {
    let mut script = Script::joined(5672);
    script.repeat(4, |it, tag| it.deliver("jobs", tag, "x"));
    script.repeat(8, |it, tag| {
        it.wait(0.5).ack(tag).deliver("jobs", tag + 4, "x")
    });
    let consumer = &script.records("consumer")[0];
    assert_eq!(
        (&consumer["prefetch"], &consumer["sources"]["prefetch"]),
        (&json!(4), &json!("inferred"))
    );
    finds(&script, &[]);
    says(
        &finds(script.idle(9.0), &["consumer-stalled"]),
        "summary",
        "each of its acks",
    );

    let mut queue = Queue::new();
    assert_eq!(
        queue
            .work_and_take_three()
            .script
            .column("consumer", "/prefetch"),
        json!([null])
    );
}

#[test]
fn a_backlog_grows_while_publishes_outrun_deliveries() {
    let mut queue = Queue::new();
    queue.repeat(60, |it| it.publish(2).deliver().wait(0.5).ack());
    let finding = finds(&queue.script, &["backlog-growing"]);
    says(
        &finding,
        "summary",
        "Queue \"jobs\" is falling behind: the wait from publish to delivery grew",
    );
}

#[test]
fn a_backlog_from_before_the_capture_shows_in_the_rates() {
    for (published, codes) in [(2, &["backlog-growing"][..]), (1, &[])] {
        let mut queue = Queue::new();
        queue.published = 1000;
        finds(
            &queue
                .repeat(60, |it| it.publish(published).deliver().wait(0.5).ack())
                .script,
            codes,
        );
    }
}

#[test]
fn a_burst_is_no_backlog() {
    let mut queue = Queue::new();
    queue.repeat(30, |it| it.publish(1).deliver().wait(0.5).ack());
    queue.repeat(3, |it| it.publish(100).deliver().wait(0.5).ack());
    // A trickle goes on while the burst is worked off.
    for _ in 0..2 {
        queue.repeat(20, |it| {
            it.publish(1).repeat(5, |it| it.deliver().wait(0.2).ack())
        });
        finds(&queue.script, &[]);
    }
}

#[test]
fn a_prefetch_is_too_low_if_the_consumer_mostly_waits_for_the_network() {
    for (work, codes) in [(0.001, &["prefetch-too-low"][..]), (0.2, &[])] {
        let mut script = Script::open(600);
        script.qos(1, false).client(&method(
            1,
            50,
            10,
            &[&[0, 0], &short("jobs"), &[0], &long(b"")],
        ));
        script
            .broker(&method(
                1,
                50,
                11,
                &[&short("jobs"), &5000u32.to_be_bytes(), &[0; 4]],
            ))
            .consume("jobs");
        finds(
            script.repeat(60, |it, tag| {
                it.deliver("jobs", tag, "x").wait(work).ack(tag).wait(0.05)
            }),
            codes,
        );
    }
    // It waits for the publisher, and not for the network.
    let mut script = Script::open(600);
    script.qos(1, false).consume("jobs");
    finds(
        script.repeat(60, |it, tag| {
            it.deliver("jobs", tag, "x").ack(tag).wait(0.05)
        }),
        &[],
    );
}

#[test]
fn deliveries_that_wait_for_their_turn_are_not_overdue() {
    for (order, codes) in [([1, 2, 3, 4], &[][..]), ([2, 3, 4, 1], &["unacked"])] {
        let mut script = Script::open(600);
        script
            .qos(10, false)
            .consume("jobs")
            .repeat(4, |it, tag| it.deliver("jobs", tag, "x"));
        for tag in order {
            script.idle(12.0).ack(tag);
        }
        finds(&script, codes);
    }
}

#[test]
fn deliveries_pile_up_in_a_consumer_with_a_large_window() {
    let mut queue = Queue::new();
    queue
        .work_and_take_three()
        .repeat(30, |it| it.publish(1).deliver().wait(0.3));
    says(
        &finds(&queue.script, &["consumer-stalled"]),
        "summary",
        "kept sending it more",
    );

    // A batch acker fills its batch more slowly when less is published.
    let mut queue = Queue::new();
    queue.repeat(3, |it| {
        it.repeat(50, |it| it.publish(1).deliver().wait(0.01)).ack()
    });
    finds(
        &queue
            .repeat(49, |it| it.publish(1).deliver().wait(0.3))
            .script,
        &[],
    );
}

#[test]
fn a_delivery_waits_its_turn_behind_those_from_before_the_capture() {
    let mut script = Script::joined(5672);
    script
        .deliver("jobs", 4, "x")
        .repeat(4, |it, tag| it.idle(12.0).ack(tag));
    finds(&script, &[]);
}

#[test]
fn a_backlog_stays_found_when_the_captures_own_publishes_begin_to_arrive() {
    let mut queue = Queue::new();
    queue.published = 50;
    queue.repeat(40, |it| it.publish(2).deliver().wait(0.5).ack());
    for _ in 0..6 {
        queue.repeat(6, |it| it.publish(2).deliver().wait(0.5).ack());
        finds(&queue.script, &["backlog-growing"]);
    }
}

#[test]
fn one_longer_task_that_ends_is_no_stall() {
    let mut queue = Queue::new();
    queue.publish(20).wait(2.0).deliver();
    for seconds in [1.0, 2.0, 1.5, 6.0, 1.0] {
        queue.wait(seconds).ack().deliver();
    }
    finds(&queue.script, &[]);
}

#[test]
fn forgotten_acks_are_told_from_a_stuck_handler() {
    let mut queue = Queue::new();
    for tag in 1..=12 {
        queue.publish(1).deliver().wait(0.1);
        if tag % 4 != 0 {
            queue.script.ack(tag);
        }
    }
    queue.repeat(10, |it| it.publish(1).wait(1.0));
    says(
        &finds(&queue.script, &["consumer-stalled"]),
        "cause",
        "forgets the ack",
    );
}

#[test]
fn a_settlement_has_the_inferred_queue_of_its_delivery() {
    let mut queue = Queue::new();
    assert_eq!(
        queue.deliver().ack().script.column("settlement", "/queue"),
        json!(["jobs"])
    );
}
