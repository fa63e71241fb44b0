//! Decides which turns of a conversation stay, and sums up the rest.

use std::cmp::Reverse;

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
            let is_briefing = |text: String| {
                text.starts_with(briefing::OPENING)
                    && text.find(briefing::CLOSING)
                        == text.len().checked_sub(briefing::CLOSING.len())
            };
            match turns.iter_mut().rfind(|turn| !turn.is_system) {
                _ if role == Role::System && is_briefing(message.text()) => {}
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
        let sum = |is_system| {
            turns.iter().filter(|it| it.is_system == is_system).map(|it| it.tokens).sum()
        };
        let usage = TokenUse {
            window,
            before,
            system: sum(true),
            turns: sum(false),
            ..TokenUse::default()
        };
        let conversation = Self { turns, usage };
        if conversation.least() > window {
            let detail = format!(
                "The system messages and the latest turn alone have {} tokens; `window` is {window}.",
                conversation.least()
            );
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        Ok(conversation)
    }

    fn latest_first(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().rev().filter(|turn| !turn.is_system)
    }

    fn least(&self) -> usize {
        self.usage.system + self.latest_first().next().map_or(0, |turn| turn.tokens)
    }

    /// What the user last asked for. A short reply such as "yes, do it" is read with what came before.
    pub fn task(&self) -> Option<String> {
        let asked = self
            .latest_first()
            .filter_map(|turn| turn.to_share.first())
            .filter(|it| it.role() == Role::User);
        let mut task = String::new();
        for text in asked.map(Message::own_words).filter(|text| !text.is_empty()).take(3) {
            if task.len() < 40 {
                task = format!("{}\n{task}", shorten(&text, 4_000));
            }
        }
        crate::text::tidy(Some(task))
    }

    pub fn room_for_briefing(&self, count: &impl Fn(&str) -> usize) -> usize {
        let framing = Message::new(Role::System, String::new()).tokens(count);
        let room = (self.usage.window / 6).min(self.usage.window - self.least());
        room.saturating_sub(framing).min(briefing::DEFAULT_MAX_TOKENS as usize)
    }

    pub fn add_briefing(&mut self, text: String, count: &impl Fn(&str) -> usize) {
        if !text.is_empty() {
            let message = Message::new(Role::System, text);
            self.usage.memory = message.tokens(count);
            self.insert(message, true);
        }
    }

    /// Inserts a message after the opening system messages.
    fn insert(&mut self, message: Message, is_system: bool) {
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
        let mut surplus = self.latest_first().count() - kept;
        let is_old = |turn: &mut Turn| {
            if turn.is_system || surplus == 0 {
                return false;
            }
            surplus -= 1;
            true
        };
        self.turns.extract_if(.., is_old).flat_map(|turn| turn.to_share).collect()
    }

    fn summary_share(&self) -> usize {
        (self.usage.window / 6).min(MAX_SUMMARY_TOKENS)
    }

    pub fn room_for_summary(&self) -> usize {
        let TokenUse { window, system, memory, turns, .. } = self.usage;
        self.summary_share().min(window - system - memory - turns)
    }

    /// Adds as many of the weightiest `lines` as fit, in their order. Tool output is in there, so it is no system message.
    pub fn add_summary(&mut self, lines: Vec<(u8, String)>, count: &impl Fn(&str) -> usize) {
        let message = |lines: &[(usize, String)]| {
            let mut lines = lines.to_vec();
            lines.sort();
            Message::new(
                Role::User,
                format!(
                    "{OPENING}{}{CLOSING}",
                    String::from_iter(lines.into_iter().map(|it| it.1))
                ),
            )
        };
        let mut lines = Vec::from_iter(lines.into_iter().enumerate());
        // The first request has priority, then heavier lines, then later ones.
        lines.sort_by_key(|(place, (weight, _))| Reverse((*place == 0, *weight, *place)));
        let mut room = self.room_for_summary().saturating_sub(message(&[]).tokens(count));
        let mut chosen = Vec::<(usize, String)>::new();
        for (place, (_, line)) in lines.into_iter().take(MAX_SUMMARY_TOKENS) {
            let line = format!("- {}\n", as_data(&line));
            if let Some(left) =
                room.checked_sub(count(&line)).filter(|_| chosen.iter().all(|it| it.1 != line))
            {
                room = left;
                chosen.push((place, line));
            }
        }
        while !chosen.is_empty() && message(&chosen).tokens(count) > self.room_for_summary() {
            chosen.pop();
        }
        if !chosen.is_empty() {
            self.usage.summary = message(&chosen).tokens(count);
            self.insert(message(&chosen), false);
        }
    }

    pub fn finish(self) -> (Vec<Message>, TokenUse) {
        let TokenUse { system, memory, summary, turns, .. } = self.usage;
        let usage = TokenUse { total: system + memory + summary + turns, ..self.usage };
        (self.turns.into_iter().flat_map(|turn| turn.messages).collect(), usage)
    }
}

/// Whether a sentence gives an order, a decision or a cause, which the rest of the conversation may depend on.
fn is_weighty(sentence: &str) -> bool {
    let cause_pattern =
        regex!(r"(?i)\b(root cause|caused by|turns out|the fix (is|was)|must|never|always)\b");
    rules::kind_of(sentence).is_some() || cause_pattern.is_match(sentence)
}

/// Lines taken word for word, weighted: what was learned or asked for, then errors, then the rest.
pub fn key_lines(messages: &[Message]) -> Vec<(u8, String)> {
    const LINE_CHARS: usize = 300;
    const REQUEST_CHARS: usize = 1_000;
    let mut lines = Vec::new();
    let last_request =
        messages.iter().rposition(|it| it.role() == Role::User && !it.own_words().is_empty());
    for (at, message) in messages.iter().enumerate() {
        let role = message.role();
        let text = message.text();
        let said =
            |weight, words: &str| (weight, format!("{role}: {}", shorten(words, LINE_CHARS)));
        if let Some(summary) = text.strip_prefix(OPENING) {
            let summary = format!("\n{}", summary.trim_end_matches(CLOSING));
            let earlier = summary.split("\n- ").skip(1).map(str::trim_end);
            lines.extend(
                earlier.map(|line| (if is_weighty(line) { 4 } else { 3 }, line.to_owned())),
            );
        } else {
            lines
                .extend(error_line(&text).filter(|_| role == Role::Tool).map(|line| said(2, line)));
            let words = message.own_words();
            let speaker = if role == Role::Assistant { role } else { Role::User };
            if Some(at) == last_request && words.chars().count() <= REQUEST_CHARS {
                // This message is kept whole, with its code, because it says what the work is
                // about.
                lines.push((5, format!("{speaker}: {words}")));
                continue;
            }
            for (index, sentence) in paragraphs(&words).concat().iter().enumerate() {
                let weight = if is_weighty(sentence) {
                    4
                } else if speaker == Role::User && index < 3 && sentence.len() > 20 {
                    3
                } else {
                    u8::from(sentence.contains('`') || index == 0)
                };
                lines.push((weight, format!("{speaker}: {}", shorten(sentence, LINE_CHARS))));
            }
            lines.extend(
                message
                    .tool_calls()
                    .iter()
                    .map(|call| said(1, &format!("called {}", shorten(call, 120)))),
            );
        }
    }
    lines
}
