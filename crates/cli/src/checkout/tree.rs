//! The working tree, as anchors see it. Only files that git lists are ever read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use teamlore_core::{
    code::quotes::{self, Quotes, Searchable},
    memories::{Anchor, Missing},
    text::paths,
};

use super::Checkout;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Holds,
    Moved(String),
    Gone {
        missing: Missing,
        now: Option<String>,
    },
    /// Its file is in a submodule, outside a sparse checkout, or not text.
    Unknown,
}

pub struct Tree<'a> {
    checkout: &'a Checkout,
    files: BTreeSet<String>,
    /// Listed, but not here to be read.
    opaque: Vec<String>,
    /// Where renames were last looked for.
    since: Option<String>,
    renames: OnceLock<HashMap<String, String>>,
}

/// How many earlier versions of a file are searched for a quote that it has lost.
const VERSIONS_SEARCHED: &str = "30";

/// What git says changed: the old path, and the new one.
fn changes(name_status: &str) -> Vec<(String, String)> {
    let mut fields =
        name_status.split('\0').map(|it| it.trim_start_matches('\n')).filter(|it| !it.is_empty());
    let mut changes = Vec::new();
    while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
        let new = if status.starts_with(['R', 'C']) { fields.next().unwrap_or(old) } else { old };
        changes.push((old.to_owned(), new.to_owned()));
    }
    changes
}

impl<'a> Tree<'a> {
    pub fn read(checkout: &'a Checkout, since: Option<String>) -> Result<Self> {
        let listed = checkout
            .git(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])
            .context("git cannot list the files")?;
        let mut files = BTreeSet::new();
        let mut opaque = Vec::new();
        for (tag, path) in listed.split('\0').filter_map(|it| it.split_once(' ')) {
            match checkout.root.join(path).symlink_metadata() {
                Ok(found) if !found.is_dir() => drop(files.insert(path.to_owned())),
                Err(_) if tag != "S" => {}
                _ => opaque.push(path.trim_end_matches('/').to_owned()),
            }
        }
        Ok(Self { checkout, files, opaque, since, renames: OnceLock::new() })
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.contains(path)
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.checkout.read(self.files.get(path)?).ok()
    }

    fn has(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        self.has_file(path)
            || self.files.range(folder.clone()..).next().is_some_and(|it| it.starts_with(&folder))
            || paths::glob(path)
                .is_some_and(|glob| self.files.iter().any(|file| glob.is_match(file)))
    }

    fn is_opaque(&self, path: &str) -> bool {
        !self.opaque.is_empty() && paths::cover(path, &self.opaque).is_some()
    }

    /// Each old path with its next one: in recent history, since the last report, and not yet committed.
    fn renames(&self) -> HashMap<String, String> {
        let how = ["-z", "-M", "--diff-filter=R", "--name-status"];
        let log = self
            .checkout
            .git(&[&["log", "--format=", "--reverse", "-n", "500"], &how[..]].concat());
        let diffs = [self.since.as_deref(), Some("HEAD")].into_iter().flatten();
        let diffs = diffs.filter_map(|from| {
            self.checkout.git(&[&["diff"], &how[..], &["--end-of-options", from, "--"]].concat())
        });
        log.into_iter().chain(diffs).flat_map(|it| changes(&it)).collect()
    }

    /// Returns a file's earlier texts, newest first, as far as this clone has them.
    fn earlier_texts(&self, path: &str) -> Result<Vec<String>> {
        let log = self
            .checkout
            .git(&[
                "--literal-pathspecs",
                "log",
                "-n",
                VERSIONS_SEARCHED,
                "--format=%H",
                "--",
                path,
            ])
            .unwrap_or_default();
        let commits =
            Vec::from_iter(log.lines().chain(self.since.as_deref()).map(|commit| (commit, path)));
        Ok(self
            .checkout
            .committed(&commits)?
            .into_iter()
            .flatten()
            .filter_map(|bytes| String::from_utf8(bytes).ok())
            .collect())
    }

    pub fn renamed(&self, path: &str) -> Option<String> {
        let renames = self.renames.get_or_init(|| self.renames());
        let follow = |path: &String| {
            std::iter::successors(renames.get(path), |&it| renames.get(it))
                .take(50)
                .find(|it| self.has_file(it))
        };
        if let Some(file) = follow(&path.to_owned()) {
            return Some(file.clone());
        }
        // A folder has moved if its files all went to the same new one.
        let folder = format!("{path}/");
        let new_folder =
            |old: &String| follow(old)?.strip_suffix(old.strip_prefix(&folder)?).map(String::from);
        let folders: HashSet<String> =
            renames.keys().filter(|old| old.starts_with(&folder)).filter_map(new_folder).collect();
        folders.iter().next().filter(|it| folders.len() == 1 && it.ends_with('/')).cloned()
    }

    pub fn verdicts(&self, anchors: &[&Anchor]) -> Result<Vec<Verdict>> {
        let mut texts = HashMap::<String, Option<Searchable>>::new();
        let mut holds = |path: &str, quote: &Option<String>| {
            let Some(quote) = quote else { return Some(self.has(path)) };
            if !self.has_file(path) {
                return Some(false);
            }
            let text = texts
                .entry(path.into())
                .or_insert_with(|| self.text(path).map(|it| Searchable::new(&it)));
            text.as_ref().map(|text| text.holds(quote))
        };
        let mut verdicts = Vec::new();
        let mut lost = Vec::new();
        for (at, Anchor { path, quote }) in anchors.iter().enumerate() {
            let path = paths::bare(paths::with_lines(path).0);
            let verdict = match holds(&path, quote) {
                Some(true) => Verdict::Holds,
                None => Verdict::Unknown,
                Some(false) if self.is_opaque(&path) => Verdict::Unknown,
                Some(false) => {
                    let file = Some(path.clone())
                        .filter(|it| self.has_file(it))
                        .or_else(|| self.renamed(&path));
                    match file {
                        Some(file)
                            if file != path
                                && holds(file.trim_end_matches('/'), quote) == Some(true) =>
                        {
                            Verdict::Moved(file)
                        }
                        file => {
                            lost.extend(
                                quote.as_deref().map(|quote| (at, quote, path.ends_with(".md"))),
                            );
                            Verdict::Gone {
                                missing: if file.is_some() {
                                    Missing::Quote
                                } else {
                                    Missing::File
                                },
                                now: None,
                            }
                        }
                    }
                }
            };
            verdicts.push(verdict);
        }
        for (at, file) in self.sole_homes(&lost)? {
            verdicts[at] = Verdict::Moved(file);
        }
        let mut histories = HashMap::new();
        for &(at, quote, _) in &lost {
            let path = paths::bare(paths::with_lines(&anchors[at].path).0);
            let (Verdict::Gone { now, .. }, Some(text)) = (&mut verdicts[at], self.text(&path))
            else {
                continue;
            };
            if !histories.contains_key(&path) {
                let texts = self.earlier_texts(&path)?.into_iter();
                histories.insert(
                    path.clone(),
                    Vec::from_iter(texts.map(|text| (text, OnceLock::new()))),
                );
            }
            let last_holding = histories[&path].iter().find(|(old, searchable)| {
                searchable.get_or_init(|| Searchable::new(old)).holds(quote)
            });
            *now = last_holding.and_then(|(old, _)| quotes::replacement(quote, old, &text));
        }
        Ok(verdicts)
    }

    /// The quotes that stand in exactly one file, and that file. Each comes with its place, and whether it was in Markdown.
    fn sole_homes(&self, lost: &[(usize, &str, bool)]) -> Result<Vec<(usize, String)>> {
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let quotes = Quotes::new(lost.iter().map(|it| it.1))?;
        let mut homes = vec![Vec::new(); lost.len()];
        let may_be_home = |file: &&String| {
            !file.starts_with(".teamlore/") && !self.checkout.root.join(file).is_symlink()
        };
        for file in self.files.iter().filter(may_be_home) {
            self.text(file)
                .iter()
                .flat_map(|text| quotes.in_text(text))
                .for_each(|found| homes[found].push(file));
        }
        // Code that a changelog or a memory's export still quotes has not moved there.
        Ok(lost
            .iter()
            .zip(homes)
            .filter_map(|(&(at, _, is_prose), mut homes)| {
                homes.retain(|file| is_prose || !file.ends_with(".md"));
                (homes.len() == 1).then(|| (at, homes[0].clone()))
            })
            .collect())
    }
}
