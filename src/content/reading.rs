//! Chooses how a body is read: by its content type, by what it evidently is, or by the user's own
//! decoder. A guess counts only if the whole body is valid, so a wrong guess is never an error.

use std::borrow::Cow;

use encoding_rs::Encoding;

use super::codec::Codec;
use super::external::ExternalDecoder;
use super::labels::{MediaType, is_plain_text};
use super::limits::{Failure, Room, XML_DOCUMENT, guessed};
use super::{
    Decoded, Format, binary, charset, decoders, encodings, java, json, pickle, protobuf, xml,
};
use crate::model::pseudonym::is_pseudonym;
use crate::model::{Body, Mask, Node};

/// The result of reading a body. `None` means that decoding adds nothing to the raw bytes. The
/// error is a sentence for the user.
pub type Reading<'a> = Result<Option<Decoded<'a>>, String>;

/// The endings of the media types that name each format.
const MEDIA_TYPES: [(Format, &[&str]); 7] = [
    (Format::Json, &["/json", "+json", "/x-json"]),
    (Format::MessagePack, &["msgpack", "messagepack"]),
    (Format::Cbor, &["/cbor", "+cbor"]),
    (Format::Java, &["/x-java-serialized-object"]),
    (Format::Xml, &["/xml", "+xml"]),
    (Format::Pickle, &["/x-python-serialize", "pickle"]),
    (
        Format::Protobuf,
        &["protobuf", "/proto", "/x-proto", "+proto"],
    ),
];

/// Reads a body's bytes, and hands them to the `external` decoder if we cannot. The size of what is
/// decompressed is taken out of `room`.
pub fn read<'a>(
    body: &Body<'a>,
    external: Option<&ExternalDecoder>,
    room: &mut Room,
) -> Reading<'a> {
    let was_masked = Mask::is_filler(body.bytes) || is_pseudonym(body.bytes);
    if !body.is_whole() || body.bytes.is_empty() || was_masked {
        return Ok(None);
    }
    let bytes = match (encodings::unwrap_within(body, room), external) {
        (Ok(Some(unwrapped)), _) => Cow::Owned(unwrapped.bytes),
        (Ok(None), _) => Cow::Borrowed(body.bytes),
        (Err(_), Some(external)) => return external.decode(body.bytes).map(Some),
        (Err(error), None) => return Err(error),
    };

    let media_type = MediaType::of(body);
    match (structured(body, media_type, &bytes), external) {
        (Ok(Some(decoded)), _) => Ok(Some(decoded)),
        (Err(_), Some(external)) => external.decode(&bytes).map(Some),
        (Err(error), None) => Err(blame_encoding(body, error)),
        (Ok(None), Some(external)) if !is_declared_text(body, media_type, &bytes) => {
            external.decode(&bytes).map(Some)
        }
        (Ok(None), _) => unstructured(body, media_type, bytes),
    }
}

/// Reads a body in the format that its content type names, or else in the one that it evidently has.
fn structured<'a>(
    body: &Body<'a>,
    media_type: MediaType<'_>,
    bytes: &Cow<'a, [u8]>,
) -> Reading<'a> {
    let declared = MEDIA_TYPES
        .into_iter()
        .find(|(_, endings)| media_type.ends_with_any(endings))
        .map(|(format, _)| format);
    let text_in = |charset| charset::decode(bytes, charset).map_err(Failure::Invalid);
    let as_json = || json::read(text_in(charset::of(body))?);
    let as_xml = || {
        if bytes.len() > XML_DOCUMENT.max {
            return Err(Failure::beyond(&XML_DOCUMENT));
        }
        xml::read(text_in(
            charset::of(body).or_else(|| xml::declared_charset(bytes)),
        )?)
    };
    if declared == Some(Format::Json) {
        return Ok(Some(as_json()?));
    }

    // An object or an array is JSON whatever its label. A bare number or string may be just text.
    let first = first_character(bytes);
    if let Some(b'{' | b'[') = first {
        match as_json() {
            Ok(json) => return Ok(Some(json)),
            Err(Failure::Beyond(sentence)) if json::is_well_formed(bytes) => return Err(sentence),
            Err(_) => {}
        }
    }

    let (format, node) = match declared {
        Some(Format::Xml) => return Ok(Some(as_xml()?)),
        Some(format @ Format::MessagePack) => (format, binary::message_pack(bytes)?),
        Some(format @ Format::Cbor) => (format, binary::cbor(bytes)?),
        Some(format @ Format::Java) => (format, java::read(bytes)?),
        Some(format @ Format::Pickle) => (format, pickle::read(bytes)?),
        Some(format @ Format::Protobuf) => {
            (format, protobuf::read(body, bytes, decoders::schema())?)
        }
        _ if !leaves_format_open(media_type) => return Ok(None),
        _ => {
            if first == Some(b'<')
                && let Some(xml) = guessed(as_xml())?
            {
                return Ok(Some(xml));
            } else if let Some(node) = pickle::guess(bytes)? {
                (Format::Pickle, node)
            } else if let Some(node) = protobuf::read_unlabelled(body, bytes, decoders::schema())? {
                (Format::Protobuf, node)
            } else {
                return Ok(None);
            }
        }
    };
    Ok(Some(Decoded::owned(format, node)))
}

/// Returns whether the content type names no format, because it is generic or names only a
/// compression.
fn leaves_format_open(media_type: MediaType<'_>) -> bool {
    media_type.is_vague() || Codec::for_label(media_type.0).is_some()
}

/// Returns the first character after any byte order mark and white space, in UTF-8 or UTF-16.
fn first_character(bytes: &[u8]) -> Option<u8> {
    let start = Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
    let text = &bytes[start..];
    let text = text.strip_prefix(b"\0").unwrap_or(text);
    text.trim_ascii_start().first().copied()
}

fn is_declared_text(body: &Body<'_>, media_type: MediaType<'_>, bytes: &[u8]) -> bool {
    let charset = charset::of(body).filter(|&charset| charset != encoding_rs::UTF_8);
    media_type.is_text() && (charset.is_some() || is_plain_text(bytes))
}

/// Reads a body that is in none of our formats. That adds something to the raw bytes only if they
/// were encoded, in which case `bytes` are owned, or if they are in a named character set.
fn unstructured<'a>(
    body: &Body<'a>,
    media_type: MediaType<'_>,
    bytes: Cow<'a, [u8]>,
) -> Reading<'a> {
    let charset = if media_type.0.is_empty() || media_type.is_text() {
        charset::of(body)
    } else {
        // The type may be binary, so a character set counts only if the type itself names it.
        charset::in_content_type(body)
    };
    if charset.is_some() {
        let text = charset::decode(&bytes, charset).map_err(|error| blame_encoding(body, error))?;
        return Ok(Some(match text {
            Cow::Borrowed(text) => Decoded::borrowed(Format::Text, text.into()),
            Cow::Owned(text) => Decoded::owned(Format::Text, Node::text(text)),
        }));
    }

    if !is_plain_text(&bytes) {
        if let Some(unsupported) = encodings::unsupported(body) {
            return Err(unsupported);
        }
        if leaves_format_open(media_type)
            && let Some(node) = protobuf::guess(&bytes)
        {
            return Ok(Some(Decoded::owned(Format::Protobuf, node)));
        }
    }
    Ok(match bytes {
        Cow::Borrowed(_) => None,
        Cow::Owned(bytes) if str::from_utf8(&bytes).is_ok() => {
            Some(Decoded::owned(Format::Text, Node::text(bytes)))
        }
        Cow::Owned(bytes) => Some(Decoded::owned(Format::Bytes, Node::Bytes(bytes.into()))),
    })
}

/// Puts the likely cause before an error, if the body has an encoding that we cannot undo.
fn blame_encoding(body: &Body<'_>, error: String) -> String {
    match encodings::unsupported(body) {
        Some(unsupported) => format!("{unsupported} ({error})"),
        None => error,
    }
}
