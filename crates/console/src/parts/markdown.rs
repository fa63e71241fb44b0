//! Renders a member's Markdown so that it can run nothing and load nothing.

use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html::push_html,
};
use url::Url;

pub(super) fn is_web_address(text: &str) -> bool {
    text.starts_with("http")
        && Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// Lowers a heading's level, so that stored text never outranks the page's own headings.
fn lowered(level: HeadingLevel) -> HeadingLevel {
    (level as usize + 1).try_into().unwrap_or(HeadingLevel::H6)
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether rendering drops words, such as a link's title or an unused definition. An agent reads those too.
fn hides_words(text: &str) -> bool {
    let mut shown = String::new();
    for event in parser(text) {
        let piece = match &event {
            Event::Text(piece)
            | Event::Code(piece)
            | Event::Html(piece)
            | Event::InlineHtml(piece) => piece,
            Event::Start(Tag::Link { dest_url, id, .. } | Tag::Image { dest_url, id, .. }) => {
                // A reference's id is written twice: where it is used, and where it is defined.
                &*format!("{dest_url} {id} {id}")
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                words(info).next().unwrap_or_default()
            }
            _ => continue,
        };
        shown.extend([piece, " "]);
    }
    let shown = words(&shown).counts();
    // `&amp;` and the like are shown as their characters.
    let written =
        words(text).filter(|word| !["amp", "lt", "gt", "quot", "nbsp"].contains(word)).counts();
    written.iter().any(|(word, count)| shown.get(word).is_none_or(|shown| shown < count))
}

pub fn markdown(text: &str) -> Markup {
    // What to write at the end of each link or image that is open.
    let mut closings = Vec::new();
    let events = parser(text).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        // An image becomes a link to it, and any other kind of link shows its target.
        Event::Start(
            Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. },
        ) => {
            if is_web_address(&dest_url) {
                closings.push(Event::End(TagEnd::Link));
                let link_type = pulldown_cmark::LinkType::Inline;
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            } else {
                closings.push(Event::Text(format!(" ({dest_url})").into()));
                Event::Text("".into())
            }
        }
        Event::End(TagEnd::Link | TagEnd::Image) => closings.pop().unwrap_or(Event::SoftBreak),
        // Alignment is written as an inline style, which the content security policy refuses.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
        }
        Event::Start(Tag::Heading { level, id, classes, attrs }) => {
            Event::Start(Tag::Heading { level: lowered(level), id, classes, attrs })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lowered(level))),
        other => other,
    });
    let mut rendered = String::new();
    push_html(&mut rendered, events);

    html! {
        div.prose {
            (PreEscaped(rendered))
            @if hides_words(text) {
                p.warning { "Its Markdown hides some words, which agents read. In full:" }
                pre { code { (text) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn words_that_markdown_hides_are_shown() {
        let hiding = [
            "[//]: # (okapi)",
            "[a](https://a.example \"okapi\")",
            "```sh okapi\nls\n```",
            "|a|\n|-|\n|b|okapi|",
        ];
        for text in hiding {
            assert!(markdown(text).0.contains("In full:"), "{text}");
        }
        let plain = "# A\n\n1. **b** &amp; `c` [d](https://e.example) [f][g]\n\n```rust\nh\n```\n\n[g]: /i\n<!-- j -->";
        assert!(!markdown(plain).0.contains("In full:"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn nothing_runs_or_loads(text in r#"(<script>|<img src=x>|!?\[a\]|\(javascript:a\)|\(https://a\.example\)|\(//a\)|: data:a|<javascript:a>|\|:-\||```|[\n"<>a ]){0,14}"#) {
            let page = markdown(&text).0.replace("<a href=\"https://a.example", "");
            prop_assert!(["<script", "<img", "<a ", "style=\""].iter().all(|it| !page.contains(it)), "{page}");
        }
    }
}
