//! From logged secrets to keys, and from protected records to their content.

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use super::hello::{TLS_1_2, TLS_1_3};
use super::keylog::Random;
use super::record::{HEADER, Record};
use crate::model::{Side, Sides};

const TAG: usize = 16;
/// AES-GCM in TLS 1.2 sends this much of its nonce with each record.
const EXPLICIT_NONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct Suite {
    aead: &'static aead::Algorithm,
    hash: hkdf::Algorithm,
}

impl Suite {
    /// The key exchange does not matter, since the log holds its result.
    pub fn find(version: u16, code: u16) -> Option<Suite> {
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

/// Opens the records of one direction.
pub struct Key {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    scheme: Scheme,
    /// Of the next record.
    pub sequence: u64,
}

enum Scheme {
    Tls12 { explicit_nonce: usize },
    Tls13 { suite: Suite, secret: Vec<u8> },
}

impl Key {
    /// RFC 5246, sections 5 and 6.3.
    pub fn tls12(suite: Suite, master: &[u8], randoms: Sides<&Random>, role: Side) -> Option<Key> {
        let explicit_nonce = if suite.aead == &aead::CHACHA20_POLY1305 {
            0
        } else {
            EXPLICIT_NONCE
        };
        let (key_length, iv_length) = (suite.aead.key_len(), NONCE_LEN - explicit_nonce);
        let master = hmac::Key::new(suite.hash.hmac_algorithm(), master);
        let seed = [
            &b"key expansion"[..],
            randoms[Side::Server],
            randoms[Side::Client],
        ]
        .concat();
        let (mut block, mut link) = (Vec::new(), hmac::sign(&master, &seed));
        while block.len() < 2 * (key_length + iv_length) {
            block.extend(hmac::sign(&master, &[link.as_ref(), &seed].concat()).as_ref());
            link = hmac::sign(&master, link.as_ref());
        }
        let (keys, ivs) = block.split_at(2 * key_length);
        let (key, iv) = (
            keys.chunks(key_length).nth(role as usize)?,
            ivs.chunks(iv_length).nth(role as usize)?,
        );
        Key::new(suite, key, iv, Scheme::Tls12 { explicit_nonce })
    }

    /// RFC 8446, section 7.3.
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

    /// The key that follows a KeyUpdate.
    pub fn updated(&self) -> Option<Key> {
        let Scheme::Tls13 { suite, secret } = &self.scheme else {
            return None;
        };
        Key::tls13(
            *suite,
            &expand(*suite, secret, "traffic upd", secret.len())?,
        )
    }

    /// How much longer than its content a record is, unless it is padded.
    pub fn overhead(&self) -> u64 {
        let extra = if let Scheme::Tls12 { explicit_nonce } = self.scheme {
            explicit_nonce
        } else {
            1
        };
        (HEADER + extra + TAG) as u64
    }

    /// Leaves the record's content in `plain` and gives its type, provided that no more than
    /// `skipped` records came between the last one and this.
    pub fn open(&mut self, record: &Record<'_>, skipped: u64, plain: &mut Vec<u8>) -> Option<u8> {
        let (sequence, content_type) = (self.sequence..=self.sequence + skipped)
            .find_map(|sequence| Some((sequence, self.open_as(sequence, record, plain)?)))?;
        self.sequence = sequence + 1;
        Some(content_type)
    }

    fn open_as(&self, sequence: u64, record: &Record<'_>, plain: &mut Vec<u8>) -> Option<u8> {
        let sequence = sequence.to_be_bytes();
        let (varying, sealed) = match self.scheme {
            Scheme::Tls12 {
                explicit_nonce: EXPLICIT_NONCE,
            } => record.body.split_first_chunk()?,
            _ => (&sequence, record.body),
        };
        let mut nonce = self.iv;
        nonce[NONCE_LEN - varying.len()..]
            .iter_mut()
            .zip(varying)
            .for_each(|(byte, with)| *byte ^= with);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let length = sealed.len().checked_sub(TAG)?;
        sealed.clone_into(plain);
        if let Scheme::Tls12 { .. } = self.scheme {
            let mut aad = [0; 8 + HEADER];
            aad[..8].copy_from_slice(&sequence);
            aad[8..11].copy_from_slice(&record.header[..3]);
            aad[11..].copy_from_slice(&(length as u16).to_be_bytes());
            self.key.open_in_place(nonce, Aad::from(aad), plain).ok()?;
            plain.truncate(length);
            return Some(record.content_type());
        }
        let padded = self
            .key
            .open_in_place(nonce, Aad::from(record.header), plain)
            .ok()?;
        let type_at = padded.iter().rposition(|&byte| byte != 0)?;
        plain.truncate(type_at + 1);
        plain.pop()
    }
}

/// HKDF-Expand-Label, with no context.
fn expand(suite: Suite, secret: &[u8], label: &str, length: usize) -> Option<Vec<u8>> {
    struct Length(usize);
    impl hkdf::KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let info = [
        &[0, length as u8, 6 + label.len() as u8][..],
        b"tls13 ",
        label.as_bytes(),
        &[0],
    ];
    let mut output = vec![0; length];
    hkdf::Prk::new_less_safe(suite.hash, secret)
        .expand(&info, Length(length))
        .ok()?
        .fill(&mut output)
        .ok()?;
    Some(output)
}
