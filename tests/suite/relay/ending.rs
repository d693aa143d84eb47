//! What happens when a client, the command or the reader of the output goes away early.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

#[cfg(target_os = "linux")]
use super::expect;
use super::{Broker, Relay, findings, log_in, say_goodbye};
#[cfg(unix)]
use super::{GREETING, pass};

fn pause(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// Ends a command that waits for a line.
fn end_command(relay: &Relay) {
    writeln!(relay.process.0.stdin.as_ref().unwrap()).unwrap();
}

/// Sends until the relay takes no more, and returns how much that was.
fn fill(client: &mut TcpStream) -> usize {
    client
        .set_write_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    std::iter::from_fn(|| client.write(&[0; 65536]).ok()).sum()
}

#[test]
fn with_a_command_the_relay_and_the_gate_outlive_the_reader() {
    let listener = Broker::new();
    let mut relay = Relay::start(
        &listener.address(),
        &["--json", "--fail-on", "warning", "--", "head", "-n1"],
    );
    drop(relay.process.0.stdout.take());
    pause(300);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    log_in(&mut client, &mut broker, 60);
    say_goodbye(&mut client, &mut broker);
    drop((client, broker));
    pause(500);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    log_in(&mut client, &mut broker, 60);
    drop((client, broker));
    end_command(&relay);
    assert_eq!(relay.process.status().code(), Some(1));
    assert!(
        relay
            .notices
            .collect::<String>()
            .contains("abrupt-disconnect")
    );
}

#[test]
fn a_gate_that_its_reader_cuts_short_does_not_pass() {
    let listener = Broker::new();
    let mut relay = Relay::start(&listener.address(), &["--fail-on", "error"]);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    log_in(&mut client, &mut broker, 60);
    drop(relay.process.0.stdout.take());
    assert_eq!(relay.process.status().code(), Some(2));
    assert!(
        relay
            .notices
            .collect::<String>()
            .contains("has not checked everything")
    );
}

#[test]
fn the_last_bytes_of_a_command_wait_for_a_slow_broker() {
    let listener = Broker::new();
    let mut relay = Relay::start(&listener.address(), &["--", "head", "-n1"]);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    let sent = fill(&mut client);
    drop(client);
    end_command(&relay);
    assert!(
        relay
            .notices
            .any(|notice| notice.contains("has yet to take"))
    );
    pause(500);
    assert_eq!(broker.read_to_end(&mut Vec::new()).unwrap(), sent);
}

#[test]
fn bytes_that_are_dropped_are_reported_and_the_broker_is_reset() {
    let listener = Broker::new();
    let relay = Relay::start(&listener.address(), &["--json"]);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    fill(&mut client);
    let records = relay.stop();
    assert!(format!("{:?}", findings(&records)).contains("The relay dropped at least"));
    let end = broker.read_to_end(&mut Vec::new());
    assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_client_sent_before_it_left_reaches_a_broker_that_answers_late() {
    for linger in [None, Some(Duration::ZERO)] {
        // Linux ignores a SYN while the listener's queue is full.
        let listener = Broker::new();
        socket2::SockRef::from(&listener.0).listen(0).unwrap();
        let _queued = TcpStream::connect(listener.address()).unwrap();
        let relay = Relay::start(&listener.address(), &[]);
        let mut client = relay.connect();
        client.write_all(GREETING).unwrap();
        pause(1300);
        socket2::SockRef::from(&client).set_linger(linger).unwrap();
        drop(client);
        pause(100);
        listener.accept();
        expect(&mut listener.accept(), GREETING);
    }
}

#[test]
fn a_client_that_has_left_gives_up_its_place() {
    let listener = Broker::new();
    let upstream = format!("tls://{}", listener.address());
    let relay = Relay::start(
        &upstream,
        &["--upstream-ca", "ca.pem", "--max-connections", "1"],
    );
    let (client, mut silent) = (relay.connect(), listener.accept());
    drop(client);
    pause(300);
    let _next = relay.connect();
    silent.read_to_end(&mut Vec::new()).unwrap();
    assert!(listener.accept().read(&mut [0]).unwrap() > 0);
}

#[cfg(unix)]
#[test]
fn the_first_signal_is_for_the_command_and_the_second_kills_it() {
    let listener = Broker::new();
    let script = "trap 'echo trapped' TERM; echo ready; for i in $(seq 300); do sleep 0.1; done; echo survived";
    let mut relay = Relay::start(&listener.address(), &["--json", "--", "sh", "-c", script]);
    assert!(relay.notices.any(|line| line.contains("ready")));
    relay.process.signal(libc::SIGTERM);
    assert!(relay.notices.any(|line| line.contains("trapped")));
    pause(300);
    pass(&mut relay.connect(), &mut listener.accept(), GREETING);
    relay.process.signal(libc::SIGTERM);
    assert!(!relay.notices.any(|line| line.contains("survived")));
}
