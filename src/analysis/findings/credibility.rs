//! Decides whether a connection really speaks the protocol that it was taken for.
//!
//! Any data can hold a few bytes that look like a frame. If a connection was recognised from such
//! bytes alone, and then holds others that cannot be read, its findings are left out,
//! except for `capture-gap`.

use super::thresholds::FRAMES_AS_PROOF;
use crate::model::Opening;

/// How sure it is that a connection's protocol was recognised correctly.
#[derive(Clone, Copy, Default)]
pub enum Credibility {
    /// Its greeting, its port or a long run of frames shows the protocol.
    #[default]
    Proven,
    /// The capture joined it midway, on a port where no broker is expected.
    Unproven {
        /// How many frames have been read since the last bytes that could not be.
        frames_in_a_row: u8,
        has_unread_bytes: bool,
    },
}

impl Credibility {
    pub fn of(opening: &Opening) -> Self {
        if opening.mid_stream && !opening.on_broker_port {
            Credibility::Unproven {
                frames_in_a_row: 0,
                has_unread_bytes: false,
            }
        } else {
            Credibility::Proven
        }
    }

    pub fn note_frame(&mut self) {
        if let Credibility::Unproven {
            frames_in_a_row, ..
        } = self
        {
            *frames_in_a_row += 1;
            if *frames_in_a_row >= FRAMES_AS_PROOF {
                *self = Credibility::Proven;
            }
        }
    }

    pub fn note_unread_bytes(&mut self) {
        if let Credibility::Unproven { .. } = self {
            *self = Credibility::Unproven {
                frames_in_a_row: 0,
                has_unread_bytes: true,
            };
        }
    }

    /// Returns whether the connection may well speak some other protocol.
    pub fn is_doubtful(self) -> bool {
        matches!(
            self,
            Credibility::Unproven {
                has_unread_bytes: true,
                ..
            }
        )
    }
}
