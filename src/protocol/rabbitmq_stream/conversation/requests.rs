//! Keeps the client's requests until they are answered. A response holds little more than a code,
//! so only its request says what the broker has done or refused.

use std::collections::BTreeMap;

use crate::model::{Fault, Purpose, Side};
use crate::protocol::Emitter;
use crate::protocol::rabbitmq_stream::arguments::Arguments;
use crate::protocol::rabbitmq_stream::limits::REQUESTS_KEPT;
use crate::protocol::rabbitmq_stream::methods::{Arg, Method};
use crate::util::budget::Buffer;

/// The unanswered requests of one connection.
#[derive(Default)]
pub struct Requests {
    by_correlation_id: BTreeMap<u64, KeptRequest>,
}

/// A copy of a request's frame.
pub struct KeptRequest {
    method: Method,
    frame: Buffer,
}

impl KeptRequest {
    pub fn arguments(&self) -> Option<Arguments<'_>> {
        Arguments::read(self.method, &self.frame, self.frame.len()).ok()
    }
}

impl Requests {
    /// Returns the request that a command answers, or keeps the command if it is a request.
    pub fn pair(
        &mut self,
        arguments: &Arguments<'_>,
        frame: &[u8],
        out: &mut Emitter<'_>,
    ) -> Option<KeptRequest> {
        let method = arguments.method;
        if method.purpose != Purpose::Control {
            return None;
        }
        let id = arguments.number(Arg::CorrelationId)?;
        match (out.from, method.is_response) {
            (Side::Server, true) => {
                let request = self.by_correlation_id.remove(&id)?;
                return (request.method.key == method.key).then_some(request);
            }
            (Side::Client, false) => {
                if self.by_correlation_id.len() == REQUESTS_KEPT {
                    self.by_correlation_id.pop_first();
                }
                if let Some(frame) = copy(frame, out) {
                    self.by_correlation_id
                        .insert(id, KeptRequest { method, frame });
                }
            }
            _ => {}
        }
        None
    }
}

/// Copies bytes that must outlive their frame, or reports the limit that leaves no room for them.
pub fn copy(bytes: &[u8], out: &mut Emitter<'_>) -> Option<Buffer> {
    let mut buffer = out.context.bytes.buffer();
    match buffer.append(bytes) {
        Ok(()) => Some(buffer),
        Err(limit) => {
            out.fault(Fault::Limit(limit));
            None
        }
    }
}
