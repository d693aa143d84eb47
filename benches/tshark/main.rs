//! `cargo bench`: our speed and memory, beside tshark's and beside merely reading the file.
//!
//! It needs GNU time for peak memory. Without tshark, those columns are left empty.

mod inputs;
mod measure;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::io;
use std::path::Path;

use comfy_table::{Table, presets};
use inputs::Input;
use measure::{Cost, Job, measure};

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    let load = inputs::real_load(folder, 20)?;
    beside_tshark(&load);
    other_views(&load, &folder.join("page.html"));

    let [amqp_091, amqp_10, open_wire, meta_q, mqtt, streams, stomp] = inputs::protocols(folder)?;
    shapes([
        ("The same load", load),
        ("Ten times that", inputs::real_load(folder, 200)?),
        ("64 KB bodies", inputs::large_bodies(folder)?),
        (
            "10 connections at once",
            inputs::concurrent(folder, 10, 200_000)?,
        ),
        (
            "10,000 connections at once",
            inputs::concurrent(folder, 10_000, 200_000)?,
        ),
        (
            "The same, for five times as long",
            inputs::concurrent(folder, 10_000, 1_000_000)?,
        ),
        (
            "200,000 connections that never close, 10 a second",
            inputs::never_closed(folder, 200_000)?,
        ),
        (
            "A busy host, mostly other traffic",
            inputs::busy_host(folder)?,
        ),
        ("AMQP 0-9-1", amqp_091),
        ("AMQP 1.0", amqp_10),
        ("OpenWire", open_wire),
        ("MetaQ", meta_q),
        ("MQTT", mqtt),
        ("RabbitMQ Stream", streams),
        ("STOMP", stomp),
    ]);
    Ok(())
}

fn beside_tshark(input: &Input) {
    let our_fields = ["-T", "fields", "-e", "routing_key", "-e", "message_id"];
    let their_fields = [
        "-T",
        "fields",
        "-e",
        "amqp.method.arguments.routing_key",
        "-e",
        "amqp.method.properties.message_id",
    ];
    let pairs: [(&[&str], &[&str]); 5] = [
        (&[], &["-q", "-z", "expert"]),
        (&["--show", "commands"], &[]),
        (&["--json"], &["-T", "ek", "-J", "amqp", "-Y", "amqp"]),
        (&["--show", "messages"], &["-O", "amqp", "-Y", "amqp"]),
        (&our_fields, &their_fields),
    ];
    let name = |flags: &[&str], otherwise: &str| {
        if flags.is_empty() {
            otherwise.into()
        } else {
            format!("`{}`", flags.join(" "))
        }
    };
    let row = |(flags, theirs): (&[&str], &[&str])| {
        let tshark = Job {
            program: [&["tshark", "-n"], theirs, &["-r"]].concat(),
            input,
            runs: 1,
        };
        let cat = Job {
            program: vec!["cat"],
            input,
            runs: 5,
        };
        let [cost, tshark, cat] = measure([ours(flags, input), tshark, cat]);
        let (cost, cat) = (cost.expect("amqp-inspect failed"), cat.expect("cat failed"));
        let mut row = vec![
            name(flags, "the report"),
            millis(cost),
            memory(cost),
            ratio(cost, cat),
        ];
        if let Some(tshark) = tshark {
            let seconds = format!("{:.1} s", tshark.seconds);
            row.extend([
                name(theirs, "the packet list"),
                seconds,
                memory(tshark),
                ratio(tshark, cost),
            ]);
            row.push(format!("{:.0}", tshark.fastest / cost.fastest));
        }
        row
    };
    table(
        &[
            "Ours",
            "Time",
            "Memory",
            "Times cat",
            "tshark -n",
            "Time",
            "Memory",
            "Times faster",
            "Best against best",
        ],
        pairs.map(row),
    );
}

/// Measures the views that tshark has nothing like, against our own report.
fn other_views(input: &Input, page: &Path) {
    let page = page.to_str().unwrap();
    let views: [(&str, &[&str]); 9] = [
        ("the report", &[]),
        ("`--show journeys`", &["--show", "journeys"]),
        ("`--show timeline`", &["--show", "timeline"]),
        ("`--show heartbeats`", &["--show", "heartbeats"]),
        ("`--show stats`", &["--show", "stats"]),
        ("`--show topology`", &["--show", "topology"]),
        ("`--show frames`", &["--show", "frames"]),
        ("`--html`", &["--html", page]),
        ("`--redact`", &["--redact"]),
    ];
    let costs = measure(views.map(|(_, flags)| ours(flags, input)));
    let costs = costs.map(|cost| cost.expect("amqp-inspect failed"));
    let row = |((name, _), cost): (&(&str, _), Cost)| {
        let slowdown = format!("{:.1}", cost.seconds / costs[0].seconds);
        vec![name.to_string(), millis(cost), memory(cost), slowdown]
    };
    table(
        &["View", "Time", "Memory", "Times the report"],
        views.iter().zip(costs).map(row),
    );
}

fn shapes<const N: usize>(shapes: [(&str, Input); N]) {
    let costs = measure(shapes.each_ref().map(|(_, input)| ours(&[], input)));
    let row = |((name, input), cost): (&(&str, Input), Option<Cost>)| {
        let cost = cost.expect("amqp-inspect failed");
        let size = input.path.metadata().map_or(0, |it| it.len()) as f64;
        vec![
            name.to_string(),
            format!("{:.0} MB", size / 1e6),
            input.messages.to_string(),
            millis(cost),
            format!("{:.0} ns", cost.seconds * 1e9 / input.messages as f64),
            format!("{:.2} GB/s", size / 1e9 / cost.seconds),
            memory(cost),
        ]
    };
    table(
        &[
            "The report on",
            "Size",
            "Messages",
            "Time",
            "Each message",
            "Rate",
            "Memory",
        ],
        shapes.iter().zip(costs).map(row),
    );
}

/// A time means nothing unless every message is found, and nothing is thought wrong with them.
fn ours<'a>(flags: &[&'a str], input: &'a Input) -> Job<'a> {
    let path = input.path.to_str().unwrap();
    let summary = &support::json(&[path, "--show", "summary"])[0];
    assert!(
        summary["messages"] == input.messages && summary["errors"] == 0,
        "{path}: {summary}"
    );
    Job {
        program: [&[env!("CARGO_BIN_EXE_amqp-inspect")], flags].concat(),
        input,
        runs: 5,
    }
}

fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!(
        "{}\n",
        Table::new()
            .load_style(presets::ASCII_MARKDOWN)
            .set_header(header)
            .add_rows(rows)
    );
}

fn millis(cost: Cost) -> String {
    format!("{:.0} ms", cost.seconds * 1e3)
}

fn memory(cost: Cost) -> String {
    format!("{:.0} MB", cost.megabytes)
}

fn ratio(slower: Cost, faster: Cost) -> String {
    format!("{:.0}", slower.seconds / faster.seconds)
}
