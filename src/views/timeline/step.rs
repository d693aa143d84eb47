//! Adds up the commands, replies and messages of one step, and turns the sums into a row.

use std::borrow::Cow;

use super::fold_key::FoldKey;
use super::is_setup;
use super::rows::{
    Alarm, Backlog, Bounds, Carried, Disposition, Focus, Interleaving, Reply, StepRow, Timing,
};
use crate::model::{
    Acks, Code, Command, CommandNotes, Effect, Kind, Message, MessageNotes, Origin, Prefetch,
    Protocol, Purpose, Receipt, Request, RouteHash, Side, Source, Span, Stamp, Tags, Window,
};
use crate::views::Extent;
use crate::views::arguments::KeyArguments;
use crate::views::wire_excerpt::RouteExcerpt;

/// A wait this long is highlighted. It can also stop later commands from being folded into the
/// steps before it.
pub const PAUSE: Span = Span::seconds(1);

/// A command with its reply, or several commands that are alike.
#[derive(Clone)]
pub struct Step {
    pub fold_key: FoldKey,
    pub purpose: Purpose,
    /// When the first command was sent.
    pub first: Stamp,
    /// It began before the last command of an earlier step.
    pub overlaps_previous: bool,
    /// How many commands just before it the report had no room for.
    pub omitted_before: u64,
    /// When the last command was sent.
    last: Stamp,
    /// The time from the channel's previous command to the first of these.
    delta: Option<Span>,
    /// How many commands it stands for, without their replies.
    count: u64,
    alarm: Option<Alarm>,
    /// The arguments of the first command.
    arguments: KeyArguments,
    /// How the first command settles messages, if it does.
    disposition: Option<Disposition>,
    replies: Option<Replies>,
    /// How long its replies took, or how long the requests or messages that it answers had waited.
    waits: Option<Bounds<Span>>,
    /// The tags of the messages that it carried or settled.
    tags: Option<Bounds<u64>>,
    /// How many messages it settled.
    settled: u64,
    /// Whether some of those were paired with their settlements by inference.
    is_inferred: bool,
    messages: Option<CarriedMessages>,
    /// The unacked deliveries and their prefetch limit: at their peak during its deliveries, or as
    /// they were after its latest settlement.
    window: Option<Window>,
}

#[derive(Clone)]
struct Replies {
    count: u64,
    /// The method and the arguments are those of the first reply.
    method: &'static str,
    arguments: KeyArguments,
}

/// The messages that a step's commands carried.
#[derive(Clone)]
struct CarriedMessages {
    count: u64,
    totals: Carried,
    /// The route of the first message.
    route: RouteExcerpt,
    route_hash: RouteHash,
    has_other_routes: bool,
    /// How the first message is to be acknowledged.
    acks: Acks,
}

impl Step {
    /// Makes a step like this command, but with a count of zero. The caller then counts the command
    /// with [`add_command`](Self::add_command).
    pub fn new(
        fold_key: FoldKey,
        delta: Option<Span>,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        extent: Extent,
    ) -> Step {
        Step {
            fold_key,
            purpose: command.purpose,
            first: origin.stamp,
            overlaps_previous: false,
            omitted_before: 0,
            last: origin.stamp,
            delta,
            count: 0,
            alarm: notes.alarm.map(|(code, why)| Alarm {
                code,
                why: why.into(),
            }),
            arguments: KeyArguments::of(origin.connection.opening.protocol, command, extent),
            disposition: disposition_of(command),
            replies: None,
            waits: None,
            tags: None,
            settled: 0,
            is_inferred: false,
            messages: None,
            window: None,
        }
    }

    #[inline(always)]
    pub fn add_command(&mut self, stamp: Stamp, notes: &CommandNotes<'_>) {
        self.count += 1;
        self.last = stamp;
        if let Some(request) = notes.request {
            widen(&mut self.waits, stamp.since(request.stamp));
        }
        // One command can settle very many messages, so only the first and last give the bounds.
        if let (Some(first), Some(last)) = (notes.settled.first(), notes.settled.last()) {
            self.settled += notes.settled.len() as u64;
            self.is_inferred |= first.pairing == Source::Inferred;
            for settlement in [first, last] {
                widen(&mut self.tags, settlement.tag);
                widen(&mut self.waits, stamp.since(settlement.sent));
            }
            self.window = notes.window;
        }
    }

    /// Adds the reply to one of its commands, which came `wait` after that command.
    pub fn add_reply(
        &mut self,
        wait: Span,
        protocol: &Protocol,
        reply: &Command<'_>,
        extent: Extent,
    ) {
        widen(&mut self.waits, wait);
        let replies = self.replies.get_or_insert_with(|| Replies {
            count: 0,
            method: reply.method,
            arguments: KeyArguments::of(protocol, reply, extent),
        });
        replies.count += 1;
    }

    /// Adds a message that one of its commands carried.
    #[inline(always)]
    pub fn add_message(&mut self, message: &Message<'_>, notes: &MessageNotes<'_>) {
        self.messages
            .get_or_insert_with(|| CarriedMessages::starting_with(message, notes))
            .add(message, notes);
        if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt {
            widen(&mut self.tags, tag);
        }
        let unacked = |window: Option<Window>| window.map(|window| window.unacked);
        if message.kind != Kind::Publish && unacked(notes.window) >= unacked(self.window) {
            self.window = notes.window;
        }
    }

    /// Returns whether a request that `from` sent can be one of its commands.
    pub fn may_hold(&self, request: Request, from: Side) -> bool {
        self.fold_key.method == request.method
            && self.fold_key.from == from
            && (self.first.packet..=self.last.packet).contains(&request.stamp.packet)
    }

    /// Returns whether each of its commands has had a reply.
    pub fn is_answered(&self) -> bool {
        let replies = self.replies.as_ref();
        replies.is_some_and(|replies| replies.count >= self.count)
    }

    pub fn follows_pause(&self) -> bool {
        self.delta.is_some_and(|delta| delta >= PAUSE)
    }

    pub fn has_alarm(&self, code: Code) -> bool {
        self.alarm.as_ref().is_some_and(|alarm| alarm.code == code)
    }

    /// Returns how many commands it stands for, with their replies.
    pub fn commands(&self) -> u64 {
        self.count + self.replies.as_ref().map_or(0, |replies| replies.count)
    }

    pub fn row(&self, interleaving: Interleaving, protocol: &Protocol, extent: Extent) -> StepRow {
        let messages = self.messages.as_ref();
        StepRow {
            first: self.first,
            delta: self.delta,
            follows_pause: self.follows_pause(),
            lasted: self.last.since(self.first),
            interleaving,
            from: self.fold_key.from,
            method: Cow::Borrowed(self.fold_key.method),
            purpose: self.purpose,
            count: self.count,
            arguments: self.arguments.clone(),
            focus: self.focus(protocol, extent),
            messages: messages.map_or(self.settled, |messages| messages.count),
            carried: messages.map(|messages| messages.totals),
            timing: self.timing(),
            backlog: self.backlog(protocol),
            alarm: self.alarm.clone(),
        }
    }

    fn focus(&self, protocol: &Protocol, extent: Extent) -> Focus {
        let messages = self.messages.as_ref();
        let has_messages = messages.is_some() || self.settled > 0;
        if has_messages && extent < Extent::Full && !self.fold_key.has_problems() {
            Focus::Messages {
                disposition: self.disposition,
                route: messages.map(|messages| messages.route.clone()),
                has_other_routes: messages.is_some_and(|messages| messages.has_other_routes),
                tags: self.tags.filter(|_| protocol.tags == Tags::OnTheWire),
                tag_term: protocol.terms.tag.into(),
            }
        } else if self.count > 1 && !is_setup(self.purpose) {
            // Commands other than setup are folded even if their arguments differ.
            Focus::ExampleArguments
        } else {
            Focus::Arguments
        }
    }

    fn timing(&self) -> Option<Timing> {
        let waits = self.waits?;
        let reply = self.replies.as_ref().map(|replies| Reply {
            method: Cow::Borrowed(replies.method),
            arguments: (replies.count == 1).then(|| replies.arguments.clone()),
        });
        Some(Timing {
            waits,
            is_slow: waits.most >= PAUSE,
            is_inferred: self.is_inferred,
            reply,
        })
    }

    fn backlog(&self, protocol: &Protocol) -> Option<Backlog> {
        let acks = self.messages.as_ref().map(|messages| messages.acks);
        if self.purpose == Purpose::Deliver && acks == Some(Acks::Automatic) {
            return Some(Backlog::AutoAck(protocol.terms.auto_ack?.into()));
        }
        let window = self.window?;
        let limit = match window.prefetch {
            Prefetch::Limit(limit) => Some(limit),
            Prefetch::Unlimited | Prefetch::Unknown => None,
        };
        Some(Backlog::Unacked {
            count: window.unacked,
            is_peak: self.messages.is_some() && self.count > 1,
            limit,
            is_full: limit.is_some_and(|limit| window.unacked >= limit),
        })
    }
}

impl CarriedMessages {
    /// Takes the route and the acks from the first message, but does not count it.
    fn starting_with(message: &Message<'_>, notes: &MessageNotes<'_>) -> Self {
        let acks = if message.kind == Kind::Return {
            Acks::Unknown
        } else {
            notes.acks
        };
        CarriedMessages {
            count: 0,
            totals: Carried::default(),
            route: RouteExcerpt::of(message.route),
            route_hash: notes.route,
            has_other_routes: false,
            acks,
        }
    }

    fn add(&mut self, message: &Message<'_>, notes: &MessageNotes<'_>) {
        self.count += 1;
        self.totals.body_bytes = self.totals.body_bytes.saturating_add(message.body.size);
        self.totals.redelivered += u64::from(message.redelivered);
        self.has_other_routes |= self.route_hash != notes.route;
    }
}

fn disposition_of(command: &Command<'_>) -> Option<Disposition> {
    let Some(Effect::Settled(settle)) = command.effects.first() else {
        return None;
    };
    let method = command.method.to_lowercase();
    let is_in_name = method.ends_with(settle.outcome.name());
    Some(Disposition {
        outcome: (!is_in_name).then_some(settle.outcome),
        requeue: settle.requeue,
    })
}

/// Widens the bounds so that they include `value`.
fn widen<T: Ord + Copy>(bounds: &mut Option<Bounds<T>>, value: T) {
    let bounds = bounds.get_or_insert(Bounds {
        least: value,
        most: value,
    });
    bounds.least = bounds.least.min(value);
    bounds.most = bounds.most.max(value);
}
