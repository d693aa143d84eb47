//! Finds the user and the credential in what a client sends to log in.

use super::args::Call;
use super::methods::Id;
use crate::protocol::sasl::Login;

/// Returns `None` for a method that holds no credential.
pub fn of<'a>(call: &Call<'a>) -> Option<Login<'a>> {
    let [first, mechanism, response, ..] = call.args;
    Some(match (call.method.id, mechanism.bytes) {
        (Id::StartOk, b"AMQPLAIN") => {
            let table = response.table();
            Login {
                user: table.text("LOGIN"),
                credential: table.text("PASSWORD").unwrap_or(response.bytes),
            }
        }
        // The password follows in connection.secure-ok.
        (Id::StartOk, b"RABBIT-CR-DEMO") => Login {
            user: Some(response.bytes),
            credential: &[],
        },
        (Id::StartOk, mechanism) => Login::of(mechanism, response.bytes),
        (Id::SecureOk | Id::UpdateSecret, _) => Login {
            user: None,
            credential: first.bytes,
        },
        _ => return None,
    })
}
