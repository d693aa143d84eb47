//! Draws the findings view. A finding and its consequences are one *story*, of a few paragraphs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::kit::describe::{self, NAME_ROOM};
use super::kit::units::Count;
use super::kit::{Ink, Input, Page, Text, text};
use super::report::max_lines;
use super::{Panel, rerun};
use crate::model::{Code, Finding};
use crate::views::findings::{
    CodeGroup, Consequence, Detail, Diagnosis, Findings, Story, StoryConnection,
};
use crate::views::{ChannelLabel, Extent};

/// In the report, a paragraph is cut after this many lines.
const BRIEF_PARAGRAPH_HEIGHT: usize = 4;
/// The report shows this many consequences under one cause.
const BRIEF_CONSEQUENCES: usize = 4;
/// No more connections are added to a list once it is this many columns wide.
const LIST_WIDTH: usize = 90;
/// The report's closing note needs this many lines, with the blank one above it.
const CLOSING_NOTE_HEIGHT: usize = 2;
/// This separates the parts of a line, and indents the paragraphs of a story.
const SPACING: &str = "  ";

impl Panel for Findings {
    fn draw(&self, page: &mut Page) {
        if self.extent == Extent::Brief {
            draw_within_budget(self, page);
        } else if self.stories().next().is_none() {
            page.note(&"No findings.".into());
        } else {
            draw_all(self, page);
        }
    }
}

fn draw_all(findings: &Findings, page: &mut Page) {
    page.each(findings.stories(), |page, listed| {
        if listed.is_first_abridged {
            page.gap();
            page.note(&text!(
                "More of {}, without their evidence and advice, which --full adds:",
                listed.story.finding.code
            ));
        } else if listed.detail == Detail::Evidence {
            page.gap();
        }
        draw_story(&listed.story, listed.detail, page);
    });
}

/// Each code gets at least one line. The rest of the budget goes to the first codes, which are
/// shown in as much detail as fits.
fn draw_within_budget(findings: &Findings, page: &mut Page) {
    let last_line = page.height() + max_lines::FINDINGS - CLOSING_NOTE_HEIGHT;
    let mut has_left_out = false;
    for (index, group) in findings.by_code.values().enumerate() {
        // A line is set aside for each later code, and one for the blank line after this one.
        let reserved = findings.by_code.len() - index;
        let height = last_line.saturating_sub(page.height() + reserved);

        // The first levels add detail to the first diagnosis. Each later one explains another.
        let first = &group.diagnoses[0];
        let details = first.story().report_details();
        let most = details.len() + group.diagnoses.len() - 1;
        let levels_shown = page.fit(height, most, |page, levels| {
            let detail = details[levels.min(details.len()) - 1];
            draw_group(
                group,
                detail,
                1 + levels.saturating_sub(details.len()),
                page,
            );
        });
        match levels_shown {
            Some(_) => page.gap(),
            None => page.clipped(&one_line(first)),
        }
        has_left_out |= levels_shown != Some(most) || !group.is_single();
    }
    if has_left_out {
        page.note(&"--show findings tells each of these at length.".into());
    }
}

/// Draws the diagnoses of one code. The first gets this much `detail`. The rest of the first
/// `explained` are drawn with their advice, and the others get a line each.
fn draw_group(group: &CodeGroup, detail: Detail, explained: usize, page: &mut Page) {
    for (index, diagnosis) in group.diagnoses.iter().enumerate() {
        if index == 0 {
            draw_diagnosis(diagnosis, detail, page);
        } else if index < explained {
            page.gap();
            draw_diagnosis(diagnosis, Detail::Advice, page);
        } else {
            page.clipped(&one_line(diagnosis));
        }
    }
    if group.left_out > 0 {
        let code = group.diagnoses[0].story().finding.code;
        page.paragraph(
            SPACING,
            &text!(Ink::Dim, "and {} more of {code}", Count(group.left_out)),
        );
    }
}

/// Draws the one story that stands for a diagnosis, and says where else the same happened.
fn draw_diagnosis(diagnosis: &Diagnosis, detail: Detail, page: &mut Page) {
    let height = BRIEF_PARAGRAPH_HEIGHT;
    let story = diagnosis.story();
    draw_what_happened(story, detail, height, page);
    draw_consequences_briefly(story, page);

    for (index, case) in diagnosis.cases.iter().enumerate() {
        let mut parts = Vec::new();
        if index > 0 {
            parts.extend([
                subject(&case.story),
                text!("{}", case.story.finding.summary),
            ]);
        }
        if case.alike.count > 0 {
            let mut alike = Text::from(if index > 0 { "Likewise on " } else { "on " });
            alike.append(&connection_list(case.alike.named.iter(), case.alike.count));
            parts.push(alike);
        }
        if !parts.is_empty() {
            page.paragraph_within(height, label("Also"), &Text::join(parts, SPACING));
        }
    }
    if diagnosis.rest.count > 0 {
        let list = connection_list(diagnosis.rest.named.iter(), diagnosis.rest.count);
        page.paragraph_within(
            height,
            label("Also"),
            &Text::join(["with other details, on".into(), list], " "),
        );
    }
    let elsewhere = diagnosis.led_to_elsewhere();
    if !elsewhere.is_empty() {
        let text = Text::join(["where it led to".into(), code_counts(&elsewhere)], " ");
        page.paragraph_within(height, label(""), &text);
    }
    draw_what_to_do(story, detail, height, page);
}

/// Draws the first few consequences of a finding on a connection. Those of an outage are only
/// counted.
fn draw_consequences_briefly(story: &Story, page: &mut Page) {
    let height = BRIEF_PARAGRAPH_HEIGHT;
    let shown = if story.connection.is_some() {
        BRIEF_CONSEQUENCES
    } else {
        0
    };
    for consequence in story.consequences.iter().take(shown) {
        draw_consequence(consequence, height, page);
    }
    let more = story.consequences.len().saturating_sub(shown) as u64;
    if more == 0 {
        return;
    }
    if shown > 0 {
        let text = text!("{} more, which --show findings lists", Count(more));
        page.paragraph_within(height, label("Led to"), &text);
        return;
    }

    let mut counts = BTreeMap::new();
    story.count_consequences(&mut counts);
    page.paragraph_within(height, label("Led to"), &code_counts(&counts));
    let affected = story.affected_connections();
    if !affected.is_empty() {
        let list = connection_list(affected.iter(), affected.len() as u64);
        page.paragraph_within(height, label("On"), &list);
    }
}

/// As in "3 × abrupt-disconnect, connection-refused". The most frequent comes first.
pub fn code_counts(counts: &BTreeMap<Code, u64>) -> Text {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|&(_, &count)| Reverse(count));
    let parts = counts.into_iter().map(|(code, &count)| {
        let times = if count > 1 {
            text!("{} ×", Count(count))
        } else {
            Text::default()
        };
        Text::join([times, Text::of(code.severity().into(), code)], " ")
    });
    Text::join(parts, ", ")
}

/// As in `conn 2 "billing", 3, 5/1 and 16 more`, out of `total`.
fn connection_list<'a>(labels: impl Iterator<Item = &'a ChannelLabel>, total: u64) -> Text {
    let mut list = Text::from("conn ");
    let mut listed = 0;
    for label in labels {
        if list.width() > LIST_WIDTH {
            break;
        }
        list.put(if listed > 0 { ", " } else { "" })
            .append(&describe::channel(label));
        listed += 1;
    }
    if total > listed {
        list.show(format_args!(" and {} more", Count(total - listed)));
    }
    list
}

/// As in `✖ unknown-delivery-tag ×2`.
pub fn title(finding: &Finding) -> Text {
    let mut title = describe::code(finding.code);
    if finding.count > 1 {
        title.show(format_args!(" ×{}", Count(finding.count)));
    }
    if finding.ongoing {
        title.put(" (so far)");
    }
    title
}

/// Returns the connection or the broker that a story is about. It is empty if there is neither.
pub fn subject(story: &Story) -> Text {
    match (&story.connection, story.finding.server) {
        (Some(connection), _) => describe::channel_as_title(&connection.label),
        (None, Some(server)) => text!("{server}"),
        (None, None) => Text::default(),
    }
}

fn headline(story: &Story) -> Text {
    Text::join([title(&story.finding), subject(story)], SPACING)
}

fn one_line(diagnosis: &Diagnosis) -> Text {
    let story = diagnosis.story();
    let mut headline = headline(story);
    if let others @ 1.. = diagnosis.count() - 1 {
        headline.show(format_args!(" and {} more", Count(others)));
    }
    Text::join([headline, text!("{}", story.finding.summary)], SPACING)
}

fn draw_story(story: &Story, detail: Detail, page: &mut Page) {
    draw_what_happened(story, detail, usize::MAX, page);
    for consequence in &story.consequences {
        draw_consequence(consequence, usize::MAX, page);
    }
    draw_what_to_do(story, detail, usize::MAX, page);
}

/// Draws the headline, the summary and the evidence. Each paragraph gets at most `height` lines.
fn draw_what_happened(story: &Story, detail: Detail, height: usize, page: &mut Page) {
    draw_headline(story, height, page);
    page.paragraph_within(
        height,
        SPACING,
        &Text::of(Ink::Strong, &story.finding.summary),
    );
    if detail >= Detail::Evidence {
        draw_evidence(&story.finding, height, page);
    }
}

fn draw_consequence(consequence: &Consequence, height: usize, page: &mut Page) {
    let Consequence { finding, elsewhere } = consequence;
    let place = elsewhere
        .as_ref()
        .map(describe::channel_as_title)
        .unwrap_or_default();
    let text = Text::join(
        [title(finding), place, text!("{}", finding.summary)],
        SPACING,
    );
    page.paragraph_within(height, label("Led to"), &text);
}

fn draw_what_to_do(story: &Story, detail: Detail, height: usize, page: &mut Page) {
    let finding = &story.finding;
    if detail >= Detail::Advice {
        if let Some(cause) = &finding.cause {
            page.paragraph_within(height, label("Cause"), &text!("{cause}"));
        }
        if !finding.advice.is_empty() {
            page.paragraph_within(height, label("Do"), &text!("{}", finding.advice));
        }
    }
    if detail >= Detail::Evidence {
        draw_next_step(story, page);
    }
}

/// Draws a story's headline. Its addresses follow on the same line if they fit, or on the next.
fn draw_headline(story: &Story, height: usize, page: &mut Page) {
    let headline = headline(story);
    let Some(connection) = &story.connection else {
        page.paragraph_within(height, "", &headline);
        return;
    };
    let addresses = addresses_and_library(connection);
    let width = headline.width() + SPACING.len() + addresses.width();
    if width <= page.style.width.min(Page::MAX_PROSE_WIDTH) {
        page.paragraph_within(height, "", &Text::join([headline, addresses], SPACING));
    } else {
        page.paragraph_within(height, "", &headline);
        page.paragraph_within(height, SPACING, &addresses);
    }
}

pub fn addresses_and_library(connection: &StoryConnection) -> Text {
    let addresses = text!(
        "{} → {}",
        connection.client_address,
        connection.broker_address
    );
    let library = connection.library.as_deref().unwrap_or_default();
    let library = Text::from_wire_up_to(library.as_bytes(), NAME_ROOM);
    Text::join([addresses, library], SPACING).in_ink(Ink::Dim)
}

/// Draws a paragraph for each packet, after its time and its number.
fn draw_evidence(finding: &Finding, height: usize, page: &mut Page) {
    let packets = finding
        .evidence
        .iter()
        .map(|evidence| evidence.stamp.packet);
    let digits = packets.max().unwrap_or(0).to_string().len();
    for evidence in &finding.evidence {
        let mut lead = Text::from("    ");
        lead.append(&page.style.clock.moment(evidence.stamp, 3));
        lead.show(format_args!("  pkt {:<digits$}  ", evidence.stamp.packet));
        page.paragraph_within(height, lead.in_ink(Ink::Dim), &text!("{}", evidence.what));
    }
}

/// Draws the command that shows more. It is never wrapped, so that it can be copied.
fn draw_next_step(story: &Story, page: &mut Page) {
    if let Some(command) = next_command(story, &page.style.input) {
        page.line(label("Next").append(&command));
    }
}

/// Returns the command that shows more about a story.
pub fn next_command(story: &Story, input: &Input) -> Option<Text> {
    let step = story.next_step()?;
    let mut flags = format!("--show {}", step.view);
    if let Some((number, connection)) = step.connection.zip(story.connection.as_ref()) {
        flags += &rerun::selecting(input, number, connection.client_address);
    }
    Some(rerun::with_flags(input, flags))
}

/// Returns the word that leads a paragraph, indented and padded so that all paragraphs line up.
fn label(word: &str) -> Text {
    text!(Ink::Dim, "{SPACING}{word:7}")
}
