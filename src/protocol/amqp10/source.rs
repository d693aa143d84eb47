//! What the `source` of an attach says about a consumer: whether it shares its messages with other
//! consumers, and where it starts reading.

use super::composites::fields;
use super::types::RawValue;
use crate::model::{Effect, Sharing};
use crate::protocol::stream_offset::start_effect;

/// The key of the filter that says where a reader of a RabbitMQ stream starts.
const OFFSET_FILTER: &str = "rabbitmq:stream-offset-spec";

/// How a source hands its messages to its consumers.
pub fn sharing_of(source: fields::Source<'_>) -> Sharing {
    if source.filter.elements().any(is_offset_filter) {
        return Sharing::Stream;
    }
    if source.distribution_mode.bytes() == Some(b"copy") || is_topic(&source) {
        Sharing::Copies
    } else {
        Sharing::Queue
    }
}

/// Returns the effect that says where a consumer of this source starts, if the source shows that.
pub fn start_of<'a>(consumer: &'a [u8], source: fields::Source<'_>) -> Option<Effect<'a>> {
    let [offset] = source.filter.lookup([OFFSET_FILTER]);
    if let Some(offset) = offset.strip_descriptor().bytes() {
        return start_effect(consumer, offset);
    }
    let may_have_existed = source.durable.uint().is_some_and(|durable| durable > 0)
        || has_capability(&source, b"shared");
    (is_topic(&source) && !may_have_existed).then_some(Effect::StartsEmpty { consumer })
}

/// Returns whether a source is a topic. JMS clients mark one with a capability. For other clients,
/// ActiveMQ has a prefix.
fn is_topic(source: &fields::Source<'_>) -> bool {
    let address = source.address.bytes().unwrap_or_default();
    has_capability(source, b"topic")
        || has_capability(source, b"temporary-topic")
        || address.starts_with(b"topic://")
}

/// Returns whether a source has a capability. Its capabilities are either one symbol or an array of
/// them.
fn has_capability(source: &fields::Source<'_>, name: &[u8]) -> bool {
    let is_named = |capability: RawValue<'_>| capability.bytes() == Some(name);
    is_named(source.capabilities) || source.capabilities.elements().any(is_named)
}

/// Returns whether a key or a value among a source's filters names an offset to read from.
/// RabbitMQ's streams have a key for that, and Azure's Event Hubs use a selector.
fn is_offset_filter(key_or_value: RawValue<'_>) -> bool {
    let selector = key_or_value
        .split_descriptor()
        .and_then(|(_, selector)| selector.bytes());
    key_or_value.bytes() == Some(OFFSET_FILTER.as_bytes())
        || selector.is_some_and(|selector| selector.starts_with(b"amqp.annotation.x-opt-"))
}
