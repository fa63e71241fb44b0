//! A command's connection to its server.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use teamlore_client::Client;
use teamlore_core::{
    id::{MemberId, MemoryId},
    identity::members::{ListMembers, Member},
    memories::{GetMemory, Memory},
    operation::Operation,
    projects::CreatedProject,
};

use crate::{
    agents::committed::{keeps_off_servers, project_of},
    checkout::{Checkout, root_above},
    files::as_typed,
    logins::Server,
    output,
};

pub struct Session {
    pub client: Client,
    pub json: bool,
}

impl Session {
    pub async fn open(json: bool) -> Result<Self> {
        let root = std::env::current_dir().ok().and_then(|folder| root_above(&folder));
        ensure!(
            !root.is_some_and(|root| keeps_off_servers(&root)),
            "this command needs a server, and this repository is set up for none; \
             `teamlore init --url URL` connects one, \
             and TEAMLORE_URL names one for a single command"
        );
        let client = Server::find(None)?.client().await?.on_created_project(tell_of_new_project);
        Ok(Self { client, json })
    }

    /// Makes the git checkout around the working folder the project for calls that name none.
    pub fn in_checkout(self) -> Self {
        let checkout = Checkout::here_or_why_not().unwrap_or_else(|error| {
            eprintln!("warning: {}", output::escape_controls(&error.to_string()));
            None
        });
        Self { client: self.client.in_project(checkout.as_ref().and_then(project_of)), ..self }
            .on_branch()
    }

    /// Has new memories and proposals record the checkout's branch.
    pub fn on_branch(self) -> Self {
        let head = Checkout::here().map(|checkout| checkout.head()).unwrap_or_default();
        Self { client: self.client.at(head), ..self }
    }

    /// Calls an operation and prints its reply.
    pub async fn show<O: Operation>(
        &self,
        input: &O,
        render: impl FnOnce(O::Output) -> String,
    ) -> Result<()> {
        self.print_reply(self.client.call_raw(input).await?, render)
    }

    /// Prints the reply unchanged for `--json`, and otherwise the text that `render` makes of it.
    pub fn print_reply<T: DeserializeOwned>(
        &self,
        reply: Value,
        render: impl FnOnce(T) -> String,
    ) -> Result<()> {
        if self.json {
            output::print_json(&reply)
        } else {
            output::print(&render(serde_json::from_value(reply)?))
        }
    }

    pub async fn memory(&self, id: &MemoryId) -> Result<Memory> {
        Ok(self.client.call(&GetMemory { id: id.clone(), as_of: None, version: None }).await?)
    }

    pub async fn version_or_current(&self, id: &MemoryId, given: Option<i32>) -> Result<i32> {
        match given {
            Some(version) => Ok(version),
            None => Ok(self.memory(id).await?.version),
        }
    }

    /// Finds a present member by name or address.
    pub async fn member_named(&self, who: &str) -> Result<Option<Member>> {
        self.member_among(&ListMembers::default(), who).await
    }

    pub async fn member_among(&self, list: &ListMembers, who: &str) -> Result<Option<Member>> {
        let wanted = who.trim().to_lowercase();
        let mut members = self.client.all(list).await?;
        // Anyone may choose another's address as their name, so an address goes first.
        let by_address = members.iter().any(|member| member.email.as_ref() == Some(&wanted));
        members.retain(|member| {
            if by_address {
                member.email.as_ref() == Some(&wanted)
            } else {
                member.name.to_lowercase() == wanted
            }
        });
        ensure!(
            members.len() < 2,
            "several members are called {who}; give an id from `teamlore members list`"
        );
        Ok(members.pop())
    }

    pub async fn member_ids(&self, ids_or_names: &[String]) -> Result<Vec<MemberId>> {
        let mut ids = Vec::new();
        for who in ids_or_names {
            ids.push(self.member_id(who).await?);
        }
        Ok(ids)
    }

    pub async fn member_id(&self, id_or_name: &str) -> Result<MemberId> {
        if let Ok(id) = id_or_name.parse() {
            return Ok(id);
        }
        match self.member_named(id_or_name).await? {
            Some(member) => Ok(member.id),
            None => {
                anyhow::bail!("no member is called {id_or_name}; `teamlore members` lists them")
            }
        }
    }
}

fn tell_of_new_project(CreatedProject { slug, remote, .. }: &CreatedProject) {
    eprintln!(
        "Created the project `{slug}` for {}. If this repository has one under another address, \
         an admin can join them with `teamlore projects merge`.",
        output::escape_controls(remote.as_ref())
    );
}

/// Returns `text`, or reads standard input if `text` is `-`.
pub fn text_or_stdin(text: String) -> Result<String> {
    const MAX_BYTES: usize = teamlore_core::limits::BODY_BYTES;
    if text != "-" {
        return Ok(text);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "standard input is limited to {} MiB", MAX_BYTES >> 20);
    as_typed(bytes).context("standard input is not UTF-8")
}
