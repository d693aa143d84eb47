//! A broker's connection that cannot be decrypted. Only what its TCP does can be reported.

use super::layers::{Unreadable, Wrapping};
use super::session::Sessions;
use crate::model::{
    Ends, Event, Fault, Handle, Observer, Opening, Protocol, Side, Signal, Stamp, StreamEvent,
};

#[derive(Clone, Copy)]
pub struct Sealed {
    pub handle: Handle,
    /// The side of the stream that is really the client.
    client: Side,
}

impl<O: Observer> Sessions<O> {
    /// Reports a new connection, and the last time that each side showed life before now.
    pub(super) fn open_sealed(
        &mut self,
        ends: &Ends,
        outer: Wrapping,
        unreadable: &Unreadable,
    ) -> Sealed {
        let client = unreadable.client;
        let wrapping = unreadable.wrapping.within(outer);
        let handle = self.observer.open(Opening {
            protocol: Protocol::ENCRYPTED,
            client: wrapping.real_client.unwrap_or(ends.addresses[client]),
            server: ends.addresses[!client],
            proxy: wrapping.real_client.map(|_| ends.addresses[client]),
            tls: wrapping.tls,
            started: ends.started,
            mid_stream: unreadable.mid_stream,
            on_broker_port: true,
            sees_tcp: ends.sees_tcp,
        });
        let mut last_sent =
            Side::BOTH.map(|side| (unreadable.last_sent[side], side.role_if_client_is(client)));
        last_sent.sort();
        for (stamp, role) in last_sent {
            if let Some(stamp) = stamp {
                self.observer.signal(handle, role, stamp, Signal::Data);
            }
        }
        Sealed { handle, client }
    }

    pub(super) fn report_sealed(
        &mut self,
        sealed: Sealed,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        let role = from.role_if_client_is(sealed.client);
        let observer = &mut self.observer;
        match event {
            StreamEvent::Signal(signal) => observer.signal(sealed.handle, role, stamp, signal),
            StreamEvent::Gap(gap) => {
                observer.observe(sealed.handle, role, stamp, Event::Fault(Fault::Gap(gap)))
            }
            StreamEvent::Bytes(_) | StreamEvent::Unseen => {
                observer.observe(sealed.handle, role, stamp, Event::Unread)
            }
            StreamEvent::Start | StreamEvent::Origin(_) => {}
        }
    }
}
