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
const NAMES_A_REPOSITORY: [&str; 5] =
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
        self.claims
            .iter()
            .all(|(name, wanted)| claims.get(name).is_some_and(|it| plain(it) == plain(wanted)))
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
        let has = |name: &str| self.claims.contains_key(name);
        let fault: String =
            if !url::Url::parse(&self.issuer).is_ok_and(|it| it.scheme().starts_with("http")) {
                "`issuer` must be a URL.".into()
            } else if !NAMES_A_REPOSITORY.into_iter().any(has) {
                format!(
                    "`claims` must name the repository, with one of: {}.",
                    NAMES_A_REPOSITORY.join(", ")
                )
            } else if self.claims.iter().any(|(name, value)| {
                name.trim().is_empty() || value.as_str().is_some_and(|it| it.trim().is_empty())
            }) {
                "Each of `claims` needs a name and a value.".into()
            } else if self.claims.values().any(|value| {
                value.is_null()
                    || value.is_array()
                    || value.is_object()
                    || value.to_string().contains('*')
            }) {
                "Each of `claims` is one exact value, with no wildcard.".into()
            } else if self
                .claims
                .values()
                .flat_map(Value::as_str)
                .any(|it| it.ends_with(',') || it.contains([',', ' ']) && it.contains('='))
            {
                "One of `claims` looks like several. Give each by itself, with no comma.".into()
            } else if scopes.is_empty()
                || scopes.contains(&Scope::Review)
                || scopes.contains(&Scope::Admin)
            {
                "`scopes` takes `read`, `write` and `report`.".into()
            } else if scopes.contains(&Scope::Report) && !has("ref") && !has("sub") {
                "`report` is for the default branch, so it needs the claim `ref`.".into()
            } else {
                return Ok(());
            };
        Err(Error::invalid(fault))
    }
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
