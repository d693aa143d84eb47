//! Reads big-endian fields from a slice without ever going past its end.

use crate::limits::{self, Limit};

/// Where bytes stopped making sense, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The position, counted from the start of the slice that the outermost cursor was given.
    pub at: usize,
    pub problem: Problem,
}

/// Why a field could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// A field needs this many bytes, and fewer are left.
    Short(usize),
    /// The text completes the sentence "expected ...".
    Expected(&'static str),
    /// The bytes may be valid, but go beyond one of our caps.
    Beyond(&'static Limit),
}

/// The result of reading a field.
pub type Read<T> = Result<T, Flaw>;

/// A position in a slice. Each read moves it on, or fails and leaves it where it was.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// The slice from whose start positions are counted.
    whole: &'a [u8],
    rest: &'a [u8],
}

/// Defines a method for each type of number, which reads one and has the type's name.
macro_rules! numbers {
    ($($number:ident)*) => {$(
        pub fn $number(&mut self) -> Read<$number> {
            self.array().map($number::from_be_bytes)
        }
    )*};
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            whole: bytes,
            rest: bytes,
        }
    }

    numbers!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

    pub fn position(&self) -> usize {
        self.rest.as_ptr().addr() - self.whole.as_ptr().addr()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Returns the bytes that have been read since the cursor stood at `position`.
    pub fn since(&self, position: usize) -> &'a [u8] {
        &self.whole[position..self.position()]
    }

    pub fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(count) else {
            return Err(self.flaw(Problem::Short(count)));
        };
        self.rest = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let Some((taken, rest)) = self.rest.split_first_chunk() else {
            return Err(self.flaw(Problem::Short(N)));
        };
        self.rest = rest;
        Ok(*taken)
    }

    /// Takes `count` bytes as a cursor of their own, whose positions still count from the same
    /// start.
    pub fn within(&mut self, count: usize) -> Read<Cursor<'a>> {
        self.take(count).map(|taken| self.over(taken))
    }

    /// Makes a cursor over bytes that this one has taken, whose positions count from the same
    /// start.
    pub fn over(&self, taken: &'a [u8]) -> Cursor<'a> {
        Cursor {
            whole: self.whole,
            rest: taken,
        }
    }

    /// Returns the depth of a value that is nested in one at `depth`, unless that is too deep.
    pub fn deeper(&self, depth: usize) -> Read<usize> {
        if depth < limits::NESTING.max {
            Ok(depth + 1)
        } else {
            Err(self.flaw(Problem::Beyond(&limits::NESTING)))
        }
    }

    #[cold]
    pub fn flaw(&self, problem: Problem) -> Flaw {
        Flaw {
            at: self.position(),
            problem,
        }
    }
}

impl Flaw {
    pub const fn expected(what: &'static str, at: usize) -> Self {
        Self {
            at,
            problem: Problem::Expected(what),
        }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Problem::Short(needed) => {
                write!(f, "expected a field of {needed} bytes, which does not fit")
            }
            Problem::Expected(what) => write!(f, "expected {what}"),
            Problem::Beyond(limit) => write!(f, "more than the limit of {limit}"),
        }
    }
}
