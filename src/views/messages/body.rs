//! Decides how a message's body is shown: as text, as JSON, as XML or as bytes.

use std::borrow::Cow;

use crate::content::{self, Decoded, Format};
use crate::model::{Bodies, Body, Message, Value};
use crate::views::Extent;
use crate::{json, limits};

/// This many bytes from the start of a body decide whether it is text.
const EXAMINED_BYTES: usize = 4096;
/// In text, at most one in this many bytes is a control character other than white space.
const BYTES_PER_CONTROL: usize = 8;
/// The examined bytes may end in the middle of a UTF-8 character and still count as text, if more
/// than this many valid bytes come before it.
const VALID_BEFORE_A_CUT: usize = 8;
/// This much of a sample's body is kept. It is far more than the report shows, because much of the
/// start of a JSON body can be indentation.
const SAMPLE_BYTES: usize = 4096;

/// A body, decoded as far as it can be.
pub struct ShownBody<'a> {
    /// The size that the message declares.
    pub size: u64,
    /// How many of its bytes the capture lacks.
    pub missing: u64,
    /// It was cut at one of the program's limits on size.
    pub is_truncated: bool,
    /// It is `None` if the body is empty or left out, or if the JMS view says what it is.
    pub format: Option<BodyFormat>,
    /// Why it could not be decoded. The content is then the bytes as they were sent.
    pub error: Option<String>,
    /// It is `None` if the user asked for no bodies.
    pub content: Option<Content<'a>>,
}

#[derive(Clone, Copy)]
pub enum BodyFormat {
    Decoded(Format),
    /// It was not decoded, and looks like text.
    Text,
    /// It was not decoded, and does not look like text.
    Binary,
}

pub struct Content<'a> {
    pub form: Form,
    pub bytes: Cow<'a, [u8]>,
}

/// How content is best read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It need not be valid UTF-8 throughout.
    Text,
    Json,
    /// It is indented already.
    Xml,
    Binary,
}

impl ShownBody<'_> {
    /// Calls `show` with the whole of a message's body. That comes from the JMS view if it has one.
    pub fn in_full(message: &Message<'_>, mut show: impl FnMut(&ShownBody<'_>)) {
        let show_jms =
            |value: Value<'_>| ShownBody::of_jms(&message.body, value, Extent::Full, &mut show);
        let has_jms_body = message
            .jms
            .and_then(|jms| jms.get("body", show_jms))
            .is_some();
        if !has_jms_body {
            ShownBody::of_body(&message.body, Extent::Full, Bodies::Shown, show);
        }
    }

    /// Calls `show` with a body that is decoded by its content type alone. The result is lent and
    /// not returned, because it borrows from what was decoded, which can be too large to copy.
    pub fn of_body<T>(
        body: &Body<'_>,
        extent: Extent,
        bodies: Bodies,
        show: impl FnOnce(&ShownBody<'_>) -> T,
    ) -> T {
        if bodies == Bodies::SizeOnly {
            return show(&ShownBody::without_content(body));
        }
        if extent == Extent::Brief && body.bytes.len() > limits::SAMPLE_DECODED {
            return show(&ShownBody::undecoded(body, None));
        }
        match content::decode(body) {
            Ok(Some(decoded)) => show(&ShownBody::decoded(body, &decoded)),
            Ok(None) => show(&ShownBody::undecoded(body, None)),
            Err(error) => show(&ShownBody::undecoded(body, Some(error))),
        }
    }

    /// Returns whether none of its bytes are missing or cut.
    pub fn is_whole(&self) -> bool {
        self.missing == 0 && !self.is_truncated
    }

    /// Returns a copy that can outlive the message, with only the start of the content.
    pub(super) fn to_sample(&self) -> ShownBody<'static> {
        let content = self.content.as_ref().map(|content| {
            let start = &content.bytes[..content.bytes.len().min(SAMPLE_BYTES)];
            Content {
                form: content.form,
                bytes: Cow::Owned(start.to_vec()),
            }
        });
        ShownBody {
            size: self.size,
            missing: self.missing,
            is_truncated: self.is_truncated,
            format: self.format,
            error: self.error.clone(),
            content,
        }
    }
}

impl<'a> ShownBody<'a> {
    /// Calls `show` with `value`, which is what the message's JMS view makes of the body. The
    /// content of a text or bytes message is decoded further if it is in one of our formats.
    pub(super) fn of_jms<T>(
        body: &Body<'_>,
        value: Value<'_>,
        extent: Extent,
        show: impl FnOnce(&ShownBody<'_>) -> T,
    ) -> T {
        let mut error = None;
        if let Value::Text(bytes) | Value::Bytes(bytes) = value
            && (extent > Extent::Brief || bytes.len() <= limits::SAMPLE_DECODED)
        {
            let content = Body {
                bytes,
                value: None,
                ..*body
            };
            match content::decode(&content) {
                Ok(Some(decoded))
                    if decoded.format != Format::Text || value.as_text().is_none() =>
                {
                    return show(&ShownBody::decoded(body, &decoded));
                }
                Ok(_) => {}
                Err(cause) => error = Some(cause),
            }
        }
        show(&ShownBody {
            error,
            content: Some(Content::of_value(value)),
            ..ShownBody::without_content(body)
        })
    }

    fn decoded(body: &Body<'_>, decoded: &'a Decoded<'_>) -> Self {
        let content = match decoded.indented_xml() {
            Some(xml) => Content {
                form: Form::Xml,
                bytes: Cow::Owned(xml),
            },
            None => Content::of_value(decoded.value()),
        };
        ShownBody {
            format: Some(BodyFormat::Decoded(decoded.format)),
            content: Some(content),
            ..ShownBody::without_content(body)
        }
    }

    fn without_content(body: &Body<'_>) -> Self {
        ShownBody {
            size: body.size,
            missing: body.missing,
            is_truncated: body.truncated,
            format: None,
            error: None,
            content: None,
        }
    }

    fn undecoded(body: &Body<'a>, error: Option<String>) -> Self {
        let content = Content::of_bytes(body.bytes);
        let format = match content.form {
            _ if body.bytes.is_empty() => None,
            Form::Binary => Some(BodyFormat::Binary),
            Form::Text | Form::Json | Form::Xml => Some(BodyFormat::Text),
        };
        ShownBody {
            format,
            error,
            content: Some(content),
            ..ShownBody::without_content(body)
        }
    }
}

impl<'a> Content<'a> {
    /// Makes the content of a decoded value. A structure or a number is shown as JSON.
    fn of_value(value: Value<'a>) -> Self {
        let (form, bytes) = match value {
            Value::Bytes(bytes) | Value::Base64(bytes) => return Content::of_bytes(bytes),
            Value::Text(text) => (Form::Text, Cow::Borrowed(text)),
            Value::Json(json) => (Form::Json, Cow::Borrowed(json.as_bytes())),
            other => (Form::Json, Cow::Owned(json::to_string(other).into_bytes())),
        };
        Content { form, bytes }
    }

    fn of_bytes(bytes: &'a [u8]) -> Self {
        let form = if looks_like_text(bytes) {
            Form::Text
        } else {
            Form::Binary
        };
        Content {
            form,
            bytes: Cow::Borrowed(bytes),
        }
    }
}

/// Returns whether bytes start as UTF-8 with few control characters. Whatever else they hold
/// further on does no harm, since a renderer escapes it.
fn looks_like_text(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(EXAMINED_BYTES)];
    let is_utf8 = match str::from_utf8(start) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none() && error.valid_up_to() > VALID_BEFORE_A_CUT,
    };
    let controls = start
        .iter()
        .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
        .count();
    is_utf8 && controls * BYTES_PER_CONTROL <= start.len() && !start.contains(&0)
}
