//! Reads a text as plain statements, in a form that small changes of wording leave the same.

use regex::regex;

use crate::text::terms::Terms;

/// Longer texts hold too many claims to compare.
const MAX_WORDS: usize = 300;

/// They change how a statement sounds, and not what it says.
const FILLERS: &str =
    "a an the do does must should shall always please still now currently we our you ever longer";
const NEGATIONS: &str = "not never no cannot avoid";
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve";

/// Each unit's names, and its size in seconds or bytes.
const UNITS: [(&str, Dimension, f64); 10] = [
    ("ms millisecond", Dimension::Time, 0.001),
    ("s sec second", Dimension::Time, 1.0),
    ("min minute", Dimension::Time, 60.0),
    ("h hr hour", Dimension::Time, 3_600.0),
    ("d day", Dimension::Time, 86_400.0),
    ("week", Dimension::Time, 604_800.0),
    ("kb kib", Dimension::Size, 1_024.0),
    ("mb mib", Dimension::Size, 1_048_576.0),
    ("gb gib", Dimension::Size, 1_073_741_824.0),
    ("% percent", Dimension::Share, 1.0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dimension {
    Time,
    Size,
    Share,
    /// A count, a port or a version.
    None,
}

#[derive(Debug)]
pub(super) struct Word {
    /// As it was written.
    pub text: String,
    /// Equal for words that mean the same, such as "deploys" and "deploying", or "60s" and "1 minute".
    pub key: String,
    pub amount: Option<Dimension>,
    /// It is in backticks, or has a capital where a plain word would not.
    pub is_name: bool,
    /// It is one of the small words that search ignores.
    pub is_minor: bool,
}

#[derive(Debug, Default)]
pub(super) struct Statement {
    pub words: Vec<Word>,
    pub negations: usize,
    /// It ends in a colon, and so governs what follows.
    pub is_lead_in: bool,
}

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn unit(name: &str) -> Option<(Dimension, f64)> {
    let singular = name.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(name);
    UNITS
        .iter()
        .find(|(names, ..)| is_among(singular, names))
        .map(|&(_, dimension, size)| (dimension, size))
}

/// Reads `lower` as an amount, whose unit may be the `next` word. Returns its key, and whether it took that word.
fn amount(lower: &str, next: &str) -> Option<(String, Dimension, bool)> {
    let number_pattern = regex!(r"^[v$~]?([0-9][0-9.,:]*)-?([a-z%]*)$");
    let spelled =
        NUMBERS.split(' ').position(|number| number == lower).map(|number| number.to_string());
    let found = number_pattern.captures(spelled.as_deref().unwrap_or(lower))?;
    let (digits, suffix) = (found[1].replace(',', ""), &found[2]);
    let unit = unit(if suffix.is_empty() { next } else { suffix });
    Some(match (digits.parse::<f64>(), unit) {
        (Ok(number), Some((dimension, size))) => {
            (format!("{:.3} {dimension:?}", number * size), dimension, suffix.is_empty())
        }
        _ => (digits + suffix, Dimension::None, false),
    })
}

fn bare(written: &str) -> &str {
    written.trim_matches(|c: char| "`*_\"'“”()[].,;:!?".contains(c))
}

fn statement(written: &[&str]) -> Statement {
    let is_lead_in = written.last().is_some_and(|last| last.trim_end_matches('*').ends_with(':'));
    let mut statement = Statement { is_lead_in, ..Statement::default() };
    let mut rest = written.iter().enumerate().peekable();
    while let Some((place, written)) = rest.next() {
        let text = bare(written);
        let mut lower = text.to_lowercase().replace('’', "'");
        if lower.ends_with("n't") || is_among(&lower, NEGATIONS) {
            statement.negations += 1;
            lower = match lower.as_str() {
                "can't" | "cannot" => "can".into(),
                "won't" => "will".into(),
                other => other.strip_suffix("n't").unwrap_or_default().into(),
            };
        }
        if !lower.contains(char::is_alphanumeric)
            || is_among(&lower, FILLERS) && (place == 0 || text != "A")
        {
            continue;
        }
        let is_name = written.contains('`')
            || text.chars().skip(usize::from(place == 0)).any(char::is_uppercase);
        let mut word =
            Word { text: text.into(), key: lower, amount: None, is_name, is_minor: false };
        let next = rest.peek().map(|(_, next)| bare(next).to_lowercase()).unwrap_or_default();
        if let Some((key, dimension, took_next)) = amount(&word.key, &next) {
            (word.key, word.amount, word.is_name) = (key, Some(dimension), false);
            word.text
                .extend(rest.next_if(|_| took_next).map(|(_, unit)| format!(" {}", bare(unit))));
        } else if is_among(&word.key, "is are be") {
            (word.key, word.is_minor) = ("be".into(), true);
        } else if word.key.chars().all(char::is_alphabetic) {
            let mut stems = Terms::of(&word.key).0.into_keys();
            match (stems.next(), stems.next()) {
                (Some(stem), None) => word.key = stem,
                (None, _) => word.is_minor = !is_name && !is_among(&word.key, "before after or"),
                _ => {}
            }
        }
        statement.words.push(word);
    }
    statement
}

pub(super) fn read(text: &str) -> Vec<Statement> {
    let mut statements = Vec::new();
    let mut room = MAX_WORDS;
    for block in text.split("\n\n").flat_map(|paragraph| paragraph.split("\n- ")) {
        let words = Vec::from_iter(block.split_whitespace().take(room));
        room -= words.len();
        let sentences = words
            .split_inclusive(|word| word.trim_end_matches('*').ends_with(['.', '!', '?', ':']));
        statements
            .extend(sentences.map(statement).filter(|it| !it.words.is_empty() || it.negations > 0));
    }
    statements
}

/// Whether all of a text is read.
pub(super) fn is_short(text: &str) -> bool {
    text.split_whitespace().nth(MAX_WORDS).is_none()
}

impl Statement {
    pub fn has_words_of(&self, other: &Self) -> bool {
        self.words.iter().map(|word| &word.key).eq(other.words.iter().map(|word| &word.key))
    }

    pub fn has(&self, keys: &str) -> bool {
        self.words.iter().any(|word| is_among(&word.key, keys))
    }
}
