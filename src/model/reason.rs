//! Why a peer closed or refused something, in terms that hold for every protocol.

use serde::{Deserialize, Serialize};

/// Why something was closed or refused.
#[derive(Clone, Copy, Default)]
pub struct Reason<'a> {
    pub code: Option<i64>,
    /// The protocol's name for the condition, such as `NOT_FOUND` or `amqp:not-found`.
    pub condition: Option<&'a [u8]>,
    pub text: &'a [u8],
    /// The method that caused the error, according to the sender.
    pub culprit: Option<&'static str>,
    pub trouble: Trouble,
}

/// The kinds of refusal that call for different advice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trouble {
    /// Nothing is wrong: the close is orderly.
    None,
    NotFound,
    /// A passive declaration asked whether a name exists, and it does not.
    Absent,
    AccessRefused,
    CredentialExpired,
    /// A message names another user than the one who logged in.
    WrongUser,
    /// The name, or that use of it, is the broker's own.
    Reserved,
    /// Another connection or consumer has the resource to itself.
    Locked,
    /// A queue or an exchange cannot be deleted yet.
    InUse,
    /// A declaration differs from what exists.
    Inequivalent,
    /// An argument or a property has a value that the broker does not allow.
    Invalid,
    Unsupported,
    TooLarge,
    /// A settlement names a delivery tag that is not outstanding.
    UnknownTag,
    /// A request contradicts the broker's state or settings in some other way.
    Precondition,
    /// A consumer has held a delivery for longer than the broker allows.
    AckTimeout,
    /// The broker had taken a delivery back before it was settled.
    LockLost,
    /// There are as many connections, channels, consumers or queues as the broker allows.
    LimitReached,
    /// The broker has no room or no capacity for more messages.
    Full,
    /// A virtual host, a node or a queue is down.
    Unavailable,
    /// A stream has been deleted or has lost a member, which ends its publishers and consumers.
    Withdrawn,
    /// The connection or the link had not been used for a long time.
    Idle,
    /// The peer missed its heartbeats.
    Silence,
    /// An operator closed the connection, or the broker is shutting down.
    Forced,
    /// The peer broke the protocol.
    Protocol,
    #[default]
    Other,
}
