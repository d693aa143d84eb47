//! What TCP shows of the path between the two sides.

/// Something that the path has done to one connection.
pub enum PathObservation {}
