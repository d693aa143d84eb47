//! A client's subscriptions, and which of them a delivery belongs to.
//!
//! A delivery names only its topic, so it is compared with the topic filters. In a filter, `+`
//! stands for one level of a topic, and a final `#` for any number of them.

use foldhash::HashMap;

use super::limits::{ENTRY_SIZE, FILTERS_COMPARED, LEVELS_INDEXED};
use crate::limits::Limit;
use crate::model::Sharing;
use crate::util::budget::Share;

/// The subscriptions of one connection, and its unanswered requests to change them.
pub struct Subscriptions {
    /// The subscriptions by their [`stem`], so that a delivery is compared with only a few.
    by_stem: HashMap<Box<[u8]>, Vec<Subscription>>,
    /// The filters of each SUBSCRIBE and UNSUBSCRIBE that has had no answer, by its packet id.
    requested: HashMap<u16, Vec<Box<[u8]>>>,
    memory: Share,
}

pub struct Subscription {
    /// The filter as the client gave it.
    pub filter: Box<[u8]>,
    /// The number that the broker is to put on its deliveries, in MQTT 5.
    identifier: Option<u32>,
}

impl Subscriptions {
    pub fn new(memory: Share) -> Self {
        Subscriptions {
            by_stem: HashMap::default(),
            requested: HashMap::default(),
            memory,
        }
    }

    /// Adds a subscription, or renews the one with this filter. Returns whether it is new.
    pub fn add(&mut self, filter: &[u8], identifier: Option<u32>) -> Result<bool, &'static Limit> {
        let stem = stem(filter);
        let mut alike = self.by_stem.get_mut(stem).into_iter().flatten();
        if let Some(known) = alike.find(|known| *known.filter == *filter) {
            known.identifier = identifier;
            return Ok(false);
        }
        if self.by_stem.get(stem).map_or(0, Vec::len) == FILTERS_COMPARED.max {
            return Err(&FILTERS_COMPARED);
        }
        self.memory.grow(memory_size(filter))?;
        let alike = self.by_stem.entry(stem.into()).or_default();
        alike.push(Subscription {
            filter: filter.into(),
            identifier,
        });
        Ok(true)
    }

    pub fn remove(&mut self, filter: &[u8]) {
        let stem = stem(filter);
        let Some(alike) = self.by_stem.get_mut(stem) else {
            return;
        };
        if let Some(index) = alike.iter().position(|known| *known.filter == *filter) {
            alike.remove(index);
            self.memory.shrink(memory_size(filter));
        }
        if alike.is_empty() {
            self.by_stem.remove(stem);
        }
    }

    /// Returns the subscription that a delivery belongs to. If several match, it is the one with
    /// the most levels in front of its first wildcard.
    pub fn receiver(&self, topic: &[u8], identifier: Option<u32>) -> Option<&Subscription> {
        let ends = level_ends(topic).take(LEVELS_INDEXED);
        let stems = std::iter::once(0).chain(ends).map(|end| &topic[..end]);
        let is_receiver = |subscription: &&Subscription| {
            (identifier.is_none() || subscription.identifier == identifier)
                && matches(without_share_prefix(&subscription.filter), topic)
        };
        stems
            .filter_map(|stem| self.by_stem.get(stem)?.iter().find(is_receiver))
            .last()
    }

    /// Keeps the filters of a request until its answer, which gives only a code for each.
    pub fn request<'a>(
        &mut self,
        packet_id: u16,
        filters: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), &'static Limit> {
        self.answer(packet_id);
        let mut kept = Vec::new();
        let all_kept = filters.into_iter().try_for_each(|filter| {
            self.memory.grow(memory_size(filter))?;
            kept.push(filter.into());
            Ok(())
        });
        self.requested.insert(packet_id, kept);
        all_kept
    }

    /// Returns the filters of the request with this packet id, or none if it was not captured.
    pub fn answer(&mut self, packet_id: u16) -> Vec<Box<[u8]>> {
        let filters = self.requested.remove(&packet_id).unwrap_or_default();
        self.memory
            .shrink(filters.iter().map(|filter| memory_size(filter)).sum());
        filters
    }
}

/// Returns the bytes of memory that are charged for keeping a filter and its stem.
fn memory_size(filter: &[u8]) -> usize {
    2 * (ENTRY_SIZE + filter.len())
}

/// Returns how the broker hands out the messages that match a filter. The clients in a shared
/// subscription take turns, as on a queue.
pub fn sharing(filter: &[u8]) -> Sharing {
    if without_share_prefix(filter).len() < filter.len() {
        Sharing::Queue
    } else {
        Sharing::Copies
    }
}

/// Returns the filter without the `$share/GROUP/` of a shared subscription, or EMQX's `$queue/`.
fn without_share_prefix(filter: &[u8]) -> &[u8] {
    let behind_group = filter
        .strip_prefix(b"$share/")
        .and_then(|rest| Some(&rest[memchr::memchr(b'/', rest)? + 1..]));
    behind_group
        .or(filter.strip_prefix(b"$queue/"))
        .unwrap_or(filter)
}

/// Returns the levels in front of a filter's first wildcard. Every topic that matches the filter
/// starts with them.
fn stem(filter: &[u8]) -> &[u8] {
    let filter = without_share_prefix(filter);
    let wildcard = memchr::memchr2(b'+', b'#', filter).unwrap_or(usize::MAX);
    let ends = level_ends(filter).take(LEVELS_INDEXED);
    &filter[..ends.take_while(|&end| end < wildcard).last().unwrap_or(0)]
}

/// Returns the index at which each level of a topic or a filter ends.
fn level_ends(name: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'/', name).chain([name.len()])
}

/// Returns whether a topic matches a filter that has no `$share` prefix.
fn matches(filter: &[u8], topic: &[u8]) -> bool {
    // The broker's own topics, such as `$SYS`, have to be asked for by name.
    if topic.starts_with(b"$") && !filter.starts_with(b"$") {
        return false;
    }
    let is_slash = |&byte: &u8| byte == b'/';
    let mut levels = topic.split(is_slash);
    for wanted in filter.split(is_slash) {
        match (wanted, levels.next()) {
            (b"#", _) => return true,
            (b"+", Some(_)) => {}
            (_, Some(level)) if level == wanted => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::budget::Budget;

    #[test]
    fn a_filter_takes_the_topics_that_the_standard_gives_it() {
        for (filter, topic, is_taken) in [
            ("a/b", "a/b", true),
            ("a/b", "a/b/c", false),
            ("a/b", "a/bc", false),
            ("a/#", "a", true),
            ("a/#", "a/b/c", true),
            ("a/+", "a", false),
            ("a/+", "a/", true),
            ("a/+/c", "a/b/c", true),
            ("+/+", "/a", true),
            ("/+", "/a", true),
            ("+", "/a", false),
            ("#", "$SYS/load", false),
            ("+/load", "$SYS/load", false),
            ("$SYS/#", "$SYS/load", true),
            ("$share/workers/jobs/+", "jobs/resize", true),
            ("$share/workers/#", "$SYS/load", false),
            ("$queue/jobs", "jobs", true),
        ] {
            let mut subscriptions = Subscriptions::new(Budget::default().share());
            subscriptions.add(filter.as_bytes(), None).unwrap();
            let receiver = subscriptions.receiver(topic.as_bytes(), None);
            assert_eq!(receiver.is_some(), is_taken, "{filter} {topic}");
            subscriptions.remove(filter.as_bytes());
            assert_eq!(subscriptions.memory.size(), 0);
        }
    }
}
