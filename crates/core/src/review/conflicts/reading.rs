//! Reads a text into the words that matter, each with its place in its sentence.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    amounts::{Amount, Dimension, unit},
    vocabulary::{CLAUSE_BREAKS, FILLER, NEGATIONS, NUMBERED, SENSES, Sense, is_among, stem},
};

/// Only this many words are read: the rules compare every pair of words, and a text's claim usually
/// comes early.
const MAX_WORDS: usize = 300;

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let region = r"\b[a-z]{2}-[a-z]+-\d\b";
    let word = r"[#/-]?[\p{L}\p{N}_]+(?:(?:[./:]|,\d{3}\b)[\p{L}\p{N}_]*[\p{L}\p{N}_]|,\d{3}\b)*";
    Regex::new(&format!(r"`[^`=\n ]+ [^`=\n]*[^`=\d\n]`|{region}|\b[A-Z]\w*(?:-[A-Z]\w*)+|#[\w-]+|`[a-z]+`|{word}|%|[.;!?](?:\s|$)|\n\s*[\n*-]|[,:]\s"))
        .expect("the pattern is valid")
});

/// Phrases, and the plainer words that the rules read them as.
static PHRASES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let phrases = [
        (r"\b(?:can|won|shan)'t\b|n't\b|\bno longer\b", " not"),
        (r"\bnot (?:have|has) to\b", "not need"),
        (r"\b(?:have|has) to\b", "need"),
        (r"\b(?:is|are|switch(?:ed)?|turn(?:ed)?) off\b", "is disabled"),
        (r"\b(?:switch(?:ed)?|turn(?:ed)?) on\b", "enabled"),
        (r"\b(is|are) on( for| in| by|\.|$)", "$1 enabled$2"),
        (r"\bnon-|\bun(\w{3,}(?:ed|able))\b", "not $1"),
        (r"\b(opt|round)(?:s|ed)?[ -](in|out|up|down)\b", "${1}_$2"),
        (r"\b(server|client|big|little|read)[ -](side|endian|only)\b", "${1}_$2"),
        (r"\b(?:on|in|by) the (server|client)\b(?:\.|,|$)", "${1}_side"),
        (r"\b(?:has|have) an?\b", "offer"),
        (r"\bgo (\d)", "golang $1"),
        (r"\b(?:and |as it \w+ )?(?:nothing|nowhere|no one|nobody) else\b|\bno other\b", "only"),
        (r"\b(?:fails?|breaks?|not \w+) without\b", "need"),
        (r"\b(?:moved|migrated|switched) from \S+", ""),
        (r"\bkeep (\w+(?: \w+)?) out of\b", "not $1"),
        (r"\bby hand\b", "manually"),
        (r"\bend-to-end\b", "e2e"),
        (r"\b(?:pull|merge) requests?\b|\bPRs\b", "PR"),
        (r"\btim(?:es?|ed|ing) out\b", "timeout"),
    ];
    let compile = |phrase| Regex::new(&format!("(?i){phrase}")).expect("the pattern is valid");
    phrases.into_iter().map(|(phrase, word)| (compile(phrase), word)).collect()
});

#[derive(Clone, Debug, Default)]
pub(super) struct Token {
    pub written: String,
    /// Equal for words that mean the same, and for opposites.
    pub key: String,
    pub sense: Sense,
    pub amount: Option<Amount>,
    /// Capitalised in mid-sentence, shaped like an identifier, or a known product.
    pub is_name: bool,
    /// It opens its sentence as a name would.
    pub may_be_name: bool,
    /// A hyphen joins it to another word, as in `media-prod`.
    pub in_compound: bool,
    /// No filler word stands between it and the token before.
    pub adjacent: bool,
    pub after_verb: bool,
    /// It follows a verb such as "supports".
    pub one_of_many: bool,
    /// It is the first to follow a negation.
    pub is_negated: bool,
    pub clause: usize,
}

#[derive(Debug, Default)]
pub(super) struct Sentence {
    pub tokens: Vec<Token>,
    pub negated_clauses: Vec<usize>,
}

pub(super) fn read(text: &str) -> Vec<Sentence> {
    let plain =
        |text: String, (phrase, word): &(Regex, &str)| phrase.replace_all(&text, *word).into();
    let text = PHRASES.iter().fold(text.replace('’', "'"), plain);
    let words: Vec<&str> = WORD.find_iter(&text).map(|it| it.as_str()).take(MAX_WORDS).collect();
    let ends = |word: &&str| word.starts_with(['.', ';', '!', '?', '\n']);
    words.split(ends).map(sentence).filter(|it| !it.tokens.is_empty()).collect()
}

fn sentence(written: &[&str]) -> Sentence {
    let lower: Vec<String> =
        written.iter().map(|word| word.trim_start_matches('-').to_lowercase()).collect();
    let words: Vec<&str> = lower.iter().map(String::as_str).collect();
    let mut sentence = Sentence::default();
    let mut at = 0;
    let mut clause = 0;
    let mut adjacent = false;
    let mut after_verb = false;
    let mut one_of_many = false;
    let mut after_negation = false;
    let mut in_condition = false;
    while let Some(&word) = words.get(at) {
        let is_label = (!after_verb || at < 3) && at > 0 && is_among(NUMBERED, words[at - 1]);
        let (mut token, taken) = match amount(&words, at).filter(|_| !is_label) {
            Some((amount, taken)) => {
                (Token { amount: Some(amount), key: "#".into(), ..Token::default() }, taken)
            }
            None => (
                name_or_word(
                    written[at].trim_start_matches('-'),
                    word,
                    at == 0 || words[at - 1].starts_with(':'),
                ),
                1,
            ),
        };
        if is_noun(written, at) {
            (token.sense.light, token.sense.verb, token.sense.many_valued) = (false, false, false);
        }
        token.written =
            written[at..at + taken].join(" ").replace(" %", "%").trim_start_matches('-').into();
        token.in_compound = written[at..].iter().take(2).any(|it| it.starts_with('-'));
        at += taken;
        if token.sense.many_valued || token.sense.light && word != "be" {
            one_of_many =
                token.sense.many_valued || one_of_many && words[..at - 1].ends_with(&["can"]);
        }
        let is_verb = token.sense.verb;
        if word.starts_with([',', ':']) {
            // A short lead, as in "In production, …", belongs to what follows.
            let negation_follows = words.get(at).is_some_and(|next| is_among(NEGATIONS, next));
            let is_lead = !std::mem::take(&mut in_condition)
                && !after_verb
                && sentence.tokens.len() < 3
                && !negation_follows;
            (clause, adjacent) = (clause + usize::from(!is_lead), false);
        } else if is_among(CLAUSE_BREAKS, word) {
            (clause, adjacent, after_negation) = (clause + 1, false, false);
            in_condition = is_among("if when unless", word);
        } else if is_among(NEGATIONS, word) {
            // "If it is not running" denies nothing.
            after_negation = !in_condition;
            if after_negation {
                sentence.negated_clauses.push(clause);
            }
        } else if token.amount.is_none()
            && (token.sense.light || is_among(FILLER, word))
            && !(token.is_name && is_among("US A", &token.written))
        {
            adjacent = false;
        } else {
            sentence.tokens.push(Token {
                adjacent,
                after_verb,
                one_of_many: one_of_many || is_label && word.starts_with(char::is_numeric),
                is_negated: after_negation,
                clause,
                ..token
            });
            after_negation = false;
            adjacent = true;
        }
        after_verb |= is_verb;
        if word == "owns" {
            // The owner comes first, but is what is claimed.
            sentence.tokens.iter_mut().for_each(|it| (it.after_verb, it.is_name) = (true, true));
            sentence.tokens.last_mut().into_iter().for_each(|owns| owns.is_name = false);
        }
    }
    // A capital says nothing of a sentence's first word, but "Vonage is …" has no article or plural.
    if let ([first, ..], [word, next, ..]) = (&mut sentence.tokens[..], written)
        && first.written == *word
        && !first.sense.verb
        && !word.ends_with(['s', 'g'])
        && next.ends_with('s')
    {
        first.may_be_name = true;
    }
    if !after_verb {
        // With no verb that is known, only a known rival is safely taken for the claim.
        sentence
            .tokens
            .iter_mut()
            .skip(1)
            .for_each(|it| it.after_verb = it.sense.rivalry.is_some());
    }
    sentence
}

/// Tells "the build", "shipping" and "GET" from the verbs they look like.
fn is_noun(written: &[&str], at: usize) -> bool {
    let after_article =
        at > 0 && is_among("the a an our each every its", &written[at - 1].to_lowercase());
    let endings = ["ing", "ness", "ion", "ions", "ment", "ments", "cy", "cies", "ers"];
    after_article
        || endings.iter().any(|it| written[at].ends_with(it))
        || !written[at].contains(char::is_lowercase)
}

fn amount(words: &[&str], at: usize) -> Option<(Amount, usize)> {
    let before = at.checked_sub(1).map(|at| words[at]);
    match words[at..] {
        ["one", "of", ..] => None,
        // "For an hour" is an amount; "100 calls a minute" has its own.
        ["a" | "an", next, ..]
            if matches!(before, Some("for" | "after" | "within" | "to" | "is")) =>
        {
            unit(next).and_then(|_| Amount::read(&["1", next]))
        }
        _ => Amount::read(&words[at..]).map(|(amount, taken)| match amount {
            Amount::Measure(Dimension::Seconds, length) if before == Some("every") => {
                (Amount::Measure(Dimension::Interval, length), taken)
            }
            amount => (amount, taken),
        }),
    }
}

fn name_or_word(written: &str, lower: &str, starts_sentence: bool) -> Token {
    let stem = stem(lower.trim_matches('`'));
    let own = SENSES.get(&stem).cloned().unwrap_or_default();
    let key = own.same_as.clone().unwrap_or(stem);
    let shared = SENSES.get(&key).cloned().unwrap_or_default();
    // Chat channels are rivals of each other, and so are cloud regions.
    let is_channel = lower.starts_with('#') && !lower.ends_with(char::is_numeric);
    let is_region = lower.contains('-') && lower.ends_with(char::is_numeric);
    let shape = [is_channel, is_region].iter().position(|&is| is).map(|at| usize::MAX - at);
    let sense = Sense { scope: shared.scope, rivalry: shared.rivalry.or(shape), ..own };
    if written.contains(' ') {
        // A command is one word: two different ones usually do two different things.
        return Token { key: lower.into(), ..Token::default() };
    }
    let is_name = sense.rivalry.is_some()
        || written.chars().skip(usize::from(starts_sentence)).any(char::is_uppercase)
        || sense.pole.is_none() && written.contains(|c: char| !c.is_alphabetic());
    let key = sense.pole.map_or(key, |pole| format!("±{}", pole.pair));
    Token { key, sense, is_name, ..Token::default() }
}

impl Sentence {
    pub fn says_the_same(&self, other: &Self) -> bool {
        let same = |(a, b): (&Token, &Token)| a.matches(b) && a.sense.pole == b.sense.pole;
        self.negated_clauses == other.negated_clauses
            && self.tokens.len() == other.tokens.len()
            && self.tokens.iter().zip(&other.tokens).all(same)
    }
}

impl Token {
    pub fn matches(&self, other: &Self) -> bool {
        match (&self.amount, &other.amount) {
            (Some(a), Some(b)) => a.agrees_with(b),
            _ => self.key == other.key,
        }
    }

    pub fn is_topical(&self) -> bool {
        self.amount.is_none() && !self.sense.pole.is_some_and(|pole| pole.negates)
    }
}
