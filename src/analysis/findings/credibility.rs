//! Whether a connection really speaks the protocol that it was taken for.
//!
//! Any data can hold a few bytes that look like a frame. Nobody is blamed on such evidence.

use super::thresholds::FRAMES_AS_PROOF;
use crate::model::Opening;

#[derive(Clone, Copy, Default)]
pub enum Credibility {
    /// Its greeting, its port or a long run of frames shows the protocol.
    #[default]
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
            Credibility::Unproven { run, .. } if *run + 1 < FRAMES_AS_PROOF => *run += 1,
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
