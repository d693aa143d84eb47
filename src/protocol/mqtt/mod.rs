//! Decodes MQTT 3.1, 3.1.1 and 5.
//!
//! Each frame is one *control packet*. A message travels in a PUBLISH, which looks the same from
//! the client and from the broker. What follows it depends on its quality of service:
//!
//! ```text
//! QoS 0:  PUBLISH >
//! QoS 1:  PUBLISH >  < PUBACK
//! QoS 2:  PUBLISH >  < PUBREC  PUBREL >  < PUBCOMP
//! ```
//!
//! `header`, `packet`, `connect` and `properties` read a packet. `publishing` and `session` say
//! what it does, with the state in `in_flight`, `aliases` and `subscriptions`. `search` and
//! `known_version` deal with streams of which parts were not captured.

mod advice;
mod aliases;
mod command;
mod connect;
mod descriptor;
mod header;
mod in_flight;
mod known_version;
mod limits;
mod masks;
mod packet;
mod properties;
mod publishing;
mod reason;
mod search;
mod session;
mod subscriptions;
mod version;

pub use descriptor::DESCRIPTOR;

use std::cell::Cell;

use self::aliases::Aliases;
use self::command::Received;
use self::header::{Header, PacketType};
use self::in_flight::InFlight;
use self::known_version::KnownVersion;
use self::packet::{Content, Unreadable};
use self::session::Session;
use self::subscriptions::Subscriptions;
use self::version::Version;
use super::{Context, Damaged, Decoder, Emitter, Probe, Search, Step};
use crate::model::{FrameType, Prefetch, Side, Sides};
use crate::util::cursor::{Cursor, Flaw};

/// The decoder for one connection.
struct Mqtt {
    version: KnownVersion,
    senders: Sides<Sender>,
    subscriptions: Subscriptions,
    session: Session,
    /// The prefetch that is reported for each subscription. It is unlimited if the client has set a
    /// Receive Maximum, because they then all share that. Otherwise it is unknown, because it
    /// depends on the broker's settings.
    prefetch: Prefetch,
    /// The prefetch to report for subscriptions whose SUBSCRIBE the capture lacks. It is taken out
    /// at the first delivery to one of them, so that it is reported once.
    prefetch_of_unknown_subscription: Option<Prefetch>,
}

/// The state that each direction has for itself.
struct Sender {
    in_flight: InFlight,
    aliases: Aliases,
    /// Whether any of its packets has been read.
    has_sent: bool,
    /// How many of the next bytes came in earlier TCP segments, and have waited there until a
    /// search could decide on them. It is a `Cell` because [`Decoder::resume`] takes `&self`.
    held_back: Cell<usize>,
}

impl Mqtt {
    fn new(context: &Context) -> Self {
        Mqtt {
            version: KnownVersion::Unknown,
            senders: Sides::from_fn(|_| Sender {
                in_flight: InFlight::new(context.bytes.share()),
                aliases: Aliases::new(context.bytes.share()),
                has_sent: false,
                held_back: Cell::new(0),
            }),
            subscriptions: Subscriptions::new(context.bytes.share()),
            session: Session::Unknown,
            prefetch: Prefetch::Unknown,
            prefetch_of_unknown_subscription: None,
        }
    }

    /// Reports the command in a packet that has been cleared, and the message that it may carry.
    fn emit(
        &mut self,
        received: Received<'_>,
        damage: Option<&Damaged<'_>>,
        out: &mut Emitter<'_>,
    ) {
        self.senders[out.from].has_sent = true;
        let packet = received.packet;
        match (packet.header.packet_type, &packet.content) {
            (_, Content::Connect(connect)) => self.connect(received, connect, out),
            (
                _,
                &Content::ConnAck {
                    session_present, ..
                },
            ) => self.connack(received, session_present, out),
            (_, &Content::Publish(publish)) => self.publish(received, publish, damage, out),
            (PacketType::PubAck | PacketType::PubRec, _) => self.acknowledge(received, out),
            (PacketType::Subscribe, &Content::Filters(filters)) => {
                self.subscribe(received, filters, out)
            }
            (_, &Content::Filters(filters)) => self.unsubscribe(received, filters, out),
            (_, &Content::Codes(codes)) => self.answer_filters(received, codes, out),
            (PacketType::UnsubAck, _) => self.answer_filters(received, &[], out),
            (PacketType::Disconnect, _) => session::disconnect(received, out),
            (PacketType::PingReq | PacketType::PingResp, _) => {
                received.emit(&[], out);
                out.heartbeat();
            }
            _ => received.emit(&[], out),
        }
    }

    /// Deals with a packet that cannot be reported. Any of its fields may be a credential.
    fn skip(&mut self, header: Header, start: &[u8], out: &mut Emitter<'_>) {
        let mut harmless_length = header.size;
        match header.packet_type {
            PacketType::Connect => {
                let mut cursor = Cursor::new(&start[header.size..]);
                if let Ok(level) = connect::read_level(&mut cursor) {
                    self.version = KnownVersion::Stated(Version::of_level(level));
                    harmless_length += cursor.position();
                }
            }
            PacketType::Publish => self.senders[out.from].aliases.forget(),
            _ => {}
        }
        out.clear_unmasked(&start[..harmless_length]);
        out.unread();
    }
}

impl Decoder for Mqtt {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let header = match Header::read(bytes) {
            Ok(Some(header)) => header,
            Ok(None) => return Step::AtLeast(bytes.len() + 1),
            Err(flaw) => return Step::Broken(flaw),
        };
        if header.packet_type.sender() == Some(!out.from) {
            return Step::Broken(Flaw::expected("a packet that this side sends", 0));
        }
        let size = header.packet_size();
        if !self.senders[out.from].has_sent {
            self.version.look_ahead(bytes);
        }
        let bytes = &bytes[..size.min(bytes.len())];
        // The start of an incomplete packet is checked too, because a length in bad bytes would
        // swallow the packets behind them.
        let packet = match self.version.read(header, bytes) {
            // The protocol's name shows that a CONNECT really starts here. So its length is
            // believed, and the whole packet is skipped.
            Err(Unreadable::Malformed(flaw))
                if matches!(search::probe_connect(bytes), Probe::Yes(_)) =>
            {
                if bytes.len() < size {
                    return Step::Needs(size);
                }
                out.flaw(flaw);
                self.skip(header, bytes, out);
                return Step::Took(size);
            }
            Err(Unreadable::Malformed(flaw)) => return Step::Broken(flaw),
            Ok(packet) if bytes.len() == size => packet,
            Ok(_) | Err(Unreadable::Cut) => return Step::Needs(size),
        };

        let from = out.from;
        out.frame(FrameType::COMMAND, None, header.remaining, bytes, |masks| {
            masks::hide(&packet, bytes, from, masks)
        });
        let packet = &packet;
        self.emit(Received { packet, bytes }, None, out);

        // A packet that a search has held back is reported late, perhaps after its answer.
        let held_back = self.senders[out.from].held_back.get_mut();
        if *held_back >= size {
            out.unread();
        }
        *held_back = held_back.saturating_sub(size);
        Step::Took(size)
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        let held_back = &self.senders[from].held_back;
        let search = search::resume(bytes, held_back.get(), from, self.version);
        held_back.set(match search {
            Search::NotBefore(at) => bytes.len() - at,
            Search::Found { at, .. } => held_back.get().saturating_sub(at),
        });
        search
    }

    fn skipped(&mut self, bytes: &[u8], out: &mut Emitter<'_>) {
        // An acknowledgement is too short to be found among other bytes, so these may hold one. So
        // may the side's first bytes, if they were dropped before the protocol was known.
        let lacks_first_bytes = out.offset > 0 && !self.senders[out.from].has_sent;
        if !bytes.is_empty() || lacks_first_bytes {
            out.unread();
        }
    }

    fn damaged(&mut self, damage: &Damaged<'_>, out: &mut Emitter<'_>) {
        let bytes = damage.start;
        let Ok(Some(header)) = Header::read(bytes) else {
            return out.unread();
        };
        let Ok(packet) = &self.version.read(header, bytes) else {
            return self.skip(header, bytes, out);
        };
        let from = out.from;
        out.clear(bytes, damage.length, |masks| {
            masks::hide(packet, bytes, from, masks)
        });
        self.emit(Received { packet, bytes }, Some(damage), out);
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        // These bytes are a part of a fixed header.
        out.clear_unmasked(start);
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        let sender = &mut self.senders[out.from];
        sender.aliases.forget();
        sender.held_back.set(0);
        0
    }
}
