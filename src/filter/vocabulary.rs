//! Checks the field names in a filter, so that a typo is an error and not an empty result.
//!
//! The names come from `schema` and from the protocols' descriptors.

use std::sync::LazyLock;

use super::path::{self, Path, Step};
use crate::model::{FieldDefinition, Holds, lossy};
use crate::protocol::{DESCRIPTORS, Vocabulary};
use crate::schema::definitions::{NESTED, TOP_LEVEL};

/// The fields that can stand at one place in a record. Several protocols may define the same name.
struct FieldTable {
    /// The names that lead to that place. There are none for the top level.
    path: &'static [&'static str],
    fields: Vec<FieldDefinition>,
}

static TABLES: LazyLock<Vec<FieldTable>> = LazyLock::new(|| {
    let of_protocols = |path, fields: fn(Vocabulary) -> Vec<FieldDefinition>| FieldTable {
        path,
        fields: vocabularies().flat_map(fields).collect(),
    };
    let mut tables = vec![
        FieldTable {
            path: &[],
            fields: TOP_LEVEL.concat(),
        },
        of_protocols(&["envelope"], |vocabulary| vocabulary.envelope),
        of_protocols(&["properties"], |vocabulary| vocabulary.properties),
        of_protocols(&["args"], |vocabulary| {
            let commands = vocabulary.commands.into_iter();
            commands.flat_map(|command| command.arguments).collect()
        }),
    ];
    tables.extend(NESTED.iter().map(|&(path, fields)| FieldTable {
        path,
        fields: fields.to_vec(),
    }));
    tables
});

/// The tables whose fields may be named without their prefix.
const OPTIONAL_PREFIXES: [&str; 3] = ["envelope", "properties", "args"];

/// The prefixes of Wireshark's fields for the layers below a broker's protocol.
const WIRESHARK_LAYERS: [&str; 4] = ["tcp", "ip", "ipv6", "frame"];

/// Returns the names that each protocol defines.
pub fn vocabularies() -> impl Iterator<Item = Vocabulary> {
    DESCRIPTORS
        .iter()
        .map(|descriptor| (descriptor.vocabulary)())
}

/// Looks up a field of the table at `path`. If its definitions differ, the result allows them all.
fn look_up(path: &[&str], name: &[u8]) -> Option<FieldDefinition> {
    let Some(table) = TABLES.iter().find(|table| table.path == path) else {
        // JSON spells any value that is not text as `{"base64": ...}`.
        let base64 = FieldDefinition {
            name: "base64",
            holds: Holds::Text,
        };
        return (name == b"base64").then_some(base64);
    };
    let definitions = table
        .fields
        .iter()
        .filter(|field| field.name.as_bytes() == name);
    definitions.copied().reduce(|one, other| {
        let holds = match (one.holds, other.holds) {
            _ if one.holds == other.holds => one.holds,
            (Holds::Table, _) | (_, Holds::Table) => Holds::Table,
            _ => Holds::Text,
        };
        FieldDefinition { holds, ..one }
    })
}

/// The field that a path leads to.
pub struct KnownField {
    /// The names in the path, without list indexes. They end at a table that can hold any key.
    pub names: Vec<&'static str>,
    pub holds: Holds,
}

/// Looks up a full path. The error is the index of the first step that leads nowhere.
pub fn field_at(path: &[Step]) -> Result<KnownField, usize> {
    let mut known = KnownField {
        names: Vec::new(),
        holds: Holds::Fields,
    };
    for (index, step) in path.iter().enumerate() {
        if known.holds == Holds::Table {
            break;
        }
        let is_list_index = step.name.iter().all(u8::is_ascii_digit);
        if !is_list_index {
            let field = look_up(&known.names, &step.name).ok_or(index)?;
            known.names.push(field.name);
            known.holds = field.holds;
        }
    }
    Ok(known)
}

/// The error for a path that leads to no field.
pub struct UnknownField {
    /// The index of the first step of the path that leads nowhere.
    pub step: usize,
    pub problem: String,
}

/// Returns the full paths that a path in a filter can mean, since its prefix may be left out.
pub fn resolve(path: &[Step]) -> Result<Vec<Path>, UnknownField> {
    let mut candidates = vec![path.to_vec()];
    // `type` and `properties` always mean the record's own fields. The tables with optional
    // prefixes have fields of those names too, which mean something else.
    if !matches!(&*path[0].name, b"type" | b"properties") {
        candidates.extend(OPTIONAL_PREFIXES.map(|prefix| [&[Step::new(prefix)], path].concat()));
    }

    let mut paths = Vec::new();
    // If no candidate is valid, the error is about the one that got furthest.
    let mut furthest = 0;
    for candidate in candidates {
        let prefix_length = candidate.len() - path.len();
        match field_at(&candidate) {
            Ok(_) => paths.push(candidate),
            Err(step) => furthest = furthest.max(step - prefix_length),
        }
    }
    // The statistics list a delivery under the queue that its consumer subscribed to.
    if path::is_only(path, "queue") {
        paths.push(vec![Step::new("subscription")]);
    }
    if paths.is_empty() {
        return Err(UnknownField {
            step: furthest,
            problem: describe_unknown(&path[..=furthest]),
        });
    }
    Ok(paths)
}

/// Returns the paths that a search of `body` looks at.
pub fn body_content() -> Vec<Path> {
    ["text", "base64", "value"]
        .map(|part| vec![Step::new("body"), Step::new(part)])
        .into()
}

/// Words the error for a path whose last name is unknown.
fn describe_unknown(path: &[Step]) -> String {
    let steps: Vec<_> = path.iter().map(|step| lossy(&step.name)).collect();
    let typed = steps.join(".");
    let mut wireshark_prefixes = DESCRIPTORS
        .iter()
        .filter_map(|descriptor| descriptor.wireshark_prefix)
        .chain(WIRESHARK_LAYERS);
    if wireshark_prefixes.any(|prefix| prefix == steps[0]) {
        return format!(
            "unknown field \"{typed}\"; fields are not Wireshark's but the keys of --json, \
             such as routing_key, client or packet"
        );
    }

    let nearest = nearest_field(&typed, &steps[steps.len() - 1], steps.len());
    format!("unknown field \"{typed}\"; the nearest is \"{nearest}\"")
}

/// Returns the known path that is most like the typed one, whether its last name was misspelt or
/// belongs in another table.
fn nearest_field(typed_path: &str, last_name: &str, step_count: usize) -> String {
    let candidates = TABLES.iter().flat_map(|table| {
        // A name that was typed without a prefix is suggested without one, if it needs none.
        let is_optional = table
            .path
            .iter()
            .all(|name| OPTIONAL_PREFIXES.contains(name));
        let prefix = if step_count == 1 && is_optional {
            &[]
        } else {
            table.path
        };
        let names = table.fields.iter().map(|field| field.name);
        names.map(move |name| (name, [prefix, &[name]].concat().join(".")))
    });
    let nearest = candidates.min_by_key(|(name, path)| {
        // A likeness of the last name alone counts for less than one of the whole path.
        let by_last_name = edit_distance(name, last_name) * 2 + 1;
        edit_distance(path, typed_path).min(by_last_name)
    });
    nearest.map(|(_, path)| path).unwrap_or_default()
}

/// Returns how many typos lie between two words, ignoring case.
pub fn edit_distance(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}
