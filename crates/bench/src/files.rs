//! Times the hook with no server, `check` and a report, in a small repository and a large one.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use teamlore_core::id::random_text;

use crate::{
    processes::{Finished, git, timed},
    server::{Org, Server, built_program},
};

#[derive(Clone, Copy)]
struct Size {
    memories: usize,
    patterns: usize,
    source_files: usize,
}

const SMALL: Size = Size { memories: 20, patterns: 5, source_files: 500 };
const LARGE: Size = Size { memories: 2_000, patterns: 500, source_files: 50_000 };
const RUNS: usize = 15;

fn median(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}

/// Each memory quotes a line of one source file. The first file has one memory at either size.
fn make_repository(folder: &Path, size: Size) -> Result<()> {
    let Size { memories, patterns, source_files } = size;
    fs::create_dir_all(folder.join(".teamlore/memory"))?;
    fs::create_dir_all(folder.join("src"))?;
    for file in 0..source_files {
        fs::write(
            folder.join(format!("src/part{file}.rs")),
            format!("const LIMIT: u32 = {file};\n"),
        )?;
    }
    for memory in 0..memories {
        let file = if memory == 0 { 0 } else { 1 + memory % (source_files - 1) };
        let service = random_text(6);
        let queue = random_text(6);
        let warn_on = if memory < patterns {
            format!("warn_on: 'send_{memory}\\(\\w+'\n")
        } else {
            String::new()
        };
        let text = format!(
            "---\nkind: gotcha\n{warn_on}anchors:\n  - path: src/part{file}.rs\n    quote: u32 = {file};\n---\n\n\
             The service {service} drops what is sent to the queue {queue} above this limit, and logs nothing, \
             so ask its owners before you raise the limit or add a retry\n"
        );
        fs::write(folder.join(format!(".teamlore/memory/lesson-{memory}.md")), text)?;
    }
    git(folder, "init --quiet --initial-branch main")?;
    git(folder, &format!("remote add origin https://example.com/acme/files-{memories}"))?;
    git(folder, "add --all")?;
    git(folder, "commit --quiet --message Start").map(drop)
}

/// What was timed, and how long it took.
type Timing = (&'static str, Duration);

/// Returns the command line with no sign-in, so that it works from the memory files alone.
fn without_server(home: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(built_program()?);
    command.args(arguments).env_clear().env("HOME", home);
    if let Ok(path) = std::env::var("PATH") {
        command.env("PATH", path);
    }
    Ok(command)
}

fn time_hooks(folder: &Path, home: &Path) -> Result<Vec<Timing>> {
    let hook = |event: &Value| {
        let mut event = event.clone();
        event["session_id"] = random_text(8).into();
        timed(without_server(home, &["hook"])?, folder, &event.to_string())
    };
    let hook_that_says = |event: &Value, expected: &str| {
        let Finished { time, stdout } = hook(event)?;
        ensure!(stdout.contains(expected), "the hook said: {stdout}");
        Ok(time)
    };
    let opening = json!({
        "hook_event_name": "PreToolUse",
        "tool_name": "Read",
        "tool_input": { "file_path": "src/part0.rs" },
    });
    let prompt = json!({
        "hook_event_name": "UserPromptSubmit",
        "prompt": "Show the order's currency in the invoice footer",
    });
    let edit = json!({
        "hook_event_name": "PreToolUse",
        "tool_name": "Edit",
        "tool_input": {
            "file_path": "src/part0.rs",
            "old_string": "",
            "new_string": "send_3(order);",
        },
    });
    Ok(vec![
        ("first hook", hook(&opening)?.time),
        ("hook at a file", median(|| hook_that_says(&opening, "lesson-0.md"))?),
        ("hook at a prompt", median(|| Ok(hook(&prompt)?.time))?),
        ("hook at an edit", median(|| hook_that_says(&edit, "known mistake"))?),
    ])
}

fn time_check(folder: &Path, home: &Path) -> Result<Timing> {
    fs::write(folder.join("src/part0.rs"), "// A change.\nconst LIMIT: u32 = 0;\n")?;
    let time = median(|| {
        let check = without_server(home, &["check", "--base", "main"])?;
        Ok(timed(check, folder, "")?.time)
    })?;
    git(folder, "commit --quiet --all --message Change")?;
    Ok(("check --base", time))
}

async fn time_reports(server: &Server, org: &Org, folder: &Path) -> Result<Vec<Timing>> {
    let report = || {
        let mut report = server.command(&org.key)?;
        report.args(["check", "--report"]);
        Ok(timed(report, folder, "")?.time)
    };
    let first = report()?;
    server.settle().await?;
    let later = median(|| {
        fs::write(folder.join("NEWS"), random_text(8))?;
        git(folder, "add NEWS")?;
        git(folder, "commit --quiet --message News")?;
        report()
    })?;
    Ok(vec![("first report", first), ("report with nothing new", later)])
}

async fn measure(server: &Server, org: &Org, size: Size) -> Result<Vec<Timing>> {
    let repository = tempfile::tempdir()?;
    let home = tempfile::tempdir()?;
    let folder = repository.path();
    make_repository(folder, size)?;
    let mut timings = time_hooks(folder, home.path())?;
    timings.push(time_check(folder, home.path())?);
    timings.extend(time_reports(server, org, folder).await?);
    Ok(timings)
}

pub async fn run() -> Result<()> {
    let server = Server::start(None).await?;
    let org = server.first_org()?;
    let in_small = measure(&server, &org, SMALL).await?;
    let in_large = measure(&server, &org, LARGE).await?;
    println!("{:<26}{:>10}{:>10}{:>8}", "Memory files", SMALL.memories, LARGE.memories, "ratio");
    for ((name, small), (_, large)) in in_small.into_iter().zip(in_large) {
        let ratio = large.as_secs_f64() / small.as_secs_f64();
        println!("{name:<26}{small:>10.1?}{large:>10.1?}{ratio:>8.2}");
    }
    Ok(())
}
