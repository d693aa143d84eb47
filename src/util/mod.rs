//! General tools that know nothing of brokers or captures.

pub mod budget;
pub mod cursor;
pub mod read;
pub mod recent;
