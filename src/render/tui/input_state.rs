//! How far the input has been read.

#[derive(Clone, Copy, PartialEq)]
pub enum InputState {
    /// Files are being read, and this fraction of them is done.
    Loading(f64),
    /// A pipe or a live capture is being read.
    Streaming,
    Ended,
}
