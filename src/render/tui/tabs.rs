//! The bar of tabs, and the pane of each tab but the first, which shows a text view.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::help;
use super::history::Row;
use super::motion::{Motion, Viewport};
use super::reports::Reports;
use crate::model::{View, named};
use crate::render::text::kit::{Ink, Page, Style, Text, text};

named! {
    #[derive(Default)]
    Tab {
        #[default]
        Commands = "Commands",
        Findings = "Findings",
        Connections = "Connections",
        Timeline = "Timeline",
        Heartbeats = "Heartbeats",
        Statistics = "Statistics",
        Help = "Keys",
    }
}

impl Tab {
    pub const IN_BAR: [Tab; 6] = [
        Tab::Commands,
        Tab::Findings,
        Tab::Connections,
        Tab::Timeline,
        Tab::Heartbeats,
        Tab::Statistics,
    ];

    /// Each tab in the bar, with its label and its place.
    pub fn places(bar: Rect) -> impl Iterator<Item = (Tab, Text, Rect)> {
        let mut x = bar.x;
        Tab::IN_BAR.into_iter().zip(1..).map(move |(tab, key)| {
            let label = text!(Ink::Accent, " {key} ")
                .put(tab.name())
                .put(" ")
                .clone();
            let place = Rect {
                x,
                width: label.width() as u16,
                ..bar
            };
            x = place.right();
            (tab, label, place.intersection(bar))
        })
    }

    pub fn draw_bar(self, canvas: &mut Canvas<'_>, bar: Rect) {
        for (tab, label, place) in Tab::places(bar) {
            canvas.line(place, 0, &label);
            if tab == self {
                canvas.select(place, true);
            }
        }
    }
}

/// A text view, as it was when it was last drawn.
#[derive(Default)]
pub struct Sheet {
    lines: Vec<Text>,
    /// The width that it was drawn for, unless it is out of date.
    width: Option<usize>,
    viewport: Viewport,
    /// The line of the selected row, in a timeline.
    marked: Option<usize>,
    scrolled: bool,
}

impl Sheet {
    pub fn expire(&mut self) {
        self.width = None;
    }

    pub fn go(&mut self, motion: Motion) {
        self.viewport.scroll(motion, self.lines.len());
        self.scrolled = true;
    }

    pub fn update(&mut self, tab: Tab, reports: &Reports, selected: Option<&Row>, style: Style) {
        if self.width.replace(style.width) == Some(style.width) {
            return;
        }
        // The canvas makes ASCII of it, where that is asked for.
        let page = &mut Page::buffer(Style {
            ascii: false,
            ..style
        });
        match tab {
            Tab::Findings => reports.draw(View::Findings, page),
            Tab::Connections => reports.draw(View::Connections, page),
            Tab::Heartbeats => reports.draw(View::Heartbeats, page),
            Tab::Statistics => reports.draw(View::Stats, page),
            Tab::Timeline => reports.draw_timeline(selected, page),
            Tab::Commands | Tab::Help => help::lines().iter().for_each(|line| page.line(line)),
        }
        if let Err(error) = page.check() {
            page.paragraph("", &Text::of(Ink::Error, error));
        }
        self.lines = page.lines().collect();
        let packet = selected
            .filter(|_| tab == Tab::Timeline)
            .and_then(|row| row.packets().last());
        self.marked = packet.and_then(|packet| {
            self.lines
                .iter()
                .rposition(|line| first_column(line).is_some_and(|own| own <= packet))
        });
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect) {
        if let Some(marked) = self.marked.filter(|_| !self.scrolled) {
            self.viewport.top = marked.saturating_sub(usize::from(area.height / 2));
        }
        self.viewport.fit(area.height, self.lines.len());
        for (line, index) in self.viewport.lines(self.lines.len()) {
            canvas.line(area, line, &self.lines[index]);
            if Some(index) == self.marked {
                canvas.select_line(area, line, true);
            }
        }
    }

    /// Which lines are in sight, unless all are.
    pub fn place(&self) -> Text {
        let (Viewport { top, height }, count) = (self.viewport, self.lines.len());
        if count > height {
            text!("lines {}-{} of {count}", top + 1, top + height)
        } else {
            Text::default()
        }
    }
}

/// The packet number that a timeline's step starts with. Its other lines are indented further.
fn first_column(line: &Text) -> Option<u64> {
    let plain = line.plain();
    plain
        .split_whitespace()
        .next()
        .filter(|_| !plain.starts_with("        "))?
        .parse()
        .ok()
}
