//! Links what happens on different connections.
//!
//! - [`journeys`] finds the publish that a delivery goes back to.
//! - [`rpc`] finds the call that a reply answers.
//! - [`legs`] finds two connections that are the same one, seen on both sides of a proxy.

pub mod identity;
pub mod journeys;
pub mod legs;
pub mod publishes;
pub mod rpc;
pub mod vhost;
