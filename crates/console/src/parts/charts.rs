//! Small charts in SVG. Each value is also written out.

use chrono::NaiveDate;
use maud::{Markup, html};

use super::empty;

/// One bar a row, in the order given. The largest fills its row.
pub fn bars(rows: impl IntoIterator<Item = (Markup, i64)>) -> Markup {
    let rows = Vec::from_iter(rows);
    let most = rows.iter().map(|(_, value)| *value).max().unwrap_or(0);
    bars_out_of(most, rows)
}

/// Like [`bars`], where `most` would fill a row.
pub fn bars_out_of(most: i64, rows: Vec<(Markup, i64)>) -> Markup {
    let width = |value: i64| format!("{:.1}%", 100.0 * value as f64 / most as f64);
    html! {
        @if most == 0 || rows.is_empty() { (empty("None yet.")) } @else {
            ul.bars {
                @for (label, value) in rows {
                    li {
                        span { (label) }
                        svg aria-hidden="true" { rect width=(width(value)) height="100%" rx="3" {} }
                        b { (value) }
                    }
                }
            }
        }
    }
}

pub struct Week {
    pub monday: NaiveDate,
    pub total: i64,
    /// The part of `total` that is drawn solid. The rest is faint.
    pub solid: i64,
}

/// A column for each week, with its total above it and its date below.
pub fn weeks(what: &str, weeks: impl IntoIterator<Item = Week>) -> Markup {
    const HEIGHT: i64 = 100;
    /// The columns stand on this line.
    const BASE: i64 = 20 + HEIGHT;
    const STEP: usize = 52;
    /// The space on each side of a column.
    const MARGIN: usize = 9;
    let weeks = Vec::from_iter(weeks);
    let most = weeks.iter().map(|week| week.total).max().unwrap_or(0);
    if most == 0 {
        return empty("None in the last eight weeks.");
    }
    let height_of = |value: i64| HEIGHT * value / most;
    let column = |x: usize, value: i64, class: &str| {
        let height = height_of(value);
        html! {
            rect class=(class) x=(x + MARGIN) y=(BASE - height)
                width=(STEP - 2 * MARGIN) height=(height) rx="2" {}
        }
    };
    let totals = super::joined(weeks.iter().map(|week| week.total));
    html! {
        svg.weeks viewBox={ "0 0 " (STEP * weeks.len()) " 140" } role="img"
            aria-label={ (what) " by week: " (totals) }
        {
            @for (x, week) in (0..).step_by(STEP).zip(&weeks) {
                (column(x, week.total, "faint"))
                (column(x, week.solid, ""))
                text x=(x + STEP / 2) y=(BASE - height_of(week.total) - 5) { (week.total) }
                text x=(x + STEP / 2) y="136" { (week.monday.format("%-d %b")) }
            }
        }
    }
}

pub fn figure(label: &str, value: impl ToString, href: &str) -> Markup {
    html! { a.figure href=(href) { b { (value.to_string()) } (label) } }
}
