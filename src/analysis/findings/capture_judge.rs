//! Judges the capture as a whole, and what outlives a connection.

use super::log::FindingLog;
use super::usage::Churn;
use super::{capture, delivery, wire};
use crate::analysis::observation::{At, CaptureObservation};
use crate::model::{Code, Connection, Finding, Sink};

#[derive(Default)]
pub struct CaptureJudge {
    log: FindingLog,
    churn: Churn,
}

impl CaptureJudge {
    pub fn observe(&mut self, observation: CaptureObservation<'_>) {
        let log = &mut self.log;
        match observation {
            CaptureObservation::Fault(stamp, fault) => wire::fault(
                log,
                At {
                    stamp,
                    ..At::default()
                },
                fault,
            ),
            CaptureObservation::ClockJump(stamp, jump) => capture::clock_jump(log, stamp, jump),
            CaptureObservation::Dropped(packets) => wire::dropped(log, packets),
            CaptureObservation::Translated(connection, stamp) => {
                capture::translated(log, connection, stamp)
            }
            CaptureObservation::Proxied {
                connection,
                proxy,
                since,
            } => capture::proxied(log, connection, proxy, since),
            CaptureObservation::ConnectionEnded(connection, stamp) => {
                self.churn.connection_ended(log, connection, stamp)
            }
            CaptureObservation::Unanswered(call) => delivery::rpc_unanswered(log, call),
        }
    }

    /// Writes, as ongoing, its own findings and those of `provisional` that have not been announced yet.
    pub fn announce(&mut self, provisional: CaptureJudge, sink: &mut dyn Sink) {
        self.log.announce(&provisional.log, None, sink);
    }

    /// Hands over the findings, causes first. `connections` is how many the capture has held.
    pub fn conclude(mut self, connections: u64, write: impl FnMut(Option<&Connection>, &Finding)) {
        // Without a connection, the clock has timed nothing.
        if connections == 0 {
            self.log.keep_only(|code| code != Code::ClockJump);
        }
        self.log.conclude(None, write);
    }
}
