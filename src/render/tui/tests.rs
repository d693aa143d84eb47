//! Browses the sample captures with scripted keys, and checks the screens that they lead to.

use std::fs::{self, File};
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

use super::browser::Browser;
use super::input_state::InputState;
use super::reports::Reports;
use crate::capture::Reader;
use crate::limits::{BROWSED_ROWS_OF_A_CONNECTION, HISTORY_OF_A_FILE, HistoryLimit};
use crate::model::{
    Bodies, Code, Connection, Detail, Finding, Record, Severity, Sink, Summary, Urgency,
};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};
use crate::render::text::kit::{Clock, Input, Style};
use crate::views::Extent;

/// A browser on a screen of 80 by 24.
struct Harness {
    browser: Browser,
    screen: Buffer,
}

/// Acts as a slow stream that never ends: it redraws after every record, and drops the summary.
impl Sink for Harness {
    fn record(&mut self, record: &Record<'_>) {
        if !matches!(record, Record::Summary(_)) {
            self.browser.record(record);
            self.redraw();
        }
    }
}

fn open_capture(name: &str) -> Reader<'static> {
    let path = format!("{}/captures/{name}.pcap", env!("CARGO_MANIFEST_DIR"));
    Reader::new(File::open(path).unwrap()).unwrap()
}

fn style() -> Style {
    Style {
        width: 80,
        height: None,
        colour: true,
        ascii: false,
        extent: Extent::Complete,
        bodies: Bodies::Shown,
        clock: Clock::new(None, Arc::default()),
        input: Arc::default(),
    }
}

/// Passes all records of a sample capture to the sink.
fn analyse(capture: &str, sink: &mut dyn Sink) {
    let settings = Settings {
        detail: Detail::Bytes,
        ..Settings::default()
    };
    let mut pipeline = Pipeline::new(settings, sink);
    let mut dissector = Dissector::default();
    for batch in open_capture(capture) {
        pipeline.batch(&batch, &dissector.dissect_all(&batch), &[]);
    }
    pipeline.finish();
}

impl Harness {
    /// Returns a browser that is set up for the capture, but has no records yet.
    fn new(capture: &str, input_state: InputState, limit: HistoryLimit) -> Harness {
        let first_batch = open_capture(capture).next().unwrap();
        let start = first_batch.packets().next().unwrap().stamp.time;
        let style = Style {
            clock: Clock::new(None, Arc::new(start.into())),
            input: Arc::new(Input {
                name: capture.into(),
                ..Input::default()
            }),
            ..style()
        };
        Harness {
            browser: Browser::new(style, input_state, limit).unwrap(),
            screen: Buffer::empty(Rect::new(0, 0, 80, 24)),
        }
    }

    /// Returns a browser that has read the whole capture.
    fn loaded(capture: &str) -> Harness {
        let mut tui = Harness::new(capture, InputState::Loading(0.0), HISTORY_OF_A_FILE);
        analyse(capture, &mut tui.browser);
        tui.redraw();
        tui
    }

    /// Lets the filter finish, and draws the screen.
    fn redraw(&mut self) {
        self.browser.flush(Urgency::Now).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        self.browser.search_until(deadline);
        assert!(!self.browser.is_searching());
        self.screen.reset();
        self.browser.draw(&mut self.screen);
    }

    /// Presses a key for each character. Control characters are Enter, Tab, Backspace and Esc.
    fn keys(&mut self, keys: &str) -> &mut Harness {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x08' => KeyCode::Backspace,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            };
            self.browser.handle(Event::Key(code.into()));
            self.redraw();
        }
        self
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Harness {
        self.browser.handle(Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }));
        self.redraw();
        self
    }

    /// Returns the screen as text, with brackets around what is in reverse video.
    fn text(&self) -> String {
        let mut text = String::new();
        for line in self.screen.content.chunks(self.screen.area.width.into()) {
            let mut reversed = false;
            let mut previous_width = 0;
            for cell in line {
                // A wide character covers the cell after its own.
                let is_covered = previous_width == 2;
                previous_width = cell.symbol().width();
                if is_covered {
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

    /// Returns the selected line of the list, with its words one space apart.
    fn selection(&self) -> String {
        let text = self.text().replace(['[', ']'], "");
        let line = text
            .lines()
            .find_map(|line| line.strip_prefix("│>"))
            .expect(&text);
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Harness {
        assert!(
            self.text().contains(words),
            "no {words:?} in\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    fn has_selected(&mut self, words: &str) -> &mut Harness {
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
    assert_snapshot!(Harness::loaded("double-ack").keys("n\tjj").text());
}

#[test]
fn a_message_is_a_tree_that_folds() {
    let mut tui = Harness::loaded("properties");
    assert_snapshot!(tui.keys("/kind == \"deliver\"\n\tz").text());
    assert_snapshot!(tui.keys("jjjhjh").text());
    tui.keys("l").shows("delivery_mode 2 (persistent)");
}

#[test]
fn credentials_are_masked_in_the_tree_and_in_the_bytes() {
    let mut tui = Harness::loaded("hello");
    tui.keys("j\tzG").shows("response ********");
    assert_snapshot!(tui.keys("\tG").text());
}

#[test]
fn a_filter_s_error_is_shown_in_place_and_can_be_mended() {
    let mut tui = Harness::loaded("double-ack");
    assert_snapshot!(tui.keys("/metod == \"basic.ack\"\n").text());
    tui.keys("\x1b/method == \"basic.ack\"\n")
        .shows("1 of 3")
        .has_selected("23 ")
        .keys("j\x1b")
        .has_selected("24 ");
    tui.shows("of 29")
        .keys("/channel == 7\n")
        .shows("no rows")
        .keys("jG\n\tst\x1b")
        .shows("no rows");
}

#[test]
fn keys_and_the_mouse_move_the_selection() {
    let mut tui = Harness::loaded("double-ack");
    tui.keys("jjk")
        .shows(" 2 of 29")
        .keys("f")
        .shows("10 of 29")
        .keys("G")
        .shows("29 of 29");
    tui.keys("b").shows("21 of 29").keys("g").shows(" 1 of 29");
    tui.mouse(MouseEventKind::ScrollDown, 5, 5)
        .shows(" 4 of 29");
    tui.mouse(MouseEventKind::Down(MouseButton::Left), 5, 9)
        .shows(" 7 of 29");
    tui.mouse(MouseEventKind::Down(MouseButton::Left), 30, 0)
        .shows("[ 3 Connections ]");
    assert!(tui.keys("q").browser.wants_to_quit);
}

#[test]
fn links_lead_from_a_publish_to_its_ack_and_back() {
    let mut tui = Harness::loaded("fanout-topic");
    assert_snapshot!(tui.keys("/message_id == \"story-1\"\n").text());
    tui.keys("\n")
        .has_selected("81 ")
        .has_selected("basic.deliver")
        .keys("\n")
        .has_selected("119 ")
        .has_selected("basic.ack");
    tui.shows("although the filter")
        .keys("\x08\x08")
        .has_selected("80 ")
        .keys("\tj\n")
        .has_selected("82 ");
}

#[test]
fn links_lead_from_a_request_to_its_reply() {
    Harness::loaded("hello")
        .keys("/method == \"queue.declare\"\n\n")
        .has_selected("queue.declare-ok");
    let mut tui = Harness::loaded("rpc");
    tui.keys("/correlation_id == \"req-1\"\n")
        .shows("→ RPC reply")
        .keys("\n")
        .has_selected("basic.deliver");
}

#[test]
fn the_tabs_draw_the_text_views() {
    let mut tui = Harness::loaded("heartbeat-client-blocked");
    tui.keys("2")
        .shows("✖ heartbeat-missed")
        .keys("\t")
        .shows("report-worker");
    tui.keys("5").shows("▓▓▓").keys("6").shows("Statistics");
    assert_snapshot!(tui.keys("?").text());
    let mut tui = Harness::loaded("prefetch-stall");
    let timeline = tui.keys("/packet == 58\nt").shows("conn 2/1").text();
    assert!(
        timeline.lines().any(|line| line.starts_with("[    58")) && !timeline.contains("conn 1")
    );
}

#[test]
fn a_finding_that_outlives_its_connection_does_not_list_it_twice() {
    let heartbeats = Harness::loaded("rpc").keys("5").text();
    let rows = heartbeats.lines().filter(|line| line.contains("│    2 ┆"));
    assert_eq!(rows.count(), 1, "{heartbeats}");
}

#[test]
fn a_body_is_saved_as_it_was_sent() {
    let mut tui = Harness::loaded("hello");
    let folder = tempfile::tempdir().unwrap();
    tui.keys("s")
        .shows("no body to save")
        .keys("/id == 12\n")
        .browser
        .save_body(folder.path());
    assert_eq!(
        fs::read(folder.path().join("000012-deliver.txt")).unwrap(),
        b"hello rabbitmq~1"
    );
}

#[test]
fn a_stream_is_followed_or_paused_within_a_bounded_history() {
    let mut tui = Harness::new(
        "double-ack",
        InputState::Streaming,
        HistoryLimit {
            rows: 40,
            bytes: 1 << 20,
        },
    );
    analyse("double-ack", &mut tui);
    tui.shows("following")
        .shows("29 of 29, keeps the latest 40")
        .keys(" ");
    analyse("wrong-password", &mut tui);
    tui.shows("paused")
        .shows("29 of 34")
        .keys(" ")
        .shows("34 of 34");
    analyse("hello", &mut tui);
    assert_snapshot!(tui.text());
}

#[test]
fn a_filter_sees_a_message_that_completes_after_its_command_was_listed() {
    let mut tui = Harness::new("hello", InputState::Streaming, HISTORY_OF_A_FILE);
    tui.keys("/method == \"basic.publish\" && body.text != \"hello rabbitmq~0\"\n");
    analyse("hello", &mut tui);
    tui.shows("9 of 9");
}

#[test]
fn every_pane_and_tab_is_drawn_at_any_size_and_in_ascii() {
    let mut tui = Harness::loaded("double-ack");
    tui.browser.style.ascii = true;
    for (width, height) in [(0, 0), (1, 1), (39, 30), (40, 12), (61, 13), (200, 60)] {
        tui.screen = Buffer::empty(Rect::new(0, 0, width, height));
        for key in "n\tjf\tGz\tz/(((\n\x1b23456?1".chars() {
            tui.keys(&key.to_string());
            assert!(
                tui.screen
                    .content
                    .iter()
                    .all(|cell| cell.symbol().is_ascii()),
                "{}",
                tui.text()
            );
        }
    }
}

#[test]
fn the_connections_tab_says_what_each_does() {
    let mut tui = Harness::loaded("hello");
    tui.keys("3").shows("publishes 10 to");
    tui.shows("consumes 10 from");
}

/// Keeps a capture's last finding with its connection, and the summary.
#[derive(Default)]
struct LastRecords {
    finding: Option<(Connection, Finding)>,
    summary: Option<Summary>,
}

impl Sink for LastRecords {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Finding(Some(connection), finding) => {
                self.finding = Some((connection.clone(), finding.clone()));
            }
            Record::Summary(summary) => self.summary = Some(summary.clone()),
            _ => {}
        }
    }
}

#[test]
fn announced_findings_are_counted_once_even_if_no_tab_has_room_for_them() {
    let mut last = LastRecords::default();
    analyse("double-ack", &mut last);
    let (connection, example) = last.finding.unwrap();
    let summary = last.summary.unwrap();
    let final_error = |code| Finding {
        code,
        ongoing: false,
        ..example.clone()
    };
    let ongoing_error = |code| Finding {
        ongoing: true,
        ..final_error(code)
    };

    for earlier in [0, BROWSED_ROWS_OF_A_CONNECTION as u64] {
        for (owner, end) in [
            (Some(&connection), Record::Connection(&connection)),
            (None, Record::Summary(&summary)),
        ] {
            let mut reports = Reports::new(&style(), 1000);
            let mut add = |finding| reports.record(&Record::Finding(owner, &finding));
            for _ in 0..earlier {
                add(final_error(Code::ChecksumMismatch));
            }
            add(ongoing_error(Code::BrokerDown));
            add(ongoing_error(Code::ChannelError));
            add(final_error(Code::ChannelError));
            assert_eq!(reports.count(Severity::Error), earlier + 2);

            reports.record(&end);
            assert_eq!(reports.count(Severity::Error), earlier + 1);
        }
    }
}
