//! Corrects the reading of a connection that turns out to run inside a layer.
//!
//! A capture can start inside one long WebSocket message from the server, which holds many frames of
//! the protocol inside. Nothing in those bytes shows the layer, so they are decoded as they are. The
//! layer shows later: a header stands where the server's next frame is due, or the client's first
//! bytes are a masked frame. The connection is then closed, and its rest is read through the layer as
//! a new one.

use super::decoding::Decoding;
use super::layers::{LayerKind, Signs};
use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use crate::model::{Ends, Observer, Side, Signal, Stamp, StreamEvent};
use crate::util::budget::Budget;

/// A layer that has not been ruled out, with all that is needed to open it.
pub struct HiddenLayer {
    kind: &'static LayerKind,
    pub signs: &'static Signs,
    ends: Ends,
    recogniser: Recogniser,
}

impl HiddenLayer {
    /// Returns the layer that may lie around the frames which this recogniser has found mid-stream.
    pub fn around(ends: &Ends, recogniser: &Recogniser, budget: &Budget) -> Option<Box<Self>> {
        let (kind, signs) =
            (recogniser.possible_layers()).find_map(|kind| Some((kind, kind.signs?)))?;
        Some(Box::new(HiddenLayer {
            kind,
            signs,
            ends: *ends,
            recogniser: recogniser.afresh(budget),
        }))
    }
}

impl<O: Observer> Sessions<O> {
    /// Decodes a segment of a connection that may have a layer around it. Returns the layer's session
    /// if the segment shows one.
    #[cold]
    pub(super) fn decode_or_uncover(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        segment: &[u8],
    ) -> Option<Session> {
        let shows_layer = decoding.hidden_layer.as_ref()?.signs.stands_for_frame;
        let client = decoding.client;
        let start = decoding.framer(from)?.next_offset();
        let is_masked = from == client
            && decoding.framer(client)?.is_searching()
            && shows_layer(Side::Client, segment);
        let layer_start = if is_masked {
            start
        } else {
            self.decode(decoding, from, stamp, StreamEvent::Bytes(segment));
            if decoding.framer(client)?.is_sure() {
                decoding.suspect_layer(None);
            }
            // A header that began in an earlier segment is lost.
            decoding.framer(from)?.halted_at()?.max(start)
        };

        let mut hidden = decoding.hidden_layer.take()?;
        let buffers = &mut hidden.recogniser.buffers;
        buffers[from].offset = layer_start;
        buffers[!from].offset = decoding.framer(!from)?.next_offset();
        let layered = self.open_layer(&hidden.ends, &mut hidden.recogniser, hidden.kind);
        let rest = &segment[(layer_start - start) as usize..];
        for event in [StreamEvent::Signal(Signal::Data), StreamEvent::Bytes(rest)] {
            self.pass_to_layer(&layered, from, stamp, event);
        }
        Some(Session::Layered(layered))
    }
}
