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
    memories::{Anchor, GitHead},
    projects::ProjectRef,
    text::sha256,
};
use teamlore_mcp_bridge::{Bridge, Host};
use tokio::sync::Mutex;

use crate::{
    checkout::{Checkout, anchors, changed_here::ChangedHere},
    instructions,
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
    /// With no key of its own, so that its connections outlive each token.
    client: Client,
    editor: std::sync::OnceLock<String>,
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

/// Quotes the lines of anchors such as `src/a.rs:10-20`, and returns the anchors. Any other field
/// of one stays, for the server to refuse.
fn complete_anchors(given: &mut Value) -> Result<Vec<Anchor>> {
    if let Some(text) = given.as_str() {
        *given =
            serde_json::from_str(text).unwrap_or_else(|_| text.split(',').map(str::trim).collect());
    }
    let each = match given {
        Value::Array(items) => &mut items[..],
        one => std::slice::from_mut(one),
    };
    let mut completed = Vec::new();
    for given in each {
        let Some(path) = given.as_str().or(given["path"].as_str()) else { continue };
        let anchor = match given["quote"].as_str() {
            Some(quote) => Anchor {
                quote: Some(quote.into()),
                ..anchors::typed(teamlore_core::text::paths::with_lines(path).0)?
            },
            None => anchors::typed(path)?,
        };
        if !given.is_object() {
            *given = json!({});
        }
        given["path"] = json!(anchor.path);
        given["quote"] = json!(anchor.quote);
        completed.push(anchor);
    }
    Ok(completed)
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

    fn meet(&self, editor: &str) {
        self.editor.get_or_init(|| editor.into());
    }

    fn head(&self) -> GitHead {
        Checkout::here().map(|checkout| checkout.head()).unwrap_or_default()
    }

    fn complete(&self, operation: &str, arguments: &mut Value) -> Result<Vec<String>> {
        let anchors =
            arguments.get_mut("anchors").map(complete_anchors).transpose()?.unwrap_or_default();
        if operation == "remember" && self.project.is_none() && arguments["project"].is_null() {
            // Without git there is no project, and what is meant for a restricted one would go to the whole org.
            Checkout::here_or_why_not()?;
        }
        let Some(checkout) = Checkout::here().filter(|_| arguments.is_object()) else {
            return Ok(Vec::new());
        };
        if operation == "remember" {
            // In the arguments as well as the headers, so that the offline queue keeps them.
            if arguments["branch"].is_null() {
                let head = checkout.head();
                arguments["branch"] = json!(head.branch);
                arguments["commit"] = json!(head.commit);
            }
            arguments["on_default_branch"] = checkout.default_branch_has(&anchors).into();
        }
        if operation == "context" && arguments["known_blocks"].is_null() {
            let editor = self.editor.get().map_or("", String::as_str);
            let files = instructions::read_by(
                editor,
                &std::env::current_dir()?.canonicalize()?,
                &checkout.root,
            );
            arguments["known_blocks"] = json!(instructions::known_blocks(files, &checkout.root));
        }
        // An edit may carry over an anchor that is broken already.
        checkout.check_new_anchors(&anchors).or_else(|error| {
            if operation == "remember" { Err(error) } else { Ok(vec![format!("{error}.")]) }
        })
    }

    fn amend<'a>(
        &'a self,
        operation: &'a str,
        arguments: &'a Value,
        reply: &'a mut Value,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'a>> {
        Box::pin(async move {
            // An answer from the offline copy has a notice, and there is no server to ask.
            if !["recall", "context"].contains(&operation)
                || !arguments["as_of"].is_null()
                || !reply["notice"].is_null()
            {
                return;
            }
            let Ok(token) = self.token(None).await else { return };
            let changed = ChangedHere::new(
                &self.client.with_key(token),
                Checkout::here(),
                self.project.clone(),
            );
            match changed {
                Some(changed) if operation == "recall" => changed.mark_recalled(reply).await,
                Some(changed) => changed.trim_briefing(reply).await,
                None => {}
            }
        })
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
        let client = Client::new(url.clone(), "".into())?;
        Bridge::new(
            &url,
            project.clone(),
            ThisMachine {
                server,
                project,
                client,
                editor: std::sync::OnceLock::new(),
                held: Mutex::default(),
            },
        )?
        .run()
        .await
    }
}
