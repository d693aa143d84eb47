//! Links what happens on different connections.
//!
//! - [`journeys`] finds the publish that a delivery goes back to.
//! - [`rpc`] finds the call that a reply answers.
//! - [`routes`] and [`backlog`] find the messages that pile up, or that reach no consumer.
//! - [`brokers`] finds the attempts to connect that fail, and the connections that end together.
//! - [`clients`] finds the new connection of a client that has lost one.
//! - [`sessions`] finds the connection that has taken another's session over.
//! - [`legs`] finds two connections that are the same one, seen on both sides of a proxy.

mod active;
pub mod backlog;
pub mod broker;
pub mod brokers;
pub mod clients;
pub mod identity;
pub mod journeys;
pub mod legs;
mod publishes;
pub mod queue_start;
pub mod routes;
pub mod rpc;
pub mod sessions;
pub mod twins;
pub mod vhost;
