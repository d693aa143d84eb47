//! Lays out channel timelines in columns.

use std::collections::VecDeque;

use crate::render::text::kit::{Extent, Ink, Page, RowBlock, Text, text};

const PACKET: usize = 6;
const DELTA: usize = 9;
/// Remarks start this far after the commands do, if that leaves them at least as much as they usually need.
const COMMAND: usize = 58;
const REMARKS: usize = 36;

#[derive(Default)]
pub struct Sheet {
    /// Waits for the first step, which tells how wide times are.
    title: Option<Text>,
    marks: VecDeque<(u64, Text)>,
    /// Where commands start.
    indent: usize,
}

impl Sheet {
    pub fn start(&mut self, page: &mut Page, head: &RowBlock) {
        self.finish(page);
        self.marks = head
            .rows()
            .map(|(packet, cells)| (packet, Text::join(cells, "")))
            .collect();
        self.title = self.marks.pop_front().map(|(_, title)| title);
    }

    pub fn add(&mut self, page: &mut Page, rows: &RowBlock) {
        if let Some(title) = self.title.take() {
            let time = rows
                .rows()
                .find(|(packet, _)| *packet > 0)
                .map_or(0, |(_, cells)| cells[0].width());
            let mut header = text!(
                Ink::Dim,
                "{:>PACKET$} {:>time$} {:>DELTA$}     ",
                "Pkt",
                "Time",
                "Delta"
            );
            if self.indent > 0 && page.style.extent > Extent::Brief {
                page.gap();
            }
            self.indent = header.width();
            page.clipped(header.append(&title.in_ink(Ink::Strong)));
        }
        for (packet, cells) in rows.rows() {
            self.marks_before(page, packet);
            match &cells[..] {
                [time, delta, arrow, command, remarks] => {
                    let mut lead =
                        Text::build(|text| text.number_in(PACKET, packet).put(" ").append(time))
                            .in_ink(Ink::Dim);
                    lead.spaces((DELTA + 1).saturating_sub(delta.width()))
                        .append(delta)
                        .put(" ")
                        .append(arrow)
                        .put(" ");
                    self.step(page, lead, command, remarks);
                }
                cut => self.aside(page, &Text::join(cut.to_vec(), "")),
            }
        }
    }

    pub fn finish(&mut self, page: &mut Page) {
        self.marks_before(page, u64::MAX);
    }

    fn marks_before(&mut self, page: &mut Page, packet: u64) {
        while let Some((_, mark)) = self.marks.pop_front_if(|(after, _)| *after < packet) {
            self.aside(page, &mark);
        }
    }

    fn aside(&self, page: &mut Page, text: &Text) {
        let lead = Text::build(|lead| lead.spaces(self.indent.saturating_sub(3)));
        self.wrapped(page, lead, text, 2);
    }

    /// Remarks go beside the command if there is room, and else under it.
    fn step(&self, page: &mut Page, lead: Text, command: &Text, remarks: &Text) {
        let room = page.style.width.saturating_sub(lead.width());
        let column = room.saturating_sub(REMARKS).max(room / 2).min(COMMAND);
        let column = column.min(room.saturating_sub(remarks.width()));
        if remarks.is_empty() {
            return self.wrapped(page, lead, command, 2);
        }
        if command.width() + 2 + remarks.width() <= room {
            return self.wrapped(
                page,
                lead,
                command.clone().put("  ").pad_to(column).append(remarks),
                2,
            );
        }
        let under = Text::build(|text| text.spaces(lead.width() + column.max(2)));
        self.wrapped(page, lead, command, 2);
        self.wrapped(page, under, remarks, 1);
    }

    /// The report allows it `height` lines.
    fn wrapped(&self, page: &mut Page, mut lead: Text, text: &Text, height: usize) {
        let (indent, height) = (
            lead.width(),
            if page.style.extent == Extent::Brief {
                height
            } else {
                usize::MAX
            },
        );
        for line in text.wrap_within(page.style.width.saturating_sub(indent).max(8), height) {
            page.line(lead.append(&line));
            lead = Text::build(|text| text.spaces(indent));
        }
    }
}
