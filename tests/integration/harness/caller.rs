//! One credential's way to the server, over plain HTTP.

use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Caller {
    pub url: String,
    pub key: String,
    http: reqwest::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn ids(list: &Value) -> Vec<&str> {
    let list = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    list.iter().map(|item| text(&item["id"])).collect()
}

/// The values of one field in a list of objects.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is not a list"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&body).unwrap_or(body.into()) }
    }

    /// Checks that this is the error `code`, and that its detail holds `words`.
    #[track_caller]
    pub fn is(&self, code: &str, words: &str) -> &Self {
        assert_eq!(self.body["code"], code, "{}", self.body);
        assert_eq!(self.body["status"], self.status);
        assert!(text(&self.body["detail"]).contains(words), "no `{words}` in {}", self.body);
        self
    }
}

impl Caller {
    pub fn new(url: &str, key: &str) -> Self {
        // Loading the system's certificates is slow, and no test needs them.
        let http = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
        Self { url: url.into(), key: key.into(), http, headers: Vec::new() }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.push((name, value.into()));
        caller
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let mut request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if !self.key.is_empty() {
            request = request.bearer_auth(&self.key);
        }
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    /// Calls an operation at its REST route.
    pub async fn call(&self, operation: &str, input: Value) -> Reply {
        let entry = teamlore_api::operations().iter().find(|it| it.spec.name == operation);
        let spec = entry.unwrap_or_else(|| panic!("no operation {operation}")).spec;
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let Value::Object(mut fields) = input else { panic!("the input is not an object") };
        let mut path = spec.path.to_owned();
        for name in spec.path_fields() {
            path = path.replace(&format!("{{{name}}}"), &plain(&fields.remove(name).unwrap()));
        }
        let request = self.request(&spec.method.to_string(), &path);
        Reply::to(if spec.method.has_body() {
            request.json(&fields)
        } else {
            request.query(&Vec::from_iter(fields.iter().map(|it| (it.0, plain(it.1)))))
        })
        .await
    }

    pub async fn ok(&self, operation: &str, input: Value) -> Value {
        let reply = self.call(operation, input).await;
        assert!(reply.status < 300, "{operation}: {}", reply.body);
        reply.body
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Reply {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = self.request("POST", "/mcp").json(&message);
        Reply::to(request.header("Accept", "application/json, text/event-stream")).await
    }

    /// Calls an MCP tool, and reads its text as JSON.
    pub async fn tool(&self, name: &str, arguments: Value) -> Result<Value, Value> {
        let reply = self.rpc("tools/call", json!({ "name": name, "arguments": arguments })).await;
        let result = &reply.body["result"];
        let said = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply:?}"));
        let said = serde_json::from_str(said).unwrap();
        if result["isError"] == true { Err(said) } else { Ok(said) }
    }

    /// A new key for the same member, by default an agent's.
    pub async fn key(&self, mut grant: Value) -> Self {
        grant["name"] = "test".into();
        self.with_key(text(&self.ok("create_key", grant).await["key"]))
    }

    /// A new person, with their own key. It has every scope, so the role decides.
    pub async fn person(&self, role: &str) -> Self {
        let member =
            self.ok("create_member", json!({ "name": super::unique(role), "role": role })).await;
        let scopes = ["read", "write", "review", "report", "admin"];
        self.key(json!({ "member": member["id"], "scopes": scopes })).await
    }

    pub async fn member_id(&self) -> Value {
        self.ok("whoami", json!({})).await["member"].take()
    }

    /// Stores a memory, from its content or all its fields, and returns its id.
    pub async fn remember(&self, memory: impl Into<Value>) -> String {
        let memory = memory.into();
        let input = if memory.is_string() { json!({ "content": memory }) } else { memory };
        text(&self.ok("remember", input).await["id"]).into()
    }

    pub async fn remember_all(&self, items: impl IntoIterator<Item = Value>) -> Vec<String> {
        let reply = self.ok("remember_batch", json!({ "items": Vec::from_iter(items) })).await;
        ids(&reply["results"]).into_iter().map(String::from).collect()
    }

    pub async fn get(&self, id: &str) -> Value {
        self.ok("get_memory", json!({ "id": id })).await
    }

    /// Calls an operation on the current version of a memory.
    pub async fn change(&self, operation: &str, id: &str, mut input: Value) -> Reply {
        input["id"] = id.into();
        input["version"] = self.get(id).await["version"].take();
        self.call(operation, input).await
    }

    pub async fn decide(&self, id: &str, status: &str) {
        let reply = self.change("review", id, json!({ "status": status })).await;
        assert_eq!(reply.status, 200, "{}", reply.body);
    }

    /// Stores a memory and confirms it.
    pub async fn confirmed(&self, memory: impl Into<Value>) -> String {
        let id = self.remember(memory).await;
        self.decide(&id, "confirmed").await;
        id
    }

    /// Makes a change that must become a proposal, and returns that proposal's id.
    pub async fn propose(&self, operation: &str, id: &str, input: Value) -> String {
        let reply = self.change(operation, id, input).await;
        assert_eq!(reply.status, 202, "{}", reply.body);
        text(&reply.body["proposal"]["id"]).into()
    }

    pub async fn rule(&self, proposal: &str, status: &str) -> Reply {
        self.call("review_proposal", json!({ "id": proposal, "status": status })).await
    }

    pub async fn approve(&self, proposal: &str) {
        let reply = self.rule(proposal, "approved").await;
        assert_eq!(reply.body["status"], "approved", "{}", reply.body);
    }

    /// The ids that a recall returns, given its query or all its fields.
    pub async fn recall(&self, query: impl Into<Value>) -> Vec<String> {
        let query = query.into();
        let input = if query.is_string() { json!({ "query": query }) } else { query };
        ids(&self.ok("recall", input).await["results"]).into_iter().map(String::from).collect()
    }

    pub async fn listed(&self, operation: &str, input: Value) -> Vec<String> {
        ids(&self.ok(operation, input).await["items"]).into_iter().map(String::from).collect()
    }
}
