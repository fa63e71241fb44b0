//! Whether a file still has a quote or a name. It needs no parser: it knows only words, marks, strings and comments.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::RangeInclusive,
};

use crate::{memories::Anchor, text::invisible::visible};

/// A quote still holds with this many lines put between two of its own.
const MAX_INSERTED_LINES: usize = 60;

/// How a language writes comments.
#[derive(Clone, Copy)]
struct Comments {
    /// The marks that start a comment to the end of the line.
    line: &'static [&'static str],
    /// The marks that open and close a block comment.
    block: Option<(&'static str, &'static str)>,
}

impl Comments {
    fn of(path: &str) -> Self {
        const C_BLOCK: Option<(&str, &str)> = Some(("/*", "*/"));
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let (line, block): (&[&str], _) = match name.rsplit('.').next().unwrap_or_default() {
            "md" | "mdx" | "txt" | "rst" | "adoc" | "json" | "csv" => (&[], None),
            "html" | "xml" | "svg" | "csproj" => (&[], Some(("<!--", "-->"))),
            "sql" | "lua" | "hs" | "elm" => (&["--"], C_BLOCK),
            "css" => (&[], C_BLOCK),
            "php" | "tf" | "hcl" => (&["//", "# "], C_BLOCK),
            "rs" | "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "go" | "java" | "kt" | "kts"
            | "scala" | "swift" | "dart" | "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "vue"
            | "svelte" | "scss" | "proto" | "gradle" | "groovy" | "jsonc" | "zig" | "pkl" => {
                (&["//"], C_BLOCK)
            }
            "ini" | "cfg" => (&["#", ";"], None),
            _ => (&["#"], None),
        };
        Self { line, block }
    }
}

/// A word, a number or a mark. Commas and semicolons are none, since formatters add and drop them.
#[derive(Clone, Copy)]
struct Token {
    /// Of its text. All quotation marks have the same one, since formatters swap them.
    hash: u64,
    first_char: char,
    line: usize,
    /// That of its line.
    indentation: usize,
    is_comment: bool,
    /// It is inside a string that opens and closes on its line.
    is_in_string: bool,
    /// A comma or a semicolon follows.
    ends_clause: bool,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_quotation_mark(c: char) -> bool {
    matches!(c, '"' | '\'' | '`')
}

/// Returns where the string that `rest` opens is closed, if that is on this line.
fn closing_mark(rest: &str, mark: char) -> Option<usize> {
    let mut is_escaped = false;
    for (at, c) in rest.char_indices().skip(1) {
        if c == mark && !is_escaped {
            return Some(at);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    None
}

/// Returns the length of the word or number that `rest` starts with.
fn word_length(rest: &str) -> usize {
    let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    match rest[length..].strip_prefix('.') {
        Some(fraction) if starts_with_digit(rest) && starts_with_digit(fraction) => {
            length + 1 + fraction.find(|c| !is_word(c)).unwrap_or(fraction.len())
        }
        _ => length,
    }
}

fn token_hash(text: &str) -> u64 {
    let text = if text.starts_with(is_quotation_mark) { "\"" } else { text };
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn tokens(text: &str, comments: Comments) -> Vec<Token> {
    /// The end of a block comment that goes on in the next line.
    const BEYOND_LINE: usize = usize::MAX;
    let mut tokens = Vec::<Token>::new();
    let mut is_in_block = false;
    for (number, line) in visible(text).lines().enumerate() {
        let indentation = line.len() - line.trim_start().len();
        let block_end = |from: usize| {
            let (_, close) = comments.block?;
            Some(from + line[from..].find(close)? + close.len())
        };
        // Where in the line the latest comment ends, and where the latest string's closing mark is.
        let mut comment_end = if is_in_block { block_end(0).unwrap_or(BEYOND_LINE) } else { 0 };
        let mut string_end = None;
        let mut at = indentation;
        while let Some(first_char) = line[at..].chars().next() {
            let rest = &line[at..];
            let is_in_string = string_end.is_some_and(|end| at < end);
            if at >= comment_end && !is_in_string {
                let follows_space = at == indentation || line[..at].ends_with([' ', '\t', ';']);
                if follows_space && comments.line.iter().any(|mark| rest.starts_with(mark)) {
                    comment_end = line.len();
                } else if follows_space
                    && let Some((open, _)) = comments.block
                    && rest.starts_with(open)
                {
                    comment_end = block_end(at + open.len()).unwrap_or(BEYOND_LINE);
                } else if is_quotation_mark(first_char) && string_end != Some(at) {
                    string_end = closing_mark(rest, first_char).map(|length| at + length);
                }
            }

            let length =
                if is_word(first_char) { word_length(rest) } else { first_char.len_utf8() };
            if matches!(first_char, ',' | ';') {
                if let Some(last) = tokens.last_mut() {
                    last.ends_clause = true;
                }
            } else if !first_char.is_whitespace() {
                tokens.push(Token {
                    hash: token_hash(&rest[..length]),
                    first_char,
                    line: number,
                    indentation,
                    is_comment: at < comment_end,
                    is_in_string,
                    ends_clause: false,
                });
            }
            at += length;
        }
        is_in_block = comment_end == BEYOND_LINE;
    }
    tokens
}

fn starts_with(tokens: &[Token], start: &[Token]) -> bool {
    tokens.len() >= start.len() && tokens.iter().zip(start).all(|(a, b)| a.hash == b.hash)
}

fn contains(tokens: &[Token], part: &[Token]) -> bool {
    (0..tokens.len()).any(|at| starts_with(&tokens[at..], part))
}

/// A file, ready to be asked for quotes and names.
pub struct Source {
    comments: Comments,
    all: Vec<Token>,
    /// Those of `all` that are not in a comment.
    code: Vec<Token>,
    /// The line where a Rust file's own tests begin, or `usize::MAX` if it has none.
    tests_from: usize,
}

impl Source {
    pub fn new(path: &str, text: &str) -> Self {
        let comments = Comments::of(path);
        let all = tokens(text, comments);
        let code = all.iter().copied().filter(|token| !token.is_comment).collect();
        let tests_from = text.lines().position(|line| line == "#[cfg(test)]").unwrap_or(usize::MAX);
        Self { comments, all, code, tests_from }
    }

    /// Whether the file has each part of a name, such as `Client.charge`, outside its comments.
    pub fn has_name(&self, name: &str) -> bool {
        let mut parts = name.split(['.', ':']).filter(|part| !part.is_empty());
        parts.all(|part| contains(&self.code, &tokens(part, self.comments)))
    }

    /// Returns the lines, counted from 0, that are not only a comment.
    pub fn code_lines(&self) -> impl Iterator<Item = usize> {
        self.code.chunk_by(|a, b| a.line == b.line).map(|line| line[0].line)
    }

    /// Whether the file has the anchor's name and its quote. An anchor may lack either.
    pub fn has(&self, anchor: &Anchor) -> bool {
        anchor.name().is_none_or(|name| self.has_name(name))
            && anchor.quote.iter().all(|quote| self.holds(quote))
    }

    pub fn holds(&self, quote: &str) -> bool {
        self.find(quote).is_some()
    }

    /// Returns the lines, counted from 0, where the quote begins and ends.
    pub fn find(&self, quote: &str) -> Option<RangeInclusive<usize>> {
        let all = tokens(quote, self.comments);
        let code = Vec::from_iter(all.iter().copied().filter(|token| !token.is_comment));
        // Prose may well be quoted from inside a comment or a string.
        let is_code = code.iter().any(|token| matches!(token.first_char, '=' | '(' | '{' | ':'))
            && !quote.trim_start().starts_with("* ");
        if !is_code && let Some(found) = find_in(&self.all, &all, |_| true) {
            return Some(found);
        }
        // The quote's comments may stand anywhere in the file. Only its code must stand together.
        let runs = all.chunk_by(|a, b| a.line == b.line && a.is_comment == b.is_comment);
        let mut comments = runs.filter(|run| run[0].is_comment);
        if !comments.all(|comment| contains(&self.all, comment)) {
            return None;
        }
        // Code that a string only quotes, as a test's may, does not count.
        let is_real = |found: &[Token]| {
            let is_in_a_test_string =
                found[0].line > self.tests_from && self.is_in_long_string(found[0].line);
            !found.iter().all(|token| token.is_in_string) && !is_in_a_test_string
        };
        find_in(&self.code, &code, is_real)
    }

    /// Whether a string of several lines is open at the start of `line`, which is among the tests.
    fn is_in_long_string(&self, line: usize) -> bool {
        let before = self.code.iter().filter(|token| (self.tests_from..line).contains(&token.line));
        before.filter(|token| token.first_char == '"' && !token.is_in_string).count() % 2 == 1
    }
}

/// Returns the lines of the first place where `quote` stands in `tokens`, and that `is_real` accepts.
fn find_in(
    tokens: &[Token],
    quote: &[Token],
    is_real: impl Fn(&[Token]) -> bool,
) -> Option<RangeInclusive<usize>> {
    let lines = Vec::from_iter(quote.chunk_by(|a, b| a.line == b.line));
    let (first_line, later_lines) = lines.split_first()?;
    let last_line = lines.last()?;
    let mut starts = (0..tokens.len()).filter(|&start| starts_with(&tokens[start..], first_line));
    starts.find_map(|start| {
        let mut end = start + first_line.len();
        for line in later_lines {
            end = after_inserted_lines(tokens, end, line)? + line.len();
        }
        if !is_real(&tokens[start..end]) || goes_on(tokens, end, last_line) {
            return None;
        }
        Some(tokens[start].line..=tokens[end - 1].line)
    })
}

/// Returns where `line` comes next, from `from` on. Only whole lines of the same block may stand before it.
fn after_inserted_lines(tokens: &[Token], from: usize, line: &[Token]) -> Option<usize> {
    let starts_line = |at: usize| tokens[at].line != tokens[at - 1].line;
    let mut depth = 0_usize;
    let mut least_indentation = usize::MAX;
    for at in from..tokens.len() {
        let token = tokens[at];
        let may_start = at == from || (starts_line(at) && token.indentation <= least_indentation);
        if may_start && starts_with(&tokens[at..], line) {
            return Some(at);
        }
        if !starts_line(from) || token.line > tokens[from].line + MAX_INSERTED_LINES {
            return None;
        }
        least_indentation = least_indentation.min(token.indentation);
        match token.first_char {
            _ if token.is_in_string => {}
            '(' | '[' | '{' => depth += 1,
            // A bracket that the inserted lines did not open ends the block.
            ')' | ']' | '}' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// Whether the value that the quote's last `line` ends with goes on at `end`, as `15` does in `15 * 60`.
fn goes_on(tokens: &[Token], end: usize, line: &[Token]) -> bool {
    let last = tokens[end - 1];
    let Some(next) = tokens.get(end) else { return false };
    if next.line != last.line || next.is_comment || last.ends_clause || last.is_in_string {
        return false;
    }
    let is_operator = "*/+-%<>&|^".contains(next.first_char);
    if last.first_char.is_ascii_digit() && is_operator {
        return true;
    }
    // Any other value goes on only in an assignment, as in `LIMIT = 15 if fast else 60`.
    let start = end - line.len();
    let starts_line = start == 0 || tokens[start - 1].line != tokens[start].line;
    let sets_a_value = starts_line && line.iter().any(|token| token.first_char == '=');
    let ends_a_value = is_word(last.first_char)
        || is_quotation_mark(last.first_char)
        || matches!(last.first_char, ')' | ']');
    let continues_it =
        is_operator || matches!(next.first_char, '.' | '?') || is_word(next.first_char);
    sets_a_value && ends_a_value && continues_it
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_quote_holds_through_formatting_and_inserted_lines() {
        for (path, quote, file) in [
            ("a.rs", "retry(3, backoff);", "retry(\n    // Why.\n    3,\n    backoff,\n);"),
            ("a.js", "const region = 'eu-north-1'", "const region = \"eu-north-1\";"),
            (
                "a.py",
                "ERRORS = [\n    Timeout,\n    Reset\n]",
                "ERRORS = [\n    Refused,\n    Timeout,\n    Reset,\n    Closed(2),\n]",
            ),
            ("a.py", "def a():\n    return 1", "def a():\n    if b:\n        c()\n    return 1"),
            ("a.py", "LIMIT = 15", "LIMIT = 15  # seconds"),
            (
                "a.py",
                "# Never above 20 (the proxy's limit).",
                "# Never above 20 (the proxy's limit).\nA = 20",
            ),
            ("a.py", "the bank is closed", "raise Error(\"the bank is closed\")"),
            ("a.py", "WHERE paid = true", "SQL = \"\"\"\nWHERE paid = true\n\"\"\""),
            ("a.go", "url := \"http://a/#b\"", "url := \"http://a/#b\" // Why."),
            ("a.md", "# Limit: 15", "# Limit: 15. That is all."),
            ("a.rs", "timeout: 15", "Settings { timeout: 15, *rest }"),
        ] {
            assert!(Source::new(path, file).holds(quote), "{quote:?} in {file:?}");
        }
    }

    #[test]
    fn a_quote_does_not_hold_in_a_comment_or_a_string_or_when_its_value_goes_on() {
        for (path, quote, file) in [
            ("a.py", "LIMIT = 20", "# LIMIT = 20\nLIMIT = 80"),
            ("a.py", "LIMIT = 20", "LIMIT = 80  # was LIMIT = 20"),
            ("a.ts", "const limit = 20;", "/*\nconst limit = 20;\n*/\nconst limit = 80;"),
            ("a.py", "LIMIT = 20", "LIMIT = 80\ndef test_old():\n    parse(\"LIMIT = 20\")"),
            (
                "a.rs",
                "let a = 20;",
                "let a = 80;\n#[cfg(test)]\nconst OLD: &str = \"\nlet a = 20;\n\";",
            ),
            ("a.py", "LIMIT = 15", "LIMIT = 15 * 60"),
            ("a.py", "LIMIT = 15", "LIMIT = 15.5"),
            ("a.py", "LIMIT = 15", "LIMIT = 150"),
            ("a.py", "LIMIT = 15", "LIMIT = 15 if fast else 60"),
            ("a.yml", "limit: 15", "# limit: 15\nlimit: 60"),
            (
                "a.rs",
                "fn a() {\n    wait(1);\n}",
                "fn a() {\n    wait(2);\n}\nfn b() {\n    wait(1);\n}",
            ),
            ("a.py", "def a():\n    wait(1)", "def a():\n    wait(2)\ndef b():\n    wait(1)"),
        ] {
            assert!(!Source::new(path, file).holds(quote), "{quote:?} in {file:?}");
        }
    }

    #[test]
    fn a_name_counts_outside_comments_only() {
        let file = Source::new(
            "a.py",
            "class Client:\n    # refund is gone\n    def charge_all(self): ...",
        );
        assert!(file.has_name("Client.charge_all"));
        assert!(!file.has_name("charge") && !file.has_name("refund"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_whole_lines_of_a_file_hold_in_it(
            lines in prop::collection::vec("( |  )?(a|b = 1|é\\(|\\)|\"s\"|'|15\\.5| # c| // c|/\\* c \\*/|\\*|,|\\\\){1,5}z", 1..8),
            first: prop::sample::Index,
            path in "a\\.(py|rs|md)",
        ) {
            let quote = lines[first.index(lines.len())..].join("\n");
            prop_assert!(Source::new(&path, &lines.join("\n")).holds(&quote));
        }
    }
}
