//! The pseudonyms that `--redact` puts in place of the application's data.
//!
//! A pseudonym has the size of its value, and equal values get equal pseudonyms. They depend on a
//! random key that never leaves the process, so nobody can test a guess against one. A long value
//! becomes filler (asterisks) and a keyed hash. A short value has no room for a hash that would not
//! collide, so it is exchanged for another of its kind, by a keyed permutation.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use ring::hmac;
use ring::rand::SystemRandom;

use super::Mask;

/// The characters of a hash. No protocol has to escape them.
const ALPHABET: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
/// How many characters a hash has. They hold 60 bits.
const HASH_LENGTH: usize = 10;
/// A body up to this size gets the same pseudonym as a header with those bytes.
const SMALL_BODY: u64 = 64;
/// An integer keeps to the band between two of these powers of two, so that it fits every type that
/// held it. The band below 2^42 keeps a time in milliseconds within the calendar.
const INTEGER_BANDS: [u32; 10] = [0, 7, 8, 15, 16, 31, 32, 42, 63, 64];

static HASH_KEY: LazyLock<hmac::Key> = LazyLock::new(|| {
    hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
        .expect("the system has a source of random numbers")
});
/// The keyed function for the rounds of [`permute`], for which HMAC would be too slow.
static ROUND_FUNCTION: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// The ids that JMS providers make up: a UUID or ActiveMQ's host, port and time, and then counters.
static PROVIDER_ID: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    Regex::new(&format!(
        r"(?-u)^ID:({uuid}|[\w.-]+-\d+-\d{{13}}-\d+)[-:\d]*$"
    ))
    .expect("the pattern is valid")
});

/// How the wire encodes a value. Numbers are big-endian.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    /// A string, or any other run of bytes.
    Text,
    Signed,
    Unsigned,
    Float,
    Boolean,
}

/// Returns the pseudonym of an encoded value, in the same encoding. A boolean becomes false.
pub fn encoded(scalar: Scalar, bytes: &[u8]) -> Vec<u8> {
    let bits = || big_endian(bytes.iter().copied(), 256);
    let low_bytes = |number: i128| number.to_be_bytes()[size_of::<i128>() - bytes.len()..].to_vec();
    match (scalar, bytes.len()) {
        (Scalar::Boolean, length) => vec![0; length],
        (Scalar::Unsigned, 1..=8) => low_bytes(integer(bits() as i128)),
        (Scalar::Signed, length @ 1..=8) => {
            let unused = 128 - 8 * length;
            low_bytes(integer((bits() as i128) << unused >> unused))
        }
        (Scalar::Float, 4) => {
            let number = f32::from_bits(bits() as u32);
            float(number.into()).to_be_bytes().into()
        }
        (Scalar::Float, 8) => {
            let number = f64::from_bits(bits() as u64);
            f64::from(float(number)).to_be_bytes().into()
        }
        _ => text(bytes),
    }
}

/// Returns the pseudonym of a string or of bytes. An id that a JMS provider has made up stays,
/// because acknowledgements spell it in other ways. So does the mask of a credential.
pub fn text(value: &[u8]) -> Vec<u8> {
    if value.iter().all(|&byte| byte == Mask::FILL) || PROVIDER_ID.is_match(value) {
        return value.into();
    }
    let Some(filler) = value.len().checked_sub(HASH_LENGTH) else {
        return short(value, &[]);
    };
    let mut pseudonym = vec![Mask::FILL; filler];
    pseudonym.extend(hash(&[value]).take(HASH_LENGTH));
    pseudonym
}

/// Returns another integer of the same sign and band. Only 0 and -1 always stay, because some
/// encodings have no byte in which to write anything else.
pub fn integer(value: i128) -> i128 {
    if value < 0 {
        return !integer(!value);
    }
    let mut bands = INTEGER_BANDS
        .windows(2)
        .map(|ends| 1 << ends[0]..1 << ends[1]);
    let Some(Range { start, end }) = bands.find(|band: &Range<i128>| band.contains(&value)) else {
        return 0;
    };
    start + permute((value - start) as u128, (end - start) as u128, &[]) as i128
}

/// Returns a whole number that a float of either width holds exactly.
pub fn float(value: f64) -> f32 {
    let digest = hmac::sign(&HASH_KEY, &value.to_be_bytes());
    big_endian(digest.as_ref().iter().copied().take(3), 256) as f32
}

/// Returns the pseudonym of a whole body.
pub fn body(bytes: &[u8]) -> Vec<u8> {
    let mut pseudonym = vec![Mask::FILL; bytes.len()];
    let end = BodyPseudonym::new(bytes.len() as u64).next_part(bytes);
    pseudonym[bytes.len() - end.len()..].copy_from_slice(&end);
    pseudonym
}

/// Returns whether these bytes look like the pseudonym of a long value.
pub fn is_pseudonym(bytes: &[u8]) -> bool {
    let filler = &bytes[..bytes.len().saturating_sub(HASH_LENGTH)];
    filler.len() > 1 && Mask::is_filler(filler)
}

/// Makes the pseudonym of a body as its frames go by.
///
/// A frame is saved before the next has come, and a publisher and a consumer cut a body in
/// different places. So each byte of the hash at its end depends only on the body up to that byte.
#[derive(Clone)]
pub struct BodyPseudonym {
    size: u64,
    /// How many bytes of the body have gone by.
    passed: u64,
    /// The keyed hash of the bytes that have passed and became filler.
    so_far: hmac::Context,
    /// The bytes that have passed of the body's end, which the hash replaces.
    under_hash: Vec<u8>,
}

impl BodyPseudonym {
    pub fn new(size: u64) -> Self {
        let mut so_far = hmac::Context::with_key(&HASH_KEY);
        so_far.update(&size.to_be_bytes());
        BodyPseudonym {
            size,
            passed: 0,
            so_far,
            under_hash: Vec::new(),
        }
    }

    /// Takes the body's next bytes, and returns what replaces the last of them. The bytes before
    /// those become filler.
    pub fn next_part(&mut self, part: &[u8]) -> Vec<u8> {
        if self.size <= SMALL_BODY && part.len() as u64 == self.size {
            return text(part);
        }
        let hash_start = self.size.saturating_sub(HASH_LENGTH as u64);
        let filler = hash_start
            .saturating_sub(self.passed)
            .min(part.len() as u64);
        let (before_hash, under_hash) = part.split_at(filler as usize);
        self.passed += part.len() as u64;
        self.so_far.update(before_hash);

        if under_hash.is_empty() {
            return Vec::new();
        }

        // The replacement of each byte depends on all the bytes before it.
        let mut tweak = [self.so_far.clone().sign().as_ref(), &self.under_hash].concat();
        let mut replacement = Vec::with_capacity(under_hash.len());
        for &byte in under_hash {
            replacement.extend(short(&[byte], &tweak));
            tweak.push(byte);
        }
        self.under_hash.extend(under_hash);
        replacement
    }
}

/// The kinds of short value. A pseudonym is text if its value is, and has a NUL only if that has.
#[derive(PartialEq)]
enum Shape {
    Text,
    Binary,
    BinaryWithNul,
}

impl Shape {
    fn of(value: &[u8]) -> Shape {
        let is_printable = |c: char| !c.is_control() || c.is_ascii_whitespace();
        if str::from_utf8(value).is_ok_and(|text| text.chars().all(is_printable)) {
            Shape::Text
        } else if value.contains(&0) {
            Shape::BinaryWithNul
        } else {
            Shape::Binary
        }
    }
}

/// Returns the pseudonym of a value that is shorter than a hash. Each `tweak` gives another one.
fn short(value: &[u8], tweak: &[u8]) -> Vec<u8> {
    let index_of = |byte| Some(ALPHABET.iter().position(|known| known == byte)? as u8);
    if let Some(indexes) = value.iter().map(index_of).collect::<Option<Vec<u8>>>() {
        let permuted = permute_digits(&indexes, ALPHABET.len() as u128, tweak);
        return permuted.iter().map(|&i| ALPHABET[usize::from(i)]).collect();
    }

    let shape = Shape::of(value);
    if shape == Shape::Text {
        // There are more texts of this length than strings of `ALPHABET`, so they cannot be mapped
        // one to one, and are hashed instead.
        return hash(&[tweak, value]).take(value.len()).collect();
    }
    // Repeating a permutation until its result has the right shape gives a permutation again.
    let mut pseudonym = permute_digits(value, 256, tweak);
    while Shape::of(&pseudonym) != shape {
        pseudonym = permute_digits(&pseudonym, 256, tweak);
    }
    pseudonym
}

/// Returns the characters of the keyed hash of these parts.
fn hash(parts: &[&[u8]]) -> impl Iterator<Item = u8> + use<> {
    let mut context = hmac::Context::with_key(&HASH_KEY);
    for part in parts {
        context.update(part);
    }
    let digest = context.sign();
    (0..HASH_LENGTH).map(move |i| ALPHABET[usize::from(digest.as_ref()[i]) % ALPHABET.len()])
}

/// Returns the number that has these digits, the most significant first.
fn big_endian(digits: impl Iterator<Item = u8>, base: u128) -> u128 {
    digits.fold(0, |number, digit| number * base + u128::from(digit))
}

/// Applies [`permute`] to the number with these digits, and returns as many digits of the result.
fn permute_digits(digits: &[u8], base: u128, tweak: &[u8]) -> Vec<u8> {
    let length = digits.len() as u32;
    let number = big_endian(digits.iter().copied(), base);
    let permuted = permute(number, base.pow(length), tweak);
    let digit_at = |place| (permuted / base.pow(place) % base) as u8;
    (0..length).rev().map(digit_at).collect()
}

/// A keyed permutation of the numbers below `count`. It is a Feistel network over enough bits,
/// which is repeated until its result is in range.
fn permute(mut number: u128, count: u128, tweak: &[u8]) -> u128 {
    const ROUNDS: u8 = 10;
    let half_bits = count.next_power_of_two().ilog2().div_ceil(2);
    let half_mask = (1 << half_bits) - 1;
    // All rounds start from the same hash. Each adds one word, since a half has at most 36 bits.
    let mut common = ROUND_FUNCTION.build_hasher();
    (tweak, count).hash(&mut common);
    loop {
        let (mut left, mut right) = (number >> half_bits, number & half_mask);
        for round in 0..ROUNDS {
            let mut noise = common.clone();
            noise.write_u64((right as u64) << u8::BITS | u64::from(round));
            (left, right) = (right, left ^ (u128::from(noise.finish()) & half_mask));
        }
        number = left << half_bits | right;
        if number < count {
            return number;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn assert_distinct(values: impl Iterator<Item = Vec<u8>>, pseudonym: fn(&[u8]) -> Vec<u8>) {
        let mut seen = HashSet::new();
        for value in values {
            let replaced = pseudonym(&value);
            assert_eq!(replaced.len(), value.len());
            assert!(seen.insert(replaced), "{value:?} collides");
        }
    }

    #[test]
    fn short_ids_never_collide() {
        assert_distinct((0..5000).map(|id| id.to_string().into()), text);
        assert_distinct((0..5000).map(|id| format!("m-{id}").into()), text);
        assert_distinct((0..2000u16).map(|id| id.to_be_bytes().into()), text);
    }

    #[test]
    fn bodies_that_differ_only_in_their_last_byte_do_not_collide() {
        let with_last = |last| [&[b' '; 100][..], &[last]].concat();
        assert_distinct(ALPHABET.iter().copied().map(with_last), body);
    }

    #[test]
    fn a_body_has_one_pseudonym_wherever_it_is_cut() {
        let bytes: Vec<u8> = (0..100).collect();
        for cut in 0..bytes.len() {
            let mut pseudonym = BodyPseudonym::new(100);
            let (first, second) = bytes.split_at(cut);
            let end = [pseudonym.next_part(first), pseudonym.next_part(second)].concat();
            assert_eq!(end, body(&bytes)[100 - HASH_LENGTH..]);
        }
    }

    #[test]
    fn an_integer_has_one_pseudonym_in_every_type_that_holds_it() {
        let mut seen = HashSet::new();
        for number in i8::MIN..=i8::MAX {
            let narrow = encoded(Scalar::Signed, &number.to_be_bytes())[0] as i8;
            let wide = encoded(Scalar::Signed, &i64::from(number).to_be_bytes());
            assert_eq!(wide, i64::from(narrow).to_be_bytes());
            assert!(seen.insert(narrow));
        }
        assert!(integer(u64::MAX.into()) <= u64::MAX.into());
    }

    #[test]
    fn only_a_providers_id_stays() {
        for (id, stays) in [
            ("ID:web-1-40123-1798518970123-1:1:1:1:7", true),
            ("ID:0b7f6d1e-52c3-4a8e-9d10-3f2a6c1b9e44:1:1:1-3", true),
            ("ID:customer-4711", false),
            ("0b7f6d1e-52c3-4a8e-9d10-3f2a6c1b9e44", false),
        ] {
            assert_eq!(text(id.as_bytes()) == id.as_bytes(), stays, "{id}");
        }
    }
}
