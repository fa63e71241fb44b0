//! What the headings above a block say about it.

use itertools::Itertools;

use crate::memories::Kind;

/// Each kind, with the starts of the words that suggest it. Of several that fit, the first wins.
const KINDS: [(Kind, &[&str]); 6] = [
    (
        Kind::Gotcha,
        &[
            "gotcha",
            "pitfall",
            "bite",
            "caveat",
            "known issue",
            "warning",
            "troubleshoot",
            "trap",
            "watch out",
            "mistake",
            "workaround",
            "quirk",
        ],
    ),
    (Kind::Decision, &["decision", "adr"]),
    (Kind::Failure, &["failure", "incident", "postmortem"]),
    (Kind::Preference, &["preference"]),
    (
        Kind::Convention,
        &[
            "convention",
            "style",
            "guideline",
            "guidance",
            "rule",
            "standard",
            "practice",
            "principle",
            "quality",
            "checklist",
            "policy",
            "naming",
        ],
    ),
    (
        Kind::Playbook,
        &[
            "playbook",
            "runbook",
            "how to",
            "command",
            "setup",
            "set up",
            "setting up",
            "install",
            "build",
            "workflow",
            "procedure",
            "deploy",
            "getting started",
        ],
    ),
];

fn words(heading: &str) -> String {
    let lower = heading.to_lowercase();
    lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join(" ")
}

/// Whether a heading names the file rather than a subject, as `CLAUDE.md` does.
pub fn names_the_file(heading: &str) -> bool {
    let is_file_name = !heading.contains(' ') && heading.to_lowercase().ends_with(".md");
    is_file_name
        || ["memory", "project memory", "agents", "claude", "readme"]
            .contains(&words(heading).as_str())
}

/// Returns the kind that the nearest heading suggests, or else one further out.
pub fn kind(trail: &[String]) -> Option<Kind> {
    trail.iter().rev().find_map(|heading| {
        // With a space before each, a start matches only where a word begins.
        let words = format!(" {}", words(heading));
        let has = |starts: &[&str]| starts.iter().any(|start| words.contains(&format!(" {start}")));
        KINDS.iter().find(|(_, starts)| has(starts)).map(|&(kind, _)| kind)
    })
}

/// Whether a heading, or the line before a list, announces things to do in order.
pub fn announces_steps(label: &str) -> bool {
    const STARTS: &str = "step process order sequence flow roll releas migrat upgrad restor recover rotat \
        adding creating making running writing before after when";
    let words = words(label);
    match kind(&[label.to_owned()]) {
        Some(Kind::Playbook) => true,
        Some(Kind::Convention | Kind::Gotcha) => false,
        _ => {
            words.starts_with("to ")
                || words
                    .split(' ')
                    .any(|word| STARTS.split(' ').any(|start| word.starts_with(start)))
        }
    }
}

/// Whether a list item refers to those around it.
pub fn is_a_step(item: &str) -> bool {
    let words = words(item);
    matches!(words.split(' ').next(), Some("first" | "then" | "next" | "finally" | "afterwards"))
        || words.split("step ").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Stands between the headings in a block's title.
pub const SEPARATOR: &str = " › ";

/// Makes tags from the short headings only, because a sentence makes a poor tag.
pub fn tags(trail: &[String]) -> Vec<String> {
    const MAX_TAGS: usize = 2;
    const MAX_TAG_BYTES: usize = 32;
    let nearest = &trail[trail.len().saturating_sub(MAX_TAGS)..];
    let tags = nearest.iter().map(|heading| words(heading).replace(' ', "-"));
    tags.filter(|tag| !tag.is_empty() && tag.len() <= MAX_TAG_BYTES).collect()
}

/// The heading that an export lists a kind under, such as "Gotchas".
pub fn section(kind: Kind) -> String {
    let name = kind.to_string();
    format!("{}{}s", name[..1].to_uppercase(), &name[1..])
}
