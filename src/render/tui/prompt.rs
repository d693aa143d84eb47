//! The line in which a display filter is typed.

use jiff::tz::TimeZone;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::canvas::{Canvas, Focus};
use crate::filter::{Filter, SyntaxError};
use crate::render::text::kit::{Ink, Text, text};

const LABEL: &str = "filter: ";
const EXAMPLE: &str =
    r#"For example: method == "basic.ack"   routing_key contains "order"   conn == 2"#;
const MAX_ERROR_LINES: usize = 3;
/// The columns that stay visible to the right of the cursor when a long filter scrolls.
const SCROLL_MARGIN: usize = 10;

pub struct Prompt {
    before_cursor: String,
    after_cursor: String,
    /// Why the filter could not be parsed. It is shown until the next key.
    error: Option<SyntaxError>,
}

impl Prompt {
    /// Starts with this text, and the cursor at its end.
    pub fn new(text: String) -> Prompt {
        Prompt {
            before_cursor: text,
            after_cursor: String::new(),
            error: None,
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.before_cursor, self.after_cursor)
    }

    /// Parses the filter. On a syntax error it returns `None`, and moves the cursor to the error.
    pub fn parse(&mut self, zone: &TimeZone) -> Option<Filter> {
        match Filter::parse(&self.text(), zone) {
            Ok(filter) => Some(filter),
            Err(error) => {
                self.move_cursor_to(error.span.start);
                self.error = Some(error);
                None
            }
        }
    }

    /// Moves the cursor to a byte offset, or to the end if the text is shorter.
    fn move_cursor_to(&mut self, offset: usize) {
        let mut text = self.text();
        self.after_cursor = text.split_off(offset.min(text.len()));
        self.before_cursor = text;
    }

    /// Applies a key. The combinations with Ctrl are those of readline.
    pub fn edit(&mut self, key: KeyEvent) {
        self.error = None;
        let before = &mut self.before_cursor;
        let after = &mut self.after_cursor;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (key.code, has_control) {
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.move_cursor_to(0),
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.move_cursor_to(usize::MAX),
            (KeyCode::Left, _) => {
                if let Some(character) = before.pop() {
                    after.insert(0, character);
                }
            }
            (KeyCode::Right, _) if !after.is_empty() => before.push(after.remove(0)),
            (KeyCode::Delete, _) if !after.is_empty() => {
                after.remove(0);
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                before.pop();
            }
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('k'), true) => after.clear(),
            (KeyCode::Char('w'), true) => {
                let word_start = before.trim_end().rfind(' ').map_or(0, |space| space + 1);
                before.truncate(word_start);
            }
            (KeyCode::Char(character), false) => before.push(character),
            _ => {}
        }
    }

    /// Returns the lines that are shown above the prompt.
    pub fn error_or_example(&self, width: usize) -> Vec<Text> {
        match &self.error {
            Some(error) => {
                text!(Ink::Error, "✖ {}", error.problem).wrap_within(width, MAX_ERROR_LINES)
            }
            None => vec![Text::of(Ink::Dim, EXAMPLE)],
        }
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        // A long filter scrolls, so that the cursor stays in sight.
        let room = usize::from(area.width).saturating_sub(LABEL.len() + SCROLL_MARGIN);
        let mut line = Text::of(Ink::Accent, LABEL);
        line.wire(suffix_within(&self.before_cursor, room));
        let cursor = Rect::new(area.x + line.width() as u16, area.y, 1, 1);

        // After an error, the cursor stands at the start of the wrong text.
        let wrong_length = self.error.as_ref().map_or(0, |error| error.span.len());
        let (wrong, rest) = self.after_cursor.split_at(wrong_length);
        line.ink(Ink::Error).wire(wrong).ink(Ink::Plain).wire(rest);

        canvas.line(area, 0, &line);
        canvas.highlight(cursor.intersection(area), Focus::Focused);
    }
}

/// Returns as much of the end of the text as fits into `columns`.
fn suffix_within(text: &str, columns: usize) -> &str {
    // Measuring is slow, so the bytes that cannot fit in any case are skipped first.
    let start = text.len().saturating_sub(char::MAX_LEN_UTF8 * columns);
    let mut suffix = &text[text.floor_char_boundary(start)..];
    while Text::from_wire(suffix).width() > columns {
        suffix = &suffix[suffix.ceil_char_boundary(1)..];
    }
    suffix
}
