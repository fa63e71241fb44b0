//! The working tree, as anchors see it. Only files that git lists are ever read.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use teamlore_core::{
    code::quotes::{self, Quotes},
    code::source::Source,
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

struct Listed {
    is_outside_sparse_checkout: bool,
}

pub struct Tree<'a> {
    checkout: &'a Checkout,
    /// What git lists. Few of these are ever asked about, so the disk is asked only then.
    listed: BTreeMap<String, Listed>,
    /// Listed, but not here to be read.
    opaque: OnceLock<Vec<String>>,
    /// Where renames were last looked for.
    since: Option<String>,
    renames: OnceLock<HashMap<String, String>>,
    /// `None` for a file that is not text.
    sources: RefCell<HashMap<String, Option<Source>>>,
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

fn is_test(path: &str) -> bool {
    path.split(['/', '_', '.', '-'])
        .any(|word| ["test", "tests", "spec", "testdata", "fixtures"].contains(&word))
}

/// Returns `file`, with the anchor's `#NAME` if it has one.
fn with_name_of(anchor: &Anchor, file: &str) -> String {
    anchor.name().map_or_else(|| file.into(), |name| format!("{file}#{name}"))
}

impl<'a> Tree<'a> {
    pub fn read(checkout: &'a Checkout, since: Option<String>) -> Result<Self> {
        let listed = checkout
            .git(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])
            .context("git cannot list the files")?;
        let entry = |line: &str| {
            let (tag, path) = line.split_once(' ')?;
            Some((path.to_owned(), Listed { is_outside_sparse_checkout: tag == "S" }))
        };
        Ok(Self {
            checkout,
            listed: listed.split('\0').filter_map(entry).collect(),
            opaque: OnceLock::new(),
            since,
            renames: OnceLock::new(),
            sources: RefCell::default(),
        })
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.listed.contains_key(path)
            && self.checkout.root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.has_file(path).then(|| self.checkout.read(path).ok())?
    }

    fn has(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        let from_folder = self.listed.range(folder.clone()..).map(|(file, _)| file);
        self.has_file(path)
            || from_folder.take_while(|file| file.starts_with(&folder)).any(|it| self.has_file(it))
            || paths::glob(path).is_some_and(|glob| {
                self.listed.keys().any(|file| glob.is_match(file) && self.has_file(file))
            })
    }

    fn is_opaque(&self, path: &str) -> bool {
        let opaque = self.opaque.get_or_init(|| self.list_opaque());
        !opaque.is_empty() && paths::cover(path, opaque).is_some()
    }

    fn list_opaque(&self) -> Vec<String> {
        let mut opaque = Vec::new();
        for (path, listed) in &self.listed {
            let found = self.checkout.root.join(path).symlink_metadata();
            // A folder that git lists is another repository.
            if found.map_or(listed.is_outside_sparse_checkout, |found| found.is_dir()) {
                opaque.push(path.trim_end_matches('/').to_owned());
            }
        }
        opaque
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

    /// Returns `None` if the file cannot be read as text.
    fn holds(&self, path: &str, anchor: &Anchor) -> Option<bool> {
        if !anchor.is_within_a_file() || !self.has_file(path) {
            return Some(!anchor.is_within_a_file() && self.has(path));
        }
        let mut sources = self.sources.borrow_mut();
        let source = sources
            .entry(path.into())
            .or_insert_with(|| self.text(path).map(|text| Source::new(path, &text)));
        source.as_ref().map(|source| source.has(anchor))
    }

    /// Follows a rename, but does not look for a quote in other files.
    fn verdict(&self, anchor: &Anchor) -> Verdict {
        let path = anchor.file();
        match self.holds(&path, anchor) {
            Some(true) => return Verdict::Holds,
            Some(false) if !self.is_opaque(&path) => {}
            _ => return Verdict::Unknown,
        }
        if self.has_file(&path) {
            return Verdict::Gone { missing: Missing::Quote, now: None };
        }
        match self.renamed(&path) {
            Some(file) if self.holds(file.trim_end_matches('/'), anchor) == Some(true) => {
                Verdict::Moved(with_name_of(anchor, &file))
            }
            Some(_) => Verdict::Gone { missing: Missing::Quote, now: None },
            None => Verdict::Gone { missing: Missing::File, now: None },
        }
    }

    pub fn verdicts(&self, anchors: &[&Anchor]) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::from_iter(anchors.iter().map(|anchor| self.verdict(anchor)));
        let gone = anchors
            .iter()
            .enumerate()
            .filter(|(at, _)| matches!(verdicts[*at], Verdict::Gone { .. }));
        let lost = Vec::from_iter(
            gone.filter_map(|(at, anchor)| Some((at, anchor.quote.as_deref()?, anchor.file()))),
        );
        for (at, file) in self.sole_homes(&lost)? {
            verdicts[at] = Verdict::Moved(with_name_of(anchors[at], &file));
        }
        let mut histories = HashMap::new();
        for (at, quote, path) in &lost {
            let (Verdict::Gone { now, .. }, Some(text)) = (&mut verdicts[*at], self.text(path))
            else {
                continue;
            };
            if !histories.contains_key(path) {
                let texts = self.earlier_texts(path)?.into_iter();
                histories.insert(path, Vec::from_iter(texts.map(|text| (text, OnceLock::new()))));
            }
            let last_holding = histories[path]
                .iter()
                .find(|(old, source)| source.get_or_init(|| Source::new(path, old)).holds(quote));
            *now = match last_holding {
                Some((old, _)) => quotes::replacement(path, quote, old, &text),
                // It was quoted from a change that was never committed.
                None if !self.checkout.is_shallow() => quotes::closest(quote, &text),
                None => None,
            };
        }
        Ok(verdicts)
    }

    /// The quotes that stand in exactly one file, and that file. Each comes with its place, and the file that it was in.
    fn sole_homes(&self, lost: &[(usize, &str, String)]) -> Result<Vec<(usize, String)>> {
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let quotes = Quotes::new(lost.iter().map(|it| it.1))?;
        let mut homes = vec![Vec::new(); lost.len()];
        let may_be_home = |file: &&String| {
            !file.starts_with(".teamlore/") && !self.checkout.root.join(file).is_symlink()
        };
        // Code that a comment, a test, a changelog or a memory's export still quotes has not moved there.
        let is_alike = |old: &str, file: &str| {
            (old.ends_with(".md") || !file.ends_with(".md")) && (!is_test(file) || is_test(old))
        };
        let is_worth_reading = |file: &&String| lost.iter().any(|(_, _, old)| is_alike(old, file));
        for file in self.listed.keys().filter(is_worth_reading).filter(may_be_home) {
            let Some(text) = self.text(file) else { continue };
            for found in quotes.in_text(&text) {
                let (_, quote, old) = &lost[found];
                if is_alike(old, file) && file != old && Source::new(file, &text).holds(quote) {
                    homes[found].push(file);
                }
            }
        }
        let sole = lost.iter().zip(homes).filter(|(_, homes)| homes.len() == 1);
        Ok(sole.map(|((at, ..), homes)| (*at, homes[0].clone())).collect())
    }
}
