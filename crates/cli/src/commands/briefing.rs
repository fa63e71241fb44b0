//! `teamlore context` and `persona`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    memories::{BrowseMemory, Kind, Memory},
    operation::Parser,
    projects::ProjectRef,
    search::briefing::{Brief, Briefing},
    sources::imports::{Format, ImportFile},
};

use super::importing::{Options, Source, send};
use crate::{
    agents::{committed::files_alone_here, instructions::known_blocks},
    arguments,
    checkout::Checkout,
    local::{
        changed_entries::test_briefing, knowledge::files_in_outage, memory_files::MemoryFiles,
    },
    output,
    session::{Session, text_or_stdin},
};

#[derive(Args)]
pub struct Context {
    /// What is about to be done, or - to read standard input [default: the most important memories].
    task: Vec<String>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<String>,
    /// A file that the task touches.
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// Your git branch [default: the one that is checked out].
    #[arg(long)]
    branch: Option<String>,
    /// Leave out what this file says.
    #[arg(long, value_name = "FILE")]
    already_read: Vec<String>,
    /// Fit it into this many tokens [default: 2000].
    #[arg(long)]
    max_tokens: Option<u32>,
    /// A label for the conversation that it is for.
    #[arg(long)]
    session: Option<String>,
}

impl Context {
    pub async fn run(mut self, json: bool) -> Result<()> {
        let checkout = Checkout::here();
        let mut known = Vec::new();
        if let Some(checkout) = &checkout {
            for path in self.paths.iter_mut().chain(&mut self.already_read) {
                *path = checkout.path_from_root(path);
            }
            // A file that is here is compared word for word. The server can only go by the name of another.
            let files_here = self
                .already_read
                .extract_if(.., |path| checkout.root.join(path).is_file())
                .map(|path| checkout.root.join(path))
                .collect();
            known = known_blocks(files_here, &checkout.root);
        }
        let input = Brief {
            task: Some(text_or_stdin(self.task.join(" "))?),
            project: arguments::optional("project", self.project)?,
            paths: self.paths,
            branch: self.branch,
            max_tokens: self.max_tokens,
            already_read: self.already_read,
            session: self.session,
            known_blocks: known,
            except: Vec::new(),
            occasion: None,
            for_checkout: checkout.is_some(),
        };
        let mut briefing = fetch_briefing(&input, checkout.as_ref(), json).await?;
        if let Some(checkout) = &checkout {
            test_briefing(checkout, &mut briefing);
        }
        briefing.parts = None;
        if json {
            return output::print_json(&briefing);
        }
        // Standard output is pasted into prompts, so the note about an empty briefing goes to standard error.
        if briefing.text.is_empty() {
            if briefing.left_out == 0 {
                eprintln!("Nothing confirmed bears on this.");
            } else {
                eprintln!("Nothing fits; raise --max-tokens.");
            }
        }
        output::print(&briefing.text)
    }
}

/// Asks the server, or the checkout's memory files if there is no server or it is down.
async fn fetch_briefing(
    input: &Brief,
    checkout: Option<&Checkout>,
    json: bool,
) -> Result<Briefing> {
    let from_files =
        |files: MemoryFiles| files.brief(&Parser::default().parse(serde_json::json!(input))?);
    if let Some(files) = files_alone_here()? {
        return from_files(files);
    }
    let from_server =
        async { Ok(Session::open(json).await?.in_checkout().client.call(input).await?) };
    match from_server.await {
        Ok(briefing) => Ok(briefing),
        Err(error) => {
            let files = files_in_outage(error, checkout)?;
            eprintln!("The server cannot be reached, so this is from the checkout's memory files.");
            from_files(files)
        }
    }
}

#[derive(Subcommand)]
pub enum Persona {
    /// Store a file as a persona. Loading it again edits that persona.
    Load {
        file: PathBuf,
        /// The highest is used [default: its front matter's, else 0].
        #[arg(long, allow_negative_numbers = true)]
        priority: Option<i32>,
        #[command(flatten)]
        options: Options,
    },
    /// List every project's, and the org's.
    List,
}

impl Persona {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Load { file, priority, options } => {
                let apply = true;
                let file = ImportFile {
                    format: Some(Format::Persona),
                    priority,
                    ..Source::at(&file)?.to_import(&options, apply)?
                };
                send(session, vec![Ok(file)], Vec::new()).await
            }
            Self::List => list_personas(session).await,
        }
    }
}

async fn list_personas(session: &Session) -> Result<()> {
    let row = |memory: Memory| {
        [
            memory.id.to_string(),
            output::status_label(&memory),
            output::project_label(memory.state.project.as_ref()),
            memory.state.priority().to_string(),
            output::one_line(&memory.state.content, 70),
        ]
    };
    let input = BrowseMemory {
        kinds: vec![Kind::Persona],
        project: Some(ProjectRef::WholeOrg),
        ..BrowseMemory::default()
    };
    let heading = ["ID", "STATUS", "PROJECT", "PRIORITY", "TEXT"];
    session.show(&input, |page| output::page_table(page, heading, row)).await
}
