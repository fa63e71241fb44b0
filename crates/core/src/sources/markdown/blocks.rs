//! Cuts a file of instructions into blocks that each make sense alone.

use std::{collections::HashMap, ops::Range};

use itertools::Itertools;
use pulldown_cmark::{Event, Tag, TagEnd};

use super::{
    LineIndex, Lines,
    headings::{announces_steps, is_a_step, names_the_file},
    parser, with_dashes,
};
use crate::limits;

/// The level of an informal heading, such as a bold line or a comment in a `.cursorrules`. It is
/// below every real heading.
const INFORMAL: usize = 7;
/// A longer introduction to a list is a block of its own, and lends the items its last sentence.
const MAX_LEAD: usize = 200;
/// A list item this short means nothing without the list's introduction.
const MERE_NAME: usize = 30;
const MAX_STEPS: usize = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub lines: Lines,
    pub text: String,
    /// The headings above it, outermost first.
    pub trail: Vec<String>,
    /// The comment just before it.
    pub comment: Option<String>,
    /// It has words, as a rule, a comment or a row of badges has not.
    pub has_content: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Heading(usize),
    Paragraph,
    Item,
    /// Code, a table or a quotation: what a paragraph introduces.
    Exhibit {
        is_code: bool,
    },
    Comment,
    Other,
}

/// A top-level piece of a file.
#[derive(Debug)]
pub struct Node {
    pub shape: Shape,
    pub range: Range<usize>,
    /// Its text without markup, images left out.
    pub words: String,
}

pub fn nodes(text: &str) -> Vec<Node> {
    let mut nodes = Vec::<Node>::new();
    let mut depth = 0;
    let mut in_list = false;
    let mut images = 0;
    for (event, range) in parser(text).into_offset_iter() {
        let is_top = depth == usize::from(in_list);
        match &event {
            Event::Start(Tag::List(_)) if depth == 0 => in_list = true,
            Event::End(TagEnd::List(_)) if depth == 1 && in_list => in_list = false,
            Event::Start(tag) if is_top => nodes.push(Node {
                shape: shape(tag, &text[range.clone()]),
                range,
                words: String::new(),
            }),
            Event::Rule if is_top => {
                nodes.push(Node { shape: Shape::Other, range, words: String::new() })
            }
            Event::Start(Tag::Image { .. }) => images += 1,
            Event::End(TagEnd::Image) => images -= 1,
            _ if images > 0 => {}
            other => nodes.last_mut().into_iter().for_each(|node| node.words += &words_of(other)),
        }
        depth = depth + usize::from(matches!(event, Event::Start(_)))
            - usize::from(matches!(event, Event::End(_)));
    }
    nodes
}

fn words_of(event: &Event) -> String {
    match event {
        Event::Text(words) => words.to_string(),
        Event::Code(code) => format!("`{code}`"),
        Event::SoftBreak | Event::HardBreak => " ".into(),
        Event::Html(html) => {
            html.split('<').map(|piece| piece.split_once('>').map_or(piece, |it| it.1)).collect()
        }
        _ => String::new(),
    }
}

fn shape(tag: &Tag, written: &str) -> Shape {
    let line =
        Some(written.trim()).filter(|it| !it.contains('\n') && it.len() < 80).unwrap_or_default();
    let bold = ["**", "__"]
        .iter()
        .find_map(|mark| line.trim_end_matches(':').strip_prefix(mark)?.strip_suffix(mark));
    let is_label = bold.is_some_and(|it| {
        !it.contains("**") && !it.ends_with(['.', '!']) && it.split(' ').count() < 6
    });
    match tag {
        Tag::Heading { level, .. } => Shape::Heading(*level as usize),
        Tag::Paragraph if is_label || line.starts_with("// ") => Shape::Heading(INFORMAL),
        Tag::Paragraph => Shape::Paragraph,
        Tag::Item => Shape::Item,
        Tag::CodeBlock(_) => Shape::Exhibit { is_code: true },
        Tag::Table(_) | Tag::BlockQuote(_) => Shape::Exhibit { is_code: false },
        Tag::HtmlBlock
            if written.trim_start().starts_with("<!--") && written.trim_end().ends_with("-->") =>
        {
            Shape::Comment
        }
        _ => Shape::Other,
    }
}

/// Removes up to `columns` of a line's indentation.
fn dedent(line: &str, columns: usize) -> &str {
    let mut column = 0;
    line.trim_start_matches(|c| {
        let is_indent = column < columns && matches!(c, ' ' | '\t');
        column += if !is_indent {
            columns
        } else if c == '\t' {
            4 - column % 4
        } else {
            1
        };
        is_indent
    })
}

/// A list item as a text of its own, with no marker and none of the list's indentation.
fn unlisted(item: &str) -> String {
    let (first, rest) = item.split_once('\n').unwrap_or((item, ""));
    let after_marker = first.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let content = after_marker.get(1..).unwrap_or_default().trim_start();
    let indent = |line: &str| {
        (1..=8)
            .take_while(|&columns| {
                dedent(line, columns) != dedent(line, columns - 1)
                    || line.starts_with('\t') && columns <= 4
            })
            .count()
    };
    let marker_width = first.len() - content.len();
    let least =
        rest.lines().filter(|line| !line.trim().is_empty()).map(indent).filter(|&it| it > 0).min();
    // Four further columns make code, and must stay.
    let columns = least.filter(|&least| least < marker_width + 4).unwrap_or(marker_width);
    tidied([content].into_iter().chain(rest.lines().map(|line| dedent(line, columns))))
}

fn tidied<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(str::trim_end).join("\n").trim_matches('\n').to_owned()
}

fn introduces(text: &str) -> bool {
    text.trim_end().trim_end_matches(['*', '_']).ends_with([':', '：'])
}

struct Cutter<'a> {
    text: &'a str,
    index: LineIndex,
    blocks: Vec<Block>,
    trail: Vec<(usize, String)>,
    comment: Option<String>,
}

impl Cutter<'_> {
    fn written(&self, node: &Node) -> String {
        // An indented block starts, for the parser, after its indentation.
        let start = self.text[..node.range.start].trim_end_matches([' ', '\t']).len();
        let written = &self.text[start..node.range.end];
        match node.shape {
            Shape::Item => unlisted(written),
            Shape::Paragraph => tidied(written.trim_start().lines()),
            _ => tidied(written.lines()),
        }
    }

    fn push(&mut self, nodes: &[Node], text: String) {
        let has_words = |node: &Node| {
            node.shape != Shape::Comment && node.words.contains(char::is_alphanumeric)
        };
        let range = nodes[0].range.start..nodes[nodes.len() - 1].range.end;
        self.blocks.push(Block {
            lines: self.index.lines(self.text, &range),
            has_content: nodes.iter().any(has_words)
                && !["todo", "tbd", "n/a"].contains(&text.to_lowercase().trim_end_matches('.')),
            text,
            trail: self.trail.iter().map(|(_, heading)| heading.clone()).collect(),
            comment: self.comment.take(),
        });
    }

    fn heading(&mut self, nodes: &[Node], level: usize) {
        let words = nodes[0].words.trim_start_matches("// ").trim().trim_end_matches(':');
        self.trail.retain(|&(above, _)| above < level);
        let next =
            nodes[1..].iter().find(|node| node.shape != Shape::Comment).map(|node| node.shape);
        if next.is_none_or(|next| matches!(next, Shape::Heading(next) if next <= level)) {
            // With nothing under it, a heading is either a statement or an empty section.
            self.push(&nodes[..1], words.to_owned());
            let is_statement =
                words.split_whitespace().count() > 3 && !nodes[0].words.starts_with("//");
            self.blocks.last_mut().into_iter().for_each(|block| block.has_content &= is_statement);
        } else if !names_the_file(words) && !words.is_empty() {
            self.trail.push((level, words.to_owned()));
        }
    }

    /// How many of `nodes` belong with the first: it, and the code or table that it introduces.
    fn with_exhibits(&self, nodes: &[Node]) -> usize {
        let first = self.written(&nodes[0]);
        if first.ends_with("= `") {
            // A template literal in a `.cursorrules`, which runs to its closing backtick.
            let closes = |node: &Node| self.written(node).ends_with("`;");
            return nodes.iter().position(closes).map_or(1, |last| last + 1);
        }
        let belongs = |node: &&Node| match node.shape {
            Shape::Exhibit { is_code } => {
                introduces(&first) || is_code && nodes[0].shape == Shape::Paragraph
            }
            _ => false,
        };
        1 + nodes[1..].iter().take_while(belongs).count()
    }

    fn joined(&self, nodes: &[Node]) -> String {
        let piece = |(index, node): (usize, &Node)| match (index, node.shape) {
            (0, _) => self.written(node),
            (_, Shape::Item) => format!("\n- {}", self.written(node).replace('\n', "\n  ")),
            _ => format!("\n\n{}", self.written(node)),
        };
        nodes.iter().enumerate().map(piece).collect()
    }

    /// A paragraph that introduces a list. Each item repeats it, since "- never on Fridays" alone says nothing.
    fn introduced_list(&mut self, nodes: &[Node]) -> usize {
        let lead = self.written(&nodes[0]);
        let items = nodes[1..].iter().take_while(|node| node.shape == Shape::Item).count();
        if nodes[1..=items]
            .iter()
            .all(|item| item.range.len() <= MERE_NAME + 4 && !introduces(&item.words))
        {
            self.push(&nodes[..=items], self.joined(&nodes[..=items]));
            return items + 1;
        }
        let mut from = 0;
        let mut lent = lead.as_str();
        if lead.len() > MAX_LEAD {
            self.push(&nodes[..1], lead.clone());
            (from, lent) =
                (1, lead.rsplit_once(". ").or(lead.rsplit_once(".\n")).map_or(lent, |it| it.1));
        }
        let mut at = 1;
        while nodes.get(at).is_some_and(|node| node.shape == Shape::Item) {
            let end = at + self.with_exhibits(&nodes[at..]);
            self.push(
                &nodes[from..end],
                format!("{lent}\n- {}", self.joined(&nodes[at..end]).replace('\n', "\n  ")),
            );
            (from, at) = (end, end);
        }
        at
    }

    /// Numbered steps stay together, since apart they lose their order. Numbered rules do not.
    fn procedure(&mut self, nodes: &[Node]) -> Option<usize> {
        let has_lead = nodes[0].shape == Shape::Paragraph && introduces(&self.written(&nodes[0]));
        let number = |node: &Node| {
            let (marker, _) = self.text[node.range.clone()].trim_start().split_once(['.', ')'])?;
            marker.parse::<usize>().ok().filter(|_| node.shape == Shape::Item)
        };
        let mut steps = Vec::new();
        let mut end = usize::from(has_lead);
        while nodes.get(end).and_then(number).is_some() && steps.len() <= MAX_STEPS {
            let step = &nodes[end..end + self.with_exhibits(&nodes[end..])];
            steps.push(step);
            end += step.len();
        }
        let lead = has_lead.then(|| self.written(&nodes[0]));
        let mut labels = lead.iter().chain(self.trail.last().map(|it| &it.1));
        let is_ordered =
            labels.any(|it| announces_steps(it)) || steps.iter().any(|it| is_a_step(&it[0].words));
        if !is_ordered || !(2..=MAX_STEPS).contains(&steps.len()) {
            return None;
        }
        let numbered = steps.iter().zip(number(&steps[0][0])?..).map(|(step, number)| {
            let marker = format!("{number}. ");
            let indent = format!("\n{:1$}", "", marker.len());
            tidied((marker + &self.joined(step).replace('\n', &indent)).lines())
        });
        let text = Vec::from_iter(lead.into_iter().chain(numbered)).join("\n");
        (text.len() <= limits::CONTENT_CHARS).then(|| self.push(&nodes[..end], text))?;
        Some(end)
    }

    fn cut(&mut self, mut nodes: &[Node]) {
        while let [first, rest @ ..] = nodes {
            if let Some(taken) = self.procedure(nodes) {
                nodes = &nodes[taken..];
                continue;
            }
            let lists = rest.first().is_some_and(|next| next.shape == Shape::Item);
            let taken = match first.shape {
                Shape::Heading(level) => {
                    self.heading(nodes, level);
                    1
                }
                Shape::Paragraph if lists && introduces(&self.written(first)) => {
                    self.introduced_list(nodes)
                }
                Shape::Paragraph | Shape::Item => {
                    let taken = self.with_exhibits(nodes);
                    self.push(&nodes[..taken], self.joined(&nodes[..taken]));
                    taken
                }
                Shape::Comment if self.written(first).contains("unforgit:") && !rest.is_empty() => {
                    self.comment = Some(self.written(first));
                    1
                }
                _ => {
                    self.push(&nodes[..1], self.written(first));
                    1
                }
            };
            nodes = &nodes[taken..];
        }
    }
}

/// Splits `text`, which must have been through `plain`. Every line ends up in a block or in the
/// headings above one.
pub fn blocks(text: &str) -> Vec<Block> {
    let text = &with_dashes(text);
    let mut cutter = Cutter {
        text,
        index: LineIndex::of(text),
        blocks: Vec::new(),
        trail: Vec::new(),
        comment: None,
    };
    let nodes = nodes(text);
    cutter.cut(&nodes);
    let Cutter { mut blocks, index, .. } = cutter;

    // A link's definition goes along with each block that uses it.
    let parsed = parser(text);
    let definitions: HashMap<String, &str> = (parsed.reference_definitions().iter())
        .map(|(label, definition)| (label.to_lowercase(), text[definition.span.clone()].trim()))
        .collect();
    for block in blocks.iter_mut().filter(|_| !definitions.is_empty()) {
        let lower = block.text.to_lowercase();
        for label in lower.split('[').skip(1).filter_map(|it| Some(it.split_once(']')?.0)) {
            if let Some(definition) = definitions.get(label).filter(|it| !block.text.contains(**it))
            {
                block.text += &format!("\n\n{definition}");
            }
        }
    }
    // The parser passes over the definitions themselves.
    let mut done = 0;
    for range in
        nodes.iter().map(|node| node.range.clone()).chain(std::iter::once(text.len()..text.len()))
    {
        let gap = done..range.start.max(done);
        if !text[gap.clone()].trim().is_empty() {
            blocks.push(Block {
                lines: index.lines(text, &gap),
                text: text[gap].trim().to_owned(),
                ..Block::default()
            });
        }
        done = done.max(range.end);
    }
    blocks.sort_by_key(|block| block.lines);
    blocks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(text: &str) -> Vec<String> {
        blocks(text).into_iter().filter(|block| block.has_content).map(|block| block.text).collect()
    }

    #[test]
    fn blocks_keep_what_they_need_to_make_sense() {
        for (file, expected) in [
            ("- One\n    * nested\n- Two", &["One\n- nested", "Two"][..]),
            (
                "1. Run:\n   ```\n   make\n   ```\n2. Then:\n```\nls\n```",
                &["1. Run:\n   ```\n   make\n   ```\n2. Then:\n\n   ```\n   ls\n   ```"],
            ),
            ("## Rollback\n1. Stop.\n1. Restore.\n- Tell.", &["1. Stop.\n2. Restore.", "Tell."]),
            ("To release:\n1) Tag.\n2) Push.", &["To release:\n1. Tag.\n2. Push."]),
            ("## Release rules\n1. No Fridays.\n2. Sign tags.", &["No Fridays.", "Sign tags."]),
            ("Build it.\n\n```\nmake\n```\n\nDone.", &["Build it.\n\n```\nmake\n```", "Done."]),
            (
                "Never:\n- deploy on a Friday afternoon, or before a holiday\n- skip CI",
                &[
                    "Never:\n- deploy on a Friday afternoon, or before a holiday",
                    "Never:\n- skip CI",
                ],
            ),
            ("We support:\n\n* Linux\n* macOS", &["We support:\n- Linux\n- macOS"]),
            (
                "See [docs].\n\n[docs]: https://example.com",
                &["See [docs].\n\n[docs]: https://example.com"],
            ),
            (
                "## Never commit to main\n## Notes\n![logo](a.png)\n\n---\n<!-- note -->\nTODO",
                &["Never commit to main"],
            ),
            ("#\u{a0}Rules\n-\u{a0}One\n• Two", &["One", "Two"]),
        ] {
            assert_eq!(texts(file), expected, "{file}");
        }
    }

    fn outline() -> impl Strategy<Value = Vec<(u8, String)>> {
        prop::collection::vec((0..5_u8, "[a-z]{3,9}( [a-z]{3,9}){0,5}:?"), 0..12)
    }

    fn written(outline: &[(u8, String)], bullet: &str, indent: &str, underlined: bool) -> String {
        let piece = |(shape, words): &(u8, String)| match shape {
            0 if underlined => format!("\n{words}\n---\n\n"),
            0 => format!("\n## {words} ##\n\n"),
            1 => format!("\n{words}\n\n"),
            2 => format!("\n```\n* {words}\n```\n\n"),
            3 => format!("{bullet} {words}\n{indent}{bullet} nested\n"),
            _ => format!("{bullet} {words}\n"),
        };
        outline.iter().map(piece).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn bullets_indentation_and_heading_styles_do_not_matter(outline in outline()) {
            let read = |text: String| Vec::from_iter(blocks(&text).into_iter().map(|it| (it.text, it.trail)));
            let clean = read(written(&outline, "-", "  ", false));
            prop_assert_eq!(&read(written(&outline, "*", "    ", true)), &clean);
            prop_assert_eq!(&read(written(&outline, "+", "\t", false)), &clean);
        }

        #[test]
        fn no_word_is_lost(text in "((- |\\* |1\\. |## |> |  |\t|```|---|<!--|-->|\\[a\\]: |\\||:|é|\\*\\*|\n|\n\n)|w[a-z]{5} ){0,40}") {
            let kept = format!("{:?}", blocks(&text));
            for word in text.split(|c: char| !c.is_ascii_lowercase()).filter(|word| word.len() == 6) {
                prop_assert!(kept.contains(word), "{} is not in {}", word, kept);
            }
        }
    }
}
