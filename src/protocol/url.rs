//! The schemes with which a URL names a broker.

/// A URL's scheme, and what it says about the connection.
pub struct Scheme {
    pub name: &'static str,
    /// The port of a URL that gives none.
    pub port: Option<u16>,
    pub uses_tls: bool,
}

const AMQP_PORT: u16 = 5672;
const AMQPS_PORT: u16 = 5671;

pub const SCHEMES: &[Scheme] = &[
    Scheme {
        name: "amqp",
        port: Some(AMQP_PORT),
        uses_tls: false,
    },
    Scheme {
        name: "amqps",
        port: Some(AMQPS_PORT),
        uses_tls: true,
    },
    Scheme {
        name: "amqp+ssl",
        port: Some(AMQPS_PORT),
        uses_tls: true,
    },
    Scheme {
        name: "tcp",
        port: None,
        uses_tls: false,
    },
    Scheme {
        name: "ssl",
        port: None,
        uses_tls: true,
    },
    Scheme {
        name: "tls",
        port: None,
        uses_tls: true,
    },
];

/// Returns AMQP's plain port for its TLS port. Any other port is unchanged.
pub fn port_without_tls(port: u16) -> u16 {
    if port == AMQPS_PORT { AMQP_PORT } else { port }
}
