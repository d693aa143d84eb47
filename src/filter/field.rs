//! Reads the values of named fields out of a record, for `-e` and `--group-by`.

use std::io::Write;
use std::str::FromStr;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use super::json::test_top_level;
use super::path::{Path, any_field};
use super::path_tree::PathTree;
use super::syntax_error::SyntaxError;
use super::{parse, show_fields};
use crate::json;
use crate::model::{Bodies, Field, Fields, Record, Value};

/// A field, named as a filter would name it.
#[derive(Clone, Debug)]
pub struct FieldName {
    /// The name as it was typed.
    pub text: String,
    /// A name without its prefix can stand for several paths.
    pub(super) paths: Vec<Path>,
}

impl FromStr for FieldName {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<FieldName, SyntaxError> {
        Ok(FieldName {
            text: text.into(),
            paths: parse::parse_field(text)?,
        })
    }
}

/// Which of a field's values are kept if it has several, as a list does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrence {
    First,
    Last,
    /// All of them, with this character between them.
    All(u8),
}

impl Default for Occurrence {
    fn default() -> Self {
        Occurrence::All(b',')
    }
}

/// What one field of one record holds.
#[derive(Default)]
pub struct Cell {
    /// Text from the wire is as it came, so it is not safe for a terminal.
    pub text: Vec<u8>,
    pub content: CellContent,
    /// The number of the path whose values it holds. It means nothing while the cell is absent.
    path: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum CellContent {
    /// The record does not have the field.
    #[default]
    Absent,
    /// One number, boolean, null or table, as JSON spells it.
    Json,
    /// A string, bytes in hexadecimal, or several values.
    Text,
}

/// Fills a cell for each of some fields, in one walk of a record that decodes nothing else.
pub struct FieldReader {
    path_tree: PathTree,
    /// The index of each path's cell, by the path's number.
    cell_of_path: Vec<usize>,
    cells: Vec<Cell>,
    occurrence: Occurrence,
    bodies: Bodies,
}

impl FieldReader {
    pub fn new(fields: &[FieldName], occurrence: Occurrence, bodies: Bodies) -> Self {
        let mut path_tree = PathTree::default();
        let mut cell_of_path = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            for path in &field.paths {
                path_tree.add(cell_of_path.len(), path);
                cell_of_path.push(index);
            }
        }
        FieldReader {
            path_tree,
            cell_of_path,
            cells: fields.iter().map(|_| Cell::default()).collect(),
            occurrence,
            bodies,
        }
    }

    /// Returns the cells in the order of the fields.
    pub fn read(&mut self, record: &Record<'_>) -> &[Cell] {
        for cell in &mut self.cells {
            cell.text.clear();
            cell.content = CellContent::Absent;
        }
        let mut fill = |path: usize, value: Value<'_>| {
            let cell = &mut self.cells[self.cell_of_path[path]];
            // Of the paths that a name stands for, the first with a value fills the cell.
            if cell.content == CellContent::Absent || cell.path == path {
                cell.path = path;
                cell.add(value, self.occurrence);
            }
        };
        show_fields(record, self.bodies, &mut self.path_tree.visitor(&mut fill));
        &self.cells
    }
}

impl Cell {
    /// Adds a value to the cell. A flat list gives its items one by one. Any other list stays
    /// whole, as JSON.
    fn add(&mut self, value: Value<'_>, occurrence: Occurrence) {
        match value {
            Value::Json(text) => {
                test_top_level(text, &mut |parsed| {
                    match parsed {
                        Value::Json(_) => self.add_one(parsed, occurrence),
                        _ => self.add(parsed, occurrence),
                    }
                    true
                });
            }
            Value::List(items) if is_flat(items) => {
                items.each(|item| self.add(item.value, occurrence));
            }
            _ => self.add_one(value, occurrence),
        }
    }

    fn add_one(&mut self, value: Value<'_>, occurrence: Occurrence) {
        match occurrence {
            _ if self.content == CellContent::Absent => {}
            Occurrence::First => return,
            Occurrence::Last => self.text.clear(),
            Occurrence::All(between) => self.text.push(between),
        }
        let is_alone = self.text.is_empty();
        let content = write_value(&mut self.text, value);
        self.content = if is_alone { content } else { CellContent::Text };
    }
}

/// Returns whether a list has items, and none of them is a table or a list.
fn is_flat(items: &dyn Fields) -> bool {
    let is_nested = |item: Field<'_>| match item.value {
        Value::Json(text) => text.trim_start().starts_with(['{', '[']),
        value => matches!(value, Value::Map(_) | Value::List(_)),
    };
    any_field(items, |_| true) && !any_field(items, is_nested)
}

/// Appends a value as a cell shows it. Writing to a vector cannot fail, so the results are dropped.
fn write_value(text: &mut Vec<u8>, value: Value<'_>) -> CellContent {
    match value {
        Value::Text(bytes) => text.extend_from_slice(bytes),
        Value::Bytes(bytes) => bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}")),
        Value::Base64(bytes) => _ = write!(text, "{}", Base64Display::new(bytes, &BASE64_STANDARD)),
        Value::Float(number) if !number.is_finite() => {
            return write_value(text, Value::Double(number.into()));
        }
        Value::Double(number) if !number.is_finite() => {
            text.extend(json::to_string(value).trim_matches('"').bytes());
        }
        _ => {
            _ = json::write(text, value);
            return CellContent::Json;
        }
    }
    CellContent::Text
}
