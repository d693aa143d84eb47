//! The time range of `--since` and `--until`, which is fixed once the first packet is known.

use std::sync::{Arc, OnceLock};

use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::time::TimePattern;
use crate::model::{Code, Connection, Finding, Period, Record, Span, Stamp, Time};

/// A bare number from here on counts seconds since 1970, as `ts` does. A lower one is an offset.
const LEAST_UNIX_TIME: Span = Span::seconds(1_000_000_000);
/// If the end of the capture does not show which day a time of day is on, one that has passed by
/// more than this is taken to be on the next day.
const HALF_A_DAY: Span = Span::seconds(12 * 60 * 60);

/// One end of a range, as it was typed.
#[derive(Clone, Debug)]
pub enum Bound {
    /// A date and time, and the span from its first moment to its last. For `2026-01-31 16:20`,
    /// that is just under a minute.
    At(Time, Span),
    TimeOfDay(TimePattern),
    AfterFirstPacket(Span),
}

impl Bound {
    /// Parses a time as a filter does, or else an offset.
    pub fn parse(text: &str, zone: &TimeZone) -> Option<Bound> {
        if let Some(pattern) = TimePattern::parse(text, zone) {
            return Some(match pattern.date_and_time() {
                Some(time) => Bound::At(time, pattern.span()),
                None => Bound::TimeOfDay(pattern),
            });
        }
        let is_bare_number = text.parse::<f64>().is_ok();
        let unit = if is_bare_number { "s" } else { "" };
        // jiff would read a bad time of day, such as 25:00:00, as that many hours.
        let duration: SignedDuration = format!("{text}{unit}")
            .parse()
            .ok()
            .filter(|_| !text.contains(':'))?;
        match Span(duration.as_nanos().try_into().ok()?) {
            span if span < Span::ZERO => None,
            span if is_bare_number && span >= LEAST_UNIX_TIME => {
                Some(Bound::At(Time(span.0), Span::ZERO))
            }
            span => Some(Bound::AfterFirstPacket(span)),
        }
    }

    /// Returns the last moment that it stands for, given the first. `16:20` is that whole minute.
    fn last_moment(&self, first: Time) -> Time {
        let rest = match self {
            Bound::At(_, rest) => *rest,
            Bound::TimeOfDay(pattern) => pattern.span(),
            Bound::AfterFirstPacket(_) => Span::ZERO,
        };
        Time(first.0.saturating_add(rest.0))
    }

    /// Returns the first moment that it stands for. A time of day is on the day of `reference`. If
    /// it has passed by then, `prefers_next_day` is given that time on both days, and decides
    /// between them.
    fn resolve(
        &self,
        first_packet: Time,
        reference: Time,
        prefers_next_day: impl Fn(Time, Time) -> bool,
    ) -> Time {
        match self {
            Bound::At(time, _) => *time,
            Bound::AfterFirstPacket(offset) => first_packet + *offset,
            Bound::TimeOfDay(pattern) => {
                let [same_day, next_day] = [0, 1].map(|days| pattern.days_after(reference, days));
                let has_passed = pattern.order_of(reference.timestamp()).is_gt();
                if has_passed && prefers_next_day(same_day, next_day) {
                    next_day
                } else {
                    same_day
                }
            }
        }
    }
}

/// Returns the time of the capture's last packet, if that can be found out ahead.
type FindEnd = Box<dyn Fn() -> Option<Time> + Send + Sync>;

/// The range of `--since` and `--until`. It goes by the times that the capture gives its packets,
/// and includes both of its ends.
pub struct TimeRange {
    since: Option<Bound>,
    until: Option<Bound>,
    first_packet: Arc<OnceLock<Time>>,
    /// Finds the end of the capture. It is called only to choose the day for a time of day that has
    /// passed already.
    find_end: FindEnd,
    period: OnceLock<Period>,
}

impl TimeRange {
    /// `first_packet` is set when the capture begins. Returns `None` if the range is sure to end
    /// before it starts.
    pub fn new(
        since: Option<Bound>,
        until: Option<Bound>,
        first_packet: Arc<OnceLock<Time>>,
        find_end: FindEnd,
    ) -> Option<TimeRange> {
        let is_reversed = match (&since, &until) {
            (Some(Bound::At(since, _)), Some(bound @ Bound::At(until, _))) => {
                *since > bound.last_moment(*until)
            }
            (Some(Bound::AfterFirstPacket(since)), Some(Bound::AfterFirstPacket(until))) => {
                since > until
            }
            _ => false,
        };
        (!is_reversed).then_some(TimeRange {
            since,
            until,
            first_packet,
            find_end,
            period: OnceLock::new(),
        })
    }

    /// Returns the range as absolute times, or `None` until there has been a packet.
    pub fn period(&self) -> Option<Period> {
        let first_packet = *self.first_packet.get()?;
        Some(*self.period.get_or_init(|| self.resolve(first_packet)))
    }

    fn resolve(&self, first_packet: Time) -> Period {
        let end = OnceLock::new();
        let lasts_until = |time| end.get_or_init(&self.find_end).map(|end| end >= time);
        let from_first_packet = |bound: &Bound| {
            bound.resolve(first_packet, first_packet, |same_day, next_day| {
                lasts_until(next_day).unwrap_or(first_packet.since(same_day) > HALF_A_DAY)
            })
        };
        let since = self.since.as_ref().map(from_first_packet);
        let until = self.until.as_ref().map(|bound| {
            let first_moment = match since {
                None => from_first_packet(bound),
                Some(since) => bound.resolve(first_packet, since, |same_day, next_day| {
                    since.since(same_day) > HALF_A_DAY || lasts_until(next_day) == Some(true)
                }),
            };
            bound.last_moment(first_moment)
        });
        Period { since, until }
    }

    pub fn contains(&self, time: Time) -> bool {
        self.period()
            .is_some_and(|period| period.overlaps(time, Some(time)))
    }

    /// Returns whether any part of what the record is about lies in the range. A record that has
    /// no time is in every range.
    pub fn includes(&self, record: &Record<'_>) -> bool {
        match (self.period(), lifetime(record)) {
            (Some(period), Some((start, end))) => period.overlaps(start, end),
            _ => true,
        }
    }
}

/// Returns when what the record is about began, and when it ended if it has.
fn lifetime(record: &Record<'_>) -> Option<(Time, Option<Time>)> {
    let between = |start: Stamp, end: Stamp| Some((start.captured(), Some(end.captured())));
    match *record {
        Record::Connection(connection) => {
            Some((connection.opening.started.captured(), end_of(connection)))
        }
        Record::Consumer(origin, _) => between(origin.connection.opening.started, origin.stamp),
        Record::HeartbeatGap(origin, gap) => between(gap.since, origin.stamp),
        Record::Rpc(_, call) => between(call.request.1, call.reply.unwrap_or(call.request).1),
        Record::Finding(connection, finding) => lifetime_of_finding(connection, finding),
        _ => record
            .origin()
            .and_then(|origin| between(origin.stamp, origin.stamp)),
    }
}

fn end_of(connection: &Connection) -> Option<Time> {
    connection
        .ending
        .as_ref()
        .map(|_| connection.last.captured())
}

/// Returns when a finding began and ended. It lasts at least from the first to the last packet that
/// it cites. Beyond those, it ends with its connection at the latest.
fn lifetime_of_finding(
    connection: Option<&Connection>,
    finding: &Finding,
) -> Option<(Time, Option<Time>)> {
    let evidence = finding.evidence.iter().map(|evidence| evidence.stamp);
    let cited = evidence.chain(finding.stamp).map(Stamp::captured);
    let (first, last) = cited.clone().min().zip(cited.max())?;
    let over_by = match finding.code {
        // These are noticed once, and are about a state that stays.
        Code::ConsumerNotRestored
        | Code::UnlimitedPrefetch
        | Code::HeartbeatDisabled
        | Code::Encrypted
        | Code::SeenTwice => None,
        // These cite their last attempt.
        Code::ConnectionRefused | Code::ConnectTimeout => Some(last),
        _ => finding.over_by,
    };
    let ends = over_by.into_iter().chain(connection.and_then(end_of));
    Some((first, ends.min().map(|end| end.max(last))))
}
