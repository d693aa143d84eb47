//! The flags that choose records: `-Y`, `--conn` and `--channel`.

use super::conn::Conns;
use super::expression::Truth;
use super::{Filter, fields_of};
use crate::model::{Bodies, Record, View};
use crate::schema::definitions::Definitions;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Selection {
    /// Display filter, such as 'routing_key matches "^order" && body.value.amount > 299'
    #[arg(short = 'Y', long, value_name = "EXPR", help_heading = "Selection")]
    pub filter: Option<Filter>,

    /// Only these connections, by their numbers or the names that their clients gave them, as in 1,2
    #[arg(long, value_name = "N|NAME", help_heading = "Selection")]
    pub conn: Option<Conns>,

    /// Only this channel
    #[arg(long, value_name = "N", help_heading = "Selection")]
    pub channel: Option<u16>,
}

impl Selection {
    /// Returns whether none of the flags was given.
    pub fn is_everything(&self) -> bool {
        self.filter.is_none() && self.conn.is_none() && self.channel.is_none()
    }

    /// Returns whether the filter names the records of this view.
    pub fn asks_about(&self, view: View) -> bool {
        self.filter
            .as_ref()
            .is_some_and(|filter| filter.asks_about(view))
    }

    /// Returns whether the record satisfies all the flags by its own fields. A filter sees the body
    /// even with `--no-body`.
    pub fn selects(&self, record: &Record<'_>) -> bool {
        let filter = self.filter.as_ref();
        self.evaluate_conn_and_channel(record) == Truth::True
            && filter.is_none_or(|filter| filter.matches(&fields_of(record, Bodies::Shown)))
    }

    /// Like [`selects`](Self::selects), but a test of a field that is not among `applicable`
    /// neither selects the record nor rules it out.
    pub(super) fn evaluate(&self, record: &Record<'_>, applicable: &[Definitions]) -> Truth {
        let by_filter = match &self.filter {
            Some(filter) => filter
                .expression
                .evaluate(&fields_of(record, Bodies::Shown), Some(applicable)),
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
