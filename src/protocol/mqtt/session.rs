//! States the effects of the packets that open and close a session, and that change its
//! subscriptions.

use super::Mqtt;
use super::command::Received;
use super::connect::{Connect, LEVEL_3_1};
use super::header::PacketType;
use super::known_version::KnownVersion;
use super::packet::Filters;
use super::properties::{
    ASSIGNED_CLIENT_IDENTIFIER, REASON_STRING, RECEIVE_MAXIMUM, SERVER_KEEP_ALIVE,
    SESSION_EXPIRY_INTERVAL, SUBSCRIPTION_IDENTIFIER, Subject,
};
use super::reason::{self, SESSION_TAKEN_OVER};
use super::subscriptions::sharing;
use crate::model::{
    Acks, Effect, Fault, Lifetime, Outstanding, Prefetch, Put, Reason, Sharing, Side, Span,
    Trouble, Visitor, lossy,
};
use crate::protocol::Emitter;

/// A client owes no ping while it waits for its CONNACK. If the capture lacks that, the wait is
/// taken to end after this long.
const LONGEST_LOGIN: Span = Span::seconds(30);

/// What is known of the session, which may hold messages from before the connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    /// The capture lacks the CONNECT. What the session held at that time has long been delivered.
    Unknown,
    /// The session began with this connection.
    New,
    /// The client has asked for its earlier session, and the broker has not said that there is
    /// none.
    Requested,
    /// The client has asked for its earlier session in MQTT 3.1, whose CONNACK does not say whether
    /// there is one.
    Undisclosed,
}

impl Mqtt {
    /// Reports a CONNECT.
    pub(super) fn connect(
        &mut self,
        received: Received<'_>,
        connect: &Connect<'_>,
        out: &mut Emitter<'_>,
    ) {
        let properties = received.packet.properties;
        self.version = KnownVersion::Stated(received.packet.version);
        self.session = match connect.level {
            _ if connect.clean_session => Session::New,
            LEVEL_3_1 => Session::Undisclosed,
            _ => Session::Requested,
        };
        let secrets = out.secrets();
        let user = connect.shown_user(secrets);
        let settings = |visitor: &mut dyn Visitor| {
            visitor.put_some("version", connect.version_name());
            visitor.put("clean_session", connect.clean_session);
            visitor.put_some("will_topic", connect.will.as_ref().map(|will| will.topic));
            properties.show(&[Subject::Control], secrets, visitor);
        };
        let mut effects = vec![
            Effect::Introduced {
                properties: &settings,
                product: None,
                version: None,
            },
            Effect::LoginOffered {
                user: user.as_deref(),
            },
            keep_alive(Side::Client, connect.keep_alive.into()),
            Effect::HeartbeatDeferred(LONGEST_LOGIN),
        ];
        if !connect.client_id.is_empty() {
            let expiry = properties.number(SESSION_EXPIRY_INTERVAL);
            let is_persistent = !connect.clean_session || expiry.is_some_and(|seconds| seconds > 0);
            effects.push(Effect::SessionClaimed {
                client_id: connect.client_id,
                lifetime: if is_persistent {
                    Lifetime::Persistent
                } else {
                    Lifetime::OneConnection
                },
            });
        }
        if let Some(maximum) = properties.number(RECEIVE_MAXIMUM) {
            effects.push(Effect::SharedPrefetch(Prefetch::Limit(maximum)));
            self.prefetch = Prefetch::Unlimited;
            self.prefetch_of_unknown_subscription = Some(Prefetch::Unlimited);
        }
        received.emit(&effects, out);
    }

    /// Reports a CONNACK. `session_present` is its flag of that name.
    pub(super) fn connack(
        &mut self,
        received: Received<'_>,
        session_present: bool,
        out: &mut Emitter<'_>,
    ) {
        let packet = received.packet;
        let reason = reason::reason(packet, packet.code());
        if reason::is_failure(PacketType::ConnAck, packet.code()) {
            let effect = match reason.trouble {
                Trouble::AccessRefused => Effect::LoginRefused(reason),
                _ => Effect::Goodbye(Some(reason)),
            };
            return received.emit(&[effect], out);
        }

        if self.session == Session::Requested && !session_present {
            self.session = Session::New;
        }
        let assigned_id = packet.properties.text(ASSIGNED_CLIENT_IDENTIFIER);
        let imposed_keep_alive = packet.properties.number(SERVER_KEEP_ALIVE);
        let effects = [
            assigned_id.map(|client_id| Effect::SessionClaimed {
                client_id,
                lifetime: Lifetime::OneConnection,
            }),
            Some(Effect::Established),
            session_present.then_some(Effect::SessionResumed),
            imposed_keep_alive.map(|seconds| keep_alive(Side::Client, seconds)),
            // The broker only answers pings, and owes no traffic of its own.
            Some(keep_alive(Side::Server, 0)),
            Some(Effect::HeartbeatDeferred(Span::ZERO)),
        ];
        received.emit(&Vec::from_iter(effects.into_iter().flatten()), out);
    }

    /// Reports a SUBSCRIBE, which starts a consumer for each new filter.
    pub(super) fn subscribe(
        &mut self,
        received: Received<'_>,
        filters: Filters<'_>,
        out: &mut Emitter<'_>,
    ) {
        let identifier = received.packet.properties.number(SUBSCRIPTION_IDENTIFIER);
        self.keep_request(received, filters, out);
        // The broker may deliver before it answers, so a subscription counts from here.
        let mut effects = Vec::new();
        let mut reached_limit = None;
        for filter in filters.iter() {
            match self.subscriptions.add(filter.text, identifier) {
                Ok(true) => effects.push(Effect::Subscribed {
                    consumer: filter.text,
                    queue: Some(filter.text),
                    sharing: sharing(filter.text),
                    acks: match filter.qos() {
                        Some(0) => Acks::Automatic,
                        _ => Acks::Manual,
                    },
                    prefetch: self.prefetch,
                }),
                Ok(false) => {}
                Err(limit) => reached_limit = Some(limit),
            }
        }
        if let Some(limit) = reached_limit {
            out.fault(Fault::Limit(limit));
        }
        received.emit(&effects, out);
    }

    /// Reports an UNSUBSCRIBE.
    pub(super) fn unsubscribe(
        &mut self,
        received: Received<'_>,
        filters: Filters<'_>,
        out: &mut Emitter<'_>,
    ) {
        self.keep_request(received, filters, out);
        let effects: Vec<_> = filters
            .iter()
            .map(|filter| unsubscribed(filter.text))
            .collect();
        received.emit(&effects, out);
    }

    /// Keeps a request's filters for its answer.
    fn keep_request(
        &mut self,
        received: Received<'_>,
        filters: Filters<'_>,
        out: &mut Emitter<'_>,
    ) {
        let packet_id = received.packet.packet_id.unwrap_or_default();
        let texts = filters.iter().map(|filter| filter.text);
        if let Err(limit) = self.subscriptions.request(packet_id, texts) {
            out.fault(Fault::Limit(limit));
        }
    }

    /// Returns whether no message can be waiting for a subscription with this filter. One may in a
    /// resumed session, and for the group of a shared subscription.
    fn starts_empty(&self, filter: &[u8]) -> bool {
        matches!(self.session, Session::New | Session::Unknown)
            && sharing(filter) == Sharing::Copies
    }

    /// Handles a SUBACK or an UNSUBACK, which has a code for each filter of its request.
    pub(super) fn answer_filters(
        &mut self,
        received: Received<'_>,
        codes: &[u8],
        out: &mut Emitter<'_>,
    ) {
        let packet = received.packet;
        let packet_type = packet.header.packet_type;
        let is_refusal = |code: &u8| reason::is_failure(packet_type, *code);
        let filters = self.subscriptions.answer(packet.packet_id.unwrap_or(0));

        // One refusal stands for all in the packet. It names the first filter that was refused.
        let first_refused = codes.iter().position(is_refusal);
        let filter = first_refused.and_then(|index| filters.get(index));
        let remark = packet.properties.text(REASON_STRING).unwrap_or_default();
        let text = match filter {
            Some(filter) => format!("for \"{}\" {}", lossy(filter), lossy(remark)),
            None => lossy(remark),
        };
        let mut effects = Vec::from_iter(first_refused.map(|index| {
            let (name, _) = reason::meaning(packet_type, codes[index]);
            Effect::Refused(Reason {
                condition: name.map(str::as_bytes),
                text: text.trim_end().as_bytes(),
                ..reason::reason(packet, codes[index])
            })
        }));

        for (index, filter) in filters.iter().enumerate() {
            let is_refused = codes.get(index).is_some_and(is_refusal);
            if packet_type == PacketType::SubAck && is_refused {
                self.subscriptions.remove(filter);
                effects.push(unsubscribed(filter));
            } else if packet_type == PacketType::UnsubAck && !is_refused {
                self.subscriptions.remove(filter);
            } else if packet_type == PacketType::SubAck && self.starts_empty(filter) {
                effects.push(Effect::StartsEmpty { consumer: filter });
            } else if packet_type == PacketType::SubAck && sharing(filter) == Sharing::Queue {
                // The broker keeps messages for a shared subscription only while its group has a
                // member.
                effects.push(Effect::StartsAnywhere { consumer: filter });
            }
        }
        received.emit(&effects, out);
    }
}

/// Reports a DISCONNECT.
pub fn disconnect(received: Received<'_>, out: &mut Emitter<'_>) {
    let packet = received.packet;
    let code = packet.code();
    let goodbye = Effect::Goodbye((code != 0).then(|| reason::reason(packet, code)));
    if code == SESSION_TAKEN_OVER && out.from == Side::Server {
        received.emit(&[Effect::SessionTakenOver, goodbye], out);
    } else {
        received.emit(&[goodbye], out);
    }
}

fn keep_alive(side: Side, seconds: u32) -> Effect<'static> {
    Effect::HeartbeatAgreed {
        side,
        timeout: Span::seconds(seconds.into()),
    }
}

/// Returns the effect of a subscription's end. Its deliveries still have to be acknowledged.
fn unsubscribed(filter: &[u8]) -> Effect<'_> {
    Effect::Unsubscribed {
        consumer: filter,
        outstanding: Outstanding::Kept,
    }
}
