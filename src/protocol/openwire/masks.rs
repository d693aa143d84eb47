//! Masks the credentials, the application's values and the bodies in a command.

use std::io::Write;
use std::iter;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::body::{ContentLoss, LENGTH_PREFIX, Payload, zlib_stream_start};
use super::jms;
use super::layout::{Category, FieldKind, get};
use super::object::{Object, ParsedFrame};
use super::primitives::Primitives;
use super::structure::STRUCTURE;
use super::table::{ACK, MESSAGE, THROWABLE_FIELDS};
use super::tokens::Tokens;
use crate::content::jms::MessageType;
use crate::limits::INFLATED;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Mask, Masks, Secrets, Sensitive};
use crate::protocol::error_text;

/// U+0000 in modified UTF-8, which is one byte longer than in UTF-8.
const MODIFIED_NUL: &[u8] = b"\xc0\x80";
/// The two bytes that start a zlib stream with the default settings.
const ZLIB_HEADER: &[u8] = b"\x78\x9c";
/// The length that stands for a null text.
const NULL_LENGTH: i32 = -1;

/// Masks the command that was read from `frame` into `tokens`. `loss` says what the content of its
/// message lacks.
pub fn command(frame: &[u8], tokens: &Tokens, loss: ContentLoss, masks: &mut Masks<'_>) {
    for password in &tokens.passwords {
        masks.hide_range(Sensitive::Credential, password.clone());
    }
    for map in &tokens.maps {
        Primitives::map(&frame[map.clone()]).hide_credentials(masks);
    }

    if !masks.disclosure.hides(Sensitive::Body) {
        return;
    }
    let parsed = ParsedFrame {
        frame,
        tokens,
        secrets: Secrets::Masked,
    };
    if masks.disclosure.redacts() {
        parsed.objects().for_each(|object| redact(object, masks));
    }
    for content in &tokens.attached_contents {
        masks.hide_range(Sensitive::Body, content.clone());
    }
    if let Some(content) = tokens.content.clone() {
        let mut prefix = masked_content_prefix(&parsed, loss)
            .filter(|prefix| prefix.len() <= content.len())
            .unwrap_or_default();
        if masks.disclosure.redacts()
            && let Some(pseudonym) = body_pseudonym(&parsed, loss)
        {
            let room = content.len() - prefix.len();
            prefix.extend(&pseudonym[pseudonym.len().saturating_sub(room)..]);
        }
        masks.add(Mask {
            range: content,
            kind: Sensitive::Body,
            prefix: prefix.into(),
        });
    }
}

/// Replaces the application's values among an object's own fields.
fn redact(object: Object<'_>, masks: &mut Masks<'_>) {
    let layout = object.layout;
    if layout.category == Category::Ack {
        let cause = get!(object, ACK.poison_cause).object();
        for exception in
            iter::successors(cause, |outer| get!(outer, THROWABLE_FIELDS.cause).object())
        {
            let text = get!(exception, THROWABLE_FIELDS.message).bytes();
            masks.replace_value(text.unwrap_or_default(), error_text::redacted);
        }
    }
    for (index, spec) in layout.fields.iter().enumerate() {
        let Some(bytes) = object.field(index).bytes() else {
            continue;
        };
        if matches!(spec.kind, FieldKind::Primitives) && layout.category == Category::Message {
            Primitives::map(bytes).redact(masks);
        } else if (STRUCTURE.quotes_data)(layout.name, spec.name.as_bytes()) {
            masks.hide_value(Scalar::Text, bytes);
        }
    }
}

/// Returns the pseudonym of a body that is whole and not compressed. A compressed content may have
/// no room for one, and its message is known by its id anyway.
fn body_pseudonym(parsed: &ParsedFrame<'_>, loss: ContentLoss) -> Option<Vec<u8>> {
    let message = parsed.command()?.message()?;
    if loss.cut > 0 || get!(message, MESSAGE.compressed).flag()? {
        return None;
    }
    let payload = Payload::decode(
        parsed.content()?,
        jms::message_type(message),
        Some(false),
        loss,
    )?;
    payload
        .error
        .is_none()
        .then(|| pseudonym::body(payload.body().bytes))
}

/// Returns the bytes with which the masked content must start, so that it still decodes to a body
/// of the same size. The rest of the content is overwritten with filler.
///
/// Returns `None` if filler alone does that, or if the content is not valid anyway.
fn masked_content_prefix(parsed: &ParsedFrame<'_>, loss: ContentLoss) -> Option<Vec<u8>> {
    let message = parsed.command()?.message()?;
    let message_type = jms::message_type(message);
    let compressed = get!(message, MESSAGE.compressed).flag();
    let content = parsed.content()?;
    let Some(payload) = Payload::decode(content, message_type, compressed, loss) else {
        // The size of this body is unknown, and must stay so in the saved capture. Filler alone
        // would pass for an uncompressed body of a known size, so a zlib header goes in front of
        // it.
        let stream_start = zlib_stream_start(message_type);
        return Some([&vec![Mask::FILL; stream_start], ZLIB_HEADER].concat());
    };
    let body_size = payload.body().size as usize;
    if payload.error.is_some() || body_size > INFLATED.max {
        return None;
    }

    if compressed == Some(true) {
        // A zlib reader ignores what follows its stream, so a shorter stream can take its place.
        let length = if payload.is_null {
            NULL_LENGTH
        } else {
            body_size as i32
        };
        let length = length.to_be_bytes();
        match message_type {
            MessageType::Text => deflate_filler(&length, body_size),
            MessageType::Bytes => Some([&length[..], &deflate_filler(&[], body_size)?].concat()),
            _ => deflate_filler(&[], body_size),
        }
    } else if message_type == MessageType::Text {
        // The length stays. The text can be longer in modified UTF-8 than the body is in UTF-8, and
        // each NUL makes up for one such byte.
        let content_size = content.len() + loss.cut as usize;
        let surplus = content_size.checked_sub(LENGTH_PREFIX + body_size)?;
        Some([content.get(..LENGTH_PREFIX)?, &MODIFIED_NUL.repeat(surplus)].concat())
    } else {
        None
    }
}

/// Returns a zlib stream that inflates to `prefix` and then `size` bytes of filler.
fn deflate_filler(prefix: &[u8], size: usize) -> Option<Vec<u8>> {
    let inflated = [prefix, &vec![Mask::FILL; size]].concat();
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&inflated).ok()?;
    encoder.finish().ok()
}
