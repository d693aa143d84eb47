//! Pickle's stack machine. It builds a graph of objects, in which a shared object is there once.

use std::str::FromStr;

use foldhash::HashMap;

use super::opcode::*;
use super::{Instance, Object, ObjectId, literal};
use crate::content::limits::beyond;
use crate::limits::VALUES;
use crate::model::Node;
use crate::util::cursor::{Cursor, Flaw, Read};

/// The most instructions that are run. A value takes one, and usually one more that notes it in the
/// memo. No instruction adds more than three objects, so this caps all that the machine holds.
const INSTRUCTIONS: usize = 2 * VALUES.max;

/// Returns all the objects of a pickle, and the one that it stands for.
pub fn run(bytes: &[u8]) -> Read<(Vec<Object<'_>>, ObjectId)> {
    let mut machine = Machine {
        input: Cursor::new(bytes),
        start: 0,
        objects: Vec::new(),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::default(),
    };
    for _ in 0..INSTRUCTIONS {
        machine.start = machine.input.position();
        match machine.input.u8()? {
            STOP if machine.input.is_empty() => {
                let root = machine.pop()?;
                return Ok((machine.objects, root));
            }
            STOP => return Err(machine.expected("nothing after the end of the pickle")),
            opcode => machine.step(opcode)?,
        }
    }
    Err(beyond(&VALUES))
}

struct Machine<'a> {
    input: Cursor<'a>,
    /// The position of the instruction that is being carried out.
    start: usize,
    objects: Vec<Object<'a>>,
    stack: Vec<ObjectId>,
    /// The height that the stack had at each `MARK`.
    marks: Vec<usize>,
    /// The objects that the pickle has numbered, so that it can refer to them again.
    memo: HashMap<usize, ObjectId>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Read<()> {
        match opcode {
            PROTO => drop(self.input.u8()?),
            FRAME => drop(self.input.u64()?),
            MARK => self.marks.push(self.stack.len()),
            POP if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            POP => drop(self.pop()?),
            POP_MARK => drop(self.pop_to_mark()?),
            DUP => self.stack.push(self.top()?),

            MEMOIZE => drop(self.memo.insert(self.memo.len(), self.top()?)),
            PUT | BINPUT | LONG_BINPUT => {
                let key = self.memo_key(opcode)?;
                self.memo.insert(key, self.top()?);
            }
            GET | BINGET | LONG_BINGET => {
                let key = self.memo_key(opcode)?;
                let id = self.memo.get(&key);
                let id = id.ok_or(self.expected("the number of an earlier object"))?;
                self.stack.push(*id);
            }

            APPEND | APPENDS | ADDITEMS | SETITEM | SETITEMS | BUILD => self.extend(opcode)?,
            _ => {
                let object = self.make(opcode)?;
                let id = self.add(object);
                self.stack.push(id);
            }
        }
        Ok(())
    }

    /// Carries out an instruction that makes a new object.
    fn make(&mut self, opcode: u8) -> Read<Object<'a>> {
        use Object::{Bytes, Dict, List, Scalar, Text};
        let no_literal = self.expected("a number or a string");
        Ok(match opcode {
            NONE => Scalar(Node::Null),
            NEWTRUE | NEWFALSE => Scalar(Node::Bool(opcode == NEWTRUE)),
            BININT => Scalar(Node::Int(i32::from_le_bytes(self.input.array()?).into())),
            BININT1 => Scalar(Node::Int(self.input.u8()?.into())),
            BININT2 => Scalar(Node::Int(u16::from_le_bytes(self.input.array()?).into())),
            LONG1 => literal::binary_integer(self.sized(1)?),
            LONG4 => literal::binary_integer(self.sized(4)?),
            INT | LONG => Scalar(literal::decimal_integer(self.line()?).ok_or(no_literal)?),
            BINFLOAT => Scalar(Node::Double(self.input.f64()?)),
            FLOAT => Scalar(Node::Double(self.decimal()?)),

            SHORT_BINUNICODE | SHORT_BINSTRING => Text(self.sized(1)?.into()),
            BINUNICODE | BINSTRING => Text(self.sized(4)?.into()),
            BINUNICODE8 => Text(self.sized(8)?.into()),
            UNICODE => Text(literal::raw_unicode(self.line()?).ok_or(no_literal)?.into()),
            STRING => Text(
                literal::quoted_string(self.line()?)
                    .ok_or(no_literal)?
                    .into(),
            ),
            SHORT_BINBYTES => Bytes(self.sized(1)?),
            BINBYTES => Bytes(self.sized(4)?),
            BINBYTES8 | BYTEARRAY8 => Bytes(self.sized(8)?),

            EMPTY_LIST | EMPTY_TUPLE | EMPTY_SET => List(Vec::new()),
            LIST | TUPLE | FROZENSET => List(self.pop_to_mark()?),
            TUPLE1 => List(self.pop_many::<1>()?.into()),
            TUPLE2 => List(self.pop_many::<2>()?.into()),
            TUPLE3 => List(self.pop_many::<3>()?.into()),
            EMPTY_DICT => Dict(Vec::new()),
            DICT => Dict(self.pop_pairs_to_mark()?),

            GLOBAL => self.global()?,
            STACK_GLOBAL => {
                let [module, name] = self.pop_many()?;
                Object::Global { module, name }
            }
            REDUCE | NEWOBJ => {
                let [class, args] = self.pop_many()?;
                instance(class, args, None)
            }
            NEWOBJ_EX => {
                let [class, args, kwargs] = self.pop_many()?;
                instance(class, args, Some(kwargs))
            }
            INST => {
                let (class, args) = (self.global()?, List(self.pop_to_mark()?));
                instance(self.add(class), self.add(args), None)
            }
            OBJ => {
                let marked = self.pop_to_mark()?;
                let (&class, args) = marked.split_first().ok_or(self.expected("a class"))?;
                instance(class, self.add(List(args.into())), None)
            }
            // The rest refer to objects that only the sender's program has.
            _ => return Err(self.expected("an instruction that needs nothing outside the pickle")),
        })
    }

    /// Carries out an instruction that adds to the object below its operands.
    fn extend(&mut self, opcode: u8) -> Read<()> {
        let operands = match opcode {
            APPEND | BUILD => self.pop_many::<1>()?.into(),
            SETITEM => self.pop_many::<2>()?.into(),
            SETITEMS => self.pop_pairs_to_mark()?,
            _ => self.pop_to_mark()?,
        };
        let target = self.top()?;
        match (opcode, &mut self.objects[target]) {
            (BUILD, Object::Instance(instance)) => instance.state = Some(operands[0]),
            (SETITEM | SETITEMS, Object::Dict(entries)) => entries.extend(operands),
            (SETITEM | SETITEMS, Object::Instance(instance)) => instance.entries.extend(operands),
            (APPEND | APPENDS | ADDITEMS, Object::List(items)) => items.extend(operands),
            (_, Object::Instance(instance)) => instance.items.extend(operands),
            _ => return Err(self.expected("an object that can be added to")),
        }
        Ok(())
    }

    fn add(&mut self, object: Object<'a>) -> ObjectId {
        self.objects.push(object);
        self.objects.len() - 1
    }

    fn global(&mut self) -> Read<Object<'a>> {
        let (module, name) = (self.line()?, self.line()?);
        Ok(Object::Global {
            module: self.add(Object::Text(module.into())),
            name: self.add(Object::Text(name.into())),
        })
    }

    fn top(&self) -> Read<ObjectId> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let top = self.stack[floor..].last().copied();
        top.ok_or(self.expected("an object on the stack"))
    }

    fn pop(&mut self) -> Read<ObjectId> {
        let top = self.top()?;
        self.stack.pop();
        Ok(top)
    }

    /// Returns the objects in the order in which they were pushed.
    fn pop_many<const N: usize>(&mut self) -> Read<[ObjectId; N]> {
        let mut ids = [0; N];
        for id in ids.iter_mut().rev() {
            *id = self.pop()?;
        }
        Ok(ids)
    }

    fn pop_to_mark(&mut self) -> Read<Vec<ObjectId>> {
        let height = self.marks.pop().ok_or(self.expected("an earlier mark"))?;
        Ok(self.stack.drain(height..).collect())
    }

    fn pop_pairs_to_mark(&mut self) -> Read<Vec<ObjectId>> {
        let ids = self.pop_to_mark()?;
        if !ids.len().is_multiple_of(2) {
            return Err(self.expected("a value for each key"));
        }
        Ok(ids)
    }

    fn memo_key(&mut self, opcode: u8) -> Read<usize> {
        match opcode {
            PUT | GET => self.decimal(),
            BINPUT | BINGET => self.unsigned(1),
            _ => self.unsigned(4),
        }
    }

    /// Reads a little-endian number of this many bytes.
    fn unsigned(&mut self, width: usize) -> Read<usize> {
        let mut bytes = [0; size_of::<u64>()];
        bytes[..width].copy_from_slice(self.input.take(width)?);
        Ok(u64::from_le_bytes(bytes).try_into().unwrap_or(usize::MAX))
    }

    /// Reads a length of this many bytes, and then that many bytes.
    fn sized(&mut self, width: usize) -> Read<&'a [u8]> {
        let length = self.unsigned(width)?;
        self.input.take(length)
    }

    fn line(&mut self) -> Read<&'a [u8]> {
        let length = memchr::memchr(b'\n', self.input.rest());
        let line = self
            .input
            .take(length.ok_or(self.expected("a line end"))?)?;
        self.input.u8()?;
        Ok(line)
    }

    fn decimal<T: FromStr>(&mut self) -> Read<T> {
        let text = str::from_utf8(self.line()?).ok();
        let number = text.and_then(|text| text.parse().ok());
        number.ok_or(self.expected("a number"))
    }

    fn expected(&self, what: &'static str) -> Flaw {
        Flaw::expected(what, self.start)
    }
}

fn instance<'a>(class: ObjectId, args: ObjectId, kwargs: Option<ObjectId>) -> Object<'a> {
    Object::Instance(Box::new(Instance {
        class,
        args,
        kwargs,
        ..Instance::default()
    }))
}
