//! Turns findings into comments on the packets that they cite, for Wireshark to show.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex::{Captures, Regex};

use crate::console::Printable;
use crate::model::{Code, Connection, Finding, Record, Sink, Transport, Urgency};

/// The most findings that become comments. Each takes about a kilobyte until the file is written.
const MOST_FINDINGS: usize = 100_000;
/// The most comments on one packet. The last packet can be cited for every open connection.
const MOST_ON_A_PACKET: usize = 32;
/// A longer comment is cut. Its length must fit in 16 bits.
const LONGEST_COMMENT: usize = 8192;

/// Where a finding's sentences give the number of a packet or of a connection.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(packet|connection) ([0-9]+)\b").expect("the pattern is valid")
});

/// A finding's code, and the client's address if the finding has a connection. Unlike the
/// connection's number, that address is the same in the input and in a saved part of it.
type Subject = (Code, Option<SocketAddr>);

/// Whether the packets and connections have the same numbers in each saved file as in the findings.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Numbering {
    Same,
    #[default]
    Changed,
}

/// The findings of a run, by the packets that they cite.
#[derive(Default)]
pub struct Comments {
    pub numbering: Numbering,
    findings: Vec<Finding>,
    subjects: HashSet<Subject>,
    /// If this is set, a finding about any other subject is ignored.
    allowed: Option<HashSet<Subject>>,
    /// For each saved packet's number, the indexes of the findings that cite it.
    citations: HashMap<u64, Vec<usize>>,
    /// How many findings a limit has kept off some or all of their packets.
    pub left_out: u64,
}

impl Comments {
    /// Starts a collection that takes only findings with the same code and client as one in
    /// `reported`. A saved part of a capture can suggest a problem that the whole has ruled out,
    /// such as a call with no reply.
    pub fn limited_to(reported: Comments) -> Comments {
        Comments {
            allowed: Some(reported.subjects),
            ..Comments::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    fn add(&mut self, connection: Option<&Connection>, finding: &Finding) {
        let subject = (finding.code, connection.map(|it| it.opening.client));
        if (self.allowed.as_ref()).is_some_and(|allowed| !allowed.contains(&subject)) {
            return;
        }
        if self.findings.len() == MOST_FINDINGS {
            self.left_out += 1;
            return;
        }
        let index = self.findings.len();
        let evidence = finding.evidence.iter().map(|evidence| evidence.stamp);
        let without_evidence = finding.stamp.filter(|_| finding.evidence.is_empty());
        let mut lacks_room = false;
        for stamp in evidence.chain(without_evidence) {
            let cited_by = self.citations.entry(stamp.packet).or_default();
            if cited_by.last() == Some(&index) {
                continue;
            }
            if cited_by.len() < MOST_ON_A_PACKET {
                cited_by.push(index);
            } else {
                lacks_room = true;
            }
        }
        self.left_out += u64::from(lacks_room);
        self.findings.push(finding.clone());
        self.subjects.insert(subject);
    }

    /// Returns the comments for the packet with this number among those that are saved.
    pub(super) fn on(&self, packet: u64) -> Vec<String> {
        let cited_by = self.citations.get(&packet).into_iter().flatten();
        cited_by
            .map(|&index| self.comment(&self.findings[index], packet))
            .collect()
    }

    fn comment(&self, finding: &Finding, packet: u64) -> String {
        let code = finding.code;
        let mut text = format!("{} {code}: {}", code.severity(), finding.summary);
        let cited = finding
            .evidence
            .iter()
            .filter(|evidence| evidence.stamp.packet == packet);
        let here: Vec<&str> = cited.map(|evidence| evidence.what.as_str()).collect();
        if !here.is_empty() {
            text += &format!(" | Here: {}", here.join("; "));
        }
        if let Some(cause) = &finding.cause {
            text += &format!(" | Cause: {cause}");
        }
        text += &format!(" | Do: {}", finding.advice);

        if self.numbering == Numbering::Changed {
            text = without_numbers(&text, packet);
        }
        let mut comment = Printable(text).to_string();
        comment.truncate(comment.floor_char_boundary(LONGEST_COMMENT));
        comment
    }
}

/// Words a comment on `packet` without numbers, which would point at the wrong places.
fn without_numbers(text: &str, packet: u64) -> String {
    let in_words = |found: &Captures<'_>| match &found[1] {
        "connection" => "a connection",
        _ if found[2].parse() == Ok(packet) => "this packet",
        _ => "another packet",
    };
    NUMBER.replace_all(text, in_words).into_owned()
}

/// A sink that adds each finding to the comments, and passes all records on.
pub struct Commenter<'a> {
    pub comments: Rc<RefCell<Comments>>,
    pub next: &'a mut dyn Sink,
}

impl Sink for Commenter<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Finding(connection, finding) = record {
            self.comments.borrow_mut().add(*connection, finding);
        }
        self.next.record(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.next.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.next.flush(urgency)
    }
}
