//! Works out which of a connection's findings follow from which.

use std::collections::BTreeMap;

use crate::model::{Code, Finding};

/// Returns each finding that follows from no other, with all that follow from it, directly or not.
/// The causes keep their order, and the consequences are sorted by their codes.
pub fn group_by_cause(findings: &[Finding]) -> impl Iterator<Item = (&Finding, Vec<&Finding>)> {
    let causes = Causes::new(findings);
    let mut by_root: BTreeMap<usize, Vec<&Finding>> = BTreeMap::new();
    for (index, finding) in findings.iter().enumerate() {
        let root = causes.root_of(index);
        let consequences = by_root.entry(root).or_default();
        if root != index {
            consequences.push(finding);
        }
    }
    by_root.into_iter().map(|(root, mut consequences)| {
        consequences.sort_by_key(|finding| finding.code);
        (&findings[root], consequences)
    })
}

/// Finds the finding that caused another, of which `caused_by` gives only the code. The methods
/// refer to a finding by its index in `findings`.
struct Causes<'a> {
    findings: &'a [Finding],
    /// Each finding is listed under its code and its channel, and again under its code alone.
    candidates: BTreeMap<(Code, Option<u16>), Vec<usize>>,
}

impl<'a> Causes<'a> {
    fn new(findings: &'a [Finding]) -> Self {
        let mut candidates: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, finding) in findings.iter().enumerate() {
            for channel in [finding.channel, None] {
                candidates
                    .entry((finding.code, channel))
                    .or_default()
                    .push(index);
            }
        }
        Causes {
            findings,
            candidates,
        }
    }

    /// Returns the finding at the start of the chain of causes that leads to this one.
    /// If the chain is a loop, the finding stands alone.
    fn root_of(&self, index: usize) -> usize {
        let mut current = index;
        // The chain can pass each list of candidates only once, unless it is a loop.
        for _ in 0..=self.candidates.len() {
            match self.direct_cause_of(current) {
                Some(cause) => current = cause,
                None => return current,
            }
        }
        index
    }

    /// Returns the index of the finding that led to this one. A cause on the same channel is
    /// preferred to one elsewhere on the connection.
    fn direct_cause_of(&self, index: usize) -> Option<usize> {
        let finding = &self.findings[index];
        let code = finding.caused_by?;
        let on_same_channel = self.candidates.get(&(code, finding.channel));
        let candidates = on_same_channel.or(self.candidates.get(&(code, None)))?;

        // Channel numbers are reused, so of several causes it is the latest that came before.
        let latest_earlier = candidates
            .iter()
            .filter(|&&cause| self.findings[cause].stamp <= finding.stamp)
            .max_by_key(|&&cause| self.findings[cause].stamp);
        latest_earlier.or(candidates.first()).copied()
    }
}
