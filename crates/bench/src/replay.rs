//! Replays a repository's history as its agents would have made it, with the real hooks and pipeline.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamlore_core::memories::Anchor;
use teamlore_models::count_tokens;

use crate::{
    processes::{git, timed},
    server::{Org, Server, tool_call},
};

/// An agent that changes more files than this opens only these.
const MAX_OPENED: usize = 12;
const INSTRUCTION_FILES: [&str; 2] = ["CLAUDE.md", "AGENTS.md"];

#[derive(Args)]
pub struct Replay {
    /// Holds the clone `repo`, its `commits.txt` oldest first, and lessons, falsified, tasks and labels, each as JSON Lines.
    folder: PathBuf,
}

/// What the agent of `commit` stores.
#[derive(Deserialize)]
struct Lesson {
    key: String,
    commit: String,
    kind: String,
    content: String,
    anchors: Vec<Anchor>,
    #[serde(default)]
    when: Vec<String>,
    warn_on: Option<String>,
}

/// The first commit that makes a lesson false.
#[derive(Deserialize)]
struct Falsified {
    key: String,
    commit: String,
}

/// What someone asked for before `commit` was made, and the files that their agent opens.
#[derive(Deserialize)]
struct Task {
    key: String,
    commit: String,
    prompt: String,
    files: Vec<String>,
}

/// The keys of the lessons that a task needs, and of those that are worth sending.
#[derive(Deserialize)]
struct Label {
    task: String,
    needed: Vec<String>,
    wanted: Vec<String>,
}

/// What is replayed.
struct History {
    /// Oldest first.
    commits: Vec<String>,
    lessons: Vec<Lesson>,
    falsified: Vec<Falsified>,
    tasks: Vec<Task>,
    labels: Vec<Label>,
}

impl History {
    fn read(folder: &Path) -> Result<Self> {
        let commits = fs::read_to_string(folder.join("commits.txt"))?;
        Ok(Self {
            commits: commits.lines().map(String::from).collect(),
            lessons: read_json_lines(folder, "lessons")?,
            falsified: read_json_lines(folder, "falsified")?,
            tasks: read_json_lines(folder, "tasks")?,
            labels: read_json_lines(folder, "labels")?,
        })
    }
}

fn read_json_lines<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Vec<T>> {
    let text = fs::read_to_string(folder.join(format!("{name}.jsonl"))).context(name.to_owned())?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// What the hooks sent during tasks.
#[derive(Default)]
struct HookCounts {
    tasks: usize,
    /// The lessons that the tasks needed.
    needed: usize,
    /// The needed lessons that were sent.
    arrived: usize,
    sent: usize,
    /// The sent items that were worth sending.
    wanted: usize,
    tokens: usize,
}

impl HookCounts {
    fn print(&self, name: &str) {
        let Self { tasks, needed, arrived, sent, wanted, tokens } = *self;
        let each = tokens / tasks.max(1);
        println!(
            "{tasks} tasks {name}: {arrived} of {needed} needed lessons arrived, \
             {wanted} of {sent} items were wanted, {each} tokens a task"
        );
    }
}

#[derive(Default)]
struct Figures {
    tuned_on: HookCounts,
    /// Every second task is kept apart from tuning.
    kept_apart: HookCounts,
    /// The lessons made false that were shown to the agent who made them so.
    false_and_shown: usize,
    /// Those that the stop hook showed.
    false_and_shown_at_stop: usize,
    asked_to_settle: usize,
    /// For each commit, the length of its pull request's comment.
    comment_words: Vec<usize>,
}

struct Team<'a> {
    server: &'a Server,
    org: &'a Org,
    checkout: &'a Path,
    /// Each lesson's key, by its memory's id and by its file.
    keys: HashMap<String, String>,
    imported_files: BTreeSet<&'static str>,
    /// The keys of the lessons that the commits so far have made false.
    false_by_now: BTreeSet<String>,
}

impl Team<'_> {
    fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = self.server.command(&self.org.key)?;
        command.args(arguments);
        Ok(timed(command, self.checkout, input)?.stdout)
    }

    fn json(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&[arguments, &["--json"]].concat(), "")?)?)
    }

    /// Returns what the agent is told.
    fn hook(&self, session: &str, name: &str, mut event: Value) -> Result<String> {
        event["session_id"] = session.into();
        event["hook_event_name"] = name.into();
        let said = self.run(&["hook", "--wait", "--agent", "claude-code"], &event.to_string())?;
        let said: Value = serde_json::from_str(&said).unwrap_or_default();
        let text =
            said["hookSpecificOutput"]["additionalContext"].as_str().or(said["reason"].as_str());
        Ok(text.map(|text| format!("{text}\n")).unwrap_or_default())
    }

    fn open<'a>(&self, session: &str, files: impl Iterator<Item = &'a str>) -> Result<String> {
        let read = |file| json!({ "tool_name": "Read", "tool_input": { "file_path": file } });
        files.map(|file| self.hook(session, "PreToolUse", read(file))).collect()
    }

    /// Returns each entry's id, with its lesson's key if it is one.
    fn entries<'a>(&'a self, said: &'a str) -> impl Iterator<Item = (&'a str, Option<&'a String>)> {
        let ids =
            said.lines().filter_map(|line| line.strip_prefix("- [")?.split([' ', ',', ']']).next());
        ids.map(|id| (id, self.keys.get(id)))
    }

    fn do_task(&self, task: &Task, label: &Label, counts: &mut HookCounts) -> Result<()> {
        let mut said = self.hook(&task.key, "SessionStart", json!({}))?;
        said += &self.hook(&task.key, "UserPromptSubmit", json!({ "prompt": task.prompt }))?;

        said += &self.open(&task.key, task.files.iter().map(String::as_str))?;
        let sent = Vec::from_iter(self.entries(&said).map(|(_, key)| key));
        counts.tasks += 1;
        counts.needed += label.needed.len();
        counts.arrived += label.needed.iter().filter(|key| sent.contains(&Some(key))).count();
        counts.sent += sent.len();
        counts.wanted += sent.iter().flatten().filter(|key| label.wanted.contains(key)).count();
        counts.tokens += count_tokens(&said);
        Ok(())
    }

    /// Stores a lesson as the bridge would. Returns what trying its pattern showed.
    fn remember(&mut self, lesson: &Lesson) -> Result<Vec<String>> {
        let Lesson { content, kind, anchors, when, warn_on, .. } = lesson;
        let arguments = json!({
            "content": content,
            "kind": kind,
            "anchors": anchors,
            "when": when,
            "warn_on": warn_on,
        });
        let call = tool_call("remember", arguments);
        let response: Value = serde_json::from_str(&self.run(&["mcp"], &format!("{call}\n"))?)?;
        let text = response["result"]["content"][0]["text"].as_str().unwrap_or("null");
        let reply: Value = serde_json::from_str(text)?;
        let (Some(id), Some(file)) = (reply["id"].as_str(), reply["file"].as_str()) else {
            return Ok(vec![format!("was refused: {reply}")]);
        };
        self.keys.extend([id, file].map(|name| (name.to_owned(), lesson.key.clone())));
        Ok(serde_json::from_value(reply["warnings"].clone()).unwrap_or_default())
    }

    /// Does the commit's tasks, makes its change on a branch, checks that, and merges it.
    fn replay_commit(
        &mut self,
        history: &History,
        commit: &str,
        figures: &mut Figures,
    ) -> Result<()> {
        for file in INSTRUCTION_FILES {
            if self.checkout.join(file).exists() && self.imported_files.insert(file) {
                self.run(&["md", "import", file, "--confirm"], "")?;
            }
        }
        self.do_tasks(history, commit, figures)?;

        git(self.checkout, "switch --quiet --force-create work")?;
        let at_opening = self.make_change(commit)?;
        let at_stop = self.stop(commit)?;
        for lesson in history.falsified.iter().filter(|lesson| lesson.commit == commit) {
            let shows_it = |said: &str| self.entries(said).any(|(_, key)| key == Some(&lesson.key));
            let was_told = shows_it(&at_opening) || shows_it(&at_stop);
            if !was_told {
                println!("{commit:.9} made {} false, and its agent was not told", lesson.key);
            }
            figures.false_and_shown += usize::from(was_told);
            figures.false_and_shown_at_stop += usize::from(shows_it(&at_stop));
            self.false_by_now.insert(lesson.key.clone());
        }
        figures.asked_to_settle += self.settle(commit, &at_stop);
        for lesson in history.lessons.iter().filter(|lesson| lesson.commit == commit) {
            for warning in self.remember(lesson)? {
                println!("{commit:.9} {}: {warning}", lesson.key);
            }
        }
        git(self.checkout, "add --all")?;
        git(self.checkout, "commit --quiet --allow-empty --message Change")?;

        figures.comment_words.push(self.check_pull_request(commit)?);
        git(self.checkout, "switch --quiet --force-create main")?;
        self.run(&["check", "--report"], "")?;
        Ok(())
    }

    fn do_tasks(&self, history: &History, commit: &str, figures: &mut Figures) -> Result<()> {
        for (index, task) in history.tasks.iter().enumerate() {
            if task.commit != commit {
                continue;
            }
            let label = history.labels.iter().find(|label| label.task == task.key);
            let label = label.context("a task has no label")?;
            let counts =
                if index % 2 == 0 { &mut figures.tuned_on } else { &mut figures.kept_apart };
            self.do_task(task, label, counts)?;
        }
        Ok(())
    }

    /// Opens the files that the commit changes, and then applies it. Returns what the agent is told.
    fn make_change(&self, commit: &str) -> Result<String> {
        let diff = format!("diff --name-only --diff-filter=MD --no-renames {commit}^ {commit}");
        let changed = git(self.checkout, &diff)?;
        let said = self.open(commit, changed.lines().take(MAX_OPENED))?;
        let apply = format!("restore --source {commit} --staged --worktree -- . :!.teamlore");
        git(self.checkout, &apply)?;
        Ok(said)
    }

    /// Runs the stop hook until it has no more to say, and returns all that it said.
    fn stop(&self, session: &str) -> Result<String> {
        let mut said = String::new();
        loop {
            let more = self.hook(session, "Stop", json!({}))?;
            if more.is_empty() {
                return Ok(said);
            }
            said += &more;
        }
    }

    /// Of the stop hook's entries, retires those that are false and mends those that are unchecked.
    /// Returns how many that was.
    fn settle(&self, commit: &str, at_stop: &str) -> usize {
        let mut asked = 0;
        for (id, key) in self.entries(at_stop) {
            let is_false = key.is_some_and(|key| self.false_by_now.contains(key));
            let is_unchecked =
                at_stop.lines().any(|line| line.contains(id) && line.contains("unchecked"));
            let arguments: &[&str] = if is_false {
                &["review", "mend", id, "--retire"]
            } else if is_unchecked {
                &["review", "mend", id]
            } else {
                continue;
            };
            asked += 1;
            if let Err(error) = self.run(arguments, "") {
                println!("{commit:.9}: {error}");
            }
        }
        asked
    }

    /// Prints each known mistake that the branch repeats, and returns how many words its comment has.
    fn check_pull_request(&self, commit: &str) -> Result<usize> {
        let outcome = self.json(&["check", "--base", "main"])?;
        for repeat in outcome["repeats"].as_array().into_iter().flatten() {
            let key = repeat["id"].as_str().and_then(|id| self.keys.get(id));
            println!("{commit:.9} repeats {key:?} at {}:{}", repeat["path"], repeat["line"]);
        }
        let comment = self.run(&["check", "--base", "main", "--format", "markdown"], "")?;
        let has_findings = comment.contains("### ");
        Ok(if has_findings { comment.split_whitespace().count() } else { 0 })
    }
}

/// Makes `checkout` a repository as it was before the first commit, with a folder for memory files.
fn make_checkout(checkout: &Path, folder: &Path, history: &History) -> Result<()> {
    git(checkout, "init --quiet --initial-branch main")?;
    git(checkout, "remote add origin https://example.com/acme/replay")?;
    // Through this file, git reads the clone's commits without copying them.
    fs::write(
        checkout.join(".git/objects/info/alternates"),
        folder.join("repo/.git/objects").as_os_str().as_encoded_bytes(),
    )?;
    let first = history.commits.first().context("there is no commit")?;
    git(checkout, &format!("reset --quiet --hard {first}^"))?;
    fs::create_dir_all(checkout.join(".teamlore/memory"))?;
    fs::write(checkout.join(".teamlore/memory/.gitkeep"), "")?;
    git(checkout, "add --all")?;
    git(checkout, "commit --quiet --message Start")?;
    Ok(())
}

impl Figures {
    fn print(mut self, history: &History, queue: &[Value]) {
        self.comment_words.sort_unstable();
        let words =
            |percent: usize| self.comment_words[(self.comment_words.len() - 1) * percent / 100];
        println!("{} commits and {} lessons", history.commits.len(), history.lessons.len());
        println!(
            "Of {} made false, {} were put before that agent, and {} before it stopped",
            history.falsified.len(),
            self.false_and_shown,
            self.false_and_shown_at_stop
        );
        println!("Agents were asked to settle {}", self.asked_to_settle);
        println!(
            "Words in the comment: median {}, 95% {}, most {}",
            words(50),
            words(95),
            words(100)
        );
        println!("Left in the queue: {}", queue.len());
        for item in queue {
            println!("  {} {:.100}", item["type"], item["memory"]["content"].to_string());
        }
        self.tuned_on.print("tuned on");
        self.kept_apart.print("kept apart");
    }
}

impl Replay {
    pub async fn run(self) -> Result<()> {
        let folder = self.folder.canonicalize()?;
        let history = History::read(&folder)?;

        let server = Server::start(None).await?;
        let org = server.first_org()?;
        let project = json!({ "slug": "replay", "remotes": ["example.com/acme/replay"] });
        org.call("create_project", project).await?;
        org.call("update_project", json!({ "project": "replay", "confirm_on_merge": true }))
            .await?;
        let checkout = tempfile::tempdir()?;
        make_checkout(checkout.path(), &folder, &history)?;

        let mut team = Team {
            server: &server,
            org: &org,
            checkout: checkout.path(),
            keys: HashMap::new(),
            imported_files: BTreeSet::new(),
            false_by_now: BTreeSet::new(),
        };
        let mut figures = Figures::default();
        for commit in &history.commits {
            team.replay_commit(&history, commit, &mut figures)?;
        }

        server.finish_background_work().await?;
        let queue = org.call("review_queue", json!({})).await?;
        figures.print(&history, queue["items"].as_array().context("the queue is no list")?);
        Ok(())
    }
}
