//! What a sentence's English says about its place in a file.
//!
//! A ban in a heading, or just above its list, stays with its items whether or not these cues know
//! its words. The cues decide what else stays together, and text that shows none is cut less.

use itertools::Itertools;
use regex::regex;

const VERBS: &str = "add|allow|annotate|apply|ask|assume|avoid|be|bump|build|call|catch|check|choose|\
    clean|comment|commit|confirm|consider|contain|cover|create|declare|define|delete|deploy|describe|\
    disable|do|document|edit|enable|ensure|explain|export|extract|favor|favour|fix|follow|format|\
    generate|give|group|handle|ignore|implement|import|include|indent|install|interact|keep|leave|let|\
    limit|link|lint|log|maintain|make|manage|mark|match|merge|minimize|mock|model|move|name|open|pass|\
    pin|place|prefer|prefix|prevent|provide|push|put|raise|read|rebase|refactor|remove|rename|replace|\
    report|return|reuse|review|rotate|run|sanitize|schedule|send|set|sign|skip|sort|split|squash|start|\
    stop|store|support|tag|tell|test|throw|treat|try|update|use|validate|verify|wait|wrap|write";
const DEMANDS: &str =
    "must|should|shall|never|always|don t|do not|cannot|can t|avoid|prefer|required";
const FINITE_VERBS: &str = "is|are|was|were|has|have|can|will|may|does|need|needs|uses|use|runs|lives|\
    live|goes|requires|takes|fails|returns";
/// These judge something else, where "never" and "don't" mostly begin a rule that is complete.
const VERDICTS: &str = "ban|bans|banned|forbid|forbids|forbidden|prohibited|disallowed|not allowed|\
    not permitted|off limits|anti pattern|anti patterns|antipattern|antipatterns|deprecated|obsolete|\
    outdated|no longer|any more|anymore|discouraged|unacceptable|mistakes|wrong|bad|don ts|donts";
const NEGATIONS: &str = "never|not|don t|dont|no|none|nothing|avoid|avoided|refrain|stop|stopped|reject|\
    rejected|rejects";
const STANCES: &str = "always|never|do|dos|don t|don ts|dont|donts|avoid|prefer|instead|allowed|\
    forbidden|banned|prohibited|required|recommended|good|bad|ask first|must|you must|you may|you can|\
    you should|it is fine|ok";
const POINTERS: &str = "following|as follows|what follows|below|next list|next section|next sections|\
    this section|this list|everything here|anything here|nothing here|listed here";
const CONNECTIVES: &str = "also|and|but|or|nor|however|otherwise|instead|except|exception|exceptions|\
    unless|likewise|similarly|then|because|why|reason|rationale|how to apply|for example|for instance|\
    e g|example|examples|such as|including|that is|in particular|specifically|the same|same";
const PRONOUNS: &str = "it|its|this|these|they|that|those|both|neither|none of|all of";
/// These start as a pronoun does, but refer to nothing earlier in the text.
const THE_WHOLE: &str =
    "this project|this repo|this repository|this file|this document|this codebase";

/// A text as lower-case words between single spaces. Code counts as the one word "code".
pub struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        // Every second piece between backticks is code.
        let prose = text.split('`').step_by(2).join(" code ").to_lowercase();
        Self(prose.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join(" "))
    }

    pub fn count(&self) -> usize {
        self.0.split_whitespace().count()
    }

    fn has_at(&self, at: usize, phrase: &str) -> bool {
        let ends_a_word = |rest: &str| rest.is_empty() || rest.starts_with(' ');
        (at == 0 || self.0[..at].ends_with(' '))
            && self.0[at..].strip_prefix(phrase).is_some_and(ends_a_word)
    }

    /// `phrases` has `|` between its alternatives.
    pub fn has(&self, phrases: &str) -> bool {
        let has = |phrase| self.0.match_indices(phrase).any(|(at, _)| self.has_at(at, phrase));
        phrases.split('|').any(has)
    }

    fn starts_with(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.has_at(0, phrase))
    }

    /// Whether it passes a verdict, as "Force pushes are banned" does.
    pub fn condemns(&self) -> bool {
        self.has(VERDICTS)
    }

    pub fn forbids(&self) -> bool {
        self.condemns() || self.has(NEGATIONS)
    }

    pub fn restricts(&self) -> bool {
        self.forbids() || self.has("only")
    }

    /// Whether it opens as "Always", "Don't" and "Allowed" do, and so ends the reach of another such opening.
    pub fn takes_a_stance(&self) -> bool {
        self.starts_with(STANCES)
    }

    pub fn is_a_rule(&self) -> bool {
        self.starts_with(VERBS) || self.starts_with("no|only") || self.has(DEMANDS)
    }

    pub fn has_a_finite_verb(&self) -> bool {
        self.has(FINITE_VERBS)
    }

    /// Whether it starts with its verb, as "Handles retries" does, whose subject is in the heading.
    pub fn lacks_a_subject(&self) -> bool {
        let first_word = self.0.split(' ').next().unwrap_or_default();
        first_word.strip_suffix('s').is_some_and(|stem| VERBS.split('|').contains(&stem))
            && !self.has("is|are|have|go|run|live|need|use")
            && !self.has(DEMANDS)
    }

    pub fn is_english(&self) -> bool {
        self.has("the|is|are|and|of|with|for")
    }

    pub fn points_forward(&self) -> bool {
        const OPENING_WORDS: usize = 10;
        // After the opening, "these" and "this" mostly stand for something that the paragraph itself has named.
        let opening = Self(self.0.split(' ').take(OPENING_WORDS).join(" "));
        self.has(POINTERS) || opening.has("these|do this|any of this|all of this|none of this")
    }

    /// Whether it speaks for all the rest of its section, and not only for the next list.
    pub fn covers_its_section(&self) -> bool {
        self.has("everything|anything|nothing|all|none|every")
            && self.has("below|this section|following sections")
    }

    /// Whether it opens with a word such as "also" or "however".
    pub fn carries_on(&self) -> bool {
        self.starts_with(CONNECTIVES)
    }

    pub fn mentions_the_above(&self) -> bool {
        self.has("the above|listed above|shown above|everything above|anything above|list above")
            || self.has("items above|rules above|example above|code above|commands above")
    }

    /// Whether it names a step by its place, as "without step 3" and "the last step" do.
    pub fn cites_a_step(&self) -> bool {
        regex!(
            r"\b(?:(?:step|item|point|rule|option)s? (?:\d{1,2}|one|two|three|four|five|six|seven|eight|nine)|(?:first|second|third|fourth|fifth|last|final) step)\b"
        )
        .is_match(&self.0)
    }

    pub fn refers_back(&self) -> bool {
        const MAX_REMARK_WORDS: usize = 9;
        let is_a_remark_on_the_above = self.count() <= MAX_REMARK_WORDS
            && self.has("do this|do that|do these|of these|of them");
        self.carries_on()
            || (self.starts_with(PRONOUNS) && !self.starts_with(THE_WHOLE))
            || self.mentions_the_above()
            || is_a_remark_on_the_above
    }
}

pub fn ends_with_a_colon(text: &str) -> bool {
    text.trim_end().trim_end_matches(['*', '_']).ends_with([':', '：'])
}

pub fn ends_a_sentence(text: &str) -> bool {
    text.trim_end().trim_end_matches(['*', '_', '"', ')']).ends_with(['.', '!', '。', '！'])
}

/// A few words on a line of their own, as a heading in plain text is.
pub fn is_a_caption(text: &str) -> bool {
    const MAX_BYTES: usize = 79;
    const MAX_WORDS: usize = 6;
    !text.contains('\n')
        && text.len() <= MAX_BYTES
        && !text.contains('`')
        && Words::of(text).count() <= MAX_WORDS
        && !ends_a_sentence(text)
}
