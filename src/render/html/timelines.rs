//! Draws the timelines of the channels that matter most, each as a table that unfolds.

use maud::{Markup, html};

use super::anchor::Anchor;
use super::document::{Section, fit, max_bytes};
use super::markup::{class, note};
use crate::model::{Count, Severity, Side};
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Style, describe};
use crate::render::text::timeline::sheet::annotation_text;
use crate::render::text::timeline::step;
use crate::views::ChannelLabel;
use crate::views::timeline::{AnnotationKind, Interleaving, Row, StepRow, Timeline};

pub const MOST_CHANNELS: usize = 60;
/// Of the timelines with trouble, this many start unfolded.
const UNFOLDED: usize = 2;

pub fn draw(view: &Timeline, style: &Style) -> Option<Section> {
    let highlights = view.highlights().filter(|it| it.candidates() > 0)?;
    let (_, body) = fit(max_bytes::TIMELINES, highlights.candidates(), |count| {
        let rows = highlights.rows(count, usize::MAX);
        let channels = rows.chunk_by(|_, next| !matches!(next, Row::Title { .. }));
        let mut unfolded = 0;
        let mut draw_channel = |rows: &[Row]| {
            let [Row::Title { channel, .. }, rows @ ..] = rows else {
                return html! {};
            };
            let has_trouble = rows.iter().any(|row| severity(row).is_some());
            unfolded += usize::from(has_trouble);
            timeline(channel, rows, has_trouble && unfolded <= UNFOLDED, style)
        };
        html! {
            @if (count as u64) < view.total() || view.is_partial {
                (note(html! {
                    (count) " of " @if view.is_partial { "over " } (Count(view.total()))
                    " are shown: those with findings, and then the busiest. --show timeline has all"
                    @if view.has_logins { ", including the logins that went well" } "."
                }))
            }
            @for rows in channels { (draw_channel(rows)) }
        }
    });
    Some(Section {
        title: "Timelines",
        body,
    })
}

/// Returns the severity of the finding that a row shows.
fn severity(row: &Row) -> Option<Severity> {
    match row {
        Row::Step(step) => Some(step.alarm.as_ref()?.code.severity()),
        Row::Annotation(annotation) => match &annotation.kind {
            AnnotationKind::Finding(finding) => Some(finding.code.severity()),
            AnnotationKind::StartMayBeMissing | AnnotationKind::AbruptEnd { .. } => None,
        },
        Row::Title { .. } | Row::Omitted(_) => None,
    }
}

fn timeline(channel: &ChannelLabel, rows: &[Row], is_unfolded: bool, style: &Style) -> Markup {
    let steps = rows.iter().filter(|row| matches!(row, Row::Step(_)));
    html! {
        div id=(Anchor::Timeline(channel.connection, None)) {
            details.fold id=(Anchor::Timeline(channel.connection, channel.channel)) open[is_unfolded] {
                summary {
                    @if let Some(worst) = rows.iter().filter_map(severity).max() {
                        span class=(class(worst)) { (describe::sign(worst)) " " }
                    }
                    span.strong { (describe::channel_as_title(channel)) } " "
                    span.dim { (Counted(steps.count() as u64, "step")) }
                }
                div.scroll { table.timeline {
                    thead { tr {
                        th.number { "Pkt" } th.number { "Time" } th.number { "Delta" }
                        th { "From" } th { "Command" } th { "Result" }
                    } }
                    tbody { @for row in rows { (draw_row(row, style)) } }
                } }
            }
        }
    }
}

fn draw_row(row: &Row, style: &Style) -> Markup {
    html! {
        tr class=[severity(row).map(|severity| format!("flagged tone-{}", class(severity)))] {
            @match row {
                Row::Step(step) => (step_cells(step, style)),
                Row::Omitted(commands) => {
                    td {} td {} td {} td {}
                    td.dim colspan="2" { "⋮ " (Counted(*commands, "command")) " left out" }
                }
                Row::Annotation(annotation) => {
                    td {} td {} td {} td {}
                    td colspan="2" { (annotation_text(annotation)) }
                }
                Row::Title { .. } => {}
            }
        }
    }
}

fn step_cells(step: &StepRow, style: &Style) -> Markup {
    let alternates = !matches!(step.interleaving, Interleaving::Alone);
    html! {
        td.number.dim { (step.first.packet) }
        td.number.dim { (style.clock.moment(step.first, 3)) }
        td.number { (step::delta(step)) }
        td.unbroken.alternates[alternates] title=[alternates.then_some("These commands alternate")] {
            @match step.from { Side::Client => "client →", Side::Server => "← broker" }
        }
        td { (step::command(step)) }
        td { (step::remarks(step)) }
    }
}
