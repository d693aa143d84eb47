//! One chart: its scale, and its series as bars or as levels.

use std::fmt::Write;

use maud::{Markup, html};

use super::axis::{TimeAxis, WIDTH};
use crate::model::{Span, Time};
use crate::render::html::anchor::Anchor;
use crate::render::html::markup::class;
use crate::render::text::kit::{Ink, Text};

/// The height of a plot in pixels, and the room above its highest value.
const HEIGHT: usize = 76;
const HEADROOM: f64 = 6.0;
/// A bar takes this much of its step.
const BAR_SHARE: f64 = 0.82;
/// A bar for a value above zero is at least this wide and this high.
const LEAST_WIDTH: f64 = 5.0;
const LEAST_HEIGHT: f64 = 1.5;

pub struct Chart {
    pub anchor: Option<Anchor>,
    pub title: Markup,
    /// A few figures, which follow the title.
    pub figures: Text,
    /// The later ones are drawn over the earlier.
    pub series: Vec<Series>,
    /// Writes a value of the scale with its unit.
    pub label: fn(f64) -> String,
}

pub struct Series {
    /// Its name in the legend. An empty name is left out.
    pub name: &'static str,
    pub ink: Ink,
    pub shape: Shape,
    pub points: Vec<Point>,
}

/// A value from a time on. It is `None` while it is unknown.
pub type Point = (Time, Option<f64>);

#[derive(Clone, Copy)]
pub enum Shape {
    /// Each point is a bar that covers this much time.
    Bars(Span),
    PaleBars(Span),
    /// A filled line, on which each point holds until the next. The last point only ends the line.
    Level,
    /// Like a level, but dashed and not filled.
    Limit,
}

impl Shape {
    fn class(self) -> &'static str {
        match self {
            Shape::Bars(_) => "bars",
            Shape::PaleBars(_) => "area",
            Shape::Level => "line",
            Shape::Limit => "limit",
        }
    }
}

/// The values at the bottom and at the top of a plot. It always includes zero.
#[derive(Clone, Copy)]
struct Scale {
    least: f64,
    most: f64,
}

impl Scale {
    fn of(series: &[Series]) -> Scale {
        let points = series.iter().flat_map(|series| &series.points);
        let values = points.filter_map(|&(_, value)| value);
        let least = -round_up(-values.clone().fold(0.0, f64::min));
        let most = round_up(values.fold(0.0, f64::max));
        Scale {
            least,
            most: if most == least { 1.0 } else { most },
        }
    }

    fn y(self, value: f64) -> f64 {
        let height = HEIGHT as f64 - HEADROOM - 1.0;
        HEADROOM + height * (self.most - value) / (self.most - self.least)
    }

    /// Returns the values that get a label: both ends, and zero unless it is too close to an end.
    fn labelled(self) -> Vec<f64> {
        const LABEL_HEIGHT: f64 = 12.0;
        let ends = [self.least, self.most];
        let is_clear = |end: &f64| (self.y(*end) - self.y(0.0)).abs() >= LABEL_HEIGHT;
        let zero = ends.iter().all(is_clear).then_some(0.0);
        ends.into_iter().chain(zero).collect()
    }
}

/// Returns the least round number that is not below a value. Zero stays zero.
fn round_up(value: f64) -> f64 {
    if value <= 0.0 {
        return 0.0;
    }
    let decade = 10f64.powf(value.log10().floor());
    let mut round = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].into_iter();
    let factor = round.find(|factor| factor * decade >= value);
    factor.unwrap_or(10.0) * decade
}

impl Chart {
    pub fn draw(&self, axis: &TimeAxis) -> Markup {
        let scale = Scale::of(&self.series);
        let rule = |value: f64| format!("M0 {:.1}H{WIDTH}", scale.y(value));
        html! {
            figure.chart id=[self.anchor] {
                figcaption {
                    span.strong { (self.title) }
                    span.dim { (self.figures) }
                    span.legend {
                        @for series in self.series.iter().filter(|series| !series.name.is_empty()) {
                            span { (swatch(series)) (series.name) }
                        }
                    }
                }
                svg width="100%" height=(HEIGHT) role="img" aria-label="A chart over time" {
                    @for value in scale.labelled() {
                        text.scale x="-8" y=(format!("{:.1}", scale.y(value))) {
                            @if value == 0.0 { "0" } @else { ((self.label)(value)) }
                        }
                    }
                    (axis.plot(HEIGHT, html! {
                        path.grid d={ (rule(scale.most)) (rule(scale.least)) } {}
                        path.zero d=(rule(0.0)) {}
                        @for series in &self.series { (series.draw(axis, scale)) }
                    }))
                }
            }
        }
    }
}

fn swatch(series: &Series) -> Markup {
    let path = match series.shape {
        Shape::Bars(_) | Shape::PaleBars(_) => "M5 1h10v10H5z",
        Shape::Level | Shape::Limit => "M0 6h16",
    };
    html! { svg width="16" height="12" aria-hidden="true" { (series.path(series.shape.class(), path)) } }
}

impl Series {
    fn draw(&self, axis: &TimeAxis, scale: Scale) -> Markup {
        let kind = self.shape.class();
        match self.shape {
            Shape::Bars(step) | Shape::PaleBars(step) => {
                self.path(kind, &self.bars(step, axis, scale))
            }
            Shape::Level | Shape::Limit => {
                let (line, area) = self.outline(axis, scale);
                html! {
                    @if let Shape::Level = self.shape { (self.path("area", &area)) }
                    (self.path(kind, &line))
                }
            }
        }
    }

    fn path(&self, kind: &str, path: &str) -> Markup {
        html! { path class={ (kind) " " (class(self.ink)) } d=(path) {} }
    }

    fn bars(&self, step: Span, axis: &TimeAxis, scale: Scale) -> String {
        let mut path = String::new();
        let zero = scale.y(0.0);
        for &(time, value) in &self.points {
            let Some(value) = value.filter(|&value| value > 0.0) else {
                continue;
            };
            let width = (BAR_SHARE * (axis.x(time + step) - axis.x(time))).max(LEAST_WIDTH);
            let left = axis.x(time).min(WIDTH - width);
            let top = scale.y(value).min(zero - LEAST_HEIGHT);
            write!(path, "M{left:.1} {zero:.1}V{top:.1}h{width:.1}V{zero:.1}z").ok();
        }
        path
    }

    /// Returns the paths of a level's line, and of the area between that and zero.
    fn outline(&self, axis: &TimeAxis, scale: Scale) -> (String, String) {
        let (mut line, mut area) = (String::new(), String::new());
        let zero = scale.y(0.0);
        for stretch in self.points.split_inclusive(|(_, value)| value.is_none()) {
            let ([(start, Some(first)), ..], [.., (end, _)]) = (stretch, stretch) else {
                continue;
            };
            let mut steps = String::new();
            for pair in stretch.windows(2) {
                if let [(_, before), (time, Some(value))] = *pair
                    && before != Some(value)
                {
                    write!(steps, "H{:.1}V{:.1}", axis.x(time), scale.y(value)).ok();
                }
            }
            let (left, right, top) = (axis.x(*start), axis.x(*end), scale.y(*first));
            write!(line, "M{left:.1} {top:.1}{steps}H{right:.1}").ok();
            write!(
                area,
                "M{left:.1} {zero:.1}V{top:.1}{steps}H{right:.1}V{zero:.1}z"
            )
            .ok();
        }
        (line, area)
    }
}
