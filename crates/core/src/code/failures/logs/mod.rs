//! Finds the errors that failed a build in its log.
//!
//! A log is cleaned, `jobs` picks the steps that failed, and `streams` untangles what ran in
//! parallel. The [readers](super::readers) then look for the formats that they know, and
//! `complaints` goes by the words where they find none.

mod complaints;
mod jobs;
mod json;
mod streams;

use regex::regex;

use self::jobs::{JobStep, Outcome};
use super::{
    Fault,
    readers::{self, Finding, Rank},
    stock,
};
use crate::text::secrets;

/// A longer line is cut to this.
const LINE_BYTES: usize = 2_000;
/// A program that prints this many more lines has survived its error.
const SURVIVED_LINES: usize = 30;

/// Returns the log without colours and the prefix that a CI system puts on each line. Every line
/// ends in a line feed.
pub fn clean(log: &str) -> String {
    // `gh run view` adds the job and the step, and may garble the byte order mark after them.
    let prefix = regex!(
        r"^(?<names>(?<job>[^\t]+)\t[^\t]+\t)?[^\x00-\x7f]{0,3}\[?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z\]?(?: (?:[0-9]{2}[OE](?:[ +]|$))?|$)"
    );
    // Logs that are copied from a web page have no-break spaces.
    let plain = crate::text::without_terminal_codes(log).replace('\u{a0}', " ");
    let mut cleaned = String::with_capacity(log.len());
    let mut job_and_step = "";
    for line in plain.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')) {
        let found = prefix.captures(line);
        if let Some(found) = &found
            && let (Some(job), Some(names)) = (found.name("job"), found.name("names"))
        {
            let previous_job = job_and_step.split('\t').next().unwrap_or_default();
            if !previous_job.is_empty() && previous_job != job.as_str() {
                cleaned += jobs::NEXT_JOB;
                cleaned.push('\n');
            }
            job_and_step = names.as_str();
        }
        let text = match found {
            Some(found) => &line[found[0].len()..],
            // The later lines of an annotation have the names, but no time.
            None => line.strip_prefix(job_and_step).unwrap_or(line),
        };
        cleaned += text.trim_end();
        cleaned.push('\n');
    }
    cleaned
}

pub(super) fn lines(text: &str) -> Vec<&str> {
    text.lines().map(|line| &line[..line.floor_char_boundary(LINE_BYTES)]).collect()
}

/// Which errors of a step are reported.
#[derive(Clone, Copy, PartialEq)]
enum Accept {
    /// The likeliest error, however unsure.
    BestGuess,
    /// Only what is [`Rank::Certain`], since something else already explains the failure.
    OnlyCertain,
}

pub(super) fn faults(log: &str) -> Vec<Fault> {
    let log = secrets::mask(&json::unpack(&clean(log)));
    let lines = streams::without_clock(lines(&log));
    let mut found = Vec::new();
    let mut cancelled = None;
    for job in jobs::split(&lines) {
        let mut accept = Accept::BestGuess;
        for step in jobs::suspect_steps(job) {
            if step.outcome == Outcome::Cancelled {
                cancelled = cancelled.or_else(|| step.silent_failure());
                // Tests may have failed before it hung.
                found.extend(faults_of_step(&step, Accept::OnlyCertain));
                break;
            }
            let faults = faults_of_step(&step, accept);
            // After the first failure, a step mostly complains of files that were never made.
            if !faults.is_empty() {
                accept = Accept::OnlyCertain;
            }
            found.extend(faults);
        }
    }
    // A job is often cancelled because another one failed.
    if found.is_empty() { Vec::from_iter(cancelled) } else { found }
}

fn faults_of_step(step: &JobStep, accept: Accept) -> Vec<Fault> {
    let annotated = streams::untangle(&without_diffs(&step.lines));
    let checks = complaints::failed_checks(&annotated);
    let accept = if checks.is_empty() { accept } else { Accept::OnlyCertain };
    let mut faults = faults_in_output(step, &annotated, accept);
    faults.extend(checks);
    faults
}

/// A diff quotes code, which may hold any word.
fn without_diffs<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut is_in_diff = false;
    let mut kept = Vec::new();
    for &line in lines {
        is_in_diff &=
            regex!(r"^(?:[ +\\@-]|$|index |(?:new|old|deleted) (?:file )?mode )").is_match(line);
        if !is_in_diff {
            kept.push(line);
        }
        is_in_diff |= line.starts_with("diff --git ");
    }
    kept
}

/// `annotated` is the step's output, still with GitHub's `##[error]` marks, which only `complaints` reads.
fn faults_in_output(step: &JobStep, annotated: &[&str], accept: Accept) -> Vec<Fault> {
    let lines = Vec::from_iter(annotated.iter().map(|line| jobs::without_annotation(line)));
    let first_failure = lines.iter().position(|line| stock::reports_failure(line));
    let has_failed = step.outcome == Outcome::Failed || first_failure.is_some();
    // What a passing test run printed is not why the build failed.
    let after_passing = lines[..first_failure.unwrap_or(lines.len())]
        .iter()
        .rposition(|line| stock::reports_success(line))
        .map_or(0, |at| at + 1);

    let mut findings = readers::read(&lines);
    findings.retain(|finding| {
        finding.lines.end > after_passing || (has_failed && finding.rank == Rank::Certain)
    });
    let best_rank = findings.iter().map(|finding| finding.rank).min();
    findings.retain(|finding| Some(finding.rank) == best_rank);
    if accept == Accept::OnlyCertain && best_rank != Some(Rank::Certain) {
        return Vec::new();
    }
    if has_failed
        && best_rank != Some(Rank::Certain)
        && let Some(cause) = complaints::missing_symbol(&lines)
    {
        return vec![cause];
    }
    if let Some(last) = findings.last() {
        if let Some(later_error) = complaint_long_after(last, annotated) {
            return vec![later_error];
        }
        return findings.into_iter().flat_map(|finding| finding.faults).collect();
    }
    let rest = &annotated[after_passing..];
    let ends_in_failure =
        lines.iter().rev().take(SURVIVED_LINES).any(|line| stock::reports_failure(line));
    if step.outcome != Outcome::Failed && !ends_in_failure {
        return Vec::from_iter(complaints::unmistakable(rest));
    }
    let likeliest = complaints::likeliest(rest, step.has_command())
        .or_else(|| complaints::likeliest(annotated, step.has_command()))
        .or_else(|| step.silent_failure());
    Vec::from_iter(likeliest)
}

/// Returns a later error, if the program went on long enough to have survived `finding`.
fn complaint_long_after(finding: &Finding, lines: &[&str]) -> Option<Fault> {
    if finding.rank != Rank::Possible {
        return None;
    }
    complaints::unmistakable(lines.get(finding.lines.end + SURVIVED_LINES..)?)
}
