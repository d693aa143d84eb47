//! Protocols that wrap a broker's stream. Each takes the events of the *outer* stream, and passes
//! on those of the *inner* stream that it carries.
//!
//! If the capture has joined a stream in its middle, a layer can be *on trial*: it is given the
//! stream's events while the search for a protocol goes on, until one of the two is proven.

mod proxy;
pub mod tls;
mod websocket;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use self::tls::Decryptor;
use crate::model::{Disclosure, Fault, FlowLog, Gap, Protocol, Side, Sides, Stamp, StreamEvent};
use crate::protocol::Probe;
use crate::util::budget::Budget;

/// Every layer, in the order in which they are tried on a new stream.
pub const LAYERS: &[LayerKind] = &[proxy::KIND, tls::KIND, websocket::KIND];

/// No layer puts more than this many bytes right ahead of those that it carries in the clear.
pub const LONGEST_FRAME_HEADER: usize = websocket::LONGEST_HEADER;

/// How to recognise a layer, and how to start reading it.
pub struct LayerKind {
    pub title: &'static str,
    pub form: Form,
    /// Says whether a side's stream starts with this layer.
    pub begins: fn(&[u8]) -> Probe,
    /// Like `begins`, for a side whose peer has begun with this layer.
    pub answers: fn(&[u8]) -> Probe,
    /// Returns whether a segment from the middle of a stream proves the layer by how it starts.
    pub resumes: fn(&[u8]) -> bool,
    /// The protocol, such as HTTP, in which a connection may begin before it switches to this
    /// layer.
    pub follows: Option<&'static str>,
    /// Set for a layer that no single segment from the middle of a stream proves.
    pub signs: Option<&'static Signs>,
    /// Returns whether the bytes only ask for the layer, so that the server could still refuse it.
    pub is_lone_request: fn(&[u8]) -> bool,
    pub open: fn(LayerStart<'_>) -> Box<dyn Layer>,
}

/// The tests that suggest a layer in the middle of a stream. See `stream::trial` and
/// `stream::hidden_layer`.
pub struct Signs {
    /// Returns whether a segment starts in a way that is worth a trial of the layer.
    pub starts_segment: fn(&[u8]) -> bool,
    /// Returns whether any place in the segment is worth a trial. This test costs too much to be
    /// run on all unknown traffic.
    pub lies_in_segment: fn(&[u8]) -> bool,
    /// Returns whether these bytes are the layer's. It is asked when the client or the server has
    /// sent them where a frame of the broker's protocol was expected.
    pub stands_for_frame: fn(Side, &[u8]) -> bool,
}

impl PartialEq for LayerKind {
    fn eq(&self, other: &LayerKind) -> bool {
        self.title == other.title
    }
}

/// How a layer wraps the stream inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It is a header ahead of one side's bytes. All other bytes pass through unchanged.
    Header,
    /// It encrypts all the bytes of both sides, so they can be saved whatever they carry.
    Records,
    /// It wraps all the bytes of both sides, but anyone can unwrap them. So they are saved only as
    /// far as the stream inside is cleared.
    Frames,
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
    pub disclosure: Disclosure,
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

    /// Called while the layer is waiting, at each tick of a running capture and at the input's end.
    fn retry(&mut self, _occasion: Retry, _inner: &mut dyn Inner) {}

    /// Called last, when no more events will come and the layer is not waiting.
    fn finish(&mut self, _inner: &mut dyn Inner) {}

    /// Asked of a layer on trial. Returns whether the bytes so far can be nothing else.
    fn is_proven(&self) -> bool {
        true
    }

    /// Asked of a layer on trial. Returns whether it knows where the side's next frame starts.
    fn is_in_step(&self, _from: Side) -> bool {
        true
    }

    /// Returns where the stream inside is to clear its bytes for saving, if anywhere. Asked once.
    ///
    /// If that stream has offsets of its own, this is a log of the layer's, which it then reads in
    /// `carry_clearances`.
    fn inner_log(&self) -> Option<FlowLog> {
        None
    }

    /// Called after every other call while packets are being saved. The layer clears those of its
    /// own bytes that hold what the stream inside has cleared.
    fn carry_clearances(&mut self, _progress: InnerProgress) {}

    /// Returns the offset before which it will clear nothing more of the side's stream for saving.
    /// Asked after each event while packets are being saved.
    fn decided(&self, _from: Side) -> u64 {
        u64::MAX
    }
}

/// How far the stream inside a layer has been cleared for saving.
#[derive(Clone, Copy)]
pub enum InnerProgress {
    /// It is not known yet whether it is a broker's.
    Unknown,
    /// It is not a broker's, so nothing of it is saved.
    Foreign,
    /// It is a broker's, and nothing more will be cleared before these offsets of its own.
    Decided(Sides<u64>),
    /// It was a broker's, and has ended.
    Ended,
}

/// Why a waiting layer is asked to try again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// A running capture has ticked.
    Tick,
    /// The input has ended, so the layer must stop waiting.
    Last,
}

/// The stream inside a layer. The layer calls these methods from its own `receive`, `retry` and
/// `finish`.
pub trait Inner {
    /// Says what the layer has learnt about the connection. Call it before passing on any bytes.
    fn begin(&mut self, wrapping: Wrapping);

    /// Says that a header took up this many bytes at the start of the side's stream.
    fn skip_header(&mut self, from: Side, length: usize);

    /// Takes the next event of the stream inside.
    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>);

    /// Says that the side's stream lacks an unknown number of bytes here. `gap` is what the capture
    /// lacks of the outer stream, if that is the reason. The offsets inside then go on as if the
    /// inner stream lacked just as many bytes.
    fn lose_place(&mut self, from: Side, stamp: Stamp, gap: Option<Gap>);

    /// Says that no more bytes will come, so that the evidence so far has to decide the protocol.
    fn conclude(&mut self);

    /// Returns whether the connection has been reported as a broker's.
    fn is_broker_connection(&self) -> bool;

    /// Returns false once the stream has turned out not to be a broker's.
    fn is_wanted(&self) -> bool;

    /// Says that the layer cannot read what a side sends.
    fn give_up(&mut self, unreadable: Unreadable) -> Afterwards;

    /// Reports a fault of the client or the server, if the connection is a broker's.
    fn fault(&mut self, role: Side, stamp: Stamp, fault: Fault);
}

/// What the layers around a stream say about its connection.
#[derive(Clone, Default)]
pub struct Wrapping {
    /// The client on whose behalf a proxy has connected.
    pub real_client: Option<SocketAddr>,
    /// The version of TLS.
    pub tls: Option<&'static str>,
    /// The path of the request for WebSocket.
    pub websocket: Option<Rc<str>>,
    /// The side of the stream that a layer has shown to be the client.
    pub client_side: Option<Side>,
}

impl Wrapping {
    /// Fills in what this layer does not say from the layers around it.
    pub fn within(self, outer: &Wrapping) -> Wrapping {
        Wrapping {
            real_client: self.real_client.or(outer.real_client),
            tls: self.tls.or(outer.tls),
            websocket: self.websocket.or_else(|| outer.websocket.clone()),
            client_side: self.client_side.or(outer.client_side),
        }
    }
}

/// What is known of a connection that cannot be read.
pub struct Unreadable {
    /// The placeholder that is reported as its protocol.
    pub protocol: &'static Protocol,
    pub wrapping: Wrapping,
    /// The side of the outer stream that the layer has shown to be the client.
    pub client: Side,
    /// Whether the capture lacks the layer's handshake.
    pub mid_stream: bool,
    /// Whether the handshake asked for a broker's protocol.
    pub names_broker: bool,
}

/// What a layer is to do after it has given up on one side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    /// A broker's protocol had been found inside, so the other side is still worth reading.
    KeepReading,
    /// Nothing more will be read. The layer passes on only what shows how the connection behaves.
    PassThrough,
}
