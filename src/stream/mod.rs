//! From stream events to the frames that a decoder reads.
//!
//! [`Sessions`] takes each connection through these stages:
//!
//! 1. A `Recogniser` keeps its first bytes until they show a protocol or a layer.
//! 2. A layer, such as TLS or WebSocket, unwraps the bytes. What it carries starts again at stage 1.
//! 3. A `Framer` for each direction cuts the bytes into frames, across segments and holes, and hands
//!    them to the protocol's decoder.

mod decoding;
mod framer;
mod hand_over;
mod hidden_layer;
mod journal;
mod layered;
mod layers;
mod probe_buffer;
mod ration;
mod recognise;
mod sealed;
mod session;
mod trial;

pub use layers::tls::KeyLog;
pub use session::Sessions;
