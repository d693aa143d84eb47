//! Draws the topology: a diagram for each vhost, and then all its details as the terminal has them.

mod diagram;
mod graph;

use maud::{Markup, html};

use self::graph::Graph;
use super::document::{Section, fit, max_bytes};
use super::markup::note;
use crate::model::Count;
use crate::render::text::Panel;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Page, Style, Text, describe};
use crate::views::topology::{Topology, VhostOutline};

const MOST_VHOSTS: usize = 8;
/// A diagram has at most this many routes and queues.
const MOST_ROWS: usize = 32;
const MOST_LINES: usize = 600;

pub fn draw(view: &Topology, style: &Style) -> Option<Section> {
    let vhosts = view.outline(style.extent);
    if vhosts.is_empty() {
        return None;
    }
    let (_, diagrams) = fit(
        max_bytes::TOPOLOGY / 2,
        vhosts.len().min(MOST_VHOSTS),
        |count| {
            html! {
                @for vhost in &vhosts[..count] { (draw_vhost(vhost, vhosts.len() > 1)) }
                @if count < vhosts.len() {
                    (note(html! { "Not drawn: " (Counted((vhosts.len() - count) as u64, "vhost")) "." }))
                }
            }
        },
    );

    let mut page = Page::buffer(style.clone());
    view.draw(&mut page);
    let lines: Vec<_> = page.lines().take(MOST_LINES).collect();
    let (_, details) = fit(max_bytes::TOPOLOGY / 2, lines.len(), |count| {
        html! {
            pre.scroll { @for line in &lines[..count] { (line) "\n" } }
            @if count < page.height() {
                (note(html! {
                    (count) " of " (Count(page.height() as u64)) " lines are shown. --show topology has all."
                }))
            }
        }
    });
    Some(Section {
        title: "Topology",
        body: html! {
            (diagrams)
            @if view.has_observed_routes() {
                (note("A dashed route is one that deliveries took; the capture has no binding for it."))
            }
            details.more { summary { "Settings, bindings and consumers in full" } (details) }
        },
    })
}

fn draw_vhost(vhost: &VhostOutline<'_>, is_one_of_several: bool) -> Markup {
    let graph = Graph::of(vhost, MOST_ROWS);
    html! {
        @if is_one_of_several {
            h3 {
                @match vhost.name {
                    [] => "Connections that show no vhost",
                    name => { "Vhost " (Text::from_wire_up_to(name, describe::NAME_ROOM)) }
                }
            }
        }
        div.scroll { (diagram::draw(&graph)) }
        @if graph.left_out > 0 {
            (note(html! {
                "The diagram has the busiest routes and queues, and leaves out " (Count(graph.left_out as u64)) " more."
            }))
        }
    }
}
