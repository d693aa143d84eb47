//! A protocol analyzer for message brokers.

mod analysis;
mod budget;
mod capture;
#[doc(hidden)]
pub mod cli;
mod content;
mod cursor;
mod export;
mod filter;
mod json;
mod limits;
mod model;
mod net;
mod pipeline;
mod protocol;
mod render;
mod schema;
mod tally;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5672);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
