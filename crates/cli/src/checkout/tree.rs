//! The working tree, as anchors see it. Only files that git lists are ever read.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use teamlore_core::{
    code::{
        quotes::{self, Quotes},
        source::Source,
    },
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
/// How many of the latest renaming commits are read.
const RENAMING_COMMITS: &str = "500";
/// Renames may lead in a circle, so no more than this many are followed.
const MAX_RENAMES_FOLLOWED: usize = 50;

/// A quote that is not where its anchor says.
struct LostQuote<'a> {
    /// The anchor's place in the list that is being tested.
    index: usize,
    quote: &'a str,
    /// The file that it was in.
    path: String,
}

/// What git says changed: the old path, and the new one.
fn changes(name_status: &str) -> Vec<(String, String)> {
    let mut fields = name_status
        .split('\0')
        .map(|field| field.trim_start_matches('\n'))
        .filter(|field| !field.is_empty());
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
        if self.has_file(path) { self.checkout.read(path).ok() } else { None }
    }

    /// Whether `path` is a file, a folder with a file in it, or a glob that matches one.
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
            .git(&[&["log", "--format=", "--reverse", "-n", RENAMING_COMMITS], &how[..]].concat());
        let diffs = [self.since.as_deref(), Some("HEAD")].into_iter().flatten();
        let diffs = diffs.filter_map(|from| {
            self.checkout.git(&[&["diff"], &how[..], &["--end-of-options", from, "--"]].concat())
        });
        log.into_iter().chain(diffs).flat_map(|it| changes(&it)).collect()
    }

    /// Returns a file's earlier texts, newest first, as far as this clone has them.
    fn earlier_texts(&self, path: &str) -> Result<Vec<String>> {
        let arguments =
            ["--literal-pathspecs", "log", "-n", VERSIONS_SEARCHED, "--format=%H", "--", path];
        let log = self.checkout.git(&arguments).unwrap_or_default();
        let commits = log.lines().chain(self.since.as_deref());
        let wanted = Vec::from_iter(commits.map(|commit| (commit, path)));
        let versions = self.checkout.committed(&wanted)?.into_iter().flatten();
        Ok(versions.filter_map(|bytes| String::from_utf8(bytes).ok()).collect())
    }

    /// Returns where a file or folder is now, if it has been renamed.
    pub fn renamed(&self, path: &str) -> Option<String> {
        let renames = self.renames.get_or_init(|| self.renames());
        let follow = |path: &String| {
            std::iter::successors(renames.get(path), |&it| renames.get(it))
                .take(MAX_RENAMES_FOLLOWED)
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
        folders.into_iter().exactly_one().ok().filter(|folder| folder.ends_with('/'))
    }

    /// Returns `None` if the file cannot be read as text.
    fn holds(&self, path: &str, anchor: &Anchor) -> Option<bool> {
        if !anchor.is_within_a_file() {
            return Some(self.has(path));
        }
        if !self.has_file(path) {
            return Some(false);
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
        let mut lost = Vec::new();
        for (index, anchor) in anchors.iter().enumerate() {
            if let (Verdict::Gone { .. }, Some(quote)) = (&verdicts[index], &anchor.quote) {
                lost.push(LostQuote { index, quote, path: anchor.file() });
            }
        }
        for (index, file) in self.moved_quotes(&lost)? {
            verdicts[index] = Verdict::Moved(with_name_of(anchors[index], &file));
        }
        self.find_replacements(&lost, &mut verdicts)?;
        Ok(verdicts)
    }

    /// For each quote that is still gone, fills in the lines that have taken its place.
    fn find_replacements(&self, lost: &[LostQuote], verdicts: &mut [Verdict]) -> Result<()> {
        // Each file's earlier texts are read once, and each is parsed only when it is searched.
        let mut histories = HashMap::new();
        for LostQuote { index, quote, path } in lost {
            let (Verdict::Gone { now, .. }, Some(text)) = (&mut verdicts[*index], self.text(path))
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
        Ok(())
    }

    /// Returns the `index` of each lost quote that stands in exactly one other file, with that file.
    fn moved_quotes(&self, lost: &[LostQuote]) -> Result<Vec<(usize, String)>> {
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let quotes = Quotes::new(lost.iter().map(|lost| lost.quote))?;
        let mut homes = vec![Vec::new(); lost.len()];
        let may_be_home = |file: &&String| {
            !file.starts_with(".teamlore/") && !self.checkout.root.join(file).is_symlink()
        };
        // Code that a comment, a test, a changelog or a memory's export still quotes has not moved there.
        let is_alike = |old: &str, file: &str| {
            (old.ends_with(".md") || !file.ends_with(".md")) && (!is_test(file) || is_test(old))
        };
        let is_worth_reading = |file: &&String| lost.iter().any(|lost| is_alike(&lost.path, file));
        for file in self.listed.keys().filter(is_worth_reading).filter(may_be_home) {
            let Some(text) = self.text(file) else { continue };
            for found in quotes.in_text(&text) {
                let LostQuote { quote, path: old, .. } = &lost[found];
                if is_alike(old, file) && file != old && Source::new(file, &text).holds(quote) {
                    homes[found].push(file);
                }
            }
        }
        let sole = lost.iter().zip(homes).filter(|(_, homes)| homes.len() == 1);
        Ok(sole.map(|(lost, homes)| (lost.index, homes[0].clone())).collect())
    }
}
