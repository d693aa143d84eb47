//! The SASL mechanisms that both AMQPs use.

/// The parts of a client's response.
pub struct Login<'a> {
    pub user: Option<&'a [u8]>,
    /// Of an unknown mechanism, all of it.
    pub credential: &'a [u8],
}

impl<'a> Login<'a> {
    pub fn of(mechanism: &[u8], response: &'a [u8]) -> Self {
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
