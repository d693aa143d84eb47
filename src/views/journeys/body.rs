//! The start of a message's decoded body, by which a reader can tell which message it is.
//!
//! A journey may be selected long after its message, or never. So a small body is kept as it came,
//! and decoded only if it is shown. A large one would take too much memory, and is decoded at once.

use serde::{Deserialize, Serialize};

use crate::content;
use crate::model::{Body, Node, Table, Value};
use crate::views::wire_excerpt;

/// How many bytes of a message's headers, and of its body, are shown to identify it.
pub const PREVIEW_ROOM: usize = 160;
/// The size of the largest body that is kept as it came.
const MAX_KEPT: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub enum KeptBody {
    Encoded(Box<EncodedBody>),
    Preview(BodyPreview),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum BodyPreview {
    /// The body's decoded value.
    Structured(Node),
    /// The body is text, or decodes to text.
    Text(Box<[u8]>),
}

/// A whole body, and the labels that say how to decode it.
#[derive(Clone, Serialize, Deserialize)]
pub struct EncodedBody {
    bytes: Box<[u8]>,
    content_type: Option<Box<[u8]>>,
    content_encoding: Option<Box<[u8]>>,
    properties: Table,
}

impl KeptBody {
    /// Returns `None` if there will be nothing to show.
    pub(super) fn of(body: &Body<'_>) -> Option<KeptBody> {
        let is_small = body.is_whole() && body.bytes.len() <= MAX_KEPT;
        if !is_small || body.bytes.is_empty() || body.value.is_some() || is_readable(body) {
            return BodyPreview::of(body).map(KeptBody::Preview);
        }
        let excerpt = |label| wire_excerpt::bytes(label, MAX_KEPT);
        Some(KeptBody::Encoded(Box::new(EncodedBody {
            bytes: body.bytes.into(),
            content_type: body.content_type.map(excerpt),
            content_encoding: body.content_encoding.map(excerpt),
            properties: content::copy_labels(body),
        })))
    }

    pub fn preview(&self) -> Option<BodyPreview> {
        match self {
            KeptBody::Preview(preview) => Some(preview.clone()),
            KeptBody::Encoded(body) => BodyPreview::of(&Body {
                content_type: body.content_type.as_deref(),
                content_encoding: body.content_encoding.as_deref(),
                properties: Some(&body.properties),
                ..Body::whole(&body.bytes)
            }),
        }
    }
}

impl BodyPreview {
    /// Returns `None` for a body that is empty, or is binary and cannot be decoded.
    fn of(body: &Body<'_>) -> Option<BodyPreview> {
        let as_text = |text: &[u8]| BodyPreview::Text(wire_excerpt::bytes(text, PREVIEW_ROOM));
        if !is_readable(body)
            && let Ok(Some(decoded)) = content::decode(body)
        {
            return Some(match decoded.value() {
                Value::Text(text) if body.value.is_none() => as_text(text),
                value => BodyPreview::Structured(wire_excerpt::value(value, PREVIEW_ROOM)),
            });
        }
        let is_text = !body.bytes.is_empty() && str::from_utf8(body.bytes).is_ok();
        is_text.then(|| as_text(body.bytes))
    }
}

/// Returns whether the body looks like JSON or XML, which need no decoding to be read.
fn is_readable(body: &Body<'_>) -> bool {
    body.value.is_none()
        && matches!(body.bytes, [b'{' | b'[' | b'<', ..])
        && str::from_utf8(body.bytes).is_ok()
}
