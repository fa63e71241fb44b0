//! Tells what sort of file a path and a text are.

use regex::regex;

use super::{Format, memory_files};
use crate::sources::markdown::nodes::{Shape, nodes};

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn language_of(extension: &str) -> String {
    let extension = extension.to_lowercase();
    let language = match extension.as_str() {
        "rs" => "rust",
        "py" => "python",
        "js" => "javascript",
        "ts" => "typescript",
        "rb" => "ruby",
        "kt" => "kotlin",
        "sh" => "shell",
        "yml" => "yaml",
        "cs" => "csharp",
        "tf" => "terraform",
        other => other,
    };
    language.to_owned()
}

pub fn format_of(path: &str, text: &str) -> Format {
    let name = file_name(path).to_lowercase();
    if name == "skill.md" {
        return Format::Skill;
    }
    let is_for_agents =
        ["claude", "agents", "memory", "gemini"].iter().any(|start| name.starts_with(start))
            || name.ends_with(".mdc")
            || memory_files::read(text).is_some();
    if !is_for_agents && is_one_decision_record(&path.to_lowercase(), &name, text) {
        Format::Decision
    } else {
        Format::Instructions
    }
}

/// `path` and `name` must be in lower case.
fn is_one_decision_record(path: &str, name: &str, text: &str) -> bool {
    let numbered_pattern = regex!(r"^(adr[-_ ]?\d|\d{3,5}[-_])");
    let has_a_records_path = numbered_pattern.is_match(name)
        || path.split('/').any(|folder| ["adr", "adrs", "decisions"].contains(&folder));
    let headings: Vec<String> = nodes(text)
        .into_iter()
        .filter(|node| matches!(node.shape, Shape::Heading(_)))
        .map(|node| node.words.trim().to_lowercase())
        .collect();
    let count_starting_with = |word: &str| {
        headings.iter().filter(|heading| heading.split([' ', ':']).next() == Some(word)).count()
    };
    if has_a_records_path {
        ["decision", "context", "status"].iter().any(|word| count_starting_with(word) > 0)
    } else {
        // A log of many decisions has each heading many times.
        count_starting_with("decision") > 0 && count_starting_with("context") == 1
    }
}

/// Returns the words and the byte range of the heading that the text opens with, if it does.
pub(super) fn first_heading(text: &str) -> Option<(String, std::ops::Range<usize>)> {
    let node = nodes(text).into_iter().find(|node| node.shape != Shape::Comment)?;
    matches!(node.shape, Shape::Heading(_)).then(|| (node.words.trim().to_owned(), node.range))
}
