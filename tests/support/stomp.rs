//! Scripts STOMP conversations.

use serde_json::Value;

use super::wire::Side::{Broker, Client};
use super::wire::{Capture, Conn, Flag, Side};

pub const RABBITMQ: &str = "RabbitMQ/4.2.5";
pub const ACTIVEMQ: &str = "ActiveMQ/5.17.2";
pub const PASSCODE: &str = "s3cret-Pa55";

/// Makes a frame from its verb and headers, which are separated by `|`, and its body.
pub fn frame(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [
        head.replace('|', "\n").as_bytes(),
        b"\n\n",
        body.as_ref(),
        b"\0",
    ]
    .concat()
}

/// The same, with a `content-length`.
pub fn sized(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    frame(
        &format!("{head}|content-length:{}", body.as_ref().len()),
        body,
    )
}

/// A capture, and the connection that is being scripted.
pub struct Talk {
    pub capture: Capture,
    pub conn: Conn,
}

impl Talk {
    /// A connection on which nothing has been said.
    pub fn connected() -> Talk {
        let mut capture = Capture::default();
        let conn = capture.connect(61613);
        Talk { capture, conn }
    }

    /// A connection whose start the capture missed.
    pub fn joined(port: u16) -> Talk {
        let mut capture = Capture::default();
        let conn = capture.join(port);
        Talk { capture, conn }
    }

    /// A connection that has logged in to this broker with STOMP 1.2, without heart-beats.
    pub fn open(server: &str) -> Talk {
        let mut talk = Talk::connected();
        talk.log_in("host:/", &format!("server:{server}"));
        talk
    }

    /// Logs in with STOMP 1.2 and these further headers on each side.
    pub fn log_in(&mut self, client: &str, broker: &str) -> &mut Self {
        self.client(&format!(
            "CONNECT|accept-version:1.2|login:app|passcode:{PASSCODE}|{client}"
        ))
        .broker(&format!("CONNECTED|version:1.2|{broker}"))
    }

    pub fn bytes(&mut self, from: Side, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.capture.send(self.conn, from, bytes.as_ref());
        self
    }

    /// Sends bytes that the capture lacks.
    pub fn lose(&mut self, from: Side, bytes: impl AsRef<[u8]>) -> &mut Self {
        let index = self.capture.segments.len();
        self.bytes(from, bytes).capture.segments.remove(index);
        self
    }

    pub fn client(&mut self, head: &str) -> &mut Self {
        self.bytes(Client, frame(head, ""))
    }

    pub fn broker(&mut self, head: &str) -> &mut Self {
        self.broker_with(head, "")
    }

    /// Sends a frame with the line end that brokers put behind it.
    pub fn broker_with(&mut self, head: &str, body: &str) -> &mut Self {
        self.bytes(Broker, [&frame(head, body)[..], b"\n"].concat())
    }

    /// Sends a message. `headers` start with its destination.
    pub fn send(&mut self, headers: &str, body: &str) -> &mut Self {
        self.bytes(Client, sized(&format!("SEND|destination:{headers}"), body))
    }

    /// Delivers a message whose ack id is `a` and its number. `headers` start with its destination.
    pub fn deliver(
        &mut self,
        subscription: &str,
        number: u32,
        headers: &str,
        body: &str,
    ) -> &mut Self {
        let ids = format!("subscription:{subscription}|message-id:m{number}|ack:a{number}");
        self.broker_with(&format!("MESSAGE|{ids}|destination:{headers}"), body)
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.capture.wait(seconds);
        self
    }

    pub fn hang_up(&mut self, from: Side) -> &mut Self {
        self.capture.segment(self.conn, from, Flag::Fin, &[]);
        self
    }

    pub fn disconnect(&mut self) -> &mut Self {
        self.client("DISCONNECT|receipt:bye")
            .broker("RECEIPT|receipt-id:bye")
            .hang_up(Broker)
    }

    pub fn records(&self) -> Vec<Value> {
        self.capture.records()
    }

    /// The value at `pointer` in each record of this type.
    pub fn column(&self, record_type: &str, pointer: &str) -> Value {
        let records = self.records();
        let records = super::of_type(&records, record_type).into_iter();
        records
            .map(|record| record.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }

    /// The codes of the warnings and errors, sorted.
    pub fn problems(&self) -> Vec<String> {
        let records = self.records();
        let findings = super::of_type(&records, "finding").into_iter();
        let mut codes: Vec<_> = findings
            .filter(|finding| finding["severity"] != "info")
            .map(|finding| finding["code"].as_str().unwrap().to_owned())
            .collect();
        codes.sort();
        codes
    }
}
