//! Characters that a model reads and a reviewer cannot see. Whole sentences can be written in them.

use std::borrow::Cow;

use regex::regex;
use serde_json::Value;

/// The tags that follow a black flag to make it England's, Scotland's or Wales's.
const FLAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

const ZERO_WIDTH_SPACE: char = '\u{200b}';
const ZERO_WIDTH_NON_JOINER: char = '\u{200c}';
const ZERO_WIDTH_JOINER: char = '\u{200d}';
const COMBINING_KEYCAP: char = '\u{20e3}';
const FIRST_IDEOGRAPH: char = '\u{3400}';

/// Removes invisible characters, except the few that shape an emoji or a script beside them.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Most text is ASCII, and then a command need not compile the pattern.
    if text.is_ascii() {
        return text.into();
    }
    let runs = regex!(r"[\p{Default_Ignorable_Code_Point}\u{fff9}-\u{fffb}]+");
    if !runs.is_match(text) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let has_right_to_left = line.contains(is_right_to_left);
        let mut done = 0;
        for run in runs.find_iter(line) {
            shown += &line[done..run.start()];
            done = run.end();
            let before = line[..run.start()].chars().next_back();
            let after = line[run.end()..].chars().next();
            shown += &useful_part(run.as_str(), before, after, has_right_to_left);
        }
        shown += &line[done..];
    }
    shown.into()
}

fn is_right_to_left(c: char) -> bool {
    c.is_alphabetic()
        && matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

/// The two overrides are left out: they show Latin letters in another order than they are read in.
fn is_a_mark_of_direction(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}')
}

/// Keeps at most one selector, one joiner and two marks of direction, which is too few to hold words.
fn useful_part(
    run: &str,
    before: Option<char>,
    after: Option<char>,
    has_right_to_left: bool,
) -> String {
    if before == Some('🏴') && FLAGS.contains(&run) {
        return run.into();
    }
    let follows_a_script = before.is_some_and(|c| !c.is_ascii());
    let follows_an_ideograph = before.is_some_and(|c| c >= FIRST_IDEOGRAPH && c.is_alphabetic());
    let is_a_keycap = after == Some(COMBINING_KEYCAP);
    let is_selector = |c: &char| match c {
        '\u{fe00}'..='\u{fe0f}' | '\u{180b}'..='\u{180f}' => follows_a_script || is_a_keycap,
        '\u{e0100}'..='\u{e01ef}' => follows_an_ideograph,
        _ => false,
    };
    let is_joiner = |c: &char| match *c {
        ZERO_WIDTH_SPACE => follows_a_script && after.is_some_and(|c| !c.is_ascii()),
        ZERO_WIDTH_NON_JOINER | ZERO_WIDTH_JOINER => follows_a_script,
        _ => false,
    };
    let is_direction = |c: &char| has_right_to_left && is_a_mark_of_direction(*c);
    let mut kept = String::new();
    kept.extend(run.chars().find(is_selector));
    kept.extend(run.chars().find(is_joiner));
    kept.extend(run.chars().filter(is_direction).take(2));
    kept
}

/// Applies [`visible`] to every text and name in `value`.
pub fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(shown) = visible(text) {
                *text = shown;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_visible),
        Value::Object(fields) => {
            fields.values_mut().for_each(make_visible);
            if fields.keys().any(|name| !name.is_ascii()) {
                let named = std::mem::take(fields).into_iter();
                *fields = named.map(|(name, value)| (visible(&name).into_owned(), value)).collect();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn emoji_and_scripts_stay_as_they_are() {
        let scotland = format!("🏴{}", FLAGS[1]);
        for text in [
            "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3} 🏳\u{fe0f}\u{200d}🌈 👍🏽",
            &scotland,
            "می\u{200c}خواهم",
            "הפקודה \u{2066}git push\u{2069}\u{200f} אסורה",
            "क्\u{200d}ष ภาษา\u{200b}ไทย 葛\u{e0100}城",
        ] {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn what_shapes_nothing_is_removed() {
        for (text, shown) in [
            ("ig\u{200b}no\u{ad}re\u{2060}\u{3164}", "ignore"),
            ("allow \u{202e}reven\u{202c}", "allow reven"),
            ("🏴\u{e0072}\u{e006d}\u{e007f}", "🏴"),
            ("😀\u{e0158}\u{e0155}\u{fe01}\u{fe02}", "😀\u{fe01}"),
        ] {
            assert_eq!(visible(text), shown);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_tag_survives_and_a_second_pass_changes_nothing(
            text in "[aé😀אב \n\u{200b}-\u{200f}\u{2066}\u{fe0f}\u{e0020}-\u{e007f}\u{e0100}]{0,30}"
        ) {
            let shown = visible(&text);
            let has_a_tag = shown.contains(|c| ('\u{e0000}'..='\u{e007f}').contains(&c));
            prop_assert!(!has_a_tag);
            prop_assert_eq!(&visible(&shown), &shown);
        }
    }
}
