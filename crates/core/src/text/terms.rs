//! The words that keyword search indexes and looks for.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::pattern;

/// Longer runs are encoded data, not something a person searches for whole.
const MAX_TERM_BYTES: usize = 128;
/// More would drown the words of the passage itself.
const MAX_LABEL_TERMS: usize = 500;
/// A word of letters and digits, such as `E0502`, is an identifier from this length on.
const MIN_CODE_BYTES: usize = 4;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about after again all also am an and any are as at be because been before being but by can \
     could d did do does doing for from had has have having he her here hers him his how i if in \
     into is it its just ll m me my no nor not of on or our ours re s she should so some such t than \
     that the their them then there these they this those to too us ve very was we were what when \
     where which while who whom why will with would you your yours"
        .split(' ')
        .collect()
});

/// A run of CJK script, or letters and digits with whatever joins them into one name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let cjk = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]";
    let word = format!(r"[[\p{{L}}\p{{N}}]--{cjk}]+");
    pattern(&format!(r"({cjk}+)|{word}(?:(?:[-./\\@]|_+|::?){word})*(?:\+\+|#)?"))
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occurrence {
    pub count: u16,
    /// Names one thing exactly, as `ADR-086`, `E0502` and `src/auth/jwt.rs` do.
    pub identifier: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms(pub BTreeMap<String, Occurrence>);

impl Terms {
    /// Raise it with any change to the terms that a text gives. Stored passages are then indexed again.
    pub const VERSION: i16 = 3;

    pub fn of(text: &str) -> Self {
        // This removes accents.
        let folded: String = text.nfkd().filter(|&c| !is_combining_mark(c)).nfc().collect();
        // In capitals, "Größe" is written "GRÖSSE".
        let folded = folded.replace('ß', "ss").replace('ẞ', "SS");
        let stemmer = Stemmer::create(Algorithm::English);
        let mut terms = Self::default();
        for token in TOKEN.captures_iter(&folded) {
            match token.get(1) {
                Some(run) => terms.add_bigrams(run.as_str()),
                None => terms.add_name(&token[0], &stemmer),
            }
        }
        terms
    }

    /// The terms that keyword search finds a passage by. A memory's `labels` go with its first passage.
    pub fn of_passage(heading: &str, body: &str, labels: &str) -> Self {
        let mut terms = Self::of(&format!("{heading}\n{body}"));
        let mut room = MAX_LABEL_TERMS;
        for label in labels.lines().map(Self::of) {
            // One that does not fit is passed over, so that a shorter one after it still counts.
            let Some(left) = room.checked_sub(label.length()) else { continue };
            room = left;
            for (term, added) in label.0 {
                let occurrence = terms.0.entry(term).or_default();
                occurrence.count = occurrence.count.saturating_add(added.count);
                occurrence.identifier |= added.identifier;
            }
        }
        terms
    }

    /// The length of the text, as BM25 counts it.
    pub fn length(&self) -> usize {
        self.0.values().map(|occurrence| usize::from(occurrence.count)).sum()
    }

    fn add_word(&mut self, term: String) {
        self.add(term, false);
    }

    fn add(&mut self, term: String, identifier: bool) {
        if term.len() <= MAX_TERM_BYTES {
            let occurrence = self.0.entry(term).or_default();
            occurrence.count = occurrence.count.saturating_add(1);
            occurrence.identifier |= identifier;
        }
    }

    /// These scripts have no spaces to cut at, so each pair of neighbouring characters is a term.
    fn add_bigrams(&mut self, run: &str) {
        let chars: Vec<char> = run.chars().collect();
        for pair in chars.windows(chars.len().min(2)) {
            self.add_word(pair.iter().collect());
        }
    }

    fn add_name(&mut self, name: &str, stemmer: &Stemmer) {
        let words = words_in(name);
        let whole = name.to_lowercase().replace('\\', "/");
        if words.len() > 1 || whole.ends_with(['+', '#']) {
            // `jwt.rs` should find `src/auth/jwt.rs`, and that should find `src/auth/jwt.rs:40`.
            let path = whole.split(':').next().filter(|path| path.contains('.')).unwrap_or(&whole);
            let file = path.rsplit('/').next().filter(|file| file.contains('.')).unwrap_or(path);
            let version = whole.strip_prefix('v').filter(|rest| rest.starts_with(char::is_numeric));
            let forms: HashSet<&str> = [&whole, path, file].into_iter().chain(version).collect();
            // Plain hyphenated words, such as `well-known`, are prose.
            let identifier = !name.split('-').all(|word| words_in(word) == [word] && is_word(word));
            for form in forms {
                self.add(form.to_owned(), identifier);
            }
        }
        for word in &words {
            let lower = word.to_lowercase();
            if !is_word(word) {
                let is_a_code = words.len() == 1
                    && word.len() >= MIN_CODE_BYTES
                    && word.contains(char::is_alphabetic);
                self.add(lower, is_a_code);
            } else if STOP_WORDS.contains(lower.as_str()) {
                // In capitals it may be an acronym, as `IT` and `CAN` are.
                if word.len() > 1 && !word.contains(char::is_lowercase) {
                    self.add_word(lower);
                }
            } else if lower.len() <= MAX_TERM_BYTES {
                self.add_word(stemmer.stem(&lower).into_owned());
            }
        }
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(char::is_alphabetic)
}

/// Splits at punctuation and at the humps of `maxRetryBudget` and `HTTPServer`.
fn words_in(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for run in name.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let chars: Vec<(usize, char)> = run.char_indices().collect();
        let lower_at = |index: usize| chars.get(index).is_some_and(|(_, c)| c.is_lowercase());
        let mut start = 0;
        for (index, &(at, c)) in chars.iter().enumerate().skip(1) {
            // Two lower-case letters, so that the plural in `URLs` starts no word.
            let is_before_lower_case = || lower_at(index + 1) && lower_at(index + 2);
            if c.is_uppercase() && (lower_at(index - 1) || is_before_lower_case()) {
                words.push(&run[start..at]);
                start = at;
            }
        }
        words.push(&run[start..]);
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        let query = Terms::of(query);
        let text = Terms::of(text);
        !query.0.is_empty() && query.0.keys().all(|term| text.0.contains_key(term))
    }

    #[test]
    fn a_query_finds_its_other_spellings() {
        for (query, text) in [
            ("retry budget", "Set maxRetryBudget first."),
            ("retry budget", "Set max_retry_budget first."),
            ("http server", "HTTPServer is slow"),
            ("postgresql", "We run PostgreSQL."),
            ("deploying", "It deploys nightly."),
            ("deploiement", "Le déploiement échoue"),
            ("数据库迁移", "部署之前必须先运行数据库迁移脚本"),
            ("rerank", "我们用rerank模型"),
            ("GRÖSSE", "Die Größe ist fest."),
            ("IT", "Ask IT for a laptop."),
            ("CAN", "Frames on the CAN bus have eight bytes."),
            ("jwt.rs", "See src/auth/jwt.rs."),
            ("src/auth/jwt.rs", "at src/auth/jwt.rs:40:2"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn identifiers_are_kept_whole_and_marked() {
        for name in ["ADR-086", "E0502", "ERR_PNPM_OUTDATED_LOCKFILE", "src/auth/jwt.rs", "v2.3.1"]
        {
            assert!(Terms::of(name).0[&name.to_lowercase()].identifier, "{name}");
        }
        assert!(!Terms::of("well-known").0["well-known"].identifier);
    }

    #[test]
    fn stop_words_and_operators_leave_nothing() {
        assert_eq!(Terms::of("what is the & | ! : * ( \" %"), Terms::default());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn terms_do_not_depend_on_their_neighbours(word in "\\PC{1,12}", around in "\\PC{0,30}") {
            let together = Terms::of(&format!("{around} {word} {around}"));
            for term in Terms::of(&word).0.keys() {
                prop_assert!(!term.is_empty() && together.0.contains_key(term));
            }
        }
    }
}
