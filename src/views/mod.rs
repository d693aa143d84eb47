//! What each view shows, as data: grouped, folded and judged, but not drawn.
//!
//! A view is a [`Sink`](crate::model::Sink) that turns the selected records into typed rows. It
//! knows nothing of colours, widths or output formats. The renderers in `render` draw those rows,
//! so they all agree on what a capture holds.

pub mod alerts;
pub mod arguments;
mod best;
mod channel_label;
pub mod connections;
mod extent;
pub mod findings;
pub mod heartbeats;
pub mod journeys;
pub mod messages;
pub mod readability;
mod roster;
pub mod seconds;
pub mod sequence;
pub mod spool;
pub mod stats;
pub mod summary;
pub mod tally;
mod tally_sink;
mod temporary_file;
pub mod timeline;
pub mod topology;
pub mod trends;
pub mod wire_excerpt;
pub mod workload;

pub use best::Best;
pub use channel_label::ChannelLabel;
pub use extent::Extent;
pub use roster::Roster;
pub use tally_sink::TallySink;
pub use temporary_file::{TemporaryFile, in_temporary_file};
