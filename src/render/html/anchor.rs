//! The places on the page that can be linked to.
//!
//! A section links to what it cites without knowing whether another section had room for it.
//! [`resolve`] then removes the links that lead nowhere.

use std::fmt::Write;

use foldhash::HashSet;
use maud::{Markup, PreEscaped, Render};
use regex::{Captures, Regex};

/// A target of links. It renders as an HTML id, which holds nothing from the wire but numbers.
#[derive(Clone, Copy)]
pub enum Anchor {
    /// A story, by its number on the page.
    Finding(usize),
    /// The message that ends in this packet.
    Packet(u64),
    /// The table row of the connection with this number. The variants below take that number too.
    Connection(u64),
    Heartbeats(u64),
    Unacked(u64),
    /// With no channel, it is the connection's first timeline.
    Timeline(u64, Option<u16>),
}

impl Anchor {
    pub fn href(self) -> String {
        format!("#{}", self.render().0)
    }
}

impl Render for Anchor {
    fn render_to(&self, id: &mut String) {
        match *self {
            Anchor::Finding(number) => write!(id, "finding-{number}"),
            Anchor::Packet(number) => write!(id, "packet-{number}"),
            Anchor::Connection(number) => write!(id, "connection-{number}"),
            Anchor::Heartbeats(number) => write!(id, "heartbeats-{number}"),
            Anchor::Unacked(number) => write!(id, "unacked-{number}"),
            Anchor::Timeline(number, None) => write!(id, "timeline-{number}"),
            Anchor::Timeline(number, Some(channel)) => write!(id, "timeline-{number}-{channel}"),
        }
        .ok();
    }
}

/// Leaves each id only on the first element that has it, and takes the target off each link to an
/// id that none has. Text from the wire cannot pass for an attribute, since its quotes are escaped.
pub fn resolve(body: &Markup) -> Markup {
    let attribute = Regex::new(r##" id="(?<id>[^"]*)"| href="#(?<target>[^"]*)""##)
        .expect("the pattern is valid");
    let ids: HashSet<&str> = attribute
        .captures_iter(&body.0)
        .filter_map(|found| Some(found.name("id")?.as_str()))
        .collect();

    let mut placed = HashSet::default();
    let resolved = attribute.replace_all(&body.0, |found: &Captures<'_>| {
        let stays = match found.name("id") {
            Some(id) => placed.insert(id.as_str().to_owned()),
            None => ids.contains(&found["target"]),
        };
        if stays { &found[0] } else { "" }.to_owned()
    });
    PreEscaped(resolved.into_owned())
}
