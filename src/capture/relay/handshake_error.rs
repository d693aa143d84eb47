//! Tells from an error of rustls why a handshake has failed.

use std::io;

use rustls::pki_types::UnixTime;
use rustls::{CertificateError, Error, InvalidMessage};

use crate::model::{HandshakeProblem, Span, Time, TlsAlert};

/// Returns the TLS error that a [`Leg`](super::leg::Leg) has wrapped, if this is one.
pub fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

pub fn handshake_problem(error: &io::Error) -> HandshakeProblem {
    match tls_error(error) {
        None => HandshakeProblem::HangUp,
        Some(Error::InvalidCertificate(error)) => certificate_problem(error),
        Some(&Error::AlertReceived(alert)) => HandshakeProblem::Alert(TlsAlert(alert.into())),
        Some(Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        )) => HandshakeProblem::NotTls,
        Some(error) => HandshakeProblem::Other(error.to_string()),
    }
}

fn certificate_problem(error: &CertificateError) -> HandshakeProblem {
    let time = |time: &UnixTime| Time(0) + Span::seconds(time.as_secs() as i64);
    match error {
        // A bad signature mostly comes from another authority with the same name.
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            HandshakeProblem::Untrusted
        }
        CertificateError::ExpiredContext { not_after, .. } => {
            HandshakeProblem::ExpiredAt(time(not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            HandshakeProblem::NotValidUntil(time(not_before))
        }
        CertificateError::NotValidForNameContext {
            expected,
            presented,
        } => HandshakeProblem::WrongName {
            expected: expected.to_str().into(),
            presented: presented
                .iter()
                .map(|name| bare_name(name).into())
                .collect(),
        },
        error => HandshakeProblem::BadCertificate(describe_flaw(error)),
    }
}

/// Says what is wrong with a certificate itself, in plain words for the flaws that are common.
pub fn describe_flaw(error: &CertificateError) -> String {
    match error {
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "it is signed in a way that the relay cannot check, such as with SHA-1 or a P-521 key".into()
        }
        CertificateError::Expired => "it expires before it becomes valid".into(),
        CertificateError::BadEncoding => "it is damaged".into(),
        CertificateError::Other(other) => match other.0.downcast_ref() {
            Some(webpki::Error::UnsupportedCertVersion) => {
                "it is X.509 version 1, so issue it again as version 3, with an extension such as subjectAltName".into()
            }
            _ => other.to_string(),
        },
        error => error.to_string(),
    }
}

/// Returns a certificate's name without its kind. rustls gives each name with its kind, as in
/// `DnsName("mq")` or `IpAddress(10.0.0.1)`.
fn bare_name(name: &str) -> &str {
    name.split_once('(')
        .map_or(name, |(_, inner)| inner.trim_matches(['"', ')']))
}
