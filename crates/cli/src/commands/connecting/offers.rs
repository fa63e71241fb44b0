//! What `init` offers once a repository is connected. Only a person at a terminal is asked.

use anyhow::Result;
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    code::files::{
        FOLDER,
        report::{A_REVIEWER, MergeOutcome},
    },
    id::MemoryId,
    limits,
    memories::{BrowseMemory, Status},
    projects::{ProjectRef, UpdateProject},
    review::ReviewBatch,
};

use crate::{
    agents::setup::{BOOTSTRAP_SKILL, Connection},
    checkout::Checkout,
    commands::pipelines::Learn,
    forges::{check::Checker, findings::Format},
    local::memory_files::MemoryFiles,
    logins::Server,
    output,
    session::Session,
};

pub fn ask(question: &str) -> Result<bool> {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase().starts_with('y'))
}

/// An offer that fails leaves the set-up whole, so it is only reported.
fn was_taken(offer: Result<bool>) -> bool {
    offer.inspect_err(output::print_error).unwrap_or(false)
}

pub async fn after_connecting(
    checkout: &Checkout,
    connection: &Connection,
    was_connected: bool,
    may_ask: bool,
) -> Result<()> {
    let server = Server::find(Some(&connection.url))?;
    let is_signed_in = server.has_credential()?;
    let may_ask = may_ask && is_signed_in && connection.project != "*";
    let project = checkout.project_or(Some(connection.project.parse()?));
    let files = MemoryFiles::of(checkout).map(|files| files.list()).transpose()?;

    if !was_connected {
        match files {
            Some(files) if files.is_empty() => {}
            Some(files) => {
                let were_sent =
                    may_ask && was_taken(offer_to_send_files(&server, checkout, &project).await);
                if !were_sent {
                    output::print(&how_to_send_files(files.len(), &connection.project))?;
                }
            }
            None if is_signed_in => output::print(
                "`teamlore init --files` also keeps memories in the repository, \
                 where pull requests review them.",
            )?,
            None => output::print(
                "You are not signed in. \
                 With no server, `teamlore init --no-server` keeps memories in the repository.",
            )?,
        }
    }
    let learned = may_ask && was_taken(offer_to_learn(&server, project).await);
    let first_step = if learned {
        ""
    } else {
        "run `teamlore learn`, which indexes this repository's commit messages. Then "
    };
    output::print(&format!(
        "Next: {first_step}start your agent here, let it trust the project's server and hooks, \
         and ask it to run the {BOOTSTRAP_SKILL} skill."
    ))
}

fn how_to_send_files(count: usize, project: &str) -> String {
    let memories = output::count(count, "memory", "memories");
    format!(
        "The server does not know the {memories} in {FOLDER}/ yet. \
         On the default branch, an admin runs:\n  \
         teamlore check --report\n  \
         teamlore review --group merged    # offers to confirm them in one step\n  \
         teamlore projects update {project} --confirm-on-merge    \
         # if a merge is to confirm from now on"
    )
}

async fn offer_to_send_files(
    server: &Server,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
) -> Result<bool> {
    if !ask(&format!("Send the memories in {FOLDER}/ to the server?"))? {
        return Ok(false);
    }
    let client = server.client().await?.in_project(project.clone());
    let outcome = Checker { client: &client, checkout, project: None }.report().await?;
    output::print(&outcome.render(Format::Text, checkout)?)?;
    let waiting = outcome.merged.iter().filter(|file| {
        file.outcome == MergeOutcome::Waiting && file.detail.as_deref() == Some(A_REVIEWER)
    });
    let waiting = Vec::from_iter(waiting.filter_map(|file| file.id.clone()));
    if !waiting.is_empty()
        && ask("Confirm them, but for any that the report gives a reason to read?")?
    {
        confirm(&client, &waiting).await?;
    }
    if ask("From now on, let a merge confirm a memory? \
         That trusts whoever can push to the default branch.")?
    {
        client
            .call_untyped::<UpdateProject>(json!({ "project": project, "confirm_on_merge": true }))
            .await?;
    }
    Ok(true)
}

async fn confirm(client: &Client, ids: &[MemoryId]) -> Result<()> {
    for ids in ids.chunks(limits::LIST_ITEMS) {
        let drafts = BrowseMemory {
            ids: Some(ids.to_vec()),
            status: Some(Status::Draft),
            ..BrowseMemory::default()
        };
        let drafts = client.all(&drafts).await?;
        let items: Vec<_> = drafts
            .iter()
            .map(|draft| json!({ "id": draft.id, "version": draft.version, "status": "confirmed" }))
            .collect();
        client.call_untyped::<ReviewBatch>(json!({ "items": items })).await?;
    }
    Ok(())
}

async fn offer_to_learn(server: &Server, project: Option<ProjectRef>) -> Result<bool> {
    if !ask(
        "Send the default branch's commit messages to the server, so that agents can find them?",
    )? {
        return Ok(false);
    }
    let session = Session { client: server.client().await?, json: false };
    Learn::all(project).run(&session).await?;
    Ok(true)
}
