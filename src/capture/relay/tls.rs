//! Reads certificates and keys, and sets up TLS towards the broker and towards the clients.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{
    ClientConfig, ClientConnection, Connection, InconsistentKeys, RootCertStore, ServerConfig,
    ServerConnection,
};

use super::crypto::provider;
use super::handshake_error::describe_flaw;
use super::verifier::Verifier;
use crate::limits::MIB;
use crate::model::UpstreamCredentials;
use crate::util::read::read_up_to;

/// No more is read of a PEM file. A bundle of all public authorities is a twentieth of this.
const MAX_PEM_SIZE: usize = 4 * MIB;

/// Who vouches for the broker's certificate.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    System,
    /// The certificates in this PEM file, and no others.
    File(&'a Path),
    /// The certificate is not checked.
    Anyone,
}

/// The PEM files with a chain of certificates and its private key.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub certificate: &'a Path,
    pub key: &'a Path,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0:?} is too large to be a certificate or a key")]
    TooLarge(PathBuf),
    #[error(
        "{0:?} is PEM, but damaged\nCheck that it was copied whole, with each BEGIN and END on a line of its own."
    )]
    Damaged(PathBuf),
    #[error(
        "cannot use the key in {0:?}\nIt must be RSA of 2,048 to 4,096 bits, ECDSA on P-256 or P-384, or Ed25519. P-521 is not supported."
    )]
    UnsupportedKey(PathBuf),
    #[error(
        "{0:?} holds no certificate in PEM form\nConvert DER with openssl x509 -inform der, and PKCS#12 with openssl pkcs12 -nokeys."
    )]
    NoCertificate(PathBuf),
    #[error(
        "{0:?} holds no private key in PEM form without a passphrase\nRemove a passphrase with openssl pkey, and convert PKCS#12 with openssl pkcs12 -nocerts -nodes."
    )]
    NoKey(PathBuf),
    #[error("the key in {key:?} is not that of the first certificate in {certificate:?}")]
    WrongKey { certificate: PathBuf, key: PathBuf },
    #[error("cannot use the certificate in {0:?}: {1}")]
    Unusable(PathBuf, String),
    #[error(
        "this system has no root certificates\nInstall them (the package ca-certificates), or name the broker's authority with --upstream-ca."
    )]
    NoSystemRoots,
    #[error("{0:?} cannot be the name in a certificate\nGive that name with --upstream-name.")]
    Name(String),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

/// The settings for TLS towards the broker.
pub struct UpstreamTls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    pub(super) credentials: UpstreamCredentials,
}

impl UpstreamTls {
    /// Reads the certificates. `name` is sent as SNI, and the broker's certificate must be for it.
    pub fn new(
        name: &str,
        trust: Trust<'_>,
        identity: Option<Identity<'_>>,
    ) -> Result<Self, TlsError> {
        let name =
            ServerName::try_from(name.to_owned()).map_err(|_| TlsError::Name(name.into()))?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier(trust)?));
        let config = match identity {
            Some(identity) => {
                identity.load(|chain, key| builder.with_client_auth_cert(chain, key))?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(UpstreamTls {
            config: Arc::new(config),
            name,
            credentials: UpstreamCredentials {
                has_authority: matches!(trust, Trust::File(_)),
                has_certificate: identity.is_some(),
            },
        })
    }

    pub(super) fn connect(&self) -> Result<Connection, rustls::Error> {
        ClientConnection::new(Arc::clone(&self.config), self.name.clone()).map(Connection::from)
    }
}

/// The settings for TLS towards the clients.
pub struct ListenTls(Arc<ServerConfig>);

impl ListenTls {
    pub fn new(identity: Identity<'_>) -> Result<Self, TlsError> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let config = identity.load(|chain, key| builder.with_single_cert(chain, key))?;
        Ok(ListenTls(Arc::new(config)))
    }

    pub(super) fn accept(&self) -> Result<Connection, rustls::Error> {
        ServerConnection::new(Arc::clone(&self.0)).map(Connection::from)
    }
}

impl Identity<'_> {
    /// Reads both files, and has `configure` put them to use.
    fn load<T>(
        self,
        configure: impl FnOnce(
            Vec<CertificateDer<'static>>,
            PrivateKeyDer<'static>,
        ) -> Result<T, rustls::Error>,
    ) -> Result<T, TlsError> {
        let chain = read_certificates(self.certificate)?;
        let key = read_pem::<PrivateKeyDer>(self.key)?
            .into_iter()
            .next()
            .ok_or_else(|| TlsError::NoKey(self.key.into()))?;
        if provider()
            .key_provider
            .load_private_key(key.clone_key())
            .is_err()
        {
            return Err(TlsError::UnsupportedKey(self.key.into()));
        }
        configure(chain, key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => TlsError::WrongKey {
                certificate: self.certificate.into(),
                key: self.key.into(),
            },
            rustls::Error::InvalidCertificate(flaw) => {
                TlsError::Unusable(self.certificate.into(), describe_flaw(&flaw))
            }
            error => TlsError::Unusable(self.certificate.into(), error.to_string()),
        })
    }
}

fn verifier(trust: Trust<'_>) -> Result<Verifier, TlsError> {
    let mut roots = RootCertStore::empty();
    match trust {
        Trust::Anyone => Ok(Verifier::accepting_all()),
        Trust::System => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Verifier::new(roots, Vec::new()).ok_or(TlsError::NoSystemRoots)
        }
        Trust::File(path) => {
            let certificates = read_certificates(path)?;
            roots.add_parsable_certificates(certificates.iter().cloned());
            Verifier::new(roots, certificates).ok_or_else(|| TlsError::NoCertificate(path.into()))
        }
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let certificates = read_pem(path)?;
    if certificates.is_empty() {
        return Err(TlsError::NoCertificate(path.into()));
    }
    Ok(certificates)
}

/// Returns all that a PEM file holds of one kind. Indentation, as from a YAML file, is ignored.
fn read_pem<T: PemObject>(path: &Path) -> Result<Vec<T>, TlsError> {
    let bytes = File::open(path)
        .and_then(|file| read_up_to(file, MAX_PEM_SIZE))
        .map_err(|cause| TlsError::Read(path.into(), cause))?
        .ok_or_else(|| TlsError::TooLarge(path.into()))?;
    // If the text starts with a byte order mark, this decodes UTF-16 too.
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    // Files that were joined into a bundle can each have had a byte order mark.
    let lines: Vec<_> = text
        .split(['\n', '\r', '\u{feff}'])
        .map(str::trim)
        .collect();
    T::pem_slice_iter(lines.join("\n").as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| {
            // The older form of a key with a passphrase has this header, which the parser rejects.
            if text.contains("Proc-Type: 4,ENCRYPTED") {
                TlsError::NoKey(path.into())
            } else {
                TlsError::Damaged(path.into())
            }
        })
}
