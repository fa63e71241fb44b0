//! The credentials that the words around them give away.

use std::sync::OnceLock;

use regex::{Captures, Regex, regex};

use super::{
    Finding,
    values::{
        is_generated, is_more_than_a_sample, is_password, is_placeholder, is_random,
        looks_like_a_password, looks_like_a_strong_password,
    },
};
use crate::text;

struct Rule {
    sort: &'static str,
    /// Text has to hold one of these, in any case. Most holds none, and so no pattern is compiled
    /// when a command starts.
    cues: &'static str,
    /// Its group `v` is the secret.
    pattern: &'static str,
    /// Tells a real secret from a sample or a piece of code.
    is_real: fn(value: &str, groups: &Captures) -> bool,
}

const PASSWORD_OR_KEY: &str = "a password or key";
const IN_A_COMMAND: &str = "a password in a command";

const RULES: &[Rule] = &[
    Rule {
        sort: "a Teamlore key",
        cues: "tlk_",
        pattern: r"\b(?<v>tlk_[0-9a-z]{40})",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    // The vendors' formats are matched exactly elsewhere. These also match when cut short or lengthened.
    Rule {
        sort: "a GitHub token",
        cues: "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
        pattern: r"\b(?<v>gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,})",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    Rule {
        sort: "a service's token",
        cues: "glpat- glrt- gldt- glptt- akia asia xox xapp- k_live_ k_test_ whsec_ aiza npm_ pypi-",
        pattern: r"\b(?<v>gl(?:pat|rt|dt|ptt)-[A-Za-z0-9_-]{20,}|A[KS]IA[A-Z0-9]{16}\b|(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{15,}|(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}|AIza[A-Za-z0-9_-]{35}|npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{50,})",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    Rule {
        sort: "a service's token",
        cues: "sk- hf_ hvs. hvb. sg. pat_ dop_v1_",
        pattern: r"\b(?<v>sk-[A-Za-z0-9_-]{32,}|hf_[A-Za-z0-9]{34,}|(?:hv[sb]\.|SG\.|dckr_pat_|dop_v1_|shpat_)[A-Za-z0-9._-]{24,})",
        is_real: |value, _| is_random(value),
    },
    // Formats that `vendors` lacks.
    Rule {
        sort: "a service's token",
        cues: "shp sq0 ya29. tskey- xkeysib- akcp oy2 pat ltai sk",
        pattern: r"\b(?<v>shp(?:ss|ca|pa)_[0-9a-f]{32}|sq0(?:atp|csp)-[A-Za-z0-9_-]{22,}|(?:ya29\.|tskey-|xkeysib-)[A-Za-z0-9._-]{30,}|AKCp[A-Za-z0-9]{60,}|oy2[a-z0-9]{43}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}|LTAI[A-Za-z0-9]{20}\b|SK[0-9a-f]{32}\b)",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    // A vendor that nobody has listed. The ids of objects have such prefixes too, but are shorter.
    Rule {
        sort: "a service's token",
        cues: "_ key- api- token- secret-",
        pattern: r"\b(?<v>(?<prefix>(?:[a-z][a-z0-9]{1,9}_){1,3}|(?:key|api|token|secret)-)(?<body>[A-Za-z0-9]{32,}))",
        is_real: |_, groups| {
            let (prefix, body) = (&groups["prefix"], &groups["body"]);
            let is_public =
                ["pk_", "cs_", "pub_", "phc_"].iter().any(|start| prefix.starts_with(start));
            let has_both_cases = body != body.to_lowercase() && body != body.to_uppercase();
            let is_called_a_key = body.len() == 32 && prefix.ends_with('-');
            !is_public && (has_both_cases || is_called_a_key) && is_generated(body)
        },
    },
    Rule {
        sort: "a JSON web token",
        cues: "eyj",
        pattern: r"\b(?<v>eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{16,})",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    Rule {
        sort: "a private key",
        cues: "-----begin",
        pattern: r"(?<v>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n|[A-Za-z-]+: [^\n]*)*[A-Za-z0-9+/]{20}[A-Za-z0-9+/=\s\\]*)",
        is_real: |_, _| true,
    },
    Rule {
        sort: "a private key",
        cues: "age-secret-key-",
        pattern: r"(?<v>AGE-SECRET-KEY-1[0-9A-Z]{50,})",
        is_real: |value, _| is_more_than_a_sample(value),
    },
    Rule {
        sort: "a password in a URL",
        cues: "://",
        pattern: r"\b[a-zA-Z][a-zA-Z0-9+]*://(?<user>[^\s:/@?#\[]*):(?<v>[^\s/]+)@(?<host>[A-Za-z0-9\[$<{][A-Za-z0-9._-]*)",
        is_real: |value, groups| {
            is_password(value)
                && !starts_with_a_port(value)
                && !is_for_development(&groups["user"], value, &groups["host"])
        },
    },
    Rule {
        sort: "a password in a connection string",
        cues: "@tcp(",
        pattern: r"[A-Za-z0-9_]:(?<v>[^\s:]+)@tcp\(",
        is_real: |value, _| looks_like_a_password(value),
    },
    Rule {
        sort: "a token in a URL",
        cues: "://",
        pattern: r"\bhttps?://(?<v>[A-Za-z0-9_-]{20,}):?@(?<host>[A-Za-z0-9.-]+)",
        // The key in a Sentry address is public.
        is_real: |value, groups| is_generated(value) && !groups["host"].contains("sentry"),
    },
    Rule {
        sort: "a signed URL",
        cues: "sig= signature= key= code=",
        pattern: r"(?i)(?:[?&;]|\b(?:Shared)?Access|, ?)(?:sig|(?:x-amz-|x-goog-)?signature|key|code)=(?<v>[A-Za-z0-9%+/_~=-]{20,})",
        is_real: |value, _| is_random(value),
    },
    Rule {
        sort: "a webhook's address",
        cues: "hook",
        pattern: r"(?i)\b(?:hooks?\.[a-z0-9.-]+|webhook\.[a-z0-9.-]+|https?://\S+?/(?:web|build_)?hooks?(?:b2)?)/(?<v>[A-Za-z0-9/@_-]{16,})",
        is_real: |path, groups| {
            let is_source_code =
                groups[0].split('/').any(|part| ["commit", "blob", "tree"].contains(&part));
            let is_zapiers = path.starts_with("hooks/catch/")
                && is_more_than_a_sample(path)
                && !path.contains("123456");
            let has_a_token = || path.split('/').any(|part| part.len() >= 20 && is_generated(part));
            is_zapiers || (!is_source_code && has_a_token())
        },
    },
    Rule {
        sort: "an authorization header",
        cues: "bearer basic",
        pattern: r"\b(?:[Bb]earer|Basic) +(?<v>[A-Za-z0-9._~+/=-]{20,})",
        is_real: |value, _| is_random(value),
    },
    Rule {
        sort: "an authorization header",
        cues: "authorization",
        pattern: r#"(?i)authorization["'`\]]* *(?:[:=,]|=>) *["'`]?(?:[a-z][a-z0-9-]{1,20} +)?(?:token=["']?)?(?<v>[A-Za-z0-9._~+/=:-]{12,})"#,
        is_real: |value, _| is_generated(value),
    },
    Rule {
        sort: "a session cookie",
        cues: "cookie:",
        pattern: r"(?i)\bcookie: [^\n]*?\b[a-z0-9_]*(?:sess|sid|auth)[a-z0-9_]*=(?<v>[^\s;]{20,})",
        is_real: |value, _| is_random(value),
    },
    Rule {
        sort: "a password in a connection string",
        cues: "password= pwd=",
        pattern: r#"(?i)\b(?:server|host|data source|user|user id|uid|username|database|dbname)=[^\n]{0,200}?[;& ] ?(?:password|pwd)=["']?(?<v>[^\s;&"'`]+)"#,
        is_real: |value, _| {
            let is_code = value.chars().all(|c| c.is_ascii_lowercase() || "_.,()".contains(c));
            is_password(value) && !is_code && value.contains(|c: char| c.is_ascii_lowercase())
        },
    },
    Rule {
        sort: PASSWORD_OR_KEY,
        cues: "pass pw auth secret token key cred salt",
        pattern: r#"(?i)(?<name>[a-z0-9_.-]*(?:(?:api|access|secret|private|account|encryption|signing|master|license) key|pass(?:word|wd|phrase)?|pwd?|salt|auth|secret|token|key|credentials?|creds)(?:[_-][a-z0-9]+){0,2})["'`*\]]*(?: *(?::=|=>|[:=])\** *| is |>|["']?\s+value[:=] *)["'`]?(?<v>[^\s"'`,;<]{8,})"#,
        is_real: |value, groups| is_assigned_secret(&groups["name"], value),
    },
    // Between quotes, brackets are part of the value and not code.
    Rule {
        sort: PASSWORD_OR_KEY,
        cues: "pass secret token key",
        pattern: r#"(?i)(?<name>[a-z0-9_.-]*(?:password|secret|token|key))["']?\s*(?:=>|:=|==|[:=,]|\s)\s*["'](?<v>[^\s"']{8,})["']"#,
        is_real: |value, groups| {
            !is_placeholder(value)
                && is_assigned_secret(&groups["name"], &value.replace(['(', '['], "#"))
        },
    },
    Rule {
        sort: PASSWORD_OR_KEY,
        cues: "pass secret token key cred",
        pattern: r#"(?i)\b(?<name>pass(?:word|phrase|code)|secret|token|credentials?|[a-z]+ key)\**(?: \(?(?:for|of|to|on|in|at|we|you|that) (?:[^\s,;]*[^\s,;.:] ){0,8}?[^\s,;]*?)??(?: (?:is|was|to|now|been|be|set|changed|reset|still|currently|has|=|-|—))*(?: (?:is|was|to|now|still|currently|=|-|—):?|:)\s+["'`*]*(?<v>[^\s"'`*]+(?-i:[0-9A-Z#$])[^\s"'`*]*|[0-9][^\s"'`*]+|[a-z]{12,})"#,
        is_real: |value, groups| is_assigned_secret(&groups["name"], value),
    },
    Rule {
        sort: PASSWORD_OR_KEY,
        cues: "pass token key",
        pattern: r#"(?i)(?<v>[^\s"'`*]{8,})["'`*]* (?:is|as) (?:the|our|its|your) (?:[a-z]+ ){0,2}(?<name>password|passphrase|api key|token)\b"#,
        is_real: |value, groups| is_assigned_secret(&groups["name"], value),
    },
    Rule {
        sort: IN_A_COMMAND,
        cues: "pass secret token key",
        pattern: r#"(?i)(?<name>-[a-z-]*(?:pass(?:word|wd|phrase)?|secret|token|key)|\bpassword|_[a-z_]*(?:password|secret|token|access_key)|\brequirepass|\b(?:api key|token))\s+["'`]?(?<v>[^\s"'`,;]{8,})"#,
        is_real: |value, groups| is_assigned_secret(&groups["name"], value),
    },
    Rule {
        sort: IN_A_COMMAND,
        cues: "mysql maria mongo sshpass login redis-cli sqlcmd ldap curl pass: securestring zip htpasswd rabbitmqctl sqlplus smbclient openssl password(",
        pattern: r#"(?:\b(?:mysql[a-z]*|mariadb[a-z-]*) (?:[^\n]*? )?-p|\b(?:mongo[a-z]*|sshpass|login) (?:[^\n]*? )?-p ?|\bredis-cli (?:[^\n]*? )?(?:-a|AUTH) |\b(?:sqlcmd|zip|unzip) (?:[^\n]*? )?-P ?|\bldap[a-z]+ (?:[^\n]*? )?-w |\bcurl (?:[^\n]*? )?(?:-u|--user)[ =]*["']?[^\s:]+:|\b(?:htpasswd -[a-zA-Z]*b[a-zA-Z]* \S+|rabbitmqctl (?:add_user|change_password)) \S+ |\bsqlplus [a-zA-Z_]+/|\bsmbclient [^\n%]*%|\bopenssl (?:[^\n]*? )?-k |PASSWORD\(| pass:|ConvertTo-SecureString )["']?(?<v>[^\s"'`,;]{8,})"#,
        is_real: |value, _| looks_like_a_password(value),
    },
    Rule {
        sort: IN_A_COMMAND,
        cues: "identified password",
        pattern: r#"(?i)(?:\bidentified (?:with [a-z0-9_]+ )?by |\b(?:role|user|login) [^\n;]{1,100}?\bpassword *=? *N?)['"](?<v>[^\s'"]+)['"]"#,
        is_real: |value, _| {
            is_password(value)
                && value.len() >= 6
                && value.contains(|c: char| c.is_ascii_lowercase())
        },
    },
];

/// Whether the `@` comes after the URL's host and port, as in `http://localhost:5173?login=qa@shop.test`.
fn starts_with_a_port(value: &str) -> bool {
    regex!(r#"^\d{2,5}(?:[?#][\w.\[\]%&-]+=|["'`)]*[,;]["'`]|["'`)]+[,;])"#).is_match(value)
}

/// Whether a URL is that of a database on the developer's machine, as `shop:shop@localhost` is.
fn is_for_development(user: &str, password: &str, host: &str) -> bool {
    let is_this_machine = ["localhost", "127.0.0.1", "0.0.0.0", "[", "host.docker.internal"]
        .contains(&host.trim_end_matches('.'));
    let is_a_plain_word =
        password.chars().all(|c| c.is_ascii_lowercase() || c == '_') && !is_random(password);
    let is_a_container = !host.contains('.');
    let repeats_the_user = user == password;
    (is_this_machine && (is_a_plain_word || repeats_the_user))
        || (is_a_container && repeats_the_user)
}

/// Whether `value` is a secret, given the `name` that it is assigned to. The more surely the name
/// means a secret, the less random the value has to be.
fn is_assigned_secret(name: &str, value: &str) -> bool {
    const MIN_KEY_BYTES: usize = 12;
    let value = value.trim_end_matches(['.', ')', ',', ';']);
    let spaced = split_camel_case(name).to_lowercase();
    let words: Vec<&str> =
        spaced.split([' ', '_', '.', '-']).filter(|word| !word.is_empty()).collect();
    if names_no_secret(&spaced, &words) || is_placeholder(value) {
        return false;
    }
    let has_ending = |endings: &str| {
        words.iter().any(|word| endings.split(' ').any(|ending| word.ends_with(ending)))
    };
    let is_compound = words.len() > 1;

    let names_a_password =
        has_ending("password passwd passphrase passcode requirepass storepass keypass")
            || (is_compound && words.iter().any(|word| matches!(*word, "pass" | "pwd" | "pw")));
    if names_a_password {
        return looks_like_a_password(value);
    }
    let names_a_token = has_ending("secret token apikey")
        || has_pair(&words, "api access private account encryption signing master", "key");
    if names_a_token {
        return looks_like_a_strong_password(value);
    }
    let may_name_a_key = (is_compound && has_ending("key"))
        || has_ending("auth credential credentials creds pwd salt")
        || name == "KEY"
        || matches!(words[..], ["pass" | "pw"]);
    may_name_a_key && value.len() >= MIN_KEY_BYTES && is_generated(value)
}

/// Turns `apiKey` into `api Key`.
fn split_camel_case(name: &str) -> String {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced
}

/// Whether one of `firsts` is followed by one of `seconds`. Both have spaces between their words.
fn has_pair(words: &[&str], firsts: &str, seconds: &str) -> bool {
    let is_among = |word: &str, list: &str| list.split(' ').any(|listed| listed == word);
    words.windows(2).any(|pair| is_among(pair[0], firsts) && is_among(pair[1], seconds))
}

/// Whether a lower-case `name`, made of `words`, is one such as `cache_key` or `token_url`.
fn names_no_secret(name: &str, words: &[&str]) -> bool {
    /// Keys and tokens that open nothing.
    const HARMLESS: &str = "public pub cache primary foreign idempotency partition sort row object host \
        site page next continuation gpg pgp recv publishable s3 ssh unique lookup dedup routing trace search";
    /// Endings of a name that is about a secret.
    const ABOUT: &str = "id ids name file path url uri hash sha sha1 sha256 digest version arn ref \
        fingerprint type commit checksum";
    let is_harmless = has_pair(words, HARMLESS, "key token") || name.contains("publickey");
    let is_about_one =
        words.last().is_some_and(|last| ABOUT.split(' ').any(|ending| ending == *last));
    is_harmless || (is_about_one && !name.ends_with("secret_id"))
}

pub fn find(text: &str) -> Vec<Finding> {
    static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    let lower = text.to_ascii_lowercase();
    let mut findings = Vec::new();
    for (rule, pattern) in RULES.iter().zip(&PATTERNS) {
        if !rule.cues.split(' ').any(|cue| lower.contains(cue)) {
            continue;
        }
        let pattern = pattern.get_or_init(|| {
            // ASCII word boundaries also hold beside Chinese text, and keep the fast engine in use.
            text::pattern(&rule.pattern.replace(r"\b", r"(?-u:\b)"))
        });
        for groups in pattern.captures_iter(text) {
            if let Some(secret) = groups.name("v")
                && (rule.is_real)(secret.as_str(), &groups)
            {
                findings.push(Finding { sort: rule.sort, span: secret.range() });
            }
        }
    }
    findings
}
