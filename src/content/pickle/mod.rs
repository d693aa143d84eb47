//! Reads Python's pickle as data. Nothing is imported and nothing is called: where Python would
//! call a class or a function, we note its name and its arguments.
//!
//! `machine` builds the graph of objects, and `tree` unfolds that graph into values. `library` knows
//! what the standard library's own classes stand for. No crate is used, because those build all of a
//! value before any cap can be checked.

mod library;
mod literal;
mod machine;
mod opcode;
mod tree;

use std::borrow::Cow;

use super::limits::{Failure, explain, guessed};
use crate::model::Node;

/// An object's index among those of its pickle.
type ObjectId = usize;

enum Object<'a> {
    /// `None`, a boolean or a number.
    Scalar(Node),
    /// The bytes of an integer of more than 128 bits.
    Huge(&'a [u8]),
    Text(Cow<'a, [u8]>),
    Bytes(&'a [u8]),
    /// A list, a tuple or a set.
    List(Vec<ObjectId>),
    /// A dict, as keys and values in turn.
    Dict(Vec<ObjectId>),
    /// A class or a function.
    Global {
        module: ObjectId,
        name: ObjectId,
    },
    Instance(Box<Instance>),
}

/// What Python would get from calling `class`, and what the pickle then does to the result.
#[derive(Default)]
struct Instance {
    class: ObjectId,
    /// The tuple of its arguments.
    args: ObjectId,
    kwargs: Option<ObjectId>,
    state: Option<ObjectId>,
    /// What was appended to it.
    items: Vec<ObjectId>,
    /// The keys and values that were set in it, in turns.
    entries: Vec<ObjectId>,
}

/// Reads a body that is one pickle, of any protocol.
pub fn read(bytes: &[u8]) -> Result<Node, Failure> {
    machine::run(bytes)
        .and_then(|(objects, root)| tree::unfold(&objects, root, bytes.len()))
        .map_err(|flaw| explain("pickle", flaw))
}

/// Reads an unlabelled body if it is a valid pickle of protocol 2 to 5, which start with their
/// version.
pub fn guess(bytes: &[u8]) -> Result<Option<Node>, String> {
    let is_announced = matches!(bytes, [opcode::PROTO, 2..=5, .., opcode::STOP]);
    if is_announced {
        guessed(read(bytes))
    } else {
        Ok(None)
    }
}
