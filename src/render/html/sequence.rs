//! Draws a finding's evidence as a sequence diagram, with the client on the left.
//!
//! It is a list that the stylesheet lays out, and not SVG, so that its sentences wrap on any
//! screen.

use maud::{Markup, html};

use super::anchor::Anchor;
use super::markup::{class, note};
use crate::model::{Count, Purpose, Side, Span, Stamp};
use crate::render::text::kit::{Clock, text};
use crate::views::sequence::{CitedPacket, CommandCounts, Content, Sent, Sequence};

/// A shorter time between two cited packets gets no line of its own.
const NOTABLE_PAUSE: Span = Span::millis(100);

pub fn draw(sequence: &Sequence, clock: &Clock) -> Markup {
    let stamps = sequence.cited.iter().map(|cited| Some(cited.stamp));
    let previous_stamps = std::iter::once(None).chain(stamps);
    html! {
        @if !sequence.cited.is_empty() {
            figure.sequence aria-label="The evidence, as a sequence diagram" {
                div.row.actors { div.when {} div.lane {
                    span { (Side::Client.noun()) } span { (Side::Server.noun()) }
                } }
                @for sent in &sequence.lead_up { (context(sent, sequence)) }
                @for (cited, previous) in sequence.cited.iter().zip(previous_stamps) {
                    @if let Some(previous) = previous { (meanwhile(previous, cited, sequence)) }
                    @if let Some(syn) = cited.refused_syn() { (context(&syn, sequence)) }
                    (cited_packet(cited, sequence, clock))
                }
                @if let Some(commands) = &sequence.afterwards { (afterwards(commands, sequence)) }
                @if sequence.is_partly_forgotten {
                    (note("Arrows are missing, because the page keeps only the latest part of so long a capture."))
                }
            }
        }
    }
}

/// Draws a packet that is not cited itself.
fn context(sent: &Sent, sequence: &Sequence) -> Markup {
    html! {
        div.row.context {
            div.when { "pkt " (sent.packet) }
            div.lane { (arrow(sent, sequence)) }
        }
    }
}

fn afterwards(commands: &CommandCounts, sequence: &Sequence) -> Markup {
    html! {
        @if !commands.kinds.is_empty() {
            div.row.context.meanwhile {
                div.when {}
                div.lane { p.pause { "in the rest of the capture" } (arrows(commands, sequence)) }
            }
        }
    }
}

/// Draws how long it was between two cited packets, and counts what was sent in that time.
fn meanwhile(previous: Stamp, cited: &CitedPacket, sequence: &Sequence) -> Markup {
    let pause = cited.stamp.since(previous);
    html! {
        @if pause >= NOTABLE_PAUSE || !cited.before.kinds.is_empty() {
            div.row.context.meanwhile {
                div.when {}
                div.lane {
                    @if cited.before.kinds.is_empty() {
                        p.pause { (pause) " later" }
                    } @else {
                        p.pause { "in the next " (pause) }
                    }
                    (arrows(&cited.before, sequence))
                }
            }
        }
    }
}

fn cited_packet(cited: &CitedPacket, sequence: &Sequence, clock: &Clock) -> Markup {
    let packet = cited.stamp.packet;
    html! {
        div.row {
            div.when {
                (clock.moment(cited.stamp, 3)) br;
                a href=(Anchor::Packet(packet).href()) { "pkt " (packet) }
            }
            div.lane {
                (arrows(&cited.carried, sequence))
                @if let Some(segment) = cited.bare_segment() { (arrow(segment, sequence)) }
                @for (code, what) in &cited.evidence {
                    p class={ "says tone-" (class(code.severity())) } { (text!("{what}")) }
                }
            }
        }
    }
}

fn arrows(commands: &CommandCounts, sequence: &Sequence) -> Markup {
    html! {
        @for sent in &commands.kinds { (arrow(sent, sequence)) }
        @if commands.others > 0 { p.pause { "and " (Count(commands.others)) " more" } }
    }
}

fn arrow(sent: &Sent, sequence: &Sequence) -> Markup {
    let purpose = match sent.content {
        Content::Command(purpose) => purpose,
        Content::Signal | Content::Segment | Content::Refusal { .. } => Purpose::Connection,
    };
    let other_connection = sent
        .connection
        .filter(|_| sent.connection != sequence.connection);
    html! {
        p class={ "arrow from-" (sent.from.noun()) " " (class(purpose)) }
            title={ "from the " (sent.from.noun()) }
        {
            (sent.label)
            @if sent.count > 1 { " ×" (Count(sent.count)) }
            @if let Some(number) = other_connection {
                " " a.dim href=(Anchor::Connection(number).href()) { "conn " (number) }
            }
        }
    }
}
