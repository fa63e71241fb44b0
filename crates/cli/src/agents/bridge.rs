//! `teamlore mcp`, and the token that it and the hook act with.

use std::{
    pin::Pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    Code,
    code::{anchors::Mend, files::notes::WriteNotes},
    id::MemoryId,
    identity::keys::{AgentToken, NarrowToken, Secret},
    memories::{Anchor, FileWish, GitHead},
    operation::{Operation, Parser},
    projects::ProjectRef,
    search::briefing::Briefing,
    text::{paths, sha256},
};
use teamlore_mcp_bridge::{Bridge, Host};
use tokio::sync::Mutex;

use super::{
    committed::{files_alone, is_server_named, project_of},
    files_mcp,
    instructions::Instructions,
};
use crate::{
    checkout::{Checkout, anchors, changed_here},
    local::{
        OfflineStore, changed_entries::test_briefing, knowledge::Knowledge,
        memory_files::MemoryFiles, mending::Mending, notes::Plan,
    },
    logins::{Refresh, Server},
};

/// A token is held for no longer than this, whatever the server says.
const MAX_TOKEN_SECONDS: i64 = 24 * 60 * 60;

#[derive(Args)]
pub struct Mcp {
    /// [default: the server in use]
    #[arg(long)]
    url: Option<String>,
    /// For a checkout whose remotes name no project.
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Work from the checkout's memory files, unless TEAMLORE_URL or TEAMLORE_TOKEN is set.
    #[arg(long, conflicts_with = "url")]
    no_server: bool,
}

/// Returns a token that the server has narrowed to `read` and `write`, whoever is signed in.
pub async fn agent_token(server: &Server) -> Result<AgentToken> {
    let client = server.client().await?;
    match client.call(&NarrowToken {}).await {
        Err(teamlore_client::Error::Refused(problem)) if problem.code == Code::Unauthenticated => {
            let renewed = server.credential(Refresh::Now).await?;
            Ok(client.with_key(renewed).call(&NarrowToken {}).await?)
        }
        token => Ok(token?),
    }
}

/// One call of an operation.
struct Call {
    operation: String,
    arguments: Value,
    /// The worktree that it is about.
    checkout: Option<Checkout>,
    warnings: Vec<String>,
}

impl Call {
    /// Its own warnings, and then those in the reply.
    fn warnings_with(&self, reply: &Value) -> Vec<String> {
        let in_reply: Vec<String> =
            serde_json::from_value(reply["warnings"].clone()).unwrap_or_default();
        [self.warnings.clone(), in_reply].concat()
    }
}

struct ThisMachine {
    server: Server,
    /// What `--url` and `--no-server` say.
    url: Option<String>,
    has_no_server: bool,
    project: Option<ProjectRef>,
    /// With no key of its own, so that its connections outlive each token.
    client: Client,

    held: Mutex<Option<HeldToken>>,
}

struct HeldToken {
    token: Secret,
    /// A little before it expires.
    renew_at: Instant,
}

/// Where the answer to a message is kept, if an editor needs it to start.
fn greeting_file(message: &Value) -> Option<String> {
    let method = message["method"].as_str()?;
    let is_needed_to_start =
        matches!(method, "initialize" | "server/discover") || method.ends_with("/list");
    if !is_needed_to_start {
        return None;
    }
    let params = &message["params"];
    let asked = json!([
        method,
        params["protocolVersion"],
        params["_meta"]["io.modelcontextprotocol/protocolVersion"]
    ]);
    Some(format!("mcp-{}.json", hex::encode(&sha256(asked.to_string())[..8])))
}

/// Agents give one anchor, a list, or either as text.
fn listed_anchors(arguments: &mut Value) -> &mut [Value] {
    let Some(given) = arguments.get_mut("anchors") else { return &mut [] };
    if let Some(text) = given.as_str() {
        *given =
            serde_json::from_str(text).unwrap_or_else(|_| text.split(',').map(str::trim).collect());
    }
    match given {
        Value::Array(items) => items,
        one => std::slice::from_mut(one),
    }
}

/// Quotes the lines of anchors such as `src/a.rs:10-20`, and returns the anchors. Any other field
/// of one stays, for the server to refuse.
fn complete_anchors(checkout: Option<&Checkout>, listed: &mut [Value]) -> Result<Vec<Anchor>> {
    let mut completed = Vec::new();
    for given in listed {
        let Some(path) = given.as_str().or(given["path"].as_str()) else { continue };
        let anchor = match given["quote"].as_str() {
            Some(quote) => {
                let (path, _lines) = paths::split_lines(path);
                Anchor { quote: Some(quote.into()), ..anchors::typed(checkout, path)? }
            }
            None => anchors::typed(checkout, path)?,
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

impl ThisMachine {
    fn files_alone(&self, checkout: Option<Checkout>) -> Option<MemoryFiles> {
        let checkout = checkout?;
        if self.has_no_server && !is_server_named() {
            return Some(MemoryFiles { checkout });
        }
        files_alone(&checkout, self.url.as_deref()).ok().flatten()
    }

    async fn client(&self) -> Result<Client> {
        Ok(self.client.with_key(self.token(None).await?).in_project(self.project.clone()))
    }

    /// Completes the arguments, and returns warnings for the reply.
    fn complete_in(
        &self,
        checkout: &Checkout,
        operation: &str,
        arguments: &mut Value,
        anchors: &[Anchor],
    ) -> Result<Vec<String>> {
        if operation == "remember" {
            // In the arguments as well as the headers, so that the offline queue keeps them.
            let head = checkout.head();
            if arguments["branch"].is_null() || arguments["branch"] == json!(head.branch) {
                arguments["branch"] = json!(head.branch);
                arguments["commit"] = json!(head.commit);
            }
            arguments["on_default_branch"] = checkout.default_branch_has(anchors).into();
            if arguments["file"].is_null() && MemoryFiles::of(checkout).is_some() {
                arguments["file"] = json!(FileWish::Now);
            }
        }
        if operation == "context" {
            arguments["for_checkout"] = true.into();
            if arguments["known_blocks"].is_null() {
                arguments["known_blocks"] =
                    json!(Instructions::default().blocks_in(&checkout.root, Some(checkout)));
            }
        }
        let mut warnings = match checkout.check_new_anchors(anchors) {
            // An edit may carry over an anchor that is broken already.
            Err(error) if operation != "remember" => vec![format!("{error}.")],
            warnings => warnings?,
        };
        if let Some(pattern) = arguments["warn_on"].as_str() {
            warnings.extend(checkout.try_pattern(pattern, anchors));
        }
        Ok(warnings)
    }

    async fn mend(&self, checkout: &Checkout, arguments: &Value) -> Result<Value> {
        let memory = arguments["id"].as_str().context("`id` is required")?.to_owned();
        // `Mend` needs an id and a version to parse, so it gets stand-ins. The real id may be a
        // file's name, and the version is looked up later if there is none.
        let mut arguments = arguments.clone();
        arguments["id"] = json!(MemoryId::derived_from(&memory));
        let has_version = !arguments["version"].is_null();
        if !has_version {
            arguments["version"] = 1.into();
        }
        let Mend { version, content, anchors, retire, note, .. } =
            Parser::default().parse(arguments)?;
        let knowledge = match self.files_alone(Some(checkout.clone())) {
            Some(files) => Knowledge::Files(files),
            None => Knowledge::Server(self.client().await?.at(checkout.head())),
        };
        let version = has_version.then_some(version);
        Mending { memory, version, content, anchors, retire, note }.run(&knowledge, checkout).await
    }

    async fn amend_in(&self, checkout: &Checkout, call: &Call, reply: &mut Value) -> Result<()> {
        let files = MemoryFiles::of(checkout);
        match (call.operation.as_str(), files) {
            ("remember", Some(files)) => files.write_from_reply(&call.arguments, reply)?,
            // An answer from the offline copy has a notice, and there is no server to ask.
            ("recall", _) if call.arguments["as_of"].is_null() && reply["notice"].is_null() => {
                changed_here::mark_recalled(&self.client().await?, checkout, reply).await;
            }
            ("context", _) if reply["parts"].is_object() => {
                let mut briefing: Briefing = serde_json::from_value(reply.clone())?;
                test_briefing(checkout, &mut briefing);
                reply["text"] = briefing.text.into();
                if let Some(fields) = reply.as_object_mut() {
                    fields.shift_remove("parts");
                }
                if !briefing.changed_here.is_empty() {
                    reply["changed_here"] = json!(briefing.changed_here);
                }
            }
            // The file must follow, or the merge would confirm words that the agent has taken back.
            ("revise" | "forget" | "reconcile", Some(files)) => {
                let Ok(id) = serde_json::from_value(call.arguments["id"].clone()) else {
                    return Ok(());
                };
                let client = self.client().await?;
                let plan = Plan::of(&client, &files, &WriteNotes::default(), &[])
                    .await?
                    .only_following(&id);
                plan.carry_out(&client, checkout).await?;
                if let Some(path) = plan.updated.first().or(plan.removed.first()) {
                    reply["file_note"] =
                        format!("{path} has changed to match. Commit that with your change.")
                            .into();
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Host for ThisMachine {
    type Call = Call;

    fn call_here<'a>(
        &'a self,
        call: &'a Call,
    ) -> Pin<Box<dyn Future<Output = Option<Result<Value>>> + Send + 'a>> {
        Box::pin(async move {
            if call.operation != Mend::SPEC.name {
                return None;
            }
            let checkout = call.checkout.as_ref()?;
            Some(self.mend(checkout, &call.arguments).await)
        })
    }

    fn is_alone(&self) -> bool {
        self.files_alone(Checkout::here()).is_some()
    }

    fn call_alone(&self, call: &Call) -> Result<Value> {
        let files =
            MemoryFiles { checkout: call.checkout.clone().context("this is no git checkout")? };
        let mut reply = files_mcp::call(&files, &call.operation, call.arguments.clone())?;
        let warnings = call.warnings_with(&reply);
        if !warnings.is_empty() {
            reply["warnings"] = json!(warnings);
        }
        Ok(reply)
    }

    fn answer_alone(&self, message: &Value) -> Option<Value> {
        files_mcp::answer(message)
    }

    fn keep(&self, message: &Value, result: &Value) {
        if let Some(file) = greeting_file(message) {
            OfflineStore::of(&self.server).and_then(|local| local.write(&file, result)).ok();
        }
    }

    fn answer_offline(&self, message: &Value) -> Option<Result<Value>> {
        let local = OfflineStore::of(&self.server).ok()?;
        let params = &message["params"];
        let reply = match (message["method"].as_str()?, params["name"].as_str()) {
            ("ping", _) => return Some(Ok(json!({}))),
            ("tools/call", Some("remember")) => {
                local.enqueue(params["arguments"].clone(), self.project.clone())
            }
            ("tools/call", Some("recall")) => {
                local.recall(params["arguments"].clone(), self.project.clone())
            }
            _ => return local.read(&greeting_file(message)?).transpose(),
        };
        Some(reply.map(|reply| {
            let content = json!([{ "type": "text", "text": reply.to_string() }]);
            json!({ "resultType": "complete", "content": content })
        }))
    }

    fn head(&self) -> GitHead {
        Checkout::here().map(|checkout| checkout.head()).unwrap_or_default()
    }

    fn complete(&self, operation: &str, arguments: &mut Value) -> Result<Call> {
        if operation == "remember" && self.project.is_none() && arguments["project"].is_null() {
            // Without git there is no project, and what is meant for a restricted one would go to the whole org.
            Checkout::here_or_why_not()?;
        }
        let branch = arguments["branch"].as_str().map(String::from);
        let listed = listed_anchors(arguments);
        let typed_paths = Vec::from_iter(
            listed.iter().filter_map(|anchor| anchor.as_str().or(anchor["path"].as_str())),
        );
        let checkout =
            Checkout::here().map(|here| here.worktree_for(&typed_paths, branch.as_deref()));
        let anchors = complete_anchors(checkout.as_ref(), listed)?;
        let warnings = match &checkout {
            Some(checkout) if arguments.is_object() => {
                self.complete_in(checkout, operation, arguments, &anchors)?
            }
            _ => Vec::new(),
        };
        Ok(Call { operation: operation.into(), arguments: arguments.clone(), checkout, warnings })
    }

    fn amend<'a>(
        &'a self,
        call: &'a Call,
        reply: &'a mut Value,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'a>> {
        Box::pin(async move {
            let mut warnings = call.warnings_with(reply);
            if let Some(checkout) = &call.checkout
                && let Err(error) = self.amend_in(checkout, call, reply).await
            {
                warnings.push(format!("{error:#}."));
            }
            if !warnings.is_empty() {
                reply["warnings"] = json!(warnings);
            }
        })
    }

    fn token<'a>(
        &'a self,
        refused: Option<&'a Secret>,
    ) -> Pin<Box<dyn Future<Output = Result<Secret>> + Send + 'a>> {
        Box::pin(async move {
            let mut held = self.held.lock().await;
            if let Some(HeldToken { token, renew_at }) = &*held {
                let was_refused = refused.is_some_and(|refused| refused.expose() == token.expose());
                if Instant::now() <= *renew_at && !was_refused {
                    return Ok(token.clone());
                }
            }
            *held = None;
            let AgentToken { token, expires_in } = agent_token(&self.server).await?;
            let seconds = expires_in.clamp(0, MAX_TOKEN_SECONDS).unsigned_abs();
            let renew_at = Instant::now() + Duration::from_secs(seconds * 9 / 10);
            *held = Some(HeldToken { token: token.clone(), renew_at });
            Ok(token)
        })
    }
}

impl Mcp {
    pub async fn run(self) -> Result<()> {
        let server = Server::find(self.url.as_deref())?;
        let project = match (Checkout::here(), self.project) {
            (Some(checkout), None) => project_of(&checkout),
            (Some(checkout), committed) => checkout.project_or(committed),
            (None, committed) => committed,
        };
        ensure!(
            !self.no_server || Checkout::here().is_some(),
            "with no server, run this inside a git checkout"
        );
        let url = server.url.clone();
        let client = Client::new(url.clone(), "".into())?;
        let host = ThisMachine {
            server,
            url: self.url,
            has_no_server: self.no_server,
            project: project.clone(),
            client,
            held: Mutex::default(),
        };
        Bridge::new(&url, project, host)?.run().await
    }
}
