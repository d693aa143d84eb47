//! How commands are encoded: agreed from both sides' offers, or else found by trial.

use super::layout::{LATEST, WIRE_FORMAT, get};
use super::object::Object;
use super::primitives::Primitives;
use crate::model::{Fields, Side, Sides, Span, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub version: u8,
    pub tight: bool,
    pub cache: bool,
    pub stack_traces: bool,
}

/// How a trial went.
#[derive(Clone, Copy)]
pub enum Fit {
    Yes,
    No {
        /// The versions from this one up to the one tried fail alike.
        since: u8,
        /// Whether it got as far as where a stack trace can be.
        stack_traces: bool,
    },
}

impl Format {
    /// What ActiveMQ offers by default. Every other format has less of something.
    pub const FULLEST: Format = Format {
        version: LATEST,
        tight: true,
        cache: true,
        stack_traces: true,
    };
    pub const GREETING: Format = Format {
        version: 1,
        tight: false,
        cache: false,
        stack_traces: false,
    };

    /// The likeliest format that fits, among those that an offer of this one can lead to.
    pub fn find(self, mut trial: impl FnMut(Format) -> Fit) -> Option<Format> {
        let choices = |offered: bool| [true, false].into_iter().skip(usize::from(!offered));
        choices(self.tight)
            .flat_map(|tight| choices(self.cache).map(move |cache| (tight, cache)))
            .find_map(|(tight, cache)| {
                let mut version = self.version;
                while version > 0 {
                    let mut alike_since = 1;
                    for stack_traces in choices(self.stack_traces) {
                        let format = Format {
                            version,
                            tight,
                            cache,
                            stack_traces,
                        };
                        let Fit::No {
                            since,
                            stack_traces,
                        } = trial(format)
                        else {
                            return Some(format);
                        };
                        alike_since = alike_since.max(since);
                        if !stack_traces {
                            break;
                        }
                    }
                    version = alike_since - 1;
                }
                None
            })
    }
}

/// What a `WireFormatInfo` proposes, or what two of them come to.
#[derive(Clone, Copy)]
pub struct Offer {
    format: Format,
    unprefixed: bool,
    pub inactivity: Span,
    /// Nobody sends or expects keep-alives until this has passed.
    pub initial_delay: Span,
    pub frame_max: i64,
    checks_size: bool,
}

impl Offer {
    /// An option that is not there is off, but for the check of sizes, which is older than its option.
    pub fn of(info: Object<'_>) -> Offer {
        let options: &dyn Fields =
            &Primitives::map(get!(info, WIRE_FORMAT.options).bytes().unwrap_or_default());
        let is_on = |name| {
            options
                .get(name, |value| matches!(value, Value::Bool(true)))
                .unwrap_or(false)
        };
        let number = |name| {
            options
                .get(name, |value| value.as_int())
                .flatten()
                .filter(|&it| it > 0)
        };
        let version = get!(info, WIRE_FORMAT.version)
            .int()
            .filter(|it| (1..=LATEST.into()).contains(it));
        Offer {
            format: Format {
                version: version.map_or(LATEST, |version| version as u8),
                tight: is_on("TightEncodingEnabled"),
                cache: is_on("CacheEnabled"),
                stack_traces: is_on("StackTraceEnabled"),
            },
            unprefixed: is_on("SizePrefixDisabled"),
            inactivity: Span::millis(number("MaxInactivityDuration").unwrap_or(0)),
            initial_delay: Span::millis(number("MaxInactivityDurationInitalDelay").unwrap_or(0)),
            frame_max: number("MaxFrameSize").unwrap_or(i64::MAX),
            checks_size: options.get("MaxFrameSizeEnabled", |_| ()).is_none()
                || is_on("MaxFrameSizeEnabled"),
        }
    }

    fn meet(self, other: Offer) -> Offer {
        Offer {
            format: Format {
                version: self.format.version.min(other.format.version),
                tight: self.format.tight && other.format.tight,
                cache: self.format.cache && other.format.cache,
                stack_traces: self.format.stack_traces && other.format.stack_traces,
            },
            unprefixed: self.unprefixed && other.unprefixed,
            inactivity: self.inactivity.min(other.inactivity),
            initial_delay: self.initial_delay.min(other.initial_delay),
            frame_max: self.frame_max.min(other.frame_max),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub struct Negotiation {
    offers: Sides<Option<Offer>>,
    /// The agreed format, or else the one that fitted last.
    pub format: Format,
    /// The offer that bounds the format, while it is not agreed.
    pub ceiling: Option<Format>,
    /// Whether commands start with their size. With one offer to do without, the next command tells.
    pub prefixed: Option<bool>,
}

impl Negotiation {
    pub const UNSEEN: Negotiation = Negotiation {
        offers: Sides([None; 2]),
        format: Format::FULLEST,
        ceiling: Some(Format::FULLEST),
        prefixed: Some(true),
    };

    /// Returns the agreement, once both offers are in.
    pub fn offer(&mut self, from: Side, offer: Offer) -> Option<Offer> {
        self.offers[from] = Some(offer);
        let agreed = self.offers[!from].map(|other| offer.meet(other));
        let Offer {
            format, unprefixed, ..
        } = agreed.unwrap_or(offer);
        self.format = format;
        self.ceiling = agreed.is_none().then_some(format);
        self.prefixed = (agreed.is_some() || !unprefixed).then_some(!unprefixed);
        agreed
    }

    pub fn unprefixed(self) -> Self {
        Negotiation {
            prefixed: Some(false),
            ..self
        }
    }

    /// The largest frame that the other side takes from this one, where it has said that it checks.
    pub fn frame_max(&self, from: Side) -> Option<u32> {
        let receiver = self.offers[!from]
            .as_ref()
            .filter(|offer| offer.checks_size)?;
        receiver
            .frame_max
            .min(self.offers[from].as_ref()?.frame_max)
            .try_into()
            .ok()
    }

    pub fn has_offer(&self, from: Side) -> bool {
        self.offers[from].is_some()
    }
}
