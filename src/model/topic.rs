//! Matches a routing key against the pattern of a binding to a topic exchange.

/// Returns whether the key matches. In a pattern, `*` stands for one word, and `#` for any number
/// of words.
pub fn topic_matches(pattern: &[u8], key: &[u8]) -> bool {
    let mut pattern_words = words(pattern);
    let mut key_words = words(key);
    // The rest of the pattern after its latest `#`, and the rest of the key after what `#` took.
    let mut after_hash = None;
    loop {
        let pattern_word = pattern_words.next();
        if pattern_word == Some(b"#") {
            // At first, `#` takes no word.
            after_hash = Some((pattern_words.clone(), key_words.clone()));
            continue;
        }
        match (pattern_word, key_words.next()) {
            (None, None) => return true,
            (Some(wanted), Some(word)) if wanted == b"*" || wanted == word => {}
            // After a mismatch, the latest `#` takes one word more, and matching resumes there.
            _ => {
                let Some((rest_of_pattern, rest_of_key)) = &mut after_hash else {
                    return false;
                };
                if rest_of_key.next().is_none() {
                    return false;
                }
                pattern_words = rest_of_pattern.clone();
                key_words = rest_of_key.clone();
            }
        }
    }
}

/// Splits a routing key or a pattern at its dots. An empty one has no words.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|&byte| byte == b'.')
        .filter(move |_| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Matches a topic by trying every number of words for each `#`.
    fn matches_by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => {
                (0..=key.len()).any(|taken| matches_by_definition(rest, &key[taken..]))
            }
            ([wanted, rest @ ..], [word, rest_of_key @ ..]) => {
                (*wanted == "*" || wanted == word) && matches_by_definition(rest, rest_of_key)
            }
            _ => pattern.is_empty() && key.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn topics_match_as_their_definition_says(
            pattern in prop::collection::vec(prop::sample::select(&["a", "b", "*", "#"][..]), 0..6),
            key in prop::collection::vec(prop::sample::select(&["a", "b"][..]), 0..6),
        ) {
            let matches = topic_matches(pattern.join(".").as_bytes(), key.join(".").as_bytes());
            prop_assert_eq!(matches, matches_by_definition(&pattern, &key));
        }
    }
}
