//! What an import did, or would do, in words.

use std::collections::BTreeMap;

use teamlore_core::{
    memories::Status,
    sources::imports::{ImportReport, Imported, Outcome},
};

use super::{FLAGGED, field, joined, one_line, project_label};

fn verdict(row: &Imported) -> String {
    match (row.outcome, row.why, row.proposed) {
        (_, Some(why), _) => format!("skipped ({why})"),
        (Outcome::Edited, _, true) => "edit proposed".into(),
        (Outcome::Retired, _, true) => "retirement proposed".into(),
        (Outcome::Restored, _, true) => "restore proposed".into(),
        (outcome, ..) => outcome.to_string(),
    }
}

fn row(row: &Imported) -> String {
    let lines = match row.lines {
        None => "gone".into(),
        Some([first, last]) if first == last => first.to_string(),
        Some([first, last]) => format!("{first}-{last}"),
    };
    let is_skipped = row.why.is_some();
    let mut labels = vec![verdict(row)];
    if let Some(proposal) = &row.proposal {
        labels.push(proposal.to_string());
    } else if let Some(id) = &row.id {
        labels.push(id.to_string());
    }
    if !is_skipped {
        labels.push(row.kind.to_string());
        labels.extend(row.title.clone());
    }
    let labels: Vec<String> = labels.iter().map(|label| one_line(label, 70)).collect();
    let notes = [
        field("Why", row.detail.as_ref()),
        if is_skipped { String::new() } else { field("Anchors", Some(joined(&row.paths))) },
        field("Conflicts with", Some(joined(&row.conflicts_with))),
        if row.flagged { format!("  {FLAGGED}\n") } else { String::new() },
    ];
    let notes: String =
        notes.iter().filter(|it| !it.is_empty()).map(|it| format!("{:9}{it}", "")).collect();
    format!("{lines:>9}  {}\n{:11}{}\n{notes}", labels.join("  "), "", one_line(&row.content, 110))
}

pub fn import_report(report: &ImportReport) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for row in &report.results {
        *counts.entry(verdict(row)).or_default() += 1;
    }
    let confirmed = report
        .results
        .iter()
        .filter(|it| it.status == Some(Status::Confirmed) && it.why.is_none() && !it.proposed)
        .count();
    let counts = counts.iter().map(|(verdict, count)| format!("{count} {verdict}"));
    let summary = if report.results.is_empty() { "nothing in it".into() } else { joined(counts) };
    let confirmed = (confirmed > 0 && report.applied).then(|| format!("; {confirmed} confirmed"));
    let rows: String = report
        .results
        .iter()
        .filter(|it| it.outcome != Outcome::Unchanged || it.flagged)
        .map(row)
        .collect();
    format!(
        "{rows}{} → {}{}: {summary}{}.",
        report.path,
        project_label(report.project.as_ref()),
        if report.private { ", private" } else { "" },
        confirmed.unwrap_or_default()
    )
}

pub fn next_step(reports: &[ImportReport]) -> String {
    let mut rows =
        reports.iter().flat_map(|report| &report.results).filter(|row| row.why.is_none());
    if reports.iter().any(|report| !report.applied) {
        "This was a dry run, and nothing is stored.".into()
    } else if rows.any(|row| {
        row.proposed || (row.status == Some(Status::Draft) && row.outcome != Outcome::Retired)
    }) {
        "Some of it waits for review: run `teamlore review`, or import again with --confirm.".into()
    } else {
        String::new()
    }
}
