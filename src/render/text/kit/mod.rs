//! What the text renderer draws with: safe text, pages, tables, trees, and the words for values.

mod clock;
pub mod describe;
mod direct_table;
mod fit;
mod ink;
mod input;
mod marks;
mod output;
mod page;
mod style;
mod table;
mod text;
pub mod tree;
pub mod units;
pub mod value;

pub use clock::{Clock, TimeFormatter, Times};
pub use direct_table::DirectTable;
pub use ink::Ink;
pub use input::{Input, Rerun, RerunCoverage};
pub use page::Page;
pub use style::Style;
pub use table::{Column, Grid};
pub use text::Text;
pub(crate) use text::text;
