//! Encodes MQTT packets, and scripts conversations of them.

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Flag, Side};

pub const PORT: u16 = 1883;

pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;
pub const PINGREQ: &[u8] = b"\xc0\0";
pub const PINGRESP: &[u8] = b"\xd0\0";
pub const DISCONNECT: &[u8] = b"\xe0\0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V3,
    V5,
}

impl Version {
    /// A block of properties, which only MQTT 5 has.
    pub fn block(self, properties: &[u8]) -> Vec<u8> {
        match self {
            Version::V3 => Vec::new(),
            Version::V5 => with_length(properties),
        }
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    let mut length = bytes.len();
    while length > 0x7f {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    encoded.push(length as u8);
    encoded.extend(bytes);
    encoded
}

pub fn packet(first_byte: u8, fields: &[&[u8]]) -> Vec<u8> {
    [vec![first_byte], with_length(&fields.concat())].concat()
}

pub fn string(text: impl AsRef<[u8]>) -> Vec<u8> {
    let text = text.as_ref();
    [&(text.len() as u16).to_be_bytes(), text].concat()
}

pub fn ack(first_byte: u8, id: u16) -> Vec<u8> {
    packet(first_byte, &[&id.to_be_bytes()])
}

pub fn user_property(name: &str, value: &str) -> Vec<u8> {
    [vec![0x26], string(name), string(value)].concat()
}

#[derive(Clone, Copy)]
pub struct Connect<'a> {
    pub client_id: &'a str,
    pub keep_alive: u16,
    pub is_persistent: bool,
    pub user: &'a str,
    pub password: &'a str,
    /// The will's payload.
    pub will: Option<&'a str>,
    pub properties: &'a [u8],
}

impl<'a> Connect<'a> {
    pub fn of(client_id: &'a str) -> Self {
        Connect {
            client_id,
            keep_alive: 60,
            is_persistent: false,
            user: "app",
            password: "pw",
            will: None,
            properties: &[],
        }
    }

    pub fn encode(self, version: Version) -> Vec<u8> {
        let level = if version == Version::V5 { 5 } else { 4 };
        let flags = 0xc0 | u8::from(!self.is_persistent) << 1 | u8::from(self.will.is_some()) << 2;
        let will = |payload| [version.block(&[]), string("status"), string(payload)].concat();
        let fields: &[&[u8]] = &[
            &string("MQTT"),
            &[level, flags],
            &self.keep_alive.to_be_bytes(),
            &version.block(self.properties),
            &string(self.client_id),
            &self.will.map(will).unwrap_or_default(),
            &string(self.user),
            &string(self.password),
        ];
        packet(0x10, fields)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Publish<'a> {
    pub topic: &'a str,
    pub qos: u8,
    pub id: u16,
    pub dup: bool,
    pub properties: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Publish<'a> {
    /// A message at QoS 1, or at QoS 0 if `id` is zero.
    pub fn new(topic: &'a str, id: u16, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Publish {
            topic,
            qos: u8::from(id > 0),
            id,
            payload: payload.as_ref(),
            ..Publish::default()
        }
    }

    pub fn with(self, properties: &'a [u8]) -> Self {
        Publish { properties, ..self }
    }

    pub fn encode(self, version: Version) -> Vec<u8> {
        let id = self.id.to_be_bytes();
        let fields: &[&[u8]] = &[
            &string(self.topic),
            if self.qos > 0 { &id } else { &[] },
            &version.block(self.properties),
            self.payload,
        ];
        packet(0x30 | u8::from(self.dup) << 3 | self.qos << 1, fields)
    }
}

/// A scripted conversation. Its methods act on the connection in `conn`.
pub struct Talk {
    pub capture: Capture,
    pub conn: Conn,
    pub version: Version,
}

impl Talk {
    /// A connection whose start the capture missed.
    pub fn joined(version: Version, port: u16) -> Talk {
        let mut capture = Capture::default();
        Talk {
            conn: capture.join(port),
            capture,
            version,
        }
    }

    /// A TCP connection on which nothing has been sent yet.
    pub fn connected(version: Version) -> Talk {
        let mut capture = Capture::default();
        Talk {
            conn: capture.connect(PORT),
            capture,
            version,
        }
    }

    pub fn logged_in(version: Version, connect: Connect<'_>) -> Talk {
        let mut talk = Talk::connected(version);
        talk.client(&connect.encode(version)).connack(false, 0);
        talk
    }

    /// Goes on with a new connection, and sends its CONNECT.
    pub fn connect(&mut self, connect: Connect<'_>) -> &mut Self {
        self.conn = self.capture.connect(PORT);
        self.client(&connect.encode(self.version))
    }

    pub fn on(&mut self, conn: Conn) -> &mut Self {
        self.conn = conn;
        self
    }

    pub fn send(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        self.capture.send(self.conn, from, bytes);
        self
    }

    pub fn client(&mut self, bytes: &[u8]) -> &mut Self {
        self.send(Client, bytes)
    }

    pub fn broker(&mut self, bytes: &[u8]) -> &mut Self {
        self.send(Broker, bytes)
    }

    pub fn connack(&mut self, session_present: bool, code: u8) -> &mut Self {
        let block = self.version.block(&[]);
        self.broker(&packet(0x20, &[&[session_present.into(), code], &block]))
    }

    pub fn subscribe(&mut self, filter: &str) -> &mut Self {
        self.subscribe_with(filter, &[], 1)
    }

    /// Subscribes, and has the broker answer with this code.
    pub fn subscribe_with(&mut self, filter: &str, properties: &[u8], code: u8) -> &mut Self {
        let block = self.version.block(properties);
        self.client(&packet(0x82, &[&[0, 1], &block, &string(filter), &[1]]));
        self.broker(&packet(0x90, &[&[0, 1], &self.version.block(&[]), &[code]]))
    }

    pub fn publish(&mut self, publish: Publish<'_>) -> &mut Self {
        self.client(&publish.encode(self.version))
    }

    pub fn deliver(&mut self, publish: Publish<'_>) -> &mut Self {
        self.broker(&publish.encode(self.version))
    }

    pub fn ping(&mut self) -> &mut Self {
        self.client(PINGREQ).broker(PINGRESP)
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.capture.wait(seconds);
        self
    }

    pub fn hang_up(&mut self, by: Side) -> &mut Self {
        let other = if by == Client { Broker } else { Client };
        self.capture.segment(self.conn, by, Flag::Fin, &[]);
        self.capture.segment(self.conn, other, Flag::Fin, &[]);
        self
    }

    pub fn close(&mut self) -> &mut Self {
        self.client(DISCONNECT).hang_up(Client)
    }

    pub fn records(&self) -> Vec<serde_json::Value> {
        self.capture.records()
    }
}
