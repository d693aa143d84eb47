//! Decodes the percent-encoding that RabbitMQ's addresses have in AMQP 1.0 and in STOMP.

use std::borrow::Cow;

/// Replaces each `%` and two hex digits with the byte that they stand for. Any other `%` stays.
pub fn percent_decode(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'%') {
        return text.into();
    }
    let hex_digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut decoded = Vec::new();
    while let [first, rest @ ..] = text {
        if let [b'%', high, low, after_escape @ ..] = text
            && let Some(high) = hex_digit(high)
            && let Some(low) = hex_digit(low)
        {
            decoded.push((high << 4 | low) as u8);
            text = after_escape;
        } else {
            decoded.push(*first);
            text = rest;
        }
    }
    decoded.into()
}
