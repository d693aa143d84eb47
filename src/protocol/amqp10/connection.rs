//! The frames that concern the whole connection: protocol headers, SASL, `open` and `close`.

use super::address::Broker;
use super::composites::{CompositeId, fields};
use super::coverage::Coverage;
use super::error::reason_of;
use super::frame::{Layer, PROTOCOL_HEADER_SIZE};
use super::performative::{CommandInfo, Performative, turn_key};
use super::show::Origin;
use crate::model::{
    Effect, Fault, Guarded, Purpose, Reason, Remedy, Scope, Side, Sides, Span, Trouble, Turn,
    WireType,
};
use crate::protocol::sasl::Login;
use crate::protocol::{Emitter, foreign};
use crate::util::cursor::Flaw;

/// What the two sides have said about the connection as a whole.
#[derive(Default)]
pub struct Connection {
    /// The name of the protocol in each side's first protocol header.
    first_protocols: Sides<Option<&'static str>>,
    /// The layer that each side's latest protocol header started.
    pub layers: Sides<Option<Layer>>,
    /// Whether the client chose the mechanism PLAIN, whose password can also follow a challenge.
    uses_plain: bool,
    /// Whether each side has sent its `open`, or a frame that can only follow that.
    pub opened: Sides<bool>,
    /// Whether each side has sent its `close`.
    pub closed: Sides<bool>,
    /// The largest frame that each side accepts.
    pub frame_max: Sides<Option<u32>>,
    pub broker: Broker,
}

impl Connection {
    /// Reads the protocol header that starts `bytes`. It may be that of another version of AMQP.
    pub fn read_protocol_header(
        &mut self,
        bytes: &[u8],
        coverage: &Coverage,
        out: &mut Emitter<'_>,
    ) {
        let from = out.from;
        let layer = Layer::of(bytes);
        out.clear_unmasked(&bytes[..PROTOCOL_HEADER_SIZE]);
        if self.opened[from] {
            out.flaw(Flaw::expected("a frame, not a second protocol header", 0));
            return;
        }
        self.layers[from] = layer;

        // After a loss, a header of version 1.0 may be the second one, which follows SASL.
        let may_be_second = coverage.losses[from] > 0 && layer.is_some();
        if self.first_protocols[from].is_some() || may_be_second {
            return;
        }
        self.first_protocols[from] = foreign::name(bytes);
        let Some(sent) = self.first_protocols[Side::Client] else {
            return;
        };
        let Some(expected) = self.first_protocols[Side::Server] else {
            return;
        };
        if sent != expected {
            // The broker's way to refuse a version or a layer is to name the one that it wants.
            out.fault(Fault::Mismatch { sent, expected });
        } else if layer == Some(Layer::Tls) {
            out.fault(Fault::Encrypted {
                version: "TLS",
                server_name: None,
                obstacle: "TLS that starts after an AMQP 1.0 protocol header is not decrypted"
                    .into(),
                remedy: Remedy::UseTlsPort,
            });
        }
    }

    /// Returns the user and the credential in a SASL frame, or `None` if it holds no credential.
    pub fn login<'a>(&self, performative: &Performative<'a>) -> Option<Login<'a>> {
        match performative.id {
            CompositeId::SaslInit => {
                let init: fields::SaslInit = performative.fields();
                Some(Login::of(init.mechanism.data, init.initial_response.data))
            }
            CompositeId::SaslResponse => {
                let fields::SaslResponse { response } = performative.fields();
                let mechanism: &[u8] = if self.uses_plain { b"PLAIN" } else { b"" };
                Some(Login::of(mechanism, response.data))
            }
            // The broker's part can be derived from the password, as it is in SCRAM.
            CompositeId::SaslChallenge => {
                let fields::SaslChallenge { challenge } = performative.fields();
                Some(Login::of(b"", challenge.data))
            }
            CompositeId::SaslOutcome => {
                let outcome: fields::SaslOutcome = performative.fields();
                Some(Login::of(b"", outcome.additional_data.data))
            }
            _ => None,
        }
    }

    /// Applies an `open`, a `close` or a SASL frame, and emits it.
    pub fn interpret(&mut self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        // Each SASL frame of the client's is a request, which a challenge or an outcome answers.
        let sasl_key = turn_key(CompositeId::SaslInit, 0);
        match performative.id {
            CompositeId::Open => self.open(performative, out),
            CompositeId::Close => self.close(performative, out),
            CompositeId::SaslInit | CompositeId::SaslResponse => {
                let offer = self.login_offer(performative);
                emit(performative, Turn::Asks(sasl_key), offer.as_slice(), out);
            }
            CompositeId::SaslChallenge => emit(performative, Turn::Answers(sasl_key), &[], out),
            CompositeId::SaslOutcome => {
                let outcome: fields::SaslOutcome = performative.fields();
                let effect = outcome.code.uint().map(login_outcome);
                emit(
                    performative,
                    Turn::Answers(sasl_key),
                    effect.as_slice(),
                    out,
                );
            }
            _ => emit(performative, Turn::OneWay, &[], out),
        }
    }

    /// A `sasl-init` always offers a login. A `sasl-response` does so only if it names a user.
    fn login_offer<'a>(&mut self, performative: &Performative<'a>) -> Option<Effect<'a>> {
        let is_init = performative.id == CompositeId::SaslInit;
        if is_init {
            let init: fields::SaslInit = performative.fields();
            self.uses_plain |= init.mechanism.data == b"PLAIN";
        }
        let user = self.login(performative).and_then(|login| login.user);
        (is_init || user.is_some()).then_some(Effect::LoginOffered { user })
    }

    fn open(&mut self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let from = out.from;
        let open: fields::Open = performative.fields();
        let name_key = match from {
            Side::Client => "connection_name",
            Side::Server => "cluster_name",
        };
        let [product, version, name, establishment_failed] = open.properties.lookup([
            "product",
            "version",
            name_key,
            "amqp:connection-establishment-failed",
        ]);

        if from == Side::Server && product.bytes() == Some(b"RabbitMQ") {
            self.broker = Broker::RabbitMq;
        }
        self.opened[from] = true;
        // The largest number is the default, and means no limit.
        let is_limit = |size: &u32| (1..u32::MAX).contains(size);
        self.frame_max[from] = open.max_frame_size.uint().filter(is_limit);

        let properties = open.properties.contents(Origin::Protocol);
        let properties = Guarded(&properties, out.secrets());
        let mut effects = Vec::new();
        if open.properties.is(WireType::Map) {
            effects.push(Effect::Introduced {
                properties: &properties,
                product: product.bytes(),
                version: version.bytes(),
            });
        }
        if let Some(name) = name.bytes().or(open.container_id.bytes())
            && !name.is_empty()
        {
            effects.push(Effect::Named(name));
        }
        // RabbitMQ's clients name a virtual host in the place of the host.
        let hostname = open.hostname.bytes().unwrap_or_default();
        effects.extend(hostname.strip_prefix(b"vhost:").map(Effect::VirtualHost));
        let smaller_frame_max = self.frame_max.0.into_iter().flatten().min();
        effects.extend(smaller_frame_max.map(Effect::FrameMax));
        // A side's idle timeout binds its peer, which must send something within that time.
        effects.push(Effect::HeartbeatAgreed {
            side: !from,
            timeout: Span::millis(open.idle_time_out.uint().unwrap_or(0).into()),
        });
        if from == Side::Server && !establishment_failed.is_true() {
            effects.push(Effect::Established);
        }

        // The two are a request and its answer only if the client's comes first.
        let key = turn_key(CompositeId::Open, 0);
        let turn = match from {
            Side::Client if !self.opened[Side::Server] => Turn::Asks(key),
            Side::Server if self.opened[Side::Client] => Turn::Answers(key),
            _ => Turn::OneWay,
        };
        emit(performative, turn, &effects, out);
    }

    fn close(&mut self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let fields::Close { error } = performative.fields();
        self.closed[out.from] = true;
        let key = turn_key(CompositeId::Close, 0);
        let turn = if self.closed[!out.from] {
            Turn::Answers(key)
        } else {
            Turn::Asks(key)
        };
        emit(
            performative,
            turn,
            &[Effect::Goodbye(reason_of(error))],
            out,
        );
    }
}

/// Emits a performative that belongs to no session.
fn emit(
    performative: &Performative<'_>,
    turn: Turn,
    effects: &[Effect<'_>],
    out: &mut Emitter<'_>,
) {
    let command = CommandInfo::new(Scope::default(), Purpose::Connection);
    performative.emit(command.with_turn(turn).with_effects(effects), out);
}

/// Returns the effect of a `sasl-outcome` with this code.
fn login_outcome(code: u32) -> Effect<'static> {
    let (text, trouble) = match code {
        0 => return Effect::LoginAccepted,
        1 => (
            "authentication failed (SASL code 1)",
            Trouble::AccessRefused,
        ),
        2 => ("system error (SASL code 2)", Trouble::Other),
        3 => ("permanent system error (SASL code 3)", Trouble::Other),
        4 => ("temporary system error (SASL code 4)", Trouble::Other),
        _ => ("an unknown SASL code", Trouble::Other),
    };
    Effect::LoginRefused(Reason {
        text: text.as_bytes(),
        trouble,
        ..Reason::default()
    })
}
