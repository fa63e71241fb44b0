//! An app's authorization request, and the person's decision on it.

use serde::Deserialize;
use teamlore_core::{
    Error, Result,
    access::{Actor, Holder, Scope},
    id::KeyId,
    identity::{
        keys::Grant,
        oauth::{CLI, Client, scopes_in},
    },
};
use url::Url;

use super::{
    clients,
    grants::{Code, Consent, DeviceAnswer, UserCode},
};
use crate::{
    App,
    app::context::Resource,
    identity::sign_in::{self, Person},
};

/// The length of a SHA-256 hash in base64 without padding.
const S256_CHALLENGE_CHARS: usize = 43;

/// The query string of an authorization request.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    response_type: String,
    client_id: String,
    redirect_uri: Option<String>,
    code_challenge: String,
    code_challenge_method: String,
    scope: String,
    resource: String,
    state: Option<String>,
}

/// A request from a known client, with a redirect that is its own.
pub struct Authorization {
    pub client: Client,
    pub redirect: Url,
    resource: Option<Resource>,
    parameters: Parameters,
    issuer: String,
}

/// What a person ticked, as the member they chose to act as.
pub struct Choice<'a> {
    pub actor: &'a Actor,
    pub review: bool,
    pub admin: bool,
}

impl Choice<'_> {
    fn consent(&self, client: &Client, everyday: Vec<Scope>, resource: Resource) -> Consent {
        let mut scopes = everyday;
        if self.review {
            scopes.push(Scope::Review);
        }
        if self.admin {
            scopes.extend([Scope::Report, Scope::Admin]);
        }
        scopes.retain(|&scope| self.actor.can(scope));
        let grant = Grant {
            name: client.name.clone(),
            member: self.actor.member.clone(),
            holder: if client.id == CLI { Holder::Person } else { Holder::Agent },
            scopes,
            projects: None,
            expires_at: self.actor.expires_at,
        };
        Consent {
            client: client.id.clone(),
            org: self.actor.org,
            credential: KeyId::random(),
            resource,
            grant,
        }
    }
}

impl Authorization {
    /// Checks an authorization request. An error is shown to the person, because the redirect URI
    /// is not yet trusted.
    pub async fn check(app: &App, parameters: Parameters, issuer: String) -> Result<Self> {
        let client = clients::find(app, &parameters.client_id).await?;
        let redirect = match (&parameters.redirect_uri, &client.redirect_uris[..]) {
            (Some(asked), _) => client.redirect(asked),
            (None, [only]) => client.redirect(only),
            (None, _) => None,
        };
        let redirect = redirect.ok_or_else(|| {
            Error::invalid(
                "This app asked to be answered at an address that it has not registered.",
            )
        })?;
        let resource = match parameters.resource.as_str() {
            "" => Some(Resource::Mcp),
            named => Resource::named(named, &app.settings),
        };
        Ok(Self { client, redirect, resource, parameters, issuer })
    }

    /// Where to send the browser if the request is malformed.
    pub fn fault(&self) -> Option<Url> {
        let Parameters { response_type, code_challenge, code_challenge_method, .. } =
            &self.parameters;
        let is_s256 = code_challenge_method == "S256"
            && code_challenge.len() == S256_CHALLENGE_CHARS
            && !code_challenge.contains(char::is_control);
        let (error, description) = if response_type != "code" {
            ("unsupported_response_type", "Only `code` is supported.")
        } else if !is_s256 {
            ("invalid_request", "PKCE with S256 is required.")
        } else if self.resource.is_none() {
            (
                "invalid_target",
                "`resource` is not this server. Its operator may need to set TEAMLORE_PUBLIC_URL.",
            )
        } else {
            return None;
        };
        Some(self.answer(&[("error", error), ("error_description", description)]))
    }

    /// Returns the default scopes: `read` and `write`, or only `read` if that is all the app asks
    /// for.
    pub fn everyday_scopes(&self) -> Vec<Scope> {
        match scopes_in(&self.parameters.scope)[..] {
            [Scope::Read] => vec![Scope::Read],
            _ => Scope::FOR_AGENTS.to_vec(),
        }
    }

    fn answer(&self, fields: &[(&str, &str)]) -> Url {
        let mut url = self.redirect.clone();
        url.query_pairs_mut().extend_pairs(fields);
        if let Some(state) = &self.parameters.state {
            url.query_pairs_mut().append_pair("state", state);
        }
        url.query_pairs_mut().append_pair("iss", &self.issuer);
        url
    }

    /// Records the decision and returns where to send the browser. A `choice` of `None` is a
    /// refusal.
    pub async fn decide(&self, app: &App, choice: Option<Choice<'_>>) -> Result<Url> {
        if let Some(url) = self.fault() {
            return Ok(url);
        }
        let (Some(choice), Some(resource)) = (choice, self.resource) else {
            return Ok(self.answer(&[("error", "access_denied")]));
        };
        let code = Code {
            consent: choice.consent(&self.client, self.everyday_scopes(), resource),
            redirect: self.redirect.to_string(),
            challenge: self.parameters.code_challenge.clone(),
        };
        let mut tx = app.begin_global().await?;
        let code = tx.tickets().issue(&code).await?;
        tx.oauth().keep_client(&self.client.id).await?;
        tx.commit().await?;
        Ok(self.answer(&[("code", code.expose())]))
    }
}

/// Records the decision for the command line that displays the user code `typed`.
pub async fn decide_device(
    app: &App,
    person: &Person,
    typed: &str,
    choice: Option<Choice<'_>>,
) -> Result<()> {
    let guesser = format!("device {}", person.account.id);
    sign_in::count_guess(app, &guesser).await?;
    let mut tx = app.begin_global().await?;
    let code = tx.tickets().take_once::<UserCode>(&UserCode::secret(typed)).await?;
    let code = code.ok_or_else(|| {
        Error::invalid(
            "That code is wrong or has expired. Check it, or run `teamlore login` again.",
        )
    })?;
    let consent =
        choice.map(|it| it.consent(&Client::cli(), Scope::FOR_AGENTS.to_vec(), Resource::All));
    tx.tickets().issue_as(&code.answer, &DeviceAnswer(consent)).await?;
    tx.commit().await
}
