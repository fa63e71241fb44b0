//! A person at the web pages: cookies are kept, and redirects are not followed.

use std::{collections::BTreeMap, sync::Mutex};

use reqwest::{RequestBuilder, Url, redirect::Policy};
use serde_json::json;

use super::{Caller, Reply, text, unique};

pub const PASSWORD: &str = "correct horse battery";

pub struct Browser {
    base: Url,
    http: reqwest::Client,
    cookies: Mutex<BTreeMap<String, String>>,
    pub email: String,
}

pub fn parameter(url: &str, name: &str) -> String {
    let url = Url::parse(url).unwrap();
    url.query_pairs()
        .find(|it| it.0 == name)
        .unwrap_or_else(|| panic!("no {name} in {url}"))
        .1
        .into()
}

impl Reply {
    #[track_caller]
    pub fn location(&self) -> &str {
        self.headers.get("location").unwrap_or_else(|| panic!("{self:?}")).to_str().unwrap()
    }

    #[track_caller]
    pub fn says(&self, status: u16, words: &str) {
        assert!(
            self.status == status && text(&self.body).contains(words),
            "no `{words}` in {self:?}"
        );
    }
}

impl Browser {
    pub fn new(url: &str) -> Self {
        let http =
            reqwest::Client::builder().tls_certs_only([]).redirect(Policy::none()).build().unwrap();
        Self {
            base: url.parse().unwrap(),
            http,
            cookies: Mutex::default(),
            email: unique("person") + "@example.com",
        }
    }

    /// A new member who has accepted an invitation, and is signed in. Also returns their id.
    pub async fn invited(admin: &Caller, role: &str) -> (Self, String) {
        let (id, link) = admin.invite(role).await;
        let browser = Self::new(&admin.url);
        browser
            .post(&link, &[("name", "Ann"), ("email", &browser.email), ("password", PASSWORD)])
            .await
            .location();
        (browser, id)
    }

    pub async fn send(&self, request: RequestBuilder) -> Reply {
        let cookies = Vec::from_iter(
            self.cookies.lock().unwrap().iter().map(|(name, value)| format!("{name}={value}")),
        );
        let reply = Reply::to(request.header("Cookie", cookies.join("; "))).await;
        for cookie in reply.headers.get_all("set-cookie") {
            let (name, value) =
                cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.lock().unwrap().insert(name.into(), value.into());
        }
        reply
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(self.http.get(self.base.join(path).unwrap())).await
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.http.post(self.base.join(path).unwrap()).form(fields)
    }

    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(self.form(path, fields)).await
    }

    pub async fn is_signed_in(&self) -> bool {
        self.get("/account").await.status == 200
    }
}

impl Caller {
    /// A new member's id, and their link.
    pub async fn invite(&self, role: &str) -> (String, String) {
        let member = self.ok("create_member", json!({ "name": "Invited", "role": role })).await;
        let link = self.ok("invite_member", json!({ "id": member["id"] })).await;
        (text(&member["id"]).into(), text(&link["url"]).into())
    }

    pub async fn org(&self) -> String {
        text(&self.ok("whoami", json!({})).await["org"]).into()
    }
}
