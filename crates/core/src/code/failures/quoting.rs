//! Whether a memory quotes an error, and so is its fix though nobody linked the two.

/// Numbers are all alike, since ports, lines and counts differ from run to run.
fn words(text: &str) -> Vec<String> {
    let words =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words
        .map(|word| {
            if word.bytes().all(|byte| byte.is_ascii_digit()) {
                "0".into()
            } else {
                word.to_lowercase()
            }
        })
        .collect()
}

/// They stand in most errors, so sharing them says nothing.
const STOCK_WORDS: &str = "0 a an and by code command could error exit exited failed failure fatal for in is it not of on \
    process run status test tests the to was with";

/// Counts the words that are not stock ones.
fn own_words(run: &[String]) -> usize {
    run.iter().filter(|word| !STOCK_WORDS.split_whitespace().any(|stock| stock == *word)).count()
}

/// Returns the run of words that both have, and that says the most.
fn best_shared_run<'a>(memory: &[String], error: &'a [String]) -> &'a [String] {
    let mut best = &error[..0];
    for memory_start in 0..memory.len() {
        for error_start in 0..error.len() {
            let pairs = memory[memory_start..].iter().zip(&error[error_start..]);
            let length = pairs.take_while(|(ours, theirs)| ours == theirs).count();
            let run = &error[error_start..error_start + length];
            if length > 0 && (own_words(run), length) >= (own_words(best), best.len()) {
                best = run;
            }
        }
    }
    best
}

pub fn quotes_error(memory: &str, error: &str) -> bool {
    /// A shared run with this many words that are not stock ones is a quote by itself.
    const ENOUGH_OWN_WORDS: usize = 4;
    const MIN_RUN_WORDS: usize = 3;
    let error = words(error);
    let run = best_shared_run(&words(memory), &error);
    let shared = own_words(run);
    if shared >= ENOUGH_OWN_WORDS {
        return true;
    }
    if run.len() < MIN_RUN_WORDS {
        return false;
    }
    let is_most_of_the_error = 2 * shared >= own_words(&error);
    let is_in_quotes =
        memory.split(['`', '"', '\'', '“', '”']).skip(1).any(|quoted| words(quoted) == run);
    (shared >= 1 && is_most_of_the_error) || (shared >= 2 && is_in_quotes)
}

#[cfg(test)]
mod tests {
    use super::quotes_error;

    #[test]
    fn a_memory_quotes_an_error_by_its_own_words_and_not_by_stock_ones() {
        let refused = "Error: connect ECONNREFUSED 127.0.0.1:5433";
        assert!(quotes_error(
            "`ECONNREFUSED 127.0.0.1:5432` means that the database is not up.",
            refused
        ));
        assert!(quotes_error(
            "It errors with 'Failed to find merge base' in a shallow clone.",
            "Error: Failed to find merge base between main and HEAD at src/git.rs"
        ));
        assert!(!quotes_error(
            "The command failed with exit code 1 when the disk is full.",
            "Command failed with exit code 2"
        ));
        assert!(!quotes_error("Connect through the proxy on 127.0.0.1.", refused));
    }
}
