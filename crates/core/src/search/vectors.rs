//! Embeddings, and the standard scale on which any model's cosines are compared with thresholds.

use std::sync::Arc;

use regex::regex;

/// A unit vector. It compares only with others from the same model.
#[derive(Clone, Debug)]
pub struct Embedding {
    pub model: Arc<str>,
    pub vector: Vec<f32>,
    /// For its cosines with stored passages.
    pub scale: Scale,
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Maps one model's cosines to similarities on the standard scale. Some models put unrelated texts at
/// 0.1 and others at 0.8, so no threshold holds for raw cosines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    slope: f32,
    offset: f32,
}

impl Default for Scale {
    fn default() -> Self {
        Self { slope: 1.0, offset: 0.0 }
    }
}

impl Scale {
    /// For a text that the model cannot read: nothing is similar to it.
    pub const UNREADABLE: Self = Self { slope: 0.0, offset: 0.0 };

    /// What unrelated engineering notes score.
    const UNRELATED: f32 = 0.05;
    /// What a note scores with itself in other words.
    const REWORDED: f32 = 0.7;
    /// What a note scores with a loosely worded query that it answers.
    const ANSWERED: f32 = 0.5;

    /// From a model's usual cosines between unrelated passages, and between reworded ones.
    pub fn of_passages(unrelated: f32, reworded: f32) -> Self {
        Self::through(unrelated, reworded, Self::REWORDED)
    }

    /// From a model's usual cosines of a query with an unrelated passage, and with its answer.
    pub fn of_queries(unrelated: f32, answered: f32) -> Self {
        Self::through(unrelated, answered, Self::ANSWERED)
    }

    /// The straight line that takes `unrelated` to [`Self::UNRELATED`], and `related` to `standard`.
    fn through(unrelated: f32, related: f32, standard: f32) -> Self {
        const MIN_GAP: f32 = 0.01;
        // Stretching would only make noise of a model that cannot tell the two apart.
        if related - unrelated < MIN_GAP {
            return Self::default();
        }
        let slope = (standard - Self::UNRELATED) / (related - unrelated);
        Self { slope, offset: Self::UNRELATED - slope * unrelated }
    }

    /// Keeps the order of cosines, and takes 1 to 1.
    pub fn apply(self, cosine: f32) -> f32 {
        /// Above this similarity the line bends, so that it ends at 1.
        const KNEE: f32 = 0.8;
        let similarity = self.slope * cosine + self.offset;
        let highest = self.slope + self.offset;
        if similarity <= KNEE || highest <= KNEE {
            return similarity;
        }
        KNEE + (1.0 - KNEE) * (similarity - KNEE) / (highest - KNEE)
    }
}

/// The writing systems that an English model cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    Cjk,
    /// Cyrillic, Greek, Arabic and all the rest.
    Other,
}

impl Script {
    /// Returns the script of most of a text, or `None` if that is Latin.
    pub fn of(text: &str) -> Option<Self> {
        const SAMPLED_LETTERS: usize = 2_000;
        let letter_pattern =
            regex!(r"(\p{Latin})|([\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}])|\p{L}");
        if text.is_ascii() {
            return None;
        }
        let [mut latin, mut cjk, mut other] = [0; 3];
        for letter in letter_pattern.captures_iter(text).take(SAMPLED_LETTERS) {
            match (letter.get(1), letter.get(2)) {
                (Some(_), _) => latin += 1,
                // One such character says about as much as three letters.
                (_, Some(_)) => cjk += 3,
                _ => other += 1,
            }
        }
        if cjk + other <= latin {
            return None;
        }
        Some(if cjk > other { Self::Cjk } else { Self::Other })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_models_cosines_land_on_one_scale(unrelated in -0.1..0.85_f32, share in 0.3..0.9_f32, a in -1.0..1.0_f32, b in -1.0..1.0_f32) {
            let reworded = unrelated + share * (1.0 - unrelated);
            let scale = Scale::of_passages(unrelated, reworded);
            prop_assert!((scale.apply(unrelated) - Scale::UNRELATED).abs() < 1e-3);
            prop_assert!((scale.apply(reworded) - Scale::REWORDED).abs() < 1e-3);
            prop_assert!(scale.apply(1.0) <= 1.001 && scale.apply(a.min(b)) <= scale.apply(a.max(b)));
        }
    }

    #[test]
    fn a_text_has_the_script_of_most_of_it() {
        for (text, script) in [
            ("Die Größe ändert sich", None),
            ("the label says 保存", None),
            ("redis の接続が切れる", Some(Script::Cjk)),
            ("почему падает deploy", Some(Script::Other)),
        ] {
            assert_eq!(Script::of(text), script, "{text}");
        }
    }
}
