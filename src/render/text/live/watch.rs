//! The default view of a running capture on a terminal.
//!
//! It lists commands while a person can read them, and otherwise writes a row of rates for each
//! second. *Alerts*, which are findings and heartbeat gaps, are shown either way.

use std::collections::BTreeMap;
use std::mem;

use super::lines::{CommandLines, Layout, carries_message};
use super::rates::{RateTable, complete_until};
use super::reminder::Reminder;
use crate::capture::Present;
use crate::model::{Code, Connection, Finding, Record, Stamp, Time, Views};
use crate::render::text::kit::units::Count;
use crate::render::text::kit::{Clock, Ink, Page, Text, describe, text};
use crate::render::text::{Listing, findings, heartbeats};
use crate::views::ChannelLabel;
use crate::views::alerts::{Alert, Alerts};
use crate::views::readability::Readability;
use crate::views::seconds::{Second, Seconds};

const TOO_FAST: &str = "Too fast to list: showing rates. -Y narrows it, --show commands lists all.";
const CALM_AGAIN: &str = "Calm again: listing commands.";

/// In one second, this many alerts of a kind are written. The rest are only counted.
const ALERTS_EACH_SECOND: u64 = 3;
/// An alert is cut after this many lines. The report at the end has all of it.
const ALERT_HEIGHT: usize = 4;

pub struct Watch {
    present: Present,
    seconds: Seconds,
    /// Decides whether commands come too fast to be read.
    readability: Readability,
    lines: CommandLines,
    table: RateTable,
    alerts: Alerts,
    /// How many alerts this second has had, by their codes. Heartbeat gaps are under `None`.
    recent_alerts: BTreeMap<Option<Code>, u64>,
    reminder: Reminder,
    /// The last record was a command that carries a message, so the message takes no new line.
    awaits_message: bool,
}

impl Watch {
    pub fn new(views: Views, present: Present, clock: &Clock) -> Self {
        Watch {
            present,
            seconds: Seconds::default(),
            readability: Readability::default(),
            lines: CommandLines::new(Layout::Fitted, clock),
            table: RateTable::default(),
            alerts: Alerts::new(views),
            recent_alerts: BTreeMap::new(),
            reminder: Reminder::default(),
            awaits_message: false,
        }
    }

    /// Finishes each second that has ended by `now`.
    fn advance(&mut self, now: Option<Time>, page: &mut Page) {
        while let Some(second) = now.and_then(|now| self.seconds.pop_ended(now)) {
            self.end_second(&second, page);
            let was_too_fast = self.readability.is_too_fast();
            self.readability.end_second();
            if was_too_fast && !self.readability.is_too_fast() {
                page.note(&CALM_AGAIN.into());
            }
            self.reminder.repeat_if_due(page);
        }
    }

    fn end_second(&mut self, second: &Second, page: &mut Page) {
        self.write_omitted_alert_counts(page);
        if self.readability.is_too_fast() {
            self.table.add_row(second, page);
        }
    }

    fn write_omitted_alert_counts(&mut self, page: &mut Page) {
        for (code, count) in mem::take(&mut self.recent_alerts) {
            if count > ALERTS_EACH_SECOND {
                let kind = code.map_or("♥ silences".into(), describe::code);
                let more = Count(count - ALERTS_EACH_SECOND);
                page.clipped(text!("{:10}and {more} more of ", "").append(&kind));
            }
        }
    }

    /// Writes a record's line, unless the lines come too fast to be read.
    fn list(&mut self, record: &Record<'_>, page: &mut Page) {
        let follows_its_command = mem::take(&mut self.awaits_message);
        let takes_a_line = match record {
            Record::Command(_, command, _) => {
                self.awaits_message = carries_message(command);
                true
            }
            Record::Message(..) => !follows_its_command,
            _ => false,
        };
        let was_too_fast = self.readability.is_too_fast();
        if takes_a_line {
            self.readability.count_line();
        }

        if !self.readability.is_too_fast() {
            self.lines.record(record, page);
        } else if !was_too_fast {
            self.lines.write_pending(page);
            page.note(&TOO_FAST.into());
            self.table = RateTable::default();
        }
    }

    fn write_alert(&mut self, alert: Alert<'_>, page: &mut Page) {
        let (code, stamp, words) = match alert {
            Alert::HeartbeatGap(connection, gap) => {
                let mut words = text!("♥ conn {connection}  ");
                words.append(&heartbeats::silence(&gap));
                (None, Some(gap.until), words)
            }
            Alert::Finding(connection, finding) => (
                Some(finding.code),
                time_of(connection, finding),
                describe_finding(connection, finding),
            ),
        };
        let time = stamp.map(|stamp| page.style.clock.moment(stamp, 0));
        let time = time.unwrap_or_default();

        let count = self.recent_alerts.entry(code).or_default();
        *count += 1;
        let line = (*count <= ALERTS_EACH_SECOND).then(|| page.height());
        if line.is_some() {
            let mut lead = time.in_ink(Ink::Dim);
            lead.put("  ");
            page.paragraph_within(ALERT_HEIGHT, lead, &words);
        }
        if let Some(code) = code {
            self.reminder.add(code, time, line);
        }
    }
}

impl Listing for Watch {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        self.advance(Seconds::time_of(record), page);
        self.seconds.add(record);
        self.list(record, page);
        if let Some(alert) = self.alerts.check(record) {
            self.write_alert(alert, page);
        }
        if let Record::Summary(_) = record {
            self.write_omitted_alert_counts(page);
            if let Some(last) = self.seconds.pop_last() {
                self.end_second(&last, page);
            }
        } else {
            self.reminder.repeat_if_due(page);
        }
    }

    fn write_pending(&mut self, page: &mut Page) {
        self.lines.write_pending(page);
        self.advance(complete_until(&self.present), page);
        self.reminder.repeat_if_due(page);
    }
}

fn time_of(connection: Option<&Connection>, finding: &Finding) -> Option<Stamp> {
    finding
        .stamp
        .or(connection.map(|connection| connection.last))
}

/// Describes a finding, as in `✖ channel-error  conn 4/1 "checkout"  The broker closed ...`.
fn describe_finding(connection: Option<&Connection>, finding: &Finding) -> Text {
    let subject = match (connection, finding.server) {
        (Some(connection), _) => {
            describe::channel_as_title(&ChannelLabel::new(connection, finding.channel))
        }
        (None, Some(server)) => text!("{server}"),
        (None, None) => Text::default(),
    };
    let parts = [
        findings::title(finding),
        subject,
        text!("{}", finding.summary),
    ];
    Text::join(parts, "  ")
}
