//! Runs the command line and git.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// A command that has run and succeeded.
pub struct Finished {
    pub time: Duration,
    pub stdout: String,
}

/// Runs the command in `folder`, with `input` as its standard input.
pub fn timed(mut command: Command, folder: &Path, input: &str) -> Result<Finished> {
    command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let started = Instant::now();
    let mut child = command.spawn()?;
    child.stdin.take().context("it has no input")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{:?} failed: {}",
        command.get_args(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(Finished { time: started.elapsed(), stdout: String::from_utf8(output.stdout)? })
}

/// `arguments` are separated by spaces.
pub fn git(folder: &Path, arguments: &str) -> Result<String> {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Bench", "-c", "user.email=bench@example.com"])
        .args(arguments.split(' '));
    Ok(timed(git, folder, "")?.stdout)
}
