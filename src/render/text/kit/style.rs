//! How the user wants things shown.

use std::sync::Arc;

use super::{Clock, Input};
use crate::model::Bodies;
use crate::views::Extent;

#[derive(Clone)]
pub struct Style {
    /// The width of the output in columns.
    pub width: usize,
    /// The height of the terminal, if the output scrolls by on one.
    pub height: Option<usize>,
    pub colour: bool,
    pub ascii: bool,
    pub extent: Extent,
    pub bodies: Bodies,
    pub clock: Clock,
    pub input: Arc<Input>,
}
