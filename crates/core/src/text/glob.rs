//! Matches a path against a glob.
//!
//! Every search with `paths` tries all of a project's globs, which members write. So nothing is
//! compiled and nothing backtracks: a match follows all possible places in the path at once.

use std::{iter::Peekable, ops::RangeInclusive, str::Chars};

const MAX_NESTING: usize = 8;

#[derive(Debug)]
pub struct Glob(Vec<Part>);

#[derive(Debug)]
enum Part {
    Char(char),
    /// `?`, or a class such as `[a-z]`.
    Class {
        ranges: Vec<RangeInclusive<char>>,
        is_negated: bool,
    },
    /// `*`
    AnyName,
    /// `**/`
    AnyFolders,
    /// `**` at the end.
    Anything,
    /// `{a,b}`
    OneOf(Vec<Vec<Part>>),
}

type Pattern<'a> = Peekable<Chars<'a>>;

impl Glob {
    /// Returns `None` if a bracket or brace is not closed.
    pub fn new(pattern: &str) -> Option<Self> {
        parts(&mut pattern.chars().peekable(), 0).map(Self)
    }

    pub fn is_match(&self, path: &str) -> bool {
        places_after(&self.0, path, vec![0]).last() == Some(&path.len())
    }
}

fn parts(pattern: &mut Pattern, depth: usize) -> Option<Vec<Part>> {
    let ends_a_choice = |c: &char| depth > 0 && matches!(c, ',' | '}');
    let mut found = Vec::new();
    while let Some(c) = pattern.next_if(|c| !ends_a_choice(c)) {
        let starts_a_name = matches!(found.last(), None | Some(Part::Char('/') | Part::AnyFolders));
        found.push(match c {
            '*' if starts_a_name && pattern.next_if_eq(&'*').is_some() => {
                if pattern.next_if_eq(&'/').is_some() {
                    Part::AnyFolders
                } else if pattern.peek().is_none_or(ends_a_choice) {
                    Part::Anything
                } else {
                    Part::AnyName
                }
            }
            '*' => Part::AnyName,
            '?' => Part::Class { ranges: Vec::new(), is_negated: true },
            '[' => class(pattern)?,
            '{' if depth < MAX_NESTING => choices(pattern, depth + 1)?,
            '{' => return None,
            c => Part::Char(c),
        });
    }
    Some(found)
}

fn class(pattern: &mut Pattern) -> Option<Part> {
    let is_negated = pattern.next_if(|c| matches!(c, '!' | '^')).is_some();
    let mut ranges = Vec::new();
    loop {
        let first = pattern.next()?;
        // A `]` that comes first is a member of the class.
        if first == ']' && !ranges.is_empty() {
            return Some(Part::Class { ranges, is_negated });
        }
        let is_a_range = pattern.peek() == Some(&'-') && pattern.clone().nth(1) != Some(']');
        let last = if is_a_range { pattern.nth(1)? } else { first };
        ranges.push(first..=last);
    }
}

fn choices(pattern: &mut Pattern, depth: usize) -> Option<Part> {
    let mut found = vec![parts(pattern, depth)?];
    while pattern.next()? == ',' {
        found.push(parts(pattern, depth)?);
    }
    Some(Part::OneOf(found))
}

/// Returns the byte offsets in `path` at which `parts` can end, having started at one of `places`.
/// Both lists are in order.
fn places_after(parts: &[Part], path: &str, mut places: Vec<usize>) -> Vec<usize> {
    for part in parts {
        let Some(&first) = places.first() else { break };
        // Each character from the first place on, with the offset just after it.
        let ends = path[first..].char_indices().map(|(at, c)| (first + at + c.len_utf8(), c));
        match part {
            Part::Char(wanted) => step(&mut places, path, |c| c == *wanted),
            Part::Class { ranges, is_negated } => step(&mut places, path, |c| {
                c != '/' && ranges.iter().any(|range| range.contains(&c)) != *is_negated
            }),
            Part::AnyName => {
                // Every place stays, and also runs on to the end of its file's or folder's name.
                let mut reached = vec![first];
                for (end, c) in ends {
                    let goes_on = c != '/' && reached.last() == Some(&(end - c.len_utf8()));
                    if goes_on || places.binary_search(&end).is_ok() {
                        reached.push(end);
                    }
                }
                places = reached;
            }
            Part::AnyFolders => places.extend(ends.filter(|(_, c)| *c == '/').map(|(end, _)| end)),
            Part::Anything => places.extend(ends.map(|(end, _)| end)),
            Part::OneOf(choices) => {
                let ends_of = |choice: &Vec<Part>| places_after(choice, path, places.clone());
                places = choices.iter().flat_map(ends_of).collect();
            }
        }
        places.sort_unstable();
        places.dedup();
    }
    places
}

/// Moves each place past one character, and drops those where it is not wanted.
fn step(places: &mut Vec<usize>, path: &str, is_wanted: impl Fn(char) -> bool) {
    places.retain_mut(|place| {
        let Some(c) = path[*place..].chars().next() else { return false };
        *place += c.len_utf8();
        is_wanted(c)
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2_000, ..crate::testing::seeded() })]

        #[test]
        fn it_agrees_with_globset(
            pattern in r"((\*\*|(\*?[ab?]|\[a-b\]|\{a,b\*,a/b\}){1,2}\*?)/){0,2}(\*\*|\*|\*?[ab]\*?)",
            paths in prop::collection::vec("([ab]{1,2}/){0,3}[ab]{1,2}", 8),
        ) {
            let theirs = globset::GlobBuilder::new(&pattern).literal_separator(true).build().unwrap();
            let (ours, theirs) = (Glob::new(&pattern).unwrap(), theirs.compile_matcher());
            for path in &paths {
                prop_assert_eq!(ours.is_match(path), theirs.is_match(path), "{}", path);
            }
        }

        #[test]
        fn any_pattern_is_read_or_refused(pattern in r"[é/*?{},\[\]!-]{0,12}", path in "[é/-]{0,6}") {
            if let Some(glob) = Glob::new(&pattern).filter(|_| !pattern.contains(['*', '?', '{', '['])) {
                prop_assert_eq!(glob.is_match(&path), pattern == path);
            }
            prop_assert!(!Glob::new(&pattern).is_some_and(|glob| glob.is_match("x/y") && !pattern.contains(['*', '?', '['])));
        }
    }

    #[test]
    fn choices_that_all_fit_do_not_multiply() {
        let glob = Glob::new(&format!("{}b", "{a,a,*}".repeat(200))).unwrap();
        assert!(!glob.is_match(&"a".repeat(100)));
    }
}
