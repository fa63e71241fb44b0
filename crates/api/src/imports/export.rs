//! Writing the team's confirmed memories out, as Markdown and as skills.

use teamlore_core::{
    Code, Error, Result,
    imports::{self, ExportMarkdown, ExportedMarkdown, Format, ImportFile, Item, Why},
    limits,
    markdown::marked,
    memories::{Filter, Kind, Memory, Place, Status, Visibility},
    page::{Page, Window},
    projects::ProjectRef,
    proposals::{Action, Plan, Step},
    skills::{ExportSkills, Skill},
};
use teamlore_store::OrgTx;

use super::entries::{Standing, standing};
use crate::{context::Context, projects};

/// Each can hold two million characters.
const SKILLS_A_PAGE: u32 = 10;

/// With no project only the org's, so that one repository's file never holds another's memories.
async fn exportable(cx: &Context, tx: &mut OrgTx, project: &Option<ProjectRef>) -> Result<Filter> {
    let place = match projects::place_to_search(cx, tx, project).await? {
        Place::Active => Place::OrgWide,
        place => place,
    };
    Ok(Filter {
        place,
        status: Some(Status::Confirmed),
        visibility: Some(Visibility::Team),
        ..Filter::default()
    })
}

async fn whole_page(tx: &mut OrgTx, filter: &Filter, window: Window) -> Result<Page<Memory>> {
    let mut page = tx.memories(filter, false, window).await?;
    for memory in page.items.iter_mut().filter(|it| it.excerpt) {
        *memory = tx.memory(&memory.id).await?;
    }
    Ok(page)
}

pub(crate) async fn export_skills(cx: Context, input: ExportSkills) -> Result<Page<Skill>> {
    let window = Window::new(input.cursor.as_deref(), input.limit.or(Some(SKILLS_A_PAGE)))?;
    let mut tx = cx.begin().await?;
    let filter = Filter {
        kinds: Some(vec![Kind::Skill]),
        ..exportable(&cx, &mut tx, &input.project).await?
    };
    Ok(whole_page(&mut tx, &filter, window).await?.map(|memory| Skill::of(&memory)))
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
        ..exportable(&cx, &mut tx, &input.project).await?
    };

    let (mut memories, mut cursor) = (Vec::<Memory>::new(), None);
    loop {
        let page =
            whole_page(&mut tx, &filter, Window::new(cursor.as_deref(), Some(limits::PAGE_ITEMS))?)
                .await?;
        memories.extend(page.items);
        let chars: usize = memories.iter().map(|it| it.state.content.chars().count()).sum();
        if memories.len() > limits::IMPORTED_BLOCKS || chars > limits::DOCUMENT_CHARS / 2 {
            let detail = format!(
                "A file holds up to {} memories and {} characters of them. Choose some by kind or tag.",
                limits::IMPORTED_BLOCKS,
                limits::DOCUMENT_CHARS / 2
            );
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        let Some(next) = page.next_cursor else { break };
        cursor = Some(next);
    }
    memories.sort_by_key(|memory| memory.state.kind as u8);

    let mut unsaved_lines = Vec::new();
    for item in items.into_iter().filter(|item| item.in_marked_block) {
        let line = item.lines[0];
        if !is_saved(&mut tx, item, &filter.place).await? {
            unsaved_lines.push(line);
        }
    }
    let text =
        marked::write(&file.text, memories.iter().map(|it| (&it.id, it.version, &it.state)))?;
    Ok(ExportedMarkdown {
        text,
        memory_ids: memories.into_iter().map(|it| it.id).collect(),
        unsaved_lines,
    })
}

/// Whether the server knows what this part of the old block says.
async fn is_saved(tx: &mut OrgTx, mut item: Item, place: &Place) -> Result<bool> {
    let standing = match &item.exported {
        Some(entry) => standing(tx, entry).await?,
        None => Standing::Unknown,
    };
    Ok(match standing {
        Standing::Untouched(_) => true,
        Standing::Stale(_) => false,
        Standing::Edited(memory, after) => {
            !tx.precedents(&Plan::of(Action::Edit, Step::new(memory, *after))).await?.is_empty()
        }
        Standing::Unknown => {
            if let Place::ProjectAndOrgWide(project) = place {
                item.state.project_id = Some(project.clone());
            }
            matches!(item.skip, Some((Why::NoContent, _)))
                || !tx.twins(&item.state).await?.is_empty()
        }
    })
}
