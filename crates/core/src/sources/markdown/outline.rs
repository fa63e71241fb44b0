//! The headings, labels, tags and lead-ins that are in force at one point of a file.

use std::ops::Range;

use super::{
    headings::names_the_file,
    nodes::{LABEL, Node, Shape},
    passages::written,
    wording::{Words, ends_with_a_colon},
};

/// The level of a label that has other labels under it.
const OUTER_LABEL: usize = LABEL - 1;
/// The level of a tag. It is above every heading, so no heading ends it.
const TAG: usize = 0;
/// With fewer words, a label such as "**Never do**" needs what is under it.
const MIN_RULE_WORDS: usize = 4;

/// Something that governs the blocks below it.
pub struct Scope<'a> {
    pub node: &'a Node,
    pub range: Range<usize>,
    pub text: String,
    /// A heading of this level or a lower number ends it. Only its closing tag ends a tag's.
    level: usize,
    /// A block carries it, or it is a block itself.
    pub is_used: bool,
}

impl<'a> Scope<'a> {
    fn heading(node: &'a Node, level: usize) -> Self {
        let text = node.words.trim().trim_start_matches("// ").trim_end_matches(':').to_owned();
        Self { node, range: node.range.clone(), text, level, is_used: false }
    }

    /// Labels and tags count as headings. Only a lead-in does not.
    pub fn is_heading(&self) -> bool {
        self.node.shape != Shape::Prose
    }

    fn is_label(&self) -> bool {
        self.node.shape == Shape::Heading(LABEL)
    }

    /// A label or a lead-in, whose reach Markdown does not define.
    fn is_informal(&self) -> bool {
        self.is_label() || !self.is_heading()
    }

    /// Whether it has governed nothing yet, and is no rule by itself as "**Never push to main**" is.
    fn is_waiting(&self) -> bool {
        let is_a_rule = || {
            let wording = Words::of(&self.text);
            wording.takes_a_stance()
                && wording.count() >= MIN_RULE_WORDS
                && !wording.points_forward()
        };
        !self.is_used && self.is_informal() && (ends_with_a_colon(&self.node.text) || !is_a_rule())
    }
}

/// The labels and lead-ins just above a heading, which govern what is under that.
pub struct Waiting<'a> {
    scopes: Vec<Scope<'a>>,
    /// The heading ends the other scopes from this level on.
    pub closing_level: usize,
}

pub struct Outline<'a> {
    scopes: Vec<Scope<'a>>,
    /// Where the heading starts that is the title of the whole file.
    title_start: Option<usize>,
    /// The last passage was a list right under a label.
    is_after_a_labels_list: bool,
}

/// A file's first heading is its title if it is the only one of level 1.
fn title_start(nodes: &[Node]) -> Option<usize> {
    let mut headings = nodes.iter().filter(|node| node.heading_level().is_some());
    let is_level_1 = |node: &Node| node.shape == Shape::Heading(1);
    let first = headings.next()?;
    let is_the_title = is_level_1(first) && !headings.any(is_level_1);
    is_the_title.then_some(first.range.start)
}

impl<'a> Outline<'a> {
    pub fn of(nodes: &[Node]) -> Self {
        Self { scopes: Vec::new(), title_start: title_start(nodes), is_after_a_labels_list: false }
    }

    /// The headings in force, outermost first.
    pub fn trail(&self) -> Vec<String> {
        let headings =
            self.scopes.iter().filter(|scope| scope.is_heading()).map(|scope| &scope.text);
        headings.filter(|text| !text.is_empty() && !names_the_file(text)).cloned().collect()
    }

    pub fn lead_ins(&self) -> impl Iterator<Item = &str> {
        self.scopes.iter().filter(|scope| !scope.is_heading()).map(|scope| scope.text.as_str())
    }

    pub fn depth(&self) -> usize {
        self.scopes.len()
    }

    pub fn mark_used(&mut self) {
        self.scopes.iter_mut().for_each(|scope| scope.is_used = true);
    }

    /// The innermost real heading or tag.
    fn section(&self) -> Option<&Scope<'a>> {
        self.scopes.iter().rfind(|scope| !scope.is_informal())
    }

    pub fn section_level(&self) -> usize {
        self.section().map_or(0, |section| section.level)
    }

    /// Whether no heading but the file's title is in force.
    pub fn is_at_the_top(&self) -> bool {
        self.section().is_none_or(|section| Some(section.range.start) == self.title_start)
    }

    pub fn is_at_a_sections_start(&self) -> bool {
        self.scopes.last().is_some_and(|scope| !scope.is_informal() && !scope.is_used)
    }

    pub fn is_under_a_label(&self) -> bool {
        self.scopes.last().is_some_and(Scope::is_label)
    }

    /// How many scopes outlast a heading of `level`.
    pub fn depth_below(&self, level: usize) -> usize {
        self.scopes.iter().rposition(|scope| scope.level < level).map_or(0, |at| at + 1)
    }

    /// How many scopes outlast the innermost tag.
    pub fn depth_outside_tag(&self) -> usize {
        let tag = self.scopes.iter().rposition(|scope| scope.node.shape == Shape::OpeningTag);
        tag.unwrap_or(self.scopes.len())
    }

    /// Removes the innermost scope, if there are more than `depth`.
    pub fn pop_from(&mut self, depth: usize) -> Option<Scope<'a>> {
        if self.scopes.len() > depth { self.scopes.pop() } else { None }
    }

    pub fn open_tag(&mut self, tag: &'a Node) {
        self.scopes.push(Scope::heading(tag, TAG));
    }

    pub fn open_lead_in(&mut self, passage: &'a [Node]) {
        // One announcement takes over from the last, unless that is a restriction.
        self.scopes.pop_if(|last| {
            last.is_used && !last.is_heading() && !Words::of(&last.text).restricts()
        });
        let level = self.scopes.last().map_or(0, |scope| scope.level);
        let range = passage[0].range.start..passage[passage.len() - 1].range.end;
        self.scopes.push(Scope {
            node: &passage[0],
            range,
            text: written(passage),
            level,
            is_used: false,
        });
    }

    /// Opens a lead-in that is already in a block, and so must not become one when it ends.
    pub fn open_used_lead_in(&mut self, passage: &'a [Node]) {
        self.open_lead_in(passage);
        if let Some(lead_in) = self.scopes.last_mut() {
            lead_in.is_used = true;
        }
    }

    /// Takes out what stands above a heading with nothing between, so that the heading does not end it.
    pub fn take_waiting(&mut self, level: usize) -> Waiting<'a> {
        let section_level = self.section_level();
        // If the heading opens no subsection, only a colon shows that the scope is about it.
        let governs = |scope: &&Scope| {
            scope.is_waiting() && (level > section_level || ends_with_a_colon(&scope.node.text))
        };
        let count = self.scopes.iter().rev().take_while(governs).count();
        let mut scopes = self.scopes.split_off(self.scopes.len() - count);
        let has_label = scopes.iter().any(Scope::is_label);
        for scope in &mut scopes {
            scope.level = match level {
                LABEL => scope.level.min(OUTER_LABEL),
                _ if level > section_level => section_level,
                _ => level,
            };
        }
        Waiting { scopes, closing_level: if has_label { level.min(OUTER_LABEL) } else { level } }
    }

    pub fn open_heading(&mut self, waiting: Waiting<'a>, heading: &'a Node, level: usize) {
        if level == LABEL {
            self.end_other_stances(waiting.scopes.first().map_or(heading, |scope| scope.node));
        }
        self.scopes.extend(waiting.scopes);
        self.scopes.push(Scope::heading(heading, level));
        self.is_after_a_labels_list = false;
    }

    /// "Always:" ends the reach of a "Never:" above it in the same section.
    fn end_other_stances(&mut self, opening: &Node) {
        if !opening.wording().takes_a_stance() {
            return;
        }
        let informal = self.scopes.iter().rev().take_while(|scope| scope.is_informal()).count();
        let section_depth = self.scopes.len() - informal;
        let is_over = |scope: &Scope| scope.is_used && Words::of(&scope.text).takes_a_stance();
        if let Some(offset) = self.scopes[section_depth..].iter().position(is_over) {
            self.scopes.truncate(section_depth + offset);
        }
    }

    /// Ends the labels and lead-ins that `passage` is no longer under.
    pub fn begin_passage(&mut self, passage: &[Node]) {
        let first = &passage[0];
        let has_list = passage.iter().any(|node| node.shape == Shape::Item);
        if first.shape == Shape::Prose {
            let has_own_label = first.text.starts_with("**")
                && first.text.lines().next().is_some_and(ends_with_a_colon);
            // Under "**Never:**" and its list, the next paragraph is not one more thing never to do.
            let stands_apart = has_own_label || (!has_list && !first.points_forward());
            if self.is_after_a_labels_list && stands_apart {
                self.scopes.pop_if(|scope| scope.is_label());
            }
            if has_list || ends_with_a_colon(&first.text) {
                self.end_other_stances(first);
            }
        }
        self.is_after_a_labels_list = first.shape == Shape::Item && self.is_under_a_label();
    }
}
