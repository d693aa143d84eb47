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

/// The messages and settlements, divided into one group for each value of a field.
pub struct Breakdown {
    pub field: FieldName,
    reader: FieldReader,
    groups: Groups,
    /// The index of the group of each message that may still be settled.
    unsettled: BTreeMap<MessageId, usize>,
    /// How many settlements are in no group, because their messages were forgotten at a limit.
    pub stray_settlements: u64,
    /// Some message or settlement was not selected.
    pub is_narrowed: bool,
}

/// The messages and settlements that have one value.
pub struct Group {
    pub value: GroupValue,
    /// The number of its messages, by which it is ranked.
    pub messages: u64,
    pub counts: Counts,
    /// The waits in nanoseconds. A kind that was never measured has no entry.
    pub waits: BTreeMap<Latency, Distribution>,
}

/// The value of the field that all the records in one group have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupValue {
    Text(Name),
    /// A number, a boolean, null or a table.
    Json(String),
    /// The records lack the field.
    Absent,
    /// All the values that first came when the limit had been reached.
    Others,
}

struct Groups {
    /// It starts with [`Groups::ABSENT`] and [`Groups::OTHERS`].
    all: Vec<Group>,
    index_by_value: HashMap<Name, usize>,
    /// How many more groups selected records may add, and how many the other records may add. The
    /// two limits are separate, so that a filter helps where there are too many values.
    room_for_selected: usize,
    room_for_unselected: usize,
}

/// Whether the filter selected a record.
#[derive(Clone, Copy)]
enum Selected {
    Yes,
    No,
}

impl Groups {
    const ABSENT: usize = 0;
    const OTHERS: usize = 1;

    /// Returns the index of the cell's group, after making one if there is room.
    fn index_of(&mut self, cell: &Cell, selected: Selected) -> usize {
        if cell.content == CellContent::Absent {
            return Groups::ABSENT;
        }
        let text = capped(&cell.text);
        if let Some(&index) = self.index_by_value.get(text) {
            return index;
        }
        let room = match selected {
            Selected::Yes => &mut self.room_for_selected,
            Selected::No => &mut self.room_for_unselected,
        };
        if *room == 0 {
            return Groups::OTHERS;
        }
        *room -= 1;
        let is_json = cell.content == CellContent::Json && text.len() == cell.text.len();
        let value = match str::from_utf8(text) {
            Ok(json) if is_json => GroupValue::Json(json.into()),
            _ => GroupValue::Text(text.into()),
        };
        self.index_by_value.insert(text.into(), self.all.len());
        self.all.push(Group::new(value));
        self.all.len() - 1
    }
}

impl Breakdown {
    pub fn new(field: FieldName, bodies: Bodies) -> Self {
        Breakdown {
            reader: FieldReader::new(slice::from_ref(&field), Occurrence::default(), bodies),
            field,
            groups: Groups {
                all: [GroupValue::Absent, GroupValue::Others]
                    .map(Group::new)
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
    pub fn ranking(&self) -> Vec<&Group> {
        let mut groups = Vec::from_iter(self.groups.all.iter().filter(|group| group.events() > 0));
        groups.sort_by_key(|group| {
            (
                !group.has_value(),
                Reverse((group.messages, group.events())),
                &group.value,
            )
        });
        groups
    }

    pub fn has_too_many_values(&self) -> bool {
        self.groups.all[Groups::OTHERS].events() > 0
    }

    fn group_of(&mut self, record: &Record<'_>, selected: Selected) -> usize {
        self.groups.index_of(&self.reader.read(record)[0], selected)
    }

    fn await_settlement(&mut self, notes: &MessageNotes<'_>, group: usize) {
        if notes.acks != Acks::Automatic {
            self.unsettled.insert(notes.id, group);
        }
        if self.unsettled.len() > limits::GROUPED_UNSETTLED {
            self.unsettled.pop_first();
        }
    }

    fn emit_records(&self, sink: &mut dyn Sink) {
        for (index, group) in self.ranking().into_iter().enumerate() {
            emit(sink, "group", |visitor| {
                visitor.put("rank", index + 1);
                visitor.put("field", &self.field.text);
                group.put_fields(visitor);
            });
        }
    }
}

impl Sink for Breakdown {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Message(origin, message, notes) => {
                let own = self.group_of(record, Selected::Yes);
                let group = &mut self.groups.all[own];
                group.messages += 1;
                group.counts.add(record);
                if let Some((origin, publish)) = origin.zip(notes.published)
                    && is_first_delivery(message)
                    && !publish.was_retained
                {
                    group.measure(Latency::Delivery, publish.stamp, origin.stamp);
                }
                self.await_settlement(notes, own);
            }
            // A settlement that lacks the field counts under the value of its message.
            Record::Settlement(origin, settlement) => {
                let own = self.group_of(record, Selected::Yes);
                let of_message = self.unsettled.remove(&settlement.message);
                let Some(index) = Some(own)
                    .filter(|&own| own != Groups::ABSENT)
                    .or(of_message)
                else {
                    self.stray_settlements += 1;
                    return;
                };
                let group = &mut self.groups.all[index];
                group.counts.add(record);
                if let Some(latency) = Latency::ended_by(settlement.outcome) {
                    group.measure(latency, settlement.sent, origin.stamp);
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
                let group = self.group_of(record, Selected::No);
                self.await_settlement(notes, group);
            }
            Record::Settlement(_, settlement) => _ = self.unsettled.remove(&settlement.message),
            _ => {}
        }
    }
}

impl Group {
    fn new(value: GroupValue) -> Group {
        Group {
            value,
            messages: 0,
            counts: Counts::default(),
            waits: BTreeMap::new(),
        }
    }

    pub fn has_value(&self) -> bool {
        matches!(self.value, GroupValue::Text(_) | GroupValue::Json(_))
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
            GroupValue::Text(text) => visitor.put("value", &**text),
            GroupValue::Json(json) => visitor.put("value", Value::Json(json)),
            GroupValue::Absent => {}
            GroupValue::Others => visitor.put("other_values", true),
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

/// A sink that builds a breakdown, and gives its records to another sink just before the summary.
pub struct BreakdownSink<S> {
    pub breakdown: Breakdown,
    /// Whether `sink` also gets all the records from which the breakdown is built.
    pub passes_all: bool,
    pub sink: S,
}

impl<S: Sink> Sink for BreakdownSink<S> {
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
