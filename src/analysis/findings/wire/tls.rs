//! Findings about TLS that fails, or that cannot be decrypted.

use crate::analysis::findings::advice::advice_on_tls;
use crate::analysis::findings::log::FindingLog;
use crate::analysis::findings::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::At;
use crate::model::{Code, Remedy, Side, TlsAbort, TlsAlert, TlsFailure, TlsStage, View};

const GIVE_A_CERTIFICATE: &str = "Give the client a certificate and key from a CA that the broker trusts, or stop requiring one (ssl_options.fail_if_no_peer_cert in RabbitMQ).";
const CHECK_CLIENT_CERTIFICATE: &str = "Check the client's certificate: its dates, its usage, that its whole chain is sent, and that the broker trusts its CA. The broker's log has the details.";
const CHECK_BROKER_CERTIFICATE: &str = "Check the broker's certificate: its dates, that it names the host that the client connects to, that its whole chain is sent, and that the client trusts its CA.";

/// Returns words such as ` to "mq.example.com"`, or an empty string if the client named no server.
fn to_server(server_name: Option<&str>) -> String {
    server_name
        .map(|name| format!(" to \"{name}\""))
        .unwrap_or_default()
}

/// Fires `encrypted` when a connection uses TLS that cannot be decrypted.
pub fn encrypted(
    log: &mut FindingLog,
    at: At,
    version: &'static str,
    server_name: Option<String>,
    obstacle: String,
    remedy: Remedy,
) {
    let to_server = to_server(server_name.as_deref());
    let wording = move |_: &Tally| {
        Wording::new(
            format!(
                "The connection{to_server} is encrypted with {version}. It cannot be read because {obstacle}."
            ),
            NO_CAUSE,
            advice_on_tls(remedy),
            Some(View::Heartbeats),
        )
    };
    log.find_or_open(Code::Encrypted, (), at, || wording)
        .count_one()
        .add_evidence(at.stamp, "encrypted from here on");
}

/// Fires `tls-handshake-failed` when a side breaks off a TLS handshake.
pub fn handshake_failed(log: &mut FindingLog, at: At, failure: &TlsFailure) {
    let by = at.from.unwrap_or(Side::Server);
    let how = match failure.abort {
        TlsAbort::Alert(alert) => alert.to_string(),
        TlsAbort::EncryptedAlert => "an encrypted record of the size of an alert".into(),
        TlsAbort::HangUp => "a TCP close".into(),
    };
    let when = match failure.stage {
        TlsStage::ClientHello => "in answer to the client's hello",
        TlsStage::ServerHello => "after the broker's hello",
        TlsStage::NoClientCertificate => "after the client had sent no certificate when asked",
        TlsStage::ClientCertificate => "after the client had sent its certificate",
        TlsStage::ClientFinished => "right after the client's part of it",
    };
    let summary = format!(
        "The {} ended the {} handshake{} with {how}, {when}.",
        by.noun(),
        failure.version,
        to_server(failure.server_name.as_deref())
    );
    let alert = match failure.abort {
        TlsAbort::Alert(alert) => Some(alert),
        TlsAbort::EncryptedAlert | TlsAbort::HangUp => None,
    };
    let (cause, advice) = alert
        .and_then(|alert| explain_alert(by, alert, failure.stage))
        .unwrap_or_else(|| explain_stage(by, failure));
    let wording = move |_: &Tally| Wording::new(summary.clone(), cause, advice, None);
    log.find_or_open(Code::TlsHandshakeFailed, (), at, || wording)
        .add_evidence(at.stamp, format_args!("{how} from the {}", by.noun()));
}

/// Returns the cause and the advice, if the alert itself says what is wrong.
fn explain_alert(
    by: Side,
    alert: TlsAlert,
    stage: TlsStage,
) -> Option<(&'static str, &'static str)> {
    Some(match (alert.name()?, by) {
        // Some brokers say bad_certificate when they were given none.
        (_, Side::Server) if stage == TlsStage::NoClientCertificate => return None,
        ("certificate_required", _) => (
            "The broker requires a client certificate, and the client sent none.",
            GIVE_A_CERTIFICATE,
        ),
        ("protocol_version", _) => (
            "The two have no TLS version in common.",
            "Enable TLS 1.2 or 1.3 on both sides. An old runtime may need an update for that.",
        ),
        ("unknown_ca", Side::Client) => (
            "The client does not trust the CA of the broker's certificate.",
            "Add that CA to the client's trust store, and have the broker send its intermediate certificates.",
        ),
        ("unknown_ca", Side::Server) => (
            "The broker does not trust the CA of the client's certificate.",
            "Add that CA to the broker's trust store, and have the client send its intermediate certificates.",
        ),
        ("certificate_expired", Side::Client) => (
            "By the client's clock, the broker's certificate has expired or is not valid yet.",
            "Renew the broker's certificate, or correct the client's clock.",
        ),
        ("certificate_expired", Side::Server) => (
            "By the broker's clock, the client's certificate has expired or is not valid yet.",
            "Renew the client's certificate, or correct the broker's clock.",
        ),
        (name, Side::Client) if name.contains("certificate") => (
            "The client does not accept the broker's certificate.",
            CHECK_BROKER_CERTIFICATE,
        ),
        (name, Side::Server) if name.contains("certificate") => (
            "The broker does not accept the client's certificate, or misses one.",
            CHECK_CLIENT_CERTIFICATE,
        ),
        ("unrecognized_name", _) => (
            "The broker has no certificate for the host name that the client asks for.",
            "Connect by a name that the broker serves, or set the client's server name (SNI) to one.",
        ),
        ("no_application_protocol", _) => (
            "The broker offers none of the application protocols (ALPN) that the client asks for.",
            "Check the port, and the ALPN settings on both sides.",
        ),
        _ => return None,
    })
}

/// Returns the cause and the advice that follow from how far the handshake has come.
fn explain_stage(by: Side, failure: &TlsFailure) -> (&'static str, &'static str) {
    match (by, failure.stage) {
        (Side::Server, TlsStage::ClientHello) => (
            "The broker accepts nothing that the client offers: no cipher suite, version or signature algorithm fits, or the broker has no usable certificate.",
            advice_on_tls(Remedy::CheckSettings),
        ),
        (Side::Server, TlsStage::NoClientCertificate) => (
            "The broker requires a client certificate. The client has none, or none from a CA that the broker named.",
            GIVE_A_CERTIFICATE,
        ),
        (Side::Server, TlsStage::ClientCertificate) => (
            "The broker probably does not accept the client's certificate.",
            CHECK_CLIENT_CERTIFICATE,
        ),
        (Side::Server, TlsStage::ClientFinished) => (
            "At this point a broker refuses a client certificate that is missing or not trusted. A proxy with no broker behind it can look the same.",
            "Check whether the broker requires a client certificate, and trusts the client's. Its log has the reason, and --keylog FILE shows any alert.",
        ),
        (Side::Client, TlsStage::ServerHello) => (
            "At this point a client checks the broker's certificate and its choice of cipher, so it probably rejected one of them.",
            CHECK_BROKER_CERTIFICATE,
        ),
        _ => (NO_CAUSE, advice_on_tls(Remedy::CheckSettings)),
    }
}
