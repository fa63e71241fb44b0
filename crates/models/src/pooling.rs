//! Reads how a model's folder makes one vector of its tokens' states. What we cannot do rightly is refused.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::encoder::Wanted;

pub(crate) const POOLING_FILE: &str = "1_Pooling/config.json";
const MODULES_FILE: &str = "modules.json";

#[derive(Deserialize)]
struct Module {
    /// A Python class, with its package.
    r#type: String,
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let unreadable = || format!("cannot load {}", path.display());
    serde_json::from_slice(&fs::read(path).with_context(unreadable)?).with_context(unreadable)
}

/// Returns the tokens whose mean is the vector.
pub(crate) fn pooled_tokens(folder: &Path) -> Result<Wanted> {
    if folder.join(MODULES_FILE).exists() {
        for module in read::<Vec<Module>>(&folder.join(MODULES_FILE))? {
            let class = module.r#type.rsplit('.').next().unwrap_or_default();
            let is_known = ["Transformer", "Pooling", "Normalize"].contains(&class);
            ensure!(
                is_known,
                "{} has a {class} layer, which Teamlore cannot run",
                folder.display()
            );
        }
    }
    // sentence-transformers 6 names the mode. Earlier versions have a flag for each.
    let settings: Map<String, Value> = read(&folder.join(POOLING_FILE))?;
    let mut modes = Vec::new();
    for (name, value) in &settings {
        match (name.strip_prefix("pooling_mode"), value) {
            (Some(""), Value::String(mode)) => modes.push(mode.as_str()),
            (Some(""), Value::Array(listed)) => {
                modes.extend(listed.iter().filter_map(Value::as_str))
            }
            (Some(flag), Value::Bool(true)) => modes.push(flag.trim_start_matches('_')),
            _ => {}
        }
    }
    match modes[..] {
        ["cls" | "cls_token"] => Ok(Wanted::FirstToken),
        ["mean" | "mean_tokens"] => Ok(Wanted::AllTokens),
        _ => bail!(
            "{} pools by {modes:?}, and Teamlore can only take the first token or the mean",
            folder.display()
        ),
    }
}
