//! Writes a line for each alert, for someone who watches a capture run.

use super::commands::Margin;
use super::kit::{Clock, Ink, Page};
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
        let clock = page.style.clock.clone();
        page.write(|line| match alert {
            Alert::HeartbeatGap(connection, gap) => {
                self.margin.write(line, gap.until, connection, None);
                line.put("♥ ").append(&heartbeats::silence(&gap));
            }
            Alert::Finding(connection, finding) => {
                if let Some(connection) = connection {
                    self.margin
                        .write(line, connection.last, connection.number, finding.channel);
                } else if let Some(stamp) = finding.stamp {
                    line.append(&clock.moment(stamp, 6).in_ink(Ink::Dim))
                        .put("  ");
                }
                line.append(&findings::title(finding)).put("  ");
                if let Some(server) = finding.server {
                    line.show(server).put("  ");
                }
                line.show(&finding.summary);
            }
        });
    }
}
