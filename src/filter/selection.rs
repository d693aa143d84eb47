//! The flags that choose records: `-Y`, `--conn` and `--channel`.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use super::Filter;
use super::expression::Truth;
use crate::model::{Bodies, Connection, Record};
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
    /// Returns whether none of the flags was given.
    pub fn is_everything(&self) -> bool {
        self.filter.is_none() && self.conn.is_none() && self.channel.is_none()
    }

    /// Returns whether the record satisfies all the flags by its own fields.
    pub fn selects(&self, record: &Record<'_>) -> bool {
        let filter = self.filter.as_ref();
        self.evaluate_conn_and_channel(record) == Truth::True
            && filter.is_none_or(|filter| filter.matches(&fields_of(record)))
    }

    /// Like [`selects`](Self::selects), but a test of a field that is not among `applicable`
    /// neither selects the record nor rules it out.
    pub(super) fn evaluate(&self, record: &Record<'_>, applicable: &[Definitions]) -> Truth {
        let by_filter = match &self.filter {
            Some(filter) => filter
                .expression
                .evaluate(&fields_of(record), Some(applicable)),
            None => Truth::True,
        };
        self.evaluate_conn_and_channel(record).min(by_filter)
    }

    /// Tests `--conn` and `--channel`. They do not apply to a record that has no connection or no
    /// channel.
    pub(super) fn evaluate_conn_and_channel(&self, record: &Record<'_>) -> Truth {
        let by_conn = match &self.conn {
            None => Truth::True,
            Some(conn) => match record.connection() {
                Some(connection) => conn.matches(connection).into(),
                None => Truth::NotApplicable,
            },
        };
        let by_channel = match self.channel {
            None => Truth::True,
            Some(wanted) => match record.channel() {
                Some(channel) => (channel == wanted).into(),
                None => Truth::NotApplicable,
            },
        };
        by_conn.min(by_channel)
    }
}

/// Returns the fields that a filter sees. They include the body even with `--no-body`.
fn fields_of<'a>(record: &Record<'a>) -> Described<'a> {
    Described(*record, Bodies::Shown)
}

/// The value of `--conn`.
#[derive(Clone, Debug)]
pub enum Conn {
    Number(u64),
    /// The name that the client gave, or that was inferred. Several connections can have the same.
    Name(String),
}

impl Conn {
    pub fn matches(&self, connection: &Connection) -> bool {
        match self {
            Conn::Number(number) => connection.number == *number,
            Conn::Name(name) => connection.name() == Some(name),
        }
    }
}

impl FromStr for Conn {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Conn, Infallible> {
        match text.parse() {
            Ok(number) => Ok(Conn::Number(number)),
            Err(_) => Ok(Conn::Name(text.into())),
        }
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
