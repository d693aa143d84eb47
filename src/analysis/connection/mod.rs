//! Keeps the state of each connection, and writes its records.
//!
//! A [`Tracker`] follows one connection. Its methods are spread over [`tracker`], [`commands`],
//! [`effects`], [`messages`] and [`ending`]. It passes each event to the parts that it concerns:
//!
//! - [`ledger`] keeps the channels, consumers, unsettled messages and transactions.
//! - [`liveness`] watches for silences and zero windows.
//! - [`requests`] pairs replies with their requests.

mod commands;
mod effects;
mod ending;
mod epoch;
mod ledger;
mod liveness;
mod messages;
mod path;
mod requests;
mod shared;
mod tracker;

pub use shared::Shared;
pub use tracker::Tracker;
