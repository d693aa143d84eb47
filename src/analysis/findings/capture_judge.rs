//! Judges the capture as a whole, and what outlives a connection.

use super::log::FindingLog;
use super::unjudged::BlindSpots;
use super::usage::ConnectionChurn;
use super::{capture, connecting, icmp, outage, queues, rpc, wire};
use crate::analysis::observation::{At, CaptureObservation, Failure};
use crate::model::{Code, Connection, Finding, Sink, Unjudged};

/// Turns the observations that belong to no single connection into findings.
#[derive(Default)]
pub struct CaptureJudge {
    log: FindingLog,
    churn: ConnectionChurn,
    blind_spots: BlindSpots,
    /// Whether the capture is still running, so that what has not happened yet still may.
    is_provisional: bool,
}

impl CaptureJudge {
    /// Returns a judge for what would be found if the input ended now.
    pub fn provisional() -> Self {
        CaptureJudge {
            is_provisional: true,
            ..CaptureJudge::default()
        }
    }

    /// Passes an observation to the finding that it may fire, or adds it to what was not judged.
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
            CaptureObservation::Unanswered(call) => rpc::unanswered(log, call),
            CaptureObservation::Outage(outage, now) => {
                outage::broker_down(log, outage, self.is_provisional.then_some(now))
            }
            CaptureObservation::FailedAttempts(attempts) => match attempts.failures.how {
                Failure::Rejected(rejection) => icmp::rejected(log, attempts, rejection),
                _ => connecting::failed_attempts(log, attempts),
            },
            CaptureObservation::Backlog(backlog, ended) => queues::backlog(log, backlog, ended),
            CaptureObservation::Undelivered(publishes, now) => {
                if !queues::silently_dropped(log, &publishes) && !self.is_provisional {
                    self.blind_spots.add_undelivered(&publishes, now);
                }
            }
            CaptureObservation::Coverage {
                connection,
                unused_tls: Some(unused),
                ..
            } => self.blind_spots.add_unused_tls(connection, unused),
            CaptureObservation::Coverage {
                connection,
                unused_tls: None,
                consumers,
                listing,
                explains_delays,
                is_partly_unreadable,
            } => {
                self.blind_spots.are_delays_explained |= explains_delays;
                self.blind_spots.add_connection(
                    connection,
                    consumers,
                    listing,
                    is_partly_unreadable,
                )
            }
            CaptureObservation::BrokerPaused(length) => self.blind_spots.add_pause(length),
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
    /// `connections` is how many connections the capture has held. Returns what could not be
    /// judged.
    pub fn conclude(
        mut self,
        connections: u64,
        write: impl FnMut(Option<&Connection>, &Finding),
    ) -> Vec<Unjudged> {
        // Without a connection nothing has been timed, so a jump of the clock has done no harm.
        if connections == 0 {
            self.log.keep_only(|code| code != Code::ClockJump);
        }
        self.blind_spots.are_delays_explained |= self
            .log
            .first_found(&[Code::BacklogGrowing, Code::BrokerDown], None)
            .is_some();
        self.log.conclude(None, write);
        self.blind_spots.into_list()
    }
}
