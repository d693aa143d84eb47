//! Sinks that show records to people and programs.

mod json_lines;
mod relay;
pub mod text;
pub mod tui;
mod worker;

pub use json_lines::JsonLines;
