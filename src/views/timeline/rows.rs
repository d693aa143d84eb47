//! The rows of a timeline, as renderers get them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Finding, Outcome, Purpose, Side, Span, Stamp};
use crate::views::ChannelLabel;
use crate::views::arguments::KeyArguments;
use crate::views::connections::Close;
use crate::views::wire_excerpt::RouteExcerpt;

#[derive(Clone, Serialize, Deserialize)]
pub enum Row {
    /// Starts a channel's timeline. The rows up to the next title belong to it.
    Title {
        channel: ChannelLabel,
        /// When the first of the steps that follow began.
        first_step: Stamp,
    },
    Step(Box<StepRow>),
    /// The report has no room for this many commands here.
    Omitted(u64),
    Annotation(Annotation),
}

/// Something that belongs between the steps, but is no command.
#[derive(Clone, Serialize, Deserialize)]
pub struct Annotation {
    /// It goes after the steps that began in this packet or earlier.
    pub packet: u64,
    pub kind: AnnotationKind,
}

/// What a note between the steps says.
#[derive(Clone, Serialize, Deserialize)]
pub enum AnnotationKind {
    /// The report may have begun to follow the channel only after its first commands.
    StartMayBeMissing,
    /// A warning or an error that no step has as its [`Alarm`].
    Finding(Box<Finding>),
    /// The connection ended without the goodbye that its protocol expects.
    AbruptEnd {
        close: Close,
        /// The time since the channel's latest command.
        idle: Option<Span>,
    },
}

/// A command with its reply, or several commands that are alike.
#[derive(Clone, Serialize, Deserialize)]
pub struct StepRow {
    /// When the first command was sent.
    pub first: Stamp,
    /// The time from the channel's previous command to the first of these.
    pub delta: Option<Span>,
    /// `delta` is long enough to be highlighted.
    pub follows_pause: bool,
    /// The time from the first command to the last.
    pub lasted: Span,
    pub interleaving: Interleaving,
    pub from: Side,
    pub method: Cow<'static, str>,
    pub purpose: Purpose,
    /// How many commands it stands for, without their replies.
    pub count: u64,
    /// The arguments of the first command.
    pub arguments: KeyArguments,
    pub focus: Focus,
    /// How many messages the commands carried, or else how many they settled.
    pub messages: u64,
    pub carried: Option<Carried>,
    pub timing: Option<Timing>,
    pub backlog: Option<Backlog>,
    pub alarm: Option<Alarm>,
}

/// A step's place in a group of steps whose commands alternate, as deliveries and acks do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Interleaving {
    Alone,
    First,
    Middle,
    Last,
}

/// What a step's line should show beside its method.
#[derive(Clone, Serialize, Deserialize)]
pub enum Focus {
    /// The arguments, which hold for all of its commands.
    Arguments,
    /// The first command's arguments. Those of the later commands may differ.
    ExampleArguments,
    /// The messages that it carried or settled.
    Messages {
        disposition: Option<Disposition>,
        /// The route of the first message that it carried.
        route: Option<RouteExcerpt>,
        has_other_routes: bool,
        /// It is `None` if the protocol has no delivery tags on the wire.
        tags: Option<Bounds<u64>>,
        /// What the protocol calls a tag.
        tag_term: Cow<'static, str>,
    },
}

/// How a command settles its messages.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Disposition {
    /// It is `None` if the command's name already says it, as `basic.ack` does.
    pub outcome: Option<Outcome>,
    pub requeue: Option<bool>,
}

/// Totals of the messages that a step's commands carried.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Carried {
    pub body_bytes: u64,
    pub redelivered: u64,
}

/// How long a step's replies took, or how long it took to answer a request or settle a message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timing {
    pub waits: Bounds<Span>,
    /// The longest wait is long enough to be highlighted.
    pub is_slow: bool,
    /// The waits rest on an inferred pairing of messages with their settlements.
    pub is_inferred: bool,
    /// It is `None` if the step is itself the answer or the settlement.
    pub reply: Option<Reply>,
}

/// The reply that is shown beside its request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reply {
    pub method: Cow<'static, str>,
    /// It is `None` if there were several replies.
    pub arguments: Option<KeyArguments>,
}

/// The channel's deliveries that wait to be settled.
#[derive(Clone, Serialize, Deserialize)]
pub enum Backlog {
    /// There are none, because the consumer does not acknowledge. The text is the protocol's name
    /// for that mode.
    AutoAck(Cow<'static, str>),
    Unacked {
        count: u32,
        /// The count is the highest during several deliveries.
        is_peak: bool,
        /// The prefetch limit, if there is one and it is known.
        limit: Option<u32>,
        /// The count has reached the limit, so the broker has to wait.
        is_full: bool,
    },
}

/// A finding that points at a step's commands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Alarm {
    pub code: Code,
    /// A few words on what is wrong with the commands. It may be empty.
    pub why: String,
}

/// The least and the greatest of some values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bounds<T> {
    pub least: T,
    pub most: T,
}
