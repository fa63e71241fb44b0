//! `teamlore call`: any operation that the server lists.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Map, Value};
use teamlore_core::operation::catalog::{Catalog, Discover};

use crate::{
    output,
    session::{Session, text_or_stdin},
};

#[derive(Args)]
pub struct Call {
    #[arg(required_unless_present = "list")]
    operation: Option<String>,
    /// A JSON object, - to read one from standard input, or NAME=VALUE pairs.
    input: Vec<String>,
    /// List the operations that your key may call.
    #[arg(long, conflicts_with = "operation")]
    list: bool,
    /// Show the operation's input instead of calling it.
    #[arg(long)]
    describe: bool,
}

impl Call {
    pub async fn run(self, session: &Session) -> Result<()> {
        let discover = Discover { name: self.operation, query: None };
        if self.list {
            let render = |catalog: Catalog| {
                let rows = catalog
                    .operations
                    .into_iter()
                    .map(|it| [it.name, it.scope.to_string(), it.description]);
                output::table(["OPERATION", "SCOPE", "WHAT IT DOES"], rows)
            };
            return session.show(&discover, render).await;
        }
        let operation = session.client.call(&discover).await?.operations.pop();
        let operation = operation.context("the server did not describe that operation")?;
        if self.describe {
            return output::print_json(&operation);
        }
        let mut input = Map::new();
        for argument in self.input {
            input.extend(parse_fields(text_or_stdin(argument)?)?);
        }
        output::print_json(&session.client.call_route(&operation.route, input.into()).await?)
    }
}

/// Reads a JSON object, or one `NAME=VALUE` pair.
pub(super) fn parse_fields(argument: String) -> Result<Map<String, Value>> {
    if argument.trim_start().starts_with('{') {
        return serde_json::from_str(&argument).context("the input is not valid JSON");
    }
    let (name, value) = argument.split_once('=').context("give a JSON object, or NAME=VALUE")?;
    Ok(Map::from_iter([(name.to_owned(), value.into())]))
}
