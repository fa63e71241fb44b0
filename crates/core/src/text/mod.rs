//! Pure functions over users' text.

pub mod front_matter;
pub mod glob;
pub mod injection;
pub mod invisible;
pub mod paths;
pub mod private;
pub mod secrets;
pub mod terms;

use std::borrow::Cow;

use regex::regex;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn sha256(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}

/// Returns `candidates`, the closest in spelling to `wanted` first.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const COMPARED_CHARS: usize = 100;
    let wanted = shorten(wanted, COMPARED_CHARS).to_lowercase();
    let mut scored: Vec<_> =
        candidates.into_iter().map(|name| (strsim::jaro_winkler(&wanted, name), name)).collect();
    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    scored.into_iter().map(|(_, name)| name).collect()
}

/// At most `chars` characters of `text`, ending in `…` if any were left out.
pub fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        None => text.to_owned(),
        Some(_) => text.chars().take(chars.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// The caller's text, safe to repeat in a message. Masking comes first: half a key no longer matches.
pub fn quote(text: &str) -> String {
    const SCREENED_CHARS: usize = 1_000;
    const SHOWN_CHARS: usize = 80;
    let masked = secrets::mask(&shorten(text, SCREENED_CHARS));
    shorten(&masked, SHOWN_CHARS)
}

/// Removes terminal codes and control characters. The codes are matched narrowly, so that one that
/// was cut short does not take the text after it along.
pub fn without_terminal_codes(text: &str) -> Cow<'_, str> {
    regex!(
        r"\x1b\[[0-9;:?]*[A-Za-z]|\^\[\[[0-9;]*m|\x1b\(B|\x1b\][^\x07\x1b\n<]*(?:\x07|\x1b\\)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u{feff}\u{fffe}\u{ffff}]"
    )
    .replace_all(text, "")
}

/// Trims optional text, and treats an empty one as absent.
pub fn tidy(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Returns a JSON string without its quotes, and any other value as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The path of `field` inside `parent`, as error messages write it.
pub(crate) fn field_path(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.to_owned() } else { format!("{parent}.{field}") }
}

/// Returns the text without a byte-order mark, and with `\n` as its line ending.
pub fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Compiles one of our own patterns, for a `static` or from parts. Inside a function, use `regex!`.
pub fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
