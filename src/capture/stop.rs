//! A request to end the capture early, which any thread may make.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::model::Time;

/// Whether a stop has been requested, and when. Clones share one value.
#[derive(Clone, Default)]
pub struct Stop(Arc<OnceLock<Time>>);

impl Stop {
    pub fn request(&self) {
        self.0.get_or_init(now);
    }

    /// Returns when a stop was first requested. What had been captured by then is still to be read.
    pub fn requested(&self) -> Option<Time> {
        self.0.get().copied()
    }
}

/// Reads the system's clock.
pub(super) fn now() -> Time {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Time(since_1970.as_nanos() as i64)
}
