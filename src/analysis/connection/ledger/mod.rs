//! Keeps track of one connection's channels, consumers, unsettled messages and transactions.
//!
//! It works from messages and from the [`Effect`](crate::model::Effect)s of commands alone, so it
//! is the same for every protocol. Each entry notes its [`Epoch`](super::epoch::Epoch), which is a
//! stretch of the connection in which the capture has lost no bytes. So a settlement that the
//! capture has lost is not taken for one that was never sent.
//!
//! The state is nested like this:
//!
//! - A [`Ledger`] has [`channel`]s and open [`transactions`].
//! - A channel has [`consumers`], and for each direction its [`outstanding`] messages.
//! - Each consumer is a [`subscription`], and each of those messages an [`entry`].
//!
//! [`lifecycle`] opens and closes channels. [`dispatch`] adds messages, with the help of
//! [`consuming`] and [`publishing`]. [`settling`] and [`proposals`] take messages off again, and
//! [`review`] reports what is left. For a consumer that subscribed before the capture, [`seeding`]
//! enters what the broker's state says, and [`inference`] works out the rest from the timing of its
//! deliveries and acks, which [`pace`] follows.

mod by_name;
mod channel;
mod connection_ledger;
mod consumers;
mod consuming;
mod context;
mod dispatch;
mod empty_queues;
mod entry;
mod inference;
mod lifecycle;
mod outstanding;
mod pace;
mod proposals;
mod publishing;
mod recent_settlements;
mod results;
mod review;
mod seeding;
mod settling;
mod subscription;
mod transactions;

pub use connection_ledger::Ledger;
pub use context::{Budgets, Context};
pub use entry::Settled;
pub use lifecycle::is_error;
pub use results::{CommandResult, MessageFacts};
