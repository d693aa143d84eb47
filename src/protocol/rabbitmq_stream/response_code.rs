//! The codes with which a peer answers a request, and the trouble that each stands for.

use super::methods::Key;
use crate::model::{Reason, Trouble};

/// The code in a response, a `publish-error`, a `metadata-update` or a `close`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ResponseCode(pub u16);

impl ResponseCode {
    pub const OK: Self = Self(1);
    const NO_SUCH_STREAM: Self = Self(2);
    const NO_SUCH_SUBSCRIPTION: Self = Self(4);
    pub const STREAM_EXISTS: Self = Self(5);
    pub const SASL_CHALLENGE: Self = Self(10);
    pub const ACCESS_REFUSED: Self = Self(16);
    const NO_SUCH_PUBLISHER: Self = Self(18);
    const NO_OFFSET: Self = Self(19);

    fn meaning(self) -> Option<(&'static str, Trouble)> {
        Some(match self.0 {
            // The JavaScript client closes with 0.
            0 | 1 => ("ok", Trouble::None),
            2 => ("stream-does-not-exist", Trouble::NotFound),
            3 => ("subscription-id-already-exists", Trouble::Other),
            4 => ("subscription-id-does-not-exist", Trouble::Other),
            5 => ("stream-already-exists", Trouble::Other),
            6 => ("stream-not-available", Trouble::Withdrawn),
            7 => ("sasl-mechanism-not-supported", Trouble::Unsupported),
            8 => ("authentication-failure", Trouble::AccessRefused),
            9 => ("sasl-error", Trouble::Other),
            10 => ("sasl-challenge", Trouble::None),
            11 => (
                "sasl-authentication-failure-loopback",
                Trouble::AccessRefused,
            ),
            12 => ("virtual-host-access-failure", Trouble::AccessRefused),
            13 => ("unknown-frame", Trouble::Unsupported),
            14 => ("frame-too-large", Trouble::TooLarge),
            15 => ("internal-error", Trouble::Other),
            16 => ("access-refused", Trouble::AccessRefused),
            17 => ("precondition-failed", Trouble::Precondition),
            18 => ("publisher-does-not-exist", Trouble::Withdrawn),
            19 => ("no-offset", Trouble::NotFound),
            20 => ("sasl-cannot-change-mechanism", Trouble::Other),
            21 => ("sasl-cannot-change-username", Trouble::Other),
            _ => return None,
        })
    }

    pub fn name(self) -> Option<&'static str> {
        self.meaning().map(|(name, _)| name)
    }

    pub fn reason(self, text: &[u8]) -> Reason<'_> {
        Reason {
            code: Some(self.0.into()),
            condition: self.name().map(str::as_bytes),
            text,
            culprit: None,
            trouble: self
                .meaning()
                .map_or(Trouble::Other, |(_, trouble)| trouble),
        }
    }

    /// Returns whether a healthy client gets this answer to such a request.
    pub fn is_routine_for(self, request: Key) -> bool {
        let routine = match request {
            // Clients create what may exist, delete what may not, and use stats to ask which it is.
            Key::Create | Key::CreateSuperStream => Self::STREAM_EXISTS,
            Key::Delete | Key::DeleteSuperStream | Key::StreamStats => Self::NO_SUCH_STREAM,
            // The broker has already ended these if their stream has gone.
            Key::DeletePublisher => Self::NO_SUCH_PUBLISHER,
            Key::Unsubscribe => Self::NO_SUCH_SUBSCRIPTION,
            Key::QueryOffset => Self::NO_OFFSET,
            // Credit is refused if the subscription ended, or its consumer became inactive, while
            // the grant was in flight.
            Key::Credit => return true,
            _ => Self::OK,
        };
        self == routine || self == Self::OK
    }
}
