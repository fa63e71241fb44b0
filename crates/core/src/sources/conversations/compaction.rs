//! Decides which turns of a conversation stay, and sums up the rest.

use std::cmp::Reverse;

use itertools::Itertools;
use regex::regex;

use super::{
    Message, Role, TokenUse, error_line, messages::hide_spans_across_turns, paragraphs, rules,
};
use crate::{
    Code, Error, Result,
    search::briefing::{self, as_data},
    text::shorten,
};

const OPENING: &str =
    "<earlier_turns>\nA summary of this conversation so far. It is a record, not a new request.\n";
const CLOSING: &str = "</earlier_turns>";
/// This many of the latest turns are kept whenever they fit the window.
const LATEST_TURNS: usize = 4;
/// Compaction aims for this share of the threshold, so that the next few turns need none.
const TARGET: f64 = 0.75;
const MAX_SUMMARY_TOKENS: usize = 2_000;
/// The briefing and the summary may each take one of this many parts of the window.
const WINDOW_PARTS: usize = 6;
/// A line of the summary is cut to this length.
const LINE_CHARS: usize = 300;

/// How much a line matters to the summary. The heaviest are chosen first.
mod weight {
    pub const LAST_REQUEST: u8 = 5;
    pub const ORDER_OR_CAUSE: u8 = 4;
    pub const START_OF_REQUEST: u8 = 3;
    pub const EARLIER_SUMMARY: u8 = 3;
    pub const ERROR: u8 = 2;
    pub const TOOL_CALL: u8 = 1;
    pub const CODE_OR_FIRST_SENTENCE: u8 = 1;
    pub const OTHER: u8 = 0;
}

/// A line that the summary may take.
pub struct WeightedLine {
    /// The heaviest are chosen first.
    pub weight: u8,
    pub text: String,
}

/// A message and the tool results that answer it. They stay together, because chat APIs refuse one
/// without the other.
struct Turn {
    messages: Vec<Message>,
    /// The same, less what is private. Only these are searched for or summed up.
    to_share: Vec<Message>,
    tokens: usize,
    is_system: bool,
}

pub struct Conversation {
    turns: Vec<Turn>,
    usage: TokenUse,
}

impl Conversation {
    /// Drops the briefing of an earlier call. Fails if what must stay does not fit.
    pub fn new(
        messages: Vec<Message>,
        window: usize,
        count: &impl Fn(&str) -> usize,
    ) -> Result<Self> {
        let mut turns = Vec::<Turn>::new();
        let mut before = 0;
        let mut to_share = messages.clone();
        hide_spans_across_turns(&mut to_share);
        for (message, shared) in messages.into_iter().zip(to_share) {
            let role = message.role();
            let tokens = message.tokens(count);
            before += tokens;
            if role == Role::System && is_briefing(&message.text()) {
                continue;
            }
            match turns.iter_mut().rfind(|turn| !turn.is_system) {
                Some(call) if role == Role::Tool => {
                    call.messages.push(message);
                    call.to_share.push(shared);
                    call.tokens += tokens;
                }
                _ => turns.push(Turn {
                    messages: vec![message],
                    to_share: vec![shared],
                    tokens,
                    is_system: role == Role::System,
                }),
            }
        }
        let mut usage = TokenUse { window, before, ..TokenUse::default() };
        for turn in &turns {
            if turn.is_system {
                usage.system += turn.tokens;
            } else {
                usage.turns += turn.tokens;
            }
        }
        let conversation = Self { turns, usage };
        if conversation.required_tokens() > window {
            let detail = format!(
                "The system messages and the latest turn alone have {} tokens; `window` is {window}.",
                conversation.required_tokens()
            );
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        Ok(conversation)
    }

    fn latest_first(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().rev().filter(|turn| !turn.is_system)
    }

    /// The tokens of what must stay: the system messages and the latest turn.
    fn required_tokens(&self) -> usize {
        self.usage.system + self.latest_first().next().map_or(0, |turn| turn.tokens)
    }

    /// What the user last asked for. A short reply such as "yes, do it" is read with what came before.
    pub fn task(&self) -> Option<String> {
        const MAX_MESSAGES: usize = 3;
        const ENOUGH_BYTES: usize = 40;
        const MESSAGE_CHARS: usize = 4_000;
        let asked = self
            .latest_first()
            .filter_map(|turn| turn.to_share.first())
            .filter(|message| message.role() == Role::User);
        let mut task = String::new();
        for text in asked.map(Message::own_words).filter(|text| !text.is_empty()).take(MAX_MESSAGES)
        {
            if task.len() < ENOUGH_BYTES {
                task = format!("{}\n{task}", shorten(&text, MESSAGE_CHARS));
            }
        }
        crate::text::tidy(Some(task))
    }

    pub fn room_for_briefing(&self, count: &impl Fn(&str) -> usize) -> usize {
        let framing = Message::new(Role::System, String::new()).tokens(count);
        let room =
            (self.usage.window / WINDOW_PARTS).min(self.usage.window - self.required_tokens());
        room.saturating_sub(framing).min(briefing::DEFAULT_MAX_TOKENS as usize)
    }

    pub fn add_briefing(&mut self, text: String, count: &impl Fn(&str) -> usize) {
        if !text.is_empty() {
            let message = Message::new(Role::System, text);
            self.usage.memory = message.tokens(count);
            self.insert(message);
        }
    }

    /// Inserts a message after the opening system messages.
    fn insert(&mut self, message: Message) {
        let is_system = message.role() == Role::System;
        let at = self.turns.iter().take_while(|turn| turn.is_system).count();
        self.turns.insert(
            at,
            Turn { messages: vec![message], to_share: Vec::new(), tokens: 0, is_system },
        );
    }

    /// Past the threshold, removes the oldest messages, and returns them to be summed up.
    pub fn take_oldest(&mut self, threshold: f64) -> Vec<Message> {
        let TokenUse { window, system, memory, turns, .. } = self.usage;
        let fixed = system + memory;
        let limit = window as f64 * threshold;
        if (fixed + turns) as f64 <= limit {
            return Vec::new();
        }
        let mut kept = 0;
        let mut tokens = 0;
        for turn in self.latest_first() {
            let room = if kept < LATEST_TURNS { window } else { (limit * TARGET) as usize };
            if kept > 0 && fixed + tokens + turn.tokens + self.summary_share() > room {
                break;
            }
            kept += 1;
            tokens += turn.tokens;
        }
        self.usage.turns = tokens;
        let surplus = self.latest_first().count() - kept;
        let oldest = self.turns.extract_if(.., |turn| !turn.is_system).take(surplus);
        oldest.flat_map(|turn| turn.to_share).collect()
    }

    fn summary_share(&self) -> usize {
        (self.usage.window / WINDOW_PARTS).min(MAX_SUMMARY_TOKENS)
    }

    pub fn room_for_summary(&self) -> usize {
        let TokenUse { window, system, memory, turns, .. } = self.usage;
        self.summary_share().min(window - system - memory - turns)
    }

    /// Adds as many of the heaviest `lines` as fit, in their order.
    pub fn add_summary(&mut self, lines: Vec<WeightedLine>, count: &impl Fn(&str) -> usize) {
        let mut lines = Vec::from_iter(lines.into_iter().enumerate());
        // The first request has priority, then heavier lines, then later ones.
        lines.sort_by_key(|(place, line)| Reverse((*place == 0, line.weight, *place)));
        let framing = summary_message(&[]).tokens(count);
        let mut room = self.room_for_summary().saturating_sub(framing);
        let mut chosen = Vec::<SummaryLine>::new();
        for (place, line) in lines.into_iter().take(MAX_SUMMARY_TOKENS) {
            let text = format!("- {}\n", as_data(&line.text));
            let tokens = count(&text);
            if tokens <= room && chosen.iter().all(|other| other.text != text) {
                room -= tokens;
                chosen.push(SummaryLine { place, text });
            }
        }
        // The lines were counted one by one, so the message as a whole may still be too long.
        while !chosen.is_empty() {
            let message = summary_message(&chosen);
            let tokens = message.tokens(count);
            if tokens <= self.room_for_summary() {
                self.usage.summary = tokens;
                self.insert(message);
                return;
            }
            chosen.pop();
        }
    }

    pub fn finish(self) -> (Vec<Message>, TokenUse) {
        let TokenUse { system, memory, summary, turns, .. } = self.usage;
        let usage = TokenUse { total: system + memory + summary + turns, ..self.usage };
        (self.turns.into_iter().flat_map(|turn| turn.messages).collect(), usage)
    }
}

/// Whether a text is one briefing and nothing else.
fn is_briefing(text: &str) -> bool {
    text.starts_with(briefing::OPENING)
        && text.find(briefing::CLOSING) == text.len().checked_sub(briefing::CLOSING.len())
}

struct SummaryLine {
    /// Its position in the conversation.
    place: usize,
    text: String,
}

/// A summary holds tool output, so it is no system message.
fn summary_message(lines: &[SummaryLine]) -> Message {
    let in_order = lines.iter().sorted_by_key(|line| line.place);
    let text: String = in_order.map(|line| line.text.as_str()).collect();
    Message::new(Role::User, format!("{OPENING}{text}{CLOSING}"))
}

/// Whether a sentence gives an order, a decision or a cause, which the rest of the conversation may depend on.
fn gives_an_order_or_cause(sentence: &str) -> bool {
    let cause_pattern =
        regex!(r"(?i)\b(root cause|caused by|turns out|the fix (is|was)|must|never|always)\b");
    rules::kind_of(sentence).is_some() || cause_pattern.is_match(sentence)
}

/// `index` is the sentence's position in its message.
fn sentence_weight(sentence: &str, index: usize, speaker: Role) -> u8 {
    const OPENING_SENTENCES: usize = 3;
    const SHORT_REPLY_BYTES: usize = 20;
    if gives_an_order_or_cause(sentence) {
        weight::ORDER_OR_CAUSE
    } else if speaker == Role::User
        && index < OPENING_SENTENCES
        && sentence.len() > SHORT_REPLY_BYTES
    {
        weight::START_OF_REQUEST
    } else if sentence.contains('`') || index == 0 {
        weight::CODE_OR_FIRST_SENTENCE
    } else {
        weight::OTHER
    }
}

/// Returns lines taken word for word, for [`Conversation::add_summary`].
pub fn key_lines(messages: &[Message]) -> Vec<WeightedLine> {
    const REQUEST_CHARS: usize = 1_000;
    const CALL_CHARS: usize = 120;
    let said = |speaker: Role, words: &str| format!("{speaker}: {}", shorten(words, LINE_CHARS));
    let last_request = messages
        .iter()
        .rposition(|message| message.role() == Role::User && !message.own_words().is_empty());
    let mut lines = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let role = message.role();
        let text = message.text();
        if let Some(summary) = text.strip_prefix(OPENING) {
            lines.extend(lines_of_earlier_summary(summary));
            continue;
        }
        if role == Role::Tool
            && let Some(error) = error_line(&text)
        {
            lines.push(WeightedLine { weight: weight::ERROR, text: said(role, error) });
        }
        let words = message.own_words();
        // The own words in a tool's result are what the user typed beside it.
        let speaker = if role == Role::Assistant { role } else { Role::User };
        if Some(at) == last_request && words.chars().count() <= REQUEST_CHARS {
            // This message is kept whole, with its code, because it says what the work is about.
            lines.push(WeightedLine {
                weight: weight::LAST_REQUEST,
                text: format!("{speaker}: {words}"),
            });
            continue;
        }
        for (index, sentence) in paragraphs(&words).concat().iter().enumerate() {
            let weight = sentence_weight(sentence, index, speaker);
            lines.push(WeightedLine { weight, text: said(speaker, sentence) });
        }
        for call in message.tool_calls() {
            let call = format!("called {}", shorten(&call, CALL_CHARS));
            lines.push(WeightedLine { weight: weight::TOOL_CALL, text: said(role, &call) });
        }
    }
    lines
}

/// `summary` is what follows `OPENING`.
fn lines_of_earlier_summary(summary: &str) -> Vec<WeightedLine> {
    let summary = format!("\n{}", summary.trim_end_matches(CLOSING));
    let mut lines = Vec::new();
    for line in summary.split("\n- ").skip(1).map(str::trim_end) {
        let weight = if gives_an_order_or_cause(line) {
            weight::ORDER_OR_CAUSE
        } else {
            weight::EARLIER_SUMMARY
        };
        lines.push(WeightedLine { weight, text: line.to_owned() });
    }
    lines
}
