//! The operator's settings.

use std::num::NonZeroU32;

use teamlore_core::identity::keys::Secret;
use url::Url;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where clients reach this server.
    pub public_url: Url,
    /// Requests a minute for one credential.
    pub rate_limit: Option<NonZeroU32>,
    pub providers: Vec<Provider>,
    /// Says that authorization replies carry `iss`. They always do, but some clients then fail.
    pub advertises_iss: bool,

    /// Hosts that may be on a private network, or reached through the operator's proxy.
    pub allowed_hosts: Vec<String>,
    /// Lets URLs that others chose lead to this machine. Only tests set it.
    pub trusts_loopback: bool,
}

/// A single sign-on provider.
#[derive(Clone, Debug)]
pub struct Provider {
    pub protocol: Protocol,
    /// What its button says.
    pub name: String,
    /// The issuer, or GitHub's own address.
    pub url: String,
    pub client_id: String,
    pub client_secret: Secret,
    /// The operator vouches for every address that it gives, whatever it says of them.
    pub trusts_addresses: bool,
}

impl Settings {
    pub fn at(public_url: Url) -> Self {
        Self {
            public_url,
            rate_limit: None,
            providers: Vec::new(),
            advertises_iss: true,
            allowed_hosts: Vec::new(),
            trusts_loopback: false,
        }
    }

    /// The public URL, with no slash at its end.
    pub fn base(&self) -> &str {
        self.public_url.as_str().trim_end_matches('/')
    }

    /// Like [`Self::base`], for a link that a person opens. No browser opens a wildcard address.
    pub fn link_base(&self) -> String {
        self.base().replacen("//0.0.0.0", "//127.0.0.1", 1).replacen("//[::]", "//127.0.0.1", 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    OpenId,
    GitHub,
}
