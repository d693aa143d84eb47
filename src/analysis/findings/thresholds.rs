//! The numbers that separate trouble from normal behaviour. docs/findings.md lists them.

use crate::model::{Cadence, HeartbeatRule, Side, Span};

// Heartbeats

/// A silence of more than this many timeouts is a heartbeat gap. Healthy clients stay silent for as
/// long as one timeout.
pub const GAP_FACTOR: f64 = 1.5;
/// This replaces [`GAP_FACTOR`] for a side that owes only one heartbeat in each timeout. Some peers
/// check just once in a timeout whether they have been silent for a whole one, so their heartbeat
/// can come after two timeouts.
const RARE_BEATS_GAP_FACTOR: f64 = 2.25;

/// Returns after how many timeouts this side's silence is a heartbeat gap.
pub fn gap_factor(rule: HeartbeatRule, side: Side) -> f64 {
    match (rule, side) {
        (HeartbeatRule::Negotiated(Cadence::Shared { broker_beats: 1 }), Side::Client)
        | (
            HeartbeatRule::Negotiated(Cadence::PerSide {
                fewest_broker_beats: 1,
                ..
            }),
            Side::Server,
        ) => RARE_BEATS_GAP_FACTOR,
        _ => GAP_FACTOR,
    }
}

/// A silence of this many timeouts is a finding, because a peer may drop the connection for it.
pub const MISSED_FACTOR: f64 = 2.0;
/// Every peer hangs up after three timeouts at the latest. So if a connection outlasts a pause of
/// this many, it is the capture's clock that has jumped.
pub const IMPOSSIBLE_FACTOR: f64 = 10.0;
/// A TCP acknowledgement within this part of a timeout belongs to the exchange before a silence,
/// and does not show that the silent side's host is alive.
pub const PROMPT_ACK_FACTOR: f64 = 0.25;

/// A side that hangs up after the other has been silent for this many timeouts has given up on it.
/// Some do so just after one timeout.
pub const GIVE_UP_FACTOR: f64 = 1.05;
/// This replaces [`GIVE_UP_FACTOR`] for a client that sends a ping only when its timeout is up, and
/// so is often a little late. Its broker waits for 1.5 timeouts, which some round down to whole
/// seconds.
pub const PING_GIVE_UP_FACTOR: f64 = 1.3;
/// Two intervals between heartbeats are the same if they differ by no more than this part.
pub const BEAT_JITTER: f64 = 0.1;
/// The interval between a broker's heartbeats is this close to a multiple of half a second.
pub const BROKER_TIMER_TOLERANCE: Span = Span::millis(25);
/// Heartbeats that come closer together than this have been held up, and show no interval.
pub const SHORTEST_INTERVAL: Span = Span::millis(200);
/// If neither side sends anything for this long, heartbeats are off. The longest timeout that a
/// broker has proposed by default is 600 s, with a heartbeat every 300 s.
pub const LONGEST_INTERVAL: Span = Span::seconds(330);
/// Most clients send this many heartbeats in a timeout, so an unknown timeout is estimated as this
/// many of their intervals. Others send from one to four, so a silence of [`MISSED_FACTOR`] times
/// the estimate is longer than the real timeout of any of them.
pub const CLIENT_BEATS: f64 = 2.0;

// Connecting

/// A client that is refused on one address of a host tries the next within this time.
pub const NEXT_ADDRESS_WITHIN: Span = Span::millis(500);
/// A client that repeats a SYN in spite of an ICMP error does so within this time, and may succeed.
pub const SYN_REPEATED_WITHIN: Span = Span::millis(1500);
/// A repeated SYN that has had no answer for this long is a failed attempt.
pub const SYN_UNANSWERED_AFTER: Span = Span::seconds(2);
/// A client that has not repeated its SYN for this long has given up. Linux waits 64 s at most.
pub const SYN_LIFETIME: Span = Span::seconds(70);
/// A client that leaves sooner than this after its greeting has not waited for an answer.
pub const SHORTEST_GREETING_WAIT: Span = Span::seconds(1);
/// RabbitMQ from 4.1 refuses a smaller `frame_max`.
pub const SMALLEST_FRAME_MAX: u32 = 8192;

// Outages

/// Connections that end within this time have ended at the same moment.
pub const SAME_MOMENT: Span = Span::millis(250);
/// The host of a process that has died closes all of its connections within this time.
pub const CRASH_CLOSES_WITHIN: Span = Span::seconds(2);
/// A broker that is being stopped closes its next connection within this time.
pub const SHUTDOWN_CLOSES_WITHIN: Span = Span::seconds(5);
/// A failed attempt belongs to an outage if it comes within this time of the last lost connection.
pub const RECONNECT_WITHIN: Span = Span::seconds(60);
/// A running capture waits this long for a reconnect, before it announces an outage without one.
pub const WAIT_FOR_RECONNECT: Span = Span::seconds(10);
/// The cause of a lost connection is chosen this long after its end.
pub const CAUSE_CHOSEN_AFTER: Span = Span::seconds(30);
/// A session that is taken over this often is being fought over by two clients.
pub const TAKEOVERS_AS_CONTEST: u64 = 3;

// Connections

/// What was sent less than this long ago may still be on its way, or in a queue that keeps up.
pub const IN_FLIGHT: Span = Span::seconds(1);
/// A greeting, a reply, a confirm or credit that takes this long is slow.
pub const SLOW_RESPONSE: Span = Span::seconds(5);
/// A pause of the broker explains a wait if it covers this part of the wait.
pub const MOST_OF_A_WAIT: f64 = 0.8;
/// A broker has stopped confirming as a whole only if it is silent on this many connections.
pub const CONNECTIONS_AS_SILENT_BROKER: u64 = 2;
/// A late delivery is put down to a pause of the whole broker only if the broker was silent on this
/// many connections.
pub const CONNECTIONS_AS_PAUSED_BROKER: u64 = 3;
/// Two idle times are the same if they differ by no more than this part.
pub const SAME_IDLE_TOLERANCE: f64 = 0.02;
/// An idle time shorter than this is not compared with those of other connections.
pub const SHORTEST_IDLE_TIMEOUT: Span = Span::seconds(5);
/// An idle time this close to a multiple of 5 s suggests a timer.
pub const ROUND_IDLE_TOLERANCE: Span = Span::millis(100);
/// An idle time shorter than this suggests no timer, however round it is.
pub const SHORTEST_ROUND_IDLE: Span = Span::seconds(10);

/// A receive window that is zero for less than this is ordinary flow control.
pub const LONG_ZERO_WINDOW: Span = Span::seconds(1);
/// A shorter pause in the traffic is ordinary. It is not mentioned ahead of an abrupt close, and is
/// no evidence about heartbeats or about the broker.
pub const NOTABLE_PAUSE: Span = Span::seconds(1);
/// The shortest idle timeout that load balancers and NAT gateways commonly have.
pub const MIDDLEBOX_IDLE: Span = Span::seconds(30);
/// The shortest silence for which a peer drops a connection. A broker waits for two heartbeat
/// timeouts, and each is a second at the least.
pub const SHORTEST_DROP: Span = Span::seconds(2);
/// A close this soon after an error is put down to that error. ActiveMQ waits 2 s.
pub const DROPPED_AFTER_AN_ERROR: Span = Span::seconds(5);
/// This many frames in a row show that a connection speaks the protocol that it was taken for.
pub const FRAMES_AS_PROOF: u8 = 8;

// The path

/// A peer is unreachable only after this many retransmissions in a row.
pub const TIMEOUTS_IN_A_ROW: u64 = 2;
/// Packet loss is a finding only if it has held a side up this often.
pub const LOSS_HOLDUPS: u64 = 3;
/// The loss must also have cost this much time.
pub const LOSS_TIME: Span = Span::seconds(1);
/// The loss must also have made the side send this percentage of its segments again.
pub const LOSS_PERCENT: f64 = 1.0;
/// This many waits for a delayed acknowledgement are no coincidence.
pub const ACK_WAITS_AS_PROOF: u64 = 10;
/// A side is held up by a loss if it waits this long for a retransmission. A shorter wait ends with
/// a tail-loss probe or a fast retransmission, which healthy links have too. Linux's retransmission
/// timer runs for 200 ms at the least.
pub const SHORTEST_HOLDUP: Span = Span::millis(190);
/// If nothing gets through for this long, that is no longer mere loss.
pub const LONG_BLACKOUT: Span = Span::seconds(5);
/// Waits for retransmissions belong to one stretch of loss if they are no further apart than this.
pub const LOSS_MEMORY: Span = Span::seconds(20);
/// A side that sends nothing for this long inside a message has stalled.
pub const SEND_STALL: Span = Span::seconds(3);
/// Linux delays an acknowledgement by 40 ms, and others by more.
pub const SHORTEST_DELAYED_ACK: Span = Span::millis(30);
/// TCP allows an acknowledgement to be delayed by 500 ms at the most.
pub const LONGEST_DELAYED_ACK: Span = Span::millis(600);
/// Bytes that only waited for an acknowledgement leave this soon after it has arrived.
pub const SENT_AFTER_ACK_WITHIN: Span = Span::millis(5);
/// Nagle's algorithm holds bytes back only behind a segment that is not full. A segment of this
/// size may be full.
pub const FULL_SEGMENT: usize = 1200;
/// Waits for acknowledgements count as regular if no more commands than this come between two.
pub const COMMANDS_BETWEEN_WAITS: u32 = 10;

// Consumers and publishers

/// A consumer that can be sent nothing for this long has stalled.
pub const CONSUMER_STALL: Span = Span::seconds(5);
/// A consumer with no prefetch limit is flooded when it holds this many deliveries.
pub const DELIVERIES_AS_FLOOD: u32 = 100;
/// A message that waits this long for its ack or its confirm is overdue. A confirm that has still
/// not come is overdue once it is [`SLOW_RESPONSE`].
pub const OVERDUE: Span = Span::seconds(30);
/// A message that is delivered this many times from one queue is in a loop.
pub const DELIVERIES_AS_LOOP: u32 = 5;

/// A client that has reconnected consumes again within this time.
pub const RESTORED_WITHIN: Span = Span::seconds(15);
/// A consumer's pause is a stall only if it is this many times as long as its longest before.
pub const UNUSUAL_FACTOR: f64 = 2.0;
/// A pause that the consumer has ended by itself, as after a long task, must be this many times as
/// long as its longest before.
pub const UNUSUAL_IF_ENDED: f64 = 5.0;
/// If a consumer has had no pause to compare with, its pause is a stall after this long.
pub const SHORTEST_FIRST_STALL: Span = Span::seconds(15);
/// If neither a name nor a declaration shows that a new connection replaces a lost one, it is taken
/// to do so only if it opens within this time of the loss.
pub const PROMPT_RECONNECT: Span = Span::seconds(10);
/// Fewer publishes than this may already have been on their way when the broker sent its close.
pub const CROSSING_PUBLISHES: u64 = 10;
/// Deliveries pile up in a consumer only if it holds this many.
pub const DELIVERIES_AS_PILE_UP: u32 = 20;
/// The consumer must also hold this many times the most that it held at any of its settlements.
pub const PILE_UP_FACTOR: u32 = 3;
/// It takes this many settlements to show how many deliveries a consumer usually holds.
pub const SETTLEMENTS_AS_HABIT: u64 = 10;
/// This many undelivered publishes show that work waits for a consumer.
pub const WAITING_MESSAGES: u64 = 3;
/// If the consumers in the capture have taken this part of a route's publishes, no consumer outside
/// the capture competes with them.
pub const NEARLY_ALL: f64 = 0.9;
/// A delivery that comes within this time of an ack may have waited for it, and so refills a window
/// that was full.
pub const REFILL_WITHIN: Span = Span::millis(250);
/// Such a delivery must also come within this part of the time that the consumer took to ack.
pub const REFILL_SHARE: f64 = 0.25;
/// This many such deliveries in a row show the size of a window.
pub const REFILLS_AS_PROOF: u32 = 5;
/// A consumer that has had this many deliveries, and acked none, seems to need no acks.
pub const AUTOMATIC_DELIVERIES: u64 = 20;
/// Those deliveries must also have gone on for this long.
pub const AUTOMATIC_AFTER: Span = Span::seconds(10);
/// A prefetch is too low only if the consumer has waited for a delivery this often.
pub const STARVED_WAITS: u64 = 50;
/// Those waits must also have lasted this long on average.
pub const STARVED_WAIT: Span = Span::millis(5);
/// They must also have taken this part of the consumer's time.
pub const STARVED_SHARE: f64 = 0.5;

// Queues

/// With fewer publishes than this, the capture does not show the rate of a route.
pub const PUBLISHES_FOR_A_RATE: u64 = 10;
/// A route that has had no publish for longer than this is no longer being published to.
pub const PUBLISHING_STOPPED_AFTER: Span = Span::seconds(5);
/// Publishes that have gone on for this long, and have not stopped, are no burst.
pub const STEADY_AFTER: Span = Span::seconds(10);
/// Publishes that went on for this long were no burst, even if they have stopped.
pub const LONGEST_BURST: Span = Span::seconds(60);
/// Publishes are ahead of deliveries if there are this many times as many.
pub const AHEAD_FACTOR: f64 = 1.2;
/// A backlog grows if the wait from publish to delivery has risen this many times.
pub const BACKLOG_RISES: u32 = 4;
/// The wait must also have risen by this much in all.
pub const BACKLOG_GROWTH: Span = Span::seconds(5);
/// A queue's wait that has not risen for this long has levelled off.
pub const LEVELLED_AFTER: Span = Span::seconds(30);
/// This many deliveries in a row of messages from before the capture show a backlog.
pub const OLD_DELIVERIES: u64 = 10;
/// Such a backlog grows if there are this many times as many publishes as deliveries. The margin is
/// wide, since consumers outside the capture may take some.
pub const FAR_AHEAD_FACTOR: f64 = 1.75;
/// A publisher's clock agrees with the capture's if a timestamp gives the same wait to within this.
pub const SAME_CLOCK: Span = Span::seconds(4);
/// Fewer publishes than this may have gone to a queue that the broker's state has just missed.
pub const DROPPED_PUBLISHES: u64 = 2;
/// The verdict does not mention publishes without a delivery if there are fewer than this.
pub const UNDELIVERED_PUBLISHES: u64 = 5;

// RPC

/// A call that has had no reply for this long is unanswered.
pub const UNANSWERED_AFTER: Span = Span::seconds(5);
/// A call is no longer paired with a reply after this long. Few callers wait longer.
pub const CALL_LIFETIME: Span = Span::seconds(600);

// Wasteful use

/// A connection or a channel that lasts less than this is short-lived.
pub const SHORT_LIFE: Span = Span::seconds(5);
/// Short-lived connections or channels are churn if enough of them begin within this time.
pub const BURST_WITHIN: Span = Span::seconds(60);
/// This many short-lived connections from one host are churn.
pub const CONNECTION_BURST: usize = 20;
/// This many short-lived channels on one connection are churn.
pub const CHANNEL_BURST: usize = 50;
/// This many open channels on one connection are a leak, if most of them are idle.
pub const CHANNELS_AS_LEAK: usize = 100;
/// A client polls if this many of its gets find nothing.
pub const EMPTY_GETS_AS_POLLING: u64 = 50;

// The two legs of a proxy

/// A proxy that is not held up connects, and passes a command on, sooner than this.
pub const FORWARDED_WITHIN: Span = Span::seconds(1);
/// This many equal commands, in both directions, show that two connections are the legs of one: the
/// front leg from the client to a proxy, and the back leg from that proxy to the broker.
pub const LEG_EVIDENCE: u8 = 6;
/// This many are enough if the back leg starts at the address at which the front leg ends.
pub const LEG_EVIDENCE_IF_ADJACENT: u8 = 2;
