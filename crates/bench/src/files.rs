//! Times the hook with no server, `check` and a report, in a small repository and a large one.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use teamlore_core::id::random_text;

use crate::{
    processes::{git, timed},
    server::{Server, built_program},
};

#[derive(Clone, Copy)]
struct Size {
    memories: usize,
    patterns: usize,
    source_files: usize,
}

const SIZES: [Size; 2] = [
    Size { memories: 20, patterns: 5, source_files: 500 },
    Size { memories: 2_000, patterns: 500, source_files: 50_000 },
];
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
        let [service, queue] = [random_text(6), random_text(6)];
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

pub async fn run() -> Result<()> {
    let server = Server::start(None).await?;
    let org = server.first_org()?;
    let mut rows = Vec::new();
    for size in SIZES {
        let (repository, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let folder = repository.path();
        make_repository(folder, size)?;
        let alone = |arguments: &[&str]| {
            let mut command = Command::new(built_program()?);
            command.args(arguments).env_clear().env("HOME", home.path());
            command.envs(std::env::var("PATH").map(|path| ("PATH", path)));
            anyhow::Ok(command)
        };
        let hook = |mut event: serde_json::Value| {
            event["session_id"] = random_text(8).into();
            timed(alone(&["hook"])?, folder, &event.to_string())
        };
        let opening = json!({ "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": { "file_path": "src/part0.rs" } });
        let first = hook(opening.clone())?.0;
        let at_file = median(|| {
            let (time, said) = hook(opening.clone())?;
            ensure!(said.contains("lesson-0.md"), "the hook said: {said}");
            Ok(time)
        })?;
        let prompt = json!({ "hook_event_name": "UserPromptSubmit", "prompt": "Show the order's currency in the invoice footer" });
        let at_prompt = median(|| Ok(hook(prompt.clone())?.0))?;

        let edit = json!({ "hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": { "file_path": "src/part0.rs", "old_string": "", "new_string": "send_3(order);" } });
        let at_edit = median(|| {
            let (time, said) = hook(edit.clone())?;
            ensure!(said.contains("known mistake"), "the hook said: {said}");
            Ok(time)
        })?;
        fs::write(folder.join("src/part0.rs"), "// A change.\nconst LIMIT: u32 = 0;\n")?;
        let check = median(|| Ok(timed(alone(&["check", "--base", "main"])?, folder, "")?.0))?;
        git(folder, "commit --quiet --all --message Change")?;

        let report = || {
            let mut report = server.command(&org.key)?;
            report.args(["check", "--report"]);
            Ok(timed(report, folder, "")?.0)
        };
        let first_report = report()?;
        server.settle().await?;
        let next_report = median(|| {
            fs::write(folder.join("NEWS"), random_text(8))?;
            git(folder, "add NEWS")?;
            git(folder, "commit --quiet --message News")?;
            report()
        })?;
        rows.push([first, at_file, at_prompt, at_edit, check, first_report, next_report]);
    }
    let names = [
        "first hook",
        "hook at a file",
        "hook at a prompt",
        "hook at an edit",
        "check --base",
        "first report",
        "report with nothing new",
    ];
    println!(
        "{:<26}{:>10}{:>10}{:>8}",
        "Memory files", SIZES[0].memories, SIZES[1].memories, "ratio"
    );
    for ((name, few), many) in names.iter().zip(rows[0]).zip(rows[1]) {
        println!(
            "{name:<26}{few:>10.1?}{many:>10.1?}{:>8.2}",
            many.as_secs_f64() / few.as_secs_f64()
        );
    }
    Ok(())
}
