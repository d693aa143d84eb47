//! Decodes the `data_base64` of a CloudEvent in JSON, and adds the result to the event as `data`.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::codec::Codec;
use super::{Decoded, Format, decoders, json, reading};
use crate::json::to_string;
use crate::model::{Body, Put, Value, Visitor};

static DATA_BASE64: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"data_base64\""));

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "specversion")]
    _version: String,
    r#type: Option<String>,
    datacontenttype: Option<String>,
    data: Option<IgnoredAny>,
    data_base64: String,
}

/// Returns any other body as it is. An event within an event is not opened.
pub fn with_data(decoded: Decoded<'_>) -> Decoded<'_> {
    let Value::Json(text) = decoded.value() else {
        return decoded;
    };
    if decoded.format != Format::Json || DATA_BASE64.find(text.as_bytes()).is_none() {
        return decoded;
    }
    let event = serde_json::from_str::<Event>(text).ok();
    let (Some(event), Some(members)) = (
        event.filter(|event| event.data.is_none()),
        text.trim_end().strip_suffix('}'),
    ) else {
        return decoded;
    };

    let extended =
        |name: &str, json: String| json::read(Cow::Owned(format!("{members},\"{name}\":{json}}}")));
    event
        .data_as_json()
        .and_then(|data| extended("data", data))
        .or_else(|error| extended("decode_error", to_string((&error).into())))
        .unwrap_or(decoded)
}

impl Event {
    /// Reads the data as the body of a message that has the event's type and content type.
    fn data_as_json(&self) -> Result<String, String> {
        let bytes = Codec::Base64.undo(self.data_base64.as_bytes())?;
        let properties = |visitor: &mut dyn Visitor| visitor.put_some("type", self.r#type.as_ref());
        let body = Body {
            content_type: self.datacontenttype.as_ref().map(String::as_bytes),
            properties: Some(&properties),
            ..Body::whole(&bytes)
        };
        Ok(match reading::read(&body, decoders::external())? {
            Some(decoded) => to_string(decoded.value()),
            None => to_string(Value::Text(&bytes)),
        })
    }
}
