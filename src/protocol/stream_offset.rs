//! The words with which a reader of a RabbitMQ stream says where it starts, in every protocol.

use crate::model::Effect;

/// Returns the effect of asking for this offset. There is none for the last chunk, a number or a
/// time, since the capture does not show which publish that is.
pub fn start_effect<'a>(consumer: &'a [u8], offset: &[u8]) -> Option<Effect<'a>> {
    match offset {
        b"first" => Some(Effect::StartsAtOldest { consumer }),
        b"next" => Some(Effect::StartsEmpty { consumer }),
        _ => None,
    }
}
