//! The rules that differ between brokers, and between releases of RabbitMQ.

use super::table::Container;

/// Who sent `connection.start`.
#[derive(Clone, Copy, Default)]
pub enum Broker {
    /// It was not captured. Each rule then takes the reading that blames nobody.
    #[default]
    Unseen,
    /// With its major and minor version.
    RabbitMq([u32; 2]),
    Other,
}

impl Broker {
    pub fn of(properties: Container<'_>) -> Broker {
        let release = || {
            let mut numbers = str::from_utf8(properties.text("version")?)
                .ok()?
                .split('.')
                .map(str::parse);
            Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
        };
        match properties.text("product") {
            Some(b"RabbitMQ") => release().map_or(Broker::Unseen, Broker::RabbitMq),
            _ => Broker::Other,
        }
    }

    /// Returns whether a `global` prefetch is shared by the channel. From 4.3, RabbitMQ applies it to each consumer.
    pub fn shares_global_prefetch(self) -> bool {
        match self {
            Broker::RabbitMq(release) => release < [4, 3],
            Broker::Unseen => false,
            Broker::Other => true,
        }
    }

    /// Returns whether it returns a mandatory direct reply even though it delivers it, as RabbitMQ does up to 4.1.
    pub fn returns_delivered_replies(self) -> bool {
        !matches!(self, Broker::RabbitMq(release) if release > [4, 1])
    }

    /// By how many bytes it lets a frame exceed `frame_max`. RabbitMQ does not count the frame's own 8.
    pub fn frame_slack(self) -> usize {
        if let Broker::Other = self { 0 } else { 8 }
    }
}
