//! Finds the encodings around a body, such as gzip or base64, and undoes them. They are known by
//! the message's labels, such as its content encoding, or else by their magic numbers.

use encoding_rs::Encoding;

use super::codec::Codec;
use super::json;
use super::labels::{self, MediaType, starts_as_text};
use super::limits::{ENCODINGS, Failure, Room};
use crate::limits::{INFLATED, Limit};
use crate::model::Body;

/// The labels which say that a body has no encoding.
const NO_ENCODING: [&str; 8] = [
    "", "identity", "none", "binary", "raw", "7bit", "8bit", "false",
];

/// A body without the encodings that were around it.
pub struct Unwrapped {
    pub bytes: Vec<u8>,
    /// The encoding in which it was sent.
    pub outermost: Codec,
}

/// Undoes all of a body's encodings. Returns `None` if it has none that we know. The error is a
/// sentence for the user.
pub fn unwrap(body: &Body<'_>) -> Result<Option<Unwrapped>, String> {
    unwrap_within(body, &mut Room::new(&INFLATED))
}

/// Like [`unwrap`], but takes the size of what each encoding yields out of `room`.
pub fn unwrap_within(body: &Body<'_>, room: &mut Room) -> Result<Option<Unwrapped>, String> {
    let mut unwrapper = Unwrapper {
        room,
        sent: body.bytes,
        unwrapped: None,
        count: 0,
    };
    // Encodings are listed in the order in which they were applied.
    let listed = labels::content_encodings(body).filter_map(Codec::for_label);
    let mut is_decompressed = false;
    for codec in listed.rev() {
        unwrapper.undo_labelled(codec)?;
        is_decompressed |= codec != Codec::Base64;
    }
    // Most bodies are text, and this spares them the search of their headers.
    if starts_as_text(unwrapper.bytes()) {
        return Ok(unwrapper.unwrapped);
    }

    if !is_decompressed && let Some(codec) = named_elsewhere(body) {
        unwrapper.undo_labelled(codec)?;
    }
    while let Some(codec) = Codec::by_magic(unwrapper.bytes()) {
        match unwrapper.undo(codec) {
            // zlib's magic number has only two bytes, and they were there by chance.
            Err(Failure::Invalid(_)) if codec == Codec::Deflate => break,
            undone => undone?,
        }
    }
    Ok(unwrapper.unwrapped)
}

/// Returns the compression that Celery's header names, or a content type like `application/gzip`.
fn named_elsewhere(body: &Body<'_>) -> Option<Codec> {
    labels::compression_header(body)
        .and_then(|header| Codec::for_label(header.as_bytes()))
        .or_else(|| Codec::for_label(MediaType::of(body).0))
}

/// Undoes the encodings of one body, from the outside in.
struct Unwrapper<'a> {
    room: &'a mut Room,
    /// The body as it was sent.
    sent: &'a [u8],
    unwrapped: Option<Unwrapped>,
    /// How many encodings have been undone.
    count: usize,
}

impl Unwrapper<'_> {
    fn bytes(&self) -> &[u8] {
        self.unwrapped
            .as_ref()
            .map_or(self.sent, |unwrapped| &unwrapped.bytes)
    }

    /// Undoes the encoding that a label names. If the bytes are not valid in that encoding, it
    /// tries the one whose magic number they have, or else leaves them as they are if they are
    /// JSON.
    fn undo_labelled(&mut self, label: Codec) -> Result<(), Failure> {
        let outcome = self.undo(label);
        if !matches!(outcome, Err(Failure::Invalid(_))) {
            return outcome;
        }
        match Codec::by_magic(self.bytes()).filter(|&codec| codec != label) {
            // zlib's magic number has only two bytes, which can be there by chance.
            Some(Codec::Deflate) => self.undo(Codec::Deflate).or(outcome),
            Some(codec) => self.undo(codec),
            None if json::is_well_formed(self.bytes()) => Ok(()),
            None => outcome,
        }
    }

    fn undo(&mut self, codec: Codec) -> Result<(), Failure> {
        if self.count == ENCODINGS.max {
            return Err(Failure::beyond(&ENCODINGS));
        }
        let encoded = self.unwrapped.as_ref().map_or(self.sent, |it| &it.bytes);
        let bytes = codec.undo(encoded, self.room)?;
        let outermost = self.unwrapped.take().map_or(codec, |outer| outer.outermost);
        self.unwrapped = Some(Unwrapped { bytes, outermost });
        self.count += 1;
        Ok(())
    }
}

/// Returns a sentence that names an encoding of the body which we cannot undo, if it has one.
pub fn unsupported(body: &Body<'_>) -> Option<String> {
    let header = labels::compression_header(body);
    let is_unknown = |label: &&[u8]| {
        let is_label = |word: &str| label.eq_ignore_ascii_case(word.as_bytes());
        Codec::for_label(label).is_none()
            && Encoding::for_label(label).is_none()
            && !NO_ENCODING.into_iter().any(is_label)
    };
    let label = labels::content_encodings(body)
        .find(is_unknown)
        .or(header.as_ref().map(String::as_bytes).filter(is_unknown))?;
    Some(format!(
        "the encoding {} is not supported",
        labels::quoted(label)
    ))
}

/// Returns the limit on inflated bodies if this body says that it exceeds it.
pub fn exceeded_limit(body: &Body<'_>) -> Option<&'static Limit> {
    let codec = labels::content_encodings(body)
        .rev()
        .find_map(Codec::for_label)?;
    (codec.stated_size(body.bytes)? > INFLATED.max as u64).then_some(&INFLATED)
}
