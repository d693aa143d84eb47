//! Decides whether the broker's certificate is accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::crypto::provider;

/// Checks a certificate as rustls does, but also accepts a self-signed one that the user has named.
#[derive(Debug)]
pub struct Verifier {
    /// rustls's own checks. It is `None` if the user has turned them off.
    standard: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates that the user has named as authorities.
    named: Vec<CertificateDer<'static>>,
}

impl Verifier {
    /// Returns `None` if there are no roots.
    pub fn new(roots: RootCertStore, named: Vec<CertificateDer<'static>>) -> Option<Verifier> {
        let standard = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider())
            .build()
            .ok()?;
        Some(Verifier {
            standard: Some(standard),
            named,
        })
    }

    pub fn accepting_all() -> Verifier {
        Verifier {
            standard: None,
            named: Vec::new(),
        }
    }
}

/// Returns whether a certificate was refused for being an authority's. That is checked after its
/// dates, so those are good.
fn is_refused_as_authority(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(standard) = &self.standard else {
            return Ok(ServerCertVerified::assertion());
        };
        match standard.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority's, and rustls
            // lets no server have one. As OpenSSL does, we accept it if the user has named it.
            Err(error) if is_refused_as_authority(&error) => {
                if !self.named.contains(certificate) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.standard {
            Some(standard) => standard.verify_tls12_signature(message, certificate, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match &self.standard {
            Some(standard) => standard.verify_tls13_signature(message, certificate, signature),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
