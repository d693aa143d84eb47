//! A finding, the connection that it is about, and the findings that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Connection, Finding, Severity, View};
use crate::views::ChannelLabel;
use crate::views::connections::short_library;

/// A finding with its consequences, which are shown together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Story {
    pub finding: Finding,
    /// It is `None` if the finding is about a broker, or about the capture as a whole.
    pub connection: Option<StoryConnection>,
    pub consequences: Vec<Consequence>,
}

/// A finding that follows from the story's first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Consequence {
    pub finding: Finding,
    /// Its connection, if that is not the story's own.
    pub elsewhere: Option<ChannelLabel>,
}

/// What a story shows of its connection.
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
    ) -> Story {
        let on_same_connection = |&finding: &&Finding| Consequence {
            finding: finding.clone(),
            elsewhere: None,
        };
        Story {
            finding: finding.clone(),
            connection: connection.map(|connection| StoryConnection {
                label: ChannelLabel::new(connection, finding.channel),
                client_address: connection.opening.client,
                broker_address: connection.opening.server,
                library: short_library(connection),
            }),
            consequences: consequences.iter().map(on_same_connection).collect(),
        }
    }

    /// Returns the broker that the story is about, if any.
    pub(super) fn server(&self) -> Option<SocketAddr> {
        self.connection
            .as_ref()
            .map(|connection| connection.broker_address)
            .or(self.finding.server)
    }

    /// Adds all of another story's findings as consequences of this one.
    pub(super) fn absorb(&mut self, other: Story) {
        let label = other.connection.map(|connection| connection.label);
        let consequences = other
            .consequences
            .into_iter()
            .map(|consequence| consequence.finding);
        for finding in std::iter::once(other.finding).chain(consequences) {
            let elsewhere = label.clone().map(|label| ChannelLabel {
                channel: finding.channel,
                ..label
            });
            self.consequences.push(Consequence { finding, elsewhere });
        }
    }

    /// Adds one to the count of each consequence's code.
    pub fn count_consequences(&self, counts: &mut BTreeMap<Code, u64>) {
        for consequence in &self.consequences {
            *counts.entry(consequence.finding.code).or_default() += 1;
        }
    }

    /// Returns the other connections on which it had consequences, in order.
    pub fn affected_connections(&self) -> BTreeSet<ChannelLabel> {
        let labels = self
            .consequences
            .iter()
            .filter_map(|consequence| consequence.elsewhere.clone());
        labels
            .map(|label| ChannelLabel {
                channel: None,
                ..label
            })
            .collect()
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
