//! The rules that differ between brokers, and between releases of RabbitMQ.

use super::table::Container;

/// The bytes that a frame has besides its payload, which are its head and its end marker.
const FRAME_OVERHEAD: usize = 8;

/// The kind of broker, as its `connection.start` describes it.
#[derive(Clone, Copy)]
pub enum Broker {
    /// That method was not captured, or names no readable release of RabbitMQ. Each rule then
    /// gives the answer that leads to no finding.
    Unknown,
    RabbitMq(Release),
    Other,
}

/// A version of RabbitMQ.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

impl Release {
    /// Reads the first two numbers of a version such as `4.1.2`.
    fn parse(version: &[u8]) -> Option<Release> {
        let mut numbers = str::from_utf8(version).ok()?.split('.');
        Some(Release {
            major: numbers.next()?.parse().ok()?,
            minor: numbers.next()?.parse().ok()?,
        })
    }
}

impl Broker {
    pub fn of(server_properties: Container<'_>) -> Broker {
        if server_properties.text("product") != Some(b"RabbitMQ") {
            return Broker::Other;
        }
        let release = server_properties.text("version").and_then(Release::parse);
        release.map_or(Broker::Unknown, Broker::RabbitMq)
    }

    /// Returns whether the consumers of a channel share a `global` prefetch. From 4.3, RabbitMQ
    /// applies it to each consumer instead.
    pub fn shares_global_prefetch(self) -> bool {
        match self {
            Broker::RabbitMq(release) => release < Release { major: 4, minor: 3 },
            Broker::Unknown => false,
            Broker::Other => true,
        }
    }

    /// Returns whether the broker may return a mandatory direct reply even though it delivers it,
    /// as RabbitMQ does up to 4.1.
    pub fn returns_delivered_replies(self) -> bool {
        match self {
            Broker::RabbitMq(release) => release <= Release { major: 4, minor: 1 },
            Broker::Unknown | Broker::Other => true,
        }
    }

    /// By how many bytes the broker lets a frame exceed `frame_max`. RabbitMQ counts only the
    /// payload.
    pub fn frame_slack(self) -> usize {
        match self {
            Broker::RabbitMq(_) | Broker::Unknown => FRAME_OVERHEAD,
            Broker::Other => 0,
        }
    }
}
