//! Turns the text renderer's texts and tables into markup.

use maud::{Markup, Render, html};

use super::anchor::Anchor;
use crate::render::text::kit::{Column, Grid, Ink, Text, describe};
use crate::views::ChannelLabel;

/// A text is cut after this many bytes, which are counted before it is escaped.
const MAX_TEXT: usize = 6000;

/// Each ink becomes the class of a span.
impl Render for Text {
    fn render_to(&self, buffer: &mut String) {
        let mut room = MAX_TEXT;
        for (ink, words) in self.spans().filter(|(_, words)| !words.is_empty()) {
            let shown = &words[..words.floor_char_boundary(room)];
            match ink {
                Ink::Plain => shown.render_to(buffer),
                _ => html! { span class=(class(ink)) { (shown) } }.render_to(buffer),
            }
            if shown.len() < words.len() {
                buffer.push('…');
                break;
            }
            room -= shown.len();
        }
    }
}

/// Returns the stylesheet's class for an ink.
pub fn class(ink: impl Into<Ink>) -> &'static str {
    match ink.into() {
        Ink::Plain => "plain",
        Ink::Dim => "dim",
        Ink::Strong => "strong",
        Ink::Good => "good",
        Ink::Warning => "warning",
        Ink::Error => "error",
        Ink::Publish => "publish",
        Ink::Deliver => "deliver",
        Ink::Accent => "accent",
    }
}

/// Returns a text without its inks, for SVG and for attributes. It takes at most `columns`.
pub fn plain(text: &Text, columns: usize) -> String {
    let mut plain = text.clip(columns).plain();
    // Clipping does not count characters without width, so the bytes need a limit too.
    plain.truncate(plain.floor_char_boundary(columns * char::MAX_LEN_UTF8));
    plain
}

/// Says how to read a section, or what it leaves out.
pub fn note(content: impl Render) -> Markup {
    html! { p.note { (content) } }
}

/// Draws one of the remarks that follow a heading on a terminal, as a sentence of its own.
pub fn remark(text: &Text) -> Markup {
    html! { @if !text.is_empty() { p.note.remark { (text) "." } } }
}

/// As in `conn 2/1 "thumbnailer"`, with a link to the connection's row.
pub fn connection_link(label: &ChannelLabel) -> Markup {
    html! {
        a href=(Anchor::Connection(label.connection).href()) { (describe::channel_as_title(label)) }
    }
}

/// What a row of a table has besides its cells.
#[derive(Default)]
pub struct RowDetails {
    pub anchor: Option<Anchor>,
    /// Where its first cell leads.
    pub link: Option<Anchor>,
    /// The numbers by which it sorts, each after the title of its column. Other cells sort as text.
    pub sort_keys: Vec<(&'static str, i64)>,
}

pub fn table(grid: &Grid) -> Markup {
    table_with(grid, |_| RowDetails::default())
}

/// `details` is called with the index of each row.
pub fn table_with(grid: &Grid, details: impl Fn(usize) -> RowDetails) -> Markup {
    let columns = grid.filled_columns();
    let class = |column: &Column| match column {
        _ if column.is_right_aligned() => Some("number"),
        _ if column.is_unbroken => Some("unbroken"),
        _ => None,
    };
    let row = |cells: &[Text], details: RowDetails| {
        let sort_key = |column: &Column| {
            let mut keys = details.sort_keys.iter();
            keys.find_map(|&(title, key)| (title == column.title).then_some(key))
        };
        html! {
            tr id=[details.anchor] {
                @for (index, column) in &columns {
                    td class=[class(column)] data-key=[sort_key(column)] {
                        @match details.link.filter(|_| *index == 0) {
                            Some(link) => a href=(link.href()) { (cells[*index]) },
                            None => (cells[*index]),
                        }
                    }
                }
            }
        }
    };
    html! {
        @if !grid.is_empty() {
            div.scroll { table {
                thead { tr {
                    @for (_, column) in &columns {
                        th scope="col" class=[class(column)] { (column.title) }
                    }
                } }
                tbody {
                    @for (index, cells) in grid.rows().iter().enumerate() {
                        (row(cells, details(index)))
                    }
                }
            } }
        }
    }
}
