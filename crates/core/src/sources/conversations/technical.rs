//! Tells a statement about software from one about lunch.

use std::sync::LazyLock;

use crate::text::terms::Terms;

static VOCABULARY: LazyLock<Terms> = LazyLock::new(|| {
    Terms::of(
        "account alert android api app argument array artifact assert async audit auth authentication backend backfill \
         backup batch binary bot branch bucket buffer bug build bundle cache callback certificate changelog checkout \
         client cloud cluster code codebase column commit compile compiler component concurrent config configuration connection \
         constraint consumer container cookie crash crate credential cron currency cursor customer daemon dashboard data database \
         deadlock debug decode dependency deploy deployment diff directory disk docker domain driver emulator encode encrypt endpoint \
         enum env environment error event exception export field file firewall firmware fixture flag flaky folder fork format \
         framework frontend function gateway git handler hash header heap hook host hotfix import indent index infra input install \
         instance integer integration interface invoice kernel kubernetes lambda latency library lint linter linux locale lock \
         lockfile log logging login macro makefile memory merge method metric middleware migration mock module monitoring monorepo mutex \
         namespace network node null oncall package pagination parameter parse parser partition patch payload payment permission \
         pipeline plugin pod pool port postgres process prod production protocol proxy push python query queue quota rebase redis \
         refactor refund regex region registry release render replica repo repository request response retry rollback rollout route \
         router row runner runtime rust sandbox schema script sdk secret serialize server service session shard shell simulator \
         snapshot socket stack staging storage string struct subnet sync syntax table tag template tenant terraform test thread \
         ticket timeout timestamp timezone token topic transaction typescript upgrade upload upstream validate validator variable \
         vendor version webhook worker workflow workspace",
    )
});

/// Whether the text holds code, an identifier, an acronym or a technical term.
pub(super) fn is_technical(text: &str) -> bool {
    let is_acronym =
        |word: &str| word.len() > 1 && word != "OK" && word.chars().all(|c| c.is_ascii_uppercase());
    text.contains('`')
        || text.split(|c: char| !c.is_alphanumeric()).any(is_acronym)
        || Terms::of(text)
            .0
            .iter()
            .any(|(term, occurrence)| occurrence.identifier || VOCABULARY.0.contains_key(term))
}
