//! Anchors against the working tree. Only the anchored files are read, so the checkout's size does not matter.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use teamlore_core::{
    code::{mistakes::Patterns, quotes::squeezed, source::Source},
    memories::{Anchor, Missing},
    text::{nearest, paths},
};

use super::{Checkout, guard};

/// Reads an anchor as someone types it: `PATH`, `PATH#NAME`, or `PATH:10-20` to quote those lines.
pub fn typed(checkout: Option<&Checkout>, text: &str) -> Result<Anchor> {
    let (path, lines) = paths::split_lines(text.trim());
    let (path, name) = paths::split_name(path);
    let mut from_root = checkout.map_or_else(|| path.to_owned(), |it| it.path_from_root(path));
    if path.ends_with('/') && !from_root.ends_with('/') {
        from_root.push('/');
    }
    if let Some(name) = name {
        return Ok(Anchor { path: format!("{from_root}#{name}"), quote: None });
    }
    let Some([first, last]) = lines else { return Ok(Anchor { path: from_root, quote: None }) };
    // If git cannot open the checkout, that is the error to give.
    Checkout::here_or_why_not()?;
    let checkout =
        checkout.context("an anchor's lines can be quoted only inside a git checkout")?;
    ensure!(
        checkout.root.join(&from_root).exists(),
        "cannot read {path}: there is no such file{}",
        checkout.suggestion_for(&from_root)
    );
    let real = match guard::inside(&checkout.root, &from_root) {
        Ok(real) if !checkout.ignores(&from_root) => real,
        _ => bail!("{path} is outside the checkout, or ignored by git"),
    };
    let file = guard::read(&real)?;
    let all = Vec::from_iter(file.trim_start_matches('\u{feff}').lines());
    let quoted = first.checked_sub(1).and_then(|start| all.get(start..last));
    let quote = quoted.unwrap_or_default().join("\n");
    ensure!(!quote.trim().is_empty(), "{text} quotes nothing; the file ends at line {}", all.len());
    Ok(Anchor { path: from_root, quote: Some(quote) })
}

/// The file or folder that an anchor names. A glob names none.
fn named_path(anchor: &Anchor) -> Option<String> {
    Some(anchor.file()).filter(|path| paths::glob(path).is_none())
}

impl Checkout {
    /// Returns what of `anchor` this checkout lacks. `None` if it holds, or cannot be tested here.
    pub fn missing_part(&self, anchor: &Anchor) -> Option<Missing> {
        let path = named_path(anchor)?;
        anchor.check().ok()?;
        if self.root.join(&path).symlink_metadata().is_err() {
            return if self.is_not_checked_out(&path) { None } else { Some(Missing::File) };
        }
        if !anchor.is_within_a_file() {
            return None;
        }
        let text = self.read(&path).ok()?;
        if Source::new(&path, &text).has(anchor) { None } else { Some(Missing::Quote) }
    }

    /// Whether a file that is not here is in a submodule that was not cloned, or outside a sparse checkout.
    fn is_not_checked_out(&self, path: &str) -> bool {
        // Git makes an empty folder only for a submodule that has not been cloned.
        let folder = self.root.join(path).ancestors().find_map(|above| above.read_dir().ok());
        let is_in_submodule = folder.is_some_and(|mut entries| entries.next().is_none())
            && self.root.join(".gitmodules").exists();
        let is_outside_sparse_checkout = self.is_set("core.sparseCheckout")
            && self
                .git(&["--literal-pathspecs", "ls-files", "-t", "--", path])
                .is_some_and(|tags| tags.starts_with('S'));
        is_in_submodule || is_outside_sparse_checkout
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
            match self.missing_part(anchor) {
                Some(Missing::Quote) if anchor.quote.is_none() => bail!(
                    "{} has no `{}` outside its comments",
                    anchor.file(),
                    anchor.name().unwrap_or_default()
                ),
                Some(Missing::Quote) => bail!(
                    "{path} does not have the quoted lines. \
                     Copy whole lines of code exactly, or give them as {path}:FIRST-LAST"
                ),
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
        let listed = self.list_files()?;
        let files = listed.split_terminator('\0').filter(|path| patterns.any_applies_to(path));
        let matches = files.flat_map(|path| {
            patterns.repeats(path, &self.read(path).unwrap_or_default(), |_, _| true)
        });
        let places = Vec::from_iter(
            matches.take(TOO_MANY).map(|found| format!("{}:{}", found.path, found.line)),
        );
        match places.len() {
            0 => None,
            TOO_MANY => Some(format!(
                "`warn_on` matches too much: {TOO_MANY} lines or more, such as {}. \
                 Narrow it, or anchor the memory to a folder or glob.",
                places[..3].join(", ")
            )),
            _ => Some(format!(
                "`warn_on` matches now at {}. \
                 Each is the same mistake, or shows that the pattern is too wide.",
                places.join(", ")
            )),
        }
    }

    /// Returns the end of a sentence that names the file which may be meant, or no text.
    fn suggestion_for(&self, path: &str) -> String {
        let listed = self.list_files().unwrap_or_default();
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
        let Some(branch) = self.default_branch() else { return false };
        let Some(tip) = branch.references.first() else { return false };
        let named =
            Vec::from_iter(anchors.iter().filter_map(|anchor| Some((named_path(anchor)?, anchor))));
        let wanted = Vec::from_iter(named.iter().map(|(path, _)| (tip.as_str(), path.as_str())));
        let Ok(files) = self.committed(&wanted) else { return false };
        named.iter().zip(files).all(|((path, anchor), file)| {
            let Some(file) = file else { return false };
            !anchor.is_within_a_file()
                || Source::new(path, &String::from_utf8_lossy(&file)).has(anchor)
        })
    }
}
