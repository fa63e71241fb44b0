//! Untangles output that was written in parallel, so that each program's lines stand together.

use std::collections::HashMap;

use itertools::Itertools;
use regex::regex;

use super::jobs::without_annotation;

/// Removes the time of day, where a runner such as Jenkins has put it before most lines.
pub fn without_clock(lines: Vec<&str>) -> Vec<&str> {
    const MIN_STAMPED_LINES: usize = 3;
    let clock = regex!(r"^\[?[0-9]{2}:[0-9]{2}:[0-9]{2}\]?(?:  ?|$)");
    let stamped = lines.iter().filter(|line| clock.is_match(line)).count();
    if stamped < MIN_STAMPED_LINES || 2 * stamped < lines.len() {
        return lines;
    }
    lines
        .into_iter()
        .map(|line| clock.find(line).map_or(line, |time| &line[time.end()..]))
        .collect()
}

pub fn untangle<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    by_go_test(by_prefix(without_passed_layers(lines)))
}

/// Of a Docker build that names the layer that failed, drops the other layers and the closing
/// recap, which only repeats its last lines.
fn without_passed_layers<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let layer_of = |line: &'a str| Some(regex!("^#[0-9]+ ").find(line)?.as_str());
    let failed_layer = lines
        .iter()
        .find(|line| regex!("^#[0-9]+ ERROR: ").is_match(line))
        .and_then(|line| layer_of(line));
    let mut is_recap = false;
    let mut kept = Vec::new();
    for &line in lines {
        // The recap runs from a line such as ` > [build 2/3] RUN make:` to a line of dashes.
        is_recap = line != "------" && (is_recap || regex!(r"^ > \[.*:$").is_match(line));
        let prefix = match (is_recap, failed_layer) {
            (true, Some(_)) => continue,
            (true, None) => regex!(r"^[0-9]+\.[0-9]+(?: |$)").find(line),
            (false, Some(_)) if layer_of(line).is_some() && layer_of(line) != failed_layer => {
                continue;
            }
            (false, _) => regex!(r"^#[0-9]+ (?:[0-9]+\.[0-9]+(?: |$)|(?:ERROR: ))").find(line),
        };
        // The layer's own error keeps its label.
        let start = prefix.map_or(0, |prefix| prefix.as_str().trim_end_matches("ERROR: ").len());
        kept.push(&line[start..]);
    }
    kept
}

/// Splits off the name that a task runner puts before each line of a package or a service.
fn split_prefix(line: &str) -> Option<(&str, &str)> {
    let prefix = regex!(
        r"(?x)^(?:
            @?[a-z][a-z0-9._/-]*(?:[:\#][a-z][a-z0-9_-]*)+:          # Turborepo
          | (?:[a-z.@][a-z0-9._@-]*(?:/[a-z0-9._@-]+)+|\.)\ [a-z][a-z0-9:_-]*:  # pnpm
          | @[a-z0-9._-]+/[a-z0-9._-]+:                              # Lerna
          | [a-z][a-z0-9._-]*(?:[_-][0-9]+|\ )\ +\|                  # Docker Compose
          | \[[a-z0-9@][a-z0-9._/:@-]*\]:?                           # concurrently, Yarn
        )(?:\ |$)"
    );
    // pytest's workers and log levels are spelled in the same way.
    let tag = regex!(r"^\[(?:gw[0-9]+|error|fatal|warn|warning|info|debug|notice|success)\]");
    let line = without_annotation(line);
    let name = prefix.find(line)?.as_str();
    if tag.is_match(line) {
        return None;
    }
    Some((name.trim_end(), &line[name.len()..]))
}

/// Where a line with a prefix stands.
#[derive(Clone, Copy)]
struct Position {
    among_prefixed: usize,
    among_all: usize,
}

/// Counts the lines of each prefix that names a stream. One that stands only here and there among
/// plain lines is a part of its message.
fn stream_lengths<'a>(split: &[Option<(&'a str, &str)>]) -> HashMap<&'a str, usize> {
    let prefixed =
        split.iter().enumerate().filter_map(|(at, line)| line.map(|(name, _)| (name, at)));
    let positions_by_name = prefixed
        .enumerate()
        .map(|(among_prefixed, (name, among_all))| (name, Position { among_prefixed, among_all }))
        .into_group_map();
    let mut lengths = HashMap::new();
    for (name, positions) in positions_by_name {
        let [first, .., last] = positions[..] else { continue };
        // From a stream's first line to its last, at least half of the lines have some prefix.
        let prefixed_lines = last.among_prefixed - first.among_prefixed;
        let all_lines = last.among_all - first.among_all;
        if 2 * prefixed_lines >= all_lines {
            lengths.insert(name, positions.len());
        }
    }
    lengths
}

/// Moves the lines that share a prefix to where the last of them stood, without it.
fn by_prefix(lines: Vec<&str>) -> Vec<&str> {
    let split = Vec::from_iter(lines.iter().map(|line| split_prefix(line)));
    let mut remaining = stream_lengths(&split);
    let mut held = HashMap::<&str, Vec<&str>>::new();
    let mut untangled = Vec::new();
    for (line, split) in lines.into_iter().zip(split) {
        let stream = split.and_then(|(name, text)| Some((name, text, remaining.get_mut(name)?)));
        let Some((name, text, count)) = stream else {
            untangled.push(line);
            continue;
        };
        held.entry(name).or_default().push(text);
        *count -= 1;
        if *count == 0 {
            untangled.extend(held.remove(name).unwrap_or_default());
            // Readers stop at this, and do not run on into the next stream.
            untangled.push("##[endgroup]");
        }
    }
    untangled
}

/// `go test -v` prints a test's output as it comes. This puts it after the test's verdict, where it
/// stands without `-v`, and drops that of the tests that passed.
fn by_go_test(lines: Vec<&str>) -> Vec<&str> {
    let mut running = None;
    let mut held = HashMap::<&str, Vec<&str>>::new();
    let mut untangled = Vec::new();
    for line in lines {
        if let Some(found) = regex!(r"^=== (?:RUN|CONT|NAME|PAUSE) *(\S*)").captures(line) {
            running = found.get(1).map(|name| name.as_str());
        } else if let Some(found) = regex!(r"^ *--- (FAIL|PASS|SKIP): (\S+)").captures(line) {
            let output = held.remove(&found[2]).unwrap_or_default();
            untangled.push(line);
            if &found[1] == "FAIL" {
                untangled.extend(output);
            }
            running = None;
        } else if let Some(test) = running
            && line.starts_with("    ")
        {
            held.entry(test).or_default().push(line);
        } else {
            untangled.push(line);
        }
    }
    untangled
}
