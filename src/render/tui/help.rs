//! The help on keys: the table in the Keys tab, and the line of hints at the bottom of the screen.

use super::input_state::InputState;
use super::pane::Pane;
use super::tabs::Tab;
use crate::render::text::kit::{Ink, Text, text};

/// The name of a key, and what it does.
type KeyHelp = (&'static str, &'static str);

const KEY_COLUMN_WIDTH: usize = 17;

const KEYS: [KeyHelp; 16] = [
    ("Up Down  j k", "move; so does the mouse wheel"),
    ("PgUp PgDn  b f", "move by a page"),
    ("Home End  g G", "go to the first or the last"),
    ("Tab  Shift-Tab", "go to the next or the previous pane"),
    ("z", "let this pane fill the screen, or stop that"),
    ("Left Right  h l", "fold or unfold a branch of the detail"),
    (
        "Enter",
        "follow a link (→): to the ack, the reply, the deliveries",
    ),
    ("Backspace", "go back to where you came from"),
    ("n N", "go to the next or the previous finding"),
    ("/", "type a display filter; Enter applies it"),
    ("Esc", "leave a tab, or clear the filter"),
    (
        "1 to 6  t",
        "choose a tab; t is the selected channel's timeline",
    ),
    ("s", "save the message's body in the current folder"),
    (
        "Space  p",
        "pause, or follow the tail again; the capture goes on",
    ),
    ("?", "show this"),
    ("q  Ctrl-C", "quit"),
];

const LIST_HINTS: &[KeyHelp] = &[
    ("/", "filter"),
    ("n", "finding"),
    ("Enter", "follow link"),
    ("Tab", "pane"),
    ("s", "save body"),
    ("t", "timeline"),
    ("z", "zoom"),
];
const DETAIL_HINTS: &[KeyHelp] = &[
    ("Enter", "follow link or fold"),
    ("Tab", "pane"),
    ("z", "zoom"),
];
const BYTES_HINTS: &[KeyHelp] = &[("Tab", "pane"), ("z", "zoom"), ("s", "save body")];
const TEXT_TAB_HINTS: &[KeyHelp] = &[("Esc", "back"), ("Tab", "next tab"), ("n", "finding")];
const PAUSE_HINT: KeyHelp = ("Space", "pause");
/// These end every line of hints.
const PERMANENT_HINTS: &[KeyHelp] = &[("?", "help"), ("q", "quit")];

/// Returns the lines of the Keys tab.
pub fn key_table() -> Vec<Text> {
    let mut lines = Vec::new();
    for (keys, action) in KEYS {
        let mut line = text!(Ink::Accent, " {keys:KEY_COLUMN_WIDTH$}");
        line.put(action);
        lines.push(line);
    }
    lines
}

/// Returns a line with as many of the hints for this tab and pane as fit into `width`.
pub fn hint_line(tab: Tab, focus: Pane, input_state: InputState, width: usize) -> Text {
    let mut hints = match (tab, focus) {
        (Tab::Commands, Pane::List) if input_state == InputState::Streaming => {
            [&[PAUSE_HINT], LIST_HINTS].concat()
        }
        (Tab::Commands, Pane::List) => LIST_HINTS.to_vec(),
        (Tab::Commands, Pane::Detail) => DETAIL_HINTS.to_vec(),
        (Tab::Commands, Pane::Bytes) => BYTES_HINTS.to_vec(),
        _ => TEXT_TAB_HINTS.to_vec(),
    };
    loop {
        let line = Text::join(hints.iter().chain(PERMANENT_HINTS).map(hint_text), " ");
        if line.width() <= width {
            return line;
        }
        if hints.pop().is_none() {
            return Text::default();
        }
    }
}

fn hint_text(&(key, action): &KeyHelp) -> Text {
    let mut text = text!(Ink::Accent, " {key} ");
    text.put(action);
    text
}
