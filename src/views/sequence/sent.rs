//! What one side sent in one packet, which is an arrow of a sequence diagram.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::model::{Attempt, Command, ConsumerIdentity, Origin, Progress, Purpose, Side, Signal};

/// One or more commands, heartbeats or TCP segments of the same kind that one side sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    /// The packet of the first.
    pub packet: u64,
    /// It is `None` for a step of a TCP handshake.
    pub connection: Option<u64>,
    pub channel: Option<u16>,
    pub from: Side,
    /// The command's method, or words such as "TCP RST".
    pub label: Cow<'static, str>,
    pub content: Content,
    pub count: u64,
}

/// What an arrow stands for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Command(Purpose),
    /// A heartbeat, or something notable that TCP did. It is drawn wherever a command would be.
    Signal,
    /// Ordinary TCP. It is drawn only for a cited packet that has nothing else to show.
    Segment,
    /// A reset or an ICMP error that answers the SYN in this packet. It is drawn as a segment is.
    Refusal {
        syn: u64,
    },
}

impl Sent {
    fn new(origin: &Origin<'_>, label: &'static str, content: Content) -> Sent {
        Sent {
            packet: origin.stamp.packet,
            connection: Some(origin.connection.number),
            channel: match origin.connection.opening.protocol.consumer_identity {
                // Each side has its own number for a channel here, so the number in a finding would
                // match what only one of them sent.
                ConsumerIdentity::TagAndQueue => None,
                ConsumerIdentity::ChannelTagAndQueue | ConsumerIdentity::Tag => origin.channel,
            },
            from: origin.from,
            label: label.into(),
            content,
            count: 1,
        }
    }

    pub(super) fn command(origin: &Origin<'_>, command: &Command<'_>) -> Sent {
        Sent::new(origin, command.method, Content::Command(command.purpose))
    }

    pub(super) fn heartbeat(origin: &Origin<'_>) -> Sent {
        Sent::new(origin, "heartbeat", Content::Signal)
    }

    pub(super) fn signal(origin: &Origin<'_>, signal: Signal) -> Option<Sent> {
        let (label, content) = match signal {
            Signal::Data | Signal::DataAhead => ("TCP data", Content::Segment),
            Signal::Acknowledgement => ("TCP ACK", Content::Segment),
            Signal::Retransmission | Signal::Repeat => ("TCP retransmission", Content::Signal),
            Signal::Keepalive => ("TCP keep-alive", Content::Signal),
            Signal::WindowClosed => ("TCP zero window", Content::Signal),
            Signal::WindowOpened => ("TCP window update", Content::Signal),
            Signal::Fin => ("TCP FIN", Content::Signal),
            Signal::Reset => ("TCP RST", Content::Signal),
            Signal::Translated => return None,
        };
        Some(Sent::new(origin, label, content))
    }

    pub(super) fn syn(packet: u64) -> Sent {
        Sent {
            packet,
            connection: None,
            channel: None,
            from: Side::Client,
            label: "TCP SYN".into(),
            content: Content::Segment,
            count: 1,
        }
    }

    /// Returns the first SYN of an attempt to connect and its latest step, if those are known.
    pub(super) fn attempt(attempt: &Attempt) -> impl Iterator<Item = Sent> {
        let (first, latest) = (attempt.started.packet, attempt.stamp.packet);
        let step = match attempt.progress {
            Progress::Repeated => Some(Sent::syn(latest)),
            Progress::Refused => Some(Sent {
                from: Side::Server,
                label: "TCP RST".into(),
                content: Content::Refusal { syn: first },
                ..Sent::syn(latest)
            }),
            Progress::Rejected(_) | Progress::RejectedAgain => Some(Sent {
                from: Side::Server,
                label: "ICMP unreachable".into(),
                content: Content::Refusal { syn: first },
                ..Sent::syn(latest)
            }),
            // If the capture lacks the SYN-ACK, a later packet shows that it was accepted.
            Progress::Accepted => None,
        };
        // Without a SYN, an attempt starts at its SYN-ACK.
        let first_syn = (first != latest).then(|| Sent::syn(first));
        first_syn.into_iter().chain(step)
    }

    pub(super) fn is_segment(&self) -> bool {
        matches!(self.content, Content::Segment | Content::Refusal { .. })
    }

    pub(super) fn is_same_kind(&self, other: &Sent) -> bool {
        self.connection == other.connection && self.from == other.from && self.label == other.label
    }
}
