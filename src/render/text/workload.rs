//! Says in a few words what a connection does.

use super::kit::units::Count;
use super::kit::{Ink, Text, describe, text};
use crate::model::Side;
use crate::views::connections::Traffic;
use crate::views::workload::Places;

/// As in "publishes 403 to orders". Each name is cut after `room` bytes.
pub fn describe(traffic: &Traffic, room: usize) -> Text {
    let Traffic {
        totals, workload, ..
    } = traffic;
    let mut lines = Vec::new();
    if totals.published > 0 {
        let targets = places("to", &workload.targets, totals.published, room);
        lines.push(Text::join(
            [text!("publishes {}", Count(totals.published)), targets],
            " ",
        ));
    }
    if totals.returned > 0 {
        lines.push(text!("gets {} back", Count(totals.returned)));
    }
    if totals.delivered > 0 || workload.has_consumers {
        let origins = if workload.queues.named.is_empty() {
            places("via", &workload.exchanges, totals.delivered, room)
        } else {
            places("from", &workload.queues, totals.delivered, room)
        };
        lines.push(Text::join(
            [text!("consumes {}", Count(totals.delivered)), origins],
            " ",
        ));
    }
    if totals.rejected > 0 {
        lines.push(text!(Ink::Warning, "rejects {}", Count(totals.rejected)));
    }

    for side in Side::BOTH {
        if !traffic.captured[side] {
            lines.push(text!(Ink::Dim, "{} not captured", side.noun()));
        }
    }
    if traffic.is_repeat {
        lines.push(Text::of(Ink::Dim, "seen twice"));
    }
    match (lines.is_empty(), totals.commands, traffic.heartbeats) {
        (false, ..) => Text::join(lines, "\n"),
        (true, 0, 0) => Text::of(Ink::Dim, "idle"),
        (true, 0, _) => Text::of(Ink::Dim, "only heartbeats"),
        (true, ..) => Text::of(Ink::Dim, "no messages"),
    }
}

/// As in "to orders, audit and more", for this many messages. It is empty if no place is known.
pub fn places(preposition: &'static str, places: &Places, messages: u64, room: usize) -> Text {
    if places.named.is_empty() {
        return Text::default();
    }
    let names = places.named.iter().map(|place| {
        Text::build(|text| {
            text.put(describe::mark(place.is_inferred))
                .wire_up_to(&place.name, room)
        })
    });
    let more = if places.cover(messages) {
        ""
    } else {
        "and more"
    };
    Text::join(
        [preposition.into(), Text::join(names, ", "), more.into()],
        " ",
    )
}
