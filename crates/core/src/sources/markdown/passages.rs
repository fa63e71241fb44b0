//! Which pieces of a section belong together, and which lists can be cut into their items.

use itertools::Itertools;

use super::{
    headings::{announces_steps, is_a_step, kind},
    nodes::{Node, Shape, tidied},
    wording::{Words, ends_a_sentence, ends_with_a_colon, is_a_caption},
};
use crate::{limits, memories::Kind};

/// A longer lead-in would drown each item, so its list stays whole.
const MAX_REPEATED_BYTES: usize = 300;
/// A list item this short is a mere name under its lead-in.
const NAME_BYTES: usize = 30;
/// An item of this many words says enough to be read alone.
const AMPLE_WORDS: usize = 15;
/// In a list of rules, this many words are enough.
const MIN_RULE_WORDS: usize = 4;
/// What is allowed for the marker and the line break that each piece is written with.
const MARKER_BYTES: usize = 4;

/// Returns the passage that `nodes` start with: a paragraph or a list, with all that depends on it.
pub fn first_passage(nodes: &[Node]) -> &[Node] {
    let passage = up_to_a_break(nodes);
    if passage.iter().all(|node| node.number.is_none()) {
        return passage;
    }
    // What cites a step by its number belongs to the list, even with other text in between.
    let is_in_reach = |node: &&Node| {
        node.number.is_none()
            && matches!(node.shape, Shape::Prose | Shape::Item | Shape::CodeOrTable)
    };
    let reach = passage.len() + nodes[passage.len()..].iter().take_while(is_in_reach).count();
    let cites_a_step =
        |node: &Node| node.shape != Shape::CodeOrTable && node.wording().cites_a_step();
    match (passage.len()..reach).rfind(|&at| cites_a_step(&nodes[at])) {
        Some(at) => &nodes[..at + up_to_a_break(&nodes[at..]).len()],
        None => passage,
    }
}

/// Returns the first node, and those after it that each belong with the ones before.
fn up_to_a_break(nodes: &[Node]) -> &[Node] {
    let first = &nodes[0];
    if opens_a_template_literal(first) {
        let last = nodes.iter().position(|node| node.text.ends_with("`;"));
        return &nodes[..=last.unwrap_or(0)];
    }
    let has_lead_in = first.shape == Shape::Prose;
    let announces = has_lead_in && first.points_forward();
    let bans = announces && first.wording().forbids();
    let belongs = |&at: &usize| {
        let previous = &nodes[at - 1];
        let next = &nodes[at];
        let after = nodes.get(at + 1).map(|node| node.shape);
        match next.shape {
            Shape::Item => {
                first.shape != Shape::CodeOrTable || previous.shape != Shape::CodeOrTable
            }
            Shape::CodeOrTable => true,
            Shape::Prose if next.comment.is_some() => false,
            Shape::Prose => {
                let leads_in = matches!(after, Some(Shape::Item | Shape::CodeOrTable));
                let is_announced = announces
                    && previous.shape == Shape::Prose
                    && !leads_in
                    && !starts_anew(next, after);
                let is_quoted = next.text.starts_with('>') && ends_with_a_colon(&previous.text);
                // "In the database:" may or may not go on with the ban. Together they read as written.
                let may_extend_the_ban =
                    bans && previous.shape == Shape::Item && leads_in && is_neutral(next);
                let bans_the_code =
                    first.shape == Shape::CodeOrTable && !leads_in && next.wording().forbids();
                refers_back(next)
                    || bans_the_code
                    || is_announced
                    || is_quoted
                    || may_extend_the_ban
            }
            _ => false,
        }
    };
    let followers = (1..nodes.len()).take_while(belongs).count();
    &nodes[..1 + followers]
}

/// Some `.cursorrules` are JavaScript. Such a string runs to its closing backtick.
fn opens_a_template_literal(node: &Node) -> bool {
    node.text.ends_with("= `")
}

pub fn refers_back(node: &Node) -> bool {
    let wording = node.wording();
    // "These are banned:" starts with a pronoun too, but speaks of what is below.
    if ends_with_a_colon(&node.text) {
        return wording.carries_on() || wording.mentions_the_above();
    }
    wording.refers_back()
}

/// Whether a paragraph announces something of its own. One of many short lines in a row does not.
fn starts_anew(paragraph: &Node, after: Option<Shape>) -> bool {
    let is_a_short_line = is_a_caption(&paragraph.text)
        && !ends_with_a_colon(&paragraph.text)
        && !paragraph.wording().takes_a_stance();
    paragraph.points_forward() && !(is_a_short_line && after == Some(Shape::Prose))
}

fn is_neutral(lead_in: &Node) -> bool {
    let wording = lead_in.wording();
    !wording.takes_a_stance() && !wording.is_a_rule() && !announces_steps(&lead_in.words)
}

/// What a list is under.
pub struct Setting<'a> {
    pub trail: &'a [String],
    /// The lead-ins that reach it from further up.
    pub lead_ins: &'a str,
    /// The nearest heading is a label, which mostly names a thing that the items describe.
    pub is_labelled: bool,
}

/// Cuts a passage into its lead-in and the parts that can each be read alone after that. Returns
/// `None` if it must stay whole.
pub fn cut<'a>(passage: &'a [Node], setting: &Setting) -> Option<(&'a [Node], Vec<&'a [Node]>)> {
    let first_item = passage.iter().position(|node| node.shape == Shape::Item)?;
    let (lead_in, list) = passage.split_at(first_item);
    // An entry is an item, with the code or text that follows it.
    let entries: Vec<&[Node]> = list.chunk_by(|_, next| next.shape != Shape::Item).collect();
    // Items that comments give an identity are separate memories, whatever they say.
    if list.iter().any(|node| node.comment.is_some()) {
        return Some((lead_in, entries));
    }
    let mixes_numbers_and_bullets =
        entries.iter().any(|entry| entry[0].number.is_some() != list[0].number.is_some());
    let is_too_long = passage.iter().map(|node| node.text.len() + MARKER_BYTES).sum::<usize>()
        > limits::CONTENT_CHARS;
    if mixes_numbers_and_bullets
        || opens_a_template_literal(&passage[0])
        || list.iter().any(|node| node.shape == Shape::Prose)
        || (!is_too_long && !can_be_cut(lead_in, &entries, setting))
    {
        return None;
    }
    Some((lead_in, parts(list, &entries)))
}

/// Cuts a list between its entries, except where one needs those before it.
fn parts<'a>(list: &'a [Node], entries: &[&[Node]]) -> Vec<&'a [Node]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for (entry, next) in entries.iter().tuple_windows() {
        if heads_the_rest(entry) {
            break;
        }
        end += entry.len();
        let wording = next[0].wording();
        let needs_the_above = wording.refers_back() || wording.lacks_a_subject();
        if !needs_the_above || heads_the_rest(next) {
            parts.push(&list[start..end]);
            start = end;
        }
    }
    parts.push(&list[start..]);
    parts
}

/// Whether an item such as "Never do these:" has its own items beside it, rather than nested.
fn heads_the_rest(entry: &[Node]) -> bool {
    const MAX_VERDICT_WORDS: usize = 2;
    const MAX_ANNOUNCEMENT_WORDS: usize = 11;
    let [item] = entry else { return false };
    let wording = item.wording();
    let words = wording.count();
    let is_bare_verdict =
        words <= MAX_VERDICT_WORDS && is_a_caption(&item.text) && wording.condemns();
    let is_bare_stance = words == 1 && wording.takes_a_stance();
    let announces_a_ban = wording.has("the following|below|these")
        && wording.forbids()
        && words <= MAX_ANNOUNCEMENT_WORDS;
    let is_one_line = !item.text.contains('\n');
    ends_with_a_colon(&item.text)
        || (is_one_line && (is_bare_verdict || is_bare_stance || announces_a_ban))
}

/// Whether the items do not depend on each other, and at least half of them can be read alone.
fn can_be_cut(lead_in: &[Node], entries: &[&[Node]], setting: &Setting) -> bool {
    let items = || entries.iter().map(|entry| &entry[0]);
    let lead_in_text = written(lead_in);
    let lead_in_wording = Words::of(&lead_in_text);
    let heading = setting.trail.last().map_or("", String::as_str);

    let is_a_procedure = entries[0][0].number.is_some()
        && (announces_steps(&lead_in_text)
            || announces_steps(heading)
            || items().any(|item| is_a_step(&item.words)));
    let is_one_sentence = lead_in_wording.has("one of|either|only if|only when|unless")
        || items().any(|item| [",", " or", " and"].iter().any(|end| item.text.ends_with(end)));
    let are_names = !lead_in.is_empty() && items().all(|item| item.text.len() <= NAME_BYTES);
    if is_a_procedure
        || is_one_sentence
        || are_names
        || lead_in_text.len() > MAX_REPEATED_BYTES
        || items().any(|item| item.wording().mentions_the_above())
        || items().any(|item| item.number.is_some() && item.wording().cites_a_step())
    {
        return false;
    }

    let lists_rules = lead_in_wording.forbids()
        || Words::of(setting.lead_ins).forbids()
        || setting.trail.iter().any(|heading| Words::of(heading).forbids())
        || kind(&[heading.to_owned()]).is_some_and(|kind| kind != Kind::Playbook);
    let is_introduced = setting.is_labelled || !lead_in.is_empty() || !setting.lead_ins.is_empty();
    let describes_one_thing = is_introduced && !lists_rules;
    let stands_alone = |item: &&Node| {
        let description = after_its_name(&item.words);
        let wording = Words::of(description.unwrap_or(&item.words));
        if item.wording().is_a_rule() || wording.is_a_rule() {
            return true;
        }
        let is_complete =
            ends_a_sentence(&item.words) || (lists_rules && wording.count() >= MIN_RULE_WORDS);
        let is_a_statement = wording.has_a_finite_verb()
            || wording.count() >= AMPLE_WORDS
            || (description.is_none() && is_complete);
        is_a_statement && !describes_one_thing && !wording.lacks_a_subject()
    };
    2 * items().filter(stands_alone).count() >= entries.len()
}

/// The description in an entry of a catalogue, such as "`src/`: the server".
fn after_its_name(item: &str) -> Option<&str> {
    const MAX_NAME_WORDS: usize = 4;
    let splits = [": ", " - ", " – ", " — "].into_iter().filter_map(|mark| item.split_once(mark));
    let (name, description) = splits.min_by_key(|(name, _)| name.len())?;
    let is_in_code = name.matches('`').count() % 2 == 1;
    (!is_in_code && Words::of(name).count() <= MAX_NAME_WORDS).then_some(description)
}

/// Writes pieces out as Markdown, with the same bullets and spacing however they were typed.
pub fn written<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    let mut text = String::new();
    let mut last_number = None;
    // The width of the marker of the item that code belongs to.
    let mut indent = 0;
    for node in nodes {
        let (gap, marker) = match (node.shape, node.number) {
            (Shape::Item, Some(typed)) => {
                let number = last_number.map_or(typed, |last: usize| last + 1);
                last_number = Some(number);
                ("\n", format!("{number}. "))
            }
            (Shape::Item, None) => ("\n", "- ".to_owned()),
            (Shape::CodeOrTable, _) => ("\n\n", " ".repeat(indent)),
            _ => {
                last_number = None;
                ("\n\n", String::new())
            }
        };
        indent = marker.len();
        let indented = node.text.replace('\n', &format!("\n{}", " ".repeat(indent)));
        text += &format!("{gap}{marker}{indented}");
    }
    tidied(text.lines())
}
