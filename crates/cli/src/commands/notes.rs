//! `teamlore notes`.

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use teamlore_core::{
    code::files::{FOLDER, notes::WriteNotes},
    id::MemoryId,
};

use crate::{
    agents::committed::{files_alone, project_of},
    checkout::Checkout,
    forges::{check::check_work, findings::Finding},
    local::{knowledge::Knowledge, memory_files::MemoryFiles, notes::Plan},
    output,
    session::Session,
};

#[derive(Args)]
pub struct Notes {
    /// Also write these memories, though they were extracted, moved in or kept out.
    #[arg(value_name = "ID")]
    ids: Vec<MemoryId>,
    /// Also write the confirmed memories that have no file, but for imported ones.
    #[arg(long)]
    all: bool,
    /// Also take your drafts from this branch, though this checkout does not descend from them.
    #[arg(long, alias = "branch", value_name = "BRANCH")]
    from: Vec<String>,
    /// For a checkout whose remotes name no project.
    #[arg(long, short)]
    project: Option<teamlore_core::projects::ProjectRef>,
    /// Only show what would change.
    #[arg(long)]
    dry_run: bool,
}

fn render(plan: &Plan, dry_run: bool) -> String {
    let would = if dry_run { "would be " } else { "" };
    let mut text = String::new();
    for (verb, paths) in
        [("added", &plan.added), ("updated", &plan.updated), ("removed", &plan.removed)]
    {
        text.extend(paths.iter().map(|path| format!("{would}{verb:<9} {path}\n")));
    }
    let has_changed = !text.is_empty();
    for id in &plan.withdrawn {
        text += &format!("{would}withdrawn {id}, since its file was deleted\n");
    }
    for path in &plan.kept {
        text += &format!("kept      {path}, which was edited here; its memory has changed too\n");
    }
    for (place, count) in plan.left_out.iter().counts().into_iter().sorted() {
        let count = output::count(count, "memory", "memories");
        // A place is a memory's id or a branch.
        let flag = if place.parse::<MemoryId>().is_ok() { "" } else { "--from " };
        text += &format!(
            "Left out {count} from work that this checkout lacks; \
             `teamlore notes {flag}{place}` takes that in.\n"
        );
    }
    if !has_changed {
        text += &format!("{FOLDER}/ is up to date.");
    } else if !dry_run {
        text += "Commit these with your change. ";
        match &plan.waiting_for {
            None => text += "Merging confirms them.",
            Some(needed) => text += &format!("Once merged, they wait for {needed}."),
        }
    }
    text
}

impl Notes {
    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::required()?;
        let files = MemoryFiles { checkout: checkout.clone() };
        let mut plan = Plan::default();
        let mut knowledge = Knowledge::Files(MemoryFiles { checkout: checkout.clone() });
        if files_alone(&checkout, None)?.is_none() {
            // Another project's memories must not end up in this repository.
            let project = checkout.project_or(self.project).or_else(|| project_of(&checkout));
            let client = Session::open(json).await?.client.in_project(project);
            let input = WriteNotes { project: None, all: self.all, ids: self.ids };
            plan = Plan::of(&client, &files, &input, &self.from).await?;
            if !self.dry_run {
                plan.carry_out(&client, &checkout).await?;
            }
            knowledge = Knowledge::Server(client);
        }
        for (path, parsed) in files.read_all()? {
            if let Err(problem) = parsed {
                output::warn(&format!("{path} is no memory: {problem:#}"));
            }
        }
        if plan.added.first().is_some_and(|path| checkout.ignores(path)) {
            output::warn(&format!("git ignores {FOLDER}/, so it will not reach the pull request"));
        }
        let mut to_settle = Vec::new();
        if let Some(start) = checkout.start_of_work(None) {
            to_settle = check_work(&knowledge, &checkout, &start).await?.findings;
            to_settle.retain(Finding::is_unsettled);
        }
        if json {
            let mut reply = serde_json::json!(plan);
            reply["to_settle"] = serde_json::json!(to_settle);
            return output::print_json(&reply);
        }
        output::print(&render(&plan, self.dry_run))?;
        if to_settle.is_empty() {
            return Ok(());
        }
        output::print(&format!(
            "\nYour change touches the code of these memories:\n{}\
             If one still holds, run `teamlore review mend ID`. \
             Otherwise add `--content TEXT` or `--retire`.",
            to_settle.iter().map(Finding::text).join("")
        ))
    }
}
