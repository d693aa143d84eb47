//! Writes a line for each alert, for someone who watches a capture run.

use super::commands::Margin;
use super::kit::{Clock, Page};
use super::{Listing, findings, heartbeats};
use crate::model::{Record, Views};
use crate::views::alerts::{Alert, Alerts};

pub struct AlertListing {
    alerts: Alerts,
    margin: Margin,
}

impl AlertListing {
    /// It writes only the alerts that belong to one of `views`.
    pub fn new(views: Views, clock: &Clock) -> Self {
        AlertListing {
            alerts: Alerts::new(views),
            margin: Margin::new(clock),
        }
    }
}

impl Listing for AlertListing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        let Some(alert) = self.alerts.check(record) else {
            return;
        };
        page.write(|line| match alert {
            Alert::HeartbeatGap(connection, gap) => {
                self.margin.write(line, gap.until, connection, None);
                line.put("♥ ").append(&heartbeats::silence(&gap));
            }
            Alert::Finding(connection, finding) => {
                if let Some(connection) = connection {
                    self.margin
                        .write(line, connection.last, connection.number, finding.channel);
                }
                line.append(&findings::title(finding))
                    .put("  ")
                    .show(&finding.summary);
            }
        });
    }
}
