//! Whether two messages tell of the same trouble, so that one's fix is worth offering for the other.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::regex;

use super::normalize;
use crate::text::terms::Terms;

/// Any error, failed assertion or runner's last line may have these.
const STOCK_WORDS: &str = "error exception fatal failed failure id n time tmp address duration java lang \
    process completed exit code cancelled npm err assert asserting assertion assertionerror assertionfailederror \
    opentest4j org expect received actual got want left right true false null nil undefined value equal equality \
    strictly deep deeply differ match object object.is tobe toequal tostrictequal truthy falsy err_assertion \
    java.lang.assertionerror org.opentest4j.assertionfailederror assert.equal assert.areequal";

/// The words of a message that say what went wrong.
pub struct Gist {
    words: BTreeSet<String>,
    /// What it is about: whatever is quoted, identifiers, status codes and a last word after a colon.
    names: BTreeSet<String>,
}

impl Gist {
    pub fn of(message: &str) -> Self {
        static STOCK: LazyLock<Terms> = LazyLock::new(|| Terms::of(STOCK_WORDS));
        let message = normalize(message);
        // Jest's matchers, such as `expect(jest.fn()).toHaveBeenCalled()`, name nothing of the project's.
        let message =
            regex!(r"expect\((?:received|jest\.fn\(\)|locator)\)\S+").replace(&message, "");
        let mut terms = Terms::of(&message).0;
        terms.retain(|term, _| !STOCK.0.contains_key(term) && term.contains(char::is_alphabetic));
        let named = regex!(
            r#"(?:^|[ (])["'`‘]([^"'`’]+)["'`’]|: ([^\s<]+)$| ([1-5][0-9]{2})(?:$|[ :.,)])"#
        );
        // Each alternative of the pattern has one group, and only one of them takes part in a match.
        let quoted = named.captures_iter(&message).filter_map(|found| {
            let group = found.iter().skip(1).flatten().next()?;
            Some(group.as_str().to_lowercase())
        });
        let identifiers = terms
            .iter()
            .filter(|(_, occurrence)| occurrence.identifier)
            .map(|(term, _)| term.clone());
        let names = quoted.chain(identifiers).collect();
        Self { words: terms.into_keys().collect(), names }
    }

    /// Returns a similarity from 0 to 1. Two assertions with no message have nothing to compare, and
    /// the same sentence about two different things is two errors.
    pub fn likeness(&self, other: &Self) -> f32 {
        let shared = self.words.intersection(&other.words).count();
        let names_agree = self.names.is_subset(&other.names) || other.names.is_subset(&self.names);
        if shared < 2 || !names_agree {
            return 0.0;
        }
        2.0 * shared as f32 / (self.words.len() + other.words.len()) as f32
    }
}
