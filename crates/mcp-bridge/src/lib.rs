//! MCP on standard input and output, relayed message by message to a server.
//!
//! The server keeps no session, so the bridge keeps none, and carries on across a restart.

mod headers;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, future::BoxFuture};
use reqwest::{Response, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use sse_stream::SseStream;
use teamlore_core::{Code, identity::keys::Secret, memories::GitHead, projects::ProjectRef};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Stdout},
    task::JoinSet,
};
use url::Url;

use self::headers::Handshake;

/// Long enough for a server to restart.
const TIMEOUT: Duration = Duration::from_secs(15);
/// An editor gives up on a server that is slow to start.
const TIMEOUT_AT_START: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

// JSON-RPC's error codes.
const PARSE_ERROR: i32 = -32700;
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

/// What the bridge needs from the machine that it runs on.
pub trait Host: Send + Sync + 'static {
    /// What the host has worked out about one call of an operation.
    type Call: Send + Sync;

    /// Returns a token for the server. `refused` is one that it has just refused, which is not reused.
    fn token<'a>(&'a self, refused: Option<&'a Secret>) -> BoxFuture<'a, Result<Secret>>;

    /// Where in git this machine is at this moment.
    fn head(&self) -> GitHead;

    /// Adds to an operation's arguments what only this machine knows.
    fn complete(&self, operation: &str, arguments: &mut Value) -> Result<Self::Call>;

    /// Adds to an operation's reply what only this machine knows, and acts on it.
    fn amend<'a>(&'a self, call: &'a Self::Call, reply: &'a mut Value) -> BoxFuture<'a, ()>;

    /// Carries out a call that needs this machine's files as well as the server. `None` is for any other.
    fn call_here<'a>(&'a self, call: &'a Self::Call) -> BoxFuture<'a, Option<Result<Value>>>;

    /// Whether this machine answers by itself, with [`Self::call_alone`] and [`Self::answer_alone`].
    fn is_alone(&self) -> bool;

    /// Returns an operation's reply.
    fn call_alone(&self, call: &Self::Call) -> Result<Value>;

    /// Returns the result of any other request, if its method is served.
    fn answer_alone(&self, message: &Value) -> Option<Value>;

    /// Is shown each result, to keep those that it would give while the server is down.
    fn keep(&self, message: &Value, result: &Value);

    /// The result for a message that could not be sent, if this machine has one.
    fn answer_offline(&self, message: &Value) -> Option<Result<Value>>;
}

pub struct Bridge<T> {
    http: reqwest::Client,
    url: Url,
    project: Option<ProjectRef>,
    host: T,
    handshake: Mutex<Handshake>,
    /// The last message could not be sent, so the next does not wait for a restart.
    was_down: AtomicBool,
    output: tokio::sync::Mutex<Stdout>,
}

/// Nothing was sent, so trying again cannot do anything twice.
fn never_connected(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect)
}

fn is_outage(error: &anyhow::Error) -> bool {
    error.is::<reqwest::Error>()
        || error.downcast_ref().is_some_and(teamlore_client::Error::is_outage)
}

fn success(id: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn failure(id: &Value, code: i32, message: String) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

/// A message from the editor.
struct Request<T: Host> {
    message: Value,
    call: Option<T::Call>,
}

fn tool_result(id: &Value, reply: Result<Value>) -> Value {
    // A refusal is a tool's error, which the model reads and can act on.
    let is_error = reply.is_err();
    let reply = reply.unwrap_or_else(
        |refusal| json!({ "code": Code::InvalidInput, "detail": format!("{refusal:#}") }),
    );
    let content = json!([{ "type": "text", "text": reply.to_string() }]);
    let result = json!({ "resultType": "complete", "isError": is_error, "content": content });
    success(id, result)
}

/// Returns the operation that a message calls, also through `execute`, and where its arguments are.
fn operation_in(message: &Value) -> Option<(String, &'static str)> {
    let tool = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call")?;
    match message["params"]["arguments"]["operation"].as_str() {
        Some(operation) if tool == "execute" => {
            Some((operation.into(), "/params/arguments/arguments"))
        }
        _ => Some((tool.into(), "/params/arguments")),
    }
}

impl<T: Host> Bridge<T> {
    pub fn new(server: &Url, project: Option<ProjectRef>, host: T) -> Result<Self> {
        let url = format!("{}/mcp", server.as_str().trim_end_matches('/')).parse()?;
        let http = teamlore_client::http(server)?;
        let output = tokio::io::stdout().into();
        Ok(Self {
            http,
            url,
            project,
            host,
            handshake: Mutex::default(),
            was_down: AtomicBool::default(),
            output,
        })
    }

    /// Runs until standard input ends, and what was asked is answered.
    pub async fn run(self) -> Result<()> {
        let bridge = Arc::new(self);
        let mut running = JoinSet::new();
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            let bridge = Arc::clone(&bridge);
            running.spawn(async move { bridge.answer(&line).await });
            while running.try_join_next().is_some() {}
        }
        // A subscription never ends by itself, so the wait has a limit.
        let finished = tokio::time::timeout(2 * TIMEOUT, running.join_all()).await;
        finished.unwrap_or_default().into_iter().collect()
    }

    async fn answer(&self, line: &[u8]) -> Result<()> {
        let mut message: Value = match serde_json::from_slice(line) {
            Ok(message) => message,
            Err(_) if line.trim_ascii().is_empty() => return Ok(()),
            Err(error) => {
                return self.write(&failure(&Value::Null, PARSE_ERROR, error.to_string())).await;
            }
        };

        let mut call = None;
        if let Some((operation, pointer)) = operation_in(&message) {
            let mut no_arguments = Value::Null;
            let arguments = message.pointer_mut(pointer).unwrap_or(&mut no_arguments);
            match self.host.complete(&operation, arguments) {
                Ok(completed) => call = Some(completed),
                Err(refusal) => {
                    return self.write(&tool_result(&message["id"], Err(refusal))).await;
                }
            }
        }
        let request = Request::<T> { message, call };
        if let Some(call) = &request.call
            && let Some(reply) = self.host.call_here(call).await
        {
            return self.write(&tool_result(&request.message["id"], reply)).await;
        }
        if self.host.is_alone() {
            return self.answer_alone(&request).await;
        }
        match self.relay(&request).await {
            Ok(()) => Ok(()),
            Err(error) => self.answer_after_failure(&request, error).await,
        }
    }

    /// In an outage this machine may have an answer. Otherwise the editor gets the error.
    async fn answer_after_failure(
        &self,
        request: &Request<T>,
        mut error: anyhow::Error,
    ) -> Result<()> {
        let message = &request.message;
        if is_outage(&error)
            && let Some(offline) = self.host.answer_offline(message)
        {
            match offline {
                Ok(result) => return self.pass_on(request, success(&message["id"], result)).await,
                Err(why) => error = why.context(error.to_string()),
            }
        }
        let said = format!("Teamlore: {error:#}");
        eprintln!("{said}");
        match (message.get("id"), message.get("method")) {
            (Some(id), Some(_)) => self.write(&failure(id, INTERNAL_ERROR, said)).await,
            _ => Ok(()),
        }
    }

    async fn answer_alone(&self, Request { message, call }: &Request<T>) -> Result<()> {
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            return Ok(());
        };
        let reply = match (call, self.host.answer_alone(message)) {
            (Some(call), _) => tool_result(id, self.host.call_alone(call)),
            (None, Some(result)) => success(id, result),
            (None, None) => {
                failure(id, METHOD_NOT_FOUND, format!("Teamlore: `{method}` needs a server."))
            }
        };
        self.handshake().note(message, &reply);
        self.write(&reply).await
    }

    async fn write(&self, message: &Value) -> Result<()> {
        let mut output = self.output.lock().await;
        output.write_all(format!("{message}\n").as_bytes()).await?;
        Ok(output.flush().await?)
    }

    fn handshake(&self) -> std::sync::MutexGuard<'_, Handshake> {
        self.handshake.lock().expect("nothing panics while it is held")
    }

    async fn post(&self, message: &Value, refused: Option<&Secret>) -> Result<(Secret, Response)> {
        let token = self.host.token(refused).await?;
        let mut headers = self.handshake().headers_for(message);
        let GitHead { branch, commit } =
            if message["method"] == "initialize" { GitHead::default() } else { self.host.head() };
        for (name, value) in [
            ("Teamlore-Project", self.project.clone().map(String::from)),
            ("Teamlore-Branch", branch),
            ("Teamlore-Commit", commit),
        ] {
            if let Some(value) = value {
                headers.push((name, value));
            }
        }
        let mut request =
            self.http.post(self.url.clone()).bearer_auth(token.expose()).json(message);
        for (name, value) in headers {
            request = request.header(name, value.as_bytes());
        }
        Ok((token, teamlore_client::send(request).await?))
    }

    async fn send(&self, message: &Value) -> Result<Response> {
        let wait_for_server = match message["method"].as_str() {
            _ if self.was_down.load(Ordering::Relaxed) => Duration::ZERO,
            Some("tools/call") => TIMEOUT,
            _ => TIMEOUT_AT_START,
        };
        let started = Instant::now();
        let mut refused = None;
        loop {
            match self.post(message, refused.as_ref()).await {
                Ok((token, response))
                    if response.status() == StatusCode::UNAUTHORIZED && refused.is_none() =>
                {
                    refused = Some(token)
                }
                Err(error) if never_connected(&error) && started.elapsed() < wait_for_server => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                outcome => {
                    let is_down = outcome.as_ref().is_err_and(never_connected);
                    self.was_down.store(is_down, Ordering::Relaxed);
                    return outcome.map(|(_token, response)| response);
                }
            }
        }
    }

    async fn relay(&self, request: &Request<T>) -> Result<()> {
        let response = self.send(&request.message).await?;
        let status = response.status();
        let content_type = response.headers().get(CONTENT_TYPE);
        if content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream")) {
            let mut events = SseStream::from_bytes_stream(response.bytes_stream());
            while let Some(event) = events.next().await {
                if let Some(reply) = event?.data.and_then(|data| serde_json::from_str(&data).ok()) {
                    self.pass_on(request, reply).await?;
                }
            }
            return Ok(());
        }
        let reply: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        if reply["jsonrpc"] == "2.0" {
            return self.pass_on(request, reply).await;
        }
        if status == StatusCode::ACCEPTED {
            return Ok(());
        }
        let detail = reply["detail"].as_str();
        if status.is_server_error() {
            // As the client's error, it counts as an outage.
            let error = teamlore_client::Error::NotTeamlore(self.url.clone(), status);
            return Err(error).context(detail.unwrap_or("the server is down").to_owned());
        }
        match detail {
            Some(problem) => bail!("{problem}"),
            None => bail!("the server answered {status}"),
        }
    }

    /// A tool's result is one text, which holds the operation's reply as JSON.
    async fn amend(&self, request: &Request<T>, result: &mut Value) -> Option<()> {
        let call = request.call.as_ref()?;
        if result["isError"] == true {
            return None;
        }
        let text = result.pointer_mut("/content/0/text")?;
        let mut body = serde_json::from_str(text.as_str()?).ok().filter(Value::is_object)?;
        self.host.amend(call, &mut body).await;
        *text = body.to_string().into();
        Some(())
    }

    async fn pass_on(&self, request: &Request<T>, mut reply: Value) -> Result<()> {
        let message = &request.message;
        self.handshake().note(message, &reply);
        if let Some(result) = reply.get_mut("result") {
            self.host.keep(message, result);
            self.amend(request, result).await;
        }
        if reply["error"].is_object() && reply["id"].is_null() {
            reply["id"] = message["id"].clone();
        }
        self.write(&reply).await
    }
}
