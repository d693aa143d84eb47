//! Describes the input for the report: its name, and the command that would read it again.

use std::env;
use std::path::PathBuf;

use super::args::Args;
use super::shell_words::{ring_words, shell_word, shell_words};
use super::source_args::Port;
use crate::export::RingFiles;
use crate::os::shell::quoted;
use crate::render::text::kit::Input;
use crate::render::text::{Rerun, RerunCoverage};

/// Describes this run's input. `ring` has the files of `-w`, if `-b` rotates them.
pub fn describe_input(args: &Args, ring: Option<RingFiles>) -> Input {
    let paths = args.input_paths();
    let name = match &paths[..] {
        [] => match args.source.relay.target() {
            Some(target) => format!("relay to {target}"),
            None => args.source.interface.clone().unwrap_or_default(),
        },
        [only] if only.as_os_str() == "-" => "standard input".into(),
        [only] => only.display().to_string(),
        [first, rest @ ..] => format!("{} and {} more", first.display(), rest.len()),
    };
    Input {
        name,
        rerun: rerun(args, ring),
        is_relay: args.source.relay.target().is_some(),
    }
}

/// Returns a command that shows the same traffic again. It reads the input files if there are any,
/// or else the files that `-w` has saved, or else it starts a new capture.
fn rerun(args: &Args, ring: Option<RingFiles>) -> Option<Rerun> {
    let paths = args.input_paths();
    if !paths.is_empty() && paths.iter().all(|path| path.is_file() || path.is_dir()) {
        let range = args.range.flags(args.output.time);
        return Some(rerun_from_files(
            args,
            RerunCoverage::AllConnections,
            move || shell_words(&paths) + &range,
        ));
    }

    let saves_all = args.selection.is_everything()
        && args.range.is_everything()
        && !args.save.rotation.deletes_files();
    let coverage = if saves_all {
        RerunCoverage::AllConnections
    } else {
        RerunCoverage::SomePackets
    };
    if let Some(ring) = ring {
        return Some(rerun_from_files(args, coverage, move || ring_words(&ring)));
    }
    let saved = args.save.write.clone();
    if let Some(saved) = saved.filter(|path| path.is_file() && !args.save.writes_to_stdout()) {
        return Some(rerun_from_files(args, coverage, move || shell_word(&saved)));
    }
    rerun_from_source(args)
}

/// Returns a command that reads the files that `files` names.
fn rerun_from_files(
    args: &Args,
    coverage: RerunCoverage,
    files: impl Fn() -> String + Send + Sync + 'static,
) -> Rerun {
    let flags = port_flags(&args.source.ports_to_repeat()) + &analysis_flags(args);
    let key_log = args.key_log.path().cloned();
    let command = move || {
        // A running capture tolerates a missing key log, but a command that reads files would fail
        // on it.
        let key_log = key_log.iter().filter(|path| path.exists());
        let key_log = path_flags("--keylog", key_log);
        format!("amqp-inspect {}{flags}{key_log}", files())
    };
    Rerun {
        command: Box::new(command),
        coverage,
    }
}

/// Returns a command that starts the same capture or relay. There is none for a pipe.
fn rerun_from_source(args: &Args) -> Option<Rerun> {
    let source = &args.source;
    let mut command = match &source.interface {
        Some(name) => {
            let is_under_sudo = env::var_os("SUDO_UID").is_some();
            let sudo = if is_under_sudo { "sudo " } else { "" };
            format!("{sudo}amqp-inspect -i {}", quoted(name))
        }
        None if source.is_live() => format!("amqp-inspect {}", source.relay.flags().join(" ")),
        None => return None,
    };
    if source.no_promiscuous_mode {
        command += " -p";
    }
    if let Some(filter) = &source.capture_filter {
        command += &format!(" -f {}", quoted(filter));
    }
    command += &port_flags(&source.ports);
    command += &analysis_flags(args);
    command += &path_flags("--keylog", args.key_log.path());
    Some(Rerun {
        command: Box::new(move || command.clone()),
        coverage: RerunCoverage::NewTraffic,
    })
}

/// Returns the flags that decide what is found and how bodies are read, each after a space.
fn analysis_flags(args: &Args) -> String {
    let mut flags = String::new();
    if let Some(timeout) = args.heartbeat {
        flags += &format!(" --heartbeat {}", timeout.as_seconds());
    }
    flags += &path_flags("--proto", &args.bodies.proto);
    flags += &text_flag("--proto-type", &args.bodies.proto_type);
    if args.disclosure().redacts() {
        // A redacted run does not start the decoder, whose command can hold a key.
        flags += " --redact";
    } else {
        flags += &text_flag("--decode-with", &args.bodies.decode_with);
    }
    // A state that came through a pipe cannot be read again.
    let states = args.broker_state.iter().filter(|path| path.is_file());
    flags + &path_flags("--broker-state", states)
}

fn text_flag(flag: &str, value: &Option<String>) -> String {
    let word = value.as_ref().map(|value| shell_word(value.as_ref()));
    word.map(|word| format!(" {flag} {word}"))
        .unwrap_or_default()
}

fn port_flags(ports: &[Port]) -> String {
    ports.iter().map(|port| format!(" --port {port}")).collect()
}

fn path_flags<'a>(flag: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let words = paths.into_iter().map(|path| shell_word(path));
    words.map(|word| format!(" {flag} {word}")).collect()
}
