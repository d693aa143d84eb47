//! Turns frames into commands and messages. Each folder holds all that is known about one protocol.
//!
//! Buffering, holes in the capture and the search for the next frame are the same for all
//! protocols, and are in `stream`. A protocol supplies two things:
//!
//! - A [`Descriptor`], listed in [`DESCRIPTORS`], which names the protocol and recognises its
//!   bytes, at the start of a stream ([`Probe`]) and in its middle ([`Search`]).
//! - A [`Decoder`], one for each connection, which reads one frame at a time and reports what it
//!   holds to an [`Emitter`].
//!
//! To add a protocol, read the documentation of those types in that order. `metaq` is the smallest
//! example, and docs/architecture.md lists the steps.

mod amqp091;
mod amqp10;
mod decoder;
mod descriptor;
mod destination;
mod emitter;
pub mod error_text;
pub mod foreign;
mod metaq;
mod mqtt;
mod openwire;
mod percent_encoding;
mod probe;
mod rabbitmq_stream;
mod refusal;
mod sasl;
mod stomp;
mod stream_offset;
pub mod url;

pub use decoder::{Context, Damaged, Decoder, Step};
pub use descriptor::structure_of;
pub use descriptor::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, ErrorTexts, Store,
    StoreReader, StoredFile, Structure, Vocabulary,
};
pub use emitter::Emitter;
pub use probe::{Probe, Search};

/// Every protocol, in the order in which they are tried on a new stream.
pub const DESCRIPTORS: &[Descriptor] = &[
    amqp091::DESCRIPTOR,
    amqp10::DESCRIPTOR,
    metaq::DESCRIPTOR,
    openwire::DESCRIPTOR,
    mqtt::DESCRIPTOR,
    rabbitmq_stream::DESCRIPTOR,
    stomp::DESCRIPTOR,
];

/// The port that a live capture watches when the user names none.
pub const DEFAULT_PORT: u16 = amqp091::DESCRIPTOR.ports[0];

/// Returns the ports on which brokers listen by default. A port can come more than once.
pub fn default_ports() -> impl Iterator<Item = u16> {
    DESCRIPTORS
        .iter()
        .flat_map(|descriptor| descriptor.ports)
        .copied()
}

/// Returns the kinds of file, written by brokers, from which we can read messages.
pub fn stores() -> impl Iterator<Item = Store> {
    DESCRIPTORS.iter().filter_map(|descriptor| descriptor.store)
}

#[cfg(test)]
mod tests {
    use super::DESCRIPTORS;

    #[test]
    fn each_credential_is_an_argument_of_a_command() {
        for descriptor in DESCRIPTORS {
            let commands = (descriptor.vocabulary)().commands;
            for credential in descriptor.credentials {
                let exists = commands
                    .iter()
                    .filter(|command| command.method == credential.method)
                    .flat_map(|command| &command.arguments)
                    .any(|argument| argument.name == credential.argument);
                assert!(exists, "{} {}", credential.method, credential.argument);
            }
        }
    }
}
