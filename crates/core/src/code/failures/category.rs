//! Sorts a fault into a category, by the words of its message.

use std::sync::LazyLock;

use regex::Regex;

use super::{FailureCategory, Fault};
use crate::text::pattern;

impl Fault {
    pub fn category(&self) -> FailureCategory {
        /// The first that matches decides.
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
        if let Some((category, _)) = SIGNS.iter().find(|(_, sign)| sign.is_match(&self.message)) {
            return *category;
        }
        match (&self.test, &self.file) {
            (Some(_), _) => FailureCategory::Test,
            (_, Some(_)) if self.message.starts_with("error") => FailureCategory::Compile,
            (_, Some(_)) => FailureCategory::Crash,
            _ => FailureCategory::Other,
        }
    }
}
