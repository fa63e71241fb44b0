//! Small charts in SVG. Each value is also written out.

use chrono::NaiveDate;
use maud::{Markup, html};

use super::empty;

/// One bar a row, in the order given. The largest fills its row.
pub fn bars(rows: impl IntoIterator<Item = (Markup, i64)>) -> Markup {
    let rows = Vec::from_iter(rows);
    bars_out_of(rows.iter().map(|it| it.1).max().unwrap_or(0), rows)
}

/// Like [`bars`], where `most` would fill a row.
pub fn bars_out_of(most: i64, rows: Vec<(Markup, i64)>) -> Markup {
    let width = |value: i64| format!("{:.1}%", 100.0 * value as f64 / most as f64);
    html! {
        @if most == 0 || rows.is_empty() { (empty("None yet.")) } @else {
            ul.bars {
                @for (label, value) in rows {
                    li { span { (label) } svg aria-hidden="true" { rect width=(width(value)) height="100%" rx="3" {} } b { (value) } }
                }
            }
        }
    }
}

/// A column for each week: its Monday, its value, and the part of that to stress.
pub fn weeks(what: &str, weeks: impl IntoIterator<Item = (NaiveDate, i64, i64)>) -> Markup {
    const HEIGHT: i64 = 100;
    const STEP: usize = 52;
    let weeks = Vec::from_iter(weeks);
    let most = weeks.iter().map(|it| it.1).max().unwrap_or(0);
    let column = |x: usize, value: i64, class: &str| {
        let height = HEIGHT * value / most;
        html! { rect class=(class) x=(x + 9) y=(20 + HEIGHT - height) width=(STEP - 18) height=(height) rx="2" {} }
    };
    html! {
        @if most == 0 { (empty("None in the last eight weeks.")) } @else {
            svg.weeks viewBox={ "0 0 " (STEP * weeks.len()) " 140" } role="img" aria-label={ (what) " by week: " (super::joined(weeks.iter().map(|it| it.1))) } {
                @for (x, (monday, value, part)) in (0..).step_by(STEP).zip(&weeks) {
                    (column(x, *value, "faint")) (column(x, *part, ""))
                    text x=(x + STEP / 2) y=(15 + HEIGHT - HEIGHT * value / most) { (value) }
                    text x=(x + STEP / 2) y="136" { (monday.format("%-d %b")) }
                }
            }
        }
    }
}

pub fn figure(label: &str, value: impl ToString, href: &str) -> Markup {
    html! { a.figure href=(href) { b { (value.to_string()) } (label) } }
}
