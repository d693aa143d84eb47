//! The statistics for each value of one field, which `--group-by` asks for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{io, slice};

use foldhash::HashMap;

use super::latencies::is_first_delivery;
use super::records::{emit, put_waits};
use super::{Distribution, Latency};
use crate::filter::{Cell, CellContent, FieldName, FieldReader, Occurrence};
use crate::limits;
use crate::model::{
    Acks, Bodies, MessageId, MessageNotes, Put, Record, Sink, Stamp, Summary, Urgency, Value,
    Visitor,
};
use crate::views::tally::{Activity, Counts, Name, capped};

/// The activities that each record counts, even where they are zero.
const USUAL_ACTIVITIES: [Activity; 5] = [
    Activity::Published,
    Activity::Delivered,
    Activity::Redelivered,
    Activity::Acked,
    Activity::Rejected,
];

/// The messages and settlements, divided into one share for each value of a field.
pub struct Breakdown {
    pub field: FieldName,
    reader: FieldReader,
    shares: Shares,
    /// The index of the share of each message that may still be settled.
    unsettled: BTreeMap<MessageId, usize>,
    /// How many settlements are in no share, because their messages were forgotten at a limit.
    pub stray_settlements: u64,
    /// Some message or settlement was not selected.
    pub is_narrowed: bool,
}

/// The messages and settlements that have one value.
pub struct Share {
    pub value: SharedValue,
    /// The number of its messages, by which it is ranked.
    pub messages: u64,
    pub counts: Counts,
    /// The waits in nanoseconds. A kind that was never measured has no entry.
    pub waits: BTreeMap<Latency, Distribution>,
}

/// The value of the field that all the records in one share have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SharedValue {
    Text(Name),
    /// A number, a boolean, null or a table.
    Json(String),
    /// The records lack the field.
    Absent,
    /// All the values that first came when the limit had been reached.
    Others,
}

struct Shares {
    /// It starts with [`Shares::ABSENT`] and [`Shares::OTHERS`].
    all: Vec<Share>,
    index_by_value: HashMap<Name, usize>,
    /// How many more values may come with selected records, and how many with the others. Each has
    /// its own room, so that a filter helps where there are too many values.
    room_for_selected: usize,
    room_for_unselected: usize,
}

#[derive(Clone, Copy)]
enum Standing {
    Selected,
    Unselected,
}

impl Shares {
    const ABSENT: usize = 0;
    const OTHERS: usize = 1;

    /// Returns the index of the cell's share, after making one if there is room.
    fn index_of(&mut self, cell: &Cell, standing: Standing) -> usize {
        if cell.content == CellContent::Absent {
            return Shares::ABSENT;
        }
        let text = capped(&cell.text);
        if let Some(&index) = self.index_by_value.get(text) {
            return index;
        }
        let room = match standing {
            Standing::Selected => &mut self.room_for_selected,
            Standing::Unselected => &mut self.room_for_unselected,
        };
        if *room == 0 {
            return Shares::OTHERS;
        }
        *room -= 1;
        let is_json = cell.content == CellContent::Json && text.len() == cell.text.len();
        let value = match str::from_utf8(text) {
            Ok(json) if is_json => SharedValue::Json(json.into()),
            _ => SharedValue::Text(text.into()),
        };
        self.index_by_value.insert(text.into(), self.all.len());
        self.all.push(Share::new(value));
        self.all.len() - 1
    }
}

impl Breakdown {
    pub fn new(field: FieldName, bodies: Bodies) -> Self {
        Breakdown {
            reader: FieldReader::new(slice::from_ref(&field), Occurrence::default(), bodies),
            field,
            shares: Shares {
                all: [SharedValue::Absent, SharedValue::Others]
                    .map(Share::new)
                    .into(),
                index_by_value: HashMap::default(),
                room_for_selected: limits::GROUPED_VALUES,
                room_for_unselected: limits::GROUPED_VALUES,
            },
            unsettled: BTreeMap::new(),
            stray_settlements: 0,
            is_narrowed: false,
        }
    }

    /// Returns the values with the most messages first, and then the records without one.
    pub fn ranking(&self) -> Vec<&Share> {
        let mut shares = Vec::from_iter(self.shares.all.iter().filter(|share| share.events() > 0));
        shares.sort_by_key(|share| {
            (
                !share.has_value(),
                Reverse((share.messages, share.events())),
                &share.value,
            )
        });
        shares
    }

    pub fn has_too_many_values(&self) -> bool {
        self.shares.all[Shares::OTHERS].events() > 0
    }

    fn share_of(&mut self, record: &Record<'_>, standing: Standing) -> usize {
        self.shares.index_of(&self.reader.read(record)[0], standing)
    }

    fn await_settlement(&mut self, notes: &MessageNotes<'_>, share: usize) {
        if notes.acks != Acks::Automatic {
            self.unsettled.insert(notes.id, share);
        }
        if self.unsettled.len() > limits::GROUPED_UNSETTLED {
            self.unsettled.pop_first();
        }
    }

    fn emit_records(&self, sink: &mut dyn Sink) {
        for (index, share) in self.ranking().into_iter().enumerate() {
            emit(sink, "group", |visitor| {
                visitor.put("rank", index + 1);
                visitor.put("field", &self.field.text);
                share.put_fields(visitor);
            });
        }
    }
}

impl Sink for Breakdown {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Message(origin, message, notes) => {
                let own = self.share_of(record, Standing::Selected);
                let share = &mut self.shares.all[own];
                share.messages += 1;
                share.counts.add(record);
                if let Some((origin, publish)) = origin.zip(notes.published)
                    && is_first_delivery(message)
                    && !publish.was_retained
                {
                    share.measure(Latency::Delivery, publish.stamp, origin.stamp);
                }
                self.await_settlement(notes, own);
            }
            // A settlement that lacks the field counts under the value of its message.
            Record::Settlement(origin, settlement) => {
                let own = self.share_of(record, Standing::Selected);
                let of_message = self.unsettled.remove(&settlement.message);
                let Some(index) = Some(own)
                    .filter(|&own| own != Shares::ABSENT)
                    .or(of_message)
                else {
                    self.stray_settlements += 1;
                    return;
                };
                let share = &mut self.shares.all[index];
                share.counts.add(record);
                if let Some(latency) = Latency::ended_by(settlement.outcome) {
                    share.measure(latency, settlement.sent, origin.stamp);
                }
            }
            _ => {}
        }
    }

    /// A settlement can be selected without its message, and still counts under that one's value.
    fn unselected(&mut self, record: &Record<'_>) {
        self.is_narrowed |= matches!(record, Record::Message(..) | Record::Settlement(..));
        match *record {
            Record::Message(_, _, notes) if notes.acks != Acks::Automatic => {
                let share = self.share_of(record, Standing::Unselected);
                self.await_settlement(notes, share);
            }
            Record::Settlement(_, settlement) => _ = self.unsettled.remove(&settlement.message),
            _ => {}
        }
    }
}

impl Share {
    fn new(value: SharedValue) -> Share {
        Share {
            value,
            messages: 0,
            counts: Counts::default(),
            waits: BTreeMap::new(),
        }
    }

    pub fn has_value(&self) -> bool {
        matches!(self.value, SharedValue::Text(_) | SharedValue::Json(_))
    }

    fn events(&self) -> u64 {
        self.counts
            .nonzero(&Activity::ALL)
            .map(|(_, count)| count)
            .sum()
    }

    fn measure(&mut self, latency: Latency, start: Stamp, end: Stamp) {
        let waits = self
            .waits
            .entry(latency)
            .or_insert_with(Distribution::coarse);
        waits.add(end.since(start).0.unsigned_abs(), Some(end));
    }

    fn put_fields(&self, visitor: &mut dyn Visitor) {
        match &self.value {
            SharedValue::Text(text) => visitor.put("value", &**text),
            SharedValue::Json(json) => visitor.put("value", Value::Json(json)),
            SharedValue::Absent => {}
            SharedValue::Others => visitor.put("other_values", true),
        }
        visitor.put("count", self.messages);
        self.counts.put_fields(visitor, &USUAL_ACTIVITIES);
        let latencies = |visitor: &mut dyn Visitor| {
            for (latency, waits) in &self.waits {
                let fields = |visitor: &mut dyn Visitor| put_waits(visitor, waits);
                visitor.put(latency.name(), Value::Map(&fields));
            }
        };
        visitor.put("latencies", Value::Map(&latencies));
    }
}

/// Gives another sink the records of a breakdown, just before the summary.
pub struct BreakingDown<S> {
    pub breakdown: Breakdown,
    /// The sink also gets the records that were added up.
    pub passes_all: bool,
    pub sink: S,
}

impl<S: Sink> Sink for BreakingDown<S> {
    fn record(&mut self, record: &Record<'_>) {
        self.breakdown.record(record);
        if let Record::Summary(summary) = *record {
            self.breakdown.emit_records(&mut self.sink);
            let approximate = summary.approximate || self.breakdown.stray_settlements > 0;
            self.sink.record(&Record::Summary(&Summary {
                approximate,
                ..summary.clone()
            }));
        } else if self.passes_all {
            self.sink.record(record);
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.breakdown.unselected(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.sink.flush(urgency)
    }
}
