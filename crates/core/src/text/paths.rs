//! Which paths an anchor covers. It names a file, a folder or a glob.

use std::collections::BTreeSet;

use regex::regex;

use super::glob::Glob;
use crate::{Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    /// By way of a folder or a glob.
    Loose,
    Exact,
}

/// Splits `src/a.py#charge` into its path and the name in that file. `#L10` is a line.
pub fn split_name(anchor: &str) -> (&str, Option<&str>) {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c))
            && name.chars().all(|c| c.is_alphanumeric() || "_$-.:".contains(c))
    };
    let Some((path, name)) = anchor.trim().rsplit_once('#') else { return (anchor, None) };
    let names_a_file = !path.is_empty() && !path.ends_with('/');
    let ends_in_lines = || matches!(split_lines(anchor), (_, Some(_)));
    if is_name(name) && names_a_file && !ends_in_lines() {
        (path, Some(name))
    } else {
        (anchor, None)
    }
}

/// Braces with no comma are a name's own, as in a template's `{{name}}`.
fn has_wildcard(anchor: &str) -> bool {
    anchor.contains(['*', '?']) || (anchor.contains('{') && anchor.contains(','))
}

/// Returns a path as it is compared: with forward slashes, and with no `#name`, `./` or outer slash.
pub fn bare(path: &str) -> String {
    let (path, _) = split_name(path);
    path.trim().replace('\\', "/").trim_start_matches("./").trim_matches('/').to_owned()
}

/// Whether it sets where a rule applies, rather than pointing at one file.
pub fn is_scope(anchor: &str) -> bool {
    anchor.ends_with('/') || has_wildcard(anchor)
}

pub fn glob(anchor: &str) -> Option<Glob> {
    let anchor = bare(anchor);
    if !has_wildcard(&anchor) {
        return None;
    }
    // As in `.gitignore`, a glob with no folder applies in any.
    let pattern = if anchor.contains('/') { anchor } else { format!("**/{anchor}") };
    Glob::new(&pattern)
}

/// Checks a request's list of the files that it is about.
pub fn check_list(field: &str, paths: &[String], most: usize) -> Result<()> {
    limits::items(field, paths, most)?;
    paths.iter().try_for_each(|path| limits::chars(field, path.as_str(), limits::NOTE_CHARS))
}

/// The files or folders that a request is about, ready to be compared with many anchors.
#[derive(Clone, Debug)]
pub struct Paths(Vec<String>);

impl Paths {
    pub fn new(paths: &[String]) -> Self {
        Self(paths.iter().flat_map(|path| relative_candidates(path)).collect())
    }

    /// How closely `anchor` covers the closest of them.
    pub fn cover(&self, anchor: &str) -> Option<Cover> {
        let bare = bare(anchor);
        if self.0.contains(&bare) {
            return Some(Cover::Exact);
        }
        let is_under = |path: &str, folder: &str| {
            path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
        };
        let glob = glob(anchor);
        let is_loose = |path: &String| {
            is_under(path, &bare)
                || is_under(&bare, path)
                || glob.as_ref().is_some_and(|glob| glob.is_match(path))
        };
        self.0.iter().any(is_loose).then_some(Cover::Loose)
    }
}

/// [`Paths::cover`], for one anchor.
pub fn cover(anchor: &str, paths: &[String]) -> Option<Cover> {
    Paths::new(paths).cover(anchor)
}

/// Returns what a path may be, seen from a repository's root. The server does not know where the
/// root lies in an absolute path, so `/home/shop/a.rs` gives `shop/a.rs`, `a.rs` and `home/shop/a.rs`.
pub fn relative_candidates(path: &str) -> Vec<String> {
    const MAX_ROOT_DEPTH: usize = 32;
    let has_a_drive_letter = path.trim().get(1..2) == Some(":");
    let is_absolute = path.trim().starts_with(['/', '\\', '~']) || has_a_drive_letter;
    let path = bare(path);
    let mut candidates = Vec::new();
    if is_absolute {
        for (slash, _) in path.match_indices('/').take(MAX_ROOT_DEPTH) {
            candidates.push(path[slash + 1..].to_owned());
        }
    }
    candidates.push(path);
    candidates
}

/// `src/a.rs:10-20` as its path and lines, counted from 1.
pub fn split_lines(text: &str) -> (&str, Option<[usize; 2]>) {
    let lines_pattern = regex!(r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?$");
    let Some(found) = lines_pattern.captures(text) else { return (text, None) };
    let number = |group: usize| found.get(group)?.as_str().parse().ok();
    let path = &text[..found.get_match().start()];
    let Some(first) = number(1) else { return (path, None) };
    let last = number(2).unwrap_or(first);
    (path, Some([first, last]))
}

/// The words of a text that could be the path of a file.
pub fn mentioned(text: &str) -> Vec<String> {
    let path_pattern = regex!(r"[\w@.~:/\[\]+-]*[\w\]]");
    let words = path_pattern.find_iter(text).map(|word| {
        let (path, _) = split_lines(word.as_str().trim_start_matches('[').trim_end_matches(']'));
        path.trim_start_matches("./")
    });
    let is_path = |word: &&str| {
        word.contains(['.', '/'])
            && !word.contains([':', '~'])
            && !word.starts_with('/')
            && !word.contains("..")
    };
    BTreeSet::from_iter(words.filter(is_path))
        .into_iter()
        .take(limits::ANCHORS)
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_picked_out_of_prose() {
        let text = "See `src/a.rs:12`, [./b.md](docs/b.md) and Cargo.toml. Not https://example.com/c.rs, /etc/hosts or ../d.rs.";
        assert_eq!(mentioned(text), ["Cargo.toml", "b.md", "docs/b.md", "src/a.rs"]);
    }

    #[test]
    fn files_folders_and_globs_cover_what_people_expect() {
        for (anchor, path, expected) in [
            ("src/a.rs", "./src/a.rs", Some(Cover::Exact)),
            ("app/[id]/page.tsx", "app\\[id]\\page.tsx", Some(Cover::Exact)),
            ("web/", "web/src/a.ts", Some(Cover::Loose)),
            ("web/", "website/a.ts", None),
            ("db/a.sql", "/home/me/shop/db/a.sql", Some(Cover::Exact)),
            ("src/auth/jwt.rs", "src/auth/", Some(Cover::Loose)),
            ("*.{ts,tsx}", "web/a.tsx", Some(Cover::Loose)),
            ("db/*.sql", "db/old/a.sql", None),
        ] {
            assert_eq!(cover(anchor, &[path.into()]), expected, "{anchor} {path}");
        }
    }
}
