//! What an address says about exchanges and queues. Only RabbitMQ's have such a structure.

use std::borrow::Cow;

use crate::model::Route;

pub struct Address<'a> {
    exchange: Option<Cow<'a, [u8]>>,
    key: Cow<'a, [u8]>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Broker {
    /// A bare name is a queue behind its default exchange.
    RabbitMq,
    #[default]
    Other,
}

impl<'a> Address<'a> {
    /// Two of the forms from before RabbitMQ 4 leave the routing key to the message's `subject`.
    pub fn parse(text: &'a [u8], subject: Option<&'a [u8]>, broker: Broker) -> Self {
        let Some(path) = text.strip_prefix(b"/") else {
            return Address {
                exchange: (broker == Broker::RabbitMq).then(Cow::default),
                key: text.into(),
            };
        };
        let mut parts = path.splitn(3, |&byte| byte == b'/');
        let subject = Cow::from(subject.unwrap_or_default());
        let (exchange, key): (&[u8], _) =
            match (parts.next().unwrap_or_default(), parts.next(), parts.next()) {
                (b"queues" | b"queue", Some(queue), None)
                | (b"amq", Some(b"queue"), Some(queue)) => (b"", unescape(queue)),
                (b"queue", None, _) => (b"", subject),
                (b"exchanges", Some(exchange), key) => {
                    (exchange, unescape(key.unwrap_or_default()))
                }
                (b"exchange", Some(exchange), key) => (exchange, key.map_or(subject, unescape)),
                (b"topic", Some(key), None) => (b"amq.topic", unescape(key)),
                _ => {
                    return Address {
                        exchange: None,
                        key: text.into(),
                    };
                }
            };
        Address {
            exchange: Some(unescape(exchange)),
            key,
        }
    }

    pub fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }

    /// What a link with this source reads from. The queue behind an exchange has a name of the broker's.
    pub fn queue(&self) -> Option<&[u8]> {
        self.exchange
            .as_ref()
            .is_none_or(|exchange| exchange.is_empty())
            .then_some(&self.key)
    }
}

pub fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'%') {
        return text.into();
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut plain = Vec::new();
    while let [first, rest @ ..] = text {
        let (byte, after) = match (
            first,
            rest.first().and_then(digit),
            rest.get(1).and_then(digit),
        ) {
            (b'%', Some(high), Some(low)) => ((high << 4 | low) as u8, &rest[2..]),
            _ => (*first, rest),
        };
        plain.push(byte);
        text = after;
    }
    plain.into()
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
