//! Saves packets, without their credentials.

use std::fmt;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::choice::Choice;
use super::pcapng::Pcapng;
use super::queue::{Fate, Knowledge, Queue};
use super::scout::Scout;
use crate::budget::Budget;
use crate::capture::{Batch, Input, Pace};
use crate::model::Secrets;
use crate::net::tls::KeyLog;
use crate::net::{Dissector, Flows};

/// How long a packet of a running capture may wait for the rest of its frame.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Packets {
    file: Pcapng,
    dissector: Dissector,
    flows: Flows<Scout>,
    queue: Queue,
    choice: Choice,
    secrets: Secrets,
    pace: Pace,
    saved: SavedPackets,
}

impl Packets {
    pub fn new(
        output: Box<dyn Write>,
        choice: Choice,
        ports: Vec<u16>,
        secrets: Secrets,
        pace: Pace,
    ) -> io::Result<Self> {
        let bytes = Budget::default();
        let flows = Flows::new(Scout::new(ports, bytes.clone(), choice.clone()), bytes);
        let (dissector, queue) = Default::default();
        let saved =
            SavedPackets { secrets, connections: None, packets: 0, masked: 0, unchecked: 0, had_keys: false };
        Ok(Packets { file: Pcapng::new(output)?, dissector, flows, queue, choice, secrets, pace, saved })
    }

    /// Takes each input after the analysis has.
    pub fn first_pass(&mut self, input: &Input) -> io::Result<()> {
        match input {
            Input::Batch(batch) => {
                self.key_logs(batch)?;
                if !self.choice.needs_second_pass() {
                    self.packets(batch)?;
                }
            }
            Input::Tick(now) => {
                self.flows.tick(*now);
                self.flows.listener.between_packets().tick();
                self.release(Instant::now().checked_sub(PATIENCE))?;
                self.file.flush()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The secrets of a TLS session unlock its login.
    fn key_logs(&mut self, batch: &Batch) -> io::Result<()> {
        if self.pace != Pace::File {
            // With them the scout numbers connections as the analysis does, which reports any limit.
            let log = &mut self.flows.listener.sessions.decryptor.log;
            log.may_grow |= batch.keys_may_follow;
            batch.key_logs.iter().for_each(|lines| _ = log.add(lines));
        }
        for lines in batch.key_logs.iter().filter(|lines| KeyLog::has_secrets(lines)) {
            self.saved.had_keys = true;
            if self.secrets == Secrets::Shown {
                self.file.key_log(lines)?;
            }
        }
        Ok(())
    }

    pub fn packets(&mut self, batch: &Batch) -> io::Result<()> {
        let now = Instant::now();
        for packet in batch.packets() {
            if self.secrets == Secrets::Shown && self.choice.is_everything() {
                self.saved.packets += 1;
                self.file.packet(&packet)?;
            } else {
                self.flows.listener.latest_packet = packet.stamp.packet;
                self.dissector.dissect(&packet, &mut |segment| self.flows.receive(segment)).ok();
                self.queue.push(&packet, now);
            }
        }
        self.release(None)?;
        self.flows.listener.sweep(self.queue.first_packet().unwrap_or(u64::MAX));
        Ok(())
    }

    fn release(&mut self, overdue: Option<Instant>) -> io::Result<()> {
        let known = Knowledge { flows: &self.flows, choice: &self.choice, secrets: self.secrets, overdue };
        while let Some((held, fate)) = self.queue.pop(&known) {
            if fate != Fate::LeftOut {
                self.saved.packets += 1;
                self.saved.masked += u64::from(fate == Fate::Masked);
                self.saved.unchecked += u64::from(fate == Fate::Unchecked);
                self.file.packet(&held.packet())?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<SavedPackets> {
        self.flows.listener.between_packets().stop_waiting();
        self.flows.flush();
        self.flows.finish();
        self.release(Some(Instant::now()))?;
        self.file.finish()?;
        Ok(SavedPackets { connections: self.choice.count(), ..self.saved })
    }
}

pub struct SavedPackets {
    secrets: Secrets,
    connections: Option<usize>,
    packets: u64,
    masked: u64,
    unchecked: u64,
    had_keys: bool,
}

impl fmt::Display for SavedPackets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        f.write_str(&count(self.packets, "packet"))?;
        if let Some(connections) = self.connections {
            write!(f, " of {}", count(connections as u64, "connection"))?;
        }
        match (self.secrets, self.masked) {
            (Secrets::Shown, _) if self.had_keys => {
                return f.write_str(", with credentials and all TLS secrets");
            }
            (Secrets::Shown, _) => return f.write_str(", with credentials"),
            (Secrets::Masked, 0) => {}
            (Secrets::Masked, masked) => write!(
                f,
                "; credentials, or bytes that could hold one, overwritten in {}",
                count(masked, "packet")
            )?,
        }
        if self.had_keys {
            f.write_str(
                "; TLS secrets left out, since they unlock the login (--show-secrets includes them)",
            )?;
        }
        if self.unchecked > 0 {
            let unchecked = count(self.unchecked, "packet");
            write!(f, "; {unchecked} in a link layer that we cannot read, so not checked for credentials")?;
        }
        Ok(())
    }
}
