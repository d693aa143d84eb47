//! A broker's connection that cannot be read, because it is encrypted or has shown no frame. Only
//! what its TCP does can be reported.

use super::layers::{Unreadable, Wrapping};
use super::recognise::Recogniser;
use super::session::Sessions;
use crate::model::{
    Ends, Event, Fault, Handle, Observer, Opening, Protocol, Side, Stamp, StreamEvent,
};

/// A connection that is reported to the observer, although its bytes are not decoded.
#[derive(Clone, Copy)]
pub struct Opaque {
    pub handle: Handle,
    /// The side of the stream that is really the client.
    client: Side,
}

impl<O: Observer> Sessions<O> {
    /// Reports a new connection, and what its TCP has done so far.
    pub(super) fn open_opaque(
        &mut self,
        ends: &Ends,
        recogniser: &Recogniser,
        unreadable: &Unreadable,
    ) -> Opaque {
        let (client, wrapping) = (unreadable.client, &unreadable.wrapping);
        let handle = self.observer.open(Opening {
            protocol: unreadable.protocol,
            client: wrapping.real_client.unwrap_or(ends.addresses[client]),
            server: ends.addresses[!client],
            proxy: wrapping.real_client.map(|_| ends.addresses[client]),
            tls: wrapping.tls,
            websocket: wrapping.websocket.clone(),
            started: ends.started,
            mid_stream: unreadable.mid_stream,
            on_broker_port: true,
            sees_tcp: ends.sees_tcp,
        });
        let opaque = Opaque { handle, client };
        recogniser.replay(|from, stamp, event| self.report_opaque(opaque, from, stamp, event));
        opaque
    }

    /// Reports a connection of which only the port shows that it is a broker's.
    pub(super) fn open_unrecognised(&mut self, ends: &Ends, recogniser: &Recogniser) -> Opaque {
        let unreadable = Unreadable {
            protocol: Protocol::UNRECOGNISED,
            wrapping: Wrapping {
                websocket: recogniser.wrapping.websocket.clone(),
                ..Wrapping::default()
            },
            client: Side::Client,
            mid_stream: true,
            names_broker: false,
        };
        self.open_opaque(ends, recogniser, &unreadable)
    }

    pub(super) fn report_opaque(
        &mut self,
        opaque: Opaque,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        let role = from.role_if_client_is(opaque.client);
        let observer = &mut self.observer;
        match event {
            StreamEvent::Signal(signal) => observer.signal(opaque.handle, role, stamp, signal),
            StreamEvent::Gap(gap) => {
                observer.observe(opaque.handle, role, stamp, Event::Fault(Fault::Gap(gap)))
            }
            StreamEvent::Bytes(_) | StreamEvent::Unseen => {
                observer.observe(opaque.handle, role, stamp, Event::Unread)
            }
            StreamEvent::Start | StreamEvent::Origin(_) => {}
        }
    }
}
