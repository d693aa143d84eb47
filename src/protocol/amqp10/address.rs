//! Finds the exchange and the routing key in an address. Only RabbitMQ's addresses have them.

use std::borrow::Cow;

use crate::model::Route;
use crate::protocol::percent_encoding::percent_decode;

/// The name of the exchange that routes a message to the queue which its routing key names.
const DEFAULT_EXCHANGE: &[u8] = b"";

pub struct Address<'a> {
    /// The exchange is `None` if the address has no structure that we know.
    exchange: Option<Cow<'a, [u8]>>,
    /// The routing key, or without an exchange, the whole address.
    key: Cow<'a, [u8]>,
}

/// The kind of broker, as far as that changes what an address means.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Broker {
    /// With RabbitMQ, a bare name is a queue behind the default exchange.
    RabbitMq,
    #[default]
    Other,
}

impl<'a> Address<'a> {
    /// Parses an address. `subject` is that of the message, because two of the forms from before
    /// RabbitMQ 4 take the routing key from there.
    pub fn parse(text: &'a [u8], subject: Option<&'a [u8]>, broker: Broker) -> Self {
        let Some(path) = text.strip_prefix(b"/") else {
            return Address {
                exchange: (broker == Broker::RabbitMq).then_some(DEFAULT_EXCHANGE.into()),
                key: text.into(),
            };
        };
        let mut segments = path.splitn(3, |&byte| byte == b'/');
        let form = segments.next().unwrap_or_default();
        let subject = Cow::from(subject.unwrap_or_default());
        let (exchange, key): (&[u8], _) = match (form, segments.next(), segments.next()) {
            // These are the forms of RabbitMQ 4.
            (b"queues", Some(queue), None) => (DEFAULT_EXCHANGE, percent_decode(queue)),
            (b"exchanges", Some(exchange), key) => {
                (exchange, percent_decode(key.unwrap_or_default()))
            }
            // These are the older forms.
            (b"queue", Some(queue), None) | (b"amq", Some(b"queue"), Some(queue)) => {
                (DEFAULT_EXCHANGE, percent_decode(queue))
            }
            (b"queue", None, _) => (DEFAULT_EXCHANGE, subject),
            (b"exchange", Some(exchange), key) => (exchange, key.map_or(subject, percent_decode)),
            (b"topic", Some(key), None) => (b"amq.topic", percent_decode(key)),
            _ => {
                return Address {
                    exchange: None,
                    key: text.into(),
                };
            }
        };
        Address {
            exchange: Some(percent_decode(exchange)),
            key,
        }
    }

    /// Returns whether a message to this address takes its routing key from its subject.
    pub fn routes_by_subject(text: &[u8]) -> bool {
        let key_with = |subject| Address::parse(text, subject, Broker::Other).key;
        key_with(Some(b"subject")) != key_with(None)
    }

    pub fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }

    /// The queue that a link with this source reads from. Returns `None` if the source is an
    /// exchange, because the broker then makes up the name of the queue behind it.
    pub fn queue(&self) -> Option<&[u8]> {
        match self.exchange.as_deref() {
            None | Some(DEFAULT_EXCHANGE) => Some(&self.key),
            Some(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_its_exchange_and_key() {
        for (text, broker, exchange, key) in [
            ("/queues/a%2Fb%", Broker::Other, Some(""), "a/b%"),
            ("/queue/q", Broker::Other, Some(""), "q"),
            ("/amq/queue/q", Broker::Other, Some(""), "q"),
            ("/queue", Broker::Other, Some(""), "subject"),
            ("/exchanges/x/k", Broker::Other, Some("x"), "k"),
            ("/exchanges/x", Broker::Other, Some("x"), ""),
            ("/exchange/x/k", Broker::Other, Some("x"), "k"),
            ("/exchange/x", Broker::Other, Some("x"), "subject"),
            ("/topic/k", Broker::Other, Some("amq.topic"), "k"),
            ("/management", Broker::RabbitMq, None, "/management"),
            ("q", Broker::RabbitMq, Some(""), "q"),
            ("queue://q", Broker::Other, None, "queue://q"),
        ] {
            let address = Address::parse(text.as_bytes(), Some(b"subject"), broker);
            let expected = Route {
                exchange: exchange.map(str::as_bytes),
                key: key.as_bytes(),
            };
            assert_eq!(address.route(), expected, "{text}");
        }
    }
}
