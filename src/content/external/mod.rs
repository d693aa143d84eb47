//! The user's own decoder, for `--decode-with`. It gets a body on its standard input, and nothing
//! else from the wire. `process` runs it, and this module remembers its answers.

mod process;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use self::process::Failure;
use super::limits::{DECODER_ANSWERS, DECODER_OVERRUNS, DECODER_TIME};
use super::{Decoded, Format, json};
use crate::model::Node;

/// The bytes that an answer counts for, besides its text.
const ANSWER_OVERHEAD: usize = 200;

/// The SHA-256 hash of a body.
type BodyHash = [u8; SHA256_OUTPUT_LEN];
/// What the decoder printed, or a sentence that says why it failed.
type Answer = Result<Arc<[u8]>, String>;

pub struct ExternalDecoder {
    command: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The answers so far. They are kept because a filter, a view and each redraw of the TUI all
    /// ask for the same body.
    answers: HashMap<BodyHash, Answer>,
    oldest_first: VecDeque<BodyHash>,
    /// The bytes that the answers take in all.
    size: usize,
    /// How often the decoder has taken too long or printed too much.
    overruns: u32,
    /// Why the decoder is not run any more.
    given_up: Option<String>,
}

impl ExternalDecoder {
    /// `command` is a line for the shell.
    pub fn new(command: String) -> Self {
        ExternalDecoder {
            command,
            state: Mutex::default(),
        }
    }

    /// Returns the decoder's output as JSON, as text or as bytes. The error is a sentence for the user.
    pub(super) fn decode(&self, body: &[u8]) -> Result<Decoded<'static>, String> {
        let output = self.answer(body)?;
        let node = match str::from_utf8(&output) {
            Ok(text) => match json::read(text.into()) {
                Ok(json) => json.value().into(),
                Err(_) => Node::text(text.trim_end_matches(['\r', '\n'])),
            },
            Err(_) => Node::Bytes(output[..].into()),
        };
        Ok(Decoded::owned(Format::External, node))
    }

    /// Returns the earlier answer for the same body, or else runs the decoder.
    fn answer(&self, body: &[u8]) -> Answer {
        let mut key = BodyHash::default();
        key.copy_from_slice(digest(&SHA256, body).as_ref());
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = state.answers.get(&key) {
            return answer.clone();
        }
        if let Some(reason) = &state.given_up {
            return Err(reason.clone());
        }

        let answer = process::run(&self.command, body, DECODER_TIME)
            .map(Arc::from)
            .map_err(|failure| state.note(&failure));
        state.remember(key, answer.clone());
        answer
    }
}

impl State {
    /// Gives the decoder up if it would only waste time on more bodies. Returns the failure in words.
    fn note(&mut self, failure: &Failure) -> String {
        let sentence = format!("the decoder {failure}");
        match failure {
            Failure::NotFound(_) => self.given_up = Some(sentence.clone()),
            Failure::TooSlow(_) | Failure::TooMuchOutput => {
                self.overruns += 1;
                if self.overruns == DECODER_OVERRUNS {
                    self.given_up = Some(format!(
                        "the decoder was given up after {DECODER_OVERRUNS} earlier bodies; for the last it {failure}"
                    ));
                }
            }
            Failure::Io(_) | Failure::Failed { .. } | Failure::Silent => {}
        }
        sentence
    }

    /// Keeps an answer of any size, and forgets the oldest to make room for it.
    fn remember(&mut self, key: BodyHash, answer: Answer) {
        self.size += size_of_answer(&answer);
        while self.size > DECODER_ANSWERS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.size -= self
                .answers
                .remove(&oldest)
                .as_ref()
                .map_or(0, size_of_answer);
        }
        self.answers.insert(key, answer);
        self.oldest_first.push_back(key);
    }
}

fn size_of_answer(answer: &Answer) -> usize {
    ANSWER_OVERHEAD
        + answer
            .as_ref()
            .map_or_else(String::len, |output| output.len())
}
