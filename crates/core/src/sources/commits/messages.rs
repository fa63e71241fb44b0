//! Which commit messages explain something, and what is kept of them.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Regex, regex};

use super::{CommitKind, NewCommit};
use crate::{
    limits,
    search::recall::PullRequestPlace,
    sources::markdown::plain,
    text::{injection, pattern, secrets, shorten},
};

const MAX_CHARS: usize = 4_000;
const MAX_PATHS: usize = 20;
/// Fewer words than this name a change without explaining it.
pub(super) const MIN_WORDS: usize = 7;
/// A merge's body is usually just the pull request's title.
const MIN_MERGE_WORDS: usize = 20;

/// A line that a tool adds, such as `Signed-off-by:`.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\s*([\w-]+-(by|id|to|on|sha512):|cc:|\(cherry picked from|(🤖 )?generated with \[|-{5,}$|#\s)",
    )
});
/// An email address. One that a colon and a path follow is an ssh remote, which `masked` keeps.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"<?[\w.+%-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}(:\w|>)?"));
static REVERTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\breverts\s+commit\s+([0-9a-f]{7,64})\b"));
static FIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(fix(e[sd])?|bug|hotfix|regression|work ?around|crash|leak|race|deadlock|avoid|prevent)\b",
    )
});
/// A subject that names a version, or that its author meant to squash.
static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(\w+(\([^)]*\))?!?: *)?(wip\b|fixup!|squash!|v?\d+\.\d+|(bump|release|prepare|version)\b.*\bv?\d+\.\d+)",
    )
});
/// Makes a routine subject an explanation.
static REASON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(because|since|so that|otherwise|to (fix|avoid|get|stop)|which)\b|, (as|or|so) ",
    )
});

/// Whether a commit's author, as `Name <address>`, is a program.
pub fn is_bot(author: &str) -> bool {
    static BOT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)\bbots?\b|dependabot|renovate|github[- ]actions|semantic-release|release-please|weblate",
        )
    });
    BOT.is_match(author)
}

/// Whether a program of that name writes code and explains it, as a person would.
pub fn is_coding_agent(author: &str) -> bool {
    regex!(r"(?i)copilot|claude|codex|devin|cursor|jules|openhands|gemini|amazon-q|\b(swe|agent|aider|sweep)\b").is_match(author)
}

/// A commit as it is stored.
#[derive(Debug)]
pub struct Evidence {
    pub commit: NewCommit,
    pub kind: CommitKind,
    pub reverts: Option<String>,
    pub flagged: bool,
    /// Set for a passage of its pull request, which `commit.message` then is.
    pub place: Option<PullRequestPlace>,
    /// What the passage is about. Both searches read it, and no reply shows it.
    pub heading: String,
}

/// Masks credentials and removes addresses. A long text is cut first.
pub(super) fn masked(text: &str) -> String {
    let text = plain(&shorten(text, limits::CONTENT_CHARS)).replace('\0', "");
    // Secrets first: a URL with a password in it looks like an address.
    let text = secrets::mask(&text);
    let without_address = |found: &regex::Captures| match found.get(2) {
        Some(end) if end.as_str().starts_with(':') => found[0].to_owned(),
        _ => "[address]".into(),
    };
    ADDRESS.replace_all(&text, without_address).into_owned()
}

/// Masks a message, and removes its trailers and repeated blank lines.
pub(super) fn cleaned(message: &str) -> String {
    let message = masked(message);
    let lines = message.lines().map(str::trim_end).enumerate();
    let lines =
        lines.filter(|(index, line)| *index == 0 || !TRAILER.is_match(line)).map(|(_, line)| line);
    let text = lines.dedup_by(|a, b| a.is_empty() && b.is_empty()).join("\n");
    shorten(text.trim(), MAX_CHARS)
}

pub(super) fn word_count(text: &str) -> usize {
    // Chinese and Japanese have no spaces, and about two characters to a word.
    let unspaced = text.chars().filter(|c| ('\u{3040}'..='\u{9fff}').contains(c)).count() / 2;
    unspaced + text.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count()
}

pub(super) fn is_safe_path(path: &str) -> bool {
    path.len() <= limits::NOTE_CHARS && secrets::find(path).is_empty()
}

impl Evidence {
    /// Returns `None` for a message that explains nothing. Reading its own result again changes nothing.
    pub fn of(mut commit: NewCommit) -> Option<Self> {
        commit.message = cleaned(&commit.message);
        commit.paths.retain(|path| is_safe_path(path));
        commit.paths.truncate(MAX_PATHS);
        let message = &commit.message;
        let (subject, body) = message.split_once('\n').unwrap_or((message, ""));

        let reverts = REVERTS.captures(message).map(|found| found[1].to_lowercase());
        let kind = if reverts.is_some() || subject.to_lowercase().starts_with("revert") {
            CommitKind::Revert
        } else if FIX.is_match(subject) {
            CommitKind::Fix
        } else {
            CommitKind::Change
        };
        let is_routine = ROUTINE.is_match(subject) && !REASON.is_match(message);
        let explains = if subject.starts_with("Merge ") || is_routine {
            word_count(body) >= MIN_MERGE_WORDS
        } else {
            word_count(message) >= MIN_WORDS
        };
        // Even a bare revert tells that the earlier commit no longer holds.
        if !explains && kind != CommitKind::Revert {
            return None;
        }
        let flagged = injection::reads_like_an_order(message)
            || commit.paths.iter().any(|path| injection::reads_like_an_order(path));
        Some(Self { commit, kind, reverts, flagged, place: None, heading: String::new() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kept(message: &str) -> Option<Evidence> {
        let committed_at = chrono::DateTime::UNIX_EPOCH;
        Evidence::of(NewCommit {
            commit: "a".repeat(40),
            committed_at,
            message: message.into(),
            paths: Vec::new(),
        })
    }

    #[test]
    fn what_explains_nothing_is_skipped() {
        for message in [
            "wip",
            "Update README.md",
            "Fix typo\n\nSigned-off-by: Some One Or Other <one@example.com>",
            "Merge pull request #12 from acme/retry\n\nRetry a failed payment up to three times",
            "chore(deps): bump the serde crate from 1.0.1 to 1.0.2 in the api folder",
        ] {
            assert!(kept(message).is_none(), "{message}");
        }
        assert!(
            is_bot("dependabot[bot] <1+dependabot[bot]@example.com>")
                && !is_bot("Abbot <abbot@example.com>")
        );
    }

    #[test]
    fn a_subject_that_only_starts_like_a_routine_one_is_kept() {
        for message in [
            "Release the file handle before renaming, or Windows refuses the rename",
            "fix: bump the worker memory to 1 GB, as PDF exports were killed at 512 MB",
            "Bump openssl to 3.2.1, because 3.2.0 crashes on resumed sessions",
            "Wipe the session cookie when the user changes their password",
        ] {
            assert!(kept(message).is_some(), "{message}");
        }
        assert!(is_coding_agent("copilot-swe-agent[bot]") && !is_coding_agent("renovate[bot]"));
    }

    #[test]
    fn addresses_and_secrets_go_and_reverts_are_marked() {
        let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
        let message = format!(
            "Fix the mirror\r\n\r\nAs <ops@example.com> saw, git@example.com:acme/shop refused {key}.\r\n\r\nCo-authored-by: A <a@example.com>"
        );
        let fix = kept(&message).unwrap();
        assert_eq!(
            (fix.kind, fix.commit.message.as_str()),
            (
                CommitKind::Fix,
                "Fix the mirror\n\nAs [address] saw, git@example.com:acme/shop refused [redacted]."
            )
        );
        let revert = kept("Revert \"wip\"\n\nThis reverts commit\nABCDEF012345.").unwrap();
        assert_eq!(
            (revert.kind, revert.reverts.as_deref()),
            (CommitKind::Revert, Some("abcdef012345"))
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_address_survives_and_cleaning_again_changes_nothing(message in "Fix( \\w{1,6}| a\\.b@example\\.org|\n|\nAcked-by: x\n){8,30}") {
            let once = cleaned(&message);
            prop_assert!(!once.contains('@'));
            prop_assert_eq!(cleaned(&once), once);
        }
    }
}
