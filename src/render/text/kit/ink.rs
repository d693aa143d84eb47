//! Colours by what they mean, and the ASCII stand-ins of the glyphs.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};

use crate::model::{Purpose, Severity};

/// A colour or a weight, named by what it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    Plain,
    Dim,
    Strong,
    Good,
    Warning,
    Error,
    /// A message on its way to the broker.
    Publish,
    /// A message on its way from the broker.
    Deliver,
    /// Something to type, or to look at next.
    Accent,
}

impl Ink {
    pub(super) const ALL: [Ink; 9] = {
        use Ink::*;
        [
            Plain, Dim, Strong, Good, Warning, Error, Publish, Deliver, Accent,
        ]
    };

    /// Returns the escape sequences that switch it on, and off again.
    pub(super) fn escapes(self) -> [&'static str; 2] {
        static ESCAPES: LazyLock<[[String; 2]; Ink::ALL.len()]> = LazyLock::new(|| {
            Ink::ALL.map(|ink| [format!("{}", ink.style()), format!("{:#}", ink.style())])
        });
        ESCAPES[self as usize].each_ref().map(String::as_str)
    }

    /// Only the terminal's own palette is used, so that it suits light and dark themes alike.
    pub fn style(self) -> Style {
        match self {
            Ink::Plain => Style::new(),
            Ink::Dim => Style::new().dimmed(),
            Ink::Strong => Style::new().bold(),
            Ink::Good => AnsiColor::Green.on_default(),
            Ink::Warning => AnsiColor::Yellow.on_default().bold(),
            Ink::Error => AnsiColor::Red.on_default().bold(),
            Ink::Publish => AnsiColor::Blue.on_default(),
            Ink::Deliver => AnsiColor::Magenta.on_default(),
            Ink::Accent => AnsiColor::Cyan.on_default(),
        }
    }
}

impl From<Severity> for Ink {
    fn from(severity: Severity) -> Ink {
        match severity {
            Severity::Info => Ink::Accent,
            Severity::Warning => Ink::Warning,
            Severity::Error => Ink::Error,
        }
    }
}

impl From<Purpose> for Ink {
    fn from(purpose: Purpose) -> Ink {
        match purpose {
            Purpose::Connection | Purpose::Control => Ink::Strong,
            Purpose::Publish => Ink::Publish,
            Purpose::Deliver => Ink::Deliver,
            Purpose::Settle => Ink::Good,
            Purpose::Flow | Purpose::KeepAlive => Ink::Plain,
        }
    }
}

/// Returns what `--ascii` prints for a glyph. Each stand-in is one column wide, as the glyphs are,
/// so the layout does not change.
pub(super) fn stand_in(glyph: char) -> Option<char> {
    Some(match glyph {
        '─' | '╌' | '–' | '▃' => '-',
        '═' | '▄' => '=',
        '│' | '┆' => '|',
        '┌' | '┐' | '┘' | '├' | '┤' | '┬' | '┴' | '┼' | '╞' | '╪' | '╡' | '└' | '▅' | '✔' => {
            '+'
        }
        '╭' => '/',
        '╰' => '\\',
        '▶' | '→' | '▸' => '>',
        '◀' | '←' => '<',
        '×' => 'x',
        '✖' => 'X',
        '⚠' | '▓' => '!',
        'ℹ' => 'i',
        '◐' => '?',
        '…' | '≈' => '~',
        '·' | '▂' => '.',
        '⋮' => ':',
        '♥' => 'h',
        '░' | '▁' => '_',
        '▆' => '*',
        '▇' => '%',
        '■' | '█' => '#',
        'µ' => 'u',
        '▾' => 'v',
        _ => return None,
    })
}
