//! Finds lasting knowledge in a conversation by the way it is put, with no language model.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    DropReason, Dropped, Lesson, Message, Role, error_line, paragraphs, technical::is_technical,
};
use crate::{
    memories::Kind,
    text::{secrets, shorten},
};

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&format!("(?i){}", alternatives.join("|"))).expect("the pattern is valid")
}

/// True only for this task or this moment.
static PASSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\b(for now|right now|just now|at the moment|this time|this once|for this (task|pr|change|one|ticket|session|branch)|in this (pr|session|run)|so far|for today)\b",
        r"\b(my|your) (laptop|machine|branch|guess|hunch|local)\b",
        r"\b(tests?|checks?|build|suite|ci) (now |still |all )*(pass(es|ed)?|(is|are) (green|passing|running))\W*$",
        r"\b(theory|hypothesis|red herring|maybe|perhaps|probably|might be|may be|could be|i think|i suspect|i guess|i bet|not sure|likely|seems? (to|like)|looks like)\b",
    ])
});

/// What the speaker is doing, has done, or asks for.
static NARRATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\?\W*$|:$",
        r"\b(never mind|let me|i'll|i will|i'm going|i am going|i've|i have|i'd|i can|i need|i was|i'm|i don't see|i won't|want me|would you|if you('d)? (like|want)|can you|could you|you can|you could|you may|you might)\b",
        r"\bi (\w+ly )?(\w+ed|ran|left|made|put|kept|found|set|wrote|took|did|didn't|see)\b",
        r"^\W*(added|updated|removed|renamed|changed|fixed|moved|replaced|created|wrote|ran|switched|bumped|done|checking|looking|running|reading|searching|trying|adding|updating|here's|here is|here are)\b",
        r"\b(in general|generally|as a (general )?rule of thumb|good (practice|idea|habit)|best practice|it's worth|consider)\b",
        r"\b(now (\w+s|has|is|are)|(is|are) now)\b",
    ])
});

static CUES: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| {
    vec![
        (
            Kind::Preference,
            pattern(&[
                r"\bi (always |never |really |strongly )?(prefer|like my|hate|dislike|always want|never want)\b",
                r"\bmy preference\b",
            ]),
        ),
        (
            Kind::Decision,
            pattern(&[
                r"\b(we|team|they)('ve| have)? (decided|chose|agreed|picked|settled on|went with|standardi[sz]ed|dropped|ruled out|rejected|moved (off|away)|stopped|stay(ed)? on)\b",
                r"\bwe('re| are) (going with|staying|sticking|keeping)\b|\b(the )?decision( is| was|:)|\b(on purpose|deliberate(ly)?|intentional(ly)?|by design)\b",
            ]),
        ),
        (
            Kind::Gotcha,
            pattern(&[
                r"\b(root cause|(real|actual|underlying) (cause|problem|issue)|the cause (is|was)|caused by|the culprit|turns out|the (fix|workaround|trick|catch) (is|was))\b",
                r"\b(gotcha|heads[ -]up|watch out|beware|be careful|silently|bit us|bitten|burned us|known (issue|bug))\b",
                r"\b(fails?|breaks?|hangs?|crash(es)?|times out|deadlocks?|rejects?|drops?|ignores?|truncates?) .*\b(because|unless|whenever|without|if|when)\b",
                r"\b(otherwise|or else|only works)\b|\bor (the|it|you|they|every) \w+( \w+){0,3} (fails?|breaks?|hangs?|times? out|crash(es)?|drops?|rejects?)\b",
            ]),
        ),
        (
            Kind::Convention,
            pattern(&[
                r"\b(always|never|must|ha(s|ve) to|from now on|going forward|in (the )?future|convention|policy|(house|team|our|the) rule|not allowed|forbidden|banned)\b",
                r"\bwe (also )?(only |don't |do not |always |never )(\w+)\b|\bwe (use|keep|store|name|deploy|write|run|pin|require|prefix|put|treat)\b",
                r"\b(in this (repo|codebase|project|org)|around here)\b",
            ]),
        ),
        (
            Kind::Playbook,
            pattern(&[
                r"^\W*to \w+ .*, (run|use|set|start)\b",
                r"\b(the (only |right |supported )?way to|you (run|need|start))\b",
            ]),
        ),
        (
            Kind::Fact,
            pattern(&[
                r"\b(owns|owned by|maintained by|belongs to|depends on|source of truth|is generated|are generated|lives? in|fyi|for the record|remember that|note that|keep in mind|for reference)\b",
                // How things are, with the reason or the consequence.
                r"^(\S+ ){3,}(because|since|so|which|even if|unless|instead of|rather than) (\S+ ){3}",
                r", as (\S+ ){3}",
                r"\b(whenever|nobody|every (night|day|week|hour|\w+day)|once a (night|day|week)|for any|only (go|goes|runs?|accepts?|supports?)|(is|are) (rate[ -]limited|capped|immutable|deprecated|frozen))\b",
            ]),
        ),
    ]
});

/// What opens a remark and adds nothing to it.
static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^((ok(ay)?|yes|yeah|yep|no|nope|oh|ah|ugh|right|great|good|nice|cool|thanks|got it|understood|noted|found it|btw|by the way|fyi|for the record|heads[ -]up|note|one more thing|also|actually|remember)\s*[,:;.!—–-]+\s*|(also|and|but|so|btw|fyi|oh|ok|note that|remember that|keep in mind that|(it )?turns out( that)?)\s+)+")
        .expect("the pattern is valid")
});

/// Matches a sentence that makes sense only with the one before it.
static LEANS_BACK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"^(so|it|it's|its|they|they're|their|this|that|that's|these|those|otherwise|instead|without (it|that)|because|the (fix|workaround|reason)|fix:|\w+ing .* (fixes|stops|keeps|avoids|solves|prevents))\b",
    ])
});

const MIN_WORDS: usize = 6;

pub fn is_passing(text: &str) -> bool {
    PASSING.is_match(text)
}

pub fn kind_of(sentence: &str) -> Option<Kind> {
    CUES.iter().find(|(_, cue)| cue.is_match(sentence)).map(|(kind, _)| *kind)
}

fn judge(sentence: &str) -> Result<Kind, DropReason> {
    let sentence = &sentence.replace('’', "'");
    if !secrets::find(sentence).is_empty() {
        return Err(DropReason::Secret);
    }
    if LEAD_IN.replace(sentence, "").split_whitespace().count() < MIN_WORDS - 2 {
        return Err(DropReason::Chatter);
    }
    if is_passing(sentence) || NARRATION.is_match(sentence) {
        return Err(DropReason::PassingState);
    }
    kind_of(sentence).ok_or(DropReason::Chatter)
}

fn tidied(sentences: &[String]) -> String {
    let text = sentences.join(" ");
    let text = LEAD_IN.replace(&text, "");
    // A name such as `pnpm` or `iOS` keeps its case, so only common openings get a capital.
    let first = text.split(' ').next().unwrap_or_default();
    if "we the i a all always never don't every our to in if any".split(' ').any(|it| it == first) {
        text[..1].to_uppercase() + &text[1..]
    } else {
        text.into_owned()
    }
}

/// Finds lessons in what people and the assistant said. A tool's output is skipped, because it
/// could say anything.
pub fn lessons(messages: &[Message], dropped: &mut Vec<Dropped>) -> Vec<Lesson> {
    let mut lessons = Vec::new();
    let mut last_error = None;
    for (message, number) in messages.iter().zip(1..) {
        match message.role() {
            Role::System => continue,
            Role::Tool => {
                last_error = error_line(&message.text_to_share())
                    .map(|line| shorten(&secrets::mask(line), 300))
                    .or(last_error)
            }
            Role::User | Role::Assistant => {}
        }
        for sentences in paragraphs(&message.own_words()) {
            let verdicts: Vec<_> = sentences.iter().map(|sentence| judge(sentence)).collect();
            let mut start = 0;
            while start < sentences.len() {
                let joins = |&at: &usize| {
                    LEANS_BACK.is_match(&sentences[at])
                        && [at - 1, at]
                            .iter()
                            .all(|&at| matches!(verdicts[at], Ok(_) | Err(DropReason::Chatter)))
                };
                let end =
                    start + 1 + (start + 1..sentences.len()).take(2).take_while(joins).count();
                let content = tidied(&sentences[start..end]);
                let kind = verdicts[start..end].iter().find_map(|it| it.ok());
                let is_rule = content.starts_with("Always ") || content.starts_with("Never ");
                let stands_alone = is_technical(&content)
                    && (is_rule || content.split_whitespace().count() >= MIN_WORDS)
                    && (!LEANS_BACK.is_match(&content)
                        || content.to_lowercase().starts_with("the "));
                match kind.filter(|_| stands_alone) {
                    Some(kind) => {
                        let error = if kind == Kind::Gotcha { last_error.take() } else { None };
                        let context = error.map(|line| format!("After the error: {line}"));
                        lessons.push(Lesson { context, ..Lesson::new(content, kind, number) });
                    }
                    None => {
                        let why = verdicts[start].err().unwrap_or(DropReason::Chatter);
                        dropped.push(Dropped::new(&sentences[start..end].join(" "), why, number));
                    }
                }
                start = end;
            }
        }
    }
    lessons
}
