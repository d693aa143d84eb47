//! Times how long the broker's flow control keeps a client from publishing. Each such wait, for a
//! link's credit or for a session's window, is a *hold*.

use super::epoch::Epoch;
use crate::analysis::findings::Judge;
use crate::analysis::names::truncated;
use crate::analysis::observation::{Ended, Observation, Period};
use crate::limits;
use crate::model::{Command, Hold, Scope, Stamp};

/// The links and sessions of one connection on which the client may not publish now.
#[derive(Default)]
pub struct Holds(Vec<Held>);

struct Held {
    scope: Scope,
    /// The handle of the link, or `None` for the whole session.
    link: Option<u32>,
    address: Option<Box<[u8]>>,
    channel: Option<u16>,
    since: Stamp,
    epoch: Epoch,
}

impl Holds {
    pub fn begin(&mut self, hold: Hold<'_>, command: &Command<'_>, since: Stamp, epoch: Epoch) {
        let (link, address) = handle_and_address(hold);
        let is_known = self
            .0
            .iter()
            .any(|held| held.scope == command.scope && held.link == link);
        if !is_known && self.0.len() < limits::HOLDS {
            self.0.push(Held {
                scope: command.scope,
                link,
                address: address.map(|address| truncated(address).into()),
                channel: command.channel,
                since,
                epoch,
            });
        }
    }

    pub fn end(
        &mut self,
        hold: Hold<'_>,
        scope: Scope,
        now: Stamp,
        epoch: Epoch,
        judge: &mut Judge,
    ) {
        let (link, _) = handle_and_address(hold);
        for held in self
            .0
            .extract_if(.., |held| held.scope == scope && held.link == link)
        {
            held.report(now, Ended::Yes, epoch, judge);
        }
    }

    /// Ends the holds of a channel that has closed.
    pub fn close(&mut self, scope: Scope, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        for held in self.0.extract_if(.., |held| held.scope == scope) {
            held.report(now, Ended::No, epoch, judge);
        }
    }

    /// Reports the holds that are still going on.
    pub fn report(&self, now: Stamp, epoch: Epoch, judge: &mut Judge) {
        for held in &self.0 {
            held.report(now, Ended::No, epoch, judge);
        }
    }
}

impl Held {
    fn report(&self, until: Stamp, ended: Ended, epoch: Epoch, judge: &mut Judge) {
        if !epoch.has_seen_all_since(self.epoch) {
            return;
        }
        let hold = match self.link {
            Some(handle) => Hold::Link {
                handle,
                address: self.address.as_deref(),
            },
            None => Hold::Session,
        };
        let period = Period {
            since: self.since,
            until,
            ended,
        };
        judge.observe(Observation::Held {
            hold,
            channel: self.channel,
            period,
        });
    }
}

/// Returns the handle and the address of a link. A session has neither.
fn handle_and_address(hold: Hold<'_>) -> (Option<u32>, Option<&[u8]>) {
    match hold {
        Hold::Link { handle, address } => (Some(handle), address),
        Hold::Session => (None, None),
    }
}
