//! Decides whether a frame starts at some place, by reading a chain of commands from there.

use crate::model::{Secrets, Side};
use crate::protocol::Probe;
use crate::protocol::openwire::cache::Slots;
use crate::protocol::openwire::head;
use crate::protocol::openwire::layout::{Category, get};
use crate::protocol::openwire::limits::MOST_SOUGHT_FIELDS;
use crate::protocol::openwire::negotiation::{Negotiation, SizePrefix};
use crate::protocol::openwire::object::{Object, ParsedFrame};
use crate::protocol::openwire::table::{COMMAND, MESSAGE};
use crate::protocol::openwire::tokens::Tokens;
use crate::protocol::openwire::unmarshal::{self, Source};

/// The number of commands that are read from a candidate. A body can hold bytes that look like
/// commands, but what follows them soon gives that away.
const CHAIN_LENGTH: usize = 16;
/// This many commands in a row are no accident, however short they are.
const CONVINCING_COUNT: usize = 3;
/// One command of this length is no accident, if it holds an object of a fitting type.
const CONVINCING_LENGTH: usize = 24;
/// Noise must not keep a search waiting for long. So an incomplete command that holds no object of
/// a fitting type is given up if its next field lacks this many bytes or more.
const LONGEST_WAIT: usize = 256;

/// How unlikely it is that some bytes read as OpenWire by chance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    None,
    /// A few bytes make a valid command, as noise sometimes does.
    Slight,
    Strong,
}

/// The result of trying to read one command.
enum Attempt {
    Whole {
        length: usize,
        evidence: Evidence,
        /// The side that sends such commands, if only one does.
        sender: Option<Side>,
    },
    /// The bytes end before they show whether this is a command.
    Incomplete,
    Invalid,
}

/// Probes the candidates of one search.
pub struct ChainProber {
    negotiation: Negotiation,
    /// If this is set, a command that only the other side sends is not valid.
    sender: Option<Side>,
    tokens: Tokens,
}

impl ChainProber {
    pub fn new(negotiation: Negotiation, sender: Option<Side>) -> Self {
        ChainProber {
            negotiation,
            sender,
            tokens: Tokens::default(),
        }
    }

    /// Says whether `bytes` start with a whole command that is followed by nothing but commands. It
    /// asks for more bytes until they give the evidence that is `needed`.
    pub fn probe(&mut self, mut bytes: &[u8], needed: Evidence) -> Probe {
        let mut best = Evidence::None;
        let mut chain_sender = None;
        for count in 1..=CHAIN_LENGTH {
            match self.read_command(bytes) {
                Attempt::Invalid => return Probe::No,
                Attempt::Incomplete => break,
                Attempt::Whole {
                    length,
                    evidence,
                    sender,
                } => {
                    bytes = &bytes[length..];
                    chain_sender = chain_sender.or(sender);
                    best = if count >= CONVINCING_COUNT {
                        Evidence::Strong
                    } else {
                        best.max(evidence)
                    };
                }
            }
        }
        if best >= needed {
            Probe::Yes(chain_sender)
        } else {
            Probe::More
        }
    }

    fn read_command(&mut self, bytes: &[u8]) -> Attempt {
        if bytes.is_empty() {
            return Attempt::Incomplete;
        }
        let stated_length = if self.negotiation.size_prefix == SizePrefix::Absent {
            None
        } else {
            match bytes.first_chunk().map(head::frame_length) {
                Some(Some(length)) => Some(length),
                // The head is incomplete, but it starts as a size does.
                None if bytes[0] == 0 => return Attempt::Incomplete,
                _ => return Attempt::Invalid,
            }
        };

        // A search knows no slot of the cache, and keeps no guess at the format.
        let slots = Slots::default();
        let mut negotiation = self.negotiation;
        let mut source = Source::new(bytes, stated_length, &slots);
        source.max_tokens = MOST_SOUGHT_FIELDS;
        let result = unmarshal::read(source, &mut negotiation, &mut self.tokens);

        let parsed = ParsedFrame {
            frame: bytes,
            tokens: &self.tokens,
            secrets: Secrets::Masked,
        };
        let Some(command) = parsed
            .command()
            .filter(|&command| self.is_plausible(command))
        else {
            return Attempt::Invalid;
        };
        let has_typed_object = self.tokens.typed_objects > 0;
        match result {
            Ok(length) => {
                // An idle connection has nothing but keep-alives to show, one at a time.
                let is_idle = length == bytes.len() && is_keep_alive(command);
                let is_convincing = (has_typed_object && length >= CONVINCING_LENGTH) || is_idle;
                Attempt::Whole {
                    length,
                    evidence: if is_convincing {
                        Evidence::Strong
                    } else {
                        Evidence::Slight
                    },
                    sender: command.layout.category.sender(),
                }
            }
            Err(flaw) => match source.bytes_needed(flaw) {
                Some(needed) if has_typed_object || needed < bytes.len() + LONGEST_WAIT => {
                    Attempt::Incomplete
                }
                _ => Attempt::Invalid,
            },
        }
    }

    /// Returns whether a real peer could have sent this command, as far as it has been read. It
    /// must not be one of the other side's, and a message must have an id.
    fn is_plausible(&self, command: Object<'_>) -> bool {
        let usual_sender = command.layout.category.sender();
        let is_from_other_side = self.sender.is_some_and(|side| usual_sender == Some(!side));
        let lacks_message_id = command
            .message()
            .is_some_and(|message| get!(message, MESSAGE.message_id).is_null());
        !is_from_other_side && !lacks_message_id
    }
}

/// Returns whether this is a keep-alive as real peers send them, who never give one a number.
fn is_keep_alive(command: Object<'_>) -> bool {
    command.layout.category == Category::KeepAlive
        && get!(command, COMMAND.command_id).int() == Some(0)
}
