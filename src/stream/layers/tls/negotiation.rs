//! Tells whether a handshake succeeds, from what its records show without keys.
//!
//! TLS 1.2 sends its handshake and the alerts that end it in the clear. TLS 1.3 encrypts all that
//! follows the two hellos, but an alert and a Finished message still show by their lengths.

use super::handshake::Handshake;
use super::record::{
    ALERT, APPLICATION_DATA, CHANGE_CIPHER_SPEC, FATAL, HANDSHAKE, Parsed, Record,
};
use crate::model::{Side, Sides, Span, Stamp, TlsAbort, TlsAlert, TlsStage};
use crate::util::budget::{Budget, Buffer};

/// The body of an encrypted TLS 1.3 alert: two bytes, the content type, and the tag.
const ENCRYPTED_ALERT_LENGTH: usize = 2 + 1 + 16;
/// The body of an encrypted TLS 1.3 Finished: its header, a SHA-256 or SHA-384 hash, the content
/// type, and the tag.
const ENCRYPTED_FINISHED_LENGTHS: [usize; 2] = [4 + 32 + 1 + 16, 4 + 48 + 1 + 16];
/// A TLS 1.3 server that refuses the client does so at once. If it closes later than this after the
/// client's part of the handshake, it has some other reason.
const PROMPT_REFUSAL: Span = Span::seconds(2);

/// The type of the handshake message that holds certificates.
const CERTIFICATE: u8 = 11;
/// A Certificate message of this length holds only the length of an empty list.
const NO_CERTIFICATES_LENGTH: usize = 3;

/// Follows the handshake of one connection until its outcome is known.
pub struct Negotiation {
    pub stage: TlsStage,
    /// This is `None` while the handshake goes on.
    pub outcome: Option<Outcome>,
    /// The start of each side's unfinished record.
    held: Sides<Buffer>,
    /// How many bytes of a handshake message go on in the client's next record.
    message_left: usize,
    /// Whether each role has switched to encrypted records, in TLS 1.2.
    has_switched: Sides<bool>,
    /// When the client sent its first encrypted record, in TLS 1.3.
    client_finished: Option<Stamp>,
    /// Whether the server has gone on after that, and so has accepted the client.
    is_accepted: bool,
    client_sent: ClientSent,
}

/// What the client's encrypted records have held so far, in TLS 1.3.
#[derive(Clone, Copy, PartialEq)]
enum ClientSent {
    Nothing,
    /// They hold a certificate, or their lengths hide where the handshake ends and data begins.
    Unclear,
    /// The latest of them has ended the handshake.
    Finished,
    Data,
}

/// How a handshake has ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// It has succeeded, or the capture cannot show that it has not.
    NoFailure,
    /// The client has left without sending data, and has not broken the handshake off with an
    /// alert. A health check does that, and so do some clients that reject a certificate.
    Unused,
    /// The client or the server has broken it off.
    Failed(Side, Stamp, TlsAbort),
}

impl Negotiation {
    pub fn new(budget: &Budget) -> Self {
        Negotiation {
            stage: TlsStage::ClientHello,
            outcome: None,
            held: Sides::from_fn(|_| budget.buffer()),
            message_left: 0,
            has_switched: Sides::default(),
            client_finished: None,
            is_accepted: false,
            client_sent: ClientSent::Nothing,
        }
    }

    /// Takes a side's next bytes. `handshake` must have read them already.
    pub fn feed(&mut self, from: Side, stamp: Stamp, bytes: &[u8], handshake: &Handshake) {
        if self.outcome.is_some() {
            return;
        }
        let empty = self.held[from].sibling();
        let mut held = std::mem::replace(&mut self.held[from], empty);
        if held.append(bytes).is_err() {
            self.stop();
        }
        while self.outcome.is_none() {
            match Record::parse(&held) {
                Parsed::Whole(record) if handshake.was_seen() => {
                    let length = record.length();
                    self.outcome = self.read(handshake.role(from), stamp, &record, handshake);
                    held.advance(length);
                }
                Parsed::Whole(_) | Parsed::NoRecord => self.stop(),
                Parsed::Incomplete => {
                    self.held[from] = held;
                    return;
                }
            }
        }
    }

    /// Stops following the handshake, because the capture lacks some of it or has ended.
    pub fn stop(&mut self) {
        self.outcome.get_or_insert(Outcome::NoFailure);
    }

    /// Takes a FIN or a reset from the client or the server.
    pub fn hang_up(&mut self, role: Side, stamp: Stamp) {
        // A hello that gets no answer at all is a matter of the port, and not of TLS.
        if self.outcome.is_none() && self.stage != TlsStage::ClientHello {
            self.outcome = Some(self.broken_off(role, stamp, TlsAbort::HangUp));
        }
    }

    /// Takes a record from the client or the server. Returns the outcome if the record decides it.
    fn read(
        &mut self,
        role: Side,
        stamp: Stamp,
        record: &Record<'_>,
        handshake: &Handshake,
    ) -> Option<Outcome> {
        match (record.content_type(), record.body) {
            (ALERT, &[FATAL, code]) => {
                let alert = TlsAbort::Alert(TlsAlert(code));
                return Some(Outcome::Failed(role, stamp, alert));
            }
            // The alert is a close_notify, or is encrypted and so may be one.
            (ALERT, _) if role == Side::Client => return Some(Outcome::Unused),
            (APPLICATION_DATA, _) if handshake.is_tls13() => {
                return self.read_encrypted(role, stamp, record);
            }
            // Some brokers greet first, so only the client's data shows that it is no health check.
            (APPLICATION_DATA, _) if role == Side::Client => return Some(Outcome::NoFailure),
            (CHANGE_CIPHER_SPEC, _) if !handshake.is_tls13() => self.has_switched[role] = true,
            (HANDSHAKE, _) if role == Side::Server && self.stage == TlsStage::ClientHello => {
                self.stage = TlsStage::ServerHello;
            }
            (HANDSHAKE, messages) if role == Side::Client && !self.has_switched[role] => {
                self.find_certificate(messages);
            }
            _ => {}
        }
        None
    }

    /// Notes whether the client's handshake messages give a certificate, or decline to.
    fn find_certificate(&mut self, mut messages: &[u8]) {
        loop {
            let skipped = self.message_left.min(messages.len());
            self.message_left -= skipped;
            let [kind, high, middle, low, ref rest @ ..] = messages[skipped..] else {
                return;
            };
            self.message_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            messages = rest;
            match (kind, self.message_left) {
                (CERTIFICATE, NO_CERTIFICATES_LENGTH) => self.stage = TlsStage::NoClientCertificate,
                (CERTIFICATE, _) => self.stage = TlsStage::ClientCertificate,
                _ => {}
            }
        }
    }

    /// Takes an encrypted record of TLS 1.3.
    fn read_encrypted(&mut self, role: Side, stamp: Stamp, record: &Record<'_>) -> Option<Outcome> {
        if record.body.len() == ENCRYPTED_ALERT_LENGTH {
            return Some(self.broken_off(role, stamp, TlsAbort::EncryptedAlert));
        }
        if role == Side::Client {
            self.stage = TlsStage::ClientFinished;
            self.client_finished.get_or_insert(stamp);
            self.client_sent = match self.client_sent {
                ClientSent::Finished | ClientSent::Data => ClientSent::Data,
                _ if ENCRYPTED_FINISHED_LENGTHS.contains(&record.body.len()) => {
                    ClientSent::Finished
                }
                _ => ClientSent::Unclear,
            };
        } else {
            self.is_accepted = self.client_finished.is_some();
        }
        (self.is_accepted && self.client_sent != ClientSent::Finished).then_some(Outcome::NoFailure)
    }

    /// Returns the outcome after a hang-up or an encrypted alert. Either may be an ordinary close,
    /// since TLS closes with an alert too.
    fn broken_off(&self, role: Side, stamp: Stamp, abort: TlsAbort) -> Outcome {
        let failed = Outcome::Failed(role, stamp, abort);
        if role == Side::Client {
            return match self.client_sent {
                ClientSent::Nothing if abort == TlsAbort::EncryptedAlert => failed,
                ClientSent::Nothing | ClientSent::Finished => Outcome::Unused,
                ClientSent::Unclear | ClientSent::Data => Outcome::NoFailure,
            };
        }
        let is_complete = self.is_accepted || self.has_switched == Sides([true; 2]);
        let is_late = self
            .client_finished
            .is_some_and(|finished| stamp.since(finished) >= PROMPT_REFUSAL);
        if is_complete || is_late {
            Outcome::NoFailure
        } else {
            failed
        }
    }
}
