//! Build tools that wrap an error in an account of their own.

use regex::regex;

use super::{Finding, Rank, lines_while, non_blank_lines};
use crate::code::failures::{Fault, stock};

/// Gradle lists a chain of causes, of which the last is the root.
pub fn gradle(lines: &[&str]) -> Option<Finding> {
    if lines[0] != "* What went wrong:" {
        return None;
    }
    let explanation = lines_while(&lines[1..], |line| !line.starts_with("* "));
    // With `--stacktrace`, the same chain follows as exceptions.
    let rest = lines_while(&lines[1..], |line| {
        !regex!(r"^(?:\* (?:What went wrong|Get more help)|BUILD FAILED)").is_match(line)
    });
    let non_blank = non_blank_lines(explanation);
    let is_cause = |&at: &usize| at == 0 || non_blank[at].starts_with("> ");
    let cause_at = |at: usize| non_blank[at].trim_start_matches("> ");
    let root =
        (0..non_blank.len()).filter(is_cause).rfind(|&at| stock::is_distinctive(cause_at(at)));
    let fault = root.map(|at| {
        let cause = cause_at(at);
        let continuation =
            if cause.ends_with(':') { non_blank.get(at + 1).unwrap_or(&"") } else { "" };
        Fault::new(&format!("{cause} {continuation}"), None, explanation)
    });
    Some(Finding::new(Rank::Summary, fault, 1 + rest.len()))
}

pub fn ant(lines: &[&str]) -> Option<Finding> {
    let ["BUILD FAILED", reason, ..] = lines else { return None };
    let found = regex!(r"^(\S+\.xml):[0-9]+: (.+)").captures(reason)?;
    let is_cause = stock::is_distinctive(&found[2]) && !found[2].ends_with(':');
    let fault = is_cause.then(|| Fault::new(&found[2], Some(found[1].into()), lines));
    Some(Finding::new(Rank::Summary, fault, 2))
}

/// Cargo quotes all that a build script printed, and the reason comes last.
pub fn cargo_build_script(lines: &[&str]) -> Option<Finding> {
    let package = regex!(r"^error: failed to run custom build command for `\S+").find(lines[0])?;
    let quoted = lines_while(&lines[1..], |line| {
        line.is_empty() || line.starts_with("  ") || line == "Caused by:"
    });
    let last_words = || {
        let mut non_blank = non_blank_lines(quoted).into_iter();
        let reason =
            non_blank.rfind(|line| stock::is_distinctive(line) && !line.starts_with("cargo:"))?;
        Some(Fault::new(&format!("{}`: {reason}", package.as_str()), None, lines))
    };
    let best = super::read(quoted).into_iter().min_by_key(|finding| finding.rank);
    let faults = match best {
        Some(finding) => finding.faults,
        None => Vec::from_iter(last_words()),
    };
    Some(Finding::new(Rank::Summary, faults, 1 + quoted.len()))
}

pub fn cmake(lines: &[&str]) -> Option<Finding> {
    let first = lines[0].trim();
    if !first.starts_with("CMake Error ") || !first.ends_with(':') {
        return None;
    }
    let detail =
        lines_while(&lines[1..], |line| line.starts_with("  ") && !line.contains("Call Stack"));
    let message = [vec![first], non_blank_lines(detail)].concat().join(" ");
    Some(Finding::new(Rank::Summary, [Fault::new(&message, None, lines)], 1 + detail.len()))
}

/// npm opens every conflict of versions with the same words.
pub fn npm_conflict(lines: &[&str]) -> Option<Finding> {
    if !regex!("^npm (?:ERR!|error) ERESOLVE ").is_match(lines[0]) {
        return None;
    }
    let explanation = lines_while(lines, |line| line.starts_with("npm "));
    let at = explanation.iter().position(|line| line.ends_with("Could not resolve dependency:"))?;
    // The next line names the dependency, after the two words of npm's prefix.
    let needed = explanation.get(at + 1)?.splitn(3, ' ').nth(2)?;
    let fault = Fault::new(&format!("{}: {needed}", lines[0]), None, explanation);
    Some(Finding::new(Rank::Summary, [fault], explanation.len()))
}

/// Removes the left edge of the box that Terraform draws around an error.
fn without_box(line: &str) -> &str {
    let Some(inner) = line.strip_prefix('│') else { return line };
    inner.strip_prefix(' ').unwrap_or(inner)
}

/// Terraform's first line is only the kind of error. The place and the particulars follow.
pub fn terraform(lines: &[&str]) -> Option<Finding> {
    let is_boxed = lines[0].starts_with("│ Error: ");
    let place = regex!(r"^ +(?:on (\S+) line [0-9]+|with \S+,$)");
    let is_plain =
        lines[0].starts_with("Error: ") && lines.get(2).is_some_and(|line| place.is_match(line));
    if !is_boxed && !is_plain {
        return None;
    }
    let rest = lines_while(&lines[1..], |line| {
        if is_boxed {
            line.starts_with('│')
        } else {
            !regex!("^(?:Error|Warning): ").is_match(line)
        }
    });
    let shown = &lines[..=rest.len()];
    let text = Vec::from_iter(shown.iter().map(|line| without_box(line)));
    let file = text.iter().find_map(|line| Some(place.captures(line)?.get(1)?.as_str().to_owned()));
    let after_source = text[1..].iter().skip_while(|line| line.is_empty() || line.starts_with(' '));
    let detail =
        Vec::from_iter(after_source.take_while(|line| stock::is_distinctive(line)).copied());
    let message = if detail.is_empty() {
        text[0].to_owned()
    } else {
        format!("{}: {}", text[0], detail.join(" "))
    };
    let length = if is_boxed { shown.len() } else { 1 };
    Some(Finding::new(Rank::Certain, [Fault::new(&message, file, shown)], length))
}
