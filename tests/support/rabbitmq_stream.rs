//! Encodes RabbitMQ's stream protocol, and scripts its conversations.

use std::io::Write;

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Side};

pub type Bytes = Vec<u8>;

pub const DECLARE_PUBLISHER: u16 = 1;
pub const PUBLISH: u16 = 2;
pub const PUBLISH_ERROR: u16 = 4;
pub const DELETE_PUBLISHER: u16 = 6;
pub const SUBSCRIBE: u16 = 7;
pub const CREDIT: u16 = 9;
pub const QUERY_OFFSET: u16 = 11;
pub const UNSUBSCRIBE: u16 = 12;
pub const CREATE: u16 = 13;
pub const METADATA_UPDATE: u16 = 16;
pub const PEER_PROPERTIES: u16 = 17;
pub const SASL_AUTHENTICATE: u16 = 19;
pub const TUNE: u16 = 20;
pub const OPEN: u16 = 21;
pub const CLOSE: u16 = 22;
pub const HEARTBEAT: u16 = 23;
pub const CONSUMER_UPDATE: u16 = 26;
pub const CREATE_SUPER_STREAM: u16 = 29;
pub const RESPONSE: u16 = 0x8000;

pub const OK: u16 = 1;

pub const UNCOMPRESSED: u8 = 0;
pub const GZIP: u8 = 1;
pub const SNAPPY: u8 = 2;
pub const LZ4: u8 = 3;
pub const ZSTD: u8 = 4;

pub fn short(number: u16) -> Bytes {
    number.to_be_bytes().into()
}

pub fn int(number: usize) -> Bytes {
    (number as u32).to_be_bytes().into()
}

pub fn long(number: u64) -> Bytes {
    number.to_be_bytes().into()
}

pub fn name(text: &str) -> Bytes {
    [&short(text.len() as u16), text.as_bytes()].concat()
}

pub fn counted(items: impl IntoIterator<Item = Bytes>) -> Bytes {
    let items: Vec<_> = items.into_iter().collect();
    [int(items.len()), items.concat()].concat()
}

pub fn properties(entries: &[(&str, &str)]) -> Bytes {
    counted(
        entries
            .iter()
            .map(|(key, value)| [name(key), name(value)].concat()),
    )
}

pub fn versioned(key: u16, version: u16, fields: &[Bytes]) -> Bytes {
    entry(&[short(key), short(version), fields.concat()].concat())
}

pub fn frame(key: u16, fields: &[Bytes]) -> Bytes {
    versioned(key, 1, fields)
}

/// An entry with one message, which is just the bytes behind their length.
pub fn entry(message: &[u8]) -> Bytes {
    [&int(message.len()), message].concat()
}

/// A sub-entry in the framed formats that the clients write.
pub fn sub_entry(compression: u8, messages: &[Bytes]) -> Bytes {
    let plain: Bytes = messages.iter().flat_map(|message| entry(message)).collect();
    let data = match compression {
        GZIP => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&plain).unwrap();
            encoder.finish().unwrap()
        }
        SNAPPY => {
            let mut encoder = snap::write::FrameEncoder::new(Vec::new());
            encoder.write_all(&plain).unwrap();
            encoder.into_inner().unwrap()
        }
        LZ4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(&plain).unwrap();
            encoder.finish().unwrap()
        }
        ZSTD => zstd::encode_all(&plain[..], 3).unwrap(),
        _ => plain.clone(),
    };
    let kind = vec![0x80 | compression << 4];
    [
        kind,
        short(messages.len() as u16),
        int(plain.len()),
        entry(&data),
    ]
    .concat()
}

/// A publish of publisher 0, whose entries have consecutive ids.
pub fn publish(first_id: u64, entries: &[Bytes]) -> Bytes {
    let numbered = (first_id..).zip(entries);
    let numbered = numbered.map(|(id, entry)| [&long(id), &entry[..]].concat());
    frame(PUBLISH, &[vec![0], counted(numbered)])
}

pub fn confirm(ids: impl IntoIterator<Item = u64>) -> Bytes {
    frame(3, &[vec![0], counted(ids.into_iter().map(long))])
}

/// A deliver to subscription 0. With the stream's `committed` chunk, it has version 2.
pub fn deliver(first_offset: u64, committed: Option<u64>, entries: &[Bytes]) -> Bytes {
    let count = |entry: &Bytes| match entry[..] {
        [0x80..=0xff, high, low, ..] => u16::from_be_bytes([high, low]).into(),
        _ => 1,
    };
    let data = entries.concat();
    let chunk = [
        vec![0x50, 0],
        short(entries.len() as u16),
        int(entries.iter().map(count).sum::<usize>()),
        long(1_700_000_000_000),
        long(1),
        long(first_offset),
        int(crc32fast::hash(&data) as usize),
        int(data.len()),
        long(0),
        data,
    ]
    .concat();
    match committed {
        Some(committed) => versioned(8, 2, &[vec![0], long(committed), chunk]),
        None => frame(8, &[vec![0], chunk]),
    }
}

pub fn credit(chunks: u16) -> Bytes {
    frame(CREDIT, &[vec![0], short(chunks)])
}

pub struct Talk {
    pub capture: Capture,
    pub conn: Conn,
    correlation_id: usize,
}

impl Talk {
    /// A connection that was open before the capture, on a port that says nothing.
    pub fn joined() -> Talk {
        let mut capture = Capture::default();
        Talk {
            conn: capture.join(7001),
            capture,
            correlation_id: 100,
        }
    }

    /// A connection on which the client has yet to log in.
    pub fn greeted() -> Talk {
        let mut capture = Capture::default();
        let mut talk = Talk {
            conn: capture.connect(5552),
            capture,
            correlation_id: 0,
        };
        talk.ask(
            PEER_PROPERTIES,
            &[properties(&[("connection_name", "worker")])],
        );
        talk.answer(
            PEER_PROPERTIES,
            OK,
            &[properties(&[("product", "RabbitMQ")])],
        );
        talk
    }

    pub fn opened() -> Talk {
        let mut talk = Talk::greeted();
        talk.login("password", OK)
            .tune()
            .call(OPEN, &[name("/")], OK);
        talk
    }

    pub fn send(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        self.capture.send(self.conn, from, bytes);
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.capture.wait(seconds);
        self
    }

    pub fn ask(&mut self, key: u16, fields: &[Bytes]) -> &mut Self {
        self.correlation_id += 1;
        self.send(
            Client,
            &frame(key, &[int(self.correlation_id), fields.concat()]),
        )
    }

    /// Answers the latest request.
    pub fn answer(&mut self, key: u16, code: u16, fields: &[Bytes]) -> &mut Self {
        let fields = [int(self.correlation_id), short(code), fields.concat()];
        self.send(Broker, &frame(RESPONSE | key, &fields))
    }

    pub fn call(&mut self, key: u16, fields: &[Bytes], code: u16) -> &mut Self {
        self.ask(key, fields).answer(key, code, &[])
    }

    pub fn login(&mut self, password: &str, code: u16) -> &mut Self {
        let data = entry(format!("\0app\0{password}").as_bytes());
        self.call(SASL_AUTHENTICATE, &[name("PLAIN"), data], code)
    }

    pub fn tune(&mut self) -> &mut Self {
        let values = [int(1 << 20), int(60)];
        self.send(Broker, &frame(TUNE, &values));
        self.send(Client, &frame(RESPONSE | TUNE, &values))
    }

    /// Declares publisher 0.
    pub fn publisher(&mut self, stream: &str) -> &mut Self {
        self.call(DECLARE_PUBLISHER, &[vec![0], name(""), name(stream)], OK)
    }

    /// Starts subscription 0 at the stream's first offset.
    pub fn subscribe(&mut self, stream: &str, credit: u16, with: &[(&str, &str)]) -> &mut Self {
        let fields = [
            vec![0],
            name(stream),
            short(1),
            short(credit),
            properties(with),
        ];
        self.call(SUBSCRIBE, &fields, OK)
    }

    pub fn close(&mut self) -> &mut Self {
        self.call(CLOSE, &[short(OK), name("OK")], OK)
    }
}
