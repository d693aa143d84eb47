//! Draws the findings view: each story as a few paragraphs.

use super::Panel;
use super::kit::describe::{self, NAME};
use super::kit::units::Count;
use super::kit::{Ink, Page, Text, text};
use super::report::max_lines;
use crate::model::{Code, Finding};
use crate::views::Extent;
use crate::views::findings::{CodeGroup, Detail, Findings, Story, StoryConnection};

/// In the report, a paragraph is cut after this many lines.
const BRIEF_PARAGRAPH_HEIGHT: usize = 4;
/// The report's closing note needs this many lines, with the blank one above it.
const CLOSING_NOTE_HEIGHT: usize = 2;
/// This separates the parts of a line, and indents the paragraphs of a story.
const SPACING: &str = "  ";

impl Panel for Findings {
    fn draw(&self, page: &mut Page) {
        if self.extent == Extent::Brief {
            draw_within_budget(self, page);
        } else if self.is_empty() {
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
        draw_story(&listed.story, listed.detail, usize::MAX, page);
    });
}

/// Each code gets at least one line. The rest of the budget goes to the first codes, which are
/// shown in as much detail as fits.
fn draw_within_budget(findings: &Findings, page: &mut Page) {
    let last_line = page.height() + max_lines::FINDINGS - CLOSING_NOTE_HEIGHT;
    let mut has_left_out = false;
    for (index, (&code, group)) in findings.by_code.iter().enumerate() {
        // A line is set aside for each later code, and one for the blank line after this one.
        let reserved = findings.by_code.len() - index;
        let height = last_line.saturating_sub(page.height() + reserved);

        let details = group.first[0].report_details();
        let levels_shown = page.fit(height, details.len(), |page, levels| {
            draw_group(code, group, details[levels - 1], page);
        });
        match levels_shown {
            Some(_) => page.gap(),
            None => page.clipped(&one_line(&group.first[0])),
        }
        has_left_out |= levels_shown != Some(details.len()) || group.count > 1;
    }
    if has_left_out {
        page.note(&"--show findings tells each of these at length.".into());
    }
}

/// Draws a code's first story in this much detail, and the others that were kept on a line each.
fn draw_group(code: Code, group: &CodeGroup, detail: Detail, page: &mut Page) {
    draw_story(&group.first[0], detail, BRIEF_PARAGRAPH_HEIGHT, page);
    for story in &group.first[1..] {
        page.clipped(&one_line(story));
    }
    let more = group.count - group.first.len() as u64;
    if more > 0 {
        page.paragraph(
            SPACING,
            &text!(Ink::Dim, "and {} more of {code}", Count(more)),
        );
    }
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

/// Returns a story's title and its connection.
fn headline(story: &Story) -> Text {
    let mut headline = title(&story.finding);
    if let Some(connection) = &story.connection {
        headline
            .put(SPACING)
            .append(&describe::channel_as_title(&connection.label));
    }
    headline
}

fn one_line(story: &Story) -> Text {
    Text::join(
        [headline(story), text!("{}", story.finding.summary)],
        SPACING,
    )
}

/// Each paragraph gets at most `height` lines.
fn draw_story(story: &Story, detail: Detail, height: usize, page: &mut Page) {
    let finding = &story.finding;
    draw_headline(story, height, page);
    page.paragraph_within(height, SPACING, &Text::of(Ink::Strong, &finding.summary));
    if detail >= Detail::Evidence {
        draw_evidence(finding, height, page);
    }

    for consequence in &story.consequences {
        let text = Text::join(
            [title(consequence), text!("{}", consequence.summary)],
            SPACING,
        );
        page.paragraph_within(height, label("Led to"), &text);
    }
    if story.omitted_consequences > 0 {
        let more = Count(story.omitted_consequences);
        let text = text!("{more} more, which --show findings lists");
        page.paragraph_within(height, label("Led to"), &text);
    }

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

/// The addresses follow on the same line if they fit there, and otherwise on the next.
fn draw_headline(story: &Story, height: usize, page: &mut Page) {
    let headline = headline(story);
    let Some(connection) = &story.connection else {
        page.paragraph_within(height, "", &headline);
        return;
    };
    let addresses = addresses_and_library(connection);
    let width = headline.width() + SPACING.len() + addresses.width();
    if width <= page.style.width.min(Page::MEASURE) {
        page.paragraph_within(height, "", &Text::join([headline, addresses], SPACING));
    } else {
        page.paragraph_within(height, "", &headline);
        page.paragraph_within(height, SPACING, &addresses);
    }
}

fn addresses_and_library(connection: &StoryConnection) -> Text {
    let addresses = text!(
        "{} → {}",
        connection.client_address,
        connection.broker_address
    );
    let library = connection.library.as_deref().unwrap_or_default();
    let library = Text::build(|text| text.wire_up_to(library.as_bytes(), NAME));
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
    let Some(step) = story.next_step() else {
        return;
    };
    let invocation = page.style.input.invocation.as_deref();
    let program = invocation.unwrap_or("amqp-inspect FILE");
    let mut command = text!("{program} --show {}", step.view);
    if let Some(number) = step.connection {
        command.put(" --conn ").number(number);
    }
    page.line(label("Next").append(&command.in_ink(Ink::Accent)));
}

/// Returns the word that leads a paragraph, indented and padded so that all paragraphs line up.
fn label(word: &str) -> Text {
    text!(Ink::Dim, "{SPACING}{word:7}")
}
