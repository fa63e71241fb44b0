use std::env::var;

fn main() {
    // The migrations are embedded at compile time.
    println!("cargo::rerun-if-changed=../../migrations");

    // `sqlx::query!` reads `.sqlx`, whatever `DATABASE_URL` a developer's shell has. Only
    // `teamlore-sql-check` points it at a database.
    println!("cargo::rerun-if-changed=.sqlx");
    println!("cargo::rerun-if-env-changed=TEAMLORE_SQL_OUTPUT");
    if let (Ok(url), Ok(output)) = (var("TEAMLORE_SQL_DATABASE"), var("TEAMLORE_SQL_OUTPUT")) {
        println!("cargo::rustc-env=SQLX_OFFLINE=false");
        println!("cargo::rustc-env=DATABASE_URL={url}");
        println!("cargo::rustc-env=SQLX_OFFLINE_DIR={output}");
    } else {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }
}
