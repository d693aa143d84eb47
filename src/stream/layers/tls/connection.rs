//! Decrypts both directions of one TLS connection.

use super::direction::{Direction, Reading};
use super::handshake::Handshake;
use super::keylog::KeyLog;
use super::obstacle::Obstacle;
use crate::model::{Gap, Side, Sides, StreamEvent};
use crate::util::budget::{Budget, Buffer};

/// What all TLS connections share.
#[derive(Default)]
pub struct Decryptor {
    pub log: KeyLog,
    /// The buffer into which each record is decrypted.
    plain: Vec<u8>,
}

/// The state that is needed to decrypt one TLS connection.
pub struct Connection {
    pub handshake: Handshake,
    /// It is `None` for a side that has met an [`Obstacle`], and so cannot be read any further.
    senders: Sides<Option<Sender>>,
}

/// The state of what one side sends.
struct Sender {
    direction: Direction,
    /// The bytes that have not been read yet, which mostly are the start of a record.
    held: Buffer,
}

impl Connection {
    pub fn new(budget: &Budget) -> Self {
        let sender = |_| {
            Some(Sender {
                direction: Direction::default(),
                held: budget.buffer(),
            })
        };
        Connection {
            handshake: Handshake::default(),
            senders: Sides::from_fn(sender),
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
        let Some(Sender { direction, held }) = &mut self.senders[from] else {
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
        let outcome = match held.append(bytes) {
            Ok(()) => direction.read(held, reading),
            Err(limit) => Err(Obstacle::Limit(limit)),
        };
        match outcome {
            Ok(done) => {
                held.advance(done);
                Ok(())
            }
            Err(obstacle) => {
                self.senders[from] = None;
                Err(obstacle)
            }
        }
    }

    /// Returns whether the last bytes fed have stopped at a record whose secret may yet be logged.
    /// Feeding the side again, if only with nothing, goes on from there.
    pub fn take_stall(&mut self, from: Side) -> bool {
        self.senders[from]
            .as_mut()
            .is_some_and(|sender| std::mem::take(&mut sender.direction.stalled))
    }

    /// Returns whether the side's data needs a secret that the log lacks, but may yet get.
    pub fn awaits_secret(&self, from: Side, log: &KeyLog) -> bool {
        self.handshake.awaits_secret(from, log)
    }

    /// From now on, a secret that the log lacks is an obstacle.
    pub fn stop_waiting(&mut self) {
        self.handshake.overdue = true;
    }

    /// Takes note that the capture lacks the side's next bytes. An unfinished record is lost with
    /// them, since only a whole one can be authenticated.
    pub fn gap(&mut self, from: Side, gap: Gap) {
        if let Some(Sender { direction, held }) = &mut self.senders[from] {
            direction.lose(Gap {
                bytes: gap.bytes + held.len() as u64,
                ..gap
            });
            held.clear();
        }
    }

    /// Returns the gap that ends the side's stream, if no record has been decrypted since bytes
    /// were lost.
    pub fn take_loss(&mut self, from: Side) -> Option<Gap> {
        self.senders[from].as_mut()?.direction.take_loss()
    }

    /// Returns why a connection that ends here has shown no plaintext, or `None` if it simply
    /// carried none.
    pub fn obstacle(&self, decryptor: &Decryptor) -> Option<Obstacle> {
        if self.handshake.is_unanswered() {
            // If the server's side has failed, that has been reported. If it has lost bytes, they
            // may have held the answer.
            let server = self.senders[Side::Server].as_ref()?;
            if server.direction.obstacle().is_none() {
                return Some(Obstacle::Unanswered);
            }
        }
        if let Err(obstacle) = self.handshake.keys(Side::Client, &decryptor.log) {
            return Some(obstacle);
        }
        let mut senders = self.senders.0.iter().flatten();
        senders.find_map(|sender| sender.direction.obstacle())
    }
}
