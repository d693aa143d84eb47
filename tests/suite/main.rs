//! The tests that run the real binary. They are one program, so that they are linked only once.

#[path = "../support/mod.rs"]
mod support;

mod already_open;
mod amqp10;
mod amqp10_findings;
mod boundaries;
mod broker_rules;
mod broker_state;
mod capture_points;
mod columns;
mod connecting;
mod decoding;
mod encoder;
mod ending;
mod examples;
mod export;
mod filter;
mod findings;
mod flow;
mod input;
mod jms;
mod journeys;
mod limits;
mod links;
mod matching;
mod metaq;
mod mid_stream_decoding;
mod openwire;
mod openwire_findings;
mod path;
mod properties;
mod ranges;
mod recovery;
mod relay;
mod rotation;
mod saving;
mod secrets;
mod stats;
mod tls;
mod tui;
mod usage;
mod verdict;
mod views;
mod waiting;
mod watching;
