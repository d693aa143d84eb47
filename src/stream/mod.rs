//! From stream events to the frames that a decoder reads.
//!
//! [`Sessions`] takes each connection through these stages:
//!
//! 1. A `Recogniser` keeps its first bytes until they show a protocol or a layer.
//! 2. A layer, such as TLS or WebSocket, unwraps the bytes. What it carries starts again at stage 1.
//! 3. A `Framer` for each direction cuts the bytes into frames, across segments and holes, and hands
//!    them to the protocol's decoder.
//!
//! `session` holds the state of a connection, and passes each event to the file for that state:
//! `hand_over` while the protocol is unknown, and then `layered`, `decoding` or `opaque`. `trial`
//! and `hidden_layer` find a layer whose start the capture lacks.

mod decoding;
mod framer;
mod hand_over;
mod hidden_layer;
mod journal;
mod layered;
mod layers;
mod opaque;
mod probe_buffer;
mod recognise;
mod search_quota;
mod session;
mod trial;

pub use layers::tls::KeyLog;
pub use session::Sessions;
