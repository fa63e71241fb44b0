//! Takes from a conversation, with no language model, only what it is nearly sure is worth keeping: a
//! user's standing orders and stated decisions, and a recap that the user accepted.

use std::sync::LazyLock;

use regex::Regex;

use super::{DropReason, Dropped, Lesson, Message, Role, paragraphs, technical::is_technical};
use crate::{
    limits,
    memories::Kind,
    text::{pattern, terms::Terms},
};

fn any_of(alternatives: &[&str]) -> Regex {
    pattern(&format!("(?i){}", alternatives.join("|")))
}

static PASSING_STATE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\b(for now|right now|just now|at the moment|this time|this once|for this (task|pr|change|one|ticket|session|branch)|in this (pr|session|run)|so far|for today|yet)\b",
        r"\b(my|your) (laptop|machine|branch|guess|hunch|local)\b",
        r"\b(theory|hypothesis|maybe|perhaps|probably|might|may be|could be|i think|i thought|i suspect|i guess|i bet|i wonder|not sure|likely|seems?|looks like)\b",
    ])
});

/// What the speaker is doing, has done, or asks for.
static NARRATION: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\?\W*$|:$|^(why|what|how|when|where|is|are|does|did|can|could|should|would|will) (we|you|i|it|the|there|do|does|is|are)\b",
        r"\b(let me|let's|lets|i'll|i will|i'm going|i've|i have|i need|want me|would you|can you|could you|can we|could we)\b",
        r"^\W*(added|updated|removed|renamed|changed|fixed|moved|created|wrote|ran|done|implemented|committed|pushed)\b",
        r"^\W*(please |now |then )?(init|initiali[sz]e|create|implement|fix|start|go ahead|proceed|continue)\b",
    ])
});

/// The cues of a standing order or a decision. The first kind that matches is taken.
static STANDING: LazyLock<[(Kind, Regex); 4]> = LazyLock::new(|| {
    let reason = r".*(\bbecause\b|\bsince\b|\botherwise\b|[,;:—–-] (as |or )?(it|it's|its|they|they're|that|we|i|the|this)\b)";
    [
        (
            Kind::Preference,
            any_of(&[
                r"^i (always |really |strongly )?(prefer|always want|never want)\b",
                r"^my preference is\b",
            ]),
        ),
        (
            Kind::Decision,
            any_of(&[
                r"\b(we|the team)('ve| have| has)? (decided|agreed|settled on|standardi[sz]ed on|ruled out)\b",
                r"^we('ve| have)? (chose|chosen|picked|went with|dropped|deprecated|moved off|switched to)\b",
                r"^we('re| are) (going with|staying (on|with)|sticking (to|with))\b|^(the |our |final )?decision( is|:)",
                r"\b(is|are|was) (on purpose|deliberate|intentional|by design)\b",
            ]),
        ),
        (
            Kind::Convention,
            any_of(&[
                // The verb must be an order, so it ends in no `d` or `s`, as "never used" and "always fails" do.
                r"^(please |you (should|must) )?(always|never) (\w*[^ds\W]|\w*ss|add|build|send|read|load) ",
                r"\bwe (always|never|(should|must) (always|never))\b|^we (only|don't|do not) (use|allow|support|store|commit|deploy|run|put)\b",
                r"\b(must|should) (always|never)\b|\b(don't|do not) ever\b",
                r"\b(from now on|going forward)\b|\b(house|team|our) (rule|convention|policy)( is|:)|\bthe (rule|convention) is\b",
                r"^in this (repo|repository|codebase|project),? (we|all|every|always|never)\b",
                r"^(keep in mind|remember)( that|[,:]) .*\b(need to|have to|must|always|never|only)\b",
                &format!(
                    r"^(please )?(don't|dont|do not) (use|run|commit|push|call|mock|store|log|import|hard-?code|put|edit)\b{reason}"
                ),
            ]),
        ),
        (Kind::Fact, any_of(&[r"^(please )?remember( that|:) "])),
    ]
});

/// What opens a remark and adds nothing to it.
static FILLER: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^((ok(ay)?|yes|yeah|yep|no|nope|oh|ah|hm+|right|great|good|thanks|btw|by the way|fyi|for the record|heads[ -]up|note|one more thing|also|actually)\s*[,:;.!—–-]+\s*|(also|and|but|so|btw|fyi|ok)\s+)+",
    ])
});

/// Matches a sentence that makes sense only with the one before it.
static REFERS_BACK: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^(it|it's|its|they|they're|their|this|that|that's|these|those|otherwise|instead|because)\b",
        r"^(\S+ ){1,4}(that|this|it|them)\W*$",
    ])
});

/// How an assistant starts to sum up what was decided.
static RECAP: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^\W*(so,? |ok(ay)?,? )?(settled|agreed|decided|to (recap|summari[sz]e|confirm)|recap(ping)?|confirming|for the record|locked in)\b[^.]{0,60}[:—–,]",
        r"^[^.:?]{0,30}\b(final|full|agreed|amended|revised|new|complete) (rule|policy|decision|contract|convention)s?\b[^.:]{0,80}:",
        r"^\W*(so,? )?(the )?(rule|policy|decision|convention)s?( is| are)?:",
        r"^\W*((full )?recap of\b|final\b[^.:]{0,30}:|amending the (rule|policy))",
        r"^\W*(understood|got it)\s*[:—–-]",
    ])
});

static ACCEPTS: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^\W*(yes|yep|yeah|exactly|precisely|agreed|confirmed|perfect|that('s| is) (it|right|correct|the|exactly))\b",
        // These accept only when they stand alone, unlike in "Right now it fails" and "Correct the timeout".
        r"^\W*(right|correct) *([^\w ]|$)",
    ])
});
static RAISES_OBJECTION: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\b(but|except|however|although|one (correction|change|thing))\b",
        r"^\W*that('s| is) (the|exactly)( the)? (wrong|opposite|backwards)\b",
    ])
});
static TAKES_BACK: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\b(scratch that|(forget|ignore|disregard) (that|what i)|never ?mind|take (that|it) back|changed my mind|i was wrong|on second thought)\b|^\W*actually,? (no|wait)\b",
    ])
});

/// A user's message with a heading, or longer than this, is a pasted prompt or report, and not their own word.
const MAX_TYPED_BYTES: usize = 3_000;
/// Two lessons are on one subject if the earlier has this share of its terms in the later.
const ONE_SUBJECT: f32 = 0.5;
/// They must also share this many terms.
const MIN_SHARED_TERMS: usize = 3;
const MIN_ORDER_WORDS: usize = 4;
const MIN_RECAP_WORDS: usize = 12;
/// A new lesson is compared with this many of the latest, which bounds the work in a long conversation.
const COMPARED_LESSONS: usize = 200;
/// The share of a closing recap's terms that the user must have used.
const IN_USERS_WORDS: f32 = 0.5;
/// A closing recap is compared with this many of the user's latest messages.
const COMPARED_MESSAGES: usize = 10;

/// Whether a text is true only for this task or this moment, or is a guess.
pub fn is_passing_state(text: &str) -> bool {
    PASSING_STATE.is_match(text)
}

/// Returns the kind of a sentence that gives a standing order or states a decision.
pub fn kind_of(sentence: &str) -> Option<Kind> {
    let sentence = FILLER.replace(sentence, "");
    STANDING.iter().find(|(_, cue)| cue.is_match(&sentence)).map(|(kind, _)| *kind)
}

fn is_lasting(sentence: &str) -> bool {
    !is_passing_state(sentence)
        && !NARRATION.is_match(&FILLER.replace(sentence, ""))
        && !TAKES_BACK.is_match(sentence)
}

/// Returns a paragraph's order or decision, with the sentences that go on to explain it.
fn standing_order(sentences: &[String]) -> Option<(String, Kind)> {
    let (cue, kind) = sentences.iter().enumerate().find_map(|(at, sentence)| {
        let kind = kind_of(sentence)?;
        is_lasting(sentence).then_some((at, kind))
    })?;
    let refers_back = |sentence: &str| REFERS_BACK.is_match(&FILLER.replace(sentence, ""));
    let mut start = cue;
    if refers_back(&sentences[cue]) {
        // The order makes no sense without the sentence before it, so that one must last too.
        if cue == 0 || !is_lasting(&sentences[cue - 1]) {
            return None;
        }
        start = cue - 1;
    }
    let end = cue + sentences[cue..].iter().take_while(|sentence| is_lasting(sentence)).count();
    let text = FILLER.replace(&sentences[start..end].join(" "), "").into_owned();
    let is_taken_back = sentences[end..].iter().any(|sentence| TAKES_BACK.is_match(sentence));
    if is_taken_back || !is_technical(&text) || text.split(' ').count() < MIN_ORDER_WORDS {
        return None;
    }
    Some((text, kind))
}

/// Returns an assistant's message from where it sums up what was decided, less a closing question or offer.
fn recap(message: &str) -> Option<String> {
    let blocks = Vec::from_iter(message.split("\n\n").skip_while(|block| !RECAP.is_match(block)));
    let mut text = blocks.join("\n\n");
    let sentences = paragraphs(&text).concat();
    for sentence in sentences.iter().rev().take_while(|sentence| !is_lasting(sentence)) {
        text.truncate(text.rfind(sentence.as_str()).unwrap_or(text.len()));
    }
    let sentences = paragraphs(&text).concat();
    // A colon that leads into a list is no narration here, as one that ends the message is.
    let is_settled = !sentences.is_empty()
        && sentences.iter().all(|sentence| is_lasting(sentence.trim_end_matches(':')));
    if !is_settled || text.len() > limits::NOTE_CHARS || text.split(' ').count() < MIN_RECAP_WORDS {
        return None;
    }
    Some(text.trim().into())
}

/// A closing recap gets no answer. The user has let it stand if it mostly gives their own words back.
fn is_in_users_words(recap: &str, messages: &[Message]) -> bool {
    let latest = messages
        .iter()
        .rev()
        .filter(|message| message.role() == Role::User)
        .take(COMPARED_MESSAGES);
    let theirs = Terms::of(&Vec::from_iter(latest.map(Message::own_words)).join("\n")).0;
    let terms = Terms::of(recap).0;
    let shared = terms.keys().filter(|term| theirs.contains_key(*term)).count();
    shared as f32 >= IN_USERS_WORDS * terms.len() as f32
}

fn opens_by_taking_back(sentences: &[String]) -> bool {
    sentences.first().is_some_and(|sentence| TAKES_BACK.is_match(sentence))
}

fn is_pasted(words: &str) -> bool {
    words.len() > MAX_TYPED_BYTES
        || words.lines().any(|line| line.starts_with("# ") || line.starts_with("## "))
}

/// What the assistant said last. Whether it holds a lesson depends on the user's reply.
struct Answer {
    text: String,
    number: usize,
}

/// What has been kept and dropped so far. A `number` is that of a message, counted from 1.
struct Findings<'a> {
    lessons: Vec<Lesson>,
    dropped: &'a mut Vec<Dropped>,
}

impl Findings<'_> {
    fn leave_out(&mut self, text: &str, why: DropReason, number: usize) {
        self.dropped.push(Dropped::new(text, why, number));
    }

    /// Adds a lesson in the place of earlier ones on its subject, which it sums up or corrects.
    fn add(&mut self, lesson: Lesson) {
        let terms = Terms::of(&lesson.content).0;
        let is_on_subject = |earlier: &mut Lesson| {
            let theirs = Terms::of(&earlier.content).0;
            let shared = theirs.keys().filter(|term| terms.contains_key(*term)).count();
            shared >= MIN_SHARED_TERMS && shared as f32 > ONE_SUBJECT * theirs.len() as f32
        };
        let first_compared = self.lessons.len().saturating_sub(COMPARED_LESSONS);
        for old in self.lessons.extract_if(first_compared.., is_on_subject) {
            self.dropped.push(Dropped::new(&old.content, DropReason::Duplicate, old.message));
        }
        self.lessons.push(lesson);
    }

    fn take_back_since(&mut self, number: usize) {
        for old in self.lessons.extract_if(.., |lesson| lesson.message >= number) {
            self.dropped.push(Dropped::new(&old.content, DropReason::PassingState, old.message));
        }
    }

    /// Keeps the recap in an answer, if it has one that the user accepted.
    fn read_answer(&mut self, answer: Answer, is_accepted: impl Fn(&str) -> bool) {
        match recap(&answer.text) {
            Some(recap) if is_accepted(&recap) => {
                self.add(Lesson::new(recap, Kind::Decision, answer.number));
            }
            _ => self.leave_out(&answer.text, DropReason::Chatter, answer.number),
        }
    }

    fn read_users_paragraph(&mut self, sentences: &[String], number: usize) {
        if let Some((order, kind)) = standing_order(sentences) {
            self.add(Lesson::new(order, kind, number));
        } else {
            let text = sentences.join(" ");
            let why = if is_passing_state(&text) {
                DropReason::PassingState
            } else {
                DropReason::Chatter
            };
            self.leave_out(&text, why, number);
        }
    }
}

/// Returns the lessons of a conversation, and adds the rest to `dropped`. A tool's output is never
/// read, because it could say anything.
pub fn lessons(messages: &[Message], dropped: &mut Vec<Dropped>) -> Vec<Lesson> {
    let mut findings = Findings { lessons: Vec::new(), dropped };
    let mut last_answer: Option<Answer> = None;
    let mut last_users_number = 0;
    for (message, number) in messages.iter().zip(1..) {
        if message.role() == Role::System {
            continue;
        }
        // Of a tool's message, these are only what the user typed beside the output.
        let words = message.own_words().replace('’', "'");
        if words.is_empty() {
            continue;
        }
        if message.role() == Role::Assistant {
            if let Some(earlier) = last_answer {
                findings.leave_out(&earlier.text, DropReason::Chatter, earlier.number);
            }
            last_answer = Some(Answer { text: words, number });
            continue;
        }

        let paragraphs = paragraphs(&words);
        if paragraphs.first().is_some_and(|sentences| opens_by_taking_back(sentences)) {
            findings.take_back_since(last_users_number);
        }
        if let Some(answer) = last_answer.take() {
            findings.read_answer(answer, |_| {
                ACCEPTS.is_match(&words) && !RAISES_OBJECTION.is_match(&words)
            });
        }
        last_users_number = number;

        if is_pasted(&words) {
            findings.leave_out(&words, DropReason::Chatter, number);
            continue;
        }
        for sentences in &paragraphs {
            if opens_by_taking_back(sentences) {
                findings.take_back_since(number);
            }
            findings.read_users_paragraph(sentences, number);
        }
    }
    if let Some(answer) = last_answer {
        findings.read_answer(answer, |recap| is_in_users_words(recap, messages));
    }
    findings.lessons
}
