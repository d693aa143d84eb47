//! `cargo bench --bench relay`: the relay beside socat, while it collects the report.
//!
//! It needs socat, and Linux for the memory. The client and the broker are threads of this program,
//! which do no more than send and count bytes, so that the proxy is what is measured.

#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;
use std::{fs, thread};

use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use support::amqp091::{Properties, ack, method, publish};
use support::running::{BINARY, Running};
use tempfile::NamedTempFile;

const ROUNDS: usize = 7;
const MESSAGES: usize = 256_000;
const ROUND_TRIPS: u64 = 20_000;
const CONNECTIONS: usize = 1000;
const CERTIFICATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/relay");

fn main() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        setrlimit(Resource::Nofile, files)?;
    }

    println!(
        "| Median of {ROUNDS} rounds | socat | The relay | Relay over socat | Rounds with skipping |"
    );
    println!("|---|---|---|---|---|");
    compare(
        "1 KB messages, each in a write of its own, thousands a second",
        |client, broker| throughput(client, broker, 1),
    )?;
    compare(
        "1 KB messages, 64 in a write, thousands a second",
        |client, broker| throughput(client, broker, 64),
    )?;
    compare("A 1 KB publish and its confirm, µs", round_trip)?;

    println!("\n| {CONNECTIONS} connections at once | Peak memory |\n|---|---|");
    println!("| In the clear | {:.0} MB |", memory(&[], Ok)?);
    let config = tls_config();
    let with_tls = |socket| {
        let tls = ServerConnection::new(Arc::clone(&config)).map_err(io::Error::other)?;
        Ok(StreamOwned::new(tls, socket))
    };
    let authority = format!("{CERTIFICATES}/ca.pem");
    println!(
        "| With TLS to the broker | {:.0} MB |",
        memory(&["--upstream-ca", &authority], with_tls)?
    );
    Ok(())
}

struct Proxy {
    process: Running,
    address: SocketAddr,
    broker: TcpListener,
    /// Its standard output. A pipe that nobody reads would let the analysis rest.
    output: NamedTempFile,
}

impl Proxy {
    fn socat() -> io::Result<Proxy> {
        Proxy::start(|broker| {
            let mut command = Command::new("socat");
            command.args([
                "-d",
                "-d",
                "TCP4-LISTEN:0,bind=127.0.0.1,nodelay",
                &format!("TCP4:{broker},nodelay"),
            ]);
            command
        })
    }

    /// With any flags, it uses TLS.
    fn relay(tls_flags: &[&str]) -> io::Result<Proxy> {
        let scheme = if tls_flags.is_empty() { "" } else { "tls://" };
        Proxy::start(|broker| {
            let mut command = Command::new(BINARY);
            command
                .args(["--listen", "0", "--upstream", &format!("{scheme}{broker}")])
                .args(tls_flags);
            command
        })
    }

    /// Both programs say on standard error where they listen.
    fn start(command: impl FnOnce(SocketAddr) -> Command) -> io::Result<Proxy> {
        let broker = TcpListener::bind("127.0.0.1:0")?;
        let output = NamedTempFile::new()?;
        let mut command = command(broker.local_addr()?);
        let mut process = Running(
            command
                .stdout(output.reopen()?)
                .stderr(Stdio::piped())
                .spawn()?,
        );
        let notices = BufReader::new(process.0.stderr.as_mut().unwrap());
        let mut lines = notices.lines().map_while(Result::ok);
        let address = lines.find_map(|line| line.split(' ').find_map(|word| word.parse().ok()));
        let address = address.ok_or_else(|| io::Error::other("the proxy does not listen"))?;
        Ok(Proxy {
            process,
            address,
            broker,
            output,
        })
    }

    /// Returns the client's and the broker's end of a new connection.
    fn connect(&self) -> io::Result<(TcpStream, TcpStream)> {
        let client = TcpStream::connect(self.address)?;
        let (broker, _) = self.broker.accept()?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        Ok((client, broker))
    }

    fn measure(
        &self,
        workload: impl Fn(TcpStream, TcpStream) -> io::Result<f64>,
    ) -> io::Result<f64> {
        let (mut client, mut broker) = self.connect()?;
        open_channel(&mut client, &mut broker)?;
        workload(client, broker)
    }

    /// Stops the relay, and returns whether its analysis has had to skip anything.
    fn has_skipped(mut self) -> bool {
        self.process.interrupt();
        assert!(self.process.status().success());
        let report = fs::read_to_string(&self.output).unwrap();
        assert!(report.contains(" published"), "{report}");
        report.contains("capture-gap")
    }
}

/// Prints a row for a workload. The two proxies take turns, so that a drift treats them alike.
fn compare(
    name: &str,
    workload: impl Fn(TcpStream, TcpStream) -> io::Result<f64>,
) -> io::Result<()> {
    let (mut of_socat, mut of_relay, mut skipping) = (Vec::new(), Vec::new(), 0);
    for _ in 0..ROUNDS {
        of_socat.push(Proxy::socat()?.measure(&workload)?);
        let relay = Proxy::relay(&[])?;
        of_relay.push(relay.measure(&workload)?);
        skipping += usize::from(relay.has_skipped());
    }
    let (socat, relay) = (median(of_socat), median(of_relay));
    println!(
        "| {name} | {socat:.1} | {relay:.1} | {:.2} | {skipping} |",
        relay / socat
    );
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn message() -> Vec<u8> {
    publish(1, "jobs", Properties::default(), &[b'x'; 1024])
}

fn pass(sender: &mut impl Write, receiver: &mut impl Read, bytes: &[u8]) -> io::Result<()> {
    sender.write_all(bytes)?;
    receiver.read_exact(&mut vec![0; bytes.len()])
}

/// Opens channel 1. The decoder needs no more of a handshake.
fn open_channel(client: &mut TcpStream, broker: &mut (impl Read + Write)) -> io::Result<()> {
    pass(client, broker, b"AMQP\0\0\x09\x01")?;
    pass(client, broker, &method(1, 20, 10, &[&[0]]))?;
    pass(broker, client, &method(1, 20, 11, &[&[0; 4]]))
}

/// Returns thousands of messages a second, until the broker has the last.
fn throughput(
    mut client: TcpStream,
    mut broker: TcpStream,
    in_one_write: usize,
) -> io::Result<f64> {
    let bytes = message().repeat(in_one_write);
    let started = Instant::now();
    let receiver = thread::spawn(move || {
        io::copy(
            &mut BufReader::with_capacity(1 << 18, &mut broker),
            &mut io::sink(),
        )
    });
    for _ in 0..MESSAGES / in_one_write {
        client.write_all(&bytes)?;
    }
    client.shutdown(Shutdown::Write)?;
    assert_eq!(
        receiver.join().unwrap()?,
        (MESSAGES * message().len()) as u64
    );
    Ok(MESSAGES as f64 / 1000.0 / started.elapsed().as_secs_f64())
}

/// Returns the median time from a publish to its confirm, in microseconds.
fn round_trip(mut client: TcpStream, mut broker: TcpStream) -> io::Result<f64> {
    pass(&mut client, &mut broker, &method(1, 85, 10, &[&[0]]))?;
    pass(&mut broker, &mut client, &method(1, 85, 11, &[]))?;
    let confirmer = thread::spawn(move || {
        let mut received = message();
        (1..=ROUND_TRIPS).try_for_each(|tag| {
            broker.read_exact(&mut received)?;
            broker.write_all(&ack(1, tag, false))
        })
    });
    let (message, mut confirm) = (message(), ack(1, 0, false));
    let mut times = Vec::new();
    for _ in 0..ROUND_TRIPS {
        let started = Instant::now();
        client.write_all(&message)?;
        client.read_exact(&mut confirm)?;
        times.push(started.elapsed().as_secs_f64() * 1e6);
    }
    confirmer.join().unwrap()?;
    Ok(median(times))
}

/// Returns the relay's peak memory in MB, after each open connection has published 100 messages.
fn memory<S: Read + Write>(
    tls_flags: &[&str],
    wrap: impl Fn(TcpStream) -> io::Result<S>,
) -> io::Result<f64> {
    let relay = Proxy::relay(tls_flags)?;
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        let (mut client, broker) = relay.connect()?;
        let mut broker = wrap(broker)?;
        open_channel(&mut client, &mut broker)?;
        connections.push((client, broker));
    }
    let messages = message().repeat(10);
    for _ in 0..10 {
        for (client, broker) in &mut connections {
            pass(client, broker, &messages)?;
        }
    }

    let status = fs::read_to_string(format!("/proc/{}/status", relay.process.0.id()))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    Ok(kibibytes * 1024.0 / 1e6)
}

#[expect(deprecated, reason = "the relay uses ring too")]
fn tls_config() -> Arc<ServerConfig> {
    let certificate = PemObject::from_pem_file(format!("{CERTIFICATES}/broker.pem")).unwrap();
    let key = PemObject::from_pem_file(format!("{CERTIFICATES}/key.pem")).unwrap();
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap())
}
