//! Where credentials and bodies lie in a command.

use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::body::{Loss, Payload};
use super::layout::{MESSAGE, get};
use super::message;
use super::object::Parsed;
use super::primitives::Primitives;
use super::tokens::Tokens;
use crate::content::jms::MessageType;
use crate::limits;
use crate::model::{Mask, Masks, Secrets, Sensitive};

/// Masks what `tokens` have found in `frame`. `loss` is what the command's own message lacks of its content.
pub fn command(frame: &[u8], tokens: &Tokens, loss: Loss, masks: &mut Masks<'_>) {
    for password in &tokens.passwords {
        masks.hide_range(Sensitive::Credential, password.clone());
    }
    for map in &tokens.maps {
        Primitives::map(&frame[map.clone()]).hide_credentials(masks);
    }
    if !masks.disclosure.hides(Sensitive::Body) {
        return;
    }
    for content in &tokens.attached_contents {
        masks.hide_range(Sensitive::Body, content.clone());
    }
    if let Some(content) = tokens.content.clone() {
        let parsed = Parsed {
            frame,
            tokens,
            secrets: Secrets::Masked,
        };
        let prefix =
            blank_content(&parsed, content.clone(), loss).filter(|it| it.len() <= content.len());
        masks.add(Mask {
            range: content,
            kind: Sensitive::Body,
            prefix: prefix.unwrap_or_default().into(),
        });
    }
}

/// How the masked content must start for the body to keep its size. A zlib reader ignores what follows its stream.
fn blank_content(parsed: &Parsed<'_>, content: Range<usize>, loss: Loss) -> Option<Vec<u8>> {
    let message = parsed.command()?.message()?;
    let (message_type, compressed) = (
        message::type_of(message),
        get!(message, MESSAGE.compressed).flag(),
    );
    let captured = &parsed.frame[content.start..content.end.min(parsed.frame.len())];
    let payload =
        Payload::of(captured, message_type, compressed, loss).filter(|it| it.error.is_none())?;
    let size = Some(payload.body().size as usize).filter(|&size| size <= limits::INFLATED.max)?;
    let length = if payload.is_null {
        [0xff; 4]
    } else {
        (size as u32).to_be_bytes()
    };
    match (message_type, compressed == Some(true)) {
        (MessageType::Text, false) => {
            // Modified UTF-8 can be longer than the text. Each NUL makes up for one such byte.
            let surplus = (captured.len() + loss.cut as usize).checked_sub(4 + size)?;
            Some([captured.get(..4)?, &b"\xc0\x80".repeat(surplus)].concat())
        }
        (_, false) => None,
        (MessageType::Text, true) => deflate(&length, size),
        (MessageType::Bytes, true) => Some([&length[..], &deflate(&[], size)?].concat()),
        (_, true) => deflate(&[], size),
    }
}

fn deflate(prefix: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::best());
    encoder
        .write_all(&[prefix, &vec![Mask::FILL; size]].concat())
        .ok()?;
    encoder.finish().ok()
}
