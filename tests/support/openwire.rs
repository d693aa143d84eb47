//! Writes OpenWire conversations, field by field and apart from the decoder's tables.

use super::wire::{Capture, Conn, Side};

pub const PASSWORD: &str = "hunter2-s3cret";
pub const BLOB: u8 = 29;
pub const BLOB_URL: &str = "http://files/1";
const CONNECTION: &str = "ID:host-1:1";

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub version: i32,
    pub tight: bool,
    pub cache: bool,
}

pub const DEFAULT: Format = Format {
    version: 12,
    tight: true,
    cache: true,
};

#[derive(Clone, PartialEq)]
pub enum Id {
    Null,
    Queue(String),
    Topic(String),
    Connection,
    Consumer(i64),
    Producer,
    Transaction(i64),
    /// A branch of one global transaction.
    Xa(u8),
}

pub fn queue(name: &str) -> Id {
    Id::Queue(name.into())
}

#[derive(Clone)]
pub struct Message {
    pub code: u8,
    pub sequence: i64,
    pub destination: Id,
    pub content: Option<Vec<u8>>,
    pub properties: Vec<u8>,
    pub compressed: bool,
    pub redeliveries: i32,
    pub correlation_id: Option<&'static str>,
    pub reply_to: Id,
    pub original_destination: Id,
    /// It is an advisory of a login.
    pub tells_of_login: bool,
}

pub fn text_message(sequence: i64, text: &str) -> Message {
    Message {
        code: 28,
        sequence,
        destination: queue("orders"),
        content: Some([&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()),
        properties: map(&[("colour", b"\x09\0\x03red")]),
        compressed: false,
        redeliveries: 0,
        correlation_id: None,
        reply_to: Id::Null,
        original_destination: Id::Null,
        tells_of_login: false,
    }
}

/// Each value is given with its tag.
pub fn map(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let entry =
        |(name, value): &(&str, &[u8])| [&[0, name.len() as u8], name.as_bytes(), value].concat();
    (entries.len() as u32)
        .to_be_bytes()
        .into_iter()
        .chain(entries.iter().flat_map(entry))
        .collect()
}

/// One side's encoder.
pub struct Writer {
    format: Format,
    pub cache_size: usize,
    slots: Vec<Id>,
    stored: usize,
    bits: Vec<bool>,
    bytes: Vec<u8>,
}

impl Writer {
    fn new(format: Format) -> Self {
        Writer {
            format,
            cache_size: 1024,
            slots: Vec::new(),
            stored: 0,
            bits: Vec::new(),
            bytes: Vec::new(),
        }
    }

    fn frame(&mut self, code: u8, fields: impl FnOnce(&mut Self) -> &mut Self) -> Vec<u8> {
        fields(self);
        let mut frame = vec![code];
        if self.format.tight {
            frame.push(self.bits.len().div_ceil(8) as u8);
            frame.extend(
                self.bits
                    .chunks(8)
                    .map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))),
            );
        }
        frame.append(&mut self.bytes);
        self.bits.clear();
        [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        if self.format.tight {
            self.bits.push(flag)
        } else {
            self.bytes.push(flag.into())
        }
        self
    }

    /// Flags that are off, or fields that are null.
    pub fn none(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |writer, _| writer.flag(false))
    }

    pub fn int(&mut self, number: i32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn long(&mut self, number: i64) -> &mut Self {
        match number {
            _ if !self.format.tight => self.raw(&number.to_be_bytes()),
            0 => self.none(2),
            1..0x1_0000 => self
                .flag(false)
                .flag(true)
                .raw(&(number as u16).to_be_bytes()),
            _ => self.flag(true).flag(true).raw(&number.to_be_bytes()),
        }
    }

    pub fn string<'a>(&mut self, text: impl Into<Option<&'a str>>) -> &mut Self {
        let Some(text) = text.into() else {
            return self.none(1);
        };
        self.flag(true).bits.push(text.is_ascii());
        self.raw(&(text.len() as u16).to_be_bytes())
            .raw(text.as_bytes())
    }

    fn bytes(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        let Some(bytes) = bytes else {
            return self.none(1);
        };
        self.flag(true).int(bytes.len() as i32).raw(bytes)
    }

    fn since(&mut self, version: i32, fields: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.format.version >= version {
            fields(self)
        } else {
            self
        }
    }

    pub fn nested(&mut self, id: &Id) -> &mut Self {
        self.flag(*id != Id::Null);
        match id {
            Id::Null => self,
            Id::Queue(name) => self.raw(&[100]).string(name.as_str()),
            Id::Topic(name) => self.raw(&[101]).string(name.as_str()),
            Id::Transaction(number) => self.raw(&[111]).long(*number).cached(&Id::Connection),
            Id::Xa(branch) => self
                .raw(&[112])
                .int(4660)
                .bytes(Some(b"\x0a\xff"))
                .bytes(Some(&[*branch])),
            Id::Connection => self.raw(&[120]).string(CONNECTION),
            Id::Consumer(number) => self.raw(&[122]).string(CONNECTION).long(1).long(*number),
            Id::Producer => self.raw(&[123]).string(CONNECTION).long(3).long(2),
        }
    }

    pub fn cached(&mut self, id: &Id) -> &mut Self {
        if !self.format.cache {
            return self.nested(id);
        }
        if let Some(slot) = self.slots.iter().position(|known| known == id) {
            return self.flag(false).raw(&(slot as u16).to_be_bytes());
        }
        let slot = self.stored % self.cache_size;
        self.stored += 1;
        self.slots
            .splice(slot..self.slots.len().min(slot + 1), [id.clone()]);
        self.flag(true).raw(&(slot as u16).to_be_bytes()).nested(id)
    }

    pub fn throwable(&mut self, class: &str, message: &str) -> &mut Self {
        self.flag(true).string(class).string(message).raw(&[0, 1]);
        self.string("Broker")
            .string("send")
            .string("Broker.java")
            .int(42)
            .none(1)
    }

    fn message_id(&mut self, sequence: i64) -> &mut Self {
        self.flag(true).raw(&[110]).since(10, |it| it.none(1));
        self.cached(&Id::Producer)
            .long(sequence)
            .long(sequence + 500)
    }

    fn login(&mut self) -> &mut Self {
        self.cached(&Id::Connection)
            .string("billing")
            .string(PASSWORD)
            .string("app")
            .none(3);
        self.since(2, |it| it.none(1))
            .since(6, |it| it.none(2))
            .since(8, |it| it.none(1))
    }

    fn message(&mut self, message: &Message) -> &mut Self {
        self.cached(&Id::Producer)
            .cached(&message.destination)
            .cached(&Id::Null);
        self.cached(&message.original_destination)
            .message_id(message.sequence)
            .cached(&Id::Null);
        self.none(1)
            .int(0)
            .string(message.correlation_id)
            .flag(true)
            .long(0)
            .raw(&[4])
            .nested(&message.reply_to);
        self.long(1_700_000_000_000)
            .none(1)
            .bytes(message.content.as_deref())
            .bytes(Some(&message.properties));
        self.flag(message.tells_of_login);
        if message.tells_of_login {
            self.raw(&[3]).int(1).flag(true).login();
        }
        self.cached(&Id::Null)
            .flag(message.compressed)
            .int(message.redeliveries)
            .none(1)
            .long(0)
            .none(2);
        self.since(2, |it| it.none(1))
            .since(3, |it| it.none(1).long(0).long(0))
            .since(10, |it| it.none(1));
        if message.code == BLOB {
            self.string(BLOB_URL).string("image/png").flag(true)
        } else {
            self
        }
    }
}

/// One connection, in a capture of its own.
pub struct Talk {
    pub capture: Capture,
    pub conn: Conn,
    pub writers: [Writer; 2],
    /// Frames are sent in segments of this size.
    pub segment_size: usize,
    last_command: i32,
}

impl Talk {
    pub fn open(format: Format) -> Talk {
        Talk::offering(format, &[("MaxInactivityDuration", 0x100_0000)])
    }

    /// The broker offers the defaults, and the client this format.
    pub fn offering(format: Format, numbers: &[(&str, i64)]) -> Talk {
        let mut capture = Capture::default();
        let conn = capture.connect(4000);
        let writers = [Writer::new(format), Writer::new(format)];
        let mut talk = Talk {
            capture,
            conn,
            writers,
            segment_size: 60_000,
            last_command: 0,
        };
        for (
            side,
            Format {
                version,
                tight,
                cache,
            },
        ) in [(Side::Broker, DEFAULT), (Side::Client, format)]
        {
            let flags = [
                ("TightEncodingEnabled", tight),
                ("CacheEnabled", cache),
                ("StackTraceEnabled", true),
            ];
            let options: Vec<_> = (flags
                .iter()
                .map(|&(name, flag)| (name, vec![1, flag.into()])))
            .chain(
                numbers
                    .iter()
                    .map(|&(name, number)| (name, [&[6], &number.to_be_bytes()[..]].concat())),
            )
            .collect();
            let options = map(&options
                .iter()
                .map(|(name, value)| (*name, &value[..]))
                .collect::<Vec<_>>());
            let mut loose = Writer::new(Format {
                tight: false,
                ..format
            });
            talk.send(
                side,
                &loose.frame(1, |it| {
                    it.raw(b"ActiveMQ").int(version).bytes(Some(&options))
                }),
            );
        }
        talk
    }

    pub fn logged_in(format: Format) -> Talk {
        let mut talk = Talk::open(format);
        talk.login();
        talk.respond();
        talk
    }

    pub fn send(&mut self, from: Side, bytes: &[u8]) {
        bytes
            .chunks(self.segment_size)
            .for_each(|part| self.capture.send(self.conn, from, part));
    }

    pub fn client(
        &mut self,
        code: u8,
        asks: bool,
        fields: impl FnOnce(&mut Writer) -> &mut Writer,
    ) {
        self.last_command += 1;
        let frame = self.writers[0].frame(code, |it| fields(it.int(self.last_command).flag(asks)));
        self.send(Side::Client, &frame);
    }

    pub fn broker(&mut self, code: u8, fields: impl FnOnce(&mut Writer) -> &mut Writer) {
        let frame = self.writers[1].frame(code, |it| fields(it.int(0).flag(false)));
        self.send(Side::Broker, &frame);
    }

    /// Answers the latest command.
    pub fn respond(&mut self) {
        let request = self.last_command;
        self.broker(30, |it| it.int(request));
    }

    pub fn refuse(&mut self, class: &str, message: &str) {
        let request = self.last_command;
        self.broker(31, |it| it.int(request).throwable(class, message));
    }

    pub fn login(&mut self) {
        self.client(3, true, Writer::login);
    }

    pub fn keep_alive(&mut self, from: Side) {
        let frame = self.writers[from as usize].frame(10, |it| it.int(0).flag(false));
        self.send(from, &frame);
    }

    pub fn subscribe(&mut self, consumer: i64, destination: &Id, prefetch: i32, optimised: bool) {
        self.client(5, true, |it| {
            it.cached(&Id::Consumer(consumer))
                .none(1)
                .cached(destination)
                .int(prefetch)
                .int(0)
                .none(2);
            it.since(10, |it| it.none(1))
                .none(4)
                .raw(&[0])
                .none(3)
                .flag(optimised)
                .none(1);
            it.since(4, |it| it.none(1))
        });
        self.respond();
    }

    pub fn publish(&mut self, message: &Message, asks: bool) {
        self.client(message.code, asks, |it| it.message(message));
    }

    pub fn dispatch(&mut self, consumer: i64, message: &Message) {
        self.broker(21, |it| {
            it.cached(&Id::Consumer(consumer))
                .cached(&message.destination);
            it.flag(true).raw(&[message.code]).bits.push(false);
            it.int(0)
                .flag(false)
                .message(message)
                .int(message.redeliveries)
        });
    }

    pub fn ack(&mut self, consumer: i64, kind: u8, [first, last]: [i64; 2], transaction: &Id) {
        self.client(22, false, |it| {
            it.cached(&queue("orders"))
                .cached(transaction)
                .cached(&Id::Consumer(consumer))
                .raw(&[kind]);
            it.message_id(first)
                .message_id(last)
                .int((last - first + 1) as i32)
                .since(7, |it| it.none(1))
        });
    }

    pub fn transaction(&mut self, id: &Id, step: u8) {
        self.client(7, false, |it| {
            it.cached(&Id::Connection).cached(id).raw(&[step])
        });
    }

    pub fn remove(&mut self, id: &Id) {
        self.client(12, false, |it| it.cached(id).since(5, |it| it.long(0)));
    }

    pub fn close(&mut self) {
        self.remove(&Id::Connection);
        self.client(11, false, |it| it);
    }

    /// Leaves what `script` sends out of the capture.
    pub fn unseen(&mut self, script: impl FnOnce(&mut Talk)) {
        let before = self.capture.segments.len();
        script(self);
        self.capture.segments.truncate(before);
    }
}
