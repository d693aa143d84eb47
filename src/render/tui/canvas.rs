//! Draws our escaped [`Text`] and the panes' frames on ratatui's buffer. Nothing else writes to it.

use anstyle::Effects;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};

use crate::render::text::kit::{Ink, Style, Text};

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub style: &'a Style,
}

impl Canvas<'_> {
    /// Writes a line of `area`, cut to its width.
    pub fn line(&mut self, area: Rect, line: usize, text: &Text) {
        let Some(row) = area.rows().nth(line) else {
            return;
        };
        let clipped = text.clip(row.width.into());
        let mut x = row.x;
        for (ink, span) in if self.style.ascii {
            clipped.to_ascii()
        } else {
            clipped
        }
        .spans()
        {
            x = self
                .buffer
                .set_stringn(x, row.y, span, (row.right() - x).into(), self.pen(ink))
                .0;
        }
    }

    /// Writes at both ends of the last line, over its rule. The right end has precedence.
    pub fn caption(&mut self, area: Rect, left: &Text, right: &Text) {
        let rule = Rect::new(area.x + 1, area.bottom() - 1, area.width - 2, 1);
        let (left, right) = (padded(left), padded(right));
        let width = rule.width.min(right.width() as u16);
        self.line(
            Rect {
                width: rule.width - width,
                ..rule
            },
            0,
            &left,
        );
        self.line(
            Rect {
                x: rule.right() - width,
                width,
                ..rule
            },
            0,
            &right,
        );
    }

    /// Draws a frame, and gives what is inside it.
    pub fn frame(&mut self, area: Rect, title: &Text, focused: bool) -> Rect {
        let inner = area.inner(ratatui::layout::Margin::new(1, 1));
        let ink = if focused { Ink::Accent } else { Ink::Dim };
        let across = usize::from(inner.width);
        for line in 0..usize::from(area.height) {
            let (left, fill, right) = match line {
                0 => ("┌", "─", "┐"),
                _ if line > inner.height.into() => ("└", "─", "┘"),
                _ => ("│", " ", "│"),
            };
            self.line(
                area,
                line,
                &Text::of(ink, format_args!("{left}{}{right}", fill.repeat(across))),
            );
        }
        self.line(Rect { y: area.y, ..inner }, 0, &padded(title));
        inner
    }

    /// Marks a selection. It shows without colour too.
    pub fn select(&mut self, area: Rect, focused: bool) {
        let modifier = if focused {
            Modifier::REVERSED
        } else {
            Modifier::UNDERLINED
        };
        let pen = ratatui::style::Style::new()
            .add_modifier(modifier)
            .remove_modifier(Modifier::DIM);
        self.buffer
            .set_style(area, if focused { pen.fg(Color::Reset) } else { pen });
    }

    pub fn select_line(&mut self, area: Rect, line: usize, focused: bool) {
        area.rows()
            .nth(line)
            .into_iter()
            .for_each(|row| self.select(row, focused));
    }

    fn pen(&self, ink: Ink) -> ratatui::style::Style {
        let style = if self.style.colour {
            ink.style()
        } else {
            anstyle::Style::new()
        };
        let mut pen = ratatui::style::Style::reset();
        if let Some(anstyle::Color::Ansi(colour)) = style.get_fg_color() {
            pen = pen.fg(Color::Indexed(colour as u8));
        }
        for (effect, modifier) in [
            (Effects::BOLD, Modifier::BOLD),
            (Effects::DIMMED, Modifier::DIM),
        ] {
            if style.get_effects().contains(effect) {
                pen = pen.add_modifier(modifier);
            }
        }
        pen
    }
}

fn padded(text: &Text) -> Text {
    if text.is_empty() {
        Text::default()
    } else {
        Text::build(|padded| padded.put(" ").append(text).put(" "))
    }
}
