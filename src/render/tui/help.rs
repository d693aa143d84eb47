//! The keys.

use crate::render::text::kit::{Ink, Text, text};

const KEYS: [(&str, &str); 16] = [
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

pub fn lines() -> Vec<Text> {
    KEYS.iter()
        .map(|(keys, what)| text!(Ink::Accent, " {keys:17}").put(what).clone())
        .collect()
}

/// As many of the hints as fit, and always the last two.
pub fn hints(hints: &[(&'static str, &'static str)], width: usize) -> Text {
    let hint = |&(key, what): &(_, &'static str)| text!(Ink::Accent, " {key} ").put(what).clone();
    let line = |count| {
        Text::join(
            hints[..count]
                .iter()
                .chain(&[("?", "help"), ("q", "quit")])
                .map(hint),
            " ",
        )
    };
    (0..=hints.len())
        .rev()
        .map(line)
        .find(|line| line.width() <= width)
        .unwrap_or_default()
}
