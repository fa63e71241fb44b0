//! `teamlore hook`: Claude Code's briefing, and extraction for those who opt in.
//!
//! The work runs in a second process that nobody waits long for. Killing it could lose a refreshed login.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    limits,
    projects::ProjectRef,
    search::briefing::{Brief, Briefing},
    sources::conversations::Extract,
    text::{sha256, shorten},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::bridge::agent_token;
use crate::{
    checkout::{Checkout, changed_here::ChangedHere},
    commands::slim_messages,
    files,
    instructions::known_blocks,
    logins::{Server, config_folder},
    output,
};

const TIMEOUT: Duration = Duration::from_millis(1_700);
/// Keeps within the 10,000 characters that Claude Code takes.
const MAX_TOKENS: u32 = 1_200;
const INSTRUCTIONS: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"];
/// In a clone's own git settings, which no commit can change.
pub const OPT_IN: &str = "teamlore.extract";

#[derive(Args)]
pub struct Hook {
    /// [default: the server in use]
    #[arg(long)]
    url: Option<String>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Do the work here, however long it takes, and say what fails.
    #[arg(long)]
    wait: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    hook_event_name: String,
    session_id: String,
    cwd: Option<PathBuf>,
    transcript_path: PathBuf,
    prompt: String,
}

/// What one conversation has been told, which is kept between its events.
#[derive(Default, Serialize, Deserialize)]
struct Conversation {
    memory_ids: Vec<MemoryId>,
    about_the_task: bool,
}

impl Hook {
    /// Whatever goes wrong, the agent carries on.
    pub async fn run(self) {
        if !self.wait {
            tokio::time::timeout(TIMEOUT, hand_over()).await.ok();
            // Or the runtime would wait for a read of standard input that never ends.
            std::process::exit(0);
        }
        if let Err(error) = self.work().await {
            output::print_error(&error);
        }
    }

    async fn work(self) -> Result<()> {
        let event: Event = serde_json::from_reader(std::io::stdin())
            .context("standard input is not a hook's event")?;
        let folder = event.cwd.as_deref().unwrap_or(Path::new(".")).canonicalize()?;
        let checkout = Checkout::around(&folder);
        let record =
            config_folder()?.join("sessions").join(hex::encode(&sha256(&event.session_id)[..12]));
        let earlier =
            || serde_json::from_str::<Conversation>(&fs::read_to_string(&record).ok()?).ok();
        let (mut told, task) = match event.hook_event_name.as_str() {
            "SessionStart" => (Conversation::default(), None),
            "UserPromptSubmit" => {
                (earlier().unwrap_or_default(), Some(shorten(&event.prompt, limits::QUERY_CHARS)))
            }
            "SessionEnd" => {
                fs::remove_file(&record).ok();
                return self.extract(event, checkout).await;
            }
            _ => return Ok(()),
        };
        if told.about_the_task {
            return Ok(());
        }
        told.about_the_task = task.is_some();
        // First, so that a server that is down delays one prompt and not each.
        files::replace(&record, &serde_json::to_string(&told)?)?;

        let root = checkout.as_ref().map_or(&folder, |it| &it.root);
        let brief = Brief {
            task,
            max_tokens: Some(MAX_TOKENS),
            session: Some(event.session_id),
            except: told.memory_ids.clone(),
            known_blocks: known_blocks(instruction_files(&folder, root), root),
            ..Brief::default()
        };
        let client = self.client(checkout.as_ref()).await?;
        let mut reply = client.call_raw(&brief).await?;
        let project = self.project_of(checkout.as_ref());
        if let Some(changed) = ChangedHere::new(&client, checkout, project) {
            changed.trim_briefing(&mut reply).await;
        }
        let briefing: Briefing = serde_json::from_value(reply)?;
        told.memory_ids.extend(briefing.memory_ids.into_iter().chain(briefing.changed_here));
        files::replace(&record, &serde_json::to_string(&told)?)?;
        if briefing.text.is_empty() {
            eprintln!("The briefing is empty: nothing confirmed applies here.");
            return Ok(());
        }
        output::print_json(
            &json!({ "hookSpecificOutput": { "hookEventName": event.hook_event_name, "additionalContext": briefing.text } }),
        )
    }

    fn project_of(&self, checkout: Option<&Checkout>) -> Option<ProjectRef> {
        self.project.clone().or_else(|| checkout?.project())
    }

    async fn client(&self, checkout: Option<&Checkout>) -> Result<Client> {
        let server = Server::find(self.url.as_deref())?;
        let head = checkout.map(Checkout::head).unwrap_or_default();
        let token = agent_token(&server).await?.token;
        Ok(Client::new(server.url, token)?.in_project(self.project_of(checkout)).at(head))
    }

    async fn extract(&self, event: Event, checkout: Option<Checkout>) -> Result<()> {
        if checkout.as_ref().is_some_and(|it| it.is_set(OPT_IN)) {
            let messages = slim_messages(&fs::read_to_string(&event.transcript_path)?)?;
            self.client(checkout.as_ref())
                .await?
                .call(&Extract { messages, session: Some(event.session_id), ..Extract::default() })
                .await?;
        }
        Ok(())
    }
}

async fn hand_over() -> Result<()> {
    let mut event = Vec::new();
    tokio::io::stdin().read_to_end(&mut event).await?;
    let mut worker = tokio::process::Command::new(env::current_exe()?);
    worker
        .args(env::args_os().skip(1))
        .arg("--wait")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    #[cfg(unix)]
    worker.process_group(0);
    let mut worker = worker.spawn()?;
    worker.stdin.take().context("it has an input")?.write_all(&event).await?;
    if serde_json::from_slice::<Event>(&event)?.hook_event_name != "SessionEnd" {
        std::io::Write::write_all(
            &mut std::io::stdout(),
            &worker.wait_with_output().await?.stdout,
        )?;
    }
    Ok(())
}

/// The instruction files that the agent has read: those from `folder` up to the root.
fn instruction_files(folder: &Path, root: &Path) -> Vec<PathBuf> {
    let folders = folder.ancestors().take_while(|it| it.starts_with(root));
    folders.flat_map(|it| INSTRUCTIONS.map(|name| it.join(name))).collect()
}
