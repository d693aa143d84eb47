//! Every number that separates trouble from normal behaviour. docs/findings.md lists them.

use crate::model::Span;

// Heartbeats

/// A silence of more than this many timeouts is a heartbeat gap. Healthy clients stay silent for as
/// long as one timeout.
pub const GAP_FACTOR: f64 = 1.5;
/// A silence of this many timeouts is a finding, because a peer may drop the connection for it.
pub const MISSED_FACTOR: f64 = 2.0;
/// Every peer hangs up after three timeouts at the latest. So if a connection outlasts a pause of
/// this many, it is the capture's clock that has jumped.
pub const IMPOSSIBLE_FACTOR: f64 = 10.0;
/// A TCP acknowledgement within this part of a timeout belongs to the exchange before a silence,
/// and does not show that the silent side's host is alive.
pub const PROMPT_ACK_FACTOR: f64 = 0.25;

// Connections

/// A receive window that is zero for less than this is ordinary flow control.
pub const ZERO_WINDOW: Span = Span::seconds(1);
/// A shorter pause ahead of an abrupt close is not worth mentioning.
pub const NOTABLE_PAUSE: Span = Span::seconds(1);
/// The shortest idle timeout that load balancers and NAT gateways commonly have.
pub const MIDDLEBOX_IDLE: Span = Span::seconds(30);
/// A broker drops a silent client after two heartbeat timeouts, each of a second at the least.
pub const SHORTEST_DROP: Span = Span::seconds(2);
/// A close this soon after an error is put down to that error. ActiveMQ waits 2 s.
pub const DROPPED_AFTER_AN_ERROR: Span = Span::seconds(5);
/// This many frames in a row show that a connection speaks the protocol that it was taken for.
pub const FRAMES_AS_PROOF: u8 = 8;

// Consumers and publishers

/// A consumer that can be sent nothing for this long has stalled.
pub const STALL: Span = Span::seconds(5);
/// A consumer with no prefetch limit is flooded when it holds this many deliveries.
pub const FLOOD: u32 = 100;
/// A message that waits this long for its ack or its confirm is overdue.
pub const OVERDUE: Span = Span::seconds(30);
/// A message that is delivered this many times from one queue is in a loop.
pub const LOOP: u32 = 5;

// RPC

/// A call that has had no reply for this long is unanswered.
pub const UNANSWERED_AFTER: Span = Span::seconds(5);
/// A call is no longer paired with a reply after this long. Few callers wait longer.
pub const CALL_LIFETIME: Span = Span::seconds(600);

// Wasteful use

/// A connection or a channel that lasts less than this is short-lived.
pub const SHORT_LIFE: Span = Span::seconds(5);
/// Short lives are churn if enough of them begin within this time.
pub const BURST_WITHIN: Span = Span::seconds(60);
/// This many short-lived connections from one host are enough.
pub const CONNECTION_BURST: usize = 20;
/// This many short-lived channels on one connection are enough.
pub const CHANNEL_BURST: usize = 50;
/// This many open channels on one connection are a leak, if most of them are idle.
pub const LEAK: usize = 100;
/// A client polls if this many of its gets find nothing.
pub const EMPTY_GETS: u64 = 50;

// The two legs of a proxy

/// A proxy that is not held up connects, and passes a command on, sooner than this.
pub const FORWARDING: Span = Span::seconds(1);
/// How many equal commands, in both directions, show two connections to be legs of one.
pub const LEG_EVIDENCE: u8 = 6;
/// How many are needed if the back leg starts at the address at which the front leg ends.
pub const LEG_EVIDENCE_IF_ADJACENT: u8 = 2;
