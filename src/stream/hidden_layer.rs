//! Corrects the reading of a connection that turns out to run inside a layer.
//!
//! A capture can start inside one long WebSocket message from the server, which holds many frames
//! of the broker's protocol. Nothing in those bytes shows the layer, so they are decoded as they
//! are. The layer shows later: a WebSocket header stands where the server's next frame is due, or
//! the client's first bytes are a masked WebSocket frame. The decoder then moves inside the layer,
//! and keeps its state.
//!
//! A header that lies within one of the protocol's frames does not show the layer, but makes that
//! frame look malformed. So the server's decoding errors (its *flaws*) are held back until the
//! layer has been ruled out.

use std::mem;

use super::decoding::Decoding;
use super::layers::{LayerKind, Signs};
use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use crate::model::{Ends, Event, Fault, Observer, Other, Protocol, Side, Stamp, StreamEvent};
use crate::protocol::Descriptor;
use crate::util::budget::Budget;

/// A layer that has not been ruled out, with all that is needed to open it.
pub struct HiddenLayer {
    kind: &'static LayerKind,
    /// The tests by which the layer shows itself.
    pub signs: &'static Signs,
    ends: Ends,
    /// An empty recogniser, from which the layer is opened if it shows.
    recogniser: Recogniser,
    protocol: &'static Protocol,
    /// Whether the layer is a likelier cause of a flaw than the broker is. That is not so on the
    /// protocol's own plain port.
    pub is_likely: bool,
    /// The server's first flaw, while it is held back.
    pub flaw: Option<(Stamp, Fault)>,
}

impl HiddenLayer {
    /// Returns the layer that may lie around the frames which this recogniser has found mid-stream.
    pub fn around(
        ends: &Ends,
        recogniser: &Recogniser,
        descriptor: &Descriptor,
        budget: &Budget,
    ) -> Option<Box<Self>> {
        let is_plain_port = |port| descriptor.ports.first() == Some(&port);
        let (kind, signs) =
            (recogniser.remaining_layers()).find_map(|kind| Some((kind, kind.signs?)))?;
        Some(Box::new(HiddenLayer {
            kind,
            signs,
            ends: *ends,
            recogniser: recogniser.for_later_bytes(budget),
            protocol: descriptor.protocol,
            is_likely: !(ends.addresses.0.iter()).any(|end| is_plain_port(end.port())),
            flaw: None,
        }))
    }
}

impl<O: Observer> Sessions<O> {
    /// Decodes a segment of a broker's connection that may have a layer around it. If the segment
    /// shows one, the session becomes the layer's.
    #[cold]
    pub(super) fn decode_or_uncover(
        &mut self,
        session: &mut Session,
        from: Side,
        stamp: Stamp,
        segment: &[u8],
    ) {
        let Session::Broker(decoding) = session else {
            return;
        };
        let Some((mut hidden, rest)) = self.decode_up_to_layer(decoding, from, stamp, segment)
        else {
            return;
        };
        let layered = self.open_layer(&hidden.ends, &mut hidden.recogniser, hidden.kind);
        let placeholder = Session::Other(Other::Connections(hidden.kind.title));
        if let Session::Unknown(_, inside) = &mut layered.borrow_mut().inner {
            self.restart_streams(decoding, hidden.protocol, inside.log.take());
        }
        // The frame that each side was in the middle of is lost.
        let handle = decoding.handle;
        for role in Side::BOTH {
            self.observer.observe(handle, role, stamp, Event::Unread);
        }
        self.observer
            .observe(handle, Side::Server, stamp, Event::InsideWebSocket);

        layered.borrow_mut().inner = mem::replace(session, placeholder);
        self.pass_to_layer(&layered, from, stamp, StreamEvent::Bytes(rest));
        *session = Session::Layered(layered);
    }

    /// Decodes the segment as far as it shows no layer. If it shows one, this returns the layer and
    /// the bytes from its first header on.
    fn decode_up_to_layer<'a>(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        segment: &'a [u8],
    ) -> Option<(Box<HiddenLayer>, &'a [u8])> {
        let shows_layer = decoding.hidden_layer.as_ref()?.signs.stands_for_frame;
        let client = decoding.client;
        let start = decoding.framer(from)?.next_offset();
        let is_masked = from == client
            && decoding.framer(client)?.is_searching()
            && shows_layer(Side::Client, segment);
        let layer_start = if is_masked {
            start
        } else {
            self.decode_holding_flaws(decoding, from, stamp, StreamEvent::Bytes(segment));
            if decoding.framer(client)?.is_sure() {
                self.rule_out_layer(decoding);
            }
            // A header that began in an earlier segment is lost.
            decoding.framer(from)?.halted_at()?.max(start)
        };

        let mut hidden = decoding.hidden_layer.take()?;
        let buffers = &mut hidden.recogniser.buffers;
        buffers[from].offset = layer_start;
        buffers[!from].offset = decoding.framer(!from)?.next_offset();
        Some((hidden, &segment[(layer_start - start) as usize..]))
    }

    /// Reports the flaw that was held back, which is the broker's own after all.
    fn rule_out_layer(&mut self, decoding: &mut Decoding) {
        if let Some((stamp, flaw)) = decoding.hidden_layer.take().and_then(|hidden| hidden.flaw) {
            self.observer
                .observe(decoding.handle, Side::Server, stamp, Event::Fault(flaw));
        }
        decoding.watch_for_layer();
    }
}
