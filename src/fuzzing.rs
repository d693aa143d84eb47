//! The entry point for .fuzz/: the whole pipeline, every view, filters and `-w`.

use std::io;

use crate::analysis;
use crate::capture::Reader;
use crate::export::{Choice, Output, Packets};
use crate::filter::{Audience, FilterSink, Selection};
use crate::model::Bodies;
use crate::model::{Detail, Disclosure, Fact, Observer, Record, Sink, Source, Span, View, Views};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};
use crate::protocol::{self, StoredFile};
use crate::render::JsonLines;
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Extent, Page, Style};
use crate::views::tally::Tallying;

/// It reaches into every kind of value that comes from the wire.
const FILTER: &str = r#"headers contains "a" || body.value.n > 1 || body matches "^.b" || jms.body == 2 || args contains "c""#;

/// Anything that is no capture is read as a MetaQ segment. Any text is also tried as a filter.
pub fn run(input: &[u8]) {
    let variant = input.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
    let bodies = if variant & 4 == 0 {
        Bodies::Shown
    } else {
        Bodies::SizeOnly
    };
    let disclosure = Disclosure {
        bodies,
        ..Disclosure::default()
    };
    let filter = String::from_utf8_lossy(input)
        .parse()
        .or_else(|_| FILTER.parse())
        .expect("our own filter is sound");
    let selection = Selection {
        filter: Some(filter),
        ..Selection::default()
    };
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
    let text = match variant % 4 {
        0 => screen(Some(all), Extent::Complete),
        1 => screen(Some(all), Extent::Full),
        _ => screen(None, Extent::Complete),
    };
    let json = || Tallying::new(all, JsonLines::new(io::sink(), all, Bodies::Shown));
    let mut filtered = json();
    let mut sink = Both(
        Both(text, json()),
        FilterSink::new(&selection, Audience::Json(all), &mut filtered),
    );
    let analysis = analysis::Settings {
        seed: analysis::Seed {
            timeout: Fact::new(Some(Span::seconds(1)), Source::Flag),
            ..analysis::Seed::default()
        },
        announce: true,
    };
    let settings = Settings {
        disclosure,
        detail: Detail::Frames,
        analysis,
        ..Settings::default()
    };
    let mut pipeline = Pipeline::new(settings.saving(), &mut sink);
    match Reader::new(input) {
        Ok(reader) => read_and_save(reader, &mut pipeline).expect("a temporary file has room"),
        Err(_) => read_stored(input, disclosure, pipeline.analysis()).expect("memory can be read"),
    }
    pipeline.conclude();
}

fn read_and_save(reader: Reader<'_>, pipeline: &mut Pipeline<'_>) -> io::Result<()> {
    let everything = Choice::new(&Selection::default(), true).expect("everything can be chosen");
    let mut packets = Packets::new(
        Output::File(tempfile::tempfile()?),
        everything,
        pipeline.disclosure(),
    )?;
    let mut dissector = Dissector::default();
    for batch in reader {
        let dissected = dissector.dissect_all(&batch);
        pipeline.batch(&batch, &dissected, &[]);
        packets.add(&batch, &dissected, pipeline)?;
        packets.catch_up(pipeline, None)?;
    }
    pipeline.end_connections();
    assert_eq!(packets.finish(pipeline)?.packets, pipeline.counts().packets);
    Ok(())
}

fn read_stored(
    input: &[u8],
    disclosure: Disclosure,
    observer: &mut dyn Observer,
) -> io::Result<()> {
    for store in protocol::stores() {
        let name = format!("00000000000000000000{}", store.suffixes[0]);
        let file = StoredFile {
            content: Box::new(io::Cursor::new(input.to_vec())),
            path: name.as_ref(),
            folder: "topic-0",
        };
        let mut reader = (store.open)(file, disclosure)?;
        while !reader.is_read() {
            reader.advance(u64::MAX >> 1, observer)?;
        }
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
    let files = ["captures", "tests/data/fuzz"]
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten();
    let inputs: Vec<_> = files
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
        .collect();
    inputs.iter().for_each(|input| run(input));
    assert!(inputs.len() > 20);
}
