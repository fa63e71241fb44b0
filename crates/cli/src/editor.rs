//! Editing a text in the user's own editor.

use std::{env, fs, io::IsTerminal, process::Command};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;

const USUAL_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

pub struct Draft {
    pub text: String,
    file: TempPath,
}

pub fn edit(text: &str) -> Result<Draft> {
    let chosen = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let editor = match chosen {
        Some(editor) => editor,
        None if std::io::stdin().is_terminal() => USUAL_EDITOR.into(),
        None => bail!("give the new text or an option, or set EDITOR"),
    };
    let file =
        tempfile::Builder::new().prefix("teamlore-").suffix(".md").tempfile()?.into_temp_path();
    fs::write(&file, format!("{text}\n"))?;
    // The editor runs through a shell, as git runs it, so that the setting can hold arguments.
    let status = if cfg!(windows) {
        Command::new("cmd").arg("/C").args(editor.split_whitespace()).arg(&file).status()?
    } else {
        Command::new("sh").args(["-c", &format!("{editor} \"$0\"")]).arg(&file).status()?
    };
    ensure!(status.success(), "the editor failed, so nothing was changed");
    let saved = crate::files::as_typed(fs::read(&file)?).context("the edited file is not UTF-8");
    let draft = Draft { text: String::new(), file };
    match saved {
        Ok(saved) if saved == text.trim_end() => Ok(Draft { text: text.into(), ..draft }),
        Ok(saved) => Ok(Draft { text: saved, ..draft }),
        Err(error) => draft.keep_file_on_error(Err(error)),
    }
}

impl Draft {
    /// If saving failed, what was typed stays in its file, and the error says where.
    pub fn keep_file_on_error<T>(self, saved: Result<T>) -> Result<T> {
        saved.map_err(|error| match self.file.keep() {
            Ok(path) => error.context(format!("your text is kept in {}", path.display())),
            Err(_) => error,
        })
    }
}
