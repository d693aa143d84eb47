//! The verdict and the totals, or what a capture holds in place of broker traffic.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Panel;
use super::kit::units::{Count, Counted, Size};
use super::kit::{Ink, Page, Text, describe, text};
use crate::capture::LinkType;
use crate::model::*;

/// How many codes the verdict names, and how many kinds of other traffic a sentence does.
const NAMED: usize = 4;

#[derive(Default)]
pub struct Verdict {
    summary: Option<Summary>,
    causes: BTreeSet<Code>,
}

impl Sink for Verdict {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(_, it) if it.code.severity() > Severity::Info && !it.ongoing => {
                _ = self.causes.insert(it.code)
            }
            Record::Summary(summary) => self.summary = Some(Summary::clone(summary)),
            _ => {}
        }
    }
}

impl Panel for Verdict {
    fn draw(&self, page: &mut Page) {
        let Some(summary) = &self.summary else { return };
        self.headline(summary, &Text::default(), page);
        if has_broker_traffic(summary) {
            page.paragraph_within(3, "  ", &totals(summary));
        }
        page.paragraph_within(2, "  ", &capture(summary, page).in_ink(Ink::Dim));
        if let Some(dropped) = summary.capture.dropped.filter(|&dropped| dropped > 0) {
            let loss = text!(
                Ink::Warning,
                "The capture dropped {}.",
                Counted(dropped, "packet")
            );
            page.paragraph("  ", &loss);
        }
        if let Some(unread) = unread(summary) {
            page.paragraph_within(6, "  ", &unread);
        }
    }
}

impl Verdict {
    /// For the end of a report whose start has scrolled out of sight.
    pub fn repeat(&self, page: &mut Page) {
        let Some(summary) = &self.summary else { return };
        let pointer = if self.causes.is_empty() {
            ""
        } else {
            " See above, or --show findings."
        };
        self.headline(summary, &Text::of(Ink::Dim, pointer), page);
    }

    fn headline(&self, summary: &Summary, remark: &Text, page: &mut Page) {
        let (severity, mut verdict) = self.verdict(summary);
        let sign = Text::of(
            severity.map_or(Ink::Good, Ink::from),
            severity.map_or("✔", describe::sign),
        );
        page.paragraph_within(
            3,
            Text::build(|text| text.append(&sign).put(" ")),
            verdict.append(remark),
        );
    }

    fn verdict(&self, summary: &Summary) -> (Option<Severity>, Text) {
        let severity = match (summary.errors, summary.warnings) {
            (0, 0) if has_broker_traffic(summary) => {
                return (None, Text::of(Ink::Good, "No errors or warnings."));
            }
            (0, 0) => {
                return (
                    Some(Severity::Warning),
                    Text::of(Ink::Warning, "No broker traffic."),
                );
            }
            (0, _) => Severity::Warning,
            _ => Severity::Error,
        };
        let counts = [
            Counted(summary.errors, "error"),
            Counted(summary.warnings, "warning"),
        ];
        let counts = counts
            .into_iter()
            .filter(|count| count.0 > 0)
            .map(|count| text!("{count}"));
        let mut verdict = Text::join(counts, ", ").in_ink(severity.into());
        for (index, code) in self.causes.iter().take(NAMED).enumerate() {
            verdict.put(if index == 0 { ": " } else { ", " }).show(code);
        }
        verdict.put(if self.causes.len() > NAMED {
            " and more."
        } else {
            "."
        });
        (Some(severity), verdict)
    }
}

fn has_broker_traffic(summary: &Summary) -> bool {
    summary.connections > 0 || summary.totals.messages() > 0
}

/// Those that are not zero.
pub fn message_counts(totals: &Totals) -> impl Iterator<Item = (u64, &'static str)> {
    let Totals {
        published,
        delivered,
        returned,
        stored,
        ..
    } = *totals;
    let counts = [
        (published, "published"),
        (returned, "returned"),
        (delivered, "delivered"),
        (stored, "stored"),
    ];
    counts.into_iter().filter(|&(count, _)| count > 0)
}

fn totals(summary: &Summary) -> Text {
    let Summary {
        totals,
        connections,
        closed_cleanly,
        still_open,
        ..
    } = *summary;
    let settled = |settled: u64, of: u64| {
        format!(
            "{}{}",
            if summary.partly_seen && settled < of {
                "at least "
            } else {
                ""
            },
            Count(settled)
        )
    };
    let counts = message_counts(&totals).map(|(count, what)| match what {
        "published" if totals.confirmed > 0 => {
            text!(
                "{} {what} ({} confirmed)",
                Count(count),
                settled(totals.confirmed, count)
            )
        }
        "delivered" if totals.acked > 0 => {
            text!(
                "{} {what} ({} acked)",
                Count(count),
                settled(totals.acked, count)
            )
        }
        _ => text!("{} {what}", Count(count)),
    });
    let mut text = Text::join(counts, ", ");
    match text.is_empty() {
        true if summary.protocols.contains(&Protocol::ENCRYPTED) => {
            text.put("No messages could be read.")
        }
        true => text.put("No messages."),
        false => text.show(format_args!(", {} of bodies.", Size(totals.body_bytes))),
    };
    let otherwise = connections.saturating_sub(closed_cleanly + still_open);
    let shows_goodbye = summary
        .protocols
        .iter()
        .all(|protocol| protocol.goodbye == GoodbyeRule::Expected);
    let ends = [
        (closed_cleanly, "closed cleanly"),
        (
            otherwise,
            if shows_goodbye {
                "not closed cleanly"
            } else {
                "ended"
            },
        ),
        (still_open, "still open"),
    ];
    let ends: Vec<_> = ends.into_iter().filter(|&(count, _)| count > 0).collect();
    let connections = Counted(connections, "connection");
    match ends[..] {
        [] => &mut text,
        [(_, end)] => text.show(format_args!(" {connections}, {end}.")),
        _ => {
            let ends = ends
                .iter()
                .map(|(count, end)| text!("{} {end}", Count(*count)));
            text.show(format_args!(" {connections}: "))
                .append(&Text::join(ends, ", "))
                .put(".")
        }
    };
    text
}

fn capture(summary: &Summary, page: &Page) -> Text {
    let CaptureCounts {
        packets,
        period,
        dropped,
        ..
    } = summary.capture;
    let protocols = Text::join(
        summary
            .protocols
            .iter()
            .map(|protocol| protocol.title.into()),
        ", ",
    );
    let packets = period.map(|(first, _)| {
        let mut text = text!(
            "{} in {} from ",
            Counted(packets, "packet"),
            summary.capture.lasted()
        );
        text.append(&page.style.clock.date(first.captured()));
        text
    });
    let dropped = dropped.map(|dropped| text!("{} dropped", Count(dropped)));
    let name = Text::from_wire(&page.style.input.name);
    Text::join(
        [Some(name), Some(protocols), packets, dropped]
            .into_iter()
            .flatten(),
        " · ",
    )
}

/// What went unread, where that could be what the user is looking for.
fn unread(summary: &Summary) -> Option<Text> {
    let nothing_else = !has_broker_traffic(summary);
    let mut others: Vec<_> = summary
        .capture
        .other
        .iter()
        .filter(|it| nothing_else || is_unreadable(it.0))
        .collect();
    others.sort_by_key(|&(other, count)| {
        (
            !is_unreadable(other),
            matches!(other, Other::Packets(_)),
            Reverse(count),
        )
    });
    let Some(&(first, _)) = others.first() else {
        return (nothing_else && summary.capture.packets == 0)
            .then(|| "The input holds no packets.".into());
    };
    let mut text = Text::from(if nothing_else {
        "The input holds "
    } else {
        "Not decoded: "
    });
    text.append(&Text::join(
        others
            .iter()
            .take(NAMED)
            .map(|&(&it, &count)| other(it, count)),
        ", ",
    ));
    if others.len() > NAMED {
        text.show(format_args!(
            " and {} of traffic",
            Counted((others.len() - NAMED) as u64, "more kind")
        ));
    }
    text.put(match first {
        Other::LinkType(_) => {
            ". If they carry IP, convert the file with: tshark -r FILE -U IP -w out.pcapng"
        }
        Other::Refused(_) => ". Check that the broker is running and listens there.",
        Other::Port(_) | Other::Packets(_) => ". Check the interface and the port of the capture.",
        Other::Connections(_) => ".",
    });
    Some(text)
}

fn other(other: Other, count: u64) -> Text {
    let (packets, connections) = (Counted(count, "packet"), Counted(count, "connection"));
    match other {
        Other::LinkType(number) => match LinkType(number).name() {
            Some(name) => text!("{packets} of the unsupported link type {number} ({name})"),
            None => text!("{packets} of the unsupported link type {number}"),
        },
        Other::Packets(kind) => text!("{packets} ({kind})"),
        Other::Connections(protocol) => text!("{connections} in {protocol}"),
        Other::Port(port) => text!("{connections} to port {port} in no known protocol"),
        Other::Refused(port) => text!("{} to port {port}", Counted(count, "refused connection")),
    }
}

/// For standard error: traffic that we cannot read, and if asked for, that there was no other.
pub fn warning(summary: &Summary, if_empty: bool) -> Option<Text> {
    let is_empty = !has_broker_traffic(summary);
    (is_empty && if_empty || summary.capture.other.keys().any(is_unreadable)).then(|| {
        Text::join(
            [
                if is_empty { "no broker traffic." } else { "" }.into(),
                unread(summary).unwrap_or_default(),
            ],
            " ",
        )
    })
}

fn is_unreadable(other: &Other) -> bool {
    matches!(other, Other::LinkType(_) | Other::Connections(_))
}
