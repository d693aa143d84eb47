//! Works out the virtual host of rabbitmqctl's queues, bindings and exchanges, which it leaves out.
//!
//! Each of its listings covers one virtual host. A connection names its virtual host, so the queues
//! that its consumers read must be in that one too.

use std::collections::{HashMap, HashSet};

use super::listing::Listing;
use crate::model::{ListedConnection, ListedQueue, is_server_named, only};

/// The queues that have a listed consumer, for each virtual host.
type Consumed<'a> = HashMap<&'a str, HashSet<&'a str>>;

/// Fills in the virtual hosts that the consumers show, and leaves the others absent.
pub fn fill_in(listings: &mut [Listing], connections: &[ListedConnection]) {
    let consumed = consumed_queues(connections);
    let mut queue_listings: Vec<_> = listings
        .iter_mut()
        .map(|listing| &mut listing.queues)
        .filter(|queues| queues.iter().any(|queue| queue.vhost.is_none()))
        .collect();
    let vhosts: Vec<_> = queue_listings
        .iter()
        .map(|queues| vhost_of(queues, &consumed))
        .collect();

    for (queues, vhost) in queue_listings.iter_mut().zip(&vhosts) {
        // If two listings fit the same virtual host, neither is trusted. One of them may be of
        // another virtual host whose queues have the same names.
        if only(vhosts.iter().filter(|other| *other == vhost)).is_some() {
            for queue in queues.iter_mut().filter(|queue| queue.vhost.is_none()) {
                queue.vhost = vhost.map(String::from);
            }
        }
    }
    if let [Some(vhost)] = vhosts[..] {
        fill_in_routes(listings, vhost);
    }
}

fn consumed_queues(connections: &[ListedConnection]) -> Consumed<'_> {
    let mut consumed = Consumed::new();
    for connection in connections {
        let Some(vhost) = &connection.vhost else {
            continue;
        };
        for consumer in connection
            .channels
            .iter()
            .flat_map(|channel| &channel.consumers)
        {
            consumed.entry(vhost).or_default().insert(&consumer.queue);
        }
    }
    consumed
}

/// Returns the virtual host whose consumers all read from these queues, if there is only one.
fn vhost_of<'a>(queues: &[ListedQueue], consumed: &Consumed<'a>) -> Option<&'a str> {
    let in_use = queues.iter().filter(|queue| queue.consumers != Some(0));
    let in_use: HashSet<_> = in_use.map(|queue| queue.name.as_str()).collect();
    let fitting = consumed.iter().filter(|(_, names)| {
        !names.is_disjoint(&in_use) && names.difference(&in_use).all(|name| is_server_named(name))
    });
    only(fitting).map(|(vhost, _)| *vhost)
}

/// Puts the bindings and exchanges in the queues' virtual host. Nothing ties an exchange to a
/// consumer, so this is done only if there is one listing of each, and the exchanges include every
/// one that has a binding.
fn fill_in_routes(listings: &mut [Listing], vhost: &str) {
    let (mut bindings, mut exchanges) = (Vec::new(), Vec::new());
    for listing in listings {
        if listing.bindings.iter().any(|row| row.vhost.is_none()) {
            bindings.push(&mut listing.bindings);
        }
        if listing.exchanges.iter().any(|row| row.vhost.is_none()) {
            exchanges.push(&mut listing.exchanges);
        }
    }
    let Some(bindings) = only(bindings) else {
        return;
    };
    for row in bindings.iter_mut() {
        row.vhost.get_or_insert_with(|| vhost.into());
    }

    let Some(exchanges) = only(exchanges) else {
        return;
    };
    let names: HashSet<_> = exchanges.iter().map(|row| &row.name).collect();
    if bindings.iter().all(|row| names.contains(&row.source)) {
        for row in exchanges {
            row.vhost.get_or_insert_with(|| vhost.into());
        }
    }
}
