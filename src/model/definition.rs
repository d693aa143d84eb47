//! The definition of a field: its name, and what it can hold. Filters are checked against these.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldDefinition {
    pub name: &'static str,
    pub holds: Holds,
}

/// The kind of value that a field holds. A list holds the kind of its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Number,
    /// True or false.
    Flag,
    /// Text, bytes, or a value whose type varies.
    Text,
    /// A table whose keys are fixed, and have definitions of their own.
    Fields,
    /// A table whose keys can be anything, such as a message's headers.
    Table,
}

/// Lists definitions, as in `definitions![queue: Text, durable: Flag]`.
macro_rules! definitions {
    ($($name:ident: $holds:ident),* $(,)?) => {
        &[$($crate::model::FieldDefinition {
            name: stringify!($name),
            holds: $crate::model::Holds::$holds,
        }),*]
    };
}
pub(crate) use definitions;
