//! What concerns the whole connection: protocol headers, SASL, open and close.

use super::address::Broker;
use super::composites::Id;
use super::coverage::Coverage;
use super::frame::{HEAD, Layer};
use super::performative::{Meaning, Performative, reason, turn};
use super::show::{Contents, Vocabulary};
use crate::model::*;
use crate::protocol::sasl::Login;
use crate::protocol::{Emitter, foreign};

#[derive(Default)]
pub struct Handshake {
    /// The first protocol header of each side.
    greetings: Sides<Option<&'static str>>,
    pub layers: Sides<Option<Layer>>,
    /// The password of PLAIN can also follow a challenge.
    plain: bool,

    opened: Sides<bool>,
    pub closed: Sides<bool>,
    /// The largest frame that each side takes.
    pub frame_max: Sides<Option<u32>>,
    pub broker: Broker,
}

impl Handshake {
    /// `bytes` start with `AMQP`.
    pub fn protocol_header(&mut self, bytes: &[u8], coverage: &Coverage, out: &mut Emitter<'_>) {
        let from = out.from;
        out.clear_head(&bytes[..HEAD]);
        self.layers[from] = Layer::of(bytes);

        if self.greetings[from].is_none()
            && (coverage.losses[from] == 0 || self.layers[from].is_none())
        {
            self.greetings[from] = foreign::name(bytes);
            // The broker's way to refuse a version or a layer is to name the one that it wants.
            match self.greetings.0 {
                [Some(sent), Some(expected)] if sent != expected => {
                    out.fault(Fault::Mismatch { sent, expected })
                }
                [Some(_), Some(_)] if self.layers[from] == Some(Layer::Tls) => {
                    out.fault(Fault::Encrypted {
                        version: "TLS",
                        server_name: None,
                        obstacle:
                            "TLS that starts after an AMQP 1.0 protocol header is not decrypted"
                                .into(),
                        remedy: Remedy::UseTlsPort,
                    })
                }
                _ => {}
            }
        }
    }

    /// Returns `None` for a frame that holds no credential.
    pub fn login<'a>(&self, performative: &Performative<'a>) -> Option<Login<'a>> {
        let mechanism: &[u8] = match performative.id {
            Id::SaslInit => performative.fields[0].data,
            _ if self.plain => b"PLAIN",
            _ => b"",
        };
        Some(Login::of(mechanism, performative.credential()?.data))
    }

    pub fn interpret(&mut self, performative: &Performative<'_>, out: &mut Emitter<'_>) {
        let (from, first) = (out.from, performative.fields[0]);
        let (turn, effect) = match performative.id {
            Id::Open => return self.open(performative, out),
            Id::Close => {
                self.closed[from] = true;
                (
                    performative.turn(0, self.closed[!from]),
                    Some(Effect::Goodbye(reason(first))),
                )
            }
            Id::SaslInit | Id::SaslResponse => {
                self.plain |= performative.id == Id::SaslInit && first.data == b"PLAIN";
                let user = self.login(performative).and_then(|login| login.user);
                let offers = performative.id == Id::SaslInit || user.is_some();
                (
                    turn(Id::SaslInit, 0, false),
                    offers.then_some(Effect::LoginOffered { user }),
                )
            }
            Id::SaslChallenge => (turn(Id::SaslInit, 0, true), None),
            Id::SaslOutcome => (turn(Id::SaslInit, 0, true), first.uint().map(outcome)),
            _ => (Turn::Tells, None),
        };
        performative.emit(meaning(turn, effect.as_slice()), out);
    }

    fn open(&mut self, open: &Performative<'_>, out: &mut Emitter<'_>) {
        let from = out.from;
        let [
            container_id,
            hostname,
            max_frame_size,
            _,
            idle_time_out,
            ..,
            properties,
        ] = open.fields;
        let own_name = if from == Side::Client {
            "connection_name"
        } else {
            "cluster_name"
        };
        let [product, version, name, failed] = properties.lookup([
            "product",
            "version",
            own_name,
            "amqp:connection-establishment-failed",
        ]);
        if from == Side::Server && product.bytes() == Some(b"RabbitMQ") {
            self.broker = Broker::RabbitMq;
        }
        self.opened[from] = true;
        // The largest number is the default, and means no limit.
        self.frame_max[from] = max_frame_size
            .uint()
            .filter(|max| (1..u32::MAX).contains(max));

        let table = Contents(properties, Vocabulary::Protocol);
        let table = Guarded(&table, out.secrets());
        let timeout = Span::millis(idle_time_out.uint().unwrap_or(0).into());
        let effects = [
            properties.is(WireType::Map).then(|| Effect::Introduced {
                properties: &table,
                product: product.bytes(),
                version: version.bytes(),
            }),
            name.bytes()
                .or(container_id.bytes())
                .filter(|name| !name.is_empty())
                .map(Effect::Named),
            hostname
                .bytes()
                .and_then(|name| name.strip_prefix(b"vhost:"))
                .map(Effect::VirtualHost),
            self.frame_max
                .0
                .into_iter()
                .flatten()
                .min()
                .map(Effect::FrameMax),
            Some(Effect::HeartbeatAgreed {
                side: !from,
                timeout,
            }),
            (from == Side::Server && !failed.is_true()).then_some(Effect::Established),
        ];
        let turn = match (from, self.opened[!from]) {
            (Side::Client, false) | (Side::Server, true) => open.turn(0, from == Side::Server),
            _ => Turn::Tells,
        };
        open.emit(
            meaning(turn, &effects.into_iter().flatten().collect::<Vec<_>>()),
            out,
        );
    }
}

fn meaning<'a>(turn: Turn, effects: &'a [Effect<'a>]) -> Meaning<'a> {
    Meaning {
        turn,
        effects,
        ..Meaning::new(Scope::default(), Purpose::Connection)
    }
}

fn outcome(code: u32) -> Effect<'static> {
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
