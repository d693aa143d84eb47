//! Chooses the channels and the steps that the report shows.

use std::cmp::Reverse;

use super::channel::ChannelTimeline;
use super::parts::RowAssembler;
use super::rows::Row;
use super::{ChannelKey, Timeline, is_setup};
use crate::model::Severity;
use crate::views::Extent;

/// The report shows no more channels than this.
pub const MOST_CHANNELS: usize = 4;
/// The report shows no more annotations than this on one channel.
const MOST_ANNOTATIONS: usize = 3;

/// How much a channel deserves a place in the report. Each field outweighs those after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    worst_finding: Option<Severity>,
    is_beyond_login: bool,
    commands: u64,
    earliness: Reverse<ChannelKey>,
}

impl Rank {
    pub fn of(key: ChannelKey, timeline: &ChannelTimeline) -> Rank {
        Rank {
            worst_finding: timeline.worst_finding,
            is_beyond_login: timeline.is_beyond_login,
            commands: timeline.commands,
            earliness: Reverse(key),
        }
    }
}

/// The channels that the report may show. A renderer asks for as much of them as it has room for.
pub struct Highlights<'a> {
    /// The highest rank comes first.
    channels: Vec<(ChannelKey, &'a ChannelTimeline)>,
}

impl Timeline {
    /// Returns the channels to choose from, or `None` if the extent is not brief.
    pub fn highlights(&self) -> Option<Highlights<'_>> {
        if self.extent != Extent::Brief {
            return None;
        }
        let closed = self.best.iter().map(|(key, timeline)| (*key, timeline));
        let mut channels: Vec<_> = closed.chain(self.open_timelines()).collect();
        channels.sort_by_key(|&(key, timeline)| Reverse(Rank::of(key, timeline)));

        // A login that went well is of interest only where there is nothing else.
        let of_interest = channels
            .iter()
            .filter(|(_, timeline)| timeline.is_beyond_login || timeline.worst_finding.is_some())
            .count();
        channels.truncate(of_interest.clamp(1, self.best.capacity()));
        Some(Highlights { channels })
    }
}

impl Highlights<'_> {
    /// Returns how many channels there are to choose from.
    pub fn candidates(&self) -> usize {
        self.channels.len()
    }

    /// Returns the most steps that any of the best `count` channels has.
    pub fn most_steps(&self, count: usize) -> usize {
        let best = self.channels.iter().take(count);
        let lengths = best.map(|(_, timeline)| timeline.steps.len());
        lengths.max().unwrap_or(0)
    }

    /// Returns the rows of the best `count` channels, with at most `steps` steps of each.
    /// The channels come in the order of their connections.
    pub fn rows(&self, count: usize, steps: usize) -> Vec<Row> {
        let mut chosen: Vec<_> = self.channels.iter().take(count).collect();
        chosen.sort_by_key(|(key, _)| *key);

        let mut assembler = RowAssembler::default();
        let mut rows = Vec::new();
        for (_, timeline) in chosen {
            for part in abridge(timeline, steps).parts() {
                rows.extend(assembler.add(part));
            }
        }
        rows.extend(assembler.finish());
        rows
    }
}

/// Returns a copy of a timeline with at most `room` steps. The last step always stays.
fn abridge(timeline: &ChannelTimeline, room: usize) -> ChannelTimeline {
    let mut abridged = timeline.clone();
    abridged.annotations.truncate(MOST_ANNOTATIONS);
    while abridged.steps.len() > room.max(1) {
        let all_but_last = 0..abridged.steps.len() - 1;
        let dullest = all_but_last.min_by_key(|&index| StepWorth::of(&abridged, index));
        abridged.omit_step(dullest.unwrap_or(0));
    }
    abridged
}

/// How much a step deserves to stay. Each field outweighs those after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StepWorth {
    is_trouble: bool,
    precedes_trouble: bool,
    is_message_flow: bool,
    /// No neighbour has been omitted. To omit this step would save nothing, since a line that
    /// counts the omitted commands would take its place.
    starts_new_omission: bool,
    distance_from_middle: usize,
}

impl StepWorth {
    /// Rates the step at `index`, which must not be the last.
    fn of(timeline: &ChannelTimeline, index: usize) -> StepWorth {
        let step = &timeline.steps[index];
        let next = &timeline.steps[index + 1];
        let middle = (timeline.steps.len() - 1) / 2;
        StepWorth {
            is_trouble: is_trouble(timeline, index),
            precedes_trouble: is_trouble(timeline, index + 1),
            is_message_flow: !is_setup(step.purpose),
            starts_new_omission: step.omitted_before == 0 && next.omitted_before == 0,
            distance_from_middle: index.abs_diff(middle),
        }
    }
}

/// Returns whether a step has a problem, or an annotation follows it.
fn is_trouble(timeline: &ChannelTimeline, index: usize) -> bool {
    let step = &timeline.steps[index];
    let next = timeline.steps.get(index + 1);
    let packets = step.first.packet..next.map_or(u64::MAX, |next| next.first.packet);
    let mut annotations = timeline.annotations.iter();
    step.fold_key.has_problems()
        || annotations.any(|annotation| packets.contains(&annotation.packet))
}
