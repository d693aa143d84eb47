//! The frames listing, which writes one line for each frame, and with `--full` a dump of its bytes.

use super::Listing;
use super::commands::Margin;
use super::kit::{Page, Text, describe, value};
use crate::model::{Frame, Origin, Record, Side, Stamp};
use crate::views::Extent;

const TYPE_WIDTH: usize = 9;
const SIZE_WIDTH: usize = 7;
const DUMP_INDENT: usize = 4;
/// A line of a hex dump has this many bytes, or half as many on a narrow page.
const DUMP_BYTES: usize = 16;
/// A page is narrow if it has fewer columns than this.
const WIDE_PAGE: usize = 80;

/// Holds each frame's line back until the next record, which may be the command in that frame.
pub struct Frames {
    margin: Margin,
    /// The packet and the sender of the frame that is held back, if one is.
    held: Option<(Stamp, Side)>,
    /// That frame's line so far.
    line: Text,
    /// That frame's bytes with its credentials masked, if they are to be dumped.
    bytes: Vec<u8>,
}

impl Frames {
    pub fn new(margin: Margin) -> Self {
        Frames {
            margin,
            held: None,
            line: Text::default(),
            bytes: Vec::new(),
        }
    }

    fn hold(&mut self, origin: &Origin<'_>, frame: &Frame<'_>, extent: Extent) {
        let frame_type = frame.frame_type.0;
        let line = self.margin.with_arrow(&mut self.line, origin);
        line.put(frame_type).spaces(TYPE_WIDTH - frame_type.len());
        line.number_in(SIZE_WIDTH, frame.size as u64).put(" B");

        self.held = Some((origin.stamp, origin.from));
        if extent == Extent::Full {
            self.bytes = frame.wire.masked();
        }
    }
}

impl Listing for Frames {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        if let Record::Command(origin, command, _) = record
            && self.held == Some((origin.stamp, origin.from))
        {
            describe::method(self.line.put("  "), command);
        }
        self.write_pending(page);
        if let Record::Frame(origin, frame) = record {
            self.hold(origin, frame, page.style.extent);
        }
    }

    fn write_pending(&mut self, page: &mut Page) {
        if self.held.take().is_none() {
            return;
        }
        page.line(&self.line);
        self.line.clear();
        dump(page, &std::mem::take(&mut self.bytes));
    }
}

fn dump(page: &mut Page, bytes: &[u8]) {
    let per_line = if page.style.width >= WIDE_PAGE {
        DUMP_BYTES
    } else {
        DUMP_BYTES / 2
    };
    for (index, line) in bytes.chunks(per_line).enumerate() {
        let offset = index * per_line;
        page.write(|text| value::hex_line(text.spaces(DUMP_INDENT), offset, line, per_line));
    }
}
