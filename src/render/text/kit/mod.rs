//! What the text renderer draws with: safe text, pages, tables, trees, and the words for values.

pub mod describe;
mod direct_table;
mod fit;
mod ink;
mod marks;
mod page;
mod style;
mod table;
mod text;
pub mod tree;
pub mod units;
pub mod value;

pub use direct_table::DirectTable;
pub use ink::Ink;
pub use page::Page;
pub use style::{Clock, Input, Stamper, Style, Times};
pub use table::{Column, Grid};
pub use text::Text;
pub(crate) use text::text;
