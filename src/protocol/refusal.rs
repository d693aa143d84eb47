//! Works out from the text of a broker's error why it refused something. The reply code is not
//! enough, because one code has many causes.

use crate::model::Trouble;

/// Phrases from the errors of RabbitMQ, ActiveMQ, Artemis and Azure, in lower case. The first entry
/// with a phrase that occurs in the text decides.
const PHRASES: &[(Trouble, &[&str])] = &[
    (
        Trouble::CredentialExpired,
        &[
            "credential expired",
            "token has expired",
            "token is expired",
            "expiredtoken",
        ],
    ),
    (
        Trouble::AckTimeout,
        &[
            "acknowledgement on channel",
            "consumer ack timed out",
            "consumer timeout",
        ],
    ),
    (
        Trouble::LockLost,
        &[
            "lock supplied is invalid",
            "lock has expired",
            "lock was lost",
        ],
    ),
    (
        Trouble::TooLarge,
        &[
            "is larger than",
            "exceeds the limit",
            "exceeds maximum message size",
            "message size",
        ],
    ),
    (Trouble::UnknownTag, &["unknown delivery tag"]),
    (Trouble::Inequivalent, &["inequivalent arg"]),
    (
        Trouble::Unavailable,
        &[
            "is down",
            "stopped by supervisor",
            "has crashed",
            "due to timeout",
        ],
    ),
    (
        Trouble::Full,
        &[
            "is full",
            "usage manager",
            "quota has been exceeded",
            "being throttled",
        ],
    ),
    (
        Trouble::LimitReached,
        &[
            "is reached",
            "has reached",
            "reached maximum",
            "limit reached",
            "too many",
        ],
    ),
    (
        Trouble::Idle,
        &["idletimerexpired", "was inactive for more than"],
    ),
    (
        Trouble::Silence,
        &[
            "idle-timeout",
            "idle timeout",
            "inactive for too",
            "missed heartbeats",
        ],
    ),
    (
        Trouble::Locked,
        &["in exclusive use", "exclusive access", "reuse consumer tag"],
    ),
    (Trouble::InUse, &[" in use", "not empty"]),
    (
        Trouble::Reserved,
        &["reserved prefix", "on the default exchange"],
    ),
    (Trouble::WrongUser, &["user_id property"]),
    (
        Trouble::Unsupported,
        &["is deprecated", "not supported", "not implemented"],
    ),
    (
        Trouble::Invalid,
        &[
            "invalid arg",
            "invalid expiration",
            "invalid property",
            "unknown exchange type",
        ],
    ),
];

/// Returns the trouble that `text` describes, or else `by_code`, which is the one that the reply
/// code stands for. If the code means an orderly close, the text is ignored.
pub fn trouble(text: &[u8], by_code: Trouble) -> Trouble {
    if by_code == Trouble::None {
        return by_code;
    }
    deciding_phrase(text).map_or(by_code, |(_, trouble)| trouble)
}

/// Returns the phrase in `text` that decides what trouble it describes, and that trouble.
pub fn deciding_phrase(text: &[u8]) -> Option<(&'static str, Trouble)> {
    let text = unquoted_lowercase(text);
    PHRASES.iter().find_map(|&(trouble, phrases)| {
        let phrase = phrases.iter().find(|phrase| text.contains(**phrase))?;
        Some((*phrase, trouble))
    })
}

/// Returns the text in lower case, without the parts in quotes. Those are names, and a queue can
/// have a name that contains one of the phrases.
fn unquoted_lowercase(text: &[u8]) -> String {
    let mut words = String::new();
    let mut open_quote = None;
    for letter in String::from_utf8_lossy(text).chars() {
        match (open_quote, letter) {
            (Some(quote), _) if letter == quote => open_quote = None,
            (Some(_), _) => {}
            // Directly behind a letter or a digit, as in "can't", the mark opens no quotation.
            (None, '\'' | '"') if !words.ends_with(char::is_alphanumeric) => {
                open_quote = Some(letter);
            }
            (None, _) => words.push(letter.to_ascii_lowercase()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_decides_and_the_names_in_it_do_not() {
        for (text, expected) in [
            (
                "message size 200 is larger than configured max size 100",
                Trouble::TooLarge,
            ),
            (
                "access to vhost '/' refused for user 'a': connection limit (1) is reached",
                Trouble::LimitReached,
            ),
            (
                "access to vhost 'v' refused for user 'a': vhost 'v' is down",
                Trouble::Unavailable,
            ),
            (
                "home node 'r@h' of durable queue 'q' in vhost '/' is down or inaccessible",
                Trouble::Unavailable,
            ),
            (
                "CONNECTION_FORCED - credential expired",
                Trouble::CredentialExpired,
            ),
            (
                "inequivalent arg 'durable' for queue 'is down' in vhost '/'",
                Trouble::Inequivalent,
            ),
            ("queue 'q' in vhost '/' in exclusive use", Trouble::Locked),
            ("queue 'q' in vhost '/' in use", Trouble::InUse),
            (
                "delivery acknowledgement on channel 1 timed out. Timeout value used: 5 ms",
                Trouble::AckTimeout,
            ),
            ("AMQ229102: Address \"orders\" is full.", Trouble::Full),
            (
                "no queue 'the site is down' in vhost '/'",
                Trouble::NotFound,
            ),
        ] {
            assert_eq!(
                trouble(text.as_bytes(), Trouble::NotFound),
                expected,
                "{text}"
            );
        }
        assert_eq!(
            trouble(b"the application is down", Trouble::None),
            Trouble::None
        );
    }
}
