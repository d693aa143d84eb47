//! Chooses the stories for an output that has room for only so many.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::{Findings, Story};
use crate::model::Code;
use crate::views::Best;

/// The first story of each code, then the second of each, and so on, so that no code crowds out
/// another.
pub struct ChosenStories {
    stories: Vec<Story>,
    /// How many stories each code has, including those that were not kept.
    totals: BTreeMap<Code, u64>,
}

impl Findings {
    /// Chooses up to `count` stories. The view's extent must not be brief.
    pub fn choose(&self, count: usize) -> io::Result<ChosenStories> {
        let mut best = Best::new(count);
        let mut totals = BTreeMap::new();
        for listed in self.stories() {
            let story = listed?.story;
            let total = totals.entry(story.finding.code).or_default();
            *total += 1;
            best.offer(Reverse(*total), || story);
        }
        let stories = best.iter().cloned().collect();
        Ok(ChosenStories { stories, totals })
    }
}

impl ChosenStories {
    pub fn stories(&self) -> &[Story] {
        &self.stories
    }

    /// Returns how many stories of each code are not among the first `count`.
    pub fn left_out(&self, count: usize) -> BTreeMap<Code, u64> {
        let mut left_out = self.totals.clone();
        for story in self.stories.iter().take(count) {
            left_out
                .entry(story.finding.code)
                .and_modify(|total| *total -= 1);
        }
        left_out.retain(|_, total| *total > 0);
        left_out
    }
}
