//! A checkout's remotes, by the names that teammates know them by.

use std::{path::Path, process::Command};

use itertools::Itertools;
use teamlore_core::projects::Remote;

use super::git;

fn host(remote: &Remote) -> &str {
    remote.as_ref().split(['/', ':']).next().unwrap_or_default()
}

/// Returns the remote under its real host, if `~/.ssh/config` makes its host an alias.
fn behind_ssh_alias(url: &str, remote: &Remote) -> Option<Remote> {
    let alias = host(remote);
    let file = dirs::home_dir()?.join(".ssh/config");
    let config = std::fs::read_to_string(&file).ok()?.to_lowercase();
    // Asking ssh takes a while, so only a host that may be an alias is asked about. One such as
    // `github.com-work` may match a wildcard, and so not be spelt out in the file.
    let may_be_an_alias = config.contains(alias)
        || config.contains("include")
        || !alias.contains('.')
        || alias.contains('-');
    if url.starts_with("http") || !may_be_an_alias {
        return None;
    }
    // A remote is in lower case, but ssh matches `Host` lines as they are written.
    let as_written =
        url.split(['@', ':', '/']).find(|part| part.eq_ignore_ascii_case(alias)).unwrap_or(alias);
    let settings = Command::new("ssh")
        .arg("-F")
        .arg(file)
        .args(["-G", "--", as_written])
        .output()
        .ok()?
        .stdout;
    let settings = String::from_utf8_lossy(&settings);
    let real = settings.lines().find_map(|line| line.strip_prefix("hostname "))?;
    // `ssh.github.com` and a bare address are ways to a host, not its name.
    let real = real.trim_start_matches("altssh.").trim_start_matches("ssh.");
    if real.parse::<std::net::IpAddr>().is_ok() {
        return None;
    }
    remote.as_ref().replacen(alias, real, 1).parse().ok()
}

/// `origin` comes first. A remote may have several names, of which the likeliest to be shared leads.
pub fn of(folder: &Path) -> Vec<Remote> {
    let settings =
        git(folder, &["config", "--get-regexp", r"^remote\..*\.url$|^url\..*\.insteadof$"])
            .unwrap_or_default();
    let written =
        settings.lines().filter_map(|line| line.strip_prefix("remote.")?.split_once(".url "));
    let mut remotes = Vec::new();
    for (name, url) in written.sorted_by_key(|(name, _)| *name != "origin") {
        let rewritten = if settings.contains(".insteadof ") {
            git(folder, &["remote", "get-url", "--", name])
        } else {
            None
        };
        let rewritten = rewritten.as_deref().unwrap_or(url).trim();
        remotes.extend(addresses_of(url, rewritten));
    }
    remotes.into_iter().unique_by(|remote| remote.as_ref().to_owned()).collect()
}

/// Returns the addresses of one remote, from its URL as written and as `insteadOf` rewrites it.
fn addresses_of(url: &str, rewritten: &str) -> Vec<Remote> {
    let mut addresses = Vec::new();
    for url in [url, rewritten].into_iter().dedup() {
        // A folder on this machine names nothing that teammates share.
        if !url.contains(':') {
            continue;
        }
        let Ok(remote) = url.parse() else { continue };
        addresses.extend(behind_ssh_alias(url, &remote));
        addresses.push(remote);
    }
    // `insteadOf` may lead from the real name to a mirror, or from a short name to the real one.
    // So hosts with a dot go first, and otherwise the order is kept.
    addresses.sort_by_key(|remote| !host(remote).contains('.'));
    addresses
}
