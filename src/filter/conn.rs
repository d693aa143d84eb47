//! The value of `--conn`: the numbers and names of connections.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use crate::model::Connection;

/// The connections that `--conn` lists, with commas between them. Since a name can hold a comma
/// too, the whole text also counts as a name.
#[derive(Clone, Debug)]
pub struct Conns {
    pub(super) whole: Conn,
    /// The items between the commas. It is empty unless the text has a comma.
    pub(super) parts: Vec<Conn>,
}

/// One way to name connections.
#[derive(Clone, Debug, PartialEq)]
pub enum Conn {
    Number(u64),
    /// The name that the client gave, or that was inferred. Several connections can have the same.
    Name(String),
}

impl Conns {
    pub fn matches(&self, connection: &Connection) -> bool {
        self.all().any(|conn| conn.matches(connection))
    }

    /// Returns whether a connection can come to match when it gives its name.
    pub fn has_names(&self) -> bool {
        self.all().any(|conn| matches!(conn, Conn::Name(_)))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Conn> {
        [&self.whole].into_iter().chain(&self.parts)
    }
}

impl From<Conn> for Conns {
    fn from(whole: Conn) -> Conns {
        Conns {
            whole,
            parts: Vec::new(),
        }
    }
}

impl FromStr for Conns {
    type Err = Infallible;

    /// Splits the text at its commas. `\,` stands for a comma within a name.
    fn from_str(text: &str) -> Result<Conns, Infallible> {
        // An argument cannot hold a NUL, so that can stand in for the separators.
        let pieces = Vec::from_iter(text.split(r"\,").map(|piece| piece.replace(',', "\0")));
        let marked = pieces.join(",");
        let mut conns = Conns::from(Conn::new(&marked.replace('\0', ",")));
        if marked.contains('\0') {
            let parts = marked
                .split('\0')
                .map(str::trim)
                .filter(|part| !part.is_empty());
            conns.parts = parts.map(Conn::new).collect();
        }
        Ok(conns)
    }
}

impl Conn {
    fn new(text: &str) -> Conn {
        text.parse()
            .map_or_else(|_| Conn::Name(text.into()), Conn::Number)
    }

    pub(super) fn matches(&self, connection: &Connection) -> bool {
        match self {
            Conn::Number(number) => connection.number == *number,
            Conn::Name(name) => connection.name() == Some(name),
        }
    }
}

impl fmt::Display for Conns {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.whole.fmt(f)
    }
}

impl fmt::Display for Conn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Conn::Number(number) => write!(f, "{number}"),
            Conn::Name(name) => write!(f, "{name:?}"),
        }
    }
}
