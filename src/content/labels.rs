//! Reads a body's *labels*, which are what its message says about it: the content type, the content
//! encoding and some headers.

use crate::limits;
use crate::model::{Body, Node, Table, Value, lossy};

/// A content type without its parameters. It is empty if the body has no content type.
#[derive(Clone, Copy)]
pub struct MediaType<'a>(pub &'a [u8]);

impl<'a> MediaType<'a> {
    pub fn of(body: &Body<'a>) -> Self {
        let content_type = body.content_type.unwrap_or_default();
        let mut parts = content_type.split(|&byte| byte == b';');
        MediaType(parts.next().unwrap_or_default().trim_ascii())
    }

    pub fn ends_with_any(self, suffixes: &[&str]) -> bool {
        suffixes.iter().any(|suffix| {
            let start = self.0.len().checked_sub(suffix.len());
            start.is_some_and(|start| self.0[start..].eq_ignore_ascii_case(suffix.as_bytes()))
        })
    }

    pub fn is_text(self) -> bool {
        let start = self.0.get(.."text/".len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(b"text/"))
    }

    /// Returns whether it leaves the format open. Clients send these when they are given none.
    pub fn is_vague(self) -> bool {
        self.0.is_empty()
            || self.ends_with_any(&["octet-stream", "/data", "binary", "/unknown", "text/plain"])
    }
}

/// Returns the value of a content type's parameter, such as `charset`.
pub fn parameter<'a>(body: &Body<'a>, wanted: &str) -> Option<&'a str> {
    let mut parameters = body.content_type?.split(|&byte| byte == b';').skip(1);
    parameters.find_map(|parameter| {
        let (name, value) = str::from_utf8(parameter).ok()?.split_once('=')?;
        let is_wanted = name.trim().eq_ignore_ascii_case(wanted);
        is_wanted.then(|| value.trim_matches(['"', ' ']))
    })
}

/// Returns the words of `content_encoding`. There can be several: Spring writes `gzip:UTF-8`.
pub fn content_encodings<'a>(body: &Body<'a>) -> impl DoubleEndedIterator<Item = &'a [u8]> {
    body.content_encoding
        .into_iter()
        .flat_map(|words| words.split(|byte| b":,".contains(byte)))
        .map(<[u8]>::trim_ascii)
}

/// Returns the header `compression`, in which Celery names what others put in `content_encoding`.
pub fn compression_header(body: &Body<'_>) -> Option<String> {
    let in_table = |table: Value<'_>| match table {
        Value::Map(headers) => headers.text("compression"),
        _ => None,
    };
    body.properties?.get("headers", in_table)?
}

/// Returns the application's name for this kind of message.
pub fn message_type(body: &Body<'_>) -> Option<String> {
    let properties = body.properties?;
    ["type", "subject"]
        .into_iter()
        .find_map(|name| properties.text(name))
}

/// Copies the properties that [`compression_header`] and [`message_type`] read, for a body that is
/// decoded after its message has gone.
pub fn copy_labels(body: &Body<'_>) -> Table {
    let text = |label: String| Node::text(&label.as_bytes()[..label.len().min(limits::NAME)]);
    let mut labels = Table::default();
    if let Some(name) = message_type(body) {
        labels.push("type", text(name));
    }
    if let Some(compression) = compression_header(body) {
        let mut headers = Table::default();
        headers.push("compression", text(compression));
        labels.push("headers", Node::Map(headers));
    }
    labels
}

/// Quotes a label from the wire in a sentence, and cuts one that is too long to be a name.
pub fn quoted(label: &[u8]) -> String {
    const LONGEST: usize = 100;
    format!("\"{}\"", lossy(&label[..label.len().min(LONGEST)]))
}

/// Returns whether bytes are UTF-8 with no control characters but those of lines and tabs.
pub fn is_plain_text(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok() && !has_control(bytes)
}

/// Returns whether the first bytes are plain text, which those of a compressed body never are.
pub fn starts_as_text(bytes: &[u8]) -> bool {
    const EXAMINED: usize = 32;
    let start = &bytes[..bytes.len().min(EXAMINED)];
    // The start may end within a character.
    let is_invalid = str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    !is_invalid && !has_control(start)
}

/// Returns whether there is a control character other than a tab or a line end. It does not stop at
/// the first, so that the compiler can check many bytes at once.
fn has_control(bytes: &[u8]) -> bool {
    let is_control = |byte| byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r');
    bytes
        .iter()
        .fold(false, |found, &byte| found | is_control(byte))
}
