//! The time axis that all charts share, with its clock times and the marks of the findings.
//!
//! A plot is stretched to the page's width, and its labels are placed around it in percent. So they
//! keep their size on any screen.

use maud::{Markup, html};

use crate::model::{Code, Span, Stamp, Summary, Time};
use crate::render::html::anchor::Anchor;
use crate::render::html::markup::class;
use crate::render::text::kit::Clock;

/// The width of a plot in its own units.
pub const WIDTH: f64 = 1000.0;

const MOST_TICKS: i64 = 8;
/// The round times between two ticks, in milliseconds. Beyond these, they are whole days.
const TICK_STEPS: [i64; 26] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000, 60_000, 120_000,
    300_000, 600_000, 900_000, 1_800_000, 3_600_000, 7_200_000, 10_800_000, 21_600_000, 43_200_000,
];
const DAY: Span = Span::seconds(86_400);
/// A label further right than this would stick out of the page.
const LAST_TICK: f64 = 0.96 * WIDTH;
/// Findings that are closer than this share a mark.
const MARK_DISTANCE: f64 = 0.07 * WIDTH;

/// The mark that shows on the axis when a finding arose.
#[derive(Clone, Copy)]
pub struct FindingMark {
    /// The finding's number on the page.
    pub number: usize,
    pub code: Code,
    pub time: Time,
    /// The times of the first and the last packet that the finding cites.
    pub evidence: (Time, Time),
}

pub struct TimeAxis {
    pub start: Time,
    pub length: Span,
    /// The capture's clock jumps, so the labels are right only up to the first jump.
    pub has_jumps: bool,
    /// What the labels are, as in "UTC".
    unit: String,
    /// The x position and the label of each tick.
    ticks: Vec<(f64, String)>,
    /// Each group of findings that share a mark. The most important is first.
    marks: Vec<Vec<FindingMark>>,
}

impl TimeAxis {
    /// Makes an axis for the part of the capture that lies in the time range. Returns `None` if
    /// that part has no length.
    pub fn new(summary: &Summary, clock: &Clock, marks: &[FindingMark]) -> Option<TimeAxis> {
        let (first, last) = summary.capture.period?;
        let period = summary.range.map(|range| range.period).unwrap_or_default();
        // The range is in captured time, but the axis leaves out the jumps of the clock.
        let start = (period.since).map_or(first.time, |since| (since - first.skew).max(first.time));
        let end = (period.until).map_or(last.time, |until| (until - first.skew).min(last.time));
        if end <= start {
            return None;
        }

        let zoned = first
            .captured()
            .timestamp()
            .to_zoned_datetime(clock.zone.clone());
        let mut axis = TimeAxis {
            start,
            length: end.since(start),
            has_jumps: first.skew != last.skew,
            unit: if clock.is_relative() {
                "seconds".into()
            } else {
                zoned.strftime("%Z").to_string()
            },
            ticks: Vec::new(),
            marks: Vec::new(),
        };
        axis.add_ticks(first, clock);
        axis.add_marks(marks);
        Some(axis)
    }

    pub fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    pub fn end(&self) -> Time {
        self.start + self.length
    }

    /// Returns the position of a time in a plot. A time outside the axis is put at the nearer end.
    pub fn x(&self, time: Time) -> f64 {
        WIDTH * (time.since(self.start).0 as f64 / self.length.0 as f64).min(1.0)
    }

    fn add_ticks(&mut self, first_packet: Stamp, clock: &Clock) {
        let least_step = self.length.0 / MOST_TICKS;
        let mut steps = TICK_STEPS.into_iter().map(Span::millis);
        let whole_days = Span(DAY.0 * (least_step / DAY.0 + 1));
        let step = steps.find(|step| step.0 > least_step).unwrap_or(whole_days);
        let decimals = if step < Span::seconds(1) { 3 } else { 0 };

        let zero = if clock.is_relative() {
            first_packet.time
        } else {
            Time(0) - first_packet.skew
        };
        let mut time = self.start + Span(zero.minus(self.start).0.rem_euclid(step.0));
        while time < self.end() && self.x(time) <= LAST_TICK {
            let stamp = Stamp {
                time,
                ..first_packet
            };
            let label = if self.length > DAY && !clock.is_relative() {
                let civil = clock.zone.to_datetime(stamp.captured().timestamp());
                civil.strftime("%b %d %H:%M").to_string()
            } else {
                clock.moment(stamp, decimals).plain().trim().into()
            };
            self.ticks.push((self.x(time), label));
            time = time + step;
        }
    }

    /// Groups the marks that lie close together. They come in the order of their importance, so
    /// each group is drawn at the time of its worst finding.
    fn add_marks(&mut self, marks: &[FindingMark]) {
        let range = self.start..=self.end();
        for &mark in marks.iter().filter(|mark| range.contains(&mark.time)) {
            let is_near = |group: &Vec<FindingMark>| {
                (self.x(group[0].time) - self.x(mark.time)).abs() < MARK_DISTANCE
            };
            match self.marks.iter().position(is_near) {
                Some(index) => self.marks[index].push(mark),
                None => self.marks.push(vec![mark]),
            }
        }
    }

    /// Draws a group of charts, with links to the findings above it and the times below it.
    pub fn around(&self, charts: Markup) -> Markup {
        html! {
            div.charts {
                @if self.has_marks() {
                    svg.flags width="100%" height="22" {
                        text.scale x="-14" y="11" { "findings" }
                        @for group in &self.marks { (self.flag(group)) }
                    }
                }
                (charts)
                svg.times width="100%" height="20" {
                    text.scale.unit x="-36" y="10" { (self.unit) }
                    @for (x, label) in &self.ticks { text.tick x=(percent(*x)) y="14" { (label) } }
                }
            }
        }
    }

    fn flag(&self, group: &[FindingMark]) -> Markup {
        let FindingMark {
            number, code, time, ..
        } = group[0];
        let x = percent(self.x(time));
        html! {
            a href=(Anchor::Finding(number).href()) class={ "tone-" (class(code.severity())) } {
                title {
                    "Finding " (number) ": " (code)
                    @if group.len() > 1 { ", and " (group.len() - 1) " more near it" }
                }
                circle cx=(x) cy="11" r="10" {}
                text x=(x) y="11" { (number) @if group.len() > 1 { "+" } }
            }
        }
    }

    /// Draws `shapes`, which are [`WIDTH`] wide and `height` high, with the ticks and the findings.
    pub fn plot(&self, height: usize, shapes: Markup) -> Markup {
        let line = |x: f64| format!("M{x:.1} 0v{height}");
        let grid: String = self.ticks.iter().map(|(x, _)| line(*x)).collect();
        html! {
            svg.plot width="100%" height=(height) viewBox={ "0 0 " (WIDTH) " " (height) } preserveAspectRatio="none" {
                @for group in &self.marks {
                    @let (first, last) = group[0].evidence;
                    path class={ "span tone-" (class(group[0].code.severity())) }
                        d={ (line(self.x(first))) (format!("H{:.1}V0z", self.x(last))) } {}
                }
                path.grid d=(grid) {}
                @for group in &self.marks {
                    path class={ "moment tone-" (class(group[0].code.severity())) } d=(line(self.x(group[0].time))) {}
                }
                (shapes)
            }
        }
    }
}

fn percent(x: f64) -> String {
    format!("{:.2}%", 100.0 * x / WIDTH)
}
