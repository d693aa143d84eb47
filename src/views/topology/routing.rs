//! Decides whether the captured bindings account for a delivery.

use std::collections::BTreeMap;

use super::resource::{Edge, Resource};
use crate::limits;
use crate::model::topic_matches;
use crate::views::tally::Name;

/// Looks for a path of bindings by which `exchange` can route `key` to `queue`. If there is one,
/// it counts a delivery on each of its edges and returns `true`.
///
/// A binding that has been removed still counts, since a message can outlast it in its queue.
pub fn count_on_bindings(
    exchanges: &mut BTreeMap<Name, Resource>,
    exchange: &[u8],
    key: &[u8],
    queue: &[u8],
) -> bool {
    let mut search = PathSearch {
        exchanges,
        key,
        queue,
        visited: Vec::new(),
    };
    let Some(further_exchanges) = search.path_from(exchange) else {
        return false;
    };

    let mut current = exchange;
    for next in further_exchanges.iter().rev() {
        if let Some(source) = exchanges.get_mut(current)
            && let Some(edge) = source.to_exchanges.get_mut(next)
        {
            edge.delivered += 1;
        }
        current = next;
    }
    if let Some(source) = exchanges.get_mut(current)
        && let Some(edge) = source.to_queues.get_mut(queue)
    {
        edge.delivered += 1;
    }
    true
}

/// A depth-first search for a way from an exchange to a queue.
struct PathSearch<'a> {
    exchanges: &'a BTreeMap<Name, Resource>,
    key: &'a [u8],
    queue: &'a [u8],
    /// The exchanges that have been reached, since bindings between exchanges can form a loop.
    visited: Vec<&'a [u8]>,
}

impl PathSearch<'_> {
    /// Returns the exchanges that lie between this one and the queue, the last one first, or
    /// `None` if no path was found.
    fn path_from(&mut self, name: &[u8]) -> Option<Vec<Name>> {
        let exchange = self.exchanges.get(name)?;
        let key = self.key;
        let routes_key = |edge: &Edge| {
            let exchange_type = exchange.exchange_type().or(predeclared_type(name));
            has_matching_binding(exchange_type, edge, key)
        };
        if exchange.to_queues.get(self.queue).is_some_and(routes_key) {
            return Some(Vec::new());
        }

        for (next, edge) in exchange.to_exchanges.iter().take(limits::ROUTES_TRIED) {
            let may_visit =
                self.visited.len() < limits::ROUTES_TRIED && !self.visited.contains(&&**next);
            if may_visit && routes_key(edge) {
                self.visited.push(next);
                if let Some(mut path) = self.path_from(next) {
                    path.push(next.clone());
                    return Some(path);
                }
            }
        }
        None
    }
}

/// Returns the type of an exchange that the specification has every broker declare.
fn predeclared_type(exchange: &[u8]) -> Option<&[u8]> {
    let suffix = exchange.strip_prefix(b"amq.")?;
    matches!(suffix, b"direct" | b"fanout" | b"topic" | b"headers").then_some(suffix)
}

/// Returns whether one of an edge's bindings can match a message with this routing key.
fn has_matching_binding(exchange_type: Option<&[u8]>, edge: &Edge, key: &[u8]) -> bool {
    if edge.bindings.contains_key(key) {
        return true;
    }
    match exchange_type {
        Some(b"direct") => false,
        // An exchange of unknown type is taken to route by the key, as most do.
        Some(b"topic") | None => {
            let mut patterns = edge.bindings.keys().take(limits::ROUTES_TRIED);
            patterns.any(|pattern| topic_matches(pattern, key))
        }
        // Other types route by something that is not checked here, so any binding may match.
        Some(_) => !edge.bindings.is_empty(),
    }
}
