//! The tabs, and the bar at the top of the screen that shows them.

use ratatui::layout::{Position, Rect};

use super::canvas::{Canvas, Focus};
use crate::model::named;
use crate::render::text::kit::{Ink, Text, text};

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
    /// The tabs in the bar, which the keys 1 to 6 open. Their order is that of the enum.
    pub const IN_BAR: [Tab; 6] = [
        Tab::Commands,
        Tab::Findings,
        Tab::Connections,
        Tab::Timeline,
        Tab::Heartbeats,
        Tab::Statistics,
    ];

    /// Returns the tab to the right in the bar. After the last comes the first.
    pub fn next(self) -> Tab {
        Tab::IN_BAR[(self as usize + 1) % Tab::IN_BAR.len()]
    }

    /// Returns the tab to the left in the bar. Before the first comes the last.
    pub fn previous(self) -> Tab {
        let count = Tab::IN_BAR.len();
        Tab::IN_BAR[(self as usize + count - 1) % count]
    }

    /// Returns the tab whose label is at this position, given where the bar was drawn.
    pub fn at(position: Position, bar: Rect) -> Option<Tab> {
        let mut labels = lay_out_labels(bar).into_iter();
        let label = labels.find(|label| label.area.contains(position))?;
        Some(label.tab)
    }

    /// Draws the bar, with this tab highlighted.
    pub fn draw_bar(self, canvas: &mut Canvas<'_>, bar: Rect) {
        for label in lay_out_labels(bar) {
            canvas.line(label.area, 0, &label.text);
            if label.tab == self {
                canvas.highlight(label.area, Focus::Focused);
            }
        }
    }
}

struct Label {
    tab: Tab,
    text: Text,
    area: Rect,
}

fn lay_out_labels(bar: Rect) -> Vec<Label> {
    let mut labels = Vec::new();
    let mut x = bar.x;
    for (tab, key) in Tab::IN_BAR.into_iter().zip(1..) {
        let mut text = text!(Ink::Accent, " {key} ");
        text.put(tab.name()).put(" ");
        let width = text.width() as u16;
        let area = Rect { x, width, ..bar }.intersection(bar);
        labels.push(Label { tab, text, area });
        x += width;
    }
    labels
}
