//! Tells what sort of file a path and a text are.

use regex::regex;

use super::{Format, memory_files};
use crate::sources::markdown::nodes::{Shape, nodes};

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn language_of(ending: &str) -> String {
    let names = "rs=rust py=python js=javascript ts=typescript rb=ruby kt=kotlin sh=shell yml=yaml cs=csharp tf=terraform";
    let lower = ending.to_lowercase();
    names
        .split(' ')
        .find_map(|pair| pair.strip_prefix(&lower)?.strip_prefix('='))
        .map_or(lower.clone(), str::to_owned)
}

pub fn format_of(path: &str, text: &str) -> Format {
    let numbered_pattern = regex!(r"^(adr[-_ ]?\d|\d{3,5}[-_])");
    let (path, name) = (path.to_lowercase(), file_name(path).to_lowercase());
    if name == "skill.md" {
        return Format::Skill;
    }
    let is_for_agents =
        ["claude", "agents", "memory", "gemini"].iter().any(|it| name.starts_with(it))
            || name.ends_with(".mdc")
            || memory_files::read(text).is_some();
    let is_filed = numbered_pattern.is_match(&name)
        || path.split('/').any(|folder| ["adr", "adrs", "decisions"].contains(&folder));
    let headings: Vec<String> = (nodes(text).into_iter())
        .filter_map(|node| {
            matches!(node.shape, Shape::Heading(_)).then(|| node.words.trim().to_lowercase())
        })
        .collect();
    let has =
        |word: &str| headings.iter().filter(|it| it.split([' ', ':']).next() == Some(word)).count();
    let decides = has("decision") > 0;
    // A log of many decisions has each heading many times.
    let is_one_record = (decides && (is_filed || has("context") == 1))
        || (is_filed && has("context") + has("status") > 0);
    if is_one_record && !is_for_agents { Format::Decision } else { Format::Instructions }
}

/// Its words, and where it ends, if the text opens with one.
pub(super) fn first_heading(text: &str) -> Option<(String, std::ops::Range<usize>)> {
    let node = nodes(text).into_iter().find(|node| node.shape != Shape::Comment)?;
    matches!(node.shape, Shape::Heading(_)).then(|| (node.words.trim().to_owned(), node.range))
}
