//! Merges the stories that have one diagnosis, so that the report tells it once.
//!
//! Findings with the same code and the same advice have the same diagnosis. Among them, those whose
//! summaries differ in more than their numbers are about different queues or errors. Each such
//! *case* keeps its own summary, so that none hides another.

use std::collections::BTreeMap;

use super::story::Story;
use crate::model::Code;
use crate::views::ChannelLabel;

/// The report tells this many diagnoses of one code.
const DIAGNOSES_PER_CODE: usize = 3;
/// It tells this many cases of one diagnosis.
const CASES_PER_DIAGNOSIS: usize = 4;
/// It names this many further connections of one case.
const NAMED_CONNECTIONS: usize = 8;

/// The words that go with a number, and change with it.
const UNITS: [&str; 7] = ["ms", "s", "min", "h", "B", "KiB", "MiB"];

/// What the report keeps of the stories whose first finding has the same code.
#[derive(Default)]
pub struct CodeGroup {
    /// It is never empty.
    pub diagnoses: Vec<Diagnosis>,
    /// How many stories found no room in them.
    pub left_out: u64,
}

pub struct Diagnosis {
    /// The first is told in full. It is never empty.
    pub cases: Vec<Case>,
}

/// Stories that differ only in their connections and their numbers.
pub struct Case {
    /// The one that stands for all.
    pub story: Story,
    /// The first few connections of the others.
    pub named: Vec<ChannelLabel>,
    /// How many others there are.
    pub others: u64,
    /// How often the others led to each code.
    led_to: BTreeMap<Code, u64>,
}

impl CodeGroup {
    pub(super) fn add(&mut self, story: Story) {
        let has_room = self.diagnoses.len() < DIAGNOSES_PER_CODE;
        let same = self
            .diagnoses
            .iter_mut()
            .find(|diagnosis| diagnosis.story().finding.advice == story.finding.advice);
        match same {
            Some(diagnosis) => self.left_out += u64::from(!diagnosis.add(story)),
            None if has_room => self.diagnoses.push(Diagnosis {
                cases: vec![Case::new(story)],
            }),
            None => self.left_out += 1,
        }
    }

    /// Returns whether the group is one story and no more.
    pub fn is_single(&self) -> bool {
        matches!(&self.diagnoses[..], [only] if only.count() == 1)
    }
}

impl Diagnosis {
    /// Returns the story that is told in full.
    pub fn story(&self) -> &Story {
        &self.cases[0].story
    }

    /// Returns how many stories it holds.
    pub fn count(&self) -> u64 {
        self.cases.iter().map(|case| 1 + case.others).sum()
    }

    /// Returns how often the stories that are not told in full led to each code.
    pub fn led_to_elsewhere(&self) -> BTreeMap<Code, u64> {
        let mut counts = BTreeMap::new();
        for (index, case) in self.cases.iter().enumerate() {
            for (&code, count) in &case.led_to {
                *counts.entry(code).or_default() += count;
            }
            if index > 0 {
                case.story.count_consequences(&mut counts);
            }
        }
        counts
    }

    /// Returns false if there is no room for the story.
    fn add(&mut self, story: Story) -> bool {
        // A later finding can know more, such as that the same idle time has recurred.
        let is_better_informed = length_of_cause(&story) > length_of_cause(self.story());
        let index = match self
            .cases
            .iter()
            .position(|case| is_same_case(&case.story, &story))
        {
            Some(index) => {
                self.cases[index].add(story, is_better_informed);
                index
            }
            None if self.cases.len() == CASES_PER_DIAGNOSIS => return false,
            None => {
                self.cases.push(Case::new(story));
                self.cases.len() - 1
            }
        };
        if is_better_informed {
            self.cases[..=index].rotate_right(1);
        }
        true
    }
}

impl Case {
    fn new(story: Story) -> Case {
        Case {
            story,
            named: Vec::new(),
            others: 0,
            led_to: BTreeMap::new(),
        }
    }

    fn add(&mut self, mut other: Story, takes_the_lead: bool) {
        if takes_the_lead {
            std::mem::swap(&mut self.story, &mut other);
        }
        self.others += 1;
        other.count_consequences(&mut self.led_to);
        if let Some(connection) = other.connection {
            self.named.push(connection.label);
            self.named.sort();
            self.named.truncate(NAMED_CONNECTIONS);
        }
    }
}

/// A finding that belongs to no connection, such as an outage, is always a case of its own.
fn is_same_case(one: &Story, other: &Story) -> bool {
    one.connection.is_some()
        && other.connection.is_some()
        && without_numbers(&one.finding.summary).eq(without_numbers(&other.finding.summary))
}

fn length_of_cause(story: &Story) -> usize {
    without_numbers(story.finding.cause.as_deref().unwrap_or_default()).count()
}

/// Returns the words of a sentence, without its numbers and their units. A name with a digit in it
/// stays, and so does a number in quotes.
fn without_numbers(sentence: &str) -> impl Iterator<Item = &str> {
    let is_number = |word: &str| {
        word.chars()
            .all(|character| character.is_ascii_digit() || ",.%".contains(character))
    };
    sentence
        .split_whitespace()
        .map(|word| word.trim_matches(['(', ')', ',', '.', ';', ':']))
        .filter(move |word| !is_number(word) && !UNITS.contains(word))
}

#[cfg(test)]
mod tests {
    use super::without_numbers;

    #[test]
    fn only_numbers_are_left_out_of_a_comparison() {
        let are_alike = |one, other| without_numbers(one).eq(without_numbers(other));
        assert!(are_alike(
            "idle for 950 ms (2 times).",
            "idle for 1.20 s (1,200 times)."
        ));
        assert!(!are_alike("held from \"jobs-1\"", "held from \"jobs-2\""));
        assert!(!are_alike("no queue '1'", "no queue '2'"));
    }
}
