//! Unfolds a graph of Java objects into a tree of values whose size is bounded.
//!
//! An object that is referred to several times is shown in full each time, until the output has
//! grown too large. From then on, and wherever the graph has a cycle, a stub stands for it:
//! `{"ref": class}`.

use foldhash::HashSet;

use super::library::{self, Meaning};
use super::stream::{ClassData, Item, Object, ObjectId};
use super::{character, utf8};
use crate::content::limits::beyond;
use crate::limits::{JAVA_OUTPUT, NESTING, SHARED_REPEATS, SHARED_REPEATS_PER_BYTE, VALUES};
use crate::model::{Entry, Node, Table, WireType};
use crate::util::cursor::Read;

/// The bytes that a value counts for in the size of the output, besides its name and its text.
const VALUE_OVERHEAD: usize = 32;
/// A string or a byte array up to this length is no larger than a stub, so it is always shown.
const SHORT_LENGTH: usize = 64;
/// The levels of nesting that showing an object can take: its own map, the map of its fields, and
/// a stub among those.
const LEVELS_PER_OBJECT: usize = 3;

/// Turns the items of one stream into values. The `depth` that its methods take is the number of
/// levels above the value that they make.
pub struct TreeBuilder<'g, 'a> {
    objects: &'g [Object<'a>],
    progress: &'g mut Progress,
}

/// What has been made of one stream so far. It outlives a [`TreeBuilder`], so that the limits hold
/// for a stream whose objects are read one at a time.
pub struct Progress {
    /// The state of each object, by its id.
    visits: Vec<Visit>,
    values: usize,
    /// An estimate of the size of the output, in bytes.
    output_size: usize,
    /// Once the output is larger than this, a stub stands for each object that has been shown.
    repeat_until: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Unseen,
    /// The object's contents are being unfolded, so a reference to it closes a cycle.
    InProgress,
    Shown,
}

/// A value with its Java type, if that is one of the types that we name.
type TypedNode = (Node, Option<WireType>);

impl Progress {
    pub fn new(stream_size: usize) -> Self {
        let repeat_until = stream_size
            .saturating_mul(SHARED_REPEATS_PER_BYTE)
            .min(SHARED_REPEATS);
        Progress {
            visits: Vec::new(),
            values: 0,
            output_size: 0,
            repeat_until,
        }
    }
}

impl<'g, 'a> TreeBuilder<'g, 'a> {
    pub fn new(objects: &'g [Object<'a>], progress: &'g mut Progress) -> Self {
        progress.visits.resize(objects.len(), Visit::Unseen);
        TreeBuilder { objects, progress }
    }

    /// Unfolds an item into an entry of a map, or of a list if `name` is empty.
    pub fn entry(&mut self, name: &[u8], item: Item<'a>, depth: usize) -> Read<Entry> {
        let (node, wire_type) = self.value(item, depth)?;
        let size = match &node {
            Node::Text(bytes) | Node::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.count_value(name.len() + size)?;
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

    /// Counts a value, whose name and text have this size, against the limits on the output.
    fn count_value(&mut self, size: usize) -> Read<()> {
        self.progress.values += 1;
        self.progress.output_size += VALUE_OVERHEAD + size;
        let exceeded = if self.progress.values > VALUES.max {
            &VALUES
        } else if self.progress.output_size > JAVA_OUTPUT.max {
            &JAVA_OUTPUT
        } else {
            return Ok(());
        };
        Err(beyond(exceeded))
    }

    fn value(&mut self, item: Item<'a>, depth: usize) -> Read<TypedNode> {
        let (node, wire_type) = match item {
            Item::Object(id) => return self.object(id, depth),
            Item::Null => (Node::Null, WireType::Null),
            Item::Boolean(flag) => (Node::Bool(flag), WireType::Boolean),
            Item::Byte(number) => (Node::Int(number.into()), WireType::Byte),
            Item::Char(unit) => (character(unit), WireType::Char),
            Item::Short(number) => (Node::Int(number.into()), WireType::Short),
            Item::Int(number) => (Node::Int(number.into()), WireType::Int),
            Item::Long(number) => (Node::Int(number), WireType::Long),
            Item::Float(number) => (Node::Float(number), WireType::Float),
            Item::Double(number) => (Node::Double(number), WireType::Double),
            Item::Block(bytes) => (Node::Bytes(bytes.into()), WireType::Binary),
        };
        Ok((node, Some(wire_type)))
    }

    /// Unfolds an object, or makes a stub for it.
    fn object(&mut self, id: ObjectId, depth: usize) -> Read<TypedNode> {
        let object = &self.objects[id];
        let visit = self.progress.visits[id];
        let is_costly_repeat =
            visit == Visit::Shown && self.progress.output_size > self.progress.repeat_until;
        let is_too_deep = depth + LEVELS_PER_OBJECT > NESTING.max;
        let is_truncated = (is_costly_repeat || is_too_deep) && !is_small(object);
        if is_truncated || visit == Visit::InProgress {
            let mut stub = self.table_with_class("ref", class_name(object))?;
            if is_truncated {
                stub.push("truncated", Node::Bool(true));
            }
            return Ok((Node::Map(stub), None));
        }

        self.progress.visits[id] = Visit::InProgress;
        let typed = match object {
            Object::Unfinished => (Node::Null, None),
            Object::Text(text) => (Node::text(utf8(text)), Some(WireType::String)),
            Object::Descriptor(descriptor) => (Node::text(utf8(descriptor.name)), None),
            Object::Bytes(bytes) => (Node::Bytes((*bytes).into()), Some(WireType::Binary)),
            Object::Array(_, items) => (
                self.list(items.iter().copied(), depth)?,
                Some(WireType::Array),
            ),
            Object::Instance(classes) => self.instance(classes, depth)?,
        };
        self.progress.visits[id] = Visit::Shown;
        Ok(typed)
    }

    /// Starts a table whose first entry has the name of a class under `key`.
    fn table_with_class(&mut self, key: &str, class: &[u8]) -> Read<Table> {
        self.count_value(class.len())?;
        let mut table = Table::default();
        table.push(key, Node::text(utf8(class)));
        Ok(table)
    }

    /// Shows an object of the JDK as what it stands for, and any other by its fields.
    fn instance(&mut self, classes: &[ClassData<'a>], depth: usize) -> Read<TypedNode> {
        // Looking through an object takes time even if little of it is shown, so that counts too.
        for data in classes {
            self.progress.output_size += 1 + data.fields.len() + data.annotation.len();
        }
        Ok(match library::meaning(classes, self.objects) {
            Some(Meaning::Wrapped(item)) => self.value(item, depth + 1)?,
            Some(Meaning::Text(text, wire_type)) => (Node::text(text), wire_type),
            Some(Meaning::List(items)) => (self.list(items, depth)?, Some(WireType::List)),
            Some(Meaning::Map(items)) => (self.map(&items, depth + 1)?, Some(WireType::Map)),
            None => (self.fields(classes, depth + 2)?, None),
        })
    }

    fn map(&mut self, keys_and_values: &[Item<'a>], depth: usize) -> Read<Node> {
        let (pairs, _) = keys_and_values.as_chunks();
        let mut entries = Vec::new();
        for &[key, value] in pairs {
            let key = self.entry(b"", key, depth)?;
            let name = crate::json::key_text(key.node.value());
            entries.push(self.entry(&name, value, depth)?);
        }
        Ok(Node::Map(Table(entries)))
    }

    /// Shows an object as a map of its `class`, its `fields`, and whatever else it has `written`.
    fn fields(&mut self, classes: &[ClassData<'a>], depth: usize) -> Read<Node> {
        let mut object = self.table_with_class("class", own_class_name(classes))?;
        let mut fields = Vec::new();
        let mut written = Vec::new();
        let mut names = HashSet::default();
        for data in classes {
            for &(name, item) in &data.fields {
                // A field that hides one of a superclass gets the name of its own class in front.
                let name = if names.insert(name) {
                    utf8(name)
                } else {
                    [data.class, name].join(&b'.').into()
                };
                fields.push(self.entry(&name, item, depth)?);
            }
            for &item in &data.annotation {
                written.push(self.entry(b"", item, depth)?);
            }
        }

        object.push("fields", Node::Map(Table(fields)));
        if !written.is_empty() {
            object.push("written", Node::List(Table(written)));
        }
        Ok(Node::Map(object))
    }
}

/// Returns whether an object takes no more room than a stub for it would.
fn is_small(object: &Object<'_>) -> bool {
    match object {
        Object::Text(bytes) | Object::Bytes(bytes) => bytes.len() <= SHORT_LENGTH,
        Object::Instance(classes) => library::unboxed(classes).is_some(),
        Object::Array(..) | Object::Descriptor(_) | Object::Unfinished => false,
    }
}

fn class_name<'a>(object: &Object<'a>) -> &'a [u8] {
    match object {
        Object::Text(_) => b"java.lang.String",
        Object::Bytes(_) => b"[B",
        Object::Array(class, _) => class,
        Object::Instance(classes) => own_class_name(classes),
        Object::Descriptor(_) | Object::Unfinished => b"java.io.ObjectStreamClass",
    }
}

/// Returns the name of an instance's own class, which comes after its superclasses.
fn own_class_name<'a>(classes: &[ClassData<'a>]) -> &'a [u8] {
    classes.last().map_or(b"", |data| data.class)
}
