//! Finds the values at several paths in one walk of a record.
//!
//! The paths are merged into a tree. So a table is decoded once, however many paths lead into it.

use super::path::{self, Step};
use crate::model::{Field, Value, Visitor};

/// The fields of one table through which some path leads. Each has a tree of its own for the table
/// within it.
#[derive(Default)]
pub struct PathTree {
    /// The [`length_bit`]s of all their names, which rule out most other fields without comparing
    /// names.
    lengths: u64,
    fields: Vec<Branch>,
}

/// A field through which some path leads.
struct Branch {
    name: Box<[u8]>,
    /// The number of each path that leads through it, and the steps that follow.
    paths: Vec<(usize, Vec<Step>)>,
    /// The fields through which those paths go on, if this field is a table.
    inside: PathTree,
}

impl PathTree {
    /// Adds a path, under a number of the caller's choice.
    pub fn add(&mut self, number: usize, path: &[Step]) {
        let Some((step, rest)) = path.split_first() else {
            return;
        };
        self.lengths |= length_bit(&step.name);
        let known = self.fields.iter().position(|it| it.name == step.name);
        let index = known.unwrap_or_else(|| {
            self.fields.push(Branch {
                name: step.name.clone(),
                paths: Vec::new(),
                inside: PathTree::default(),
            });
            self.fields.len() - 1
        });
        let field = &mut self.fields[index];
        field.paths.push((number, rest.into()));
        field.inside.add(number, rest);
    }

    /// Returns a visitor that calls `found` with each value at a path, and with that path's number.
    pub fn visitor<'a, F: FnMut(usize, Value<'_>)>(
        &'a self,
        found: &'a mut F,
    ) -> PathTreeVisitor<'a, F> {
        PathTreeVisitor { tree: self, found }
    }

    fn get(&self, name: &[u8]) -> Option<&Branch> {
        if self.lengths & length_bit(name) == 0 {
            return None;
        }
        self.fields.iter().find(|field| *field.name == *name)
    }
}

/// Returns a word in which one bit is set, chosen by the length of the name.
fn length_bit(name: &[u8]) -> u64 {
    1 << (name.len() % u64::BITS as usize)
}

impl Branch {
    /// Follows its paths into the value that it has in a record.
    fn search(&self, value: Value<'_>, found: &mut impl FnMut(usize, Value<'_>)) {
        let is_table = matches!(value, Value::Map(_));
        for (number, rest) in &self.paths {
            if rest.is_empty() {
                found(*number, value);
            } else if !is_table {
                path::any_value_at(value, rest, &mut |value| {
                    found(*number, value);
                    false
                });
            }
        }
        if let Value::Map(fields) = value
            && !self.inside.fields.is_empty()
        {
            fields.walk(&mut self.inside.visitor(found));
        }
    }
}

pub struct PathTreeVisitor<'a, F> {
    tree: &'a PathTree,
    found: &'a mut F,
}

impl<F: FnMut(usize, Value<'_>)> Visitor for PathTreeVisitor<'_, F> {
    #[inline]
    fn field(&mut self, field: Field<'_>) {
        if let Some(branch) = self.tree.get(field.name) {
            branch.search(field.value, self.found);
        }
    }

    fn wants(&self, name: &str) -> bool {
        self.tree.get(name.as_bytes()).is_some()
    }
}
