//! Protocols that wrap a broker's stream. Each takes stream events, and passes on those of the stream
//! inside it.

mod proxy;
pub mod tls;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use self::tls::Decryptor;
use crate::model::{Fault, FlowLog, Protocol, Side, Sides, Stamp, StreamEvent};
use crate::protocol::Probe;
use crate::util::budget::Budget;

/// Every layer, in the order in which they are tried on a new stream.
pub const LAYERS: &[LayerKind] = &[proxy::KIND, tls::KIND];

/// How to recognise a layer, and how to start reading it.
pub struct LayerKind {
    pub title: &'static str,
    pub form: Form,
    /// Says whether a side's stream starts with this layer.
    pub begins: fn(&[u8]) -> Probe,
    /// Returns whether a segment from the middle of a stream starts with one of its records.
    pub resumes: fn(&[u8]) -> bool,
    /// Returns whether the bytes only ask for the layer, so that the server could still refuse it.
    pub is_lone_request: fn(&[u8]) -> bool,
    pub open: fn(LayerStart<'_>) -> Box<dyn Layer>,
}

impl PartialEq for LayerKind {
    fn eq(&self, other: &LayerKind) -> bool {
        self.title == other.title
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It is a header ahead of one side's bytes. All other bytes pass through unchanged.
    Header,
    /// It wraps all the bytes of both sides, so the stream inside has offsets of its own.
    Records,
}

/// What a new layer is given.
pub struct LayerStart<'a> {
    /// When the connection began.
    pub started: Stamp,
    /// The bytes by which it was recognised. It will also receive them as events.
    pub first_bytes: Sides<&'a [u8]>,
    /// The offset of those bytes in each side's stream.
    pub offsets: Sides<u64>,
    /// Set while packets are being saved. The layer clears its own bytes there.
    pub log: Option<FlowLog>,
    pub resources: &'a Resources,
}

/// What the layers of all connections share.
pub struct Resources {
    /// The memory for unfinished records.
    pub buffers: Budget,
    /// The memory for the events of layers that are waiting.
    pub backlogs: Budget,
    pub decryptor: Rc<RefCell<Decryptor>>,
}

/// One layer of one connection.
pub trait Layer {
    /// Called for each event of the outer stream, in order.
    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>, inner: &mut dyn Inner);

    /// Asked after each call of `receive` and `retry`. A layer waits when it holds events back for
    /// something from outside the stream, such as a key. It may then outlast its TCP connection.
    fn is_waiting(&self) -> bool {
        false
    }

    /// Called while the layer is waiting.
    fn retry(&mut self, _occasion: Retry, _inner: &mut dyn Inner) {}

    /// Called last, when no more events will come and the layer is not waiting.
    fn finish(&mut self, _inner: &mut dyn Inner) {}

    /// Returns the offset before which it will clear nothing more of the side's stream for saving.
    /// Asked after each event while packets are being saved.
    fn decided(&self, _from: Side) -> u64 {
        u64::MAX
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// A running capture has ticked.
    Tick,
    /// The input has ended, so the layer must stop waiting.
    Last,
}

/// The stream inside a layer.
pub trait Inner {
    /// Says what the layer has learnt about the connection. Call it before passing on any bytes.
    fn begin(&mut self, wrapping: Wrapping);

    /// Says that a header took up this many bytes at the start of the side's stream.
    fn skip_header(&mut self, from: Side, length: usize);

    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>);

    /// Returns false once the stream has turned out not to be a broker's.
    fn is_wanted(&self) -> bool;

    /// Says that the layer cannot read what a side sends.
    fn give_up(&mut self, unreadable: Unreadable) -> Afterwards;

    /// Reports a fault of the client or the server, if the connection is a broker's.
    fn fault(&mut self, role: Side, stamp: Stamp, fault: Fault);
}

/// What the layers around a stream say about its connection.
#[derive(Clone, Copy, Default)]
pub struct Wrapping {
    /// The client on whose behalf a proxy has connected.
    pub real_client: Option<SocketAddr>,
    /// The version of TLS.
    pub tls: Option<&'static str>,
}

impl Wrapping {
    /// Fills in what this layer does not say from the layers around it.
    pub fn within(self, outer: Wrapping) -> Wrapping {
        Wrapping {
            real_client: self.real_client.or(outer.real_client),
            tls: self.tls.or(outer.tls),
        }
    }
}

/// What is known of a connection that cannot be read.
pub struct Unreadable {
    /// What stands for its protocol.
    pub protocol: &'static Protocol,
    pub wrapping: Wrapping,
    /// The side of the outer stream that the layer has shown to be the client.
    pub client: Side,
    /// The layer's handshake is not in the capture.
    pub mid_stream: bool,
    /// The handshake asked for a broker's protocol.
    pub names_broker: bool,
}

/// What a layer is to do after it has given up on one side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    /// A broker's protocol had been found inside, so the other side is still worth reading.
    KeepReading,
    /// Nothing more will be read. The layer passes on the outer stream's events as they are.
    PassThrough,
}
