//! Settles a memory whose code this checkout has changed: in its file if it has one, or else on the server.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    access::Scope,
    code::{
        anchors::{ListAnchors, Mend},
        files::{FOLDER, Fields},
    },
    id::MemoryId,
    identity::members::WhoAmI,
    memories::{Anchor, GetMemory, Missing},
};

use super::{
    knowledge::Knowledge,
    memory_files::{MemoryFiles, id_of},
};
use crate::checkout::{
    Checkout,
    tree::{Tree, Verdict},
};

pub struct Mending {
    /// Its id, or its file's name or path.
    pub memory: String,
    pub version: Option<i32>,
    pub content: Option<String>,
    /// In place of those that no longer hold.
    pub anchors: Option<Vec<Anchor>>,
    pub retire: bool,
    pub note: Option<String>,
}

/// An anchor that no longer holds.
struct Broken {
    old: Anchor,
    /// What it becomes if the memory is still true. `None` if its file is gone.
    new: Option<Anchor>,
}

impl Broken {
    /// Whether nothing has taken the place of its file, or of the lines or name in it.
    fn is_lost(&self) -> bool {
        self.new.as_ref().is_none_or(|new| self.old.is_within_a_file() && !new.is_within_a_file())
    }
}

fn broken_anchors(checkout: &Checkout, anchors: &[Anchor]) -> Result<Vec<Broken>> {
    let tree = Tree::read(checkout, checkout.start_of_work(None))?;
    let verdicts = tree.verdicts(&Vec::from_iter(anchors))?;
    let mut broken = Vec::new();
    for (old, verdict) in anchors.iter().zip(verdicts) {
        let new = match verdict {
            Verdict::Holds | Verdict::Unknown => continue,
            Verdict::Moved(path) => Some(Anchor { path, ..old.clone() }),
            Verdict::Gone { missing: Missing::File, .. } => None,
            // With no lines to follow, it is still about that file.
            Verdict::Gone { now, .. } => {
                let path = match tree.renamed(&old.file()) {
                    Some(renamed) if !tree.has_file(&old.file()) => renamed,
                    _ => old.file(),
                };
                Some(Anchor { path, quote: now })
            }
        };
        broken.push(Broken { old: old.clone(), new });
    }
    Ok(broken)
}

fn replacements(broken: Vec<Broken>) -> Vec<Anchor> {
    broken.into_iter().filter_map(|anchor| anchor.new).collect()
}

impl Mending {
    /// Returns a reply with `file` if it changed one, and otherwise the server's.
    pub async fn run(self, knowledge: &Knowledge, checkout: &Checkout) -> Result<Value> {
        ensure!(
            !self.retire || (self.content.is_none() && self.anchors.is_none()),
            "`retire` goes without `content` and `anchors`"
        );
        let missing = checkout.check_new_anchors(self.anchors.as_deref().unwrap_or_default())?;
        ensure!(missing.is_empty(), "{}", missing.join(" "));
        let files = MemoryFiles { checkout: checkout.clone() };
        let paths = Vec::from_iter(files.list()?.into_iter().map(|file| file.path));
        let readings = [
            self.memory.clone(),
            checkout.path_from_root(&self.memory),
            format!("{FOLDER}/{}", self.memory),
        ];
        if let Some(path) =
            paths.iter().find(|path| readings.contains(path) || id_of(path).as_str() == self.memory)
        {
            return self.in_file(&files, path);
        }
        let Knowledge::Server(client) = knowledge else {
            bail!("{} is no file in {FOLDER}/", self.memory)
        };
        let id: MemoryId = self.memory.parse().with_context(|| {
            format!("{} is no memory's id, and no file in {FOLDER}/", self.memory)
        })?;
        self.by_id(client, &files, id).await
    }

    async fn by_id(self, client: &Client, files: &MemoryFiles, id: MemoryId) -> Result<Value> {
        let checkout = &files.checkout;
        let memory = client.call(&GetMemory { id: id.clone(), as_of: None, version: None }).await?;
        let listed =
            client.call(&ListAnchors { ids: vec![id.clone()], ..ListAnchors::default() }).await;
        // A memory of another project is about another repository's code.
        let own = listed.ok().and_then(|mut list| list.items.pop());
        let file = own.as_ref().and_then(|own| own.file.as_ref()).filter(|path| files.has(path));
        let may_settle_now = memory.stale.is_some()
            && client.call(&WhoAmI {}).await?.scopes.contains(&Scope::Review);
        // A reviewer on the default branch has no pull request to put it in.
        if let Some(path) = file
            && !(may_settle_now && checkout.is_default_branch(&checkout.head().branch))
        {
            return self.in_file(files, path);
        }
        let mut input = Mend {
            id,
            version: self.version.unwrap_or(memory.version),
            content: self.content,
            anchors: self.anchors,
            broken: Vec::new(),
            retire: self.retire,
            note: self.note,
        };
        if own.is_some() && memory.stale.is_none() && !input.retire {
            let broken = broken_anchors(checkout, &memory.state.anchors)?;
            input.broken = broken.iter().map(|anchor| anchor.old.key()).collect();
            if !broken.is_empty() && input.anchors.is_none() {
                input.anchors = Some(replacements(broken));
            }
        }
        Ok(client.call_raw(&input).await?)
    }

    fn in_file(self, files: &MemoryFiles, path: &str) -> Result<Value> {
        if self.retire {
            files.remove(path)?;
            let note = format!("Deleted {path}. Commit that with your change.");
            return Ok(json!({ "file": path, "file_note": note }));
        }
        let old = files.read(path).with_context(|| path.to_owned())?;
        let mut new = old.clone();
        let broken = broken_anchors(&files.checkout, &old.anchors)?;
        new.anchors.retain(|anchor| broken.iter().all(|broken| broken.old != *anchor));
        let mut note = format!("Updated {path}. Commit it with your change.");
        if self.anchors.is_none()
            && let Some(lost) = broken.iter().find(|anchor| anchor.is_lost())
        {
            note += &format!(
                " Nothing has taken the place of {}, \
                 so give new anchors if you know where its code is.",
                lost.old.path
            );
        }
        for anchor in self.anchors.unwrap_or_else(|| replacements(broken)) {
            if !new.anchors.contains(&anchor) {
                new.anchors.push(anchor);
            }
        }
        new.content = self.content.unwrap_or(new.content);
        // Read back, so that it is checked as any file is.
        let new = Fields::parse(&Fields::of(&new.draft()).text())?;
        ensure!(
            new != old,
            "the anchors in {path} hold in this checkout, so there is nothing to mend"
        );
        files.write(path, &new)?;
        Ok(json!({
            "file": path,
            "content": new.content,
            "anchors": new.anchors,
            "file_note": note,
        }))
    }
}
