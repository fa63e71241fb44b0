//! Failures from real output of cargo, pytest and node, each run twice in different folders.

use serde_json::{Value, json};

use crate::harness::{Caller, Reply, Server, Terminal, column, ids, text};

const REFUSED: &str = "Traceback (most recent call last):\n  File \"app/db.py\", line 9, in connect\nConnectionError: postgres refused the connection on 10.0.0.7:5432";

fn sample(name: &str) -> String {
    format!("{}/data/failures/{name}", env!("CARGO_MANIFEST_DIR"))
}

async fn report(caller: &Caller, project: &str, log: &str) -> Value {
    let remote = format!("example.com/acme/{project}");
    caller.ok("report_failures", json!({ "project": remote, "log": log })).await["failures"][0]
        .take()
}

#[tokio::test]
async fn each_fault_has_one_signature_of_its_own() {
    let (_server, owner) = Server::start().await;
    let shop = Terminal::of(&owner).in_checkout();
    for (name, errors) in [
        ("cargo-build-N.log", &["E0502"][..]),
        ("cargo-test-N.log", &["lost its lease", "No such file", "left == right"]),
        ("pytest-N.log", &["assert 4 == 5", "FileNotFoundError", "RuntimeError: order"]),
        ("pytest-N.xml", &["assert 4 == 5", "FileNotFoundError", "RuntimeError: order"]),
        ("node-test-N.log", &["strictly equal", "expired at"]),
        ("node-crash-N.log", &["TypeError: Cannot read"]),
    ] {
        for run in 1..=2 {
            let file = sample(&name.replace('N', &run.to_string()));
            let found = shop.json(&["failures", "report", &file]).await["failures"].take();
            assert_eq!(column(&found, "count"), json!(vec![run; errors.len()]), "{name}: {found}");
            let messages = column(&found, "message").to_string();
            assert!(
                errors.iter().all(|it| messages.contains(it))
                    && !found.to_string().contains("\\u001b"),
                "{name}: {found}"
            );
        }
    }
}

#[tokio::test]
async fn a_fix_is_offered_wherever_the_failure_returns() {
    let (_server, owner) = Server::start().await;
    let first = report(&owner, "shop", REFUSED).await;
    let fix = owner
        .remember(json!({ "content": "Wait for the database's health check.", "project": "shop" }))
        .await;
    assert_eq!(
        owner.ok("resolve_failure", json!({ "id": first["id"], "memory": fix })).await["fixes"],
        json!([])
    );
    owner.decide(&fix, "confirmed").await;

    let again =
        report(&owner, "shop", &REFUSED.replace("0.7", "3.21").replace("line 9", "line 14")).await;
    assert_eq!(
        json!([again["id"], again["count"], again["resolved"], again["returns"]]),
        json!([first["id"], 2, false, 1])
    );
    assert_eq!(ids(&again["fixes"]), [&fix]);
    let similar = report(&owner, "billing", "error: postgres refused the connection again").await;
    assert_eq!(column(&similar["fixes"], "exact"), json!([false]));
    assert_eq!(
        report(&owner, "billing", "error: no space left on device").await["fixes"],
        json!([])
    );

    let pasted = json!({ "log": REFUSED.lines().last() });
    let known = owner.ok("look_up_failure", pasted.clone()).await["results"][0].take();
    assert_eq!((&known["count"], ids(&known["fixes"])), (&json!(2), vec![fix.as_str()]));
    assert_eq!(owner.ok("get_failure", json!({ "id": first["id"] })).await["count"], 2);
    let fragment = json!({ "log": "refused the connection" });
    assert_eq!(ids(&owner.ok("look_up_failure", fragment).await["results"][0]["fixes"]), [&fix]);

    owner.ok("update_project", json!({ "project": "shop", "restricted": true })).await;
    let outsider = owner.person("member").await;
    let known = outsider.ok("look_up_failure", pasted).await["results"][0].take();
    assert_eq!(json!([known["count"], known["fixes"]]), json!([0, []]));
    assert!(!outsider.ok("health_report", json!({})).await.to_string().contains("db.py"));
}

#[tokio::test]
async fn a_tools_stock_words_bring_no_fix() {
    let (_server, owner) = Server::start().await;
    for tool in ["gradle-kotlin", "rspec", "terraform", "trailer"] {
        let log =
            |run: &str| std::fs::read_to_string(sample(&format!("{tool}-{run}.log"))).unwrap();
        let first = report(&owner, "shop", &log("a")).await;
        let fix = owner.remember(json!({ "content": format!("Mend the {tool} job.") })).await;
        owner.decide(&fix, "confirmed").await;
        owner.ok("resolve_failure", json!({ "id": first["id"], "memory": fix })).await;
        assert_eq!(report(&owner, "shop", &log("b")).await["fixes"], json!([]), "{tool}");
        assert_eq!(ids(&report(&owner, "shop", &log("a")).await["fixes"]), [&fix], "{tool}");
    }
}

#[tokio::test]
async fn a_report_that_powershell_saved_is_read() {
    let (_server, owner) = Server::start().await;
    let xml = format!("\u{feff}{}", std::fs::read_to_string(sample("nunit.xml")).unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Vec::from_iter(xml.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let shop = Terminal::of(&owner).in_checkout();
    let found = shop.json(&["failures", "report", file.path().to_str().unwrap()]).await;
    assert_eq!(column(&found["failures"], "message"), json!(["Expected: 120 But was: 100"]));
}

#[tokio::test]
async fn health_and_briefings_count_failures_without_their_text() {
    let (_server, owner) = Server::start().await;
    report(&owner, "shop", REFUSED).await;
    let failure = report(&owner, "shop", REFUSED).await;
    let health = owner.ok("health_report", json!({})).await;
    assert_eq!(
        health["failures"]["hotspots"],
        json!([{ "project": "shop", "place": "app/db.py", "count": 2 }])
    );
    assert_eq!(
        json!([
            health["failures"]["categories"],
            health["failures"]["trend"][7]["count"],
            health["projects"][0]["score"]
        ]),
        json!([{ "network": 2 }, 2, 95])
    );
    let briefing = owner.ok("context", json!({ "project": "shop" })).await["text"].to_string();
    assert!(
        briefing.contains(&format!("{} (network, 2×)", text(&failure["id"])))
            && !briefing.contains("postgres"),
        "{briefing}"
    );
}

#[tokio::test]
async fn a_huge_or_dirty_log_is_cleaned() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let reporter = owner.key(json!({ "scopes": ["report"] })).await;
    let post = async |sort: &str, body: Vec<u8>| {
        Reply::to(
            reporter
                .request("POST", "/v1/failures?project=shop")
                .header("Content-Type", sort)
                .body(body),
        )
        .await
    };
    let token = format!("ghp_{}", "aB3dE5fG7".repeat(4));
    let noise = "   Compiling a-crate-with-a-long-name v1.2.3\n".repeat(60_000);
    let log = [
        noise.as_bytes(),
        b"\xff\0\n\x1b[31mfatal\x1b[0m: the token ",
        token.as_bytes(),
        b" has expired\n",
        noise.as_bytes(),
    ]
    .concat();
    assert!(log.len() > 5_000_000);
    let found = post("text/plain", log).await.body;
    assert!(
        text(&found["failures"][0]["message"]).starts_with("fatal: the token")
            && !found.to_string().contains(&token),
        "{found}"
    );
    assert_eq!(
        post("application/json", br#"{"log": "error: half \ud83d a \u0000pair"}"#.into())
            .await
            .body["failures"][0]["message"],
        "error: half \u{fffd} a pair"
    );
    post("application/xml", b"<testsuite><testcase>".into())
        .await
        .is("invalid_input", "not valid XML");
    post("application/xml", "<a>".repeat(100_000).into()).await.is("invalid_input", "nested");
}
