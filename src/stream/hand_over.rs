//! Feeds a connection of unknown protocol to its [`Recogniser`], and hands the connection over to a
//! decoder or a layer once there is enough evidence.
//!
//! A *foreign* protocol is one that we do not decode, such as HTTP.

use super::probe_buffer::{Recognition, Stage};
use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use crate::model::{Ends, Listener, Observer, Other, Side, Signal, Stamp, StreamEvent};
use crate::protocol::{EarlierBytes, foreign};

impl<O: Observer> Sessions<O> {
    /// Gives the recogniser one event. Returns the session that takes over, once it is clear what
    /// the connection is.
    pub(super) fn recognise(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) -> Option<Session> {
        if let Some(layered) = self.continue_trial(ends, recogniser, from, stamp, event) {
            return Some(layered);
        }

        // After a gap, a FIN or a reset, nothing will continue the bytes that the side has sent, so
        // the evidence so far has to decide.
        let breaks_off = matches!(
            event,
            StreamEvent::Gap(_) | StreamEvent::Signal(Signal::Fin | Signal::Reset)
        );
        let recognition = match event {
            StreamEvent::Bytes(bytes) => recogniser.feed(from, stamp, bytes),
            _ if breaks_off => recogniser.best_guess(),
            _ => None,
        };
        if matches!(event, StreamEvent::Bytes(_))
            && recogniser.has_found_frame(from)
            && let Some(layered) = self.try_layer_around_frame(ends, recogniser, from)
        {
            return Some(layered);
        }
        let recognition = recognition.filter(|found| {
            !self.is_payload(ends, recogniser, found) && !recogniser.trial.explains(found.side)
        });
        // The few bytes that name a foreign protocol hold no secret, so `-w` may save them.
        if let Some(signature) = recogniser.buffers[from].signature.take()
            && let Some(log) = &recogniser.log
        {
            log.clear(from, signature, Vec::new());
        }

        let layer = if breaks_off {
            recogniser.likely_layer()
        } else {
            recogniser.certain_layer()
        };
        if recognition.is_some() || layer.is_some() {
            let mut session = self.take_over(ends, recogniser, recognition);
            // Bytes have been replayed to the new session, but other events have not.
            if breaks_off {
                self.route(&mut session, from, stamp, event);
            }
            return Some(session);
        }

        let buffers = &mut recogniser.buffers;
        match event {
            StreamEvent::Start => buffers[from].has_start = true,
            StreamEvent::Gap(gap) => recogniser.gap(from, stamp, gap),
            // A reset that answers a SYN refuses the connection.
            StreamEvent::Signal(Signal::Reset)
                if buffers[!from].has_start && !buffers[from].has_start =>
            {
                let has_sent_nothing =
                    buffers[!from].offset == 0 && buffers[!from].bytes.is_empty();
                let refused = Other::Refused(ends.addresses[from].port());
                return has_sent_nothing.then_some(Session::Other(refused));
            }
            StreamEvent::Signal(signal) => recogniser.journal.add(from, stamp, signal),
            _ => {}
        }
        let are_both_foreign = Side::BOTH.iter().all(|&side| {
            matches!(
                recogniser.buffers[side].stage_to_plain_peer(),
                Stage::Foreign(_)
            )
        });
        (are_both_foreign && !recogniser.may_be_upgraded())
            .then(|| Session::Other(describe(ends, recogniser)))
    }

    /// Returns whether a frame is likely just data that some other protocol carries. That is so if
    /// the other side speaks something foreign, unless the server has a broker's port.
    fn is_payload(&self, ends: &Ends, recogniser: &Recogniser, found: &Recognition) -> bool {
        !found.is_greeting
            && recogniser.buffers[!found.side].is_foreign()
            && !self.serves(ends.addresses[Side::Server].port())
    }

    /// Makes the session that replaces a recogniser: a decoder if `recognition` names a protocol,
    /// or else a layer, a broker's connection that cannot be read, or other traffic.
    pub(super) fn take_over(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        recognition: Option<Recognition>,
    ) -> Session {
        for buffer in &mut recogniser.buffers.0 {
            match recognition.map(|found| found.descriptor.earlier_bytes) {
                Some(EarlierBytes::Salvaged) => buffer.discard_useless(),
                Some(EarlierBytes::Useless) | None => buffer.discard_searched(),
            }
        }
        if let Some(recognition) = recognition {
            Session::Broker(self.open_decoding(ends, recogniser, recognition))
        } else if let Some(kind) = recogniser.likely_layer() {
            Session::Layered(self.open_layer(ends, recogniser, kind))
        } else if let Some(stand_in) = recogniser.stand_in.take() {
            Session::Opaque(stand_in)
        } else if recogniser.troubled_since().is_some() && recogniser.wrapping.tls.is_none() {
            Session::Opaque(self.open_unrecognised(ends, recogniser))
        } else {
            Session::Other(describe(ends, recogniser))
        }
    }
}

/// Names a connection that is not a broker's by its protocol, or else by its port.
fn describe(ends: &Ends, recogniser: &Recogniser) -> Other {
    for buffer in &recogniser.buffers.0 {
        let name = match buffer.stage_to_plain_peer() {
            Stage::Foreign(name) => name,
            // An HTTP request stays at this stage until its headers are complete.
            Stage::Greeting => foreign::name(&buffer.bytes),
            Stage::Searching | Stage::Layer(_) => None,
        };
        if let Some(name) = name {
            return Other::Connections(name);
        }
    }
    Other::Port(ends.addresses[Side::Server].port())
}
