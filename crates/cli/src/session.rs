//! A command's connection to its server.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use teamlore_client::Client;
use teamlore_core::{
    id::MemberId,
    id::MemoryId,
    identity::members::{ListMembers, Member},
    memories::{GetMemory, Memory},
    operation::Operation,
    projects::CreatedProject,
};

use crate::{
    agents::committed::project_of, checkout::Checkout, files::as_typed, logins::Server, output,
};

pub struct Session {
    pub client: Client,
    pub json: bool,
}

impl Session {
    pub async fn open(json: bool) -> Result<Self> {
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

    pub async fn member_named(&self, name: &str) -> Result<Option<Member>> {
        let mut members = self.client.all(&ListMembers::default()).await?;
        members.retain(|member| member.name.eq_ignore_ascii_case(name.trim()));
        anyhow::ensure!(
            members.len() < 2,
            "several members are called {name}; give an id from `teamlore members`"
        );
        Ok(members.pop())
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
