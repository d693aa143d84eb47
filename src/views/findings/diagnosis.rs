//! Merges the stories that have one diagnosis, so that the report explains it once. A [`Story`] is
//! a finding with its consequences.
//!
//! Findings with the same code and the same advice have the same diagnosis. Among them, those whose
//! summaries differ in more than their numbers are about different queues or errors. Each such
//! *case* keeps its own summary, so that none hides another.

use std::collections::BTreeMap;

use super::story::Story;
use crate::model::Code;
use crate::views::ChannelLabel;

/// The report shows this many diagnoses of one code.
const DIAGNOSES_PER_CODE: usize = 3;
/// The report shows this many cases of one diagnosis.
const CASES_PER_DIAGNOSIS: usize = 4;
/// The report names this many further connections of one case.
const NAMED_CONNECTIONS: usize = 8;

/// The units that follow a number. They change with its size, so they do not tell cases apart.
const UNITS: [&str; 7] = ["ms", "s", "min", "h", "B", "KiB", "MiB"];

/// What the report keeps of the stories whose first finding has the same code.
#[derive(Default)]
pub struct CodeGroup {
    /// There is at least one.
    pub diagnoses: Vec<Diagnosis>,
    /// How many stories had a further diagnosis, for which there was no room.
    pub left_out: u64,
}

/// The stories that have the same code and the same advice.
pub struct Diagnosis {
    /// There is at least one case, and the first is shown in full.
    pub cases: Vec<Case>,
    /// The stories of any further cases.
    pub rest: CountedStories,
}

/// Stories that differ only in their connections, consumers and numbers.
pub struct Case {
    /// The story that stands for all of them.
    pub story: Story,
    /// The other stories.
    pub alike: CountedStories,
}

/// What is kept of stories that are only counted.
#[derive(Default)]
pub struct CountedStories {
    pub count: u64,
    /// The first few of their connections.
    pub named: Vec<ChannelLabel>,
    /// How often they led to each code.
    led_to: BTreeMap<Code, u64>,
}

impl CodeGroup {
    pub(super) fn add(&mut self, story: Story) {
        let has_room = self.diagnoses.len() < DIAGNOSES_PER_CODE;
        let same = self
            .diagnoses
            .iter_mut()
            .find(|diagnosis| is_same_diagnosis(diagnosis.story(), &story));
        match same {
            Some(diagnosis) => diagnosis.add(story),
            None if has_room => self.diagnoses.push(Diagnosis {
                cases: vec![Case::new(story)],
                rest: CountedStories::default(),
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
    /// Returns the story that is shown in full.
    pub fn story(&self) -> &Story {
        &self.cases[0].story
    }

    /// Returns how many stories have this diagnosis.
    pub fn count(&self) -> u64 {
        self.cases.len() as u64 + self.counted().map(|counted| counted.count).sum::<u64>()
    }

    /// Returns how often the stories that are not shown in full led to each code.
    pub fn led_to_elsewhere(&self) -> BTreeMap<Code, u64> {
        let mut counts = BTreeMap::new();
        for (&code, count) in self.counted().flat_map(|counted| &counted.led_to) {
            *counts.entry(code).or_default() += count;
        }
        for case in &self.cases[1..] {
            case.story.count_consequences(&mut counts);
        }
        counts
    }

    fn counted(&self) -> impl Iterator<Item = &CountedStories> {
        self.cases
            .iter()
            .map(|case| &case.alike)
            .chain([&self.rest])
    }

    fn add(&mut self, mut story: Story) {
        // A later finding can know more about the cause, such as that the same idle time has
        // recurred. Its story then becomes the one that is shown in full.
        let cause = words_of_cause(&story);
        let has_new_cause = cause.is_some() && cause != words_of_cause(self.story());
        let summary = significant_words(&story.finding.summary);
        let same = self
            .cases
            .iter()
            .position(|case| significant_words(&case.story.finding.summary) == summary);
        let index = match same {
            Some(index) => {
                let case = &mut self.cases[index];
                if has_new_cause {
                    std::mem::swap(&mut case.story, &mut story);
                }
                case.alike.add(story);
                index
            }
            None if self.cases.len() == CASES_PER_DIAGNOSIS => return self.rest.add(story),
            None => {
                self.cases.push(Case::new(story));
                self.cases.len() - 1
            }
        };
        if has_new_cause {
            self.cases[..=index].rotate_right(1);
        }
    }
}

impl Case {
    fn new(story: Story) -> Case {
        Case {
            story,
            alike: CountedStories::default(),
        }
    }
}

impl CountedStories {
    fn add(&mut self, story: Story) {
        self.count += 1;
        story.count_consequences(&mut self.led_to);
        self.named
            .extend(story.connection.map(|connection| connection.label));
        self.named.sort();
        self.named.truncate(NAMED_CONNECTIONS);
    }
}

/// Returns whether two stories with the same code can be merged. A finding that belongs to no
/// connection, such as an outage, is never merged with another.
fn is_same_diagnosis(one: &Story, other: &Story) -> bool {
    one.connection.is_some()
        && other.connection.is_some()
        && one.finding.advice == other.finding.advice
}

fn words_of_cause(story: &Story) -> Option<Vec<&str>> {
    story.finding.cause.as_deref().map(significant_words)
}

/// Returns the words of a sentence without its numbers and their units, and without the tag in a
/// consumer's `"tag" of "queue"`. A name stays even if it has digits.
fn significant_words(sentence: &str) -> Vec<&str> {
    let is_number = |word: &str| {
        word.chars()
            .all(|character| character.is_ascii_digit() || ",.%".contains(character))
    };
    let is_quoted = |word: &str| word.starts_with('"');
    let mut words = Vec::new();
    for word in sentence.split_whitespace() {
        let word = word.trim_matches(['(', ')', ',', '.', ';', ':']);
        if matches!(words[..], [.., tag, "of"] if is_quoted(tag) && is_quoted(word)) {
            words.truncate(words.len() - 2);
        }
        if !is_number(word) && !UNITS.contains(&word) {
            words.push(word);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::significant_words;

    #[test]
    fn numbers_and_consumer_tags_do_not_tell_cases_apart() {
        assert_eq!(
            significant_words("idle for 950 ms (2 times)."),
            significant_words("idle for 1.20 s (1,200 times).")
        );
        assert_eq!(
            significant_words(r#"Consumer "a" of "jobs" waits"#),
            significant_words(r#"Consumer "b" of "jobs" waits"#)
        );
    }

    #[test]
    fn queues_tell_cases_apart() {
        assert_ne!(
            significant_words(r#"Consumer "a" of "jobs-1""#),
            significant_words(r#"Consumer "a" of "jobs-2""#)
        );
        assert_ne!(
            significant_words("no queue '1'"),
            significant_words("no queue '2'")
        );
    }
}
