//! The flags of the relay. This module checks them, starts the relay, and warns of settings that
//! are risky.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

use super::shell_words::shell_word;
use super::source_error::SourceError;
use crate::capture::relay::{
    Identity, Listen, ListenTls, Relay, Settings, Target, Trust, UpstreamTls,
};
use crate::capture::{Feed, Stop};
use crate::console;
use crate::os::process::allow_open_files;

/// How many files the program may need besides the relay's connections.
const OTHER_FILES: u64 = 64;

#[derive(clap::Args)]
#[command(next_help_heading = "Relay")]
pub struct RelayArgs {
    /// Accept clients on this port, and relay them to --upstream
    ///
    /// The relay needs no root and no TLS key log. Without ADDR, it listens on 127.0.0.1 and ::1.
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = ListenParser, requires = "upstream", conflicts_with_all = ["files", "read", "interface", "capture_filter", "ports"])]
    pub listen: Option<Listen>,

    // This is parsed later, because clap would quote a URL with its password.
    /// Relay to this broker: HOST:PORT or amqp://HOST[:PORT], or for TLS amqps://HOST[:PORT] or tls://HOST:PORT
    #[arg(long, value_name = "TARGET", requires = "listen")]
    upstream: Option<String>,

    /// Trust the authorities in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE", requires = "listen")]
    upstream_ca: Option<PathBuf>,

    /// Use this name for SNI and to check the broker's certificate
    #[arg(long, value_name = "NAME", requires = "listen")]
    upstream_name: Option<String>,

    /// Show the broker this PEM client certificate
    #[arg(long, value_name = "FILE", requires = "listen")]
    upstream_cert: Option<PathBuf>,

    /// Read the key of --upstream-cert from this file
    #[arg(long, value_name = "FILE", requires = "upstream_cert")]
    upstream_key: Option<PathBuf>,

    /// Do not verify the broker's certificate
    #[arg(long, requires = "listen", conflicts_with = "upstream_ca")]
    upstream_insecure: bool,

    /// Speak TLS to the clients, with this PEM certificate
    #[arg(long, value_name = "FILE", requires = "listen")]
    listen_cert: Option<PathBuf>,

    /// Read the key of --listen-cert from this file
    #[arg(long, value_name = "FILE", requires = "listen_cert")]
    listen_key: Option<PathBuf>,

    /// Turn away clients beyond this many at once
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..), requires = "listen")]
    max_connections: u32,
}

impl RelayArgs {
    /// Returns the broker, if it was given and is valid.
    pub fn target(&self) -> Option<Target> {
        self.upstream.as_ref()?.parse().ok()
    }

    /// Returns the flags that start the same relay again. There are none if it is not in use.
    pub fn flags(&self) -> Vec<String> {
        let (Some(listen), Some(upstream), Some(_)) = (self.listen, &self.upstream, self.target())
        else {
            return Vec::new();
        };
        let listen = match listen {
            Listen::Loopback(port) => port.to_string(),
            Listen::Address(address) => address.to_string(),
        };
        let texts = [
            ("listen", Some(&listen)),
            ("upstream", Some(upstream)),
            ("upstream-name", self.upstream_name.as_ref()),
        ];
        let texts = texts.map(|(flag, text)| (flag, text.map(Path::new)));
        let files = self
            .file_flags()
            .map(|(flag, path)| (flag, path.as_deref()));
        let mut flags: Vec<_> = texts
            .into_iter()
            .chain(files)
            .filter_map(|(flag, value)| Some(format!("--{flag} {}", shell_word(value?))))
            .collect();
        flags.extend(self.upstream_insecure.then(|| "--upstream-insecure".into()));
        flags
    }

    /// Returns the certificates and keys that the flags name.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.file_flags().into_iter().flat_map(|(_, path)| path)
    }

    fn file_flags(&self) -> [(&'static str, &Option<PathBuf>); 5] {
        [
            ("upstream-ca", &self.upstream_ca),
            ("upstream-cert", &self.upstream_cert),
            ("upstream-key", &self.upstream_key),
            ("listen-cert", &self.listen_cert),
            ("listen-key", &self.listen_key),
        ]
    }

    /// Starts the relay, and says where it listens.
    pub fn start(&self, listen: Listen, stop: &Stop) -> Result<(Relay, Feed), SourceError> {
        let upstream: Target = self.upstream.as_deref().unwrap_or_default().parse()?;
        let listen_identity = identity(self.listen_cert.as_deref(), self.listen_key.as_deref());
        let settings = Settings {
            listen,
            listen_tls: listen_identity.map(ListenTls::new).transpose()?,
            upstream_tls: self.upstream_tls(&upstream)?,
            upstream: upstream.clone(),
            max_clients: self.max_connections as usize,
        };
        allow_open_files(2 * u64::from(self.max_connections) + OTHER_FILES);
        let (relay, feed) = Relay::start(settings, stop.clone())?;

        let manner = |uses_tls| if uses_tls { "with TLS" } else { "in the clear" };
        console::say(format_args!(
            "listening on {} {}, and relaying to {upstream} {}",
            relay.address,
            manner(listen_identity.is_some()),
            manner(upstream.uses_tls)
        ));
        self.warn_of_risks(relay.address);
        Ok((relay, feed))
    }

    /// Returns the settings for TLS towards the broker, or `None` if that connection is in the
    /// clear.
    fn upstream_tls(&self, upstream: &Target) -> Result<Option<UpstreamTls>, SourceError> {
        let trust = match &self.upstream_ca {
            Some(path) => Trust::File(path),
            None if self.upstream_insecure => Trust::Anyone,
            None => Trust::System,
        };
        let identity = identity(self.upstream_cert.as_deref(), self.upstream_key.as_deref());
        if upstream.uses_tls {
            let name = self.upstream_name.as_ref().unwrap_or(&upstream.host);
            return Ok(Some(UpstreamTls::new(name, trust, identity)?));
        }
        // The user expects TLS, so the client's password must not go out in the clear.
        if !matches!(trust, Trust::System) || identity.is_some() || self.upstream_name.is_some() {
            return Err(SourceError::TlsFlagsWithoutTls(upstream.clone()));
        }
        Ok(None)
    }

    fn warn_of_risks(&self, address: SocketAddr) {
        if self.upstream_insecure {
            console::warn(
                "the broker's certificate is not verified, so anyone on the path can pose as the broker",
            );
        }
        if address.ip().to_canonical().is_loopback() {
            return;
        }
        if self.listen_cert.is_none() {
            console::warn(format_args!(
                "{address} is beyond loopback and in the clear: whoever can reach it reaches the broker, \
                 and passwords and messages come to it unencrypted"
            ));
        }
        if self.upstream_cert.is_some() {
            console::warn(format_args!(
                "whoever connects to {address} is lent the identity of the client certificate in --upstream-cert"
            ));
        }
    }
}

/// Pairs a certificate with its key. If no file is named for the key, it is read from the
/// certificate's file.
fn identity<'a>(certificate: Option<&'a Path>, key: Option<&'a Path>) -> Option<Identity<'a>> {
    Some(Identity {
        certificate: certificate?,
        key: key.or(certificate)?,
    })
}

/// Its error does not quote the value, as clap's would. That may be a URL with a password.
#[derive(Clone)]
struct ListenParser;

impl TypedValueParser for ListenParser {
    type Value = Listen;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Listen, clap::Error> {
        const EXPECTED: &str = "--listen takes a port, or an IP address and a port, such as 5673, \
            0.0.0.0:5673 or [::1]:5673\nThe broker's address goes in --upstream.\n";
        let text = value.to_string_lossy();
        match text
            .strip_prefix("localhost:")
            .unwrap_or(&text)
            .parse::<u16>()
        {
            Ok(port) => Ok(Listen::Loopback(port)),
            Err(_) => text.parse().map(Listen::Address).map_err(|_| {
                clap::Error::raw(ErrorKind::ValueValidation, EXPECTED).with_cmd(command)
            }),
        }
    }
}
