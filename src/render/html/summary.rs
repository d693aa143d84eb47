//! Draws the top of the page: the verdict, the totals and the selection. Also what was not judged.

use maud::{Markup, html};

use super::HtmlReport;
use super::document::{Section, fit, max_bytes};
use super::markup::{class, note, plain};
use crate::filter::Selection;
use crate::model::{Bodies, Count, Disclosure, Secrets, Summary, Values};
use crate::render::text::kit::{Ink, Style, Text, text};
use crate::render::text::summary::{
    connections_sentence, describe_capture, describe_undecoded, dropped_sentence,
    messages_sentence, rejections_sentence, verdict,
};
use crate::render::text::{range, unjudged};
use crate::views::summary::{Overview, Verdict, has_broker_traffic, next_steps};

const TITLE_COLUMNS: usize = 200;

/// Returns the title of the browser's tab.
pub fn title(overview: &Overview, summary: &Summary, style: &Style) -> String {
    let (_, sentence) = verdict(summary, &overview.trouble);
    let title = Text::join([sentence, Text::from_wire(&style.input.name)], " · ");
    plain(&title, TITLE_COLUMNS)
}

pub fn header(report: &HtmlReport, summary: &Summary) -> Markup {
    let HtmlReport {
        overview, style, ..
    } = report;
    let (sign, sentence) = verdict(summary, &overview.trouble);
    let ink = match Verdict::of(summary) {
        Verdict::Healthy => Ink::Good,
        Verdict::Inconclusive => Ink::Dim,
        Verdict::NoBrokerTraffic => Ink::Warning,
        Verdict::Trouble(severity) => severity.into(),
    };
    html! {
        header {
            p.source { (describe_capture(summary, style)) }
            div class={ "verdict tone-" (class(ink)) } {
                h1 { (sign) " " (sentence) }
                @if has_broker_traffic(summary) {
                    p { (messages_sentence(summary)) " " (connections_sentence(summary)) }
                }
                @if let rejected @ 1.. = summary.totals.rejected {
                    p { (rejections_sentence(rejected, &overview.rejections)) }
                }
                @if let Some(range) = &summary.range {
                    p { (range::describe(range, &style.clock)) }
                }
                @if let Some(dropped @ 1..) = summary.capture.dropped {
                    p { (dropped_sentence(dropped)) }
                }
                @if let Some(undecoded) = describe_undecoded(summary, &style.input) {
                    p { (undecoded) }
                }
                @if !report.selection.is_everything() {
                    p {
                        "The verdict is about the whole capture. The rest of the page shows only what "
                        code { (flags(&report.selection, report.disclosure)) } " selects."
                    }
                }
                @if style.bodies == Bodies::SizeOnly {
                    p.dim { "Bodies are left out by " code { "--no-body" } "." }
                }
                @if report.disclosure.redacts() {
                    p {
                        "This page is redacted. Bodies, and the values of the application's headers and "
                        "properties, are pseudonyms. What remains: " (report.disclosure.what_remains()) "."
                    }
                }
                @if report.disclosure.secrets == Secrets::Shown {
                    p.warning { "Credentials are not masked, because of " code { "--show-secrets" } "." }
                }
            }
        }
    }
}

/// A redacted page leaves out the text of the filter, which can name real values.
fn flags(selection: &Selection, disclosure: Disclosure) -> Text {
    let flags = [
        selection
            .filter
            .as_ref()
            .map(|filter| match disclosure.values {
                Values::Shown => text!("-Y '{}'", filter.text),
                Values::Redacted => text!("-Y (redacted)"),
            }),
        selection.conn.as_ref().map(|conn| text!("--conn {conn}")),
        selection.channel.map(|number| text!("--channel {number}")),
    ];
    Text::join(flags.into_iter().flatten(), " ")
}

/// Draws what the capture could not show, and how to have it judged.
pub fn unjudged(summary: &Summary, style: &Style) -> Option<Section> {
    let steps = next_steps(summary);
    let total = summary.unjudged.len();
    let (_, body) = fit(max_bytes::UNJUDGED, total, |count| {
        html! {
            (note("The capture does not show these, so the lack of a finding proves nothing about them."))
            ul {
                @for unjudged in &summary.unjudged[..count] { li { (text!("{}", unjudged.what)) } }
                @if count < total { li.dim { (Count((total - count) as u64)) " more; --show summary lists all" } }
            }
            @for step in steps.iter().take(count) {
                p { (text!("{}", step.advice)) }
                @for command in &step.commands {
                    p { code.command { (unjudged::for_input(command, &style.input)) } }
                }
            }
        }
    });
    (total > 0).then_some(Section {
        title: "Not judged",
        body,
    })
}
