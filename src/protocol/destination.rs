//! Translates the destinations of JMS brokers into the routes that all protocols have in common.

use crate::model::Route;

/// Returns the [common route](crate::model::Message::common_route) of `queue://NAME` or
/// `topic://NAME`, and `None` for any other address.
pub fn common_route(address: &[u8]) -> Option<Route<'_>> {
    let queue = address.strip_prefix(b"queue://").map(Route::to_queue);
    queue.or_else(|| address.strip_prefix(b"topic://").map(Route::to_topic))
}
