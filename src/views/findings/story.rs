//! A finding, the connection that it is about, and the findings that follow from it.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::model::{Connection, Finding, Severity, View};
use crate::views::ChannelLabel;
use crate::views::Extent;
use crate::views::connections::short_library;

/// The report lists this many consequences under one cause.
const BRIEF_CONSEQUENCES: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Story {
    pub finding: Finding,
    /// It is `None` if the finding is about the capture as a whole.
    pub connection: Option<StoryConnection>,
    pub consequences: Vec<Finding>,
    /// How many further consequences the report leaves out.
    pub omitted_consequences: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoryConnection {
    /// The connection's number and name, and the finding's channel.
    pub label: ChannelLabel,
    pub client_address: SocketAddr,
    pub broker_address: SocketAddr,
    pub library: Option<String>,
}

/// How much of a story is shown. Each level adds to the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The connection, what happened, and what that led to.
    Summary,
    /// The likely cause, and what to do about it.
    Advice,
    /// The packets that prove it, and the view that shows more.
    Evidence,
}

/// The view that shows more about a story.
pub struct NextStep {
    pub view: View,
    /// The number of the connection to which the view should be narrowed.
    pub connection: Option<u64>,
}

impl Story {
    pub(super) fn new(
        connection: Option<&Connection>,
        finding: &Finding,
        consequences: &[&Finding],
        extent: Extent,
    ) -> Story {
        let listed = match extent {
            Extent::Brief => consequences.len().min(BRIEF_CONSEQUENCES),
            Extent::Complete | Extent::Full => consequences.len(),
        };
        Story {
            finding: finding.clone(),
            connection: connection.map(|connection| StoryConnection {
                label: ChannelLabel::new(connection, finding.channel),
                client_address: connection.opening.client,
                broker_address: connection.opening.server,
                library: short_library(connection),
            }),
            consequences: consequences[..listed].iter().copied().cloned().collect(),
            omitted_consequences: (consequences.len() - listed) as u64,
        }
    }

    /// Returns the levels of detail at which the report may show it, the least first.
    /// The report spends no room on the evidence for what is only information.
    pub fn report_details(&self) -> &'static [Detail] {
        if self.finding.code.severity() == Severity::Info {
            &[Detail::Summary, Detail::Advice]
        } else {
            &[Detail::Summary, Detail::Advice, Detail::Evidence]
        }
    }

    pub fn next_step(&self) -> Option<NextStep> {
        let view = self.finding.see?;
        let connection = match (view, &self.connection) {
            // Where a message goes is not a matter of one connection.
            (View::Journeys | View::Topology, _) | (_, None) => None,
            (_, Some(connection)) => Some(connection.label.connection),
        };
        Some(NextStep { view, connection })
    }
}
