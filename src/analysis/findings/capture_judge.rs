//! Judges the capture as a whole, and what outlives a connection.

use super::log::FindingLog;
use super::usage::ConnectionChurn;
use super::{capture, delivery, wire};
use crate::analysis::observation::{At, CaptureObservation};
use crate::model::{Code, Connection, Finding, Sink};

/// Turns the observations that belong to no single connection into findings.
#[derive(Default)]
pub struct CaptureJudge {
    log: FindingLog,
    churn: ConnectionChurn,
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

    /// Writes, as ongoing, the findings that have not been announced yet.
    ///
    /// `provisional` is a second judge, which has observed what would happen if the input ended
    /// now. Its findings are announced too, and then dropped with it.
    pub fn announce(&mut self, provisional: CaptureJudge, sink: &mut dyn Sink) {
        self.log.announce(&provisional.log, None, sink);
    }

    /// Passes the final findings to `write`, with causes ahead of their consequences.
    /// `connections` is how many connections the capture has held.
    pub fn conclude(mut self, connections: u64, write: impl FnMut(Option<&Connection>, &Finding)) {
        // Without a connection nothing has been timed, so a jump of the clock has done no harm.
        if connections == 0 {
            self.log.keep_only(|code| code != Code::ClockJump);
        }
        self.log.conclude(None, write);
    }
}
