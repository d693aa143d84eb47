//! The effects of the commands that open, log in to, tune and close a connection.

use super::Sent;
use crate::model::{Effect, Guarded, Reason, Side, Span, Trouble};
use crate::protocol::rabbitmq_stream::methods::{Arg, Key};
use crate::protocol::rabbitmq_stream::response_code::ResponseCode;
use crate::protocol::sasl::Login;
use crate::protocol::{Emitter, refusal};

#[derive(Default)]
pub struct Handshake {
    /// Whether the connection is known to be still opening. A login at any other time renews a token.
    is_under_way: bool,
}

impl Handshake {
    pub fn interpret(&mut self, sent: &Sent<'_>, out: &mut Emitter<'_>) {
        let arguments = sent.arguments;
        let code = arguments.code().unwrap_or(ResponseCode::OK);
        match (sent.key(), sent.is_response()) {
            (Key::PeerProperties, _) => {
                self.is_under_way = true;
                introduce(sent, out);
            }
            (Key::SaslAuthenticate, false) => {
                let mechanism = arguments.text(Arg::Mechanism).unwrap_or_default();
                let data = arguments.text(Arg::SaslData).unwrap_or_default();
                let user = Login::of(mechanism, data).user;
                sent.emit_only(&[Effect::LoginOffered { user }], out);
            }
            (Key::SaslAuthenticate, true) => {
                let effects: &[Effect<'_>] = match code {
                    ResponseCode::OK if self.is_under_way => &[Effect::LoginAccepted],
                    ResponseCode::OK => &[Effect::Established],
                    ResponseCode::SASL_CHALLENGE => &[],
                    _ => &[Effect::LoginRefused(code.reason(b""))],
                };
                sent.emit_only(effects, out);
            }
            (Key::Tune, _) => tune(sent, out),
            (Key::Open, false) => {
                let vhost = arguments.text(Arg::VirtualHost);
                sent.emit_only(vhost.map(Effect::VirtualHost).as_slice(), out);
            }
            (Key::Open, true) => {
                self.is_under_way = false;
                // After a refusal the broker hangs up without a close, so the refusal is its goodbye.
                let effect = match code {
                    ResponseCode::OK => Effect::Established,
                    _ => Effect::Goodbye(Some(code.reason(b""))),
                };
                sent.emit_only(&[effect], out);
            }
            (Key::Close, false) => {
                let text = arguments.text(Arg::Reason).unwrap_or_default();
                sent.emit_only(
                    &[Effect::Goodbye(Some(reason_to_close(
                        code, text, sent.from,
                    )))],
                    out,
                );
            }
            (Key::Close, true) => sent.emit_only(&[Effect::Goodbye(None)], out),
            _ => sent.emit(&[], out),
        }
    }
}

fn introduce(sent: &Sent<'_>, out: &mut Emitter<'_>) {
    let arguments = sent.arguments;
    let Some(properties) = arguments.get(Arg::Properties) else {
        sent.emit(&[], out);
        return;
    };
    let properties = Guarded(&properties, out.secrets());
    let mut effects = vec![Effect::Introduced {
        properties: &properties,
        product: arguments.property("product"),
        version: arguments.property("version"),
    }];
    let name = arguments.property(match sent.from {
        Side::Client => "connection_name",
        Side::Server => "cluster_name",
    });
    effects.extend(name.filter(|name| !name.is_empty()).map(Effect::Named));
    sent.emit(&effects, out);
}

/// The broker proposes values, and the client's are the ones that hold.
fn tune(sent: &Sent<'_>, out: &mut Emitter<'_>) {
    let number = |name| sent.arguments.number(name).unwrap_or_default() as u32;
    let timeout = Span::seconds(number(Arg::Heartbeat).into());
    let agreed = |side| Effect::HeartbeatAgreed { side, timeout };
    let effects: &[Effect<'_>] = match sent.from {
        Side::Server => &[Effect::HeartbeatOffered(timeout)],
        Side::Client => &[
            Effect::FrameMax(number(Arg::FrameMax)),
            agreed(Side::Client),
            agreed(Side::Server),
        ],
    };
    sent.emit_only(effects, out);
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
