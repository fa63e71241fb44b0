//! Turns the JSON that a tool prints for programs into the text that it would print for people.

use std::collections::HashMap;

use serde_json::Value;

use super::clean;

/// Remembers what earlier events of a stream said.
#[derive(Default)]
struct Unpacker {
    /// The log so far. Each Go test has a piece of its own, which grows as its output comes.
    pieces: Vec<String>,
    /// The index of each Go test's piece, by its package and name.
    go_pieces: HashMap<String, usize>,
    /// Each Dart test's name, by its id.
    dart_names: HashMap<u64, String>,
}

pub fn unpack(log: &str) -> String {
    let mut unpacker = Unpacker::default();
    for line in log.split_inclusive('\n') {
        let event =
            if line.starts_with('{') { serde_json::from_str::<Value>(line).ok() } else { None };
        match event.and_then(|event| unpacker.text_of(&event)) {
            Some(text) => unpacker.pieces.push(clean(&text)),
            None => unpacker.pieces.push(line.to_owned()),
        }
    }
    unpacker.pieces.concat()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Unpacker {
    /// Returns `None` for JSON of an unknown shape.
    fn text_of(&mut self, event: &Value) -> Option<String> {
        self.go(event).or_else(|| self.dart(event)).or_else(|| cargo(event)).or_else(|| jest(event))
    }

    fn go(&mut self, event: &Value) -> Option<String> {
        if !event["Action"].is_string() {
            return None;
        }
        let package = event["Package"].as_str().or(event["ImportPath"].as_str());
        let output = crate::text::without_terminal_codes(text(&event["Output"]));
        let Some(test) = event["Test"].as_str() else {
            return package.map(|_| output.into_owned());
        };
        let key = format!("{} {test}", package.unwrap_or_default());
        let piece = *self.go_pieces.entry(key).or_insert_with(|| {
            self.pieces.push(format!("=== RUN {test}\n"));
            self.pieces.len() - 1
        });
        self.pieces[piece] += &output;
        Some(String::new())
    }

    fn dart(&mut self, event: &Value) -> Option<String> {
        if event["type"] == "testStart" {
            let test = &event["test"];
            self.dart_names.insert(test["id"].as_u64()?, text(&test["name"]).to_owned());
            return Some(String::new());
        }
        let name = self.dart_names.get(&event["testID"].as_u64()?)?;
        // This is the heading that `test_sections` knows, with a made-up time and counts.
        let failure = |error| format!("00:00 +0 -1: {name} [E]\n{error}");
        Some(event["error"].as_str().map(failure).unwrap_or_default())
    }
}

/// Reads the compiler's messages and the test harness's events.
fn cargo(event: &Value) -> Option<String> {
    if event["reason"].is_string() && event["package_id"].is_string() {
        return Some(text(&event["message"]["rendered"]).to_owned());
    }
    if event["type"] != "test" {
        return None;
    }
    let name = event["name"].as_str()?;
    if event["event"] != "failed" {
        return Some(String::new());
    }
    Some(format!("test {name} ... FAILED\n---- {name} stdout ----\n{}", text(&event["stdout"])))
}

/// Reads the one document that Jest and Vitest print.
fn jest(report: &Value) -> Option<String> {
    let mut printed = String::new();
    for suite in report["testResults"].as_array()? {
        let tests = items(&suite["assertionResults"]);
        if tests.is_empty() {
            printed += text(&suite["message"]);
        }
        for test in tests.iter().filter(|test| test["status"] == "failed") {
            let titles = items(&test["ancestorTitles"]).iter().chain([&test["title"]]);
            let name = Vec::from_iter(titles.map(text)).join(" › ");
            printed += &format!("\n  ● {name}\n\n{}\n", text(&test["failureMessages"][0]));
        }
    }
    Some(printed)
}
