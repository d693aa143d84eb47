//! Counts of commands and messages, for one connection or for all.

use serde::{Deserialize, Serialize};

use super::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub commands: u64,
    pub channels: u64,
    pub published: u64,
    /// Messages that were delivered to a consumer, or in answer to a get.
    pub delivered: u64,
    pub returned: u64,
    /// Messages that were read from a broker's own files.
    pub stored: u64,
    /// Publishes that the broker confirmed.
    pub confirmed: u64,
    /// Deliveries that the consumer acknowledged.
    pub acked: u64,
    /// Deliveries that the consumer rejected without requeue.
    pub rejected: u64,
    /// The bytes of all bodies, without those that the capture lacks.
    pub body_bytes: u64,
}

impl Totals {
    pub fn messages(&self) -> u64 {
        self.published + self.delivered + self.returned + self.stored
    }

    /// Counts a message with a body of this size.
    pub fn count(&mut self, kind: Kind, size: u64) {
        match kind {
            Kind::Publish => self.published += 1,
            Kind::Deliver | Kind::Get => self.delivered += 1,
            Kind::Return => self.returned += 1,
            Kind::Stored => self.stored += 1,
        }
        self.body_bytes = self.body_bytes.saturating_add(size);
    }

    pub fn add(&mut self, other: &Totals) {
        self.commands += other.commands;
        self.channels += other.channels;
        self.published += other.published;
        self.delivered += other.delivered;
        self.returned += other.returned;
        self.stored += other.stored;
        self.confirmed += other.confirmed;
        self.acked += other.acked;
        self.rejected += other.rejected;
        self.body_bytes = self.body_bytes.saturating_add(other.body_bytes);
    }
}
