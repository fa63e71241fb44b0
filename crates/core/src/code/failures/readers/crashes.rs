//! Panics, and exceptions with their stacks.

use regex::regex;

use super::{Finding, Rank, lines_while, non_blank_lines, own_files};
use crate::code::failures::{Fault, faults::EXCERPT_LINES, stock};

/// The finding is empty where the crash only wraps another error.
pub fn crash(lines: &[&str]) -> Option<Finding> {
    [rust_panic, python_traceback, python_abort, ruby_or_php, exception]
        .iter()
        .find_map(|reader| reader(lines))
}

fn rust_panic(lines: &[&str]) -> Option<Finding> {
    let first = lines[0].trim();
    let found =
        regex!(r"^thread '(.*)'(?: \([0-9]+\))? panicked at (?:'(.*)', )?([^:]+):[0-9]+:[0-9]+:?$")
            .captures(first)?;
    let thread = &found[1];
    let on_first_line = found.get(2).map(|message| message.as_str());
    let file = &found[3];

    let below = lines_while(&lines[1..], |line| {
        !regex!(r"^\s*(?:note: run with|stack backtrace:|$)").is_match(line)
    });
    let after_blank = match lines {
        [_, "", line, ..] if !line.is_empty() => Some(*line),
        _ => None,
    };
    let message = on_first_line.or(below.first().copied()).or(after_blank).unwrap_or(first);
    let fault = Fault::new(message, Some(file.into()), &lines[..=below.len()]);
    let length = 1 + below.len().min(1);
    // The test harness names each thread after its test.
    let is_test = !regex!("^(?:main$|<unnamed>$|tokio-)").is_match(thread);
    if is_test {
        Some(Finding::new(Rank::Certain, [fault.of_test(thread)], length))
    } else {
        Some(Finding::new(Rank::Possible, [fault], length))
    }
}

fn python_traceback(lines: &[&str]) -> Option<Finding> {
    if lines[0].trim() != "Traceback (most recent call last):" {
        return None;
    }
    let depth = |line: &str| line.len() - line.trim_start().len();
    // A tool that quotes a traceback may wrap its frames, so depth alone does not end it.
    let names_error = regex!(r"^\s*[A-Za-z_][\w.<>]*(?::|$)");
    let frames = lines_while(&lines[1..], |line| {
        depth(line) > depth(lines[0]) || (!line.is_empty() && !names_error.is_match(line))
    });
    let error = lines.get(1 + frames.len())?;
    let end = frames.len() + 2;
    // In a chain of exceptions, the last is the one that ended the program.
    let is_chained = lines[end..].iter().take(3).any(|line| line.contains("above exception"));
    if is_chained || error.trim().is_empty() {
        return Some(Finding::new(Rank::Possible, None, end));
    }
    let shown = &lines[end.saturating_sub(EXCERPT_LINES)..end];
    let fault = Fault::new(error, own_files(frames).next_back(), shown);
    Some(Finding::new(Rank::Possible, [fault], end))
}

/// The interpreter itself died, and lists the innermost frame first.
fn python_abort(lines: &[&str]) -> Option<Finding> {
    let start = lines[0].find("Fatal Python error: ")?;
    let stack = lines_while(&lines[1..], |line| {
        regex!(r"(?i)^(?:$|  File |(?:current )?thread )").is_match(line)
    });
    let fault = Fault::new(&lines[0][start..], own_files(stack).next(), lines);
    Some(Finding::new(Rank::Possible, [fault], 1 + stack.len()))
}

/// Both put the place on the error's own line.
fn ruby_or_php(lines: &[&str]) -> Option<Finding> {
    let ruby = regex!(r"^(?<file>\S+):[0-9]+:in [`'].*?': (?<message>.+ \([A-Z][A-Za-z0-9:]+\))$");
    let php = regex!(
        r"^(?:PHP )?(?:Fatal|Parse) error: +(?:Uncaught )?(?<message>.+) in (?<file>\S+?)(?::| on line )[0-9]+$"
    );
    let found = ruby.captures(lines[0]).or_else(|| php.captures(lines[0]))?;
    let fault = Fault::new(&found["message"], Some(found["file"].into()), lines);
    Some(Finding::new(Rank::Possible, [fault], 1))
}

/// If the line opens an exception, returns its type and message.
pub fn exception_line(line: &str) -> Option<&str> {
    let opening = regex!(
        r"^(?:Exception in thread \S+ |Caused by: |Uncaught |Unhandled exception\. )?((?:[A-Za-z0-9_$]+\.)*[A-Za-z0-9_]*(?:Error|Exception)(?: \[[A-Za-z0-9_]+\])?(?::.*)?|panic: .+)$"
    );
    Some(opening.captures(line)?.get(1)?.as_str())
}

/// As JavaScript, the JVM, .NET and Go print it.
fn exception(lines: &[&str]) -> Option<Finding> {
    let opening = exception_line(lines[0].trim())?;
    let rest = &lines[1..];
    let is_frame =
        |line: &str| line.trim().starts_with("at ") || line.trim().starts_with("goroutine ");
    let stack_start = rest.iter().take(EXCERPT_LINES).position(|line| is_frame(line))?;
    if !stock::is_distinctive(opening) {
        return Some(Finding::new(Rank::Possible, None, 1));
    }
    let frames = lines_while(&rest[stack_start..], |line| {
        is_frame(line)
            || line.starts_with([' ', '\t'])
            || (opening.starts_with("panic") && !line.is_empty())
    });
    let end = 1 + stack_start + frames.len();
    // Java ends with the root cause.
    if lines.get(end).is_some_and(|next| next.trim().starts_with("Caused by: ")) {
        return Some(Finding::new(Rank::Possible, None, end));
    }
    let mut message = vec![opening];
    // Hamcrest says what it expected on the next lines.
    if opening.ends_with(':') {
        message.extend(non_blank_lines(&rest[..stack_start]).into_iter().take(2));
    }
    let fault = Fault::new(&message.join(" "), own_files(frames).next(), &lines[..end]);
    Some(Finding::new(Rank::Possible, [fault], end))
}
