//! The sentences of a finding, and the numbers that go into them.

use super::phrases::counted;
use crate::model::{Code, Count, Opening, Protocol, Situation, Span, View};

/// Takes the place of the likely cause in a finding that cannot name one.
pub const NO_CAUSE: &str = "";

/// From where a connection was seen, which limits what a finding may claim.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Vantage {
    #[default]
    Packets,
    /// The relay has the bytes, but none of TCP's acknowledgements and windows.
    Relay,
}

impl Vantage {
    pub fn of(opening: &Opening) -> Vantage {
        if opening.sees_tcp {
            Vantage::Packets
        } else {
            Vantage::Relay
        }
    }
}

/// What a finding says to the user.
pub struct Wording {
    pub summary: String,
    pub cause: Option<String>,
    pub advice: String,
    pub see: Option<View>,
    /// Which case of its finding this is, if a protocol can have advice for that case alone.
    pub situation: Option<Situation>,
}

impl Wording {
    /// `summary` says what happened, `cause` why it probably did, and `advice` what to change.
    /// `see` is the view that shows more.
    pub fn new(
        summary: String,
        cause: impl Into<String>,
        advice: impl Into<String>,
        see: Option<View>,
    ) -> Wording {
        let cause = cause.into();
        Wording {
            summary,
            cause: (cause != NO_CAUSE).then_some(cause),
            advice: advice.into(),
            see,
            situation: None,
        }
    }

    /// Names the situation, so that a protocol's own advice for it can replace the general advice.
    pub fn about(self, situation: impl Into<Option<Situation>>) -> Wording {
        Wording {
            situation: situation.into(),
            ..self
        }
    }

    /// Puts the protocol's own cause and advice in place of the general ones, if it has any.
    pub fn adapt_to(&mut self, protocol: &Protocol, code: Code) {
        let situation = self.situation.unwrap_or(Situation::Finding(code));
        if let Some(advice) = protocol.advice_on(situation) {
            self.advice = advice.remedy.into();
            if let Some(cause) = advice.cause {
                self.cause = Some(cause.into());
            }
        }
    }
}

/// What the occurrences of one finding add up to. A finding uses only the fields that it needs.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// How many occurrences there have been.
    pub count: u64,
    /// The total of some quantity over all occurrences, such as the bytes that were lost.
    pub sum: u64,
    /// The highest value that some quantity has reached, such as the number of open channels.
    pub peak: u64,
    /// The duration of the longest occurrence.
    pub longest: Span,
    /// Whether the latest occurrence was still going on when it was recorded.
    pub is_unfinished: bool,
}

impl Tally {
    /// Returns the count with its noun, as in "1 delivery" or "3 deliveries".
    pub fn counted(&self, singular: &str, plural: &str) -> String {
        counted(self.count, singular, plural)
    }

    /// Returns words such as " (3 times)", or an empty string for a single occurrence.
    pub fn times_if_repeated(&self) -> String {
        if self.count > 1 {
            format!(" ({} times)", Count(self.count))
        } else {
            String::new()
        }
    }

    /// Returns "up to " to go before the longest of several durations, or else an empty string.
    pub fn up_to(&self) -> &'static str {
        if self.count > 1 { "up to " } else { "" }
    }

    /// Returns words such as "for 3 s", "for at least 3 s" or "4 times, for up to 3 s".
    pub fn for_how_long(&self) -> String {
        if self.count > 1 {
            format!("{} times, for up to {}", Count(self.count), self.longest)
        } else if self.is_unfinished {
            format!("for at least {}", self.longest)
        } else {
            format!("for {}", self.longest)
        }
    }
}
