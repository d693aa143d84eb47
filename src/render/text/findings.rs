//! What went wrong. A finding and those that follow from it are told as one story.

use std::collections::BTreeMap;
use std::io;

use super::Panel;
use super::kit::describe;
use super::kit::units::Count;
use super::kit::{Extent, Ink, Page, RowBlock, RowSpool, Style, Text, text};
use super::report::budget;
use crate::model::*;

/// Of each code, this many stories are told at length in the complete view, and kept for the report.
const TOLD: usize = 3;
/// The consequences that the report lists under one cause.
const CONSEQUENCES: usize = 4;

/// The least that must be said of a story for one of its lines to be part of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    /// Stands alone, in place of all the others.
    Mention,
    ArgSummary,
    Remedy,
    Whole,
}

pub struct Findings {
    style: Style,
    /// A connection's findings come together, and wait here for each other.
    gathering: Option<(Option<Connection>, Vec<Finding>)>,
    /// Announced, and not yet complete.
    ongoing: BTreeMap<(Option<u64>, Code, Option<u16>), RowBlock>,
    groups: BTreeMap<Code, Group>,
    spool: RowSpool<Code>,
}

#[derive(Clone, Default)]
struct Group {
    stories: u64,
    first: Vec<RowBlock>,
}

impl Findings {
    pub fn new(style: &Style) -> Self {
        let (ongoing, groups, spool) = Default::default();
        Findings {
            style: style.clone(),
            gathering: None,
            ongoing,
            groups,
            spool,
        }
    }

    fn add(&mut self, connection: Option<&Connection>, finding: &Finding) {
        let number = connection.map(|it| it.number);
        if finding.ongoing {
            if self.style.extent > Extent::Brief {
                self.ongoing.insert(
                    (number, finding.code, finding.channel),
                    story(connection, finding, &[], &self.style),
                );
            }
            return;
        }
        if self
            .gathering
            .as_ref()
            .is_some_and(|(other, _)| other.as_ref().map(|it| it.number) != number)
        {
            self.file();
        }
        let of_code = (number, finding.code, None)..=(number, finding.code, Some(u16::MAX));
        self.ongoing.extract_if(of_code, |_, _| true).for_each(drop);
        self.gathering
            .get_or_insert_with(|| (connection.cloned(), Vec::new()))
            .1
            .push(finding.clone());
        if connection.is_none() {
            self.file();
        }
    }

    fn file(&mut self) {
        let Some((connection, findings)) = self.gathering.take() else {
            return;
        };
        for (cause, consequences) in by_cause(&findings) {
            let tell = || story(connection.as_ref(), cause, &consequences, &self.style);
            let group = self.groups.entry(cause.code).or_default();
            group.stories += 1;
            match self.style.extent {
                Extent::Brief if group.first.len() < TOLD => group.first.push(tell()),
                Extent::Brief => {}
                _ => self.spool.put(cause.code, &tell()),
            }
        }
    }

    fn draw_all(&self, page: &mut Page) {
        let mut unfinished: Vec<_> = self
            .ongoing
            .iter()
            .map(|(key, story)| (key.1, story.clone()))
            .collect();
        if let Some((connection, findings)) = &self.gathering {
            let tell = |(cause, rest): (&Finding, Vec<_>)| {
                (
                    cause.code,
                    story(connection.as_ref(), cause, &rest, &self.style),
                )
            };
            unfinished.extend(by_cause(findings).map(tell));
        }
        if unfinished.is_empty() && self.groups.is_empty() {
            return page.note(&"No findings.".into());
        }
        let (mut current, mut told) = (None, 0);
        page.each(self.spool.blocks(unfinished), |page, (code, story)| {
            told = if current.replace(code) == Some(code) {
                told + 1
            } else {
                0
            };
            if told < page.style.extent.room(TOLD) {
                page.gap();
                return tell(page, &story, Depth::Whole, usize::MAX);
            }
            if told == TOLD {
                page.gap();
                page.note(&text!(
                    "More of {code}, without their evidence and advice, which --full adds:"
                ));
            }
            tell(page, &story, Depth::ArgSummary, usize::MAX);
        });
    }

    /// Each code gets a line. What is left goes to telling the first ones at length.
    fn draw_within_budget(&self, page: &mut Page) {
        let last = page.height() + budget::FINDINGS - 2;
        let mut is_cut = false;
        for (index, (code, group)) in self.groups.iter().enumerate() {
            let room = last.saturating_sub(page.height() + self.groups.len() - index - 1);
            let depths = [Depth::ArgSummary, Depth::Remedy, Depth::Whole];
            let depths = if code.severity() == Severity::Info {
                &depths[..2]
            } else {
                &depths
            };
            let told = page.fit(room.saturating_sub(1), depths.len(), |page, depth| {
                tell(page, &group.first[0], depths[depth - 1], 4);
                group.first[1..]
                    .iter()
                    .for_each(|story| tell(page, story, Depth::Mention, 1));
                if let more @ 1.. = group.stories - group.first.len() as u64 {
                    page.paragraph("  ", &text!(Ink::Dim, "and {} more of {code}", Count(more)));
                }
            });
            match told {
                Some(_) => page.gap(),
                None => tell(page, &group.first[0], Depth::Mention, 1),
            }
            is_cut |= told != Some(depths.len()) || group.stories > 1;
        }
        if is_cut {
            page.note(&"--show findings tells each of these at length.".into());
        }
    }
}

impl Sink for Findings {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(connection, finding) => self.add(*connection, finding),
            Record::Connection(_) | Record::Summary(_) => self.file(),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check()
    }
}

impl Panel for Findings {
    fn draw(&self, page: &mut Page) {
        if self.style.extent == Extent::Brief {
            self.draw_within_budget(page)
        } else {
            self.draw_all(page)
        }
    }
}

/// Each finding that follows from no other, with those that follow from it, directly or not.
fn by_cause(findings: &[Finding]) -> impl Iterator<Item = (&Finding, Vec<&Finding>)> {
    let mut causes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, finding) in findings.iter().enumerate() {
        for channel in [finding.channel, None] {
            causes
                .entry((finding.code, channel))
                .or_default()
                .push(index);
        }
    }
    // A channel's number is used again, so of several causes it is the latest that came before.
    let parent = |&index: &usize| {
        let Finding {
            caused_by,
            channel,
            stamp,
            ..
        } = findings[index];
        let candidates = causes
            .get(&(caused_by?, channel))
            .or(causes.get(&(caused_by?, None)))?;
        let earlier = candidates
            .iter()
            .filter(|&&cause| findings[cause].stamp <= stamp);
        earlier
            .max_by_key(|&&cause| findings[cause].stamp)
            .or(candidates.first())
            .copied()
    };
    let mut stories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, finding) in findings.iter().enumerate() {
        // A chain that is longer than the number of findings that it could hold is a loop.
        let chain = std::iter::successors(Some(index), parent).take(causes.len() + 1);
        let root = chain
            .last()
            .filter(|root| parent(root).is_none())
            .unwrap_or(index);
        stories
            .entry(root)
            .or_default()
            .extend((root != index).then_some(finding));
    }
    stories.into_iter().map(|(root, mut consequences)| {
        consequences.sort_by_key(|finding| finding.code);
        (&findings[root], consequences)
    })
}

/// Its rows are paragraphs, each with its depth, its lead and its body.
fn story(
    connection: Option<&Connection>,
    finding: &Finding,
    consequences: &[&Finding],
    style: &Style,
) -> RowBlock {
    let mut story = RowBlock::default();
    let mut say = |depth: Depth, lead: Text, body: Text| story.push(depth as u64, [&lead, &body]);
    let label = |label| text!(Ink::Dim, "  {label:7}");
    let who = connection
        .map(|it| describe::connection(it, finding.channel))
        .unwrap_or_default();

    let mention = Text::join(
        [title(finding), who.clone(), text!("{}", finding.summary)],
        "  ",
    );
    say(Depth::Mention, Text::default(), mention);
    let (head, parties) = (
        Text::join([title(finding), who], "  "),
        connection.map(parties).unwrap_or_default(),
    );
    if head.width() + 2 + parties.width() <= style.width.min(Page::MEASURE) || parties.is_empty() {
        say(
            Depth::ArgSummary,
            Text::default(),
            Text::join([head, parties], "  "),
        );
    } else {
        say(Depth::ArgSummary, Text::default(), head);
        say(Depth::ArgSummary, "  ".into(), parties);
    }
    say(
        Depth::ArgSummary,
        "  ".into(),
        Text::of(Ink::Strong, &finding.summary),
    );
    let digits = finding
        .evidence
        .iter()
        .map(|it| it.stamp.packet.to_string().len())
        .max()
        .unwrap_or(0);
    for Evidence { stamp, what } in &finding.evidence {
        let mut lead = Text::from("    ");
        lead.append(&style.clock.moment(*stamp, 3))
            .show(format_args!("  pkt {:<digits$}  ", stamp.packet));
        say(Depth::Whole, lead.in_ink(Ink::Dim), text!("{what}"));
    }
    let listed = if style.extent == Extent::Brief {
        CONSEQUENCES
    } else {
        usize::MAX
    };
    for it in consequences.iter().take(listed) {
        say(
            Depth::ArgSummary,
            label("Led to"),
            Text::join([title(it), text!("{}", it.summary)], "  "),
        );
    }
    if let more @ 1.. = consequences.len().saturating_sub(listed) {
        say(
            Depth::ArgSummary,
            label("Led to"),
            text!("{} more, which --show findings lists", Count(more as u64)),
        );
    }
    if let Some(cause) = &finding.cause {
        say(Depth::Remedy, label("Cause"), text!("{cause}"));
    }
    if !finding.advice.is_empty() {
        say(Depth::Remedy, label("Do"), text!("{}", finding.advice));
    }
    if let Some(view) = finding.see {
        let mut command = text!(
            "{} --show {view}",
            style
                .input
                .invocation
                .as_deref()
                .unwrap_or("amqp-inspect FILE")
        );
        // Where a message goes is not a matter of one connection.
        if let Some(connection) =
            connection.filter(|_| !matches!(view, View::Journeys | View::Topology))
        {
            command.put(" --conn ").number(connection.number);
        }
        story.push(
            Depth::Whole as u64,
            [
                &label("Next"),
                &command.in_ink(Ink::Accent),
                &Text::default(),
            ],
        );
    }
    story
}

pub fn title(finding: &Finding) -> Text {
    let mut title = describe::code(finding.code);
    if finding.count > 1 {
        title.show(format_args!(" ×{}", Count(finding.count)));
    }
    title.put(if finding.ongoing { " (so far)" } else { "" });
    title
}

fn parties(connection: &Connection) -> Text {
    let addresses = text!(
        "{} → {}",
        connection.opening.client,
        connection.opening.server
    );
    Text::join([addresses, describe::library(connection)], "  ").in_ink(Ink::Dim)
}

/// Each paragraph gets at most `height` lines.
fn tell(page: &mut Page, story: &RowBlock, depth: Depth, height: usize) {
    let wanted = depth.min(Depth::ArgSummary) as u64..=depth as u64;
    for (_, cells) in story.rows().filter(|(depth, _)| wanted.contains(depth)) {
        match &cells[..] {
            [_, body] if depth == Depth::Mention => page.clipped(body),
            [lead, body] => page.paragraph_within(height, lead.clone(), body),
            // A command stays on one line, to be copied.
            _ => page.write(|text| cells.iter().for_each(|cell| _ = text.append(cell))),
        }
    }
}
