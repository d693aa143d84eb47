//! Real captures, keys and the screens that they lead to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{
    Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use unicode_width::UnicodeWidthStr;

use super::browser::{Browser, Intake};
use crate::capture::Reader;
use crate::limits::{HISTORY_OF_A_FILE, HistoryLimit};
use crate::model::Bodies;
use crate::model::{Detail, Record, Sink, Urgency};
use crate::pipeline::{Pipeline, Settings};
use crate::render::text::kit::{Clock, Extent, Input, Style};

/// A browser on a screen of 80 by 24.
struct Rig {
    browser: Browser,
    screen: Buffer,
}

/// Takes a turn after every record, as a slow stream would have it, and never hears of the end.
impl Sink for Rig {
    fn record(&mut self, record: &Record<'_>) {
        if !matches!(record, Record::Summary(_)) {
            self.browser.record(record);
            self.turn();
        }
    }
}

fn batches(capture: &str) -> Reader<'static> {
    let path = format!("{}/captures/{capture}.pcap", env!("CARGO_MANIFEST_DIR"));
    Reader::new(std::fs::File::open(path).unwrap()).unwrap()
}

fn read(capture: &str, sink: &mut dyn Sink) {
    let mut pipeline = Pipeline::new(
        Settings {
            detail: Detail::Bytes,
            ..Settings::default()
        },
        sink,
    );
    batches(capture).for_each(|batch| {
        pipeline.batch(
            &batch,
            &crate::net::Dissector::default().dissect_all(&batch),
            &[],
        )
    });
    pipeline.finish();
}

impl Rig {
    fn new(capture: &str, intake: Intake, limit: HistoryLimit) -> Rig {
        let start = batches(capture)
            .next()
            .unwrap()
            .packets()
            .next()
            .unwrap()
            .stamp
            .time;
        let style = Style {
            width: 80,
            height: None,
            colour: true,
            ascii: false,
            extent: Extent::Complete,
            bodies: Bodies::Shown,
            clock: Clock::new(None, Arc::new(start.into())),
            input: Arc::new(Input {
                name: capture.into(),
                invocation: None,
            }),
        };
        Rig {
            browser: Browser::new(style, intake, limit).unwrap(),
            screen: Buffer::empty(Rect::new(0, 0, 80, 24)),
        }
    }

    fn on(capture: &str) -> Rig {
        let mut rig = Rig::new(capture, Intake::Loading(0.0), HISTORY_OF_A_FILE);
        read(capture, &mut rig.browser);
        rig.turn();
        rig
    }

    fn turn(&mut self) {
        self.browser.flush(Urgency::Now).unwrap();
        while self.browser.search(Instant::now() + Duration::from_secs(1)) {}
        self.screen.reset();
        self.browser.draw(&mut self.screen);
    }

    /// Control characters stand for Enter, Tab, Backspace and Esc.
    fn keys(&mut self, keys: &str) -> &mut Rig {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x08' => KeyCode::Backspace,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            };
            self.browser.handle(Event::Key(code.into()));
            self.turn();
        }
        self
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Rig {
        self.browser.handle(Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }));
        self.turn();
        self
    }

    /// The screen, with brackets around what is in reverse video.
    fn text(&self) -> String {
        let mut text = String::new();
        for line in self.screen.content.chunks(self.screen.area.width.into()) {
            let (mut reversed, mut covered) = (false, 0);
            for cell in line {
                if std::mem::replace(&mut covered, cell.symbol().width()) == 2 {
                    continue;
                }
                if reversed != cell.modifier.contains(Modifier::REVERSED) {
                    reversed = !reversed;
                    text.push(if reversed { '[' } else { ']' });
                }
                text += cell.symbol();
            }
            text = text.trim_end().to_owned() + if reversed { "]\n" } else { "\n" };
        }
        text
    }

    /// The list's line with the selection, its words one space apart.
    fn selection(&self) -> String {
        let text = self.text().replace(['[', ']'], "");
        let line = text
            .lines()
            .find_map(|line| line.strip_prefix("│>"))
            .expect(&text);
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Rig {
        assert!(
            self.text().contains(words),
            "no {words:?} in\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    fn is_on(&mut self, words: &str) -> &mut Rig {
        assert!(
            self.selection().contains(words),
            "{words:?} is not selected in\n{}",
            self.text()
        );
        self
    }
}

#[test]
fn a_finding_leads_to_its_command_and_a_field_to_its_bytes() {
    assert_snapshot!(Rig::on("double-ack").keys("n\tjj").text());
}

#[test]
fn a_message_is_a_tree_that_folds() {
    let mut rig = Rig::on("properties");
    assert_snapshot!(rig.keys("/kind == \"deliver\"\n\tz").text());
    assert_snapshot!(rig.keys("jjjhjh").text());
    rig.keys("l").shows("delivery_mode 2 (persistent)");
}

#[test]
fn credentials_are_masked_in_the_tree_and_in_the_bytes() {
    let mut rig = Rig::on("hello");
    rig.keys("j\tzG").shows("response ********");
    assert_snapshot!(rig.keys("\tG").text());
}

#[test]
fn a_filter_s_error_is_shown_in_place_and_can_be_mended() {
    let mut rig = Rig::on("double-ack");
    assert_snapshot!(rig.keys("/metod == \"basic.ack\"\n").text());
    rig.keys("\x1b/method == \"basic.ack\"\n")
        .shows("1 of 3")
        .is_on("23 ")
        .keys("j\x1b")
        .is_on("24 ");
    rig.shows("of 29")
        .keys("/channel == 7\n")
        .shows("no rows")
        .keys("jG\n\tst\x1b")
        .shows("no rows");
}

#[test]
fn keys_and_the_mouse_move_the_selection() {
    let mut rig = Rig::on("double-ack");
    rig.keys("jjk")
        .shows(" 2 of 29")
        .keys("f")
        .shows("10 of 29")
        .keys("G")
        .shows("29 of 29");
    rig.keys("b").shows("21 of 29").keys("g").shows(" 1 of 29");
    rig.mouse(MouseEventKind::ScrollDown, 5, 5)
        .shows(" 4 of 29");
    rig.mouse(MouseEventKind::Down(MouseButton::Left), 5, 9)
        .shows(" 7 of 29");
    rig.mouse(MouseEventKind::Down(MouseButton::Left), 30, 0)
        .shows("[ 3 Connections ]");
    assert!(rig.keys("q").browser.quit);
}

#[test]
fn links_lead_from_a_publish_to_its_ack_and_back() {
    let mut rig = Rig::on("fanout-topic");
    assert_snapshot!(rig.keys("/message_id == \"story-1\"\n").text());
    rig.keys("\n")
        .is_on("81 ")
        .is_on("basic.deliver")
        .keys("\n")
        .is_on("119 ")
        .is_on("basic.ack");
    rig.shows("although the filter")
        .keys("\x08\x08")
        .is_on("80 ")
        .keys("\tj\n")
        .is_on("82 ");
}

#[test]
fn links_lead_from_a_request_to_its_reply() {
    Rig::on("hello")
        .keys("/method == \"queue.declare\"\n\n")
        .is_on("queue.declare-ok");
    let mut rig = Rig::on("rpc");
    rig.keys("/correlation_id == \"req-1\"\n")
        .shows("→ RPC reply")
        .keys("\n")
        .is_on("basic.deliver");
}

#[test]
fn the_tabs_draw_the_text_views() {
    let mut rig = Rig::on("heartbeat-client-blocked");
    rig.keys("2")
        .shows("✖ heartbeat-missed")
        .keys("\t")
        .shows("report-worker");
    rig.keys("5").shows("▓▓▓").keys("6").shows("Statistics");
    assert_snapshot!(rig.keys("?").text());
    let mut rig = Rig::on("prefetch-stall");
    let timeline = rig.keys("/packet == 58\nt").shows("conn 2/1").text();
    assert!(
        timeline.lines().any(|line| line.starts_with("[    58")) && !timeline.contains("conn 1")
    );
}

#[test]
fn a_body_is_saved_as_it_was_sent() {
    let (mut rig, folder) = (Rig::on("hello"), tempfile::tempdir().unwrap());
    rig.keys("s")
        .shows("no body to save")
        .keys("/id == 12\n")
        .browser
        .save_body(folder.path());
    assert_eq!(
        std::fs::read(folder.path().join("000012-deliver.txt")).unwrap(),
        b"hello rabbitmq~1"
    );
}

#[test]
fn a_stream_is_followed_or_paused_within_a_bounded_history() {
    let mut rig = Rig::new(
        "double-ack",
        Intake::Streaming,
        HistoryLimit {
            rows: 40,
            bytes: 1 << 20,
        },
    );
    read("double-ack", &mut rig);
    rig.shows("following")
        .shows("29 of 29, keeps the latest 40")
        .keys(" ");
    read("wrong-password", &mut rig);
    rig.shows("paused")
        .shows("29 of 34")
        .keys(" ")
        .shows("34 of 34");
    read("hello", &mut rig);
    assert_snapshot!(rig.text());
}

#[test]
fn a_filter_sees_a_message_that_completes_after_its_command_was_listed() {
    let mut rig = Rig::new("hello", Intake::Streaming, HISTORY_OF_A_FILE);
    rig.keys("/method == \"basic.publish\" && body.text != \"hello rabbitmq~0\"\n");
    read("hello", &mut rig);
    rig.shows("9 of 9");
}

#[test]
fn every_pane_and_tab_is_drawn_at_any_size_and_in_ascii() {
    let mut rig = Rig::on("double-ack");
    rig.browser.style.ascii = true;
    for (width, height) in [(0, 0), (1, 1), (39, 30), (40, 12), (61, 13), (200, 60)] {
        rig.screen = Buffer::empty(Rect::new(0, 0, width, height));
        for key in "n\tjf\tGz\tz/(((\n\x1b23456?1".chars() {
            rig.keys(&key.to_string());
            assert!(
                rig.screen
                    .content
                    .iter()
                    .all(|cell| cell.symbol().is_ascii()),
                "{}",
                rig.text()
            );
        }
    }
}
