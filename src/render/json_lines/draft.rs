//! Shares the writing of JSON between two threads. Without this, `--json` takes 54% longer.
//!
//! The main thread writes a *draft*, which is JSON with blanks in it. A blank stands for a value
//! that costs much more to write than its bytes cost to copy, such as a body. A [`Worker`] fills in
//! the blanks, from the same [`schema`], while it writes the draft to the output.

use std::io::{self, BufWriter, Write};
use std::mem;
use std::ops::Range;

use crate::model::{Bodies, Body, Encoded, Table, Value, Visitor};
use crate::render::worker::Worker;
use crate::{content, json, schema};

/// A draft is handed over when its JSON, or the bytes for its blanks, reach this size.
const DRAFT_SIZE: usize = 128 * 1024;
const OUTPUT_BUFFER_SIZE: usize = 64 * 1024;

/// A writer that can leave blanks. No write fails: [`check`](Self::check) reports that later.
pub struct Drafter {
    draft: Draft,
    worker: Worker<Draft>,
    /// The output's first failure, until it is reported.
    failure: Option<io::Error>,
}

#[derive(Default)]
struct Draft {
    json: Vec<u8>,
    /// Each blank, with its offset in `json`.
    blanks: Vec<(usize, Blank)>,
    /// The bytes from which the blanks are filled in.
    kept: Vec<u8>,
    /// Whether the output is flushed after this draft.
    is_urgent: bool,
    /// The worker sets this if the output has failed.
    failure: Option<io::Error>,
}

/// A value without its bytes. Those are in these ranges of [`Draft::kept`].
enum Blank {
    Table(Encoded<'static>, Range<usize>),
    Body {
        size: u64,
        bytes: Range<usize>,
        content_type: Option<Range<usize>>,
        content_encoding: Option<Range<usize>>,
        labels: Table,
    },
}

impl Drafter {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        let mut output = BufWriter::with_capacity(OUTPUT_BUFFER_SIZE, output);
        let mut has_failed = false;
        let worker = Worker::spawn(move |draft: &mut Draft| {
            if !has_failed {
                draft.failure = draft.write_to(&mut output).err();
                has_failed = draft.failure.is_some();
            }
        });
        let mut draft = Draft::default();
        draft.reset();
        Drafter {
            draft,
            worker,
            failure: None,
        }
    }

    /// Leaves a blank for a table.
    pub fn leave_table(&mut self, table: Encoded<'_>) {
        let bytes = self.draft.keep(table.bytes);
        self.leave(Blank::Table(table.with_bytes(&[]), bytes));
    }

    /// Returns whether a blank can stand for this body. A large one is not worth a copy.
    pub fn can_leave(body: &Body<'_>) -> bool {
        body.is_whole() && body.value.is_none() && body.bytes.len() <= DRAFT_SIZE
    }

    /// Leaves a blank for a body that is to be shown. [`can_leave`](Self::can_leave) must allow it.
    pub fn leave_body(&mut self, body: &Body<'_>) {
        let mut keep = |bytes: &[u8]| self.draft.keep(bytes);
        let blank = Blank::Body {
            size: body.size,
            bytes: keep(body.bytes),
            content_type: body.content_type.map(&mut keep),
            content_encoding: body.content_encoding.map(&mut keep),
            labels: if content::is_declared_json(body) {
                Table::default()
            } else {
                content::copy_labels(body)
            },
        };
        self.leave(blank);
    }

    fn leave(&mut self, blank: Blank) {
        self.draft.blanks.push((self.draft.json.len(), blank));
        if self.draft.kept.len() >= DRAFT_SIZE {
            self.hand_over();
        }
    }

    /// Asks the worker to flush all that was written so far, and returns without waiting for it.
    pub fn hurry(&mut self) {
        self.draft.is_urgent = true;
        self.hand_over();
    }

    /// Waits until all that was written has been passed on to the output.
    pub fn finish(&mut self) {
        self.hurry();
        while let Some(draft) = self.worker.wait_for_oldest() {
            self.failure = self.failure.take().or(draft.failure);
        }
    }

    /// Returns the output's failure, if one has become known since the last call.
    pub fn check(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Gives the draft to the worker, and begins the next.
    #[cold]
    fn hand_over(&mut self) {
        let full = mem::take(&mut self.draft);
        self.draft = self.worker.exchange(full).unwrap_or_default();
        self.failure = self.failure.take().or(self.draft.failure.take());
        self.draft.reset();
    }

    /// Writes bytes for which the draft has no room.
    #[cold]
    fn write_in_new_drafts(&mut self, bytes: &[u8]) {
        for part in bytes.chunks(DRAFT_SIZE) {
            self.hand_over();
            self.draft.json.extend_from_slice(part);
        }
    }
}

impl Write for Drafter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let json = &mut self.draft.json;
        if bytes.len() <= json.capacity() - json.len() {
            json.extend_from_slice(bytes);
        } else {
            self.write_in_new_drafts(bytes);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.finish();
        self.check()
    }
}

/// A run that ends with an error still writes the records that it had.
impl Drop for Drafter {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Draft {
    fn reset(&mut self) {
        self.json.clear();
        self.json.reserve_exact(DRAFT_SIZE);
        self.blanks.clear();
        self.kept.clear();
        self.is_urgent = false;
    }

    /// Copies bytes for a blank, and returns where they are.
    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.kept.len();
        self.kept.extend_from_slice(bytes);
        start..self.kept.len()
    }

    fn write_to(&self, output: &mut impl Write) -> io::Result<()> {
        let mut written = 0;
        for &(offset, ref blank) in &self.blanks {
            output.write_all(&self.json[written..offset])?;
            self.fill_in(blank, output)?;
            written = offset;
        }
        output.write_all(&self.json[written..])?;
        if self.is_urgent {
            output.flush()?;
        }
        Ok(())
    }

    fn fill_in(&self, blank: &Blank, output: &mut impl Write) -> io::Result<()> {
        let kept = |range: &Range<usize>| &self.kept[range.clone()];
        match blank {
            Blank::Table(table, bytes) => {
                json::write(output, Value::Map(&table.with_bytes(kept(bytes))))
            }
            Blank::Body {
                size,
                bytes,
                content_type,
                content_encoding,
                labels,
            } => {
                let body = Body {
                    size: *size,
                    content_type: content_type.as_ref().map(kept),
                    content_encoding: content_encoding.as_ref().map(kept),
                    properties: Some(labels),
                    bytes: kept(bytes),
                    missing: 0,
                    truncated: false,
                    value: None,
                };
                let fields =
                    |visitor: &mut dyn Visitor| schema::body(&body, Bodies::Shown, visitor);
                json::write(output, Value::Map(&fields))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    #[test]
    fn blanks_are_filled_in_wherever_the_drafts_are_cut() {
        let mut file = tempfile::tempfile().unwrap();
        let mut drafter = Drafter::new(file.try_clone().unwrap());
        let mut expected = String::new();
        for size in [0, 1, DRAFT_SIZE - 1, DRAFT_SIZE, 7, DRAFT_SIZE / 2].repeat(4) {
            let before = "-".repeat(3 * size);
            let text = "a".repeat(size);
            drafter.write_all(before.as_bytes()).unwrap();
            drafter.leave_body(&Body::whole(text.as_bytes()));
            expected += &format!(r#"{before}{{"size":{size},"text":"{text}"}}"#);
        }
        drop(drafter);

        let mut written = String::new();
        file.rewind().unwrap();
        file.read_to_string(&mut written).unwrap();
        assert!(written == expected);
    }

    #[test]
    fn a_failure_of_the_output_is_reported() {
        let mut drafter = Drafter::new(io::Cursor::new([0; 4]));
        drafter.write_all(b"too long").unwrap();
        let failure = drafter.flush().unwrap_err();
        assert_eq!(failure.kind(), io::ErrorKind::WriteZero);
    }
}
