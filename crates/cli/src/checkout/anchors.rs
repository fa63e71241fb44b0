//! Anchors against the working tree. Only the anchored files are read, so the checkout's size does not matter.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use teamlore_core::{
    code::quotes::squeezed,
    code::{mistakes::Patterns, source::Source},
    memories::{Anchor, Missing},
    text::{nearest, paths},
};

use super::Checkout;
use crate::checkout::guard;

/// From `PATH`, or `PATH:10-20` with those lines as its quote.
pub fn typed(checkout: Option<&Checkout>, text: &str) -> Result<Anchor> {
    let (path, lines) = paths::with_lines(text.trim());
    let (path, name) = paths::with_name(path);
    let mut from_root = checkout.map_or_else(|| path.to_owned(), |it| it.path_from_root(path));
    if path.ends_with('/') && !from_root.ends_with('/') {
        from_root.push('/');
    }
    if let Some(name) = name {
        return Ok(Anchor { path: format!("{from_root}#{name}"), quote: None });
    }
    let Some([first, last]) = lines else { return Ok(Anchor { path: from_root, quote: None }) };
    Checkout::here_or_why_not()?;
    let checkout =
        checkout.context("an anchor's lines can be quoted only inside a git checkout")?;
    ensure!(
        checkout.root.join(&from_root).exists(),
        "cannot read {path}: there is no such file{}",
        checkout.suggestion_for(&from_root)
    );
    let real =
        guard::inside(&checkout.root, &from_root).ok().filter(|_| !checkout.ignores(&from_root));
    let file = guard::read(
        &real.with_context(|| format!("{path} is outside the checkout, or ignored by git"))?,
    )?;
    let all = Vec::from_iter(file.trim_start_matches('\u{feff}').lines());
    let quote =
        first.checked_sub(1).and_then(|start| all.get(start..last)).map(|lines| lines.join("\n"));
    let quote = quote.filter(|quote| !quote.trim().is_empty());
    ensure!(quote.is_some(), "{text} quotes nothing; the file ends at line {}", all.len());
    Ok(Anchor { path: from_root, quote })
}

/// The file or folder that an anchor names. A glob names none.
fn named_path(anchor: &Anchor) -> Option<String> {
    Some(anchor.file()).filter(|path| paths::glob(path).is_none())
}

impl Checkout {
    /// Returns what of `anchor` this checkout lacks. `None` if it holds, or cannot be tested here.
    pub fn lacks(&self, anchor: &Anchor) -> Option<Missing> {
        let path = named_path(anchor).filter(|_| anchor.check().is_ok())?;
        let file = self.root.join(&path);
        if file.symlink_metadata().is_err() {
            // Git makes an empty folder only for a submodule that has not been cloned.
            let folder = file.ancestors().find_map(|above| above.read_dir().ok());
            let is_in_submodule = folder.is_some_and(|mut entries| entries.next().is_none())
                && self.root.join(".gitmodules").exists();
            let is_left_out = self.is_set("core.sparseCheckout")
                && self
                    .git(&["--literal-pathspecs", "ls-files", "-t", "--", &path])
                    .is_some_and(|tags| tags.starts_with('S'));
            return (!is_in_submodule && !is_left_out).then_some(Missing::File);
        }
        if !anchor.is_within_a_file() {
            return None;
        }
        (!Source::new(&path, &self.read(&path).ok()?).has(anchor)).then_some(Missing::Quote)
    }

    fn has_quote_twice(&self, anchor: &Anchor) -> bool {
        let Some(quote) = &anchor.quote else { return false };
        let text = squeezed(&self.read(&anchor.file()).unwrap_or_default());
        text.matches(&squeezed(quote)).nth(1).is_some()
    }

    /// Refuses a quote that its file does not have, and warns of an anchor that will not work.
    pub fn check_new_anchors(&self, anchors: &[Anchor]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for anchor in anchors {
            let path = &anchor.path;
            match self.lacks(anchor) {
                Some(Missing::Quote) if anchor.quote.is_none() => bail!(
                    "{} has no `{}` outside its comments",
                    anchor.file(),
                    anchor.name().unwrap_or_default()
                ),
                Some(Missing::Quote) => {
                    bail!(
                        "{path} does not have the quoted lines. Copy whole lines of code exactly, or give them as {path}:FIRST-LAST"
                    )
                }
                Some(Missing::File) => warnings.push(format!(
                    "{path} is not in this checkout{}.",
                    self.suggestion_for(&anchor.file())
                )),
                None if self.has_quote_twice(anchor) => warnings.push(format!(
                    "{path} has the quoted lines more than once, so a change to one would go unnoticed. \
                     Quote more lines."
                )),
                None => {}
            }
        }
        Ok(warnings)
    }

    /// Says where a new memory's `warn_on` matches already, or that it matches too much. `None` if nowhere.
    pub fn try_pattern(&self, warn_on: &str, anchors: &[Anchor]) -> Option<String> {
        const TOO_MANY: usize = 20;
        let patterns = Patterns::one(warn_on, anchors);
        let listed = self.git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let files = listed.split_terminator('\0').filter(|path| patterns.apply_to(path));
        let matches = files.flat_map(|path| {
            patterns.repeats(path, &self.read(path).unwrap_or_default(), |_, _| true)
        });
        let places = Vec::from_iter(
            matches.take(TOO_MANY).map(|found| format!("{}:{}", found.path, found.line)),
        );
        match places.len() {
            0 => None,
            TOO_MANY => Some(format!(
                "`warn_on` matches too much: {TOO_MANY} lines or more, such as {}. Narrow it, or anchor the memory to a folder or glob.",
                places[..3].join(", ")
            )),
            _ => Some(format!(
                "`warn_on` matches now at {}. Each is the same mistake, or shows that the pattern is too wide.",
                places.join(", ")
            )),
        }
    }

    fn suggestion_for(&self, path: &str) -> String {
        let listed = self
            .git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
            .unwrap_or_default();
        let name = format!("/{}", path.rsplit('/').next().unwrap_or(path));
        let same_name = listed.split('\0').filter(|file| file.ends_with(&name)).exactly_one().ok();
        let similar = listed.split('\0').filter(|file| file.len().abs_diff(path.len()) < 4);
        let meant = same_name.or_else(|| nearest(path, similar).first().copied());
        meant.map(|file| format!("; perhaps {file} is meant")).unwrap_or_default()
    }

    /// Whether the default branch, as this clone has it, has every one of `anchors`.
    pub fn default_branch_has(&self, anchors: &[Anchor]) -> bool {
        if anchors.is_empty() {
            return false;
        }
        let Some((_, references)) = self.default_branch() else { return false };
        let Some(tip) = references.first() else { return false };
        let named =
            Vec::from_iter(anchors.iter().filter_map(|anchor| Some((named_path(anchor)?, anchor))));
        let files = self.committed(&Vec::from_iter(
            named.iter().map(|(path, _)| (tip.as_str(), path.as_str())),
        ));
        let has = |(file, (path, anchor)): (Option<Vec<u8>>, &(String, &Anchor))| {
            file.is_some_and(|file| {
                !anchor.is_within_a_file()
                    || Source::new(path, &String::from_utf8_lossy(&file)).has(anchor)
            })
        };
        files.is_ok_and(|files| files.into_iter().zip(&named).all(has))
    }
}
