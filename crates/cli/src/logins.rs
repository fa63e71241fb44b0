//! Which server a command talks to, and with which credential. Each goes only to the server it came from.

use std::{
    collections::BTreeMap,
    fs::{
        File, {self},
    },
};

use anyhow::{Context, Result, bail};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use teamlore_client::{Client, OAuth, Tokens, github_id_token};
use teamlore_core::{
    identity::{keys::Secret, trusts},
    text::sha256,
};
use url::Url;

use crate::settings::{DEFAULT_URL, config_folder, http_url, origin, server_url, setting};

const FILE: &str = "logins.json";
/// A token that expires sooner than this is refreshed first, since it might not outlast a long
/// command.
const REFRESH_MARGIN: TimeDelta = TimeDelta::minutes(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// Identifies the login, and stays the same when its tokens are renewed.
    id: String,
    access_token: Secret,
    expires_at: DateTime<Utc>,
    pub refresh_token: Secret,
}

impl From<Tokens> for Login {
    fn from(tokens: Tokens) -> Self {
        let expires_at = Utc::now() + tokens.expires_in.min(std::time::Duration::from_secs(86_400));
        Self {
            id: teamlore_core::id::random_text(16),
            access_token: tokens.access_token,
            expires_at,
            refresh_token: tokens.refresh_token,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Logins {
    /// The server last signed in to.
    current: Option<String>,
    servers: BTreeMap<String, Login>,
}

impl Logins {
    fn read() -> Result<Self> {
        let Some(path) = config_folder().ok().map(|it| it.join(FILE)).filter(|it| it.exists())
        else {
            return Ok(Self::default());
        };
        serde_json::from_str(&crate::files::read_unguarded(&path)?)
            .with_context(|| format!("{} is damaged; delete it and sign in again", path.display()))
    }

    /// Changes the stored logins under a lock, since a refresh token works once and an editor runs
    /// many bridges.
    async fn update<T>(change: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let folder = config_folder()?;
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("logins.lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        let mut logins = Self::read()?;
        let outcome = change(&mut logins).await?;
        crate::files::write_private(&folder.join(FILE), &serde_json::to_vec_pretty(&logins)?)?;
        Ok(outcome)
    }

    /// Stores a server's login, or removes it if `login` is `None`. Returns the previous login.
    pub async fn set(url: &Url, login: Option<Login>) -> Result<Option<Login>> {
        Self::update(async |logins| {
            let earlier = logins.servers.remove(&origin(url));
            logins.current.take_if(|it| http_url(it).is_ok_and(|it| origin(&it) == origin(url)));
            if let Some(login) = login {
                logins.servers.insert(origin(url), login);
                logins.current = Some(url.to_string());
            }
            Ok(earlier)
        })
        .await
    }
}

/// Returns the URL and the owner's key of the server that uses this machine's data folder.
#[cfg(feature = "server")]
pub fn local_access() -> Option<(Url, Secret)> {
    let data = std::env::var_os("TEAMLORE_DATA_DIR").map(Into::into);
    let folders = teamlore_embedded_pg::Folders::resolve(data, None).ok()?;
    teamlore_api::operator::data_files::url_and_owner_key(&folders.data)
}

#[cfg(not(feature = "server"))]
fn local_access() -> Option<(Url, Secret)> {
    None
}

/// Whether the server runs on this machine, which then has its owner's key.
pub fn has_owners_key(url: &Url) -> bool {
    local_access().is_some_and(|(own, _)| origin(&own) == origin(url))
}

pub struct Server {
    pub url: Url,
    /// TEAMLORE_TOKEN, if it is for this server.
    key: Option<Secret>,
}

impl Server {
    /// `named` may come from a repository's settings, so TEAMLORE_TOKEN does not follow it elsewhere.
    pub fn find(named: Option<&str>) -> Result<Self> {
        let key = setting("TEAMLORE_TOKEN").map(|key| Secret::from(key.as_str()));
        let usual = match (
            setting("TEAMLORE_URL"),
            key.is_some() || setting("TEAMLORE_DATA_DIR").is_some(),
        ) {
            (Some(url), _) => Some(server_url(&url).context("TEAMLORE_URL")?),
            (None, true) => local_access().map(|(url, _)| url),
            (None, false) => None,
        };
        let usual = match (usual, &key) {
            (Some(url), _) => url,
            (None, Some(_)) => http_url(DEFAULT_URL)?,
            (None, None) => http_url(
                &Logins::read()?
                    .current
                    .or_else(|| Some(local_access()?.0.into()))
                    .unwrap_or(DEFAULT_URL.into()),
            )?,
        };
        let url = named.map_or_else(|| Ok(usual.clone()), server_url)?;
        Ok(Self { key: key.filter(|_| origin(&url) == origin(&usual)), url })
    }

    /// Tells one credential from another without asking the server, and without giving it away.
    pub fn fingerprint(&self) -> Result<String> {
        let own = || {
            local_access().filter(|(url, _)| origin(url) == origin(&self.url)).map(|(_, key)| key)
        };
        let login = if self.key.is_none() {
            Logins::read()?.servers.remove(&origin(&self.url))
        } else {
            None
        };
        let known = login
            .map(|it| it.id.as_str().into())
            .or(self.key.clone())
            .or_else(own)
            .context("you are not signed in")?;
        Ok(hex::encode(&sha256(format!("offline {}", known.expose()))[..8]))
    }

    /// Where a GitHub job gets its ID token, and with what. The token goes only to the server that the job names.
    fn github_job(&self) -> Option<(String, String)> {
        let named = server_url(&setting("TEAMLORE_URL")?).ok()?;
        let job =
            setting("ACTIONS_ID_TOKEN_REQUEST_URL").zip(setting("ACTIONS_ID_TOKEN_REQUEST_TOKEN"));
        job.filter(|_| named == self.url)
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(Client::new(self.url.clone(), self.credential(false).await?)?)
    }

    /// Whether there is anything to sign in with. The server is not asked.
    pub fn has_credential(&self) -> Result<bool> {
        Ok(self.key.is_some()
            || self.github_job().is_some()
            || Logins::read()?.servers.contains_key(&origin(&self.url))
            || has_owners_key(&self.url))
    }

    /// TEAMLORE_TOKEN, a GitHub job's token, a login, or on the server's own machine its owner's key. `renew` refreshes a login early.
    pub async fn credential(&self, renew: bool) -> Result<Secret> {
        if let Some(key) = &self.key {
            return Ok(key.clone());
        }
        let url = &self.url;
        let origin = origin(&self.url);
        if let Some((address, token)) = self.github_job() {
            let audience = trusts::audience(
                url.as_str(),
                &setting("TEAMLORE_ORG").unwrap_or("default".into()),
            );
            return Ok(github_id_token(http_url(&address)?, &token, &audience).await?);
        }
        let Some(login) = Logins::read()?.servers.remove(&origin) else {
            let owner_key =
                local_access().filter(|(own, _)| self::origin(own) == origin).map(|(_, key)| key);
            return owner_key.with_context(|| {
                format!(
                    "no key; run `teamlore login {origin}`, or set TEAMLORE_URL and TEAMLORE_TOKEN. With no server, run `teamlore init --no-server`"
                )
            });
        };
        if !renew && login.expires_at > Utc::now() + REFRESH_MARGIN {
            return Ok(login.access_token);
        }
        Logins::update(async |logins| {
            let Some(stored) = logins.servers.get_mut(&origin) else { bail!("you are signed out") };
            // If the refresh token has changed, another process has just refreshed this login.
            if stored.refresh_token.expose() == login.refresh_token.expose() {
                *stored = match OAuth::new(url)?.refresh(&stored.refresh_token).await {
                    Err(teamlore_client::Error::OAuth { code, .. }) if code == "invalid_grant" => {
                        bail!("your sign-in has ended; run `teamlore login {origin}`")
                    }
                    tokens => Login { id: login.id, ..tokens?.into() },
                };
            }
            Ok(stored.access_token.clone())
        })
        .await
    }
}
