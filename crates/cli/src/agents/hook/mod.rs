//! `teamlore hook`: tells an agent what the team knows, at the moment that it applies.
//!
//! The work runs in a second process that nobody waits long for. Killing it could lose a refreshed login.

mod event;
mod record;
mod tool_call;

use std::{
    env,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use clap::Args;
use regex::Regex;
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    code::failures::LookUpFailure,
    identity::members::WhoAmI,
    limits,
    memories::BrowseMemory,
    operation::Operation,
    projects::ProjectRef,
    search::briefing::{Brief, Entry, Occasion, Parts, as_data},
    sources::conversations::Extract,
    text::shorten,
};

pub use self::event::Agent;
use self::{
    event::{Event, Moment},
    record::{Record, RecordFile, Told},
};
use super::{
    bridge::agent_token,
    committed::{files_alone, project_of},
    instructions,
    transcripts::{read_transcript_file, slim_transcript},
};
use crate::{
    checkout::{Checkout, changed_here},
    local::memory_files::{Listed, MemoryFiles},
    logins::Server,
    output,
    settings::setting,
};

const TIMEOUT: Duration = Duration::from_millis(1_700);
/// Keeps within the 10,000 characters that Claude Code takes.
const START_TOKENS: usize = 1_200;
/// For a prompt, a file or a failure.
const MOMENT_TOKENS: usize = 500;
const SESSION_TOKENS: usize = 4_000;

/// In a clone's own git settings, which no commit can change.
pub const OPT_IN: &str = "teamlore.extract";
const REMINDER: &str = "Before you stop: if this work taught something that a teammate would need and the code does not show, \
such as a decision and its reason, or a gotcha, store it with teamlore's `remember`, anchored to its code. If not, just stop.";

#[derive(Args)]
pub struct Hook {
    /// [default: the server in use]
    #[arg(long)]
    url: Option<String>,
    /// For a checkout whose remotes name no project.
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Which agent calls, and so which instruction files it has read [default: all of them].
    #[arg(long)]
    agent: Option<Agent>,
    /// Do the work here, however long it takes, and say what fails.
    #[arg(long)]
    wait: bool,
}

/// One event, and where it happens.
struct Call {
    hook: Hook,
    event: Event,
    folder: PathBuf,
    checkout: Option<Checkout>,
    /// The memory files, if they stand in for a server.
    files: Option<MemoryFiles>,
}

impl Hook {
    /// Whatever goes wrong, the agent carries on.
    pub async fn run(self) {
        if !self.wait {
            // A thread's timer fires whatever this one is doing, even while it parses a huge event.
            std::thread::spawn(|| {
                std::thread::sleep(TIMEOUT);
                std::process::exit(0);
            });
            hand_over().ok();
            return;
        }
        if let Err(error) = self.work().await {
            output::print_error(&error);
        }
    }

    async fn work(self) -> Result<()> {
        let (_, event) = read_event()?;
        let Some(file) = RecordFile::lock(&event)? else { return Ok(()) };
        let mut record = file.read();
        // Nothing is asked of the server then, so git need not be either.
        if event.moment == Moment::Stop && (record.was_reminded || !record.has_edited) {
            return Ok(());
        }
        let folder = event.folder.canonicalize()?;
        let checkout = Checkout::around(&folder);
        let files = checkout
            .as_ref()
            .map(|checkout| files_alone(checkout, self.url.as_deref()))
            .transpose()?
            .flatten();
        let call = Call { hook: self, checkout, files, folder, event };
        if call.event.moment == Moment::End {
            file.delete_old_ones();
            return call.extract().await;
        }
        let text = call.say(&mut record).await?;
        if text.is_empty() {
            eprintln!("There is nothing new to say.");
        } else {
            // This fails if the agent has stopped waiting, and then it has not been told.
            writeln!(std::io::stdout(), "{}", call.event.answer(&text))?;
        }
        file.write(&record)
    }
}

impl Call {
    async fn say(&self, record: &mut Record) -> Result<String> {
        let told = &mut record.told;
        let brief = |occasion| Brief { occasion: Some(occasion), ..Brief::default() };
        match &self.event.moment {
            Moment::Start { is_resumed: true } if !told.memory_ids.is_empty() => Ok(String::new()),
            Moment::Start { .. } => {
                *told = Told::default();
                self.brief(brief(Occasion::Start), START_TOKENS, told).await
            }
            Moment::Prompt(prompt) if !prompt.trim().is_empty() => {
                let task = Some(shorten(prompt, limits::QUERY_CHARS));
                self.brief(Brief { task, ..brief(Occasion::Prompt) }, MOMENT_TOKENS, told).await
            }
            Moment::Files { paths, is_edit } => {
                let mut paths =
                    Vec::from_iter(paths.iter().filter_map(|path| self.path_from_root(path)));
                record.has_edited |= *is_edit && !paths.is_empty();
                paths.retain(|path| told.files.insert(path.clone()));
                if paths.is_empty() {
                    return Ok(String::new());
                }
                self.brief(Brief { paths, ..brief(Occasion::File) }, MOMENT_TOKENS, told).await
            }
            Moment::Failure(output) if self.files.is_some() => {
                let task = Some(output.clone());
                self.brief(Brief { task, ..brief(Occasion::Prompt) }, MOMENT_TOKENS, told).await
            }
            Moment::Failure(output) if !output.trim().is_empty() => self.fixes(output, told).await,
            Moment::Compaction => {
                *told = Told::default();
                Ok(String::new())
            }
            Moment::Stop if self.should_remind(record).await? => {
                record.was_reminded = true;
                Ok(REMINDER.into())
            }
            _ => Ok(String::new()),
        }
    }

    /// Returns `None` for a file outside the checkout.
    fn path_from_root(&self, path: &str) -> Option<String> {
        let path = self.folder.join(path);
        let real = path.canonicalize().unwrap_or(path);
        let root = self.checkout.as_ref().map_or(&self.folder, |checkout| &checkout.root);
        real.strip_prefix(root).ok().map(crate::files::slashed)
    }

    async fn brief(&self, brief: Brief, budget: usize, told: &mut Told) -> Result<String> {
        let room = budget.min(SESSION_TOKENS.saturating_sub(told.tokens));
        if room == 0 {
            return Ok(String::new());
        }
        let mut brief = Brief {
            max_tokens: Some(room as u32),
            session: Some(self.event.session.clone()),
            except: told.memory_ids.clone(),
            for_checkout: self.checkout.is_some(),
            ..brief
        };
        let briefing = match &self.files {
            Some(files) => brief.check().map_err(Into::into).and_then(|()| files.brief(&brief))?,
            None => {
                let root = self.checkout.as_ref().map_or(&self.folder, |checkout| &checkout.root);
                let agent = self.hook.agent.map(|agent| agent.to_string()).unwrap_or_default();
                brief.known_blocks = instructions::known_blocks(
                    instructions::read_by(&agent, &self.folder, root),
                    root,
                );
                let mut briefing = self.client().await?.call(&brief).await?;
                self.checkout
                    .iter()
                    .for_each(|checkout| changed_here::test_briefing(checkout, &mut briefing));
                briefing
            }
        };
        told.memory_ids.extend(briefing.changed_here);
        // That drafts match is worth saying by itself only once.
        let is_news =
            !briefing.memory_ids.is_empty() || briefing.drafts_matching > 0 && !told.of_drafts;
        if !is_news {
            return Ok(String::new());
        }
        told.of_drafts |= briefing.drafts_matching > 0;
        told.tokens += briefing.tokens;
        told.memory_ids.extend(briefing.memory_ids);
        Ok(briefing.text)
    }

    async fn fixes(&self, output: &str, told: &mut Told) -> Result<String> {
        // The client has no tokenizer. English has about four characters to a token.
        const CHARS_PER_TOKEN: usize = 3;
        static EXIT_LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?im)^exit code:? \d+\s*$").expect("the pattern is valid")
        });

        let log = EXIT_LINE.replace_all(output, "").trim().to_owned();
        if log.is_empty() {
            return Ok(String::new());
        }
        let client = self.client().await?;
        let errors = client.call(&LookUpFailure { log }).await?.results;
        let fixes = Vec::from_iter(
            errors.into_iter().flat_map(|error| error.fixes).filter(|fix| !fix.stale),
        );
        let mut changed = Default::default();
        if let Some(checkout) = &self.checkout {
            let ids = Vec::from_iter(fixes.iter().map(|fix| fix.id.clone()));
            changed = changed_here::differences(&client, checkout, &ids).await;
        }
        let room = CHARS_PER_TOKEN * MOMENT_TOKENS.min(SESSION_TOKENS.saturating_sub(told.tokens));
        let mut parts = Parts::default();
        let mut used = 0;
        for fix in fixes {
            let title = fix.title.map(|title| format!("{title}: ")).unwrap_or_default();
            let entry = Entry {
                label: fix.id.to_string(),
                id: fix.id,
                section: "About this error".into(),
                text: as_data(&shorten(&(title + &fix.content), MOMENT_TOKENS * 2)),
                anchors: Vec::new(),
                is_from_other_branch: false,
                commit: None,
            };
            let length = entry.to_string().len();
            if used + length <= room
                && !changed.contains_key(&entry.id)
                && !told.memory_ids.contains(&entry.id)
            {
                told.memory_ids.push(entry.id.clone());
                used += length;
                parts.entries.push(entry);
            }
        }
        if parts.is_empty() {
            return Ok(String::new());
        }
        let text = parts.text();
        told.tokens += text.len() / CHARS_PER_TOKEN;
        Ok(text)
    }

    /// After an edit, once, unless the member has stored something since the session began.
    async fn should_remind(&self, record: &Record) -> Result<bool> {
        let is_off = || {
            let in_git = self
                .checkout
                .as_ref()
                .and_then(|checkout| checkout.git(&["config", "--bool", "teamlore.remind"]));
            setting("TEAMLORE_REMIND")
                .or(in_git)
                .is_some_and(|value| ["false", "0", "off", "no"].contains(&value.trim()))
        };
        if is_off() {
            return Ok(false);
        }
        if let Some(files) = &self.files {
            let is_new = |file: &Listed| {
                record.started_at.is_some_and(|start| start <= DateTime::<Utc>::from(file.modified))
            };
            return Ok(!files.list()?.iter().any(is_new));
        }
        let client = self.client().await?;
        let own = BrowseMemory {
            author: Some(client.call(&WhoAmI {}).await?.member),
            since: serde_json::from_value(json!(record.started_at))?,
            limit: Some(1),
            ..BrowseMemory::default()
        };
        Ok(client.call(&own).await?.items.is_empty())
    }

    async fn extract(&self) -> Result<()> {
        let has_opted_in = self.files.is_none()
            && self.checkout.as_ref().is_some_and(|checkout| checkout.is_set(OPT_IN));
        if let Some(transcript) = self.event.transcript.as_ref().filter(|_| has_opted_in) {
            let messages = slim_transcript(&read_transcript_file(transcript)?)?.messages;
            let session = Some(self.event.session.clone());
            self.client().await?.call(&Extract { messages, session, ..Extract::default() }).await?;
        }
        Ok(())
    }

    fn project(&self) -> Option<ProjectRef> {
        match (&self.checkout, self.hook.project.clone()) {
            (Some(checkout), None) => project_of(checkout),
            (Some(checkout), committed) => checkout.project_or(committed),
            (None, committed) => committed,
        }
    }

    async fn client(&self) -> Result<Client> {
        let server = Server::find(self.hook.url.as_deref())?;
        let head = self.checkout.as_ref().map(Checkout::head).unwrap_or_default();
        let token = agent_token(&server).await?.token;
        Ok(Client::new(server.url, token)?.in_project(self.project()).at(head))
    }
}

/// Returns standard input as it came, and as an event.
fn read_event() -> Result<(String, Event)> {
    let input = std::io::read_to_string(std::io::stdin())?;
    let event = serde_json::from_str(&input).context("standard input is not a hook's event")?;
    Ok((input, Event::read(&event)))
}

fn hand_over() -> Result<()> {
    let (input, Event { moment, .. }) = read_event()?;
    // A single plain word, such as "yes" or "continue", is about nothing.
    let is_idle = matches!(&moment, Moment::Prompt(prompt) if prompt.trim().trim_end_matches(['.', '!']).bytes().all(|byte| byte.is_ascii_lowercase()));
    if moment == Moment::Other || is_idle {
        return Ok(());
    }
    let mut worker = Command::new(env::current_exe()?);
    worker
        .args(env::args_os().skip(1))
        .arg("--wait")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut worker, 0);
    let mut worker = worker.spawn()?;
    worker.stdin.take().context("the worker has no input")?.write_all(input.as_bytes())?;
    if moment != Moment::End {
        std::io::stdout().write_all(&worker.wait_with_output()?.stdout)?;
    }
    Ok(())
}
