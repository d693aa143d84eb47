//! Builds a map for the formats in which any value can be a key. A JSON key is always text.

use foldhash::HashSet;

use crate::json::key_text;
use crate::model::{Node, Table};

/// Builds a map in which a key that is not text is named by its JSON. If that name is taken, as `1`
/// is by `"1"`, the number of its entry is added to it.
pub fn map(entries: impl IntoIterator<Item = (Node, Node)>) -> Node {
    let entries: Vec<_> = entries.into_iter().collect();
    let texts = || entries.iter().filter_map(|(key, _)| key.value().as_text());
    let mut taken = HashSet::default();
    if texts().count() < entries.len() {
        taken.extend(texts().map(<[u8]>::to_vec));
    }

    let mut table = Table::default();
    for (index, (key, node)) in entries.into_iter().enumerate() {
        let mut name = key_text(key.value());
        while key.value().as_text().is_none() && !taken.insert(name.clone()) {
            name.extend(format!(" (entry {})", index + 1).bytes());
        }
        table.push(name, node);
    }
    Node::Map(table)
}
