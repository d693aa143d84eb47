//! Findings and heartbeat gaps, a line each, for someone who watches a capture run.

use foldhash::HashSet;

use super::commands::Margin;
use super::kit::{Page, Text};
use super::{Listing, findings, heartbeats};
use crate::model::*;

pub struct Alerts {
    margin: Margin,
    views: Views,
    /// These will come again when they are complete, which is then no news.
    announced: HashSet<(Option<u64>, Code)>,
}

impl Alerts {
    pub fn new(margin: Margin, views: Views) -> Self {
        Alerts {
            margin,
            views,
            announced: HashSet::default(),
        }
    }
}

impl Listing for Alerts {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match *record {
            Record::HeartbeatGap(origin, gap) if self.views.has(View::Heartbeats) => {
                page.write(|text| {
                    self.margin
                        .write(text, origin.stamp, origin.connection.number, None);
                    text.put("♥ ").append(&heartbeats::silence(
                        &crate::views::heartbeats::GapRow::of(&origin, gap),
                    ));
                })
            }
            Record::Finding(connection, finding) if self.views.has(View::Findings) => {
                let key = (connection.map(|it| it.number), finding.code);
                if finding.ongoing {
                    self.announced.insert(key);
                } else if self.announced.remove(&key) {
                    return;
                }
                page.write(|text: &mut Text| {
                    if let Some(connection) = connection {
                        self.margin.write(
                            text,
                            connection.last,
                            connection.number,
                            finding.channel,
                        );
                    }
                    text.append(&findings::title(finding))
                        .put("  ")
                        .show(&finding.summary);
                });
            }
            _ => {}
        }
    }
}
