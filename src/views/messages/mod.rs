//! The messages view: what there is to show of one message, and the report's choice of messages.
//!
//! A message is shown as a [`Sheet`] of its fields, followed by its [`ShownBody`].

mod body;
mod examples;
mod samples;
mod sheet;

pub use self::body::{BodyFormat, Content, Form, ShownBody};
pub use self::examples::{Example, Examples};
pub use self::samples::{RouteSamples, Sample, Samples};
pub use self::sheet::{Heading, Row, RowValue, Section, Sheet, TypeChosenBy, VALUE_BYTES};
