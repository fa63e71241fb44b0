//! The prompts that a user picks in their editor: the briefing, and the one that fills a new memory from git.

use rmcp::model::{GetPromptResult, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::Value;
use teamlore_core::{
    Error, Result, operation::Operation, search::briefing::Brief, sources::commits,
};

use crate::{app::context::Context, operations};

const BOOTSTRAP: &str = "bootstrap";

pub(super) fn list() -> Vec<Prompt> {
    let arguments = [
        ("task", "What you are about to do."),
        ("project", "A slug or git remote."),
        ("paths", "The files it touches, with commas between."),
    ];
    let arguments = arguments.map(|(name, about)| {
        PromptArgument::new(name).with_description(about).with_required(false)
    });
    vec![
        Prompt::new(
            Brief::SPEC.name,
            Some("What the team has confirmed that bears on a task."),
            Some(arguments.into()),
        ),
        Prompt::new(BOOTSTRAP, Some(commits::BOOTSTRAP_DESCRIPTION), None),
    ]
}

pub(super) async fn get(cx: Context, name: &str, arguments: Value) -> Result<GetPromptResult> {
    if name == BOOTSTRAP {
        return Ok(GetPromptResult::new(vec![PromptMessage::new_text(
            Role::User,
            commits::BOOTSTRAP,
        )]));
    }
    if name != Brief::SPEC.name {
        return Err(Error::not_found("The prompts are `context` and `bootstrap`."));
    }
    let text = operations::call::<Brief>(cx, arguments).await?.text;
    let text = if text.is_empty() { "The team's memory has nothing on this.".into() } else { text };
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
