//! Draws one journey as a tree, with the message at its root and a branch for each step.

use super::{TIME_DECIMALS, duration, name};
use crate::model::{Acks, Node, Outcome, Route, Source};
use crate::render::text::kit::describe::{self, NAME_ROOM};
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Ink, Page, Style, Text, text, tree, value};
use crate::views::journeys::{
    BodyPreview, DeadLettering, Event, Journey, MessageSummary, PREVIEW_ROOM, Settled, Start, Step,
    name_room,
};

const MOST_ROOT_CELLS: usize = 6;

pub fn draw(page: &mut Page, journey: &Journey) {
    // A journey always has a branch: a step, or a line on what it lacks.
    let has_branches = true;
    let root = root_cells(journey, &page.style);
    tree::root(page, &root, has_branches);

    for preview in journey.message.iter().flat_map(previews) {
        let mut line = Text::from(tree::stem(false));
        page.clipped(&line.append(&preview).in_ink(Ink::Dim));
    }

    let mut branches = step_rows(journey, &page.style);
    if let Some(missing) = missing_steps(journey) {
        branches.push(vec![missing]);
    }
    for (index, cells) in branches.iter().enumerate() {
        let is_last = index + 1 == branches.len();
        tree::branch(page, tree::fork(is_last), cells);
    }
}

/// Returns the cells that say which message it is, where it went, and when.
fn root_cells(journey: &Journey, style: &Style) -> Vec<Text> {
    let message = journey.message.as_ref();
    let mut id = Text::new();
    id.ink(Ink::Strong);
    match message.and_then(|message| message.message_id.as_ref()) {
        Some(message_id) => id.wire_up_to(message_id, name_room(style.extent)),
        None => id.put("#").number(journey.id.0),
    };
    id.ink(Ink::Plain);
    let mut cells = Vec::with_capacity(MOST_ROOT_CELLS);
    cells.push(id);

    if let Some(message) = message {
        let mut way = route(message.route.as_route());
        if let Start::PublishedBy(publisher) = &journey.start {
            let route = std::mem::replace(&mut way, describe::channel_as_client(publisher));
            way.put(" ")
                .put_in(Ink::Publish, "─▶")
                .put(" ")
                .append(&route);
        }
        cells.push(way);
        cells.push(Size(message.size).text());
    }

    let mut time = style.clock.moment(journey.started, TIME_DECIMALS);
    packet(&mut time, " pkt ", journey.started.packet);
    cells.push(time);

    let late_start = match journey.start {
        Start::PublishedBy(_) => None,
        Start::PublishNotSeen => Some("publish not seen"),
        Start::Continued => Some("continued"),
    };
    if let Some(why) = late_start {
        cells.push(text!(Ink::Dim, "({why})"));
    }
    if let Some(matched_by) = journey.matched_by {
        cells.push(Text::build(|text| {
            text.ink(Ink::Dim)
                .put("(matched by ")
                .put(matched_by.name());
            text.put(")").ink(Ink::Plain)
        }));
    }
    cells
}

/// Writes a packet's number after some words, both dimmed.
fn packet<'t>(text: &'t mut Text, words: &'static str, number: u64) -> &'t mut Text {
    text.ink(Ink::Dim).put(words).number(number).ink(Ink::Plain)
}

fn route(route: Route<'_>) -> Text {
    match (route.exchange, route.key) {
        (Some([]), []) => "(default)".into(),
        (None, []) => "(address not captured)".into(),
        _ => describe::route(route),
    }
}

/// Returns a line for the start of the headers and one for the start of the body, if they are kept.
fn previews(message: &MessageSummary) -> impl Iterator<Item = Text> {
    let titled = |title: &'static str, node: &Node| {
        let mut text = Text::from(title);
        value::inline(&mut text, node.value(), PREVIEW_ROOM);
        text
    };
    let headers = message.headers.as_ref();
    let headers = headers.map(|headers| titled("headers ", headers));
    let body = message.body.as_ref().and_then(|body| body.preview());
    let body = body.as_ref().map(|body| match body {
        BodyPreview::Structured(node) => titled("body ", node),
        BodyPreview::Text(bytes) => {
            Text::build(|text| text.put("body ").wire_up_to(bytes, PREVIEW_ROOM))
        }
    });
    headers.into_iter().chain(body)
}

/// Returns aligned cells for each step: its time, its event, its packet, and remarks.
fn step_rows(journey: &Journey, style: &Style) -> Vec<Vec<Text>> {
    let offset_of = |step: &Step| duration(step.stamp.since(journey.started));
    let offsets: Vec<_> = journey.steps.iter().map(offset_of).collect();
    let offset_width = offsets.iter().map(Text::width).max().unwrap_or(0);

    let mut rows = Vec::new();
    for (step, offset) in journey.steps.iter().zip(&offsets) {
        let padding = offset_width - offset.width();
        let remarks = [
            circumstances(&step.event, style),
            how_settled(step, journey),
        ];
        rows.push(vec![
            Text::build(|text| text.spaces(padding).put("+").append(offset)),
            event(&step.event, style),
            Text::build(|text| packet(text, "pkt ", step.stamp.packet)),
            Text::join(remarks, ", "),
        ]);
    }
    // `align` pads cells of up to a third of the width given. Here they may take half of the page.
    tree::align(&mut rows, style.width * 3 / 2);
    rows
}

/// Says what happened, as in `jobs ─▶ "worker" 2/1` or `confirmed`.
fn event(event: &Event, style: &Style) -> Text {
    match event {
        Event::Delivery {
            queue, consumer, ..
        } => {
            let mut text = name(queue.as_deref().unwrap_or_default(), style);
            text.separate(" ").put_in(Ink::Deliver, "─▶").put(" ");
            text.append(&describe::channel_as_client(consumer));
            text
        }
        Event::Return { reason } => {
            let reason = reason.as_deref().unwrap_or_default();
            let reason = Text::from_wire_up_to(reason, NAME_ROOM);
            Text::join(["returned".into(), reason], ": ").in_ink(Ink::Warning)
        }
        Event::Settlement {
            outcome, consumer, ..
        } => {
            let mut text = verb(*outcome);
            if let Some(consumer) = consumer {
                text.put(" by ")
                    .append(&describe::channel_as_client(consumer));
            }
            text
        }
    }
}

/// Says how a message came to be delivered again, or whether a settlement requeued it.
fn circumstances(event: &Event, style: &Style) -> Text {
    match event {
        Event::Delivery {
            dead_lettering,
            redelivered,
            ..
        } => {
            let mut causes = Vec::new();
            if let Some(dead_lettering) = dead_lettering {
                causes.push(dead_lettered(dead_lettering, style).in_ink(Ink::Warning));
            }
            if *redelivered {
                causes.push(Text::of(Ink::Warning, "redelivered"));
            }
            Text::join(causes, ", ")
        }
        Event::Return { .. } => Text::default(),
        Event::Settlement {
            outcome: Outcome::Confirm | Outcome::ConfirmNack,
            pairing: Source::Inferred,
            ..
        } => Text::of(Ink::Dim, "inferred: it may answer an earlier publish"),
        Event::Settlement { requeue, .. } => requeued(*requeue),
    }
}

/// As in `dead-lettered from jobs (expired)`.
fn dead_lettered(dead_lettering: &DeadLettering, style: &Style) -> Text {
    let queue = name(&dead_lettering.queue, style);
    let reason = name(&dead_lettering.reason, style);
    let mut text = Text::join(["dead-lettered".into(), queue], " from ");
    text.put(" (").append(&reason).put(")");
    text
}

/// Says how a delivery was settled, or that it was not.
fn how_settled(step: &Step, journey: &Journey) -> Text {
    if let Some(settled) = step.settled {
        return settlement(settled);
    }
    let Event::Delivery { acks, auto_ack, .. } = &step.event else {
        return Text::default();
    };
    match acks {
        Acks::Manual => text!(Ink::Warning, "no ack {}", seen(journey)),
        Acks::Batched => text!(Ink::Dim, "no ack {}", seen(journey)),
        Acks::Automatic => auto_ack
            .as_ref()
            .map(|mode| Text::of(Ink::Dim, mode))
            .unwrap_or_default(),
        Acks::Unknown => Text::default(),
    }
}

/// As in `nacked in 1.2 ms, pkt 31, requeued`.
fn settlement(settled: Settled) -> Text {
    let mut text = verb(settled.outcome);
    text.put(" in ").append(&duration(settled.took));
    packet(&mut text, ", pkt ", settled.packet);
    Text::join([text, requeued(settled.requeue)], ", ")
}

/// Says that a publish has had no confirm or no delivery, if that is so.
fn missing_steps(journey: &Journey) -> Option<Text> {
    let seen = seen(journey);
    match (journey.awaits_confirm, journey.awaits_delivery()) {
        (true, true) => Some(text!(Ink::Warning, "no confirm and no delivery {seen}")),
        (true, false) => Some(text!(Ink::Warning, "no confirm {seen}")),
        (false, true) => Some(text!(Ink::Dim, "no delivery {seen}")),
        (false, false) => None,
    }
}

/// Returns the words that complete "no ack" or "no delivery".
fn seen(journey: &Journey) -> &'static str {
    if journey.may_continue {
        "so far"
    } else {
        "seen"
    }
}

fn verb(outcome: Outcome) -> Text {
    let (ink, verb) = match outcome {
        Outcome::Ack => (Ink::Good, "acked"),
        Outcome::Nack => (Ink::Warning, "nacked"),
        Outcome::Reject => (Ink::Warning, "rejected"),
        Outcome::Release => (Ink::Warning, "released"),
        Outcome::Modify => (Ink::Warning, "modified"),
        Outcome::Confirm => (Ink::Good, "confirmed"),
        Outcome::ConfirmNack => (Ink::Warning, "refused by the broker"),
        Outcome::ConfirmUnroutable => (Ink::Warning, "refused as unroutable"),
    };
    Text::build(|text| text.put_in(ink, verb))
}

fn requeued(requeue: Option<bool>) -> Text {
    match requeue {
        Some(true) => "requeued".into(),
        Some(false) => "not requeued".into(),
        None => Text::default(),
    }
}
