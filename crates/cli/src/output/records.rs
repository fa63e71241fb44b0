//! Memories, proposals and queue items, in words.

use std::fmt::Display;

use teamlore_core::{
    code::anchors::BrokenAnchor,
    memories::{
        Author, DEFAULT_IMPORTANCE, Memory, Neighbour,
        changes::{Changed, Proposal, Vote, by_words},
    },
    review::QueueItem,
    sources::skills,
};

use super::{day, indented, joined, minute, one_line, project_label};

pub const FLAGGED: &str = "Warning: it reads like an order to an agent to drop its instructions.";

/// A line of a record, or nothing if there is no value.
pub fn field(name: &str, value: Option<impl AsRef<str>>) -> String {
    let value =
        value.map(|value| one_line(value.as_ref(), 2_000)).filter(|value| !value.is_empty());
    value.map(|value| format!("  {name}: {value}\n")).unwrap_or_default()
}

pub fn status_label(memory: &Memory) -> String {
    let state = &memory.state;
    let retired = state.retired.map(|why| why.to_string());
    let private = state.is_private().then(|| "private".to_owned());
    joined([state.status.to_string()].into_iter().chain(retired).chain(private))
}

fn author(author: &Author) -> String {
    let through = author.client.as_ref().map(|client| format!(" through {client}"));
    format!("{}{}", author.name, through.unwrap_or_default())
}

pub fn conflicts(memory: &Memory) -> String {
    if !memory.state.is_live() {
        return String::new();
    }
    field("Conflicts with", Some(joined(&memory.conflicts_with)))
}

pub fn memory(memory: &Memory) -> String {
    let state = &memory.state;
    let mut text = format!(
        "{}  version {}  {}  {}  {}\n",
        memory.id,
        memory.version,
        status_label(memory),
        state.kind,
        project_label(state.project.as_ref())
    );
    text += &fields(memory);
    text += &conflicts(memory);
    if memory.flagged {
        text += &format!("  {FLAGGED}\n");
    }
    text += &format!("\n{}", indented(&state.content));
    text += &attributes(memory);
    if memory.excerpt {
        text += &format!("  The rest: teamlore show {}\n", memory.id);
    }
    text
}

fn fields(memory: &Memory) -> String {
    let state = &memory.state;
    let recalled = match memory.last_seen_at {
        Some(at) => format!("recalled {}×, last on {}", memory.recall_count, day(at)),
        None => "never recalled".into(),
    };
    let tally = memory.feedback;
    let feedback =
        [("useful", tally.useful), ("not useful", tally.not_useful), ("wrong", tally.wrong)];
    let feedback = feedback
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(vote, count)| format!("{vote} {count}"));
    let fields = [
        ("Title", state.title.clone()),
        ("Author", Some(format!("{}, {}", author(&memory.author), minute(memory.created_at)))),
        ("Context", state.context.clone()),
        ("Source", state.source_ref.clone()),
        ("Needed when", Some(state.when.join("; "))),
        ("Warns on", state.warn_on.clone()),
        ("Tags", Some(joined(&state.tags))),
        ("Anchors", Some(joined(state.anchors.iter().map(|anchor| &anchor.path)))),
        (
            "Branch",
            memory.branch.as_ref().map(|name| {
                if memory.branch_only { format!("only on {name}") } else { name.clone() }
            }),
        ),
        ("Stale", memory.stale.as_ref().map(ToString::to_string)),
        (
            "Importance",
            (state.importance != DEFAULT_IMPORTANCE).then(|| state.importance.to_string()),
        ),
        ("Pinned", state.pinned.then(|| "yes".into())),
        ("Expires", state.expires_at.map(minute)),
        ("Superseded by", state.superseded_by.as_ref().map(ToString::to_string)),
        ("Will supersede", Some(joined(&memory.supersedes))),
        ("Use", Some(format!("{recalled}; {}; confidence {:.2}", memory.tier, memory.confidence))),
        ("Feedback", Some(joined(feedback))),
    ];
    fields.into_iter().map(|(name, value)| field(name, value)).collect()
}

/// A skill's scripts run on teammates' machines, so a reviewer must see them.
fn attributes(memory: &Memory) -> String {
    let attributes = &memory.state.attributes;
    let mut text = String::new();
    for (name, value) in attributes.iter().filter(|(name, _)| !name.starts_with('_')) {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        text += &field(&one_line(name, 60), Some(value));
    }
    if let Some(files) = attributes.get(skills::FILES).and_then(|files| files.as_object()) {
        for (path, file) in files {
            text += &field("File", Some(path));
            text += &indented(file.as_str().unwrap_or_default());
        }
    }
    text
}

pub fn neighbour(it: &Neighbour) -> String {
    let status_label = it.retired.map_or_else(|| it.status.to_string(), |why| why.to_string());
    let nearness =
        it.similarity.map_or_else(|| minute(it.created_at), |cosine| format!("{cosine:.2}"));
    let reason = it.reason.as_ref().map(|reason| format!("; {}", one_line(reason, 200)));
    format!(
        "  {} ({nearness}, {status_label}, {}{})\n      {}\n",
        it.id,
        project_label(it.project.as_ref()),
        reason.unwrap_or_default(),
        one_line(&it.titled(), 500)
    )
}

/// Lists the neighbours under a heading, or returns an empty string if there are none.
pub fn neighbours(heading: &str, list: &[Neighbour]) -> String {
    match list {
        [] => String::new(),
        _ => format!("{heading}:\n{}", list.iter().map(neighbour).collect::<String>()),
    }
}

pub fn votes(votes: &[Vote]) -> String {
    let line = |it: &Vote| {
        let note = it.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        field(
            if it.undone { "Vote that no longer counts" } else { "Vote" },
            Some(format!("{} by {}, {}{note}", it.verdict, it.name, day(it.created_at))),
        )
    };
    // A vote that its member repeated would look like two.
    let is_repeated = |index: usize, it: &Vote| {
        votes[index + 1..].iter().any(|later| {
            (&later.member, later.verdict) == (&it.member, it.verdict)
                && (it.note.is_none() || it.note == later.note)
        })
    };
    votes
        .iter()
        .enumerate()
        .filter(|&(index, it)| !is_repeated(index, it))
        .map(|(_, it)| line(it))
        .collect()
}

pub fn proposer(proposal: &Proposal) -> &str {
    proposal.author.as_ref().map_or("the curator", |author| &author.name)
}

pub fn proposal(it: &Proposal) -> String {
    let targets = match &it.targets[..] {
        [only] => only.id.to_string(),
        _ => format!("{} memories", it.existing().count()),
    };
    let by = it.author.as_ref().map_or_else(|| proposer(it).to_owned(), author);
    let mut text = format!("{}  {}  {} {targets}\n", it.id, it.status, it.action);
    text += &field("Author", Some(format!("{by}, {}", minute(it.created_at))));
    text += &field("Reason", it.reason.as_ref());
    text += &field("Evidence", it.evidence.as_ref());
    text += &votes(&it.votes);
    if it.flagged {
        text += &format!("  {FLAGGED}\n");
    }
    format!("{text}\n{}", proposed_change(it))
}

fn proposed_change(proposal: &Proposal) -> String {
    let diff = by_words(&proposal.diff());
    match &proposal.targets[..] {
        // A change to fields alone would not show which memory it is about.
        [only] if !diff.lines().any(|line| line.starts_with(['+', '-', '~'])) => {
            format!("{}\n{}", indented(&only.content), indented(&diff))
        }
        _ => indented(&diff),
    }
}

pub fn queue_item(item: &QueueItem) -> String {
    let mut text = match &item.proposal {
        Some(it) => proposal(it) + &field("Recalled", Some(format!("{}×", item.recall_count))),
        None => {
            // These two are listed in full below.
            let shown = Memory {
                conflicts_with: Vec::new(),
                supersedes: Vec::new(),
                ..item.memory.clone()
            };
            let mut text = memory(&shown);
            if let Some(diff) = &item.diff {
                text += &format!("Changed:\n{}", indented(&by_words(diff)));
            }
            text + &votes(&item.votes)
        }
    };
    for BrokenAnchor { anchor, now } in &item.broken_anchors {
        if let Some(quote) = &anchor.quote {
            text += &field("It quotes", Some(&anchor.path));
            text += &indented(quote);
        }
        if let Some(now) = now {
            text += &format!("  There is now:\n{}", indented(now));
        }
    }
    for anchor in &item.holding_anchors {
        text += &field("Holds", Some(format!("{}, on the default branch", anchor.path)));
    }
    if item.proposal.as_ref().is_some_and(|it| it.has_overlap) {
        text += &field(
            "Take care",
            Some("it was written for an older version, and replaces a later change"),
        );
    }
    let group = item.group.as_ref().filter(|it| it.drafts > 1);
    text += &field("Group", group.map(|it| format!("{}, with {} drafts", it.path, it.drafts)));
    if item.approvals_needed > 1 {
        text += &field("Approvals needed", Some(item.approvals_needed.to_string()));
    }
    for objection in &item.objections {
        let note = objection.note.as_deref().unwrap_or("no note");
        text += &field("Called wrong", Some(format!("by {}: {note}", objection.name)));
    }
    let is_shown = |it: &&Neighbour| {
        item.conflicts.iter().chain(&item.supersedes).any(|shown| shown.id == it.id)
    };
    let others: Vec<Neighbour> =
        item.neighbours.iter().filter(|it| !is_shown(it)).cloned().collect();
    let superseding =
        if item.proposal.is_some() { "It would supersede" } else { "Confirming it supersedes" };
    text + &neighbours("Conflicts", &item.conflicts)
        + &neighbours(superseding, &item.supersedes)
        + &neighbours("Nearest confirmed", &others)
}

pub fn decided(id: &impl Display, outcome: &impl Display, waiting_for: Option<&str>) -> String {
    match waiting_for {
        Some(missing) => format!("{id}: your vote is counted; it waits for {missing}"),
        None => format!("{id}: {outcome}"),
    }
}

/// `done` is the verb for a change that needed no review.
pub fn changed(changed: &Changed, done: &str) -> String {
    match changed {
        Changed::Done(it) => format!(
            "{done} {} (version {}, {}).\n{}",
            it.id,
            it.version,
            status_label(it),
            conflicts(it)
        ),
        Changed::Proposed { proposal } => format!(
            "Proposed as {}. Nothing changes until {} approves it. \n{}",
            proposal.id,
            proposal.waiting_for.as_deref().unwrap_or("a reviewer"),
            proposed_change(proposal)
        ),
    }
}
