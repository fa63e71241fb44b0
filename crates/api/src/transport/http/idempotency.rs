//! Runs a request that carries an `Idempotency-Key` once, however often it is sent.
//!
//! The reply is stored encrypted, under a key made from the request itself. So the database holds
//! no readable copy of it, and only a repeat of the request can open it.

use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use regex::regex;
use serde_json::{Value, json};
use teamlore_core::{Code, Error, Result, id::MemoryId, limits, text::sha256};
use teamlore_store::{Claim, OrgTx, SealedReply};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Endpoint,
    app::{context::Context, dispatch::Reply},
};

/// A repeat of a request that is still running waits for its reply: this long, `MAX_POLLS` times.
const POLL: Duration = Duration::from_millis(100);
const MAX_POLLS: usize = 100;
const RENEWAL: Duration = Duration::from_secs(2);
const MAX_KEY_CHARS: usize = 255;

pub(super) async fn once(
    entry: &'static Endpoint,
    cx: Context,
    key: &str,
    mut input: Value,
) -> Result<Reply> {
    limits::chars("Idempotency-Key", key, MAX_KEY_CHARS)?;
    let key = format!("{}\n{key}", cx.actor.credential);
    let mut request = json!([entry.spec.name, cx.default_project, input]);
    request.sort_all_objects();
    let request = request.to_string();
    let key_hash = sha256(&key);
    let request_hash = sha256(&request);
    let seal = Seal::new(&format!("{key}\n{request}"))?;

    for _ in 0..MAX_POLLS {
        let mut tx = cx.begin().await?;
        let already_done = |why: &str| {
            let detail =
                format!("This request was carried out, but {why}. Look up what it changed.");
            Err(Error::new(Code::AlreadyExists, detail))
        };
        match tx.requests().claim(&key_hash, &request_hash, entry.is_repeatable).await? {
            Claim::Granted => {
                // The operation runs in its own task, so that a client that hangs up leaves a
                // finished record to retry against.
                let run = tokio::spawn(run(entry, cx, tx, key_hash, seal, input.take()));
                return run.await.map_err(Error::internal)?;
            }
            Claim::Finished(sealed) => return seal.open(sealed),
            Claim::UsedForAnotherRequest => {
                let detail = "This Idempotency-Key was used for another request. Use a new one.";
                return Err(Error::new(Code::IdempotencyKeyReused, detail));
            }
            Claim::ReplyLost => return already_done("its reply was lost"),
            Claim::ReplyWithheld => {
                return already_done(
                    "its reply may hold text that was purged or is closed to you now",
                );
            }
            Claim::Running => drop(tx),
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::new(Code::InProgress, "This request is still running. Send it again shortly."))
}

async fn run(
    entry: &Endpoint,
    cx: Context,
    claim: OrgTx,
    key_hash: Vec<u8>,
    seal: Seal,
    input: Value,
) -> Result<Reply> {
    claim.commit().await?;
    let mut acting = cx.clone();
    acting.request = Some(key_hash.clone());
    let renewing = AbortOnDropHandle::new(tokio::spawn(renew(cx.clone(), key_hash.clone())));
    let outcome = entry.call(acting, input).await;
    drop(renewing);

    let mut tx = cx.begin().await?;
    match &outcome {
        Ok(reply) => {
            let mut body = reply.body.clone();
            (entry.hide_credential)(&mut body);
            let body = body.to_string();
            let sealed = seal.close(reply.http_status, &body)?;
            tx.requests().finish(&key_hash, &sealed, &memories_named(&body)).await?;
        }
        Err(_) => tx.requests().release(&key_hash).await?,
    }
    tx.commit().await?;
    outcome
}

/// Shows other requests with this key that this one is still running.
async fn renew(cx: Context, key_hash: Vec<u8>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Ok(mut tx) = cx.begin().await
            && tx.requests().renew(&key_hash).await.is_ok()
        {
            tx.commit().await.ok();
        }
    }
}

/// Returns the memories that a reply mentions. Purging any of them erases the stored reply.
fn memories_named(reply: &str) -> Vec<MemoryId> {
    let id_pattern = regex!("mem_[a-z0-9]{12}");
    id_pattern.find_iter(reply).filter_map(|id| id.as_str().parse().ok()).collect()
}

/// Encrypts and decrypts a stored reply.
struct Seal(RandomizedNonceKey);

impl Seal {
    fn new(secret: &str) -> Result<Self> {
        RandomizedNonceKey::new(&AES_256_GCM, &sha256(secret)).map(Self).map_err(Error::internal)
    }

    fn close(&self, http_status: u16, body: &str) -> Result<SealedReply> {
        let mut sealed = body.as_bytes().to_vec();
        let nonce =
            self.0.seal_in_place_append_tag(Aad::empty(), &mut sealed).map_err(Error::internal)?;
        Ok(SealedReply { http_status, body: [nonce.as_ref(), &sealed[..]].concat() })
    }

    fn open(&self, mut sealed: SealedReply) -> Result<Reply> {
        let (nonce, body) = sealed.body.split_at_mut(NONCE_LEN);
        let nonce = Nonce::try_assume_unique_for_key(nonce).map_err(Error::internal)?;
        let body = self.0.open_in_place(nonce, Aad::empty(), body).map_err(Error::internal)?;
        Ok(Reply { http_status: sealed.http_status, body: serde_json::from_slice(body)? })
    }
}
