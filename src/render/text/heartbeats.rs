//! Each side's silences against the timeout: a table, and a strip chart for each connection.

use std::io;

use foldhash::HashMap;

use super::Panel;
use super::kit::units::{Count, Spread};
use super::kit::{Column, Extent, Ink, Page, RowBlock, Style, Text, describe, text};
use super::report::budget;
use super::roster::Roster;
use crate::model::*;

const COLUMNS: [Column; 7] = [
    Column::right("Conn"),
    Column::right("Timeout"),
    Column::left("Client beats").spare(1),
    Column::right("Client gap"),
    Column::left("Broker beats").spare(0),
    Column::right("Broker gap"),
    Column::left("Verdict"),
];
/// With its label, a chart fits in 80 columns.
const CHART: usize = 64;
const LABEL: usize = 8;
const LEGEND: [(Mark, &str); 7] = [
    (Mark::Heartbeat, "heartbeat"),
    (Mark::Traffic, "data"),
    (Mark::Silent, "silent"),
    (Mark::Overdue, "overdue"),
    (Mark::Retransmission, "resent"),
    (Mark::Fin, "FIN"),
    (Mark::Reset, "reset"),
];

pub struct Heartbeats {
    style: Style,
    /// Those that missed their timeout rank first, then those with gaps, then the longest lived.
    roster: Roster<(bool, bool, Span)>,
    /// Of the connections that are open.
    gaps: HashMap<u64, RowBlock>,

    has_unknown_timeouts: bool,
}

impl Heartbeats {
    pub fn new(style: &Style) -> Self {
        let roster = Roster::new(style.extent, 4);
        Heartbeats {
            style: style.clone(),
            roster,
            gaps: HashMap::default(),

            has_unknown_timeouts: false,
        }
    }

    fn add(&mut self, connection: &Connection) {
        let missed = matches!(connection.heartbeat_verdict, HeartbeatVerdict::TimedOut(_));
        let gaps = self.gaps.remove(&connection.number);
        let has_gaps = connection
            .peers
            .0
            .iter()
            .any(|peer| peer.heartbeat_gaps > 0);
        self.has_unknown_timeouts |=
            may_have_timeout(connection) && connection.heartbeat().is_none();
        self.roster.offer(
            connection.number,
            (missed, has_gaps, connection.lasted()),
            || {
                let mut rows = RowBlock::default();
                rows.push(0, &cells(connection, missed));
                if has_gaps || self.style.extent > Extent::Brief {
                    chart(connection, &self.style)
                        .iter()
                        .for_each(|line| rows.push(0, [line]));
                    rows.append(&gaps.unwrap_or_default());
                }
                rows
            },
        );
    }

    fn draw_some(&self, page: &mut Page, count: usize, charts: usize) {
        let remark = match self.has_unknown_timeouts {
            true => "a gap is the longest silence; --heartbeat SECONDS supplies an unknown timeout",
            false => "a gap is the longest silence",
        };
        page.heading("Heartbeats", &remark.into());
        self.roster
            .table(page, View::Heartbeats, &COLUMNS, count, |_| ());
        let mut has_charts = false;
        page.each(self.roster.blocks(charts), |page, (_, block)| {
            if charts > 1 {
                page.gap();
            }
            for (_, cells) in block.rows().skip(1) {
                match &cells[..] {
                    [lead, gap] => page.paragraph(lead.clone(), gap),
                    chart => chart.iter().for_each(|line| page.clipped(line)),
                }
                has_charts = true;
            }
        });
        if has_charts {
            let legend = LEGEND.map(|(mark, meaning)| {
                Text::join([glyph(Some(mark)), Text::of(Ink::Dim, meaning)], " ")
            });
            page.paragraph(
                Text::build(|text| text.spaces(LABEL)),
                &Text::join(legend, "  "),
            );
        }
    }
}

impl Sink for Heartbeats {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::HeartbeatGap(origin, gap)
                if gap.ended_by != SilenceEnd::Ongoing && self.style.extent > Extent::Brief =>
            {
                let mut lead = Text::build(|text| text.spaces(LABEL));
                lead.append(&self.style.clock.moment(gap.since, 3).in_ink(Ink::Dim))
                    .put("  ");
                self.gaps
                    .entry(origin.connection.number)
                    .or_default()
                    .push(0, [&lead, &silence(origin, gap)]);
            }
            Record::Connection(connection) => self.add(connection),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.roster.check()
    }
}

impl Panel for Heartbeats {
    fn draw(&self, page: &mut Page) {
        match self.roster.candidates() {
            Some(most) => {
                // A narrow terminal may have room for the table alone.
                let fit = |charts| {
                    page.fit(budget::HEARTBEATS, most, |page, count| {
                        self.draw_some(page, count, charts)
                    })
                };
                [1, 0].into_iter().find_map(fit);
            }
            None if self.roster.offered == 0 => {
                page.note(&"No connections, so no heartbeats.".into())
            }
            None => self.draw_some(page, usize::MAX, usize::MAX),
        }
    }
}

/// A sentence on a gap.
pub fn silence(origin: &Origin<'_>, gap: &HeartbeatGap) -> Text {
    let mut text = text!(
        Ink::Warning,
        "{} silent for {}",
        origin.from.noun(),
        gap.length
    );
    text.show(format_args!(
        " (timeout {}) from pkt {}",
        gap.timeout, gap.since.packet
    ));
    match gap.ended_by {
        SilenceEnd::Traffic => text.put(" to pkt ").number(origin.stamp.packet),
        SilenceEnd::Fin => text.put(" to the FIN"),
        SilenceEnd::Reset => text.put(" to the reset"),
        SilenceEnd::CaptureEnd => text.put(" to the end"),
        SilenceEnd::Ongoing => text.put(" until now"),
    };
    text.put(match gap.tcp_alive {
        Some(true) => "; its TCP was alive",
        Some(false) => "; its TCP was silent too",
        None => "",
    });
    text
}

/// Returns whether it could have agreed on a timeout where we could not see it.
fn may_have_timeout(connection: &Connection) -> bool {
    let Opening {
        protocol,
        mid_stream,
        ..
    } = connection.opening;
    let is_one_sided = connection.peers.0.iter().any(|peer| !peer.captured);
    match protocol.heartbeats {
        HeartbeatRule::Negotiated => mid_stream || is_one_sided,
        HeartbeatRule::Never => false,
        HeartbeatRule::Unreadable => true,
    }
}

fn timeout(connection: &Connection) -> Text {
    match connection.heartbeat() {
        None if may_have_timeout(connection) => "unknown".into(),
        None => "none".into(),
        Some(Span::ZERO) => "off".into(),
        Some(timeout) if connection.peers[Side::Client].has_timeout_from_flag() => {
            text!("{timeout}, given")
        }
        Some(timeout) => text!("{timeout}"),
    }
}

fn cells(connection: &Connection, missed: bool) -> [Text; COLUMNS.len()] {
    let trouble = if missed {
        Severity::Error
    } else {
        Severity::Warning
    };
    let beats = |peer: &Peer| match peer.heartbeat_interval {
        _ if !peer.captured => Text::of(Ink::Dim, "not captured"),
        _ if connection.opening.protocol.is_encrypted() => Text::of(Ink::Dim, "encrypted"),
        Some((least, most)) => text!("{}, every {}", Count(peer.heartbeats), Spread(least, most)),
        None => text!("{}", Count(peer.heartbeats)),
    };
    let gap = |peer: &Peer| match peer.heartbeat_gaps {
        _ if !peer.captured => Text::of(Ink::Dim, "?"),
        0 => text!("{}", peer.longest_silence),
        _ => Text::of(trouble.into(), peer.longest_silence),
    };
    let [client, broker] = &connection.peers.0;
    let verdict = verdict(connection, trouble);
    [
        text!("{}", connection.number),
        timeout(connection),
        beats(client),
        gap(client),
        beats(broker),
        gap(broker),
        verdict,
    ]
}

fn verdict(connection: &Connection, trouble: Severity) -> Text {
    let (sides, how) = match connection.heartbeat_verdict {
        HeartbeatVerdict::NotJudged => return Text::of(Ink::Dim, "not judged"),
        HeartbeatVerdict::Disabled => return "disabled".into(),
        HeartbeatVerdict::NoneDue => return Text::of(Ink::Good, "ok, none was due"),
        HeartbeatVerdict::Kept => return Text::of(Ink::Good, "ok"),
        HeartbeatVerdict::Late(sides) => (sides, "late"),
        HeartbeatVerdict::TimedOut(sides) => (sides, "timed out"),
    };
    let late = match sides {
        LateSides::One(side) => side.noun(),
        LateSides::Both => "both",
    };
    text!(trouble.into(), "{} {late} {how}", describe::sign(trouble))
}

fn glyph(mark: Option<Mark>) -> Text {
    let (ink, glyph) = match mark {
        None => (Ink::Dim, "·"),
        Some(Mark::Silent) => (Ink::Warning, "░"),
        Some(Mark::Overdue) => (Ink::Error, "▓"),
        Some(Mark::Traffic) => (Ink::Plain, "■"),
        Some(Mark::Heartbeat) => (Ink::Good, "♥"),
        Some(Mark::Retransmission) => (Ink::Warning, "x"),
        Some(Mark::Fin) => (Ink::Strong, "F"),
        Some(Mark::Reset) => (Ink::Error, "R"),
    };
    Text::of(ink, glyph)
}

fn chart(connection: &Connection, style: &Style) -> Vec<Text> {
    let strip = &connection.strip;
    let marked = strip
        .cells
        .0
        .iter()
        .filter_map(|cells| cells.iter().rposition(Option::is_some))
        .max();
    let used = marked.unwrap_or(0) + 1;
    let columns = used.min(CHART).min(style.width.saturating_sub(LABEL + 1));
    let mut title = describe::connection(connection, None).in_ink(Ink::Strong);
    title.put("  timeout ").append(&timeout(connection));
    title.put("  ").append(
        &Text::join(
            [
                "0 is".into(),
                style.clock.moment(connection.opening.started, 3),
            ],
            " ",
        )
        .in_ink(Ink::Dim),
    );
    let row = |side: Side| {
        let mut row = text!("{:LABEL$}", side.noun());
        if !connection.peers[side].captured {
            return Text::join([row, Text::of(Ink::Dim, "not captured")], "");
        }
        for column in 0..columns {
            let cells = &strip.cells[side][column * used / columns..(column + 1) * used / columns];
            row.append(&glyph(cells.iter().copied().max().flatten()));
        }
        row
    };
    let column = strip.cell_width().as_seconds() * used as f64 / columns as f64;
    vec![
        title,
        axis(column, columns).in_ink(Ink::Dim),
        row(Side::Client),
        row(Side::Server),
    ]
}

/// Round times, at least eight columns apart, where a column lasts that many `seconds`.
fn axis(seconds: f64, columns: usize) -> Text {
    let decade = 10f64.powf((8.0 * seconds).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|it| it * decade >= 8.0 * seconds)
        .unwrap_or(10.0)
        * decade;
    let mut axis = Text::default();
    for time in (0..)
        .map(|tick| f64::from(tick) * step)
        .take_while(|time| time / seconds < columns as f64)
    {
        axis.pad_to(LABEL + (time / seconds) as usize);
        match step {
            ..1.0 => axis.show(format_args!("{:.0}ms", time * 1e3)),
            _ => axis.show(format_args!("{time:.0}s")),
        };
    }
    axis
}
