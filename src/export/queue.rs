//! Holds packets back, in order, until it is known whether to save them and what to hide in them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Instant;

use super::choice::Choice;
use super::scout::Scout;
use crate::capture::Packet;
use crate::limits;
use crate::model::{Secrets, Side, Wire};
use crate::net::locate::{Fragment, Located, Site};
use crate::net::{Flows, Listener};

pub struct Held {
    /// All but its bytes.
    packet: Packet<'static>,
    data: Vec<u8>,
    located: Located,
    came: Instant,
    /// A fragment gets it along with the first of its datagram.
    fate: Option<Fate>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    LeftOut,
    Saved,
    Masked,
    /// Saved without a look, because we cannot open it.
    Unchecked,
}

/// Why a packet should go without waiting for more to be known.
#[derive(Clone, Copy, PartialEq)]
enum Pressure {
    None,
    Overdue,
    Full,
}

impl Held {
    pub fn packet(&self) -> Packet<'_> {
        Packet { data: &self.data, ..self.packet }
    }

    fn footprint(&self) -> usize {
        self.data.len() + size_of::<Held>()
    }
}

/// What fates are decided by.
pub struct Knowledge<'a> {
    pub flows: &'a Flows<Scout>,
    pub choice: &'a Choice,
    pub secrets: Secrets,
    /// Packets that came before this have waited long enough.
    pub overdue: Option<Instant>,
}

#[derive(Default)]
pub struct Queue {
    held: VecDeque<Held>,
    bytes: usize,
}

impl Queue {
    pub fn push(&mut self, packet: &Packet<'_>, came: Instant) {
        let located = Located::in_packet(packet.link, packet.data, packet.length);
        let held = Held {
            packet: Packet { data: &[], ..*packet },
            data: packet.data.into(),
            located,
            came,
            fate: None,
        };
        self.bytes += held.footprint();
        self.held.push_back(held);
    }

    pub fn first_packet(&self) -> Option<u64> {
        self.held.front().map(|held| held.packet.stamp.packet)
    }

    /// The next packet, unless it has to wait.
    pub fn pop(&mut self, known: &Knowledge<'_>) -> Option<(Held, Fate)> {
        let front = self.held.front_mut()?;
        let pressure = match known.overdue {
            _ if self.bytes > limits::HELD_FOR_EXPORT => Pressure::Full,
            Some(overdue) if front.came <= overdue => Pressure::Overdue,
            _ => Pressure::None,
        };
        let fate = match (front.fate, &front.located) {
            (Some(fate), _) => fate,
            (None, Located::Fragment(fragment)) => {
                let fragment = fragment.clone();
                self.datagram(&fragment, known, pressure)?
            }
            (None, located) => known.fate(located, &mut front.data, front.packet.stamp.packet, pressure)?,
        };
        let held = self.held.pop_front()?;
        self.bytes -= held.footprint();
        Some((held, fate))
    }

    /// Decides for all the fragments of the front packet's datagram.
    fn datagram(&mut self, first: &Fragment, known: &Knowledge<'_>, pressure: Pressure) -> Option<Fate> {
        let has_waited = pressure != Pressure::None || self.held.len() > limits::LOOKAHEAD_PACKETS;
        let mut pieces = Vec::new();
        let (mut datagram, mut length, mut last_packet) = (Vec::new(), None, 0);
        let mut covered = vec![];
        for held in self.held.iter_mut().take(limits::LOOKAHEAD_PACKETS) {
            let Located::Fragment(fragment) = &held.located else { continue };
            if fragment.key != first.key || held.fate.is_some() {
                continue;
            }
            let place = fragment.offset..fragment.offset + fragment.payload.len();
            datagram.resize(datagram.len().max(place.end), 0);
            datagram[place.clone()].copy_from_slice(&held.data[fragment.payload.clone()]);
            length = length.or(fragment.is_last.then_some(place.end));
            last_packet = held.packet.stamp.packet;
            covered.push(place.clone());
            pieces.push((place, &mut held.data[fragment.payload.clone()], &mut held.fate));
            // The identifier may soon be used again.
            if length.is_some() && length == Some(unbroken(&mut covered)) {
                break;
            }
        }
        let unbroken = unbroken(&mut covered);
        if length != Some(unbroken) && !has_waited {
            return None;
        }
        let (start, rest) = datagram.split_at_mut(unbroken);
        let mut fate = known.fate(&Located::in_datagram(first, start), start, last_packet, pressure)?;
        if fate != Fate::LeftOut && known.secrets == Secrets::Masked && !rest.is_empty() {
            // Without the fragments before them, nothing says what these bytes are.
            rest.fill(Wire::MASK);
            fate = Fate::Masked;
        }
        for (place, bytes, own_fate) in pieces {
            if fate == Fate::Masked {
                bytes.copy_from_slice(&datagram[place]);
            }
            *own_fate = Some(fate);
        }
        Some(fate)
    }
}

/// How far from zero the ranges reach without a hole.
fn unbroken(ranges: &mut [Range<usize>]) -> usize {
    ranges.sort_by_key(|range| range.start);
    ranges.iter().fold(0, |reach, range| if range.start <= reach { reach.max(range.end) } else { reach })
}

impl Knowledge<'_> {
    /// Hides what must be hidden in `bytes`. Nothing if they should wait.
    fn fate(&self, located: &Located, bytes: &mut [u8], packet: u64, pressure: Pressure) -> Option<Fate> {
        Some(match located {
            Located::Tcp(_) if pressure == Pressure::None && self.flows.holds_back(packet) => return None,
            Located::Tcp(site) => self.fate_of_segment(site, bytes, packet, pressure)?,
            _ if !self.choice.is_everything() => Fate::LeftOut,
            _ if self.secrets == Secrets::Shown => Fate::Saved,
            Located::Nothing => Fate::Saved,
            Located::Unknown => Fate::Unchecked,
            // A fragment within a fragmented tunnel.
            Located::Fragment(fragment) => {
                bytes[fragment.payload.clone()].fill(Wire::MASK);
                Fate::Masked
            }
        })
    }

    fn fate_of_segment(
        &self,
        site: &Site,
        bytes: &mut [u8],
        packet: u64,
        pressure: Pressure,
    ) -> Option<Fate> {
        let must = pressure != Pressure::None;
        let (scout, seq, length) = (&self.flows.listener, site.header.seq, site.payload.len());
        let [source, destination] = [site.header.source, site.header.destination].map(SocketAddr::from);
        let track = scout.track([source, destination], packet).map(|track| track.borrow());
        let included =
            track.as_ref().map_or(Some(self.choice.is_everything()), |track| self.choice.includes(track));
        if !included.or(must.then_some(false))? {
            // A connection gets its number and name only when its wait for a TLS secret is over.
            let waits = track.is_some_and(|track| scout.sessions.is_waiting(track.ends.started.packet));
            return (!waits || pressure == Pressure::Full).then_some(Fate::LeftOut);
        }
        let hidden = match track {
            _ if self.secrets == Secrets::Shown || length == 0 => return Some(Fate::Saved),
            None => Vec::from_iter(scout.serves(destination.port()).then_some(0..length)),
            Some(track) => {
                let from =
                    if track.ends.addresses[Side::Client] == source { Side::Client } else { Side::Server };
                (must || track.has_settled(from, seq, length)).then(|| track.hidden(from, seq, length))?
            }
        };
        if hidden.is_empty() {
            return Some(Fate::Saved);
        }
        for range in hidden {
            bytes[site.payload.clone()][range].fill(Wire::MASK);
        }
        site.renew_checksums(bytes);
        Some(Fate::Masked)
    }
}
