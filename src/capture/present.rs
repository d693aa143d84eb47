//! The time up to which a running capture has been analysed, for views that report as time passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::model::Time;

/// The present time of a running capture. Clones share one value.
#[derive(Clone, Default)]
pub struct Present(Arc<AtomicI64>);

impl Present {
    pub fn set(&self, now: Time) {
        self.0.store(now.0, Ordering::Relaxed);
    }

    /// Returns `None` for a recording, in which only packets tell the time.
    pub fn get(&self) -> Option<Time> {
        Some(Time(self.0.load(Ordering::Relaxed))).filter(|&now| now != Time::default())
    }
}
