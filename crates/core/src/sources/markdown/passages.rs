//! Which pieces of a section belong together, and which lists can be cut into their items.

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

/// Returns the passage that `nodes` start with: a paragraph or a list, with all that depends on it.
pub fn first_passage(nodes: &[Node]) -> &[Node] {
    let passage = up_to_a_break(nodes);
    if passage.iter().all(|node| node.number.is_none()) {
        return passage;
    }
    // What cites a step by its number belongs to the list, even with other text in between.
    let is_in_reach = |node: &&Node| {
        node.number.is_none() && matches!(node.shape, Shape::Prose | Shape::Item | Shape::Exhibit)
    };
    let later = nodes[passage.len()..].iter().take_while(is_in_reach).zip(passage.len()..);
    match later
        .filter(|(node, _)| node.shape != Shape::Exhibit && node.wording().cites_a_step())
        .last()
    {
        Some((_, at)) => &nodes[..at + up_to_a_break(&nodes[at..]).len()],
        None => passage,
    }
}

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
        let last = &nodes[at - 1];
        let next = &nodes[at];
        let after = nodes.get(at + 1).map(|node| node.shape);
        match next.shape {
            Shape::Item => first.shape != Shape::Exhibit || last.shape != Shape::Exhibit,
            Shape::Exhibit => true,
            Shape::Prose if next.comment.is_some() => false,
            Shape::Prose => {
                let leads_in = matches!(after, Some(Shape::Item | Shape::Exhibit));
                let is_announced = announces
                    && last.shape == Shape::Prose
                    && !leads_in
                    && !starts_anew(next, after);
                let is_quoted = next.text.starts_with('>') && ends_with_a_colon(&last.text);
                // "In the database:" may or may not go on with the ban. Together they read as written.
                let may_extend_the_ban =
                    bans && last.shape == Shape::Item && leads_in && is_neutral(next);
                let bans_the_code =
                    first.shape == Shape::Exhibit && !leads_in && next.wording().forbids();
                refers_back(next)
                    || bans_the_code
                    || is_announced
                    || is_quoted
                    || may_extend_the_ban
            }
            _ => false,
        }
    };
    &nodes[..1 + (1..nodes.len()).take_while(belongs).count()]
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
    let (lead_in, list) = passage.split_at(passage.iter().position(|it| it.shape == Shape::Item)?);
    let entries: Vec<&[Node]> = list.chunk_by(|_, next| next.shape != Shape::Item).collect();
    if list.iter().any(|node| node.comment.is_some()) {
        return Some((lead_in, entries));
    }
    let is_mixed =
        entries.iter().any(|entry| entry[0].number.is_some() != list[0].number.is_some());
    let is_too_long =
        passage.iter().map(|node| node.text.len() + 4).sum::<usize>() > limits::CONTENT_CHARS;
    if is_mixed
        || opens_a_template_literal(&passage[0])
        || list.iter().any(|node| node.shape == Shape::Prose)
        || !is_too_long && !can_be_cut(lead_in, &entries, setting)
    {
        return None;
    }
    let mut starts = vec![0];
    let mut at = 0;
    for pair in entries.windows(2) {
        if heads_the_rest(pair[0]) {
            break;
        }
        at += pair[0].len();
        let wording = pair[1][0].wording();
        if !wording.refers_back() && !wording.lacks_a_subject() || heads_the_rest(pair[1]) {
            starts.push(at);
        }
    }
    starts.push(list.len());
    Some((lead_in, starts.windows(2).map(|ends| &list[ends[0]..ends[1]]).collect()))
}

/// Whether an item such as "Never do these:" has its own items beside it, rather than nested.
fn heads_the_rest(entry: &[Node]) -> bool {
    let [item] = entry else { return false };
    let wording = item.wording();
    let is_bare_stance = wording.count() < 3 && is_a_caption(&item.text) && wording.condemns()
        || wording.count() == 1 && wording.takes_a_stance();
    let announces =
        wording.has("the following|below|these") && wording.forbids() && wording.count() < 12;
    ends_with_a_colon(&item.text) || !item.text.contains('\n') && (is_bare_stance || announces)
}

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
    let describes = !lists_rules
        && (setting.is_labelled || !lead_in.is_empty() || !setting.lead_ins.is_empty());
    let stands_alone = |item: &&Node| {
        let named = after_its_name(&item.words);
        let wording = Words::of(named.unwrap_or(&item.words));
        if item.wording().is_a_rule() || wording.is_a_rule() {
            return true;
        }
        let is_a_statement = wording.has_a_finite_verb()
            || wording.count() >= AMPLE_WORDS
            || named.is_none()
                && (ends_a_sentence(&item.words) || lists_rules && wording.count() > 3);
        is_a_statement && !describes && !wording.lacks_a_subject()
    };
    2 * items().filter(stands_alone).count() >= entries.len()
}

/// The description in an entry of a catalogue, such as "`src/`: the server".
fn after_its_name(item: &str) -> Option<&str> {
    let splits = [": ", " - ", " – ", " — "].into_iter().filter_map(|mark| item.split_once(mark));
    let (name, description) = splits.min_by_key(|(name, _)| name.len())?;
    let is_in_code = name.matches('`').count() % 2 == 1;
    (!is_in_code && Words::of(name).count() < 5).then_some(description)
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
            (Shape::Exhibit, _) => ("\n\n", " ".repeat(indent)),
            _ => {
                last_number = None;
                ("\n\n", String::new())
            }
        };
        indent = marker.len();
        text += &format!("{gap}{marker}{}", node.text.replace('\n', &format!("\n{:indent$}", "")));
    }
    tidied(text.lines())
}
