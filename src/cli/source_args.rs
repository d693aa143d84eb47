//! The flags that choose where packets come from and when they end.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use super::interrupt;
use super::relay_args::RelayArgs;
use super::source_error::SourceError;
use crate::capture::live::{CaptureFilter, Interface, LiveCapture, LiveError, Mode, Sniffer};
use crate::capture::relay::Relay;
use crate::capture::{Feed, Files, Pace, Stop, unless_stopped};
use crate::console::{self, Printable};
use crate::protocol::{DEFAULT_PORT, default_ports};

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct SourceArgs {
    /// Whether there is a command after `--`. The run then lasts as long as that command, even if
    /// nobody reads the output.
    #[arg(skip)]
    pub has_command: bool,

    /// Capture live on this interface, or on `any`
    #[arg(short = 'i', long, value_name = "IFACE", conflicts_with = "read")]
    pub interface: Option<String>,

    /// List the interfaces
    #[arg(short = 'D', long)]
    pub list_interfaces: bool,

    /// Name the broker's port, or `all` for every default port; repeatable
    ///
    /// A live capture takes port 5672 unless you name another. In a file, brokers are recognised
    /// on any port. Name an unusual port all the same if no client got through to it.
    #[arg(long = "port", value_name = "N", value_parser = parse_port)]
    pub ports: Vec<Port>,

    /// Capture what this tcpdump filter selects, in place of --port
    #[arg(short = 'f', value_name = "BPF")]
    pub capture_filter: Option<String>,

    /// Do not put the interface into promiscuous mode
    #[arg(short = 'p')]
    pub no_promiscuous_mode: bool,

    /// Stop after N packets
    #[arg(short = 'c', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,

    /// Stop a live capture, a relay or a pipe after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    #[command(flatten)]
    pub relay: RelayArgs,
}

/// A value of `--port`.
#[derive(Clone, Copy)]
pub enum Port {
    Number(u16),
    /// The default ports of every protocol.
    All,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Port::Number(number) => number.fmt(f),
            Port::All => f.write_str("all"),
        }
    }
}

impl SourceArgs {
    /// Returns whether the source is an interface or the relay.
    pub fn is_live(&self) -> bool {
        self.interface.is_some() || self.relay.listen.is_some()
    }

    /// Returns the values of `--port` with which a saved capture is read in the same way as this
    /// source.
    pub fn ports_to_repeat(&self) -> Vec<Port> {
        match self.relay.target() {
            Some(target) => vec![Port::Number(target.port)],
            None => self.ports.clone(),
        }
    }

    /// Returns the ports on which a broker is expected. If there are none, the defaults count.
    pub fn broker_ports(&self) -> Vec<u16> {
        let mut numbers = BTreeSet::new();
        for port in self.ports_to_repeat() {
            match port {
                Port::Number(number) => numbers.extend([number]),
                Port::All => numbers.extend(default_ports()),
            }
        }
        numbers.into_iter().collect()
    }

    /// Opens the relay, the interface or the files. From here on, Ctrl-C ends the feed and not the
    /// process.
    pub fn open(
        &self,
        paths: Vec<PathBuf>,
        sniffer: &dyn Sniffer,
    ) -> Result<(Feed, Option<Relay>), SourceError> {
        let stop = Stop::default();
        interrupt::stop_on_signal(stop.clone());
        let (feed, relay) = match (self.relay.listen, &self.interface) {
            (Some(address), _) => {
                let (relay, feed) = self.relay.start(address, &stop)?;
                self.limit_endless_input(&stop);
                (feed, Some(relay))
            }
            (None, Some(name)) => (self.open_interface(name, sniffer, &stop)?, None),
            (None, None) => (self.open_files(paths, &stop)?, None),
        };
        Ok((feed.until(stop, self.count), relay))
    }

    fn open_interface(
        &self,
        name: &str,
        sniffer: &dyn Sniffer,
        stop: &Stop,
    ) -> Result<Feed, LiveError> {
        let ports = self.broker_ports();
        let capture_filter = match (&self.capture_filter, &ports[..]) {
            (Some(program), _) => CaptureFilter::Bpf(program),
            (None, []) => CaptureFilter::Ports(&[DEFAULT_PORT]),
            (None, ports) => CaptureFilter::Ports(ports),
        };
        // Linux's `any` has no promiscuous mode, and the pcap crate fails if it is asked for.
        let mode = if self.no_promiscuous_mode || name == "any" {
            Mode::OwnTraffic
        } else {
            Mode::Promiscuous
        };
        let live = LiveCapture::open(sniffer, name, mode, &capture_filter)?;
        let remark = if mode == Mode::Promiscuous {
            ", in promiscuous mode (-p turns that off)"
        } else {
            ""
        };
        console::say(format_args!(
            "listening on {name} for {capture_filter}{remark}"
        ));
        self.limit_endless_input(stop);
        Ok(live.feed(stop.clone()))
    }

    /// Opens files, folders and pipes.
    fn open_files(&self, paths: Vec<PathBuf>, stop: &Stop) -> Result<Feed, SourceError> {
        if paths.is_empty() {
            return Err(SourceError::NoInput);
        }
        if self.capture_filter.is_some() {
            return Err(SourceError::FilterWithoutInterface);
        }
        let are_regular_files = paths.iter().all(|path| path.is_file());
        if !are_regular_files {
            self.limit_endless_input(stop);
        } else if self.duration.is_some() {
            return Err(SourceError::DurationOfFile);
        }

        match unless_stopped(stop, move || Files::open(&paths)) {
            Some(files) => Ok(files?.feed()),
            // The run was stopped before a pipe had sent anything, so the feed is empty.
            None => Ok(Feed::spawn(Pace::Pipe, |_| {})),
        }
    }

    /// Stops an input that may never end when `--duration` is over or nobody reads the output.
    fn limit_endless_input(&self, stop: &Stop) {
        if !self.has_command {
            interrupt::stop_when_stdout_closes(stop.clone());
        }
        if let Some(duration) = self.duration {
            interrupt::stop_after(duration, stop.clone());
        }
    }
}

/// Writes the list for `-D`, with one line for each interface.
pub fn write_interfaces(interfaces: &[Interface], output: &mut impl Write) -> io::Result<()> {
    let name_width = interfaces
        .iter()
        .map(|interface| interface.name.len())
        .max()
        .unwrap_or(0);
    for interface in interfaces {
        let mut notes: Vec<_> = interface
            .addresses
            .iter()
            .map(ToString::to_string)
            .collect();
        notes.extend(interface.description.clone());
        if !interface.up {
            notes.push("down".into());
        }
        let line = format!("{:name_width$}  {}", interface.name, notes.join(", "));
        writeln!(output, "{}", Printable(line.trim_end()))?;
    }
    Ok(())
}

fn parse_port(text: &str) -> Result<Port, &'static str> {
    match text {
        "all" => Ok(Port::All),
        _ => text
            .parse()
            .map(Port::Number)
            .or(Err("expected a port from 0 to 65535, or `all`")),
    }
}

/// Parses a length of time above zero, such as `5m`. A number without a unit is in seconds.
fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = if let Ok(seconds) = text.parse::<f64>() {
        Duration::try_from_secs_f64(seconds).ok()
    } else if let Ok(signed) = text.parse::<SignedDuration>() {
        Duration::try_from(signed).ok()
    } else {
        None
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a length of time, such as 30s, 5m or 1h30m")
}
