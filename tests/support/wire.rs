//! Builds captures of scripted TCP conversations.

use std::net::SocketAddrV4;

use etherparse::PacketBuilder;
use serde_json::Value;
use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Client,
    Broker,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Syn,
    Ack,
    Fin,
    Reset,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub micros: u64,
    pub source: SocketAddrV4,
    pub destination: SocketAddrV4,
    pub seq: u32,
    pub ack: Option<u32>,
    pub flag: Flag,
    pub window: u16,
    pub payload: Vec<u8>,
}

/// Segments can be dropped, split or reordered before the capture is written.
#[derive(Clone, Default)]
pub struct Capture {
    pub segments: Vec<Segment>,
    micros: u64,
    connections: Vec<[(SocketAddrV4, u32); 2]>,
}

#[derive(Clone, Copy)]
pub struct Conn(usize);

impl Capture {
    /// A connection whose start the capture missed.
    pub fn join(&mut self, port: u16) -> Conn {
        let number = self.connections.len() as u32;
        let client = SocketAddrV4::new(
            (0x0a01_0001 + number / 20_000).into(),
            40_000 + (number % 20_000) as u16,
        );
        // The client's sequence numbers wrap early on.
        self.connections.push([
            (client, u32::MAX - 200),
            (SocketAddrV4::new([10, 0, 0, 1].into(), port), 7000),
        ]);
        Conn(number as usize)
    }

    pub fn connect(&mut self, port: u16) -> Conn {
        let conn = self.join(port);
        self.segment(conn, Side::Client, Flag::Syn, &[]).ack = None;
        self.segment(conn, Side::Broker, Flag::Syn, &[]);
        self.segment(conn, Side::Client, Flag::Ack, &[]);
        conn
    }

    /// Sends the bytes, and has the other side acknowledge them.
    pub fn send(&mut self, conn: Conn, from: Side, bytes: &[u8]) {
        for payload in bytes.chunks(60_000) {
            self.segment(conn, from, Flag::Ack, payload);
        }
        self.segment(
            conn,
            if from == Side::Client {
                Side::Broker
            } else {
                Side::Client
            },
            Flag::Ack,
            &[],
        );
    }

    /// One segment, 10 µs after the last.
    pub fn segment(&mut self, conn: Conn, from: Side, flag: Flag, payload: &[u8]) -> &mut Segment {
        let ends = &mut self.connections[conn.0];
        let ((source, seq), (destination, ack)) = (ends[from as usize], ends[1 - from as usize]);
        ends[from as usize].1 = seq
            .wrapping_add(payload.len() as u32 + u32::from(matches!(flag, Flag::Syn | Flag::Fin)));
        self.micros += 10;
        let (micros, ack, payload) = (self.micros, Some(ack), payload.to_vec());
        self.segments.push_mut(Segment {
            micros,
            source,
            destination,
            seq,
            ack,
            flag,
            window: 512,
            payload,
        })
    }

    /// Sends a copy of an earlier segment now.
    pub fn repeat(&mut self, index: usize) {
        self.segments.push(Segment {
            micros: self.micros,
            ..self.segments[index].clone()
        });
    }

    pub fn wait(&mut self, seconds: f64) {
        self.micros += (seconds * 1e6) as u64;
    }

    pub fn pcap(&self) -> Vec<u8> {
        pcap(
            1,
            self.segments
                .iter()
                .map(|segment| (segment.micros, segment.ethernet())),
        )
    }

    pub fn file(&self) -> NamedTempFile {
        file(&self.pcap())
    }

    /// The records of all views.
    pub fn records(&self) -> Vec<Value> {
        super::json(&[self.file().path().to_str().unwrap(), "--show", "all"])
    }
}

impl Segment {
    pub fn ethernet(&self) -> Vec<u8> {
        let ip = PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(
            self.source.ip().octets(),
            self.destination.ip().octets(),
            64,
        );
        let tcp = ip.tcp(
            self.source.port(),
            self.destination.port(),
            self.seq,
            self.window,
        );
        let tcp = match self.flag {
            Flag::Syn => tcp.syn(),
            Flag::Fin => tcp.fin(),
            Flag::Reset => tcp.rst(),
            Flag::Ack => tcp,
        };
        let tcp = self.ack.into_iter().fold(tcp, |tcp, ack| tcp.ack(ack));
        let mut packet = Vec::new();
        tcp.write(&mut packet, &self.payload).unwrap();
        packet
    }
}

/// A pcap file of packets, each with its microseconds since the capture's start.
pub fn pcap(link_type: u32, packets: impl IntoIterator<Item = (u64, Vec<u8>)>) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 262_144, link_type]
        .map(u32::to_le_bytes)
        .concat();
    for (micros, packet) in packets {
        let (seconds, length) = (
            1_700_000_000 + (micros / 1_000_000) as u32,
            packet.len() as u32,
        );
        file.extend(
            [seconds, (micros % 1_000_000) as u32, length, length]
                .map(u32::to_le_bytes)
                .concat(),
        );
        file.extend(packet);
    }
    file
}

pub fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
