//! Checks reassembly against a plain model.

use proptest::prelude::*;

use super::*;
use crate::net::segment::Endpoint;

fn header_with(seq: Seq) -> Header {
    let anywhere = Endpoint::new([0; 4].into(), 0);
    Header {
        stamp: Stamp::default(),
        source: anywhere,
        destination: anywhere,
        flow_hash: 0,
        seq,
        ack: None,
        control: Control::None,
        window: 1,
        cut: 0,
        ts_val: None,
        interface: 0,
        is_copy: false,
        is_translated: false,
        is_made_up: false,
    }
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    /// The model copies each segment into an array. Whatever stays `None` is a gap.
    #[test]
    fn agrees_with_a_plain_model(
        origin in prop_oneof![any::<u32>(), u32::MAX - 300..],
        segments in prop::collection::vec((0..300usize, 1..60usize), 0..40),
    ) {
        let sent: Vec<u8> = (0..360).map(|offset| (offset % 251) as u8).collect();
        let mut model = Vec::new();
        let mut received = Vec::new();
        let mut on_event = |_, event: StreamEvent<'_>| match event {
            StreamEvent::Bytes(bytes) => received.extend(bytes.iter().copied().map(Some)),
            StreamEvent::Gap(gap) => received.extend((0..gap.bytes).map(|_| None)),
            _ => {}
        };

        let mut stream = Stream::new(Seq(origin), Start::Seen, &Budget::default());
        for (start, length) in segments {
            let end = start + length;
            model.resize(model.len().max(end), None);
            for offset in start..end {
                model[offset] = Some(sent[offset]);
            }
            let header = header_with(Seq(origin).plus(start as u64));
            let segment = Segment { header, payload: &sent[start..end] };
            prop_assert_eq!(stream.receive(&segment, &mut on_event), Ok(()));
        }
        stream.finish(Stamp::default(), &mut on_event);

        prop_assert_eq!(received, model);
        prop_assert_eq!(stream.memory.size(), 0);
    }
}
