//! The part of the pipeline that does not depend on packets: stream events go in, and records come
//! out.

use crate::analysis::{self, Analysis};
use crate::limits;
use crate::model::{CaptureCounts, ClearanceLog, Detail, Disclosure, Sink, Summary};
use crate::protocol::Context;
use crate::stream::Sessions;
use crate::util::budget::Budget;

/// The decoders and the analysis together. Any source of byte streams can drive the engine, through
/// the [`Listener`](crate::model::Listener) trait.
pub type Engine<'a> = Sessions<Analysis<'a>>;

/// What the flags tell the decoders and the analysis.
#[derive(Clone, Default)]
pub struct Settings {
    /// The broker's ports. If there are none, each protocol's defaults count.
    pub ports: Vec<u16>,
    pub disclosure: Disclosure,
    pub detail: Detail,
    /// Set if packets are being saved. The engine notes in it which of their bytes are safe to
    /// save.
    pub clearances: Option<ClearanceLog>,
    pub analysis: analysis::Settings,
}

impl Settings {
    /// Adds what is needed to save packets.
    pub fn saving(self) -> Settings {
        Settings {
            clearances: Some(ClearanceLog::default()),
            detail: self.detail.max(Detail::Bytes),
            ..self
        }
    }
}

impl<'a> Engine<'a> {
    /// Makes an engine. `buffers` is the memory for unfinished frames, which the engine may share
    /// with its source.
    pub fn start(settings: Settings, buffers: Budget, sink: &'a mut dyn Sink) -> Self {
        let context = Context {
            bytes: buffers,
            channels: Budget::new(&limits::CHANNELS),
            disclosure: settings.disclosure,
            detail: settings.detail,
            credentials: &[],
            error_texts: |_, _| &[],
            log: None,
        };
        let analysis = Analysis::new(settings.analysis, sink);
        Sessions::new(analysis, context, settings.ports, settings.clearances)
    }

    pub fn analysis(&mut self) -> &mut Analysis<'a> {
        &mut self.observer
    }

    /// Writes the last findings and the summary. Call it once every connection has ended.
    pub fn conclude(mut self, mut counts: CaptureCounts) -> Summary {
        counts.other.append(&mut self.other);
        self.observer.finish(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::{
        Bodies, Ends, Listener, Record, Roles, Side, Sides, Signal, Stamp, StreamEvent, Value,
    };
    use crate::schema::Described;

    impl Sink for Vec<serde_json::Value> {
        fn record(&mut self, record: &Record<'_>) {
            let line = crate::json::to_string(Value::Map(&Described(*record, Bodies::Shown)));
            self.push(serde_json::from_str(&line).unwrap());
        }
    }

    /// Gives the engine one connection from a source that does not see TCP, and returns the
    /// records.
    fn records_of(
        settings: Settings,
        from: Side,
        events: &[StreamEvent<'_>],
    ) -> Vec<serde_json::Value> {
        let mut records = Vec::new();
        let mut engine = Engine::start(settings, Budget::default(), &mut records);
        let stamp = Stamp::default();
        let mut conversation = engine.begin(Ends {
            addresses: Sides(["10.0.0.1:40000", "10.0.0.2:5672"].map(|end| end.parse().unwrap())),
            roles: Roles::Handshake,
            started: stamp,
            sees_tcp: false,
        });
        for &event in events {
            if let StreamEvent::Bytes(_) = event {
                engine.on_event(
                    &mut conversation,
                    from,
                    stamp,
                    StreamEvent::Signal(Signal::Data),
                );
            }
            engine.on_event(&mut conversation, from, stamp, event);
        }
        engine.end(conversation);
        engine.conclude(CaptureCounts::default());
        records
    }

    fn first_of<'a>(records: &'a [serde_json::Value], name: &str) -> &'a serde_json::Value {
        records
            .iter()
            .find(|record| record["type"] == name)
            .unwrap()
    }

    #[test]
    fn a_source_without_packets_is_decoded_and_claims_nothing_about_tcp() {
        let channel_open = b"\x01\0\x01\0\0\0\x05\0\x14\0\x0a\0\xce";
        let events = [
            StreamEvent::Start,
            StreamEvent::Bytes(b"PROXY TCP4 192.0.2.7 10.0.0.2 "),
            StreamEvent::Bytes(b"1234 5672\r\nAMQP\0\0\x09\x01"),
            StreamEvent::Bytes(channel_open),
        ];
        let records = records_of(Settings::default(), Side::Client, &events);

        assert_eq!(first_of(&records, "command")["method"], "channel.open");
        let connection = first_of(&records, "connection");
        assert_eq!(connection["client"], "192.0.2.7:1234");
        assert_eq!(connection["from_client"]["missing"], 0);
        assert_eq!(connection["from_client"].get("retransmissions"), None);
    }
}
