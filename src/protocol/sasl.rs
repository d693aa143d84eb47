//! Finds the user and the credential in a SASL response, for both AMQP 0-9-1 and AMQP 1.0.

/// The parts of a client's response.
pub struct Login<'a> {
    pub user: Option<&'a [u8]>,
    /// The password. For a mechanism that we do not know, this is the whole response.
    pub credential: &'a [u8],
}

impl<'a> Login<'a> {
    /// Takes apart a response that the client sent for this mechanism.
    pub fn of(mechanism: &[u8], response: &'a [u8]) -> Self {
        // PLAIN sends an authorization identity, the user and the password, with NULs between.
        let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
        match (mechanism, parts.next(), parts.next()) {
            (b"PLAIN", user, Some(password)) => Login {
                user: user.filter(|user| !user.is_empty()),
                credential: password,
            },
            _ => Login {
                user: None,
                credential: response,
            },
        }
    }
}
