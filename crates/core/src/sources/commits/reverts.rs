//! Finds the commit that a revert takes back, when its message names no hash.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use regex::regex;

/// A stored commit, with what is needed to match a revert to it.
pub struct CommitMessage {
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    pub message: String,
}

fn subject(message: &str) -> &str {
    message.lines().next().unwrap_or_default()
}

/// Returns a subject without a closing `(#12)`. A squash merge adds its pull request's number to
/// the title.
fn title(subject: &str) -> &str {
    let number = regex!(r" \([#!][0-9]+\)$").find(subject);
    subject[..number.map_or(subject.len(), |found| found.start())].trim()
}

/// The number of the pull request that a commit merged.
fn own_number(message: &str) -> Option<&str> {
    let merged = regex!(
        r"\A(?:.*\([#!]([0-9]+)\)(?m:$)|Merge (?:pull request |\S+)#([0-9]+))|See merge request \S*!([0-9]+)"
    );
    // Each form has a group of its own, and only one of them matches.
    let number = merged.captures(message)?.iter().skip(1).flatten().next()?;
    Some(number.as_str())
}

/// Returns the hash of each revert with that of the latest earlier commit that it names, by its pull
/// request's number or else by its title.
pub fn pairs(reverts: &[CommitMessage], earlier: &[CommitMessage]) -> Vec<(String, String)> {
    let by_number = earlier.iter().into_group_map_by(|commit| own_number(&commit.message));
    let by_title =
        earlier.iter().into_group_map_by(|commit| title(subject(&commit.message)).to_lowercase());
    let mut pairs = Vec::new();
    for revert in reverts {
        let numbered =
            named_number(&revert.message).and_then(|number| by_number.get(&Some(number)));
        let named = numbered.or_else(|| by_title.get(&named_title(&revert.message)?));
        let before = named.into_iter().flatten().filter(|other| {
            other.committed_at <= revert.committed_at && other.commit != revert.commit
        });
        if let Some(reverted) = before.max_by_key(|other| other.committed_at) {
            pairs.push((revert.commit.clone(), reverted.commit.clone()));
        }
    }
    pairs
}

/// The number of the pull request that a revert says it takes back.
fn named_number(revert: &str) -> Option<&str> {
    let number = regex!(
        r"(?im)^(?:this )?revert(?:s|ed)?:? (?:(?:pull|merge) request |PR )?(?:[\w./-]*[#!]|https?://\S+/(?:pull|merge_requests)/)([0-9]+)"
    );
    Some(number.captures(revert)?.get(1)?.as_str())
}

/// The title in a subject such as `Revert "Retry payments"`, in lower case.
fn named_title(revert: &str) -> Option<String> {
    let quoted = regex!(r#"(?i)^revert(?:\([^)]*\))?:? +["'“]?(.+?)["'”]?$"#);
    // The revert and the title that it quotes may each end in a pull request's number.
    let found = quoted.captures(title(subject(revert)))?;
    Some(title(&found[1]).to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64, message: &str) -> CommitMessage {
        CommitMessage {
            commit: second.to_string(),
            committed_at: DateTime::from_timestamp_secs(second).unwrap(),
            message: message.into(),
        }
    }

    #[test]
    fn a_revert_finds_its_commit_by_number_or_title() {
        let history = [
            at(1, "Load images lazily (#210)"),
            at(2, "Merge pull request #7 from a/b\n\nCache prices"),
            at(3, "Retry payments"),
            at(9, "Retry payments"),
        ];
        for (message, expected) in [
            ("Revert \"Load images lazily\" (#214)", Some("1")),
            ("Revert \"Load images lazily (#210)\" (#214)", Some("1")),
            ("Revert the cache (#30)\n\nReverts acme/shop#7", Some("2")),
            ("revert: retry payments", Some("3")),
            ("Revert \"Something else\" (#7)", None),
        ] {
            let found = pairs(&[at(5, message)], &history);
            assert_eq!(found.first().map(|(_, reverted)| reverted.as_str()), expected, "{message}");
        }
    }
}
