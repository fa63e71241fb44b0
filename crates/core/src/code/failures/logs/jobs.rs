//! Picks the steps of a CI job that failed, by the marks that its runner leaves.

use regex::{Regex, regex};

use crate::code::failures::{Fault, stock};

/// The longest script, with its settings, that is looked through for its end.
const PREAMBLE_LINES: usize = 1_000;
/// A group with no settings is taken for the echo of a script only if it is this short.
const BARE_SCRIPT_LINES: usize = 15;
/// How many of a step's last lines are the excerpt, when none of them is an error.
const SILENT_EXCERPT_LINES: usize = 10;

/// Cleaning leaves this line where the job's name changed.
pub const NEXT_JOB: &str = "##[section]Next job";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    /// No runner says how it ended, as with the output of a single command.
    #[default]
    Unknown,
    Failed,
    /// It was stopped from outside, so its last words are not the cause.
    Cancelled,
}

#[derive(Default)]
pub struct JobStep<'a> {
    command: Option<&'a str>,
    /// Its output, without the echo of its script.
    pub lines: Vec<&'a str>,
    pub outcome: Outcome,
    /// Why the runner stopped it, if it says more than that it was cancelled.
    stop_reason: Option<&'a str>,
}

impl JobStep<'_> {
    pub fn has_command(&self) -> bool {
        self.command.is_some()
    }

    /// Names the command, for a step whose output says nothing.
    pub fn silent_failure(&self) -> Option<Fault> {
        let ending = if self.outcome == Outcome::Cancelled { "was cancelled" } else { "failed" };
        let last_lines = &self.lines[self.lines.len().saturating_sub(SILENT_EXCERPT_LINES)..];
        let message = match (self.command, self.stop_reason) {
            (Some(command), Some(reason)) => format!("`{command}` {ending}: {reason}"),
            (Some(command), None) => format!("`{command}` {ending}"),
            (None, reason) => reason?.into(),
        };
        Some(Fault::new(&message, None, last_lines))
    }
}

/// GitHub puts these before the lines that it shows as annotations.
pub fn without_annotation(line: &str) -> &str {
    line.strip_prefix("##[error]").or(line.strip_prefix("##[warning]")).unwrap_or(line)
}

/// Splits the log of a whole run into its jobs.
pub fn split<'a, 'b>(lines: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    lines.split(|line| {
        *line == NEXT_JOB
            || regex!("^(?:Current runner version: |Running with gitlab-runner )").is_match(line)
    })
}

/// Returns the steps that failed, or may have. A job that passed has none.
pub fn suspect_steps<'a>(lines: &[&'a str]) -> Vec<JobStep<'a>> {
    let passed = regex!(r"^(?:Job succeeded|Finished: SUCCESS|Done\. Your build exited with 0\.)$");
    if let Some(step) = script_runners().iter().find_map(|runner| runner.failed_step(lines)) {
        return vec![step];
    }
    if lines.iter().any(|line| passed.is_match(line)) {
        return Vec::new();
    }
    let mut steps = marked_steps(lines);
    if steps.iter().any(|step| step.outcome != Outcome::Unknown) {
        steps.retain(|step| step.outcome != Outcome::Unknown);
        return steps;
    }
    // The runner itself can fail a script that exited well, and then has the last word.
    // It writes sentences, unlike the annotations of a linter that passed.
    let sentence = regex!(r"^##\[error\][A-Z][a-z]+ [a-z']");
    let is_failed_by_runner =
        |step: &JobStep| step.lines.last().is_some_and(|line| sentence.is_match(line));
    if let Some(at) = steps.iter().position(is_failed_by_runner) {
        let mut step = steps.swap_remove(at);
        step.lines.retain(|line| line.starts_with("##[error]"));
        return vec![JobStep { outcome: Outcome::Failed, ..step }];
    }
    let job_end = regex!(
        r"^(?:Post job cleanup\.|Cleaning up orphan processes|##\[section\]Finishing: Finalize Job)$"
    );
    if lines.iter().any(|line| job_end.is_match(line)) {
        return Vec::new();
    }
    Vec::from_iter(steps.pop())
}

/// If a step of GitHub Actions or Azure Pipelines starts here, returns its command and how many
/// lines come before its output.
fn step_start<'a>(lines: &[&'a str]) -> Option<(&'a str, usize)> {
    let first = *lines.first()?;
    let rest = || lines[1..].iter().take(PREAMBLE_LINES);
    if let Some(name) = first.strip_prefix("##[section]Starting: ") {
        return Some((name, 1));
    }
    if first == "Post job cleanup." {
        return Some((first, 1));
    }
    if let Some(command) = first.strip_prefix("##[group]Run ") {
        let length = rest().take_while(|line| !line.starts_with("##[")).count();
        let has_settings =
            rest().take(length).any(|line| regex!("^(?:shell|with|env):").is_match(line));
        // A script may open a group of its own, such as "Run tests".
        let is_closed = lines.get(1 + length) == Some(&"##[endgroup]");
        let is_echo = has_settings || (is_closed && length <= BARE_SCRIPT_LINES);
        return is_echo.then_some((command, 1 + length));
    }
    // Copied from GitHub's web page, the script is only indented.
    let command = first.strip_prefix("Run ")?;
    let length = rest().take_while(|line| line.is_empty() || line.starts_with("  ")).count();
    let names_shell = rest().take(length).any(|line| line.starts_with("  shell: "));
    names_shell.then_some((command, 1 + length))
}

/// Splits the log of a runner that marks each step's start and failure.
fn marked_steps<'a>(lines: &[&'a str]) -> Vec<JobStep<'a>> {
    let exited = regex!(
        r"^(?:##\[error\]|[Ee]rror: )(?:Process completed with exit code|\S+ exited with code)"
    );
    let cancelled = regex!(
        r"^(?:##\[error\]|[Ee]rror: )The (?:[Oo]peration (?:was|will be) cancell?ed|action .*has timed out|runner has received a shutdown|job .*exceeded the maximum)|^No output has been received in the last|^The job exceeded the maximum|^Too long with no output"
    );
    let mut steps = Vec::new();
    let mut step = JobStep::default();
    // A script fails by its exit code, but an action fails by reporting an error.
    let mut is_script = false;
    let mut at = 0;
    while let Some(&line) = lines.get(at) {
        if let Some((command, length)) = step_start(&lines[at..]) {
            steps.push(step);
            step = JobStep { command: Some(command), ..JobStep::default() };
            is_script =
                lines[at..at + length].iter().any(|line| line.trim().starts_with("shell: "));
            at += length;
            continue;
        }
        at += 1;
        if exited.is_match(line) || cancelled.is_match(line) {
            step.outcome = if exited.is_match(line) { Outcome::Failed } else { Outcome::Cancelled };
            // "The operation was canceled", with a capital O or a small one, gives no reason.
            if step.outcome == Outcome::Cancelled && !line.contains("peration ") {
                step.stop_reason = Some(without_annotation(line));
            }
            steps.push(std::mem::take(&mut step));
            is_script = false;
            continue;
        }
        if !is_script && line.starts_with("##[error]") {
            step.outcome = Outcome::Failed;
        }
        step.lines.push(line);
    }
    steps.push(step);
    steps
}

/// A runner that says that the job failed only at its end, after it has tidied up.
struct ScriptRunner {
    failed: &'static Regex,
    /// Its first group is the step's name.
    step_start: &'static Regex,
    tidying_start: &'static Regex,
    /// What follows this may be the runner's own reason.
    tidying_end: &'static Regex,
    /// Whether other steps can follow the one that failed.
    may_go_on: bool,
}

fn script_runners() -> [ScriptRunner; 2] {
    let gitlab = ScriptRunner {
        failed: regex!(r"^ERROR: Job failed"),
        step_start: regex!(r"^\$ (.+)"),
        tidying_start: regex!(
            r"^(?:Running after[_ ]script|Uploading artifacts for failed job|Saving cache for failed job|Cleaning up (?:project directory|file based)|ERROR: Job failed)"
        ),
        tidying_end: regex!(r"^ERROR: Job failed"),
        may_go_on: false,
    };
    let jenkins = ScriptRunner {
        failed: regex!(r"^Finished: (?:FAILURE|UNSTABLE|ABORTED)$"),
        step_start: regex!(r"^\[Pipeline\] \{ \((.+)\)$"),
        tidying_start: regex!(
            r#"^(?:Stage ".*" skipped due to earlier fail|\[Pipeline\] (?:\{ \(Declarative: Post Actions|End of Pipeline)|Build step '.*' (?:marked build as|changed build result)|Post stage$|Finished: [A-Z]+$)"#
        ),
        tidying_end: regex!(r"^\[Pipeline\] End of Pipeline"),
        may_go_on: true,
    };
    [gitlab, jenkins]
}

impl ScriptRunner {
    fn failed_step<'a>(&self, lines: &[&'a str]) -> Option<JobStep<'a>> {
        let verdict = lines.iter().position(|line| self.failed.is_match(line))?;
        let lines = &lines[..=verdict];
        let end = lines.iter().position(|line| self.tidying_start.is_match(line))?;
        // A last step that printed nothing, such as `exit $status`, passes on an earlier failure.
        let last_output = lines[..end]
            .iter()
            .rposition(|line| !self.step_start.is_match(line) && stock::is_distinctive(line));
        let step_before =
            |end: usize| lines[..end].iter().rposition(|line| self.step_start.is_match(line));
        // A script may catch the failure of a step, tidy up in others, and fail only then.
        let reported = lines[..end].iter().rposition(|line| stock::reports_failure(line));
        let start = match reported {
            Some(at) if self.may_go_on => step_before(at),
            _ => step_before(last_output.unwrap_or(end)),
        };
        let command =
            start.and_then(|at| Some(self.step_start.captures(lines[at])?.get(1)?.as_str()));
        let reason = lines[end..].iter().skip_while(|line| !self.tidying_end.is_match(line));
        let output = lines[start.map_or(0, |at| at + 1)..end].iter().chain(reason);
        Some(JobStep {
            command,
            lines: output.copied().collect(),
            outcome: Outcome::Failed,
            stop_reason: None,
        })
    }
}
