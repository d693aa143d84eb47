//! The flags that choose where packets come from and when they end.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::interrupt;
use crate::capture::live::{Interface, Live, LiveError, Mode, Selection, Sniffer};
use crate::capture::{Feed, Files, OpenError, Pace, Stop, unless_stopped};
use crate::console::{self, Printable};

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct SourceArgs {
    /// Capture live on this interface, or on `any`
    #[arg(short = 'i', long, value_name = "IFACE", conflicts_with_all = ["files", "read"])]
    pub interface: Option<String>,

    /// List the interfaces
    #[arg(short = 'D', long)]
    pub list_interfaces: bool,

    /// The broker's port; repeatable. Live, the default is 5672. Files are recognised on any port
    #[arg(long = "port", value_name = "N")]
    pub ports: Vec<u16>,

    /// A live capture filter in tcpdump's syntax, in place of the one made from --port
    #[arg(short = 'f', value_name = "BPF")]
    pub capture_filter: Option<String>,

    /// Capture live without putting the interface into promiscuous mode
    #[arg(short = 'p')]
    pub no_promiscuous_mode: bool,

    /// Stop after N packets
    #[arg(short = 'c', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,

    /// Stop a live capture or a pipe after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    File(#[from] OpenError),
    #[error(transparent)]
    Live(#[from] LiveError),
    #[error(
        "nothing to read\nName a capture file, - for standard input, or an interface with -i; see --help."
    )]
    Nothing,
    #[error(
        "-f filters a live capture, so it needs -i\nTo filter a file or a pipe, use -Y or --conn."
    )]
    FilterWithoutInterface,
    #[error("--duration ends a live capture or a pipe\nTo read only the start of a file, use -c.")]
    DurationOfFile,
}

impl SourceArgs {
    /// From here on, Ctrl-C ends the feed and not the process.
    pub fn open(&self, paths: Vec<PathBuf>, sniffer: &dyn Sniffer) -> Result<Feed, SourceError> {
        let stop = Stop::default();
        interrupt::on_signal(stop.clone());
        let feed = match &self.interface {
            Some(name) => self.listen(name, sniffer, &stop)?,
            None => self.read(paths, &stop)?,
        };
        Ok(feed.until(stop, self.count))
    }

    fn listen(&self, name: &str, sniffer: &dyn Sniffer, stop: &Stop) -> Result<Feed, LiveError> {
        let selection = match (&self.capture_filter, &self.ports[..]) {
            (Some(program), _) => Selection::Bpf(program),
            (None, []) => Selection::Ports(&[crate::protocol::DEFAULT_PORT]),
            (None, ports) => Selection::Ports(ports),
        };
        // Linux's `any` has no promiscuous mode, and the pcap crate makes an error of asking for it.
        let mode = if self.no_promiscuous_mode || name == "any" {
            Mode::OwnTraffic
        } else {
            Mode::Promiscuous
        };
        let live = Live::open(sniffer, name, mode, &selection)?;
        let remark = if mode == Mode::Promiscuous {
            ", in promiscuous mode (-p turns that off)"
        } else {
            ""
        };
        console::say(format_args!("listening on {name} for {selection}{remark}"));
        self.watch(stop);
        Ok(live.feed(stop.clone()))
    }

    fn read(&self, paths: Vec<PathBuf>, stop: &Stop) -> Result<Feed, SourceError> {
        let all_files = paths.iter().all(|path| path.is_file());
        match self {
            _ if paths.is_empty() => return Err(SourceError::Nothing),
            SourceArgs {
                capture_filter: Some(_),
                ..
            } => return Err(SourceError::FilterWithoutInterface),
            SourceArgs {
                duration: Some(_), ..
            } if all_files => return Err(SourceError::DurationOfFile),
            _ if all_files => {}
            _ => self.watch(stop),
        }
        Ok(match unless_stopped(stop, move || Files::open(&paths)) {
            Some(files) => files?.feed(),
            None => Feed::spawn(Pace::Pipe, |_| {}),
        })
    }

    /// An input with no end of its own needs others.
    fn watch(&self, stop: &Stop) {
        interrupt::on_reader_gone(stop.clone());
        if let Some(duration) = self.duration {
            interrupt::after(duration, stop.clone());
        }
    }
}

pub fn write_interfaces(interfaces: &[Interface], output: &mut impl Write) -> io::Result<()> {
    let width = interfaces
        .iter()
        .map(|interface| interface.name.len())
        .max()
        .unwrap_or(0);
    for Interface {
        name,
        description,
        addresses,
        up,
    } in interfaces
    {
        let addresses = addresses.iter().map(ToString::to_string);
        let notes: Vec<_> = addresses
            .chain(description.clone())
            .chain((!up).then(|| "down".into()))
            .collect();
        writeln!(
            output,
            "{}",
            Printable(format!("{name:width$}  {}", notes.join(", ")).trim_end())
        )?;
    }
    Ok(())
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text
            .parse::<jiff::SignedDuration>()
            .ok()
            .and_then(|signed| signed.try_into().ok()),
    };
    parsed
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a length of time, such as 30s, 5m or 1h30m")
}
