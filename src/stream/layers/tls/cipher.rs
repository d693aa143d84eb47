//! Derives keys from logged secrets, and decrypts records with them.

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use super::hello::{TLS_1_2, TLS_1_3};
use super::keylog::Random;
use super::record::{HEADER_LENGTH, Record};
use crate::model::{Side, Sides};

/// The length of the authentication tag that ends each encrypted record.
const TAG_LENGTH: usize = 16;
/// AES-GCM in TLS 1.2 sends this much of its nonce with each record.
const EXPLICIT_NONCE: usize = 8;

/// The algorithms of a cipher suite.
#[derive(Clone, Copy)]
pub struct Suite {
    aead: &'static aead::Algorithm,
    hash: hkdf::Algorithm,
}

impl Suite {
    /// Looks up a cipher suite by its IANA code. Returns `None` for one that we cannot decrypt. The
    /// key exchange does not matter, since the log holds its result.
    pub fn find(version: u16, code: u16) -> Option<Suite> {
        // The TLS 1.2 suites in each arm differ only in their key exchange and authentication.
        let (aead, hash) = match (version, code) {
            (TLS_1_3, 0x1301)
            | (TLS_1_2, 0x9c | 0x9e | 0xa2 | 0xa8 | 0xaa | 0xc02b | 0xc02d | 0xc02f | 0xc031) => {
                (&aead::AES_128_GCM, hkdf::HKDF_SHA256)
            }
            (TLS_1_3, 0x1302)
            | (TLS_1_2, 0x9d | 0x9f | 0xa3 | 0xa9 | 0xab | 0xc02c | 0xc02e | 0xc030 | 0xc032) => {
                (&aead::AES_256_GCM, hkdf::HKDF_SHA384)
            }
            (TLS_1_3, 0x1303) | (TLS_1_2, 0xcca8..=0xccae) => {
                (&aead::CHACHA20_POLY1305, hkdf::HKDF_SHA256)
            }
            _ => return None,
        };
        Some(Suite { aead, hash })
    }
}

/// Decrypts the records of one direction.
pub struct Key {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    scheme: Scheme,
    /// The sequence number of the next record.
    pub sequence: u64,
}

/// What decrypting a record has shown.
pub struct Opened {
    pub content_type: u8,
    /// How many records were lost before it, going by its sequence number.
    pub skipped: u64,
}

/// What differs between the versions.
enum Scheme {
    /// Each record starts with this many bytes of its nonce.
    Tls12 { explicit_nonce: usize },
    /// The secret is kept to derive the next key from.
    Tls13 { suite: Suite, secret: Vec<u8> },
}

impl Key {
    /// Derives the key for what `role` sends from the master secret (RFC 5246, section 6.3).
    pub fn tls12(suite: Suite, master: &[u8], randoms: Sides<&Random>, role: Side) -> Option<Key> {
        let explicit_nonce = if suite.aead == &aead::CHACHA20_POLY1305 {
            0
        } else {
            EXPLICIT_NONCE
        };
        let key_length = suite.aead.key_len();
        let iv_length = NONCE_LEN - explicit_nonce;
        let seed = [
            &b"key expansion"[..],
            randoms[Side::Server],
            randoms[Side::Client],
        ]
        .concat();
        let key_block = prf(suite, master, &seed, 2 * (key_length + iv_length));

        // The block holds the client's key, the server's key, the client's IV and the server's IV.
        let (keys, ivs) = key_block.split_at(2 * key_length);
        let key = keys.chunks(key_length).nth(role as usize)?;
        let iv = ivs.chunks(iv_length).nth(role as usize)?;
        Key::new(suite, key, iv, Scheme::Tls12 { explicit_nonce })
    }

    /// Derives the key from a handshake or traffic secret (RFC 8446, section 7.3).
    pub fn tls13(suite: Suite, secret: &[u8]) -> Option<Key> {
        let key = expand(suite, secret, "key", suite.aead.key_len())?;
        let iv = expand(suite, secret, "iv", NONCE_LEN)?;
        Key::new(
            suite,
            &key,
            &iv,
            Scheme::Tls13 {
                suite,
                secret: secret.into(),
            },
        )
    }

    fn new(suite: Suite, key: &[u8], fixed_iv: &[u8], scheme: Scheme) -> Option<Key> {
        let mut iv = [0; NONCE_LEN];
        iv[..fixed_iv.len()].copy_from_slice(fixed_iv);
        Some(Key {
            key: LessSafeKey::new(UnboundKey::new(suite.aead, key).ok()?),
            iv,
            scheme,
            sequence: 0,
        })
    }

    /// Returns the key that follows a KeyUpdate, or `None` in TLS 1.2, which has no such thing.
    pub fn updated(&self) -> Option<Key> {
        let Scheme::Tls13 { suite, secret } = &self.scheme else {
            return None;
        };
        let next_secret = expand(*suite, secret, "traffic upd", secret.len())?;
        Key::tls13(*suite, &next_secret)
    }

    /// Returns how much longer than its content a record is, unless it is padded.
    pub fn overhead(&self) -> u64 {
        let extra = match self.scheme {
            Scheme::Tls12 { explicit_nonce } => explicit_nonce,
            // The real content type follows the content.
            Scheme::Tls13 { .. } => 1,
        };
        (HEADER_LENGTH + extra + TAG_LENGTH) as u64
    }

    /// Decrypts a record into `plain`, provided that no more than `most_skipped` records came
    /// between the last one and this.
    pub fn open(
        &mut self,
        record: &Record<'_>,
        most_skipped: u64,
        plain: &mut Vec<u8>,
    ) -> Option<Opened> {
        for skipped in 0..=most_skipped {
            let sequence = self.sequence + skipped;
            if let Some(content_type) = self.open_as(sequence, record, plain) {
                self.sequence = sequence + 1;
                return Some(Opened {
                    content_type,
                    skipped,
                });
            }
        }
        None
    }

    /// Decrypts a record into `plain` and returns its content type, if it has this sequence number.
    fn open_as(&self, sequence: u64, record: &Record<'_>, plain: &mut Vec<u8>) -> Option<u8> {
        let sequence = sequence.to_be_bytes();
        let (per_record, sealed) = match self.scheme {
            Scheme::Tls12 {
                explicit_nonce: EXPLICIT_NONCE,
            } => record.body.split_first_chunk()?,
            _ => (&sequence, record.body),
        };
        let nonce = self.nonce(per_record);
        let length = sealed.len().checked_sub(TAG_LENGTH)?;
        sealed.clone_into(plain);

        match self.scheme {
            Scheme::Tls12 { .. } => {
                let aad = tls12_additional_data(sequence, record, length);
                self.key.open_in_place(nonce, Aad::from(aad), plain).ok()?;
                plain.truncate(length);
                Some(record.content_type())
            }
            Scheme::Tls13 { .. } => {
                let aad = Aad::from(record.header);
                let padded = self.key.open_in_place(nonce, aad, plain).ok()?;
                // The content is followed by its real type, and then by any number of zeros.
                let type_at = padded.iter().rposition(|&byte| byte != 0)?;
                plain.truncate(type_at + 1);
                plain.pop()
            }
        }
    }

    /// Combines the IV with a record's sequence number or explicit nonce. An IV that is meant to be
    /// followed by an explicit nonce ends in zeros, so XOR serves for both.
    fn nonce(&self, per_record: &[u8; 8]) -> Nonce {
        let mut nonce = self.iv;
        let end = &mut nonce[NONCE_LEN - per_record.len()..];
        for (byte, other) in end.iter_mut().zip(per_record) {
            *byte ^= other;
        }
        Nonce::assume_unique_for_key(nonce)
    }
}

/// Returns what TLS 1.2 authenticates besides the content: the sequence number, the record's type
/// and version, and the content's length.
fn tls12_additional_data(sequence: [u8; 8], record: &Record<'_>, length: usize) -> [u8; 13] {
    let mut data = [0; 13];
    data[..8].copy_from_slice(&sequence);
    data[8..11].copy_from_slice(&record.header[..3]);
    data[11..].copy_from_slice(&(length as u16).to_be_bytes());
    data
}

/// TLS 1.2's pseudorandom function (RFC 5246, section 5). `seed` starts with the label. It returns
/// at least `length` bytes.
fn prf(suite: Suite, secret: &[u8], seed: &[u8], length: usize) -> Vec<u8> {
    let secret = hmac::Key::new(suite.hash.hmac_algorithm(), secret);
    let mut output = Vec::new();
    // The RFC calls this A(i).
    let mut chained = hmac::sign(&secret, seed);
    while output.len() < length {
        output.extend(hmac::sign(&secret, &[chained.as_ref(), seed].concat()).as_ref());
        chained = hmac::sign(&secret, chained.as_ref());
    }
    output
}

/// TLS 1.3's HKDF-Expand-Label (RFC 8446, section 7.1), with an empty context.
fn expand(suite: Suite, secret: &[u8], label: &str, length: usize) -> Option<Vec<u8>> {
    /// ring takes the length of the output only in this form.
    struct Length(usize);
    impl hkdf::KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }

    const PREFIX: &[u8] = b"tls13 ";
    let output_length = (length as u16).to_be_bytes();
    let label_length = [(PREFIX.len() + label.len()) as u8];
    let context_length = [0];
    let info = [
        &output_length[..],
        &label_length,
        PREFIX,
        label.as_bytes(),
        &context_length,
    ];
    let mut output = vec![0; length];
    hkdf::Prk::new_less_safe(suite.hash, secret)
        .expand(&info, Length(length))
        .ok()?
        .fill(&mut output)
        .ok()?;
    Some(output)
}
