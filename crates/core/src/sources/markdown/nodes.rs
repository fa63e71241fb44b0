//! The top-level pieces of a Markdown file, as its writer meant them.

use std::{collections::HashMap, ops::Range};

use itertools::Itertools;
use pulldown_cmark::{Event, Tag, TagEnd};
use regex::regex;

use super::{
    NO_BREAK_SPACE, parser,
    wording::{Words, ends_with_a_colon, is_a_caption},
};

/// The level of an informal heading, such as a bold line or a comment in a `.cursorrules`. It is
/// below every real heading, and leaves a level free for a label above labels.
pub const LABEL: usize = 8;
/// A label is shorter than this.
const LABEL_BYTES: usize = 80;
const MAX_BOLD_LABEL_WORDS: usize = 5;
/// The width of a tab, and the indentation that makes code.
const TAB_COLUMNS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Heading(usize),
    /// A line such as `<forbidden>`, or `<details>` with its summary.
    OpeningTag,
    ClosingTag,
    /// Also a quotation, or HTML.
    Prose,
    Item,
    CodeOrTable,
    Comment,
    /// A line such as `---`.
    HorizontalRule,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub shape: Shape,
    pub range: Range<usize>,
    /// Its Markdown. A list item's has no marker.
    pub text: String,
    /// Its text without markup, images left out.
    pub words: String,
    /// Its number, if it is an item of a numbered list.
    pub number: Option<usize>,
    /// The comment just above it that gives it an identity.
    pub comment: Option<String>,
}

impl Node {
    fn new(shape: Shape, range: Range<usize>) -> Self {
        Self {
            shape,
            range,
            text: String::new(),
            words: String::new(),
            number: None,
            comment: None,
        }
    }

    pub fn heading_level(&self) -> Option<usize> {
        match self.shape {
            Shape::Heading(level) => Some(level),
            _ => None,
        }
    }

    pub fn wording(&self) -> Words {
        Words::of(&self.words)
    }

    /// Whether it announces what comes after it.
    pub fn points_forward(&self) -> bool {
        let wording = self.wording();
        let is_a_heading = is_a_caption(&self.text) && (wording.forbids() || !wording.is_a_rule());
        ends_with_a_colon(&self.text) || wording.points_forward() || is_a_heading
    }

    /// Fills in `text` and `number` from the file.
    fn read_text(&mut self, file: &str) {
        // An indented block starts, for the parser, after its indentation.
        let start = file[..self.range.start].trim_end_matches([' ', '\t']).len();
        let written = &file[start..self.range.end];
        self.text = match self.shape {
            Shape::Item => without_list_marker(written),
            Shape::CodeOrTable => tidied(written.lines()),
            _ => tidied(written.trim_start().lines()),
        };
        self.words = self.words.replace(NO_BREAK_SPACE, " ");
        if self.shape == Shape::Item {
            let marker = written.trim_start().split(['.', ')']).next();
            self.number = marker.and_then(|digits| digits.parse().ok());
        }
    }
}

/// Cuts a text into its top-level pieces, in order. Each item of a list is a piece of its own.
pub fn nodes(text: &str) -> Vec<Node> {
    // The parser would take a tag and the lines below it for one piece of HTML, so it gets blanks there.
    let tags = section_tags(text);
    let mut untagged = text.to_owned();
    for tag in &tags {
        let blank = |byte: u8| if byte == b'\n' { '\n' } else { ' ' };
        let blanks: String = text[tag.range.clone()].bytes().map(blank).collect();
        untagged.replace_range(tag.range.clone(), &blanks);
    }
    let mut nodes = Vec::new();
    for node in parse(&untagged, 0..text.len()) {
        match swallowed_label(&untagged, &node) {
            Some(at) => {
                nodes.extend(parse(&untagged, node.range.start..at));
                nodes.extend(parse(&untagged, at..node.range.end));
            }
            None => nodes.push(node),
        }
    }
    let is_in_a_node = |tag: &Node| {
        let next = nodes.partition_point(|node| node.range.end <= tag.range.start);
        nodes.get(next).is_some_and(|node| node.range.start <= tag.range.start)
    };
    let tags: Vec<Node> = tags.into_iter().filter(|tag| !is_in_a_node(tag)).collect();
    nodes.extend(tags);
    nodes.sort_by_key(|node| node.range.start);
    nodes.iter_mut().for_each(|node| node.read_text(text));
    nodes
}

fn parse(file: &str, part: Range<usize>) -> Vec<Node> {
    let mut nodes = Vec::<Node>::new();
    let mut depth = 0;
    let mut in_list = false;
    let mut open_images = 0;
    for (event, range) in parser(&file[part.clone()]).into_offset_iter() {
        let start = part.start + range.start;
        let written = &file[start..part.start + range.end];
        let range = || start..start + written.trim_end().len();
        // A list is no node, so its items count as top-level.
        let is_top = if in_list { depth == 1 } else { depth == 0 };
        match &event {
            Event::Start(Tag::List(_)) if depth == 0 => in_list = true,
            Event::End(TagEnd::List(_)) if depth == 1 && in_list => in_list = false,
            Event::Start(tag) if is_top => nodes.push(Node::new(shape(tag, written), range())),
            Event::Rule if is_top => nodes.push(Node::new(Shape::HorizontalRule, range())),
            Event::Start(Tag::Image { .. }) => open_images += 1,
            Event::End(TagEnd::Image) => open_images -= 1,
            _ if open_images > 0 => {}
            other => {
                if let Some(node) = nodes.last_mut() {
                    node.words += &words_of(other);
                }
            }
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    nodes
}

/// Finds the lines that open and close a section with a tag of the writer's own, or with `<details>`.
fn section_tags(text: &str) -> Vec<Node> {
    const HTML: &str = "a|blockquote|center|code|div|dl|li|ol|p|picture|pre|script|section|span|style|\
        summary|svg|table|tbody|td|th|thead|tr|ul|video";
    let tag_pattern = regex!(
        r"(?m)^<(/?)([A-Za-z][A-Za-z0-9_-]*)( [^<>\n]*)?>(?:[ \n]*<summary>[ \n]*(.*?)[ \n]*</summary>)?[ \t]*$"
    );
    let mut open = HashMap::<&str, Vec<Node>>::new();
    let mut tags = Vec::new();
    for found in tag_pattern.captures_iter(text) {
        let group = |number: usize| found.get(number).map(|group| group.as_str());
        let is_opening = found[1].is_empty();
        let name = group(2).unwrap_or_default();
        let attributes = group(3).unwrap_or_default();
        let summary = group(4);
        let range = found.get_match().range();
        if HTML.split('|').contains(&name) {
            continue;
        }
        if is_opening {
            let words = match summary {
                Some(summary) => without_html(summary),
                None => format!("{name}{attributes}"),
            };
            open.entry(name)
                .or_default()
                .push(Node { words, ..Node::new(Shape::OpeningTag, range) });
        } else if let Some(opening) = open.get_mut(name).and_then(Vec::pop) {
            tags.extend([opening, Node::new(Shape::ClosingTag, range)]);
        }
    }
    tags
}

/// Without a blank line above it, Markdown reads a label such as "Never:" as the end of the item
/// before. Returns where such a label starts.
fn swallowed_label(file: &str, node: &Node) -> Option<usize> {
    let (_, line) = file[node.range.clone()].rsplit_once('\n')?;
    if node.shape != Shape::Item
        || line.starts_with(|c: char| c.is_whitespace() || c.is_lowercase())
    {
        return None;
    }
    let wording = Words::of(line);
    let is_a_lead_in = (wording.takes_a_stance() || wording.forbids())
        && (is_a_caption(line) || wording.points_forward());
    let is_swallowed = ends_with_a_colon(line) || is_a_label(line) || is_a_lead_in;
    is_swallowed.then(|| node.range.end - line.len())
}

fn without_html(html: &str) -> String {
    html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect()
}

fn words_of(event: &Event) -> String {
    match event {
        Event::Text(words) => words.to_string(),
        Event::Code(code) => format!("`{code}`"),
        Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Item | Tag::Paragraph) => {
            " ".into()
        }
        Event::Html(html) => without_html(html),
        // The `<T>` of `Vec<T>` is no markup.
        Event::InlineHtml(tag) if tag[1..].starts_with(char::is_uppercase) => tag.to_string(),
        _ => String::new(),
    }
}

/// Whether a paragraph is one short line, in bold or after `//`.
fn is_a_label(written: &str) -> bool {
    let line = written.trim().replace(NO_BREAK_SPACE, " ");
    let bold = ["**", "__"]
        .iter()
        .find_map(|mark| line.trim_end_matches(':').strip_prefix(mark)?.strip_suffix(mark));
    let is_bold = bold.is_some_and(|words| {
        !words.contains("**")
            && !words.ends_with(['.', '!'])
            && words.split(' ').count() <= MAX_BOLD_LABEL_WORDS
    });
    !line.contains('\n') && line.len() < LABEL_BYTES && (is_bold || line.starts_with("// "))
}

fn shape(tag: &Tag, written: &str) -> Shape {
    let written = written.trim();
    let is_html_heading = |level: &usize| {
        written.starts_with(&format!("<h{level}")) && written.ends_with(&format!("</h{level}>"))
    };
    match tag {
        Tag::Heading { level, .. } => Shape::Heading(*level as usize),
        Tag::Paragraph if is_a_label(written) => Shape::Heading(LABEL),
        Tag::Item => Shape::Item,
        Tag::CodeBlock(_) | Tag::Table(_) => Shape::CodeOrTable,
        Tag::HtmlBlock if written.starts_with("<!--") && written.ends_with("-->") => Shape::Comment,
        Tag::HtmlBlock => (1..=6).find(is_html_heading).map_or(Shape::Prose, Shape::Heading),
        _ => Shape::Prose,
    }
}

/// Removes up to `columns` of a line's indentation.
fn dedent(line: &str, columns: usize) -> &str {
    let mut column = 0;
    let mut rest = line;
    while column < columns {
        match rest.chars().next() {
            Some(' ') => column += 1,
            Some('\t') => column += TAB_COLUMNS - column % TAB_COLUMNS,
            _ => break,
        }
        rest = &rest[1..];
    }
    rest
}

/// Counts the columns of a line's indentation, up to two tabs' worth, for as long as each further
/// one makes `dedent` remove more. A tab at the start counts in full.
fn indentation(line: &str) -> usize {
    let is_indented_by = |&columns: &usize| {
        dedent(line, columns) != dedent(line, columns - 1)
            || (line.starts_with('\t') && columns <= TAB_COLUMNS)
    };
    (1..=2 * TAB_COLUMNS).take_while(is_indented_by).count()
}

/// A list item as a text of its own, with no marker and none of the list's indentation.
fn without_list_marker(item: &str) -> String {
    let (first, rest) = item.split_once('\n').unwrap_or((item, ""));
    let after_marker = first.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let content = after_marker.get(1..).unwrap_or_default().trim_start();
    let marker_width = first.len() - content.len();
    let least_indentation = rest
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(indentation)
        .filter(|&columns| columns > 0)
        .min();
    // Four further columns make code, and must stay.
    let columns = match least_indentation {
        Some(least) if least < marker_width + TAB_COLUMNS => least,
        _ => marker_width,
    };
    tidied([content].into_iter().chain(rest.lines().map(|line| dedent(line, columns))))
}

/// Joins lines, without spaces at their ends or blank lines around them.
pub fn tidied<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(str::trim_end).join("\n").trim_matches('\n').to_owned()
}
