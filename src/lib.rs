//! A protocol analyzer for message brokers: AMQP 0-9-1 and 1.0, OpenWire, RabbitMQ streams, STOMP,
//! MQTT and MetaQ.
//!
//! Most people want the `amqp-inspect` program. This library gives its records to Rust code:
//!
//! ```
//! use std::{fs::File, ops::ControlFlow};
//!
//! let mut bodies = Vec::new();
//! amqp_inspect::inspect(File::open("captures/hello.pcap")?, |record| {
//!     match record.body() {
//!         Some(body) => bodies.push(body.to_vec()),
//!         None if record.kind() == "finding" => eprintln!("{}", record.to_json()),
//!         None => {}
//!     }
//!     ControlFlow::Continue(())
//! })?;
//! assert_eq!(bodies.len(), 20);
//! assert_eq!(bodies[0], b"hello rabbitmq~0");
//! # std::io::Result::Ok(())
//! ```

mod analysis;
mod api;
mod capture;
#[doc(hidden)]
pub mod cli;
mod console;
mod content;
mod export;
mod filter;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod json;
mod limits;
mod model;
mod net;
mod os;
mod pipeline;
mod protocol;
mod render;
mod schema;
mod stream;
mod util;
mod views;

pub use api::{Record, inspect};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5672);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
