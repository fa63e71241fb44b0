//! One error, and the signature by which it is known again.

use std::{collections::HashSet, sync::LazyLock};

use crate::text::pattern;
use regex::regex;
use regex::{Captures, Regex};

use super::{FailureCategory, logs, readers::test_output::UNEXPLAINED, reports};
use crate::{
    Result,
    text::{sha256, shorten},
};

pub(super) const EXCERPT_LINES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fault {
    pub test: Option<String>,
    pub file: Option<String>,
    pub message: String,
    pub excerpt: String,
}

/// `text` without what differs from one run to the next. Short numbers stay: a 401 is not a 503.
pub fn steady(text: &str) -> String {
    static PASSING: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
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
            (
                r#"(^|[\s'"`(=])(?:file://|[A-Z]:)?[/\\](?:home|Users|root|builds?|work|workspace|var|opt|usr|app|github|__w|a)[/\\](?:[^\s'"`/\\]+[/\\])*"#,
                "$1",
            ),
            (r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\[[0-9a-f]*:[0-9a-f:]+\]", "<address>"),
            (r"(\.[a-z]+)(?::\d+){1,2}\b", "$1"),
            (
                r"(?i)\b(line|column|col|pid|id|tid|thread|attempt|goroutine|worker|job|run)([ =:#]+)\d+\b",
                "$1$2<n>",
            ),
            (
                r"(?i)\b\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?|milliseconds?)\b",
                "<duration>",
            ),
            (r"(^|[^\w-]|[a-z][_-])\d{4,}(?:\.\d+)?\b|\b\d+\.\d{3,}\b", "$1<n>"),
            (r"\s+", " "),
        ];
        rules.into_iter().map(|(text, with)| (pattern(text), with)).collect()
    });
    let long_word_pattern = regex!(r"[0-9A-Za-z]{7,}");
    let text = PASSING.iter().fold(text.trim().to_owned(), |text, (passing, with)| {
        passing.replace_all(&text, *with).into_owned()
    });
    let random = |word: &Captures| {
        let word = &word[0];
        let runs_of_digits =
            word.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
        let is_hex = word.bytes().all(|it| it.is_ascii_hexdigit());
        if runs_of_digits > 1
            || is_hex && runs_of_digits > 0
            || runs_of_digits > 0 && word.len() >= 20
        {
            "<id>".into()
        } else {
            word.to_owned()
        }
    };
    long_word_pattern.replace_all(&text, random).into_owned()
}

impl Fault {
    /// The excerpt is the start of `lines`.
    pub(super) fn new(message: &str, file: Option<String>, lines: &[&str]) -> Self {
        let excerpt = lines[..lines.len().min(EXCERPT_LINES)].join("\n");
        Self { test: None, file, message: message.trim().into(), excerpt }
    }

    pub(super) fn of_test(self, test: &str) -> Self {
        Self { test: Some(test.into()), ..self }
    }

    /// Returns each distinct fault in a log, the errors first, with credentials masked. The output of a
    /// job or a command that passed has none.
    pub fn in_log(log: &str) -> Vec<Self> {
        Self::distinct(logs::faults(log))
    }

    /// Reads a JUnit report, or one in another of the usual XML formats.
    pub fn in_junit(xml: &str) -> Result<Vec<Self>> {
        reports::faults(xml).map(Self::distinct)
    }

    fn distinct(faults: Vec<Self>) -> Vec<Self> {
        let cut = |it: Self| Self {
            test: it.test.map(|test| shorten(&test, 300)),
            file: it.file.map(|file| shorten(&from_the_checkout(&file), 300)),
            message: shorten(&it.message, 500),
            excerpt: shorten(it.excerpt.trim_matches('\n'), 2_000),
        };
        let faults = Vec::from_iter(faults.into_iter().map(cut));
        // Go also fails the parent of a subtest that fails.
        let parents: HashSet<String> = faults
            .iter()
            .flat_map(|it| &it.test)
            .flat_map(|test| test.match_indices('/').map(|(at, _)| test[..at].to_owned()))
            .collect();
        let says_nothing = |it: &Self| {
            it.message.is_empty()
                || it.message == UNEXPLAINED
                    && it.test.as_ref().is_some_and(|test| parents.contains(test))
        };
        let mut seen = HashSet::new();
        let mut faults = Vec::from_iter(
            faults.into_iter().filter(|it| !says_nothing(it) && seen.insert(it.signature())),
        );
        // A report has room for only so many.
        faults.sort_by_cached_key(Self::is_warning);
        faults
    }

    fn is_warning(&self) -> bool {
        let start = &self.message[..self.message.floor_char_boundary(12)];
        let own_line =
            self.excerpt.lines().find(|line| line.contains(start)).unwrap_or(&self.message);
        let level = regex!(r"(?i)\b(?:(warn(?:ing)?|info)|error)\b|(?-i:(\b[WCR][0-9]{3,}\b))")
            .captures(own_line);
        self.test.is_none() && level.is_some_and(|level| level.get(1).or(level.get(2)).is_some())
    }

    /// Identifies the fault by its message, and by its test or else its file's name.
    pub fn signature(&self) -> String {
        let file = self
            .file
            .as_deref()
            .filter(|it| !steady(it).contains("<tmp>"))
            .and_then(|it| it.rsplit('/').next());
        let place = self.test.as_deref().map(steady).or(file.map(String::from)).unwrap_or_default();
        hex::encode(&sha256(format!("{place}\n{}", steady(&self.message)))[..8])
    }

    pub fn category(&self) -> FailureCategory {
        static SIGNS: LazyLock<Vec<(FailureCategory, Regex)>> = LazyLock::new(|| {
            let signs = [
                (
                    FailureCategory::Compile,
                    r"error\[E\d|\bTS\d{4}|SyntaxError|cannot find symbol|^undefined: |^(?:fatal )?error: (?:expected|unused|cannot find)",
                ),
                (
                    FailureCategory::Resources,
                    r"(?i)out of memory|OutOfMemory|\bOOM|^killed|no space left|ENOSPC|too many open files|exit code 137",
                ),
                (
                    FailureCategory::Dependency,
                    r"(?i)ModuleNotFound|ImportError|cannot find (?:module|package)|ERESOLVE|lockfile|no matching (?:version|distribution|package)|could not resolve dep|select a version",
                ),
                (
                    FailureCategory::Permission,
                    r"(?i)permission ?(?:denied|error)|EACCES|unauthori[sz]ed|forbidden|access denied",
                ),
                (FailureCategory::Timeout, r"(?i)timed? ?out|deadline exceeded"),
                (
                    FailureCategory::Network,
                    r"(?i)connection ?(?:refused|reset|error)|ECONN|ENOTFOUND|EAI_AGAIN|could not resolve host|certificate|unreachable network|network is",
                ),
                (FailureCategory::Assertion, r"(?i)assert|\bexpect|\bwant\b"),
            ];
            signs.into_iter().map(|(category, text)| (category, pattern(text))).collect()
        });
        let by_sign = SIGNS
            .iter()
            .find(|(_, sign)| sign.is_match(&self.message))
            .map(|(category, _)| *category);
        by_sign.unwrap_or(match (&self.test, &self.file) {
            (Some(_), _) => FailureCategory::Test,
            (_, Some(_)) if self.message.starts_with("error") => FailureCategory::Compile,
            (_, Some(_)) => FailureCategory::Crash,
            _ => FailureCategory::Other,
        })
    }
}

/// Makes a path relative to the repository. GitHub's and GitLab's runners check out to known
/// folders.
fn from_the_checkout(file: &str) -> String {
    let runner_pattern =
        regex!(r"^(?:/home/runner/work|/Users/runner/work|/__w|D:/a|/builds)/[^/]+/[^/]+/|^\./");
    runner_pattern.replace(&file.replace('\\', "/"), "").into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_real_error_is_found() {
        for (log, expected) in [
            (
                "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    x\nKeyError: 'a'\n\nDuring handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  File \"b.py\", line 2, in g\nValueError: no a",
                "ValueError: no a",
            ),
            (
                "java.lang.RuntimeException: wrapped\n\tat a.B.c(B.java:1)\nCaused by: java.net.ConnectException: refused\n\tat a.D.e(D.java:2)",
                "java.net.ConnectException: refused",
            ),
            (
                "=== RUN   TestA\n    a_test.go:9: got 1, want 2\n--- FAIL: TestA (0.00s)\nFAIL",
                "got 1, want 2",
            ),
            (
                "  ● Cart › adds\n\n    expect(received).toBe(expected)\n\n      at Object.<anonymous> (cart.test.js:3:1)",
                "expect(received).toBe(expected)",
            ),
            (
                "--- FAIL: TestA (0.00s)\n    a_test.go:4: \n\tError Trace:\ta_test.go:4\n\tError:\tReceived unexpected error:\n\t\tdial failed\nFAIL",
                "Received unexpected error: dial failed",
            ),
            (
                " FAIL  a.test.ts > adds\nAssertionError: no\n ❯ a.test.ts:4:13\n FAIL  b.test.ts > names\nAssertionError: no",
                "AssertionError: no | AssertionError: no",
            ),
            (
                "___ test_a ___\nE   assert 4 == 3\n=== summary ===\nFAILED t.py::test_a - assert 4...\nERROR t.py::test_b - OSError: no",
                "assert 4 == 3 | OSError: no",
            ),
            ("src/a.ts(3,7): error TS2322: Type 'a' is wrong.", "error TS2322: Type 'a' is wrong."),
            (
                "2026-01-01T10:00:00.1Z \u{1b}[31m ERR_PNPM_OUTDATED_LOCKFILE\u{1b}[0m Cannot install\r\n2026-01-01T10:00:01.1Z ##[error]Process completed with exit code 1.",
                "ERR_PNPM_OUTDATED_LOCKFILE Cannot install",
            ),
            (
                "   Compiling thiserror v2\ntest error::a ... ok\ntest result: ok. 1 passed; 0 failed",
                "",
            ),
        ] {
            assert_eq!(
                Vec::from_iter(Fault::in_log(log).into_iter().map(|it| it.message)).join(" | "),
                expected,
                "{log}"
            );
        }
    }

    #[test]
    fn codes_and_names_tell_errors_apart() {
        for (a, b) in [
            ("HTTP 401", "HTTP 503"),
            ("error[E0502]", "error[E0499]"),
            ("ORA-00942", "ORA-01017"),
            ("no column utf8mb4", "no column base64"),
            ("GET /api/users", "GET /api/orders"),
        ] {
            assert_ne!(steady(a), steady(b));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_differs_between_runs_does_not_count(
            time in "20[0-9]{2}-[01][0-9]-[0-2][0-9]T[01][0-9]:[0-5][0-9]:[0-5][0-9]Z", id in "[0-9][0-9a-f]{11}", folder in "[a-z0-9_]{6}", line in 1..999, port in 1_024..65_535,
        ) {
            let message = format!("{time} request {id} to 10.0.{}.1:{port} took {line}ms in /tmp/{folder}/a.db at /home/{folder}/src/a.rs:{line}:5 (0x{id})", line % 255);
            prop_assert_eq!(steady(&message), "<time> request <id> to <address>:<n> took <duration> in <tmp> at a.rs (<id>)");
        }

        #[test]
        fn any_output_is_read(log in "(Traceback \\(most recent call last\\):|E |E|Error:|  at |--> |___ a ___|● é|not ok 1 - a|---|error: \\||=== RUN a|--- FAIL: a \\(|thread 'a' panicked at a:1:1:|\n|\n  |\\PC){0,25}") {
            prop_assert!(Fault::in_log(&log).iter().all(|it| !it.message.is_empty()));
        }
    }
}
