//! Tells a real secret from a placeholder, a name or a piece of code.

use itertools::Itertools;

/// Whether the value holds, in any case, one of `marks`, which have spaces between them.
fn has_any(value: &str, marks: &str) -> bool {
    let lower = value.to_lowercase();
    marks.split(' ').any(|mark| lower.contains(mark))
}

fn has(value: &str, class: fn(&char) -> bool) -> bool {
    value.chars().any(|c| class(&c))
}

pub fn is_placeholder(value: &str) -> bool {
    const MARKS: &str = "${ $( {{ %( < *** ... … xxxx example your changeme change-me change_me \
        placeholder redacted dummy";
    let variable = value.trim_matches(['$', '%', '{', '}', '[', ']']);
    let names_a_variable = variable.len() < value.len()
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    names_a_variable || has_any(value, MARKS)
}

/// Whether a value in a vendor's format is more than a picture of that format. AWS's documentation
/// ends its keys in `EXAMPLE`.
pub fn is_more_than_a_sample(value: &str) -> bool {
    !has_any(value, "xxxxxx 000000000000 your_ your- example redacted ${ {{")
}

/// Words and names keep to one class of character for long stretches, and have vowels. Generated
/// secrets do neither.
pub fn is_random(value: &str) -> bool {
    const MIN_SWITCHES: usize = 4;
    const SWITCHES_PER_BYTE_WITH_DIGITS: f32 = 0.25;
    const SWITCHES_PER_BYTE_WITHOUT_DIGITS: f32 = 0.45;
    let runs = || value.split(|c: char| !c.is_ascii_alphanumeric());
    let class = |c: char| (c.is_ascii_digit(), c.is_ascii_uppercase());
    let switches_in = |run: &str| run.chars().map(class).dedup().count().saturating_sub(1);
    let switches: usize = runs().map(switches_in).sum();
    let needed = if has(value, char::is_ascii_digit) {
        SWITCHES_PER_BYTE_WITH_DIGITS
    } else {
        SWITCHES_PER_BYTE_WITHOUT_DIGITS
    };
    let switches_often = switches >= MIN_SWITCHES && switches as f32 >= needed * value.len() as f32;

    // Hex and lower-case keys have too few classes to switch that often.
    let is_long_and_mixed = |run: &str| {
        let is_one_case =
            !has(run, char::is_ascii_uppercase) || !has(run, char::is_ascii_lowercase);
        run.len() >= 20 && is_one_case && switches_in(run) > 2
    };
    let is_unpronounceable = |run: &str| {
        let letters = run.matches(char::is_alphabetic).count();
        let vowels = run.to_lowercase().matches(['a', 'e', 'i', 'o', 'u']).count();
        let has_few_vowels = 5 * vowels < letters;
        run.len() >= 16 && has_few_vowels && run.chars().unique().count() >= 10
    };
    !is_placeholder(value)
        && (switches_often || runs().any(|run| is_long_and_mixed(run) || is_unpronounceable(run)))
}

/// The pieces between a value's capitals: `HashiCorp` has `ashi` and `orp`.
fn humps(value: &str) -> Vec<&str> {
    value.split(|c: char| c.is_ascii_uppercase()).filter(|hump| !hump.is_empty()).collect()
}

/// Whether the value is made of words, as `Argon2PasswordHasher` and `redis-auth-7f9c8d6b5` are.
fn is_made_of_words(value: &str) -> bool {
    let is_word = |part: &str| part.len() > 2 && part.chars().all(|c| c.is_ascii_lowercase());
    let is_kebab_case = value.rsplit_once('-').is_some_and(|(words, last)| {
        words.contains('-') && words.split('-').all(is_word) && last.len() <= 10
    });
    let is_lower_case_word =
        |hump: &&str| hump.len() > 1 && hump.chars().all(|c| c.is_ascii_lowercase());
    let is_camel_case = match &humps(value)[..] {
        [first, rest @ ..] if rest.len() >= 2 => {
            first.len() < 9
                && first.chars().all(|c| c.is_ascii_alphanumeric())
                && rest.iter().all(is_lower_case_word)
        }
        _ => false,
    };
    is_kebab_case || is_camel_case
}

fn is_code_or_path(value: &str) -> bool {
    value.contains(['(', '['])
        || value.contains("://")
        || value.contains("::")
        || ["./", "../", "~/", "arn:"].iter().any(|start| value.starts_with(start))
}

/// For a value that only its name marks as a secret.
pub fn is_generated(value: &str) -> bool {
    !is_code_or_path(value) && is_random(value) && !is_made_of_words(value)
}

/// What manuals and local setups write in a password's place.
fn is_a_stand_in(value: &str) -> bool {
    const STAND_INS: &str = "pass pwd token postgres mysql root admin guest test user username dev \
        foo bar foobar abc none null true false";
    let stem = value.trim_end_matches(|c: char| c.is_ascii_digit()).to_lowercase();
    let is_plain = value.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
    let is_a_constants_name = value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let names_a_password = is_plain && has_any(value, "pass secret token pwd");
    let is_stock_word = STAND_INS.split(' ').contains(&value.to_lowercase().as_str());
    // As in `password123`.
    let ends_in_counting =
        value.strip_prefix(&stem).is_some_and(|digits| "1234567890".starts_with(digits));
    let is_counted_word =
        ["password", "secret", "test", "pass"].contains(&stem.as_str()) && ends_in_counting;
    is_placeholder(value)
        || is_a_constants_name
        || names_a_password
        || is_stock_word
        || is_counted_word
}

/// For a value that stands where nothing but a password can, as in a URL.
pub fn is_password(value: &str) -> bool {
    value.len() > 3 && !is_a_stand_in(value)
}

/// Whether capitals stand where no word starts, unlike those in `HashiCorpVault` and `PostgreSQL`.
fn has_stray_capitals(value: &str) -> bool {
    let humps = humps(value);
    let is_no_word = |hump: &&str| hump.len() < 2 || !hump.contains(['a', 'e', 'i', 'o', 'u', 'y']);
    humps.len() > 1 && humps.iter().any(is_no_word)
}

/// For a value after the word "password", which may also be the next word of a sentence.
pub fn looks_like_a_password(value: &str) -> bool {
    let has_inner_symbol = value.trim_matches(['$', '#', '!']).contains(['$', '#', '!']);
    let looks_chosen = value.len() >= 8
        && (has(value, char::is_ascii_digit) || has_inner_symbol || has_stray_capitals(value))
        && has(value, char::is_ascii_alphabetic)
        && !value.contains(['.', '/', '_', '-', '=', ':']);
    let is_prose = is_code_or_path(value)
        || is_made_of_words(value)
        || has_any(value, "argon2 base64 pbkdf2 sha256 sha512 utf8");
    is_generated(value) || (looks_chosen && !is_prose && !is_a_stand_in(value))
}

/// As [`looks_like_a_password`], for "token" and "secret", which have everyday meanings too.
pub fn looks_like_a_strong_password(value: &str) -> bool {
    let is_strong = value.contains(['!', '@', '#', '&', '^'])
        || (has(value, char::is_ascii_uppercase) && value.ends_with(|c: char| c.is_ascii_digit()));
    is_generated(value)
        || (is_strong && has(value, char::is_ascii_lowercase) && looks_like_a_password(value))
}
