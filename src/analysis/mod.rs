//! Turns the decoders' facts into records.

use crate::model::*;

#[derive(Clone, Default)]
pub struct Settings {
    /// The timeout of connections whose negotiation was not captured.
    pub heartbeat: Option<Span>,
    /// Announce findings and silences as soon as they hold.
    pub announce: bool,
}

pub struct Analysis<'a> {
    sink: &'a mut dyn Sink,
    connections: Vec<Connection>,
    summary: Summary,
}

impl<'a> Analysis<'a> {
    pub fn new(_: Settings, sink: &'a mut dyn Sink) -> Self {
        Analysis { sink, connections: Vec::new(), summary: Summary::default() }
    }
    pub fn sink(&mut self) -> &mut dyn Sink {
        self.sink
    }
    pub fn tick(&mut self, _: Stamp) {}
    pub fn input_ends(&mut self, _: Stamp) {}
    pub fn finish(mut self, capture: Census) -> Summary {
        self.summary.capture = capture;
        self.sink.record(&Record::Summary(&self.summary));
        self.summary
    }
}

impl Observer for Analysis<'_> {
    fn open(&mut self, opening: Opening) -> Handle {
        self.summary.connections += 1;
        self.connections.push(Connection::new(self.summary.connections, opening));
        Handle(self.connections.len() - 1)
    }
    fn observe(&mut self, handle: Handle, from: Side, stamp: Stamp, event: Event<'_>) {
        let connection = &self.connections[handle.0];
        let origin = |channel| Origin { connection, from, channel, stamp };
        match event {
            Event::Frame(frame) => self.sink.record(&Record::Frame(origin(frame.channel), frame)),
            Event::Command(it) => {
                self.sink.record(&Record::Command(origin(it.channel), it, &CommandNotes::default()))
            }
            Event::Message(it) => {
                self.summary.totals.count(it.kind, it.body.size);
                let id = MessageId(self.summary.totals.messages());
                let notes = MessageNotes {
                    id,
                    protocol: connection.opening.protocol,
                    queue: it.queue,
                    published: None,
                    acks: Acks::Unknown,
                    window: None,
                };
                self.sink.record(&Record::Message(Some(origin(it.channel)), it, &notes));
            }
            Event::Fault(fault) => eprintln!("{fault:?}"),
            _ => {}
        }
    }
    fn close(&mut self, handle: Handle) {
        self.sink.record(&Record::Connection(&self.connections[handle.0]));
    }
    fn fault(&mut self, _: Option<Stamp>, fault: Fault) {
        eprintln!("{fault:?}");
    }
    fn stored(&mut self, protocol: Protocol, it: &Message<'_>) {
        self.summary.totals.count(it.kind, it.body.size);
        let id = MessageId(self.summary.totals.messages());
        let notes = MessageNotes {
            id,
            protocol,
            queue: it.queue,
            published: None,
            acks: Acks::Unknown,
            window: None,
        };
        self.sink.record(&Record::Message(None, it, &notes));
    }
}
