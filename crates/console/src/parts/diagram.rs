//! Boxes joined by arrows, laid out from left to right by dagre, in SVG. Each box is a link.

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
const LINE_CHARS: usize = 25;
const LABEL_CHAR_WIDTH: f64 = 6.6;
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

fn words_of(edge: &Edge) -> String {
    one_line(&edge.label.replace('_', " "), 30)
}

/// Each edge is named by its place in `edges`, since two nodes may have several.
fn lay_out(nodes: &[Node], edges: &[&Edge]) -> Layout {
    let mut graph =
        Layout::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for node in nodes {
        graph.set_node(
            &node.id,
            Some(NodeLabel { width: WIDTH, height: HEIGHT, ..NodeLabel::default() }),
        );
    }
    for (at, edge) in edges.iter().enumerate() {
        let width = words_of(edge).chars().count() as f64 * LABEL_CHAR_WIDTH;
        let label = EdgeLabel {
            width,
            height: width.min(14.0),
            labelpos: LabelPos::Center,
            ..EdgeLabel::default()
        };
        graph.set_edge(&edge.from, &edge.to, Some(label), Some(&at.to_string()));
    }
    let ranksep = if edges.iter().all(|it| it.label.is_empty()) { 44.0 } else { 100.0 };
    let spacing = LayoutOptions {
        nodesep: 14.0,
        edgesep: 8.0,
        ranksep,
        marginx: 4.0,
        marginy: 4.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(LayoutOptions { rankdir: RankDir::LR, ..spacing }));
    graph
}

/// A smooth path that leaves and meets each of its points level.
fn curve(points: &[Point]) -> String {
    let start = points.first().map(|it| format!("M{:.0} {:.0}", it.x, it.y)).unwrap_or_default();
    let bend = |pair: &[Point]| {
        let (from, to, middle) = (&pair[0], &pair[1], (pair[0].x + pair[1].x) / 2.0);
        format!("C{middle:.0} {:.0} {middle:.0} {:.0} {:.0} {:.0}", from.y, to.y, to.x, to.y)
    };
    start + &String::from_iter(points.windows(2).map(bend))
}

fn arrow(layout: &Layout, at: usize, edge: &Edge) -> Option<Markup> {
    let laid = layout.edge(&edge.from, &edge.to, Some(&at.to_string()))?;
    // An arrow starts and ends at the middle of a box's side, which is clearer than where dagre puts it.
    let side = |id: &str, towards: &Point| {
        let node = layout.node(id)?;
        Some(Point { x: node.x? + (WIDTH / 2.0).copysign(towards.x - node.x?), y: node.y? })
    };
    let inner = laid.points.get(1..laid.points.len().checked_sub(1)?)?;
    let points =
        [&[side(&edge.from, inner.first()?)?], inner, &[side(&edge.to, inner.last()?)?]].concat();
    Some(html! {
        path.edge d=(curve(&points)) marker-end="url(#head)" {}
        @if let (Some(x), Some(y)) = (laid.x, laid.y) { text.edge x=(x.round()) y=(y.round() + 4.0) { (words_of(edge)) } }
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
    let top = if second.is_empty() { 27.0 } else { 19.0 };
    Some(html! {
        a href=(node.href) data-word=(node.word) aria-current=[node.is_centre.then_some("true")] {
            title { (one_line(&node.label, 300)) }
            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="7" {}
            text x=(x + 10.0) y=(y + top) { (first) }
            text x=(x + 10.0) y=(y + top + 16.0) { (second) }
            text.caption x=(x + 10.0) y=(y + 72.0 - top) { (one_line(&node.caption, 29)) }
        }
    })
}

/// Edges with an end that is not among `nodes` are left out.
pub fn diagram(name: &str, nodes: &[Node], edges: &[Edge]) -> Markup {
    let is_node = |id: &String| nodes.iter().any(|node| node.id == *id);
    let mut edges = Vec::from_iter(
        edges.iter().filter(|it| it.from != it.to && is_node(&it.from) && is_node(&it.to)),
    );
    let left_out = edges.split_off(edges.len().min(MAX_EDGES)).len();
    let layout = lay_out(nodes, &edges);
    let (width, height) = layout
        .graph_label::<GraphLabel>()
        .map_or((0.0, 0.0), |it| (it.width.ceil(), it.height.ceil()));
    // A wide diagram shrinks to fit a laptop, as far as its text stays readable.
    let scale = (PAGE_WIDTH / width).clamp(0.7, 1.0);
    html! {
        div.scrolls.canvas tabindex="0" role="group" aria-label=(name) {
            svg.diagram width=((width * scale).round()) height=((height * scale).round()) viewBox={ "0 0 " (width) " " (height) } {
                marker #head viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for (at, edge) in edges.iter().enumerate() { (arrow(&layout, at, edge).unwrap_or_default()) }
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

            let layout = lay_out(&nodes, &Vec::from_iter(&edges));
            let centres = Vec::from_iter(nodes.iter().map(|it| layout.node(&it.id).map(|it| (it.x.unwrap(), it.y.unwrap())).unwrap()));
            for (at, a) in centres.iter().enumerate() {
                prop_assert!(centres[..at].iter().all(|b| (a.0 - b.0).abs() >= WIDTH || (a.1 - b.1).abs() >= HEIGHT));
            }
        }
    }
}
