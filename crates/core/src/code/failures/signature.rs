//! A failure's signature, by which the same error is known again in a later run.
//!
//! Stored failures, and so their fixes, are found by their signatures. A change to a rule here can lose them.

use std::sync::LazyLock;

use regex::{Captures, Regex, regex};

use super::Fault;
use crate::text::{pattern, sha256};

const SIGNATURE_BYTES: usize = 8;

impl Fault {
    /// Identifies the fault by its message, and by its test or else its file's name.
    pub fn signature(&self) -> String {
        let place = match (&self.test, &self.file) {
            (Some(test), _) => normalize(test),
            // A temporary file's name may differ from run to run.
            (None, Some(file)) if !normalize(file).contains("<tmp>") => {
                file.rsplit('/').next().unwrap_or_default().to_owned()
            }
            _ => String::new(),
        };
        let hash = sha256(format!("{place}\n{}", normalize(&self.message)));
        hex::encode(&hash[..SIGNATURE_BYTES])
    }
}

/// `text` without what differs from one run to the next. Short numbers stay: a 401 is not a 503.
pub fn normalize(text: &str) -> String {
    /// Each pattern with what replaces it, in the order that they are applied.
    static REPLACEMENTS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rules = [
            (
                r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?",
                "<time>",
            ),
            (r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]+\b", "<id>"),
            (
                r#"(?i)(?:[a-z]:)?[^\s'"`(=]*[/\\](?:tmp|temp|_temp|var/folders)[/\\][^\s'"`):,]*"#,
                "<tmp>",
            ),
            // Of a path under a usual home or build folder, only the file's name stays.
            (
                r#"(^|[\s'"`(=])(?:file://|[A-Z]:)?[/\\](?:home|Users|root|builds?|work|workspace|var|opt|usr|app|github|__w|a)[/\\](?:[^\s'"`/\\]+[/\\])*"#,
                "$1",
            ),
            (r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\[[0-9a-f]*:[0-9a-f:]+\]", "<address>"),
            // The line and column after a file's name.
            (r"(\.[a-z]+)(?::\d+){1,2}\b", "$1"),
            (
                r"(?i)\b(line|column|col|pid|id|tid|thread|attempt|goroutine|worker|job|run)([ =:#]+)\d+\b",
                "$1$2<n>",
            ),
            (
                r"(?i)\b\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?|milliseconds?)\b",
                "<duration>",
            ),
            // Long numbers, but not those of a code such as `ORA-00942`.
            (r"(^|[^\w-]|[a-z][_-])\d{4,}(?:\.\d+)?\b|\b\d+\.\d{3,}\b", "$1<n>"),
            (r"\s+", " "),
        ];
        rules.into_iter().map(|(text, replacement)| (pattern(text), replacement)).collect()
    });
    let mut text = text.trim().to_owned();
    for (varying, replacement) in REPLACEMENTS.iter() {
        text = varying.replace_all(&text, *replacement).into_owned();
    }
    let long_word_pattern = regex!(r"[0-9A-Za-z]{7,}");
    let hide_if_random = |found: &Captures| {
        let word = &found[0];
        if looks_random(word) { "<id>".to_owned() } else { word.to_owned() }
    };
    long_word_pattern.replace_all(&text, hide_if_random).into_owned()
}

/// Whether a long word is more likely a hash or an id than a name.
fn looks_random(word: &str) -> bool {
    const VERY_LONG: usize = 20;
    let runs_of_digits =
        word.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    match runs_of_digits {
        0 => false,
        1 => word.len() >= VERY_LONG || word.bytes().all(|byte| byte.is_ascii_hexdigit()),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn codes_and_names_tell_errors_apart() {
        for (a, b) in [
            ("HTTP 401", "HTTP 503"),
            ("error[E0502]", "error[E0499]"),
            ("ORA-00942", "ORA-01017"),
            ("no column utf8mb4", "no column base64"),
            ("GET /api/users", "GET /api/orders"),
        ] {
            assert_ne!(normalize(a), normalize(b));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_differs_between_runs_does_not_count(
            time in "20[0-9]{2}-[01][0-9]-[0-2][0-9]T[01][0-9]:[0-5][0-9]:[0-5][0-9]Z", id in "[0-9][0-9a-f]{11}", folder in "[a-z0-9_]{6}", line in 1..999, port in 1_024..65_535,
        ) {
            let message = format!("{time} request {id} to 10.0.{}.1:{port} took {line}ms in /tmp/{folder}/a.db at /home/{folder}/src/a.rs:{line}:5 (0x{id})", line % 255);
            prop_assert_eq!(normalize(&message), "<time> request <id> to <address>:<n> took <duration> in <tmp> at a.rs (<id>)");
        }
    }
}
