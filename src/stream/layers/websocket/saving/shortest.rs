//! Compresses a short text into one block with deflate's fixed codes, to fit an exact length.
//!
//! A library cannot do this. It spends a few bits more or less than the sender's did, and in a
//! message of twenty bytes those decide whether it fits. So this finds the shortest encoding, and
//! then lengthens it until empty blocks can fill the rest.

use foldhash::HashMap;

use super::bits::{BLOCK_HEADER_BITS, Bits, END_OF_BLOCK_BITS, FIXED_BLOCK};

const SHORTEST_COPY: usize = 3;
const LONGEST_COPY: usize = 258;
/// How many earlier places are tried for a copy at each byte.
const PLACES_TRIED: usize = 256;
/// How many times a copy is shortened before we give up on filling the length.
const LENGTHENINGS: usize = 16;

/// The symbol for a copy of the shortest length. Those for the other classes of length follow it.
const FIRST_LENGTH_SYMBOL: u32 = 257;
/// The longest copy has a class of its own.
const LONGEST_COPY_CLASS: u32 = 28;
const DISTANCE_CODE_BITS: usize = 5;

/// One step of deflate's encoding: a byte as it is, or a copy of earlier bytes.
#[derive(Clone, Copy)]
enum Token {
    Literal(u8),
    Copy { length: usize, distance: usize },
}

/// A code or a number, as its value and its width in bits.
type Field = (u32, usize);

/// Returns a message of exactly `length` bytes that inflates to `text` after `history`, and refers
/// no further back than `window`.
pub fn compress(history: &[u8], text: &[u8], window: usize, length: usize) -> Option<Vec<u8>> {
    let mut tokens = shortest_tokens(&[history, text].concat(), history.len(), window);
    for _ in 0..LENGTHENINGS {
        let block = encode(&tokens);
        block.room_in(length)?;
        if let Some(message) = block.padded_to(length) {
            return Some(message);
        }
        shorten_last_copy(&mut tokens, text)?;
    }
    None
}

/// Finds the tokens for `bytes[start..]` that take the fewest bits.
fn shortest_tokens(bytes: &[u8], start: usize, window: usize) -> Vec<Token> {
    let mut places: HashMap<&[u8], Vec<usize>> = HashMap::default();
    for key in bytes[start..].windows(SHORTEST_COPY) {
        places.insert(key, Vec::new());
    }
    for (at, key) in bytes.windows(SHORTEST_COPY).enumerate() {
        if let Some(places) = places.get_mut(key) {
            places.push(at);
        }
    }

    // For each length of the text, this has the fewest bits that encode it, and their last token.
    let mut best = vec![(usize::MAX, Token::Literal(0)); bytes.len() - start + 1];
    best[0].0 = 0;
    for at in start..bytes.len() {
        let bits_before = best[at - start].0;
        let mut offer = |token: Token| {
            let bits = bits_before + token.fields().iter().map(|field| field.1).sum::<usize>();
            let slot = &mut best[at - start + token.length()];
            if bits < slot.0 {
                *slot = (bits, token);
            }
        };
        offer(Token::Literal(bytes[at]));

        let ahead = &bytes[at..bytes.len().min(at + LONGEST_COPY)];
        let Some(places) = ahead.get(..SHORTEST_COPY).map(|key| &places[key]) else {
            continue;
        };
        let earlier = &places[..places.partition_point(|&place| place < at)];
        // A nearer place takes fewer bits, so a further one counts only for longer copies.
        let mut longest = SHORTEST_COPY - 1;
        for &place in earlier.iter().rev().take(PLACES_TRIED) {
            let distance = at - place;
            if distance > window || longest == ahead.len() {
                break;
            }
            while longest < ahead.len() && bytes[place..=place + longest] == ahead[..=longest] {
                longest += 1;
                let length = longest;
                offer(Token::Copy { length, distance });
            }
        }
    }

    let mut tokens = Vec::new();
    let mut end = best.len() - 1;
    while end > 0 {
        let (_, token) = best[end];
        tokens.push(token);
        end -= token.length();
    }
    tokens.reverse();
    tokens
}

/// Replaces the end of the last copy with literals, which take a few more bits. Returns `None` if
/// there is no copy.
fn shorten_last_copy(tokens: &mut Vec<Token>, text: &[u8]) -> Option<()> {
    let index = tokens
        .iter()
        .rposition(|token| matches!(token, Token::Copy { .. }))?;
    let mut literals = tokens.len() - index - 1;
    tokens.truncate(index + 1);
    match &mut tokens[index] {
        Token::Copy { length, .. } if *length > SHORTEST_COPY => {
            *length -= 1;
            literals += 1;
        }
        _ => {
            tokens.pop();
            literals += SHORTEST_COPY;
        }
    }
    tokens.extend(
        text[text.len() - literals..]
            .iter()
            .copied()
            .map(Token::Literal),
    );
    Some(())
}

fn encode(tokens: &[Token]) -> Bits {
    let mut bits = Bits::default();
    bits.push(FIXED_BLOCK, BLOCK_HEADER_BITS);
    for (value, width) in tokens.iter().flat_map(|token| token.fields()) {
        bits.push(value, width);
    }
    bits.push(0, END_OF_BLOCK_BITS);
    bits
}

impl Token {
    fn length(self) -> usize {
        match self {
            Token::Literal(_) => 1,
            Token::Copy { length, .. } => length,
        }
    }

    /// Returns what encodes it (RFC 1951, sections 3.2.5 and 3.2.6).
    fn fields(self) -> [Field; 4] {
        const NOTHING: Field = (0, 0);
        match self {
            Token::Literal(byte) => [fixed_code(byte.into()), NOTHING, NOTHING, NOTHING],
            Token::Copy { length, distance } => {
                let (length_class, length_rest) = match length {
                    LONGEST_COPY => (LONGEST_COPY_CLASS, NOTHING),
                    _ => classify(length - SHORTEST_COPY, 2),
                };
                let (distance_class, distance_rest) = classify(distance - 1, 1);
                [
                    fixed_code(FIRST_LENGTH_SYMBOL + length_class),
                    length_rest,
                    huffman(distance_class, DISTANCE_CODE_BITS),
                    distance_rest,
                ]
            }
        }
    }
}

/// Splits a number into its class and its low bits. The class tells where its highest bit is, and
/// the `kept` bits below that.
fn classify(number: usize, kept: u32) -> (u32, Field) {
    let number = number as u32;
    let low_bits = number.max(1).ilog2().saturating_sub(kept);
    let class = (low_bits << kept) + (number >> low_bits);
    (class, (number & ((1 << low_bits) - 1), low_bits as usize))
}

/// Returns the fixed code for a literal's or a length's symbol, by the table in section 3.2.6.
fn fixed_code(symbol: u32) -> Field {
    match symbol {
        ..144 => huffman(0x30 + symbol, 8),
        144..256 => huffman(0x190 + symbol - 144, 9),
        256..280 => huffman(symbol - 256, 7),
        280.. => huffman(0xc0 + symbol - 280, 8),
    }
}

/// A Huffman code is written from its highest bit, unlike a number.
fn huffman(code: u32, width: usize) -> Field {
    (code.reverse_bits() >> (32 - width), width)
}
