//! The two ways to name a project: its slug, or one of its git remotes.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{Error, Result};

const MAX_SLUG_BYTES: usize = 64;
const MAX_REMOTE_BYTES: usize = 500;

/// Lower-case letters, digits, `-`, `_` and `.`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
pub struct Slug(String);

/// A git remote, kept as `host/path`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
pub struct Remote(String);

/// A project's slug or git remote, or `*` for the whole org.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ProjectRef {
    WholeOrg,
    Slug(Slug),
    Remote(Remote),
    /// Slugs and remotes, written with commas between. The first that names a project is meant, so
    /// a fork finds its upstream's project. If none does, the first remote is meant.
    FirstKnown(Vec<ProjectRef>),
}

const MAX_CANDIDATES: usize = 16;

impl ProjectRef {
    /// Returns `None` if there are no candidates.
    pub fn first_known(candidates: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut distinct = Vec::new();
        for candidate in candidates.into_iter().flat_map(|name| name.candidates().to_vec()) {
            if !distinct.contains(&candidate) && distinct.len() < MAX_CANDIDATES {
                distinct.push(candidate);
            }
        }
        if distinct.len() > 1 { Some(Self::FirstKnown(distinct)) } else { distinct.pop() }
    }

    /// The single names to try, in order.
    pub fn candidates(&self) -> &[Self] {
        match self {
            Self::FirstKnown(candidates) => candidates,
            single => std::slice::from_ref(single),
        }
    }

    /// The name that stands for it when no candidate names a project.
    pub fn fallback(&self) -> &Self {
        let candidates = self.candidates();
        let first_remote = candidates.iter().find(|name| matches!(name, Self::Remote(_)));
        first_remote.or(candidates.first()).unwrap_or(self)
    }
}

fn fits_slug(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

impl Slug {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Slug {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let slug = text.trim().to_lowercase();
        if slug.len() <= MAX_SLUG_BYTES
            && slug.starts_with(|c: char| c.is_ascii_alphanumeric())
            && slug.chars().all(fits_slug)
        {
            return Ok(Self(slug));
        }
        Err(Error::invalid(format!(
            "a slug is 1 to {MAX_SLUG_BYTES} letters, digits, `-`, `_` or `.`, \
             and starts with a letter or digit"
        )))
    }
}

impl Remote {
    /// Slugs for a project made from this remote, the plainest first. For `github.com/acme/api`
    /// they are `api`, `acme-api`, `github.com-acme-api` and a random one.
    pub fn slugs(&self) -> Vec<Slug> {
        let parts: Vec<&str> = self.0.split(['/', ':']).collect();
        let ending = |count: usize| parts[parts.len() - count..].join("-");
        let last_resort = format!("project-{}", crate::id::random_text(6));
        (1..=parts.len())
            .map(|count| ending(count).replace(|c| !fits_slug(c), "-"))
            .chain([last_resort])
            .filter_map(|name| name.trim_start_matches(['-', '_', '.']).parse().ok())
            .collect()
    }

    /// Other addresses of the same repository. A project keeps the one that it was created with, so
    /// these are tried when this one names none.
    pub fn other_addresses(&self) -> Vec<Self> {
        let Some((host, path)) = self.0.split_once('/') else { return Vec::new() };
        let mut addresses = azure_addresses(host, path).unwrap_or_default();
        // By custom, the ssh alias for a second account is named like `github.com-work`.
        if let Some((name, ending)) = host.rsplit_once('.')
            && let Some((ending, _)) = ending.split_once(['-', '_'])
        {
            addresses.push(format!("{name}.{ending}/{path}"));
        }
        addresses.into_iter().filter(|address| *address != self.0).map(Self).collect()
    }
}

/// Every address that Azure DevOps has had for a repository, today's first.
fn azure_addresses(host: &str, path: &str) -> Option<Vec<String>> {
    let (org, path) = match host {
        "dev.azure.com" => path.split_once('/')?,
        "vs-ssh.visualstudio.com" => path.strip_prefix("v3/")?.split_once('/')?,
        _ => (host.strip_suffix(".visualstudio.com")?, path),
    };
    let parts =
        path.split('/').filter(|part| !["defaultcollection", "_optimized", "_full"].contains(part));
    let (project, name) = match parts.collect_vec()[..] {
        // The project may be left out when the repository has its name.
        [name] => (name, name),
        [project, name] => (project, name),
        _ => return None,
    };
    let roots = [
        format!("dev.azure.com/{org}"),
        format!("{org}.visualstudio.com"),
        format!("{org}.visualstudio.com/defaultcollection"),
        format!("vs-ssh.visualstudio.com/v3/{org}"),
    ];
    let mut addresses = roots.iter().map(|root| format!("{root}/{project}/{name}")).collect_vec();
    if project == name {
        addresses.extend(roots.iter().map(|root| format!("{root}/{name}")));
    }
    Some(addresses)
}

/// Undoes the ways in which well-known hosts' ssh, https and web addresses differ.
fn usual_host_and_path<'a>(host: &'a str, path: &str) -> (&'a str, String) {
    let host = match host {
        "ssh.github.com" | "www.github.com" => "github.com",
        "altssh.gitlab.com" => "gitlab.com",
        "altssh.bitbucket.org" => "bitbucket.org",
        "ssh.dev.azure.com" => "dev.azure.com",
        other => other,
    };
    // GitLab's pages follow a `-`, as in `acme/api/-/tree/main`.
    let mut parts: Vec<&str> =
        path.split('/').filter(|part| !part.is_empty()).take_while(|&part| part != "-").collect();
    match (host, &parts[..]) {
        // Only the owner and the name count, not a page such as `pull/12`.
        ("github.com" | "bitbucket.org", _) => parts.truncate(2),
        // Only the ssh address has the `v3`, and only the https address the `scm`.
        ("dev.azure.com", ["v3", _, _, _]) | (_, ["scm", _, _]) => {
            parts.remove(0);
        }
        _ => parts.retain(|&part| part != "_git"),
    }
    (host, parts.join("/"))
}

impl AsRef<str> for Remote {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Remote {
    type Err = Error;

    /// The ssh and https forms come out equal, without user, token or port.
    fn from_str(text: &str) -> Result<Self> {
        remote_as_url(text.trim()).and_then(normalised_remote).ok_or_else(|| {
            Error::invalid(
                "not a git remote, which looks like git@host:team/repo.git \
                 or https://host/team/repo",
            )
        })
    }
}

/// Reads a URL, git's short form `git@host:path`, or a bare `host/path`.
fn remote_as_url(text: &str) -> Option<Url> {
    if text.contains("://") {
        return Url::parse(text).ok();
    }
    if let Some((host, path)) = text.rsplit_once(':')
        && !path.contains('@')
    {
        return Url::parse(&format!("ssh://{host}/{path}")).ok();
    }
    // `acme/api` and `src/auth.rs` name no host.
    if let Some((host, path)) = text.split_once('/')
        && !host.contains('.')
        && !path.contains('/')
    {
        return None;
    }
    Url::parse(&format!("ssh://{text}")).ok()
}

fn normalised_remote(url: Url) -> Option<Remote> {
    let host = url.host_str()?.to_lowercase();
    let path = url.path().to_lowercase();
    let (host, path) = match path.split_once("/_ssh/") {
        // In Azure DevOps's first ssh addresses, only the user names the org.
        Some((project, name)) if host == "vs-ssh.visualstudio.com" => {
            ("dev.azure.com", format!("{}{project}/{name}", url.username().to_lowercase()))
        }
        _ => usual_host_and_path(&host, &path),
    };
    // A comma separates the names in a list of projects.
    let path = path.trim_end_matches(".git").replace(',', "%2c");
    // `gitea/api` would not read back as a remote, so that one is kept as `gitea:api`.
    let separator = if host.contains('.') || path.contains('/') { '/' } else { ':' };
    let remote = format!("{host}{separator}{path}");
    if path.is_empty() || remote.len() > MAX_REMOTE_BYTES {
        return None;
    }
    Some(Remote(remote))
}

impl FromStr for ProjectRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            "*" => Ok(Self::WholeOrg),
            list if list.contains(',') => {
                let candidates = list.split(',').map(str::parse).collect::<Result<Vec<Self>>>()?;
                let all_but_last = &candidates[..candidates.len() - 1];
                if candidates.len() > MAX_CANDIDATES || all_but_last.contains(&Self::WholeOrg) {
                    return Err(Error::invalid(format!(
                        "a list of projects has up to {MAX_CANDIDATES} slugs or remotes, \
                         and may end with `*`"
                    )));
                }
                Ok(Self::FirstKnown(candidates))
            }
            remote if remote.contains(['/', ':']) => remote.parse().map(Self::Remote),
            slug => slug.parse().map(Self::Slug),
        }
    }
}

impl TryFrom<String> for Slug {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for Remote {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for ProjectRef {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl From<ProjectRef> for String {
    fn from(project: ProjectRef) -> Self {
        match project {
            ProjectRef::WholeOrg => "*".into(),
            ProjectRef::FirstKnown(candidates) => candidates.into_iter().map(Self::from).join(","),
            ProjectRef::Slug(Slug(text)) | ProjectRef::Remote(Remote(text)) => text,
        }
    }
}

impl utoipa::PartialSchema for ProjectRef {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        utoipa::openapi::ObjectBuilder::new()
            .schema_type(utoipa::openapi::Type::String)
            .description(Some("Slug or git remote; `*` is the whole org."))
            .into()
    }
}

impl ToSchema for ProjectRef {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_remote_suggests_its_name_before_its_owner() {
        let slugs = "git@example.com:Shop/.API.git".parse::<Remote>().unwrap().slugs();
        assert_eq!([slugs[0].as_str(), slugs[1].as_str()], ["api", "shop-.api"]);
    }

    #[test]
    fn hosts_own_spellings_agree_and_a_path_is_no_remote() {
        for [one, other] in [
            ["ssh://git@ssh.github.com:443/acme/api.git", "https://github.com/acme/api/pull/12"],
            ["git@gitlab.com:acme/web/api.git", "https://gitlab.com/acme/web/api/-/tree/main"],
            ["git@ssh.dev.azure.com:v3/org/web/api", "https://org@dev.azure.com/org/web/_git/api"],
            ["ssh://git@example.com:7999/web/api.git", "https://example.com/scm/web/api.git"],
            ["git@gitea:api.git", "gitea:api"],
        ] {
            let remote: Remote = one.parse().unwrap();
            assert_eq!([&remote, &remote], [&other.parse().unwrap(), &remote.0.parse().unwrap()]);
        }
        assert!("acme/api".parse::<Remote>().is_err() && "src/auth.rs".parse::<Remote>().is_err());
    }

    #[test]
    fn azures_addresses_all_lead_to_each_other() {
        let same_project = [
            "https://acme@dev.azure.com/acme/Shop/_git/Shop",
            "https://dev.azure.com/acme/_git/Shop",
            "https://acme.visualstudio.com/Shop/_git/Shop",
            "https://acme.visualstudio.com/DefaultCollection/_git/Shop",
            "https://acme.visualstudio.com/DefaultCollection/Shop/_git/Shop",
            "acme@vs-ssh.visualstudio.com:v3/acme/Shop/Shop",
            "ssh://acme@vs-ssh.visualstudio.com:22/Shop/_ssh/Shop",
            "git@ssh.dev.azure.com:v3/acme/Shop/Shop",
        ];
        let remotes = same_project.map(|address| address.parse::<Remote>().unwrap());
        let another: Remote = "https://dev.azure.com/acme/Web/_git/Shop".parse().unwrap();
        for (one, other) in remotes.iter().cartesian_product(&remotes) {
            assert!(one == other || one.other_addresses().contains(other), "{one} and {other}");
            assert!(!one.other_addresses().contains(&another));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_form_of_a_remote_is_equal(
            host in "[a-z]{2,8}\\.example", path in "[A-Za-z0-9]{1,8}(/[A-Za-z][A-Za-z_-]{0,8}){1,2}",
        ) {
            for form in [
                format!("git@{host}:{path}.git"),
                format!("ssh://git@{host}:2222/{path}"),
                format!("https://{host}/{path}/"),
                format!("https://ci:t0ken@{host}/{path}.git?x=1"),
                format!("{host}/{path}"),
            ] {
                let remote: Remote = form.parse().unwrap();
                prop_assert_eq!(remote.0, format!("{host}/{}", path.to_lowercase()));
            }
        }
    }
}
