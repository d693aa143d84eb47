//! Works out what an `ERROR` refuses, and why.

use super::opening::LOGIN_KEY;
use super::receipts::Request;
use super::{Conversation, emit_command, hash_id};
use crate::limits::NAME;
use crate::model::{
    Effect, Outcome, Outstanding, Purpose, Reason, Secrets, Settle, Side, Source, Trouble, Turn,
};
use crate::protocol::stomp::error_quotes::{before_quoted_frame, guard_text};
use crate::protocol::stomp::frame::Frame;
use crate::protocol::stomp::header_name::HeaderName;
use crate::protocol::{Emitter, refusal};

/// The `message` of each error after which RabbitMQ closes the connection.
const FATAL: &[(&str, Trouble)] = &[
    ("not_found", Trouble::NotFound),
    ("access_refused", Trouble::AccessRefused),
    ("resource_locked", Trouble::Locked),
    ("precondition_failed", Trouble::Precondition),
    ("not_allowed", Trouble::Precondition),
    ("not_implemented", Trouble::Unsupported),
    ("connection_forced", Trouble::Forced),
    ("internal_error", Trouble::Other),
];

/// Phrases with which RabbitMQ, ActiveMQ and Artemis refuse a login and nothing else.
const LOGIN_PHRASES: &[&str] = &[
    "bad connect",
    "or password is invalid",
    "or password is incorrect",
];

/// Phrases from the errors of those brokers and of Spring. The first that occurs decides.
const PHRASES: &[(&str, Trouble)] = &[
    ("not authorized", Trouble::AccessRefused),
    ("does not have permission", Trouble::AccessRefused),
    ("access is denied", Trouble::AccessRefused),
    ("access denied", Trouble::AccessRefused),
    ("access refused", Trouble::AccessRefused),
    ("version mismatch", Trouble::Unsupported),
    ("unknown destination", Trouble::Invalid),
    ("invalid destination", Trouble::Invalid),
    ("invalid header", Trouble::Invalid),
    ("has no subscription", Trouble::UnknownTag),
    ("unexpected ack received", Trouble::UnknownTag),
    ("unexpected nack received", Trouble::UnknownTag),
    ("failed to ack because", Trouble::UnknownTag),
    ("does not exist", Trouble::NotFound),
    ("already connected", Trouble::Locked),
    ("maximum data length", Trouble::TooLarge),
    ("broker not available", Trouble::Unavailable),
    ("connection to broker closed", Trouble::Unavailable),
];

/// What an `ERROR` says, with any secret that it quotes masked.
struct BrokerError {
    /// The first line of the `message` header.
    message: Option<Vec<u8>>,
    /// The first line of the body. ActiveMQ has a stack trace behind it.
    details: Vec<u8>,
    trouble: Trouble,
    /// Whether the broker closes the connection after it.
    is_fatal: bool,
    is_about_login: bool,
}

impl BrokerError {
    fn of(frame: &Frame<'_>, secrets: Secrets) -> Self {
        let first_line = |text: &[u8]| {
            let line = text.trim_ascii().split(|&byte| byte == b'\n').next();
            let line = line.unwrap_or_default().trim_ascii();
            guard_text(&line[..line.len().min(NAME)], secrets).into_owned()
        };
        let message = frame.headers.get(HeaderName::Message);
        let message = message.map(|message| first_line(&message));
        let details = first_line(before_quoted_frame(frame.body.bytes));

        let summary = message.as_deref().unwrap_or_default();
        let all = [summary, b" ", &details].concat();
        let words = String::from_utf8_lossy(&all).to_ascii_lowercase();
        let fatal = FATAL.iter().find(|(name, _)| name.as_bytes() == summary);
        let known = fatal.or_else(|| PHRASES.iter().find(|(phrase, _)| words.contains(phrase)));
        BrokerError {
            trouble: refusal::trouble(&all, known.map_or(Trouble::Other, |&(_, trouble)| trouble)),
            is_fatal: fatal.is_some(),
            is_about_login: LOGIN_PHRASES.iter().any(|phrase| words.contains(phrase)),
            message,
            details,
        }
    }

    fn reason(&self) -> Reason<'_> {
        // Most brokers repeat the message in the details, and then it is said once.
        let details = self.details.to_ascii_lowercase();
        let is_repeated = |message: &&[u8]| {
            memchr::memmem::find(&details, &message.to_ascii_lowercase()).is_some()
        };
        let message = self
            .message
            .as_deref()
            .filter(|message| !is_repeated(message));
        let (condition, text) = match message {
            Some(message) if details.is_empty() => (None, message),
            _ => (message, &self.details[..]),
        };
        Reason {
            condition,
            text,
            trouble: self.trouble,
            ..Reason::default()
        }
    }

    /// Returns whether a broker sends such an error of its own accord, and not for a frame.
    fn is_unprompted(&self) -> bool {
        matches!(
            self.trouble,
            Trouble::Forced
                | Trouble::Silence
                | Trouble::CredentialExpired
                | Trouble::AckTimeout
                | Trouble::Unavailable
        )
    }
}

impl Conversation {
    /// Reports an `ERROR`, and what it does to the request that it refuses.
    pub(super) fn error(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        let error = BrokerError::of(frame, out.secrets());
        let reason = error.reason();
        // If the client has sent more frames after its login, it may have had a `CONNECTED` that
        // the capture lacks.
        let has_sent_more = self.frame_counts[Side::Client] > self.frames_before_last_reply;
        let answers_login = self.login.is_some() && !(has_sent_more && self.lacks_replies);
        if answers_login || error.is_about_login {
            let turn = Turn::Answers(LOGIN_KEY);
            let effects = [Effect::LoginRefused(reason)];
            emit_command(frame, Purpose::Connection, turn, &effects, out);
            return;
        }
        if headers.is(HeaderName::Message, "Server cancelled subscription")
            && let Some(id) = headers.get(HeaderName::Subscription)
        {
            let effects = [self.end_subscription(&id, Outstanding::Kept)];
            emit_command(frame, Purpose::Control, Turn::OneWay, &effects, out);
            return;
        }

        let (key, pairing) = match headers.get(HeaderName::ReceiptId) {
            Some(id) => (Some(hash_id(&id)), Source::Wire),
            None if error.is_unprompted() => (None, Source::Inferred),
            None => (self.sole_request(), Source::Inferred),
        };
        let request = key.and_then(|key| self.receipts.take(key));
        let mut effects = vec![if error.is_fatal {
            Effect::Goodbye(Some(reason))
        } else {
            Effect::ErrorReported(reason)
        }];
        match &request {
            Some(Request::Publish(tag)) => effects.push(Effect::Settled(Settle {
                reason: Some(reason),
                pairing,
                ..Settle::new(*tag..=*tag, Outcome::ConfirmNack)
            })),
            Some(Request::Subscribe(id)) => {
                effects.push(self.end_subscription(id, Outstanding::Kept))
            }
            Some(Request::Commit(transaction)) => effects.push(self.roll_back(*transaction)),
            Some(Request::Plain(_)) | None => {}
        }
        let turn = key.map_or(Turn::OneWay, Turn::Answers);
        emit_command(frame, Purpose::Connection, turn, &effects, out);
    }

    /// Returns the key of the request that an error without a `receipt-id` is taken to refuse. That
    /// is the client's only frame since the broker's last, if it has asked for a receipt.
    fn sole_request(&self) -> Option<u64> {
        let latest = self.frame_counts[Side::Client];
        let is_alone = latest == self.frames_before_last_reply + 1;
        self.receipts.key_of_latest(latest).filter(|_| is_alone)
    }
}
