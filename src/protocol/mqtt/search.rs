//! Recognises MQTT at the start of a stream, and finds its packets in the middle of one.
//!
//! A fixed header has no magic number, and about one byte in nine could start one. So a place in a
//! stream is judged by the *run* of packets that follows from it. Every packet in the run must be
//! valid, and each adds a weight for how unlikely it is to occur by chance. Less weight is needed
//! if the run starts and ends where the bytes do, because most senders write whole packets.

use super::connect::PROTOCOL_NAMES;
use super::header::{Header, PacketType};
use super::known_version::KnownVersion;
use super::limits::{
    BYTES_CHECKED, LONGEST_DOUBTFUL_PACKET, LONGEST_SOUGHT_PACKET, PACKETS_CHECKED, ZEROS_TRIED,
};
use super::packet::{Content, Packet, Unreadable};
use super::reason;
use crate::model::Side;
use crate::protocol::{Probe, Search};

/// The weight of a packet with a name in it, such as a topic.
const NAME_WEIGHT: u32 = 6;
/// The weight of a packet that is only a few bytes of fixed form, such as a ping.
const FIXED_FORM_WEIGHT: u32 = 3;
/// The weight of an acknowledgement whose packet id is the run's first, or close behind the last.
const ACK_WEIGHT: u32 = 2;

/// A name that is shorter than this weighs no more than an acknowledgement.
const SHORTEST_CONVINCING_NAME: usize = 3;
/// How far the packet id may rise from one acknowledgement to the next.
const LARGEST_ID_STEP: u16 = 64;
/// Pings are sent seconds apart, so more than this many at once are a pattern in some other data.
const MOST_PINGS: u8 = 2;
/// The highest QoS, which is also the highest code with which a SUBACK grants a subscription.
const HIGHEST_QOS: u8 = 2;
/// The high byte of a real topic's length is below this. Text has no such byte.
const TOPIC_LENGTH_HIGH_BYTE_END: u8 = 4;

/// The least weight with which a run is believed.
#[derive(Clone, Copy)]
struct Thresholds {
    /// For a run that starts and ends where the bytes do.
    exact: u32,
    /// For a run that only ends where they do.
    ends_exactly: u32,
    /// For any other run.
    anywhere: u32,
}

/// The thresholds for deciding that a stream is MQTT. One PUBLISH that fills its segments is
/// enough, and so are two pings.
const IN_UNKNOWN_STREAM: Thresholds = Thresholds {
    exact: NAME_WEIGHT,
    ends_exactly: 3 * NAME_WEIGHT,
    anywhere: 3 * NAME_WEIGHT,
};

/// The thresholds for finding the next packet in a stream that is known to be MQTT.
const IN_MQTT_STREAM: Thresholds = Thresholds {
    exact: ACK_WEIGHT,
    ends_exactly: NAME_WEIGHT,
    anywhere: 2 * NAME_WEIGHT,
};

/// Says whether a stream starts with a CONNECT, or with the broker's answer to one.
pub fn greets(bytes: &[u8]) -> Probe {
    match bytes.first().map(|&byte| PacketType::of(byte)) {
        None => Probe::More,
        // A CONNACK alone proves nothing: the usual one is also the little-endian number 544.
        Some(Some(PacketType::ConnAck)) => Run::of_unknown_stream().probe(bytes, 0),
        Some(_) => probe_connect(bytes),
    }
}

/// Says whether the bytes start with the header of a CONNECT and the protocol's name.
pub fn probe_connect(bytes: &[u8]) -> Probe {
    if bytes.first().and_then(|&byte| PacketType::of(byte)) != Some(PacketType::Connect) {
        return Probe::No;
    }
    let rest = match Header::read(bytes) {
        Ok(Some(header)) => &bytes[header.size..],
        Ok(None) => return Probe::More,
        Err(_) => return Probe::No,
    };
    if PROTOCOL_NAMES.iter().any(|name| rest.starts_with(name)) {
        Probe::Yes(Some(Side::Client))
    } else if PROTOCOL_NAMES.iter().any(|name| name.starts_with(rest)) {
        Probe::More
    } else {
        Probe::No
    }
}

/// Looks for packets in a stream of unknown protocol. It tries the first byte, and the places where
/// a PUBLISH would start if one of the first zeros were the high byte of its topic's length.
pub fn finds(bytes: &[u8]) -> Search {
    let zeros = memchr::memchr_iter(0, bytes).take(ZEROS_TRIED);
    // The fixed header of such a PUBLISH has two to four bytes.
    let publishes = zeros
        .flat_map(|zero| zero.saturating_sub(4).max(1)..zero.saturating_sub(1))
        .filter(|&at| PacketType::of(bytes[at]) == Some(PacketType::Publish))
        // Without its topic's length, the end of any segment could be such a start.
        .filter(|&at| bytes.len() - at > 6);
    Run::of_unknown_stream().search(bytes, std::iter::once(0).chain(publishes))
}

/// Looks for the next packet that `from` has sent on a connection that is known to be MQTT.
/// The latest segment starts at the index `segment_start`.
pub fn resume(bytes: &[u8], segment_start: usize, from: Side, version: KnownVersion) -> Search {
    let run = Run {
        segment_start,
        thresholds: IN_MQTT_STREAM,
        sender: Some(from),
        version,
        ..Run::of_unknown_stream()
    };
    run.search(bytes, 0..bytes.len())
}

/// What the packets of a run have shown so far.
#[derive(Clone, Copy)]
struct Run {
    thresholds: Thresholds,
    /// The index at which the latest TCP segment starts. Index 0 also counts as the start of one.
    segment_start: usize,
    weight: u32,
    sender: Option<Side>,
    version: KnownVersion,
    /// The packet id of the latest acknowledgement.
    last_id: Option<u16>,
    /// How many pings the run has.
    pings: u8,
}

impl Run {
    fn of_unknown_stream() -> Run {
        Run {
            thresholds: IN_UNKNOWN_STREAM,
            segment_start: 0,
            weight: 0,
            sender: None,
            version: KnownVersion::Unknown,
            last_id: None,
            pings: 0,
        }
    }

    /// Returns the first of these places at which a run is believed, or may yet be.
    fn search(self, bytes: &[u8], places: impl Iterator<Item = usize>) -> Search {
        for at in places {
            match self.probe(bytes, at) {
                Probe::Yes(from) => return Search::Found { at, from },
                // The byte in front is kept, so that the run will not seem to start the bytes.
                Probe::More => return Search::NotBefore(at.saturating_sub(1)),
                Probe::No => {}
            }
        }
        Search::NotBefore(bytes.len())
    }

    /// Judges the run that starts at this place.
    fn probe(mut self, bytes: &[u8], start: usize) -> Probe {
        let starts_segment = start == 0 || start == self.segment_start;
        let mut rest = &bytes[start..];
        for _ in 0..PACKETS_CHECKED {
            let header = match Header::read(rest) {
                Ok(Some(header)) => header,
                Ok(None) if rest.is_empty() && starts_segment => {
                    return self.judge(self.thresholds.exact);
                }
                Ok(None) if rest.is_empty() => return self.judge(self.thresholds.ends_exactly),
                Ok(None) => return self.judge(self.thresholds.anywhere),
                Err(_) => return Probe::No,
            };
            let size = header.packet_size();
            let head = &rest[..size.min(rest.len()).min(BYTES_CHECKED)];
            let Some(weight) = self.weigh(header, head) else {
                return Probe::No;
            };
            let Some(behind) = rest.get(size..) else {
                let is_likely = starts_segment || self.weight > 0 || has_levels(header, head);
                return match self.judge(self.thresholds.anywhere) {
                    Probe::More if size > LONGEST_SOUGHT_PACKET => Probe::No,
                    Probe::More if size > LONGEST_DOUBTFUL_PACKET && !is_likely => Probe::No,
                    probe => probe,
                };
            };
            // A digit in front of a user property reads as a PUBLISH, with its name as the topic.
            let may_be_property = !starts_segment && self.weight == 0 && !has_levels(header, head);
            self.weight += if may_be_property {
                weight.min(FIXED_FORM_WEIGHT)
            } else {
                weight
            };
            rest = behind;
        }
        match self.judge(self.thresholds.anywhere) {
            Probe::More => Probe::No,
            probe => probe,
        }
    }

    /// Accepts the run if it has the weight that is `needed`, and otherwise asks for more bytes.
    fn judge(&self, needed: u32) -> Probe {
        if self.weight >= needed {
            Probe::Yes(self.sender)
        } else {
            Probe::More
        }
    }

    /// Returns the weight of the packet that starts with `head`, or `None` if no real peer would
    /// send it in this run.
    fn weigh(&mut self, header: Header, head: &[u8]) -> Option<u32> {
        let is_length_padded = header.size > 2 && head[header.size - 1] == 0;
        let sender = header.packet_type.sender();
        if is_length_padded
            || sender
                .zip(self.sender)
                .is_some_and(|(one, other)| one != other)
        {
            return None;
        }
        self.sender = self.sender.or(sender);
        if header.packet_type == PacketType::Publish && !may_be_topic(header, head) {
            return None;
        }
        match self.version.read(header, head) {
            Ok(packet) if packet.packet_id == Some(0) => None,
            Ok(packet) => self.weigh_fields(&packet),
            Err(Unreadable::Cut) => match header.packet_type {
                PacketType::Publish => Some(NAME_WEIGHT),
                _ => (header.remaining <= LONGEST_DOUBTFUL_PACKET).then_some(0),
            },
            Err(Unreadable::Malformed(_)) => None,
        }
    }

    /// Returns the weight of a packet that could be read, or `None` if its values are not
    /// plausible.
    fn weigh_fields(&mut self, packet: &Packet<'_>) -> Option<u32> {
        let packet_type = packet.header.packet_type;
        let is_known = |code| code == 0 || reason::meaning(packet_type, code).0.is_some();
        let weigh_name = |name: &[u8]| match name.len() {
            1..SHORTEST_CONVINCING_NAME => ACK_WEIGHT,
            _ => NAME_WEIGHT,
        };
        match packet.content {
            Content::Connect(_) => Some(NAME_WEIGHT),
            // An empty topic has been read with its alias.
            Content::Publish(publish) => Some(weigh_name(publish.topic)),
            Content::Filters(filters) => {
                let is_valid = filters.iter().all(|filter| is_name(filter.text));
                let weight = filters.iter().map(|filter| weigh_name(filter.text)).max();
                weight.filter(|_| is_valid)
            }
            Content::Codes(codes) => {
                let is_valid = codes
                    .iter()
                    .all(|&code| code <= HIGHEST_QOS || is_known(code));
                is_valid.then_some(FIXED_FORM_WEIGHT)
            }
            _ if !is_known(packet.code()) => None,
            _ if matches!(packet_type, PacketType::PingReq | PacketType::PingResp) => {
                self.pings += 1;
                (self.pings <= MOST_PINGS).then_some(FIXED_FORM_WEIGHT)
            }
            Content::ConnAck { .. } => Some(FIXED_FORM_WEIGHT),
            // A DISCONNECT or an AUTH has no packet id, and is no better evidence than those with
            // one.
            _ => Some(self.weigh_ack(packet.packet_id.unwrap_or(0))),
        }
    }

    /// Returns the weight of an acknowledgement. A 32-bit number can look like one, and a list of
    /// such numbers can count up as ids do. So acknowledgements only add to other evidence of the
    /// protocol.
    fn weigh_ack(&mut self, id: u16) -> u32 {
        let step = self.last_id.replace(id).map(|last| id.wrapping_sub(last));
        match step {
            _ if self.sender.is_none() && self.weight == 0 => 0,
            None | Some(1..=LARGEST_ID_STEP) => ACK_WEIGHT,
            Some(_) => 0,
        }
    }
}

/// Returns as much of a PUBLISH's topic as `head` holds.
fn topic_in(header: Header, head: &[u8]) -> &[u8] {
    match head[header.size..].split_first_chunk() {
        Some((&length, rest)) => &rest[..rest.len().min(u16::from_be_bytes(length).into())],
        None => &[],
    }
}

/// Returns whether a PUBLISH's topic is plausible, as far as `head` holds it.
fn may_be_topic(header: Header, head: &[u8]) -> bool {
    let is_short = head
        .get(header.size)
        .is_none_or(|&high| high < TOPIC_LENGTH_HIGH_BYTE_END);
    let topic = topic_in(header, head);
    is_short && is_name(topic) && memchr::memchr2(b'+', b'#', topic).is_none()
}

/// Returns whether this is a PUBLISH whose topic has a slash, as most real ones do.
fn has_levels(header: Header, head: &[u8]) -> bool {
    header.packet_type == PacketType::Publish && topic_in(header, head).contains(&b'/')
}

/// Returns whether the bytes are UTF-8 with no control character. They may stop inside a character.
fn is_name(bytes: &[u8]) -> bool {
    !bytes.iter().any(u8::is_ascii_control)
        && str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true)
}
