//! What each kind of refusal or obstacle means, and what to do about it.

use super::wording::NO_CAUSE;
use crate::model::{Remedy, Trouble};

/// The advice for a finding that only follows from another.
pub const MEND_THE_CAUSE: &str = "Mend the fault that led to it, and this goes too.";

pub const LOGIN_ADVICE: &str = "Check the user name and the password or token, and that this user may log in from this host. The broker's log has the details.";

/// Returns the likely cause of a refusal, which may be [`NO_CAUSE`], and the advice.
pub fn explain(trouble: Trouble) -> (&'static str, &'static str) {
    match trouble {
        Trouble::NotFound => (
            "The name is misspelt, has not been created yet, has been deleted, or lives elsewhere.",
            "Correct the name, or create it before it is used.",
        ),
        Trouble::Absent => (
            "A passive declaration asks whether a name exists, and this is the broker's way to say no. The client may have expected it.",
            "If the client needs the name, create it first. If it only asks, it should do so on a channel of its own.",
        ),
        Trouble::AccessRefused => (
            "The user lacks a permission.",
            "Check the user's permissions on this virtual host and resource.",
        ),
        Trouble::CredentialExpired => (
            "The token that the client logged in with has expired.",
            "Renew the token before it expires, and give the new one to the open connection (update-secret or put-token).",
        ),
        Trouble::WrongUser => (
            "The message's user_id is not the user who logged in.",
            "Leave user_id unset, or set it to that user. A client that passes on others' messages needs the impersonator tag.",
        ),
        Trouble::Reserved => (
            "The default exchange and names that start with amq. belong to the broker.",
            "Choose another name. The default exchange needs no declaration and no bindings.",
        ),
        Trouble::Locked => (
            "Another connection or consumer holds it exclusively.",
            "Use it from the one that holds it, give each client a name of its own, or do not make it exclusive.",
        ),
        Trouble::InUse => (
            "It still has consumers, bindings or messages.",
            "Wait until it has none, or drop the if-unused or if-empty condition.",
        ),
        Trouble::Inequivalent => (
            "The name exists already, with other settings.",
            "Make the declaration agree with the broker's text above. To change an existing queue or exchange, delete it first or use a policy.",
        ),
        Trouble::Invalid => (
            "The broker does not accept this value.",
            "Correct the argument or property that the broker's text above names.",
        ),
        Trouble::Unsupported => (
            "This broker, or this type of queue, does not offer what was asked for.",
            "Stop using the feature that the broker's text above names, or enable it on the broker.",
        ),
        Trouble::TooLarge => (
            "The message is larger than the broker allows.",
            "Send smaller messages, for instance by storing the body elsewhere, or raise the broker's limit (max_message_size in RabbitMQ).",
        ),
        Trouble::UnknownTag => (
            "The delivery was settled before, needed no ack, or came on another channel.",
            "Settle each delivery exactly once, on the channel that made it.",
        ),
        Trouble::Precondition => (
            "The request contradicts what the broker already has or allows.",
            "Make the request agree with the broker's text above.",
        ),
        Trouble::AckTimeout => (
            "A delivery stayed unacknowledged for longer than the broker allows.",
            "Ack sooner, lower the prefetch, or raise the broker's consumer timeout.",
        ),
        Trouble::LockLost => (
            "The lock on the message had expired, so the broker will deliver it again.",
            "Settle within the lock's duration, renew the lock while working, or lower the prefetch: a lock also runs while its message waits.",
        ),
        Trouble::LimitReached => (
            "The broker allows no more of them.",
            "Look for a client that opens them and never closes them, or raise the limit that the broker's text above names.",
        ),
        Trouble::Full => (
            "The broker has no room or no capacity for more messages.",
            "Drain the queue or publish more slowly, or raise the limit that the broker's text above names.",
        ),
        Trouble::Unavailable => (
            "The virtual host, or the node that has the queue, is down or does not answer.",
            "Check the state of the cluster and the broker's log, and have the client try again.",
        ),
        Trouble::Withdrawn => (
            "The stream has been deleted, is still starting, or has lost its leader or a replica. The broker then ends its publishers and consumers.",
            "Check whether the stream exists, and the state of its members. The client must look it up again, and then publish or subscribe anew.",
        ),
        Trouble::Idle => (
            "It was idle: the broker closes what has carried no message for some minutes.",
            "Nothing is lost if the client opens it again when it needs it, as Azure's libraries do.",
        ),
        Trouble::Silence => (
            "Its peer sent nothing within the agreed timeout.",
            "Check the silent side for pauses, and the network between the two.",
        ),
        Trouble::Forced => (
            "An operator closed it, or the broker is shutting down.",
            "Check the broker's log, and make sure that the client reconnects.",
        ),
        Trouble::Protocol => (
            "It was sent something that the protocol does not allow at that point.",
            "Do not share a channel between threads or use it after it has closed, and update the library.",
        ),
        Trouble::None | Trouble::Other => (
            NO_CAUSE,
            "The log of the side that sent this error has the details for that moment.",
        ),
    }
}

/// Returns the advice for an encrypted connection that cannot be read.
pub fn advice_on_tls(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::LogKeys => {
            "Point the client at a relay, which needs no keys: --listen 5673 --upstream amqps://HOST. \
             Or have the client log its keys, capture from before it connects, and pass --keylog FILE. Python: set SSLKEYLOGFILE \
             (or SSLContext.keylog_filename). Node.js: --tls-keylog=FILE. Go: tls.Config.KeyLogWriter. Java: the extract-tls-secrets agent."
        }
        Remedy::CheckKeyLog => {
            "Pass the key log as the client wrote it: a line that was cut or edited gives wrong keys."
        }
        Remedy::CheckSettings => {
            "Compare the TLS settings of client and broker: versions, cipher suites, server name and client certificates. \
             The log of the alert's sender has the details."
        }
        Remedy::ChangeCipher => {
            "Have the client use TLS 1.3, or TLS 1.2 with an AES-GCM or ChaCha20 suite, and capture again with its key log."
        }
        Remedy::UseTlsPort => {
            "Have the client start with TLS (amqps://, usually port 5671), and capture again with its key log."
        }
        Remedy::CaptureAgain => {
            "Capture again with whole packets (-s 0), a larger buffer (-B) and a filter for this client alone."
        }
    }
}
