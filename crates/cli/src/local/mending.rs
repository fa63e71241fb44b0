//! Settles a memory whose code this checkout has changed: in its file if it has one, or else on the server.

use anyhow::{Context, Result, ensure};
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

/// Returns the anchors that no longer hold, each with what it becomes if the memory is still true.
fn followed(checkout: &Checkout, anchors: &[Anchor]) -> Result<Vec<(Anchor, Option<Anchor>)>> {
    let tree = Tree::read(checkout, checkout.start_of_work(None))?;
    let verdicts = tree.verdicts(&Vec::from_iter(anchors))?;
    let follow = |(old, verdict): (&Anchor, Verdict)| {
        let new = match verdict {
            Verdict::Holds | Verdict::Unknown => return None,
            Verdict::Moved(path) => Some(Anchor { path, ..old.clone() }),
            Verdict::Gone { missing: Missing::File, .. } => None,
            // With no lines to follow, it is still about that file.
            Verdict::Gone { now, .. } => Some(Anchor {
                path: tree
                    .renamed(&old.file())
                    .filter(|_| !tree.has_file(&old.file()))
                    .unwrap_or(old.file()),
                quote: now,
            }),
        };
        Some((old.clone(), new))
    };
    Ok(anchors.iter().zip(verdicts).filter_map(follow).collect())
}

impl Mending {
    /// Returns a reply with `file` if it changed one, and otherwise the server's.
    pub async fn run(self, knowledge: &Knowledge, checkout: &Checkout) -> Result<Value> {
        ensure!(
            !self.retire || self.content.is_none() && self.anchors.is_none(),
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
            anyhow::bail!("{} is no file in {FOLDER}/", self.memory)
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
            .filter(|_| !(may_settle_now && checkout.is_default_branch(&checkout.head().branch)))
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
            let followed = followed(checkout, &memory.state.anchors)?;
            input.broken = followed.iter().map(|(old, _)| old.key()).collect();
            if !followed.is_empty() {
                input.anchors.get_or_insert_with(|| {
                    followed.into_iter().filter_map(|(_, new)| new).collect()
                });
            }
        }
        Ok(client.call_raw(&input).await?)
    }

    fn in_file(self, files: &MemoryFiles, path: &str) -> Result<Value> {
        if self.retire {
            files.remove(path)?;
            return Ok(
                json!({ "file": path, "file_note": format!("Deleted {path}. Commit that with your change.") }),
            );
        }
        let old = files.read(path).with_context(|| path.to_owned())?;
        let mut new = old.clone();
        let followed = followed(&files.checkout, &old.anchors)?;
        new.anchors.retain(|anchor| followed.iter().all(|(broken, _)| broken != anchor));
        let is_lost = |(old, new): &(Anchor, Option<Anchor>)| {
            new.as_ref().is_none_or(|new| old.is_within_a_file() && !new.is_within_a_file())
        };
        let lost = followed.iter().find(|pair| self.anchors.is_none() && is_lost(pair));
        let remark = lost.map(|(old, _)| format!(" Nothing has taken the place of {}, so give new anchors if you know where its code is.", old.path));
        for anchor in self
            .anchors
            .unwrap_or_else(|| followed.into_iter().filter_map(|(_, new)| new).collect())
        {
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
        let note =
            format!("Updated {path}. Commit it with your change.{}", remark.unwrap_or_default());
        Ok(
            json!({ "file": path, "content": new.content, "anchors": new.anchors, "file_note": note }),
        )
    }
}
