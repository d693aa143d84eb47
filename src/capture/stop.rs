//! A request to end the capture early, which any thread may make.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::model::Time;

#[derive(Clone, Default)]
pub struct Stop(Arc<OnceLock<Time>>);

impl Stop {
    pub fn request(&self) {
        self.0.get_or_init(now);
    }

    /// When it was first requested. What had been captured by then is still to be read.
    pub fn requested(&self) -> Option<Time> {
        self.0.get().copied()
    }
}

pub(super) fn now() -> Time {
    Time(
        SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |elapsed| elapsed.as_nanos() as i64),
    )
}
