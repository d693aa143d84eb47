//! The entry point for .fuzz/: the whole pipeline, and every view.

use std::io;

use crate::analysis;
use crate::capture::Reader;
use crate::model::{Observer, Record, Sink, Span, View, Views};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};
use crate::protocol::metaq::Segment;
use crate::render::JsonLines;
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Extent, Page, Style};
use crate::schema::Bodies;
use crate::tally::Tallying;

/// Anything that is no capture is read as a MetaQ segment.
pub fn run(input: &[u8]) {
    let all = Views::from_iter([View::All]);
    let screen = |views, extent| {
        let (clock, input) = (Clock::new(None, Default::default()), Default::default());
        let style = Style {
            width: 80,
            height: Some(24),
            colour: true,
            ascii: false,
            extent,
            bodies: Bodies::Shown,
            clock,
            input,
        };
        Screen::new(Page::stream(style, io::sink()), views, true).expect("a temporary file")
    };
    // Tables are slow to draw, so each input gets one of three ways to show text.
    let text = match input.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte)) % 4 {
        0 => screen(Some(all), Extent::Complete),
        1 => screen(Some(all), Extent::Full),
        _ => screen(None, Extent::Complete),
    };
    let mut sink = Both(text, Tallying::new(all, JsonLines::new(io::sink(), all, Bodies::Shown)));
    let analysis = analysis::Settings { heartbeat: Some(Span::seconds(1)), announce: true };
    let mut pipeline = Pipeline::new(Settings { frames: true, analysis, ..Settings::default() }, &mut sink);
    let mut dissector = Dissector::default();
    match Reader::new(input) {
        Ok(reader) => reader.for_each(|batch| pipeline.batch(&batch, &dissector.dissect_all(&batch))),
        Err(_) => read_segment(input, pipeline.analysis()).expect("memory can be read"),
    }
    pipeline.finish();
}

fn read_segment(input: &[u8], observer: &mut dyn Observer) -> io::Result<()> {
    let mut segment = Segment::new(io::Cursor::new(input), "00000000000000000000.meta".as_ref(), "topic-0")?;
    while !segment.is_read() {
        segment.advance(u64::MAX >> 1, observer)?;
    }
    Ok(())
}

struct Both<A, B>(A, B);

impl<A: Sink, B: Sink> Sink for Both<A, B> {
    fn record(&mut self, record: &Record<'_>) {
        self.0.record(record);
        self.1.record(record);
    }
}

#[test]
fn the_fuzzers_finds_and_seeds_run_to_their_end() {
    let files = ["captures", "tests/data/fuzz"].into_iter().flat_map(std::fs::read_dir).flatten();
    let inputs: Vec<_> = files.filter_map(|entry| std::fs::read(entry.unwrap().path()).ok()).collect();
    inputs.iter().for_each(|input| run(input));
    assert!(inputs.len() > 20);
}
