//! Recognises a packet that the capture holds more than once.
//!
//! A capture on `any` sees a packet on each interface that it crosses, and a mirror port sees it on
//! its way in and out. A host that runs containers also changes its addresses on the way (NAT).
//! Such a copy is given the addresses under which its connection was first seen, so that the
//! connection is counted once.
//!
//! Packets are compared by a fingerprint of the fields that neither a router nor NAT changes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::segment::{Control, Endpoint, Header};
use crate::limits;
use crate::model::{Span, Time};

/// A packet crosses a host in less time than this.
const CROSSING_TIME: Span = Span::millis(10);
/// The clocks of two hosts that capture the same packet can be this far apart.
const CLOCK_SKEW: Span = Span::seconds(5);

/// The fields that help to identify a packet, besides those of its TCP [`Header`].
#[derive(Clone, Copy)]
pub struct IpFields {
    /// IPv6's hop limit, or IPv4's time to live.
    pub hop_limit: u8,
    /// IPv4's identification, or 0. A retransmission mostly has a new one, whereas a copy never
    /// has.
    pub id: u16,
    /// The length of the TCP payload on the wire.
    pub payload_length: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    source: Endpoint,
    destination: Endpoint,
}

impl Route {
    fn of(header: &Header) -> Route {
        Route {
            source: header.source,
            destination: header.destination,
        }
    }

    fn reversed(self) -> Route {
        Route {
            source: self.destination,
            destination: self.source,
        }
    }
}

/// A recent packet, of which copies may follow.
#[derive(Clone, Copy)]
struct Original {
    fingerprint: u64,
    time: Time,
    route: Route,
    interface: u32,
    hop_limit: u8,
}

/// What is known of a route that NAT has made from another.
struct Translation {
    /// The route under which the connection was first seen.
    first_seen: Route,
    last_used: Time,
}

/// Remembers recent packets and address translations, against which each new packet is checked.
pub struct Copies {
    /// The latest packets. The fingerprint picks a packet's slot, and it replaces whatever was
    /// there.
    originals: Box<[Option<Original>]>,
    translations: HashMap<Route, Translation>,
}

impl Default for Copies {
    fn default() -> Self {
        Copies {
            originals: vec![None; limits::RECENT_PACKETS].into(),
            translations: HashMap::default(),
        }
    }
}

impl Copies {
    /// Marks the header if it is a copy, and undoes any translation of its addresses.
    pub fn identify(&mut self, header: &mut Header, ip: IpFields) {
        if !self.translations.is_empty() {
            self.undo_known_translation(header);
        }

        let fingerprint = fingerprint(header, ip);
        let time = header.stamp.time;
        let route = Route::of(header);
        let slot = &mut self.originals[fingerprint as usize % limits::RECENT_PACKETS];
        match *slot {
            Some(original)
                if original.fingerprint == fingerprint && original.is_copied_by(header, ip) =>
            {
                header.is_copy = true;
                if original.route != route {
                    // The same packet under other addresses reveals a translation. It is remembered
                    // for the later packets, whose originals the capture may lack.
                    self.learn_translation(route, original.route, time);
                    header.translate(original.route.source, original.route.destination);
                }
            }
            // The packet is new, and the copies that may follow are compared with it.
            _ => {
                *slot = Some(Original {
                    fingerprint,
                    time,
                    route,
                    interface: header.interface,
                    hop_limit: ip.hop_limit,
                });
            }
        }
    }

    fn undo_known_translation(&mut self, header: &mut Header) {
        let route = Route::of(header);
        if header.control == Control::Syn && header.ack.is_none() {
            // A new connection on this route can have another translation, or none.
            self.translations.remove(&route);
            self.translations.remove(&route.reversed());
        } else if let Some(translation) = self.translations.get_mut(&route) {
            translation.last_used = header.stamp.time;
            let first_seen = translation.first_seen;
            header.translate(first_seen.source, first_seen.destination);
        }
    }

    /// Remembers, for both directions, that `route` is a translation of `first_seen`.
    fn learn_translation(&mut self, route: Route, first_seen: Route, now: Time) {
        if self.translations.len() >= limits::TRANSLATIONS {
            self.forget_idler_half();
        }
        let translation_of = |first_seen| Translation {
            first_seen,
            last_used: now,
        };
        self.translations.insert(route, translation_of(first_seen));
        self.translations
            .insert(route.reversed(), translation_of(first_seen.reversed()));
    }

    fn forget_idler_half(&mut self) {
        let translations = self.translations.values();
        let mut times: Vec<_> = translations.map(|known| known.last_used).collect();
        let (_, &mut median, _) = times.select_nth_unstable(limits::TRANSLATIONS / 2);
        self.translations
            .retain(|_, known| known.last_used > median);
    }
}

/// Hashes the fields that stay the same on a packet's way. The seed is fixed, so that the same
/// packets share a slot in every run.
fn fingerprint(header: &Header, ip: IpFields) -> u64 {
    FixedState::default().hash_one((
        header.seq.0,
        header.ack.map(|ack| ack.0),
        header.control as u8,
        header.window,
        header.ts_val,
        ip.id,
        ip.payload_length,
    ))
}

impl Original {
    /// Returns whether a packet with the same fingerprint is this one again, and not merely like
    /// it.
    fn is_copied_by(&self, header: &Header, ip: IpFields) -> bool {
        let apart = header.stamp.time.minus(self.time).abs();
        let is_immediate = apart < CROSSING_TIME;
        let has_timestamp = header.ts_val.is_some();

        // A packet that comes later could be a retransmission. It is not if it has the same TCP
        // timestamp, which would have moved on, or if it was captured somewhere else.
        let is_elsewhere = header.interface != self.interface;
        let is_close_in_time =
            is_immediate || (apart < CLOCK_SKEW && (has_timestamp || is_elsewhere));

        // Under other addresses, it could be from another connection, unless it shows that it was
        // forwarded. A router lowers the hop limit. A bridge that translates does not, but is
        // quick.
        let is_same_route = self.route == Route::of(header);
        let is_forwarded = ip.hop_limit != self.hop_limit || (has_timestamp && is_immediate);

        is_close_in_time && (is_same_route || is_forwarded)
    }
}
