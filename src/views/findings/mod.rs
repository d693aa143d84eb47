//! The findings view: what went wrong, grouped by code.
//!
//! A finding and those that follow from it are shown together, as one [`Story`].

mod causes;
mod chosen;
mod diagnosis;
mod outages;
mod story;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use self::causes::group_by_cause;
pub use self::diagnosis::{CodeGroup, Diagnosis};
use self::outages::{concerns_outage, fold_into_outages};
pub use self::story::{Consequence, Detail, Story, StoryConnection};
use super::Extent;
use super::spool::Spool;
use crate::model::{Code, Connection, Finding, Record, Sink, Urgency};

/// The complete view shows this many stories of each code in detail.
const STORIES_PER_CODE: usize = 3;
/// At most this many stories wait to be grouped with their outage, and as many outages again. Any
/// further story is shown on its own.
const MAX_OUTAGE_STORIES: usize = 8192;

/// The findings view.
pub struct Findings {
    pub extent: Extent,
    /// The findings of the latest connection, which have not been grouped by cause yet.
    batch: Option<Batch>,
    /// The findings that have been announced and are not yet complete. The report keeps none.
    ongoing: BTreeMap<OngoingKey, Story>,
    /// The outages and what follows from them. They wait for the end, when each can be put with the
    /// outage that is nearest in time.
    outage_stories: Vec<Story>,
    /// The report's stories of each code. Causes come before their likely consequences.
    pub by_code: BTreeMap<Code, CodeGroup>,
    /// It holds all finished stories, unless the extent is brief.
    spool: Spool<Code, Story>,
}

/// The findings of one connection come one after the other. They wait here until the last has
/// come, so that each can be put with its cause.
struct Batch {
    connection: Option<Connection>,
    findings: Vec<Finding>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OngoingKey {
    connection: Option<u64>,
    server: Option<SocketAddr>,
    code: Code,
    channel: Option<u16>,
}

/// A story in the complete view.
pub struct ListedStory {
    pub story: Story,
    pub detail: Detail,
    /// It is the first story of its code to be shown in less than full detail.
    pub is_first_abridged: bool,
}

impl Findings {
    pub fn new(extent: Extent) -> Self {
        Findings {
            extent,
            batch: None,
            ongoing: BTreeMap::new(),
            outage_stories: Vec::new(),
            by_code: BTreeMap::new(),
            spool: Spool::default(),
        }
    }

    /// Returns all stories so far in the order of their codes, including the unfinished ones.
    /// It is for the complete view: the report has its stories in [`by_code`](Self::by_code).
    pub fn stories(&self) -> impl Iterator<Item = io::Result<ListedStory>> {
        let mut unfinished: Vec<_> = self.ongoing.values().cloned().collect();
        unfinished.extend(self.outage_stories.iter().cloned());
        unfinished.extend(self.batch.iter().flat_map(Batch::stories));
        let unfinished = fold_into_outages(unfinished)
            .into_iter()
            .map(|story| (story.finding.code, story))
            .collect();

        let detailed = self.extent.room(STORIES_PER_CODE);
        let mut previous_code = None;
        let mut index_in_code = 0;
        self.spool.rows(unfinished).map(move |row| {
            let (code, story) = row?;
            if previous_code == Some(code) {
                index_in_code += 1;
            } else {
                previous_code = Some(code);
                index_in_code = 0;
            }
            Ok(ListedStory {
                story,
                detail: if index_in_code < detailed {
                    Detail::Evidence
                } else {
                    Detail::Summary
                },
                is_first_abridged: index_in_code == detailed,
            })
        })
    }

    fn add_ongoing(&mut self, connection: Option<&Connection>, finding: &Finding) {
        // The report is drawn only at the end, when every finding is complete.
        if self.extent == Extent::Brief {
            return;
        }
        let key = OngoingKey {
            connection: number_of(connection),
            server: finding.server,
            code: finding.code,
            channel: finding.channel,
        };
        self.ongoing
            .insert(key, Story::new(connection, finding, &[]));
    }

    fn add_complete(&mut self, connection: Option<&Connection>, finding: &Finding) {
        let number = number_of(connection);
        if let Some(batch) = &self.batch
            && number_of(batch.connection.as_ref()) != number
        {
            self.finish_batch();
        }

        // The finding replaces the announcements of its code on all channels of its connection.
        let key = |channel| OngoingKey {
            connection: number,
            server: finding.server,
            code: finding.code,
            channel,
        };
        let on_any_channel = key(None)..=key(Some(u16::MAX));
        self.ongoing
            .extract_if(on_any_channel, |_, _| true)
            .for_each(drop);

        let batch = self.batch.get_or_insert_with(|| Batch {
            connection: connection.cloned(),
            findings: Vec::new(),
        });
        batch.findings.push(finding.clone());
        // A finding about the capture as a whole is a story of its own.
        if connection.is_none() {
            self.finish_batch();
        }
    }

    /// Turns the waiting findings into stories.
    fn finish_batch(&mut self) {
        for story in self.batch.take().iter().flat_map(Batch::stories) {
            let has_room = self.outage_stories.len() < MAX_OUTAGE_STORIES
                || story.finding.code == Code::BrokerDown
                    && self.outage_stories.len() < 2 * MAX_OUTAGE_STORIES;
            if has_room && concerns_outage(&story) {
                self.outage_stories.push(story);
            } else {
                self.keep(story);
            }
        }
    }

    fn finish(&mut self) {
        self.finish_batch();
        for story in fold_into_outages(std::mem::take(&mut self.outage_stories)) {
            self.keep(story);
        }
    }

    fn keep(&mut self, story: Story) {
        let code = story.finding.code;
        if self.extent == Extent::Brief {
            self.by_code.entry(code).or_default().add(story);
        } else {
            self.spool.put(code, &story);
        }
    }
}

impl Batch {
    fn stories(&self) -> impl Iterator<Item = Story> {
        group_by_cause(&self.findings)
            .map(|(cause, consequences)| Story::new(self.connection.as_ref(), cause, &consequences))
    }
}

impl Sink for Findings {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Finding(connection, finding) if finding.ongoing => {
                self.add_ongoing(connection, finding);
            }
            Record::Finding(connection, finding) => self.add_complete(connection, finding),
            Record::Connection(_) => self.finish_batch(),
            Record::Summary(_) => self.finish(),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check()
    }
}

fn number_of(connection: Option<&Connection>) -> Option<u64> {
    connection.map(|connection| connection.number)
}
