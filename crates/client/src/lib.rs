//! A typed client for Teamlore's REST API. Routes come from the operations' contracts.

mod oauth;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use teamlore_core::{
    Problem,
    identity::keys::Secret,
    memories::GitHead,
    operation::{Operation, path_field},
    page::Page,
    projects::{CreatedProject, ProjectRef},
};
use url::Url;

pub use self::oauth::{OAuth, Tokens, github_id_token};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("cannot reach Teamlore at {0}{advice}", advice = certificate_advice(.1))]
    Unreachable(Url, #[source] reqwest::Error),
    #[error("{0} answered {1}, and not as Teamlore does")]
    NotTeamlore(Url, StatusCode),
    #[error("{0}")]
    Request(String),
    #[error("{description}")]
    OAuth { code: String, description: String },
    #[error("cannot read the server's reply")]
    Reply(#[from] serde_json::Error),
}

/// The HTTP library passes TLS faults on only as text.
fn certificate_advice(error: &reqwest::Error) -> &'static str {
    if format!("{error:?}").contains("UnknownIssuer") {
        " (a private certificate authority signed its certificate; \
         add that authority to the system's, or name its file in SSL_CERT_FILE)"
    } else {
        ""
    }
}

impl Error {
    pub fn code(&self) -> Option<teamlore_core::Code> {
        match self {
            Self::Refused(problem) => Some(problem.code),
            _ => None,
        }
    }

    /// The server is down or overloaded, as opposed to refusing the request.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(..) => true,
            Self::Refused(problem) => problem.status >= StatusCode::TOO_MANY_REQUESTS.as_u16(),
            Self::NotTeamlore(_, status) => status.is_server_error(),
            _ => false,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    key: Secret,
    project: Option<ProjectRef>,
    head: GitHead,
    is_for_agent: bool,
    idempotency_key: Option<String>,
    on_created_project: fn(&CreatedProject),
}

/// Builds an HTTP client that follows no redirects, so that a credential cannot reach another host.
pub fn http(url: &Url) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("teamlore/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(600));
    // Loading the system's certificates is most of a short command's time.
    let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    builder.build().map_err(|error| Error::Unreachable(url.clone(), error))
}

/// Sends a request, and waits for the reply for as long as the server answers health checks.
pub async fn send(request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
    const TIMEOUT: Duration = Duration::from_secs(5);
    let (http, request) = request.build_split();
    let request = request?;
    let mut health = request.url().clone();
    health.set_path("/healthz");
    health.set_query(None);
    let hung = async {
        loop {
            tokio::time::sleep(TIMEOUT).await;
            // Only a timeout counts: a server that is shutting down refuses new connections, but
            // still finishes this request.
            if let Err(error) = http.get(health.clone()).timeout(TIMEOUT).send().await
                && error.is_timeout()
            {
                return Err(error);
            }
        }
    };
    tokio::select! {
        response = http.execute(request) => response,
        error = hung => error,
    }
}

impl Client {
    pub fn new(url: Url, key: Secret) -> Result<Self> {
        Ok(Self {
            http: http(&url)?,
            url,
            key,
            project: None,
            head: GitHead::default(),
            is_for_agent: false,
            idempotency_key: None,
            on_created_project: |_| {},
        })
    }

    /// Has the server treat each call as an agent's, with no request for a narrowed token first.
    pub fn for_agent(self) -> Self {
        Self { is_for_agent: true, ..self }
    }

    pub fn with_key(&self, key: Secret) -> Self {
        Self { key, ..self.clone() }
    }

    /// The server runs a call with this key once, however often it is sent.
    pub fn once(&self, key: &str) -> Self {
        Self { idempotency_key: Some(key.into()), ..self.clone() }
    }

    /// Sets the project for calls that name none.
    pub fn in_project(self, project: Option<ProjectRef>) -> Self {
        Self { project, ..self }
    }

    /// Has `tell` called for each project that a write creates, since none had its remote.
    pub fn on_created_project(self, tell: fn(&CreatedProject)) -> Self {
        Self { on_created_project: tell, ..self }
    }

    /// Tells the server where in git the caller is working.
    pub fn at(self, head: GitHead) -> Self {
        Self { head, ..self }
    }

    pub async fn call<O: Operation>(&self, input: &O) -> Result<O::Output> {
        Ok(serde_json::from_value(self.call_raw(input).await?)?)
    }

    /// Like [`Self::call`], but waits out the rate limit, as a long series of calls must.
    pub async fn call_patiently<O: Operation>(&self, input: &O) -> Result<O::Output> {
        loop {
            match self.call(input).await {
                Err(error) if error.code() == Some(teamlore_core::Code::RateLimited) => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                reply => return reply,
            }
        }
    }

    /// Returns the reply as the server sent it, with any fields that this version does not know.
    pub async fn call_raw<O: Operation>(&self, input: &O) -> Result<Value> {
        self.call_untyped::<O>(serde_json::to_value(input)?).await
    }

    /// Returns the items of every page, starting at `input`'s cursor. Its `limit` is ignored.
    pub async fn all<O: Operation<Output = Page<T>>, T: DeserializeOwned>(
        &self,
        input: &O,
    ) -> Result<Vec<T>> {
        // Every list operation has `limit` and `cursor`, but no trait exposes them.
        let mut input = serde_json::to_value(input)?;
        input["limit"] = teamlore_core::limits::PAGE_ITEMS.into();
        let mut items = Vec::new();
        loop {
            let page: O::Output =
                serde_json::from_value(self.call_untyped::<O>(input.clone()).await?)?;
            items.extend(page.items);
            let Some(next) = page.next_cursor else { return Ok(items) };
            input["cursor"] = next.into();
        }
    }

    /// Calls `O` with loosely typed input, which the server fits to its schema. Nulls are left out.
    pub async fn call_untyped<O: Operation>(&self, mut input: Value) -> Result<Value> {
        if let Value::Object(fields) = &mut input {
            fields.retain(|_, value| !value.is_null());
        }
        self.call_route(&format!("{} {}", O::SPEC.method, O::SPEC.path), input).await
    }

    /// Calls a route as `discover` writes it, such as `GET /v1/memories/{id}`.
    pub async fn call_route(&self, route: &str, input: Value) -> Result<Value> {
        let response = self.open(route, input).await?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
        let reply: Value = serde_json::from_slice(&body)
            .map_err(|_| Error::NotTeamlore(self.url.clone(), status))?;
        if let Some(created) = reply.get(CreatedProject::FIELD) {
            let created: Vec<CreatedProject> = serde_json::from_value(created.clone())?;
            created.iter().for_each(self.on_created_project);
        }
        Ok(reply)
    }

    /// Like `call_route`, but returns the response so that the caller can stream its body.
    pub async fn open(&self, route: &str, input: Value) -> Result<reqwest::Response> {
        let Value::Object(fields) = input else {
            return Err(Error::Request("the input must be a JSON object".into()));
        };
        let mut request = self.request(route, fields)?.bearer_auth(self.key.expose());
        for (name, value) in [
            ("Teamlore-Project", self.project.clone().map(String::from)),
            ("Teamlore-Branch", self.head.branch.clone()),
            ("Teamlore-Commit", self.head.commit.clone()),
            ("Teamlore-For-Agent", self.is_for_agent.then(|| "true".into())),
            ("Idempotency-Key", self.idempotency_key.clone()),
        ] {
            if let Some(value) = value {
                // As bytes, since a branch's name need not be ASCII.
                request = request.header(name, value.as_bytes());
            }
        }
        let response = send(request).await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
        match serde_json::from_slice(&body) {
            Ok(problem) => Err(Error::Refused(problem)),
            Err(_) => Err(Error::NotTeamlore(self.url.clone(), status)),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        Error::Unreachable(self.url.clone(), error.without_url())
    }

    fn request(&self, route: &str, mut fields: Map<String, Value>) -> Result<RequestBuilder> {
        let no_route = || Error::Request(format!("`{route}` is not a route of {}", self.url));
        let (method, path) = route.split_once(" /").ok_or_else(no_route)?;
        let method: Method = method.parse().map_err(|_| no_route())?;
        let mut segments = Vec::new();
        for segment in path.split('/') {
            let Some(name) = path_field(segment) else {
                segments.push(segment.to_owned());
                continue;
            };
            let value = fields.shift_remove(name).as_ref().map(as_text).unwrap_or_default();
            if value.trim_matches('.').is_empty() {
                return Err(Error::Request(format!("`{name}` is required")));
            }
            segments.push(value);
        }
        let mut url = self.url.clone();
        url.path_segments_mut().map_err(|()| no_route())?.pop_if_empty().extend(segments);
        let request = self.http.request(method.clone(), url);
        if matches!(method, Method::POST | Method::PATCH) {
            return Ok(request.json(&fields));
        }
        fields.retain(|_, value| !value.is_null());
        let query: Vec<_> = fields.iter().map(|(name, value)| (name, as_text(value))).collect();
        Ok(request.query(&query))
    }
}

/// Lists travel in a query string as JSON.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
