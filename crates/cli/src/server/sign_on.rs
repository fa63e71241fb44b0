//! The settings for single sign-on.

use std::env;

use anyhow::{Context, Result};
use clap::Args;
use teamlore_api::{Protocol, Provider};
use teamlore_core::text::tidy;

use crate::settings::http_url;

#[derive(Args)]
#[command(next_help_heading = "Signing in")]
pub struct SignOn {
    /// An OpenID Connect provider's issuer; the secret is read from TEAMLORE_OIDC_CLIENT_SECRET.
    #[arg(long, env = "TEAMLORE_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// This server's client id there.
    #[arg(long, env = "TEAMLORE_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// What its button calls it.
    #[arg(long, env = "TEAMLORE_OIDC_NAME", default_value = "single sign-on", value_name = "NAME")]
    oidc_name: String,
    /// Take every address that it gives as verified. Only for a provider where people cannot change their own.
    #[arg(long, env = "TEAMLORE_OIDC_TRUST_EMAIL", default_value_t = false, value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set)]
    oidc_trust_email: bool,
    /// A GitHub OAuth app's id; the secret is read from TEAMLORE_GITHUB_CLIENT_SECRET.
    #[arg(long, env = "TEAMLORE_GITHUB_CLIENT_ID", value_name = "ID")]
    github_client_id: Option<String>,
    /// For GitHub Enterprise Server.
    #[arg(
        long,
        env = "TEAMLORE_GITHUB_URL",
        default_value = "https://github.com",
        value_name = "URL"
    )]
    github_url: String,

    /// Hosts of webhooks, CI issuers and OAuth clients that may be private, or reached through HTTPS_PROXY, with commas between.
    #[arg(long, env = "TEAMLORE_ALLOWED_HOSTS", value_delimiter = ',', value_name = "HOSTS")]
    pub allowed_hosts: Vec<String>,
    /// False for Codex 0.143 to 0.146, which fail when `iss` is advertised.
    #[arg(long, env = "TEAMLORE_ADVERTISE_ISS", default_value_t = true, value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set)]
    pub advertise_iss: bool,
}

fn provider(
    protocol: Protocol,
    prefix: &str,
    name: &str,
    url: Option<String>,
    client_id: Option<String>,
) -> Result<Provider> {
    let url = url.with_context(|| format!("{prefix}_ISSUER is not set"))?;
    http_url(&url)?;
    let secret = tidy(env::var(format!("{prefix}_CLIENT_SECRET")).ok())
        .with_context(|| format!("{prefix}_CLIENT_SECRET is not set"))?;
    Ok(Provider {
        protocol,
        name: name.into(),
        url: url.trim_end_matches('/').into(),
        client_id: client_id.with_context(|| format!("{prefix}_CLIENT_ID is not set"))?,
        client_secret: secret.as_str().into(),
        trusts_addresses: false,
    })
}

impl SignOn {
    pub fn providers(&self) -> Result<Vec<Provider>> {
        let mut providers = Vec::new();
        let issuer = tidy(self.oidc_issuer.clone());
        let oidc_id = tidy(self.oidc_client_id.clone());
        if issuer.is_some() || oidc_id.is_some() {
            let oidc =
                provider(Protocol::OpenId, "TEAMLORE_OIDC", &self.oidc_name, issuer, oidc_id)?;
            providers.push(Provider { trusts_addresses: self.oidc_trust_email, ..oidc });
        }
        let github_id = tidy(self.github_client_id.clone());
        if github_id.is_some() {
            let url = Some(self.github_url.clone());
            providers.push(provider(
                Protocol::GitHub,
                "TEAMLORE_GITHUB",
                "GitHub",
                url,
                github_id,
            )?);
        }
        Ok(providers)
    }
}
