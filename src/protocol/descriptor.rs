//! The [`Descriptor`], which holds all that the rest of the program knows about a protocol.

use std::io::{self, Read, Seek};
use std::path::Path;

use super::{Context, DESCRIPTORS, Decoder, Probe, Search};
use crate::model::{Disclosure, FieldDefinition, FrameType, Observer, Protocol, Side};

/// Describes one protocol: its names, how to recognise it, and how to decode it.
///
/// No field has a default, so a new protocol does not compile until it has answered each question.
pub struct Descriptor {
    /// The protocol's names, and the rules by which the analysis and the views treat it.
    pub protocol: &'static Protocol,
    /// The ports on which its brokers listen by default. The first must be the one without TLS or
    /// WebSocket.
    pub ports: &'static [u16],
    /// The name by which a TLS hello asks for the protocol (ALPN).
    pub alpn: Option<&'static str>,
    /// The prefix of Wireshark's fields for the protocol. A filter that uses one gets a hint.
    pub wireshark_prefix: Option<&'static str>,

    /// How to know that the capture holds the beginning of a connection.
    pub beginning: Beginning,
    /// Says whether a side's stream can start with these bytes.
    ///
    /// It is called with the first captured bytes of each side of every TCP connection, and again
    /// as more arrive, for as long as any protocol answers [`Probe::More`]. The first protocol to
    /// answer [`Probe::Yes`] gets the connection.
    pub greets: fn(&[u8]) -> Probe,
    /// Looks for a frame in bytes from the middle of a stream.
    ///
    /// It is called as bytes arrive on a stream that is not recognised, and whose start was not
    /// captured. That can be any TCP stream, so it must rule out other traffic quickly, and must
    /// never find a frame in it.
    pub finds: fn(&[u8]) -> Search,
    /// The protocol's heartbeat, if it is too plain for `greets` and `finds` to go by. On a broker's
    /// port, a stream of nothing but these is taken for an idle connection.
    pub plain_heartbeat: Option<&'static [u8]>,
    /// What to do with the bytes that came before the frame that `finds` has found.
    pub earlier_bytes: EarlierBytes,
    /// Makes the decoder for a connection, once `greets` or `finds` has recognised it.
    pub decoder: fn(&Context) -> Box<dyn Decoder>,

    /// The arguments that hold a credential.
    /// [`Emitter::command`](super::Emitter::command) masks their values.
    pub credentials: &'static [Credential],
    /// The fields that `--redact` leaves as they are.
    pub structure: Structure,
    /// Lists the names that the decoder can put into records, against which filters are checked.
    pub vocabulary: fn() -> Vocabulary,
    /// The format in which the protocol's brokers keep messages on disk, if we can read it.
    pub store: Option<Store>,
}

/// How a connection shows that the capture holds its beginning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Beginning {
    /// A connection opens with a greeting, which is never sent later.
    Greeting,
    /// The first command looks like any other, so only the SYN shows that it is the first.
    Syn,
}

/// Whether the decoder has a use for the bytes that came before the first frame that was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlierBytes {
    /// They are dropped.
    Useless,
    /// They can hold whole messages, so [`Decoder::skipped`] is given them.
    Salvaged,
}

/// Names an argument of a command whose value is a password or a token.
#[derive(Clone, Copy)]
pub struct Credential {
    pub method: &'static str,
    pub argument: &'static str,
}

/// Says which fields are the protocol's own, and not the application's data. `--redact` shows every
/// other field of a message as a pseudonym. An envelope always stays.
pub struct Structure {
    /// The properties that stay. In any other that is a table, only the
    /// [structural headers](crate::model::is_structural_header) stay.
    pub properties: &'static [&'static str],
    /// The arguments that stay in a command whose purpose is to publish or to deliver.
    pub message_arguments: &'static [&'static str],
    /// Says whether a field of this method quotes the application's data, as a selector does. It
    /// is asked at any depth of what would otherwise stay. For a property, the method is empty.
    pub quotes_data: fn(method: &str, name: &[u8]) -> bool,
    /// The fields that hold the text of an error which an application may have written.
    pub error_texts: ErrorTexts,
}

/// Names the fields, at any depth, in which this side's command explains an error in words that an
/// application may have written. Each is [redacted](super::error_text::redacted), and so are the
/// texts of that command's reasons.
pub type ErrorTexts = fn(method: &str, from: Side) -> &'static [&'static str];

/// Returns a protocol's [`Structure`]. For one without a descriptor, such as undecrypted TLS, no
/// field stays.
pub fn structure_of(protocol: &Protocol) -> &'static Structure {
    const NONE: &Structure = &Structure {
        properties: &[],
        message_arguments: &[],
        quotes_data: |_, _| true,
        error_texts: |_, _| &[],
    };
    DESCRIPTORS
        .iter()
        .find(|descriptor| descriptor.protocol.name == protocol.name)
        .map_or(NONE, |descriptor| &descriptor.structure)
}

/// The names that a decoder can put into records. A filter may use these and no others.
pub struct Vocabulary {
    pub frame_types: Vec<FrameType>,
    pub commands: Vec<CommandDefinition>,
    /// The fields that say where a message is sent, and how it is delivered.
    pub envelope: Vec<FieldDefinition>,
    /// The fields that a message carries with it, besides its body.
    pub properties: Vec<FieldDefinition>,
}

/// The name of a command, and the arguments that it can have.
pub struct CommandDefinition {
    pub method: &'static str,
    pub arguments: Vec<FieldDefinition>,
}

/// A kind of file in which a broker keeps messages.
#[derive(Clone, Copy)]
pub struct Store {
    /// What one such file is called in a sentence.
    pub title: &'static str,
    /// The endings of such files' names. The first is the usual one.
    pub suffixes: &'static [&'static str],
    /// Makes the reader for one file.
    pub open: fn(StoredFile<'_>, Disclosure) -> io::Result<Box<dyn StoreReader>>,
}

/// An open file of a [`Store`]. A broker may say in the path what the file holds.
pub struct StoredFile<'a> {
    pub content: Box<dyn ReadSeek>,
    pub path: &'a Path,
    /// The name of the folder that holds the file.
    pub folder: &'a str,
}

/// `Read + Seek` as one trait, which a trait object needs.
pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// Reads the messages of one stored file. The caller calls `advance` until `is_read` is true.
pub trait StoreReader {
    /// Returns whether the end of the file has been reached.
    fn is_read(&self) -> bool;

    /// Reads about `bytes` more of the file, and reports its messages and any damage to
    /// `observer`. Only a failure of I/O is an error.
    fn advance(&mut self, bytes: u64, observer: &mut dyn Observer) -> io::Result<()>;
}
