//! STOMP's frames: their parts, their recognition, their masks, and recovery from loss and faults.

use serde_json::{Value, json};

use crate::support::stomp::{ACTIVEMQ, PASSCODE, RABBITMQ, Talk, frame, sized};
use crate::support::wire::Side::{Broker, Client};
use crate::support::{self, of_type};

const DECOY: &[u8] = b"\0SEND\ndestination:/queue/decoy\n\n\0\n";

#[test]
fn the_sample_is_healthy_and_each_delivery_finds_its_send() {
    let records = support::json(&["captures/stomp.pcap", "--fail-on", "warning"]);
    let messages = of_type(&records, "message").into_iter();
    let published_as: Value = messages
        .filter(|message| message["kind"] == "deliver")
        .map(|delivery| delivery["published_as"].clone())
        .collect();
    assert_eq!(published_as, json!([1, 2, 3, 4, 5, 6, 7, 8, 6]));
}

#[test]
fn escapes_are_undone_from_1_1_on_but_never_in_the_login() {
    for (version, name, value) in [("1.0", r"a\cb", r"x\ny\\\t"), ("1.1", "a:b", "x\ny\\\\t")] {
        let mut talk = Talk::connected();
        talk.client(&format!(
            r"CONNECT|accept-version:{version}|login:corp\nina"
        ))
        .broker(&format!("CONNECTED|version:{version}"))
        .send(r"/queue/a|a\cb:x\ny\\\t", "");
        assert_eq!(
            talk.column("message", "/properties/headers"),
            json!([{name: value}])
        );
        assert_eq!(talk.column("connection", "/user"), json!([r"corp\nina"]));
    }
}

#[test]
fn the_first_of_repeated_headers_counts_and_the_others_are_listed() {
    let mut talk = Talk::open(RABBITMQ);
    talk.send(
        "/queue/a|destination:/queue/b|hop:2|hop:1|token:x|token:y",
        "",
    );
    assert_eq!(
        talk.column("message", "/envelope/address"),
        json!(["/queue/a"])
    );
    let properties = json!({
        "headers": {"hop": "2", "token": "********"},
        "repeated_headers": [{"destination": "/queue/b"}, {"hop": "1"}, {"token": "********"}],
    });
    assert_eq!(talk.column("message", "/properties"), json!([properties]));
}

#[test]
fn frames_read_the_same_in_segments_of_any_size() {
    let stream = [
        &b"STOMP\r\naccept-version:1.2\r\n\r\n\0"[..],
        &sized("SEND|destination:/queue/a", DECOY),
        b"SEND\r\ndestination:/queue/b\r\ncontent-length: 2\r\n\r\nhi\0\r\n",
        &frame("SEND|destination:/queue/c", "no\n\nlength"),
        &frame("SEND|destination:/queue/d", ""),
    ]
    .concat();
    for size in [1, 2, 7, stream.len()] {
        let mut talk = Talk::connected();
        for piece in stream.chunks(size) {
            talk.bytes(Client, piece);
        }
        let addresses = json!(["/queue/a", "/queue/b", "/queue/c", "/queue/d"]);
        assert_eq!(talk.column("message", "/envelope/address"), addresses);
        assert_eq!(
            talk.column("message", "/body/size"),
            json!([DECOY.len(), 2, 10, 0])
        );
        assert!(talk.problems().is_empty(), "{size}");
    }
}

#[test]
fn the_line_end_behind_a_frame_is_no_heartbeat() {
    let mut talk = Talk::open(RABBITMQ);
    let head = "MESSAGE|subscription:0|message-id:1|destination:/queue/a";
    talk.bytes(Broker, [&sized(head, [7; 100_000])[..], b"\n"].concat())
        .bytes(Broker, "\n")
        .bytes(Client, "\n")
        .bytes(Client, "\r\n");
    assert_eq!(
        talk.column("connection", "/from_server/heartbeats"),
        json!([1])
    );
    assert_eq!(
        talk.column("connection", "/from_client/heartbeats"),
        json!([2])
    );
}

#[test]
fn only_rabbitmq_takes_the_host_for_a_virtual_host() {
    assert_eq!(
        Talk::open(RABBITMQ).column("connection", "/vhost"),
        json!(["/"])
    );
    assert_eq!(
        Talk::open(ACTIVEMQ).column("connection", "/vhost"),
        json!([null])
    );
}

#[test]
fn a_late_start_is_recognised_on_any_port() {
    let mut publisher = Talk::joined(9000);
    publisher
        .bytes(Client, b"end of a body\0")
        .send("/queue/a", "1")
        .send("/queue/a", "2");
    assert_eq!(publisher.column("message", "/body/text"), json!(["1", "2"]));

    let mut consumer = Talk::joined(9000);
    consumer
        .bytes(Broker, "\n")
        .bytes(Client, "\n")
        .deliver("0", 1, "/topic/a", "1");
    assert_eq!(consumer.column("message", "/kind"), json!(["deliver"]));
    assert_eq!(consumer.column("connection", "/mid_stream"), json!([true]));
    assert_eq!(
        consumer.column("connection", "/from_client/heartbeats"),
        json!([1])
    );
}

#[test]
fn line_ends_alone_are_an_idle_connection_only_on_a_brokers_port() {
    for (port, timeouts) in [(61613, json!([20])), (9000, json!([]))] {
        let mut talk = Talk::joined(port);
        for _ in 0..4 {
            talk.wait(10.0).bytes(Broker, "\n").bytes(Client, "\n");
        }
        assert_eq!(talk.column("connection", "/heartbeat"), timeouts);
        assert!(talk.problems().is_empty());
    }
}

#[test]
fn traffic_that_only_quotes_frames_is_no_connection() {
    let send = frame("SEND|destination:/queue/a", "hello");
    let quotes: [(&[u8], &[u8]); 3] = [
        (b"POST /log HTTP/1.1\r\nContent-Length: 33\r\n\r\n", b""),
        (b"12:00:01 DEBUG sent\n", b"\n"),
        (b"\0\0\0\x30\0\0\0\x07\0\0\0\0", b"\0\0\0\x01"),
    ];
    for (before, after) in quotes {
        let mut talk = Talk::joined(9000);
        for _ in 0..5 {
            talk.bytes(Client, [before, &send, after].concat())
                .bytes(Broker, "\n");
        }
        assert_eq!(talk.column("connection", "/protocol"), json!([]));
    }
}

#[test]
fn a_hole_in_a_body_costs_no_other_message() {
    let mut talk = Talk::open(RABBITMQ);
    let with_length = sized("SEND|destination:/queue/a", DECOY.repeat(10));
    let without = frame("SEND|destination:/queue/b", [b'x'; 300]);
    for bytes in [with_length, without] {
        talk.bytes(Client, &bytes[..100])
            .lose(Client, &bytes[100..150])
            .bytes(Client, &bytes[150..])
            .send("/queue/next", "ok");
    }
    let addresses = json!(["/queue/a", "/queue/next", "/queue/next"]);
    assert_eq!(talk.column("message", "/envelope/address"), addresses);
    assert_eq!(
        talk.column("message", "/body/missing"),
        json!([50, null, null])
    );
    assert_eq!(talk.column("command", "/args/destination")[4], "/queue/b");
    assert_eq!(talk.problems(), ["capture-gap"]);
}

#[test]
fn a_bad_frame_is_named_and_the_next_is_read() {
    let long_header = format!("SEND|destination:/queue/a|x:{}", "y".repeat(1 << 20));
    for (bad, code, words) in [
        (
            frame("SEND|destination:/queue/a|content-length:3", "Zoë"),
            "malformed",
            "content-length",
        ),
        (
            frame("SEND|destination:/queue/a|content-length:x", ""),
            "malformed",
            "a number",
        ),
        (
            frame("SEND|destination:/queue/a|stray", ""),
            "malformed",
            "a colon",
        ),
        (
            b"SEND\ndestination:/queue/a\n\0".to_vec(),
            "malformed",
            "a blank line",
        ),
        (
            frame("PUBLISH|destination:/queue/a", ""),
            "malformed",
            "a command",
        ),
        (frame("RECEIPT|receipt-id:1", ""), "malformed", "a command"),
        (
            frame("SEND|content-length:999999999999", ""),
            "limit-reached",
            "in one frame",
        ),
        (
            frame(&long_header, ""),
            "limit-reached",
            "headers of one STOMP frame",
        ),
    ] {
        let mut talk = Talk::open(RABBITMQ);
        talk.bytes(Client, bad).send("/queue/next", "ok");
        let records = talk.records();
        let findings = of_type(&records, "finding");
        let finding = findings
            .iter()
            .find(|finding| finding["code"] == code)
            .expect(words);
        assert!(
            finding["summary"].as_str().unwrap().contains(words),
            "{finding}"
        );
        assert_eq!(
            of_type(&records, "message").pop().unwrap()["body"]["text"],
            "ok"
        );
    }
}

#[test]
fn too_many_awaited_receipts_are_a_limit_and_no_fault_of_the_broker() {
    let mut talk = Talk::open(RABBITMQ);
    let begins =
        (0..=65_536).flat_map(|id| frame(&format!("BEGIN|transaction:t|receipt:{id}"), ""));
    talk.bytes(Client, begins.collect::<Vec<_>>())
        .wait(60.0)
        .bytes(Broker, "\n");
    let file = talk.capture.file();
    let findings = support::text(&[
        file.path().to_str().unwrap(),
        "--json",
        "--show",
        "findings",
    ]);
    assert!(findings.contains("65,536 STOMP receipts") && !findings.contains("request-unanswered"));
}

/// Returns the bytes of the saved capture, its records, and all that is printed about the original.
fn outputs(talk: &Talk, flags: &[&str]) -> (String, Vec<Value>, String) {
    let (file, folder) = (talk.capture.file(), tempfile::tempdir().unwrap());
    let saved = folder.path().join("saved.pcapng");
    let (path, saved) = (file.path().to_str().unwrap(), saved.to_str().unwrap());
    let run = |more: &[&str]| support::text(&[&[path], flags, more].concat());
    let printed = [
        run(&["-w", saved]),
        run(&["--show", "all", "--full"]),
        run(&["--show", "all", "--full", "--json"]),
    ];
    let bytes = String::from_utf8_lossy(&std::fs::read(saved).unwrap()).into_owned();
    (
        bytes,
        support::json(&[saved, "--show", "all"]),
        printed.concat(),
    )
}

#[test]
fn credentials_are_masked_wherever_they_stand() {
    let login = format!("CONNECT\naccept-version:1.2\npasscode:{PASSCODE}");
    let mut whole = Talk::connected();
    whole
        .log_in(
            &format!("Authorization:Bearer {PASSCODE}|passcode:{PASSCODE}"),
            "session:1",
        )
        .client(&format!(
            "SUBSCRIBE|id:0|destination:/topic/a|X-Auth-Token:{PASSCODE}"
        ))
        .send(&format!("/app/a|access_token:{PASSCODE}"), "hello")
        .broker(&format!(
            r"ERROR|message:Failed\c {{Authorization=[Bearer {PASSCODE}]}}"
        ))
        .broker_with("ERROR|message:bad frame", &format!("It was:\n{login}\n\n"));
    let mut talks = vec![whole];
    for broken in [
        login.clone(),
        format!("{login}\0"),
        format!("CONNECT\nlogin:app\n\npasscode:{PASSCODE}\n\n\0"),
        format!("CONNECT\nlogin:app\npasscode {PASSCODE}\n\n\0"),
        format!("SEND\ndestination:a\n\n\0SEND\ncontent-length:9\n\nshort\0{login}\n\n\0"),
    ] {
        let mut talk = Talk::connected();
        talk.bytes(Client, broken).hang_up(Client);
        talks.push(talk);
    }

    for talk in &talks {
        let (saved, records, printed) = outputs(talk, &[]);
        assert!(
            !saved.contains(PASSCODE) && !printed.contains(PASSCODE),
            "{printed}"
        );
        assert_eq!(of_type(&records, "connection")[0]["protocol"], "stomp");
        let methods: Value = of_type(&records, "command")
            .iter()
            .map(|it| it["method"].clone())
            .collect();
        assert_eq!(methods, talk.column("command", "/method"));
    }
    let (saved, _, printed) = outputs(&talks[0], &["--show-secrets"]);
    assert!(saved.contains(PASSCODE) && printed.contains(PASSCODE));
}

#[test]
fn bodies_can_be_left_out_and_keep_their_sizes() {
    let mut talk = Talk::open(ACTIVEMQ);
    talk.send("/queue/a", "private\0text")
        .deliver("0", 1, "/queue/a", "private")
        .broker_with("ERROR|message:bad frame", "SEND\ndestination:a\n\nprivate")
        .bytes(
            Client,
            "SEND\ndestination:/queue/a\n\nprivate and unfinished",
        );
    let (saved, records, printed) = outputs(&talk, &["--no-body"]);
    assert!(!saved.contains("private") && !printed.contains("private"));
    let sizes: Vec<_> = of_type(&records, "message")
        .iter()
        .map(|it| &it["body"]["size"])
        .collect();
    assert_eq!(sizes, [12, 7]);
}

#[test]
fn redaction_takes_the_applications_data_and_keeps_the_journeys() {
    let headers = "/queue/a|correlation-id:private-1|login:private-2|x:private-3|x:private-4";
    let mut talk = Talk::open(RABBITMQ);
    talk.client("SUBSCRIBE|id:0|destination:/queue/a|ack:client|selector:x='private'|user:private")
        .send(&format!("{headers}|message-id:private-5"), "a private body")
        .deliver("0", 1, headers, "a private body")
        .client("ACK|id:a1")
        .bytes(Client, "SEND\ndestination:/queue/a\nx:private");
    let (saved, records, printed) = outputs(&talk, &["--redact"]);
    assert!(
        !saved.contains("private") && !printed.contains("private"),
        "{printed}"
    );
    assert_eq!(of_type(&records, "message")[1]["published_as"], 1);
    assert_eq!(of_type(&records, "settlement")[0]["queue"], "/queue/a");
}

#[test]
fn a_stream_that_ends_inside_a_frame_is_cut_short() {
    for head in [
        "SEND|destination:/queue/a",
        "SEND|destination:/queue/a|content-length:4",
    ] {
        let mut talk = Talk::open(RABBITMQ);
        let bytes = frame(head, "body");
        talk.bytes(Client, &bytes[..bytes.len() - 3])
            .hang_up(Client);
        assert!(
            talk.problems().contains(&"frame-cut-short".into()),
            "{head}"
        );
    }
}

#[test]
fn a_broken_login_is_malformed_and_one_to_another_protocols_port_is_a_mismatch() {
    let mut broken = Talk::connected();
    broken.bytes(Client, "CONNECT\nlogin:app\n\0");
    assert_eq!(broken.problems(), ["malformed"]);

    let mut astray = Talk::connected();
    astray
        .client("CONNECT|login:app")
        .bytes(Broker, b"AMQP\0\0\x09\x01")
        .hang_up(Broker);
    assert_eq!(astray.problems(), ["protocol-mismatch"]);
    let summary = astray.column("finding", "/summary").to_string();
    assert!(
        summary.contains("STOMP") && summary.contains("AMQP 0-9-1"),
        "{summary}"
    );
}
