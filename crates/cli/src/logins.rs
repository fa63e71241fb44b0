//! Which server a command talks to, and with which credential. Each goes only to the server it came from.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    time::Duration,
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

/// A token is taken to last no longer than this, whatever the server says.
const MAX_TOKEN_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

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
        let expires_at = Utc::now() + tokens.expires_in.min(MAX_TOKEN_LIFE);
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
            let is_this_server = |current: &str| {
                http_url(current).is_ok_and(|current| origin(&current) == origin(url))
            };
            if logins.current.as_deref().is_some_and(is_this_server) {
                logins.current = None;
            }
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

/// Returns the owner's key of the server at `url`, if that runs on this machine.
fn owners_key(url: &Url) -> Option<Secret> {
    let (own_url, key) = local_access()?;
    (origin(&own_url) == origin(url)).then_some(key)
}

/// Whether the server runs on this machine, which then has its owner's key.
pub fn has_owners_key(url: &Url) -> bool {
    owners_key(url).is_some()
}

/// Returns the server that is used when a command names none: TEAMLORE_URL, the last login's, the one
/// on this machine, or the default. With TEAMLORE_TOKEN (`has_key`) the last login is passed over, so that
/// no `login` redirects that key. With TEAMLORE_DATA_DIR, the server in that folder comes before it.
fn usual_url(has_key: bool) -> Result<Url> {
    if let Some(url) = setting("TEAMLORE_URL") {
        return server_url(&url).context("TEAMLORE_URL");
    }
    if (has_key || setting("TEAMLORE_DATA_DIR").is_some())
        && let Some((url, _)) = local_access()
    {
        return Ok(url);
    }
    if has_key {
        return http_url(DEFAULT_URL);
    }
    if let Some(current) = Logins::read()?.current {
        return http_url(&current);
    }
    match local_access() {
        Some((url, _)) => Ok(url),
        None => http_url(DEFAULT_URL),
    }
}

pub struct Server {
    pub url: Url,
    /// TEAMLORE_TOKEN, if it is for this server.
    key: Option<Secret>,
}

/// When a login's access token is refreshed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    IfExpiring,
    Now,
}

impl Server {
    /// `named` may come from a repository's settings, so TEAMLORE_TOKEN does not follow it elsewhere.
    pub fn find(named: Option<&str>) -> Result<Self> {
        let key = setting("TEAMLORE_TOKEN").map(|key| Secret::from(key.as_str()));
        let usual = usual_url(key.is_some())?;
        let Some(named) = named else { return Ok(Self { url: usual, key }) };
        let url = server_url(named)?;
        let key = if origin(&url) == origin(&usual) { key } else { None };
        Ok(Self { url, key })
    }

    /// Tells whose an offline copy or a queued memory is, without asking the server. It is a short hash of
    /// the credential, with a prefix so that it is no part of the hash that the server keeps.
    pub fn fingerprint(&self) -> Result<String> {
        let known = if let Some(key) = &self.key {
            key.clone()
        } else if let Some(login) = Logins::read()?.servers.get(&origin(&self.url)) {
            login.id.as_str().into()
        } else {
            owners_key(&self.url).context("you are not signed in")?
        };
        Ok(hex::encode(&sha256(format!("offline {}", known.expose()))[..8]))
    }

    /// Where a GitHub job gets its ID token, and with what. The token goes only to the server that the job names.
    fn github_job(&self) -> Option<(String, String)> {
        let named = server_url(&setting("TEAMLORE_URL")?).ok()?;
        if named != self.url {
            return None;
        }
        Some((setting("ACTIONS_ID_TOKEN_REQUEST_URL")?, setting("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?))
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(Client::new(self.url.clone(), self.credential(Refresh::IfExpiring).await?)?)
    }

    /// Whether there is anything to sign in with. The server is not asked.
    pub fn has_credential(&self) -> Result<bool> {
        Ok(self.key.is_some()
            || self.github_job().is_some()
            || Logins::read()?.servers.contains_key(&origin(&self.url))
            || has_owners_key(&self.url))
    }

    /// Returns the first of: TEAMLORE_TOKEN, a GitHub job's token, a login, and on the server's own
    /// machine its owner's key.
    pub async fn credential(&self, refresh: Refresh) -> Result<Secret> {
        if let Some(key) = &self.key {
            return Ok(key.clone());
        }
        let url = &self.url;
        let origin = origin(&self.url);
        if let Some((address, token)) = self.github_job() {
            let org = setting("TEAMLORE_ORG").unwrap_or("default".into());
            let audience = trusts::audience(url.as_str(), &org);
            return Ok(github_id_token(http_url(&address)?, &token, &audience).await?);
        }
        let Some(login) = Logins::read()?.servers.get(&origin).cloned() else {
            return owners_key(url).with_context(|| {
                format!(
                    "no key; run `teamlore login {origin}`, or set TEAMLORE_URL and TEAMLORE_TOKEN. \
                     With no server, run `teamlore init --no-server`"
                )
            });
        };
        if refresh == Refresh::IfExpiring && login.expires_at > Utc::now() + REFRESH_MARGIN {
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
                    Err(error) => return Err(error.into()),
                    Ok(tokens) => Login { id: login.id, ..tokens.into() },
                };
            }
            Ok(stored.access_token.clone())
        })
        .await
    }
}
