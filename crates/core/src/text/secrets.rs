//! Finds credentials in text, to refuse or mask them.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{Code, Error, Result, text::field_path};

struct Rule {
    sort: &'static str,
    /// The first group that matched is the secret; without one, the whole match is.
    pattern: Regex,
    looks_real: fn(&str) -> bool,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |sort, looks_real, pattern: &str| Rule {
        sort,
        // ASCII word boundaries also hold beside Chinese text, and keep the fast engine in use.
        pattern: Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("the pattern is valid"),
        looks_real,
    };
    vec![
        rule("a Teamlore key", is_token, r"\btlk_[0-9a-z]{40}"),
        rule(
            "a GitHub token",
            is_token,
            r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,})",
        ),
        rule("a GitLab token", is_token, r"\bgl(?:pat|rt|dt|ptt)-[A-Za-z0-9_-]{20,}"),
        rule("an AWS access key", is_token, r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
        rule("a Slack token", is_token, r"\b(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{15,}"),
        rule(
            "a Slack webhook",
            is_token,
            r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/([A-Za-z0-9]{20,})",
        ),
        rule("a Stripe key", is_token, r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}"),
        rule("a Google API key", is_token, r"\bAIza[A-Za-z0-9_-]{35}"),
        rule(
            "a model provider's key",
            is_random,
            r"\b(?:sk-[A-Za-z0-9_-]{32,}|hf_[A-Za-z0-9]{34,})",
        ),
        rule(
            "a package registry token",
            is_token,
            r"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{50,})",
        ),
        rule(
            "a JSON web token",
            is_token,
            r"\beyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{16,}",
        ),
        rule(
            "a private key",
            |_| true,
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n|[A-Za-z-]+: [^\n]*)*[A-Za-z0-9+/]{20}[A-Za-z0-9+/=\s\\]*",
        ),
        rule(
            "a password in a URL",
            is_url_password,
            r"\b[a-zA-Z][a-zA-Z0-9+]*://[^\s:/@]*:([^\s/]+)@[A-Za-z0-9\[$<{]",
        ),
        rule(
            "an authorization header",
            is_random,
            r"\b(?:Bearer|Basic) +([A-Za-z0-9._~+/=-]{20,})",
        ),
        rule(
            "a service's token",
            is_random,
            r"\b(?:hv[sb]\.|SG\.|dckr_pat_|dop_v1_|shpat_)[A-Za-z0-9._-]{24,}",
        ),
        rule(
            "a session cookie",
            is_random,
            r"(?i)\bcookie: [^\n]*?\b\w*(?:sess|sid|auth)\w*=([^\s;]{20,})",
        ),
        rule(
            "a password or key",
            is_assigned_secret,
            r#"(?i)(?:password|passwd|[_.-]pass|[_.-]pwd|"auth|secret|token|secret_key_base|(?:api|access|secret|private|account|encryption|signing|master)[_ -]?key)["'`*]*(?: *(?::=|=>|[:=])\** *| is |>|\s+value: *)["'`]?([^\s"'`,;<]{8,})"#,
        ),
        rule(
            "a password in a command",
            is_assigned_secret,
            r#"(?i)(?:--(?:password|token|api-key) +|\bpassword +|\bmysql\w* [^\n]*? -p|\bcurl [^\n]*?(?:-u|--user) +["']?[^\s:]+:)["']?([^\s"'`,;]{8,})"#,
        ),
    ]
});

fn is_placeholder(value: &str) -> bool {
    const MARKS: &[&str] = &[
        "${",
        "$(",
        "{{",
        "%(",
        "<",
        "***",
        "...",
        "…",
        "xxxx",
        "example",
        "your",
        "changeme",
        "change-me",
        "change_me",
        "placeholder",
        "redacted",
        "dummy",
    ];
    let lower = value.to_lowercase();
    let variable = value.trim_matches(['$', '%', '{', '}', '[', ']']);
    let names_a_variable = variable.len() < value.len()
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    names_a_variable || MARKS.iter().any(|mark| lower.contains(mark))
}

fn is_token(value: &str) -> bool {
    let lower = value.to_lowercase();
    !["xxxxxx", "000000000000", "your_", "your-"].iter().any(|filler| lower.contains(filler))
}

/// Words and names keep to one class of character for long stretches; generated secrets do not.
fn is_random(value: &str) -> bool {
    let class = |c: char| (c.is_ascii_digit(), c.is_ascii_uppercase());
    let switches: usize = value
        .split(|c: char| !c.is_ascii_alphanumeric())
        .map(|run| {
            run.chars().zip(run.chars().skip(1)).filter(|&(a, b)| class(a) != class(b)).count()
        })
        .sum();
    let share = switches as f32 / value.len() as f32;
    let needed = if value.contains(|c: char| c.is_ascii_digit()) { 0.25 } else { 0.45 };
    !is_placeholder(value) && switches >= 4 && share >= needed
}

fn is_url_password(value: &str) -> bool {
    const STAND_INS: &[&str] = &[
        "password",
        "passwd",
        "pass",
        "pwd",
        "secret",
        "token",
        "postgres",
        "mysql",
        "root",
        "admin",
        "guest",
        "test",
        "user",
        "dev",
        "mypassword",
        "mysecretpassword",
    ];
    let shouted_name = value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.len() > 3
        && !shouted_name
        && !is_placeholder(value)
        && !STAND_INS.contains(&value.to_lowercase().as_str())
}

fn is_assigned_secret(value: &str) -> bool {
    let value = value.trim_end_matches(['.', ')']);
    let code_or_place = value.contains(['(', '[']) || value.contains("://") || value.contains("::");
    let has = |test: fn(&char) -> bool| value.chars().any(|c| test(&c));
    let chosen_by_a_person = has(char::is_ascii_digit)
        && has(char::is_ascii_lowercase)
        && (value.contains(['!', '@', '#', '&', '^'])
            || has(char::is_ascii_uppercase) && value.ends_with(|c: char| c.is_ascii_digit()))
        && !value.contains(['.', '/', '_', '-']);
    !code_or_place
        && !is_placeholder(value)
        && (chosen_by_a_person || is_random(value) && !is_made_of_words(value))
}

/// Whether the value is made of words, as `Argon2PasswordHasher` and `redis-auth-7f9c8d6b5` are.
fn is_made_of_words(value: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Z][a-z]*\d*(?:[A-Z][a-z]{2,}){2,}|(?:[a-z]{3,}-){2,}[a-z\d]{1,10})$")
            .expect("the pattern is valid")
    });
    NAME.is_match(value)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Finding {
    pub sort: &'static str,
    pub span: Range<usize>,
}

/// Every credential in `text`, in order.
pub fn find(text: &str) -> Vec<Finding> {
    let mut findings: Vec<Finding> = RULES
        .iter()
        .flat_map(|rule| {
            rule.pattern.captures_iter(text).filter_map(|groups| {
                let secret = groups.get(1).or(groups.get(0))?;
                (rule.looks_real)(secret.as_str())
                    .then(|| Finding { sort: rule.sort, span: secret.range() })
            })
        })
        .collect();
    findings.sort_by_key(|finding| finding.span.start);
    findings
}

pub fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for Finding { span, .. } in find(text) {
        if span.start >= done {
            masked.push_str(&text[done..span.start]);
            masked.push_str("[redacted]");
        }
        done = done.max(span.end);
    }
    masked + &text[done..]
}

/// Refuses input that holds a credential in any field, saying which sort and where.
pub fn screen(value: &Value, path: &str) -> Result<()> {
    match value {
        Value::String(text) => screen_text(text, path),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| screen(item, &format!("{path}[{index}]"))),
        Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
            screen_text(name, path)?;
            let path = field_path(path, name);
            match value {
                // The value is screened with its field's name, so that `{"password": "…"}` reads as
                // an assignment.
                Value::String(text) => screen_text(&format!("{name}: {text}"), &path),
                nested => screen(nested, &path),
            }
        }),
        _ => Ok(()),
    }
}

pub fn screen_text(text: &str, path: &str) -> Result<()> {
    let Some(Finding { sort, span }) = find(text).into_iter().next() else { return Ok(()) };
    let line = text[..span.start].matches('\n').count() + 1;
    Err(Error::new(
        Code::SecretDetected,
        format!(
            "`{path}` holds what looks like {sort}, on line {line}, so nothing was stored. \
             Put a placeholder such as ${{NAME}} in its place, or say where it is kept."
        ),
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn credentials_are_found_and_named() {
        // Joined here so that no scanner takes this file for a leak.
        let random = "r8Kq2LmZ4vXw9TbN3cYh7JdF5sGp1AeU6oWi";
        for (text, sort) in [
            (format!("use ghp_{random}"), "a GitHub token"),
            (format!("密钥是ghp_{random}"), "a GitHub token"),
            (format!("AKIA{}", "Q7R2M4X9ZK3WP5TB"), "an AWS access key"),
            (format!("xoxb-{}-{random}", 2_481_937_465_u64), "a Slack token"),
            (crate::identity::keys::Secret::random().expose().to_owned(), "a Teamlore key"),
            ("postgres://app:hunter2pass@db/app".into(), "a password in a URL"),
            ("redis://:s3cr3t!x@cache:6379".into(), "a password in a URL"),
            (format!("curl -H 'Authorization: Bearer {random}'"), "an authorization header"),
            (format!("aws_secret_access_key = {random}"), "a password or key"),
            ("DB_PASS=Xk9mQ2vLp8zR4w".into(), "a password or key"),
            ("**Password:** Xk9mQ2vLp8zR4w".into(), "a password or key"),
            ("<password>Xk9mQ2vLp8zR4w</password>".into(), "a password or key"),
            ("- name: DB_PASSWORD\n  value: Xk9mQ2vLp8zR4w".into(), "a password or key"),
            ("mysql -u root -pXk9mQ2vLp8zR4w".into(), "a password in a command"),
            ("curl -u admin:Xk9mQ2vLp8zR4w example.com".into(), "a password in a command"),
            ("CREATE ROLE app PASSWORD 'Xk9mQ2vLp8zR4w';".into(), "a password in a command"),
            (format!("hvs.{random}"), "a service's token"),
            ("The admin password is Winter2026!".into(), "a password or key"),
            (format!("-----BEGIN RSA PRIVATE {}-----\n{random}", "KEY"), "a private key"),
        ] {
            assert_eq!(find(&text).first().map(|found| found.sort), Some(sort), "{text}");
        }
    }

    #[test]
    fn talk_about_credentials_is_fine() {
        for text in [
            "postgres://user:${PASSWORD}@db/app",
            "postgres://postgres:postgres@localhost:5432/test",
            "https://ci:$CI_JOB_TOKEN@git.example.com/app.git",
            "TOKEN=<your token>",
            "Fixed in 3f786850e387550fdab836ed7e6dc881de23001b.",
            "The password is rotated every 90 days; the token is short-lived.",
            "The token is base64url-encoded and the secret is HMAC-SHA256.",
            "api_key = os.environ['API_KEY']",
            "password: process.env.DB_PASSWORD",
            "secret: prod/payments/stripe-v2",
            "existingSecret: redis-auth-7f9c8d6b5",
            "password: Argon2PasswordHasher",
            "Unexpected token: Utf8BomMarker",
            "We hash each password with Argon2id, and mysql -p prompts for one.",
            "let token = getAccessTokenForUser;",
            "Keys start with -----BEGIN PRIVATE KEY----- and end likewise.",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
            "http://localhost:3000/@scope/package",
        ] {
            assert_eq!(find(text), [], "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_key_never_survives_masking_or_reaches_a_refusal(
            before in "\\PC{0,40}", key in "ghp_[A-Za-z0-9]{36}", after in "\\PC{0,40}",
        ) {
            let text = format!("{before} {key} {after}");
            prop_assert!(!mask(&text).contains(&key));
            let refusal = screen_text(&text, "content").unwrap_err().to_string();
            prop_assert!(!refusal.contains(&key[4..]));
        }
    }
}
