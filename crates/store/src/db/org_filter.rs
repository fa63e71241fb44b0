//! Checks that a statement can be sent to one shard: each tenant table that it reads has `org_id = $1`.

use std::sync::LazyLock;

use super::migrations::{VIEWS, built_in};

/// The tables that belong to no org, or are read before the org is known. Citus keeps them on the coordinator.
pub const GLOBAL_TABLES: &[&str] = &[
    "_sqlx_migrations",
    "accounts",
    "backups_taken",
    "credential_orgs",
    "guesses",
    "identities",
    "memberships",
    "oauth_clients",
    "org_domains",
    "orgs",
    "restore_marker",
    "signing_keys",
    "tickets",
    "work_due",
];

/// The tables and views that are not global.
static TENANT_TABLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let migrations = built_in();
    let files = migrations.iter().map(|migration| migration.sql.as_str()).chain([VIEWS]);
    let names = files.flat_map(str::lines).filter_map(name_created_by);
    names.filter(|name| !GLOBAL_TABLES.contains(name)).map(String::from).collect()
});

fn name_created_by(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("CREATE TABLE ").or(line.strip_prefix("CREATE VIEW "))?;
    rest.split(' ').next()
}

/// Whether `sql` has at least as many org filters as references to tenant tables and views.
pub(crate) fn filters_every_table(sql: &str) -> bool {
    let words = Vec::from_iter(
        sql.split(|c: char| c.is_whitespace() || "()".contains(c)).filter(|word| !word.is_empty()),
    );
    let references = words.windows(2).filter(|run| {
        matches!(run, ["FROM" | "JOIN" | "UPDATE" | "USING", table]
            if TENANT_TABLES.iter().any(|name| name == table.trim_end_matches(',')))
    });
    let filters = words
        .windows(3)
        .filter(|run| matches!(run, [column, "=", "$1"] if column.ends_with("org_id")));
    filters.count() >= references.count()
}

#[cfg(test)]
mod tests {
    use super::filters_every_table;

    #[test]
    fn a_table_without_its_filter_is_noticed() {
        assert!(filters_every_table(
            "SELECT FROM memories m JOIN orgs o ON true WHERE m.org_id = $1"
        ));
        assert!(!filters_every_table("SELECT * FROM reported_files"));
        assert!(!filters_every_table(
            "SELECT (SELECT 1 FROM links l WHERE l.org_id = m.org_id) FROM memories m WHERE m.org_id = $1"
        ));
    }

    /// `Sql` checks each built statement as it runs, in a debug build.
    #[test]
    fn every_fixed_statement_filters_every_table() {
        let files = Vec::from_iter(
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.sqlx")).unwrap(),
        );
        assert!(files.len() > 100);
        for file in files {
            let described: serde_json::Value =
                serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
            let sql = described["query"].as_str().unwrap();
            assert!(filters_every_table(sql) && !sql.contains("set_config"), "{sql}");
            // Without either clause, Citus would use COPY, which row-level security refuses.
            for insert in sql
                .split("INSERT INTO ")
                .skip(1)
                .filter(|insert| !insert.contains("VALUES") && !insert.starts_with("org_domains"))
            {
                assert!(insert.contains("RETURNING") || insert.contains("ON CONFLICT"), "{sql}");
            }
        }
    }
}
