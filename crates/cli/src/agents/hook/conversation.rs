//! Decides what one event of a conversation is told, given what it has been told already.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use regex::regex;
use teamlore_client::Client;
use teamlore_core::{
    activity::hooks::{LogSent, SentAt},
    limits,
    search::{
        briefing::{Brief, Entry, Occasion, Parts},
        local::estimate_tokens,
    },
    text::shorten,
};

use super::{
    Hook,
    event::{Event, Moment},
    place::{Place, WARNINGS, home_root},
    prompt,
    record::{Record, Told},
    stop,
    tool_call::Edit,
};
use crate::checkout::root_above;

/// Keeps within the 10,000 characters that Claude Code takes.
const START_TOKENS: usize = 1_200;
/// For a prompt, a file or a failure.
const MOMENT_TOKENS: usize = 500;
/// For all that is in the agent's context at one time.
const SESSION_TOKENS: usize = 4_000;
/// English takes about this many.
const BYTES_PER_TOKEN: usize = 4;
const LOG_TIMEOUT: Duration = Duration::from_millis(100);
/// How much of the last prompt is kept. It decides which of a file's memories come first.
const TASK_CHARS: usize = 1_000;

pub struct Conversation<'a> {
    pub hook: &'a Hook,
    pub event: &'a Event,
    /// The agent's working folder.
    pub folder: PathBuf,
    pub record: &'a mut Record,
    /// All that this event is told.
    pub parts: Parts,
    /// The client of the last server that had something to say, for its usage log.
    pub told_by: Option<Client>,
}

impl Conversation<'_> {
    fn place(&mut self, root: Option<&Path>) -> Result<Place> {
        let place = Place::at(self.hook, root, &self.folder)?;
        if let Some(checkout) = &place.checkout {
            let first_commit = self.record.first_commits.entry(checkout.root.clone());
            first_commit.or_insert_with(|| place.head().commit.clone().unwrap_or_default());
        }
        self.parts.is_from_files = place.files.is_some();
        Ok(place)
    }

    pub fn home(&mut self) -> Result<Place> {
        self.place(home_root(&self.folder).as_deref())
    }

    /// Returns nothing if there is nothing new to say.
    pub async fn say(&mut self) -> Result<String> {
        let brief = |occasion| Brief { occasion: Some(occasion), ..Brief::default() };
        match &self.event.moment {
            Moment::Start { is_resumed: true } if self.record.has_started => {}
            Moment::Start { .. } => {
                self.record.told = Told::default();
                self.record.has_started = true;
                let home = self.home()?;
                self.brief(&home, brief(Occasion::Start), START_TOKENS).await?;
            }
            Moment::Prompt(typed) => {
                self.record.has_decided |= prompt::decides_or_corrects(typed);
                self.record.task = Some(shorten(typed, TASK_CHARS));
                let home = self.home()?;
                let task = Some(shorten(typed, limits::QUERY_CHARS));
                self.brief(&home, Brief { task, ..brief(Occasion::Prompt) }, MOMENT_TOKENS).await?;
                self.at_files(&prompt::named_files(typed, &self.folder), &[]).await?;
            }
            Moment::Files { paths, edits } => self.at_files(paths, edits).await?,
            Moment::Failure(output) => self.at_failure(output).await?,
            Moment::Compaction => {
                self.record.told = Told::default();
                self.record.has_started = false;
            }
            Moment::Stop => return self.before_stopping().await,
            Moment::End | Moment::Other => {}
        }
        if self.parts.is_empty() {
            return Ok(String::new());
        }
        Ok(self.parts.text())
    }

    /// Adds what was said to the server's usage log. The agent is not kept waiting long for that.
    pub async fn log(&self, text: &str) {
        let Some(client) = &self.told_by else { return };
        let has_warning = self.parts.entries.iter().any(|entry| entry.section == WARNINGS);
        let moment = match self.event.moment {
            _ if has_warning => SentAt::Warning,
            Moment::Start { .. } => SentAt::Start,
            Moment::Prompt(_) => SentAt::Prompt,
            Moment::Failure(_) => SentAt::Failure,
            Moment::Stop => SentAt::Stop,
            _ => SentAt::File,
        };
        let tokens = (text.len() / BYTES_PER_TOKEN).try_into().unwrap_or(u16::MAX);
        let sent = LogSent {
            project: None,
            session: self.event.session.clone(),
            moment,
            memory_ids: self.parts.ids(),
            tokens,
        };
        tokio::time::timeout(LOG_TIMEOUT, client.call(&sent)).await.ok();
    }

    fn add(&mut self, place: &Place, entries: impl IntoIterator<Item = Entry>) {
        self.parts.entries.extend(entries);
        if let Some(client) = place.client_in_use() {
            self.told_by = Some(client);
        }
    }

    /// Returns how many tokens of `budget` the session can still take.
    fn room(&self, budget: usize) -> usize {
        budget.min(SESSION_TOKENS.saturating_sub(self.record.told.tokens))
    }

    async fn brief(&mut self, place: &Place, brief: Brief, budget: usize) -> Result<()> {
        let room = self.room(budget);
        if room == 0 {
            return Ok(());
        }
        let brief = Brief {
            max_tokens: Some(room as u32),
            session: Some(self.event.session.clone()),
            except: self.record.told.memory_ids.clone(),
            known_blocks: if place.files.is_some() {
                Vec::new()
            } else {
                self.record.instructions.blocks_in(&place.root, place.checkout.as_ref())
            },
            ..brief
        };
        let briefing = place.brief(brief).await?;
        let told = &mut self.record.told;
        let Some(parts) = briefing.parts else { return Ok(()) };
        // That drafts match is worth saying by itself only once.
        if parts.entries.is_empty() && (briefing.drafts_matching == 0 || told.of_drafts) {
            return Ok(());
        }
        told.of_drafts |= briefing.drafts_matching > 0;
        told.tokens += briefing.tokens;
        told.memory_ids.extend(briefing.memory_ids);
        self.add(place, parts.entries);
        self.parts.rest += &parts.rest;
        self.parts.is_from_files |= parts.is_from_files;
        Ok(())
    }

    /// Each file belongs to its own checkout, which may not be the working folder's.
    async fn at_files(&mut self, paths: &[String], edits: &[Edit]) -> Result<()> {
        let mut by_root = BTreeMap::<Option<PathBuf>, Vec<&String>>::new();
        for path in paths {
            by_root.entry(root_above(&self.folder.join(path))).or_default().push(path);
        }
        for (root, typed_paths) in by_root {
            let is_outside_the_work = root.is_none() && root_above(&self.folder).is_some();
            if !is_outside_the_work {
                self.at_files_of(root, &typed_paths, edits).await?;
            }
        }
        Ok(())
    }

    /// Handles the files of one checkout. `edits` may hold those of other files too.
    async fn at_files_of(
        &mut self,
        root: Option<PathBuf>,
        typed_paths: &[&String],
        edits: &[Edit],
    ) -> Result<()> {
        let is_new = |path: &&String| !self.record.told.files.contains(&self.folder.join(path));
        let new_paths = Vec::from_iter(typed_paths.iter().copied().filter(is_new));
        if edits.is_empty() && new_paths.is_empty() {
            return Ok(());
        }
        let place = self.place(root.as_deref())?;
        let from_root = |path: &String| place.path_from_root(&self.folder.join(path));
        let edits = edits.iter().filter(|edit| typed_paths.contains(&&edit.path));
        let edits = Vec::from_iter(edits.filter_map(|edit| Some((from_root(&edit.path)?, edit))));
        let paths = Vec::from_iter(new_paths.into_iter().filter_map(from_root));

        self.record.told.files.extend(typed_paths.iter().map(|path| self.folder.join(path)));
        if !edits.is_empty() {
            self.record.has_edited = true;
            self.record.edited_roots.extend(root);
        }
        for (path, warning) in place.warnings(&edits).await? {
            if self.record.warned.insert((warning.id.clone(), path)) {
                self.record.told.memory_ids.push(warning.id.clone());
                self.add(&place, [warning]);
            }
        }
        if !paths.is_empty() {
            let brief = Brief {
                paths,
                task: self.record.task.clone(),
                occasion: Some(Occasion::File),
                ..Brief::default()
            };
            self.brief(&place, brief, MOMENT_TOKENS).await?;
        }
        Ok(())
    }

    async fn at_failure(&mut self, output: &str) -> Result<()> {
        let exit_line_pattern = regex!(r"(?im)^exit code:? \d+\s*$");
        let log = exit_line_pattern.replace_all(output, "").trim().to_owned();
        if log.is_empty() {
            return Ok(());
        }
        let mut room = self.room(MOMENT_TOKENS);
        let home = self.home()?;
        for entry in home.fixes(log).await? {
            let tokens = estimate_tokens(&entry.to_string());
            let told = &mut self.record.told;
            if tokens <= room && !told.memory_ids.contains(&entry.id) {
                room -= tokens;
                told.tokens += tokens;
                told.memory_ids.push(entry.id.clone());
                self.add(&home, [entry]);
            }
        }
        Ok(())
    }

    async fn before_stopping(&mut self) -> Result<String> {
        let home = self.home()?;
        let mut entries: Vec<Entry> = home.to_settle(self.record).await?;
        for root in self.record.edited_roots.clone().into_iter().filter(|root| *root != home.root) {
            entries.extend(self.place(Some(&root))?.to_settle(self.record).await?);
        }
        let reminds = home.should_remind(self.record).await?;
        self.record.was_reminded |= reminds;
        self.add(&home, entries);
        Ok(stop::request(&self.parts, reminds))
    }
}
