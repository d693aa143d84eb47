//! Draws the heartbeats view: a table, and a strip chart for each connection.

use super::kit::describe;
use super::kit::units::{Count, Spread};
use super::kit::{Column, Ink, Page, Text, text};
use super::report::max_lines;
use super::{Panel, roster};
use crate::model::{
    HeartbeatVerdict, LateSides, Mark, Severity, Side, SilenceEnd, Source, Span, View,
};
use crate::views::heartbeats::{Chart, GapRow, HeartbeatRow, Heartbeats, SideRow, Timeout};

pub const COLUMNS: [Column; 7] = [
    Column::right("Conn"),
    Column::right("Timeout"),
    Column::left("Client beats").spare(1),
    Column::right("Client gap"),
    Column::left("Broker beats").spare(0),
    Column::right("Broker gap"),
    Column::left("Verdict"),
];

/// The width of the label ahead of a chart.
const LABEL_WIDTH: usize = 8;
/// With its label, a chart fits in 80 columns.
const CHART_WIDTH: usize = 64;
/// The times on a chart's axis are at least this many columns apart.
const TICK_DISTANCE: f64 = 8.0;

pub const LEGEND: [(Option<Mark>, &str); 8] = [
    (Some(Mark::Heartbeat), "heartbeat"),
    (Some(Mark::Traffic), "data"),
    (None, "idle"),
    (Some(Mark::Silent), "silent"),
    (Some(Mark::Overdue), "overdue"),
    (Some(Mark::Retransmission), "resent"),
    (Some(Mark::Fin), "FIN"),
    (Some(Mark::Reset), "reset"),
];

impl Panel for Heartbeats {
    fn draw(&self, page: &mut Page) {
        match self.roster.rows_for_the_report() {
            // The report has one chart, unless a narrow terminal leaves room for the table alone.
            Some(most) => {
                for charts in [1, 0] {
                    let draw = |page: &mut Page, rows| draw_some(self, page, rows, charts);
                    if page.fit(max_lines::HEARTBEATS, most, draw).is_some() {
                        break;
                    }
                }
            }
            None if self.roster.total == 0 => {
                page.note(&"No connections, so no heartbeats.".into())
            }
            None => draw_some(self, page, usize::MAX, usize::MAX),
        }
    }
}

/// Says how to read the table.
pub fn remark(view: &Heartbeats) -> Text {
    let mut remark = Text::from("a gap is the longest silence");
    if view.has_inferred_timeouts {
        remark.put("; ~ marks a timeout that was inferred");
    }
    if view.has_unknown_timeouts {
        remark.put("; --heartbeat SECONDS supplies an unknown timeout");
    }
    remark
}

/// Draws a table of at most `rows` connections, and charts for at most `charts` of them.
fn draw_some(view: &Heartbeats, page: &mut Page, rows: usize, charts: usize) {
    page.heading("Heartbeats", &remark(view));
    let table = view.roster.rows(rows).map(|row| Ok(cells(&row?)));
    let hidden = view.roster.total.saturating_sub(rows as u64);
    roster::draw_table(page, View::Heartbeats, &COLUMNS, table, hidden);

    let mut has_charts = false;
    page.each(view.roster.rows(charts), |page, row| {
        if charts > 1 {
            page.gap();
        }
        if let Some(chart) = &row.chart {
            draw_chart(page, &row, chart);
            has_charts = true;
        }
        for gap in &row.gaps {
            let since = page.style.clock.moment(gap.gap.since, 3).in_ink(Ink::Dim);
            let lead = Text::build(|lead| lead.spaces(LABEL_WIDTH).append(&since).put("  "));
            page.paragraph(lead, &silence(gap));
        }
    });
    if has_charts {
        let legend = LEGEND
            .map(|(mark, meaning)| Text::join([glyph(mark), Text::of(Ink::Dim, meaning)], " "));
        // The legend gives up some of its indent to stay on one line.
        let legend = Text::join(legend, "  ");
        let indent = page
            .style
            .width
            .saturating_sub(legend.width())
            .min(LABEL_WIDTH);
        page.paragraph(Text::build(|lead| lead.spaces(indent)), &legend);
    }
}

/// As in "client silent for 12 s (timeout 4 s) from pkt 31 to the reset".
pub fn silence(row: &GapRow) -> Text {
    let gap = &row.gap;
    let mut text = text!(
        Ink::Warning,
        "{} silent for {}",
        row.side.noun(),
        gap.length
    );
    text.show(format_args!(
        " (timeout {}{}) from pkt {}",
        describe::mark(row.is_timeout_inferred),
        gap.timeout,
        gap.since.packet
    ));
    match gap.ended_by {
        SilenceEnd::Traffic => text.put(" to pkt ").number(row.until.packet),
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

pub fn cells(row: &HeartbeatRow) -> [Text; COLUMNS.len()] {
    let severity = match row.verdict {
        HeartbeatVerdict::TimedOut(_) => Severity::Error,
        _ => Severity::Warning,
    };
    let longest_silence = |side: &Option<SideRow>| match side {
        None => Text::of(Ink::Dim, "?"),
        Some(side) if side.has_gaps => Text::of(severity.into(), side.longest_silence),
        Some(side) => text!("{}", side.longest_silence),
    };
    let [client, broker] = &row.sides.0;
    [
        text!("{}", row.connection.connection),
        timeout(row.timeout),
        beats(client),
        longest_silence(client),
        beats(broker),
        longest_silence(broker),
        verdict(row, severity),
    ]
}

/// As in "60 s", "~10 s" or "off".
pub fn timeout(timeout: Timeout) -> Text {
    let mark = describe::mark(timeout.is_inferred());
    match timeout {
        Timeout::Unknown => "unknown".into(),
        Timeout::NeverAgreed => "none".into(),
        Timeout::Known(Span::ZERO, _) => text!("{mark}off"),
        Timeout::Known(timeout, Source::Flag) => text!("{timeout}, given"),
        Timeout::Known(timeout, _) => text!("{mark}{timeout}"),
    }
}

/// As in "12, every 4.9–5.1 s": how many heartbeats one side sent, and how often.
fn beats(side: &Option<SideRow>) -> Text {
    let Some(side) = side else {
        return Text::of(Ink::Dim, "not captured");
    };
    match (side.heartbeats, side.interval) {
        (None, _) => Text::of(Ink::Dim, "unreadable"),
        (Some(count), Some((least, most))) => {
            text!("{}, every {}", Count(count), Spread(least, most))
        }
        (Some(count), None) => text!("{}", Count(count)),
    }
}

fn verdict(row: &HeartbeatRow, severity: Severity) -> Text {
    let trouble = |sides, how| {
        let who = match sides {
            LateSides::One(side) => Side::noun(side),
            LateSides::Both => "both",
        };
        text!(severity.into(), "{} {who} {how}", describe::sign(severity))
    };
    match row.verdict {
        HeartbeatVerdict::Disabled if row.timeout.is_inferred() => "~disabled".into(),
        HeartbeatVerdict::NotJudged => Text::of(Ink::Dim, "not judged"),
        HeartbeatVerdict::Disabled => "disabled".into(),
        HeartbeatVerdict::NoneDue => Text::of(Ink::Good, "ok, none was due"),
        HeartbeatVerdict::Kept => Text::of(Ink::Good, "ok"),
        HeartbeatVerdict::Late(sides) => trouble(sides, "late"),
        HeartbeatVerdict::TimedOut(sides) => trouble(sides, "timed out"),
    }
}

fn draw_chart(page: &mut Page, row: &HeartbeatRow, chart: &Chart) {
    let mut title = describe::channel_as_title(&row.connection).in_ink(Ink::Strong);
    let origin = Text::join(
        ["0 is".into(), page.style.clock.moment(chart.started, 3)],
        " ",
    );
    title.put("  timeout ").append(&timeout(row.timeout));
    title.put("  ").append(&origin.in_ink(Ink::Dim));
    page.clipped(&title);

    let room = page.style.width.saturating_sub(LABEL_WIDTH + 1);
    let columns = chart.length().min(CHART_WIDTH).min(room);
    let seconds_per_column = chart.cell_width.as_seconds() * chart.length() as f64 / columns as f64;
    page.clipped(&axis(seconds_per_column, columns).in_ink(Ink::Dim));

    for side in Side::BOTH {
        let mut line = text!("{:LABEL_WIDTH$}", side.noun());
        if row.sides[side].is_some() {
            for mark in chart.columns(side, columns) {
                line.append(&glyph(mark));
            }
        } else {
            line.paint(Ink::Dim, "not captured");
        }
        page.clipped(&line);
    }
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

/// Labels a chart with times whose step is 1, 2 or 5 times a power of ten.
fn axis(seconds_per_column: f64, columns: usize) -> Text {
    let least_step = TICK_DISTANCE * seconds_per_column;
    let decade = 10f64.powf(least_step.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade);
    let step = steps
        .find(|&step| step >= least_step)
        .unwrap_or(10.0 * decade);

    let mut axis = Text::default();
    let times = (0..).map(|tick| f64::from(tick) * step);
    for time in times.take_while(|time| time / seconds_per_column < columns as f64) {
        axis.pad_to(LABEL_WIDTH + (time / seconds_per_column) as usize);
        if step < 1.0 {
            axis.show(format_args!("{:.0}ms", time * 1e3));
        } else {
            axis.show(format_args!("{time:.0}s"));
        }
    }
    axis
}
