//! Cuts a file of instructions into blocks that each make sense alone.
//!
//! A block carries all that governs it: the headings, labels and tags above it as its trail, and
//! the lead-ins above it at the start of its text. A label is an informal heading, such as a bold
//! line. A lead-in is a paragraph that announces what follows, such as "Never do these:".

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use itertools::Itertools;

use super::{
    LineIndex, Lines, is_an_include,
    nodes::{LABEL, Node, Shape, nodes},
    outline::Outline,
    parser,
    passages::{self, first_passage, written},
    with_dashes,
    wording::ends_with_a_colon,
};
use crate::{Code, Error, Result, limits};

/// Repeating headings and lead-ins multiplies a file's text. This bounds the result.
const MAX_BYTES: usize = limits::BODY_BYTES;
/// How many headings, labels and lead-ins may govern one block.
const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 20 * limits::IMPORTED_BLOCKS;
/// A paragraph this short, alone above subsections, is there to introduce them.
const SHORT_INTRODUCTION_BYTES: usize = 120;
/// A heading of this many words says something, even with nothing under it.
const MIN_STATEMENT_WORDS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    Content,
    /// It says nothing: a horizontal rule, a comment or a row of badges.
    #[default]
    Empty,
    /// It is only `@path`.
    Include,
    /// It links to a memory file, in the index of those.
    IndexEntry,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub lines: Lines,
    pub text: String,
    /// The headings above it, outermost first.
    pub trail: Vec<String>,
    /// The comment just before it.
    pub comment: Option<String>,
    pub role: Role,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The marked block. No passage reaches into it or out of it.
    pub marked_lines: Option<Lines>,
    /// The file may be an index of memory files.
    pub may_be_an_index: bool,
    /// An include counts as content, to learn what governs it.
    pub keeps_includes: bool,
}

fn role_of(node: &Node, options: Options) -> Role {
    let is_a_stub =
        ["todo", "tbd", "n/a"].contains(&node.text.to_lowercase().trim_end_matches('.'));
    match node.shape {
        Shape::Heading(_) | Shape::OpeningTag | Shape::ClosingTag => Role::Content,
        Shape::Comment => Role::Empty,
        Shape::CodeOrTable if node.text.contains(char::is_alphanumeric) => Role::Content,
        _ if is_a_stub || !node.words.contains(char::is_alphanumeric) => Role::Empty,
        _ if !options.keeps_includes && node.text.split_whitespace().all(is_an_include) => {
            Role::Include
        }
        Shape::Item if options.may_be_an_index && links_to_a_note(&node.text) => Role::IndexEntry,
        _ => Role::Content,
    }
}

/// Whether an item starts with a link to a Markdown file nearby, or with the name of one and a dash.
fn links_to_a_note(item: &str) -> bool {
    let item = item.trim_start_matches(['*', '_']);
    let target = link_target(item).or_else(|| name_before_a_dash(item));
    target.is_some_and(|target| {
        target.trim_matches(['`', '*']).ends_with(".md") && !target.contains([':', ' '])
    })
}

/// Returns `a.md` for a text that starts with `[Title](a.md)`.
fn link_target(text: &str) -> Option<&str> {
    let (_, after_title) = text.strip_prefix('[')?.split_once("](")?;
    let (target, _) = after_title.split_once(')')?;
    Some(target)
}

fn name_before_a_dash(text: &str) -> Option<&str> {
    let (name, _) =
        [" — ", " – ", " - ", ": "].into_iter().find_map(|mark| text.split_once(mark))?;
    Some(name)
}

/// Whether `node`, in a passage that starts with `first`, is a lead-in to what comes after it.
fn announces(node: &Node, first: &Node, is_the_preface: bool) -> bool {
    if node.shape != Shape::Prose || !node.points_forward() {
        return false;
    }
    if ends_with_a_colon(&node.text) {
        return true;
    }
    let is_about_the_above = node.range != first.range && passages::refers_back(node);
    // Most files open with a word about themselves, which need not be repeated in every block.
    !is_about_the_above && (!is_the_preface || node.wording().restricts())
}

struct Cutter<'a> {
    text: &'a str,
    index: LineIndex,
    outline: Outline<'a>,
    /// The starts of the nodes that stand just above an include, an index entry or a picture.
    above_asides: HashSet<usize>,
    blocks: Vec<Block>,
    /// The size of `blocks`. Past `MAX_BYTES` the work stops, and the file is refused.
    bytes: usize,
}

impl<'a> Cutter<'a> {
    fn push(&mut self, range: Range<usize>, text: String, comment: Option<String>, role: Role) {
        if self.bytes > MAX_BYTES {
            return;
        }
        let trail = self.outline.trail();
        let text = self.outline.lead_ins().chain([text.as_str()]).join("\n\n");
        self.outline.mark_used();
        self.bytes += text.len() + trail.iter().map(|heading| heading.len() + 1).sum::<usize>();
        let lines = self.index.lines(self.text, &range);
        self.blocks.push(Block { lines, text, trail, comment, role });
    }

    /// Ends the headings and lead-ins from `depth` on. One that governed nothing becomes a block.
    fn close(&mut self, depth: usize) {
        while let Some(scope) = self.outline.pop_from(depth) {
            if scope.is_used {
                continue;
            }
            let is_a_statement = scope.text.split_whitespace().count() >= MIN_STATEMENT_WORDS
                && !scope.node.text.starts_with("//")
                && scope.node.shape != Shape::OpeningTag;
            let is_about_an_aside = self.above_asides.contains(&scope.node.range.start)
                && (scope.is_heading() || ends_with_a_colon(&scope.text));
            let says_something = is_a_statement || !scope.is_heading();
            let role =
                if says_something && !is_about_an_aside { Role::Content } else { Role::Empty };
            self.push(scope.range, scope.text, scope.node.comment.clone(), role);
        }
    }

    fn add_heading(&mut self, node: &'a Node, level: usize) {
        let waiting = self.outline.take_waiting(level);
        self.close(self.outline.depth_below(waiting.closing_level));
        self.outline.open_heading(waiting, node, level);
    }

    /// Makes a passage a lead-in, or blocks, or both. `next` is the node after it.
    fn add_passage(&mut self, passage: &'a [Node], next: Option<&Node>) {
        let first = &passage[0];
        let last = &passage[passage.len() - 1];
        let is_all_prose = passage.iter().all(|node| node.shape == Shape::Prose);
        let opens_its_section = self.outline.is_at_a_sections_start();
        self.outline.begin_passage(passage);
        let next_level = next.and_then(Node::heading_level);
        let is_the_preface =
            self.outline.is_at_the_top() && next_level.is_some_and(|level| level < LABEL);
        if is_all_prose && announces(last, first, is_the_preface) && first.comment.is_none() {
            self.outline.open_lead_in(passage);
            return;
        }
        self.push_parts(passage);

        if is_all_prose && opens_its_section && self.is_an_introduction(first, next_level) {
            self.outline.open_used_lead_in(passage);
            return;
        }
        for node in passage.iter().filter(|node| announces(node, first, is_the_preface)) {
            let wording = node.wording();
            let reaches_past_the_passage = node.range == last.range
                || wording.covers_its_section()
                || (is_all_prose && wording.forbids());
            if reaches_past_the_passage {
                self.outline.open_used_lead_in(std::slice::from_ref(node));
            }
        }
    }

    /// Whether a section's first paragraph governs the rest of it. `next_level` is that of the
    /// heading after the paragraph's passage, if one comes next.
    fn is_an_introduction(&self, paragraph: &Node, next_level: Option<usize>) -> bool {
        let wording = paragraph.wording();
        let is_above_a_subsection =
            next_level.is_some_and(|level| level > self.outline.section_level());
        let introduces_subsections = is_above_a_subsection
            && (paragraph.text.len() <= SHORT_INTRODUCTION_BYTES
                || wording.forbids()
                || !wording.is_english());
        !self.outline.is_at_the_top() && (introduces_subsections || wording.condemns())
    }

    /// Makes a block of each part of a passage that can be read alone.
    fn push_parts(&mut self, passage: &[Node]) {
        let trail = self.outline.trail();
        let lead_ins = self.outline.lead_ins().join("\n");
        let setting = passages::Setting {
            trail: &trail,
            lead_ins: &lead_ins,
            is_labelled: self.outline.is_under_a_label(),
        };
        let (lead_in, parts) = passages::cut(passage, &setting).unwrap_or((&[], vec![passage]));
        for (index, part) in parts.into_iter().enumerate() {
            if self.bytes > MAX_BYTES {
                return;
            }
            let is_one_item = part[1..].iter().all(|node| node.shape == Shape::CodeOrTable);
            let text = if lead_in.is_empty() && is_one_item {
                part.iter().map(|node| &node.text).join("\n\n")
            } else if is_one_item && part[0].shape == Shape::Item {
                // Alone, an item's number means nothing.
                let item = Node { number: None, ..part[0].clone() };
                written(lead_in.iter().chain([&item]).chain(&part[1..]))
            } else {
                written(lead_in.iter().chain(part))
            };
            // The lead-in's lines count as the first part's.
            let start = if index == 0 { passage[0].range.start } else { part[0].range.start };
            let end = part[part.len() - 1].range.end;
            self.push(start..end, text, part[0].comment.clone(), Role::Content);
        }
    }

    fn cut(&mut self, mut nodes: &'a [Node]) -> Result<()> {
        while let Some(first) = nodes.first()
            && self.bytes <= MAX_BYTES
        {
            let mut taken = 1;
            match first.shape {
                Shape::Heading(level) => self.add_heading(first, level),
                Shape::OpeningTag => self.outline.open_tag(first),
                Shape::ClosingTag => self.close(self.outline.depth_outside_tag()),
                _ => {
                    let passage = first_passage(nodes);
                    taken = passage.len();
                    self.add_passage(passage, nodes.get(taken));
                }
            }
            if self.outline.depth() > MAX_DEPTH {
                let [line, _] = self.index.lines(self.text, &first.range);
                let detail = format!(
                    "Line {line} is under more than {MAX_DEPTH} labels and lead-ins. \
                     Put headings between them."
                );
                return Err(Error::new(Code::LimitExceeded, detail));
            }
            nodes = &nodes[taken..];
        }
        Ok(())
    }

    /// Makes blocks of the nodes that hold no knowledge, and returns the others.
    fn set_aside(&mut self, nodes: &[Node], options: Options) -> Vec<Node> {
        let mut content = Vec::<Node>::new();
        let mut comment = None;
        for (index, node) in nodes.iter().enumerate() {
            let role = role_of(node, options);
            let is_before_content =
                nodes.get(index + 1).is_some_and(|next| role_of(next, options) == Role::Content);
            if role == Role::Content {
                content.push(Node { comment: comment.take(), ..node.clone() });
            } else if node.shape == Shape::Comment
                && node.text.contains("unforgit:")
                && is_before_content
            {
                comment = Some(node.text.clone());
            } else {
                if !matches!(node.shape, Shape::Comment | Shape::HorizontalRule)
                    && let Some(above) = content.last()
                {
                    self.above_asides.insert(above.range.start);
                }
                self.push(node.range.clone(), node.text.clone(), None, role);
            }
        }
        content
    }

    /// The parser passes over links' definitions. Each goes along with the blocks that use it.
    fn add_link_definitions(&mut self) {
        let text = self.text;
        let parsed = parser(text);
        let definitions: HashMap<String, &str> = parsed
            .reference_definitions()
            .iter()
            .map(|(label, definition)| (label.to_lowercase(), text[definition.span.clone()].trim()))
            .collect();
        if definitions.is_empty() {
            return;
        }
        for block in &mut self.blocks {
            let lower = block.text.to_lowercase();
            for after_bracket in lower.split('[').skip(1) {
                if let Some((label, _)) = after_bracket.split_once(']')
                    && let Some(&definition) = definitions.get(label)
                    && !block.text.contains(definition)
                {
                    block.text += &format!("\n\n{definition}");
                }
            }
        }
    }

    /// Makes an empty block of any text that is in no node, such as a link's definition.
    fn push_gaps(&mut self, nodes: &[Node]) {
        let text = self.text;
        let mut done = 0;
        let end = text.len()..text.len();
        for range in nodes.iter().map(|node| node.range.clone()).chain([end]) {
            let gap = done..range.start.max(done);
            if !text[gap.clone()].trim().is_empty() {
                self.push(gap.clone(), text[gap].trim().to_owned(), None, Role::Empty);
            }
            done = done.max(range.end);
        }
    }
}

/// Splits `text`, which must have been through `plain`. Every line ends up in a block or in the
/// headings above one.
pub fn blocks(text: &str, options: Options) -> Result<Vec<Block>> {
    let text = &with_dashes(text);
    let nodes = nodes(text);
    limits::items("blocks", &nodes, MAX_NODES)?;
    let mut cutter = Cutter {
        text,
        index: LineIndex::of(text),
        outline: Outline::of(&nodes),
        above_asides: HashSet::new(),
        blocks: Vec::new(),
        bytes: 0,
    };
    let content = cutter.set_aside(&nodes, options);
    let mut rest = &content[..];
    // The parts before, in and after the marked block are cut one by one, so no passage spans two.
    for border in options.marked_lines.into_iter().flatten().chain([usize::MAX]) {
        let count = rest.partition_point(|node| {
            let [first_line, _] = cutter.index.lines(text, &node.range);
            first_line < border
        });
        cutter.cut(&rest[..count])?;
        rest = &rest[count..];
    }
    cutter.close(0);
    cutter.add_link_definitions();
    cutter.push_gaps(&nodes);
    if cutter.bytes > MAX_BYTES {
        let detail = format!(
            "With their headings and lead-ins, the file's blocks come to over {} MiB. \
             Split the file.",
            MAX_BYTES / (1024 * 1024)
        );
        return Err(Error::new(Code::LimitExceeded, detail));
    }
    limits::items("blocks", &cutter.blocks, limits::IMPORTED_BLOCKS)?;
    cutter.blocks.sort_by_key(|block| block.lines);
    Ok(cutter.blocks)
}
