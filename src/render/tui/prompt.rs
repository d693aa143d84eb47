//! The line in which a display filter is typed.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::canvas::Canvas;
use crate::filter::{Filter, SyntaxError};
use crate::render::text::kit::{Ink, Text, text};

const LEAD: &str = "filter: ";
const EXAMPLE: &str =
    r#"For example: method == "basic.ack"   routing_key contains "order"   conn == 2"#;

pub struct Prompt {
    before: String,
    /// What follows the cursor.
    after: String,
    /// Shown until the next key.
    error: Option<SyntaxError>,
}

impl Prompt {
    pub fn new(text: String) -> Prompt {
        Prompt {
            before: text,
            after: String::new(),
            error: None,
        }
    }

    pub fn text(&self) -> String {
        [&self.before[..], &self.after].concat()
    }

    /// On an error, the cursor goes to it.
    pub fn parse(&mut self, zone: &jiff::tz::TimeZone) -> Option<Filter> {
        let error = match Filter::parse(&self.text(), zone) {
            Ok(filter) => return Some(filter),
            Err(error) => error,
        };
        self.place_cursor(error.span.start);
        self.error = Some(error);
        None
    }

    fn place_cursor(&mut self, at: usize) {
        self.before = self.text();
        self.after = self.before.split_off(at.min(self.before.len()));
    }

    pub fn edit(&mut self, key: KeyEvent) {
        self.error = None;
        let Prompt { before, after, .. } = self;
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.place_cursor(0),
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.place_cursor(usize::MAX),
            (KeyCode::Left, _) => before.pop().into_iter().for_each(|it| after.insert(0, it)),
            (KeyCode::Right, _) if !after.is_empty() => before.push(after.remove(0)),
            (KeyCode::Delete, _) if !after.is_empty() => _ = after.remove(0),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => _ = before.pop(),
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('k'), true) => after.clear(),
            (KeyCode::Char('w'), true) => {
                before.truncate(before.trim_end().rfind(' ').map_or(0, |at| at + 1))
            }
            (KeyCode::Char(character), false) => before.push(character),
            _ => {}
        }
    }

    /// The lines above the one that is typed in.
    pub fn remarks(&self, width: usize) -> Vec<Text> {
        match &self.error {
            Some(error) => text!(Ink::Error, "✖ {}", error.problem).wrap_within(width, 3),
            None => vec![Text::of(Ink::Dim, EXAMPLE)],
        }
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        // A long filter scrolls, so that the cursor stays in sight.
        let (room, mut before) = (
            usize::from(area.width).saturating_sub(LEAD.len() + 10),
            &self.before[..],
        );
        before = &before[before.floor_char_boundary(before.len().saturating_sub(4 * room))..];
        while Text::from_wire(before).width() > room {
            before = &before[before.ceil_char_boundary(1)..];
        }
        let mut line = Text::of(Ink::Accent, LEAD);
        let cursor = line.wire(before).width() as u16;
        let (wrong, rest) = self
            .after
            .split_at(self.error.as_ref().map_or(0, |error| error.span.len()));
        canvas.line(
            area,
            0,
            line.ink(Ink::Error).wire(wrong).ink(Ink::Plain).wire(rest),
        );
        canvas.select(
            Rect::new(area.x + cursor, area.y, 1, 1).intersection(area),
            true,
        );
    }
}
