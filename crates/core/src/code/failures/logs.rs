//! Finds the real errors in a program's output.

use std::{collections::HashSet, sync::LazyLock};

use regex::{Captures, Regex};

use super::Fault;

const EXCERPT_LINES: usize = 20;
/// How many lines of one test's output are searched for its error.
const SECTION_LINES: usize = 2_000;
const LINE_BYTES: usize = 2_000;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Returns the log without colours, overwritten progress, and the prefix that a CI system puts on
/// each line.
pub fn clean(log: &str) -> String {
    static CODES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u{feff}]",
        )
    });
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:[^\t]+\t[^\t]+\t)?\[?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z\]? (?:[0-9]{2}[OE][ +])?|^#[0-9]+ [0-9]+\.[0-9]+ ",
        )
    });
    let mut cleaned = String::with_capacity(log.len());
    for line in CODES.replace_all(log, "").lines() {
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        cleaned += &PREFIX.replace(line, "").replacen("##[error]", "error: ", 1);
        cleaned.push('\n');
    }
    cleaned
}

struct Patterns {
    /// Opens one failed test's output: pytest, Vitest, Go, Jest, Node's two reporters, Surefire.
    test: Regex,
    /// Ends a failed test's output.
    boundary: Regex,
    panic: Regex,
    rustc: Regex,
    compiler: Regex,
    exception: Regex,
    frame: Regex,
    foreign: Regex,
    pytest_summary: Regex,
    complaint: Regex,
    /// Matches a line that only repeats that something failed.
    echo: Regex,
}

static IS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    test: pattern(
        r"^(?:_{3,} (?:ERROR at (?:setup|teardown) of )?(.+?) _{3,}|FAIL +(\S+ > .+)|--- FAIL: (\S+) .*|● (.+)|✖ (.+) \([0-9.]+m?s\)|not ok [0-9]+ - (.+)|(?:\[ERROR\] )?(\S+) +(?:-- )?Time elapsed.*<<< (?:FAILURE|ERROR)!)$",
    ),
    boundary: pattern(
        r"^(?:={3,} .* ={3,}$|-+ Captured |--- (?:PASS|SKIP)|=== RUN|(?:FAIL|PASS|ok)(?:\s|$)|Test Suites: |[ℹ✔▶] |# Subtest|✖ failing tests|⎯)",
    ),
    panic: pattern(
        r"^thread '(.*)'(?: \([0-9]+\))? panicked at (?:'(.*)', )?([^:]+):[0-9]+:[0-9]+:?$",
    ),
    rustc: pattern(r"^error(?:\[E[0-9]+\])?: "),
    compiler: pattern(
        r"^(?:\[ERROR\] )?([\w./\\@-]+\.\w+)(?:(?::[0-9]+){1,2}:|\([0-9]+,[0-9]+\):|(?::[0-9]+){2} -|:\[[0-9,]+\]) (.+)$",
    ),
    exception: pattern(
        r"^(?:Exception in thread \S+ |Caused by: |Uncaught )?((?:[\w$]+\.)*\w*(?:Error|Exception)(?: \[\w+\])?(?::.*)?|panic: .+)$",
    ),
    frame: pattern(
        r#"(?:^File "|^at (?:.*\()?(?:file://)?|^--> |^❯ (?:\S+ )?|^location: '|^)((?:[A-Z]:)?[\w./\\@-]+\.[a-z]+)(?:", line |:)[0-9]+"#,
    ),
    foreign: pattern(
        r"node_modules|site-packages|/lib/python|/rustc/|\.cargo/registry|/usr/local/go/|node:|^at (?:java|jdk|sun|org\.junit|org\.hamcrest)",
    ),
    pytest_summary: pattern(r"^(?:FAILED|ERROR) (\S+?)::(\S+)(?: - (.*))?$"),
    complaint: pattern(
        r"(?i)\b(?:error|fatal|err!|killed|segmentation fault|timed out|permission denied|connection refused|not found|no such file|no space left|out of memory|failed|cannot|could not|unable to)(?:\b|\s)|\bERR_\w+",
    ),
    echo: pattern(
        r"(?i)process completed with exit code|job failed|command failed|^make.*\*\*\*|could not compile|aborting due to|test failed, to rerun|build fail|a complete log|npm (?:err!|error) code|\b0 (?:errors?|failed)|errors?: 0|^warn|^\[?(?:info|debug|warn)|\.\.\. ok$|^test result: ok|^(?:compiling|downloading|downloaded|checking) |^[$+] ",
    ),
});

fn first_group(found: &Captures) -> String {
    found.iter().skip(1).flatten().next().map(|it| it.as_str().to_owned()).unwrap_or_default()
}

/// The files of a stack's frames that are the project's own.
fn own_files<'a>(lines: &'a [&str]) -> impl DoubleEndedIterator<Item = String> + 'a {
    lines
        .iter()
        .map(|line| line.trim())
        .filter(|line| !IS.foreign.is_match(line))
        .filter_map(|line| Some(IS.frame.captures(line)?[1].to_owned()))
}

fn fault(message: &str, file: Option<String>, lines: &[&str]) -> Fault {
    Fault {
        test: None,
        file,
        message: message.trim().into(),
        excerpt: lines[..lines.len().min(EXCERPT_LINES)].join("\n"),
    }
}

fn leading<'a>(lines: &'a [&'a str], belongs: impl Fn(&str) -> bool) -> &'a [&'a str] {
    &lines[..lines.iter().take(SECTION_LINES).take_while(|line| belongs(line)).count()]
}

/// The error that starts at the first of `lines`, and how many lines it takes.
fn error_at(lines: &[&str]) -> Option<(Fault, usize)> {
    let first = lines.first()?.trim();
    let rest = &lines[1..];
    if let Some(found) = IS.panic.captures(first) {
        let said = leading(rest, |line| {
            !["note: run with", "stack backtrace:"].iter().any(|it| line.trim().starts_with(it))
                && !line.trim().is_empty()
        });
        let message = found.get(2).map(|it| it.as_str()).or(said.first().copied()).unwrap_or(first);
        let test = Some(found[1].to_owned()).filter(|thread| {
            !["main", "<unnamed>"].contains(&thread.as_str()) && !thread.starts_with("tokio-")
        });
        return Some((
            Fault { test, ..fault(message, Some(found[3].into()), &lines[..=said.len()]) },
            1 + said.len().min(1),
        ));
    }
    if first == "Traceback (most recent call last):" {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let frames = leading(rest, |line| depth(line) > depth(lines[0]));
        let error = rest.get(frames.len())?;
        let end = frames.len() + 2;
        // In a chain of exceptions, the last is the one that ended the program.
        let is_chained = lines[end..].iter().take(3).any(|it| it.contains("above exception"));
        let shown = &lines[end.saturating_sub(EXCERPT_LINES)..end];
        return Some((
            fault(if is_chained { "" } else { error }, own_files(frames).next_back(), shown),
            end,
        ));
    }
    if IS.rustc.is_match(first) && rest.first().is_some_and(|next| next.trim().starts_with("--> "))
    {
        let shown = leading(lines, |line| !line.is_empty());
        return Some((fault(first, own_files(shown).next(), shown), 2));
    }
    if let Some(found) = IS.compiler.captures(first).filter(|captures| {
        captures[2].contains("error")
            || captures[1].ends_with(".go") && !captures[1].ends_with("_test.go")
            || first.starts_with("[ERROR]")
    }) {
        return Some((fault(&found[2], Some(found[1].into()), &lines[..1]), 1));
    }
    let found = IS.exception.captures(first)?;
    let is_frame =
        |line: &&str| line.trim().starts_with("at ") || line.trim().starts_with("goroutine ");
    let stack = rest.iter().take(EXCERPT_LINES).position(is_frame)?;
    let frames = leading(&rest[stack..], |line| {
        is_frame(&line)
            || line.starts_with([' ', '\t'])
            || first.starts_with("panic") && !line.is_empty()
    });
    let end = 1 + stack + frames.len();
    // Java ends with the root cause.
    let has_cause = lines.get(end).is_some_and(|next| next.trim().starts_with("Caused by: "));
    // Hamcrest says what it expected on the next lines.
    let more = rest[..stack]
        .iter()
        .map(|it| it.trim())
        .filter(|it| !it.is_empty() && found[1].ends_with(':'))
        .take(2);
    let message = Vec::from_iter([&found[1]].into_iter().chain(more)).join(" ");
    Some((
        fault(if has_cause { "" } else { &message }, own_files(frames).next(), &lines[..end]),
        end,
    ))
}

/// What went wrong in one test's output.
pub(super) fn diagnose(lines: &[&str]) -> Option<Fault> {
    let is_marked = |line: &&str| line.trim_start().starts_with("E ") || line.trim() == "E";
    if let Some(last) = lines.iter().rposition(is_marked) {
        let first = last + 1 - lines[..=last].iter().rev().take_while(|it| is_marked(it)).count();
        let said = Vec::from_iter(lines[first..=last].iter().map(|it| it.trim_start()[1..].trim()));
        let message = said.iter().find(|it| IS.exception.is_match(it)).unwrap_or(&said[0]);
        return Some(fault(
            message,
            own_files(lines).next_back(),
            &lines[first.saturating_sub(5)..=last],
        ));
    }
    if let Some(found) = (0..lines.len())
        .filter_map(|at| error_at(&lines[at..]))
        .find(|(it, _)| !it.message.is_empty())
    {
        return Some(found.0);
    }
    let said = Vec::from_iter(lines.iter().map(|it| it.trim()).filter(|it| !it.is_empty()));
    // Testify labels its message, and may go on with it on the next line.
    if let Some(at) = said
        .windows(2)
        .position(|it| it[0].starts_with("Error Trace:") && it[1].starts_with("Error:"))
    {
        let first = said[at + 1]["Error:".len()..].trim();
        let more = said.get(at + 2).filter(|_| first.ends_with(':')).unwrap_or(&"");
        return Some(fault(&format!("{first} {more}"), own_files(lines).next(), lines));
    }
    let message = match said.iter().position(|it| it.starts_with("error: ") && said[0] == "---") {
        Some(at) if said[at].starts_with("error: |") => said.get(at + 1)?,
        Some(at) => said[at]["error: ".len()..].trim_matches(['\'', '"']),
        None => said.first()?,
    };
    let message = IS.compiler.captures(message).map_or(message.to_string(), |it| it[2].into());
    Some(fault(&message, own_files(lines).next(), lines))
}

pub(super) fn lines(text: &str) -> Vec<&str> {
    text.lines().map(|line| &line[..line.floor_char_boundary(LINE_BYTES)]).collect()
}

/// Finds the faults in a log that has been through [`clean`].
pub(super) fn faults(log: &str) -> Vec<Fault> {
    let lines = lines(log);
    let mut found = Vec::<Fault>::new();
    let mut at = 0;
    while at < lines.len() {
        let (fault, taken) = match IS.test.captures(lines[at].trim()).map(|it| first_group(&it)) {
            Some(test) if test != "Console" && !test.starts_with("_ ") => {
                let is_next = |line: &str| {
                    IS.test
                        .captures(line.trim())
                        .is_some_and(|it| !first_group(&it).starts_with("_ "))
                };
                let section = leading(&lines[at + 1..], |line| {
                    !is_next(line) && !IS.boundary.is_match(line.trim())
                });
                // With `-v`, Go prints a test's output before its verdict.
                let run = lines[..at].iter().rev().take(SECTION_LINES).position(|line| {
                    line.strip_prefix("=== RUN").is_some_and(|name| name.trim() == test)
                });
                let earlier = run.map(|back| {
                    leading(&lines[at - back..], |line| line.starts_with("    ") && !is_next(line))
                });
                let fault = diagnose(section).or_else(|| diagnose(earlier?)).filter(|fault| {
                    !fault.message.ends_with("subtest failed")
                        && !fault.message.ends_with("subtests failed")
                });
                (fault.map(|fault| Fault { test: Some(test), ..fault }), 1 + section.len())
            }
            _ => error_at(&lines[at..]).map_or((None, 1), |(fault, taken)| (Some(fault), taken)),
        };
        found.extend(fault.filter(|it| !it.message.is_empty()));
        at += taken;
    }
    let summed_up = |(at, line): (usize, &&str)| {
        let it = IS.pytest_summary.captures(line)?;
        let message = it.get(3).map_or("failed", |it| it.as_str());
        Some(Fault {
            test: Some(it[2].replace("::", ".")),
            ..fault(message, Some(it[1].into()), &lines[at..=at])
        })
    };
    let told: HashSet<String> = found
        .iter()
        .filter_map(|it| Some(it.test.as_ref()?.trim_start_matches("[doctest] ").to_owned()))
        .collect();
    found.extend(
        lines
            .iter()
            .enumerate()
            .filter_map(summed_up)
            .filter(|it| it.test.as_ref().is_some_and(|test| !told.contains(test))),
    );
    if found.is_empty() {
        found.extend(complaint(&lines));
    }
    found
}

/// The fallback when no known error format matches: the first line that calls itself an error, or
/// else the last that sounds like one.
fn complaint(lines: &[&str]) -> Option<Fault> {
    static LABELLED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\W*(?:npm )?(?:\w*error|fatal|err!|e:|err_)"));
    let complaints =
        Vec::from_iter((0..lines.len()).filter(|&at| {
            IS.complaint.is_match(lines[at]) || IS.exception.is_match(lines[at].trim())
        }));
    let telling =
        Vec::from_iter(complaints.iter().filter(|&&at| !IS.echo.is_match(lines[at].trim())));
    let echo = || {
        complaints.iter().rfind(|&&at| LABELLED.is_match(lines[at]) || lines[at].contains("***"))
    };
    let at = *telling
        .iter()
        .find(|&&&at| LABELLED.is_match(lines[at]))
        .or(telling.last())
        .copied()
        .or_else(echo)?;
    Some(fault(lines[at], None, &lines[at.saturating_sub(3)..]))
}
