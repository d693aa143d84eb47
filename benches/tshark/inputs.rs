//! The captures that are measured.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;

use crate::support::amqp091::{self, Properties, Script};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Conn, Flag, Segment};
use crate::support::{amqp10, mqtt, openwire, rabbitmq_stream, stomp};

pub struct Input {
    pub path: PathBuf,
    pub messages: u64,
}

/// The publishes in a scripted conversation. Each is confirmed, delivered and acknowledged.
const ROUNDS: u32 = 5000;

fn body(round: u32) -> String {
    format!("{{\"order\":{round},\"note\":\"{}\"}}", "x".repeat(180))
}

/// Writes `copies` of an Ethernet and IPv4 capture, one after the other, each with addresses of its own.
fn repeated(
    path: PathBuf,
    mut capture: Vec<u8>,
    copies: u16,
    messages_in_each: u64,
) -> io::Result<Input> {
    let word =
        |capture: &[u8], at: usize| u32::from_le_bytes(*capture[at..].first_chunk().unwrap());
    let next = |&at: &usize| {
        Some(at + 16 + word(&capture, at + 8) as usize).filter(|&at| at < capture.len())
    };
    let packets: Vec<usize> = std::iter::successors(Some(24), next).collect();
    let seconds = word(&capture, packets[packets.len() - 1]) - word(&capture, 24) + 1;

    let mut file = BufWriter::new(File::create(&path)?);
    file.write_all(&capture[..24])?;
    for copy in 0..copies {
        for &at in &packets {
            let second = word(&capture, at) + if copy > 0 { seconds } else { 0 };
            capture[at..][..4].copy_from_slice(&second.to_le_bytes());
            for address in [at + 42, at + 46] {
                capture[address + 1..][..2].copy_from_slice(&copy.to_be_bytes());
            }
        }
        file.write_all(&capture[24..])?;
    }
    file.flush()?;
    Ok(Input {
        path,
        messages: messages_in_each * u64::from(copies),
    })
}

/// Three publishers and three consumers on RabbitMQ 4.2, with confirms, acks and 200-byte JSON bodies.
pub fn real_load(folder: &Path, copies: u16) -> io::Result<Input> {
    let mut sample = Vec::new();
    flate2::read::GzDecoder::new(&include_bytes!("load-sample.pcap.gz")[..])
        .read_to_end(&mut sample)?;
    repeated(
        folder.join(format!("load-{copies}.pcap")),
        sample,
        copies,
        9600,
    )
}

/// With no message ids, so that every body is hashed, and in Ethernet-sized segments.
pub fn large_bodies(folder: &Path) -> io::Result<Input> {
    let mut script = Script::open(60);
    script.consume("q").repeat(200, |it, tag| {
        let body = format!("{tag:08}").repeat(8192);
        it.publish("q", &body).deliver("q", tag, &body).ack(tag)
    });
    let cut = |whole: &Segment| {
        let piece = |(index, payload): (usize, &[u8])| Segment {
            seq: whole.seq.wrapping_add(1448 * index as u32),
            payload: payload.into(),
            ..*whole
        };
        if whole.payload.is_empty() {
            vec![whole.clone()]
        } else {
            whole.payload.chunks(1448).enumerate().map(piece).collect()
        }
    };
    script.close().capture.segments = script.capture.segments.iter().flat_map(cut).collect();
    repeated(
        folder.join("large-bodies.pcap"),
        script.capture.pcap(),
        16,
        400,
    )
}

/// Each connection logs in and publishes a message, and the capture never shows it to close.
pub fn never_closed(folder: &Path, connections: u64) -> io::Result<Input> {
    let mut script = Script::joined(5672);
    for number in 0..connections {
        script.conn = script.capture.connect(5672);
        // Without heartbeats, a long silence is no fault.
        script.greet(b"").log_in(0, "/");
        script.publish("q", &body(number as u32)).wait(0.1);
    }
    let path = folder.join("never-closed.pcap");
    std::fs::write(&path, script.capture.pcap())?;
    Ok(Input {
        path,
        messages: connections,
    })
}

/// All the traffic of a host that mostly serves the web. Its TLS and database connections were open
/// before the capture began, and each HTTP request has a connection of its own.
pub fn busy_host(folder: &Path) -> io::Result<Input> {
    const POOL: usize = 100;
    let mut script = Script::open(60);
    script.consume("q");
    let [web, database, cache] =
        [443, 5432, 6379].map(|port| [(); POOL].map(|()| script.capture.join(port)));

    let hasher = FixedState::default();
    let ciphertext = |round: u32, length: u16| {
        let noise = (0..).flat_map(|index| hasher.hash_one((round, index)).to_le_bytes());
        let header = [23, 3, 3].into_iter().chain(length.to_be_bytes());
        Vec::from_iter(header.chain(noise.take(length.into())))
    };
    for round in 0..ROUNDS * 2 {
        let (turn, tag, body) = (round as usize % POOL, u64::from(round) + 1, body(round));
        let capture = &mut script.capture;
        let reply = ciphertext(round, 12_000);
        exchange(capture, web[turn], &ciphertext(round, 400), &reply);
        let row = [b"D\0\0\0\xce\0\x01\0\0\0\xc4", &body.as_bytes()[..196]].concat();
        exchange(
            capture,
            database[turn],
            b"Q\0\0\0\x0dselect 1\0",
            &row.repeat(10),
        );
        let value = format!("${}\r\n{body}\r\n", body.len());
        exchange(capture, cache[turn], b"GET order\r\n", value.as_bytes());

        let http = capture.connect(80);
        let page = format!("HTTP/1.1 200 OK\r\n\r\n{}", body.repeat(30));
        exchange(capture, http, b"GET / HTTP/1.1\r\n\r\n", page.as_bytes());
        capture.segment(http, Broker, Flag::Fin, &[]);
        capture.segment(http, Client, Flag::Fin, &[]);

        script.publish("q", &body).deliver("q", tag, &body).ack(tag);
    }
    let path = folder.join("busy-host.pcap");
    std::fs::write(&path, script.close().capture.pcap())?;
    Ok(Input {
        path,
        messages: u64::from(ROUNDS) * 4,
    })
}

/// Sends a request, and its reply in Ethernet-sized segments.
fn exchange(capture: &mut Capture, conn: Conn, request: &[u8], reply: &[u8]) {
    capture.segment(conn, Client, Flag::Ack, request);
    for piece in reply.chunks(1448) {
        capture.segment(conn, Broker, Flag::Ack, piece);
    }
    capture.segment(conn, Client, Flag::Ack, &[]);
}

/// The connections take turns to publish a message and to have it delivered.
pub fn concurrent(folder: &Path, connections: u64, messages: u64) -> io::Result<Input> {
    let mut script = Script::joined(5672);
    let all: Vec<_> = (0..connections)
        .map(|number| {
            script
                .reconnect()
                .confirms()
                .consume(&format!("q{number}"))
                .conn
        })
        .collect();
    for round in 0..messages / 2 {
        let (number, tag, body) = (
            round % connections,
            round / connections + 1,
            body(round as u32),
        );
        script.conn = all[number as usize];
        script
            .publish(&format!("q{number}"), &body)
            .confirm(tag)
            .deliver(&format!("q{number}"), tag, &body)
            .ack(tag);
    }
    let path = folder.join(format!("concurrent-{connections}-{messages}.pcap"));
    std::fs::write(&path, script.capture.pcap())?;
    Ok(Input { path, messages })
}

/// One conversation, told in each protocol.
pub fn protocols(folder: &Path) -> io::Result<[Input; 7]> {
    let write = |name: &str, capture: Capture| {
        repeated(
            folder.join(format!("{name}.pcap")),
            capture.pcap(),
            20,
            2 * u64::from(ROUNDS),
        )
    };
    Ok([
        write("amqp-091", amqp_091())?,
        write("amqp-10", amqp_10())?,
        write("openwire", open_wire())?,
        write("metaq", meta_q())?,
        write("mqtt", mqtt_5())?,
        write("streams", streams())?,
        write("stomp", stomp_12())?,
    ])
}

fn amqp_091() -> Capture {
    let mut script = Script::open(60);
    script
        .confirms()
        .consume("orders")
        .repeat(ROUNDS.into(), |it, tag| {
            let (id, body) = (format!("m-{tag}"), body(tag as u32));
            let properties = Properties {
                message_id: Some(&id),
                ..Properties::default()
            };
            it.publish_with("orders", properties, body.as_bytes())
                .broker(&amqp091::ack(1, tag, false));
            it.deliver_with("orders", tag, properties, &body).ack(tag)
        });
    script.close().capture.clone()
}

fn amqp_10() -> Capture {
    let mut talk = amqp10::Talk::begun();
    talk.publisher(0, "orders")
        .consumer(1, "orders")
        .flow(Client, 1, 0, 2 * ROUNDS);
    for round in 0..ROUNDS {
        let message = amqp10::message(&format!("m-{round}"), body(round).as_bytes());
        talk.transfer(Client, 0, round, &message)
            .settle(Broker, round, amqp10::ACCEPTED);
        talk.transfer(Broker, 1, round, &message)
            .settle(Client, round, amqp10::ACCEPTED);
    }
    talk.close().capture.clone()
}

fn streams() -> Capture {
    use rabbitmq_stream::{Talk, confirm, credit, deliver, entry, publish};
    let mut talk = Talk::opened();
    talk.publisher("orders").subscribe("orders", 10, &[]);
    for round in 0..ROUNDS {
        let message = amqp10::message(&format!("m-{round}"), body(round).as_bytes());
        let (id, entries) = (round.into(), [entry(&message)]);
        talk.send(Client, &publish(id, &entries))
            .send(Broker, &confirm([id]));
        talk.send(Broker, &deliver(id, Some(id), &entries))
            .send(Client, &credit(1));
    }
    talk.close().capture.clone()
}

fn open_wire() -> Capture {
    let mut talk = openwire::Talk::logged_in(openwire::DEFAULT);
    talk.subscribe(1, &openwire::queue("orders"), 1000, false);
    for round in 1..=ROUNDS {
        let message = openwire::text_message(round.into(), &body(round));
        talk.publish(&message, true);
        talk.respond();
        talk.dispatch(1, &message);
        talk.ack(1, 2, [round.into(); 2], &openwire::Id::Null);
    }
    talk.close();
    talk.capture
}

fn mqtt_5() -> Capture {
    let mut talk = mqtt::Talk::logged_in(mqtt::Version::V5, mqtt::Connect::of("billing"));
    talk.subscribe("orders/#");
    for round in 1..=ROUNDS {
        let body = body(round);
        let message = mqtt::Publish::new("orders/eu", round as u16, &body);
        let puback = mqtt::ack(mqtt::PUBACK, message.id);
        talk.publish(message).broker(&puback);
        talk.deliver(message).client(&puback);
    }
    talk.close();
    talk.capture
}

fn meta_q() -> Capture {
    let mut capture = Capture::default();
    let (conn, mut offset) = (capture.connect(8123), 0);
    for round in 0..ROUNDS {
        let body = body(round);
        let (length, checksum, result) = (
            body.len() as u32,
            crc32fast::hash(body.as_bytes()) & 0x7fff_ffff,
            format!("{round} 0 {offset}"),
        );
        let record = [
            &[length, checksum, 0, round, 0]
                .map(u32::to_be_bytes)
                .concat(),
            body.as_bytes(),
        ]
        .concat();
        capture.send(
            conn,
            Client,
            format!("put orders 0 {length} 0 {checksum} {round}\r\n{body}").as_bytes(),
        );
        capture.send(
            conn,
            Broker,
            format!("result 200 {} {round}\r\n{result}", result.len()).as_bytes(),
        );
        capture.send(
            conn,
            Client,
            format!("get orders billing 0 {offset} 1048576 {round}\r\n").as_bytes(),
        );
        capture.send(
            conn,
            Broker,
            &[
                format!("value {} {round}\r\n", record.len()).as_bytes(),
                &record,
            ]
            .concat(),
        );
        offset += record.len();
    }
    capture
}

fn stomp_12() -> Capture {
    let mut talk = stomp::Talk::open(stomp::RABBITMQ);
    talk.client("SUBSCRIBE|id:0|destination:/queue/orders|ack:client-individual");
    for round in 0..ROUNDS {
        let body = body(round);
        talk.send(&format!("/queue/orders|receipt:{round}"), &body)
            .broker(&format!("RECEIPT|receipt-id:{round}"))
            .deliver("0", round, "/queue/orders", &body)
            .client(&format!("ACK|id:a{round}"));
    }
    talk.disconnect();
    talk.capture
}
