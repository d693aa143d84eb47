//! Whether a connection really speaks the protocol that it was taken for.
//!
//! Any data can hold a few bytes that look like a frame. Nobody is blamed on such evidence.

use crate::model::Opening;

/// This many commands and heartbeats in a row are no accident.
const PROOF: u8 = 8;

#[derive(Clone, Copy)]
pub enum Credibility {
    /// Its greeting, its port or a long run of frames shows the protocol.
    Proven,
    Unproven {
        /// How many frames have been read since the last bytes that could not be.
        run: u8,
        has_stumbled: bool,
    },
}

impl Credibility {
    pub fn of(opening: &Opening) -> Self {
        match opening.mid_stream && !opening.on_broker_port {
            true => Credibility::Unproven {
                run: 0,
                has_stumbled: false,
            },
            false => Credibility::Proven,
        }
    }

    pub fn read(&mut self) {
        match self {
            Credibility::Unproven { run, .. } if *run + 1 < PROOF => *run += 1,
            _ => *self = Credibility::Proven,
        }
    }

    pub fn unread(&mut self) {
        if let Credibility::Unproven { .. } = self {
            *self = Credibility::Unproven {
                run: 0,
                has_stumbled: true,
            };
        }
    }

    pub fn is_doubtful(self) -> bool {
        matches!(
            self,
            Credibility::Unproven {
                has_stumbled: true,
                ..
            }
        )
    }
}
