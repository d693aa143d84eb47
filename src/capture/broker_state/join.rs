//! Makes one state of all the listings. Of an object that is listed twice, the later entry is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::net::SocketAddr;

use super::listing::{ChannelId, Listing};
use super::vhost;
use crate::model::{
    BrokerState, ListedChannel, ListedConnection, ListedConsumer, ListedQueue, Routes,
    is_server_named,
};

/// A connection's client and server.
type AddressPair = (SocketAddr, SocketAddr);

pub fn join(mut listings: Vec<Listing>) -> BrokerState {
    let connections = connections(&mut listings);
    vhost::fill_in(&mut listings, &connections);
    let routes = routes(&mut listings);
    let alarms: BTreeSet<_> = listings
        .iter()
        .flat_map(|listing| &listing.alarms)
        .collect();
    let alarms = alarms.into_iter().map(|alarm| alarm.to_string()).collect();
    BrokerState::new(connections, queues(listings), routes, alarms)
}

/// Gives each connection its channels, and each channel its consumers. Those whose connection is
/// not listed are dropped.
fn connections(listings: &mut [Listing]) -> Vec<ListedConnection> {
    let mut connections: BTreeMap<AddressPair, ListedConnection> = BTreeMap::new();
    let mut pairs_by_id = HashMap::new();
    for row in listings
        .iter_mut()
        .flat_map(|listing| take(&mut listing.connections))
    {
        let pair = (row.connection.client, row.connection.server);
        pairs_by_id.extend(row.ids.into_iter().map(|id| (id, pair)));
        connections.insert(pair, row.connection);
    }

    let mut channels: BTreeMap<(AddressPair, u16), ListedChannel> = BTreeMap::new();
    let mut channels_by_pid = HashMap::new();
    for row in listings
        .iter_mut()
        .flat_map(|listing| take(&mut listing.channels))
    {
        if let Some(&pair) = pairs_by_id.get(&row.connection_id) {
            let channel = (pair, row.channel.number);
            channels_by_pid.extend(row.pid.map(|pid| (pid, channel)));
            channels.insert(channel, row.channel);
        }
    }

    // A tag is unique only on its channel.
    let mut consumers: BTreeMap<((AddressPair, u16), String), ListedConsumer> = BTreeMap::new();
    for row in listings
        .iter_mut()
        .flat_map(|listing| take(&mut listing.consumers))
    {
        let channel = match row.channel_id {
            ChannelId::Pid(pid) => channels_by_pid.get(&pid).copied(),
            ChannelId::Number {
                connection_id,
                number,
            } => pairs_by_id.get(&connection_id).map(|&pair| (pair, number)),
        };
        if let Some(channel) = channel {
            consumers.insert((channel, row.consumer.tag.clone()), row.consumer);
        }
    }

    for (((pair, number), _), consumer) in consumers {
        let unlisted = || ListedChannel {
            number,
            ..ListedChannel::default()
        };
        channels
            .entry((pair, number))
            .or_insert_with(unlisted)
            .consumers
            .push(consumer);
    }
    for ((pair, _), channel) in channels {
        connections
            .entry(pair)
            .and_modify(|connection| connection.channels.push(channel));
    }
    connections.into_values().collect()
}

fn queues(listings: Vec<Listing>) -> Vec<ListedQueue> {
    let mut placed = BTreeMap::new();
    // Two queues with one name may be in different virtual hosts, so both are kept if theirs is
    // unknown.
    let mut without_vhost = Vec::new();
    for queue in listings.into_iter().flat_map(|listing| listing.queues) {
        if let Some(vhost) = &queue.vhost {
            placed.insert((vhost.clone(), queue.name.clone()), queue);
        } else {
            without_vhost.push(queue);
        }
    }
    placed.into_values().chain(without_vhost).collect()
}

/// Returns the exchanges and bindings of each virtual host.
fn routes(listings: &mut [Listing]) -> HashMap<String, Routes> {
    let complete = complete_vhosts(listings);
    let mut routes: HashMap<String, Routes> = HashMap::new();
    for listing in listings {
        for vhost in listing
            .queues
            .iter()
            .filter_map(|queue| queue.vhost.clone())
        {
            let is_complete = complete.contains(&vhost);
            routes.entry(vhost).or_default().is_complete = is_complete;
        }
        for row in take(&mut listing.exchanges) {
            if let Some(vhost) = row.vhost {
                routes
                    .entry(vhost)
                    .or_default()
                    .exchanges
                    .insert(row.name, row.exchange);
            }
        }
        for row in take(&mut listing.bindings) {
            if let Some(vhost) = row.vhost {
                let bindings = routes
                    .entry(vhost)
                    .or_default()
                    .bindings
                    .entry(row.source)
                    .or_default();
                bindings.entry(row.key).or_default().insert(row.destination);
            }
        }
    }
    routes
}

/// Returns the virtual hosts of which every queue and every binding is listed.
///
/// A listing of the bindings of one exchange or one queue looks like any other. But only a full one
/// has the default exchange's binding for each of the queues.
fn complete_vhosts(listings: &[Listing]) -> HashSet<String> {
    let whole = || listings.iter().filter(|listing| listing.is_whole);
    let default_bindings: HashSet<_> = whole()
        .flat_map(|listing| &listing.bindings)
        .filter(|binding| binding.source.is_empty())
        .filter_map(|binding| Some((binding.vhost.as_ref()?, &binding.key)))
        .collect();
    let (bound, unbound): (Vec<_>, Vec<_>) = whole()
        .flat_map(|listing| &listing.queues)
        .filter_map(|queue| Some((queue.vhost.as_ref()?, &queue.name)))
        .partition(|queue| default_bindings.contains(queue));

    let mut complete: HashSet<_> = bound.into_iter().map(|(vhost, _)| vhost.clone()).collect();
    for (vhost, queue) in unbound {
        // A temporary queue may have gone between the two listings.
        if !is_server_named(queue) {
            complete.remove(vhost);
        }
    }
    complete
}
