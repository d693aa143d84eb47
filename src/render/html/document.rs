//! The frame of the page: its size, its security policy, and the list of its sections.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use super::anchor;

/// Every page starts with this, which is how an older one is recognised.
pub const SIGNATURE: &str = "<!DOCTYPE html>\n<!-- Written by amqp-inspect -->\n";

/// Text that is shown as a terminal would show it is this many columns wide.
pub const TEXT_COLUMNS: usize = 120;

const STYLESHEET: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The most bytes that each section may take, so that a page stays below 5 MB. The frame and the
/// header hold only a few texts of limited length, which need a fraction of what is left.
pub mod max_bytes {
    pub const FINDINGS: usize = 1_000_000;
    pub const UNJUDGED: usize = 50_000;
    pub const CHARTS: usize = 450_000;
    pub const HEARTBEATS: usize = 450_000;
    pub const TOPOLOGY: usize = 350_000;
    pub const CONNECTIONS: usize = 800_000;
    pub const TIMELINES: usize = 500_000;
    pub const MESSAGES: usize = 700_000;

    const _: () = assert!(
        FINDINGS + UNJUDGED + CHARTS + HEARTBEATS + TOPOLOGY + CONNECTIONS + TIMELINES + MESSAGES
            <= 4_300_000
    );
}

pub struct Section {
    pub title: &'static str,
    pub body: Markup,
}

impl Section {
    fn id(&self) -> String {
        self.title.to_lowercase().replace(' ', "-")
    }
}

/// Calls `draw` with a falling count of items, from `most` down, until the markup takes at most
/// `bytes`. Returns that count and the markup.
/// With a count of zero, `draw` must only say what is left out.
pub fn fit(bytes: usize, most: usize, draw: impl Fn(usize) -> Markup) -> (usize, Markup) {
    let mut count = most;
    loop {
        let markup = draw(count);
        let size = markup.0.len();
        if size <= bytes || count == 0 {
            return (count, markup);
        }
        // The items can differ much in size, so one step never drops more than half of them.
        count = (count * bytes / size).max(count / 2).min(count * 9 / 10);
    }
}

pub fn assemble(title: &str, header: &Markup, sections: &[Section]) -> String {
    let body = html! {
        (header)
        nav aria-label="Sections" {
            @for section in sections {
                a href={ "#" (section.id()) } { (section.title) }
            }
        }
        main {
            @for section in sections {
                section id=(section.id()) {
                    h2 { (section.title) }
                    (section.body)
                }
            }
        }
        footer { "Written by amqp-inspect " (env!("CARGO_PKG_VERSION")) ". This page loads nothing from the network." }
    };
    let page = html! {
        (PreEscaped(SIGNATURE))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(security_policy());
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                // Without an icon, a browser asks the page's server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLESHEET)) }
            }
            body {
                (anchor::resolve(&body))
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// Allows our own stylesheet and script by their hashes, and nothing else.
fn security_policy() -> String {
    let hash = |source: &str| STANDARD.encode(digest(&SHA256, source.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
         base-uri 'none'; form-action 'none'",
        hash(STYLESHEET),
        hash(SCRIPT)
    )
}
