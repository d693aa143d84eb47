//! The caps on memory and work that hold for all protocols, each with its reason.
//!
//! A protocol keeps its own caps in its folder. docs/limits.md lists them for users.
//!
//! A [`Limit`] has words with which to tell the user that it was reached. Where those say what is
//! counted, its comment gives only the reason for the number.

use std::fmt;

use crate::model::Count;

pub const MIB: usize = 1 << 20;

/// A cap that a `limit-reached` finding can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub max: usize,
    /// What is counted, to follow the number in a sentence.
    pub what: &'static str,
}

pub const fn limit(max: usize, what: &'static str) -> Limit {
    Limit { max, what }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.max % MIB {
            0 => write!(f, "{} MiB {}", self.max / MIB, self.what),
            _ => write!(f, "{} {}", Count(self.max as u64), self.what),
        }
    }
}

// Capture files

/// Linux's BIG TCP builds packets of 512 KiB, and a pcapng block may also hold a long key log.
pub const CAPTURE_BLOCK: Limit = limit(16 * MIB, "in one record of a capture file");
pub const INTERFACES: Limit = limit(65_536, "interfaces in one pcapng section");

/// How many files that overlap in time are open together. Most systems allow a process 1,024.
pub const MERGED_FILES: usize = 256;
/// How many packets after a jump in time are looked at, to see whether the time goes back again.
pub const CLOCK_LOOKAHEAD: usize = 16;

// Packets and TCP

/// How many of the latest packets are remembered, to recognise their copies. A copy comes within
/// microseconds.
pub const RECENT_PACKETS: usize = 1024;
/// How many address translations (NAT) are remembered: two for each connection. At the cap, the
/// half that has been unused for longest is forgotten.
pub const TRANSLATIONS: usize = 2 * FLOWS.max;
/// The largest hole that a reset's sequence number is believed to show. Middleboxes send resets
/// with any numbers.
pub const HOLE_BEFORE_A_RESET: i64 = 8 * MIB as i64;

/// Headers around one TCP segment. A tunnel adds up to five, and a mirrored overlay network has
/// three tunnels.
pub const LAYERS: usize = 40;
/// Fragments of one IP datagram. The largest makes 128 on the smallest MTU that IPv4 hosts must
/// accept.
pub const FRAGMENTS: usize = 1024;
pub const FRAGMENTED_DATAGRAMS: Limit = limit(512, "IP datagrams waiting for fragments");
/// How far ahead to look for a segment that was captured after its acknowledgement. Such packets
/// are microseconds apart.
pub const LOOKAHEAD_PACKETS: usize = 1024;
pub const LOOKAHEAD_BYTES: usize = 8 * MIB;
/// Linux's largest default receive window is 6 MiB, and a sender cannot run further ahead than
/// that.
pub const BEHIND_A_HOLE: Limit = limit(32 * MIB, "waiting behind one hole in a TCP stream");
/// The busiest brokers hold about 100,000 connections.
pub const FLOWS: Limit = limit(131_072, "TCP connections followed at once");
/// A live capture or a pipe may run for days on a broker's host, whose memory is not ours to fill.
pub const FLOWS_OF_A_RUNNING_CAPTURE: Limit = limit(50_000, FLOWS.what);
/// A broker's connection can be silent for days and still be open. But a capture can also miss its
/// end, so only this many of the silent ones are remembered.
pub const SILENT_FLOWS: Limit = limit(16_384, "connections that are silent for over 30 minutes");

// TLS

/// A TLS session has up to four secrets that we use, and each takes about 130 bytes.
pub const TLS_SECRETS: Limit = limit(900_000, "TLS secrets");
/// This leaves room for [`TLS_SECRETS`] lines.
pub const KEY_LOG: Limit = limit(256 * MIB, "in a key log");
/// How many ticks of a running capture a connection waits for its secret, which makes 10 s. A client
/// logs a secret just after it has used it, and the log may still have to travel from its host.
pub const TICKS_FOR_A_SECRET: u32 = 250;
/// One busy connection whose secret never comes must leave room for the others.
pub const AWAITING_ONE_SECRET: Limit =
    limit(16 * MIB, "of one TLS connection waiting for its secret");
pub const AWAITING_SECRETS: Limit = limit(64 * MIB, "of TLS connections waiting for their secrets");
/// How many bytes are decrypted on trial to find a record's number after a hole. It is enough for
/// 4,000 full records, or 200,000 small ones.
pub const TLS_SEARCH: u64 = 64 * MIB as u64;
/// How many records in a row may fail to decrypt. A TLS 1.3 handshake, whose key may be missing,
/// has about five.
pub const TLS_FAILURES: usize = 16;

// Recognising a protocol, and finding the next frame

/// How many bytes are kept to recognise a protocol. No greeting or frame that shows one is longer.
pub const KEPT_FOR_RECOGNITION: usize = 2 * MIB;
/// How much of a broker's stream is kept before its first recognised frame, so that a decoder can
/// salvage the messages in it. A MetaQ value has 1 MiB at most by default.
pub const KEPT_FOR_SALVAGE: usize = MIB + MIB / 4;

/// How far into a connection of plain HTTP, on either side, a request for WebSocket is looked for.
pub const AHEAD_OF_AN_UPGRADE: u64 = 64 * 1024;
/// How many times a layer is tried on a stream that was joined in its middle. A real one needs one
/// try.
pub const LAYER_TRIALS: usize = 16;

// Decoding

/// RabbitMQ allowed bodies of 128 MiB by default until 4.0, and ActiveMQ allows frames of 100 MiB.
pub const BODY: Limit = limit(144 * MIB, "in one message body");
/// OpenWire and MetaQ put a whole body in one frame.
pub const FRAME: Limit = limit(BODY.max + MIB, "in one frame");
/// Room for the largest body, and as much again for all other connections.
pub const BUFFERED: Limit = limit(
    320 * MIB,
    "of unfinished frames, bodies and TCP segments in all",
);
/// Room for the largest body in each direction. One connection must not starve the others.
pub const BUFFERED_BY_ONE: Limit = limit(
    2 * BODY.max,
    "of unfinished frames and bodies on one connection",
);
/// A frame with this many holes is not worth waiting for.
pub const HOLES_IN_A_FRAME: usize = 65_536;
/// Real tables nest three or four deep. With the record around them, jq 1.6 reads no more than 128.
pub const NESTING: Limit = limit(100, "levels of nesting");
/// One connection can open 65,535 channels.
pub const CHANNELS: Limit = limit(131_072, "channels, sessions and links in all");
/// This much is kept from the end of a damaged frame, where OpenWire has a message's properties.
pub const DAMAGED_END: usize = 64 * 1024;

// Saving

/// How many bytes of packets are held back until the frames in them have been read. It is twice
/// what can wait behind a hole.
pub const HELD_FOR_EXPORT: usize = 2 * BEHIND_A_HOLE.max;
/// This replaces [`HELD_FOR_EXPORT`] for a file, where a packet can be written early, and rewritten
/// once its frames have been read.
pub const HELD_FOR_A_FILE: usize = 4 * MIB;
/// How many bytes of packets may have been written before their frames were read. It is as much as
/// the decoders can hold unread.
pub const AWAITING_REWRITE: usize = BUFFERED.max;
/// How far back in a stream a retransmission is still saved, in bytes and in masked ranges. No
/// sender's window is larger.
pub const CLEARED_BYTES: u64 = 8 * MIB as u64;
pub const CLEARED_RANGES: usize = 256;
/// A message's properties are searched for credentials across this many frames. Real ones take one
/// or two.
pub const SECTION_FRAMES: usize = 256;
/// While a capture is saved, this much output may wait for a slow reader. A terminal that shows
/// more is far out of date.
pub const TERMINAL_BACKLOG: usize = MIB;
pub const PIPE_BACKLOG: usize = 32 * MIB;
/// Each selected connection takes about 10 bytes.
pub const CHOSEN: Limit = limit(10_000_000, "connections selected for -w");

// Bodies

pub const INFLATED: Limit = limit(BODY.max, "in one decompressed body");
/// A decoded value takes about 100 bytes, so this bounds what one small body can expand to.
pub const VALUES: Limit = limit(1_000_000, "values in one decoded body or table");
/// The length of the name for a map's key that is not a string. The name is the key's JSON, which
/// doubles in length at each level of keys within keys, as its quotes are escaped again.
pub const KEY: usize = 4096;
/// A Java stream names a class and its fields once, and we show them with every object.
pub const JAVA_OUTPUT: Limit = limit(BODY.max, "of output from one serialized Java object");
/// 718 bytes of shared references can describe 2^30 values. Once the output is this large, in all
/// or for each byte of the stream, an object that has been shown is only referred to.
pub const SHARED_REPEATS: usize = 16 * MIB;
pub const SHARED_REPEATS_PER_BYTE: usize = 256;
/// The bytes of a Java number that is written in decimal, which takes quadratic time. This many
/// hold an RSA-4096 modulus.
pub const JAVA_NUMBER: usize = 512;

// Selection

/// A filter remembers one bit for each message, which makes 16 MiB. The analysis stops waiting for
/// a message long before.
pub const SELECTED_MESSAGES: Limit = limit(
    128_000_000,
    "messages between a publish and its last record",
);
/// `--conn NAME` keeps a handshake until the name comes, which takes one round trip and about
/// 1 KiB. These cap the connections that wait, and the bytes and the commands of each.
pub const UNNAMED_CONNECTIONS: usize = 1024;
pub const UNNAMED_BYTES: usize = 8192;
pub const UNNAMED_COMMANDS: u64 = 16;

// Analysis

/// A consumer with no prefetch limit can be handed a whole backlog.
pub const OUTSTANDING: Limit = limit(1_000_000, "unsettled messages in all");
/// Unsettled messages on one channel, where it is not known that any settlement will be seen.
pub const OUTSTANDING_IN_DOUBT: usize = 16_384;
/// Settlements on one AMQP 1.0 session that wait for the broker to accept them, which takes one
/// round trip. Older ones count as accepted.
pub const PROPOSALS: usize = 4096;
pub const CONSUMERS: Limit = limit(262_144, "consumers in all");
/// Most clients wait for each reply. A MetaQ producer that pipelines its puts has some thousands
/// waiting.
pub const REQUESTS: Limit = limit(65_536, "unanswered requests on one connection");
/// Publishes that wait for their first delivery, and requeued messages that wait for their next.
pub const PUBLISHES_WAITING: usize = 262_144;
/// The latest publishes are kept even when delivered, for the further copies of a fan-out.
pub const PUBLISHES_KEPT: usize = 32_768;
/// How many publishes that cannot be told apart are searched for one that a queue still has.
pub const TWINS_SEARCHED: usize = 256;
/// How many such publishes are compared with a delivery for the same route and size.
pub const TWINS_COMPARED: usize = 16;
/// A delivery whose virtual host was not captured is looked for in this many of those that were.
pub const VHOSTS_SEARCHED: usize = 1024;
/// RPC calls that wait for their replies.
pub const RPC_CALLS: usize = 65_536;
/// A running capture announces unanswered calls from among this many of the oldest. The final
/// findings cover all.
pub const CALLS_REVIEWED: usize = 64;
/// How many waiting requests are searched for the one that an error blames, or for those of a
/// channel that closes.
pub const REQUESTS_SEARCHED: usize = 256;
/// The channels that are searched for a tag which was acked on the wrong one. RabbitMQ allows 2,047
/// by default.
pub const CHANNELS_SEARCHED: usize = 2048;
/// A channel's latest settlements are remembered, to name the first of two acks.
pub const SETTLEMENTS_KEPT: usize = 64;
/// Every channel can remember [`FEWEST_SETTLEMENTS_KEPT`] settlements. This caps the further room
/// of all channels together.
pub const SETTLEMENTS_IN_ALL: Limit = limit(32_768, "remembered settlements in all");
pub const FEWEST_SETTLEMENTS_KEPT: usize = 4;
/// How many of a channel's consumers count as active when it settles a delivery that was not
/// captured.
pub const CONSUMERS_SEARCHED: usize = 64;
/// Deliveries can cross a cancel, so a cancelled consumer stays until its channel has this many.
pub const CANCELLED_KEPT: usize = 64;
/// How many of a connection's first commands and messages are compared with other connections', to
/// find the two legs of a proxy.
pub const LEG_EVENTS: usize = 64;
/// How many hashes of the latest commands are kept to find a proxy's legs. One leg is ahead of the
/// other by a socket buffer at most.
pub const LEG_DIGESTS: usize = 65_536;
/// How many connections are remembered for each hash. Clients that start together send the same
/// commands.
pub const LEG_SIGHTINGS: usize = 32;
/// Hosts that are watched for churn, and reply addresses that are remembered.
pub const ADDRESSES: usize = 65_536;
/// How many routes, queues, brokers, clients and attempts to connect are each watched at once. A
/// route takes about 1 KiB.
pub const WATCHED: usize = 4096;
/// A lost connection is compared with this many others that the same broker has lost.
pub const LOSSES_COMPARED: usize = 256;
/// How many past outages of brokers are remembered.
pub const OUTAGES_KEPT: usize = 256;
/// How many lost connections are kept until later packets show why they ended. Each takes about
/// 2 KiB, which is less than it took while it was open.
pub const LOST_CONNECTIONS: usize = 32_768;
/// The links and sessions of one connection whose lack of credit is timed.
pub const HOLDS: usize = 1024;

/// Findings of one code on one connection. Further causes are counted together.
pub const CAUSES_OF_A_FINDING: usize = 16;
/// What is kept of a connection's client or server properties. Real ones take 600 bytes.
pub const PEER_PROPERTIES: usize = 16_384;
/// What is kept of a name or a broker's message. AMQP 0-9-1 allows 255 bytes.
pub const NAME: usize = 1024;

// Text views

/// The channels that the report's timeline follows at once, with up to 48 steps each.
pub const REPORT_CHANNELS: usize = 1024;
/// A longer table is drawn as several, since comfy-table holds every cell until it draws.
pub const TABLE_ROWS: usize = 500;
/// With `--full`, a larger body is streamed under its table.
pub const BODY_IN_A_CELL: usize = 64 * 1024;
/// The report shows the start of a larger body as it is, without decoding it.
pub const SAMPLE_DECODED: usize = MIB;

// Statistics, topology and journeys

/// How many exchanges, routes, queues or consumers are counted at once, in about 1 KiB each. One
/// with more than a 4,096th of all messages is sure to be among them.
pub const RANKED: usize = 8192;
/// How many values `--group-by` counts each on its own, in up to 100 KiB each.
pub const GROUPED_VALUES: usize = 1000;
/// How many messages `--group-by` remembers until they are settled, in about 32 bytes each.
pub const GROUPED_UNSETTLED: usize = 500_000;
/// Publishes whose wait for a delivery the statistics follow.
pub const UNDELIVERED: usize = PUBLISHES_WAITING;
/// Room for about 25,000 queues with a binding each.
pub const TOPOLOGY: Limit = limit(64 * MIB, "of exchanges, queues and bindings");
/// How many exchanges, and how many topic patterns between an exchange and one destination, are tried
/// to find a delivery's route.
pub const ROUTES_TRIED: usize = 64;
/// Publishes and steps whose journeys can still grow, in about 250 bytes each. Older ones go to a
/// temporary file.
pub const JOURNEY_LINES: usize = 100_000;
/// Ended RPC calls that are held back, to be listed in the order of their requests.
pub const CALLS_SORTED: usize = 16_384;

// The TUI

/// How much the TUI keeps. Beyond either cap, the oldest rows are forgotten. A row takes about 160
/// bytes of memory.
#[derive(Clone, Copy)]
pub struct HistoryLimit {
    pub rows: usize,
    /// The size of the temporary file.
    pub bytes: u64,
}

/// This is enough for a capture of 5 GB.
pub const HISTORY_OF_A_FILE: HistoryLimit = HistoryLimit {
    rows: 20_000_000,
    bytes: 32 << 30,
};
/// A running capture may go on for days on a broker's host, whose memory and disk are not ours to
/// fill.
pub const HISTORY_OF_A_RUNNING_CAPTURE: HistoryLimit = HistoryLimit {
    rows: 500_000,
    bytes: 1 << 30,
};
/// Requests that wait to be linked with their replies.
pub const BROWSED_REQUESTS: usize = 65_536;
/// The connections that the TUI's tabs show of each kind: open or ended, with findings or without.
/// A tab must be drawn between two key presses.
pub const BROWSED_CONNECTIONS: usize = 200;
/// The heartbeat gaps that a tab shows of one connection, and likewise its findings.
pub const BROWSED_ROWS_OF_A_CONNECTION: usize = 100;
/// The detail pane is laid out anew for every key press, so it shows only this many of a row's
/// items, of its links to other rows, and of the bytes of each value and of the body.
pub const DETAIL_ITEMS: usize = 4000;
pub const DETAIL_LINKS: usize = 200;
pub const DETAIL_VALUE: usize = 2048;
pub const DETAIL_BODY: usize = 64 * 1024;
