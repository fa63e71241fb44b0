//! The lines that tools print whatever the error is. None of them may become a signature, or
//! different errors would share one.

use std::sync::LazyLock;

use regex::{RegexSet, regex};

fn any_of(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).expect("the patterns are valid")
}

/// Says that something failed, but not why.
static FAILURE: LazyLock<RegexSet> = LazyLock::new(|| {
    any_of(&[
        // Runners, shells and task runners.
        r"(?i)(?:failed|exited|completed|finished|returned|terminated|ended)(?: with)?(?: an?)?(?: non-zero)?(?: exit| error)? (?:code|status|value):? \(?'?-?(?:[1-9][0-9]?|[12][0-9]{2}|[0-9]{4,})'?\)?\.?$",
        r"(?i)^(?:error:? )?exit (?:code|status):? [1-9]|command .*exited \([1-9]|^The command .* exited with [1-9]",
        r"^ERROR: Job failed(?:: (?:exit |command terminated)|$)|^Finished: (?:FAILURE|UNSTABLE|ABORTED)|^Exited with code",
        r"^(?:g?make|mingw32-make)(?:\[[0-9]+\])?: \*\*\* (?:\[.*\] Error|Waiting)|^ninja: build stopped|^FAILED: \S+\.o(?:bj)?$",
        r"(?i)^[^a-z]*(?:error:? +)?(?:the )?(?:build|compilation|tests?|test run|job|command|run|lint|archive|script)(?: has)? fail(?:ed|ure)(?: in [0-9. hms]+| with (?:an exception|[0-9]+ errors?))?[^a-z]*$",
        r"ELIFECYCLE|ERR_PNPM_RECURSIVE_|Lifecycle script .* failed|^error: [Rr]ecipe .* failed|run failed: command",
        r"^Failed: +\S+#|Failed tasks:|Running target .* failed|^> Task \S+ FAILED|^FAILURE: Build ",
        // Compilers and builders.
        r"could not compile `|aborting due to|test failed, to rerun|process didn't exit successfully",
        r"ld returned [0-9]+ exit|linker command failed|Configuring incomplete, errors|^Failed to compile",
        r"did not complete successfully: exit code|returned a non-zero code|(?i:build failed (?:with [0-9]+ errors?|because of webpack))",
        r"linking with `.*` failed|^rake aborted!|^error: failed to push some refs|Command errored out with exit",
        r"^The following (?:build commands|tests) (?:failed|FAILED):|^\S+: FAIL code [0-9]|^evaluation failed|^Errors while running CTest",
        // Counts of failed tests and checks.
        r"^FAIL(?:\s|$)|^FAILED \(|^FAILURES!|^ERRORS!|^test result: FAILED|^Failed! ",
        r"^[ =]*(?:Tests?(?: Suites| Files)?:? +)?[1-9][0-9]* (?:failed|failing|errors?)(?:$|[,.]| in | \||  ?\(| generated)",
        r"^[0-9]+ (?:examples?|runs|tests?|specs?),.* [1-9][0-9]* (?:failures?|errors?)|^[#ℹ] fail +[1-9]",
        r"[0-9] passed,.* [1-9][0-9]* (?:failed|errors?)(?:$|[, ])",
        r"Tests run: .*(?:Failures|Errors): [1-9]|^[0-9]+ tests? completed, [0-9]+ failed|Found [1-9][0-9]* errors?(?:$|[. ])",
        r"^[1-9][0-9]* Error\(s\)|^\([0-9]+ failures?\)|^✖ [0-9]+ problems? \([1-9]|^(?i:some tests failed)|found too many warnings",
    ])
});

/// Says nothing about an error either, but is no proof of one.
static FILLER: LazyLock<RegexSet> = LazyLock::new(|| {
    any_of(&[
        // What CI systems add.
        r"^(?:##\[(?:group|endgroup|debug|section|command)|\[command\]|\[Pipeline\]|section_(?:start|end):|[$+]+ )",
        r"^> \S+@\S+ \S+|^Dockerfile:[0-9]+$|^#[0-9]+ (?:DONE|CACHED|CANCELED|\[)|^View build details|Too many retries|^(?i:retrying)",
        // Stack frames, quoted source and progress.
        r#"^(?:at \S|File ".*", line [0-9]|from \S+:[0-9]|\.\.\. [0-9]+ more|>? ?[0-9]+ \||[0-9]+: +0x)|^Node\.js v[0-9]"#,
        r"^(?:Compiling|Downloading|Downloaded|Checking) |[a-z ]\.\.\.(?: ok)?$|^[✓✔] |(?:Entering|Leaving) directory",
        r"^(?:Snapshots|Time|Tasks|Cached): |^(?:Ran all test suites|Start at |Duration |Done in |Time Elapsed)",
        r"(?i)(?:^|[ (])0 (?:errors?|error\(s\)|failed|failures)|(?:errors?|failed|failures)[:=] ?0|^no errors",
        r"^(?:--- (?:PASS|SKIP): |coverage: [0-9])|coverage: [0-9.]+% of statements$|\[no test files\]|Canceled: context canceled$",
        // Advice that follows every error.
        r"(?i)a complete log of this run|for more (?:information|details|info)|re-?run (?:maven )?(?:with|using)|to see the full stack|get more help|run with --|^(?:\[error\] )?(?:-> )?\[help [0-9]|visit https://yarnpkg",
        r"^npm (?:ERR!|error)(?:$| (?:code|errno|syscall|path|command|workspace|location|cwd|Failed at|This is probably|Exit status|Test failed)| +(?:in workspace|at location|\S+\.log$))",
        // Wrappers around an error that was printed above.
        r"subprocess-exited-with-error|metadata-generation-failed|did not run successfully|originates from a subprocess|^error during build|Build error occurred",
        r"^Execution failed for task|A failure occurred while executing|(?:Compile|Compilation) (?:error|failed|failure)|There (?:were failing tests|are test failures)|See (?:the )?(?:log|report|compiler)|COMPILATION ERROR",
        r"^(?:Error: )?Command failed(?::|$)|(?i:you have [0-9]+ .*violation)|^(?:\[ERROR\])?\s+at \S|^(?:ERROR|Error|error)[:!]?$|^Script .* was called via |^\[ERROR\]$|^Caused by:$|ErrorAction\$ErrorId",
    ])
});

/// Says that a run of tests, or a build, passed.
static SUCCESS: LazyLock<RegexSet> = LazyLock::new(|| {
    any_of(&[
        r"^test result: ok\.|^ok +\t|^ok\s+\S+\s+(?:[0-9.]+s|\(cached\))|^PASS$|^OK(?:$| \()|^Passed! |^Test Run Successful",
        r"^[ =]*(?:Tests:? +)?(?:[0-9]+ (?:skipped|todo), )*[0-9]+ (?:passed|passing)(?:$|[, ])",
        r"^[0-9]+ (?:examples?|runs|tests?|specs?),.* 0 failures(?:$|, 0 errors|, [0-9]+ (?:pend|skip))|^[#ℹ] fail +0",
        r"BUILD SUCCESS|^Build succeeded\.|All tests passed|Summary \[.*\] [0-9]+ tests? run: [0-9]+ passed(?: \(.*\))?(?:, [0-9]+ skipped)?$",
    ])
});

pub fn reports_failure(line: &str) -> bool {
    FAILURE.is_match(line.trim()) || coverage_shortfall(line).is_some()
}

/// Returns what pytest-cov, Jest or Vitest says of too little coverage, up to the measured figure.
pub fn coverage_shortfall(line: &str) -> Option<&str> {
    let shortfall = regex!(
        r"^(?:FAIL Required test coverage of \S+ not reached|Jest: .* coverage threshold for .* not met|ERROR: Coverage for .* does not meet .*)"
    );
    Some(shortfall.find(line)?.as_str())
}

pub fn reports_success(line: &str) -> bool {
    SUCCESS.is_match(line.trim()) && !reports_failure(line)
}

/// Whether the line could tell one error from another.
pub fn is_distinctive(line: &str) -> bool {
    let line = line.trim();
    line.contains(char::is_alphabetic)
        && !FAILURE.is_match(line)
        && !FILLER.is_match(line)
        && !SUCCESS.is_match(line)
}

/// Whether the line is a warning, a note or the like.
pub fn is_aside(line: &str) -> bool {
    regex!(
        r"(?i)^\s*(?:##)?\[?(?:npm )?(?:warn(?:ing)?|info|debug|notice|note|hint|help|deprecat[a-z]+)(?:$|[ :\]\[])|(?:^|[ a-z])warning(?: [A-Z]+[0-9]+)?:"
    )
    .is_match(line)
}

/// Whether the message ends in words that many errors share, and the next line has the particulars.
pub fn is_headline(message: &str) -> bool {
    regex!(
        r"(?i)(?:could not be loaded|an error occurred|something went wrong|(?:validation|installation|upgrade|deployment|request) failed|to an installable set of packages|Problem 1|due to (?:the following )?errors?|threw an exception|with errors?)\.?$"
    )
    .is_match(message)
}
