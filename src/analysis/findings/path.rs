//! Findings about the path between client and broker.

use super::log::FindingLog;
use crate::analysis::observation::PathObservation;

pub fn observe(_log: &mut FindingLog, observation: PathObservation) {
    match observation {}
}
