//! One line of a timeline: a command with its reply, or a run of like commands.

use super::arg_summary::ArgSummary;
use crate::model::*;
use crate::render::text::kit::units::{Count, Size, Spread};
use crate::render::text::kit::{Extent, Ink, Style, Text, describe, text};

/// A wait this long is worth a second look, and ends a run.
pub const PAUSE: Span = Span::seconds(1);

#[derive(Clone)]
pub struct Step {
    pub fold_key: FoldKey,
    pub purpose: Purpose,
    pub first: Stamp,
    pub last: Stamp,
    /// Since the command before it.
    pub delta: Option<Span>,
    pub count: u64,
    /// It started before the step above it ended.
    pub overlaps: bool,
    /// It fails, or a finding points at it.
    pub notable: bool,
    /// Commands just before it that the report had no room for.
    pub hidden_before: u64,
    /// The finding that points at it.
    pub code: Option<Code>,
    alarm: Text,
    /// Of the first command.
    arg_summary: ArgSummary,
    /// How it settles, where its name does not tell.
    outcome: Text,
    reply: Option<Reply>,
    /// How long the replies took, or the messages that it settles had waited.
    waits: Option<Range<Span>>,
    tags: Option<Range<u64>>,
    settled: u64,
    carried: Option<CarriedMessages>,
    /// The fullest during deliveries, and the latest after settlements.
    window: Option<Window>,
}

/// What commands must share to be folded.
#[derive(Clone, Copy, PartialEq)]
pub struct FoldKey {
    pub from: Side,
    /// A digest of the arguments where they matter, or else of the outcome.
    pub variety: u64,
    pub method: &'static str,
}

#[derive(Clone)]
struct Reply {
    method: &'static str,
    count: u64,
    /// Of the first.
    arg_summary: ArgSummary,
}

/// The messages that commands carried.
#[derive(Clone)]
struct CarriedMessages {
    messages: u64,
    bytes: u64,
    redelivered: u64,
    exchange: Option<Box<[u8]>>,
    key: Box<[u8]>,
    has_other_routes: bool,
    acks: Acks,
}

#[derive(Clone, Copy)]
struct Range<T> {
    least: T,
    most: T,
}

fn widen<T: Ord + Copy>(range: &mut Option<Range<T>>, value: T) {
    let range = range.get_or_insert(Range {
        least: value,
        most: value,
    });
    *range = Range {
        least: range.least.min(value),
        most: range.most.max(value),
    };
}

impl Step {
    /// An empty step for [`add`](Self::add) to count the command in.
    pub fn new(
        fold_key: FoldKey,
        protocol: &Protocol,
        stamp: Stamp,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        extent: Extent,
    ) -> Step {
        let mut alarm = Text::default();
        notes
            .alarm
            .into_iter()
            .for_each(|it| _ = describe::alarm(&mut alarm, it));
        Step {
            fold_key,
            purpose: command.purpose,
            first: stamp,
            last: stamp,
            delta: None,
            count: 0,
            overlaps: false,
            notable: false,
            hidden_before: 0,
            code: notes.alarm.map(|(code, _)| code),
            alarm,
            arg_summary: ArgSummary::of(protocol, command, None, extent),
            outcome: outcome(command),
            reply: None,
            waits: None,
            tags: None,
            settled: 0,
            carried: None,
            window: None,
        }
    }

    pub fn add(&mut self, stamp: Stamp, notes: &CommandNotes<'_>) {
        self.count += 1;
        self.last = stamp;
        if let Some(request) = notes.request {
            widen(&mut self.waits, stamp.since(request.stamp));
        }
        if let (Some(first), Some(last)) = (notes.settled.first(), notes.settled.last()) {
            self.settled += notes.settled.len() as u64;
            for settlement in [first, last] {
                widen(&mut self.tags, settlement.tag);
                widen(&mut self.waits, stamp.since(settlement.sent));
            }
            self.window = notes.window;
        }
    }

    pub fn answer(&mut self, wait: Span, protocol: &Protocol, reply: &Command<'_>, extent: Extent) {
        widen(&mut self.waits, wait);
        let first = || Reply {
            method: reply.method,
            count: 0,
            arg_summary: ArgSummary::of(protocol, reply, Some(&self.arg_summary), extent),
        };
        self.reply.get_or_insert_with(first).count += 1;
    }

    pub fn is_answered(&self) -> bool {
        self.reply
            .as_ref()
            .is_some_and(|reply| reply.count >= self.count)
    }

    /// With the replies.
    pub fn commands(&self) -> u64 {
        self.count + self.reply.as_ref().map_or(0, |reply| reply.count)
    }

    pub fn carry(&mut self, message: &Message<'_>, notes: &MessageNotes<'_>) {
        let Route { exchange, key } = message.route;
        let carried = self.carried.get_or_insert_with(|| CarriedMessages {
            messages: 0,
            bytes: 0,
            redelivered: 0,
            exchange: exchange.map(Box::from),
            key: key.into(),
            has_other_routes: false,
            acks: if message.kind == Kind::Return {
                Acks::Unknown
            } else {
                notes.acks
            },
        });
        carried.messages += 1;
        carried.bytes = carried.bytes.saturating_add(message.body.size);
        carried.redelivered += u64::from(message.redelivered);
        carried.has_other_routes = carried.has_other_routes || carried.route() != message.route;
        if let Receipt::Owed(tag) | Receipt::Possible(tag) = message.receipt {
            widen(&mut self.tags, tag);
        }
        if message.kind != Kind::Publish
            && notes.window.map(|it| it.unacked) >= self.window.map(|it| it.unacked)
        {
            self.window = notes.window;
        }
    }

    /// Time, delta, direction, the command, and remarks. `bracket` ties it to those that it alternates with.
    pub fn cells(
        &self,
        bracket: &'static str,
        protocol: &'static Protocol,
        style: &Style,
    ) -> [Text; 5] {
        let delta = self.delta.filter(|&delta| delta > Span::ZERO);
        let delta =
            delta.map(|it| text!(if it >= PAUSE { Ink::Strong } else { Ink::Dim }, "+{it}"));
        let arrow = Text::build(|text| {
            text.paint(Ink::Dim, bracket)
                .put(describe::arrow(self.fold_key.from))
        });
        let command = self.command(protocol, style.extent);
        [
            style.clock.elapsed(self.first, 3),
            delta.unwrap_or_default(),
            arrow,
            command,
            self.remarks(),
        ]
    }

    fn command(&self, protocol: &'static Protocol, extent: Extent) -> Text {
        let mut name = Text::of(self.purpose.into(), self.fold_key.method);
        if self.count > 1 {
            name.paint(Ink::Strong, format_args!(" ×{}", Count(self.count)));
        }
        let mut parts = Vec::new();
        if extent == Extent::Full || self.notable || self.carried.is_none() && self.settled == 0 {
            let arg_summary = self.arg_summary.text();
            let others_differ =
                self.count > 1 && !is_setup(self.purpose) && !arg_summary.is_empty();
            parts.push(Text::join(
                [
                    Text::of(Ink::Dim, if others_differ { "e.g." } else { "" }),
                    arg_summary,
                ],
                " ",
            ));
        } else {
            parts.push(self.outcome.clone());
            parts.extend(self.carried.iter().map(|carried| {
                let mut route = describe::route(carried.route());
                route.paint(
                    Ink::Dim,
                    if carried.has_other_routes {
                        " and others"
                    } else {
                        ""
                    },
                );
                route
            }));
            parts.extend(self.tags.filter(|_| protocol.tags == Tags::OnTheWire).map(
                |Range { least, most }| match least == most {
                    true => text!("tag {least}"),
                    false => text!("tags {least}–{most}"),
                },
            ));
        }
        let messages = self
            .carried
            .as_ref()
            .map_or(self.settled, |carried| carried.messages);
        parts.extend((messages > self.count).then(|| text!("{} messages", Count(messages))));
        if let Some(CarriedMessages {
            bytes, redelivered, ..
        }) = self.carried
        {
            parts.push(text!("{}", Size(bytes)));
            parts.extend(
                (redelivered > 0)
                    .then(|| text!(Ink::Warning, "{} redelivered", Count(redelivered))),
            );
        }
        let lasted = Some(self.last.since(self.first)).filter(|&lasted| lasted >= Span::millis(1));
        let lasted = lasted
            .map(|lasted| text!(Ink::Dim, "in {lasted}"))
            .unwrap_or_default();
        Text::join([name, Text::join(parts, ", "), lasted], " ")
    }

    fn remarks(&self) -> Text {
        let waits = self.waits.map(|Range { least, most }| {
            Text::of(
                if most >= PAUSE {
                    Ink::Warning
                } else {
                    Ink::Plain
                },
                Spread(least, most),
            )
        });
        let timing = waits.map(|waits| match &self.reply {
            Some(Reply {
                method,
                count,
                arg_summary,
            }) => {
                let name = method
                    .strip_prefix(self.fold_key.method)
                    .and_then(|it| it.strip_prefix('-'));
                let name = text!(
                    "{} {}",
                    describe::arrow(!self.fold_key.from),
                    name.unwrap_or(method)
                );
                Text::join(
                    [
                        name,
                        waits,
                        if *count == 1 {
                            arg_summary.text()
                        } else {
                            Text::default()
                        },
                    ],
                    " ",
                )
            }
            None => Text::join(["after".into(), waits], " "),
        });
        let is_automatic = self.purpose == Purpose::Deliver
            && self
                .carried
                .as_ref()
                .is_some_and(|it| it.acks == Acks::Automatic);
        let window = if is_automatic {
            Some(Text::of(Ink::Dim, "auto-ack"))
        } else {
            self.window.map(|it| self.unacked(it))
        };
        Text::join(
            [timing, window, Some(self.alarm.clone())]
                .into_iter()
                .flatten(),
            ", ",
        )
    }

    fn unacked(&self, Window { unacked, prefetch }: Window) -> Text {
        let up_to = if self.carried.is_some() && self.count > 1 {
            "up to "
        } else {
            ""
        };
        match prefetch {
            Prefetch::Limit(limit) if unacked >= limit => {
                text!(Ink::Warning, "{up_to}{unacked}/{limit} unacked: full")
            }
            Prefetch::Limit(limit) => text!("{up_to}{unacked}/{limit} unacked"),
            _ => text!("{up_to}{} unacked", Count(unacked.into())),
        }
    }
}

/// Returns whether it changes how things are set up, and is not part of the flow of messages.
pub fn is_setup(purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Connection | Purpose::Control)
}

fn outcome(command: &Command<'_>) -> Text {
    let Some(Effect::Settled(settle)) = command.effects.first() else {
        return Text::default();
    };
    let name =
        Some(settle.outcome.name()).filter(|name| !command.method.to_lowercase().ends_with(name));
    let requeue = settle
        .requeue
        .map(|requeue| if requeue { "requeue" } else { "no requeue" });
    Text::join([name, requeue].into_iter().flatten().map(Text::from), ", ")
}

impl CarriedMessages {
    fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }
}
