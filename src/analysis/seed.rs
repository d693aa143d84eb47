//! What the command line says about every connection.

use crate::model::{Fact, Span};

#[derive(Clone, Default)]
pub struct Seed {
    /// The heartbeat timeout of both sides.
    pub timeout: Fact<Span>,
}
