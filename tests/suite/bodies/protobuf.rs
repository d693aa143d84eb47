//! Protocol Buffers, with and without `--proto`.

use super::*;

const SOURCE: &str = "tests/data/bodies/protos/shop/order.proto";
const DESCRIPTOR_SET: &str = "tests/data/bodies/shop.desc";
const PROTOBUF: &str = "application/x-protobuf";
const AS_ORDER: [&str; 4] = ["--proto", SOURCE, "--proto-type", "Order"];

fn typed_order() -> Value {
    json!({
        "order_id": "A-1001", "total": {"cents": -29950, "currency": "EUR"}, "sizes": [1, -2, 300],
        "fees": {"post": {"cents": 490, "currency": ""}}, "state": "PAID", "weight": 2.5,
        "signature": {"base64": "//4="}, "placed": "2024-03-15T12:30:05.25Z", "gift": false,
        "extra": {"type_url": "type.googleapis.com/shop.Money", "value": {"cents": 1, "currency": ""}},
    })
}

/// Whether each of the four samples is read by the schema. The first two name their type.
fn are_typed(flags: &[&str]) -> Vec<bool> {
    let messages = samples("protobuf", flags);
    messages
        .iter()
        .map(|it| it["body"]["value"] == typed_order())
        .collect()
}

fn refusal(flags: &[&str]) -> String {
    let failed = amqp_inspect().arg(SAMPLES).args(flags).assert().code(2);
    String::from_utf8_lossy(&failed.get_output().stderr).into()
}

/// Writes a file in a new folder, and returns the folder with the file's path.
fn saved(name: &str, bytes: &[u8]) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    (folder, path.to_str().unwrap().into())
}

#[test]
fn without_a_schema_fields_have_their_numbers() {
    for message in samples("protobuf", &[]) {
        let value = &message["body"]["value"];
        assert_eq!(value["1"], "A-1001");
        assert_eq!(value["4"], json!({"1": "post", "2": {"1": 980}}));
        assert_eq!(value["6"]["double"], 2.5);
    }
    let repeated_and_group = b"\x08\x01\x08\x02\x13\x08\x03\x14";
    assert_eq!(
        body(PROTOBUF, "", repeated_and_group)["value"],
        json!({"1": [1, 2], "2": {"1": 3}})
    );
}

#[test]
fn the_type_comes_from_the_message_or_else_from_the_flag() {
    for schema in [SOURCE, DESCRIPTOR_SET] {
        assert_eq!(are_typed(&["--proto", schema]), [true, true, false, false]);
    }
    assert_eq!(are_typed(&AS_ORDER), [true; 4]);
    let as_money = ["--proto", SOURCE, "--proto-type", "shop.Money"];
    assert_eq!(are_typed(&as_money), [true, true, false, false]);
}

#[test]
fn a_schema_leaves_other_bodies_alone() {
    let bodies = [
        ("", "", &b"hi"[..]),
        ("", "", ORDER),
        ("", "", b"\x89PNG\r\n\x1a\n\0\0"),
        ("", "", b"\x78\x07"),
        ("", "", b"\x08\x01"),
        ("image/png", "", b"\x28\x01"),
    ];
    assert_eq!(decoded(&bodies, &AS_ORDER), decoded(&bodies, &[]));
}

#[test]
fn the_flag_is_not_for_a_message_that_names_another_type() {
    let data = |name: &str| {
        let mut event = event_with(b"\x0a\x03bob");
        event["type"] = name.into();
        event["datacontenttype"] = PROTOBUF.into();
        decoded(&[("", "", event.to_string().as_bytes())], &AS_ORDER)[0]["value"]["data"].take()
    };
    assert_eq!(data("billing.Invoice"), json!({"1": "bob"}));
    assert_eq!(data("order.paid")["order_id"], "bob");
}

#[test]
fn a_body_that_does_not_fit_its_type_says_so() {
    let bodies = [
        (PROTOBUF, "", &b"\x08\x01"[..]),
        ("application/protobuf; proto=shop.Refund", "", b"\x08\x01"),
        (PROTOBUF, "", b"\x78\x07"),
    ];
    let results = decoded(&bodies, &AS_ORDER);
    assert_eq!(
        results[0]["decode_error"],
        "not valid protobuf of type shop.Order: at byte 0, expected a field of the type that the schema gives it"
    );
    assert_eq!(
        results[1]["decode_error"],
        r#"no file of --proto defines the type "shop.Refund""#
    );
    assert_eq!(results[2]["value"]["15"], 7);
}

#[test]
fn a_schema_is_read_as_editors_save_it() {
    let source = format!("\u{feff}{}", fs::read_to_string(SOURCE).unwrap()).replace('\n', "\r\n");
    let utf16 = source.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [source.clone().into_bytes(), utf16] {
        let (_folder, path) = saved("order.proto", &bytes);
        assert!(
            refusal(&["--proto", &path])
                .contains("import 'shop/money.proto' not found. Add --proto FOLDER")
        );
        assert!(are_typed(&["--proto", &path, "--proto", "tests/data/bodies/protos"])[0]);
    }
    let imported = "tests/data/bodies/protos/shop/money.proto";
    assert!(are_typed(&["--proto", imported, "--proto", SOURCE])[0]);
}

#[test]
fn an_edition_is_read_from_a_descriptor_set() {
    // This is `edition = "2023"; message M { string id = 1; }` in the file `a`.
    let set = b"\x0a\x1f\x0a\x01a\x22\x0d\x0a\x01M\x12\x08\x0a\x02id\x18\x01\x28\x09\x62\x08editions\x70\xe8\x07";
    let (_folder, path) = saved("a.desc", set);
    let flags = ["--proto", &path, "--proto-type", "M"];
    assert_eq!(
        decoded(&[(PROTOBUF, "", b"\x0a\x01x")], &flags)[0]["value"],
        json!({"id": "x"})
    );

    let (_folder, path) = saved("a.proto", br#"edition = "2023";"#);
    assert!(refusal(&["--proto", &path]).contains("as a descriptor set"));
}

#[test]
fn a_bad_schema_is_refused_with_its_cause() {
    let (_folder, path) = saved("a.proto", b"syntax = 'proto3';\nmessage A { B b = 1; }");
    assert!(refusal(&["--proto", &path]).contains("a.proto:2:13: name 'B' is not defined"));
    assert!(refusal(&["--proto", SAMPLES]).contains("neither a .proto file nor a descriptor set"));
    assert!(
        refusal(&["--proto", "missing.proto"]).contains("cannot read the schema missing.proto")
    );
    assert!(
        refusal(&["--proto", SOURCE, "--proto-type", "shop.Ordr"])
            .contains("has shop.Order, shop.Money")
    );
    assert!(refusal(&["--proto-type", "Order"]).contains("--proto <FILE>"));
}

#[test]
fn a_message_is_held_to_the_limits() {
    // Field 12 of an order is another order.
    let deep = (0..60).fold(b"\x28\x01".to_vec(), |inner, _| {
        let length = [inner.len() as u8 | 0x80, (inner.len() >> 7) as u8];
        [&b"\x62"[..], &length, &inner].concat()
    });
    let many = gzip(&b"\x28\x01".repeat(1_000_001));
    let open_groups = gzip(&b"\x7b".repeat(2_000_000));
    for flags in [&[][..], &AS_ORDER] {
        let results = decoded(
            &[
                (PROTOBUF, "", &deep),
                (PROTOBUF, "", &many),
                (PROTOBUF, "", &open_groups),
            ],
            flags,
        );
        let errors: Vec<_> = results.iter().map(|it| &it["decode_error"]).collect();
        assert_eq!(errors, [TOO_DEEP, TOO_MANY, TOO_MANY]);
    }
    let packed = gzip(&[&b"\x1a\x80\x80\x80\x01"[..], &[1; 1 << 21]].concat());
    assert_eq!(
        decoded(&[(PROTOBUF, "", &packed)], &AS_ORDER)[0]["decode_error"],
        TOO_MANY
    );
}

#[test]
fn a_damaged_message_gives_an_error() {
    assert_damage_is_survived("protobuf-parameter", &[]);
    assert_damage_is_survived("protobuf-parameter", &AS_ORDER);
}
