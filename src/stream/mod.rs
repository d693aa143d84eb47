//! From the byte streams of TCP connections to the frames that a decoder reads.
//!
//! [`Sessions`] takes each connection through three stages. A `Recogniser` keeps its first bytes until they
//! show a protocol. If that is TLS, the plaintext starts again as a session of its own. Otherwise a `Framer`
//! for each direction cuts the bytes into frames, across segments and holes, and hands them to the decoder.

mod decoding;
mod framer;
mod recognise;
mod session;
mod tls;
mod waiting;

pub use session::Sessions;
