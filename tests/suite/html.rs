//! The page that `--html` writes, read as text. `html_browser` opens it in a browser.

use std::collections::HashSet;
use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::support::amqp091::{Properties, Script, content, long, method, short, text_entry};
use crate::support::running::{BINARY, Running};
use crate::support::wire::Flag::{Reset, Syn};
use crate::support::wire::Side::{Broker, Client};
use crate::support::{amqp_inspect, text};

const STALL: &str = "captures/prefetch-stall.pcap";

/// It would run a script or make a request in HTML, in SVG and in an attribute.
pub const MARKUP: &str = "\"'></title></svg><img src=x onerror=window.hacked=1><script>window.hacked=1</script> id=\"finding-9\"";

/// Has [`MARKUP`] in names, a header, a body and the reason for a close, and three connections.
pub fn script_with_markup() -> Script {
    let mut script = Script::open_on(&text_entry("product", MARKUP), MARKUP);
    let headers = text_entry(MARKUP, MARKUP);
    let properties = Properties {
        headers: Some(&headers),
        message_id: Some("\u{202e}\x1b[2J"),
        ..Properties::default()
    };
    script.qos(5, false).consume(MARKUP);
    script.publish_with(MARKUP, properties, MARKUP.as_bytes());
    script.wait(1.0).deliver_with(MARKUP, 1, properties, MARKUP);
    script.ack(1).wait(8.0);
    close_with_error(&mut script, MARKUP);
    script.reconnect_to("second").wait(20.0).close();
    script.reconnect_to("third").close();
    script
}

fn close_with_error(script: &mut Script, reason: &str) {
    let close = method(0, 10, 50, &[&541u16.to_be_bytes(), &short(reason), &[0; 4]]);
    script.broker(&close).client(&method(0, 10, 51, &[]));
}

fn page(args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    text(&[args, &["--html", path.to_str().unwrap()]].concat());
    fs::read_to_string(path).unwrap()
}

fn page_of(script: &Script, args: &[&str]) -> String {
    let file = script.capture.file();
    page(&[&[file.path().to_str().unwrap()], args].concat())
}

fn all<'a>(pattern: &str, page: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(page);
    found.map(|it| it.get(1).unwrap().as_str()).collect()
}

/// Returns the words of a section, or nothing if the page lacks it.
fn section(page: &str, id: &str) -> String {
    let markup = all(&format!("(?s)<section id=\"{id}\">(.*?)</section>"), page).concat();
    let words = Regex::new("<[^>]*>").unwrap().replace_all(&markup, " ");
    let words = Vec::from_iter(words.split_whitespace()).join(" ");
    words.replace("&quot;", "\"")
}

#[track_caller]
fn assert_has(words: &str, expected: &str) {
    assert!(words.contains(expected), "no {expected:?} in {words}");
}

#[track_caller]
fn assert_links_resolve(page: &str) {
    let ids = all(" id=\"([^\"]*)\"", page);
    let distinct: HashSet<_> = ids.iter().copied().collect();
    assert_eq!(distinct.len(), ids.len(), "an id is used twice");
    for link in all("<a [^>]*href=\"([^\"]*)\"", page) {
        let target = link.strip_prefix('#').expect(link);
        assert!(distinct.contains(target), "{link} leads nowhere");
    }
}

#[test]
fn every_sample_gives_a_page_with_the_reports_verdict_and_sound_links() {
    let paths = fs::read_dir("captures")
        .unwrap()
        .map(|it| it.unwrap().path());
    let captures: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == "pcap"))
        .collect();
    assert!(captures.len() > 20);
    let tag = Regex::new("<[^>]*>").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    for capture in &captures {
        let capture = capture.to_str().unwrap();
        let report = text(&[capture, "--html", path.to_str().unwrap()]);
        assert_eq!(report, text(&[capture]));
        let page = fs::read_to_string(&path).unwrap();
        let heading = all("<h1>(.*?)</h1>", &page)[0];
        let verdict = tag.replace_all(heading, "");
        assert_has(&verdict, report.lines().next().unwrap());
        assert_links_resolve(&page);
    }
}

/// Returns the arrows of the sequence diagrams, as in "client: basic.ack".
fn arrows(page: &str) -> Vec<String> {
    let found = all("title=\"from the (\\w+\">[^<]*)", page).into_iter();
    found.map(|it| it.trim().replace("\">", ": ")).collect()
}

#[test]
fn a_sequence_diagram_says_who_sent_each_cited_packet() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    let selections = [
        &[][..],
        &["--redact", "-w", saved.path().to_str().unwrap()],
        &[
            "--conn",
            "1",
            "--since",
            "1s",
            "--fail-on",
            "error",
            "--allow",
            "heartbeat-missed",
        ],
    ];
    for selection in selections {
        let page = page(&[&["captures/heartbeat-client-blocked.pcap"], selection].concat());
        assert_eq!(
            arrows(&page)[3..],
            [
                "client: basic.consume",
                "broker: basic.consume-ok",
                "broker: basic.deliver",
                "broker: heartbeat ×4",
                "client: TCP ACK",
                "broker: TCP RST"
            ]
        );
    }
}

#[test]
fn a_refused_connection_is_drawn_as_a_syn_and_a_reset() {
    let mut script = Script::joined(5672);
    let attempt = script.capture.join(5672);
    script.capture.segment(attempt, Client, Syn, &[]).ack = None;
    script.on(attempt).tcp(Broker, Reset);
    let expected = ["client: TCP SYN", "broker: TCP RST"];
    assert_eq!(arrows(&page_of(&script, &[])), expected);
}

#[test]
fn a_diagram_shows_what_followed_trouble_that_does_not_end() {
    let mut script = Script::open(60);
    script.qos(1, false).consume("jobs").deliver("jobs", 1, "x");
    script.idle(20.0).idle(20.0);
    let findings = section(&page_of(&script, &[]), "findings");
    assert_has(
        &findings,
        "in the rest of the capture heartbeat ×2 heartbeat ×2",
    );
}

#[test]
fn a_sequence_diagram_finds_packets_from_long_before_the_end() {
    let mut script = Script::open(0);
    script.consume("jobs").deliver("jobs", 1, "x").ack(1);
    for _ in 0..5000 {
        script.publish("other", "x");
    }
    script.ack(1);
    let findings = section(&page_of(&script, &[]), "findings");
    assert_has(&findings, "basic.publish ×5,000");
    assert_has(&findings, "basic.ack tag 1 is settled");
}

#[test]
fn the_charts_show_a_full_window_and_mark_its_finding() {
    let page = page(&[STALL]);
    let charts = section(&page, "charts");
    assert_has(&charts, "from thumbs up to 3 unacked, prefetch 3");
    assert_has(&charts, "Finding 1: prefetch-stall");
    assert_has(&charts, "16:18:30");
    assert_has(&page, "<a href=\"#unacked-2\">");

    // The window filled before this range, and stays full throughout it.
    let within = self::page(&[STALL, "--since", "3s", "--until", "9s"]);
    assert_has(&section(&within, "charts"), "up to 3 unacked");
}

#[test]
fn a_backlog_needs_both_ends_of_its_queue_and_ignores_the_filter() {
    let mut script = Script::open(0);
    script
        .consume("jobs")
        .open_channel(2)
        .consume("fed-elsewhere");
    script.deliver("fed-elsewhere", 1, "a").ack(1);
    script.channel = 1;
    for number in 0..7 {
        script.publish("jobs", &number.to_string());
        script.publish("read-elsewhere", "b").wait(0.2);
    }
    script
        .deliver("jobs", 1, "0")
        .ack(1)
        .deliver("jobs", 2, "1");
    script.requeue(2).redeliver("jobs", 3, "1").ack(3).close();

    for args in [&[][..], &["-Y", "kind == deliver"]] {
        let charts = section(&page_of(&script, args), "charts");
        let backlogs = all(r"(\S+ \d+ more \w+ than \w+) by the end", &charts);
        assert_eq!(backlogs, ["jobs 5 more published than delivered"]);
    }
}

/// Three messages are published to a queue whose consumer has a prefetch of 5.
fn three_jobs() -> Script {
    let mut script = Script::open(0);
    script.qos(5, false).consume("jobs");
    for body in ["a", "b", "c"] {
        script.publish("jobs", body).wait(0.2);
    }
    script
}

#[test]
fn levels_are_not_stated_as_certain_after_lost_bytes() {
    let mut script = three_jobs();
    script.deliver("jobs", 1, "a");
    script.unseen(|it| it.deliver("jobs", 2, "b").deliver("jobs", 3, "c"));
    script.idle(1.0).idle(1.0).close();
    let charts = section(&page_of(&script, &[]), "charts");
    assert_has(&charts, "at least 1 unacked");
    assert_has(&charts, "uncertain, because the capture lacks");
}

#[test]
fn a_capture_of_the_clients_side_alone_shows_no_backlog() {
    let mut script = three_jobs();
    for (tag, body) in (1..).zip(["a", "b", "c"]) {
        script.deliver("jobs", tag, body).ack(tag);
    }
    let whole = section(&page_of(&script, &[]), "charts");
    assert_has(&whole, "as published by the end; +3 at its peak");
    let one_side = section(&page_of(script.only_from(Client), &[]), "charts");
    assert_has(&one_side, "shows that for no queue");
}

#[test]
fn deliveries_outside_the_time_range_still_show_where_a_route_leads() {
    let mut script = Script::open(0);
    let route = [short("usage"), short("recorded")].concat();
    let body = content(1, Properties::default(), b"x");
    let publish = [method(1, 60, 40, &[&[0, 0], &route, &[0]]), body.clone()].concat();
    let deliver = method(
        1,
        60,
        60,
        &[&short("jobs"), &1u64.to_be_bytes(), &[0], &route],
    );
    script.consume("jobs").client(&publish);
    script.broker(&[deliver, body].concat()).wait(2.0);
    for _ in 0..4 {
        script.client(&publish).wait(0.2);
    }
    let charts = section(&page_of(&script, &["--since", "1s"]), "charts");
    assert_has(&charts, "jobs 4 more published than delivered");
}

#[test]
fn each_latency_in_the_table_has_a_chart() {
    let charts = section(&page(&["captures/jms-qpid.pcap"]), "charts");
    assert_has(&charts, "age at delivery longest mean");
}

#[test]
fn a_route_stands_for_its_unknown_queue_unless_several_consumers_take_from_it() {
    let backlogs = |consumers: u64| {
        let mut script = Script::joined(5672);
        let route = [short("usage"), short("recorded")].concat();
        let with_body = |method: Vec<u8>, number: u8| {
            [method, content(1, Properties::default(), &[number])].concat()
        };
        for number in 0..9 {
            let publish = method(1, 60, 40, &[&[0, 0], &route, &[0]]);
            script.client(&with_body(publish, number)).wait(0.2);
        }
        for tag in 0..2 * consumers {
            let consumer = short(&format!("consumer-{}", tag / 2));
            let deliver = method(
                1,
                60,
                60,
                &[&consumer, &(tag + 1).to_be_bytes(), &[0], &route],
            );
            script.broker(&with_body(deliver, 100 + tag as u8));
        }
        section(&page_of(&script, &[]), "charts")
    };
    assert_has(
        &backlogs(1),
        "the queue behind usage / recorded 7 more published",
    );
    assert_has(&backlogs(2), "shows that for no queue");
}

#[test]
fn a_consumer_from_before_the_capture_is_counted_as_a_lower_bound() {
    let mut script = Script::joined(5672);
    script.deliver("jobs", 71, "a").deliver("jobs", 72, "b");
    script.wait(1.0).ack(71).ack(72);
    let charts = section(&page_of(&script, &[]), "charts");
    assert_has(
        &charts,
        "from ~jobs at least 2 unacked at its peak, no known prefetch",
    );
}

#[test]
fn the_page_follows_the_selection_whatever_standard_output_shows() {
    for output in [&[][..], &["--json"], &["--show", "messages"]] {
        let page = page(&[&[STALL, "-Y", "kind == deliver"], output].concat());
        assert_has(&section(&page, "findings"), "prefetch-stall");
        let messages = section(&page, "messages");
        assert!(messages.contains(" deliver conn") && !messages.contains(" publish conn"));
    }

    let publisher = page(&[STALL, "--conn", "1"]);
    assert_eq!(all("<tr id=\"([^\"]*)", &publisher), ["connection-1"]);
    assert_has(&publisher, "--conn 1");
    assert!(!publisher.contains("thumbnailer"));
    assert_links_resolve(&publisher);
}

#[test]
fn bodies_and_credentials_are_hidden_as_in_the_text() {
    let mut script = Script::open(0);
    let headers = text_entry("password", "hunter2-pw");
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    script.publish_with("jobs", properties, b"card 4111-1111");

    let shown = |args| {
        let page = page_of(&script, args);
        ["4111-1111", "hunter2-pw"].map(|secret| page.contains(secret))
    };
    assert_eq!(shown(&[]), [true, false]);
    assert_eq!(shown(&["--no-body"]), [false, false]);
    assert_eq!(shown(&["--show-secrets"]), [true, true]);
    assert!(!page_of(&script, &[]).contains("s3cr3t-pw"));
}

#[test]
fn text_from_the_wire_stays_text() {
    let page = page_of(&script_with_markup(), &[]);
    assert_has(&page, "&lt;img src=x onerror");
    assert!(!page.contains("<img"));
    assert_eq!(page.matches("<script").count(), 1);
    assert_has(&page, r"\u{202e}\x1b[2J");
    assert!(!page.contains(['\u{202e}', '\x1b']));
    assert_links_resolve(&page);
}

#[test]
fn a_huge_capture_gives_a_small_page_that_says_what_it_left_out() {
    // A quote takes six bytes once it is escaped.
    let quotes = "\"".repeat(240);
    let headers: Vec<u8> = (0..60)
        .flat_map(|number| {
            [
                short(&format!("{number}{quotes}")),
                b"S".into(),
                long(&[b'"'; 900]),
            ]
        })
        .flatten()
        .collect();
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    let mut script = Script::open(0);
    for number in 0..10_000 {
        let name = format!("{number}{quotes}");
        script.reconnect_to(&format!("{}{quotes}", number % 20));
        if number < 400 {
            script.qos(1, false).consume(&name).deliver(&name, 1, "x");
        }
        if number < 150 {
            script.publish_with(&name, properties, &[b'"'; 20_000]);
        }
        close_with_error(&mut script, &name);
    }

    let page = page_of(&script, &["--full", "--show", "summary"]);
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    assert_has(&section(&page, "findings"), "Left out: 9,");
    assert_has(&section(&page, "connections"), " of 10,001 are shown");
    assert_has(&section(&page, "messages"), " of 550 are shown");
    assert!(page.contains("id=\"finding-20\"") && page.contains("id=\"connection-20\""));
    assert_links_resolve(&page);
}

fn refusal(args: &[&str]) -> String {
    let run = amqp_inspect().args(args).assert().code(2).stdout("");
    String::from_utf8_lossy(&run.get_output().stderr).into_owned()
}

#[test]
fn only_a_page_of_ours_is_replaced_and_never_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.html");
    let name = path.to_str().unwrap();
    fs::write(
        &path,
        "<!DOCTYPE html>\n<p>My notes on this incident, which took all night.",
    )
    .unwrap();
    assert_has(&refusal(&[STALL, "--html", name]), "--force");
    assert_has(&fs::read_to_string(&path).unwrap(), "My notes");

    text(&[STALL, "--html", name, "--force"]);
    text(&["captures/hello.pcap", "--html", name]);
    assert_has(&fs::read_to_string(&path).unwrap(), "hello.pcap");
    #[cfg(unix)]
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::copy(STALL, &path).unwrap();
    let as_input = refusal(&[name, "--html", name, "--force"]);
    assert_has(&as_input, "would overwrite an input");
    fs::remove_file(&path).unwrap();
    assert_has(&refusal(&[STALL, "--html", name, "-w", name]), "file of -w");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

/// Its input is a pipe that stays open.
fn start_on_a_pipe(args: &[&str], page: &Path) -> Running {
    let mut command = Command::new(BINARY);
    let mut run = Running::start(command.arg("-").args(args).arg("--html").arg(page));
    let capture = fs::read(STALL).unwrap();
    std::io::Write::write_all(run.0.stdin.as_mut().unwrap(), &capture).unwrap();
    run
}

#[test]
fn an_unwritable_path_fails_before_the_input_ends() {
    let mut run = start_on_a_pipe(&[], Path::new("no-such-folder/report.html"));
    assert_eq!(run.status().code(), Some(2));
    assert_has(&run.errors().next().unwrap(), "cannot write no-such-folder");
}

#[test]
fn ctrl_c_writes_the_page() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    let mut run = start_on_a_pipe(&["--json"], &path);
    let mut output = run.output();
    assert!(output.records().any(|record| record["type"] == "finding"));
    run.interrupt();
    assert!(run.status().success());
    let page = fs::read_to_string(path).unwrap();
    assert_has(&section(&page, "findings"), "prefetch-stall");
}

#[test]
fn a_reader_that_goes_away_does_not_lose_the_page() {
    let mut script = Script::open(0);
    for _ in 0..3000 {
        script.publish("jobs", "x");
    }
    let (capture, folder) = (script.capture.file(), tempfile::tempdir().unwrap());
    let path = folder.path().join("report.html");
    let mut command = Command::new(BINARY);
    command.arg(capture.path()).args(["--json", "--html"]);
    let mut run = Running::start(command.arg(&path));
    drop(run.0.stdout.take());
    assert!(run.status().success());
    assert_has(&fs::read_to_string(path).unwrap(), "3,000 published");
}
