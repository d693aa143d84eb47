//! All that the rest of the program knows about a protocol.

use std::io::{self, Read, Seek};
use std::path::Path;

use super::{Context, Decoder, Probe, Search};
use crate::model::{Disclosure, FieldDefinition, FrameType, Observer, Protocol};

/// No field has a default, so a new protocol does not compile until it has answered each question.
pub struct Descriptor {
    /// Its names, and the rules by which the analysis and the views treat it.
    pub protocol: &'static Protocol,
    /// The ports on which its brokers listen by default, with TLS or without.
    pub ports: &'static [u16],
    /// The name by which a TLS hello asks for it (ALPN).
    pub alpn: Option<&'static str>,
    /// What Wireshark's fields for it start with. A filter that uses one gets a hint.
    pub wireshark_prefix: Option<&'static str>,

    pub beginning: Beginning,
    /// Says whether a side's stream can start with these bytes.
    pub greets: fn(&[u8]) -> Probe,
    /// Looks for a frame in bytes from the middle of any TCP stream. Other traffic must never pass.
    pub finds: fn(&[u8]) -> Search,
    pub earlier_bytes: EarlierBytes,
    /// Makes the decoder for one connection.
    pub decoder: fn(&Context) -> Box<dyn Decoder>,

    /// The arguments that hold a credential. [`Emitter::command`](super::Emitter::command) masks them.
    pub credentials: &'static [Credential],
    pub vocabulary: fn() -> Vocabulary,
    /// The format in which its brokers keep messages on disk, if we can read it.
    pub store: Option<Store>,
}

/// How a connection shows that the capture holds its beginning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Beginning {
    /// It opens with a greeting, which is never sent later.
    Greeting,
    /// Its first command looks like any other, so only the SYN shows it.
    Syn,
}

/// Whether the decoder has a use for the bytes that came before the first frame that was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlierBytes {
    Useless,
    /// They can hold whole messages, so [`Decoder::skipped`] is given them.
    Salvaged,
}

#[derive(Clone, Copy)]
pub struct Credential {
    pub method: &'static str,
    pub argument: &'static str,
}

/// The names that a decoder can put into records. A filter may use these and no others.
pub struct Vocabulary {
    pub frame_types: Vec<FrameType>,
    pub commands: Vec<CommandDefinition>,
    pub envelope: Vec<FieldDefinition>,
    pub properties: Vec<FieldDefinition>,
}

pub struct CommandDefinition {
    pub method: &'static str,
    pub arguments: Vec<FieldDefinition>,
}

/// A kind of file in which a broker keeps messages.
#[derive(Clone, Copy)]
pub struct Store {
    /// What one such file is called in a sentence.
    pub title: &'static str,
    /// The endings by which such files are known. The first is the usual one.
    pub suffixes: &'static [&'static str],
    pub open: fn(StoredFile<'_>, Disclosure) -> io::Result<Box<dyn StoreReader>>,
}

pub struct StoredFile<'a> {
    pub content: Box<dyn ReadSeek>,
    pub path: &'a Path,
    /// The name of the folder that holds it.
    pub folder: &'a str,
}

pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// Reads the messages of one stored file. The caller calls `advance` until `is_read` is true.
pub trait StoreReader {
    fn is_read(&self) -> bool;

    /// Reads about `bytes` more of the file, and reports its messages and its damage to `observer`.
    fn advance(&mut self, bytes: u64, observer: &mut dyn Observer) -> io::Result<()>;
}
