//! Finding an entity's name in a text.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::text::terms::Terms;

/// Lower-case, unaccented words between single spaces, so that `Checkout-API` is `checkout api`.
/// Each character of a script without spaces is a word.
pub fn key(text: &str) -> String {
    let mut key = String::with_capacity(text.len());
    for c in text.nfkd().filter(|&c| !is_combining_mark(c)).nfc().flat_map(char::to_lowercase) {
        // These ranges are Chinese and Japanese, Korean, and Thai.
        let stands_alone =
            matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{e00}'..='\u{e7f}');
        // A trailing `+` or `#` is part of the name, as in C++ and C#.
        let is_suffix = matches!(c, '+' | '#') && key.ends_with(|c| c != ' ');
        let in_word = c.is_alphanumeric() || is_suffix;
        if (stands_alone || !in_word) && key.ends_with(|c| c != ' ') {
            key.push(' ');
        }
        if in_word {
            key.push(c);
            if stands_alone {
                key.push(' ');
            }
        }
    }
    key.truncate(key.trim_end().len());
    key
}

/// Whether the key of a text holds the key of a name, as whole words.
pub fn mentions(text: &str, name: &str) -> bool {
    format!(" {text} ").contains(&format!(" {name} "))
}

/// A passage that mentions the name with this key is indexed under one of these terms.
pub fn index_terms(key: &str) -> Vec<String> {
    let longest = key.split(' ').max_by_key(|word| word.chars().count()).unwrap_or_default();
    // A script without spaces is indexed by pairs of characters.
    let word = if longest.chars().count() > 1 { longest.to_owned() } else { key.replace(' ', "") };
    Terms::of(&word).0.into_keys().chain([word]).collect()
}

/// Returns the key of the first words of `query`, with typos corrected to words of the names whose
/// `keys` are given. Returns `None` if that is just the key of `query`.
pub fn respelt(query: &str, keys: &[String]) -> Option<String> {
    const MAX_WORDS: usize = 8;
    let query = key(&crate::text::shorten(query, crate::limits::NAME_CHARS));
    let known: Vec<&str> = keys.iter().flat_map(|key| key.split(' ')).collect();
    let words = query.split(' ').take(MAX_WORDS);
    let respelt = Vec::from_iter(words.map(|word| correct_typos(word, &known))).join(" ");
    (respelt != query).then_some(respelt)
}

/// Returns the closest of the `known` words, or `word` itself if it is part of one or none is close.
fn correct_typos<'a>(word: &'a str, known: &[&'a str]) -> &'a str {
    const CHARS_PER_TYPO: usize = 4;
    const MAX_TYPOS: usize = 2;
    if known.iter().any(|candidate| candidate.contains(word)) {
        return word;
    }
    let allowed_typos = (word.chars().count() / CHARS_PER_TYPO).min(MAX_TYPOS);
    let with_typos = |&candidate: &&'a str| (strsim::osa_distance(word, candidate), candidate);
    match known.iter().map(with_typos).min() {
        Some((typos, closest)) if typos <= allowed_typos => closest,
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_as_whole_words_however_it_is_written() {
        for (text, name, found) in [
            ("Restart CHECKOUT-api's pods.", "Checkout API", true),
            ("The logo: go, go!", "Go Go", true),
            ("Ask Zoë.", "zoe", true),
            ("支付服务依赖数据库", "支付服务", true),
            ("Written in C++.", "C", false),
            ("The checkouts are slow.", "checkout", false),
        ] {
            assert_eq!(mentions(&key(text), &key(name)), found, "{text}");
        }
    }
}
