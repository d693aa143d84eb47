//! Each channel's commands in order, with replies beside their requests and runs folded.

mod arg_summary;
mod channel_timeline;
mod excerpt;
mod sheet;
mod step;

use std::cmp::Reverse;
use std::io;

use foldhash::HashMap;

use self::channel_timeline::{ChannelTimeline, REACH, is_login};
use self::sheet::Sheet;
use super::kit::units::Count;
use super::kit::{Best, Extent, Ink, Page, RowBlock, RowSpool, Style, Text, describe, text};
use super::report::budget;
use super::{Panel, connections, findings};
use crate::limits;
use crate::model::*;
use crate::util::recent::RecentMap;

/// The report shows no more channels than this, and no fewer steps of one.
const SHOWN: usize = 4;
const FEWEST_STEPS: usize = 6;
/// A connection has done more than to log in, send a message and leave after this many commands.
const BUSY: u64 = 64;
/// A channel timeline with this many steps has to give some up.
const STEPS: usize = 3 * REACH;

/// A connection's number and a scope. Its own commands have no scope, nor has any where there are no channels.
type Key = (u64, Option<Scope>);
/// What a finding names goes first, then the busiest.
type Rank = (Option<Severity>, bool, u64, Reverse<Key>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Head,
    Steps,
}

pub struct Timeline {
    style: Style,
    open: RecentMap<u64, RecentMap<Option<Scope>, ChannelTimeline>>,
    /// How many channel timelines are open, and how many have closed.
    followed: usize,
    closed: u64,
    /// The report had no room to follow some.
    is_partial: bool,
    /// Findings that wait for the end of their connection.
    findings: Vec<(u64, Finding)>,
    best: Best<Rank, (Key, ChannelTimeline)>,
    spool: RowSpool<(Key, Part)>,
}

impl Timeline {
    pub fn new(style: &Style) -> Self {
        Timeline {
            style: style.clone(),
            open: RecentMap::default(),
            followed: 0,
            closed: 0,
            is_partial: false,
            findings: Vec::new(),
            best: Best::new(SHOWN),
            spool: RowSpool::default(),
        }
    }

    fn channel_timeline(&mut self, (number, scope): Key) -> Option<&mut ChannelTimeline> {
        self.open.get_mut(number)?.get_mut(scope)
    }

    pub fn command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        let (key, extent) = (
            (origin.connection.number, scope_of(command)),
            self.style.extent,
        );
        let Some(channel_timeline) = self.channel_timeline(key) else {
            return self.start(key, origin, command, notes);
        };
        channel_timeline.command(origin, command, notes, extent);
        if channel_timeline.steps.len() >= STEPS {
            self.make_room(key);
        }
    }

    pub fn message(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        if let Some(channel_timeline) = self.channel_timeline((
            origin.connection.number,
            message.channel.map(|_| message.scope),
        )) {
            channel_timeline.message(origin.from, message, notes);
        }
    }

    fn start(
        &mut self,
        key: Key,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        // The report keeps room for busy channels and more for those in trouble, and tires of brief ones.
        let room = match notes.alarm {
            Some(_) => limits::REPORT_CHANNELS,
            None if origin.connection.totals.commands >= BUSY => limits::REPORT_CHANNELS * 3 / 4,
            None if self.closed < limits::REPORT_CHANNELS as u64 => limits::REPORT_CHANNELS / 2,
            None => 0,
        };
        if self.style.extent == Extent::Brief && self.followed >= room {
            self.is_partial = true;
            return;
        }
        let mut channel_timeline =
            ChannelTimeline::new(origin.connection, key.1.and(origin.channel));
        let opens = command
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::ChannelOpened));
        if self.is_partial && !opens && origin.connection.totals.commands > 1 {
            channel_timeline
                .marks
                .push((0, Text::of(Ink::Dim, "⋮ any earlier commands")));
        }
        channel_timeline.command(origin, command, notes, self.style.extent);
        self.open
            .get_or_make(key.0, || Some(RecentMap::default()))
            .and_then(|channel_timelines| {
                channel_timelines.get_or_make(key.1, || Some(channel_timeline))
            });
        self.followed += 1;
    }

    fn make_room(&mut self, key: Key) {
        let Some(channel_timeline) = self
            .open
            .get_mut(key.0)
            .and_then(|channel_timelines| channel_timelines.get_mut(key.1))
        else {
            return;
        };
        match self.style.extent {
            Extent::Brief => {
                let mut middle = REACH / 2..STEPS - REACH - 1;
                let dull = middle.find(|&at| {
                    !channel_timeline.steps[at].notable && !channel_timeline.steps[at + 1].notable
                });
                channel_timeline.hide(dull.unwrap_or(middle.end));
            }
            _ => self
                .spool
                .put((key, Part::Steps), &channel_timeline.retire(&self.style)),
        }
    }

    fn close(&mut self, connection: &Connection) {
        let findings = std::mem::take(&mut self.findings);
        let Some(channel_timelines) = self.open.remove(connection.number) else {
            return;
        };
        let mut channel_timelines: HashMap<_, _> =
            channel_timelines.into_entries().into_iter().collect();
        self.followed -= channel_timelines.len();
        self.closed += channel_timelines.len() as u64;
        mark(
            &mut channel_timelines,
            connection,
            findings
                .iter()
                .filter(|it| it.0 == connection.number)
                .map(|it| &it.1),
        );
        for (scope, mut channel_timeline) in channel_timelines {
            let key = (connection.number, scope);
            channel_timeline.title = describe::connection(connection, channel_timeline.channel);
            match self.style.extent {
                Extent::Brief => self
                    .best
                    .offer(rank(key, &channel_timeline), || (key, channel_timeline)),
                _ => parts(key, &channel_timeline, &self.style)
                    .iter()
                    .for_each(|(key, rows)| self.spool.put(*key, rows)),
            }
        }
    }

    fn open_lanes(&self) -> impl Iterator<Item = (Key, &ChannelTimeline)> {
        self.open.iter().flat_map(|(number, channel_timelines)| {
            channel_timelines
                .iter()
                .map(move |(scope, channel_timeline)| ((number, scope), channel_timeline))
        })
    }

    fn draw_all(&self, page: &mut Page) {
        if self.closed == 0 && self.followed == 0 {
            return page.note(&"No commands.".into());
        }
        page.heading("Timeline", &Text::default());
        let unfinished = self
            .open_lanes()
            .flat_map(|(key, channel_timeline)| parts(key, channel_timeline, &self.style))
            .collect();
        let mut sheet = Sheet::default();
        page.each(
            self.spool.blocks(unfinished),
            |page, ((_, part), rows)| match part {
                Part::Head => sheet.start(page, &rows),
                Part::Steps => sheet.add(page, &rows),
            },
        );
        sheet.finish(page);
    }

    fn draw_within_budget(&self, page: &mut Page) {
        let mut channel_timelines: Vec<_> = self
            .best
            .iter()
            .map(|(key, channel_timeline)| (*key, channel_timeline))
            .chain(self.open_lanes())
            .collect();
        channel_timelines
            .sort_by_key(|&(key, channel_timeline)| Reverse(rank(key, channel_timeline)));
        // A login that went well is of interest only where there is nothing else.
        let of_interest = channel_timelines
            .iter()
            .filter(|(_, channel_timeline)| {
                channel_timeline.is_beyond_login || channel_timeline.blame.is_some()
            })
            .count();
        channel_timelines.truncate(of_interest.clamp(1, SHOWN));
        let draw = |page: &mut Page, channel_timelines: &[(Key, &ChannelTimeline)], steps| {
            let mut channel_timelines = channel_timelines.to_vec();
            channel_timelines.sort_by_key(|(key, _)| *key);
            let all = Count(self.closed + self.followed as u64);
            let over = if self.is_partial { "over " } else { "" };
            let remark = text!(
                "{} of {over}{all}, logins included; all with --show timeline",
                channel_timelines.len()
            );
            page.heading("Timeline", &remark);
            let mut sheet = Sheet::default();
            for (_, channel_timeline) in channel_timelines {
                let mut channel_timeline = channel_timeline.clone();
                channel_timeline.marks.truncate(FEWEST_STEPS / 2);
                channel_timeline.cut_to(steps);
                sheet.start(page, &channel_timeline.head());
                sheet.add(page, &channel_timeline.rows(usize::MAX, &self.style));
            }
            sheet.finish(page);
        };
        (1..=channel_timelines.len()).rev().find_map(|count| {
            let fewest = if count == 1 { 1 } else { FEWEST_STEPS };
            let longest = channel_timelines[..count]
                .iter()
                .map(|(_, channel_timeline)| channel_timeline.steps.len())
                .max()
                .unwrap_or(0);
            let most = longest.min(budget::TIMELINE / count).saturating_sub(fewest) + 1;
            page.fit(budget::TIMELINE, most, |page, more| {
                draw(page, &channel_timelines[..count], fewest + more - 1)
            })
        });
    }
}

impl Sink for Timeline {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, command, notes) => self.command(origin, command, notes),
            Record::Message(Some(origin), message, notes) => self.message(origin, message, notes),
            Record::Finding(Some(connection), finding)
                if !finding.ongoing && self.open.get(connection.number).is_some() =>
            {
                self.findings
                    .push((connection.number, Finding::clone(finding)));
            }
            Record::Connection(connection) => self.close(connection),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check()
    }
}

impl Panel for Timeline {
    fn draw(&self, page: &mut Page) {
        if self.style.extent == Extent::Brief {
            self.draw_within_budget(page)
        } else {
            self.draw_all(page)
        }
    }
}

pub fn scope_of(command: &Command<'_>) -> Option<Scope> {
    command
        .channel
        .filter(|_| !is_login(command.purpose))
        .map(|_| command.scope)
}

fn rank(key: Key, channel_timeline: &ChannelTimeline) -> Rank {
    (
        channel_timeline.blame,
        channel_timeline.is_beyond_login,
        channel_timeline.commands,
        Reverse(key),
    )
}

fn parts(
    key: Key,
    channel_timeline: &ChannelTimeline,
    style: &Style,
) -> [((Key, Part), RowBlock); 2] {
    [
        ((key, Part::Head), channel_timeline.head()),
        ((key, Part::Steps), channel_timeline.rows(usize::MAX, style)),
    ]
}

/// Puts each finding on its channel, and the rest and an abrupt end on the channel timeline that was active last.
fn mark<'a>(
    channel_timelines: &mut HashMap<Option<Scope>, ChannelTimeline>,
    connection: &Connection,
    findings: impl Iterator<Item = &'a Finding>,
) {
    let latest = channel_timelines
        .iter()
        .max_by_key(|(scope, channel_timeline)| (channel_timeline.latest, **scope))
        .map(|(scope, _)| *scope);
    let mut scopes: Vec<_> = channel_timelines
        .iter()
        .filter_map(|(scope, channel_timeline)| Some((channel_timeline.channel?, *scope)))
        .collect();
    scopes.sort_unstable();
    for finding in findings.filter(|finding| finding.code.severity() > Severity::Info) {
        let own = finding
            .channel
            .and_then(|channel| scopes.binary_search_by_key(&channel, |it| it.0).ok());
        let Some(channel_timeline) = own
            .map(|at| scopes[at].1)
            .or(latest)
            .and_then(|scope| channel_timelines.get_mut(&scope))
        else {
            continue;
        };
        channel_timeline.blame = channel_timeline.blame.max(Some(finding.code.severity()));
        let is_pointed_at = || {
            channel_timeline
                .steps
                .iter()
                .any(|step| step.code == Some(finding.code))
        };
        if let Some(stamp) = finding.stamp.filter(|_| !is_pointed_at()) {
            channel_timeline.marks.push((
                stamp.packet,
                Text::join(
                    [findings::title(finding), text!("{}", finding.summary)],
                    "  ",
                ),
            ));
        }
    }
    let abrupt = connection.ending.as_ref().filter(|ending| {
        ending.end != End::Closed && connection.opening.protocol.goodbye == GoodbyeRule::Expected
    });
    if let Some((ending, channel_timeline)) =
        abrupt.zip(latest.and_then(|scope| channel_timelines.get_mut(&scope)))
    {
        let mut end = connections::close(crate::views::connections::Close::of(connection));
        end.show(format_args!(" in pkt {}", ending.stamp.packet));
        if let Some(latest) = channel_timeline.latest {
            end.show(format_args!(", {} later", ending.stamp.since(latest)));
        }
        channel_timeline.marks.push((ending.stamp.packet, end));
    }
    channel_timelines
        .values_mut()
        .for_each(|channel_timeline| channel_timeline.marks.sort_by_key(|(packet, _)| *packet));
}
