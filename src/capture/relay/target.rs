//! Parses the broker's address, as `--upstream` takes it.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::protocol::url::SCHEMES;

/// The broker to which the relay connects.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
}

/// Why the value of `--upstream` is refused. No message quotes that value, which may hold a
/// password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TargetError {
    #[error(
        "--upstream takes no user or password\n\
         The relay never logs in: the client does, through it. A password on a command line also \
         shows in the list of processes. Leave out all from :// to @."
    )]
    Credentials,
    #[error(
        "--upstream takes no virtual host or options\n\
         The client chooses those, through the relay. End the URL after the host or the port."
    )]
    Path,
    #[error(
        "--upstream has an unknown scheme\nUse HOST:PORT, or one of {}.",
        known_schemes()
    )]
    Scheme,
    #[error("--upstream needs a port from 1 to 65535, as in localhost:5672")]
    Port,
    #[error("--upstream needs a host name or an address, as in localhost:5672 or [::1]:5672")]
    Host,
}

fn known_schemes() -> String {
    let schemes: Vec<_> = SCHEMES
        .iter()
        .map(|scheme| format!("{}://", scheme.name))
        .collect();
    schemes.join(", ")
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Target, TargetError> {
        if text.contains('@') {
            return Err(TargetError::Credentials);
        }
        let (scheme, authority) = match text.split_once("://") {
            Some((name, rest)) => {
                let known = SCHEMES
                    .iter()
                    .find(|scheme| scheme.name.eq_ignore_ascii_case(name));
                (
                    Some(known.ok_or(TargetError::Scheme)?),
                    rest.trim_end_matches('/'),
                )
            }
            None => (None, text),
        };
        if authority.contains(['/', '?', '#']) {
            return Err(TargetError::Path);
        }

        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()),
            _ => (authority, scheme.and_then(|scheme| scheme.port)),
        };
        Ok(Target {
            host: parse_host(host).ok_or(TargetError::Host)?.into(),
            port: port.filter(|&port| port > 0).ok_or(TargetError::Port)?,
            uses_tls: scheme.is_some_and(|scheme| scheme.uses_tls),
        })
    }
}

/// Checks a host, and returns it without the brackets of an IPv6 address.
fn parse_host(host: &str) -> Option<&str> {
    if let Some(bracketed) = host.strip_prefix('[') {
        let address = bracketed.strip_suffix(']')?;
        return address.parse::<Ipv6Addr>().is_ok().then_some(address);
    }
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (!host.is_empty() && host.bytes().all(is_allowed)).then_some(host)
}

/// Writes the host and the port.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_host_port_and_tls() {
        for (text, address, uses_tls) in [
            ("mq:61616", "mq:61616", false),
            ("amqp://mq", "mq:5672", false),
            ("tcp://mq:61616", "mq:61616", false),
            ("ssl://mq:61617", "mq:61617", true),
            ("amqp+ssl://mq", "mq:5671", true),
            ("AMQPS://mq.example.com/", "mq.example.com:5671", true),
            ("amqps://[::1]", "[::1]:5671", true),
            ("tls://[::1]:61617", "[::1]:61617", true),
        ] {
            let target: Target = text.parse().unwrap();
            assert_eq!(
                (&target.to_string()[..], target.uses_tls),
                (address, uses_tls)
            );
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, error) in [
            ("amqps://me:se/cret@mq", TargetError::Credentials),
            ("amqps://mq/vhost", TargetError::Path),
            ("http://mq", TargetError::Scheme),
            ("mq", TargetError::Port),
            ("tls://mq", TargetError::Port),
            ("mq:0", TargetError::Port),
            ("mq:70000", TargetError::Port),
            (":5672", TargetError::Host),
            ("::1:5672", TargetError::Host),
        ] {
            assert_eq!(text.parse::<Target>(), Err(error), "{text}");
        }
    }
}
