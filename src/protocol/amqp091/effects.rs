//! The effects of the methods that can be understood without their channel's state.

use super::args::Call;
use super::message::Envelope;
use super::methods::{Id, Version};
use super::{login, reply};
use crate::model::{Effect, Guarded, Outcome, Reason, Secrets, Settle, Side, Span, Strictness};

/// Receives what a method means.
pub trait Meaning: FnMut(&[Effect<'_>], Option<&Envelope<'_>>) {}
impl<F: FnMut(&[Effect<'_>], Option<&Envelope<'_>>)> Meaning for F {}

pub fn close_reason<'a>(close: &Call<'a>) -> Reason<'a> {
    let [code, text, class, method, ..] = close.args;
    reply::reason(
        code.number,
        text.bytes,
        Version::V091.method(class.number as u16, method.number as u16),
    )
}

pub fn settle(id: Id, call: &Call<'_>, from: Side) -> Settle<'static> {
    let [tag, first, second, ..] = call.args;
    let (outcome, multiple, requeue) = match (id, from) {
        (Id::Ack, Side::Client) => (Outcome::Ack, first.is_set(), None),
        (Id::Ack, Side::Server) => (Outcome::Confirm, first.is_set(), None),
        (Id::Nack, Side::Client) => (Outcome::Nack, first.is_set(), Some(second.is_set())),
        (Id::Nack, Side::Server) => (Outcome::ConfirmNack, first.is_set(), None),
        _ => (Outcome::Reject, false, Some(first.is_set())),
    };
    let (tags, strictness) = match (tag.number, multiple) {
        (0, true) => (0..=u64::MAX, Strictness::Lenient),
        (tag, true) => (0..=tag, Strictness::Strict),
        (tag, false) => (tag..=tag, Strictness::Strict),
    };
    Settle {
        requeue,
        strictness,
        ..Settle::new(tags, outcome)
    }
}

/// The methods whose meaning depends on nothing before them.
pub fn either_side(call: &Call<'_>, secrets: Secrets, emit: &mut dyn Meaning) {
    let [a, b, c, ..] = call.args;
    let table = if call.method.id == Id::Start {
        c.table()
    } else {
        a.table()
    };
    let properties = Guarded(&table, secrets);
    let introduced = || Effect::Introduced {
        properties: &properties,
        product: table.text("product"),
        version: table.text("version"),
    };
    let effects = match call.method.id {
        Id::Start => [
            Some(introduced()),
            table.text("cluster_name").map(Effect::Named),
            None,
        ],
        Id::StartOk => {
            let user = login::of(call).and_then(|login| login.user);
            [
                Some(introduced()),
                table.text("connection_name").map(Effect::Named),
                Some(Effect::LoginOffered { user }),
            ]
        }
        Id::TuneOk => {
            let agreed = |side| {
                Some(Effect::HeartbeatAgreed {
                    side,
                    timeout: Span::seconds(c.number as i64),
                })
            };
            [
                Some(Effect::FrameMax(b.number as u32)),
                agreed(Side::Client),
                agreed(Side::Server),
            ]
        }
        id => {
            let effect = match id {
                Id::Tune => Effect::LoginAccepted,
                Id::Open => Effect::VirtualHost(a.bytes),
                Id::OpenOk => Effect::Established,
                Id::Close => Effect::Goodbye(Some(close_reason(call))),
                Id::CloseOk => Effect::Goodbye(None),
                Id::Blocked => Effect::Blocked { reason: a.bytes },
                Id::Unblocked => Effect::Unblocked,
                Id::ChannelClose => Effect::ChannelClosed(Some(close_reason(call))),
                Id::ChannelCloseOk => Effect::ChannelClosed(None),
                _ => return emit(&[], None),
            };
            return emit(&[effect], None);
        }
    };
    emit(&effects.into_iter().flatten().collect::<Vec<_>>(), None);
}
