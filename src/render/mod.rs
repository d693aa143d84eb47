//! Sinks that show records to people and programs.

mod columns;
mod json_lines;
mod packed;
mod worker;

pub mod html;
pub mod text;
pub mod tui;

pub use columns::{Columns, Layout, Quotes};
pub use json_lines::{DEFAULT_JSON_VIEWS, JsonLines};
