//! Draws [`Text`] and the frames of panes on ratatui's buffer.
//!
//! Nothing else writes to the buffer, so everything on the screen has been escaped by [`Text`].

use anstyle::Effects;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Color, Modifier, Style as CellStyle};

use crate::render::text::kit::{Ink, Style, Text};

/// Whether the keys act on what is being drawn.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Focused,
    Unfocused,
}

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub style: &'a Style,
}

impl Canvas<'_> {
    /// Writes text on one line of `area`, and cuts it to the area's width.
    pub fn line(&mut self, area: Rect, line: usize, text: &Text) {
        let Some(row) = area.rows().nth(line) else {
            return;
        };
        let mut text = text.clip(row.width.into());
        if self.style.ascii {
            text = text.to_ascii();
        }
        let mut x = row.x;
        for (ink, span) in text.spans() {
            let room = usize::from(row.right() - x);
            let style = self.cell_style(ink);
            (x, _) = self.buffer.set_stringn(x, row.y, span, room, style);
        }
    }

    /// Writes a caption at each end of the last line of `area`, over the rule that is there. If
    /// they do not both fit, the left one is cut.
    pub fn caption(&mut self, area: Rect, left: &Text, right: &Text) {
        let rule = Rect::new(area.x + 1, area.bottom() - 1, area.width - 2, 1);
        let right = padded(right);
        let right_width = rule.width.min(right.width() as u16);
        let left_area = Rect {
            width: rule.width - right_width,
            ..rule
        };
        let right_area = Rect {
            x: left_area.right(),
            width: right_width,
            ..rule
        };
        self.line(left_area, 0, &padded(left));
        self.line(right_area, 0, &right);
    }

    /// Draws a frame with a title, and returns the area inside it.
    pub fn frame(&mut self, area: Rect, title: &Text, focus: Focus) -> Rect {
        let inside = area.inner(Margin::new(1, 1));
        let ink = match focus {
            Focus::Focused => Ink::Accent,
            Focus::Unfocused => Ink::Dim,
        };
        for line in 0..area.height {
            let (left, fill, right) = if line == 0 {
                ("┌", "─", "┐")
            } else if line <= inside.height {
                ("│", " ", "│")
            } else {
                ("└", "─", "┘")
            };
            let middle = fill.repeat(inside.width.into());
            let text = Text::of(ink, format_args!("{left}{middle}{right}"));
            self.line(area, line.into(), &text);
        }
        let top_edge = Rect {
            y: area.y,
            ..inside
        };
        self.line(top_edge, 0, &padded(title));
        inside
    }

    /// Marks an area as selected, in a way that also shows without colour.
    pub fn highlight(&mut self, area: Rect, focus: Focus) {
        let style = match focus {
            Focus::Focused => CellStyle::new()
                .add_modifier(Modifier::REVERSED)
                .fg(Color::Reset),
            Focus::Unfocused => CellStyle::new().add_modifier(Modifier::UNDERLINED),
        };
        self.buffer
            .set_style(area, style.remove_modifier(Modifier::DIM));
    }

    pub fn highlight_line(&mut self, area: Rect, line: usize, focus: Focus) {
        if let Some(row) = area.rows().nth(line) {
            self.highlight(row, focus);
        }
    }

    /// Translates an ink, which is our name for a colour and a weight, into ratatui's style.
    fn cell_style(&self, ink: Ink) -> CellStyle {
        let mut cell_style = CellStyle::reset();
        if !self.style.colour {
            return cell_style;
        }
        let style = ink.style();
        if let Some(anstyle::Color::Ansi(colour)) = style.get_fg_color() {
            cell_style = cell_style.fg(Color::Indexed(colour as u8));
        }
        if style.get_effects().contains(Effects::BOLD) {
            cell_style = cell_style.add_modifier(Modifier::BOLD);
        }
        if style.get_effects().contains(Effects::DIMMED) {
            cell_style = cell_style.add_modifier(Modifier::DIM);
        }
        cell_style
    }
}

/// Puts a space on each side of the text, unless it is empty.
fn padded(text: &Text) -> Text {
    if text.is_empty() {
        Text::default()
    } else {
        Text::build(|padded| padded.put(" ").append(text).put(" "))
    }
}
