//! Times the hook with no server, and a report, with few memory files and with many.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use teamlore_core::id::random_text;

use crate::{
    processes::{git, timed},
    server::{Server, built_program},
};

const SIZES: [usize; 2] = [20, 2_000];
const SOURCE_FILES: usize = 500;
const RUNS: usize = 31;

fn median(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}

/// Each memory quotes a line of one source file. The first file has one memory at either size.
fn make_repository(folder: &Path, memories: usize) -> Result<()> {
    fs::create_dir_all(folder.join(".teamlore/memory"))?;
    fs::create_dir_all(folder.join("src"))?;
    for file in 0..SOURCE_FILES {
        fs::write(
            folder.join(format!("src/part{file}.rs")),
            format!("const LIMIT: u32 = {file};\n"),
        )?;
    }
    for memory in 0..memories {
        let file = if memory == 0 { 0 } else { 1 + memory % (SOURCE_FILES - 1) };
        let [service, queue] = [random_text(6), random_text(6)];
        let text = format!(
            "---\nkind: gotcha\nanchors:\n  - path: src/part{file}.rs\n    quote: u32 = {file};\n---\n\n\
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
        let hook = |mut event: serde_json::Value| {
            event["session_id"] = random_text(8).into();
            let mut hook = Command::new(built_program()?);
            hook.arg("hook")
                .env_clear()
                .env("HOME", home.path())
                .envs(std::env::var("PATH").map(|path| ("PATH", path)));
            timed(hook, folder, &event.to_string())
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
        rows.push([first, at_file, at_prompt, first_report, next_report]);
    }
    let names = [
        "first hook",
        "hook at a file",
        "hook at a prompt",
        "first report",
        "report with nothing new",
    ];
    println!("{:<26}{:>10}{:>10}{:>8}", "Memory files", SIZES[0], SIZES[1], "ratio");
    for ((name, few), many) in names.iter().zip(rows[0]).zip(rows[1]) {
        println!(
            "{name:<26}{few:>10.1?}{many:>10.1?}{:>8.2}",
            many.as_secs_f64() / few.as_secs_f64()
        );
    }
    Ok(())
}
