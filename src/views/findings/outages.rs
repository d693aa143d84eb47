//! Folds what an outage did to each connection into the story of that outage.

use super::story::Story;
use crate::model::{Code, Finding, Span};

/// Returns whether a story is that of an outage, or follows from one.
pub fn concerns_outage(story: &Story) -> bool {
    story.finding.code == Code::BrokerDown || story.finding.caused_by == Some(Code::BrokerDown)
}

/// Moves each story that follows from an outage into the nearest outage of the same broker.
/// A story stays on its own if there is no such outage, as when a filter hides it.
pub fn fold_into_outages(stories: Vec<Story>) -> Vec<Story> {
    let (mut outages, others): (Vec<_>, Vec<_>) = stories
        .into_iter()
        .partition(|story| story.finding.code == Code::BrokerDown);
    let mut alone = Vec::new();
    for story in others {
        let nearest = outages
            .iter_mut()
            .filter(|outage| concerns_outage(&story) && outage.server() == story.server())
            .min_by_key(|outage| distance(&outage.finding, &story.finding));
        match nearest {
            Some(outage) => outage.absorb(story),
            None => alone.push(story),
        }
    }
    outages.append(&mut alone);
    outages
}

/// Returns how long before the first or after the last packet of an outage a finding arose.
fn distance(outage: &Finding, finding: &Finding) -> Option<Span> {
    let stamps = outage
        .evidence
        .iter()
        .map(|evidence| evidence.stamp)
        .chain(outage.stamp);
    let (first, last) = (stamps.clone().min()?, stamps.max()?);
    let arose = finding.stamp?;
    Some(first.since(arose).max(arose.since(last)))
}
