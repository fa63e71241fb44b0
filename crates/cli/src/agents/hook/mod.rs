//! `teamlore hook`: tells an agent what the team knows, at the moment that it applies.
//!
//! The work runs in a second process that nobody waits long for. Killing it could lose a refreshed login.

mod conversation;
mod event;
mod place;
mod prompt;
mod record;
mod stop;
mod tool_call;

use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Parser;
use teamlore_core::{
    projects::ProjectRef, search::briefing::Parts, sources::conversations::Extract,
};

pub use self::event::Agent;
use self::{
    conversation::Conversation,
    event::{Event, Moment},
    place::Place,
    record::RecordFile,
};
use super::transcripts::{read_transcript_file, slim_transcript};
use crate::output;

/// How long the agent is kept waiting, at most.
const TIMEOUT: Duration = Duration::from_millis(1_700);
/// Lets a session's transcript be sent when it ends. It is a git setting, which no commit can change.
pub const OPT_IN: &str = "teamlore.extract";

#[derive(Parser)]
pub struct Hook {
    /// [default: the server in use]
    #[arg(long)]
    url: Option<String>,
    /// For a checkout whose remotes name no project.
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Which agent calls.
    #[arg(long)]
    agent: Option<Agent>,
    /// Do the work here, however long it takes, and say what fails.
    #[arg(long)]
    wait: bool,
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
        let folder = event.folder.canonicalize()?;
        let mut conversation = Conversation {
            hook: &self,
            event: &event,
            folder,
            record: &mut record,
            parts: Parts::default(),
            told_by: None,
        };
        if event.moment == Moment::End {
            file.delete_old_ones();
            return extract(&conversation.home()?, &event).await;
        }
        let text = conversation.say().await?;
        if text.is_empty() {
            eprintln!("There is nothing new to say.");
        } else {
            // This fails if the agent has stopped waiting, and then it has not been told.
            writeln!(std::io::stdout(), "{}", event.answer(&text, self.agent))?;
            conversation.log(&text).await;
        }
        file.write(&record)
    }
}

/// Sends the session's transcript for the server to draft memories from, if this clone has opted in.
async fn extract(place: &Place, event: &Event) -> Result<()> {
    let has_opted_in =
        place.files.is_none() && place.checkout.iter().any(|checkout| checkout.is_set(OPT_IN));
    if has_opted_in && let Some(transcript) = &event.transcript {
        let messages = slim_transcript(&read_transcript_file(transcript)?)?.messages;
        let session = Some(event.session.clone());
        place.client().await?.call(&Extract { messages, session, ..Extract::default() }).await?;
    }
    Ok(())
}

/// Returns standard input as it came, and as an event.
fn read_event() -> Result<(String, Event)> {
    let input = std::io::read_to_string(std::io::stdin())?;
    let event = serde_json::from_str(input.trim_start_matches('\u{feff}'))
        .context("standard input is not a hook's event")?;
    Ok((input, Event::read(&event)))
}

/// Whether a prompt is a single plain word, such as "yes" or "continue", and so about nothing.
fn is_one_plain_word(prompt: &str) -> bool {
    let word = prompt.trim().trim_end_matches(['.', '!']);
    word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Gives the event to a second process, and passes its answer on.
fn hand_over() -> Result<()> {
    let (input, Event { moment, .. }) = read_event()?;
    let is_idle = matches!(&moment, Moment::Prompt(prompt) if is_one_plain_word(prompt));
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
        // The answer is one line. The worker logs it and saves its record while the agent goes on.
        let mut answer = String::new();
        let output = worker.stdout.take().context("the worker has no output")?;
        BufReader::new(output).read_line(&mut answer)?;
        std::io::stdout().write_all(answer.as_bytes())?;
    }
    Ok(())
}
