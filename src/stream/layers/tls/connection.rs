//! Decrypts both directions of one TLS connection.

use super::direction::{Direction, Reading};
use super::handshake::Handshake;
use super::keylog::KeyLog;
use super::obstacle::Obstacle;
use crate::model::{Gap, Side, Sides, StreamEvent};
use crate::util::budget::{Budget, Buffer};

/// What all connections share.
#[derive(Default)]
pub struct Decryptor {
    pub log: KeyLog,
    plain: Vec<u8>,
}

pub struct Connection {
    pub handshake: Handshake,
    /// With the start of its next record. One that has met an obstacle is gone.
    directions: Sides<Option<(Direction, Buffer)>>,
}

impl Connection {
    pub fn new(budget: &Budget) -> Self {
        let directions = Sides::from_fn(|_| Some((Direction::default(), budget.buffer())));
        Connection {
            handshake: Handshake::default(),
            directions,
        }
    }

    /// Passes on the plaintext that these bytes complete, and any gap before it.
    /// After an obstacle, the side's bytes are [`StreamEvent::Unseen`].
    pub fn feed(
        &mut self,
        from: Side,
        bytes: &[u8],
        Decryptor { log, plain }: &mut Decryptor,
        on_event: &mut dyn FnMut(&Handshake, StreamEvent<'_>),
    ) -> Result<(), Obstacle> {
        let Some((direction, held)) = &mut self.directions[from] else {
            on_event(&self.handshake, StreamEvent::Unseen);
            return Ok(());
        };
        let reading = &mut Reading {
            from,
            handshake: &mut self.handshake,
            log,
            plain,
            on_event,
        };
        let outcome = held
            .append(bytes)
            .map_err(Obstacle::Limit)
            .and_then(|()| direction.read(held, reading));
        outcome
            .map(|done| held.advance(done))
            .inspect_err(|_| self.directions[from] = None)
    }

    /// Returns whether the last bytes fed have stopped at a record whose secret may yet be logged.
    /// Feeding the side again, if only with nothing, goes on from there.
    pub fn take_stall(&mut self, from: Side) -> bool {
        self.directions[from]
            .as_mut()
            .is_some_and(|(direction, _)| std::mem::take(&mut direction.stalled))
    }

    pub fn awaits_secret(&self, from: Side, log: &KeyLog) -> bool {
        self.handshake.awaits_secret(from, log)
    }

    /// From now on, a secret that the log lacks is an obstacle.
    pub fn stop_waiting(&mut self) {
        self.handshake.overdue = true;
    }

    /// The record in hand is lost with the gap, since only a whole one can be authenticated.
    pub fn gap(&mut self, from: Side, gap: Gap) {
        if let Some((direction, held)) = &mut self.directions[from] {
            direction.lose(Gap {
                bytes: gap.bytes + held.len() as u64,
                ..gap
            });
            held.clear();
        }
    }

    /// The gap that ends the side's stream.
    pub fn take_loss(&mut self, from: Side) -> Option<Gap> {
        self.directions[from].as_mut()?.0.take_loss()
    }

    /// Why a connection that ends here has shown no plaintext, unless it simply carried none.
    pub fn obstacle(&self, decryptor: &Decryptor) -> Option<Obstacle> {
        if self.handshake.is_unanswered()
            && self.directions[Side::Server]
                .as_ref()?
                .0
                .obstacle()
                .is_none()
        {
            return Some(Obstacle::Unanswered);
        }
        let damage = || {
            self.directions
                .0
                .iter()
                .flatten()
                .find_map(|(direction, _)| direction.obstacle())
        };
        self.handshake
            .keys(Side::Client, &decryptor.log)
            .err()
            .or_else(damage)
    }
}
