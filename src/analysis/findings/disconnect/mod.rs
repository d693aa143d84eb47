//! Findings about connections that were closed with no goodbye.
//!
//! [`cause`] weighs the evidence, and this file puts the result into words. Where the evidence does
//! not decide, the finding names the candidates, and says what would tell them apart.

mod cause;

use self::cause::Cause;
pub use self::cause::Disconnect;
use super::advice::{LOGIN_ADVICE, MEND_THE_CAUSE};
use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::{counted, describe_tcp_close, of_user};
use super::thresholds::{IN_FLIGHT, SMALLEST_FRAME_MAX};
use super::wire::BROKEN_FRAMING;
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::At;
use crate::model::{Code, Connection, End, Ending, Side, Situation, Span, Stamp, View};

/// Fires `auth-failed` when the broker closes TCP in answer to the login in packet `offer`.
/// RabbitMQ refuses a login this way, unless the client has asked to be told why.
pub fn dropped_at_login(
    log: &mut FindingLog,
    connection: &Connection,
    offer: Stamp,
    ending: &Ending,
) {
    let summary = format!(
        "The broker hung up {} after the login{}, without an answer.",
        ending.stamp.since(offer),
        of_user(connection)
    );
    let cause =
        "That is how a broker refuses a login when the client has not asked to be told why.";
    let wording =
        move |_: &Tally| Wording::new(summary.clone(), cause, LOGIN_ADVICE, Some(View::Timeline));
    let at = At::side(ending.by, ending.stamp);
    log.find_or_open(Code::AuthFailed, (), at, || wording)
        .add_evidence(offer, "the client logs in")
        .add_evidence(ending.stamp, describe_tcp_close(ending));
}

/// Returns the finding of this connection that has led to its abrupt end, if there is one.
pub fn earlier_finding(log: &FindingLog) -> Option<Code> {
    let earlier = log.first_found(BROKEN_FRAMING, None);
    earlier.or_else(|| log.first_found(&[Code::FrameCutShort, Code::PeerUnreachable], None))
}

impl Disconnect<'_> {
    /// Fires `abrupt-disconnect`.
    pub fn fire(&self, log: &mut FindingLog) {
        let cause = self.weigh();
        let summary = self.summarize(cause);
        let (reason, advice) = self.explain(cause);
        let situation = match (cause, self.ending.by) {
            (Cause::OnlyThisConnection | Cause::Undecided, Side::Server) => {
                Some(Situation::DroppedByBroker)
            }
            (Cause::SilentClient(_), _) => Some(Situation::DroppedForSilence),
            (Cause::LeftAfterPublish(_), _) => Some(Situation::LeftAfterPublish),
            _ => None,
        };
        let wording = move |_: &Tally| {
            Wording::new(
                summary.clone(),
                reason.clone(),
                advice,
                Some(View::Timeline),
            )
            .about(situation)
        };
        let at = At::side(self.ending.by, self.ending.stamp);
        let finding = log.find_or_open(Code::AbruptDisconnect, (), at, || wording);
        if let Cause::Finding(code) = cause {
            finding.follows_from(Some(code));
        }
        self.cite(cause, finding);
    }

    /// Returns the sentence that says what happened.
    fn summarize(&self, cause: Cause) -> String {
        let quiet = self.hang_up.quiet;
        let idle = quiet.idle;
        let verb = if self.ending.end == End::Reset {
            "reset"
        } else {
            "closed"
        };
        let hang_up = format!(
            "The {} {verb} the connection with no goodbye",
            self.ending.by.noun()
        );
        let circumstance = match (cause, quiet.pause) {
            (Cause::Finding(_), _) => return hang_up + ".",
            (Cause::HandshakeTimeout(request), _) => format!(
                "after the client had left {} unanswered for {}",
                request.method,
                self.ending.stamp.since(request.stamp)
            ),
            (Cause::SmallFrameMax(_) | Cause::HandshakeRefused, _) => {
                format!("during the handshake, {idle} after the last data")
            }
            (Cause::SilentClient(silence), _) => {
                let at_least = if quiet.is_client_mute {
                    "at least "
                } else {
                    ""
                };
                format!("after the client had sent nothing for {at_least}{silence}")
            }
            (Cause::SilentBroker(silence), _) => {
                format!("after it had waited {silence} for an answer, with nothing from the broker")
            }
            (Cause::PossibleTakeover(rival), _) => format!(
                "{} after connection {} had logged in",
                self.ending.stamp.since(rival.claimed),
                rival.number
            ),
            (Cause::LeftAfterPublish(publish), _) => {
                format!("{} after a publish", self.ending.stamp.since(publish))
            }
            (_, Some(pause)) => format!(
                "when the {} sent data after {idle} of idleness",
                pause.broken_by.noun()
            ),
            (_, None) if idle < IN_FLIGHT => format!("{idle} after the last data"),
            (_, None) => format!("after it had been idle for {idle}"),
        };
        format!("{hang_up}, {circumstance}.")
    }

    /// Returns the cause in words, and the advice.
    fn explain(&self, cause: Cause) -> (String, &'static str) {
        const BEAT_MORE_OFTEN: &str = "Set the heartbeat timeout below the idle timeout of whatever lies in between, or raise that timeout.";
        let closer = self.ending.by.noun();
        let heartbeats = match self.connection.heartbeat() {
            Some(Span::ZERO) => " Heartbeats are off, so nothing kept it busy.".into(),
            Some(timeout) => {
                format!(" With a timeout of {timeout}, heartbeats came too rarely to keep it busy.")
            }
            None => String::new(),
        };
        let broker_lives = if self.aftermath.survivor.is_some() {
            " The broker went on serving other connections."
        } else {
            ""
        };

        match (cause, self.ending.by) {
            (Cause::Finding(_), _) => (NO_CAUSE.into(), MEND_THE_CAUSE),
            (Cause::HandshakeTimeout(_), _) => (
                "The broker timed the handshake out. The client stalled while it opened the connection, or is a probe that never logs in.".into(),
                "Check what the client was doing at that moment. A broker allows 10 s for the handshake by default (handshake_timeout).",
            ),
            (Cause::SmallFrameMax(frame_max), _) => (
                format!("Most likely the broker refused the frame_max of {frame_max} that the client chose. From 4.1, RabbitMQ needs at least {SMALLEST_FRAME_MAX}, and hangs up without a word."),
                "Set frame_max to 131072 in the client, or update its library: some old ones ask for 4096 by default.",
            ),
            (Cause::HandshakeRefused, _) => (
                format!("Either the broker refused something in the handshake, such as the tuning or the virtual host, or a proxy in between gave up.{broker_lives}"),
                "The broker's log for that moment says what it refused. If it shows no such connection, check the proxy.",
            ),
            (Cause::PossibleTakeover(_), _) => (
                "Perhaps that connection has the same client id, and has taken the session over. This one's id was not captured, so only the timing suggests it.".into(),
                "The broker's log for that moment tells. If so, give each instance a client id of its own.",
            ),
            (Cause::RecurringIdleTimeout(others), Side::Client) => (
                format!(
                    "A timer: {} ended after the same idle time. That is the idle timeout of a proxy or firewall, which closes it in the client's name, unless the program itself exits after a fixed wait.{heartbeats}",
                    counted(others, "other connection", "other connections")
                ),
                BEAT_MORE_OFTEN,
            ),
            (Cause::RecurringIdleTimeout(others), Side::Server) => (
                format!(
                    "An idle timeout: {} ended after the same idle time. A load balancer, NAT or firewall closes it in the {closer}'s name.{heartbeats}",
                    counted(others, "other connection", "other connections")
                ),
                BEAT_MORE_OFTEN,
            ),
            (Cause::LikelyIdleTimeout, _) => (
                format!("Probably the idle timeout of a load balancer, NAT or firewall, which closes it in the {closer}'s name. If it ends after the same idle time again, that is proof.{heartbeats}"),
                BEAT_MORE_OFTEN,
            ),
            (Cause::SilentClient(_), _) if self.hang_up.quiet.unanswered_beats > 1 => (
                format!("Probably the broker dropped the client for missed heartbeats: it went on sending its own while the client sent nothing.{broker_lives}"),
                "Look for blocking work on the client's I/O thread, or a paused process. The broker's log says \"missed heartbeats\" if so.",
            ),
            (Cause::SilentClient(_), _) => (
                format!("Not visible from here. Either the client had stalled and was dropped for missed heartbeats, or the connection was ended from the broker's side or by something in between.{broker_lives}"),
                "The broker's log for that moment tells which: it says \"missed heartbeats\" in the first case.",
            ),
            (Cause::SilentBroker(_), _) => (
                "Probably the client gave up on the broker, which had stopped answering.".into(),
                "Check the broker's log and host for that moment, and the path to it. The client's log should show a timeout.",
            ),
            (Cause::EndedTogether(others), Side::Client) => (
                format!(
                    "Its host dropped at least {} at the same moment, so a whole process ended there: the client, or a proxy if that is the host's job.",
                    counted(others, "other connection", "other connections")
                ),
                "Check that host for an exit, an out-of-memory kill or a deployment, and close connections on shutdown.",
            ),
            (Cause::EndedTogether(others), Side::Server) => (
                format!(
                    "At least {} to that address ended at the same moment, and no new one failed. {}",
                    counted(others, "other connection", "other connections"),
                    if self.aftermath.survivor.is_some() {
                        "The broker went on serving others, so a proxy or a firewall has probably cut these."
                    } else {
                        "A proxy was reloaded, or the broker went down and no client tried to connect meanwhile."
                    }
                ),
                "Check the uptime of the broker, and of any proxy in front of it.",
            ),
            (Cause::OnlyThisConnection, _) => (
                "The broker went on serving other connections, so it did not go down. Either it dropped this one alone, or a proxy in between did.".into(),
                "The broker's log for that moment tells which. If it says that the client closed the connection, it was the proxy.",
            ),
            (Cause::LeftAfterPublish(_), _) => (
                "The client exited or closed its socket without closing the connection. What it published last may be lost, unless the broker had confirmed it.".into(),
                "Wait for confirms, and close the connection before the client exits.",
            ),
            (Cause::Undecided, Side::Client) => (
                "Not visible from here. Either the client exited or was killed, or a proxy in between closed the connection.".into(),
                "Check the client's log and exit status at that time (an out-of-memory kill, a deployment). A capture on the client's host would show which.",
            ),
            (Cause::Undecided, Side::Server) => (
                "Not visible from here: no other connection shows whether the broker went on. Either it ended the connection, or a proxy in between did.".into(),
                "Check the broker's log and uptime at that time. A capture on the broker's host would show which.",
            ),
        }
    }

    /// Adds the packets that support this cause to the finding.
    fn cite(&self, cause: Cause, finding: &mut OpenFinding) {
        let quiet = self.hang_up.quiet;
        match (cause, quiet.pause) {
            (Cause::HandshakeTimeout(request), _) => finding.add_evidence(
                request.stamp,
                format_args!("the broker sends {}", request.method),
            ),
            (Cause::PossibleTakeover(rival), _) => finding.add_evidence(
                rival.claimed,
                format_args!("connection {} logs in", rival.number),
            ),
            (Cause::SilentBroker(_), _) => {
                finding.add_evidence(self.hang_up.awaited_since, "the client waits from here")
            }
            (Cause::LeftAfterPublish(publish), _) => {
                finding.add_evidence(publish, "the last publish")
            }
            (_, Some(pause)) => finding.add_evidence(
                pause.broken_at,
                format_args!(
                    "the {} sends data, which is not answered",
                    pause.broken_by.noun()
                ),
            ),
            (_, None) => {
                let last_data = quiet.last_data[Side::Client].max(quiet.last_data[Side::Server]);
                finding.add_evidence(last_data, "the last data")
            }
        };
        if let Cause::SilentClient(silence) = cause {
            finding.add_evidence(
                quiet.last_data[Side::Client],
                format_args!("the client sends nothing for {silence} from here"),
            );
        }
        finding.add_evidence(self.ending.stamp, describe_tcp_close(self.ending));
        if self.ending.by == Side::Server {
            finding.add_evidence(
                self.aftermath.survivor,
                "the broker serves another connection",
            );
        }
    }
}
