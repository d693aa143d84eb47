//! The parts in which a timeline is stored, and how they are put together into rows.
//!
//! A step is one command with its reply, or several like commands folded together. An annotation
//! is a note among the steps, such as a finding.
//!
//! A channel's steps are stored as they finish, but its name and its annotations are known only
//! when its connection ends. So the two are stored apart, and merged when they are read.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::rows::{Annotation, Row};
use crate::views::ChannelLabel;

#[derive(Serialize, Deserialize)]
pub enum Part {
    Header {
        channel: ChannelLabel,
        /// The annotations, sorted by their packets.
        annotations: Vec<Annotation>,
    },
    /// A block of consecutive rows, each of which is a [`Row::Step`] or a [`Row::Omitted`].
    Steps(Vec<Row>),
}

/// Parts are read back in the order of their keys. This part of the key puts a channel's header
/// ahead of its steps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartKind {
    Header,
    Steps,
}

impl Part {
    pub fn kind(&self) -> PartKind {
        match self {
            Part::Header { .. } => PartKind::Header,
            Part::Steps(_) => PartKind::Steps,
        }
    }

    /// Returns whether the part is a block of steps that begins in this packet or an earlier one.
    pub fn begins_by(&self, packet: u64) -> bool {
        matches!(self, Part::Steps(rows)
            if matches!(rows.first(), Some(Row::Step(step)) if step.first.packet <= packet))
    }
}

/// Turns a sequence of parts into rows, with each annotation in its place among the steps.
#[derive(Default)]
pub struct RowAssembler {
    /// The current channel, until its first step is known and its title can be given.
    untitled: Option<ChannelLabel>,
    /// The current channel's annotations that have not been given yet.
    annotations: VecDeque<Annotation>,
}

impl RowAssembler {
    /// Returns the rows that this part completes.
    pub fn add(&mut self, part: Part) -> Vec<Row> {
        match part {
            Part::Header {
                channel,
                annotations,
            } => {
                let end_of_previous_channel = self.finish();
                self.untitled = Some(channel);
                self.annotations = annotations.into();
                end_of_previous_channel
            }
            Part::Steps(block) => self.merge(block),
        }
    }

    /// Returns the annotations that come after the current channel's last step.
    pub fn finish(&mut self) -> Vec<Row> {
        self.annotations.drain(..).map(Row::Annotation).collect()
    }

    fn merge(&mut self, block: Vec<Row>) -> Vec<Row> {
        let mut rows = Vec::with_capacity(block.len());
        let first_step = block.iter().find_map(|row| match row {
            Row::Step(step) => Some(step.first),
            _ => None,
        });
        if let Some(first_step) = first_step
            && let Some(channel) = self.untitled.take()
        {
            rows.push(Row::Title {
                channel,
                first_step,
            });
        }

        for row in block {
            if let Row::Step(step) = &row {
                let is_earlier =
                    |annotation: &mut Annotation| annotation.packet < step.first.packet;
                while let Some(annotation) = self.annotations.pop_front_if(is_earlier) {
                    rows.push(Row::Annotation(annotation));
                }
            }
            rows.push(row);
        }
        rows
    }
}
