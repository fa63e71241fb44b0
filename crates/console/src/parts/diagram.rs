//! Boxes joined by arrows, laid out by dagre, in SVG. Each box is a link.
//! They run from left to right, or from top to bottom if that fits the page better.

use dagre::{
    EdgeLabel, GraphLabel, LayoutOptions, NodeLabel, Point, RankDir,
    graph::{Graph, GraphOptions},
    layout::types::LabelPos,
};
use maud::{Markup, html};

use super::one_line;

const WIDTH: f64 = 190.0;
const HEIGHT: f64 = 62.0;
const PAGE_WIDTH: f64 = 980.0;
/// A wide diagram shrinks to fit a laptop, as far as its text stays readable.
const SMALLEST_SCALE: f64 = 0.85;
const LINE_CHARS: usize = 25;
const LABEL_HEIGHT: f64 = 14.0;
const LABEL_CHAR_WIDTH: f64 = 6.6;
/// How far a box's text stands from its left edge.
const TEXT_INDENT: f64 = 10.0;
const LINE_HEIGHT: f64 = 16.0;
/// Laying out more than this takes long, and nobody can follow it.
const MAX_EDGES: usize = 150;

pub struct Node {
    pub id: String,
    pub label: String,
    pub caption: String,
    /// The style sheet picks the node's colour from this, as it does for a badge.
    pub word: String,
    pub href: String,
    /// The diagram opens on this one.
    pub is_centre: bool,
}

pub struct Edge {
    pub from: String,
    pub to: String,
    pub label: String,
}

type Layout = Graph<NodeLabel, EdgeLabel>;

fn edge_label(edge: &Edge) -> String {
    one_line(&edge.label.replace('_', " "), 30)
}

/// Each edge is named by its place in `edges`, since two nodes may have several.
fn lay_out(nodes: &[Node], edges: &[&Edge], rankdir: RankDir) -> Layout {
    let mut graph =
        Layout::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for node in nodes {
        graph.set_node(
            &node.id,
            Some(NodeLabel { width: WIDTH, height: HEIGHT, ..NodeLabel::default() }),
        );
    }
    for (at, edge) in edges.iter().enumerate() {
        let width = edge_label(edge).chars().count() as f64 * LABEL_CHAR_WIDTH;
        let label = EdgeLabel {
            width,
            height: if edge.label.is_empty() { 0.0 } else { LABEL_HEIGHT },
            labelpos: LabelPos::Center,
            ..EdgeLabel::default()
        };
        graph.set_edge(&edge.from, &edge.to, Some(label), Some(&at.to_string()));
    }
    let has_labels = edges.iter().any(|edge| !edge.label.is_empty());
    let ranksep = if has_labels && rankdir == RankDir::LR { 100.0 } else { 44.0 };
    let spacing = LayoutOptions {
        nodesep: 14.0,
        edgesep: 8.0,
        ranksep,
        marginx: 4.0,
        marginy: 4.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(LayoutOptions { rankdir, ..spacing }));
    graph
}

fn width_of(layout: &Layout) -> f64 {
    layout.graph_label::<GraphLabel>().map_or(0.0, |label| label.width.ceil())
}

fn height_of(layout: &Layout) -> f64 {
    layout.graph_label::<GraphLabel>().map_or(0.0, |label| label.height.ceil())
}

/// A smooth path that leaves and meets each of its points in the diagram's direction.
fn curve(points: &[Point], direction: RankDir) -> String {
    let start = points.first().map(|it| format!("M{:.0} {:.0}", it.x, it.y)).unwrap_or_default();
    let bend = |pair: &[Point]| {
        let (from, to) = (&pair[0], &pair[1]);
        let (x, y) = (from.x.midpoint(to.x), from.y.midpoint(to.y));
        let [x1, y1, x2, y2] =
            if direction == RankDir::LR { [x, from.y, x, to.y] } else { [from.x, y, to.x, y] };
        format!("C{x1:.0} {y1:.0} {x2:.0} {y2:.0} {:.0} {:.0}", to.x, to.y)
    };
    start + &String::from_iter(points.windows(2).map(bend))
}

fn arrow(layout: &Layout, direction: RankDir, at: usize, edge: &Edge) -> Option<Markup> {
    let laid = layout.edge(&edge.from, &edge.to, Some(&at.to_string()))?;
    // An arrow starts and ends at the middle of a box's side, which is clearer than where dagre puts it.
    let side = |id: &str, towards: &Point| {
        let node = layout.node(id)?;
        let (x, y) = (node.x?, node.y?);
        Some(if direction == RankDir::LR {
            Point { x: x + (WIDTH / 2.0).copysign(towards.x - x), y }
        } else {
            Point { x, y: y + (HEIGHT / 2.0).copysign(towards.y - y) }
        })
    };
    let [_, bends @ .., _] = &laid.points[..] else { return None };
    let start = side(&edge.from, bends.first()?)?;
    let end = side(&edge.to, bends.last()?)?;
    let points = [&[start], bends, &[end]].concat();
    Some(html! {
        path.edge d=(curve(&points, direction)) marker-end="url(#head)" {}
        @if let (Some(x), Some(y)) = (laid.x, laid.y) {
            text.edge x=(x.round()) y=(y.round() + 4.0) { (edge_label(edge)) }
        }
    })
}

/// Breaks a label at a space, into two lines at most.
fn two_lines(label: &str) -> (String, String) {
    let label = one_line(label, 300);
    let Some((end, _)) = label.char_indices().nth(LINE_CHARS) else {
        return (label, String::new());
    };
    let (first, rest) = label.split_at(label[..end].rfind(' ').unwrap_or(end));
    (first.into(), one_line(rest, LINE_CHARS))
}

fn node_box(layout: &Layout, node: &Node) -> Option<Markup> {
    let laid = layout.node(&node.id)?;
    let (x, y) = ((laid.x? - WIDTH / 2.0).round(), (laid.y? - HEIGHT / 2.0).round());
    let (first, second) = two_lines(&node.label);
    let (top, caption_top) = if second.is_empty() { (27.0, 45.0) } else { (19.0, 53.0) };
    Some(html! {
        a href=(node.href) data-word=(node.word) aria-current=[node.is_centre.then_some("true")] {
            title { (one_line(&node.label, 300)) }
            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="7" {}
            text x=(x + TEXT_INDENT) y=(y + top) { (first) }
            text x=(x + TEXT_INDENT) y=(y + top + LINE_HEIGHT) { (second) }
            text.caption x=(x + TEXT_INDENT) y=(y + caption_top) { (one_line(&node.caption, 29)) }
        }
    })
}

/// Edges with an end that is not among `nodes` are left out.
pub fn diagram(name: &str, nodes: &[Node], edges: &[Edge]) -> Markup {
    let is_node = |id: &String| nodes.iter().any(|node| node.id == *id);
    let is_drawable =
        |edge: &&Edge| edge.from != edge.to && is_node(&edge.from) && is_node(&edge.to);
    let mut edges: Vec<&Edge> = edges.iter().filter(is_drawable).collect();
    let left_out = edges.len().saturating_sub(MAX_EDGES);
    edges.truncate(MAX_EDGES);
    let mut direction = RankDir::LR;
    let mut layout = lay_out(nodes, &edges, direction);
    if width_of(&layout) * SMALLEST_SCALE > PAGE_WIDTH {
        let upright = lay_out(nodes, &edges, RankDir::TB);
        if width_of(&upright) < width_of(&layout) {
            (direction, layout) = (RankDir::TB, upright);
        }
    }
    let width = width_of(&layout);
    let height = height_of(&layout);
    let scale = (PAGE_WIDTH / width).clamp(SMALLEST_SCALE, 1.0);
    html! {
        div.scrolls.canvas tabindex="0" role="group" aria-label=(name) {
            svg.diagram width=((width * scale).round()) height=((height * scale).round())
                viewBox={ "0 0 " (width) " " (height) }
            {
                marker #head viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7"
                    orient="auto"
                {
                    path d="M0 0L8 4L0 8z" {}
                }
                @for (at, edge) in edges.iter().enumerate() {
                    (arrow(&layout, direction, at, edge).unwrap_or_default())
                }
                @for node in nodes { (node_box(&layout, node).unwrap_or_default()) }
            }
        }
        @if left_out > 0 { p.muted { (left_out) " more arrows are not drawn." } }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_arrow_is_drawn_and_no_boxes_overlap(pairs in prop::collection::vec((0..9u8, 0..9u8, "(owns)?"), 0..20)) {
            let node = |id: u8| Node { id: id.to_string(), label: "é".repeat(40), caption: String::new(), word: String::new(), href: String::new(), is_centre: false };
            let nodes = Vec::from_iter((0..9).map(node));
            let edges = pairs.into_iter().filter(|it| it.0 != it.1).map(|(from, to, label)| Edge { from: from.to_string(), to: to.to_string(), label });
            let edges = Vec::from_iter(edges);
            prop_assert_eq!(diagram("", &nodes, &edges).0.matches("marker-end").count(), edges.len());

            let layout = lay_out(&nodes, &Vec::from_iter(&edges), RankDir::LR);
            let centres = Vec::from_iter(nodes.iter().map(|it| layout.node(&it.id).map(|it| (it.x.unwrap(), it.y.unwrap())).unwrap()));
            for (at, a) in centres.iter().enumerate() {
                prop_assert!(centres[..at].iter().all(|b| (a.0 - b.0).abs() >= WIDTH || (a.1 - b.1).abs() >= HEIGHT));
            }
        }
    }
}
