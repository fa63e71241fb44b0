//! What a prompt says: the words that a person typed, the files that they name, and whether they decide something.

use std::{path::Path, sync::LazyLock};

use regex::{Regex, regex};
use teamlore_core::{
    limits,
    text::{paths, pattern, private::without_private},
};

/// Agents also pass on text that nobody typed. They wrap it in a tag of their own, such as
/// `<system-reminder>` or `<hook_context>`, before or after the person's words.
pub fn typed_words(prompt: &str) -> String {
    let opening_pattern = regex!(r"(?m)^\s*<([a-z]+[-_][a-z_-]+)(?:\s[^<>]*)?>");
    /// Cursor puts what was typed in this one.
    const TYPED: &str = "user_query";
    // What is private does not leave this machine.
    let prompt = without_private(prompt);
    let mut typed = String::new();
    let mut rest = prompt.as_str();
    while let Some(tag) = opening_pattern.captures(rest) {
        let (whole, name) = (tag.get_match(), &tag[1]);
        let (inside, after) = match rest[whole.end()..].split_once(&format!("</{name}>")) {
            Some(parts) => parts,
            // Only an agent writes these, so all that follows one is dropped.
            None if ["task-notification", "system-reminder"].contains(&name) => ("", ""),
            // A person may have pasted any other tag that is not closed.
            None => break,
        };
        typed += &rest[..whole.start()];
        if name == TYPED {
            typed += inside;
        }
        rest = after;
    }
    (typed + rest).trim().into()
}

/// Returns the words that are files, with or without the `@` that attaches one.
pub fn named_files(prompt: &str, folder: &Path) -> Vec<String> {
    let words = prompt.split(|c: char| c.is_whitespace() || "`'\"(),<>".contains(c));
    let words =
        words.map(|word| word.trim_start_matches('@').trim_end_matches(['.', ':', '?', '!', ';']));
    let path_like = words.filter(|word| word.contains(['.', '/'])).take(limits::LIST_ITEMS);
    let without_lines = path_like.map(|word| paths::split_lines(word).0);
    without_lines.filter(|path| folder.join(path).is_file()).map(String::from).collect()
}

/// Whether a person settles something for the future, or corrects the agent. Only plain forms count.
pub fn decides_or_corrects(prompt: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)\b(?:we(?:'ve| have)? (?:decided|agreed|settled on)|let'?s (?:go with|stick (?:with|to))|we(?:'ll| will) (?:go with|use|keep)|",
            r"from now on|going forward|(?:the|our) decision is|we (?:always|never) |keep in mind that)|",
            r"^(?:no[,.!] +\w+ \w+ \w+|(?:that'?s|that is|this is) (?:wrong|not right|not how)|i (?:already )?told you)"
        ))
    });
    !prompt.trim_end().ends_with('?') && FORMS.is_match(&prompt.replace('’', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_typed_is_kept() {
        for (prompt, typed) in [
            ("<system-reminder>The job finished.</system-reminder>", ""),
            ("<command-name>/clear</command-name>\n<command-args></command-args>", ""),
            ("<ide_opened_file>a.rs</ide_opened_file>\nFix it.", "Fix it."),
            ("<user_query>Fix it.</user_query>", "Fix it."),
            ("Why is <my-button>x</my-button> red?", "Why is <my-button>x</my-button> red?"),
        ] {
            assert_eq!(typed_words(prompt), typed);
        }
    }

    #[test]
    fn a_decision_or_a_correction_is_told_from_a_request() {
        for prompt in [
            "OK, let's go with the outbox.",
            "No, we keep money in cents here.",
            "From now on use uv.",
        ] {
            assert!(decides_or_corrects(prompt), "{prompt}");
        }
        for prompt in ["No, thanks.", "Have we decided on a queue?", "Fix the failing test."] {
            assert!(!decides_or_corrects(prompt), "{prompt}");
        }
    }
}
