//! CI without stored secrets: tokens that a CI system signs stand for a service member.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::{KeyId, MemberId},
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
};

/// Without one of these, every repository on a shared CI system would match.
const REPOSITORY_CLAIMS: [&str; 5] =
    ["repository_id", "repository", "project_id", "project_path", "sub"];

/// Returns the audience that a CI token must have. It names the org, so no other org can trust the
/// same tokens.
pub fn audience(server: &str, org: &str) -> String {
    format!("{}/orgs/{org}", server.trim_end_matches('/'))
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trust {
    /// `revoke_key` ends it.
    pub id: KeyId,
    pub name: String,
    pub issuer: String,
    #[schema(value_type = Object)]
    pub claims: Map<String, Value>,
    pub audience: String,
    pub member: MemberId,
    pub projects: Vec<Slug>,
    pub scopes: Vec<Scope>,
}

impl Trust {
    /// Whether a token's claims match this trust. Issuers differ in whether an id is a number or a
    /// string, so either matches.
    pub fn admits(&self, claims: &Map<String, Value>) -> bool {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        self.claims.iter().all(|(name, wanted)| {
            claims.get(name).is_some_and(|given| plain(given) == plain(wanted))
        })
    }
}

/// Trust a CI system's OpenID Connect tokens, with exact claims, as a service member in one project.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateTrust {
    /// Such as `https://token.actions.githubusercontent.com` or `https://gitlab.com`.
    pub issuer: String,
    /// Each must be equal, such as `repository_id` and `ref`.
    #[schema(value_type = Object)]
    pub claims: Map<String, Value>,
    pub member: MemberId,
    pub project: ProjectRef,
    /// Of `read`, `write` and `report`; by default the first two. `report` needs the claim `ref` or `sub`.
    pub scopes: Option<Vec<Scope>>,
}

impl Operation for CreateTrust {
    type Output = Trust;
    const SPEC: Spec = Spec {
        name: "create_trust",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/trusts",
    };
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        self.issuer = self.issuer.trim().into();
        limits::filled("issuer", &self.issuer, limits::NAME_CHARS)?;
        limits::chars("claims", serde_json::to_string(&self.claims)?.as_str(), limits::NOTE_CHARS)?;
        let scopes = self.scopes.get_or_insert_with(|| Scope::FOR_AGENTS.into());
        if !url::Url::parse(&self.issuer).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        {
            return Err(Error::invalid("`issuer` must be a URL."));
        }
        check_claims(&self.claims)?;
        if scopes.is_empty() || scopes.contains(&Scope::Review) || scopes.contains(&Scope::Admin) {
            return Err(Error::invalid("`scopes` takes `read`, `write` and `report`."));
        }
        let names_a_branch = self.claims.contains_key("ref") || self.claims.contains_key("sub");
        if scopes.contains(&Scope::Report) && !names_a_branch {
            return Err(Error::invalid(
                "`report` is for the default branch, so it needs the claim `ref`.",
            ));
        }
        Ok(())
    }
}

fn check_claims(claims: &Map<String, Value>) -> Result<()> {
    if !REPOSITORY_CLAIMS.iter().any(|&name| claims.contains_key(name)) {
        return Err(Error::invalid(format!(
            "`claims` must name the repository, with one of: {}.",
            REPOSITORY_CLAIMS.join(", ")
        )));
    }
    let is_blank = |text: &str| text.trim().is_empty();
    if claims.iter().any(|(name, value)| is_blank(name) || value.as_str().is_some_and(is_blank)) {
        return Err(Error::invalid("Each of `claims` needs a name and a value."));
    }
    if !claims.values().all(is_one_exact_value) {
        return Err(Error::invalid("Each of `claims` is one exact value, with no wildcard."));
    }
    if claims.values().filter_map(Value::as_str).any(looks_like_several_claims) {
        return Err(Error::invalid(
            "One of `claims` looks like several. Give each by itself, with no comma.",
        ));
    }
    Ok(())
}

fn is_one_exact_value(value: &Value) -> bool {
    match value {
        Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => !text.contains('*'),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    }
}

/// Whether a value seems to run on into the next claim, as in `42, ref=main`.
fn looks_like_several_claims(value: &str) -> bool {
    value.ends_with(',') || (value.contains([',', ' ']) && value.contains('='))
}

/// List the CI systems that the org trusts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListTrusts {
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListTrusts {
    type Output = Page<Trust>;
    const SPEC: Spec = Spec {
        name: "list_trusts",
        scope: Scope::Admin,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/trusts",
    };
}

/// Reads claims that a person typed as `NAME=VALUE`.
pub fn parse_claims<'a>(typed: impl IntoIterator<Item = &'a str>) -> Result<Map<String, Value>> {
    let mut claims = Map::new();
    for text in typed.into_iter().filter(|text| !text.trim().is_empty()) {
        let (name, value) = text.split_once('=').ok_or_else(|| {
            Error::invalid(format!("\"{}\" is not CLAIM=VALUE.", crate::text::quote(text)))
        })?;
        if claims.insert(name.trim().into(), value.trim().into()).is_some() {
            let name = crate::text::quote(name.trim());
            return Err(Error::invalid(format!(
                "The claim \"{name}\" is given twice. A trust matches one value; add one for each."
            )));
        }
    }
    Ok(claims)
}
