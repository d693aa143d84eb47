//! TLS towards the broker and towards the client, and each way in which it fails.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    SupportedProtocolVersion,
};
use serde_json::Value;

use super::{
    Broker, GREETING, Relay, codes, expect, expect_hang_up, log_in, only_finding, pass, say_goodbye,
};
use crate::support::amqp091::{Properties, publish};
use crate::support::of_type;

const TRUSTING: [&str; 2] = ["--upstream-ca", "ca.pem"];
const WITH_CERTIFICATE: [&str; 4] = ["--upstream-cert", "client.pem", "--upstream-key", "key.pem"];
const LISTENING: [&str; 5] = [
    "--json",
    "--listen-cert",
    "broker.pem",
    "--listen-key",
    "key.pem",
];

#[expect(deprecated, reason = "the relay uses ring too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read<T: PemObject>(name: &str) -> T {
    T::from_pem_file(format!(
        "{}/tests/data/relay/{name}.pem",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn roots(name: &str) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(read(name)).unwrap();
    Arc::new(roots)
}

#[derive(Clone, Copy)]
struct TlsBroker {
    certificate: &'static str,
    version: &'static SupportedProtocolVersion,
    wants_certificate: bool,
}

fn presenting(certificate: &'static str) -> TlsBroker {
    TlsBroker {
        certificate,
        version: &TLS13,
        wants_certificate: false,
    }
}

impl TlsBroker {
    /// Returns `None` if the handshake fails.
    fn accept(self, broker: &Broker) -> Option<StreamOwned<ServerConnection, TcpStream>> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[self.version])
            .unwrap();
        let builder = if self.wants_certificate {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots("ca"), provider());
            builder.with_client_cert_verifier(verifier.build().unwrap())
        } else {
            builder.with_no_client_auth()
        };
        let chain = vec![read::<CertificateDer>(self.certificate)];
        let config = builder
            .with_single_cert(chain, read::<PrivateKeyDer>("key"))
            .unwrap();
        let mut tls = ServerConnection::new(Arc::new(config)).unwrap();
        let mut socket = broker.accept();
        socket.set_nodelay(true).unwrap();
        tls.complete_io(&mut socket).ok()?;
        Some(StreamOwned::new(tls, socket))
    }

    /// Checks that a client can log in and publish through a relay with these flags.
    #[track_caller]
    fn serves(self, args: &[&str]) {
        let listener = Broker::new();
        let relay = relay_to(&listener, args);
        let mut client = relay.connect();
        let mut broker = self.accept(&listener).expect("the handshake has failed");
        log_in(&mut client, &mut broker, 60);
        pass(
            &mut client,
            &mut broker,
            &publish(1, "jobs", Properties::default(), b"hello"),
        );
        say_goodbye(&mut client, &mut broker);
        drop(client);
        assert_eq!(broker.read(&mut [0]).unwrap(), 0);

        let records = relay.stop();
        assert_eq!(codes(&records), [""; 0]);
        assert_eq!(of_type(&records, "message")[0]["body"]["text"], "hello");
    }

    /// Checks that two clients in a row are closed, and that one finding says why in these words.
    #[track_caller]
    fn fails(self, args: &[&str], words: &str) -> Value {
        let listener = Broker::new();
        let relay = relay_to(&listener, args);
        for _ in 0..2 {
            let mut client = relay.connect();
            client.write_all(GREETING).unwrap();
            assert!(self.accept(&listener).is_none());
            expect_hang_up(&mut client);
        }
        let records = relay.stop();
        let finding = only_finding(&records, "tls-handshake-failed", words);
        assert_eq!(finding["count"], 2);
        assert_eq!(of_type(&records, "summary")[0]["packets"], 0);
        finding.clone()
    }
}

fn relay_to(broker: &Broker, args: &[&str]) -> Relay {
    Relay::start(
        &format!("tls://{}", broker.address()),
        &[&["--json"], args].concat(),
    )
}

#[test]
fn both_versions_of_tls_are_read_without_keys() {
    for version in [&TLS12, &TLS13] {
        TlsBroker {
            version,
            ..presenting("broker")
        }
        .serves(&TRUSTING);
    }
}

#[test]
fn an_untrusted_certificate_fails_unless_it_is_named_or_checks_are_off() {
    let finding = presenting("broker").fails(
        &["--upstream-ca", "self-signed.pem"],
        "no authority in --upstream-ca",
    );
    assert!(
        finding["advice"]
            .as_str()
            .unwrap()
            .starts_with("Compare the issuer")
    );
    presenting("self-signed").fails(&TRUSTING, "is not trusted");
    presenting("self-signed").serves(&["--upstream-ca", "self-signed.pem"]);
    presenting("self-signed-expired").serves(&["--upstream-insecure"]);
}

#[test]
fn one_file_can_hold_a_certificate_and_its_key_however_an_editor_has_saved_it() {
    let both = concat!(
        include_str!("../../data/relay/client.pem"),
        include_str!("../../data/relay/key.pem")
    );
    let marked = format!("\u{feff}{both}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let indented = format!("  {}", both.replace('\n', "\r\n  "));
    for bytes in [marked.into_bytes(), utf16, indented.into_bytes()] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let broker = TlsBroker {
            wants_certificate: true,
            ..presenting("broker")
        };
        broker.serves(
            &[
                &TRUSTING[..],
                &["--upstream-cert", file.path().to_str().unwrap()],
            ]
            .concat(),
        );
    }
}

#[test]
fn a_certificate_outside_its_dates_fails() {
    presenting("expired").fails(&TRUSTING, "expired on 2021-01-01");
    presenting("future").fails(&TRUSTING, "not valid until 2119-01-01");
    presenting("self-signed-expired").fails(
        &["--upstream-ca", "self-signed-expired.pem"],
        "expired on 2021-01-01",
    );
}

#[test]
fn a_certificate_for_another_name_fails_unless_that_name_is_given() {
    presenting("elsewhere").fails(
        &TRUSTING,
        "not valid for the name 127.0.0.1, but for mq.invalid",
    );
    let renamed = |authority| ["--upstream-ca", authority, "--upstream-name", "mq.invalid"];
    presenting("self-signed").fails(&renamed("self-signed.pem"), "but for localhost, 127.0.0.1");

    let listener = Broker::new();
    let relay = relay_to(&listener, &renamed("ca.pem"));
    let _client = relay.connect();
    let broker = presenting("elsewhere").accept(&listener).unwrap();
    assert_eq!(broker.conn.server_name(), Some("mq.invalid"));
}

#[test]
fn a_broker_that_wants_a_client_certificate_gets_it_or_is_quoted() {
    for version in [&TLS12, &TLS13] {
        let broker = TlsBroker {
            version,
            wants_certificate: true,
            ..presenting("broker")
        };
        broker.serves(&[&TRUSTING[..], &WITH_CERTIFICATE].concat());
        let unknown = [
            "--upstream-cert",
            "self-signed.pem",
            "--upstream-key",
            "key.pem",
        ];
        let finding = broker.fails(&[&TRUSTING[..], &unknown].concat(), "the broker sent");
        assert!(
            finding["cause"]
                .as_str()
                .unwrap()
                .contains("does not accept the certificate in")
        );
        let finding = broker.fails(&TRUSTING, "certificate_required");
        assert!(
            finding["advice"]
                .as_str()
                .unwrap()
                .contains("--upstream-cert")
        );
    }
}

#[test]
fn a_port_without_tls_is_named_whether_it_answers_hangs_up_or_waits() {
    for (answer, code, words) in [
        (
            Some(GREETING),
            "tls-handshake-failed",
            "the answer is not TLS",
        ),
        (Some(b""), "tls-handshake-failed", "the broker hung up"),
        (
            None,
            "handshake-unanswered",
            "had not completed the TLS handshake in",
        ),
    ] {
        let listener = Broker::new();
        let relay = relay_to(&listener, &TRUSTING);
        let (mut client, mut broker) = (relay.connect(), listener.accept());
        assert!(broker.read(&mut [0; 4096]).unwrap() > 0);
        if let Some(answer) = answer {
            broker.write_all(answer).unwrap();
            drop(broker);
            expect_hang_up(&mut client);
        } else {
            thread::sleep(Duration::from_millis(2200));
        }
        only_finding(&relay.stop(), code, words);
    }
}

#[test]
fn a_slow_reader_behind_tls_gets_every_byte() {
    let listener = Broker::new();
    let relay = relay_to(
        &listener,
        &[&TRUSTING[..], &["--show", "findings"]].concat(),
    );
    let mut client = relay.connect();
    let mut broker = presenting("broker").accept(&listener).unwrap();
    let stream: Vec<u8> = (0..5_000_000_u32).flat_map(u32::to_be_bytes).collect();
    let pause = || thread::sleep(Duration::from_millis(300));
    thread::scope(|scope| {
        scope.spawn(|| {
            client.write_all(&stream).unwrap();
            pause();
            expect(&mut client, &stream);
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
        });
        pause();
        expect(&mut broker, &stream);
        broker.write_all(&stream).unwrap();
        broker.flush().unwrap();
        drop(broker);
    });
}

fn tls_client(
    relay: &Relay,
    authority: &str,
) -> std::io::Result<StreamOwned<ClientConnection, TcpStream>> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = builder
        .with_root_certificates(roots(authority))
        .with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut socket = relay.connect();
    socket.set_nodelay(true).unwrap();
    tls.complete_io(&mut socket)?;
    Ok(StreamOwned::new(tls, socket))
}

#[test]
fn a_client_can_use_tls_too() {
    let listener = Broker::new();
    let relay = Relay::start(&listener.address(), &LISTENING);
    let (mut client, mut broker) = (tls_client(&relay, "ca").unwrap(), listener.accept());
    log_in(&mut client, &mut broker, 60);
    say_goodbye(&mut client, &mut broker);
    drop(broker);
    assert_eq!(client.read(&mut [0]).unwrap(), 0);

    let records = relay.stop();
    assert_eq!(codes(&records), [""; 0]);
    assert_eq!(of_type(&records, "connection")[0]["user"], "app");
}

#[test]
fn a_client_without_tls_or_without_trust_is_named() {
    let listener = Broker::new();
    let relay = Relay::start(&listener.address(), &LISTENING);
    let mut client = relay.connect();
    client.write_all(GREETING).unwrap();
    expect_hang_up(&mut listener.accept());
    let records = relay.stop();
    let finding = only_finding(
        &records,
        "tls-handshake-failed",
        "with a client failed: what it sent is not TLS",
    );
    assert_eq!(finding["from"], "client");

    let relay = Relay::start(&listener.address(), &LISTENING);
    assert!(tls_client(&relay, "self-signed").is_err());
    expect_hang_up(&mut listener.accept());
    only_finding(&relay.stop(), "tls-handshake-failed", "unknown_ca");
}
