use std::collections::BTreeMap;

use chrono::Utc;
use proptest::{prelude::*, test_runner::RngSeed};
use teamlore_core::{
    memories::{Filter, Kind, Status, Visibility},
    search::vectors::{Embedding, Scale},
    text::terms::Terms,
};

use crate::{by_meaning::signs, *};

/// Twelve dimensions, from the bits of `seed`.
fn embedding(seed: i64) -> Embedding {
    let vector = (0..12).map(|bit| if seed >> bit & 1 == 1 { 1.0 } else { -1.0 }).collect();
    Embedding { model: "model".into(), vector, scale: Scale::default() }
}

fn passage(id: i64, text: &str, status: Status) -> Passage {
    let terms = Terms::of(text);
    Passage {
        id,
        memory: id as u64,
        project: None,
        author: "mbr_000000000000".parse().unwrap(),
        shared: SharedFields {
            source: Source::Memory,
            is_current: true,
            kind: Some(Kind::Fact),
            visibility: Visibility::Team,
            status,
            retired: None,
            expires_at: None,
            model: Some("model".into()),
        },
        length: terms.length() as u16,
        terms: pack(&terms, Source::Memory),
        signs: signs(&embedding(id).vector),
    }
}

fn index_of(passages: impl IntoIterator<Item = Passage>) -> Index {
    let mut index = Index::default();
    index.apply(passages.into_iter().map(|it| (it.id, Some(it))).collect());
    index
}

fn scope(sees_drafts: bool) -> Scope {
    Scope::new(
        Viewer { sees_drafts, ..Viewer::default() }.into(),
        Source::Memory,
        &Filter::default(),
        Utc::now(),
    )
}

fn matches(index: &Index, scope: &Scope, query: &str, wanted: usize) -> Vec<i64> {
    index.best_matches(scope, &index.keywords(scope, &Terms::of(query)), wanted)
}

#[test]
fn the_closest_passage_is_found_in_any_segment() {
    let index = index_of((1..10_000).map(|id| passage(id, "", Status::Draft)));
    // Of the passages with the same twelve bits, the newest comes first.
    assert_eq!(index.closest(&scope(true), &embedding(5), 6)[..3], [8_197, 4_101, 5]);
    let other_model = Embedding { model: "other".into(), ..embedding(5) };
    assert!(index.closest(&scope(true), &other_model, 6).is_empty());
}

#[test]
fn neither_a_long_document_nor_a_crowd_of_drafts_fills_the_shortlist() {
    let document =
        (1..500).map(|id| Passage { memory: 0, ..passage(id, "zebra zebra", Status::Confirmed) });
    let index = index_of(document.chain([passage(500, "zebra among other words", Status::Draft)]));
    assert!(matches(&index, &scope(true), "zebra", 12).contains(&500));

    let drafts = (2..500).map(|id| passage(id, "zebra zebra", Status::Draft));
    let index = index_of(drafts.chain([passage(1, "zebra among other words", Status::Confirmed)]));
    assert!(matches(&index, &scope(true), "zebra", 12).contains(&1));
}

#[test]
fn many_long_documents_leave_room_for_half_as_many_memories_as_passages() {
    let documents = (1..500).map(|id| Passage {
        memory: id as u64 % 6,
        ..passage(id, "zebra zebra", Status::Confirmed)
    });
    let notes = (500..600).map(|id| passage(id, "zebra among other words", Status::Draft));
    let found = matches(&index_of(documents.chain(notes)), &scope(true), "zebra", 80);
    assert_eq!(found.iter().filter(|&&id| id >= 500).count(), 40 - 6);
}

#[test]
fn a_rare_term_is_counted_only_where_the_viewer_sees_it() {
    let index =
        index_of([passage(1, "zebra", Status::Draft), passage(2, "horse", Status::Confirmed)]);
    let known =
        |sees_drafts| index.keywords(&scope(sees_drafts), &Terms::of("zebra horse")).terms.len();
    assert_eq!((known(true), known(false)), (2, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_changes_give_what_a_fresh_index_gives(
        steps in prop::collection::vec(prop::collection::btree_map(1..400_i64, prop::option::weighted(0.9, ("(cat |dog |fox ){0,3}", any::<bool>())), 0..90), 0..12),
    ) {
        let mut index = Index::default();
        let mut all = BTreeMap::new();
        for step in steps {
            let changes = BTreeMap::from_iter(step.into_iter().map(|(id, change)| {
                (id, change.map(|(text, is_draft)| passage(id, &text, if is_draft { Status::Draft } else { Status::Confirmed })))
            }));
            all.extend(changes.clone());
            index.apply(changes);
        }
        let fresh = index_of(all.into_values().flatten());
        prop_assert_eq!(index.passages(), fresh.passages());
        for scope in [scope(true), scope(false)] {
            prop_assert_eq!(matches(&index, &scope, "cat fox", 20), matches(&fresh, &scope, "cat fox", 20));
            prop_assert_eq!(index.closest(&scope, &embedding(77), 20), fresh.closest(&scope, &embedding(77), 20));
        }
    }
}
