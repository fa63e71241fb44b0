//! Adds a briefing to a conversation, and compacts it.

use teamlore_core::{
    Error, Result,
    search::briefing::{Brief, Briefing},
    sources::conversations::{
        Prepare, Prepared, Reader,
        compaction::{Conversation, key_lines},
    },
};
use teamlore_models::count_tokens;
use tokio::task::spawn_blocking;

use super::reading;
use crate::{
    app::{context::Context, dispatch::report},
    search::briefing,
};

const DEFAULT_THRESHOLD: f64 = 0.8;

pub(crate) async fn prepare(cx: Context, input: Prepare) -> Result<Prepared> {
    let Prepare { messages, window, threshold, project, paths, session } = input;
    let counted =
        spawn_blocking(move || Conversation::new(messages, window as usize, &count_tokens));
    let mut conversation = counted.await.map_err(Error::internal)??;

    let max_tokens = Some(conversation.room_for_briefing(&count_tokens) as u32);
    let brief = Brief {
        task: conversation.task(),
        project,
        paths,
        max_tokens,
        session,
        ..Brief::default()
    };
    let Briefing { text, memory_ids, .. } = briefing::context_for_prompt(cx.clone(), brief).await?;
    conversation.add_briefing(text, &count_tokens);

    let oldest = conversation.take_oldest(threshold.unwrap_or(DEFAULT_THRESHOLD));
    // The conversation must go on, so a model that fails gives way to the rules.
    let mut by_model = None;
    if let Some(chat) = cx.chat()
        && let Ok(lines) = reading::summarise(chat, &oldest).await.map_err(report)
        && !lines.is_empty()
    {
        by_model = Some(lines);
    }
    let finish = move || {
        let reader = if by_model.is_some() { Reader::Model } else { Reader::Rules };
        conversation.add_summary(by_model.unwrap_or_else(|| key_lines(&oldest)), &count_tokens);
        let (messages, tokens) = conversation.finish();
        let summarized_by = (tokens.summary > 0).then_some(reader);
        Prepared { messages, tokens, memory_ids, compacted: oldest.len(), summarized_by }
    };
    spawn_blocking(finish).await.map_err(Error::internal)
}
