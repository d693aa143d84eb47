//! Sinks that show records to people and programs.

mod json_lines;

pub use json_lines::JsonLines;
