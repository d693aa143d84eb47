//! What may be shown or saved of the bytes on the wire, and the masks that cover the rest.

use std::ops::Range;

use super::pseudonym::{self, BodyPseudonym, Scalar};
use super::{Value, is_structural_header};

/// Whether credentials are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Secrets {
    #[default]
    Masked,
    Shown,
}

impl Secrets {
    /// The mask has one length, so that it does not give away the credential's.
    pub const MASK: &[u8] = b"********";

    /// Returns the value to show in place of a credential.
    pub fn guard(self, credential: Value<'_>) -> Value<'_> {
        match self {
            Secrets::Masked => Value::Text(Self::MASK),
            Secrets::Shown => credential,
        }
    }
}

/// Whether messages come with their bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bodies {
    #[default]
    Shown,
    SizeOnly,
}

/// Whether the application's data is shown: its bodies, and the values of its headers and
/// properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Values {
    #[default]
    Shown,
    /// Each is replaced by its [`pseudonym`].
    Redacted,
}

/// What the user allows to be shown and saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Disclosure {
    pub secrets: Secrets,
    pub bodies: Bodies,
    pub values: Values,
}

/// The kinds of bytes that a [`Disclosure`] can keep back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sensitive {
    Credential,
    Body,
    /// The value of one of the application's headers or properties.
    Value,
    /// No decoder could read these bytes, so they may be any of the others.
    Undecoded,
}

impl Disclosure {
    /// Says what the outputs of a run with `--redact` still give away.
    pub fn what_remains(self) -> String {
        let credentials = match self.secrets {
            Secrets::Masked => "",
            Secrets::Shown => "passwords (because of --show-secrets), ",
        };
        format!(
            "{credentials}addresses, users, the names of queues, routes, clients and headers, and \
             the broker's error texts"
        )
    }

    pub fn redacts(self) -> bool {
        self.values == Values::Redacted
    }

    pub fn hides(self, kind: Sensitive) -> bool {
        match kind {
            Sensitive::Credential => self.secrets == Secrets::Masked,
            Sensitive::Body => self.bodies == Bodies::SizeOnly || self.redacts(),
            Sensitive::Value => self.redacts(),
            Sensitive::Undecoded => {
                self.hides(Sensitive::Credential) || self.hides(Sensitive::Body)
            }
        }
    }
}

/// Bytes that must be overwritten before they are shown or saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mask {
    pub range: Range<usize>,
    pub kind: Sensitive,
    /// The first bytes to write, where the frame would not decode with [`Mask::FILL`] alone.
    pub prefix: Box<[u8]>,
}

impl Mask {
    /// The byte with which hidden bytes are overwritten. A run of it is called *filler*.
    pub const FILL: u8 = b'*';

    pub fn new(kind: Sensitive, range: Range<usize>) -> Mask {
        Mask {
            range,
            kind,
            prefix: Box::default(),
        }
    }

    /// Returns whether these bytes were overwritten when their capture was saved.
    pub fn is_filler(bytes: &[u8]) -> bool {
        !bytes.is_empty() && bytes.iter().all(|&byte| byte == Mask::FILL)
    }

    /// Makes a mask that writes exactly these bytes.
    pub fn replacing(kind: Sensitive, start: usize, bytes: &[u8]) -> Mask {
        Mask {
            range: start..start + bytes.len(),
            kind,
            prefix: bytes.into(),
        }
    }

    /// Returns the part of the mask that lies in `window`, counted from the window's start.
    pub fn within(&self, window: Range<usize>) -> Option<Mask> {
        let start = self.range.start.max(window.start);
        let end = self.range.end.min(window.end);
        (start < end).then(|| {
            let prefix = self
                .prefix
                .get(start - self.range.start..)
                .unwrap_or_default();
            Mask {
                range: start - window.start..end - window.start,
                kind: self.kind,
                prefix: prefix[..prefix.len().min(end - start)].into(),
            }
        })
    }

    pub fn shifted(self, by: usize) -> Mask {
        Mask {
            range: self.range.start + by..self.range.end + by,
            ..self
        }
    }

    /// Overwrites as much of the range as `bytes` hold.
    pub fn apply(&self, bytes: &mut [u8]) {
        let covered = bytes.iter_mut().take(self.range.end).skip(self.range.start);
        let filling = self
            .prefix
            .iter()
            .copied()
            .chain(std::iter::repeat(Mask::FILL));
        for (byte, fill) in covered.zip(filling) {
            *byte = fill;
        }
    }
}

/// Collects the masks of one frame, and drops those that the user's [`Disclosure`] does not call
/// for.
pub struct Masks<'a> {
    frame: &'a [u8],
    pub disclosure: Disclosure,
    list: Vec<Mask>,
}

impl<'a> Masks<'a> {
    pub fn new(frame: &'a [u8], disclosure: Disclosure) -> Self {
        Masks {
            frame,
            disclosure,
            list: Vec::new(),
        }
    }

    pub fn add(&mut self, mask: Mask) {
        if self.disclosure.hides(mask.kind) && !mask.range.is_empty() {
            self.list.push(mask);
        }
    }

    pub fn hide_range(&mut self, kind: Sensitive, range: Range<usize>) {
        self.add(Mask::new(kind, range));
    }

    /// Hides `part`, which must be a slice of the frame. Under `--redact`, a body becomes its
    /// pseudonym, so `part` should be all of it.
    pub fn hide(&mut self, kind: Sensitive, part: &[u8]) {
        let range = self.range_of(part);
        self.hide_range(kind, range.clone());
        if kind == Sensitive::Body && self.disclosure.redacts() {
            self.sign_body(&mut BodyPseudonym::new(part.len() as u64), part, range.end);
        }
    }

    /// Writes the share of a body's pseudonym that falls on its next `part`, which ends at `end` in
    /// the frame. The part must already be hidden.
    pub fn sign_body(&mut self, body: &mut BodyPseudonym, part: &[u8], end: usize) {
        let replacement = body.next_part(part);
        if let Some(start) = end.checked_sub(replacement.len()) {
            self.add(Mask::replacing(Sensitive::Body, start, &replacement));
        }
    }

    /// Under `--redact`, replaces a value of the application's by its pseudonym. `value` must be a
    /// slice of the frame, without any length or type.
    pub fn hide_value(&mut self, scalar: Scalar, value: &[u8]) {
        self.replace_value(value, |value| pseudonym::encoded(scalar, value));
    }

    /// Like [`hide_value`](Self::hide_value), but the caller makes the pseudonym, which must have
    /// the value's size.
    pub fn replace_value(&mut self, value: &[u8], pseudonym: impl FnOnce(&[u8]) -> Vec<u8>) {
        if self.disclosure.redacts() {
            self.add(Mask {
                range: self.range_of(value),
                kind: Sensitive::Value,
                prefix: pseudonym(value).into(),
            });
        }
    }

    /// Replaces the value of a header by its pseudonym, unless it is one that a broker or a client
    /// library sets to say how the message travels, such as `x-death`.
    pub fn hide_header(&mut self, name: &[u8], scalar: Scalar, value: &[u8]) {
        if self.disclosure.redacts() && !is_structural_header(name) {
            self.hide_value(scalar, value);
        }
    }

    /// Returns where a slice of the frame lies in it. For any other slice it returns the whole
    /// frame, so that a mistake hides too much and not too little.
    pub fn range_of(&self, part: &[u8]) -> Range<usize> {
        let Some(first) = part.first() else {
            return 0..0;
        };
        match self.frame.element_offset(first) {
            Some(start) => start..start + part.len(),
            None => 0..self.frame.len(),
        }
    }

    /// Returns the masks in the order in which to apply them. Those of values come first, so that
    /// a credential among the values is left with no pseudonym.
    pub fn into_list(mut self) -> Vec<Mask> {
        self.list.sort_by_key(|mask| mask.kind != Sensitive::Value);
        self.list
    }
}

/// The bytes that a command or a message was decoded from, in one or more parts. They can only be
/// read with their masks applied.
#[derive(Clone, Copy, Default)]
pub struct Wire<'a> {
    parts: &'a [&'a [u8]],
    /// It is `None` until a decoder has said what to hide. Until then, everything is hidden.
    masks: Option<&'a [Mask]>,
}

/// Two frames with the same bytes have the same hash, whatever is masked in them.
impl std::hash::Hash for Wire<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.parts.hash(hasher);
    }
}

impl<'a> Wire<'a> {
    pub fn new(parts: &'a [&'a [u8]]) -> Self {
        Self { parts, masks: None }
    }

    /// Sets the masks, whose ranges count from the start of the first part.
    pub fn with_masks(self, masks: Option<&'a [Mask]>) -> Self {
        Self { masks, ..self }
    }

    pub fn size(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    /// Returns a copy of the bytes, with the masks applied.
    pub fn masked(&self) -> Vec<u8> {
        let Some(masks) = self.masks else {
            return vec![Mask::FILL; self.size()];
        };
        let mut bytes = self.parts.concat();
        for mask in masks {
            mask.apply(&mut bytes);
        }
        bytes
    }

    /// Returns where in [`masked`](Self::masked) a slice of the original bytes lies.
    pub fn span_of(&self, slice: &[u8]) -> Option<Range<usize>> {
        let mut before = 0;
        for part in self.parts {
            if let Some(start) = part.element_offset(slice.first()?) {
                return Some(before + start..before + part.len().min(start + slice.len()));
            }
            before += part.len();
        }
        None
    }
}
