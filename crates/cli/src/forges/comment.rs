//! The comment on a pull request. It says only what its author or reviewer should act on.

use itertools::Itertools;
use pulldown_cmark::{Event, Parser, Tag};
use teamlore_core::{
    code::files::report::{FileResult, MergeOutcome},
    text::shorten,
};

use super::findings::{Finding, Outcome, Warning, reason};

/// How much is shown of what a merge confirms, which its reviewer is to read.
const FULL_CHARS: usize = 1_000;
/// How much is shown of a memory that is only being pointed to.
const SHORT_CHARS: usize = 200;
/// How many places of one repeated mistake are listed.
const MAX_PLACES: usize = 5;

/// No markup, link, image or mention survives.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("\\{c}\u{200b}"),
        _ if "\\`*_[]<>&!|~$:".contains(c) => format!("\\{c}"),
        _ if c.is_whitespace() => " ".into(),
        _ => c.into(),
    };
    text.chars().dedup_by(|a, b| a.is_whitespace() && b.is_whitespace()).map(escape).collect()
}

/// A run of backticks that `code` cannot close.
fn fence(code: &str, least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn span(code: &str) -> String {
    let code = code.split_whitespace().join(" ");
    let fence = fence(&code, 1);
    let gap = if code.contains('`') || code.is_empty() { " " } else { "" };
    format!("{fence}{gap}{code}{gap}{fence}")
}

/// Someone's text, for a list item: its code stays code, and all else is plain.
fn as_text(text: &str, chars: usize) -> String {
    let text = shorten(text.trim(), chars);
    let mut shown = String::new();
    let mut done = 0;
    let mut events = Parser::new(&text).into_offset_iter().peekable();
    while let Some((event, range)) = events.next() {
        let code = match event {
            Event::Code(code) => span(&code),
            Event::Start(Tag::CodeBlock(_)) => {
                let mut code = String::new();
                while let Some((Event::Text(part), _)) =
                    events.next_if(|(next, _)| matches!(next, Event::Text(_)))
                {
                    code += &part;
                }
                let fence = fence(&code, 3);
                let lines = code.split(['\n', '\r']).filter(|line| !line.is_empty());
                format!(
                    "\n  {fence}\n{}  {fence}\n  ",
                    lines.map(|line| format!("  {line}\n")).join("")
                )
            }
            _ => continue,
        };
        // Two spans that touch would read as a longer fence.
        let between = text.get(done..range.start).unwrap_or_default();
        let gap = if (done > 0 && between.is_empty()) || between.ends_with('`') { " " } else { "" };
        shown += &(escaped(between) + gap + &code);
        done = range.end;
    }
    shown + &escaped(&text[done..])
}

fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = items.into_iter().map(|item| format!("- {}\n", item.trim_end())).join("");
    if items.is_empty() { items } else { format!("### {heading}\n\n{items}\n") }
}

fn lesson(finding: &Finding) -> String {
    format!("{}: {}", span(&finding.anchor.path), as_text(&finding.content, SHORT_CHARS))
}

fn file_item(file: &FileResult) -> String {
    // What a file says identifies it better than its name, which the diff has.
    let lead = match (file.change, &file.says) {
        (Some(change), Some(says)) => format!("**{change}** {}", as_text(says, FULL_CHARS)),
        _ => span(&file.path),
    };
    match reason(file) {
        Some(why) => format!("{lead} **({})**", as_text(&why, FULL_CHARS)),
        None => lead,
    }
}

/// `warnings` are all of one memory, and there is at least one.
fn repeat_item(warnings: &[&Warning]) -> String {
    let place =
        |warning: &&Warning| span(&format!("{}:{}", warning.repeat.path, warning.repeat.line));
    let places = warnings.iter().take(MAX_PLACES).map(place).join(", ");
    let text = as_text(&warnings[0].content, FULL_CHARS);
    let more = warnings.len().saturating_sub(MAX_PLACES);
    if more == 0 {
        return format!("{places}: {text}");
    }
    let retire = span(&format!("teamlore review mend {} --retire", warnings[0].name));
    format!("{places} and {more} more: {text} If this change ends that rule, run {retire}.")
}

/// Returns nothing if there is nothing to say.
pub fn comment(outcome: &Outcome) -> String {
    let repeats = outcome.repeats.iter().into_group_map_by(|warning| &warning.repeat.id);
    let repeats = repeats.into_iter().sorted_by_key(|(id, _)| *id);
    let repeats = repeats.map(|(_, warnings)| repeat_item(&warnings));
    let mut text = section("This may repeat a known mistake", repeats);

    let unsettled = outcome
        .findings
        .iter()
        .filter(|finding| finding.is_unsettled())
        .unique_by(|finding| &finding.id);
    let unsettled = Vec::from_iter(
        unsettled.map(|finding| format!("{} {}", lesson(finding), span(&finding.name))),
    );
    text += &section("These memories may no longer be true", unsettled.clone());
    if !unsettled.is_empty() {
        text += "If one still holds, run `teamlore review mend ID`. \
                 Otherwise add `--content TEXT` or `--retire`.\n\n";
    }
    let proposed = outcome.findings.iter().unique_by(|finding| &finding.id).filter_map(|finding| {
        let proposal = finding.mended_by.as_ref()?;
        Some(format!("{} {}", lesson(finding), span(proposal.as_str())))
    });
    text +=
        &section("This changes their code, and a proposal for each waits for a reviewer", proposed);
    for (wanted, heading) in [
        (MergeOutcome::Confirmed, "Merging this confirms"),
        (MergeOutcome::Waiting, "Once merged, these wait for review"),
        (MergeOutcome::Refused, "These files will be refused"),
    ] {
        let files = outcome.preview.iter().filter(|file| file.outcome == wanted);
        text += &section(heading, files.map(file_item));
    }
    text += &section("To do", outcome.remarks.iter().map(|remark| as_text(remark, FULL_CHARS)));
    text + &section("About this code", outcome.lessons().into_iter().map(lesson))
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::TagEnd;

    use super::*;

    #[test]
    fn code_stays_readable() {
        assert_eq!(
            as_text("Call `a_b(*c)` first, @dana.", 100),
            "Call `a_b(*c)` first, \\@\u{200b}dana."
        );
        assert_eq!(
            as_text("Run:\n```sh\nmake a_b\n```", 100).trim_end(),
            "Run\\: \n  ```\n  make a_b\n  ```"
        );
    }

    #[test]
    fn no_text_makes_markup_or_leaves_its_item() {
        let pieces = [
            "`", "``", "\n```\n", "\n", "\r", "\\", " ", "![a](b)", "<img>", "# a", "@a ", "    ",
            "> ",
        ];
        for text in
            std::iter::repeat_n(pieces, 4).multi_cartesian_product().map(|parts| parts.concat())
        {
            let item = format!("- a: {}\n- end", as_text(&text, 100));
            let mut items = 0;
            let mut is_in_block = false;
            for event in Parser::new(&item) {
                match event {
                    Event::Start(Tag::Item) => items += 1,
                    Event::Start(Tag::CodeBlock(_)) => is_in_block = true,
                    Event::End(TagEnd::CodeBlock) => is_in_block = false,
                    Event::Text(shown) => assert!(is_in_block || !shown.contains("@a"), "{text:?}"),
                    Event::Start(Tag::List(_) | Tag::Paragraph)
                    | Event::End(_)
                    | Event::Code(_)
                    | Event::SoftBreak => {}
                    other => panic!("{text:?} gave {other:?}"),
                }
            }
            assert_eq!(items, 2, "{text:?}");
        }
    }
}
