//! Numbers as people write them, made comparable: `5 seconds` is `5000 ms`, and `3` covers `3.11`.

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Amount {
    /// A count, a port or a version, by its dotted parts.
    Plain(Vec<u64>),
    Measure(Dimension, f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dimension {
    Seconds,
    /// The time between repeats.
    Interval,
    Hertz,
    Bytes,
    Percent,
    TimeOfDay,
}

const CARDINALS: &str = "zero one two three four five six seven eight nine ten eleven twelve";
const ORDINALS: &str = "- - - third fourth fifth sixth seventh eighth ninth tenth";

fn spelt(word: &str) -> Option<u64> {
    let place = |list: &str| list.split(' ').position(|known| known == word).map(|at| at as u64);
    place(CARDINALS).or(place(ORDINALS)).or(match word {
        "single" => Some(1),
        "twice" => Some(2),
        "fifteen" => Some(15),
        "twenty" => Some(20),
        "thirty" => Some(30),
        "sixty" => Some(60),
        "ninety" => Some(90),
        _ => None,
    })
}

pub(super) fn unit(word: &str) -> Option<(Dimension, f64)> {
    const DAY: f64 = 86_400.0;
    const KIB: f64 = 1_024.0;
    Some(match word.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(word) {
        "ms" | "millisecond" => (Dimension::Seconds, 0.001),
        "s" | "sec" | "second" => (Dimension::Seconds, 1.0),
        "m" | "min" | "minute" => (Dimension::Seconds, 60.0),
        "h" | "hr" | "hour" => (Dimension::Seconds, 3_600.0),
        "d" | "day" => (Dimension::Seconds, DAY),
        "week" => (Dimension::Seconds, 7.0 * DAY),
        "month" => (Dimension::Seconds, 30.0 * DAY),
        "year" => (Dimension::Seconds, 365.0 * DAY),
        "hz" => (Dimension::Hertz, 1.0),
        "khz" => (Dimension::Hertz, 1e3),
        "mhz" => (Dimension::Hertz, 1e6),
        "ghz" => (Dimension::Hertz, 1e9),
        "byte" => (Dimension::Bytes, 1.0),
        "kb" | "ki" | "kib" => (Dimension::Bytes, KIB),
        "mb" | "mi" | "mib" | "megabyte" => (Dimension::Bytes, KIB.powi(2)),
        "gb" | "gi" | "gib" | "gigabyte" => (Dimension::Bytes, KIB.powi(3)),
        "tb" | "ti" | "tib" | "terabyte" => (Dimension::Bytes, KIB.powi(4)),
        "%" | "percent" => (Dimension::Percent, 1.0),
        _ => return None,
    })
}

impl Amount {
    /// Reads the amount that lower-case `words` start with, and says how many of them it took.
    pub fn read(words: &[&str]) -> Option<(Self, usize)> {
        let word = words.first()?;
        let next = words.get(1).copied().unwrap_or_default();
        let spelt = spelt(word).map(|number| number.to_string());
        let word = spelt.as_deref().unwrap_or(word).trim_start_matches('v').replace(',', "");
        let end =
            word.find(|c: char| !c.is_ascii_digit() && !".:".contains(c)).unwrap_or(word.len());
        let (digits, suffix) = word.split_at(end);
        let parts: Vec<u64> =
            digits.split_terminator(['.', ':']).map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let first = *parts.first()? as f64;
        let (unit_word, taken) = if suffix.is_empty() { (next, 2) } else { (suffix, 1) };

        let half_day = ["am", "pm"].iter().position(|&half| half == unit_word);
        if digits.contains(':') || half_day.is_some() {
            let hour = half_day.map_or(first, |half| first % 12.0 + 12.0 * half as f64);
            let minutes = hour * 60.0 + parts.get(1).copied().unwrap_or(0) as f64;
            return Some((
                Self::Measure(Dimension::TimeOfDay, minutes),
                half_day.map_or(1, |_| taken),
            ));
        }
        let scales = [("k", 1e3), ("thousand", 1e3), ("million", 1e6), ("billion", 1e9)];
        if let Some((_, scale)) = scales.iter().find(|(name, _)| *name == unit_word) {
            return Some((
                Self::Plain(vec![(digits.parse::<f64>().ok()? * scale).round() as u64]),
                taken,
            ));
        }
        match (unit(unit_word).zip(digits.parse::<f64>().ok()), suffix) {
            (Some(((dimension, size), number)), _) => {
                Some((Self::Measure(dimension, number * size), taken))
            }
            (None, "" | "x" | "st" | "nd" | "rd" | "th") => Some((Self::Plain(parts), 1)),
            (None, _) => None,
        }
    }

    pub fn is_comparable(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(_), Self::Plain(_)) => true,
            (Self::Measure(a, _), Self::Measure(b, _)) => a == b,
            _ => false,
        }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(a), Self::Plain(b)) => a.starts_with(b) || b.starts_with(a),
            (Self::Measure(dimension, a), Self::Measure(_, b)) if self.is_comparable(other) => {
                // A year is 12 months, and a gigabyte 1,000 megabytes, near enough.
                let rounded = !matches!(dimension, Dimension::Percent | Dimension::TimeOfDay);
                (a - b).abs() <= a.max(*b) * if rounded { 0.025 } else { 0.0 }
            }
            _ => false,
        }
    }
}
