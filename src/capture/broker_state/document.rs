//! Splits a file into its JSON documents, and finds the objects that each one lists.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::Problem;
use super::listing::Listing;
use super::row::Row;
use crate::model::Secrets;

/// When an old curl fetches several URLs, it writes a line that starts with this before each
/// answer.
const CURL_SEPARATOR: &str = "--_curl_--";

/// The JSON documents that follow each other in one file.
pub struct Documents<'a> {
    text: &'a str,
    /// The part of the text that has not been read.
    rest: &'a str,
}

impl<'a> Documents<'a> {
    pub fn new(text: &'a str) -> Self {
        Documents { text, rest: text }
    }

    /// Returns the next array or object, whose syntax has been checked.
    pub fn next_document(&mut self) -> Result<Option<&'a str>, Problem> {
        self.skip_separators();
        if self.rest.is_empty() {
            return Ok(None);
        }
        if !self.rest.starts_with(['[', '{']) {
            return Err(self.problem_with_non_json());
        }
        match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.rest)) {
            Ok(document) => {
                self.rest = &self.rest[document.get().len()..];
                Ok(Some(document.get()))
            }
            Err(error) if error.is_eof() => Err(Problem::Truncated),
            Err(error) => Err(Problem::NotJson(self.lines_read() + error.line())),
        }
    }

    fn skip_separators(&mut self) {
        loop {
            // Files that were joined together keep their byte order marks.
            self.rest = self
                .rest
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            if !self.rest.starts_with(CURL_SEPARATOR) {
                return;
            }
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }

    fn lines_read(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()]
            .matches('\n')
            .count()
    }

    /// Recognises what the file holds where a JSON document should start.
    fn problem_with_non_json(&self) -> Problem {
        let line = self.rest.lines().next().unwrap_or_default();
        let is_text = !line.contains(['\0', char::REPLACEMENT_CHARACTER]);
        let is_banner = line.starts_with("Listing ") || line.starts_with("Timeout: ");
        if line.starts_with("Reporting server status") {
            Problem::Report
        } else if is_banner || (is_text && line.contains('\t')) {
            Problem::Tables
        } else if line.starts_with('<') {
            Problem::Html
        } else {
            Problem::NotJson(self.lines_read() + 1)
        }
    }
}

/// The API's answer to a request with `?page=`.
#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
    total_count: Option<usize>,
}

/// Reads the objects of one document, which is an array, a page of a listing or a single object.
pub fn read(json: &str, secrets: Secrets) -> Result<Listing, Problem> {
    let mut listing = Listing::default();
    let rows = if json.starts_with('[') {
        listing.is_whole = true;
        serde_json::from_str(json).map_err(|_| Problem::OtherJson)?
    } else if let Ok(page) = serde_json::from_str::<Page>(json) {
        listing.is_whole = page.total_count == Some(page.items.len());
        page.items
    } else {
        let object = Row::parse(json)?;
        check_for_other_answer(&object)?;
        listing.add(&object, secrets)?;
        Vec::new()
    };
    // Only one row at a time is parsed, since most of its columns are of no use.
    for row in rows {
        listing.add(&Row::parse(row.get())?, secrets)?;
    }
    Ok(listing)
}

/// Recognises the answers of the API and of rabbitmqctl that list nothing of use.
fn check_for_other_answer(object: &Row) -> Result<(), Problem> {
    const QUOTED_CHARACTERS: usize = 200;

    let shorten = |text: &str| text.chars().take(QUOTED_CHARACTERS).collect();
    if let Some(error) = object.text("/error") {
        let reason = object.text("/reason").unwrap_or(error);
        // The broker spells it in both ways.
        return Err(match error {
            "not_authorised" | "not_authorized" => Problem::NotAuthorised(shorten(reason)),
            _ => Problem::Failed(shorten(reason)),
        });
    }
    if object.get("/queues").is_some_and(Value::is_array)
        && object.has_any(&["exchanges", "bindings"])
    {
        return Err(Problem::Definitions);
    }
    Ok(())
}
