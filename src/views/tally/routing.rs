//! Decides whether the captured bindings account for a delivery.

use std::collections::BTreeMap;

use super::{Link, Name, Place};
use crate::limits;

/// Counts a delivery on each link of a path by which `exchange` can route `key` to `queue`, if there is one.
/// A binding that is gone still counts, since a message can wait in its queue for longer.
pub fn credit(
    exchanges: &mut BTreeMap<Name, Place>,
    exchange: &[u8],
    key: &[u8],
    queue: &[u8],
) -> bool {
    let (mut detour, mut visited) = (Vec::new(), Vec::new());
    if !search(exchanges, exchange, (key, queue), &mut detour, &mut visited) {
        return false;
    }
    let mut from = exchange;
    for to in detour.iter().rev() {
        if let Some(link) = exchanges
            .get_mut(from)
            .and_then(|place| place.to_exchanges.get_mut(to))
        {
            link.delivered += 1;
        }
        from = to;
    }
    exchanges
        .get_mut(from)
        .and_then(|place| place.to_queues.get_mut(queue))
        .map(|link| link.delivered += 1)
        .is_some()
}

/// On success, `detour` has the further exchanges on the way, the last first.
fn search(
    exchanges: &BTreeMap<Name, Place>,
    from: &[u8],
    (key, queue): (&[u8], &[u8]),
    detour: &mut Vec<Name>,
    visited: &mut Vec<Name>,
) -> bool {
    let Some(source) = exchanges.get(from) else {
        return false;
    };
    let passes = |link| admits(source.exchange_type().or(standard_type(from)), link, key);
    if source.to_queues.get(queue).is_some_and(passes) {
        return true;
    }
    for (next, link) in source.to_exchanges.iter().take(limits::ROUTES_TRIED) {
        if visited.len() < limits::ROUTES_TRIED && !visited.contains(next) && passes(link) {
            visited.push(next.clone());
            if search(exchanges, next, (key, queue), detour, visited) {
                detour.push(next.clone());
                return true;
            }
        }
    }
    false
}

/// The specification has every broker declare these.
fn standard_type(exchange: &[u8]) -> Option<&[u8]> {
    exchange
        .strip_prefix(b"amq.")
        .filter(|&it| matches!(it, b"direct" | b"fanout" | b"topic" | b"headers"))
}

/// Only the routing key is judged. An exchange of unknown type is taken to go by it, as most do.
fn admits(exchange_type: Option<&[u8]>, link: &Link, key: &[u8]) -> bool {
    let mut patterns = link.bindings.keys();
    match exchange_type {
        _ if link.bindings.contains_key(key) => true,
        Some(b"direct") => false,
        Some(b"topic") | None => patterns
            .take(limits::ROUTES_TRIED)
            .any(|pattern| topic_matches(pattern, key)),
        Some(_) => patterns.next().is_some(),
    }
}

/// `*` stands for one word, and `#` for any number.
fn topic_matches(pattern: &[u8], key: &[u8]) -> bool {
    fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        text.split(|&byte| byte == b'.')
            .filter(move |_| !text.is_empty())
    }
    let (mut wanted, mut given) = (words(pattern), words(key));
    // The places after the latest `#`, from which it can be made to take one word more.
    let mut retry = None;
    loop {
        let want = wanted.next();
        if want == Some(b"#") {
            retry = Some((wanted.clone(), given.clone()));
            continue;
        }
        match (want, given.next()) {
            (None, None) => return true,
            (Some(want), Some(word)) if want == b"*" || want == word => {}
            _ => {
                let Some((after, rest)) = &mut retry else {
                    return false;
                };
                if rest.next().is_none() {
                    return false;
                }
                (wanted, given) = (after.clone(), rest.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plainly(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => (0..=key.len()).any(|taken| plainly(rest, &key[taken..])),
            ([want, rest @ ..], [word, others @ ..]) => {
                (*want == "*" || want == word) && plainly(rest, others)
            }
            _ => pattern.is_empty() && key.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn topics_match_as_their_definition_says(
            pattern in prop::collection::vec(prop::sample::select(&["a", "b", "*", "#"][..]), 0..6),
            key in prop::collection::vec(prop::sample::select(&["a", "b"][..]), 0..6),
        ) {
            let matches = topic_matches(pattern.join(".").as_bytes(), key.join(".").as_bytes());
            prop_assert_eq!(matches, plainly(&pattern, &key));
        }
    }
}
