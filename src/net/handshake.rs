//! Follows a TCP handshake, to tell what becomes of a client's attempt to connect.

use super::icmp::RejectedSegment;
use super::segment::{Control, Endpoint, Header, Segment, Seq};
use crate::model::{Progress, Stamp};

/// How far the handshake of one connection has got.
#[derive(Default)]
pub enum Handshake {
    /// No SYN has been captured.
    #[default]
    Unseen,
    Unanswered(Box<Syn>),
    /// An ICMP error has answered the SYN, which the client may repeat all the same.
    Rejected(Box<Syn>),
    /// The server has accepted or refused the connection.
    Answered,
}

/// A client's first SYN.
#[derive(Clone, Copy)]
pub struct Syn {
    client: Endpoint,
    stamp: Stamp,
    /// The sequence number that follows it, which an answer acknowledges.
    next_seq: Seq,
    /// How much payload it carries, as with TCP Fast Open. An answer may acknowledge that too.
    length: u64,
    interface: u32,
}

/// The progress that one segment shows.
pub struct Step {
    pub client: Endpoint,
    pub server: Endpoint,
    /// The packet with the first SYN, or with the SYN-ACK if the capture lacks that.
    pub started: Stamp,
    pub progress: Progress,
}

impl Handshake {
    /// Takes the connection's next segment.
    pub fn follow(&mut self, segment: &Segment<'_>) -> Option<Step> {
        let header = &segment.header;
        let (client, started, progress) = match (&*self, header.control, header.ack) {
            (Handshake::Unseen, Control::Syn, None) => {
                *self = Handshake::Unanswered(Box::new(Syn {
                    client: header.source,
                    stamp: header.stamp,
                    next_seq: header.seq,
                    length: segment.length(),
                    interface: header.interface,
                }));
                return None;
            }
            (Handshake::Unseen, Control::Syn, Some(_)) => {
                (header.destination, header.stamp, Progress::Accepted)
            }
            (Handshake::Unanswered(syn), ..) => (syn.client, syn.stamp, syn.progress(header)?),
            (Handshake::Rejected(syn), ..) => match syn.progress(header)? {
                // Hosts limit the rate of their errors, so the lack of another one says nothing.
                Progress::Repeated => return None,
                progress => (syn.client, syn.stamp, progress),
            },
            _ => return None,
        };
        if progress != Progress::Repeated {
            *self = Handshake::Answered;
        }
        let server = if client == header.source {
            header.destination
        } else {
            header.source
        };
        Some(Step {
            client,
            server,
            started,
            progress,
        })
    }

    /// Takes an ICMP error about one of the connection's segments.
    pub fn reject(&mut self, rejected: &RejectedSegment) -> Option<Step> {
        let (syn, progress) = match self {
            Handshake::Unanswered(syn) => (**syn, Progress::Rejected(rejected.rejection)),
            Handshake::Rejected(syn) => (**syn, Progress::RejectedAgain),
            Handshake::Unseen | Handshake::Answered => return None,
        };
        if (rejected.source, rejected.next_seq) != (syn.client, syn.next_seq) {
            return None;
        }
        *self = Handshake::Rejected(Box::new(syn));
        Some(Step {
            client: syn.client,
            server: rejected.destination,
            started: syn.stamp,
            progress,
        })
    }
}

impl Syn {
    /// Returns what a later segment shows to have become of this SYN, if it shows anything.
    fn progress(&self, header: &Header) -> Option<Progress> {
        if header.source == self.client {
            match (header.control, header.ack) {
                (Control::Syn, None) => {
                    let is_captured_again = header.is_copy || header.interface != self.interface;
                    (!is_captured_again).then_some(Progress::Repeated)
                }
                // The capture lacks the SYN-ACK, but the client acknowledges it.
                (_, Some(_)) => Some(Progress::Accepted),
                (_, None) => None,
            }
        } else {
            // A segment that acknowledges anything else belongs to an earlier connection.
            let acknowledged = header.ack?.after(self.next_seq);
            let progress = match header.control {
                Control::Reset => Progress::Refused,
                _ => Progress::Accepted,
            };
            (0..=self.length as i64)
                .contains(&acknowledged)
                .then_some(progress)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Progress::{Accepted, Refused, Repeated};
    use super::*;

    const CLIENT: u16 = 40_000;
    const SERVER: u16 = 5672;

    fn header(from: u16, control: Control, ack: Option<u32>) -> Header {
        let endpoint = |port| Endpoint::new([10, 0, 0, 1].into(), port);
        Header {
            stamp: Stamp::default(),
            source: endpoint(from),
            destination: endpoint(CLIENT + SERVER - from),
            flow_hash: 0,
            seq: Seq(100),
            ack: ack.map(Seq),
            control,
            window: 512,
            cut: 0,
            ts_val: None,
            interface: 0,
            is_copy: false,
            is_translated: false,
            is_made_up: false,
        }
    }

    /// Returns the progress that a SYN and these segments after it show.
    fn after_a_syn(headers: &[Header]) -> Vec<Progress> {
        let mut handshake = Handshake::default();
        let payload = &[];
        [header(CLIENT, Control::Syn, None)]
            .iter()
            .chain(headers)
            .filter_map(|&header| handshake.follow(&Segment { header, payload }))
            .inspect(|step| assert_eq!((step.client.port, step.server.port), (CLIENT, SERVER)))
            .map(|step| step.progress)
            .collect()
    }

    #[test]
    fn an_attempt_is_answered_once() {
        let syn = header(CLIENT, Control::Syn, None);
        let syn_ack = header(SERVER, Control::Syn, Some(100));
        let ack = header(CLIENT, Control::None, Some(100));
        let reset = header(SERVER, Control::Reset, Some(100));
        assert_eq!(after_a_syn(&[syn, syn_ack, ack]), [Repeated, Accepted]);
        assert_eq!(after_a_syn(&[syn_ack, reset]), [Accepted]);
        assert_eq!(after_a_syn(&[reset, reset]), [Refused]);
        assert_eq!(after_a_syn(&[ack, ack]), [Accepted]);
    }

    #[test]
    fn copies_and_strays_are_no_progress() {
        let syn = header(CLIENT, Control::Syn, None);
        let copy = Header {
            is_copy: true,
            ..syn
        };
        let elsewhere = Header {
            interface: 1,
            ..syn
        };
        let stray_ack = header(SERVER, Control::None, Some(7));
        let stray_reset = header(SERVER, Control::Reset, None);
        assert_eq!(after_a_syn(&[copy, elsewhere, stray_ack, stray_reset]), []);
    }
}
