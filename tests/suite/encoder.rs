//! What amq-protocol, an independent implementation, encodes, we decode.

use std::ops::ControlFlow;

use crate::support::amqp091::Script;
use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::{AMQPClass, basic};
use amq_protocol::types::{AMQPValue, FieldTable};
use base64::prelude::*;
use proptest::prelude::*;
use serde_json::{Value, json};

/// A field value, and the JSON that it must give.
fn field() -> impl Strategy<Value = (AMQPValue, Value)> {
    fn plain<T: Arbitrary + Copy + Into<Value>>(
        wrap: fn(T) -> AMQPValue,
    ) -> impl Strategy<Value = (AMQPValue, Value)> {
        any::<T>().prop_map(move |it| (wrap(it), it.into()))
    }
    let leaf = prop_oneof![
        plain(AMQPValue::Boolean),
        plain(AMQPValue::ShortShortInt),
        plain(AMQPValue::ShortShortUInt),
        plain(AMQPValue::ShortInt),
        plain(AMQPValue::ShortUInt),
        plain(AMQPValue::LongInt),
        plain(AMQPValue::LongUInt),
        plain(AMQPValue::LongLongInt),
        plain(AMQPValue::Timestamp),
        any::<i16>().prop_map(|it| (
            AMQPValue::Float(f32::from(it) / 2.0),
            json!(f64::from(it) / 2.0)
        )),
        any::<i32>().prop_map(|it| (
            AMQPValue::Double(f64::from(it) / 8.0),
            json!(f64::from(it) / 8.0)
        )),
        "(?s).{0,20}".prop_map(|it| (AMQPValue::LongString(it.as_str().into()), json!(it))),
        any::<Vec<u8>>().prop_map(|it| (
            AMQPValue::ByteArray(it[..].into()),
            json!({"base64": BASE64_STANDARD.encode(it)})
        )),
        Just((AMQPValue::Void, Value::Null)),
    ];
    leaf.prop_recursive(4, 24, 5, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..5).prop_map(|items| {
            let (values, expected): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            (AMQPValue::FieldArray(values.into()), json!(expected))
        });
        prop_oneof![
            array,
            table(inner).prop_map(|(table, expected)| (AMQPValue::FieldTable(table), expected))
        ]
    })
}

fn table(
    fields: impl Strategy<Value = (AMQPValue, Value)>,
) -> impl Strategy<Value = (FieldTable, Value)> {
    prop::collection::btree_map("[^\0]{0,10}", fields, 0..5).prop_map(|entries| {
        let (mut table, mut expected) = (FieldTable::default(), json!({}));
        for (name, (value, json)) in entries {
            table.insert(name.as_str().into(), value);
            expected[name] = json;
        }
        (table, expected)
    })
}

proptest! {
    #![proptest_config(crate::support::seeded(200))]

    #[test]
    fn a_delivery_comes_out_as_it_went_in(
        channel in 1u16.., delivery_tag: u64, redelivered: bool, names in prop::array::uniform3("[^\0]{0,30}"),
        (headers, expected) in table(field()), priority: u8, timestamp: u64, body in ".{0,200}", frame_size in 1..300usize,
    ) {
        let [consumer_tag, exchange, routing_key] = names.each_ref().map(|name| name.as_str().into());
        let deliver = basic::Deliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key };
        let properties = basic::AMQPProperties::default().with_headers(headers).with_priority(priority).with_timestamp(timestamp);
        let properties = properties.with_cluster_id(names[0].as_str().into());
        let mut frames = vec![
            AMQPFrame::Method(channel, AMQPClass::Basic(basic::AMQPMethod::Deliver(deliver))),
            AMQPFrame::Header(channel, AMQPContentHeader { class_id: 60, body_size: body.len() as u64, properties }),
        ];
        frames.extend(body.as_bytes().chunks(frame_size).map(|chunk| AMQPFrame::Body(channel, chunk.into())));

        let mut script = Script::open(60);
        for frame in &frames {
            script.broker(&gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().write);
        }
        let mut message = Value::Null;
        amqp_inspect::inspect(&script.capture.pcap()[..], |record| {
            message = serde_json::from_str(&record.to_json()).unwrap();
            if record.kind() == "message" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        prop_assert_eq!((&message["channel"], &message["consumer_tag"], &message["body"]["text"]), (&json!(channel), &json!(names[0]), &json!(body)));
        let envelope = json!({"exchange": names[1], "routing_key": names[2], "delivery_tag": delivery_tag, "redelivered": redelivered});
        prop_assert_eq!(&message["envelope"], &envelope);
        prop_assert_eq!(&message["properties"], &json!({"headers": expected, "priority": priority, "timestamp": timestamp, "cluster_id": names[0]}));
    }
}
