//! The pane that lists the rows.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::headline::Headline;
use super::history::{History, Row, RowId};
use super::motion::{Motion, Viewport};
use super::rows::Rows;
use crate::render::text::kit::{Clock, Ink, Text, describe, text};

const LABEL: usize = 18;

#[derive(Default)]
pub struct List {
    pub rows: Rows,
    /// The selection is the first row shown from this one on, so it outlasts a change of filter.
    wanted: RowId,
    /// The selection stays on the latest row.
    pub follows: bool,
    viewport: Viewport,
    /// The row at the top. Unlike its index, it stays the same when older rows are forgotten.
    top: RowId,
}

impl List {
    pub fn index(&self, history: &History) -> usize {
        let last = self.rows.count(history).saturating_sub(1);
        if self.follows {
            last
        } else {
            self.rows.position(self.wanted, history).min(last)
        }
    }

    pub fn selected(&self, history: &History) -> Option<RowId> {
        self.rows.at(self.index(history), history)
    }

    pub fn select(&mut self, row: RowId) {
        (self.wanted, self.follows) = (row, false);
    }

    pub fn go(&mut self, motion: Motion, history: &History) {
        let index = self
            .viewport
            .moved(self.index(history), motion, self.rows.count(history));
        self.rows
            .at(index, history)
            .into_iter()
            .for_each(|row| self.select(row));
    }

    /// Selects the row at that line of the pane, whose first line is the header.
    pub fn click(&mut self, line: usize, history: &History) {
        let row = line
            .checked_sub(1)
            .and_then(|line| self.rows.at(self.viewport.top + line, history));
        row.into_iter().for_each(|row| self.select(row));
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, history: &History, focused: bool) {
        let (count, selected) = (self.rows.count(history), self.index(history));
        self.viewport.top = self.rows.position(self.top, history);
        self.viewport.height = usize::from(area.height.saturating_sub(1));
        self.viewport.reveal(selected);
        self.viewport.fit(area.height.saturating_sub(1), count);
        self.top = self.rows.at(self.viewport.top, history).unwrap_or(self.top);

        let shown = self
            .viewport
            .lines(count)
            .filter_map(|(_, index)| self.rows.at(index, history));
        let cells = |id| {
            Some(cells(
                history.row(id)?,
                history.headline(id)?,
                &canvas.style.clock,
            ))
        };
        let header =
            ["", "Pkt", "Time", "Conn/Ch", "   Command"].map(|title| text!(Ink::Dim, "{title}"));
        let lines: Vec<_> = [header]
            .into_iter()
            .chain(shown.map(|id| cells(id).unwrap_or_default()))
            .collect();
        let width = |column: usize| {
            lines
                .iter()
                .map(|cells| cells[column].width())
                .max()
                .unwrap_or(0)
        };
        let (packets, times, places) = (width(1).max(4), width(2), width(3));
        for (line, [mark, packet, time, place, command]) in lines.iter().enumerate() {
            let mut text = Text::from(if line > 0 && self.viewport.top + line - 1 == selected {
                ">"
            } else {
                " "
            });
            text.append(mark)
                .pad_to(2)
                .spaces(packets - packet.width())
                .append(packet);
            text.spaces(1 + times - time.width())
                .append(time)
                .put("  ")
                .append(place);
            text.spaces(1 + places - place.width()).append(command);
            canvas.line(area, line, &text);
        }
        if count > 0 {
            canvas.select_line(
                area,
                selected.saturating_sub(self.viewport.top) + 1,
                focused,
            );
        }
    }
}

fn cells(
    row: &Row,
    Headline {
        label,
        details,
        remark,
    }: Headline,
    clock: &Clock,
) -> [Text; 5] {
    let mark = row
        .mark
        .map(|severity| Text::of(severity.into(), describe::sign(severity)));
    let packet = row.stamp.map(|stamp| Text::of(Ink::Dim, stamp.packet));
    let time = row
        .stamp
        .map(|stamp| Text::of(Ink::Dim, clock.elapsed(stamp, 6).plain().trim()));
    let place = row
        .connection()
        .map(|number| Text::build(|text| describe::place(text, number, row.channel)));
    let mut command = Text::from(row.from.map_or("  ", describe::arrow));
    command
        .put(" ")
        .append(&label)
        .pad_to(3 + LABEL)
        .append(&details)
        .append(&remark);
    [mark, packet, time, place, Some(command)].map(Option::unwrap_or_default)
}
