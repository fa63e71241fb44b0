//! The source stays laid out as docs/architecture.md says.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// Returns the first segment of each path that starts with `crate::`, also inside braces.
fn imported_modules(source: &str) -> BTreeSet<&str> {
    let mut modules = BTreeSet::new();
    for (at, _) in source.match_indices("crate::") {
        let path = &source[at + "crate::".len()..];
        let mut starts = vec![0];
        let mut depth = 0;
        for (offset, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(offset + 1),
                _ => {}
            }
        }
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        modules.extend(
            starts
                .into_iter()
                .filter_map(|start| path[start..].trim_start().split(|c| !is_in_name(c)).next()),
        );
    }
    modules
}

/// Tests and links in comments may refer to any area.
fn product_code(file: &Path) -> String {
    let name = file.file_name().unwrap().to_str().unwrap();
    if name.ends_with("tests.rs") || name == "testing.rs" {
        return String::new();
    }
    let source = fs::read_to_string(file).unwrap();
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_folders_of_each_crate_import_each_other_in_no_circle() {
    for name in ["core", "store", "api", "console", "cli"] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(name).join("src");
        let entries =
            Vec::from_iter(fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()));

        let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
        for folder in entries.iter().filter(|entry| entry.is_dir()) {
            let own = folder.file_name().unwrap().to_str().unwrap();
            let sources = Vec::from_iter(rust_files(folder).iter().map(|file| product_code(file)));
            let others = sources.iter().flat_map(|source| imported_modules(source));
            let others = others
                .filter(|other| *other != own && root.join(other).is_dir() && !other.is_empty());
            imports.insert(own.into(), others.map(String::from).collect());
        }
        // Takes away the folders that import none of the rest, until only circles could be left.
        while let Some(lowest) =
            imports.iter().find(|(_, used)| used.iter().all(|other| !imports.contains_key(other)))
        {
            imports.remove(&lowest.0.clone());
        }
        assert!(imports.is_empty(), "these folders of {name} import in a circle: {imports:?}");
    }
}

#[test]
fn each_layer_of_the_client_imports_only_those_below_it() {
    const TOP_FIRST: [&str; 15] = [
        "server",
        "commands",
        "help",
        "wording",
        "editor",
        "session",
        "agents",
        "forges",
        "local",
        "checkout",
        "logins",
        "settings",
        "arguments",
        "output",
        "files",
    ];
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/cli/src");
    for file in rust_files(&root) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let own = top.trim_end_matches(".rs");
        if ["lib", "main"].contains(&own) {
            continue;
        }
        let place = TOP_FIRST.iter().position(|layer| *layer == own).expect(own);
        let source = product_code(&file);
        let above =
            imported_modules(&source).into_iter().find(|used| TOP_FIRST[..place].contains(used));
        assert_eq!(above, None, "{}", file.display());
    }
}

/// Otherwise the index in memory would go on proposing what the passages were.
#[test]
fn whatever_changes_passages_records_that_for_the_index() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/store/src");
    let mut forgetful = Vec::new();
    let mut writers = 0;
    for file in rust_files(&root) {
        for function in product_code(&file).split(" fn ") {
            let writes = ["INSERT INTO", "UPDATE", "DELETE FROM"]
                .iter()
                .any(|verb| function.contains(&format!("{verb} passages ")));
            writers += usize::from(writes);
            if writes && !function.contains("changed_passages") {
                forgetful.extend(function.split('(').next().map(String::from));
            }
        }
    }
    assert!(writers > 5);
    // `ReindexingStore::request` only marks passages for later, which the index does not read.
    assert_eq!(forgetful, ["request"]);
}
