//! Reports the login, and what the two sides agree on in it.

use super::{Conversation, emit_command};
use crate::limits::NAME;
use crate::model::{Effect, Purpose, Side, Span, Turn, Visitor};
use crate::protocol::Emitter;
use crate::protocol::stomp::broker::Broker;
use crate::protocol::stomp::frame::Frame;
use crate::protocol::stomp::header_name::HeaderName;
use crate::protocol::stomp::headers::{Escapes, Headers, number};

/// The key that pairs a login with its answer. All other keys are hashes of the ids of receipts.
pub const LOGIN_KEY: u64 = 0;

/// What a `CONNECT` has asked for.
pub struct Login {
    host: Option<Box<[u8]>>,
    heart_beat: HeartBeat,
}

/// The two numbers of a `heart-beat` header, in milliseconds. Zero means never.
#[derive(Clone, Copy, Default)]
struct HeartBeat {
    can_send: u32,
    wants: u32,
}

impl HeartBeat {
    fn of(headers: &Headers<'_>) -> Self {
        let text = headers.raw(HeaderName::HeartBeat).unwrap_or_default();
        let mut numbers = text.split(|&byte| byte == b',').map(number);
        let mut next = || numbers.next().flatten().unwrap_or(0);
        HeartBeat {
            can_send: next(),
            wants: next(),
        }
    }

    /// Returns the time within which the sender of this header must send something to its peer, or
    /// zero if it need not.
    fn timeout(self, peer: HeartBeat) -> Span {
        if self.can_send == 0 || peer.wants == 0 {
            return Span::ZERO;
        }
        Span::millis(self.can_send.max(peer.wants).into())
    }
}

impl Conversation {
    /// Reports a `CONNECT` or a `STOMP`.
    pub(super) fn connect(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        // A client may send more frames before the answer comes. Until then, the versions that it
        // offers decide whether headers have escapes.
        if matches!(headers.raw(HeaderName::AcceptVersion), None | Some(b"1.0")) {
            self.escapes = Escapes::Unused;
        }
        // An error that follows other frames is not about this one, whether we see its answer or
        // not.
        self.frames_before_last_reply = self.frame_counts[Side::Client];
        let host = headers.raw(HeaderName::Host);
        self.login = Some(Login {
            host: host.map(|host| host[..host.len().min(NAME)].into()),
            heart_beat: HeartBeat::of(headers),
        });

        let user = headers
            .raw(HeaderName::Login)
            .filter(|user| !user.is_empty());
        let mut effects = vec![Effect::LoginOffered { user }];
        effects.extend(headers.raw(HeaderName::ClientId).map(Effect::Named));
        let turn = Turn::Asks(LOGIN_KEY);
        emit_command(frame, Purpose::Connection, turn, &effects, out);
    }

    /// Reports a `CONNECTED`, with the version and the heart-beats that it settles on.
    pub(super) fn connected(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        self.escapes = match headers.raw(HeaderName::Version) {
            None | Some(b"1.0") => Escapes::Unused,
            Some(_) => Escapes::Used,
        };
        // The header reads "name/version", and a comment may follow.
        let server = headers.raw(HeaderName::Server);
        let mut words = server
            .into_iter()
            .flat_map(|server| server.split(|&byte| byte == b'/'));
        let product = words.next();
        let version = words
            .next()
            .and_then(|rest| rest.split(|&byte| byte == b' ').next());
        self.broker = Broker::named(product.unwrap_or_default());

        let properties = |visitor: &mut dyn Visitor| {
            for name in [HeaderName::Server, HeaderName::Version, HeaderName::Session] {
                headers.show(name, visitor);
            }
        };
        let introduced = Effect::Introduced {
            properties: &properties,
            product,
            version,
        };
        let mut effects = vec![introduced, Effect::LoginAccepted, Effect::Established];
        let login = self.login.take();
        if let Some(login) = &login {
            // To other brokers, `host` is whatever name the client has reached them by.
            let vhost = login
                .host
                .as_deref()
                .filter(|_| self.broker == Broker::RabbitMq);
            effects.extend(vhost.map(Effect::VirtualHost));

            let client = login.heart_beat;
            let server = HeartBeat::of(headers);
            let timeouts = [
                (Side::Client, client.timeout(server)),
                (Side::Server, server.timeout(client)),
            ];
            effects
                .extend(timeouts.map(|(side, timeout)| Effect::HeartbeatAgreed { side, timeout }));
        }
        let turn = Turn::Answers(LOGIN_KEY);
        emit_command(frame, Purpose::Connection, turn, &effects, out);
    }
}
