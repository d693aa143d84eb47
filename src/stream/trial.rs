//! Tries a layer on a stream that was joined in its middle, while the search for a protocol goes
//! on.
//!
//! A few bytes can pass for a WebSocket frame. And a server does not mask its WebSocket frames, so
//! the protocol inside them shows as if there were no layer. Finding either kind of frame therefore
//! does not settle what the stream is. The layer gets the same events as the recogniser, and takes
//! over once it has found a broker's protocol or has proven itself.

use super::layered::SharedLayered;
use super::layers::Signs;
use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use crate::limits::{KEPT_FOR_RECOGNITION, LAYER_TRIALS};
use crate::model::{Ends, Observer, Roles, Side, Stamp, StreamEvent};

/// The trials of one connection, of which one runs at a time.
#[derive(Default)]
pub struct Trial {
    /// The layer that is being tried, if any is.
    layered: Option<SharedLayered>,
    /// How many trials the connection has had.
    count: usize,
    /// How many bytes have come on a side in which the layer has found no frame.
    unexplained: usize,
}

impl Trial {
    /// Returns whether the layer is following the frames of this side, so that a protocol which
    /// shows there may lie inside them.
    pub fn explains(&self, side: Side) -> bool {
        (self.layered.as_ref()).is_some_and(|layered| layered.borrow().is_in_step(side))
    }

    /// Returns the offset before which the layer will clear nothing more for saving.
    pub fn decided(&self, from: Side) -> u64 {
        (self.layered.as_ref()).map_or(u64::MAX, |layered| layered.borrow().decided(from))
    }

    /// Returns the layer's session if it has won, and ends the trial if it has lost.
    fn judge(&mut self) -> Option<Session> {
        if let Some(winner) = self.layered.take_if(|layered| layered.borrow().is_proven()) {
            return Some(Session::Layered(winner));
        }
        let explains_any = Side::BOTH.into_iter().any(|side| self.explains(side));
        if !explains_any || self.unexplained > KEPT_FOR_RECOGNITION {
            self.layered = None;
        }
        None
    }

    /// Ends the trial at the end of the connection. Returns the layer's session if the stream
    /// inside has shown enough of a protocol.
    pub fn conclude(&mut self) -> Option<Session> {
        let layered = self.layered.take()?;
        let has_guess = layered.borrow().has_guess();
        has_guess.then_some(Session::Layered(layered))
    }
}

impl<O: Observer> Sessions<O> {
    /// Passes an event to the layer on trial, before the recogniser gets it. A segment that looks
    /// like a layer's starts a trial. Returns the layer's session if it has won.
    pub(super) fn continue_trial(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) -> Option<Session> {
        if let StreamEvent::Bytes(bytes) = event {
            // A busy sender fills its segments, so that hardly any starts with a frame. On a
            // broker's port, it is worth looking for one in the whole segment.
            let is_on_broker_port = recogniser.roles == Roles::Port;
            self.start_trial(ends, recogniser, from, |signs| {
                (signs.starts_segment)(bytes)
                    || (is_on_broker_port && (signs.lies_in_segment)(bytes))
            });
        }
        let trial = &mut recogniser.trial;
        self.pass_to_layer(trial.layered.as_ref()?, from, stamp, event);
        if let StreamEvent::Bytes(bytes) = event
            && !trial.explains(from)
        {
            trial.unexplained += bytes.len();
        }
        trial.judge()
    }

    /// Tries whether the frame that the search has just found on this side lies inside a layer.
    pub(super) fn try_layer_around_frame(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
    ) -> Option<Session> {
        if !recogniser.trial.explains(from) {
            // A new layer is shown the kept bytes in one piece, and so may find more in them.
            recogniser.trial.layered = None;
        }
        self.start_trial(ends, recogniser, from, |_| true);
        recogniser.trial.judge()
    }

    /// Opens the first layer for which `is_likely` returns true, unless one is on trial already.
    /// `Signs` are a layer's tests for bytes from the middle of a stream.
    fn start_trial(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
        is_likely: impl Fn(&Signs) -> bool,
    ) {
        let trial = &recogniser.trial;
        if trial.layered.is_some()
            || trial.count == LAYER_TRIALS
            || !recogniser.may_hide_layer(from)
        {
            return;
        }
        let kind = (recogniser.remaining_layers()).find(|kind| kind.signs.is_some_and(&is_likely));
        if let Some(kind) = kind {
            recogniser.trial = Trial {
                count: trial.count + 1,
                layered: Some(self.open_layer(ends, recogniser, kind)),
                unexplained: 0,
            };
        }
    }
}
