//! A decoded frame, and a decoded command.

use serde::{Deserialize, Serialize};

use super::{Effect, Fields, Scope, Wire};

/// A protocol's name for a kind of frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameType(pub &'static str);

impl FrameType {
    pub const HEARTBEAT: FrameType = FrameType("heartbeat");
    /// The only kind in a protocol whose every frame is one command.
    pub const COMMAND: FrameType = FrameType("command");
}

/// One frame, for the frames view.
pub struct Frame<'a> {
    pub frame_type: FrameType,
    pub channel: Option<u16>,
    /// The size of the payload.
    pub size: usize,
    pub wire: Wire<'a>,
}

/// One decoded command: an AMQP method or performative, or its like in another protocol.
pub struct Command<'a> {
    /// The protocol's name for it, such as `basic.publish`.
    pub method: &'static str,
    pub args: &'a dyn Fields,
    pub channel: Option<u16>,
    pub scope: Scope,
    pub purpose: Purpose,
    pub turn: Turn,
    /// What it changes, in terms that hold for every protocol.
    pub effects: &'a [Effect<'a>],
    pub wire: Wire<'a>,
}

/// What a command is for, which decides how views colour and fold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Purpose {
    /// Logs in to, tunes or closes the connection.
    Connection,
    /// Opens, declares, subscribes, commits or closes within it.
    Control,
    Publish,
    Deliver,
    /// Acknowledges, confirms or rejects messages.
    Settle,
    /// Keeps messages coming: a get, an empty answer to one, or a grant of credit.
    Flow,
    KeepAlive,
}

/// Whether a command is a request or a reply. A reply is paired with the oldest request from the
/// other side that has the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It expects no reply, and is none.
    OneWay,
    Asks(u64),
    Answers(u64),
}
