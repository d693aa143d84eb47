//! `--tui` and its terminal. The panes and the keys are tested beside their code.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::process::Command;

use crate::support::running::{BINARY, Running};
use crate::support::*;

const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";

/// A shell command on a terminal of its own, which `script` provides.
struct Session {
    script: Running,
    seen: String,
}

impl Session {
    fn start(command: &str) -> Session {
        let settings = "$(stty -g)";
        let shell = format!(
            "stty cols 80 rows 24; before={settings}; {command}; echo status $?; test $before = {settings} && echo restored"
        );
        let mut script = Command::new("timeout");
        script
            .args(["120", "script", "-qc", &shell, "/dev/null"])
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        script.envs([("BINARY", BINARY), ("SHELL", "/bin/sh"), ("TERM", "xterm")]);
        Session {
            script: Running::start(&mut script),
            seen: String::new(),
        }
    }

    /// Gives what came before the words.
    fn wait_for(&mut self, words: &str) -> String {
        let mut piece = [0; 4096];
        loop {
            if let Some((before, after)) = self.seen.clone().split_once(words) {
                self.seen = after.into();
                return before.into();
            }
            let count = self
                .script
                .0
                .stdout
                .as_mut()
                .unwrap()
                .read(&mut piece)
                .unwrap();
            assert!(count > 0, "no {words:?} in {:?}", self.seen);
            self.seen += &String::from_utf8_lossy(&piece[..count]);
        }
    }

    fn press(&mut self, keys: &str) {
        self.script
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    fn ends_well(&mut self) {
        self.wait_for("status 0");
        self.wait_for("restored");
    }
}

#[test]
fn without_a_terminal_it_says_why() {
    let refused = amqp_inspect()
        .args(["captures/hello.pcap", "--tui"])
        .assert()
        .code(2)
        .stdout("");
    assert!(
        String::from_utf8_lossy(&refused.get_output().stderr)
            .contains("standard output is a file or a pipe")
    );
}

#[test]
fn keys_come_from_the_terminal_and_a_warning_outlasts_the_screen() {
    let mut session = Session::start("head -c 5000 captures/hello.pcap | \"$BINARY\" - --tui");
    session.wait_for("warning:");
    session.press("?");
    session.wait_for("Shift-Tab");
    session.press("q");
    session.wait_for(LEAVE_ALTERNATE_SCREEN);
    session.wait_for("amqp-inspect: warning: standard input: cut short");
    session.ends_well();
}

#[test]
fn sigterm_gives_the_terminal_back() {
    let mut session =
        Session::start("sh -c 'echo $$ is me; exec \"$BINARY\" captures/hello.pcap --tui'");
    let process = session.wait_for(" is me").trim().parse().unwrap();
    session.wait_for("connection.start");
    // SAFETY: it takes no pointer, and the process runs until it gets this signal.
    assert_eq!(unsafe { libc::kill(process, libc::SIGTERM) }, 0);
    session.wait_for(LEAVE_ALTERNATE_SCREEN);
    session.ends_well();
}
