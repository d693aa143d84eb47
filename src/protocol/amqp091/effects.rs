//! The effects of the methods that can be understood without their channel's state.

use super::arg_reader::Arg;
use super::arguments::MethodCall;
use super::method_emitter::MethodEmitter;
use super::methods::{MethodId, Version, args};
use super::table::Container;
use super::{login, reply};
use crate::model::{
    Effect, Fields, Guarded, Outcome, Reason, Secrets, Settle, Side, Span, Strictness,
};

/// The reason in a `connection.close`, or in a `channel.close`, which has the same arguments.
pub fn close_reason<'a>(call: &MethodCall<'a>) -> Reason<'a> {
    let close: args::Close = call.args();
    let culprit = Version::V091.method(close.class_id.number as u16, close.method_id.number as u16);
    reply::reason(close.reply_code.number, close.reply_text.bytes, culprit)
}

/// What a `basic.ack`, `basic.nack` or `basic.reject` settles. The client settles deliveries, and
/// the broker confirms publishes.
pub fn settlement(call: &MethodCall<'_>, from: Side) -> Settle<'static> {
    match call.method.id {
        MethodId::Ack => {
            let ack: args::Ack = call.args();
            let outcome = match from {
                Side::Client => Outcome::Ack,
                Side::Server => Outcome::Confirm,
            };
            settle_tags(ack.delivery_tag.number, Tags::of(ack.multiple), outcome)
        }
        MethodId::Nack => {
            let nack: args::Nack = call.args();
            let tag = nack.delivery_tag.number;
            let tags = Tags::of(nack.multiple);
            match from {
                Side::Client => Settle {
                    requeue: Some(nack.requeue.is_set()),
                    ..settle_tags(tag, tags, Outcome::Nack)
                },
                Side::Server => settle_tags(tag, tags, Outcome::ConfirmNack),
            }
        }
        _ => {
            let reject: args::Reject = call.args();
            Settle {
                requeue: Some(reject.requeue.is_set()),
                ..settle_tags(reject.delivery_tag.number, Tags::Single, Outcome::Reject)
            }
        }
    }
}

/// Whether a settlement covers only its own tag, or all the earlier ones too.
#[derive(Clone, Copy)]
enum Tags {
    Single,
    Multiple,
}

impl Tags {
    fn of(multiple: Arg<'_>) -> Tags {
        if multiple.is_set() {
            Tags::Multiple
        } else {
            Tags::Single
        }
    }
}

fn settle_tags(tag: u64, tags: Tags, outcome: Outcome) -> Settle<'static> {
    let (range, strictness) = match tags {
        // With `multiple`, tag 0 stands for whatever is outstanding, which may be nothing.
        Tags::Multiple if tag == 0 => (0..=u64::MAX, Strictness::Lenient),
        Tags::Multiple => (0..=tag, Strictness::Strict),
        Tags::Single => (tag..=tag, Strictness::Strict),
    };
    Settle {
        strictness,
        ..Settle::new(range, outcome)
    }
}

/// Emits a method whose effects, if it has any, depend on nothing that came before it.
pub fn emit_stateless(call: &MethodCall<'_>, secrets: Secrets, out: &mut MethodEmitter<'_, '_>) {
    match call.method.id {
        MethodId::Start => {
            let properties = call.args::<args::Start>().server_properties.table();
            let guarded = Guarded(&properties, secrets);
            let mut effects = vec![introduction(properties, &guarded)];
            effects.extend(properties.text("cluster_name").map(Effect::Named));
            out.emit(&effects);
        }
        MethodId::StartOk => {
            let properties = call.args::<args::StartOk>().client_properties.table();
            let guarded = Guarded(&properties, secrets);
            let user = login::of(call).and_then(|login| login.user);
            let mut effects = vec![introduction(properties, &guarded)];
            effects.extend(properties.text("connection_name").map(Effect::Named));
            effects.push(Effect::LoginOffered { user });
            out.emit(&effects);
        }
        // The broker goes on to tune the connection only if the login has succeeded.
        MethodId::Tune => {
            let timeout = Span::seconds(call.args::<args::Tune>().heartbeat.number as i64);
            out.emit(&[Effect::LoginAccepted, Effect::HeartbeatOffered(timeout)]);
        }
        MethodId::TuneOk => {
            let tune_ok: args::TuneOk = call.args();
            let timeout = Span::seconds(tune_ok.heartbeat.number as i64);
            let heartbeat_of = |side| Effect::HeartbeatAgreed { side, timeout };
            out.emit(&[
                Effect::FrameMax(tune_ok.frame_max.number as u32),
                heartbeat_of(Side::Client),
                heartbeat_of(Side::Server),
            ]);
        }
        MethodId::Open => {
            let open: args::Open = call.args();
            out.emit(&[Effect::VirtualHost(open.virtual_host.bytes)]);
        }
        MethodId::OpenOk => out.emit(&[Effect::Established]),
        MethodId::Close => out.emit(&[Effect::Goodbye(Some(close_reason(call)))]),
        MethodId::CloseOk => out.emit(&[Effect::Goodbye(None)]),
        MethodId::Blocked => {
            let reason = call.args::<args::Blocked>().reason.bytes;
            out.emit(&[Effect::Blocked { reason }]);
        }
        MethodId::Unblocked => out.emit(&[Effect::Unblocked]),
        MethodId::ChannelClose => out.emit(&[Effect::ChannelClosed(Some(close_reason(call)))]),
        MethodId::ChannelCloseOk => out.emit(&[Effect::ChannelClosed(None)]),
        _ => out.emit(&[]),
    }
}

/// What a peer's properties say about its software. `guarded` is the same table, with its
/// credentials masked.
fn introduction<'a>(properties: Container<'a>, guarded: &'a dyn Fields) -> Effect<'a> {
    Effect::Introduced {
        properties: guarded,
        product: properties.text("product"),
        version: properties.text("version"),
    }
}
