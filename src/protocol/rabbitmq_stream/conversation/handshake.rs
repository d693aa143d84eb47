//! The effects of the commands that open, log in to, tune and close a connection.

use super::Received;
use crate::model::{Effect, Guarded, Reason, Side, Span, Trouble};
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::rabbitmq_stream::response_code::ResponseCode;
use crate::protocol::sasl::Login;
use crate::protocol::{Emitter, refusal};

/// How far a connection has got in opening.
#[derive(Default)]
pub struct Handshake {
    /// Whether the connection is known to be still opening. A login at any other time renews a
    /// token.
    is_under_way: bool,
}

impl Handshake {
    /// Emits a command that concerns the whole connection, with its effects.
    pub fn interpret(&mut self, received: &Received<'_>, out: &mut Emitter<'_>) {
        let arguments = received.arguments;
        let code = arguments.code().unwrap_or(ResponseCode::OK);
        match (received.key(), received.is_response()) {
            (Key::PeerProperties, _) => {
                self.is_under_way = true;
                introduce(received, out);
            }
            (Key::SaslAuthenticate, false) => {
                let mechanism = arguments.text(Arg::Mechanism).unwrap_or_default();
                let data = arguments.text(Arg::SaslData).unwrap_or_default();
                let user = Login::of(mechanism, data).user;
                received.emit_without_refusal(&[Effect::LoginOffered { user }], out);
            }
            (Key::SaslAuthenticate, true) => {
                let effects: &[Effect<'_>] = match code {
                    ResponseCode::OK if self.is_under_way => &[Effect::LoginAccepted],
                    ResponseCode::OK => &[Effect::Established],
                    ResponseCode::SASL_CHALLENGE => &[],
                    _ => &[Effect::LoginRefused(code.reason(b""))],
                };
                received.emit_without_refusal(effects, out);
            }
            (Key::Tune, _) => tune(received, out),
            (Key::Open, false) => {
                let vhost = arguments.text(Arg::VirtualHost);
                received.emit_without_refusal(vhost.map(Effect::VirtualHost).as_slice(), out);
            }
            (Key::Open, true) => {
                self.is_under_way = false;
                // After a refusal the broker hangs up without a close, so the refusal is its
                // goodbye.
                let effect = match code {
                    ResponseCode::OK => Effect::Established,
                    _ => Effect::Goodbye(Some(code.reason(b""))),
                };
                received.emit_without_refusal(&[effect], out);
            }
            (Key::Close, false) => {
                let text = arguments.text(Arg::Reason).unwrap_or_default();
                let reason = reason_to_close(code, text, received.from);
                received.emit_without_refusal(&[Effect::Goodbye(Some(reason))], out);
            }
            (Key::Close, true) => received.emit_without_refusal(&[Effect::Goodbye(None)], out),
            _ => received.emit(&[], out),
        }
    }
}

/// Emits a `peer-properties` or its response, in which a side gives its product and its name.
fn introduce(received: &Received<'_>, out: &mut Emitter<'_>) {
    let arguments = received.arguments;
    let Some(properties) = arguments.get(Arg::Properties) else {
        received.emit(&[], out);
        return;
    };
    let properties = Guarded(&properties, out.secrets());
    let mut effects = vec![Effect::Introduced {
        properties: &properties,
        product: arguments.property("product"),
        version: arguments.property("version"),
    }];
    let name = arguments.property(match received.from {
        Side::Client => "connection_name",
        Side::Server => "cluster_name",
    });
    effects.extend(name.filter(|name| !name.is_empty()).map(Effect::Named));
    received.emit(&effects, out);
}

/// Emits a `tune`. The broker proposes values, and the client's are the ones that hold.
fn tune(received: &Received<'_>, out: &mut Emitter<'_>) {
    let number = |name| received.arguments.number(name).unwrap_or_default() as u32;
    let timeout = Span::seconds(number(Arg::Heartbeat).into());
    let agreed = |side| Effect::HeartbeatAgreed { side, timeout };
    let effects: &[Effect<'_>] = match received.from {
        Side::Server => &[Effect::HeartbeatOffered(timeout)],
        Side::Client => &[
            Effect::FrameMax(number(Arg::FrameMax)),
            agreed(Side::Client),
            agreed(Side::Server),
        ],
    };
    received.emit_without_refusal(effects, out);
}

fn reason_to_close(code: ResponseCode, text: &[u8], from: Side) -> Reason<'_> {
    let reason = code.reason(text);
    let trouble = match (reason.trouble, from) {
        // A broker that closes a connection with no error does so for an operator, or to shut down.
        (Trouble::None, Side::Server) => Trouble::Forced,
        (by_code, _) => refusal::trouble(text, by_code),
    };
    Reason { trouble, ..reason }
}
