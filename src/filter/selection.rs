//! The flags that choose records.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use super::{Filter, Verdict};
use crate::model::Bodies;
use crate::model::{Connection, Record};
use crate::schema::Described;
use crate::schema::definitions::Definitions;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Selection {
    /// Display filter, such as 'routing_key matches "^order" && body.value.amount > 299'
    #[arg(short = 'Y', long, value_name = "EXPR", help_heading = "Selection")]
    pub filter: Option<Filter>,

    /// Only this connection, by its number or the name that its client gave it
    #[arg(long, value_name = "N|NAME", help_heading = "Selection")]
    pub conn: Option<Conn>,

    /// Only this channel
    #[arg(long, value_name = "N", help_heading = "Selection")]
    pub channel: Option<u16>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.filter.is_none() && self.conn.is_none() && self.channel.is_none()
    }

    /// Returns whether the record matches by its own fields.
    pub fn selects(&self, record: &Record<'_>) -> bool {
        self.place(record) == Verdict::Yes
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.matches(&Described(*record, Bodies::Shown)))
    }

    /// What does not bear on the `topics` of this type of record is moot.
    pub(super) fn judge(&self, record: &Record<'_>, topics: &[Definitions]) -> Verdict {
        let fields = Described(*record, Bodies::Shown);
        self.place(record).min(
            self.filter
                .as_ref()
                .map_or(Verdict::Yes, |it| it.judge(&fields, topics)),
        )
    }

    /// The verdict of `--conn` and `--channel`, which is moot where the record has neither.
    pub(super) fn place(&self, record: &Record<'_>) -> Verdict {
        let verdict = |holds: Option<bool>| holds.map_or(Verdict::Moot, Verdict::from);
        let conn = self
            .conn
            .as_ref()
            .map(|conn| verdict(record.connection().map(|it| conn.is(it))));
        let channel = self
            .channel
            .map(|channel| verdict(record.channel().map(|it| it == channel)));
        conn.unwrap_or(Verdict::Yes)
            .min(channel.unwrap_or(Verdict::Yes))
    }
}

#[derive(Clone, Debug)]
pub enum Conn {
    Number(u64),
    /// Several connections can share one.
    Name(String),
}

impl Conn {
    pub fn is(&self, connection: &Connection) -> bool {
        match self {
            Conn::Number(number) => connection.number == *number,
            Conn::Name(name) => connection.name() == Some(name),
        }
    }
}

impl FromStr for Conn {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Conn, Infallible> {
        Ok(text
            .parse()
            .map_or_else(|_| Conn::Name(text.into()), Conn::Number))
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
