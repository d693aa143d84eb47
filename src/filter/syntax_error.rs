//! The error for a filter that cannot be parsed, which points at the wrong place.

use std::fmt;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

#[derive(Clone, Debug, thiserror::Error)]
pub struct SyntaxError {
    /// What is wrong, in one line that does not quote the filter.
    pub problem: String,
    /// The whole filter.
    pub(super) filter: String,
    /// The bytes of the filter that are wrong.
    pub span: Range<usize>,
}

/// Writes the problem, and below it the filter with carets under the wrong place.
impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let problem = without_controls(&self.problem);
        let filter = without_controls(&self.filter);
        let before = without_controls(&self.filter[..self.span.start]);
        let wrong = without_controls(&self.filter[self.span.clone()]);
        let indent = " ".repeat(before.width());
        let carets = "^".repeat(wrong.width().max(1));
        write!(f, "{problem}\n\n  {filter}\n  {indent}{carets}")
    }
}

fn without_controls(text: &str) -> String {
    text.replace(char::is_control, " ")
}
