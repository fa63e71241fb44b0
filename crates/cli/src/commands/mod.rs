//! The commands: arguments and output. Most build an operation's input from its arguments.

pub mod archives;
mod briefing;
mod browse;
mod call;
mod change;
pub mod connecting;
mod conversations;
mod curate;
pub mod doctor;
mod entities;
mod history;
mod importing;
mod keys;
mod md;
mod members;
mod notes;
pub mod offline;
pub mod pipelines;
mod plans;
mod projects;
mod recall;
mod remember;
mod reports;
mod review;
mod share;
mod skills;
mod tasks;

use anyhow::Result;
use clap::{Args, Subcommand};

pub use self::{keys::whoami, md::Md};
use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Store a fact as a draft.
    Remember(remember::Remember),
    /// Search by meaning and keyword.
    Recall(recall::Recall),
    /// Print the briefing that an agent gets for a task.
    Context(briefing::Context),
    /// Bring the repository's memory files up to date, to be reviewed with your pull request.
    Notes(notes::Notes),
    /// See what waits for review, and decide on it.
    Review(review::Review),
    /// Show one memory in full.
    Show(browse::Show),
    /// List memories, newest first.
    List(browse::List),
    /// Count memories by status, kind and project.
    Summary(browse::Summary),
    /// Show the latest changes.
    Log(browse::Log),
    /// Change a memory; for a confirmed one, propose the change.
    Edit(change::Edit),
    /// Show a memory's versions and votes.
    History(history::History),
    /// Go back to an earlier version of a memory.
    Revert(change::Revert),
    /// Say whether a memory was useful, or wrong.
    Feedback(curate::Feedback),
    /// Forget a memory, or find the one to forget.
    Forget(change::Forget),
    /// Bring back a retired memory.
    Restore(change::MemoryArgs),
    /// Mark a memory as no longer true or advised.
    Deprecate(change::Deprecate),
    /// Retire a memory in favour of another.
    Supersede(change::Supersede),
    /// Say that a new memory replaces or repeats an older one.
    Reconcile(change::Reconcile),
    /// Merge memories into one, or undo that.
    Merge(curate::Merge),
    /// Show the memories nearest to one, in content or in time.
    Similar(curate::Similar),
    /// Share private memories with the team, as drafts.
    Share(share::Share),
    /// List and decide on proposed changes.
    Proposals(curate::Proposals),
    /// Look for duplicates, conflicts and unused memories.
    Curate(curate::Curate),
    /// Erase a memory and its history for good.
    Purge(change::Purge),
    /// Store what a conversation taught, as drafts.
    Extract(conversations::Extract),
    /// List conversations, or show what one stored and recalled.
    Sessions(conversations::Sessions),
    /// Load and list the personas that open a briefing.
    #[command(subcommand)]
    Persona(briefing::Persona),
    /// Store documents or source files, each as one memory.
    Document(importing::Document),
    /// Import and export skills in the Agent Skills format.
    #[command(subcommand)]
    Skill(skills::Skill),
    /// List and manage the entities of the knowledge graph.
    #[command(subcommand)]
    Entity(entities::Entity),
    /// Make and follow plans.
    #[command(subcommand)]
    Plan(plans::Plan),
    /// Claim, work on and finish a plan's tasks.
    #[command(subcommand)]
    Task(tasks::Task),
    /// Report on the queue, conflicts, tiers, growth and unanswered queries.
    Health(reports::Health),
    /// Show who recalled what.
    Usage(reports::Usage),
    /// Show or change the org's policy.
    Policy(reports::Policy),
    /// List and manage projects.
    Projects(projects::Projects),
    /// List and manage members.
    Members(members::Members),
    /// List and manage API keys.
    Keys(keys::Keys),
    /// Show whose key is in use and what it may do.
    Whoami,
    /// Call any operation by name.
    Call(call::Call),
}

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        let session = async || Session::open(json).await;
        match self {
            Self::Remember(command) => command.run(json).await,
            Self::Recall(command) => command.run(json).await,
            Self::Notes(command) => command.run(json).await,
            Self::Review(command) => command.run(json).await,
            Self::Show(command) => command.run(&session().await?).await,
            Self::List(command) => command.run(&session().await?.in_checkout()).await,
            Self::Summary(command) => command.run(&session().await?).await,
            Self::Log(command) => command.run(&session().await?).await,
            Self::Forget(command) => command.run(&session().await?.in_checkout()).await,
            Self::Restore(target) => target.restore(&session().await?).await,
            Self::Edit(command) => command.run(&session().await?.on_branch()).await,
            Self::History(command) => command.run(&session().await?).await,
            Self::Revert(command) => command.run(&session().await?.on_branch()).await,
            Self::Feedback(command) => command.run(&session().await?).await,
            Self::Deprecate(command) => command.run(&session().await?.on_branch()).await,
            Self::Supersede(command) => command.run(&session().await?.on_branch()).await,
            Self::Reconcile(command) => command.run(&session().await?.on_branch()).await,
            Self::Merge(command) => command.run(&session().await?).await,
            Self::Similar(command) => command.run(&session().await?).await,
            Self::Share(command) => command.run(&session().await?).await,
            Self::Proposals(command) => command.run(&session().await?).await,
            Self::Curate(command) => command.run(&session().await?).await,
            Self::Purge(command) => command.run(&session().await?).await,
            Self::Context(command) => command.run(json).await,
            Self::Extract(command) => command.run(&session().await?.in_checkout()).await,
            Self::Sessions(command) => command.run(&session().await?).await,
            Self::Persona(command) => command.run(&session().await?.in_checkout()).await,
            Self::Document(command) => command.run(&session().await?.in_checkout()).await,
            Self::Skill(command) => command.run(&session().await?.in_checkout()).await,
            Self::Entity(command) => command.run(&session().await?.in_checkout()).await,
            Self::Plan(command) => command.run(&session().await?.in_checkout()).await,
            Self::Task(command) => command.run(&session().await?.in_checkout()).await,
            Self::Health(command) => command.run(&session().await?).await,
            Self::Usage(command) => command.run(&session().await?).await,
            Self::Policy(command) => command.run(&session().await?).await,
            Self::Projects(command) => command.run(&session().await?).await,
            Self::Members(command) => command.run(&session().await?).await,
            Self::Keys(command) => command.run(&session().await?).await,
            Self::Whoami => keys::whoami(&session().await?).await,
            Self::Call(command) => command.run(&session().await?).await,
        }
    }
}

#[derive(Args, Default)]
pub struct Paging {
    /// How many to show.
    #[arg(long, short = 'n')]
    pub limit: Option<u32>,
    /// Where the last page ended.
    #[arg(long)]
    pub cursor: Option<String>,
}

/// The filters that `recall` and `list` share.
#[derive(Args)]
struct Filters {
    /// A slug or git remote, or '*' for all [default: this checkout's, else all].
    #[arg(long, short)]
    project: Option<String>,
    /// draft or confirmed; a list also takes rejected.
    #[arg(long)]
    status: Option<String>,
    /// Any of these kinds.
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// episodic, procedural or semantic.
    #[arg(long)]
    category: Option<String>,
    /// All of these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// A member's id.
    #[arg(long)]
    author: Option<String>,
    /// A conversation's label.
    #[arg(long)]
    session: Option<String>,
    /// From 1 to 10.
    #[arg(long)]
    min_importance: Option<i16>,
    /// A JSON object. A memory must have each of its attributes, with an equal value.
    #[arg(long, value_name = "JSON")]
    attributes: Option<String>,
    /// hot, warm, cold or noise.
    #[arg(long)]
    tier: Option<String>,
    /// Stored at or after a date, a time, or a period such as last_week.
    #[arg(long)]
    since: Option<String>,
    /// Stored at or before then.
    #[arg(long)]
    until: Option<String>,
}
