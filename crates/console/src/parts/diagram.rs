//! Boxes in columns, joined by arrows, in SVG. Each box is a link.

use std::collections::HashMap;

use maud::{Markup, html};

use super::one_line;

const WIDTH: usize = 216;
const HEIGHT: usize = 48;
const ROW: usize = 62;

pub struct Node {
    pub id: String,
    pub column: usize,
    pub label: String,
    pub caption: String,
    /// The style sheet picks the node's colour from this, as it does for a badge.
    pub word: String,
    pub href: String,
}

pub struct Edge {
    pub from: String,
    pub to: String,
    pub label: String,
}

pub fn diagram(name: &str, nodes: &[Node], edges: &[Edge]) -> Markup {
    let gap = if edges.iter().all(|it| it.label.is_empty()) { 44 } else { 150 };
    let mut sizes = vec![0; nodes.iter().map(|it| it.column + 1).max().unwrap_or(1)];
    nodes.iter().for_each(|it| sizes[it.column] += 1);
    let tallest = sizes.iter().copied().max().unwrap_or(0);
    let first = sizes.iter().take_while(|&&it| it == 0).count();
    let mut placed = vec![0; sizes.len()];
    let mut corner = |node: &Node| {
        placed[node.column] += 1;
        (
            2 + (node.column - first) * (WIDTH + gap),
            2 + (2 * placed[node.column] - 2 + tallest - sizes[node.column]) * ROW / 2,
        )
    };
    let corners: HashMap<&str, (usize, usize)> =
        nodes.iter().map(|it| (it.id.as_str(), corner(it))).collect();
    let arrow = |edge: &Edge| {
        let from = corners.get(edge.from.as_str())?;
        let to = corners.get(edge.to.as_str())?;
        let (x1, x2) = if from.0 < to.0 { (from.0 + WIDTH, to.0) } else { (from.0, to.0 + WIDTH) };
        let y1 = from.1 + HEIGHT / 2;
        let y2 = to.1 + HEIGHT / 2;
        let middle = (x1 + x2) / 2;
        (from.0 != to.0).then(|| html! {
            path.edge d=(format!("M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}")) marker-end="url(#head)" {}
            text.edge x=(middle) y=((y1 + y2) / 2 + 4) { (one_line(&edge.label.replace('_', " "), 22)) }
        })
    };
    html! {
        div.scrolls tabindex="0" role="group" aria-label=(name) {
            svg.diagram width=((sizes.len() - first).max(1) * (WIDTH + gap) - gap + 4) height=(tallest * ROW) {
                marker #head viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for edge in edges.iter().filter_map(arrow) { (edge) }
                @for node in nodes {
                    @let (x, y) = corners[node.id.as_str()];
                    a href=(node.href) data-word=(node.word) {
                        title { (one_line(&node.label, 300)) }
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="7" {}
                        text x=(x + 10) y=(y + 20) { (one_line(&node.label, 28)) }
                        text.caption x=(x + 10) y=(y + 38) { (one_line(&node.caption, 32)) }
                    }
                }
            }
        }
    }
}
