//! Writing the team's confirmed memories out, as Markdown and as skills.

use teamlore_core::{
    Code, Error, Result, limits,
    memories::{
        Filter, Kind, Memory, ProjectScope, Status, Visibility,
        changes::{Action, ChangeSet, Step},
    },
    page::{Page, PageRequest},
    projects::ProjectRef,
    sources::{
        imports::{self, ExportMarkdown, ExportedMarkdown, Format, ImportFile, Item, Why},
        markdown::marked,
        skills::{ExportSkills, Skill},
    },
};
use teamlore_store::{Order, OrgTx};

use super::entries::{Standing, standing};
use crate::{app::context::Context, projects};

/// Each can hold two million characters.
const SKILLS_PER_PAGE: u32 = 10;
const MAX_EXPORTED_CHARS: usize = limits::DOCUMENT_CHARS / 2;

/// With no project, only org-wide memories pass, so that one repository's file never holds another's.
async fn exportable(cx: &Context, tx: &mut OrgTx, project: &Option<ProjectRef>) -> Result<Filter> {
    let project_scope = match projects::scope_to_search(cx, tx, project).await? {
        ProjectScope::Active => ProjectScope::OrgWide,
        project_scope => project_scope,
    };
    Ok(Filter {
        project_scope,
        status: Some(Status::Confirmed),
        visibility: Some(Visibility::Team),
        ..Filter::default()
    })
}

/// Returns a page of memories with their whole text, which a list would cut short.
async fn whole_page(
    tx: &mut OrgTx,
    filter: &Filter,
    page_request: PageRequest,
) -> Result<Page<Memory>> {
    let mut page = tx.memories().list(filter, Order::Ascending, page_request).await?;
    for memory in page.items.iter_mut().filter(|memory| memory.excerpt) {
        *memory = tx.memories().get(&memory.id).await?.into();
    }
    Ok(page)
}

pub(crate) async fn export_skills(cx: Context, input: ExportSkills) -> Result<Page<Skill>> {
    let page_request =
        PageRequest::new(input.cursor.as_deref(), input.limit.or(Some(SKILLS_PER_PAGE)))?;
    let mut tx = cx.begin().await?;
    let filter = Filter {
        kinds: Some(vec![Kind::Skill]),
        ..exportable(&cx, &mut tx, &input.project).await?
    };
    Ok(whole_page(&mut tx, &filter, page_request).await?.map(|memory| Skill::of(&memory)))
}

pub(crate) async fn export_markdown(
    cx: Context,
    input: ExportMarkdown,
) -> Result<ExportedMarkdown> {
    let file = ImportFile {
        text: input.text,
        format: Some(Format::Instructions),
        ..ImportFile::default()
    };
    let items = imports::read(&file)?.items;
    let mut tx = cx.begin().await?;
    let kinds = if input.kinds.is_empty() { Kind::short() } else { input.kinds };
    let filter = Filter {
        kinds: Some(kinds),
        tags: input.tags,
        // Agents read the file unasked, as they do a briefing.
        without_stale: true,
        without_other_branches: true,
        branch: cx.branch_or_default(&None),
        ..exportable(&cx, &mut tx, &input.project).await?
    };

    let mut memories = read_all(&mut tx, &filter).await?;
    memories.sort_by_key(|memory| memory.state.kind as u8);

    let mut unsaved_lines = Vec::new();
    for item in items.into_iter().filter(|item| item.in_marked_block) {
        let [first_line, _] = item.lines;
        if !is_saved(&mut tx, item, &filter.project_scope).await? {
            unsaved_lines.push(first_line);
        }
    }
    let entries = memories.iter().map(|memory| (&memory.id, memory.version, &memory.state));
    let text = marked::write(&file.text, entries)?;
    let memory_ids = memories.into_iter().map(|memory| memory.id).collect();
    Ok(ExportedMarkdown { text, memory_ids, unsaved_lines })
}

/// Fails if more pass `filter` than one file can hold.
async fn read_all(tx: &mut OrgTx, filter: &Filter) -> Result<Vec<Memory>> {
    let mut memories = Vec::<Memory>::new();
    let mut cursor = None;
    loop {
        let page_request = PageRequest::new(cursor.as_deref(), Some(limits::PAGE_ITEMS))?;
        let page = whole_page(tx, filter, page_request).await?;
        memories.extend(page.items);
        let chars: usize = memories.iter().map(|memory| memory.state.content.chars().count()).sum();
        if memories.len() > limits::IMPORTED_BLOCKS || chars > MAX_EXPORTED_CHARS {
            let detail = format!(
                "A file holds up to {} memories and {MAX_EXPORTED_CHARS} characters of them. \
                 Choose some by kind or tag.",
                limits::IMPORTED_BLOCKS
            );
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        let Some(next) = page.next_cursor else { return Ok(memories) };
        cursor = Some(next);
    }
}

/// Whether the server knows what this part of the old block says.
async fn is_saved(tx: &mut OrgTx, mut item: Item, project_scope: &ProjectScope) -> Result<bool> {
    let standing = match &item.exported {
        Some(entry) => standing(tx, entry).await?,
        None => Standing::Unknown,
    };
    Ok(match standing {
        Standing::Untouched(_) => true,
        Standing::Stale(_) => false,
        Standing::Edited(memory, after) => {
            let edit = ChangeSet::of(Action::Edit, Step::new(memory, *after));
            let proposals = tx.proposals().earlier(&edit).await?;
            !proposals.is_empty()
        }
        Standing::Unknown => {
            if let ProjectScope::ProjectAndOrgWide(project) = project_scope {
                item.state.project_id = Some(project.clone());
            }
            item.skip.as_ref().is_some_and(|skip| skip.why == Why::NoContent)
                || !tx.memories().duplicates(&item.state).await?.is_empty()
        }
    })
}
