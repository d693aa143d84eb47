//! Unfolds a graph of Python objects into a tree of values whose size is bounded.
//!
//! As with Java's objects, one that is referred to several times is shown in full each time, until
//! the output has grown too large. From then on, and wherever the graph has a cycle, a stub stands
//! for it: `{"ref": class}`.

use super::library::{Graph, Meaning};
use super::{Instance, Object, ObjectId};
use crate::content::keys;
use crate::content::limits::{Budget, beyond};
use crate::limits::{NESTING, SHARED_REPEATS, SHARED_REPEATS_PER_BYTE};
use crate::model::{Node, Table};
use crate::util::cursor::Read;

/// A string up to this length is no larger than a stub, so it is always shown.
const SHORT_LENGTH: usize = 64;

pub fn unfold<'g>(objects: &'g [Object<'g>], root: ObjectId, pickle_size: usize) -> Read<Node> {
    let mut builder = TreeBuilder {
        graph: Graph(objects),
        visits: vec![Visit::Unseen; objects.len()],
        budget: Budget::default(),
        repeat_until: pickle_size
            .saturating_mul(SHARED_REPEATS_PER_BYTE)
            .min(SHARED_REPEATS),
    };
    builder.value(root, 0)
}

/// Turns the objects of one pickle into values. The `depth` that its methods take is the number of
/// levels above the value that they make.
struct TreeBuilder<'g> {
    graph: Graph<'g>,
    /// The state of each object, by its id.
    visits: Vec<Visit>,
    budget: Budget,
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

impl<'g> TreeBuilder<'g> {
    fn value(&mut self, id: ObjectId, depth: usize) -> Read<Node> {
        if depth >= NESTING.max {
            return Err(beyond(&NESTING));
        }
        let is_costly_repeat = self.visits[id] == Visit::Shown
            && self.budget.size() > self.repeat_until
            && !is_small(&self.graph.0[id]);
        let node = if is_costly_repeat || self.visits[id] == Visit::InProgress {
            let mut stub = Table::default();
            stub.push("ref", self.counted(Node::text(self.class_name(id)))?);
            if is_costly_repeat {
                stub.push("truncated", Node::Bool(true));
            }
            Node::Map(stub)
        } else {
            self.visits[id] = Visit::InProgress;
            let node = self.object(id, depth)?;
            self.visits[id] = Visit::Shown;
            node
        };
        self.counted(node)
    }

    /// Counts a value against the caps on the output, and returns it.
    fn counted(&mut self, node: Node) -> Read<Node> {
        self.budget.spend(match &node {
            Node::Text(bytes) | Node::Bytes(bytes) => bytes.len(),
            Node::Json(digits) => digits.len(),
            _ => 0,
        })?;
        Ok(node)
    }

    fn object(&mut self, id: ObjectId, depth: usize) -> Read<Node> {
        Ok(match &self.graph.0[id] {
            Object::Scalar(node) => node.clone(),
            Object::Text(text) => Node::text(&text[..]),
            Object::Bytes(bytes) => Node::Bytes((*bytes).into()),
            Object::Huge(bytes) => {
                let mut table = Table::default();
                table.push("class", Node::text("int"));
                table.push("little_endian", self.counted(Node::Bytes((*bytes).into()))?);
                Node::Map(table)
            }
            Object::List(items) => self.list(items, depth)?,
            Object::Dict(entries) => self.dict(entries, depth)?,
            Object::Global { .. } => Node::text(self.global_name(id)),
            Object::Instance(instance) => match self.graph.meaning(instance) {
                Some(Meaning::Text(text)) => Node::text(text),
                Some(Meaning::Bytes(bytes)) => Node::Bytes(bytes.into()),
                Some(Meaning::Wrapped(content)) => self.value(content, depth + 1)?,
                Some(Meaning::List(items)) => self.list(items, depth)?,
                Some(Meaning::Dict(entries)) => self.dict(entries, depth)?,
                None => self.instance(instance, depth + 1)?,
            },
        })
    }

    fn list(&mut self, items: &[ObjectId], depth: usize) -> Read<Node> {
        let items = items.iter().map(|&item| self.value(item, depth + 1));
        Ok(Node::list(items.collect::<Read<Vec<_>>>()?))
    }

    fn dict(&mut self, keys_and_values: &[ObjectId], depth: usize) -> Read<Node> {
        let (pairs, _) = keys_and_values.as_chunks();
        let entries = pairs
            .iter()
            .map(|&[key, value]| Ok((self.value(key, depth + 1)?, self.value(value, depth + 1)?)));
        Ok(keys::map(entries.collect::<Read<Vec<_>>>()?))
    }

    /// Shows an object as a map of its `class` and of whatever the pickle gives to build it.
    fn instance(&mut self, instance: &'g Instance, depth: usize) -> Read<Node> {
        let mut table = Table::default();
        let call = self.graph.call(instance);
        let class = call.map_or(instance.class, |(class, _)| class);
        table.push("class", self.value(class, depth)?);
        match call {
            Some((_, [])) => {}
            Some((_, args)) => table.push("args", self.list(args, depth)?),
            None => table.push("args", self.value(instance.args, depth)?),
        }
        for (name, part) in [("kwargs", instance.kwargs), ("fields", instance.state)] {
            if let Some(part) = part {
                table.push(name, self.value(part, depth)?);
            }
        }
        if !instance.items.is_empty() {
            table.push("items", self.list(&instance.items, depth)?);
        }
        if !instance.entries.is_empty() {
            table.push("entries", self.dict(&instance.entries, depth)?);
        }
        Ok(Node::Map(table))
    }

    fn global_name(&self, id: ObjectId) -> String {
        let global = self.graph.global(id);
        global.map_or("object".into(), |(module, name)| format!("{module}.{name}"))
    }

    fn class_name(&self, id: ObjectId) -> String {
        match &self.graph.0[id] {
            Object::Scalar(_) | Object::Huge(_) => "int".into(),
            Object::Text(_) => "str".into(),
            Object::Bytes(_) => "bytes".into(),
            Object::List(_) => "list".into(),
            Object::Dict(_) => "dict".into(),
            Object::Global { .. } => "type".into(),
            Object::Instance(instance) => {
                let call = self.graph.call(instance);
                self.global_name(call.map_or(instance.class, |(class, _)| class))
            }
        }
    }
}

/// Returns whether an object takes no more room than a stub for it would.
fn is_small(object: &Object<'_>) -> bool {
    match object {
        Object::Text(text) => text.len() <= SHORT_LENGTH,
        Object::Bytes(bytes) => bytes.len() <= SHORT_LENGTH,
        Object::Scalar(Node::Json(digits)) => digits.len() <= SHORT_LENGTH,
        Object::Scalar(_) | Object::Global { .. } => true,
        Object::List(items) | Object::Dict(items) => items.is_empty(),
        Object::Huge(_) | Object::Instance(_) => false,
    }
}
