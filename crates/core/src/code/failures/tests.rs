//! Logs and reports, each with the failures that it must give.

use itertools::Itertools;
use proptest::prelude::*;

use super::{Fault, Gist, is_report, logs};

fn sample(name: &str) -> String {
    let path = format!("{}/../../tests/data/failures/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

fn faults(text: &str) -> Vec<Fault> {
    if is_report(text) { Fault::in_junit(text).unwrap() } else { Fault::in_log(text) }
}

/// Each fault as `test | file | message`.
fn rows(text: &str) -> Vec<String> {
    let row = |it: Fault| {
        [it.test.unwrap_or_default(), it.file.unwrap_or_default(), it.message].join(" | ")
    };
    faults(text).into_iter().map(row).collect()
}

const SAMPLES: &[(&str, &[&str])] = &[
    (
        "gradle-kotlin-a.log",
        &[
            " | src/main/java/shop/Cart.kt | Unresolved reference: totalPrice",
            " | src/main/java/shop/Pay.kt | Type mismatch: inferred type is String but Int was expected",
        ],
    ),
    ("gradle-kotlin-b.log", &[" | src/main/java/shop/Login.kt | Redeclaration: LoginState"]),
    (
        "rspec-a.log",
        &[
            "Cart adds VAT to the total | spec/cart_spec.rb | expected: 120 got: 100",
            "Refund rejects a negative amount | app/models/refund.rb | NoMethodError: undefined method `amount' for nil",
        ],
    ),
    (
        "rspec-b.log",
        &[
            "Login locks the account after five tries | spec/login_spec.rb | expected `#<User id: 3>.locked?` to be truthy, got false",
        ],
    ),
    (
        "terraform-a.log",
        &[
            r#" | main.tf | Error: Unsupported argument: An argument named "versionning" is not expected here."#,
            r#" | vpc.tf | Error: Reference to undeclared input variable: An input variable with the name "cidr" has not been declared."#,
        ],
    ),
    (
        "terraform-b.log",
        &[
            r#" | dns.tf | Error: Unsupported argument: An argument named "time_to_live" is not expected here."#,
        ],
    ),
    ("trailer-a.log", &[" |  | image is 31 MB, over the limit of 20 MB"]),
    ("trailer-b.log", &[" | src/cart.ts | Code style issues found in src/cart.ts"]),
    ("harmless-line.log", &[" |  | container shop-api-1 is unhealthy"]),
    ("passing-test-noise.log", &[" |  | scp: /srv/shop/release.tgz: No space left on device"]),
    (
        "go-parallel.log",
        &[
            "TestCart | cart_test.go | total is 100, should be 120",
            "TestRefund | refund_test.go | refund went through twice",
        ],
    ),
    (
        "ruff.log",
        &[
            " | src/cart.py | F401 [*] `os` imported but unused",
            " | src/pay.py | F821 Undefined name `card`",
        ],
    ),
    ("carriage-return.xml", &["fetch.downloads |  | checksum differs"]),
    (
        "phpunit.xml",
        &[
            "CartTest.testAddsVat | /app/tests/CartTest.php | Failed asserting that 100 matches expected 120.",
        ],
    ),
    ("bad-character.xml", &["B.nul |  | expected abc but was abc"]),
    ("nunit.xml", &["Shop.CartTests.AddsVat |  | Expected: 120 But was: 100"]),
];

#[test]
fn each_sample_gives_its_errors_whatever_its_line_ends() {
    for (name, expected) in SAMPLES {
        for line_end in ["\n", "\r\n", "\r"] {
            assert_eq!(rows(&sample(name).replace('\n', line_end)), *expected, "{name}");
        }
    }
}

#[test]
fn each_format_is_read_both_raw_and_as_the_command_line_sends_it() {
    let mut misread = Vec::new();
    for case in sample("formats.txt").split("\n#### ").skip(1) {
        let (title, body) = case.split_once('\n').unwrap();
        let expected = Vec::from_iter(body.lines().map_while(|line| line.strip_prefix(">>> ")));
        let log = body.lines().skip(expected.len()).join("\n");
        if rows(&log) != expected || rows(&logs::clean(&log)) != expected {
            misread.push(format!("{title}: {:?}", rows(&log)));
        }
    }
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn different_errors_share_neither_a_signature_nor_a_fix() {
    let mut all = Vec::from_iter(SAMPLES.iter().flat_map(|(name, _)| faults(&sample(name))));
    for log in [
        "e: a.kt:1:1 Unresolved reference: discount",
        "Error: Cannot find module 'left-pad'",
        "Error: Cannot find module 'express'",
        "Error: the upload was answered with 401",
        "Error: the upload was answered with 503",
        "  ● adds\n\n    expect(received).toBe(expected) // Object.is equality",
        "  ● pays\n\n    expect(received).toBe(expected) // Object.is equality",
    ] {
        all.push(faults(log).remove(0));
    }
    for [a, b] in all.iter().array_combinations() {
        assert_ne!(a.signature(), b.signature());
        assert!(Gist::of(&a.message).likeness(&Gist::of(&b.message)) < 0.6, "{a:?} {b:?}");
    }
}

/// Stored failures, and so their fixes, are found by these.
#[test]
fn signatures_are_those_of_the_first_release() {
    for (name, expected) in [
        ("cargo-build-1.log", "999168eb72229f31"),
        ("cargo-test-1.log", "1ca0f888a0e88d05 bbe9ec738cec4af8 6ebbfe93c9107643"),
        ("node-crash-1.log", "29d91329dce80194"),
        ("node-test-1.log", "0dccbc930c8b7769 216da44edecffcb1"),
        ("pytest-1.log", "0a21ded9d1b43346 a7eb525f5f4383ad b2f5a0705d67ee07"),
        ("pytest-1.xml", "c0cc1de1d2619d29 8de0caaebe77b32d e2fc03a4790d9dee"),
    ] {
        assert_eq!(
            faults(&sample(name)).iter().map(Fault::signature).join(" "),
            expected,
            "{name}"
        );
    }
}

#[test]
fn each_kind_of_report_is_read() {
    for (xml, expected) in [
        (
            r#"<testcase name="adds"><failure message="Expected 3 to be 4">  at add (src/cart.js:10:5)</failure></testcase>"#,
            "adds | src/cart.js | Expected 3 to be 4",
        ),
        (
            r#"<testcase name="adds"><failure message="no VAT">Opening the cart</failure></testcase>"#,
            "adds |  | no VAT",
        ),
        (
            "<testcase name='adds'><failure>&#x1b;[31mno\u{1} VAT&#xFFFF;&#xD83D;\u{1b}[</failure></testcase>",
            "adds |  | no VAT[",
        ),
        (
            r#"<TestRun xmlns="urn:trx"><Results><UnitTestResult testName="Pays" outcome="Passed"/><UnitTestResult testName="Adds" outcome="Failed"><Output><ErrorInfo><Message>no VAT</Message><StackTrace>at Shop.Adds() in C:\src\Cart.cs:line 4</StackTrace></ErrorInfo></Output></UnitTestResult></Results></TestRun>"#,
            "Adds | C:/src/Cart.cs | no VAT",
        ),
        (
            r#"<assemblies><test name="Shop.Adds" result="Fail"><failure><message>no VAT</message></failure></test></assemblies>"#,
            "Shop.Adds |  | no VAT",
        ),
        (
            r#"<test-results><test-case name="Shop.Adds" result="Error"><failure><message>no VAT</message></failure></test-case></test-results>"#,
            "Shop.Adds |  | no VAT",
        ),
        (
            r#"<testng-results><class name="Cart"><test-method name="adds" status="FAIL"><exception><message>no VAT</message></exception></test-method></class></testng-results>"#,
            "Cart.adds |  | no VAT",
        ),
    ] {
        assert_eq!(rows(xml), [expected], "{xml}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn lines_of_all_formats_in_any_order_are_read(
        runs in prop::collection::vec((any::<prop::sample::Index>(), 1..6_usize), 0..12),
    ) {
        let formats = sample("formats.txt");
        let lines = Vec::from_iter(formats.lines());
        let run = |(start, length): &(prop::sample::Index, usize)| {
            lines[start.index(lines.len())..].iter().take(*length).join("\n")
        };
        let log = runs.iter().map(run).join("\n");
        prop_assert!(Fault::in_log(&log).iter().all(|it| !it.message.is_empty()));
    }
}
