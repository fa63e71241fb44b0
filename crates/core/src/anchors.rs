//! Which paths an anchor covers. It names a file, a folder or a glob.

use globset::GlobBuilder;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    /// By way of a folder or a glob.
    Loose,
    Exact,
}

fn bare(path: &str) -> String {
    path.trim().replace('\\', "/").trim_start_matches("./").trim_matches('/').to_owned()
}

/// Whether it sets where a rule applies, rather than pointing at one file.
pub fn is_scope(anchor: &str) -> bool {
    anchor.ends_with('/') || anchor.contains(['*', '?', '{'])
}

/// How closely `anchor` covers the closest of `paths`, which may be folders too.
pub fn cover(anchor: &str, paths: &[String]) -> Option<Cover> {
    let (is_glob, anchor) = (anchor.contains(['*', '?', '{']), bare(anchor));
    // As in `.gitignore`, a glob with no folder applies in any.
    let pattern = if anchor.contains('/') { anchor.clone() } else { format!("**/{anchor}") };
    let glob = is_glob.then(|| GlobBuilder::new(&pattern).literal_separator(true).build().ok());
    let glob = glob.flatten().map(|glob| glob.compile_matcher());
    let is_under =
        |path: &str, folder: &str| path.strip_prefix(folder).is_some_and(|it| it.starts_with('/'));
    let cover = |path: String| {
        let is_loose = is_under(&path, &anchor)
            || is_under(&anchor, &path)
            || glob.as_ref().is_some_and(|it| it.is_match(&path));
        if path == anchor { Some(Cover::Exact) } else { is_loose.then_some(Cover::Loose) }
    };
    paths.iter().flat_map(|path| readings(path)).filter_map(cover).max()
}

/// What a path may be from a repository's root. The server does not know where in an absolute one that lies.
pub fn readings(path: &str) -> Vec<String> {
    let is_absolute =
        path.trim().starts_with(['/', '\\', '~']) || path.trim().get(1..2) == Some(":");
    let path = bare(path);
    let tails = path
        .match_indices('/')
        .filter(|_| is_absolute)
        .take(32)
        .map(|(at, _)| path[at + 1..].to_owned());
    tails.chain([path.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_folders_and_globs_cover_what_people_expect() {
        for (anchor, path, expected) in [
            ("src/a.rs", "./src/a.rs", Some(Cover::Exact)),
            ("app/[id]/page.tsx", "app\\[id]\\page.tsx", Some(Cover::Exact)),
            ("web/", "web/src/a.ts", Some(Cover::Loose)),
            ("web/", "website/a.ts", None),
            ("db/a.sql", "/home/me/shop/db/a.sql", Some(Cover::Exact)),
            ("src/auth/jwt.rs", "src/auth/", Some(Cover::Loose)),
            ("*.{ts,tsx}", "web/a.tsx", Some(Cover::Loose)),
            ("db/*.sql", "db/old/a.sql", None),
        ] {
            assert_eq!(cover(anchor, &[path.into()]), expected, "{anchor} {path}");
        }
    }
}
