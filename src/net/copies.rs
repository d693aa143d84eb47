//! Recognises a packet that the capture holds more than once.
//!
//! A capture on `any` sees a packet on each interface that it crosses, and a mirror port on its way in and out.
//! A host that runs containers also changes its addresses on the way. Such a copy is given the addresses
//! under which its connection was first seen, so that the connection is counted once.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::segment::{Control, Endpoint, Header};
use crate::limits;
use crate::model::{Span, Time};

/// A packet crosses a host sooner than this.
const CROSSING: Span = Span::millis(10);
/// The clocks of two hosts that capture the same packet can be this far apart.
const SKEW: Span = Span::seconds(5);

/// What else a packet shows, besides its [`Header`].
#[derive(Clone, Copy)]
pub struct Traits {
    pub hop_limit: u8,
    /// IPv4 numbers its packets. A retransmission mostly has a new number, whereas a copy never has.
    pub ip_id: u16,
    pub length: u64,
}

/// A source and a destination.
type Route = (Endpoint, Endpoint);

#[derive(Clone, Copy)]
struct Original {
    fingerprint: u64,
    time: Time,
    route: Route,
    interface: u32,
    traits: Traits,
}

pub struct Copies {
    /// The latest packets, each in the place that its fingerprint gives it.
    originals: Box<[Option<Original>]>,
    /// The route under which a translated route was first seen, and when it was last used.
    translations: HashMap<Route, (Route, Time)>,
}

impl Default for Copies {
    fn default() -> Self {
        Copies {
            originals: vec![None; limits::ORIGINALS].into(),
            translations: HashMap::default(),
        }
    }
}

impl Copies {
    /// Marks the header if it is a copy, and undoes any translation of its addresses.
    pub fn identify(&mut self, header: &mut Header, traits: Traits) {
        if !self.translations.is_empty() {
            self.translate_back(header);
        }
        let Header {
            seq,
            ack,
            control,
            window,
            clock,
            ..
        } = *header;
        let fingerprint = FixedState::default().hash_one((
            seq.0,
            ack.map(|it| it.0),
            control as u8,
            window,
            clock,
            traits.ip_id,
            traits.length,
        ));
        let (time, route) = (header.stamp.time, (header.source, header.destination));
        let place = &mut self.originals[fingerprint as usize % limits::ORIGINALS];
        match *place {
            Some(original)
                if original.fingerprint == fingerprint && original.is_copied_by(header, traits) =>
            {
                header.is_copy = true;
                if original.route != route {
                    self.learn(route, original.route, time);
                    header.translate(original.route.0, original.route.1);
                }
            }
            _ => {
                *place = Some(Original {
                    fingerprint,
                    time,
                    route,
                    interface: header.interface,
                    traits,
                })
            }
        }
    }

    fn translate_back(&mut self, header: &mut Header) {
        let route = (header.source, header.destination);
        if header.control == Control::Syn && header.ack.is_none() {
            // A new connection can have a translation of its own.
            self.translations.remove(&route);
            self.translations.remove(&(route.1, route.0));
        } else if let Some((first_seen, last_used)) = self.translations.get_mut(&route) {
            *last_used = header.stamp.time;
            let (source, destination) = *first_seen;
            header.translate(source, destination);
        }
    }

    fn learn(&mut self, route: Route, first_seen: Route, now: Time) {
        if self.translations.len() >= limits::TRANSLATIONS {
            let mut times: Vec<_> = self
                .translations
                .values()
                .map(|(_, last_used)| *last_used)
                .collect();
            let median = *times.select_nth_unstable(limits::TRANSLATIONS / 2).1;
            self.translations
                .retain(|_, (_, last_used)| *last_used > median);
        }
        self.translations.insert(route, (first_seen, now));
        self.translations
            .insert((route.1, route.0), ((first_seen.1, first_seen.0), now));
    }
}

impl Original {
    /// Returns whether a packet with the same fingerprint is this one again, and not merely like it.
    fn is_copied_by(&self, header: &Header, traits: Traits) -> bool {
        let apart = Span(
            header
                .stamp
                .time
                .0
                .saturating_sub(self.time.0)
                .saturating_abs(),
        );
        // TCP's own clock would have moved on between two packets that are sent far apart.
        let (has_clock, is_elsewhere) =
            (header.clock.is_some(), header.interface != self.interface);
        let is_close = apart < CROSSING || apart < SKEW && (has_clock || is_elsewhere);
        let is_same_route = self.route == (header.source, header.destination);
        // A router lowers the hop limit. A bridge that translates does not, but is quick.
        let is_forwarded =
            traits.hop_limit != self.traits.hop_limit || has_clock && apart < CROSSING;
        is_close && (is_same_route || is_forwarded)
    }
}
