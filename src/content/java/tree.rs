//! Unfolds a graph of objects into a tree of bounded size.

use foldhash::HashSet;

use super::library::{self, Meaning};
use super::stream::{Id, Item, Object, Part};
use super::{character, utf8};
use crate::limits::{JAVA_OUTPUT, JAVA_REPEATS, JAVA_REPEATS_PER_BYTE, NESTING, VALUES};
use crate::model::{Entry, Node, Table, WireType};
use crate::util::cursor::{Flaw, Problem, Read};

/// What a value weighs besides its name and text, in bytes.
const VALUE_WEIGHT: usize = 32;
/// A string up to this long is no larger than a reference to it.
const SHORT: usize = 64;

pub struct Tree<'g, 'a> {
    objects: &'g [Object<'a>],
    progress: &'g mut Progress,
}

/// What has been made of one stream so far.
pub struct Progress {
    visits: Vec<Visit>,
    values: usize,
    weight: usize,
    /// Beyond this weight, an object that has been shown is only referred to.
    repeat_until: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Unseen,
    Open,
    Shown,
}

type Typed = (Node, Option<WireType>);

impl Progress {
    pub fn new(stream_size: usize) -> Self {
        let repeat_until = stream_size
            .saturating_mul(JAVA_REPEATS_PER_BYTE)
            .min(JAVA_REPEATS);
        Progress {
            visits: Vec::new(),
            values: 0,
            weight: 0,
            repeat_until,
        }
    }
}

impl<'g, 'a> Tree<'g, 'a> {
    pub fn new(objects: &'g [Object<'a>], progress: &'g mut Progress) -> Self {
        progress.visits.resize(objects.len(), Visit::Unseen);
        Tree { objects, progress }
    }

    pub fn entry(&mut self, name: &[u8], item: Item<'a>, depth: usize) -> Read<Entry> {
        let (node, wire_type) = self.value(item, depth)?;
        let size = if let Node::Text(bytes) | Node::Bytes(bytes) = &node {
            bytes.len()
        } else {
            0
        };
        self.charge(name.len() + size)?;
        Ok(Entry {
            name: name.into(),
            node,
            wire_type,
        })
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = Item<'a>>, depth: usize) -> Read<Node> {
        let entries = items
            .into_iter()
            .map(|item| self.entry(b"", item, depth + 1));
        Ok(Node::List(Table(entries.collect::<Read<_>>()?)))
    }

    fn charge(&mut self, bytes: usize) -> Read<()> {
        self.progress.values += 1;
        self.progress.weight += VALUE_WEIGHT + bytes;
        match () {
            _ if self.progress.values > VALUES.max => Err(Flaw {
                at: 0,
                problem: Problem::Beyond(&VALUES),
            }),
            _ if self.progress.weight > JAVA_OUTPUT.max => Err(Flaw {
                at: 0,
                problem: Problem::Beyond(&JAVA_OUTPUT),
            }),
            _ => Ok(()),
        }
    }

    fn value(&mut self, item: Item<'a>, depth: usize) -> Read<Typed> {
        let (node, wire_type) = match item {
            Item::Object(id) => return self.object(id, depth),
            Item::Null => (Node::Null, WireType::Null),
            Item::Boolean(it) => (Node::Bool(it), WireType::Boolean),
            Item::Byte(it) => (Node::Int(it.into()), WireType::Byte),
            Item::Char(it) => (character(it), WireType::Char),
            Item::Short(it) => (Node::Int(it.into()), WireType::Short),
            Item::Int(it) => (Node::Int(it.into()), WireType::Int),
            Item::Long(it) => (Node::Int(it), WireType::Long),
            Item::Float(it) => (Node::Float(it), WireType::Float),
            Item::Double(it) => (Node::Double(it), WireType::Double),
            Item::Block(it) => (Node::Bytes(it.into()), WireType::Binary),
        };
        Ok((node, Some(wire_type)))
    }

    fn object(&mut self, id: Id, depth: usize) -> Read<Typed> {
        let object = &self.objects[id];
        let (class, small): (&[u8], _) = match object {
            Object::Text(text) => (b"java.lang.String", text.len() <= SHORT),
            Object::Bytes(bytes) => (b"[B", bytes.len() <= SHORT),
            Object::Array(class, _) => (class, false),
            Object::Instance(parts) => (class_of(parts), library::unboxed(parts).is_some()),
            Object::Descriptor(_) | Object::Unfinished => (b"java.io.ObjectStreamClass", false),
        };
        let repeated = self.progress.visits[id] == Visit::Shown
            && self.progress.weight > self.progress.repeat_until;
        let cut = !small && (repeated || depth + 3 > NESTING.max);
        if cut || self.progress.visits[id] == Visit::Open {
            let mut reference = self.headed("ref", class)?;
            reference
                .0
                .extend(cut.then(|| plain("truncated", Node::Bool(true))));
            return Ok((Node::Map(reference), None));
        }
        self.progress.visits[id] = Visit::Open;
        let typed = match object {
            Object::Unfinished => (Node::Null, None),
            Object::Text(text) => (Node::text(utf8(text)), Some(WireType::String)),
            Object::Descriptor(descriptor) => (Node::text(utf8(descriptor.name)), None),
            Object::Bytes(bytes) => (Node::Bytes((*bytes).into()), Some(WireType::Binary)),
            Object::Array(_, items) => (
                self.list(items.iter().copied(), depth)?,
                Some(WireType::Array),
            ),
            Object::Instance(parts) => self.instance(parts, depth)?,
        };
        self.progress.visits[id] = Visit::Shown;
        Ok(typed)
    }

    fn headed(&mut self, key: &str, class: &[u8]) -> Read<Table> {
        self.charge(class.len())?;
        Ok(Table(vec![plain(key, Node::text(utf8(class)))]))
    }

    fn instance(&mut self, parts: &[Part<'a>], depth: usize) -> Read<Typed> {
        // Looking through an object is work even where little of it is shown.
        self.progress.weight += parts
            .iter()
            .map(|part| 1 + part.fields.len() + part.annotation.len())
            .sum::<usize>();
        Ok(match library::meaning(parts, self.objects) {
            Some(Meaning::Same(item)) => self.value(item, depth + 1)?,
            Some(Meaning::Text(text, wire_type)) => (Node::text(text), wire_type),
            Some(Meaning::List(items)) => (self.list(items, depth)?, Some(WireType::List)),
            Some(Meaning::Map(items)) => (self.map(&items, depth + 1)?, Some(WireType::Map)),
            None => (self.fields(parts, depth + 2)?, None),
        })
    }

    fn map(&mut self, keys_and_values: &[Item<'a>], depth: usize) -> Read<Node> {
        let entries = keys_and_values.as_chunks().0.iter().map(|&[key, value]| {
            let key = crate::json::key_text(self.entry(b"", key, depth)?.node.value());
            self.entry(&key, value, depth)
        });
        Ok(Node::Map(Table(entries.collect::<Read<_>>()?)))
    }

    fn fields(&mut self, parts: &[Part<'a>], depth: usize) -> Read<Node> {
        let mut object = self.headed("class", class_of(parts))?;
        let (mut fields, mut written) = (Table::default(), Table::default());
        let mut names = HashSet::default();
        for part in parts {
            for &(name, item) in &part.fields {
                // A field that hides one of a superclass is told apart by its own class.
                let name = if names.insert(name) {
                    utf8(name)
                } else {
                    [part.class, name].join(&b'.').into()
                };
                fields.0.push(self.entry(&name, item, depth)?);
            }
            for &item in &part.annotation {
                written.0.push(self.entry(b"", item, depth)?);
            }
        }
        object.push("fields", Node::Map(fields));
        if !written.0.is_empty() {
            object.push("written", Node::List(written));
        }
        Ok(Node::Map(object))
    }
}

fn class_of<'a>(parts: &[Part<'a>]) -> &'a [u8] {
    parts.last().map_or(b"", |part| part.class)
}

fn plain(name: &str, node: Node) -> Entry {
    Entry {
        name: name.as_bytes().into(),
        node,
        wire_type: None,
    }
}
