//! The tests that run the real binary. They are one program, so that they are linked only once.

#[path = "../support/mod.rs"]
mod support;

mod already_open;
mod amqp10;
mod amqp10_findings;
mod bodies;
mod boundaries;
mod broker_rules;
mod broker_state;
mod capture_points;
mod columns;
mod comments;
mod connecting;
mod crossing;
mod decoding;
mod encoder;
mod ending;
#[cfg(unix)]
mod examples;
mod export;
mod filter;
mod findings;
mod flow;
mod html;
#[cfg(unix)]
mod html_browser;
mod input;
mod jms;
mod journeys;
mod limits;
mod links;
mod matching;
mod metaq;
mod mid_stream_decoding;
mod mqtt;
mod mqtt_findings;
mod openwire;
mod openwire_findings;
mod path;
mod properties;
mod rabbitmq_stream;
mod rabbitmq_stream_findings;
mod rabbitmq_stream_saving;
mod ranges;
mod recovery;
mod redact;
mod redact_quotes;
mod relay;
mod rotation;
mod saving;
mod secrets;
mod stats;
mod stomp;
mod stomp_findings;
mod tls;
mod tui;
mod usage;
mod verdict;
mod views;
mod waiting;
mod watching;
mod websocket;
mod websocket_saving;
