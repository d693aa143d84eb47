//! Encodes AMQP 1.0, and scripts its conversations.

use serde_json::Value;

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Side};

pub type Bytes = Vec<u8>;

pub const HEADER: &[u8] = b"AMQP\0\x01\0\0";
pub const SASL_HEADER: &[u8] = b"AMQP\x03\x01\0\0";

pub const OPEN: u8 = 0x10;
pub const BEGIN: u8 = 0x11;
pub const ATTACH: u8 = 0x12;
pub const FLOW: u8 = 0x13;
pub const TRANSFER: u8 = 0x14;
pub const DISPOSITION: u8 = 0x15;
pub const DETACH: u8 = 0x16;
pub const END: u8 = 0x17;
pub const CLOSE: u8 = 0x18;
pub const ACCEPTED: u8 = 0x24;
pub const REJECTED: u8 = 0x25;
pub const RELEASED: u8 = 0x26;
pub const MODIFIED: u8 = 0x27;
pub const ANNOTATIONS: u8 = 0x72;
pub const PROPERTIES: u8 = 0x73;
pub const DATA: u8 = 0x75;
pub const SEQUENCE: u8 = 0x76;
pub const VALUE: u8 = 0x77;

pub fn null() -> Bytes {
    vec![0x40]
}

pub fn flag(value: bool) -> Bytes {
    vec![if value { 0x41 } else { 0x42 }]
}

pub fn uint(value: u32) -> Bytes {
    [&[0x70][..], &value.to_be_bytes()].concat()
}

pub fn sized(code: u8, data: &[u8]) -> Bytes {
    [&[code][..], &(data.len() as u32).to_be_bytes(), data].concat()
}

pub fn binary(data: &[u8]) -> Bytes {
    sized(0xb0, data)
}

pub fn string(text: &str) -> Bytes {
    sized(0xb1, text.as_bytes())
}

pub fn symbol(text: &str) -> Bytes {
    sized(0xb3, text.as_bytes())
}

pub fn compound(code: u8, count: usize, elements: &[u8]) -> Bytes {
    sized(code, &[&(count as u32).to_be_bytes(), elements].concat())
}

pub fn list(elements: &[Bytes]) -> Bytes {
    compound(0xd0, elements.len(), &elements.concat())
}

pub fn map(entries: &[(&str, Bytes)]) -> Bytes {
    let encoded: Vec<_> = entries
        .iter()
        .flat_map(|(key, value)| [symbol(key), value.clone()])
        .collect();
    compound(0xd1, encoded.len(), &encoded.concat())
}

pub fn described(code: u8, value: Bytes) -> Bytes {
    [vec![0, 0x53, code], value].concat()
}

pub fn composite(code: u8, fields: &[Bytes]) -> Bytes {
    described(code, list(fields))
}

pub fn error(condition: &str, description: &str) -> Bytes {
    composite(0x1d, &[symbol(condition), string(description)])
}

pub fn frame(channel: u16, body: &[u8]) -> Bytes {
    [
        &(body.len() as u32 + 8).to_be_bytes()[..],
        &[2, 0],
        &channel.to_be_bytes(),
        body,
    ]
    .concat()
}

pub fn sasl(code: u8, fields: &[Bytes]) -> Bytes {
    let mut frame = frame(0, &composite(code, fields));
    frame[5] = 1;
    frame
}

/// A message with an id and a data section.
pub fn message(id: &str, body: &[u8]) -> Bytes {
    [
        composite(PROPERTIES, &[string(id)]),
        described(DATA, binary(body)),
    ]
    .concat()
}

pub fn terminus(code: u8, address: &str) -> Bytes {
    composite(code, &[string(address)])
}

/// A connection on which the two sides number their channels and handles differently.
pub struct Talk {
    pub capture: Capture,
    pub conn: Conn,
    /// The client's. The broker's handles are ten more than the client's.
    pub channel: u16,
    /// By how much the broker's channel is higher than the client's.
    pub broker_channel_offset: u16,
}

fn own(side: Side, number: u32) -> u32 {
    if side == Client { number } else { number + 10 }
}

impl Talk {
    pub fn connect() -> Talk {
        let mut capture = Capture::default();
        Talk {
            conn: capture.connect(5672),
            capture,
            channel: 0,
            broker_channel_offset: 10,
        }
    }

    /// The capture starts with the connection long open.
    pub fn joined() -> Talk {
        let mut capture = Capture::default();
        Talk {
            conn: capture.join(5672),
            capture,
            channel: 0,
            broker_channel_offset: 10,
        }
    }

    /// With one session, and no limits.
    pub fn begun() -> Talk {
        let mut talk = Talk::connect();
        talk.open(&[], &[]).begin();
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

    /// The capture misses what was sent last.
    pub fn lose(&mut self) -> &mut Self {
        self.capture
            .segments
            .remove(self.capture.segments.len() - 2);
        self
    }

    pub fn frame(&mut self, from: Side, body: &[u8]) -> &mut Self {
        let offset = if from == Client {
            0
        } else {
            self.broker_channel_offset
        };
        self.send(from, &frame(self.channel + offset, body))
    }

    pub fn say(&mut self, from: Side, code: u8, fields: &[Bytes]) -> &mut Self {
        self.frame(from, &composite(code, fields))
    }

    /// Each side's fields are those after the hostname.
    pub fn open(&mut self, client: &[Bytes], broker: &[Bytes]) -> &mut Self {
        for (side, name, fields) in [(Client, "app", client), (Broker, "broker", broker)] {
            let open = composite(OPEN, &[&[string(name), null()], fields].concat());
            self.send(side, &[HEADER, &frame(0, &open)].concat());
        }
        self
    }

    pub fn begin(&mut self) -> &mut Self {
        let remote = [&[0x60][..], &self.channel.to_be_bytes()].concat();
        self.say(Client, BEGIN, &[null(), uint(0), uint(99), uint(99)]);
        self.say(Broker, BEGIN, &[remote, uint(0), uint(99), uint(99)])
    }

    pub fn end(&mut self) -> &mut Self {
        self.say(Client, END, &[]).say(Broker, END, &[])
    }

    pub fn close(&mut self) -> &mut Self {
        self.say(Client, CLOSE, &[]).say(Broker, CLOSE, &[])
    }

    /// `terminus` is the broker's end.
    pub fn attach(&mut self, from: Side, sender: Side, handle: u32, terminus: Bytes) -> &mut Self {
        let (source, target) = if sender == Client {
            (null(), terminus)
        } else {
            (terminus, null())
        };
        let (name, handle, role) = (
            string(&format!("link-{handle}")),
            uint(own(from, handle)),
            flag(from != sender),
        );
        self.say(
            from,
            ATTACH,
            &[
                name,
                handle,
                role,
                null(),
                null(),
                source,
                target,
                null(),
                null(),
                uint(0),
            ],
        )
    }

    pub fn link(&mut self, sender: Side, handle: u32, terminus: Bytes) -> &mut Self {
        self.attach(Client, sender, handle, terminus.clone())
            .attach(Broker, sender, handle, terminus)
    }

    pub fn publisher(&mut self, handle: u32, address: &str) -> &mut Self {
        self.link(Client, handle, terminus(0x29, address))
    }

    pub fn consumer(&mut self, handle: u32, address: &str) -> &mut Self {
        self.link(Broker, handle, terminus(0x28, address))
    }

    pub fn flow(&mut self, from: Side, handle: u32, count: u32, credit: u32) -> &mut Self {
        self.say(
            from,
            FLOW,
            &[0, 99, 0, 99, own(from, handle), count, credit].map(uint),
        )
    }

    pub fn detach(&mut self, from: Side, handle: u32, error: Bytes) -> &mut Self {
        self.say(from, DETACH, &[uint(own(from, handle)), flag(true), error])
    }

    /// `fields` are those from `settled` on.
    pub fn transfer_with(
        &mut self,
        from: Side,
        handle: u32,
        id: u32,
        fields: &[Bytes],
        payload: &[u8],
    ) -> &mut Self {
        let first = [
            uint(own(from, handle)),
            uint(id),
            binary(&id.to_be_bytes()),
            uint(0),
        ];
        self.frame(
            from,
            &[&composite(TRANSFER, &[&first, fields].concat()), payload].concat(),
        )
    }

    pub fn transfer(&mut self, from: Side, handle: u32, id: u32, payload: &[u8]) -> &mut Self {
        self.transfer_with(from, handle, id, &[], payload)
    }

    /// A transfer that has more to follow.
    pub fn part(&mut self, from: Side, handle: u32, id: u32, payload: &[u8]) -> &mut Self {
        self.transfer_with(from, handle, id, &[null(), flag(true)], payload)
    }

    pub fn dispose(&mut self, from: Side, first: u32, last: u32, state: Bytes) -> &mut Self {
        self.say(
            from,
            DISPOSITION,
            &[flag(true), uint(first), uint(last), flag(true), state],
        )
    }

    pub fn settle(&mut self, from: Side, id: u32, outcome: u8) -> &mut Self {
        self.dispose(from, id, id, composite(outcome, &[]))
    }

    /// These values of each record of a type.
    pub fn select(&self, record_type: &str, pointers: &[&str]) -> Value {
        let pick = |record: &Value| match pointers {
            [only] => record.pointer(only).cloned().unwrap_or_default(),
            _ => pointers
                .iter()
                .map(|pointer| record.pointer(pointer).cloned().unwrap_or_default())
                .collect(),
        };
        super::of_type(&self.capture.records(), record_type)
            .into_iter()
            .map(pick)
            .collect()
    }

    /// The codes of all findings but the one that nearly every script would raise.
    pub fn findings(&self) -> Vec<String> {
        let codes: Vec<String> =
            serde_json::from_value(self.select("finding", &["/code"])).unwrap();
        codes
            .into_iter()
            .filter(|code| code != "heartbeat-disabled")
            .collect()
    }
}
