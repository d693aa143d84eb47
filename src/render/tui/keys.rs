//! Maps the keys and the mouse to actions.

use std::path::Path;

use ratatui::crossterm::event::KeyCode::{self, Char};
use ratatui::crossterm::event::{
    Event, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::actions::Direction;
use super::browser::Browser;
use super::input_state::InputState;
use super::pane::Pane;
use super::rows::Rows;
use super::tabs::Tab;
use super::viewport::Motion;

/// How many lines one notch of the mouse wheel moves.
const WHEEL_LINES: isize = 3;

impl Browser {
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.is_press() => self.handle_key(key),
            Event::Mouse(mouse) => self.handle_mouse(mouse),
            _ => {}
        }
    }

    fn handle_key(&mut self, key: KeyEvent) {
        self.view.notice = None;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        if has_control && key.code == Char('c') {
            // Ctrl-C closes the prompt if that is open, and otherwise quits.
            self.wants_to_quit = self.view.prompt.is_none();
            self.view.prompt = None;
        } else if self.view.prompt.is_some() {
            self.handle_key_in_prompt(key);
        } else if !has_control || works_with_control(key.code) {
            self.handle_key_in_any_tab(key.code);
        }
    }

    fn handle_key_in_any_tab(&mut self, code: KeyCode) {
        let focus = self.view.focus;
        let tab = self.view.tab;
        match code {
            Char('q') => self.wants_to_quit = true,
            KeyCode::Up | Char('k') => self.move_in(focus, Motion::Lines(-1)),
            KeyCode::Down | Char('j') => self.move_in(focus, Motion::Lines(1)),
            KeyCode::PageUp | Char('b') => self.move_in(focus, Motion::Pages(-1)),
            KeyCode::PageDown | Char('f') => self.move_in(focus, Motion::Pages(1)),
            KeyCode::Home | Char('g') => self.move_in(focus, Motion::First),
            KeyCode::End | Char('G') => self.move_in(focus, Motion::Last),
            Char(digit @ '1'..='6') => self.open_tab(Tab::IN_BAR[digit as usize - '1' as usize]),
            Char('t') if tab != Tab::Timeline => self.open_tab(Tab::Timeline),
            Char('?') if tab != Tab::Help => self.open_tab(Tab::Help),
            Char('/') => self.open_prompt(),
            Char('n') => self.go_to_finding(Direction::Next),
            Char('N') => self.go_to_finding(Direction::Previous),
            Char(' ' | 'p') if self.input_state == InputState::Streaming => self.toggle_pause(),
            _ if tab == Tab::Commands => self.handle_key_in_panes(code),
            _ => self.handle_key_in_text_tab(code),
        }
    }

    fn handle_key_in_text_tab(&mut self, code: KeyCode) {
        match code {
            KeyCode::Tab | KeyCode::Right => self.open_tab(self.view.tab.next()),
            KeyCode::BackTab | KeyCode::Left => self.open_tab(self.view.tab.previous()),
            KeyCode::Esc | KeyCode::Enter | Char('t' | '?') => self.open_tab(Tab::Commands),
            _ => {}
        }
    }

    fn handle_key_in_panes(&mut self, code: KeyCode) {
        // An earlier key may have moved the selection since the screen was drawn.
        self.load_selection();
        let view = &mut self.view;
        match (code, view.focus) {
            (KeyCode::Tab, focus) => view.focus = focus.next(),
            (KeyCode::BackTab, focus) => view.focus = focus.previous(),
            (Char('z'), _) => view.is_zoomed = !view.is_zoomed,
            (KeyCode::Esc, _) if view.is_zoomed => view.is_zoomed = false,
            (KeyCode::Esc, _) => self.set_rows(Rows::All),
            (KeyCode::Left | Char('h'), Pane::Detail) => view.detail.fold(),
            (KeyCode::Right | Char('l'), Pane::Detail) => view.detail.unfold(),
            (KeyCode::Enter, Pane::Detail) => match view.detail.selected_link() {
                Some(row) => self.jump_to(row),
                None => view.detail.toggle_fold(),
            },
            (KeyCode::Enter, _) => match view.detail.first_link() {
                Some(row) => self.jump_to(row),
                None => self.show_notice("Nothing in the capture is linked with this row."),
            },
            (KeyCode::Backspace, _) => self.jump_back(),
            (Char('s'), _) => self.save_body(Path::new(".")),
            _ => {}
        }
        // The row must not change while the user reads its detail or its bytes.
        if self.view.focus != Pane::List {
            self.pause();
        }
    }

    fn handle_key_in_prompt(&mut self, key: KeyEvent) {
        let Some(prompt) = &mut self.view.prompt else {
            return;
        };
        match key.code {
            KeyCode::Esc => self.view.prompt = None,
            KeyCode::Enter if prompt.text().trim().is_empty() => {
                self.view.prompt = None;
                self.set_rows(Rows::All);
            }
            KeyCode::Enter => {
                // After a syntax error, the prompt stays open and shows it.
                if let Some(filter) = prompt.parse(&self.style.clock.zone) {
                    self.view.prompt = None;
                    self.set_rows(Rows::matching(filter));
                }
            }
            _ => prompt.edit(key),
        }
    }

    fn handle_mouse(&mut self, mouse: MouseEvent) {
        let position = Position::new(mouse.column, mouse.row);
        let mut pane_areas = self.view.pane_areas.iter().copied();
        let under_pointer = pane_areas.find(|(_, area)| area.contains(position));
        let wheel_target = under_pointer.map_or(self.view.focus, |(pane, _)| pane);
        match mouse.kind {
            MouseEventKind::ScrollUp => self.move_in(wheel_target, Motion::Lines(-WHEEL_LINES)),
            MouseEventKind::ScrollDown => self.move_in(wheel_target, Motion::Lines(WHEEL_LINES)),
            MouseEventKind::Down(MouseButton::Left) => {
                if let Some((pane, area)) = under_pointer {
                    self.click_pane(pane, usize::from(position.y - area.y));
                } else if let Some(tab) = Tab::at(position, self.view.tab_bar_area) {
                    self.open_tab(tab);
                }
            }
            _ => {}
        }
    }

    fn click_pane(&mut self, pane: Pane, line: usize) {
        self.view.focus = pane;
        match pane {
            Pane::List => self.view.list.click(line, &self.recorder.history),
            Pane::Detail => self.view.detail.click(line),
            Pane::Bytes => {}
        }
    }
}

/// Returns whether the key does the same with Ctrl held down. Other keys do nothing then.
fn works_with_control(code: KeyCode) -> bool {
    matches!(code, Char('f' | 'b') | KeyCode::Home | KeyCode::End)
}
