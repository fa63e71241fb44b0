//! A request to one of an org's pages, and the navigation around them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
    response::IntoResponse,
};
use maud::{Markup, html};
use teamlore_api::{App, identity::sign_in::Person};
use teamlore_core::{
    Code, Error, Result,
    access::{Actor, Scope},
    id::{Id, IdKind, MemoryId},
    identity::members::{ListMembers, Member},
    limits,
    memories::{BrowseMemory, Memory},
    operation::Operation,
    page,
    projects::{ListProjects, Project},
};

use crate::{
    layout::{Page, PageError, banner, document, hidden},
    parts::{
        forms::{self, Fields},
        one_line,
    },
    visitor::{LAST_ORG, NOTICE, Visitor, sign_in_url},
};

/// The navigation: each section's page and label.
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

pub struct OrgRequest {
    pub visitor: Visitor,
    person: Person,
    pub actor: Actor,
    pub query: Fields,
    /// The `{id}` segment of the path, or empty if the route has none.
    pub id: String,
    path: String,
}

impl FromRequestParts<Arc<App>> for OrgRequest {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let mut visitor = Visitor::from_request_parts(parts, app).await?;
        let named = Path::<HashMap<String, String>>::from_request_parts(parts, app).await;
        let Path(mut named) = named.map_err(|error| Error::invalid(error.body_text()))?;
        let person = visitor.person.take().ok_or_else(|| {
            // A redirect cannot send a form again, so signing in then leads to the home page.
            let next = if parts.method.is_safe() { &visitor.here } else { "/" };
            PageError::SignIn(sign_in_url(next))
        })?;
        let (path, query) = visitor.here.split_once('?').unwrap_or((&visitor.here, ""));
        let path = path.to_owned();
        let query = Fields::parse(query.as_bytes());
        Ok(Self {
            actor: person.in_org(&named["org"])?.clone(),
            id: named.remove("id").unwrap_or_default(),
            visitor,
            person,
            query,
            path,
        })
    }
}

impl OrgRequest {
    pub fn can(&self, scope: Scope) -> bool {
        self.actor.can(scope)
    }

    pub async fn call<O: Operation>(&self, input: O) -> Result<O::Output> {
        self.person.call(&self.visitor.app, &self.actor.org_slug, input).await
    }

    /// Like [`Self::call`], with a refusal put in words for whoever sent the form.
    pub async fn call_from_form<O: Operation>(&self, input: O) -> Result<O::Output> {
        match self.call(input).await {
            Err(error) if error.code == Code::StaleVersion => {
                let detail = "Someone changed it, decided on it or called it wrong \
                    after this page was loaded, so nothing was done.";
                Err(Error::new(error.code, detail))
            }
            Err(error) if error.is_refusal() => {
                Err(Error::new(error.code, self.with_names(&error.to_string()).await))
            }
            outcome => outcome,
        }
    }

    /// Like [`Self::call`], for a look at someone's question, which must not count as asking it.
    pub async fn look<O: Operation>(&self, input: O) -> Result<O::Output> {
        self.person.look(&self.visitor.app, &self.actor.org_slug, input).await
    }

    /// Calls `O` with a form's fields. A field that does not parse is an error like any other.
    pub async fn submit<O: Operation>(&self, form: &Fields) -> Result<O::Output> {
        self.call(form.to_input::<O>()?).await
    }

    /// Calls `O` with the query string's filters.
    pub async fn call_with_filters<O: Operation>(&self) -> Result<O::Output> {
        self.submit::<O>(&self.query).await
    }

    /// Parses the id in the URL's path.
    pub fn path_id<K: IdKind>(&self) -> Result<Id<K>> {
        forms::parse_field("id", &self.id)
    }

    /// Fetches memories by id in one call, leaving out those that the member cannot see.
    pub async fn memories(
        &self,
        ids: impl IntoIterator<Item = MemoryId>,
    ) -> Result<HashMap<MemoryId, Memory>> {
        let mut seen = HashSet::new();
        let distinct = ids.into_iter().filter(|id| seen.insert(id.clone()));
        let ids: Vec<MemoryId> = distinct.take(limits::LIST_ITEMS).collect();
        let page = self
            .call(BrowseMemory {
                ids: Some(ids),
                all: true,
                limit: Some(limits::PAGE_ITEMS),
                ..Default::default()
            })
            .await?;
        Ok(page.items.into_iter().map(|memory| (memory.id.clone(), memory)).collect())
    }

    /// Reads every page of a list. `input` is given the cursor and the limit.
    pub async fn every<T, O: Operation<Output = page::Page<T>>>(
        &self,
        input: impl Fn(Option<String>, Option<u32>) -> O,
    ) -> Result<Vec<T>> {
        let mut page = self.call(input(None, Some(limits::PAGE_ITEMS))).await?;
        while let Some(cursor) = page.next_cursor.take() {
            let next = self.call(input(Some(cursor), Some(limits::PAGE_ITEMS))).await?;
            page.items.extend(next.items);
            page.next_cursor = next.next_cursor;
        }
        Ok(page.items)
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        let mut projects = self.every(|cursor, limit| ListProjects { cursor, limit }).await?;
        projects.sort_by(|a, b| a.slug.as_str().cmp(b.slug.as_str()));
        Ok(projects)
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        self.every(|cursor, limit| ListMembers { cursor, limit, removed: false }).await
    }

    /// Returns the path of one of this org's pages, with no query string.
    pub fn path_of(&self, page: &str) -> String {
        format!("/orgs/{}/{page}", self.actor.org_slug)
    }

    /// Returns the URL of one of this org's pages, keeping the chosen project.
    pub fn url(&self, page: &str) -> String {
        self.url_with(page, &[])
    }

    /// Like [`Self::url`], with more fields. An empty value removes a field, so `("project", "")`
    /// drops the chosen project.
    pub fn url_with(&self, page: &str, fields: &[(&str, &str)]) -> String {
        let query = Fields::default().with("project", self.query.get("project"));
        query.with_all(fields).to_url(&self.path_of(page))
    }

    /// Returns a form action that calls `O` with `fields` and the form's own, then returns to this page.
    /// A field `back` names another page to go to. The routes are in `actions.rs`.
    pub fn action<O: Operation>(&self, fields: &[(&str, &str)]) -> String {
        let query = Fields::default().with("back", &self.visitor.here).with_all(fields);
        query.to_url(&self.path_of(&format!("do/{}", O::SPEC.name)))
    }

    /// A form that is only a button. With a `question`, it asks first.
    pub fn button<O: Operation>(
        &self,
        words: &str,
        fields: &[(&str, &str)],
        question: Option<&str>,
    ) -> Markup {
        html! {
            form method="post" action=(self.action::<O>(fields)) data-ask=[question] {
                button.quiet { (words) }
            }
        }
    }

    pub fn memory_link(&self, id: &MemoryId, content: &str) -> Markup {
        html! { a href=(self.url(&format!("memories/{id}"))) { (one_line(content, 200)) } }
    }

    /// Returns this page's URL with one query field changed, and without the paging cursor.
    pub fn here_with(&self, name: &str, value: &str) -> String {
        self.query.clone().with("cursor", "").with(name, value).to_url(&self.path)
    }

    pub fn pager(&self, next_cursor: Option<&String>) -> Markup {
        html! {
            div.row {
                @if !self.query.get("cursor").is_empty() {
                    a.button href=(self.here_with("cursor", "")) { "First page" }
                }
                @if let Some(next) = next_cursor {
                    a.button href=(self.here_with("cursor", next)) rel="next" { "Next page" }
                }
            }
        }
    }

    /// Each tab is a label and a URL.
    pub fn tabs(&self, tabs: &[(Markup, String)]) -> Markup {
        // The same fields may come in another order.
        let parts = |url: &str| BTreeSet::from_iter(url.split(['?', '&']).map(String::from));
        let here = parts(&self.here_with("cursor", ""));
        let current = |url: &str| (parts(url) == here).then_some("page");
        html! {
            nav.tabs aria-label="Views" {
                @for (words, url) in tabs { a href=(url) aria-current=[current(url)] { (words) } }
            }
        }
    }

    /// Shows each of these filters that is set, as a link that removes it. Each is a field and its words.
    pub fn active_filters(&self, filters: &[(&str, String)]) -> Markup {
        let active = filters.iter().filter(|(name, _)| !self.query.get(name).is_empty());
        html! {
            div.row.filters {
                @for (name, words) in active {
                    a.button href=(self.here_with(name, "")) title="Remove this filter" {
                        (one_line(words, 40))
                        " ×"
                    }
                }
            }
        }
    }

    /// A hidden field that keeps the chosen project when a filter form is sent.
    pub fn project_field(&self) -> Markup {
        hidden("project", self.query.get("project"))
    }

    /// Wraps `body` in the banner and the navigation, with `section` marked as current.
    pub async fn with_navigation(
        &self,
        section: &str,
        title: &str,
        body: Markup,
    ) -> Result<Markup> {
        let slugs = self
            .projects()
            .await?
            .into_iter()
            .map(|project| (project.slug.to_string(), project.slug.to_string()));
        let projects = [(String::new(), "All projects".to_owned())].into_iter().chain(slugs);
        let page = html! {
            a.skip href="#main" { "Skip to the content" }
            (banner(Some(&self.person), Some(&self.actor.org_slug)))
            div.shell {
                nav.sections #sections aria-label="Sections" {
                    form action=(self.path_of(section)) data-live {
                        (forms::picker("Project", "project", projects, self.query.get("project")))
                        // On a section's own page, choosing a project keeps the other filters.
                        @if self.path.ends_with(section) {
                            (self.query.clone().without(&["project", "cursor"]).as_hidden())
                        }
                        noscript { button.quiet { "Show" } }
                    }
                    div {
                        @for (path, name) in SECTIONS {
                            a href=(self.url(path))
                                aria-current=[(path == section).then_some("page")]
                            {
                                (name)
                            }
                        }
                    }
                }
                main #main { h1 { (title) } (body) }
            }
            div #notice role="status" { (self.notice()) }
        };
        Ok(document(title, page))
    }

    pub async fn page(&self, section: &str, title: &str, body: Markup) -> Page {
        let cookies = self
            .visitor
            .without_cookie(NOTICE)
            .add(self.visitor.cookie_for(LAST_ORG, &self.actor.org_slug));
        Ok((cookies, self.with_navigation(section, title, body).await?).into_response())
    }
}
