//! One error, as it is read from a log or a report. `signature.rs` says how it is known again.

use std::collections::HashSet;

use regex::regex;

use super::{logs, readers::test_output::UNEXPLAINED, reports};
use crate::{Result, text::shorten};

pub(super) const EXCERPT_LINES: usize = 20;
const EXCERPT_CHARS: usize = 2_000;
const MESSAGE_CHARS: usize = 500;
/// For a test's name, and for a file's path.
const NAME_CHARS: usize = 300;

/// One error of one run. The faults with the same signature are counted as one [`super::Failure`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fault {
    pub test: Option<String>,
    pub file: Option<String>,
    pub message: String,
    pub excerpt: String,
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
        let mut faults = Vec::from_iter(faults.into_iter().map(Self::shortened));
        // Go also fails the parent of a subtest that fails.
        let parents: HashSet<String> = faults
            .iter()
            .flat_map(|fault| &fault.test)
            .flat_map(|test| test.match_indices('/').map(|(at, _)| test[..at].to_owned()))
            .collect();
        faults.retain(|fault| {
            let is_parent = fault.test.as_ref().is_some_and(|test| parents.contains(test));
            let says_nothing =
                fault.message.is_empty() || (is_parent && fault.message == UNEXPLAINED);
            !says_nothing
        });
        let mut signatures = HashSet::new();
        faults.retain(|fault| signatures.insert(fault.signature()));
        // A report has room for only so many, so warnings go last.
        faults.sort_by_cached_key(Self::is_warning);
        faults
    }

    fn shortened(self) -> Self {
        Self {
            test: self.test.map(|test| shorten(&test, NAME_CHARS)),
            file: self.file.map(|file| shorten(&relative_to_checkout(&file), NAME_CHARS)),
            message: shorten(&self.message, MESSAGE_CHARS),
            excerpt: shorten(self.excerpt.trim_matches('\n'), EXCERPT_CHARS),
        }
    }

    fn is_warning(&self) -> bool {
        /// This much of the message finds its line in the excerpt, which still has the level.
        const START_BYTES: usize = 12;
        if self.test.is_some() {
            return false;
        }
        let start = &self.message[..self.message.floor_char_boundary(START_BYTES)];
        let own_line =
            self.excerpt.lines().find(|line| line.contains(start)).unwrap_or(&self.message);
        // The first level on the line counts. Group 1 is a word for a warning, and group 2 a code such as `W0611`.
        let level = regex!(r"(?i)\b(?:(warn(?:ing)?|info)|error)\b|(?-i:(\b[WCR][0-9]{3,}\b))");
        level
            .captures(own_line)
            .is_some_and(|found| found.get(1).is_some() || found.get(2).is_some())
    }
}

/// Makes a path relative to the repository. GitHub's and GitLab's runners check out to known
/// folders.
fn relative_to_checkout(file: &str) -> String {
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

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_output_is_read(log in "(Traceback \\(most recent call last\\):|E |E|Error:|  at |--> |___ a ___|● é|not ok 1 - a|---|error: \\||=== RUN a|--- FAIL: a \\(|thread 'a' panicked at a:1:1:|\n|\n  |\\PC){0,25}") {
            prop_assert!(Fault::in_log(&log).iter().all(|it| !it.message.is_empty()));
        }
    }
}
