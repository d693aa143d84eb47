//! The publishers or the subscriptions of one connection, by the ids that the client gives them.
//!
//! Only the request that opens one names its stream. Once it has ended, its id can be used again.

use std::collections::BTreeMap;

use super::Received;
use super::requests::copy;
use crate::protocol::Emitter;
use crate::util::budget::Buffer;

/// All the publishers, or all the subscriptions. `State` is what is kept for each of them.
#[derive(Default)]
pub struct Endpoints<State> {
    by_id: BTreeMap<u8, Endpoint<State>>,
}

/// A publisher or a subscription.
#[derive(Default)]
pub struct Endpoint<State> {
    /// The name of its stream, if that is known.
    stream: Option<Buffer>,
    /// The correlation id of the request that opened it, if that was captured.
    opened_by: Option<u64>,
    /// Whether it has ended. It is kept even then, because its messages may still be in flight.
    has_ended: bool,
    pub state: State,
}

impl<State: Default> Endpoints<State> {
    /// Handles a request to open an endpoint, or the response to that. Returns the endpoint if it
    /// is this command that opens it, and not an earlier one.
    ///
    /// The request is enough if its id is free, since the capture may lack the response. If the id
    /// is in use, the broker will most likely refuse.
    pub fn open(
        &mut self,
        received: &Received<'_>,
        out: &mut Emitter<'_>,
    ) -> Option<&mut Endpoint<State>> {
        let id = received.endpoint_id()?;
        let opened_by = received.correlation_id();
        let in_use = self.by_id.get_mut(&id).filter(|known| !known.has_ended);
        match in_use {
            Some(known) if received.is_response() && known.opened_by == opened_by => {
                known.has_ended = !received.is_accepted();
                return None;
            }
            None if !received.is_response() => {}
            _ if received.is_accepted() => {}
            _ => return None,
        }
        let stream = received.request.unwrap_or(received.arguments).stream();
        let endpoint = Endpoint {
            stream: stream.and_then(|stream| copy(stream, out)),
            opened_by,
            ..Endpoint::default()
        };
        Some(self.by_id.entry(id).insert_entry(endpoint).into_mut())
    }

    /// Handles a request to end an endpoint, or the response to that.
    pub fn end(&mut self, received: &Received<'_>) {
        match received.endpoint_id() {
            Some(id) if !received.is_response() => self.get_or_add(id).has_ended = true,
            Some(_) => {}
            // The capture lacks the request, so any of the ids may now be given to another stream.
            None => self.forget_all(),
        }
    }

    /// Returns the endpoint with this id, which is added if the capture lacks its opening.
    pub fn get_or_add(&mut self, id: u8) -> &mut Endpoint<State> {
        self.by_id.entry(id).or_default()
    }

    /// Ends the endpoints that belong to a stream, and returns their ids. Any whose stream is not
    /// known may be among them, and is forgotten.
    pub fn end_all_of(&mut self, stream: &[u8]) -> Vec<u8> {
        self.by_id.retain(|_, endpoint| endpoint.stream.is_some());
        let mut ended = Vec::new();
        for (&id, endpoint) in &mut self.by_id {
            if !endpoint.has_ended && endpoint.stream.as_deref() == Some(stream) {
                endpoint.has_ended = true;
                ended.push(id);
            }
        }
        ended
    }

    /// Returns the ids of the endpoints whose stream is not known.
    pub fn with_unknown_stream(&self) -> impl Iterator<Item = u8> {
        let endpoints = self.by_id.iter();
        endpoints.filter_map(|(&id, endpoint)| endpoint.stream.is_none().then_some(id))
    }

    pub fn stream(&self, id: u8) -> Option<&[u8]> {
        self.by_id.get(&id)?.stream.as_deref()
    }

    pub fn states(&mut self) -> impl Iterator<Item = &mut State> {
        self.by_id.values_mut().map(|endpoint| &mut endpoint.state)
    }

    pub fn has_open(&self) -> bool {
        self.by_id.values().any(|endpoint| !endpoint.has_ended)
    }

    pub fn forget_ended(&mut self) {
        self.by_id.retain(|_, endpoint| !endpoint.has_ended);
    }

    pub fn forget_all(&mut self) {
        self.by_id.clear();
    }
}
