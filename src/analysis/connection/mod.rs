//! Keeps the state of each connection, and writes its records.
//!
//! A [`Tracker`] follows one connection. Its methods are spread over [`tracker`], [`seeding`],
//! [`commands`], [`effects`], [`messages`], [`counting`], [`session`], [`review`] and [`ending`].
//! It passes each event to the parts that it concerns:
//!
//! - [`ledger`] keeps the channels, consumers, unsettled messages and transactions.
//! - [`liveness`] watches for silences and zero windows, and [`cadence`] infers their timeouts.
//! - [`path`] watches for losses and delays in TCP.
//! - [`requests`] pairs replies with their requests, and [`holds`] times the waits for credit.
//!
//! A connection that has ended badly waits in [`lost`] until the capture has shown the cause.
//! [`epoch`] keeps bytes that the capture lacks from causing findings.

mod cadence;
mod commands;
mod counting;
mod effects;
mod ending;
mod epoch;
mod holds;
mod ledger;
mod liveness;
mod lost;
mod messages;
mod path;
mod requests;
mod review;
mod seeding;
mod session;
mod shared;
mod tracker;

pub use lost::LostConnections;
pub use shared::Shared;
pub use tracker::Tracker;
