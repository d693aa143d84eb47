//! From frames to commands and messages. Each folder holds all that is known about one protocol.
//!
//! A protocol is a [`Descriptor`], which says what it is and recognises its bytes, and a [`Decoder`],
//! which reads one frame at a time. Buffering, holes and the search for the next frame are the same
//! for all protocols, and are in `stream`.

mod amqp091;
mod amqp10;
mod decoder;
mod descriptor;
mod emitter;
pub mod foreign;
mod metaq;
mod openwire;
mod probe;
mod refusal;
mod sasl;

pub use decoder::{Context, Damaged, Decoder, Step};
pub use descriptor::{
    Beginning, CommandDefinition, Credential, Descriptor, EarlierBytes, Store, StoreReader,
    StoredFile, Vocabulary,
};
pub use emitter::Emitter;
pub use probe::{Probe, Search};

/// Every protocol, in the order in which they are tried on a new stream.
pub const DESCRIPTORS: &[Descriptor] = &[
    amqp091::DESCRIPTOR,
    amqp10::DESCRIPTOR,
    metaq::DESCRIPTOR,
    openwire::DESCRIPTOR,
];

/// The port that a live capture watches when the user names none.
pub const DEFAULT_PORT: u16 = amqp091::DESCRIPTOR.ports[0];

/// The kinds of stored file that can be read.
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
