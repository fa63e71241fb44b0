//! Reads an agent's transcript, and cuts it down to what the server needs.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::json;
use teamlore_core::{
    sources::conversations::{Message, Role, Transcript},
    text::{secrets, shorten},
};

use crate::checkout::guard;

/// An agent may still be writing the file, so it can end in the middle of a character.
pub fn read_transcript_file(path: &Path) -> Result<String> {
    let bytes = fs::read(guard::real_path(path)?)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let is_only_cut_off =
        str::from_utf8(&bytes).err().is_none_or(|error| error.error_len().is_none());
    let is_utf16 = bytes.starts_with(b"{\0");
    anyhow::ensure!(is_only_cut_off && !is_utf16, "{} is not UTF-8", path.display());
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Keeps a transcript's text and the start of each tool's output, because a real one is mostly
/// files and images.
pub fn slim_transcript(transcript: &str) -> Result<Transcript> {
    const TOOL_OUTPUT_CHARS: usize = 1_000;
    let slim = |message: &Message| {
        let text = message.text_to_share().replace('\0', "");
        if message.role() != Role::Tool {
            return Message::new(message.role(), text);
        }
        let content = shorten(&secrets::mask(&text), TOOL_OUTPUT_CHARS);
        let output = json!({ "type": "tool_result", "content": content });
        let typed = json!({ "type": "text", "text": message.own_words().replace('\0', "") });
        Message(serde_json::Map::from_iter([
            ("role".into(), "user".into()),
            ("content".into(), json!([output, typed])),
        ]))
    };
    let transcript = Transcript::read(transcript)?;
    Ok(Transcript { messages: transcript.messages.iter().map(slim).collect(), ..transcript })
}
