//! Follows one connection's commands, and states what each of them changes.

mod credit;
mod endpoints;
mod handshake;
mod publishers;
mod requests;
mod subscriptions;
mod topology;

use self::endpoints::Endpoints;
use self::handshake::Handshake;
use self::requests::Requests;
use self::subscriptions::Subscriptions;
use super::arguments::Arguments;
use super::messages::Owner;
use super::methods::{Arg, Key};
use super::response_code::ResponseCode;
use crate::model::{
    Command, Effect, Event, GoodbyeRule, Guarded, Scope, Side, Sides, Turn, Wire, lossy,
};
use crate::protocol::Emitter;

/// What is remembered of one connection's commands.
#[derive(Default)]
pub struct Conversation {
    handshake: Handshake,
    requests: Requests,
    publishers: Endpoints<()>,
    subscriptions: Subscriptions,
    /// Whether bytes of this side have been lost or left unread since its last frame.
    is_out_of_sync: Sides<bool>,
    /// What the analysis was last told about the client's goodbye.
    goodbye: Option<GoodbyeRule>,
}

/// A command that is being interpreted.
struct Received<'a> {
    arguments: &'a Arguments<'a>,
    /// The request that it answers, if that was captured and kept.
    request: Option<&'a Arguments<'a>>,
    from: Side,
    frame: &'a [u8],
}

impl Conversation {
    /// Emits a command with its effects. `frame` is its frame, up to the first hole.
    pub fn emit_command(&mut self, arguments: &Arguments<'_>, frame: &[u8], out: &mut Emitter<'_>) {
        let kept = self.requests.pair(arguments, frame, out);
        let request = kept.as_ref().and_then(|kept| kept.arguments());
        let received = Received {
            arguments,
            request: request.as_ref(),
            from: out.from,
            frame,
        };
        match arguments.method.key {
            Key::PeerProperties
            | Key::SaslHandshake
            | Key::SaslAuthenticate
            | Key::Tune
            | Key::Open
            | Key::Close => self.handshake.interpret(&received, out),
            Key::DeclarePublisher
            | Key::Publish
            | Key::PublishConfirm
            | Key::PublishError
            | Key::DeletePublisher => publishers::interpret(&mut self.publishers, &received, out),
            Key::Subscribe
            | Key::Deliver
            | Key::Credit
            | Key::ConsumerUpdate
            | Key::Unsubscribe => self.subscriptions.interpret(&received, out),
            Key::Create | Key::Delete | Key::CreateSuperStream | Key::DeleteSuperStream => {
                topology::interpret(&received, out);
            }
            Key::MetadataUpdate => self.withdraw_stream(&received, out),
            Key::Metadata => emit_metadata(&received, out),
            _ => received.emit(&[], out),
        }
        self.update_goodbye(out);
    }

    /// Returns the publisher or the subscription whose messages a `publish` or a `deliver` carries.
    pub fn owner(&self, arguments: &Arguments<'_>) -> Owner<'_> {
        let id = arguments.endpoint_id().unwrap_or_default();
        match arguments.method.key {
            Key::Publish => Owner {
                stream: self.publishers.stream(id),
                scope: publishers::scope(id),
                consumer: None,
            },
            _ => Owner {
                stream: self.subscriptions.endpoints.stream(id),
                scope: Scope::default(),
                consumer: Some(subscriptions::name(id)),
            },
        }
    }

    /// Handles a `metadata-update`. With it, the broker ends all the publishers and subscriptions
    /// of a stream that was deleted, or that has lost its member on this node.
    fn withdraw_stream(&mut self, received: &Received<'_>, out: &mut Emitter<'_>) {
        let stream = received.arguments.stream().unwrap_or_default();
        self.publishers.end_all_of(stream);
        let endpoints = &mut self.subscriptions.endpoints;
        // A subscription whose stream is not known may have ended, which explains any silence that
        // follows.
        let maybe_ended = endpoints.with_unknown_stream().map(subscriptions::name);
        let mut effects: Vec<_> = maybe_ended.map(credit::dismiss_stall).collect();
        let cancelled = endpoints.end_all_of(stream);
        effects.extend(cancelled.into_iter().map(subscriptions::end));
        received.emit(&effects, out);
    }

    /// Tells the analysis whether to expect a goodbye. Some clients never send `close`. They end
    /// their publishers and subscriptions and then hang up, so a goodbye is expected only of a
    /// client that still has some.
    fn update_goodbye(&mut self, out: &mut Emitter<'_>) {
        let rule = if self.publishers.has_open() || self.subscriptions.endpoints.has_open() {
            GoodbyeRule::Expected
        } else {
            GoodbyeRule::Optional
        };
        if self.goodbye.replace(rule) != Some(rule) {
            out.event(Event::ClientGoodbye(rule));
        }
    }

    /// Notes that a frame from this side has been read.
    pub fn note_frame(&mut self, from: Side) {
        self.is_out_of_sync[from] = false;
    }

    /// Notes that this side has sent bytes which the capture has not shown.
    pub fn note_unseen(&mut self, from: Side) {
        self.is_out_of_sync[from] = true;
        self.subscriptions.forget_credit();
    }

    /// Notes a frame whose command could not be read.
    pub fn note_unread_command(&mut self, out: &mut Emitter<'_>) {
        out.unread();
        self.note_loss(out);
    }

    /// Drops what unread commands may have changed.
    ///
    /// An id can be given to another stream only after a request has ended its use. If one side's
    /// bytes are lost, the other side still shows that request or its response. So the names of the
    /// streams are kept unless both sides are unread at once.
    pub fn note_loss(&mut self, out: &mut Emitter<'_>) {
        self.note_unseen(out.from);
        if self.is_out_of_sync[!out.from] {
            self.publishers.forget_all();
            self.subscriptions.endpoints.forget_all();
        } else if out.from == Side::Client {
            self.publishers.forget_ended();
            self.subscriptions.endpoints.forget_ended();
        }
        self.update_goodbye(out);
    }
}

/// Emits a `metadata` or its response. A client asks for metadata to learn whether a stream exists
/// and is ready, so of the codes in the response only a lack of permission is an error.
fn emit_metadata(received: &Received<'_>, out: &mut Emitter<'_>) {
    let refused = ResponseCode::ACCESS_REFUSED;
    let mut locations = received
        .arguments
        .items(Arg::Streams)
        .filter(|_| received.is_response());
    let stream = locations.find_map(|location| {
        let is_refused = location.lookup(Arg::ResponseCode.name())?.code() == refused;
        location
            .lookup(Arg::Stream.name())
            .filter(|_| is_refused)?
            .content()
    });
    let text = stream.map(describe_stream);
    let refusal = text
        .as_ref()
        .map(|text| Effect::Refused(refused.reason(text.as_bytes())));
    received.emit(refusal.as_slice(), out);
}

fn describe_stream(name: &[u8]) -> String {
    format!("stream '{}'", lossy(name))
}

impl Received<'_> {
    fn key(&self) -> Key {
        self.arguments.method.key
    }

    fn is_response(&self) -> bool {
        self.arguments.method.is_response
    }

    fn is_accepted(&self) -> bool {
        self.arguments.code() == Some(ResponseCode::OK)
    }

    fn correlation_id(&self) -> Option<u64> {
        self.arguments.number(Arg::CorrelationId)
    }

    /// Returns the id of the publisher or the subscription that the command or its request names.
    fn endpoint_id(&self) -> Option<u8> {
        self.request.unwrap_or(self.arguments).endpoint_id()
    }

    /// Emits the command with these effects, and with a refusal if its code is one.
    fn emit(&self, effects: &[Effect<'_>], out: &mut Emitter<'_>) {
        let code = self.arguments.code();
        let Some(code) = code.filter(|code| !code.is_routine_for(self.key())) else {
            self.emit_without_refusal(effects, out);
            return;
        };
        // The broker sends a code and no text, so the text says what the request was about.
        let stream = self.request.unwrap_or(self.arguments).stream();
        let text = stream.map(describe_stream).unwrap_or_default();
        let refusal = Effect::Refused(code.reason(text.as_bytes()));
        self.emit_without_refusal(&[&[refusal], effects].concat(), out);
    }

    /// Emits the command with these effects alone, whatever its code.
    fn emit_without_refusal(&self, effects: &[Effect<'_>], out: &mut Emitter<'_>) {
        let method = self.arguments.method;
        let publisher = self
            .request
            .unwrap_or(self.arguments)
            .number(Arg::PublisherId);
        out.command(Command {
            method: method.name,
            args: &Guarded(self.arguments, out.secrets()),
            channel: None,
            scope: publisher.map_or(Scope::default(), |id| publishers::scope(id as u8)),
            purpose: method.purpose,
            turn: self.turn(),
            effects,
            wire: Wire::new(&[self.frame]),
        });
    }

    /// Says whether the command is a request or a response, with the key that pairs the two.
    fn turn(&self) -> Turn {
        let key = (self.key() as u64) << 32;
        match (self.correlation_id(), self.key(), self.from) {
            (Some(id), ..) if self.is_response() => Turn::Answers(key | id),
            (Some(id), ..) => Turn::Asks(key | id),
            (None, Key::Tune, Side::Server) => Turn::Asks(key),
            (None, Key::Tune, Side::Client) => Turn::Answers(key),
            (None, ..) => Turn::OneWay,
        }
    }
}
