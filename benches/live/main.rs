//! `cargo bench --bench live`: how many packets each view drops from a busy interface.
//!
//! It needs root, libpcap, tcpreplay, tmux, iproute2 and GNU time.

#[allow(dead_code, reason = "only one of the inputs is replayed")]
#[path = "../tshark/inputs.rs"]
mod inputs;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::io;
use std::path::Path;
use std::process::Command;

use comfy_table::{Table, presets};
use regex::Regex;

const PACKETS_A_SECOND: &str = "200000";
/// That is 15 s of traffic, and 20 times what the kernel's buffer holds.
const COPIES: u16 = 200;

/// `grep` must outlive the Ctrl-C that ends the capture.
const VIEWS: [(&str, &str); 4] = [
    ("Text on a terminal", ""),
    ("Text into a pipe", "| (trap '' INT; grep -F ' dropped')"),
    (
        "`--json` into a pipe",
        r#"--json | (trap '' INT; grep -F '"dropped"')"#,
    ),
    ("`--tui`", "--tui"),
];

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let load = inputs::real_load(folder.path(), COPIES)?;
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header([
        "View",
        "Packets sent",
        "A second",
        "Dropped",
        "CPU time",
        "Memory",
    ]);
    for (name, view) in VIEWS {
        table.add_row(row(name, &replay(&load.path, view)?));
    }
    println!("{table}");
    Ok(())
}

/// Returns what tcpreplay, the view and GNU time have printed.
fn replay(capture: &Path, view: &str) -> io::Result<String> {
    let output = Command::new("unshare")
        .arg("--net")
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/live/replay.sh"
        ))
        .arg(env!("CARGO_BIN_EXE_amqp-inspect"))
        .arg(capture)
        .args([PACKETS_A_SECOND, view])
        .output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn row(name: &str, printed: &str) -> [String; 6] {
    let number = |pattern: &str| -> f64 {
        let found = Regex::new(pattern).unwrap().captures(printed);
        let found = found.unwrap_or_else(|| panic!("{name} printed no {pattern}:\n{printed}"));
        let digits = found.iter().flatten().last().unwrap().as_str();
        digits.replace(',', "").parse().unwrap()
    };
    [
        name.into(),
        number(r"Actual: (\d+) packets").to_string(),
        format!("{:.0}", number(r"([\d.]+) pps")),
        // The TUI names dropped packets only if there are any.
        if name == "`--tui`" && !printed.contains(" dropped") {
            "0".into()
        } else {
            number(r#"([\d,]+) dropped|"dropped":(\d+)"#).to_string()
        },
        format!("{:.1} s", number(r"used (\S+)") + number(r"used \S+ (\S+)")),
        format!("{:.0} MB", number(r"used \S+ \S+ (\d+)") * 1024.0 / 1e6),
    ]
}
