//! Decodes the `data_base64` of a CloudEvent in JSON, or of each event in a batch, and adds the
//! result to the event as `data`.

use std::io::{self, Write};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::codec::Codec;
use super::limits::{EVENT_DATA, Failure, Room};
use super::{Decoded, Format, decoders, json, reading};
use crate::json::{to_string, write};
use crate::limits::NESTING;
use crate::model::{Body, Node, Put, Value, Visitor};

static DATA_BASE64: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"data_base64\""));

/// The bytes that an event counts for, besides its data. This bounds how many of them are opened.
const EVENT_OVERHEAD: usize = 1024;
/// The levels of nesting around an event's data: the batch and the event.
const LEVELS_AROUND_DATA: usize = 2;

/// The attributes of a CloudEvent that we read. JSON without `specversion` is no event.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "specversion")]
    _version: String,
    r#type: Option<String>,
    datacontenttype: Option<String>,
    data: Option<IgnoredAny>,
    data_base64: Option<String>,
}

/// Adds `data` to each CloudEvent that has only `data_base64`, and returns any other body as it is.
/// An event within an event is not decoded.
pub fn with_data(decoded: Decoded<'_>) -> Decoded<'_> {
    let Value::Json(text) = decoded.value() else {
        return decoded;
    };
    if decoded.format != Format::Json || DATA_BASE64.find(text.as_bytes()).is_none() {
        return decoded;
    }

    let mut room = Room::new(&EVENT_DATA);
    let mut extended = String::new();
    let mut copied = 0;
    for (event, closing_brace) in events(text) {
        let (None, Some(base64)) = (event.data, &event.data_base64) else {
            continue;
        };
        let data = event.data_as_json(base64, &mut room);
        let is_last = data.is_err() && room.left() == 0;
        let (name, json) = match data {
            Ok(json) => ("data", json),
            Err(error) => ("decode_error", to_string((&error).into())),
        };
        extended.extend([&text[copied..closing_brace], ",\"", name, "\":", &json]);
        copied = closing_brace;
        if is_last {
            break;
        }
    }
    if extended.is_empty() {
        return decoded;
    }
    extended.push_str(&text[copied..]);
    Decoded::owned(Format::Json, Node::Json(extended.into()))
}

/// Returns the events in valid JSON, which is one event or an array. It stops at the first item
/// that is no event. Each comes with the position of its closing brace.
fn events(text: &str) -> impl Iterator<Item = (Event, usize)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        rest = rest.strip_prefix(['[', ',']).unwrap_or(rest).trim_start();
        if !rest.starts_with('{') {
            return None;
        }
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Event>();
        let event = stream.next()?.ok()?;
        rest = &rest[stream.byte_offset()..];
        Some((event, text.len() - rest.len() - 1))
    })
}

impl Event {
    /// Reads the data as the body of a message that has the event's type and content type.
    fn data_as_json(&self, base64: &str, room: &mut Room) -> Result<String, String> {
        let too_much = |_| Failure::beyond(&EVENT_DATA);
        room.take(EVENT_OVERHEAD).map_err(too_much)?;
        let bytes = Codec::Base64.undo(base64.as_bytes(), room)?;
        let properties = |visitor: &mut dyn Visitor| visitor.put_some("type", self.r#type.as_ref());
        let body = Body {
            content_type: self.datacontenttype.as_ref().map(String::as_bytes),
            properties: Some(&properties),
            ..Body::whole(&bytes)
        };
        let decoded = reading::read(&body, decoders::external(), room)?;
        let value = decoded.as_ref().map_or(Value::Text(&bytes), Decoded::value);

        let mut output = CappedOutput {
            bytes: Vec::new(),
            room,
        };
        write(&mut output, value).map_err(too_much)?;
        if json::is_deeper_than(NESTING.max - LEVELS_AROUND_DATA, &output.bytes) {
            return Err(Failure::beyond(&NESTING).into());
        }
        String::from_utf8(output.bytes).map_err(|error| error.to_string())
    }
}

/// A buffer that takes what is written out of `room`. JSON can be six times as long as the text in
/// it, so it is counted as it is written.
struct CappedOutput<'a> {
    bytes: Vec<u8>,
    room: &'a mut Room,
}

impl Write for CappedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room.take(bytes.len())?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
