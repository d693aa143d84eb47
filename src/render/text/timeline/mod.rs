//! Each channel's commands in order, with replies beside their requests and runs folded.

mod excerpt;
mod gist;
mod lane;
mod sheet;
mod step;

use std::cmp::Reverse;
use std::io;

use foldhash::HashMap;

use self::lane::{Lane, REACH, is_login};
use self::sheet::Sheet;
use super::kit::units::Count;
use super::kit::{Best, Bundle, Extent, Ink, Page, Shelf, Style, Text, describe, text};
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
/// A lane with this many steps has to give some up.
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
    open: RecentMap<u64, RecentMap<Option<Scope>, Lane>>,
    /// How many lanes are open, and how many have closed.
    followed: usize,
    closed: u64,
    /// The report had no room to follow some.
    is_partial: bool,
    /// Findings that wait for the end of their connection.
    findings: Vec<(u64, Finding)>,
    best: Best<Rank, (Key, Lane)>,
    shelf: Shelf<(Key, Part)>,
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
            shelf: Shelf::default(),
        }
    }

    #[inline(always)]
    fn lane(&mut self, (number, scope): Key) -> Option<&mut Lane> {
        self.open.get_mut(number)?.get_mut(scope)
    }

    #[inline(never)]
    pub fn command(&mut self, origin: &Origin<'_>, command: &Command<'_>, notes: &CommandNotes<'_>) {
        let (key, extent) = ((origin.connection.number, scope_of(command)), self.style.extent);
        let Some(lane) = self.lane(key) else { return self.start(key, origin, command, notes) };
        lane.command(origin, command, notes, extent);
        if lane.steps.len() >= STEPS {
            self.make_room(key);
        }
    }

    #[inline(always)]
    pub fn message(&mut self, origin: &Origin<'_>, message: &Message<'_>, notes: &MessageNotes<'_>) {
        if let Some(lane) = self.lane((origin.connection.number, message.channel.map(|_| message.scope))) {
            lane.message(origin.from, message, notes);
        }
    }

    #[cold]
    fn start(&mut self, key: Key, origin: &Origin<'_>, command: &Command<'_>, notes: &CommandNotes<'_>) {
        // The report keeps room for busy channels and more for those in trouble, and tires of brief ones.
        let room = match notes.alarm {
            Some(_) => limits::REPORT_LANES,
            None if origin.connection.totals.commands >= BUSY => limits::REPORT_LANES * 3 / 4,
            None if self.closed < limits::REPORT_LANES as u64 => limits::REPORT_LANES / 2,
            None => 0,
        };
        if self.style.extent == Extent::Brief && self.followed >= room {
            self.is_partial = true;
            return;
        }
        let mut lane = Lane::new(origin.connection, key.1.and(origin.channel));
        let opens = command.effects.iter().any(|effect| matches!(effect, Effect::ChannelOpened));
        if self.is_partial && !opens && origin.connection.totals.commands > 1 {
            lane.marks.push((0, Text::of(Ink::Dim, "⋮ any earlier commands")));
        }
        lane.command(origin, command, notes, self.style.extent);
        self.open
            .get_or_make(key.0, || Some(RecentMap::default()))
            .and_then(|lanes| lanes.get_or_make(key.1, || Some(lane)));
        self.followed += 1;
    }

    #[cold]
    fn make_room(&mut self, key: Key) {
        let Some(lane) = self.open.get_mut(key.0).and_then(|lanes| lanes.get_mut(key.1)) else { return };
        match self.style.extent {
            Extent::Brief => {
                let mut middle = REACH / 2..STEPS - REACH - 1;
                let dull = middle.find(|&at| !lane.steps[at].notable && !lane.steps[at + 1].notable);
                lane.hide(dull.unwrap_or(middle.end));
            }
            _ => self.shelf.put((key, Part::Steps), &lane.retire(&self.style)),
        }
    }

    #[cold]
    fn close(&mut self, connection: &Connection) {
        let findings = std::mem::take(&mut self.findings);
        let Some(lanes) = self.open.remove(connection.number) else { return };
        let mut lanes: HashMap<_, _> = lanes.into_entries().into_iter().collect();
        self.followed -= lanes.len();
        self.closed += lanes.len() as u64;
        mark(&mut lanes, connection, findings.iter().filter(|it| it.0 == connection.number).map(|it| &it.1));
        for (scope, mut lane) in lanes {
            let key = (connection.number, scope);
            lane.title = describe::connection(connection, lane.channel);
            match self.style.extent {
                Extent::Brief => self.best.offer(rank(key, &lane), || (key, lane)),
                _ => parts(key, &lane, &self.style).iter().for_each(|(key, rows)| self.shelf.put(*key, rows)),
            }
        }
    }

    fn open_lanes(&self) -> impl Iterator<Item = (Key, &Lane)> {
        self.open
            .iter()
            .flat_map(|(number, lanes)| lanes.iter().map(move |(scope, lane)| ((number, scope), lane)))
    }

    fn draw_all(&self, page: &mut Page) {
        if self.closed == 0 && self.followed == 0 {
            return page.note(&"No commands.".into());
        }
        page.heading("Timeline", &Text::default());
        let unfinished = self.open_lanes().flat_map(|(key, lane)| parts(key, lane, &self.style)).collect();
        let mut sheet = Sheet::default();
        page.each(self.shelf.bundles(unfinished), |page, ((_, part), rows)| match part {
            Part::Head => sheet.start(page, &rows),
            Part::Steps => sheet.add(page, &rows),
        });
        sheet.finish(page);
    }

    fn draw_within_budget(&self, page: &mut Page) {
        let mut lanes: Vec<_> =
            self.best.iter().map(|(key, lane)| (*key, lane)).chain(self.open_lanes()).collect();
        lanes.sort_by_key(|&(key, lane)| Reverse(rank(key, lane)));
        // A login that went well is of interest only where there is nothing else.
        let of_interest =
            lanes.iter().filter(|(_, lane)| lane.is_beyond_login || lane.blame.is_some()).count();
        lanes.truncate(of_interest.clamp(1, SHOWN));
        let draw = |page: &mut Page, lanes: &[(Key, &Lane)], steps| {
            let mut lanes = lanes.to_vec();
            lanes.sort_by_key(|(key, _)| *key);
            let all = Count(self.closed + self.followed as u64);
            let over = if self.is_partial { "over " } else { "" };
            let remark = text!("{} of {over}{all}, logins included; all with --show timeline", lanes.len());
            page.heading("Timeline", &remark);
            let mut sheet = Sheet::default();
            for (_, lane) in lanes {
                let mut lane = lane.clone();
                lane.marks.truncate(FEWEST_STEPS / 2);
                lane.cut_to(steps);
                sheet.start(page, &lane.head());
                sheet.add(page, &lane.rows(usize::MAX, &self.style));
            }
            sheet.finish(page);
        };
        (1..=lanes.len()).rev().find_map(|count| {
            let fewest = if count == 1 { 1 } else { FEWEST_STEPS };
            let longest = lanes[..count].iter().map(|(_, lane)| lane.steps.len()).max().unwrap_or(0);
            let most = longest.min(budget::TIMELINE / count).saturating_sub(fewest) + 1;
            page.fit(budget::TIMELINE, most, |page, more| draw(page, &lanes[..count], fewest + more - 1))
        });
    }
}

impl Sink for Timeline {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, command, notes) => self.command(origin, command, notes),
            Record::Message(Some(origin), message, notes) => self.message(origin, message, notes),
            Record::Finding(Some(connection), finding)
                if !finding.ongoing && self.open.get(connection.number).is_some() =>
            {
                self.findings.push((connection.number, Finding::clone(finding)));
            }
            Record::Connection(connection) => self.close(connection),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.shelf.check()
    }
}

impl Panel for Timeline {
    fn draw(&self, page: &mut Page) {
        if self.style.extent == Extent::Brief { self.draw_within_budget(page) } else { self.draw_all(page) }
    }
}

#[inline]
pub fn scope_of(command: &Command<'_>) -> Option<Scope> {
    command.channel.filter(|_| !is_login(command.purpose)).map(|_| command.scope)
}

fn rank(key: Key, lane: &Lane) -> Rank {
    (lane.blame, lane.is_beyond_login, lane.commands, Reverse(key))
}

fn parts(key: Key, lane: &Lane, style: &Style) -> [((Key, Part), Bundle); 2] {
    [((key, Part::Head), lane.head()), ((key, Part::Steps), lane.rows(usize::MAX, style))]
}

/// Puts each finding on its channel, and the rest and an abrupt end on the lane that was active last.
fn mark<'a>(
    lanes: &mut HashMap<Option<Scope>, Lane>,
    connection: &Connection,
    findings: impl Iterator<Item = &'a Finding>,
) {
    let latest = lanes.iter().max_by_key(|(scope, lane)| (lane.latest, **scope)).map(|(scope, _)| *scope);
    let mut scopes: Vec<_> = lanes.iter().filter_map(|(scope, lane)| Some((lane.channel?, *scope))).collect();
    scopes.sort_unstable();
    for finding in findings.filter(|finding| finding.code.severity() > Severity::Info) {
        let own = finding.channel.and_then(|channel| scopes.binary_search_by_key(&channel, |it| it.0).ok());
        let Some(lane) = own.map(|at| scopes[at].1).or(latest).and_then(|scope| lanes.get_mut(&scope)) else {
            continue;
        };
        lane.blame = lane.blame.max(Some(finding.code.severity()));
        let is_pointed_at = || lane.steps.iter().any(|step| step.code == Some(finding.code));
        if let Some(stamp) = finding.stamp.filter(|_| !is_pointed_at()) {
            lane.marks.push((
                stamp.packet,
                Text::join([findings::title(finding), text!("{}", finding.summary)], "  "),
            ));
        }
    }
    let abrupt = connection
        .ending
        .as_ref()
        .filter(|ending| ending.end != End::Closed && connection.opening.protocol.shows_goodbye());
    if let Some((ending, lane)) = abrupt.zip(latest.and_then(|scope| lanes.get_mut(&scope))) {
        let mut end = connections::end(connection);
        end.show(format_args!(" in pkt {}", ending.stamp.packet));
        if let Some(latest) = lane.latest {
            end.show(format_args!(", {} later", ending.stamp.since(latest)));
        }
        lane.marks.push((ending.stamp.packet, end));
    }
    lanes.values_mut().for_each(|lane| lane.marks.sort_by_key(|(packet, _)| *packet));
}
