//! A request to one of an org's pages, and the navigation around them.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde_json::{Value, json};
use teamlore_api::{App, identity::sign_in::Person};
use teamlore_core::{
    Error, Result,
    access::{Actor, Scope},
    id::MemoryId,
    limits,
    memories::{BrowseMemory, Memory},
    operation::Operation,
    projects::{ListProjects, Project},
    text::shorten,
};

use crate::{
    layout::{Page, Stop, banner, document, hidden},
    parts::{
        forms::{
            Fields, {self},
        },
        one_line,
    },
    visit::{Visit, own_page, sign_in_url},
};

pub const LAST_ORG: &str = "teamlore_org";
/// Carries what a form did to the page that follows. In the URL, anyone could write it.
const NOTICE: &str = "teamlore_notice";

const SECTIONS: [(&str, &str); 11] = [
    ("review", "Review"),
    ("memories", "Memories"),
    ("briefing", "Briefing"),
    ("overview", "Overview"),
    ("projects", "Projects"),
    ("graph", "Graph"),
    ("plans", "Plans"),
    ("failures", "Failures"),
    ("timeline", "Timeline"),
    ("usage", "Usage"),
    ("settings", "Settings"),
];

pub struct Org {
    pub visit: Visit,
    person: Person,
    pub actor: Actor,
    pub query: Fields,
    /// What the path names, if anything.
    pub id: String,
    path: String,
}

impl FromRequestParts<Arc<App>> for Org {
    type Rejection = Stop;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Stop> {
        let mut visit = Visit::from_request_parts(parts, app).await?;
        let named = Path::<HashMap<String, String>>::from_request_parts(parts, app).await;
        let Path(mut named) = named.map_err(|error| Error::invalid(error.body_text()))?;
        let person = visit.person.take().ok_or_else(|| {
            Stop::SignIn(sign_in_url(if parts.method.is_safe() { &visit.here } else { "/" }))
        })?;
        let (path, query) = visit.here.split_once('?').unwrap_or((&visit.here, ""));
        let path = path.to_owned();
        let query = Fields::parse(query.as_bytes());
        Ok(Self {
            actor: person.in_org(&named["org"])?.clone(),
            id: named.remove("id").unwrap_or_default(),
            visit,
            person,
            query,
            path,
        })
    }
}

impl Org {
    pub fn can(&self, scope: Scope) -> bool {
        self.actor.can(scope)
    }

    pub async fn call<O: Operation>(&self, input: Value) -> Result<O::Output> {
        self.person.call::<O>(&self.visit.app, &self.actor.org_slug, input).await
    }

    pub async fn call_named(&self, operation: &str, input: Value) -> Result<Value> {
        self.person.call_named(&self.visit.app, &self.actor.org_slug, operation, input).await
    }

    /// Calls `O` with those of `fields` that it takes, and with `more`.
    pub async fn submit<O: Operation>(
        &self,
        fields: &Fields,
        more: &[(&str, Value)],
    ) -> Result<O::Output> {
        let mut input = fields.input_of(teamlore_api::operation(O::SPEC.name)?);
        more.iter().for_each(|(name, value)| input[name] = value.clone());
        self.call::<O>(input).await
    }

    /// Calls `O` with the query string's filters.
    pub async fn ask<O: Operation>(&self) -> Result<O::Output> {
        self.submit::<O>(&self.query, &[]).await
    }

    /// Those that the member can see, in one call.
    pub async fn memories(
        &self,
        ids: impl IntoIterator<Item = MemoryId>,
    ) -> Result<HashMap<MemoryId, Memory>> {
        let mut seen = std::collections::HashSet::new();
        let ids = Vec::from_iter(
            ids.into_iter().filter(|id| seen.insert(id.clone())).take(limits::LIST_ITEMS),
        );
        let page = self
            .call::<BrowseMemory>(json!({ "ids": ids, "all": true, "limit": limits::PAGE_ITEMS }))
            .await?;
        Ok(page.items.into_iter().map(|it| (it.id.clone(), it)).collect())
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        Ok(self.call::<ListProjects>(json!({ "limit": limits::PAGE_ITEMS })).await?.items)
    }

    /// The URL of one of this org's pages, in the project that is chosen.
    pub fn to(&self, page: &str) -> String {
        self.to_with(page, &[])
    }

    pub fn to_with(&self, page: &str, fields: &[(&str, &str)]) -> String {
        let query = Fields::default().with("project", self.query.get("project"));
        fields
            .iter()
            .fold(query, |query, (name, value)| query.with(name, value))
            .on(&format!("/orgs/{}/{page}", self.actor.org_slug))
    }

    /// Where a form goes to call `O` with these fields and its own, and come back here.
    pub fn action<O: Operation>(&self, fields: &[(&str, &str)]) -> String {
        self.to_with(
            &format!("do/{}", O::SPEC.name),
            &[&[("project", ""), ("back", &self.visit.here)], fields].concat(),
        )
    }

    /// A form that is only a button. With a `question`, it asks first.
    pub fn button<O: Operation>(
        &self,
        words: &str,
        fields: &[(&str, &str)],
        question: Option<&str>,
    ) -> Markup {
        html! { form method="post" action=(self.action::<O>(fields)) data-ask=[question] { button.quiet { (words) } } }
    }

    pub fn memory_link(&self, id: &MemoryId, content: &str) -> Markup {
        html! { a href=(self.to(&format!("memories/{id}"))) { (one_line(content, 200)) } }
    }

    /// This page with one field of its query changed, from its first rows.
    pub fn here_with(&self, name: &str, value: &str) -> String {
        self.query.clone().with("cursor", "").with(name, value).on(&self.path)
    }

    pub fn pager(&self, next_cursor: Option<&String>) -> Markup {
        html! {
            div.row {
                @if !self.query.get("cursor").is_empty() { a.button href=(self.here_with("cursor", "")) { "First page" } }
                @if let Some(next) = next_cursor { a.button href=(self.here_with("cursor", next)) rel="next" { "Next page" } }
            }
        }
    }

    /// Each is its words and its URL.
    pub fn tabs(&self, tabs: &[(Markup, String)]) -> Markup {
        let here = self.here_with("cursor", "");
        html! { nav.tabs aria-label="Views" { @for (words, url) in tabs { a href=(url) aria-current=[(*url == here).then_some("page")] { (words) } } } }
    }

    /// Keeps the chosen project through a form that filters.
    pub fn in_project(&self) -> Markup {
        hidden("project", self.query.get("project"))
    }

    /// Says what was done, on the page `next`.
    pub fn done(&self, notice: &str, next: &str) -> Response {
        self.visit.go_with_cookie(NOTICE, &shorten(notice, 400), &own_page(next))
    }

    /// `section` is the entry of the navigation that the page belongs to.
    pub async fn framed(&self, section: &str, title: &str, body: Markup) -> Result<Markup> {
        let slugs =
            self.projects().await?.into_iter().map(|it| (it.slug.to_string(), it.slug.to_string()));
        let projects = [(String::new(), "All projects".to_owned())].into_iter().chain(slugs);
        let page = html! {
            a.skip href="#main" { "Skip to the content" }
            (banner(Some(&self.person), Some(&self.actor.org_slug)))
            div.shell {
                nav.sections aria-label="Sections" {
                    form action=(self.to_with(section, &[("project", "")])) data-live {
                        (forms::select("Project", "project", projects, self.query.get("project")))
                        @if self.path.ends_with(section) { (self.query.clone().with("project", "").with("cursor", "").as_hidden()) }
                        noscript { button.quiet { "Show" } }
                    }
                    div { @for (path, name) in SECTIONS { a href=(self.to(path)) aria-current=[(path == section).then_some("page")] { (name) } } }
                }
                main #main { h1 { (title) } (body) }
            }
            div #notice role="status" { @if let Some(notice) = self.visit.cookie(NOTICE) { p { (notice) } } }
        };
        Ok(document(title, page))
    }

    pub async fn page(&self, section: &str, title: &str, body: Markup) -> Page {
        let cookies = self
            .visit
            .without_cookie(NOTICE)
            .add(self.visit.cookie_for(LAST_ORG, &self.actor.org_slug));
        Ok((cookies, self.framed(section, title, body).await?).into_response())
    }
}
