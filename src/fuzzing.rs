//! The entry point for the fuzzer in .fuzz/. It runs the pipeline, every view, filters and `-w`.

use std::io;

use crate::analysis;
use crate::capture::{Pace, Present, Reader};
use crate::export::{CaptureWriter, Choice, Output};
use crate::filter::{FilterSink, OutputKind, Selection};
use crate::model::{
    Bodies, Detail, Disclosure, Observer, Record, Sink, Span, Transport, Values, View, Views,
};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Redactor, Settings};
use crate::protocol::{self, StoredFile};
use crate::render::JsonLines;
use crate::render::html::HtmlReport;
use crate::render::text::Screen;
use crate::render::text::kit::{Clock, Page, Style};
use crate::views::Extent;
use crate::views::TallySink;

/// A filter that looks into every kind of value that comes from the wire.
const DEFAULT_FILTER: &str = r#"headers contains "a" || body.value.n > 1 || body matches "^.b" || jms.body == 2 || args contains "c""#;

/// Runs one input of the fuzzer.
///
/// An input that is no capture is read as a MetaQ segment. Every input is also tried as a filter.
pub fn run(input: &[u8]) {
    // The bits of a checksum pick the options, so that one input always runs in the same way.
    let checksum = input.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
    let bodies = if checksum & 4 == 0 {
        Bodies::Shown
    } else {
        Bodies::SizeOnly
    };
    let values = if checksum & 8 == 0 {
        Values::Shown
    } else {
        Values::Redacted
    };
    let disclosure = Disclosure {
        bodies,
        values,
        ..Disclosure::default()
    };

    // Tables are slow to draw, so each input gets only one of three ways to show text.
    let all_views = Views::from_iter([View::All]);
    let text = match checksum % 4 {
        0 => text_sink(Some(all_views), Extent::Complete),
        1 => text_sink(Some(all_views), Extent::Full),
        _ => text_sink(None, Extent::Complete),
    };
    let selection = selection_from(input);
    let mut filtered_json = json_sink(all_views);
    let filtered = FilterSink::new(
        &selection,
        OutputKind::Records(all_views),
        &mut filtered_json,
    );
    let page = DrawnPage(HtmlReport::new(
        style(Extent::Complete),
        Selection::default(),
        None,
        disclosure,
    ));
    let mut views: Box<dyn Sink> = Box::new(Tee(vec![
        Box::new(text),
        Box::new(json_sink(all_views)),
        Box::new(page),
    ]));
    if values == Values::Redacted {
        views = Box::new(Redactor(views));
    }
    let mut sink = Tee(vec![views, Box::new(filtered)]);

    let mut pipeline = Pipeline::new(settings(disclosure).saving(), &mut sink);
    match Reader::new(input) {
        Ok(reader) => read_and_save(reader, &mut pipeline).expect("a temporary file has room"),
        Err(_) => read_stored(input, disclosure, pipeline.analysis()).expect("memory can be read"),
    }
    pipeline.conclude();
}

/// Uses the input as the filter if it parses as one, and otherwise [`DEFAULT_FILTER`].
fn selection_from(input: &[u8]) -> Selection {
    let filter = String::from_utf8_lossy(input)
        .parse()
        .or_else(|_| DEFAULT_FILTER.parse())
        .expect("the default filter is valid");
    Selection {
        filter: Some(filter),
        ..Selection::default()
    }
}

fn style(extent: Extent) -> Style {
    Style {
        width: 80,
        height: Some(24),
        colour: true,
        ascii: false,
        extent,
        bodies: Bodies::Shown,
        clock: Clock::new(None, Default::default()),
        input: Default::default(),
    }
}

fn text_sink(views: Option<Views>, extent: Extent) -> impl Sink {
    let present = Present::default();
    Screen::new(
        Page::stream(style(extent), io::sink()),
        views,
        Some(&present),
    )
    .expect("a temporary file")
}

fn json_sink(views: Views) -> impl Sink {
    TallySink::new(views, JsonLines::new(io::sink(), views, Bodies::Shown))
}

/// Returns settings that run as much code as they can: frames are reported, heartbeats are checked
/// on every connection, and findings are announced early.
fn settings(disclosure: Disclosure) -> Settings {
    Settings {
        disclosure,
        detail: Detail::Frames,
        analysis: analysis::Settings {
            heartbeat: Some(Span::seconds(1)),
            announce: true,
            broker_state: None,
        },
        ..Settings::default()
    }
}

/// Analyses a capture while saving it as `-w` does, and checks that no packet is lost.
fn read_and_save(reader: Reader<'_>, pipeline: &mut Pipeline<'_>) -> io::Result<()> {
    let everything =
        Choice::new(&Selection::default(), Pace::File).expect("everything can be chosen");
    let mut packets = CaptureWriter::new(
        Output::File(tempfile::tempfile()?),
        None,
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

/// Reads the input as a stored file of each broker that has such files.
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

/// Passes everything to several sinks.
struct Tee<'a>(Vec<Box<dyn Sink + 'a>>);

impl Sink for Tee<'_> {
    fn record(&mut self, record: &Record<'_>) {
        self.0.iter_mut().for_each(|sink| sink.record(record));
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.0.iter_mut().for_each(|sink| sink.transport(event));
    }
}

/// Draws the HTML page when the summary arrives.
struct DrawnPage(HtmlReport);

impl Sink for DrawnPage {
    fn record(&mut self, record: &Record<'_>) {
        self.0.record(record);
        if let Record::Summary(summary) = record {
            self.0.draw(summary).expect("a temporary file has room");
        }
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.0.transport(event);
    }
}

#[test]
fn the_samples_and_the_inputs_that_the_fuzzer_found_run_to_their_end() {
    let files = ["captures", "tests/data/fuzz"]
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten();
    let inputs: Vec<_> = files
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
        .collect();
    for input in &inputs {
        run(input);
    }
    assert!(inputs.len() > 20);
}
