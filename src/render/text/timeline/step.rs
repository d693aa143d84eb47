//! Puts the cells of a timeline's step into words.

use super::arguments;
use crate::model::Span;
use crate::render::text::kit::units::{Count, Size, Spread};
use crate::render::text::kit::{Ink, Text, describe, text};
use crate::views::timeline::{
    Backlog, Bounds, Disposition, Focus, Interleaving, Reply, StepRow, Timing,
};

/// A step that took less time than this does not say how long it took.
const SHORTEST_DURATION_SHOWN: Span = Span::millis(1);

/// Returns the time since the previous command, as in `+1.20 s`, or nothing if none has passed.
pub fn delta(step: &StepRow) -> Text {
    let ink = if step.follows_pause {
        Ink::Strong
    } else {
        Ink::Dim
    };
    match step.delta {
        Some(delta) if delta > Span::ZERO => text!(ink, "+{delta}"),
        _ => Text::default(),
    }
}

/// Returns an arrow, after a piece of the bracket that joins steps whose commands alternate.
pub fn direction(step: &StepRow) -> Text {
    let bracket = match step.interleaving {
        Interleaving::Alone => " ",
        Interleaving::First => "╭",
        Interleaving::Middle => "│",
        Interleaving::Last => "╰",
    };
    let mut text = Text::of(Ink::Dim, bracket);
    text.put(describe::arrow(step.from));
    text
}

/// Says what was sent, as in `basic.deliver ×5 jobs, tags 1–5, 640 B in 2.0 ms`.
pub fn command(step: &StepRow) -> Text {
    let mut name = Text::of(step.purpose.into(), &step.method);
    if step.count > 1 {
        name.paint(Ink::Strong, format_args!(" ×{}", Count(step.count)));
    }

    let mut facts = vec![description(step)];
    if step.messages > step.count {
        facts.push(text!("{} messages", Count(step.messages)));
    }
    if let Some(carried) = step.carried {
        facts.push(text!("{}", Size(carried.body_bytes)));
        if carried.redelivered > 0 {
            let count = Count(carried.redelivered);
            facts.push(text!(Ink::Warning, "{count} redelivered"));
        }
    }

    let mut parts = vec![name, Text::join(facts, ", ")];
    if step.lasted >= SHORTEST_DURATION_SHOWN {
        parts.push(text!(Ink::Dim, "in {}", step.lasted));
    }
    Text::join(parts, " ")
}

/// Returns the step's arguments, or else the outcome, route and tags of its messages.
fn description(step: &StepRow) -> Text {
    match &step.focus {
        Focus::Arguments => arguments::of_command(&step.arguments),
        Focus::ExampleArguments => {
            let example = arguments::of_command(&step.arguments);
            if example.is_empty() {
                example
            } else {
                Text::join([Text::of(Ink::Dim, "e.g."), example], " ")
            }
        }
        Focus::Messages {
            disposition,
            route,
            has_other_routes,
            tags,
            tag_term,
        } => {
            let route = route.as_ref().map(|route| {
                let others = if *has_other_routes { " and others" } else { "" };
                let mut text = describe::route(route.as_route());
                text.paint(Ink::Dim, others);
                text
            });
            let parts = [
                disposition.map(disposition_text),
                route,
                tags.map(|tags| tag_range(tag_term, tags)),
            ];
            Text::join(parts.into_iter().flatten(), ", ")
        }
    }
}

fn disposition_text(disposition: Disposition) -> Text {
    let outcome = disposition.outcome.map_or("", |outcome| outcome.name());
    let requeue = match disposition.requeue {
        Some(true) => "requeue",
        Some(false) => "no requeue",
        None => "",
    };
    Text::join([outcome.into(), requeue.into()], ", ")
}

fn tag_range(term: &str, Bounds { least, most }: Bounds<u64>) -> Text {
    if least == most {
        text!("{term} {least}")
    } else {
        text!("{term}s {least}–{most}")
    }
}

/// Says what came of it, as in `◀─ ok 0.4 ms` or `after 12 s, 4/5 unacked`.
pub fn remarks(step: &StepRow) -> Text {
    let mut parts = Vec::new();
    if let Some(timing) = &step.timing {
        parts.push(timing_text(step, timing));
    }
    if let Some(backlog) = &step.backlog {
        parts.push(backlog_text(backlog));
    }
    if let Some(alarm) = &step.alarm {
        let alarm = (alarm.code, alarm.why.as_str());
        parts.push(Text::build(|text| describe::alarm(text, alarm)));
    }
    Text::join(parts, ", ")
}

fn timing_text(step: &StepRow, timing: &Timing) -> Text {
    let ink = if timing.is_slow {
        Ink::Warning
    } else {
        Ink::Plain
    };
    let mark = describe::mark(timing.is_inferred);
    let waits = text!(
        ink,
        "{mark}{}",
        Spread(timing.waits.least, timing.waits.most)
    );
    let Some(reply) = &timing.reply else {
        return Text::join(["after".into(), waits], " ");
    };

    let arrow = describe::arrow(!step.from);
    let mut parts = vec![text!("{arrow} {}", reply_name(step, reply)), waits];
    if let Some(reply_arguments) = &reply.arguments {
        parts.push(arguments::of_reply(reply_arguments, &step.arguments));
    }
    Text::join(parts, " ")
}

/// Returns just `ok` for a `queue.declare-ok` that stands beside its `queue.declare`.
fn reply_name<'a>(request: &StepRow, reply: &'a Reply) -> &'a str {
    let suffix = reply.method.strip_prefix(&*request.method);
    let short = suffix.and_then(|suffix| suffix.strip_prefix('-'));
    short.unwrap_or(&reply.method)
}

fn backlog_text(backlog: &Backlog) -> Text {
    let (count, is_peak, limit, is_full) = match *backlog {
        Backlog::AutoAck(ref mode) => return Text::of(Ink::Dim, mode),
        Backlog::Unacked {
            count,
            is_peak,
            limit,
            is_full,
        } => (count, is_peak, limit, is_full),
    };
    let up_to = if is_peak { "up to " } else { "" };
    match limit {
        Some(limit) if is_full => text!(Ink::Warning, "{up_to}{count}/{limit} unacked: full"),
        Some(limit) => text!("{up_to}{count}/{limit} unacked"),
        None => text!("{up_to}{} unacked", Count(count.into())),
    }
}
