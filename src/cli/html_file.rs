//! `--html`: opens the file before the run, and writes the page to it when the input has ended.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::args::Args;
use super::same_file::{is_standard_output, overwrites};
use crate::console::Printable;
use crate::export::{Destination, DestinationError, Output, Overwrite, write_failure};
use crate::filter::{RangeSink, TimeRange};
use crate::model::{FileFailure, Record, Sink, Transport, Urgency};
use crate::os::file::is_null_device;
use crate::render::html::{self, HtmlReport};
use crate::render::text::kit::Style;

/// The file that `--html` names. An older page stays as it is until the new one is whole.
pub struct HtmlFile {
    path: PathBuf,
    destination: Destination,
    output: Output,
}

/// Opens the file that `--html` names, or returns `None` if that flag was not given. `is_input`
/// says whether writing to a path would overwrite something that the run reads.
pub fn open(args: &Args, is_input: impl Fn(&Path) -> bool) -> io::Result<Option<HtmlFile>> {
    let Some(path) = &args.output.html else {
        return Ok(None);
    };
    let refusal = |why| FileFailure::error(format!("--html {} {why}", Printable(path.display())));
    if is_input(path) {
        return Err(refusal("would overwrite an input\nChoose another name."));
    }
    if is_standard_output(path) && !is_null_device(path) {
        return Err(refusal(
            "is standard output, which has the report\nName a file, such as report.html.",
        ));
    }
    if args
        .save
        .write
        .as_ref()
        .is_some_and(|packets| is_same_place(path, packets))
    {
        return Err(refusal("is also the file of -w\nChoose another name."));
    }

    let overwrite = if args.save.force {
        Overwrite::Any
    } else {
        Overwrite::StartingWith(html::SIGNATURE.as_bytes())
    };
    // Such a path would fail only at the end, when the page is given its name.
    if path.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(refusal("is a folder\nName a file, such as report.html."));
    }
    let (destination, output) =
        Destination::open(path, overwrite).map_err(|error| match error {
            DestinationError::NotOurs => refusal(
                "would replace a file that is not a page from amqp-inspect\n\
             The name after --html is the output. Choose another, or add --force.",
            ),
            DestinationError::Io(cause) => write_failure(path, &cause),
        })?;
    Ok(Some(HtmlFile {
        path: path.clone(),
        destination,
        output,
    }))
}

/// Returns whether two paths lead to one file, which need not exist yet.
fn is_same_place(one: &Path, other: &Path) -> bool {
    let place = |path: &Path| {
        let folder = std::path::absolute(path)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()?;
        Some(folder.join(path.file_name()?))
    };
    overwrites(one, other) || (place(one).is_some() && place(one) == place(other))
}

impl HtmlFile {
    /// Returns the sink that collects the records in the range, and writes the page at their end.
    pub fn into_sink(
        self,
        args: &Args,
        style: Style,
        range: Option<Arc<TimeRange>>,
    ) -> Box<dyn Sink> {
        let selection = args.selection.clone();
        let sink = args.save.redact(Box::new(PageWriter {
            report: HtmlReport::new(style, selection, range.clone(), args.disclosure()),
            file: Some(self),
            failure: None,
        }));
        match range {
            Some(range) => Box::new(RangeSink::new(range, sink)),
            None => sink,
        }
    }

    fn write(mut self, page: &str) -> io::Result<()> {
        let written = match &mut self.output {
            Output::File(file) => file.write_all(page.as_bytes()),
            Output::Stream(outlet) => {
                (outlet.write_all(page.as_bytes())).and_then(|()| outlet.drain())
            }
            Output::Ring(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        written
            .and_then(|()| self.destination.install())
            .map_err(|cause| write_failure(&self.path, &cause))
    }
}

/// A sink that collects the report, and writes it to the file when the summary arrives.
struct PageWriter {
    report: HtmlReport,
    /// It is `None` once the page has been written.
    file: Option<HtmlFile>,
    /// Why the page could not be written. The next flush returns it.
    failure: Option<io::Error>,
}

impl Sink for PageWriter {
    fn record(&mut self, record: &Record<'_>) {
        self.report.record(record);
        if let Record::Summary(summary) = record
            && let Some(file) = self.file.take()
        {
            let page = self.report.draw(summary);
            self.failure = page.and_then(|page| file.write(&page)).err();
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.report.unselected(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.report.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.report.flush(urgency)?;
        self.failure.take().map_or(Ok(()), Err)
    }
}

/// Gives each record to the page and to the view. The page comes first, so that it is written even
/// while a pager holds up the report.
pub struct PageAndView<'a> {
    pub view: &'a mut dyn Sink,
    pub page: &'a mut dyn Sink,
}

impl Sink for PageAndView<'_> {
    fn record(&mut self, record: &Record<'_>) {
        self.page.record(record);
        self.view.record(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.page.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let page_result = self.page.flush(urgency);
        page_result.and(self.view.flush(urgency))
    }
}
