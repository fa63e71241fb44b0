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
    server::{Org, Server},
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

#[derive(Default)]
struct HookCounts {
    tasks: usize,
    needed: usize,
    arrived: usize,
    sent: usize,
    wanted: usize,
    tokens: usize,
}

fn lines<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Vec<T>> {
    let text = fs::read_to_string(folder.join(format!("{name}.jsonl"))).context(name.to_owned())?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

struct Team<'a> {
    server: &'a Server,
    org: &'a Org,
    checkout: &'a Path,
    /// Each lesson's key, by its memory's id and by its file.
    keys: HashMap<String, String>,
}

impl Team<'_> {
    fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = self.server.command(&self.org.key)?;
        command.args(arguments);
        Ok(timed(command, self.checkout, input)?.1)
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
        let arguments = json!({ "content": content, "kind": kind, "anchors": anchors, "when": when, "warn_on": warn_on });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "remember", "arguments": arguments } });
        let reply: Value = serde_json::from_str(&self.run(&["mcp"], &format!("{call}\n"))?)?;
        let reply: Value =
            serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap_or("null"))?;
        let Some((id, file)) = reply["id"].as_str().zip(reply["file"].as_str()) else {
            return Ok(vec![format!("was refused: {reply}")]);
        };
        self.keys.extend([id, file].map(|name| (name.to_owned(), lesson.key.clone())));
        Ok(serde_json::from_value(reply["warnings"].clone()).unwrap_or_default())
    }
}

impl Replay {
    pub async fn run(self) -> Result<()> {
        let folder = self.folder.canonicalize()?;
        let commits = fs::read_to_string(folder.join("commits.txt"))?;
        let commits = Vec::from_iter(commits.lines());
        let lessons: Vec<Lesson> = lines(&folder, "lessons")?;
        let falsified: Vec<Falsified> = lines(&folder, "falsified")?;
        let tasks: Vec<Task> = lines(&folder, "tasks")?;
        let labels: Vec<Label> = lines(&folder, "labels")?;

        let server = Server::start(None).await?;
        let org = server.first_org()?;
        org.call(
            "create_project",
            json!({ "slug": "replay", "remotes": ["example.com/acme/replay"] }),
        )
        .await?;
        org.call("update_project", json!({ "project": "replay", "confirm_on_merge": true }))
            .await?;
        let scratch = tempfile::tempdir()?;
        let checkout = scratch.path();
        git(checkout, "init --quiet --initial-branch main")?;
        git(checkout, "remote add origin https://example.com/acme/replay")?;
        fs::write(
            checkout.join(".git/objects/info/alternates"),
            folder.join("repo/.git/objects").as_os_str().as_encoded_bytes(),
        )?;
        git(
            checkout,
            &format!("reset --quiet --hard {}^", commits.first().context("there is no commit")?),
        )?;
        fs::create_dir_all(checkout.join(".teamlore/memory"))?;
        fs::write(checkout.join(".teamlore/memory/.gitkeep"), "")?;
        git(checkout, "add --all")?;
        git(checkout, "commit --quiet --message Start")?;

        let mut team = Team { server: &server, org: &org, checkout, keys: HashMap::new() };
        let mut imported = BTreeSet::new();
        let mut false_by_now = BTreeSet::new();
        // Every second task is kept apart from tuning.
        let mut halves = [HookCounts::default(), HookCounts::default()];
        let mut comment_words = Vec::new();
        let (mut put_before, mut asked_in_time, mut asked) = (0, 0, 0);
        for commit in &commits {
            for file in INSTRUCTION_FILES {
                if checkout.join(file).exists() && imported.insert(file) {
                    team.run(&["md", "import", file, "--confirm"], "")?;
                }
            }
            for (number, task) in
                tasks.iter().enumerate().filter(|(_, task)| task.commit == *commit)
            {
                let label = labels
                    .iter()
                    .find(|label| label.task == task.key)
                    .context("a task has no label")?;
                team.do_task(task, label, &mut halves[number % 2])?;
            }

            git(checkout, "switch --quiet --force-create work")?;
            let changed = git(
                checkout,
                &format!("diff --name-only --diff-filter=MD --no-renames {commit}^ {commit}"),
            )?;
            let opened = team.open(commit, changed.lines().take(MAX_OPENED))?;
            git(
                checkout,
                &format!("restore --source {commit} --staged --worktree -- . :!.teamlore"),
            )?;
            let mut at_stop = String::new();
            loop {
                let more = team.hook(commit, "Stop", json!({}))?;
                if more.is_empty() {
                    break;
                }
                at_stop += &more;
            }
            for lesson in falsified.iter().filter(|lesson| lesson.commit == *commit) {
                let has_it =
                    |said: &str| team.entries(said).any(|(_, key)| key == Some(&lesson.key));
                let was_told = has_it(&opened) || has_it(&at_stop);
                if !was_told {
                    println!("{commit:.9} made {} false, and its agent was not told", lesson.key);
                }
                put_before += usize::from(was_told);
                asked_in_time += usize::from(has_it(&at_stop));
                false_by_now.insert(&lesson.key);
            }
            for (id, key) in team.entries(&at_stop) {
                let retire = key.filter(|key| false_by_now.contains(key)).map(|_| "--retire");
                if retire.is_none()
                    && !at_stop.lines().any(|line| line.contains(id) && line.contains("unchecked"))
                {
                    continue;
                }
                asked += 1;
                if let Err(error) =
                    team.run(&Vec::from_iter(["review", "mend", id].into_iter().chain(retire)), "")
                {
                    println!("{commit:.9}: {error}");
                }
            }
            for lesson in lessons.iter().filter(|lesson| lesson.commit == *commit) {
                team.remember(lesson)?
                    .iter()
                    .for_each(|said| println!("{commit:.9} {}: {said}", lesson.key));
            }
            git(checkout, "add --all")?;
            git(checkout, "commit --quiet --allow-empty --message Change")?;

            for repeat in
                team.json(&["check", "--base", "main"])?["repeats"].as_array().into_iter().flatten()
            {
                let key = repeat["id"].as_str().and_then(|id| team.keys.get(id));
                println!("{commit:.9} repeats {key:?} at {}:{}", repeat["path"], repeat["line"]);
            }
            let comment = team.run(&["check", "--base", "main", "--format", "markdown"], "")?;
            comment_words.push(if comment.contains("### ") {
                comment.split_whitespace().count()
            } else {
                0
            });
            git(checkout, "switch --quiet --force-create main")?;
            team.run(&["check", "--report"], "")?;
        }

        server.finish_background_work().await?;
        let queue = org.call("review_queue", json!({})).await?["items"].take();
        let queue = queue.as_array().context("the queue is no list")?;
        comment_words.sort_unstable();
        let words = |share: usize| comment_words[(comment_words.len() - 1) * share / 100];
        println!("{} commits and {} lessons", commits.len(), lessons.len());
        println!(
            "Of {} made false, {put_before} were put before that agent, and {asked_in_time} before it stopped",
            falsified.len()
        );
        println!("Agents were asked to settle {asked}");
        println!(
            "Words in the comment: median {}, 95% {}, most {}",
            words(50),
            words(95),
            words(100)
        );
        println!("Left in the queue: {}", queue.len());
        queue.iter().for_each(|item| {
            println!("  {} {:.100}", item["type"], item["memory"]["content"].to_string())
        });
        for (name, HookCounts { tasks, needed, arrived, sent, wanted, tokens }) in
            ["tuned on", "kept apart"].iter().zip(halves)
        {
            let each = tokens / tasks.max(1);
            println!(
                "{tasks} tasks {name}: {arrived} of {needed} needed lessons arrived, {wanted} of {sent} items were wanted, {each} tokens a task"
            );
        }
        Ok(())
    }
}
