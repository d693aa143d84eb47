//! Sniffs a real RabbitMQ and a real client, in a network namespace that holds nothing else.
//!
//! Needs root, and Debian's rabbitmq-server, python3-pika, python3-paho-mqtt, libpcap0.8 and iproute2:
//! `cargo test --test live -- --ignored`

#![cfg(target_os = "linux")]

#[path = "live/crossing.rs"]
mod crossing;
#[path = "live/relay.rs"]
mod relay;
mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use support::of_type;
use support::running::{BINARY, Running};
use tempfile::NamedTempFile;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live");

struct Broker {
    /// The script cleans up when its input ends, which is when this process does.
    _script: Child,
    namespace_of: String,
    home: String,
}

/// One test at a time has the broker, so that each capture holds only its own traffic.
fn broker() -> MutexGuard<'static, Broker> {
    static BROKER: LazyLock<Mutex<Broker>> = LazyLock::new(|| Mutex::new(Broker::new("")));
    BROKER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Broker {
    fn new(configuration: &str) -> Broker {
        Broker::with_plugins(configuration, "")
    }

    fn with_plugins(configuration: &str, plugins: &str) -> Broker {
        let mut command = Command::new("bash");
        command
            .env("RABBITMQ_CONF", configuration)
            .env("PLUGINS", plugins)
            .arg(format!("{SCRIPTS}/broker.sh"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut next_line = || {
            lines
                .next()
                .expect("the broker needs root and rabbitmq-server")
                .unwrap()
        };
        Broker {
            _script: script,
            namespace_of: next_line(),
            home: next_line(),
        }
    }
    fn start(&self, command: &[&str]) -> Running {
        Running::start(
            Command::new("nsenter")
                .args(["--net", "--target", &self.namespace_of])
                .args(command),
        )
    }

    /// Returns once it is capturing.
    fn sniff(&self, args: &[&str]) -> Running {
        let mut sniffer = self.start(&[&[BINARY], args].concat());
        let notice = sniffer.errors().next().unwrap();
        assert!(notice.contains("listening on"), "{notice}");
        sniffer
    }

    fn client(&self, args: &[&str]) -> Running {
        self.start(&[&["/usr/bin/python3", &format!("{SCRIPTS}/client.py")], args].concat())
    }

    fn exchange(&self, messages: usize) {
        let mut client = self.client(&["exchange", &messages.to_string()]);
        assert_eq!(client.errors().collect::<Vec<_>>(), [""; 0]);
        assert!(client.status().success());
    }

    /// Returns once it is consuming.
    fn stalling_client(&self, prefetch: usize) -> Running {
        let mut client = self.client(&["stall", &prefetch.to_string()]);
        assert_eq!(client.output().next().unwrap(), "consuming");
        client
    }

    /// Asks rabbitmqctl, which does not lag behind the broker as the management API does.
    fn state(&self) -> NamedTempFile {
        let mut script = self.start(&["bash", &format!("{SCRIPTS}/state.sh"), &self.home]);
        let mut file = NamedTempFile::new().unwrap();
        for line in script.output() {
            writeln!(file, "{line}").unwrap();
        }
        let errors: Vec<_> = script.errors().collect();
        assert!(script.status().success(), "{errors:?}");
        file
    }

    fn refusal(&self, command: &[&str]) -> String {
        let mut run = self.start(command);
        assert_eq!(run.status().code(), Some(2));
        run.errors().collect::<Vec<_>>().join("\n")
    }
}

fn rest(mut sniffer: Running) -> Vec<Value> {
    let records = sniffer.output().records().collect();
    assert!(sniffer.status().success());
    records
}

/// Attaches to clients that are already running, and lets the consumer hang after some acks.
/// Returns the first finding, which comes while the capture runs, and the consumer's record.
fn watch_a_stall(broker: &Broker, mut client: Running, flags: &[&str]) -> (Value, Value) {
    let mut sniffer = broker.sniff(&[&["-i", "lo", "--json", "--show", "all"], flags].concat());
    let mut output = sniffer.output();
    let mut records = output.records().inspect(|record| {
        assert_ne!(record["method"], "basic.consume");
    });
    let is_finding = |record: &Value| record["type"] == "finding";

    let mut acks = records
        .by_ref()
        .inspect(|record| assert!(!is_finding(record), "{record}"))
        .filter(|record| record["method"] == "basic.ack");
    acks.nth(20).unwrap();
    drop(client.0.stdin.take());
    let finding = records.find(is_finding).unwrap();
    assert_eq!(finding["ongoing"], true, "{finding}");
    assert_eq!(finding["severity"], "warning", "{finding}");

    sniffer.signal(libc::SIGINT);
    let consumer = records.find(|record| record["type"] == "consumer").unwrap();
    assert_eq!(finding["client"], consumer["client"]);
    (finding, consumer)
}

fn assert_healthy(records: &[Value]) {
    let alarming =
        |record: &&Value| record["type"] == "finding" || record["type"] == "heartbeat_gap";
    assert_eq!(records.iter().find(alarming), None);
    assert_eq!(records.last().unwrap()["dropped"], 0);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn every_message_comes_out_with_its_values() {
    const MESSAGES: usize = 60;
    let broker = broker();
    for (interface, signal) in [("lo", libc::SIGINT), ("any", libc::SIGTERM)] {
        // Nobody reads its output before the signal, so most of the packets are then still in the kernel.
        let sniffer = broker.sniff(&["-i", interface, "--json"]);
        broker.exchange(MESSAGES);
        sniffer.signal(signal);
        let records = rest(sniffer);

        let messages = of_type(&records, "message");
        assert_eq!(messages.len(), 2 * MESSAGES);
        for (index, message) in messages.into_iter().enumerate() {
            let n = index % MESSAGES;
            let mut envelope = json!({"exchange": "shop", "routing_key": format!("order.{n}")});
            if index < MESSAGES {
                assert_eq!(
                    [&message["kind"], &message["conn_name"]],
                    ["publish", "producer"]
                );
            } else {
                assert_eq!(
                    [&message["kind"], &message["conn_name"]],
                    ["deliver", "consumer"]
                );
                assert_eq!(message["published_as"], n + 1);
                envelope["delivery_tag"] = json!(n + 1);
                envelope["redelivered"] = json!(false);
            }
            for (key, value) in envelope.as_object().unwrap() {
                assert_eq!(message["envelope"][key], *value);
            }
            let properties = json!({
                "content_type": "application/json",
                "message_id": format!("order-{n}"),
                "delivery_mode": 1 + n % 2,
                "priority": n % 10,
                "timestamp": 1_700_000_000 + n,
                "headers": {"n": n, "city": "杭州", "tags": [true, "gift"]},
            });
            assert_eq!(message["properties"], properties);
            assert_eq!(
                message["body"]["value"],
                json!({"n": n, "padding": "x".repeat(n * n * 100)})
            );
        }
        let ends: Vec<_> = of_type(&records, "connection")
            .iter()
            .map(|record| &record["end"])
            .collect();
        assert_eq!(ends, ["closed", "closed"]);
        assert_healthy(&records);
    }
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn a_silence_is_announced_while_it_lasts() {
    let broker = broker();
    let mut sniffer = broker.sniff(&["-i", "lo", "--json"]);
    let _client = broker.client(&["hang"]);
    let mut output = sniffer.output();
    let gap = output
        .records()
        .find(|record| record["type"] == "heartbeat_gap")
        .unwrap();
    assert_eq!([&gap["conn_name"], &gap["from"]], ["sleeper", "client"]);
    assert_eq!(gap["ongoing"], true);
    let finding = output
        .records()
        .find(|record| record["code"] == "heartbeat-missed")
        .unwrap();
    assert_eq!(finding["ongoing"], true);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn a_consumer_that_was_already_running_is_seen_to_stall() {
    let broker = broker();
    let client = broker.stalling_client(7);
    let (finding, consumer) = watch_a_stall(&broker, client, &[]);
    assert_eq!(finding["code"], "consumer-stalled");
    assert_eq!(consumer["max_unacked"], 7);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn the_brokers_state_names_a_stalled_consumer_and_its_window() {
    let broker = broker();
    let client = broker.stalling_client(7);
    let state = broker.state();
    let flags = ["--broker-state", state.path().to_str().unwrap()];
    let (finding, consumer) = watch_a_stall(&broker, client, &flags);
    assert_eq!(finding["code"], "prefetch-stall");
    assert_eq!(finding["conn_name"], "billing");
    let summary = finding["summary"].as_str().unwrap();
    assert!(summary.contains("\"invoices\""), "{summary}");
    assert!(summary.contains("prefetch of 7"), "{summary}");
    assert_eq!(consumer["queue"], "invoices");
    assert_eq!(consumer["prefetch"], 7);
    assert_eq!(consumer["sources"]["prefetch"], "broker-state");
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn falling_behind_is_no_silence() {
    let broker = broker();
    let mut sniffer = broker.sniff(&["-i", "lo", "--json"]);
    let mut output = sniffer.output();
    let mut client = broker.client(&["beat", "5"]);
    output
        .records()
        .find(|record| record["method"] == "connection.open-ok")
        .unwrap();
    sniffer.signal(libc::SIGSTOP);
    assert!(client.status().success());
    sniffer.signal(libc::SIGCONT);
    sniffer.signal(libc::SIGINT);
    let records: Vec<_> = output.records().collect();
    assert_eq!(of_type(&records, "connection")[0]["end"], "closed");
    assert_healthy(&records);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn dropped_packets_are_counted_and_are_no_silence() {
    let broker = broker();
    let mut sniffer = broker.sniff(&["-i", "lo", "--json", "--no-body"]);
    let mut output = sniffer.output();
    let _healthy = broker.client(&["beat", "600"]);
    output
        .records()
        .find(|record| record["method"] == "connection.open-ok")
        .unwrap();
    sniffer.signal(libc::SIGSTOP);
    let mut flooder = broker.client(&["flood", "5"]);
    flooder.output().next().unwrap();
    sniffer.signal(libc::SIGCONT);
    let is_after_the_drops =
        |record: &Value| record["type"] == "message" && record["body"]["size"] == 0;
    let mut records: Vec<_> = output
        .records()
        .take_while(|record| !is_after_the_drops(record))
        .collect();
    sniffer.signal(libc::SIGINT);
    records.extend(output.records());
    assert!(records.last().unwrap()["dropped"].as_u64().unwrap() > 0);
    let is_silence =
        |record: &&Value| record["type"] == "heartbeat_gap" || record["code"] == "heartbeat-missed";
    assert_eq!(records.iter().find(is_silence), None);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn flags_choose_the_packets_and_the_end() {
    let broker = broker();
    let counted = broker.sniff(&[
        "-i", "lo", "--json", "--port", "1", "--port", "5672", "-c", "9",
    ]);
    let elsewhere = broker.sniff(&["-i", "lo", "--json", "--port", "5673"]);
    let syns = broker.sniff(&[
        "-i",
        "lo",
        "--json",
        "-f",
        "dst port 5672 and tcp[tcpflags] == tcp-syn",
    ]);
    let timed = broker.sniff(&[
        "-i",
        "lo",
        "--json",
        "--port",
        "5673",
        "--duration",
        "100ms",
    ]);
    broker.exchange(1);
    elsewhere.signal(libc::SIGINT);
    syns.signal(libc::SIGINT);
    let packets =
        [counted, elsewhere, syns, timed].map(|run| rest(run).last().unwrap()["packets"].clone());
    assert_eq!(packets, [9, 0, 2, 0]);
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn an_idle_capture_ends_when_its_reader_goes_away() {
    let broker = broker();
    let mut sniffer = broker.sniff(&["-i", "lo"]);
    drop(sniffer.0.stdout.take());
    assert!(sniffer.status().success());
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn each_refusal_says_what_to_do() {
    let broker = broker();
    assert!(
        broker
            .start(&[BINARY, "-D"])
            .output()
            .any(|line| line.starts_with("lo ") && line.contains("127.0.0.1"))
    );
    let no_libpcap =
        "mount --bind /dev/null \"$(readlink -f /usr/lib/*/libpcap.so.0.8)\" && exec \"$0\" -i lo";
    for (command, advice) in [
        (
            &[BINARY, "-i", "eth9"][..],
            "no interface called eth9\nChoose one of these with -i: any, lo",
        ),
        (
            &[BINARY, "-i", "lo", "-f", "channel == 1"],
            "Display filters go with -Y",
        ),
        (
            &[
                "setpriv",
                "--bounding-set=-net_raw",
                "--inh-caps=-net_raw",
                BINARY,
                "-i",
                "lo",
            ],
            "with sudo",
        ),
        (
            &["unshare", "--mount", "sh", "-c", no_libpcap, BINARY],
            "apt install libpcap0.8",
        ),
    ] {
        let message = broker.refusal(command);
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
#[ignore = "needs root and RabbitMQ"]
fn trailing_words_are_a_capture_filter_and_a_command_can_follow() {
    let broker = broker();
    let client = format!("{SCRIPTS}/client.py");
    let command = ["--", "/usr/bin/python3", &client, "beat", "0.1"];
    for (port, connections) in [("5672", 1), ("5673", 0)] {
        let flags = ["-i", "lo", "--json", "tcp", "port", port];
        let records = rest(broker.sniff(&[&flags[..], &command].concat()));
        assert_eq!(of_type(&records, "connection").len(), connections);
    }
}
