//! Finds the character set of a body, and converts its text to UTF-8.

use std::borrow::Cow;

use encoding_rs::Encoding;

use super::labels::{content_encodings, parameter};
use crate::model::Body;

/// Returns the character set that the content type names, or else the one that the content
/// encoding names.
pub fn of(body: &Body<'_>) -> Option<&'static Encoding> {
    in_content_type(body).or_else(|| content_encodings(body).find_map(Encoding::for_label))
}

/// Returns the character set in a content type such as `text/plain; charset=ISO-8859-1`.
pub fn in_content_type(body: &Body<'_>) -> Option<&'static Encoding> {
    Encoding::for_label(parameter(body, "charset")?.as_bytes())
}

/// Converts text from `charset`, which is UTF-8 by default. The error is a sentence for the user.
pub fn decode<'a>(
    bytes: &Cow<'a, [u8]>,
    charset: Option<&'static Encoding>,
) -> Result<Cow<'a, str>, String> {
    let charset = charset.unwrap_or(encoding_rs::UTF_8);
    match bytes {
        Cow::Borrowed(bytes) => decode_slice(bytes, charset),
        Cow::Owned(bytes) => Ok(Cow::Owned(decode_slice(bytes, charset)?.into_owned())),
    }
}

fn decode_slice<'a>(bytes: &'a [u8], charset: &'static Encoding) -> Result<Cow<'a, str>, String> {
    let (text, _, is_malformed) = charset.decode(bytes);
    if is_malformed {
        return Err(format!("not valid {}", charset.name()));
    }
    Ok(text)
}
