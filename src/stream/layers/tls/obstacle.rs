//! Why a TLS connection cannot be read.

use std::fmt;

use crate::limits::Limit;
use crate::model::{Remedy, Side, TlsAlert};

/// What keeps the records of one side or both from being decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The capture lacks one of the hellos.
    HandshakeMissed,
    /// The client's hello got no answer.
    Unanswered,
    /// The client or the server sent a fatal alert.
    Alert(Side, TlsAlert),
    /// The version is older than TLS 1.2.
    OldVersion,
    /// The server chose this cipher suite, which we cannot decrypt.
    Suite(u16),
    NoKeyLog,
    NotInKeyLog,
    /// The key log has secrets for the session, but they have decrypted none of its data.
    WrongSecrets,
    /// No record could be decrypted after lost or damaged bytes.
    PlaceLost,
    Limit(&'static Limit),
}

impl Obstacle {
    /// Returns what the user is advised to do about it.
    pub fn remedy(self) -> Remedy {
        match self {
            Obstacle::HandshakeMissed | Obstacle::NoKeyLog | Obstacle::NotInKeyLog => {
                Remedy::LogKeys
            }
            Obstacle::WrongSecrets => Remedy::CheckKeyLog,
            Obstacle::Unanswered | Obstacle::Alert(..) => Remedy::CheckSettings,
            Obstacle::OldVersion | Obstacle::Suite(_) => Remedy::ChangeCipher,
            Obstacle::PlaceLost | Obstacle::Limit(_) => Remedy::CaptureAgain,
        }
    }
}

/// Completes the sentence "It cannot be read because ...".
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Obstacle::HandshakeMissed => f.write_str("its TLS handshake was not captured whole"),
            Obstacle::Unanswered => {
                f.write_str("the capture holds no answer to the client's TLS hello")
            }
            Obstacle::Alert(side, alert) => write!(f, "the {} ended it with {alert}", side.noun()),
            Obstacle::OldVersion => f.write_str("only TLS 1.2 and 1.3 can be decrypted"),
            Obstacle::Suite(code) => {
                write!(
                    f,
                    "its cipher suite, {code:#06x}, is not one of the AES-GCM or ChaCha20 suites"
                )
            }
            Obstacle::NoKeyLog => f.write_str("no key log was given"),
            Obstacle::NotInKeyLog => f.write_str("the key log lacks the secrets of this session"),
            Obstacle::WrongSecrets => {
                f.write_str("the key log's secrets for this session do not decrypt it")
            }
            Obstacle::PlaceLost => {
                f.write_str("no record could be decrypted after lost or damaged bytes")
            }
            Obstacle::Limit(limit) => write!(f, "of the limit of {limit}"),
        }
    }
}
