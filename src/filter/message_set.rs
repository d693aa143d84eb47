//! A set of message ids in bounded memory.

use std::cell::Cell;
use std::collections::VecDeque;

use crate::limits::SELECTED_MESSAGES;
use crate::model::MessageId;

const BITS_PER_WORD: u64 = u64::BITS as u64;
const MAX_WORDS: usize = SELECTED_MESSAGES.max / BITS_PER_WORD as usize;

/// A bitmap over the latest message ids. Ids only rise, so it slides and forgets the oldest.
#[derive(Default)]
pub struct MessageSet {
    words: VecDeque<u64>,
    /// How many words have been dropped from the front.
    forgotten_words: u64,
    was_asked_about_forgotten: Cell<bool>,
}

impl MessageSet {
    pub fn insert(&mut self, message: MessageId) {
        let (word_number, mask) = locate(message);
        while self.forgotten_words + self.words.len() as u64 <= word_number {
            if self.words.len() == MAX_WORDS {
                self.words.pop_front();
                self.forgotten_words += 1;
            }
            self.words.push_back(0);
        }
        if let Some(index) = word_number.checked_sub(self.forgotten_words) {
            self.words[index as usize] |= mask;
        }
    }

    /// Returns `false` for a message that is too old to be covered, and notes that this happened.
    pub fn contains(&self, message: MessageId) -> bool {
        let (word_number, mask) = locate(message);
        let Some(index) = word_number.checked_sub(self.forgotten_words) else {
            self.was_asked_about_forgotten.set(true);
            return false;
        };
        let word = self.words.get(index as usize);
        word.is_some_and(|word| word & mask != 0)
    }

    /// Returns whether [`contains`](Self::contains) may ever have given a wrong answer.
    pub fn was_asked_about_forgotten(&self) -> bool {
        self.was_asked_about_forgotten.get()
    }
}

/// Returns the number of the word that holds a message's bit, and the mask of that bit.
fn locate(MessageId(id): MessageId) -> (u64, u64) {
    (id / BITS_PER_WORD, 1 << (id % BITS_PER_WORD))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_forgets_old_messages_and_notes_when_that_mattered() {
        let mut set = MessageSet::default();
        let beyond_limit = SELECTED_MESSAGES.max as u64 + 70;
        for id in [3, 200, beyond_limit] {
            set.insert(MessageId(id));
        }
        assert_eq!(set.words.len(), MAX_WORDS);

        assert!(!set.contains(MessageId(199)));
        assert!(set.contains(MessageId(200)));
        assert!(set.contains(MessageId(beyond_limit)));
        assert!(!set.contains(MessageId(beyond_limit + 64)));
        assert!(!set.was_asked_about_forgotten());

        assert!(!set.contains(MessageId(3)));
        assert!(set.was_asked_about_forgotten());
    }
}
