//! Finds the part of one channel's timeline that lies around a packet, for the TUI.

use std::io;

use super::channel::ChannelTimeline;
use super::parts::{Part, PartKind, RowAssembler};
use super::rows::Row;
use super::{ChannelKey, Timeline};

/// How many spooled blocks an excerpt has on each side of its packet. A block holds 32 steps.
const BLOCKS_AROUND: usize = 12;

/// Some consecutive rows of one channel's timeline.
pub struct Excerpt {
    pub rows: Vec<Row>,
    /// The channel has steps before these.
    pub has_earlier_steps: bool,
    /// The channel has steps after these.
    pub has_later_steps: bool,
}

/// What the timeline's temporary file, the spool, holds of a channel around a packet.
struct Spooled {
    /// The channel's name and annotations. It is `None` while the channel's connection is open.
    header: Option<Part>,
    blocks: Vec<Part>,
    has_earlier_blocks: bool,
    has_later_blocks: bool,
}

impl Timeline {
    /// Returns a channel's rows around a packet, or `None` if that channel has no timeline.
    pub fn excerpt(&self, key: ChannelKey, packet: u64) -> io::Result<Option<Excerpt>> {
        let spooled = self.spooled_around(key, packet)?;
        let timelines = self.open.get(key.connection);
        let open = timelines.and_then(|timelines| timelines.get(key.scope));
        let (header, latest_steps) = match (open.map(ChannelTimeline::parts), spooled.header) {
            (Some([header, steps]), _) => (header, Some(steps)),
            (None, Some(header)) => (header, None),
            (None, None) => return Ok(None),
        };

        let mut assembler = RowAssembler::default();
        let mut rows = assembler.add(header);
        for block in spooled.blocks {
            rows.extend(assembler.add(block));
        }
        if !spooled.has_later_blocks {
            if let Some(steps) = latest_steps {
                rows.extend(assembler.add(steps));
            }
            rows.extend(assembler.finish());
        }
        Ok(Some(Excerpt {
            rows,
            has_earlier_steps: spooled.has_earlier_blocks,
            has_later_steps: spooled.has_later_blocks,
        }))
    }

    fn spooled_around(&self, key: ChannelKey, packet: u64) -> io::Result<Spooled> {
        let headers = self.spool.readers((key, PartKind::Header));
        let blocks = self.spool.readers((key, PartKind::Steps));
        let middle = blocks.partition_point(|read| read().is_ok_and(|part| part.begins_by(packet)));
        let start = middle.saturating_sub(BLOCKS_AROUND);
        let end = blocks.len().min(middle + BLOCKS_AROUND);
        let around = blocks[start..end].iter().map(|read| read());
        Ok(Spooled {
            header: headers.first().map(|read| read()).transpose()?,
            blocks: around.collect::<io::Result<_>>()?,
            has_earlier_blocks: start > 0,
            has_later_blocks: end < blocks.len(),
        })
    }
}
