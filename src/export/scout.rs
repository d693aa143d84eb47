//! Decodes the packets once more, only to learn where each connection's credentials lie.
//!
//! Running by itself, it costs the analysis nothing when no file is being saved.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::rc::Rc;

use super::choice::Choice;
use super::track::{Carries, Track};
use crate::budget::Budget;
use crate::limits::{self, Limit};
use crate::model::*;
use crate::net::{Ends, Heard, Interest, Listener, Seq};
use crate::protocol::{Context, Session, Sessions};

type Shared = Rc<RefCell<Track>>;
/// The lower address first.
type Pair = [SocketAddr; 2];

fn pair([one, other]: [SocketAddr; 2]) -> Pair {
    [one.min(other), one.max(other)]
}

pub struct Scout {
    pub sessions: Sessions<Notes>,
    /// With the number of the first packet, since ports are reused. One that has ended stays for
    /// its retransmissions.
    tracks: BTreeMap<(Pair, u64), Shared>,
    allowance: Budget,
    /// The size at which `tracks` is next worth a sweep.
    sweep_at: usize,
    pub latest_packet: u64,
}

impl Scout {
    pub fn new(ports: Vec<u16>, bytes: Budget, choice: Choice) -> Self {
        let context = Context {
            bytes,
            channels: Budget::new(&limits::CHANNELS),
            secrets: Secrets::Masked,
            frames: true,
        };
        let sessions = Sessions::new(Notes { current: None, opened: 0, choice }, context, ports);
        let allowance = Budget::new(&limits::HIDDEN_RANGES);
        Scout { sessions, tracks: BTreeMap::new(), allowance, sweep_at: limits::FLOWS.max, latest_packet: 0 }
    }

    /// For work on connections that have waited for a TLS secret, which have no credentials to note.
    pub fn between_packets(&mut self) -> &mut Sessions<Notes> {
        self.sessions.observer.current = None;
        &mut self.sessions
    }

    /// The connection that a packet between these addresses belongs to.
    pub fn track(&self, addresses: [SocketAddr; 2], packet: u64) -> Option<&Shared> {
        let pair = pair(addresses);
        let before = self.tracks.range((pair, 0)..=(pair, packet)).next_back();
        // A capture that has its first packets out of order starts a connection with a later one.
        before.or_else(|| self.tracks.range((pair, packet)..=(pair, u64::MAX)).next()).map(|(_, track)| track)
    }

    /// When there are many, forgets the older half of the connections that ended before this packet.
    pub fn sweep(&mut self, packet: u64) {
        if self.tracks.len() < self.sweep_at {
            return;
        }
        let mut ends: Vec<u64> = self.tracks.values().filter_map(|track| track.borrow().ended).collect();
        ends.sort_unstable();
        let cutoff = ends.get(ends.len() / 2).map_or(0, |&median| median.min(packet));
        self.tracks.retain(|_, track| track.borrow().ended.is_none_or(|ended| ended >= cutoff));
        self.sweep_at = self.tracks.len() + limits::FLOWS.max;
    }
}

impl Listener for Scout {
    type Conversation = (Session, Shared);

    fn serves(&self, port: u16) -> bool {
        self.sessions.serves(port)
    }

    fn begin(&mut self, ends: Ends) -> Self::Conversation {
        let track = Track::new(ends, self.serves(ends.addresses[Side::Server].port()), &self.allowance);
        let track = Rc::new(RefCell::new(track));
        self.tracks.insert((pair(ends.addresses.0), ends.started.packet), track.clone());
        (self.sessions.begin(ends), track)
    }

    fn stream_begins(&mut self, (_, track): &mut Self::Conversation, from: Side, origin: Seq) {
        track.borrow_mut().streams[from].origin = Some(origin);
    }

    fn hear(
        &mut self,
        (session, track): &mut Self::Conversation,
        from: Side,
        stamp: Stamp,
        heard: Heard<'_>,
    ) {
        match heard {
            Heard::Start => track.borrow_mut().streams[from].starts(),
            Heard::Bytes(bytes) => track.borrow_mut().streams[from].hear(bytes),
            _ => {}
        }
        self.sessions.observer.current = Some(track.clone());
        self.sessions.hear(session, from, stamp, heard);
        let mut track = track.borrow_mut();
        if let Heard::Gap(gap) = heard {
            track.streams[from].miss(gap.bytes);
        }
        track.encrypted = matches!(session, Session::Tls(_));
        if Sessions::<Notes>::interest(session) == Interest::None {
            track.carries = Carries::Other;
        }
    }

    fn end(&mut self, (session, track): Self::Conversation) {
        self.sessions.observer.current = Some(track.clone());
        self.sessions.end(session);
        track.borrow_mut().ended = Some(self.latest_packet);
    }

    fn interest((session, _): &Self::Conversation) -> Interest {
        Sessions::<Notes>::interest(session)
    }

    fn limit_reached(&mut self, _: Stamp, _: &'static Limit) {}
}

/// Passes the decoders' facts to the track of the connection in hand.
pub struct Notes {
    current: Option<Shared>,
    opened: u64,
    choice: Choice,
}

impl Notes {
    fn note(&self, note: impl FnOnce(&mut Track)) {
        if let Some(track) = &self.current {
            note(&mut track.borrow_mut());
        }
    }
}

impl Observer for Notes {
    fn open(&mut self, opening: Opening) -> Handle {
        self.opened += 1;
        self.choice.opened(self.opened, &opening);
        self.note(|track| track.open(&opening));
        Handle(0)
    }

    fn observe(&mut self, _: Handle, from: Side, _: Stamp, event: Event<'_>) {
        self.note(|track| track.observe(from, &event));
    }

    fn command(&mut self, _: Handle, from: Side, _: Stamp, command: &Command<'_>) {
        self.note(|track| track.command(from, command.purpose));
    }

    fn signal(&mut self, _: Handle, _: Side, _: Stamp, _: Signal) {}

    fn message(&mut self, _: Handle, _: Side, _: Stamp, _: &Message<'_>) {}

    fn framed(&mut self, from: Side, frame: Range<u64>) {
        self.note(|track| track.read(from, frame));
    }

    fn close(&mut self, _: Handle) {}

    fn fault(&mut self, _: Option<Stamp>, _: Fault) {}

    fn stored(&mut self, _: Protocol, _: &Message<'_>) {}
}
