//! Draws the findings: each story as a card, with its sequence diagram and links to what it cites.

use std::io;

use maud::{Markup, html};

use super::anchor::Anchor;
use super::charts::FindingMark;
use super::document::{Section, fit, max_bytes};
use super::markup::{class, connection_link, note};
use super::sequence;
use crate::model::{Count, Finding, Severity, View};
use crate::render::text::findings::{
    addresses_and_library, code_counts, next_command, subject, title,
};
use crate::render::text::kit::{Style, text};
use crate::views::findings::{Consequence, Findings, Story};
use crate::views::sequence::{CommandLog, Sequence};

const MOST_STORIES: usize = 150;
/// A card shows this many of its story's consequences, and counts the rest.
const MOST_CONSEQUENCES: usize = 12;
/// This many stories of each code start unfolded.
const UNFOLDED_PER_CODE: usize = 1;
/// With more stories than this, a list of their codes comes first.
const STORIES_WITHOUT_INDEX: usize = 2;

pub struct DrawnFindings {
    pub section: Option<Section>,
    /// The stories on the page, for the charts.
    pub marks: Vec<FindingMark>,
}

/// A story with its sequence diagrams.
struct Card<'a> {
    story: &'a Story,
    /// The main diagram. It includes the evidence of the consequences on the same connection.
    sequence: Sequence,
    /// The consequences that are shown. Each that is on another connection has its own diagram.
    consequences: Vec<(&'a Consequence, Option<Sequence>)>,
}

impl<'a> Card<'a> {
    fn new(story: &'a Story) -> Self {
        let connection = story.connection.as_ref().map(|it| it.label.connection);
        let mut findings = vec![&story.finding];
        let mut consequences = Vec::new();
        for consequence in story.consequences.iter().take(MOST_CONSEQUENCES) {
            let own_sequence = if connection.is_some() {
                findings.push(&consequence.finding);
                None
            } else {
                let elsewhere = consequence.elsewhere.as_ref().map(|it| it.connection);
                Some(Sequence::new(elsewhere, &[&consequence.finding]))
            };
            consequences.push((consequence, own_sequence));
        }
        Card {
            story,
            sequence: Sequence::new(connection, &findings),
            consequences,
        }
    }

    fn sequences(&mut self) -> impl Iterator<Item = &mut Sequence> {
        let others = self.consequences.iter_mut();
        std::iter::once(&mut self.sequence).chain(others.filter_map(|(_, own)| own.as_mut()))
    }
}

pub fn draw(view: &Findings, log: &CommandLog, style: &Style) -> io::Result<DrawnFindings> {
    let choice = view.choose(MOST_STORIES)?;
    let mut cards: Vec<_> = choice.stories().iter().map(Card::new).collect();
    log.fill_in(&mut Vec::from_iter(
        cards.iter_mut().flat_map(Card::sequences),
    ))?;

    let in_order = |count: usize| {
        let mut chosen = Vec::from_iter(&cards[..count]);
        chosen.sort_by_key(|card| card.story.finding.code);
        chosen
    };
    let (count, body) = fit(max_bytes::FINDINGS, cards.len(), |count| {
        let left_out = choice.left_out(count);
        html! {
            (draw_cards(&in_order(count), style))
            @if !left_out.is_empty() {
                (note(html! { "Left out: " (code_counts(&left_out)) ". --show findings lists all." }))
            }
        }
    });

    let mark = |(number, card): (usize, &Card<'_>)| {
        let finding = &card.story.finding;
        let time = finding.stamp?.time;
        let cited = finding.evidence.iter().map(|evidence| evidence.stamp.time);
        Some(FindingMark {
            number,
            code: finding.code,
            time,
            evidence: (
                cited.clone().min().unwrap_or(time),
                cited.max().unwrap_or(time),
            ),
        })
    };
    Ok(DrawnFindings {
        marks: (1..).zip(in_order(count)).filter_map(mark).collect(),
        section: (!cards.is_empty()).then_some(Section {
            title: "Findings",
            body,
        }),
    })
}

fn draw_cards(cards: &[&Card<'_>], style: &Style) -> Markup {
    let numbered: Vec<(usize, &Card<'_>)> = (1..).zip(cards.iter().copied()).collect();
    let by_code =
        || numbered.chunk_by(|(_, a), (_, b)| a.story.finding.code == b.story.finding.code);
    html! {
        @if cards.len() > STORIES_WITHOUT_INDEX {
            ul.index {
                @for group in by_code() {
                    @let (number, card) = group[0];
                    li {
                        a href=(Anchor::Finding(number).href()) { (title(&card.story.finding)) }
                        " " (subject(card.story))
                        @if group.len() > 1 { span.dim { " and " (group.len() - 1) " more below" } }
                    }
                }
            }
        }
        @for group in by_code() {
            @for (index, &(number, card)) in group.iter().enumerate() {
                @let is_trouble = card.story.finding.code.severity() > Severity::Info;
                (draw_card(card, number, is_trouble && index < UNFOLDED_PER_CODE, style))
            }
        }
    }
}

fn draw_card(card: &Card<'_>, number: usize, is_unfolded: bool, style: &Style) -> Markup {
    let story = card.story;
    let finding = &story.finding;
    let left_out = story.consequences.len() - card.consequences.len();
    html! {
        details id=(Anchor::Finding(number)) open[is_unfolded]
            class={ "finding tone-" (class(finding.code.severity())) }
        {
            summary {
                h3 { span.badge { (number) } (title(finding)) " " span.subject { (subject(story)) } }
                p.lead { (text!("{}", finding.summary)) }
            }
            div.story {
                dl {
                    @if let Some(cause) = &finding.cause { dt { "Cause" } dd { (text!("{cause}")) } }
                    @if !finding.advice.is_empty() { dt { "Do" } dd { (text!("{}", finding.advice)) } }
                    @if !story.consequences.is_empty() { dt { "Led to" } }
                    @for (consequence, own_sequence) in &card.consequences {
                        dd { (draw_consequence(consequence, own_sequence.as_ref(), style)) }
                    }
                    @if left_out > 0 { dd.dim { (Count(left_out as u64)) " more, which --show findings lists" } }
                    @if let Some(connection) = &story.connection {
                        dt { "Peers" } dd { (addresses_and_library(connection)) }
                    }
                    dt { "See" } dd.cites { (citations(story)) }
                    @if let Some(command) = next_command(story, &style.input) {
                        dt { "Next" } dd { code.command { (command) } }
                    }
                }
                (sequence::draw(&card.sequence, &style.clock))
            }
        }
    }
}

fn draw_consequence(consequence: &Consequence, own: Option<&Sequence>, style: &Style) -> Markup {
    let Consequence { finding, elsewhere } = consequence;
    html! {
        (title(finding)) " "
        @if let Some(label) = elsewhere { (connection_link(label)) }
        br;
        (text!("{}", finding.summary))
        @if let Some(sequence) = own.filter(|sequence| !sequence.cited.is_empty()) {
            details.evidence { summary { "Evidence" } (sequence::draw(sequence, &style.clock)) }
        }
    }
}

/// Draws links to the other sections. The stylesheet hides those whose targets are not on the page.
fn citations(story: &Story) -> Markup {
    let Finding { channel, see, .. } = story.finding;
    html! {
        @if let Some(connection) = &story.connection {
            @let number = connection.label.connection;
            a href=(Anchor::Connection(number).href()) { "Connection " (number) }
            a href=(Anchor::Timeline(number, channel.filter(|&it| it > 0)).href()) { "Timeline" }
            a href=(Anchor::Unacked(number).href()) { "Unacked deliveries" }
            a href=(Anchor::Heartbeats(number).href()) { "Heartbeats" }
        } @else {
            a href="#connections" { "Connections" }
        }
        a href="#charts" { "Charts" }
        @if see == Some(View::Topology) { a href="#topology" { "Topology" } }
        @if matches!(see, Some(View::Messages | View::Journeys)) { a href="#messages" { "Messages" } }
    }
}
