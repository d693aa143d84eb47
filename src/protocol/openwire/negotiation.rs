//! Follows how the two sides agree on a format and on their limits. Each side makes an offer in its
//! `WireFormatInfo`, and both then use the lesser of each value.

use super::format::Format;
use super::layout::get;
use super::object::Object;
use super::primitives::Primitives;
use super::table::{LATEST, WIRE_FORMAT};
use crate::model::{Fields, Side, Sides, Span, Value};

/// What a `WireFormatInfo` proposes, or what two of them agree on.
#[derive(Clone, Copy)]
pub struct Offer {
    format: Format,
    size_prefix_disabled: bool,
    /// How long a side may be silent before its peer gives it up. Zero means for ever.
    pub max_inactivity: Span,
    /// Nobody sends or expects keep-alives until this time has passed.
    pub initial_delay: Span,
    /// The largest size that a frame may state.
    pub frame_max: i64,
    /// Whether the side that made the offer holds its peer to `frame_max`.
    enforces_frame_max: bool,
}

impl Offer {
    /// Reads the offer in a `WireFormatInfo`.
    pub fn of(info: Object<'_>) -> Offer {
        let option_bytes = get!(info, WIRE_FORMAT.options).bytes().unwrap_or_default();
        let options: &dyn Fields = &Primitives::map(option_bytes);
        let flag = |name| options.get(name, |value| matches!(value, Value::Bool(true)));
        let is_on = |name| flag(name).unwrap_or(false);
        let positive = |name| {
            let number = options.get(name, |value| value.as_int()).flatten();
            number.filter(|&number| number > 0)
        };
        let version = get!(info, WIRE_FORMAT.version)
            .int()
            .filter(|version| (1..=LATEST.into()).contains(version));

        Offer {
            format: Format {
                version: version.map_or(LATEST, |version| version as u8),
                tight: is_on("TightEncodingEnabled"),
                cache: is_on("CacheEnabled"),
                stack_traces: is_on("StackTraceEnabled"),
            },
            size_prefix_disabled: is_on("SizePrefixDisabled"),
            max_inactivity: Span::millis(positive("MaxInactivityDuration").unwrap_or(0)),
            // "Inital" is ActiveMQ's own spelling.
            initial_delay: Span::millis(positive("MaxInactivityDurationInitalDelay").unwrap_or(0)),
            frame_max: positive("MaxFrameSize").unwrap_or(i64::MAX),
            // This check is older than its option, so it is on unless the offer turns it off.
            enforces_frame_max: flag("MaxFrameSizeEnabled").unwrap_or(true),
        }
    }

    fn agree_with(self, other: Offer) -> Offer {
        Offer {
            format: Format {
                version: self.format.version.min(other.format.version),
                tight: self.format.tight && other.format.tight,
                cache: self.format.cache && other.format.cache,
                stack_traces: self.format.stack_traces && other.format.stack_traces,
            },
            size_prefix_disabled: self.size_prefix_disabled && other.size_prefix_disabled,
            max_inactivity: self.max_inactivity.min(other.max_inactivity),
            initial_delay: self.initial_delay.min(other.initial_delay),
            frame_max: self.frame_max.min(other.frame_max),
            ..self
        }
    }
}

/// Whether commands start with their size.
#[derive(Clone, Copy, PartialEq)]
pub enum SizePrefix {
    Present,
    Absent,
    /// One side has offered to do without, and the other's offer has not been seen. The next
    /// command will show which it is.
    Undecided,
}

/// What is known so far of how a connection's commands are encoded.
#[derive(Clone, Copy)]
pub struct Negotiation {
    offers: Sides<Option<Offer>>,
    /// The agreed format, or else our best guess: the one in which a command was last read.
    pub format: Format,
    /// The fullest format that can have been agreed. It is `None` once both offers have been seen,
    /// because `format` is then certain.
    pub upper_bound: Option<Format>,
    pub size_prefix: SizePrefix,
}

impl Negotiation {
    /// What we assume of a connection before either offer has been seen.
    pub const UNSEEN: Negotiation = Negotiation {
        offers: Sides([None; 2]),
        format: Format::FULLEST,
        upper_bound: Some(Format::FULLEST),
        size_prefix: SizePrefix::Present,
    };

    /// Records a side's offer. Returns the agreement if the other side's offer is known too.
    pub fn add_offer(&mut self, from: Side, offer: Offer) -> Option<Offer> {
        self.offers[from] = Some(offer);
        let agreement = self.offers[!from].map(|other| offer.agree_with(other));
        let best_known = agreement.unwrap_or(offer);

        self.format = best_known.format;
        self.upper_bound = agreement.is_none().then_some(offer.format);
        self.size_prefix = if !best_known.size_prefix_disabled {
            SizePrefix::Present
        } else if agreement.is_some() {
            SizePrefix::Absent
        } else {
            SizePrefix::Undecided
        };
        agreement
    }

    /// Returns a copy which assumes that commands have no size, for a search to try that out.
    pub fn without_size_prefix(self) -> Self {
        Negotiation {
            size_prefix: SizePrefix::Absent,
            ..self
        }
    }

    pub fn has_offer(&self, from: Side) -> bool {
        self.offers[from].is_some()
    }

    /// Returns the largest size of a frame that the other side accepts from this one. Returns
    /// `None` if an offer was not seen, or if that side enforces no limit.
    pub fn frame_max(&self, from: Side) -> Option<u32> {
        let sender = self.offers[from].as_ref()?;
        let receiver = self.offers[!from].as_ref()?;
        if !receiver.enforces_frame_max {
            return None;
        }
        sender.frame_max.min(receiver.frame_max).try_into().ok()
    }
}
