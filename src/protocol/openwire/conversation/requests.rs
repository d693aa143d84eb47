//! Pairs the broker's responses with the client's requests. A response has only the command id of
//! its request, so what it confirms or refuses has to be remembered.

use super::exception::Exception;
use super::{Conversation, Received, is_queue};
use crate::model::{
    Change, Effect, Entity, Fault, Outcome, Purpose, Reason, Receipt, Settle, Side, Transaction,
};
use crate::protocol::openwire::layout::{Category, get};
use crate::protocol::openwire::limits::{QUEUE_NAME, UNANSWERED, UNANSWERED_ONE_SIDED};
use crate::protocol::openwire::table::{DESTINATION_CHANGE, EXCEPTION, RESPONSE};

/// The `operation_type` of a `DestinationInfo` that adds its destination, rather than removes it.
const ADD_OPERATION: i64 = 0;

/// A request that the broker has not answered yet.
pub struct PendingRequest {
    /// The name of its command, which a refusal is blamed on.
    method: &'static str,
    pub kind: RequestKind,
}

/// What a response needs to know about its request.
pub enum RequestKind {
    Login,
    /// A message, with the tag that we gave it.
    Publish(u64),
    Commit(Transaction),
    AddQueue(Box<[u8]>),
    RemoveQueue(Box<[u8]>),
    Other,
}

impl Conversation {
    /// Remembers a client's command if it asks for a response. If that command is a message, this
    /// returns the receipt with its tag.
    pub(super) fn remember_request(&mut self, received: &mut Received<'_, '_>) -> Receipt {
        let Some(id) = received.request_id() else {
            return Receipt::None;
        };
        let layout = received.command.layout;
        let mut receipt = Receipt::None;
        let kind = match layout.category {
            Category::Connection => RequestKind::Login,
            Category::Message => {
                self.last_publish_tag += 1;
                receipt = Receipt::Owed(self.last_publish_tag);
                RequestKind::Publish(self.last_publish_tag)
            }
            Category::DestinationChange => queue_change(received).unwrap_or(RequestKind::Other),
            // For a commit, `Conversation::transaction` puts in the right kind afterwards.
            _ => RequestKind::Other,
        };
        let method = layout.name;
        self.requests.insert(id, PendingRequest { method, kind });

        if self.requests.len() > self.most_unanswered_by(Side::Server) {
            // Command ids count up, so the lowest is the oldest.
            self.requests.pop_first();
            if self.has_sent[Side::Server] {
                received.out.fault(Fault::Limit(&UNANSWERED));
                received.out.unread();
            } else {
                self.dropped_early_requests = true;
            }
        }
        receipt
    }

    /// Reports a broker's `Response` or `ExceptionResponse`.
    pub(super) fn response(&mut self, received: &mut Received<'_, '_>) {
        if std::mem::take(&mut self.dropped_early_requests) {
            received.out.fault(Fault::Limit(&UNANSWERED_ONE_SIDED));
        }
        let response = received.command;
        let request_id = get!(response, RESPONSE.correlation_id).int();
        let request = request_id.and_then(|id| self.requests.remove(&id));
        let method = request.as_ref().map(|request| request.method);
        let kind = request.map_or(RequestKind::Other, |request| request.kind);

        if response.layout.category == Category::Response {
            self.emit_success(received, kind);
        } else {
            let exception = Exception::of(get!(response, EXCEPTION.exception));
            self.emit_refusal(received, kind, exception.reason(method));
        }
    }

    fn emit_success(&mut self, received: &mut Received<'_, '_>, request: RequestKind) {
        match request {
            RequestKind::Login => {
                let effects = [Effect::LoginAccepted, Effect::Established];
                received.emit(Purpose::Connection, &effects);
            }
            RequestKind::Publish(tag) => {
                let settle = Settle::new(tag..=tag, Outcome::Confirm);
                received.emit(Purpose::Settle, &[Effect::Settled(settle)]);
            }
            RequestKind::AddQueue(name) => {
                let change = Change::Queue {
                    name: &name,
                    settings: None,
                    ready: None,
                };
                received.emit(Purpose::Control, &[Effect::Topology(change)]);
            }
            RequestKind::RemoveQueue(name) => {
                let change = Change::Deleted(Entity::Queue, &name);
                received.emit(Purpose::Control, &[Effect::Topology(change)]);
            }
            RequestKind::Commit(transaction) => {
                self.consumers.commit(transaction);
                received.emit(Purpose::Control, &[Effect::Committed(transaction)]);
            }
            RequestKind::Other => received.emit(Purpose::Control, &[]),
        }
    }

    fn emit_refusal(
        &mut self,
        received: &mut Received<'_, '_>,
        request: RequestKind,
        reason: Reason<'_>,
    ) {
        match request {
            RequestKind::Login => {
                received.emit(Purpose::Connection, &[Effect::LoginRefused(reason)])
            }
            RequestKind::Publish(tag) => {
                let settle = Settle {
                    reason: Some(reason),
                    ..Settle::new(tag..=tag, Outcome::ConfirmNack)
                };
                let effects = [Effect::Settled(settle), Effect::Refused(reason)];
                received.emit(Purpose::Settle, &effects);
            }
            RequestKind::Commit(transaction) => {
                self.consumers.roll_back(transaction);
                let effects = [Effect::Refused(reason), Effect::RolledBack(transaction)];
                received.emit(Purpose::Control, &effects);
            }
            _ => received.emit(Purpose::Control, &[Effect::Refused(reason)]),
        }
    }
}

/// Returns what a `DestinationInfo` asks for, if it adds or removes a queue whose name we can keep.
fn queue_change(received: &mut Received<'_, '_>) -> Option<RequestKind> {
    let info = received.command;
    let name = get!(info, DESTINATION_CHANGE.destination).id()?;
    if !is_queue(name) {
        return None;
    }
    if name.len() > QUEUE_NAME.max {
        received.out.fault(Fault::Limit(&QUEUE_NAME));
        return None;
    }
    Some(match get!(info, DESTINATION_CHANGE.operation_type).int()? {
        ADD_OPERATION => RequestKind::AddQueue(name.into()),
        _ => RequestKind::RemoveQueue(name.into()),
    })
}
