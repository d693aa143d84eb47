//! From a message's `content` to the body that the application gave it.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;

use crate::content::java;
use crate::content::jms::MessageType;
use crate::limits::INFLATED;
use crate::model::Body;

/// What a message's content lacks.
#[derive(Clone, Copy, Default)]
pub struct Loss {
    /// Bytes after those that were kept.
    pub cut: u64,
    /// How many of those the capture lacks.
    pub missing: u64,
    /// A limit cut them off.
    pub truncated: bool,
}

#[derive(Default)]
pub struct Payload<'a> {
    bytes: Cow<'a, [u8]>,
    /// The body starts this far into `bytes`.
    start: usize,
    loss: Loss,
    pub is_null: bool,
    /// It inflates to more than we allow.
    pub is_bomb: bool,
    /// Why `bytes` are the content as it came.
    pub error: Option<&'static str>,
}

impl<'a> Payload<'a> {
    pub fn null() -> Self {
        Payload {
            is_null: true,
            ..Payload::default()
        }
    }

    /// Returns `None` where a loss leaves even the body's size unknown.
    pub fn of(
        content: &'a [u8],
        kind: MessageType,
        compressed: Option<bool>,
        loss: Loss,
    ) -> Option<Self> {
        let raw = Payload {
            bytes: content.into(),
            loss,
            ..Payload::default()
        };
        let payload = match compressed.or_else(|| is_plain(content, kind).then_some(false))? {
            false => raw,
            true => inflate(content, kind, loss)?,
        };
        if kind == MessageType::Text && payload.error.is_none() {
            payload.into_text()
        } else {
            Some(payload)
        }
    }

    /// A text is its length and then modified UTF-8.
    fn into_text(self) -> Option<Self> {
        let Some((&length, text)) = self.bytes.split_first_chunk() else {
            return (self.loss.cut == 0).then_some(Payload {
                error: Some("the text has no length"),
                ..self
            });
        };
        let Ok(length) = u64::try_from(i32::from_be_bytes(length)) else {
            return Some(Payload::null());
        };
        if length != text.len() as u64 + self.loss.cut {
            return Some(Payload {
                error: Some("the text is not as long as it says"),
                ..self
            });
        }
        Some(match java::utf8(text) {
            Cow::Borrowed(_) => Payload { start: 4, ..self },
            Cow::Owned(text) => Payload {
                bytes: text.into(),
                ..self
            },
        })
    }

    pub fn body(&self) -> Body<'_> {
        let (
            bytes,
            Loss {
                cut,
                missing,
                truncated,
            },
        ) = (&self.bytes[self.start..], self.loss);
        Body {
            size: bytes.len() as u64 + cut,
            bytes,
            missing,
            truncated,
            ..Body::default()
        }
    }
}

/// Where the flag was lost, content that has no zlib header where one would be is not compressed.
fn is_plain(content: &[u8], kind: MessageType) -> bool {
    match content.get(if kind == MessageType::Bytes { 4.. } else { 0.. }) {
        Some(&[method, flags, ..]) => {
            method & 0x8f != 8 || !u16::from_be_bytes([method, flags]).is_multiple_of(31)
        }
        _ => false,
    }
}

fn inflate(content: &[u8], kind: MessageType, loss: Loss) -> Option<Payload<'_>> {
    // A bytes message states its size, and may inflate to more, which is no part of it.
    let (stated, stream) = match content.split_first_chunk() {
        Some((&size, stream)) if kind == MessageType::Bytes => {
            (Some(u32::from_be_bytes(size).into()), stream)
        }
        _ => (None, content),
    };
    let mut bytes = Vec::new();
    let most = stated.unwrap_or(u64::MAX).min(INFLATED.max as u64 + 1);
    let is_sound = ZlibDecoder::new(stream)
        .take(most)
        .read_to_end(&mut bytes)
        .is_ok();
    let (inflated, is_bomb) = (bytes.len() as u64, bytes.len() > INFLATED.max);
    if loss.cut == 0 && !is_bomb {
        return Some(
            match is_sound && stated.is_none_or(|size| size == inflated) {
                true => Payload {
                    bytes: bytes.into(),
                    ..Payload::default()
                },
                false => Payload {
                    bytes: content.into(),
                    error: Some("not valid zlib"),
                    ..Payload::default()
                },
            },
        );
    }
    let text_size = || Some(4 + u64::from(u32::from_be_bytes(*bytes.first_chunk()?)));
    let size = if kind == MessageType::Text {
        text_size()
    } else {
        stated
    }
    .or(is_bomb.then_some(inflated))?;
    let (cut, truncated) = (size.saturating_sub(inflated), is_bomb || loss.truncated);
    let loss = Loss {
        cut,
        missing: if truncated { 0 } else { cut },
        truncated,
    };
    Some(Payload {
        bytes: bytes.into(),
        loss,
        is_bomb,
        ..Payload::default()
    })
}
