//! Tells by its name whether a header, property or argument holds a credential, and masks it.

use super::{Field, Fields, Secrets, Value, Visitor};

/// A name means a credential if its letters end in one of these.
const ENDINGS: &[&str] = &[
    "accesskey",
    "accesstokens",
    "accountkey",
    "amzsignature",
    "apikey",
    "apikeys",
    "appkey",
    "assertion",
    "auth",
    "authentication",
    "authkey",
    "authorisation",
    "authorization",
    "bearer",
    "connectionstring",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "dbpass",
    "encryptionkey",
    "functionskey",
    "jsessionid",
    "jwt",
    "masterkey",
    "oidcdata",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "passwords",
    "privatekey",
    "pwd",
    "saskey",
    "secret",
    "secretkey",
    "secrets",
    "sharedaccesssignature",
    "signingkey",
    "subscriptionkey",
    "token",
    "userpass",
];

/// These mean a credential only as the whole name, unlike `bypass` or `max_tokens`.
const WHOLE_NAMES: &[&[u8]] = &[b"pass", b"tokens"];

/// These words can follow an ending without changing its meaning, as in `auth_header` or
/// `token_b64`.
const QUALIFIERS: &[&str] = &[
    "b", "base", "encoded", "hash", "header", "str", "string", "value",
];

/// These tokens name a lock, a position or a request, and grant no access.
const HARMLESS: &[&str] = &[
    "continuationtoken",
    "correlationtoken",
    "fencingtoken",
    "idempotencytoken",
    "locktoken",
    "pagetoken",
    "resumetoken",
];

/// Returns whether a field with this name holds a credential. Case, digits and punctuation are
/// ignored, so `X-Api-Key`, `apiKey` and `api_key2` are all one name.
pub fn names_credential(name: &[u8]) -> bool {
    // Only the end of a name matters, and no ending with its qualifier is longer than this.
    const LONGEST: usize = 32;
    let mut buffer = [0; LONGEST];
    let mut start = LONGEST;
    for letter in name
        .iter()
        .rev()
        .filter(|byte| byte.is_ascii_alphabetic())
        .take(LONGEST)
    {
        start -= 1;
        buffer[start] = letter.to_ascii_lowercase();
    }
    let letters = &buffer[start..];
    (WHOLE_NAMES.contains(&letters) || ends_in(ENDINGS, letters)) && !ends_in(HARMLESS, letters)
}

/// Returns whether a name ends in one of the words, with or without a qualifier after it.
fn ends_in(words: &[&str], name: &[u8]) -> bool {
    let has_word = |name| {
        words
            .iter()
            .any(|word| without_ending(name, word).is_some())
    };
    let mut unqualified = QUALIFIERS.iter().filter_map(|it| without_ending(name, it));
    has_word(name) || unqualified.any(has_word)
}

fn without_ending<'a>(name: &'a [u8], ending: &str) -> Option<&'a [u8]> {
    // The last letter rules out most endings, at less cost than a call to compare them.
    let may_match = name.last() == ending.as_bytes().last();
    may_match.then(|| name.strip_suffix(ending.as_bytes()))?
}

/// A table in which every credential is masked, however deep it lies. Flags and nulls hide nothing,
/// and stay.
pub struct Guarded<'a>(pub &'a dyn Fields, pub Secrets);

impl Fields for Guarded<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        match self.1 {
            Secrets::Masked => self.0.walk(&mut Guard(visitor)),
            Secrets::Shown => self.0.walk(visitor),
        }
    }
}

struct Guard<'a>(&'a mut dyn Visitor);

impl Visitor for Guard<'_> {
    fn field(&mut self, field: Field<'_>) {
        let nested;
        let value = match field.value {
            Value::Null | Value::Bool(_) => field.value,
            _ if names_credential(field.name) => Value::Text(Secrets::MASK),
            Value::Map(fields) => {
                nested = Guarded(fields, Secrets::Masked);
                Value::Map(&nested)
            }
            Value::List(items) => {
                nested = Guarded(items, Secrets::Masked);
                Value::List(&nested)
            }
            _ => field.value,
        };
        self.0.field(Field { value, ..field });
    }

    fn wants(&self, name: &str) -> bool {
        self.0.wants(name)
    }
}

#[cfg(test)]
mod tests {
    use super::names_credential;

    #[test]
    fn credentials_are_known_in_every_spelling() {
        let names = "Authorization proxy-authorization HTTP_AUTHORIZATION X-Api-Key apiKey api_key2 security_token \
            X-Amz-Security-Token refreshToken Set-Cookie password db.passwd client_secret aws_secret_access_key \
            auth_header x-jwt-assertion Ocp-Apim-Subscription-Key password_hash ConnectionString \
            pass passwords api_keys access_token_b64";
        for name in names.split_whitespace() {
            assert!(names_credential(name.as_bytes()), "{name}");
        }
    }

    #[test]
    fn look_alikes_are_not_credentials() {
        let names = "author authority token_type token_count x-opt-lock-token next_page_token routing-keys \
            x-opt-partition-key idempotency-key authentication_failure_close session_id secretary bypass max_tokens \
            value header 键";
        for name in names.split_whitespace() {
            assert!(!names_credential(name.as_bytes()), "{name}");
        }
    }
}
