//! The flags that ask for columns: `-e`, `--csv`, and tshark's `-E`.

use crate::filter::{FieldName, Occurrence, Selection};
use crate::model::View;
use crate::render::{DEFAULT_JSON_VIEWS, Layout, Quotes};

#[derive(clap::Args)]
#[command(next_help_heading = "Columns")]
pub struct ColumnArgs {
    /// Print this field in a column, as tshark's -T fields does; repeatable
    ///
    /// It can be any field that a filter can name. Each selected record that has one of the fields
    /// gives a row, with tabs between its cells.
    #[arg(short = 'e', value_name = "FIELD", conflicts_with_all = ["json", "tui"], required_if_eq("format", "fields"))]
    pub fields: Vec<FieldName>,

    /// Print the columns as CSV, with a header
    #[arg(long, requires = "fields", conflicts_with_all = ["json", "tui"])]
    csv: bool,

    /// Format the columns as in tshark: header=y, separator=C, quote=d|s|n, occurrence=f|l|a, aggregator=C or bom=y
    #[arg(short = 'E', value_name = "OPTION", value_parser = parse_option, requires = "fields")]
    options: Vec<ColumnOption>,
}

/// A value of `-E`.
#[derive(Clone, Copy)]
enum ColumnOption {
    Header(bool),
    ByteOrderMark(bool),
    Separator(u8),
    Quotes(Quotes),
    Occurrence(Occurrence),
    Aggregator(u8),
}

fn parse_option(text: &str) -> Result<ColumnOption, &'static str> {
    let character = |value: &str| match value.as_bytes() {
        b"/t" | b"\\t" | b"\t" => Ok(b'\t'),
        b"/s" => Ok(b' '),
        &[byte @ b' '..=b'~'] if byte != b'"' => Ok(byte),
        _ => Err("expected one character other than a quote, /t for a tab, or /s for a space"),
    };
    Ok(match text.split_once('=').unwrap_or_default() {
        ("header", value @ ("y" | "n")) => ColumnOption::Header(value == "y"),
        ("bom", value @ ("y" | "n")) => ColumnOption::ByteOrderMark(value == "y"),
        ("separator", value) => ColumnOption::Separator(character(value)?),
        ("aggregator", value) => ColumnOption::Aggregator(character(value)?),
        ("quote", "d") => ColumnOption::Quotes(Quotes::Always(b'"')),
        ("quote", "s") => ColumnOption::Quotes(Quotes::Always(b'\'')),
        ("quote", "n") => ColumnOption::Quotes(Quotes::WhereNeeded),
        ("occurrence", "f") => ColumnOption::Occurrence(Occurrence::First),
        ("occurrence", "l") => ColumnOption::Occurrence(Occurrence::Last),
        ("occurrence", "a") => ColumnOption::Occurrence(Occurrence::default()),
        _ => {
            return Err(
                "expected header=y|n, separator=C, quote=d|s|n, occurrence=f|l|a, aggregator=C or bom=y|n",
            );
        }
    })
}

impl ColumnArgs {
    /// Returns whether `-e` was given.
    pub fn are_wanted(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Returns whether any column is a field of this view's records.
    pub fn ask_about(&self, view: View) -> bool {
        self.fields.iter().any(|field| field.asks_about(view))
    }

    /// Returns the layout for tabs or for `--csv`, with the changes that `-E` asks for.
    pub fn layout(&self) -> Layout {
        let mut layout = Layout {
            separator: if self.csv { b',' } else { b'\t' },
            quotes: Quotes::WhereNeeded,
            has_header: self.csv,
            has_byte_order_mark: false,
            occurrence: Occurrence::default(),
        };
        let mut aggregator = None;
        for &option in &self.options {
            match option {
                ColumnOption::Header(is_wanted) => layout.has_header = is_wanted,
                ColumnOption::ByteOrderMark(is_wanted) => layout.has_byte_order_mark = is_wanted,
                ColumnOption::Separator(separator) => layout.separator = separator,
                ColumnOption::Quotes(quotes) => layout.quotes = quotes,
                ColumnOption::Occurrence(occurrence) => layout.occurrence = occurrence,
                ColumnOption::Aggregator(between) => aggregator = Some(between),
            }
        }
        if let (Occurrence::All(between), Some(aggregator)) = (&mut layout.occurrence, aggregator) {
            *between = aggregator;
        }
        layout
    }

    /// Returns the views whose records give rows unless `--show` names others. They are those of
    /// `--json`, and any that the columns or the filter ask about.
    pub fn default_views(&self, selection: &Selection) -> Vec<View> {
        let mut views = DEFAULT_JSON_VIEWS.to_vec();
        // The summary passes every selection, so it would add a row that nobody selected.
        views.retain(|&view| view != View::Summary || selection.is_everything());
        let others = [
            View::Frames,
            View::Journeys,
            View::Stats,
            View::Topology,
            View::Summary,
        ];
        views.extend(
            others
                .into_iter()
                .filter(|&view| self.ask_about(view) || selection.asks_about(view)),
        );
        views
    }
}
