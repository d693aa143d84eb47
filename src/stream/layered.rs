//! A connection that runs inside a layer: the layer, and the session for the stream that it
//! carries.

use std::cell::RefCell;
use std::rc::Rc;

use super::layers::{
    Afterwards, Form, Inner, InnerProgress, Layer, LayerKind, LayerStart, Retry, Unreadable,
    Wrapping,
};
use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use crate::model::{
    Ends, Event, Fault, Gap, Interest, Listener, Observer, Other, Side, Sides, Stamp, StreamEvent,
};

/// A layered connection is shared between its TCP connection and, while its layer waits, the list
/// of those that are waiting. Whichever lets go of it last ends it.
pub type SharedLayered = Rc<RefCell<Layered>>;

/// One layer of a connection, with the session for the stream inside it.
pub struct Layered {
    kind: &'static LayerKind,
    layer: Box<dyn Layer>,
    ends: Ends,
    /// What the layers around this one have said.
    outer: Wrapping,
    is_being_saved: bool,
    pub inner: Session,
}

impl Layered {
    /// Returns how much the connection's bytes are still wanted.
    pub fn interest(&self) -> Interest {
        let interest = self.inner.interest();
        // A layer's records are saved whatever they carry, so it must go on receiving them.
        if self.is_being_saved && self.kind.form == Form::Records {
            interest.max(Interest::Undecided)
        } else {
            interest
        }
    }

    /// Returns the offset before which nothing more of the side's stream will be cleared for
    /// saving.
    pub fn decided(&self, from: Side) -> u64 {
        match self.kind.form {
            Form::Header => self.inner.decided(from),
            Form::Records | Form::Frames => self.layer.decided(from),
        }
    }

    /// Returns whether the layer, or a broker's protocol inside it, is beyond doubt.
    pub fn is_proven(&self) -> bool {
        self.layer.is_proven() || self.inner.handle().is_some()
    }

    /// Returns whether the layer knows where the side's next frame starts.
    pub fn is_in_step(&self, from: Side) -> bool {
        self.layer.is_in_step(from)
    }

    /// Returns whether the stream inside would count as a broker's if it ended now.
    pub fn has_guess(&self) -> bool {
        matches!(&self.inner, Session::Unknown(_, recogniser) if recogniser.best_guess().is_some())
    }

    /// Returns how far the stream inside has been cleared for saving.
    fn inner_progress(&self) -> InnerProgress {
        match &self.inner {
            Session::Other(_) => InnerProgress::Foreign,
            inner if inner.handle().is_none() => InnerProgress::Unknown,
            inner => InnerProgress::Decided(Sides::from_fn(|side| inner.decided(side))),
        }
    }
}

impl<O: Observer> Sessions<O> {
    /// Opens the layer that a recogniser has found, and gives it the bytes that were kept.
    pub(super) fn open_layer(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        kind: &'static LayerKind,
    ) -> SharedLayered {
        let log = recogniser.log.clone();
        let is_being_saved = log.is_some();
        let mut inside = recogniser.split_off_inside(kind, &self.context.bytes);
        let layer = (kind.open)(LayerStart {
            started: ends.started,
            first_bytes: Sides::from_fn(|side| &recogniser.buffers[side].bytes[..]),
            offsets: Sides::from_fn(|side| recogniser.buffers[side].offset),
            log,
            resources: &self.resources,
        });
        inside.log = layer.inner_log();
        let layered = Rc::new(RefCell::new(Layered {
            kind,
            layer,
            ends: *ends,
            outer: recogniser.wrapping.clone(),
            is_being_saved,
            inner: Session::Unknown(Box::new(*ends), Box::new(inside)),
        }));
        recogniser.replay(|from, stamp, event| self.pass_to_layer(&layered, from, stamp, event));
        layered
    }

    pub(super) fn pass_to_layer(
        &mut self,
        shared: &SharedLayered,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        self.call_layer(shared, |layer, inner| {
            layer.receive(from, stamp, event, inner)
        });
    }

    /// Gives each waiting layer a chance to go on.
    pub(super) fn retry_layers(&mut self, occasion: Retry) {
        for (flow, shared) in std::mem::take(&mut self.waiting) {
            self.call_layer(&shared, |layer, inner| layer.retry(occasion, inner));
            // If nothing else holds it, it has stopped waiting and its TCP connection has ended.
            if Rc::strong_count(&shared) == 1 {
                let other = self.close_layer(shared);
                self.count_ended(flow, other);
            }
        }
    }

    /// Ends the connection, unless it is still held elsewhere. Returns what it was, if not a
    /// broker's.
    pub(super) fn close_layer(&mut self, shared: SharedLayered) -> Option<Other> {
        if Rc::strong_count(&shared) > 1 {
            return None;
        }
        self.call_layer(&shared, |layer, inner| layer.finish(inner));
        let mut layered = Rc::into_inner(shared)?.into_inner();
        let Some(other) = self.finish(layered.inner) else {
            layered.layer.carry_clearances(InnerProgress::Ended);
            return None;
        };
        Some(match layered.kind.form {
            Form::Header => other,
            Form::Records | Form::Frames => Other::Connections(layered.kind.title),
        })
    }

    /// Calls a layer with its inner stream, and puts it on the waiting list if it then waits.
    fn call_layer(
        &mut self,
        shared: &SharedLayered,
        call: impl FnOnce(&mut dyn Layer, &mut dyn Inner),
    ) {
        let layered = &mut *shared.borrow_mut();
        let mut inner = InnerSession {
            sessions: self,
            session: &mut layered.inner,
            ends: &layered.ends,
            outer: &layered.outer,
            title: layered.kind.title,
        };
        call(&mut *layered.layer, &mut inner);
        if layered.is_being_saved {
            let progress = layered.inner_progress();
            layered.layer.carry_clearances(progress);
        }
        if layered.layer.is_waiting() {
            self.waiting.insert(layered.ends.flow(), shared.clone());
        }
    }
}

/// The session inside a layer, as that layer sees it.
struct InnerSession<'a, O> {
    sessions: &'a mut Sessions<O>,
    session: &'a mut Session,
    ends: &'a Ends,
    outer: &'a Wrapping,
    title: &'static str,
}

impl<O: Observer> Inner for InnerSession<'_, O> {
    fn begin(&mut self, wrapping: Wrapping) {
        if let Session::Unknown(_, recogniser) = self.session {
            recogniser.wrapping = wrapping.within(self.outer);
        }
    }

    fn skip_header(&mut self, from: Side, length: usize) {
        if let Session::Unknown(_, recogniser) = self.session {
            recogniser.buffers[from].start_at(length as u64);
        }
    }

    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>) {
        self.sessions.route(self.session, from, stamp, event);
    }

    fn lose_place(&mut self, from: Side, stamp: Stamp, gap: Option<Gap>) {
        self.conclude();
        match (&mut *self.session, gap) {
            (Session::Broker(decoding), _) => self.sessions.lose_place(decoding, from, stamp, gap),
            (Session::Unknown(_, recogniser), None) => recogniser.lose_place(from),
            (_, Some(gap)) => self.receive(from, stamp, StreamEvent::Gap(gap)),
            (_, None) => self.receive(from, stamp, StreamEvent::Unseen),
        }
    }

    fn conclude(&mut self) {
        if let Session::Unknown(ends, recogniser) = self.session
            && let Some(guess) = recogniser.best_guess()
        {
            *self.session = self.sessions.take_over(ends, recogniser, Some(guess));
        }
    }

    fn is_broker_connection(&self) -> bool {
        self.session.handle().is_some()
    }

    fn is_wanted(&self) -> bool {
        self.session.interest() != Interest::None
    }

    fn give_up(&mut self, unreadable: Unreadable) -> Afterwards {
        if self.is_broker_connection() {
            return Afterwards::KeepReading;
        }
        let server = self.ends.addresses[!unreadable.client];
        let is_to_broker = unreadable.names_broker || self.sessions.serves(server.port());
        *self.session = match &*self.session {
            Session::Unknown(_, recogniser) if is_to_broker => {
                let unreadable = Unreadable {
                    wrapping: unreadable.wrapping.within(self.outer),
                    ..unreadable
                };
                Session::Opaque(
                    self.sessions
                        .open_opaque(self.ends, recogniser, &unreadable),
                )
            }
            _ => Session::Other(Other::Connections(self.title)),
        };
        Afterwards::PassThrough
    }

    fn fault(&mut self, role: Side, stamp: Stamp, fault: Fault) {
        if let Some(handle) = self.session.handle() {
            let observer = &mut self.sessions.observer;
            observer.observe(handle, role, stamp, Event::Fault(fault));
        }
    }
}
