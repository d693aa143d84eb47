//! Lays out the panes, and says around them how things stand.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::browser::{Browser, Intake, Pane};
use super::canvas::Canvas;
use super::help;
use super::tabs::Tab;
use crate::model::Severity;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Ink, Style, Text, describe, text};

/// Below this, the panes would hold nothing.
const SMALLEST: (u16, u16) = (40, 12);
/// From this width on, the bytes get 16 to a line.
const WIDE: u16 = 150;
const NOTICE_LINES: usize = 4;

impl Browser {
    pub fn draw(&mut self, buffer: &mut Buffer) {
        let (area, style) = (buffer.area, self.style.clone());
        let canvas = &mut Canvas {
            buffer,
            style: &style,
        };
        if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
            return canvas.line(
                area,
                0,
                &text!("Needs {}×{}; q quits", SMALLEST.0, SMALLEST.1),
            );
        }
        let width = usize::from(area.width);
        let footer = match (&self.view.prompt, &self.view.notice) {
            (Some(prompt), _) => prompt.remarks(width),
            (None, Some(notice)) => notice.wrap_within(width, NOTICE_LINES),
            (None, None) => vec![help::hints(self.hints(), width)],
        };
        let footer_height = footer.len() as u16 + u16::from(self.view.prompt.is_some());
        let [bar, middle, bottom] =
            Layout::vertical([Length(1), Fill(1), Length(footer_height)]).areas(area);
        (self.view.bar, self.view.areas) = (bar, Default::default());
        self.view.tab.draw_bar(canvas, bar);
        match self.view.tab {
            Tab::Commands => self.draw_panes(canvas, middle),
            tab => self.draw_sheet(canvas, middle, tab),
        }
        footer
            .iter()
            .enumerate()
            .for_each(|(line, text)| canvas.line(bottom, line, text));
        if let Some(prompt) = &self.view.prompt {
            prompt.draw(
                canvas,
                Rect {
                    y: bottom.bottom() - 1,
                    height: 1,
                    ..bottom
                },
            );
        }
    }

    fn draw_panes(&mut self, canvas: &mut Canvas<'_>, area: Rect) {
        self.load_selection();
        let [list, below] = Layout::vertical([Fill(1), Fill(1)]).areas(area);
        let bytes = self
            .view
            .bytes
            .width(if area.width >= WIDE { 16 } else { 8 }) as u16
            + 2;
        let [detail, bytes] =
            Layout::horizontal([Fill(1), Length(bytes.min(area.width * 3 / 5))]).areas(below);
        for (pane, own) in Pane::ALL.into_iter().zip([list, detail, bytes]) {
            let focused = pane == self.view.focus;
            if self.view.zoomed && !focused {
                continue;
            }
            let outer = if self.view.zoomed { area } else { own };
            let inner = match pane {
                Pane::List => canvas.frame(outer, &self.title(), focused),
                Pane::Detail => canvas.frame(outer, &"Detail".into(), focused),
                Pane::Bytes => canvas.frame(outer, &"Bytes".into(), focused),
            };
            match pane {
                Pane::List => {
                    self.view
                        .list
                        .draw(canvas, inner, &self.recorder.history, focused);
                    canvas.caption(outer, &self.filter(), &self.place());
                }
                Pane::Detail => self.view.detail.draw(canvas, inner, focused),
                Pane::Bytes => self.view.bytes.draw(canvas, inner, self.view.detail.span()),
            }
            self.view.areas[pane as usize] = inner;
        }
    }

    /// It has no sides, so that a table has the whole width.
    fn draw_sheet(&mut self, canvas: &mut Canvas<'_>, area: Rect, tab: Tab) {
        let [top, inner] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        let (history, style) = (
            &self.recorder.history,
            Style {
                width: area.width.into(),
                ..self.style.clone()
            },
        );
        let selected = self.selected().and_then(|row| history.command_near(row));
        self.view.sheet.update(tab, &self.reports, selected, style);
        self.view.sheet.draw(canvas, inner);
        canvas.line(top, 0, &Text::of(Ink::Dim, "─".repeat(top.width.into())));
        canvas.caption(top, &self.title(), &self.view.sheet.place());
    }

    /// The input, how far it has come, and what is wrong in it.
    fn title(&self) -> Text {
        let name = &self.style.input.name;
        let name = Text::from_wire(name.rsplit('/').next().unwrap_or(name))
            .clip(28)
            .in_ink(Ink::Strong);
        let intake = match self.intake {
            Intake::Loading(share) => text!(Ink::Accent, "loading {:.0}%", (share * 100.0).floor()),
            Intake::Streaming if self.view.list.follows => Text::of(Ink::Good, "following"),
            Intake::Streaming => Text::of(Ink::Warning, "paused, still capturing"),
            Intake::Ended => Text::default(),
        };
        let findings = [Severity::Error, Severity::Warning].map(|severity| {
            match self.reports.count(severity) {
                0 => Text::default(),
                count => {
                    text!(
                        severity.into(),
                        "{} {}",
                        describe::sign(severity),
                        Counted(count, severity.name())
                    )
                }
            }
        });
        let dropped =
            (self.dropped > 0).then(|| text!(Ink::Warning, "{} dropped", Count(self.dropped)));
        Text::join(
            [name, intake].into_iter().chain(findings).chain(dropped),
            " ─ ",
        )
    }

    fn filter(&self) -> Text {
        self.view
            .list
            .rows
            .filter()
            .map(|it| text!(Ink::Accent, "filter: {it}"))
            .unwrap_or_default()
    }

    /// Where the selection is among the rows, and what limits them.
    fn place(&self) -> Text {
        let (list, history) = (&self.view.list, self.history());
        let place = match list.rows.count(history) as u64 {
            0 => "no rows".into(),
            count => text!(
                "{} of {}",
                Count(list.index(history) as u64 + 1),
                Count(count)
            ),
        };
        let search = list
            .rows
            .progress(history)
            .map(|share| text!("searched {:.0}%", (share * 100.0).floor()));
        let bound = match history.ids().start {
            0 if self.intake != Intake::Streaming || list.rows.filter().is_some() => {
                Text::default()
            }
            0 => text!(
                Ink::Dim,
                "keeps the latest {}",
                Count(history.limit.rows as u64)
            ),
            forgotten => text!(Ink::Warning, "{} older forgotten", Count(forgotten)),
        };
        Text::join([place, search.unwrap_or_default(), bound], ", ")
    }

    fn hints(&self) -> &'static [(&'static str, &'static str)] {
        const LIST: [(&str, &str); 8] = [
            ("Space", "pause"),
            ("/", "filter"),
            ("n", "finding"),
            ("Enter", "follow link"),
            ("Tab", "pane"),
            ("s", "save body"),
            ("t", "timeline"),
            ("z", "zoom"),
        ];
        match (self.view.tab, self.view.focus) {
            (Tab::Commands, Pane::List) => &LIST[usize::from(self.intake != Intake::Streaming)..],
            (Tab::Commands, Pane::Detail) => &[
                ("Enter", "follow link or fold"),
                ("Tab", "pane"),
                ("z", "zoom"),
            ],
            (Tab::Commands, Pane::Bytes) => &[("Tab", "pane"), ("z", "zoom"), ("s", "save body")],
            _ => &[("Esc", "back"), ("Tab", "next tab"), ("n", "finding")],
        }
    }
}
