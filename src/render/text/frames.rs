//! One line for each frame, and with `--full` its bytes.

use super::Listing;
use super::commands::Margin;
use super::kit::{Extent, Ink, Page, Text, value};
use crate::model::*;

pub struct Frames {
    margin: Margin,
    /// The latest frame waits for the name of the command that it may hold.
    waiting: Option<(Stamp, Side)>,
    line: Text,
    bytes: Vec<u8>,
}

impl Frames {
    pub fn new(margin: Margin) -> Self {
        Frames {
            margin,
            waiting: None,
            line: Text::default(),
            bytes: Vec::new(),
        }
    }
}

impl Listing for Frames {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        if let Record::Command(origin, command, _) = record
            && self.waiting == Some((origin.stamp, origin.from))
        {
            self.line
                .put("  ")
                .ink(command.purpose.into())
                .put(command.method)
                .ink(Ink::Plain);
        }
        self.settle(page);
        let Record::Frame(origin, frame) = record else {
            return;
        };
        let name = frame.frame_type.0;
        self.margin
            .with_arrow(&mut self.line, origin)
            .put(name)
            .spaces(9 - name.len());
        self.line.number_in(7, frame.size as u64).put(" B");
        self.waiting = Some((origin.stamp, origin.from));
        if page.style.extent == Extent::Full {
            self.bytes = frame.wire.masked();
        }
    }

    fn settle(&mut self, page: &mut Page) {
        if self.waiting.take().is_none() {
            return;
        }
        page.line(&self.line);
        self.line.clear();
        let across = if page.style.width >= 80 { 16 } else { 8 };
        for (index, bytes) in std::mem::take(&mut self.bytes).chunks(across).enumerate() {
            page.write(|text| value::hex_line(text.spaces(4), index * across, bytes, across));
        }
    }
}
