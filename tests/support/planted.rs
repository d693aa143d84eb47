//! Conversations with a secret planted in every place where one can be, and a marker in every body.

use super::amqp10::{self, Talk, composite, described, null, string, symbol, uint};
use super::amqp091::{self, Properties, Script, long, method, short};
use super::openwire;
use super::wire::{Capture, Flag, Side};

/// Their bytes occur nowhere else in a test's packets, so that no part of them can slip through unseen.
pub const SECRET: &str = "~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^~^";
pub const BODY: &str = "|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`|`";

/// Whether four bytes in a row of the planted text are there. Fewer can occur by chance, in a checksum.
pub fn has_trace(bytes: &[u8], planted: &str) -> bool {
    [&planted[..4], &planted[1..5]]
        .iter()
        .any(|part| memchr::memmem::find(bytes, part.as_bytes()).is_some())
}

pub fn conversations() -> Vec<(&'static str, Capture)> {
    vec![
        ("0-9-1", amqp091()),
        ("RabbitMQ JMS", rabbitmq_jms()),
        ("1.0", amqp10()),
        ("OpenWire", openwire(openwire::DEFAULT)),
        (
            "loose OpenWire",
            openwire(openwire::Format {
                tight: false,
                cache: false,
                ..openwire::DEFAULT
            }),
        ),
        ("other protocols", other_protocols()),
    ]
}

fn text_entry(name: &str, text: &str) -> Vec<u8> {
    [short(name), vec![b'S'], long(text.as_bytes())].concat()
}

pub fn amqp091() -> Capture {
    let mut capture = Capture::default();
    let mut script = Script {
        conn: capture.connect(5672),
        capture,
        channel: 1,
    };
    let response = long(format!("\0app\0{SECRET}").as_bytes());
    let properties = long(&text_entry("api_key", SECRET));
    script.client(b"AMQP\0\0\x09\x01");
    script.broker(&method(
        0,
        10,
        10,
        &[&[0, 9], &long(b""), &long(b"PLAIN"), &long(b"en_US")],
    ));
    script.client(&method(
        0,
        10,
        11,
        &[&properties, &short("PLAIN"), &response, &short("en_US")],
    ));
    script.open_channel(1).consume("jobs");
    let arguments = long(&text_entry("x-secret", SECRET));
    script.call(
        50,
        20,
        &[
            &[0, 0],
            &short("jobs"),
            &short("x"),
            &short("key"),
            &[0],
            &arguments,
        ],
    );
    let list = [
        short("Cookie"),
        vec![b'A'],
        long(&[&b"S"[..], &long(SECRET.as_bytes())].concat()),
    ]
    .concat();
    let nested = [short("http"), vec![b'F'], long(&list)].concat();
    let headers = [
        text_entry("tenant", "acme"),
        text_entry("Authorization", SECRET),
        nested,
    ]
    .concat();
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    for tag in 1..=2 {
        script
            .publish_with("jobs", properties, BODY.as_bytes())
            .deliver_with("jobs", tag, properties, BODY)
            .ack(tag);
        script.client(&method(
            0,
            10,
            70,
            &[&long(SECRET.as_bytes()), &short("renewal")],
        ));
        script.broker(&method(0, 10, 71, &[]));
    }
    script.close();
    script.capture
}

/// The client writes a message's properties into its body, in blocks that can cut one in two.
pub fn rabbitmq_jms() -> Capture {
    let utf = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let property = |name, text: &str| [utf(name), vec![8], utf(text)].concat();
    let data = [
        utf("com.rabbitmq.jms.client.message.RMQTextMessage"),
        utf("id"),
        vec![0, 0, 0, 0, 0, 0, 0, 3],
        property("padding", &"p".repeat(920)),
        property("Authorization", SECRET),
        property("tenant", "acme"),
        [vec![0], long(BODY.as_bytes())].concat(),
    ]
    .concat();
    let blocks = data
        .chunks(1024)
        .flat_map(|block| [&[0x7a][..], &long(block)].concat());
    let body = Vec::from_iter([0xac, 0xed, 0, 5].into_iter().chain(blocks));
    let headers = text_entry("JMSDeliveryMode", "PERSISTENT");
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    let mut script = Script::open(60);
    for frame_size in [body.len(), 1020, 30] {
        script
            .client(&amqp091::publish_method(1, "jobs"))
            .client(&amqp091::header(1, body.len() as u64, properties));
        script.client(&Vec::from_iter(
            body.chunks(frame_size)
                .flat_map(|part| amqp091::frame(3, 1, part)),
        ));
    }
    script.capture
}

pub fn amqp10() -> Capture {
    const APPLICATION_PROPERTIES: u8 = 0x74;
    let headers =
        |entries: &[(&str, Vec<u8>)]| described(APPLICATION_PROPERTIES, amqp10::map(entries));
    let value = |value| described(amqp10::VALUE, value);
    let to = |address, subject| {
        composite(
            amqp10::PROPERTIES,
            &[string("id"), null(), string(address), string(subject)],
        )
    };
    let with_token = [
        to("jobs", "job"),
        headers(&[
            ("tenant", string("acme")),
            ("security_token", string(SECRET)),
        ]),
    ]
    .concat();
    let data = [
        with_token.clone(),
        described(amqp10::DATA, amqp10::binary(BODY.as_bytes())),
    ]
    .concat();
    let messages = [
        (
            0,
            [
                to("$cbs", ""),
                headers(&[("operation", string("put-token"))]),
                value(string(SECRET)),
            ]
            .concat(),
        ),
        (
            1,
            [
                to("/auth/tokens", "PUT"),
                value(amqp10::binary(SECRET.as_bytes())),
            ]
            .concat(),
        ),
        (2, data.clone()),
        (
            2,
            [
                with_token.clone(),
                value(amqp10::map(&[(
                    BODY,
                    amqp10::list(&[string(BODY), uint(7)]),
                )])),
            ]
            .concat(),
        ),
        (
            2,
            [
                with_token,
                described(amqp10::SEQUENCE, amqp10::list(&[string(BODY)])),
            ]
            .concat(),
        ),
    ];
    let mut talk = Talk::connect();
    let response = amqp10::binary(format!("\0app\0{SECRET}").as_bytes());
    talk.send(
        Side::Client,
        &[
            amqp10::SASL_HEADER,
            &amqp10::sasl(0x41, &[symbol("PLAIN"), response]),
        ]
        .concat(),
    );
    talk.send(
        Side::Broker,
        &[amqp10::SASL_HEADER, &amqp10::sasl(0x44, &[vec![0x50, 0]])].concat(),
    );
    let open = [
        vec![null(); 7],
        vec![amqp10::map(&[("password", string(SECRET))])],
    ]
    .concat();
    talk.open(&open, &[])
        .begin()
        .publisher(0, "$cbs")
        .publisher(1, "/management")
        .publisher(2, "jobs");
    let mut ids = 0..;
    for ((handle, payload), size) in messages
        .iter()
        .flat_map(|message| [(message, usize::MAX), (message, 23)])
    {
        let (id, parts) = (ids.next().unwrap(), Vec::from_iter(payload.chunks(size)));
        let (last, earlier) = parts.split_last().unwrap();
        earlier
            .iter()
            .for_each(|part| _ = talk.part(Side::Client, *handle, id, part));
        talk.transfer(Side::Client, *handle, id, last)
            .settle(Side::Broker, id, amqp10::ACCEPTED);
    }
    let id = ids.next().unwrap();
    let batch = composite(
        amqp10::TRANSFER,
        &[
            uint(2),
            uint(id),
            amqp10::binary(b"t"),
            uint(0x8001_3700),
            amqp10::flag(true),
        ],
    );
    let inner = described(amqp10::DATA, amqp10::binary(&data));
    talk.frame(Side::Client, &[batch, inner.clone(), inner].concat())
        .close();
    talk.capture
}

pub fn openwire(format: openwire::Format) -> Capture {
    use std::io::Write;
    let mut talk = openwire::Talk::open(format);
    talk.client(3, true, |it| {
        it.cached(&openwire::Id::Connection)
            .string("billing")
            .string(SECRET)
            .string("app")
            .none(7)
    });
    talk.respond();
    talk.subscribe(1, &openwire::queue("orders"), 10, false);
    let token = [&[9, 0, SECRET.len() as u8], SECRET.as_bytes()].concat();
    let properties = openwire::map(&[("tenant", b"\x09\0\x04acme"), ("access_token", &token)]);
    let plain = openwire::Message {
        properties,
        ..openwire::text_message(1, BODY)
    };
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(plain.content.as_ref().unwrap()).unwrap();
    let compressed = openwire::Message {
        sequence: 2,
        compressed: true,
        content: encoder.finish().ok(),
        ..plain.clone()
    };
    // Java writes a NUL in two bytes, so this body is shorter than its content.
    let with_nul = openwire::Message {
        sequence: 3,
        content: Some(long(&[BODY.as_bytes(), b"\xc0\x80"].concat())),
        ..plain.clone()
    };
    for message in [plain, compressed, with_nul] {
        talk.publish(&message, false);
        talk.dispatch(1, &message);
        talk.ack(1, 2, [message.sequence; 2], &openwire::Id::Null);
    }
    talk.close();
    talk.capture
}

pub fn other_protocols() -> Capture {
    let mut capture = Capture::default();
    for (port, request) in [
        (
            15672,
            format!("GET /api/queues HTTP/1.1\r\nAuthorization: {SECRET}\r\n\r\n{BODY}"),
        ),
        (
            61613,
            format!("CONNECT\nlogin:app\npasscode:{SECRET}\n\n\0"),
        ),
        (
            1883,
            format!("\x10\x40\0\x04MQTT\x04\x42\0\x3c\0\0\0\x28{SECRET}"),
        ),
        (5673, format!("AMQP\x01\x01\0\x0a{SECRET}")),
        (5672, SECRET.into()),
        (443, format!("\x17\x03\x03\0\x09encrypted{SECRET}")),
    ] {
        let conn = capture.connect(port);
        capture.send(conn, Side::Client, request.as_bytes());
        capture.segment(conn, Side::Broker, Flag::Reset, SECRET.as_bytes());
    }
    capture
}
