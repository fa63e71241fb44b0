//! Rate limits: for one credential, for its org, and for a client that is not signed in. Each replica counts for itself.

use std::{
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use moka::sync::Cache;
use teamlore_core::{Error, Result, access::Actor, addresses::is_public};

use crate::Settings;

/// An org's default rate limit, as a multiple of the limit for one credential.
const ORG_SHARE: NonZeroU32 = NonZeroU32::new(5).expect("it is not zero");

/// Requests a minute from one address, for each kind of [`Anonymous`] request.
const ANONYMOUS_LIMIT: NonZeroU32 = NonZeroU32::new(600).expect("it is not zero");
/// Each registration is kept for a month, so all clients together have a limit too.
const REGISTRATION_LIMIT: NonZeroU32 = NonZeroU32::new(6_000).expect("it is not zero");

tokio::task_local! {
    /// The address of the client whose request is being answered.
    pub(crate) static CLIENT_ADDRESS: Option<IpAddr>;
}

/// What a client that is not signed in can make the server store, hash or fetch. Each is counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Anonymous {
    Registration,
    DeviceCode,
    Password,
    SingleSignOn,
    /// A client's document, or an issuer's keys.
    Fetch,
}

/// Finds the client behind any proxies. Only a peer on a private network is believed about whom it forwards for.
pub(crate) fn client_address(peer: IpAddr, forwarded_for: &str) -> IpAddr {
    let mut client = peer;
    for hop in forwarded_for.rsplit(',').map_while(|hop| hop.trim().parse().ok()) {
        if is_public(client) {
            break;
        }
        client = hop;
    }
    match client.to_canonical() {
        // One machine commonly has a whole /64.
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// A limiter for each caller and limit, so that a changed limit gets a new one.
pub(crate) struct Limiters(Cache<(String, NonZeroU32), Arc<DefaultDirectRateLimiter>>);

impl Default for Limiters {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(100_000).time_to_idle(Duration::from_secs(120)).build())
    }
}

pub(crate) fn org_limit(settings: &Settings, actor: &Actor) -> Option<NonZeroU32> {
    let own = actor.org_rate_limit.and_then(|it| NonZeroU32::new(it.try_into().ok()?));
    own.or(settings.rate_limit.map(|it| it.saturating_mul(ORG_SHARE)))
}

impl Limiters {
    pub fn count_anonymous(&self, request: Anonymous) -> Result<()> {
        let client = CLIENT_ADDRESS.try_get().ok().flatten();
        self.count(
            format!("{request:?} {client:?}"),
            "A client that is not signed in",
            Some(ANONYMOUS_LIMIT),
        )?;
        if request == Anonymous::Registration {
            self.count("registrations", "Apps that register", Some(REGISTRATION_LIMIT))?;
        }
        Ok(())
    }

    /// Counts a request by `who`, which messages call `noun`.
    pub fn count(&self, who: impl ToString, noun: &str, limit: Option<NonZeroU32>) -> Result<()> {
        let Some(limit) = limit else { return Ok(()) };
        let limiter = self.0.get_with((who.to_string(), limit), || {
            Arc::new(RateLimiter::direct(Quota::per_minute(limit)))
        });
        limiter.check().map_err(|until| {
            Error::rate_limited(
                format!("{noun} may make {limit} requests a minute. Slow down."),
                until.wait_time_from(limiter.clock().now()),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_private_peer_is_believed_about_whom_it_forwards_for() {
        for (peer, forwarded_for, client) in [
            ("8.8.8.8", "1.1.1.1", "8.8.8.8"),
            ("127.0.0.1", "", "127.0.0.1"),
            ("127.0.0.1", "9.9.9.9, 1.1.1.1, 10.0.0.2", "1.1.1.1"),
            ("10.0.0.1", "unknown, 192.168.1.5", "192.168.1.5"),
            ("2606:4700:1:2:3:4:5:6", "", "2606:4700:1:2::"),
        ] {
            assert_eq!(client_address(peer.parse().unwrap(), forwarded_for).to_string(), client);
        }
    }
}
