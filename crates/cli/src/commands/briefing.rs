//! `teamlore context` and `persona`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    memories::{BrowseMemory, Kind, Memory},
    operation::Parser,
    projects::ProjectRef,
    search::briefing::Brief,
    sources::imports::{Format, ImportFile},
};

use super::importing::{Options, Source, send};
use crate::{
    agents::{committed::files_alone_here, instructions::known_blocks},
    arguments,
    checkout::Checkout,
    local::changed_entries::test_briefing,
    local::{knowledge::files_in_outage, memory_files::MemoryFiles},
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
        let mut known = Vec::new();
        if let Some(checkout) = Checkout::here() {
            self.paths
                .iter_mut()
                .chain(&mut self.already_read)
                .for_each(|path| *path = checkout.path_from_root(path));
            // A file that is here is compared word for word. The server can only go by the name of another.
            let here = self.already_read.extract_if(.., |path| checkout.root.join(path).is_file());
            known =
                known_blocks(here.map(|path| checkout.root.join(path)).collect(), &checkout.root);
        }
        let mut input = Brief {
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
            for_checkout: false,
        };
        let checkout = Checkout::here();
        input.for_checkout = checkout.is_some();
        let from_files =
            |files: MemoryFiles| files.brief(&Parser::default().parse(serde_json::json!(input))?);
        let from_server =
            async { Ok(Session::open(json).await?.in_checkout().client.call(&input).await?) };
        let mut briefing = match files_alone_here()? {
            Some(files) => from_files(files)?,
            None => match from_server.await {
                Ok(briefing) => briefing,
                Err(error) => {
                    let files = files_in_outage(error, checkout.as_ref())?;
                    eprintln!(
                        "The server cannot be reached, so this is from the checkout's memory files."
                    );
                    from_files(files)?
                }
            },
        };
        if let Some(checkout) = &checkout {
            test_briefing(checkout, &mut briefing);
        }
        briefing.parts = None;
        if json {
            return output::print_json(&briefing);
        }
        // Standard output is pasted into prompts, so the note about an empty briefing goes to standard error.
        match (briefing.text.is_empty(), briefing.left_out) {
            (true, 0) => eprintln!("Nothing confirmed bears on this."),
            (true, _) => eprintln!("Nothing fits; raise --max-tokens."),
            _ => {}
        }
        output::print(&briefing.text)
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
        let Self::Load { file, priority, options } = self else {
            let row = |memory: Memory| {
                let project = output::project_label(memory.state.project.as_ref());
                [
                    memory.id.to_string(),
                    output::status_label(&memory),
                    project,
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
            return session.show(&input, |page| output::page_table(page, heading, row)).await;
        };
        let file = ImportFile {
            format: Some(Format::Persona),
            priority,
            ..Source::at(&file)?.to_import(&options, true)?
        };
        send(session, vec![Ok(file)], Vec::new()).await
    }
}
