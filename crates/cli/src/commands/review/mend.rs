//! `teamlore review mend`.

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use teamlore_core::{
    code::anchors,
    memories::{Anchor, changes::Changed},
};

use super::Remarks;
use crate::{
    agents::committed::files_alone_here,
    checkout::{Checkout, anchors::typed},
    local::{knowledge::Knowledge, mending::Mending},
    output,
    session::Session,
};

#[derive(Args)]
pub struct Mend {
    /// Its id, or its file.
    #[arg(value_name = "ID")]
    memory: String,
    /// In place of the broken ones, as PATH, PATH#NAME or PATH:10-12 [default: the lines that replaced them].
    #[arg(long = "anchor", value_name = "PATH")]
    anchors: Vec<String>,
    /// Its new text.
    #[arg(long)]
    content: Option<String>,
    /// It is no longer true.
    #[arg(long, conflicts_with_all = ["anchors", "content"])]
    retire: bool,
    #[command(flatten)]
    remarks: Remarks,
}

/// The text goes back into briefings, so it is shown beside the code that it now describes.
fn beside_its_code(content: &str, anchors: &[Anchor]) -> String {
    let mut text = format!("  It says:\n{}", output::indented(content));
    for anchor in anchors {
        text += &format!(
            "  About {}:\n{}",
            anchor.path,
            output::indented(anchor.quote.as_deref().unwrap_or_default())
        );
    }
    text
}

fn render(mut reply: Value, is_retired: bool) -> Result<String> {
    if let Some(file_note) = reply["file_note"].as_str() {
        let mut text = format!("{file_note}\n");
        let anchors: Option<Vec<Anchor>> = serde_json::from_value(reply["anchors"].take())?;
        if let (Some(content), Some(anchors)) = (reply["content"].as_str(), anchors) {
            text += &beside_its_code(content, &anchors);
        }
        return Ok(text);
    }
    Ok(match serde_json::from_value(reply)? {
        changed if is_retired => output::changed(&changed, "Retired"),
        Changed::Done(memory) => {
            let shown = beside_its_code(&memory.state.content, &memory.state.anchors);
            output::changed(&Changed::Done(memory), "Mended")
                + &shown
                + "If that is not true, `teamlore review undo` takes it back."
        }
        proposed => output::changed(&proposed, "Mended"),
    })
}

/// For a reviewer who goes through the queue.
pub async fn on_server(session: &Session, input: anchors::Mend) -> Result<()> {
    output::print(&render(session.client.call_raw(&input).await?, input.retire)?)
}

impl Mend {
    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::here();
        let anchors = self
            .anchors
            .iter()
            .map(|anchor| typed(checkout.as_ref(), anchor))
            .collect::<Result<Vec<_>>>()?;
        let Self { memory, content, retire, remarks: Remarks { version, note }, .. } = self;
        let anchors = if anchors.is_empty() { None } else { Some(anchors) };
        let files = files_alone_here()?;
        let reply = if let Some(checkout) = checkout {
            let knowledge = match files {
                Some(files) => Knowledge::Files(files),
                None => Knowledge::Server(Session::open(json).await?.in_checkout().client),
            };
            let mending = Mending { memory, version, content, anchors, retire, note };
            mending.run(&knowledge, &checkout).await?
        } else {
            let session = Session::open(json).await?;
            let id = memory.parse()?;
            let version = session.version_or_current(&id, version).await?;
            let input =
                anchors::Mend { id, version, content, anchors, broken: Vec::new(), retire, note };
            session.client.call_raw(&input).await?
        };
        if json { output::print_json(&reply) } else { output::print(&render(reply, retire)?) }
    }
}
