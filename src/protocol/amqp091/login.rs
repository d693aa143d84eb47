//! Finds the user and the credential in the methods of a login.

use super::arguments::MethodCall;
use super::methods::{MethodId, args};
use crate::protocol::sasl::Login;

/// Returns the user and the credential in a method, or `None` if it holds no credential.
pub fn of<'a>(call: &MethodCall<'a>) -> Option<Login<'a>> {
    let credential = match call.method.id {
        MethodId::StartOk => return Some(of_start_ok(call.args())),
        // A challenge can be derived from the password, as SCRAM's last one is.
        MethodId::Secure => call.args::<args::Secure>().challenge,
        MethodId::SecureOk => call.args::<args::SecureOk>().response,
        MethodId::UpdateSecret => call.args::<args::UpdateSecret>().new_secret,
        _ => return None,
    };
    Some(Login {
        user: None,
        credential: credential.bytes,
    })
}

fn of_start_ok(start_ok: args::StartOk<'_>) -> Login<'_> {
    let response = start_ok.response;
    match start_ok.mechanism.bytes {
        b"AMQPLAIN" => {
            let table = response.table();
            Login {
                user: table.text("LOGIN"),
                credential: table.text("PASSWORD").unwrap_or(response.bytes),
            }
        }
        // The password follows in `connection.secure-ok`.
        b"RABBIT-CR-DEMO" => Login {
            user: Some(response.bytes),
            credential: &[],
        },
        mechanism => Login::of(mechanism, response.bytes),
    }
}
