//! How a connection has ended, and what the capture could not show of it.

use std::net::SocketAddr;

use super::Login;
use crate::model::{Connection, Request, Side, Sides, Span, Stamp};

/// What is needed to judge how a connection has ended.
pub struct ConnectionEnd<'a> {
    /// The connection has no `ending` if it was still open when the input ended.
    pub connection: &'a Connection,
    /// When the connection or the input ended.
    pub stamp: Stamp,
    /// How TCP was closed. It is `None` if the close was not captured, or if bytes that went unread
    /// before it may have held a goodbye.
    pub hang_up: Option<HangUp>,
}

/// The state of a connection at its first FIN or RST.
#[derive(Clone, Copy)]
pub struct HangUp {
    pub login: Login,
    pub quiet: Quiet,
    /// A request of the side that hung up, which the other had not answered.
    pub unanswered: Option<Request>,
    /// Since when the client had waited for a confirm or a reply, with nothing from the broker.
    pub awaited_since: Option<Stamp>,
    /// The client's latest publish.
    pub last_publish: Option<Stamp>,
    /// A connection that logged in at that moment, and may have taken the session over. It is set
    /// only if this connection's client id is not known.
    pub possible_rival: Option<Rival>,
}

/// The broker has ended a connection because another has claimed its session.
pub struct Takeover<'a> {
    pub connection: &'a Connection,
    pub stamp: Stamp,
    pub proof: Proof,
    /// The other connection, if the capture shows it.
    pub rival: Option<Rival>,
    /// How often this session has been taken over in the capture, including this time.
    pub takeovers: u64,
    pub client_last_sent: Stamp,
}

/// What shows that a session was taken over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The broker said so.
    Stated,
    /// The broker hung up just as another connection logged in with the same client id.
    Timing,
}

/// A connection that has claimed a session.
#[derive(Clone, Copy)]
pub struct Rival {
    pub number: u64,
    pub client: SocketAddr,
    /// The packet with its login.
    pub claimed: Stamp,
}

/// Who had sent what, and when, before a hang-up.
#[derive(Clone, Copy)]
pub struct Quiet {
    /// When each side last sent data.
    pub last_data: Sides<Stamp>,
    /// How long neither side had sent data.
    pub idle: Span,
    /// Set if the hang-up has answered the first data after that idle time.
    pub pause: Option<Pause>,
    /// How many heartbeats the side that hung up had sent since the other's last data.
    pub unanswered_beats: u32,
    /// Whether the capture holds no data from the client, whose silence may then be much longer.
    pub is_client_mute: bool,
}

/// A time in which neither side sent data, and after which only one of them has.
#[derive(Clone, Copy)]
pub struct Pause {
    pub length: Span,
    pub broken_by: Side,
    pub broken_at: Stamp,
}

/// What is not known of a connection's consumers, because they subscribed before the capture.
#[derive(Clone, Default)]
pub struct UnknownConsumers {
    /// How many have a window that is unknown, or only inferred.
    pub without_window: u64,
    /// Of those for which nothing shows whether more messages wait, the one that has held
    /// deliveries or credit the longest.
    pub holder: Option<Holder>,
}

/// A consumer that has held deliveries or credit for the time `length`, and has given none back.
#[derive(Clone)]
pub struct Holder {
    pub tag: Box<[u8]>,
    pub held: Held,
    pub length: Span,
}

/// What a consumer has not given back.
#[derive(Clone, Copy)]
pub enum Held {
    Deliveries(u32),
    /// The credit that its latest delivery used.
    Credit,
}

/// Whether the broker's state describes a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// No state was given, or the connection opened during the capture and needs none.
    NotAsked,
    Absent,
    Listed,
    /// It is listed as blocked by an alarm, and the capture has not shown whether that is so.
    Blocked,
}

/// What is known of a client that has left TLS without sending anything through it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnusedTls {
    HealthCheck,
    /// It is a health check, or a client that has rejected the broker's certificate.
    Unexplained,
}
