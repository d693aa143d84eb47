//! What the keys and the mouse do.

use std::ops::Bound::{Excluded, Unbounded};
use std::path::Path;

use ratatui::crossterm::event::KeyCode::{self, Char};
use ratatui::crossterm::event::{
    Event, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::browser::{Browser, Intake, Pane};
use super::history::RowId;
use super::motion::Motion;
use super::prompt::Prompt;
use super::rows::Rows;
use super::tabs::{Sheet, Tab};
use crate::export::BodyFolder;
use crate::model::{Bodies, Fields, Kind, Message, MessageId, Named};
use crate::render::text::kit::{Ink, Text, text};

const WHEEL: isize = 3;

impl Browser {
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.is_press() => {
                self.view.notice = None;
                match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                    (Char('c'), true) => self.quit = self.view.prompt.take().is_none(),
                    _ if self.view.prompt.is_some() => self.type_filter(key),
                    (Char('f' | 'b') | KeyCode::Home | KeyCode::End, _) | (_, false) => {
                        self.key(key.code)
                    }
                    _ => {}
                }
            }
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => {}
        }
    }

    fn key(&mut self, code: KeyCode) {
        let (pane, in_list) = (self.view.focus, self.view.tab == Tab::Commands);
        match code {
            Char('q') => self.quit = true,
            KeyCode::Up | Char('k') => self.go(pane, Motion::Lines(-1)),
            KeyCode::Down | Char('j') => self.go(pane, Motion::Lines(1)),
            KeyCode::PageUp | Char('b') => self.go(pane, Motion::Pages(-1)),
            KeyCode::PageDown | Char('f') => self.go(pane, Motion::Pages(1)),
            KeyCode::Home | Char('g') => self.go(pane, Motion::First),
            KeyCode::End | Char('G') => self.go(pane, Motion::Last),
            Char(digit @ '1'..='6') => self.open(Tab::IN_BAR[digit as usize - '1' as usize]),
            Char('t') if self.view.tab != Tab::Timeline => self.open(Tab::Timeline),
            Char('?') if self.view.tab != Tab::Help => self.open(Tab::Help),
            Char('/') => {
                self.open(Tab::Commands);
                self.view.prompt = Some(Prompt::new(
                    self.view.list.rows.filter().unwrap_or_default().into(),
                ));
            }
            Char('n') => self.next_finding(true),
            Char('N') => self.next_finding(false),
            Char(' ' | 'p') if self.intake == Intake::Streaming => match self.view.list.follows {
                true => self.view.list.go(Motion::Lines(0), &self.recorder.history),
                false => self.view.list.follows = true,
            },
            KeyCode::Tab | KeyCode::BackTab | KeyCode::Left | KeyCode::Right if !in_list => {
                let step = if matches!(code, KeyCode::Tab | KeyCode::Right) {
                    1
                } else {
                    Tab::IN_BAR.len() - 1
                };
                self.open(Tab::IN_BAR[(self.view.tab as usize + step) % Tab::IN_BAR.len()]);
            }
            KeyCode::Esc | KeyCode::Enter | Char('t' | '?') if !in_list => self.open(Tab::Commands),
            _ if in_list => self.key_in_panes(code),
            _ => {}
        }
    }

    fn key_in_panes(&mut self, code: KeyCode) {
        self.load_selection();
        let view = &mut self.view;
        match (code, view.focus) {
            (KeyCode::Tab, focus) => view.focus = Pane::ALL[(focus as usize + 1) % 3],
            (KeyCode::BackTab, focus) => view.focus = Pane::ALL[(focus as usize + 2) % 3],
            (Char('z'), _) => view.zoomed = !view.zoomed,
            (KeyCode::Esc, _) if view.zoomed => view.zoomed = false,
            (KeyCode::Esc, _) => self.show(Rows::All),
            (KeyCode::Left | Char('h'), Pane::Detail) => view.detail.fold(),
            (KeyCode::Right | Char('l'), Pane::Detail) => view.detail.unfold(),
            (KeyCode::Enter, Pane::Detail) => match view.detail.link() {
                Some(row) => self.jump(row),
                None => view.detail.toggle(),
            },
            (KeyCode::Enter, _) => match view.detail.first_link() {
                Some(row) => self.jump(row),
                None => self.say("Nothing in the capture is linked with this row."),
            },
            (KeyCode::Backspace, _) => view
                .trail
                .pop()
                .into_iter()
                .for_each(|row| self.select(row)),
            (Char('s'), _) => self.save_body(Path::new(".")),
            _ => {}
        }
        // Whoever turns to the detail wants it to hold still.
        if self.view.focus != Pane::List {
            self.view.list.go(Motion::Lines(0), &self.recorder.history);
        }
    }

    fn type_filter(&mut self, key: KeyEvent) {
        let Some(mut prompt) = self.view.prompt.take() else {
            return;
        };
        match key.code {
            KeyCode::Esc => return,
            KeyCode::Enter if prompt.text().trim().is_empty() => return self.show(Rows::All),
            KeyCode::Enter => {
                if let Some(filter) = prompt.parse(&self.style.clock.zone) {
                    return self.show(Rows::matching(filter));
                }
            }
            _ => prompt.edit(key),
        }
        self.view.prompt = Some(prompt);
    }

    fn mouse(
        &mut self,
        MouseEvent {
            kind, column, row, ..
        }: MouseEvent,
    ) {
        let at = Position::new(column, row);
        let pane = Pane::ALL
            .into_iter()
            .find(|&pane| self.view.areas[pane as usize].contains(at));
        match (kind, pane) {
            (MouseEventKind::ScrollUp, _) => {
                self.go(pane.unwrap_or(self.view.focus), Motion::Lines(-WHEEL))
            }
            (MouseEventKind::ScrollDown, _) => {
                self.go(pane.unwrap_or(self.view.focus), Motion::Lines(WHEEL))
            }
            (MouseEventKind::Down(MouseButton::Left), Some(pane)) => {
                let line = usize::from(row - self.view.areas[pane as usize].y);
                self.view.focus = pane;
                match pane {
                    Pane::List => self.view.list.click(line, &self.recorder.history),
                    Pane::Detail => self.view.detail.click(line),
                    Pane::Bytes => {}
                }
            }
            (MouseEventKind::Down(MouseButton::Left), None) => {
                let clicked = Tab::places(self.view.bar).find(|(.., place)| place.contains(at));
                clicked.into_iter().for_each(|(tab, ..)| self.open(tab));
            }
            _ => {}
        }
    }

    fn go(&mut self, pane: Pane, motion: Motion) {
        let view = &mut self.view;
        match pane {
            _ if view.tab != Tab::Commands => view.sheet.go(motion),
            Pane::List if motion == Motion::Last && self.intake != Intake::Ended => {
                view.list.follows = true
            }
            Pane::List => view.list.go(motion, &self.recorder.history),
            Pane::Detail => view.detail.go(motion),
            Pane::Bytes => view.bytes.go(motion),
        }
    }

    fn open(&mut self, tab: Tab) {
        if tab == Tab::Timeline {
            // The channel must not change under the reader's eyes.
            self.view.list.go(Motion::Lines(0), &self.recorder.history);
        }
        (self.view.tab, self.view.sheet) = (tab, Sheet::default());
    }

    fn show(&mut self, rows: Rows) {
        if let Some(row) = self.selected().filter(|_| !self.view.list.follows) {
            self.view.list.select(row);
        }
        self.view.list.rows = rows;
    }

    fn select(&mut self, row: RowId) {
        if self.history().row(row).is_none() {
            return self.say("That row is older than the history.");
        }
        if self.view.list.rows.include(row, &self.recorder.history) {
            self.say("This row is shown although the filter does not match it.");
        }
        self.view.list.select(row);
        self.view.detail.go(Motion::First);
        self.open(Tab::Commands);
    }

    fn jump(&mut self, row: RowId) {
        self.view.trail.extend(self.selected());
        self.select(row);
    }

    /// After the last comes the first.
    fn next_finding(&mut self, onwards: bool) {
        let (stops, here) = (&self.history().findings, self.selected().unwrap_or(0));
        let next = match onwards {
            true => stops
                .range((Excluded(here), Unbounded))
                .next()
                .or(stops.first()),
            false => stops.range(..here).next_back().or(stops.last()),
        };
        match next {
            Some(&row) => self.jump(row),
            None if self.intake == Intake::Ended => self.say("No findings."),
            None => self.say("No findings so far."),
        }
    }

    pub fn save_body(&mut self, folder: &Path) {
        if self.style.bodies == Bodies::SizeOnly {
            return self.say("--no-body leaves bodies out, so there is none to save.");
        }
        let saved = self
            .selected()
            .and_then(|id| self.history().load(id))
            .and_then(|loaded| {
                let fields: &dyn Fields = loaded.fullest();
                let id = MessageId(fields.get("id", |id| id.as_int())?? as u64);
                let kind = Kind::named(&fields.text("kind")?)?;
                loaded
                    .fullest()
                    .with_body(|body| BodyFolder::new(folder)?.save(id, &Message::new(kind, body)))
            });
        self.view.notice = Some(match saved {
            Some(Ok(path)) => text!(Ink::Good, "Saved {}", path.display()),
            Some(Err(error)) => text!(Ink::Error, "Cannot save the body: {error}"),
            None => "This row has no message, so there is no body to save.".into(),
        });
    }

    fn say(&mut self, notice: &'static str) {
        self.view.notice = Some(Text::from(notice));
    }
}
