//! Lays out a [`Graph`] and draws it as SVG.
//!
//! No two labels can overlap. Each route ends in a straight stretch of its own that carries its
//! labels, curves run only to the left of those, and text is cut to its room in a monospaced font.

use maud::{Markup, html};

use super::graph::{Graph, Link, Node, Role};
use crate::render::html::markup::plain;
use crate::render::text::kit::Text;

/// All lengths are in pixels. This is the width of a character, with a little to spare.
const CHARACTER: usize = 7;
const LINE: usize = 15;
const PADDING: usize = 8;
const HEADING_HEIGHT: usize = 26;
/// The space between two boxes of a column.
const GAP: usize = 12;
/// The width in which links curve from one height to another.
const CURVE: usize = 44;
/// The height that a link with labels takes at its end.
const PORT: usize = 40;
/// The most characters in a box's line, in a link's label, and in a tooltip.
const BOX_COLUMNS: usize = 31;
const LABEL_COLUMNS: usize = 26;
const TOOLTIP_COLUMNS: usize = 200;

const ROLES: [Role; 4] = [Role::Publisher, Role::Exchange, Role::Queue, Role::Consumer];

#[derive(Clone, Copy, Default)]
struct Frame {
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    /// The length of the straight stretch at the end of its inputs.
    approach: usize,
}

impl Frame {
    fn middle(self) -> usize {
        self.y + self.height / 2
    }
}

fn has_labels(node: &Node) -> bool {
    node.inputs.iter().any(|link| !link.label.is_empty())
}

fn lines(node: &Node) -> impl Iterator<Item = &Text> {
    std::iter::once(&node.title).chain(&node.details)
}

/// Returns the width of the widest of some texts, each cut to `columns`.
fn width_of<'a>(texts: impl Iterator<Item = &'a Text>, columns: usize) -> usize {
    let widest = texts.map(Text::width).max().unwrap_or(0);
    widest.min(columns) * CHARACTER + 2 * PADDING
}

fn column<'g>(graph: &'g Graph<'_>, role: Role) -> impl Iterator<Item = (usize, &'g Node)> + Clone {
    (graph.nodes.iter().enumerate()).filter(move |(_, node)| node.role == role)
}

/// Returns a frame for each node.
fn lay_out(graph: &Graph<'_>) -> Vec<Frame> {
    const LEAST_WIDTH: usize = 90;
    let mut frames = vec![Frame::default(); graph.nodes.len()];
    let mut left = 1;
    for role in ROLES {
        let nodes = column(graph, role);
        let links = nodes.clone().flat_map(|(_, node)| &node.inputs);
        let labels = links.flat_map(|link| [&link.label, &link.traffic]);
        let approach = if left > 1 {
            width_of(labels, LABEL_COLUMNS)
        } else {
            0
        };
        let width = width_of(nodes.clone().flat_map(|(_, node)| lines(node)), BOX_COLUMNS);
        let (x, width) = (left + approach, width.max(LEAST_WIDTH));
        for (index, node) in nodes {
            let ports = if has_labels(node) {
                node.inputs.len()
            } else {
                0
            };
            frames[index] = Frame {
                x,
                y: 0,
                width,
                height: (lines(node).count() * LINE + 2 * PADDING).max(ports * PORT),
                approach,
            };
            left = x + width + CURVE;
        }
    }

    // The queues set the heights. Every other box then goes as near to its neighbours as it can.
    stack_queues(graph, &mut frames);
    for role in [Role::Exchange, Role::Publisher] {
        let mut wanted_heights = Vec::new();
        for (index, _) in column(graph, role) {
            let feeds = |(_, node): &(usize, &Node)| node.inputs.iter().any(|it| it.from == index);
            let targets = graph.nodes.iter().enumerate().filter(feeds);
            let middles: Vec<_> = targets.map(|(target, _)| frames[target].middle()).collect();
            let mean = middles.iter().sum::<usize>().checked_div(middles.len());
            wanted_heights.push((mean.is_none(), mean.unwrap_or(0), index));
        }
        wanted_heights.sort_unstable();
        let mut top = HEADING_HEIGHT;
        for (_, middle, index) in wanted_heights {
            let frame = &mut frames[index];
            frame.y = top.max(middle.saturating_sub(frame.height / 2));
            top = frame.y + frame.height + GAP;
        }
    }
    frames
}

/// Gives each queue a band of its own, with its consumers beside it.
fn stack_queues(graph: &Graph<'_>, frames: &mut [Frame]) {
    let mut top = HEADING_HEIGHT;
    for (queue, _) in column(graph, Role::Queue) {
        let consumers = column(graph, Role::Consumer)
            .filter(|(_, node)| node.inputs.iter().any(|link| link.from == queue));
        let stacked: usize = (consumers.clone())
            .map(|(index, _)| frames[index].height + GAP)
            .sum();
        let band = stacked.max(frames[queue].height + GAP);
        frames[queue].y = top + (band - frames[queue].height - GAP) / 2;
        let mut y = top + (band - stacked) / 2;
        for (index, _) in consumers {
            frames[index].y = y;
            y += frames[index].height + GAP;
        }
        top += band;
    }
}

pub fn draw(graph: &Graph<'_>) -> Markup {
    let frames = lay_out(graph);
    let width = frames.iter().map(|it| it.x + it.width).max().unwrap_or(0) + 1;
    let height = frames.iter().map(|it| it.y + it.height).max().unwrap_or(0) + 1;
    let heading = |role| match role {
        Role::Publisher => "Publishers",
        Role::Exchange => "Exchanges",
        Role::Queue if graph.has_only_addresses => "Addresses",
        Role::Queue => "Queues",
        Role::Consumer => "Consumers",
    };
    html! {
        svg.topology width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
            @for role in ROLES {
                @if let Some((index, _)) = column(graph, role).next() {
                    text.heading x=(frames[index].x) y="14" { (heading(role)) }
                }
            }
            @for (node, &frame) in graph.nodes.iter().zip(&frames) {
                (inputs(node, frame, &frames))
                (draw_node(node, frame))
            }
        }
    }
}

fn inputs(node: &Node, frame: Frame, frames: &[Frame]) -> Markup {
    let mut links: Vec<_> = node.inputs.iter().collect();
    links.sort_by_key(|link| frames[link.from].y);
    let end_of = |port: usize| {
        if has_labels(node) {
            frame.y + frame.height * (2 * port + 1) / (2 * links.len())
        } else {
            frame.middle()
        }
    };
    html! {
        @for (port, link) in links.iter().enumerate() {
            (draw_link(link, frames[link.from], frame, end_of(port)))
        }
    }
}

/// `y` is the height at which it ends.
fn draw_link(link: &Link, from: Frame, to: Frame, y: usize) -> Markup {
    let (start_x, start_y) = (from.x + from.width, from.middle());
    let straight = to.x - to.approach;
    let bend = (start_x + straight) / 2;
    html! {
        path.link.dashed[link.is_dashed]
            d=(format!("M{start_x} {start_y}C{bend} {start_y} {bend} {y} {straight} {y}H{}", to.x - 6)) {}
        path.head d=(format!("M{} {y}l-7 -4v8z", to.x)) {}
        @if !link.label.is_empty() {
            text x=(straight + 4) y=(y - 5) {
                title { (plain(&link.label, TOOLTIP_COLUMNS)) }
                (plain(&link.label, LABEL_COLUMNS))
            }
            text.detail x=(straight + 4) y=(y + 13) { (plain(&link.traffic, LABEL_COLUMNS)) }
        }
    }
}

fn draw_node(node: &Node, frame: Frame) -> Markup {
    let class = match node.role {
        _ if node.is_stand_in => "stand-in",
        Role::Publisher => "publish",
        Role::Exchange | Role::Queue => "plain",
        Role::Consumer => "deliver",
    };
    let first_baseline = frame.middle() - lines(node).count() * LINE / 2 + LINE - 4;
    html! {
        a class={ "node " (class) } href=[node.link.map(|link| link.href())] {
            title { @for line in lines(node) { (plain(line, TOOLTIP_COLUMNS)) "\n" } }
            rect x=(frame.x) y=(frame.y) width=(frame.width) height=(frame.height) rx="6" {}
            @for (index, line) in lines(node).enumerate() {
                text class=(if index == 0 { "name" } else { "detail" })
                    x=(frame.x + PADDING) y=(first_baseline + index * LINE)
                {
                    (plain(line, BOX_COLUMNS))
                }
            }
        }
    }
}
