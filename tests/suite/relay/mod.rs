//! The relay, between sockets of the test's own on loopback. None of this needs root.

mod checking;
mod ending;
mod forwarding;
mod tls;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::support::amqp091::{long, method, short};
use crate::support::of_type;
use crate::support::running::{BINARY, Lines, Running};

const GREETING: &[u8] = b"AMQP\0\0\x09\x01";
const PASSWORD: &str = "s3cr3t-pw";
/// Turns a hang into a failure.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

struct Relay {
    process: Running,
    address: SocketAddr,
    notices: Lines,
}

impl Relay {
    /// Returns once it is listening. Its output is not read until it is stopped.
    fn start(upstream: &str, args: &[&str]) -> Relay {
        let mut command = Command::new(BINARY);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/relay"));
        command
            .args(["--listen", "0", "--upstream", upstream])
            .args(args);
        let mut process = Running::start(&mut command);
        let mut notices = process.errors();
        let notice = notices.next().unwrap();
        let address = notice
            .split(' ')
            .find_map(|word| word.parse().ok())
            .expect(&notice);
        Relay {
            process,
            address,
            notices,
        }
    }

    fn connect(&self) -> TcpStream {
        patient(TcpStream::connect(self.address).unwrap())
    }

    /// Stops a relay that was started with `--json`, and returns its records.
    fn stop(mut self) -> Vec<Value> {
        let mut output = self.process.output();
        self.process.interrupt();
        let records = output.records().collect();
        assert!(self.process.status().success());
        records
    }
}

struct Broker(TcpListener);

impl Broker {
    fn new() -> Broker {
        Broker(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    fn accept(&self) -> TcpStream {
        patient(self.0.accept().unwrap().0)
    }
}

fn patient(socket: TcpStream) -> TcpStream {
    socket.set_read_timeout(PATIENCE).unwrap();
    socket.set_write_timeout(PATIENCE).unwrap();
    socket
}

fn expect(receiver: &mut impl Read, bytes: &[u8]) {
    let mut received = vec![0; bytes.len()];
    receiver.read_exact(&mut received).unwrap();
    assert!(received == bytes, "the bytes have changed");
}

/// Sends bytes, and checks that they arrive unchanged.
fn pass(sender: &mut impl Write, receiver: &mut impl Read, bytes: &[u8]) {
    sender.write_all(bytes).unwrap();
    expect(receiver, bytes);
}

/// Logs in with this heartbeat timeout, and opens channel 1.
fn log_in(client: &mut (impl Read + Write), broker: &mut (impl Read + Write), heartbeat: u8) {
    let response = long(format!("\0app\0{PASSWORD}").as_bytes());
    let tuning: &[&[u8]] = &[&[0, 0, 0, 2, 0, 0, 0, heartbeat]];
    pass(client, broker, GREETING);
    pass(
        broker,
        client,
        &method(
            0,
            10,
            10,
            &[&[0, 9], &long(b""), &long(b"PLAIN"), &long(b"en_US")],
        ),
    );
    pass(
        client,
        broker,
        &method(
            0,
            10,
            11,
            &[&long(b""), &short("PLAIN"), &response, &short("en_US")],
        ),
    );
    pass(broker, client, &method(0, 10, 30, tuning));
    pass(client, broker, &method(0, 10, 31, tuning));
    pass(client, broker, &method(0, 10, 40, &[&short("/"), &[0, 0]]));
    pass(broker, client, &method(0, 10, 41, &[&[0]]));
    pass(client, broker, &method(1, 20, 10, &[&[0]]));
    pass(broker, client, &method(1, 20, 11, &[&long(b"")]));
}

fn say_goodbye(client: &mut (impl Read + Write), broker: &mut (impl Read + Write)) {
    pass(
        client,
        broker,
        &method(0, 10, 50, &[&[0, 200], &short(""), &[0; 4]]),
    );
    pass(broker, client, &method(0, 10, 51, &[]));
}

/// Waits until the relay has closed or reset the connection, without having sent anything.
fn expect_hang_up(client: &mut impl Read) {
    use std::io::ErrorKind::{ConnectionReset, UnexpectedEof};
    let error = client.read_exact(&mut [0]).unwrap_err();
    assert!(
        matches!(error.kind(), ConnectionReset | UnexpectedEof),
        "{error}"
    );
}

/// Returns the final findings.
fn findings(records: &[Value]) -> Vec<&Value> {
    let mut findings = of_type(records, "finding");
    findings.retain(|finding| finding["ongoing"] != true);
    findings
}

fn codes(records: &[Value]) -> Vec<&str> {
    findings(records)
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

/// Checks that there is one finding, with this code and these words in its summary.
#[track_caller]
fn only_finding<'a>(records: &'a [Value], code: &str, words: &str) -> &'a Value {
    assert_eq!(codes(records), [code], "{:#?}", findings(records));
    let finding = findings(records)[0];
    assert!(
        finding["summary"].as_str().unwrap().contains(words),
        "{finding:#}"
    );
    finding
}
