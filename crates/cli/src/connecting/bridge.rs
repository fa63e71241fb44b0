//! `teamlore mcp`, and the token that it and the hook act with.

use std::{
    pin::Pin,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    Code,
    identity::keys::{AgentToken, NarrowToken, Secret},
    projects::ProjectRef,
    text::sha256,
};
use teamlore_mcp_bridge::{Bridge, Host};
use tokio::sync::Mutex;

use crate::{
    checkout::{
        Checkout, {self},
    },
    logins::Server,
    offline::OfflineStore,
};

#[derive(Args)]
pub struct Mcp {
    /// [default: the server in use]
    #[arg(long)]
    url: Option<String>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
}

/// Cut down by the server to `read` and `write`, whoever is signed in.
pub async fn agent_token(server: &Server) -> Result<AgentToken> {
    let client = Client::new(server.url.clone(), server.credential(false).await?)?;
    match client.call(&NarrowToken {}).await {
        Err(teamlore_client::Error::Refused(problem)) if problem.code == Code::Unauthenticated => {
            Ok(client.with_key(server.credential(true).await?).call(&NarrowToken {}).await?)
        }
        token => Ok(token?),
    }
}

struct ThisMachine {
    server: Server,
    project: Option<ProjectRef>,
    held: Mutex<Option<(Secret, Instant)>>,
}

/// Where the answer to a message is kept, if an editor needs it to start.
fn greeting_file(message: &Value) -> Option<String> {
    let method = message["method"]
        .as_str()
        .filter(|it| ["initialize", "server/discover"].contains(it) || it.ends_with("/list"))?;
    let params = &message["params"];
    let asked = json!([
        method,
        params["protocolVersion"],
        params["_meta"]["io.modelcontextprotocol/protocolVersion"]
    ]);
    Some(format!("mcp-{}.json", hex::encode(&sha256(asked.to_string())[..8])))
}

impl Host for ThisMachine {
    fn keep(&self, message: &Value, result: &Value) {
        if let Some(file) = greeting_file(message) {
            OfflineStore::of(&self.server).and_then(|local| local.write(&file, result)).ok();
        }
    }

    fn answer_offline(&self, message: &Value) -> Option<Result<Value>> {
        let local = OfflineStore::of(&self.server).ok()?;
        let answer = match (message["method"].as_str()?, message["params"]["name"].as_str()) {
            ("ping", _) => return Some(Ok(json!({}))),
            ("tools/call", Some("remember")) => OfflineStore::enqueue,
            ("tools/call", Some("recall")) => OfflineStore::recall,
            _ => return local.read(&greeting_file(message)?).transpose(),
        };
        let reply = answer(&local, message["params"]["arguments"].clone(), self.project.clone());
        Some(reply.map(|it| json!({ "resultType": "complete", "content": [{ "type": "text", "text": it.to_string() }] })))
    }

    /// Quotes the lines of anchors such as `src/a.rs:10-20`, also inside `execute`.
    fn complete(&self, arguments: &mut Value) -> Result<()> {
        let path =
            if arguments.get("anchors").is_some() { "/anchors" } else { "/arguments/anchors" };
        let Some(anchors) = arguments.pointer_mut(path) else { return Ok(()) };
        if let Some(text) = anchors.as_str() {
            *anchors = serde_json::from_str(text)
                .unwrap_or_else(|_| text.split(',').map(str::trim).collect());
        }
        for anchor in if anchors.is_array() {
            anchors.as_array_mut().map_or(&mut [][..], |it| it)
        } else {
            std::slice::from_mut(anchors)
        } {
            if let (Some(typed), None) =
                (anchor.as_str().or(anchor["path"].as_str()), anchor["quote"].as_str())
            {
                *anchor = json!(checkout::anchor(typed)?);
            }
        }
        Ok(())
    }

    fn token<'a>(
        &'a self,
        refused: Option<&'a Secret>,
    ) -> Pin<Box<dyn Future<Output = Result<Secret>> + Send + 'a>> {
        Box::pin(async move {
            let mut held = self.held.lock().await;
            held.take_if(|(token, until)| {
                *until < Instant::now() || refused.is_some_and(|it| it.expose() == token.expose())
            });
            if let Some((token, _)) = &*held {
                return Ok(token.clone());
            }
            let AgentToken { token, expires_in } = agent_token(&self.server).await?;
            let until = Instant::now()
                + Duration::from_secs(expires_in.clamp(0, 86_400).unsigned_abs() * 9 / 10);
            Ok(held.insert((token, until)).0.clone())
        })
    }
}

impl Mcp {
    pub async fn run(self) -> Result<()> {
        let server = Server::find(self.url.as_deref())?;
        let project = self.project.or_else(|| Checkout::here()?.project());
        let url = server.url.clone();
        Bridge::new(&url, project.clone(), ThisMachine { server, project, held: Mutex::default() })?
            .run()
            .await
    }
}
