//! What spans connections: which publish a delivery goes back to, which reply answers which call, and
//! which two connections are the legs of one through a proxy.

pub mod journeys;
pub mod legs;
pub mod rpc;
pub mod vhost;
