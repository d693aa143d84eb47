//! `cargo bench`: our speed and memory, beside tshark's and beside merely reading the file.
//!
//! It needs GNU time for peak memory. Without tshark, that column is left empty.

mod inputs;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use comfy_table::{Table, presets};
use inputs::Input;

const OURS: &str = env!("CARGO_BIN_EXE_amqp-inspect");

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

/// The median time and the highest peak of memory of several runs. Nothing if the program fails.
fn measure(runs: usize, program: &[&str], input: &Input) -> Option<Cost> {
    let run = |_| {
        let mut command = Command::new("/usr/bin/time");
        command.args(["-f", "%M"]).args(program).arg(&input.path).stdout(Stdio::null());
        let start = Instant::now();
        let output = command.output().expect("GNU time is needed: apt install time");
        let seconds = start.elapsed().as_secs_f64();
        let kibibytes: f64 = String::from_utf8_lossy(&output.stderr).lines().last()?.parse().ok()?;
        output.status.success().then_some(Cost { seconds, megabytes: kibibytes * 1024.0 / 1e6 })
    };
    let mut costs: Vec<_> = (0..runs).map(run).collect::<Option<_>>()?;
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Some(Cost { megabytes: costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max), ..costs[runs / 2] })
}

/// A time means nothing unless every message was found, and nothing was thought wrong with them.
fn ours(flags: &[&str], input: &Input) -> Cost {
    let summary = &support::json(&[input.path.to_str().unwrap(), "--show", "summary"])[0];
    assert!(
        summary["messages"] == input.messages && summary["errors"] == 0,
        "{}: {summary}",
        input.path.display()
    );
    measure(11, &[&[OURS], flags].concat(), input).expect("amqp-inspect failed")
}

fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("{}\n", Table::new().load_style(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows));
}

fn millis(cost: Cost) -> String {
    format!("{:.0} ms", cost.seconds * 1e3)
}

fn memory(cost: Cost) -> String {
    format!("{:.0} MB", cost.megabytes)
}

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    let load = inputs::real_load(folder, 20)?;
    let reading = measure(11, &["cat"], &load).expect("cat failed");
    let pairs: [(&[&str], &[&str]); 3] = [
        (&[], &["-q", "-z", "expert"]),
        (&["--show", "commands"], &[]),
        (&["--json"], &["-T", "ek", "-J", "amqp", "-Y", "amqp"]),
    ];
    let compare = |(flags, theirs): (&[&str], &[&str])| {
        let (cost, tshark) =
            (ours(flags, &load), measure(3, &[&["tshark", "-n"], theirs, &["-r"]].concat(), &load));
        let name = |flags: &[&str], otherwise: &str| {
            if flags.is_empty() { otherwise.into() } else { format!("`{}`", flags.join(" ")) }
        };
        let mut row = vec![
            name(flags, "the report"),
            millis(cost),
            memory(cost),
            format!("{:.1}", cost.seconds / reading.seconds),
        ];
        row.extend(tshark.into_iter().flat_map(|it| {
            [
                name(theirs, "the packet list"),
                format!("{:.1} s", it.seconds),
                memory(it),
                format!("{:.0}", it.seconds / cost.seconds),
            ]
        }));
        row
    };
    println!("{} messages, which cat reads in {}\n", load.messages, millis(reading));
    table(
        &["Ours", "Time", "Memory", "Times cat", "tshark -n", "Time", "Memory", "Times faster"],
        pairs.map(compare),
    );

    let mut shapes = vec![
        ("The same load", load),
        ("Ten times that", inputs::real_load(folder, 200)?),
        ("64 KB bodies", inputs::large_bodies(folder)?),
        ("10 connections at once", inputs::concurrent(folder, 10)?),
        ("10,000 connections at once", inputs::concurrent(folder, 10_000)?),
    ];
    shapes.extend(inputs::protocols(folder)?);
    let describe = |(name, input): &(&str, Input)| {
        let (cost, size) = (ours(&[], input), input.path.metadata().map_or(0, |it| it.len()) as f64);
        let each = format!("{:.0} ns", cost.seconds * 1e9 / input.messages as f64);
        let rate = format!("{:.2} GB/s", size / 1e9 / cost.seconds);
        vec![
            name.to_string(),
            format!("{:.0} MB", size / 1e6),
            input.messages.to_string(),
            millis(cost),
            each,
            rate,
            memory(cost),
        ]
    };
    table(
        &["The report on", "Size", "Messages", "Time", "Each message", "Rate", "Memory"],
        shapes.iter().map(describe),
    );
    Ok(())
}
