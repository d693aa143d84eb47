//! Takes each TCP connection from recognition to its decoder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::decoding::Decoding;
use super::recognise::{Recogniser, Recognition, Stage};
use super::tls::TlsSession;
use super::waiting::WaitingRoom;
use crate::limits::Limit;
use crate::model::*;
use crate::net::tls::Decryptor;
use crate::net::{Ends, Interest, Listener, Roles, StreamEvent};
use crate::protocol::{Context, DESCRIPTORS, EarlierBytes};

pub struct Sessions<O> {
    pub observer: O,
    /// The connections that were not a broker's.
    pub other: BTreeMap<Other, u64>,
    pub decryptor: Decryptor,
    pub(super) waiting: WaitingRoom,
    pub(super) context: Context,
    /// Set while packets are being saved.
    pub(super) log: Option<ClearanceLog>,
    /// The broker's ports, according to the user.
    ports: Vec<u16>,
}

pub enum Session {
    Unknown(Ends, Box<Recogniser>),
    Broker(Box<Decoding>),
    /// Shared with the waiting room, where it can outlast its TCP connection.
    Tls(Rc<RefCell<TlsSession>>),
    Other(Other),
}

impl<O: Observer> Sessions<O> {
    pub fn new(observer: O, context: Context, ports: Vec<u16>, log: Option<ClearanceLog>) -> Self {
        let (other, decryptor, waiting) = Default::default();
        Sessions {
            observer,
            other,
            decryptor,
            waiting,
            context,
            log,
            ports,
        }
    }

    /// Where a connection's clearances go. Offsets inside TLS are not those of the packets, so they go nowhere.
    pub(super) fn flow_log(&self, ends: &Ends, recogniser: &Recogniser) -> Option<FlowLog> {
        let log = self.log.clone().filter(|_| recogniser.tls.is_none())?;
        Some(FlowLog::new(log, ends.flow()))
    }

    /// Returns the session that takes over, once it is clear what the connection is.
    fn recognise(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) -> Option<Session> {
        let interrupted = matches!(
            stream_event,
            StreamEvent::Gap(_) | StreamEvent::Signal(Signal::Fin | Signal::Reset)
        );
        let cleared = recogniser.buffers[from].preamble_end;
        let recognition = match stream_event {
            StreamEvent::Bytes(bytes) => {
                recogniser.feed(from, stamp, bytes, ends.roles != Roles::Guess)
            }
            _ => recogniser.best_guess().filter(|_| interrupted),
        };
        // Where the other side speaks something else, frames amid this side's bytes are only its payload.
        let is_payload = |it: &Recognition| {
            !it.greeting && matches!(recogniser.buffers[!it.side].stage, Stage::Foreign(_))
        };
        let recognition = recognition
            .filter(|it| !is_payload(it) || self.serves(ends.addresses[Side::Server].port()));
        if let Some(log) = self.flow_log(ends, recogniser) {
            log.clear(
                from,
                cleared..recogniser.buffers[from].preamble_end,
                Vec::new(),
            );
        }
        if recognition.is_some() || recogniser.is_tls() || interrupted && recogniser.may_be_tls() {
            let mut session = self.take_over(ends, recogniser, recognition);
            if interrupted {
                self.route(&mut session, from, stamp, stream_event);
            }
            return Some(session);
        }
        match stream_event {
            StreamEvent::Start => recogniser.buffers[from].syn = true,
            StreamEvent::Gap(gap) => recogniser.gap(from, stamp, gap),
            StreamEvent::Signal(Signal::Reset)
                if recogniser.buffers[!from].syn && !recogniser.buffers[from].syn =>
            {
                let silent = recogniser.buffers[!from].offset == 0
                    && recogniser.buffers[!from].bytes.is_empty();
                return silent.then(|| Session::Other(Other::Refused(ends.addresses[from].port())));
            }
            StreamEvent::Signal(signal @ (Signal::Fin | Signal::Reset)) => {
                _ = recogniser.hang_up.get_or_insert((from, stamp, signal))
            }
            _ => {}
        }
        let foreign = recogniser
            .buffers
            .0
            .iter()
            .all(|buffer| matches!(buffer.plain_stage(), Stage::Foreign(_)));
        foreign.then(|| Session::Other(describe(ends, recogniser)))
    }

    fn take_over(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        recognition: Option<Recognition>,
    ) -> Session {
        if recognition
            .is_none_or(|recognition| recognition.descriptor.earlier_bytes == EarlierBytes::Useless)
        {
            recogniser.forget();
        }
        match recognition {
            Some(recognition) => Session::Broker(self.open(ends, recogniser, recognition)),
            None if recogniser.may_be_tls() => Session::Tls(self.enter(ends, recogniser)),
            None => Session::Other(describe(ends, recogniser)),
        }
    }

    /// Passes a stream event to a TCP connection's session, or to the session inside its TLS.
    pub(super) fn route(
        &mut self,
        session: &mut Session,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        match session {
            Session::Broker(decoding) => self.decode(decoding, from, stamp, stream_event),
            _ => self.route_undecoded(session, from, stamp, stream_event),
        }
    }

    /// Logs how far the side's stream has now been judged.
    fn log_progress(
        &self,
        (flow, session): &(FlowId, Session),
        from: Side,
        stream_event: StreamEvent<'_>,
    ) {
        let Some(log) = &self.log else { return };
        match stream_event {
            StreamEvent::Origin(offset) => log.push(Clearance::Origin(*flow, from, offset)),
            StreamEvent::Bytes(_)
            | StreamEvent::Gap(_)
            | StreamEvent::Signal(Signal::Fin | Signal::Reset) => Side::BOTH
                .into_iter()
                .for_each(|side| log.push(Clearance::Decided(*flow, side, session.decided(side)))),
            _ => {}
        }
    }

    /// Counts a connection that was not a broker's, and logs the end of any.
    pub(super) fn count_ended(&mut self, flow: FlowId, other: Option<Other>) {
        if let Some(other) = other {
            *self.other.entry(other).or_default() += 1;
        }
        if let Some(log) = self.log.as_ref().filter(|_| !self.is_waiting(flow)) {
            log.push(Clearance::Ended(flow));
        }
    }

    /// Handles an event on any connection but one that is being decoded directly.
    fn route_undecoded(
        &mut self,
        session: &mut Session,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        match session {
            Session::Unknown(ends, recogniser) => {
                if let Some(recognised) =
                    self.recognise(ends, recogniser, from, stamp, stream_event)
                {
                    *session = recognised;
                }
            }
            Session::Tls(tls_session) => self.admit(tls_session, from, stamp, stream_event),
            Session::Broker(_) | Session::Other(_) => {}
        }
    }

    /// Returns what the connection was, if not a broker's.
    pub(super) fn finish(&mut self, session: Session) -> Option<Other> {
        match session {
            Session::Broker(decoding) => {
                self.close(decoding);
                None
            }
            Session::Tls(tls_session) => self.leave(tls_session),
            Session::Other(other) => Some(other),
            Session::Unknown(ends, mut recogniser) => {
                let guess = recogniser.best_guess();
                let session = self.take_over(&ends, &mut recogniser, guess);
                self.finish(session)
            }
        }
    }
}

fn describe(ends: &Ends, recogniser: &Recogniser) -> Other {
    let name = recogniser.buffers.0.iter().find_map(|buffer| {
        if let Stage::Foreign(name) = buffer.plain_stage() {
            name
        } else {
            None
        }
    });
    name.map_or(
        Other::Port(ends.addresses[Side::Server].port()),
        Other::Connections,
    )
}

impl<O: Observer> Listener for Sessions<O> {
    type Conversation = (FlowId, Session);

    fn serves(&self, port: u16) -> bool {
        match &self.ports[..] {
            [] => DESCRIPTORS
                .iter()
                .any(|descriptor| descriptor.ports.contains(&port)),
            ports => ports.contains(&port),
        }
    }

    fn begin(&mut self, ends: Ends) -> Self::Conversation {
        let new = if ends.roles == Roles::Port {
            Recogniser::with_hindsight
        } else {
            Recogniser::new
        };
        (
            ends.flow(),
            Session::Unknown(ends, Box::new(new(&self.context.bytes))),
        )
    }

    fn placed(&mut self, placement: Placement) {
        if let Some(log) = &self.log {
            log.push(Clearance::Placed(placement));
        }
    }

    fn on_event(
        &mut self,
        conversation: &mut Self::Conversation,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        self.route(&mut conversation.1, from, stamp, stream_event);
        if self.log.is_some() {
            self.log_progress(conversation, from, stream_event);
        }
    }

    fn end(&mut self, (flow, session): Self::Conversation) {
        let other = self.finish(session);
        self.count_ended(flow, other);
    }

    fn interest((_, session): &Self::Conversation) -> Interest {
        if let Session::Broker(_) = session {
            Interest::Broker
        } else {
            session.interest()
        }
    }

    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit) {
        self.observer.fault(Some(stamp), Fault::Limit(limit));
    }
}

impl Session {
    /// The offset before which nothing more of the side's stream will be cleared.
    fn decided(&self, from: Side) -> u64 {
        match self {
            Session::Unknown(_, recogniser) => recogniser.buffers[from].offset,
            Session::Broker(decoding) => decoding.decided(from),
            Session::Tls(tls_session) => tls_session.borrow().decided(from),
            Session::Other(_) => u64::MAX,
        }
    }

    pub(super) fn interest(&self) -> Interest {
        match self {
            Session::Broker(_) => Interest::Broker,
            Session::Unknown(..) => Interest::Undecided,
            Session::Tls(tls_session) => tls_session.borrow().interest(),
            Session::Other(_) => Interest::None,
        }
    }
}
