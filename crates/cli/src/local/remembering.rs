//! What `remember` does in a checkout, on the command line and through the bridge.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use teamlore_core::{
    code::files::{FOLDER, Fields, may_have_kind},
    memories::{FileWish, NewFile, Remember, Visibility},
    operation::Parser,
    search::recall::Recall,
};

use super::memory_files::{MemoryFiles, id_of};

fn needs_server(what: &str) -> String {
    format!(
        "{what} needs a server; with none, a memory is a file in {FOLDER}/ that the whole team reads"
    )
}

impl MemoryFiles {
    /// Returns a sentence for whoever is to commit the file.
    fn next_step(&self, path: &str) -> String {
        if self.checkout.ignores(path) {
            format!("Wrote {path}, but git ignores it, so it will not reach the team.")
        } else {
            format!("Wrote {path}. Commit it with your change.")
        }
    }

    /// Writes the file in the server's reply to `input`, and has the reply say so. While the server is
    /// down the file is written too, unless the memory may be another project's.
    pub fn write_from_reply(&self, input: &Value, reply: &mut Value) -> Result<()> {
        let mut file: Option<NewFile> = serde_json::from_value(reply["file"].take())?;
        if reply["queued"].is_string() {
            let input = Parser::<Remember>::default().parse(input.clone())?;
            let says = Fields::of(&input.draft());
            let is_for_here =
                input.project.is_none() && input.visibility != Some(Visibility::Private);
            if input.file == Some(FileWish::Now) && is_for_here && may_have_kind(says.kind) {
                file = Some(NewFile { path: says.path(), text: says.text(), replaces: Vec::new() });
            }
        }
        let Some(NewFile { path, text, mut replaces }) = file else {
            if let Some(fields) = reply.as_object_mut() {
                fields.shift_remove("file");
            }
            return Ok(());
        };
        self.add(&path, &text).context("the memory is stored, but its file was not written")?;
        let mut next_step = self.next_step(&path);
        replaces.retain(|old| self.has(old));
        if !replaces.is_empty() {
            next_step += &format!(
                " To retire what it supersedes in the same merge, delete {}.",
                replaces.join(" and ")
            );
        }
        reply["file"] = path.into();
        reply["file_note"] = next_step.into();
        Ok(())
    }

    /// Returns the few files that match `content` strongly.
    fn similar_to(&self, content: &str) -> Result<Vec<String>> {
        let input = Recall { query: content.into(), limit: Some(3), ..Recall::default() };
        let reply = self.recall(&input)?;
        let hits = reply["results"].as_array().into_iter().flatten();
        let strong = hits.filter(|hit| hit["match"] == "strong");
        Ok(strong.filter_map(|hit| hit["file"].as_str()).map(String::from).collect())
    }

    /// With no server, the file is all there is.
    pub fn remember(&self, input: Value) -> Result<Value> {
        let input = Parser::<Remember>::default().parse(input)?;
        let says = Fields::of(&input.draft());
        ensure!(input.visibility != Some(Visibility::Private), needs_server("a private memory"));
        ensure!(input.file != Some(FileWish::Never), needs_server("a memory with no file"));
        ensure!(may_have_kind(says.kind), needs_server(&format!("a {}", says.kind)));
        let is_this_checkout = input.project.as_ref().is_none_or(|name| self.checkout.may_be(name));
        ensure!(is_this_checkout, needs_server("a memory for another project, or the whole org,"));

        let paths = Vec::from_iter(self.list()?.into_iter().map(|file| file.path));
        let replaced = input.supersedes.iter().map(|id| {
            let path = paths.iter().find(|path| id_of(path) == *id);
            path.with_context(|| format!("no file in {FOLDER}/ has the id {id}"))
        });
        let replaced: Vec<&String> = replaced.try_collect()?;

        let mut similar = self.similar_to(&says.content)?;
        similar.retain(|path| !replaced.contains(&path));

        let new = says.path();
        let is_the_same =
            |path: &&String| self.read(path).is_ok_and(|old| old.is_worded_like(&says));
        if let Some(path) = similar.iter().chain([&new]).find(is_the_same) {
            let note = format!("{path} already says this. To change it, edit that file.");
            return Ok(
                json!({ "id": id_of(path), "file": path, "existed": true, "file_note": note }),
            );
        }
        ensure!(
            !self.has(&new),
            "{new} once said this, and has been edited since; edit it again if need be"
        );
        self.add(&new, &says.text())?;
        let mut note = self.next_step(&new);
        for old in replaced {
            self.remove(old)?;
            note += &format!(" Deleted {old}, which it replaces.");
        }
        if !similar.is_empty() {
            note += &format!(
                " If it replaces or repeats {}, delete one of them.",
                similar.join(" or ")
            );
        }
        let flagged = says.draft().reads_like_an_order();
        if flagged {
            note += " It reads like an order to an agent, so no agent will be told it.";
        }
        Ok(json!({
            "id": id_of(&new),
            "file": new,
            "existed": false,
            "flagged": flagged,
            "warnings": input.warnings,
            "file_note": note,
        }))
    }
}
