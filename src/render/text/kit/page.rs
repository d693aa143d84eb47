//! Where the text renderer writes its lines: a stream, or a buffer for the TUI.

use std::io::{self, Read, Write};

use super::{Grid, Ink, Style, Text};

/// Output is passed on in pieces of about this size.
const WRITE_SIZE: usize = 64 * 1024;

pub struct Page {
    pub style: Style,
    /// The lines that have not been passed on yet.
    text: Text,
    output: Option<Box<dyn Write>>,
    /// The latest bytes for the output. The buffer is reused, to save allocations.
    printed: Vec<u8>,
    /// The first failure since the last [`check`](Self::check).
    error: Option<io::Error>,
    height: usize,
    /// A blank line is due before the next one.
    gap: bool,
}

impl Page {
    /// Paragraphs wrap at this width even on a wider page, because longer lines are hard to read.
    pub const MAX_PROSE_WIDTH: usize = 120;
    /// Paragraphs get at least this many columns, however narrow the page is.
    const MIN_PROSE_WIDTH: usize = 10;

    /// Makes a page that keeps its [`lines`](Self::lines).
    pub fn buffer(style: Style) -> Page {
        Page::buffer_in(Text::default(), style)
    }

    /// Makes an empty [`buffer`](Self::buffer) that uses the memory of an earlier text.
    pub fn buffer_in(mut text: Text, style: Style) -> Page {
        text.reset(style.colour);
        Page {
            style,
            text,
            output: None,
            printed: Vec::new(),
            error: None,
            height: 0,
            gap: false,
        }
    }

    /// Makes a page that passes its lines on to `output`.
    pub fn stream(style: Style, output: impl Write + 'static) -> Page {
        Page {
            output: Some(Box::new(output)),
            ..Page::buffer(style)
        }
    }

    /// Returns the lines that a buffer holds.
    pub fn lines(&self) -> impl Iterator<Item = Text> {
        self.text.lines().map(|line| {
            if self.style.ascii {
                line.to_ascii()
            } else {
                line
            }
        })
    }

    /// Returns the lines that a buffer holds in one text, and their number.
    pub fn into_text(self) -> (Text, usize) {
        (self.text, self.height)
    }

    /// Returns how many lines have been written.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Adds one line of any length, which `line` writes straight into the page's buffer.
    pub fn write(&mut self, line: impl FnOnce(&mut Text)) {
        self.start_line();
        line(&mut self.text);
        self.text.end_line();
        self.count_lines(1);
    }

    /// Moves all of `lines` to the page. It holds `count` lines, each [ended](Text::end_line).
    pub fn take_lines(&mut self, lines: &mut Text, count: usize) {
        if count == 0 {
            return;
        }
        self.start_line();
        if lines.size() >= WRITE_SIZE {
            // With the page's own buffer empty, the two are swapped and nothing is copied.
            self.pass_on();
        }
        if self.text.size() == 0 {
            std::mem::swap(&mut self.text.marked, &mut lines.marked);
        } else {
            self.text.marked.append(&mut lines.marked);
        }
        self.count_lines(count);
    }

    fn start_line(&mut self) {
        if std::mem::take(&mut self.gap) {
            self.text.put("\n");
            self.height += 1;
        }
    }

    /// Counts lines that have been added, and passes the text on if there is enough of it.
    fn count_lines(&mut self, count: usize) {
        self.height += count;
        if self.text.size() >= WRITE_SIZE {
            self.pass_on();
        }
    }

    pub fn line(&mut self, line: &Text) {
        self.write(|text| {
            text.append(line);
        });
    }

    /// Adds one line, cut to the page's width.
    pub fn clipped(&mut self, line: &Text) {
        self.line(&line.clip(self.style.width));
    }

    /// Adds wrapped text. Its first line starts with `lead`, and the others are indented as far.
    pub fn paragraph(&mut self, lead: impl Into<Text>, body: &Text) {
        self.paragraph_within(usize::MAX, lead, body);
    }

    /// Like [`paragraph`](Self::paragraph), but cut to at most `height` lines.
    pub fn paragraph_within(&mut self, height: usize, lead: impl Into<Text>, body: &Text) {
        let mut lead = lead.into();
        let indent = lead.width();
        let width = self
            .style
            .width
            .min(Self::MAX_PROSE_WIDTH)
            .saturating_sub(indent)
            .max(Self::MIN_PROSE_WIDTH);
        for line in body.wrap_within(width, height) {
            self.write(|text| {
                text.append(&lead).append(&line);
            });
            lead.clear();
            lead.spaces(indent);
        }
    }

    /// Leaves a blank line, if there is anything both above and below it.
    pub fn gap(&mut self) {
        self.gap = self.height > 0;
    }

    /// Starts a section. The remark is for what it covers or leaves out, and may be empty.
    pub fn heading(&mut self, title: &'static str, remark: &Text) {
        self.gap();
        if remark.is_empty() {
            self.line(&Text::of(Ink::Strong, title));
        } else {
            let lead = Text::of(Ink::Strong, format_args!("{title}  "));
            self.paragraph(lead, &remark.in_ink(Ink::Dim));
        }
    }

    /// Adds a dim paragraph, such as one that says what was left out and how to see it.
    pub fn note(&mut self, note: &Text) {
        self.paragraph("", &note.in_ink(Ink::Dim));
    }

    pub fn grid(&mut self, grid: &Grid) {
        for line in grid.lines(self.style.width) {
            self.line(&line);
        }
    }

    /// Finds the largest count, up to `most`, for which `draw` takes at most `height` lines, and
    /// draws that. Returns the count, or `None` if even one does not fit.
    pub fn fit(
        &mut self,
        height: usize,
        most: usize,
        draw: impl Fn(&mut Page, usize),
    ) -> Option<usize> {
        let (count, draft) = (1..=most).rev().find_map(|count| {
            let mut draft = Page::buffer(self.style.clone());
            draw(&mut draft, count);
            (draft.height + usize::from(self.gap) <= height).then_some((count, draft))
        })?;
        for line in draft.text.lines() {
            self.line(&line);
        }
        Some(count)
    }

    /// Calls `draw` with each item until the output or the source of the items fails.
    pub fn each<T>(
        &mut self,
        items: impl Iterator<Item = io::Result<T>>,
        mut draw: impl FnMut(&mut Page, T),
    ) {
        for item in items {
            match item {
                _ if self.is_broken() => break,
                Ok(item) => draw(self, item),
                Err(error) => self.fail(error),
            }
        }
    }

    /// Adds what another page has streamed.
    pub fn include(&mut self, streamed: &mut impl Read) {
        self.text.put(if self.height > 0 { "\n" } else { "" });
        self.height += 1;
        self.pass_on();
        if let (Some(output), None) = (&mut self.output, &self.error) {
            self.error = io::copy(streamed, output).err();
        }
    }

    /// Returns whether the output has failed, so that a long view can stop.
    pub fn is_broken(&self) -> bool {
        self.error.is_some()
    }

    pub fn fail(&mut self, error: io::Error) {
        self.error.get_or_insert(error);
    }

    /// Returns the first error since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.pass_on();
        self.check()
            .and_then(|()| self.output.as_mut().map_or(Ok(()), Write::flush))
    }

    /// Writes the collected lines to the output, if the page has one.
    fn pass_on(&mut self) {
        let Some(output) = &mut self.output else {
            return;
        };
        if self.error.is_none() {
            let ascii = self.style.ascii.then(|| self.text.to_ascii());
            let text = ascii.as_ref().unwrap_or(&self.text);
            let bytes = text.for_terminal(self.style.colour, &mut self.printed);
            self.error = output.write_all(bytes).err();
        }
        self.text.clear();
    }
}
