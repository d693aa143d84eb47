//! Takes each connection from recognition, through any layers, to its decoder.

use std::collections::BTreeMap;

use super::decoding::Decoding;
use super::layered::SharedLayered;
use super::layers::{Resources, Retry};
use super::opaque::Opaque;
use super::recognise::Recogniser;
use crate::limits::{AWAITING_SECRETS, Limit};
use crate::model::{
    Attempt, Clearance, ClearanceLog, Ends, Fault, FlowId, FlowLog, Handle, Interest, Listener,
    Observer, Other, Placement, Side, Signal, Span, Stamp, StreamEvent, Time,
};
use crate::protocol::{Context, default_ports};
use crate::util::budget::Budget;

/// How long a running capture waits for the protocol of a connection that has a zero window or
/// keeps retransmitting. After that, the connection is reported without a protocol.
const RECOGNITION_TIMEOUT: Span = Span::seconds(2);

/// Reads the connections of one source, and reports what they hold to an observer.
pub struct Sessions<O> {
    pub observer: O,
    /// The connections that were not a broker's, counted by what they were.
    pub other: BTreeMap<Other, u64>,
    pub(super) context: Context,
    /// The memory and the TLS secrets that the layers of all connections share.
    pub(super) resources: Resources,
    /// The connections whose layer is waiting for a TLS secret, in the order in which they began.
    pub(super) waiting: BTreeMap<FlowId, SharedLayered>,
    /// Records which bytes `-w` may save. It is set only while packets are being saved.
    log: Option<ClearanceLog>,
    /// The ports that the user has named as the broker's. If there are none, the defaults count.
    ports: Vec<u16>,
}

/// How far one connection, or the stream inside one of its layers, has been understood.
pub enum Session {
    /// No protocol or layer has been recognised yet.
    Unknown(Box<Ends>, Box<Recogniser>),
    /// A layer unwraps the stream, and has a session for what is inside.
    Layered(SharedLayered),
    /// A protocol's decoder reads the stream.
    Broker(Box<Decoding>),
    /// The connection is a broker's, but cannot be read.
    Opaque(Opaque),
    /// The connection is not a broker's.
    Other(Other),
}

impl<O: Observer> Sessions<O> {
    pub fn new(observer: O, context: Context, ports: Vec<u16>, log: Option<ClearanceLog>) -> Self {
        let resources = Resources {
            buffers: context.bytes.clone(),
            backlogs: Budget::new(&AWAITING_SECRETS),
            decryptor: Default::default(),
            disclosure: context.disclosure,
        };
        Sessions {
            observer,
            other: BTreeMap::new(),
            context,
            resources,
            waiting: BTreeMap::new(),
            log,
            ports,
        }
    }

    /// Adds the lines of a TLS key log.
    pub fn add_keys(&mut self, lines: &[u8]) {
        let added = self.resources.decryptor.borrow_mut().log.add(lines);
        if let Err(limit) = added {
            self.observer.fault(None, Fault::Limit(limit));
        }
    }

    /// Says that the key log is still being written, so a connection should wait for a missing
    /// secret.
    pub fn expect_more_keys(&mut self) {
        self.resources.decryptor.borrow_mut().log.may_grow = true;
    }

    /// Resumes each waiting connection whose TLS secrets have come, or that has waited too long.
    pub fn tick(&mut self) {
        self.retry_layers(Retry::Tick);
    }

    /// Says that the input has ended, so nothing may wait any more.
    pub fn stop_waiting(&mut self) {
        self.resources.decryptor.borrow_mut().log.may_grow = false;
        self.retry_layers(Retry::Last);
    }

    /// Passes an event to a session. An unknown session is replaced once its protocol is
    /// recognised.
    #[inline(always)]
    pub(super) fn route(
        &mut self,
        session: &mut Session,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        match session {
            Session::Unknown(ends, recogniser) => {
                if let Some(next) = self.recognise(ends, recogniser, from, stamp, event) {
                    self.close_stand_in(recogniser);
                    *session = next;
                } else if let Some(stand_in) = recogniser.stand_in {
                    self.report_opaque(stand_in, from, stamp, event);
                    recogniser.journal.forget();
                }
            }
            Session::Layered(layered) => self.pass_to_layer(layered, from, stamp, event),
            Session::Broker(decoding)
                if decoding.hidden_layer.is_some()
                    && let StreamEvent::Bytes(segment) = event =>
            {
                self.decode_or_uncover(session, from, stamp, segment)
            }
            Session::Broker(decoding) => self.decode(decoding, from, stamp, event),
            Session::Opaque(opaque) => self.report_opaque(*opaque, from, stamp, event),
            Session::Other(_) => {}
        }
    }

    /// Ends the connection that was reported without a protocol, if there is one, because the
    /// recogniser has now finished.
    fn close_stand_in(&mut self, recogniser: &mut Recogniser) {
        if let Some(stand_in) = recogniser.stand_in.take() {
            self.observer.close(stand_in.handle);
        }
    }

    /// Ends a session. Returns what its connection was, if not a broker's.
    pub(super) fn finish(&mut self, session: Session) -> Option<Other> {
        match session {
            Session::Unknown(ends, mut recogniser) => {
                let guess = recogniser.best_guess();
                let layered = recogniser.trial.conclude();
                let session =
                    layered.unwrap_or_else(|| self.take_over(&ends, &mut recogniser, guess));
                self.close_stand_in(&mut recogniser);
                self.finish(session)
            }
            Session::Layered(layered) => self.close_layer(layered),
            Session::Broker(decoding) => {
                self.close_decoding(decoding);
                None
            }
            Session::Opaque(opaque) => {
                self.observer.close(opaque.handle);
                None
            }
            Session::Other(other) => Some(other),
        }
    }

    /// Counts a connection that was not a broker's, and logs the end of any that is not still
    /// waiting.
    pub(super) fn count_ended(&mut self, flow: FlowId, other: Option<Other>) {
        if let Some(other) = other {
            *self.other.entry(other).or_default() += 1;
        }
        if let Some(log) = &self.log
            && !self.waiting.contains_key(&flow)
        {
            log.push(Clearance::Ended(flow));
        }
    }
}

impl<O: Observer> Listener for Sessions<O> {
    type Conversation = (FlowId, Session);

    fn serves(&self, port: u16) -> bool {
        if self.ports.is_empty() {
            default_ports().any(|default| default == port)
        } else {
            self.ports.contains(&port)
        }
    }

    fn attempt(&mut self, attempt: Attempt) {
        self.observer.attempt(attempt);
    }

    fn begin(&mut self, ends: Ends) -> Self::Conversation {
        let mut recogniser = Recogniser::new(ends.roles, &self.context.bytes);
        recogniser.log = self.log.clone().map(|log| FlowLog::new(log, ends.flow()));
        if !self.serves(ends.addresses[Side::Server].port()) {
            recogniser.limit_search();
        }
        (
            ends.flow(),
            Session::Unknown(Box::new(ends), Box::new(recogniser)),
        )
    }

    #[inline(always)]
    fn on_event(
        &mut self,
        (flow, session): &mut Self::Conversation,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        self.route(session, from, stamp, event);

        // `-w` holds each packet back until it knows that nothing more of it will be cleared.
        let Some(log) = &self.log else { return };
        match event {
            StreamEvent::Origin(offset) => log.push(Clearance::Origin(*flow, from, offset)),
            StreamEvent::Bytes(_)
            | StreamEvent::Gap(_)
            | StreamEvent::Signal(Signal::Fin | Signal::Reset) => {
                for side in Side::BOTH {
                    log.push(Clearance::Decided(*flow, side, session.decided(side)));
                }
            }
            _ => {}
        }
    }

    fn review(&mut self, (_, session): &mut Self::Conversation, now: Time) {
        if let Session::Unknown(ends, recogniser) = session
            && recogniser.stand_in.is_none()
            && let Some(since) = recogniser.troubled_since()
            && now.since(since.time) >= RECOGNITION_TIMEOUT
        {
            recogniser.stand_in = Some(self.open_unrecognised(ends, recogniser));
            recogniser.journal.forget();
        }
    }

    fn end(&mut self, (flow, session): Self::Conversation) {
        let other = self.finish(session);
        self.count_ended(flow, other);
    }

    fn interest((_, session): &Self::Conversation) -> Interest {
        session.interest()
    }

    fn placed(&mut self, placement: Placement) {
        if let Some(log) = &self.log {
            log.push(Clearance::Placed(placement));
        }
    }

    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit) {
        self.observer.fault(Some(stamp), Fault::Limit(limit));
    }
}

impl Session {
    /// Returns the offset before which nothing more of the side's stream will be cleared for
    /// saving.
    pub(super) fn decided(&self, from: Side) -> u64 {
        match self {
            Session::Unknown(_, recogniser) => {
                let trial = recogniser.trial.decided(from);
                recogniser.buffers[from].offset.min(trial)
            }
            Session::Layered(layered) => layered.borrow().decided(from),
            Session::Broker(decoding) => decoding.decided(from),
            Session::Opaque(_) | Session::Other(_) => u64::MAX,
        }
    }

    pub(super) fn interest(&self) -> Interest {
        match self {
            // Window probes and retransmissions can be minutes apart, and must not be forgotten.
            Session::Unknown(_, recogniser) if recogniser.troubled_since().is_some() => {
                Interest::Broker
            }
            Session::Unknown(..) => Interest::Undecided,
            Session::Layered(layered) => layered.borrow().interest(),
            Session::Broker(_) | Session::Opaque(_) => Interest::Broker,
            Session::Other(_) => Interest::None,
        }
    }

    /// Returns the observer's handle for the connection, if it has been reported as a broker's.
    pub(super) fn handle(&self) -> Option<Handle> {
        match self {
            Session::Layered(layered) => layered.borrow().inner.handle(),
            Session::Broker(decoding) => Some(decoding.handle),
            Session::Opaque(opaque) => Some(opaque.handle),
            Session::Unknown(..) | Session::Other(_) => None,
        }
    }
}
