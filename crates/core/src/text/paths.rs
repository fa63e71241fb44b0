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
pub fn with_name(anchor: &str) -> (&str, Option<&str>) {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c))
            && name.chars().all(|c| c.is_alphanumeric() || "_$-.:".contains(c))
    };
    match anchor.trim().rsplit_once('#') {
        Some((path, name))
            if is_name(name)
                && !path.is_empty()
                && !path.ends_with('/')
                && with_lines(anchor).1.is_none() =>
        {
            (path, Some(name))
        }
        _ => (anchor, None),
    }
}

/// Braces with no comma are a name's own, as in a template's `{{name}}`.
fn has_wildcard(anchor: &str) -> bool {
    anchor.contains(['*', '?']) || anchor.contains('{') && anchor.contains(',')
}

pub fn bare(path: &str) -> String {
    with_name(path)
        .0
        .trim()
        .replace('\\', "/")
        .trim_start_matches("./")
        .trim_matches('/')
        .to_owned()
}

/// Whether it sets where a rule applies, rather than pointing at one file.
pub fn is_scope(anchor: &str) -> bool {
    anchor.ends_with('/') || has_wildcard(anchor)
}

pub fn glob(anchor: &str) -> Option<Glob> {
    let anchor = Some(bare(anchor)).filter(|bare| has_wildcard(bare))?;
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
        Self(paths.iter().flat_map(|path| readings(path)).collect())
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

/// What a path may be from a repository's root. The server does not know where in an absolute one that lies.
pub fn readings(path: &str) -> Vec<String> {
    let is_absolute =
        path.trim().starts_with(['/', '\\', '~']) || path.trim().get(1..2) == Some(":");
    let path = bare(path);
    let tails = path
        .match_indices('/')
        .filter(|_| is_absolute)
        .take(32)
        .map(|(at, _)| path[at + 1..].to_owned());
    tails.chain([path.clone()]).collect()
}

/// `src/a.rs:10-20` as its path and lines, counted from 1.
pub fn with_lines(text: &str) -> (&str, Option<[usize; 2]>) {
    let lines_pattern = regex!(r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?$");
    let Some(found) = lines_pattern.captures(text) else { return (text, None) };
    let number = |at: usize| found.get(at).and_then(|it| it.as_str().parse().ok());
    (&text[..found.get_match().start()], number(1).map(|first| [first, number(2).unwrap_or(first)]))
}

/// The words of a text that could be the path of a file.
pub fn mentioned(text: &str) -> Vec<String> {
    let path_pattern = regex!(r"[\w@.~:/\[\]+-]*[\w\]]");
    let words = path_pattern.find_iter(text).map(|word| {
        with_lines(word.as_str().trim_start_matches('[').trim_end_matches(']'))
            .0
            .trim_start_matches("./")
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
