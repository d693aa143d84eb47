//! Draws the summary view: the verdict, the totals, and the traffic that was not decoded.

use super::kit::units::{Count, Counted, Size};
use super::kit::{Ink, Input, Page, Style, Text, describe, text};
use super::{Panel, unjudged, workload};
use crate::capture::LinkType;
use crate::model::{Other, Severity, Summary};
use crate::views::Extent;
use crate::views::summary::{
    self, FinalState, Overview, Rejections, Settled, Trouble, Verdict, final_states,
    has_broker_traffic, has_encrypted_traffic, has_unsupported_traffic, undecoded_traffic,
};
use crate::views::tally::Activity;

/// A sentence names at most this many codes, or kinds of undecoded traffic.
const MAX_NAMED: usize = 4;
/// These two are the advice for an input without a single packet.
const SILENT_PORT: &str = "The input holds no packets. The clients may use another port, as they do \
    for TLS, or another interface. A relay sees any client that is pointed at it: \
    --listen 5673 --upstream amqps://HOST";
const UNUSED_RELAY: &str =
    "No traffic has passed through the relay. Clients must connect to the address of --listen.";
const INDENT: &str = "  ";

/// The most lines that each paragraph may take.
mod height {
    pub const VERDICT: usize = 3;
    pub const TOTALS: usize = 3;
    pub const CAPTURE: usize = 2;
    pub const UNDECODED: usize = 6;
}

impl Panel for Overview {
    fn draw(&self, page: &mut Page) {
        let Some(summary) = &self.summary else { return };
        draw_verdict(summary, &self.trouble, &Text::default(), page);

        if has_broker_traffic(summary) {
            let totals = Text::join(
                [messages_sentence(summary), connections_sentence(summary)],
                " ",
            );
            page.paragraph_within(height::TOTALS, INDENT, &totals);
        }
        if let rejected @ 1.. = summary.totals.rejected {
            let sentence = rejections_sentence(rejected, &self.rejections);
            page.paragraph_within(height::TOTALS, INDENT, &sentence);
        }
        let capture = describe_capture(summary, &page.style).in_ink(Ink::Dim);
        page.paragraph_within(height::CAPTURE, INDENT, &capture);

        if let Some(range) = &summary.range {
            page.paragraph(INDENT, &super::range::describe(range, &page.style.clock));
        }
        if let Some(dropped @ 1..) = summary.capture.dropped {
            page.paragraph(INDENT, &dropped_sentence(dropped));
        }
        if let Some(undecoded) = describe_undecoded(summary, &page.style.input) {
            page.paragraph_within(height::UNDECODED, INDENT, &undecoded);
        }
        if !defers_unjudged(summary, page) {
            unjudged::draw(summary, page);
        }
    }
}

/// Draws what was not judged, for a report that has shown its findings.
pub fn draw_unjudged_after_findings(overview: &Overview, page: &mut Page) {
    if let Some(summary) = &overview.summary
        && defers_unjudged(summary, page)
    {
        unjudged::draw_briefly(summary, page);
    }
}

/// Returns whether the list of what was not judged waits until after the findings. It does in a
/// report with errors or warnings, so that those follow the verdict closely.
fn defers_unjudged(summary: &Summary, page: &Page) -> bool {
    page.style.extent == Extent::Brief && matches!(Verdict::of(summary), Verdict::Trouble(_))
}

/// Draws the verdict again, for the end of a report whose start has scrolled out of sight.
pub fn repeat_verdict(overview: &Overview, page: &mut Page) {
    let Some(summary) = &overview.summary else {
        return;
    };
    let pointer = match Verdict::of(summary) {
        Verdict::Trouble(_) => " See above, or --show findings.",
        Verdict::Inconclusive => " See above, or --show summary.",
        Verdict::Healthy | Verdict::NoBrokerTraffic => "",
    };
    draw_verdict(
        summary,
        &overview.trouble,
        &Text::of(Ink::Dim, pointer),
        page,
    );
}

/// `remark` follows the verdict in the same paragraph.
fn draw_verdict(summary: &Summary, trouble: &Trouble, remark: &Text, page: &mut Page) {
    let (mut sign, mut sentence) = verdict(summary, trouble);
    sign.put(" ");
    sentence.append(remark);
    page.paragraph_within(height::VERDICT, sign, &sentence);
}

/// Returns the verdict's sign, and its sentence.
pub fn verdict(summary: &Summary, trouble: &Trouble) -> (Text, Text) {
    let sign_of = |severity: Severity| Text::of(severity.into(), describe::sign(severity));
    match Verdict::of(summary) {
        Verdict::Healthy => (
            Text::of(Ink::Good, "✔"),
            Text::of(Ink::Good, "No errors or warnings."),
        ),
        Verdict::Inconclusive => (
            Text::of(Ink::Strong, "◐"),
            Text::of(
                Ink::Strong,
                "Nothing wrong in what this capture shows, but it cannot show everything.",
            ),
        ),
        Verdict::NoBrokerTraffic => (
            sign_of(Severity::Warning),
            Text::of(Ink::Warning, "No broker traffic."),
        ),
        Verdict::Trouble(severity) => (
            sign_of(severity),
            trouble_sentence(summary, severity, trouble),
        ),
    }
}

/// As in "1 error, 2 warnings: channel-error. Led to unacked."
fn trouble_sentence(summary: &Summary, severity: Severity, trouble: &Trouble) -> Text {
    let mut counts = Vec::new();
    for (count, noun) in [(summary.errors, "error"), (summary.warnings, "warning")] {
        if count > 0 {
            counts.push(text!("{}", Counted(count, noun)));
        }
    }
    let mut sentence = Text::join(counts, ", ").in_ink(severity.into());
    let (causes, consequences) = trouble.causes_and_consequences();
    for (lead, codes, ink) in [
        (": ", causes, Ink::Strong),
        (". Led to ", consequences, Ink::Plain),
    ] {
        for (index, code) in codes.iter().take(MAX_NAMED).enumerate() {
            sentence
                .put(if index == 0 { lead } else { ", " })
                .paint(ink, code);
        }
        if codes.len() > MAX_NAMED {
            sentence.put(" and more");
        }
    }
    sentence.put(".");
    sentence
}

pub fn dropped_sentence(dropped: u64) -> Text {
    let packets = Counted(dropped, "packet");
    text!(Ink::Warning, "The capture dropped {packets}.")
}

/// As in "12 deliveries from jobs were rejected without requeue, ...".
pub fn rejections_sentence(count: u64, rejections: &Rejections) -> Text {
    let (noun, verb) = if count == 1 {
        ("delivery", "was")
    } else {
        ("deliveries", "were")
    };
    let mut origin = workload::places("from", &rejections.queues, count, describe::NAME_ROOM);
    if let (true, Some(first)) = (origin.is_empty(), &rejections.first_consumer) {
        let others = if rejections.has_other_consumers {
            "and others"
        } else {
            ""
        };
        origin = Text::join(
            [
                "to".into(),
                describe::channel_as_title(first),
                others.into(),
            ],
            " ",
        );
    }
    let parts = [
        text!(Ink::Warning, "{} {noun}", Count(count)),
        origin,
        text!(Ink::Warning, "{verb} rejected without requeue"),
    ];
    let mut sentence = Text::join(parts, " ");
    sentence.put(". A broker dead-letters or drops those.");
    sentence
}

/// As in "10 published (10 confirmed), 8 delivered, 288 B of bodies."
pub fn messages_sentence(summary: &Summary) -> Text {
    let totals = &summary.totals;
    if totals.messages() == 0 {
        return if has_encrypted_traffic(summary) {
            "No messages could be read.".into()
        } else if summary.connections == 0 && summary.capture.packets > 0 {
            "No connection was made.".into()
        } else {
            "No messages.".into()
        };
    }
    let counts = summary::message_counts(totals)
        .map(|(activity, count)| count_with_settled(summary, activity, count));
    let mut sentence = Text::join(counts, ", ");
    sentence.show(format_args!(", {} of bodies.", Size(totals.body_bytes)));
    sentence
}

/// As in "8 delivered (at least 7 acked)".
fn count_with_settled(summary: &Summary, activity: Activity, count: u64) -> Text {
    let mut text = text!("{} {activity}", Count(count));
    if let Some(settled) = Settled::of(summary, activity) {
        let at_least = if settled.is_lower_bound {
            "at least "
        } else {
            ""
        };
        text.show(format_args!(
            " ({at_least}{} {})",
            Count(settled.count),
            settled.activity
        ));
    }
    text
}

/// As in "3 connections: 2 closed cleanly, 1 still open." It is empty if there were none.
pub fn connections_sentence(summary: &Summary) -> Text {
    let words = |state| match state {
        FinalState::ClosedCleanly => "closed cleanly",
        FinalState::NotClosedCleanly => "not closed cleanly",
        FinalState::Ended => "ended",
        FinalState::StillOpen => "still open",
    };
    let connections = Counted(summary.connections, "connection");
    let mut sentence = match final_states(summary)[..] {
        [] => return Text::default(),
        [(state, _)] => text!("{connections}, {}", words(state)),
        ref states => {
            let counts: Vec<_> = states
                .iter()
                .map(|&(state, count)| format!("{} {}", Count(count), words(state)))
                .collect();
            text!("{connections}: {}", counts.join(", "))
        }
    };
    match (summary.mid_stream, summary.connections) {
        (0, _) => sentence.put("."),
        (1, 1) => sentence.put("; it began before the capture."),
        (some, all) if some == all => sentence.put("; all began before the capture."),
        (some, _) => sentence.show(format_args!("; {} began before the capture.", Count(some))),
    };
    sentence
}

/// Returns the name of the input, its protocols, and how many packets it holds from when.
pub fn describe_capture(summary: &Summary, style: &Style) -> Text {
    let capture = &summary.capture;
    let protocols = summary
        .protocols
        .iter()
        .map(|protocol| protocol.title.into());
    let mut parts = vec![
        Text::from_wire(&style.input.name),
        Text::join(protocols, ", "),
    ];
    if let Some((first_packet, _)) = capture.period {
        let packets = Counted(capture.packets, "packet");
        let mut period = text!("{packets} in {} from ", capture.lasted());
        period.append(&style.clock.date(first_packet.captured()));
        parts.push(period);
    }
    if let Some(dropped) = capture.dropped {
        parts.push(text!("{} dropped", Count(dropped)));
    }
    Text::join(parts, " · ")
}

/// Lists the undecoded traffic that could be what the user is looking for, with advice on the
/// likeliest kind. Returns `None` if there is nothing to say.
pub fn describe_undecoded(summary: &Summary, input: &Input) -> Option<Text> {
    let traffic = undecoded_traffic(summary);
    let Some(&(likeliest, _)) = traffic.first() else {
        let is_empty = summary.capture.packets == 0 && !has_broker_traffic(summary);
        return is_empty.then(|| {
            if input.is_relay {
                UNUSED_RELAY
            } else {
                SILENT_PORT
            }
            .into()
        });
    };

    let mut text = Text::from(if has_broker_traffic(summary) {
        "Not decoded: "
    } else {
        "The input holds "
    });
    let named = traffic
        .iter()
        .take(MAX_NAMED)
        .map(|&(kind, count)| describe_traffic(kind, count));
    text.append(&Text::join(named, ", "));
    if traffic.len() > MAX_NAMED {
        let more = Counted((traffic.len() - MAX_NAMED) as u64, "more kind");
        text.show(format_args!(" and {more} of traffic"));
    }

    text.put(match likeliest {
        Other::LinkType(_) => {
            ". If they carry IP, convert the file with: tshark -r FILE -U IP -w out.pcapng"
        }
        Other::Refused(_) => ". Check that the broker is running and listens there.",
        Other::Port(_) if input.is_relay => {
            ". Check that --upstream has the broker's messaging port."
        }
        Other::Port(_) | Other::Packets(_) => ". Check the interface and the port of the capture.",
        Other::Connections(_) => ".",
    });
    Some(text)
}

fn describe_traffic(kind: Other, count: u64) -> Text {
    let packets = Counted(count, "packet");
    let connections = Counted(count, "connection");
    match kind {
        Other::LinkType(number) => match LinkType(number).name() {
            Some(name) => text!("{packets} of the unsupported link type {number} ({name})"),
            None => text!("{packets} of the unsupported link type {number}"),
        },
        Other::Packets(protocol) => text!("{packets} ({protocol})"),
        Other::Connections(protocol) => text!("{connections} in {protocol}"),
        Other::Port(port) => text!("{connections} to port {port} in no known protocol"),
        Other::Refused(port) => text!("{} to port {port}", Counted(count, "refused connection")),
    }
}

/// How the user learns that the input held no broker traffic.
#[derive(Clone, Copy, PartialEq)]
pub enum NoTrafficNotice {
    /// The output has a summary that says so.
    InOutput,
    AsWarning,
}

/// Returns a warning if the capture holds traffic that we do not support, or if it holds no broker
/// traffic and the output does not say so.
pub fn traffic_warning(summary: &Summary, input: &Input, notice: NoTrafficNotice) -> Option<Text> {
    let is_empty = !has_broker_traffic(summary);
    let is_due =
        has_unsupported_traffic(summary) || (is_empty && notice == NoTrafficNotice::AsWarning);
    if !is_due {
        return None;
    }
    let lead = if is_empty { "no broker traffic." } else { "" };
    let undecoded = describe_undecoded(summary, input).unwrap_or_default();
    Some(Text::join([lead.into(), undecoded], " "))
}
