//! The counters that the statistics and the topology share. All of them work in bounded memory.

mod busiest;
mod consumers;
mod counts;
mod name;

pub use self::busiest::{Busiest, Ranked};
pub use self::consumers::{ConsumerStats, Consumers, ConsumersByQueue, FlowControl};
pub use self::counts::{Activity, Counts};
pub use self::name::{Name, capped, capped_copy, vhost_of};
