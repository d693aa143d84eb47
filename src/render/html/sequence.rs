//! Draws a finding's evidence as a sequence diagram, with the client on the left.
//!
//! It is a list that the stylesheet lays out, and not SVG, so that its sentences wrap on any screen.

use maud::{Markup, html};

use super::anchor::Anchor;
use super::markup::class;
use crate::model::{Count, Side, Span, Stamp};
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Clock, text};
use crate::views::sequence::{CitedPacket, CommandCounts, Sent, Sequence};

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
                @for sent in &sequence.lead_up {
                    div.row.context {
                        div.when { "pkt " (sent.packet) }
                        div.lane { (arrow(sent, sequence)) }
                    }
                }
                @for (cited, previous) in sequence.cited.iter().zip(previous_stamps) {
                    @if let Some(previous) = previous { (meanwhile(previous, cited, sequence)) }
                    (cited_packet(cited, sequence, clock))
                }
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
        @if commands.others > 0 { p.pause { "and " (Counted(commands.others, "other command")) } }
    }
}

fn arrow(sent: &Sent, sequence: &Sequence) -> Markup {
    html! {
        p class={ "arrow from-" (sent.from.noun()) " " (class(sent.purpose)) }
            title={ "from the " (sent.from.noun()) }
        {
            (sent.method)
            @if sent.count > 1 { " ×" (Count(sent.count)) }
            @if sequence.connection != Some(sent.connection) {
                " " a.dim href=(Anchor::Connection(sent.connection).href()) { "conn " (sent.connection) }
            }
        }
    }
}
