//! The hashes by which a message and a queue are recognised when they are seen again.

use std::borrow::Cow;
use std::hash::Hash;

use super::vhost::Vhost;
use crate::analysis::names::hash;
use crate::model::{MatchedBy, Message, Route};

/// A hash of what a message is known by: its message id, or else its body, routing key and
/// correlation id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64);

/// A message's [`Identity`], and how it was made.
#[derive(Clone, Copy)]
pub struct KnownBy {
    pub identity: Identity,
    /// What `identity` was made from.
    pub matched_by: MatchedBy,
    /// The identity of its content, if `identity` was made from that.
    content: Option<Identity>,
}

impl KnownBy {
    /// Returns `None` if the message has neither an id nor a whole body.
    #[inline]
    pub fn of(message: &Message<'_>) -> Option<KnownBy> {
        if let Some(id) = message.message_id
            && !id.is_empty()
        {
            return Some(KnownBy {
                identity: Identity(hash(id)),
                matched_by: MatchedBy::MessageId,
                content: None,
            });
        }
        let content = Identity::of_content(message)?;
        Some(KnownBy {
            identity: Identity(hash((content, message.correlation_id))),
            matched_by: MatchedBy::Content,
            content: Some(content),
        })
    }

    /// Returns the identity of the message's body and routing key, or `None` if the body is not
    /// whole.
    pub fn content(self, message: &Message<'_>) -> Option<Identity> {
        self.content.or_else(|| Identity::of_content(message))
    }
}

impl Identity {
    fn of_content(message: &Message<'_>) -> Option<Identity> {
        // Dead-lettering can change the routing key, so the one of the first publish is used.
        let original_route = message.death.and_then(|death| death.route);
        let routing_key = original_route.unwrap_or(message.common_route()).key;
        let is_whole = message.body.is_whole();
        is_whole.then(|| Identity(hash((message.body.bytes, with_dots(routing_key)))))
    }

    pub fn as_hash(self) -> u64 {
        self.0
    }

    /// Returns an identity that equal messages share only within this virtual host.
    pub fn within(self, vhost: Vhost) -> Identity {
        Identity(vhost.mix(self.0))
    }
}

/// Returns a routing key with a dot for each slash. A broker exchanges the two when a message
/// crosses between a protocol with topics and one with routing keys.
fn with_dots(key: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'/', key).is_none() {
        return key.into();
    }
    let dot_for_slash = |&byte| if byte == b'/' { b'.' } else { byte };
    key.iter().map(dot_for_slash).collect()
}

/// A hash of the queue or subscription that a copy of a message goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueKey(u32);

impl QueueKey {
    /// Messages that the broker returns to their publisher are treated as coming from this queue.
    pub const RETURNS: QueueKey = QueueKey(0);
    /// Takes the place of `RETURNS` for a message that a real queue may have taken as well.
    pub const RETURNED_COPIES: QueueKey = QueueKey(1);

    pub fn of(name: impl Hash) -> QueueKey {
        QueueKey(hash(name) as u32)
    }

    /// Returns the key of a queue, which is the same in whichever protocol a consumer names it.
    pub fn of_queue(name: &[u8]) -> QueueKey {
        QueueKey::of(Route::bare_queue(name))
    }
}

/// The queue that a delivery comes from, as far as the capture shows it.
#[derive(Clone, Copy)]
pub enum SourceQueue {
    /// Deliveries with another key come from another queue.
    Known(QueueKey),
    /// The key stands for a consumer whose queue is not known. So deliveries with another key may
    /// come from the same queue.
    Unknown(QueueKey),
}

impl SourceQueue {
    pub fn key(self) -> QueueKey {
        match self {
            SourceQueue::Known(key) | SourceQueue::Unknown(key) => key,
        }
    }
}
