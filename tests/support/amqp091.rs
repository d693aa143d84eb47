//! Scripts AMQP 0-9-1 conversations.

use serde_json::Value;

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Flag, Side};

pub const HEARTBEAT: &[u8] = &[8, 0, 0, 0, 0, 0, 0, 0xce];

pub fn frame(frame_type: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [
        &[frame_type],
        &channel.to_be_bytes()[..],
        &long(payload),
        &[0xce],
    ]
    .concat()
}

pub fn method(channel: u16, class: u8, id: u8, args: &[&[u8]]) -> Vec<u8> {
    frame(
        1,
        channel,
        &[&[0, class, 0, id], &args.concat()[..]].concat(),
    )
}

pub fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// The properties that tests set. `headers` are a table's entries.
#[derive(Clone, Copy, Default)]
pub struct Properties<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    pub headers: Option<&'a [u8]>,
    pub correlation_id: Option<&'a str>,
    pub reply_to: Option<&'a str>,
    pub message_id: Option<&'a str>,
}

/// An entry of a table.
pub fn text_entry(name: &str, text: &str) -> Vec<u8> {
    [&short(name)[..], b"S", &long(text.as_bytes())].concat()
}

pub fn header(channel: u16, size: u64, it: Properties<'_>) -> Vec<u8> {
    let properties = [
        (0x8000, it.content_type.map(short)),
        (0x4000, it.content_encoding.map(short)),
        (0x2000, it.headers.map(long)),
        (0x0400, it.correlation_id.map(short)),
        (0x0200, it.reply_to.map(short)),
        (0x0080, it.message_id.map(short)),
    ];
    let flags: u16 = properties
        .iter()
        .filter(|(_, value)| value.is_some())
        .map(|(flag, _)| flag)
        .sum();
    let values: Vec<u8> = properties
        .into_iter()
        .filter_map(|(_, value)| value)
        .flatten()
        .collect();
    frame(
        2,
        channel,
        &[
            &[0, 60, 0, 0],
            &size.to_be_bytes()[..],
            &flags.to_be_bytes(),
            &values,
        ]
        .concat(),
    )
}

pub fn content(channel: u16, properties: Properties<'_>, body: &[u8]) -> Vec<u8> {
    let mut frames = header(channel, body.len() as u64, properties);
    body.chunks(131_064)
        .for_each(|chunk| frames.extend(frame(3, channel, chunk)));
    frames
}

pub fn publish_method(channel: u16, key: &str) -> Vec<u8> {
    method(channel, 60, 40, &[&[0, 0, 0], &short(key), &[0]])
}

pub fn publish(channel: u16, key: &str, properties: Properties<'_>, body: &[u8]) -> Vec<u8> {
    [
        publish_method(channel, key),
        content(channel, properties, body),
    ]
    .concat()
}

/// To the consumer that is named after its queue.
pub fn deliver_method(channel: u16, queue: &str, tag: u64, redelivered: bool) -> Vec<u8> {
    method(
        channel,
        60,
        60,
        &[
            &short(queue),
            &tag.to_be_bytes(),
            &[redelivered.into(), 0],
            &short(queue),
        ],
    )
}

pub fn ack(channel: u16, tag: u64, multiple: bool) -> Vec<u8> {
    method(channel, 60, 80, &[&tag.to_be_bytes(), &[multiple.into()]])
}

/// One connection at a time, on channel 1 unless told otherwise.
pub struct Script {
    pub capture: Capture,
    pub conn: Conn,
    pub channel: u16,
}

impl Script {
    /// Logged in with that heartbeat timeout, and with channel 1 open.
    pub fn open(heartbeat: u16) -> Script {
        let mut script = Script::greeted();
        script.log_in(heartbeat, "/");
        script
    }

    /// The same on a broker with these server properties.
    pub fn open_on(properties: &[u8], vhost: &str) -> Script {
        let mut capture = Capture::default();
        let mut script = Script {
            conn: capture.connect(5672),
            capture,
            channel: 1,
        };
        script.greet(properties).log_in(60, vhost);
        script
    }

    /// The broker has yet to answer the login.
    pub fn greeted() -> Script {
        let mut capture = Capture::default();
        let mut script = Script {
            conn: capture.connect(5672),
            capture,
            channel: 1,
        };
        script.greet(b"");
        script
    }

    /// The capture starts with the connection long open.
    pub fn joined(port: u16) -> Script {
        let mut capture = Capture::default();
        Script {
            conn: capture.join(port),
            capture,
            channel: 1,
        }
    }

    pub fn reconnect(&mut self) -> &mut Self {
        self.reconnect_to("/")
    }

    pub fn reconnect_to(&mut self, vhost: &str) -> &mut Self {
        self.conn = self.capture.connect(5672);
        self.greet(b"").log_in(600, vhost)
    }

    pub fn on(&mut self, conn: Conn) -> &mut Self {
        self.conn = conn;
        self
    }

    pub fn greet(&mut self, properties: &[u8]) -> &mut Self {
        self.client(b"AMQP\0\0\x09\x01");
        self.broker(&method(
            0,
            10,
            10,
            &[&[0, 9], &long(properties), &long(b"PLAIN"), &long(b"en_US")],
        ));
        self.client(&method(
            0,
            10,
            11,
            &[
                &long(b""),
                &short("PLAIN"),
                &long(b"\0app\0s3cr3t-pw"),
                &short("en_US"),
            ],
        ))
    }

    pub fn log_in(&mut self, heartbeat: u16, vhost: &str) -> &mut Self {
        let tuning = [&[0, 0, 0, 2, 0, 0], &heartbeat.to_be_bytes()[..]];
        self.broker(&method(0, 10, 30, &tuning))
            .client(&method(0, 10, 31, &tuning));
        self.client(&method(0, 10, 40, &[&short(vhost), &[0, 0]]))
            .broker(&method(0, 10, 41, &[&[0]]));
        self.open_channel(1)
    }

    pub fn client(&mut self, bytes: &[u8]) -> &mut Self {
        self.capture.send(self.conn, Client, bytes);
        self
    }

    pub fn broker(&mut self, bytes: &[u8]) -> &mut Self {
        self.capture.send(self.conn, Broker, bytes);
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.capture.wait(seconds);
        self
    }

    /// Lets time pass with the connection alive.
    pub fn idle(&mut self, seconds: f64) -> &mut Self {
        self.wait(seconds).client(HEARTBEAT).broker(HEARTBEAT)
    }

    /// The capture misses the data that `act` sends, but not its acknowledgements.
    pub fn unseen(&mut self, act: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let before = self.capture.segments.len();
        act(self)
            .capture
            .segments
            .extract_if(before.., |segment| !segment.payload.is_empty())
            .for_each(drop);
        self
    }

    pub fn tcp(&mut self, from: Side, flag: Flag) -> &mut Self {
        self.capture.segment(self.conn, from, flag, &[]);
        self
    }

    /// A request, and its reply with no arguments.
    pub fn call(&mut self, class: u8, id: u8, args: &[&[u8]]) -> &mut Self {
        self.client(&method(self.channel, class, id, args));
        self.broker(&method(self.channel, class, id + 1, &[]))
    }

    pub fn open_channel(&mut self, channel: u16) -> &mut Self {
        self.channel = channel;
        self.client(&method(channel, 20, 10, &[&[0]]))
            .broker(&method(channel, 20, 11, &[&long(b"")]))
    }

    pub fn close_channel(&mut self) -> &mut Self {
        self.call(20, 40, &[&[0, 200], &short("OK"), &[0; 4]])
    }

    pub fn close(&mut self) -> &mut Self {
        self.channel = 0;
        self.call(10, 50, &[&[0, 200], &short("OK"), &[0; 4]])
            .tcp(Client, Flag::Fin)
            .tcp(Broker, Flag::Fin)
    }

    pub fn qos(&mut self, prefetch: u16, global: bool) -> &mut Self {
        self.call(
            60,
            10,
            &[&[0; 4], &prefetch.to_be_bytes(), &[global.into()]],
        )
    }

    pub fn confirms(&mut self) -> &mut Self {
        self.call(85, 10, &[&[0]])
    }

    pub fn consume(&mut self, queue: &str) -> &mut Self {
        self.subscribe(queue, 0)
    }

    pub fn consume_without_acks(&mut self, queue: &str) -> &mut Self {
        self.subscribe(queue, 2)
    }

    fn subscribe(&mut self, queue: &str, bits: u8) -> &mut Self {
        self.client(&method(
            self.channel,
            60,
            20,
            &[&[0, 0], &short(queue), &[0, bits], &long(b"")],
        ));
        self.broker(&method(self.channel, 60, 21, &[&short(queue)]))
    }

    pub fn publish(&mut self, queue: &str, body: &str) -> &mut Self {
        self.publish_with(queue, Properties::default(), body.as_bytes())
    }

    pub fn publish_with(
        &mut self,
        queue: &str,
        properties: Properties<'_>,
        body: &[u8],
    ) -> &mut Self {
        self.client(&publish(self.channel, queue, properties, body))
    }

    pub fn deliver(&mut self, queue: &str, tag: u64, body: &str) -> &mut Self {
        self.deliver_with(queue, tag, Properties::default(), body)
    }

    pub fn deliver_with(
        &mut self,
        queue: &str,
        tag: u64,
        properties: Properties<'_>,
        body: &str,
    ) -> &mut Self {
        self.broker(
            &[
                deliver_method(self.channel, queue, tag, false),
                content(self.channel, properties, body.as_bytes()),
            ]
            .concat(),
        )
    }

    pub fn redeliver(&mut self, queue: &str, tag: u64, body: &str) -> &mut Self {
        let content = content(self.channel, Properties::default(), body.as_bytes());
        self.broker(&[deliver_method(self.channel, queue, tag, true), content].concat())
    }

    pub fn ack(&mut self, tag: u64) -> &mut Self {
        self.client(&ack(self.channel, tag, false))
    }

    pub fn requeue(&mut self, tag: u64) -> &mut Self {
        self.client(&method(self.channel, 60, 90, &[&tag.to_be_bytes(), &[1]]))
    }

    pub fn confirm(&mut self, tag: u64) -> &mut Self {
        self.broker(&ack(self.channel, tag, false))
    }

    pub fn repeat(
        &mut self,
        times: u64,
        mut act: impl FnMut(&mut Self, u64) -> &mut Self,
    ) -> &mut Self {
        (1..=times).for_each(|number| _ = act(self, number));
        self
    }

    /// Keeps only the packets that this side sent.
    pub fn only_from(&mut self, side: Side) -> &mut Self {
        self.capture
            .segments
            .retain(|segment| (segment.source.port() < 40_000) == (side == Broker));
        self
    }

    pub fn records(&self, record_type: &str) -> Vec<Value> {
        self.capture
            .records()
            .into_iter()
            .filter(|record| record["type"] == record_type)
            .collect()
    }

    /// One field of each record of a type, by its JSON pointer.
    pub fn column(&self, record_type: &str, pointer: &str) -> Value {
        self.records(record_type)
            .iter()
            .map(|record| record.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }
}
