//! How manifests are read.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fmt::Write;

use cellwise_guardrails::{MAX_INPUT_BYTES, Object, read};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

const CLEAN: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 10
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - {name: app, image: shop}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
";

const ANCHORED: &str = "\
apiVersion: v1
kind: List
shared: [&name {name: shop}, &wrong {name: other}]
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {<<: [*name, *wrong]}
    spec:
      replicas: 10
      <<: {replicas: 1}
      template:
        metadata: {labels: &labels {app: shop}}
        spec: {containers: [{name: app, image: shop}]}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: *name, spec: {selector: {matchLabels: *labels}}}
";

fn objects(input: impl AsRef<[u8]>) -> Vec<Object> {
    read(input.as_ref(), "default").unwrap().into_iter().map(|located| located.object).collect()
}

fn lines(input: &str) -> Vec<usize> {
    read(input.as_bytes(), "default").unwrap().iter().map(|located| located.line).collect()
}

fn error(input: impl AsRef<[u8]>) -> String {
    read(input.as_ref(), "default").unwrap_err().to_string()
}

fn values() -> Vec<Value> {
    serde_saphyr::from_multiple(CLEAN).unwrap()
}

#[test]
fn every_form_of_a_manifest_gives_the_same_objects() {
    let values = values();
    let expected: Vec<_> =
        values.iter().map(|value| Object::parse(value).unwrap().unwrap()).collect();
    let list = json!({"apiVersion": "v1", "items": values, "kind": "List"});
    let served = |value: &Value| {
        let kind = format!("{}List", value["kind"].as_str().unwrap());
        let item = json!({"metadata": value["metadata"], "spec": value["spec"]});
        json!({"apiVersion": value["apiVersion"], "kind": kind, "items": [item]})
    };
    let unknown = "apiVersion: example.com/v1\nkind: Basket\nitems: [{kind: Pod}, 7]\n";
    let forms = [
        ("clean", CLEAN.to_owned()),
        ("comments", format!("# a\n{}", CLEAN.replace('\n', " # kind: Job\n"))),
        ("empty documents", format!("---\n---\n# a\n---\n{CLEAN}...\n---\nnull\n---")),
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("a mark", format!("\u{feff}{CLEAN}")),
        ("joined files with marks", CLEAN.replace("---", "\u{feff}---")),
        ("no last newline", CLEAN.trim_end().to_owned()),
        ("an unknown kind", format!("{unknown}---\n{CLEAN}")),
        ("anchors", ANCHORED.to_owned()),
        ("nulls", CLEAN.replace("  name: shop\n", "  name: shop\n  labels:\n  namespace: ~\n")),
        ("a repeated label", CLEAN.replace("{app: shop}", "{app: shop, app: shop}")),
        ("octal", CLEAN.replace("10", "012")),
        ("a whole fraction", CLEAN.replace("10", "10.0")),
        ("a List", serde_saphyr::to_string(&list).unwrap()),
        ("a List in a List", json!({"kind": "List", "items": [list]}).to_string()),
        ("an empty List", format!("{CLEAN}---\n{{apiVersion: v1, kind: List, items: []}}")),
        ("JSON", list.to_string()),
        ("JSON with tabs", format!("{list:#}").replace("  ", "\t")),
        ("JSON values in a row", format!("{:#}\n{}\n", values[0], values[1])),
        ("JSON with escapes", list.to_string().replacen('{', r#"{"a":"\/\ud83d\ude00","#, 1)),
        ("an API server's lists", format!("{}\n---\n{}", served(&values[0]), served(&values[1]))),
    ];
    for (form, text) in forms {
        let found = read(text.as_bytes(), "default").map_err(|error| format!("{form}: {error}"));
        let found: Vec<_> = found.unwrap().into_iter().map(|located| located.object).collect();
        assert_eq!(found, expected, "{form}");
    }
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect();
        assert_eq!(objects(bytes), expected);
    }
}

#[test]
fn an_object_has_the_line_where_it_begins() {
    assert_eq!(lines(CLEAN), [1, 14]);
    assert_eq!(lines(&format!("# a\n\n{CLEAN}").replace('\n', "\r\n")), [3, 16]);
    assert_eq!(lines(ANCHORED), [5, 14]);
    assert_eq!(lines(&format!("\n{}\n\n{}", values()[0], values()[1])), [2, 4]);
}

#[test]
fn the_given_namespace_fills_only_an_absent_one() {
    let text = CLEAN.replacen("name: shop", "name: shop\n  namespace: own", 1);
    let found = read(text.as_bytes(), "given").unwrap();
    assert_eq!([found[0].object.namespace(), found[1].object.namespace()], ["own", "given"]);
}

#[test]
fn broken_input_names_the_line_and_the_cause() {
    for (text, expected) in [
        (CLEAN.replace("  replicas", "\treplicas"), "line 6: "),
        (CLEAN.replace("image: shop}", "image: *gone}"), "line 12: "),
        (CLEAN.replace("---\n", ""), "line 13: the key \"apiVersion\" has two values"),
        (CLEAN.replace("10", "{{ .Values.replicas }}"), "line 6: this key is not text"),
        (CLEAN.replace("10", "two"), "line 1: Deployment default/shop: replicas must be a whole"),
        (CLEAN.replace("containers", "volumes"), "line 1: Deployment default/shop: it has no cont"),
        (CLEAN.replace("apiVersion: policy/v1\n", ""), "line 14: this is no Kubernetes object"),
        (CLEAN.replace("Deployment", "deployment"), "line 1: there is no apps/v1 deployment"),
        (CLEAN.replace("apps/v1", "v1"), "line 1: there is no v1 Deployment; write apps/v1 and"),
        (CLEAN.replace("---", "\0---"), "line 13: this is not text"),
        (ANCHORED.replace("kind: PodDisruptionBudget, ", ""), "line 14: this is no Kubernetes"),
        (ANCHORED.replace("10", "-1"), "line 5: Deployment default/shop: replicas must be"),
        ("Error: no such chart".to_owned(), "line 1: this is no Kubernetes object"),
        ("a: 1\nb: &b [*b]".to_owned(), "line 2: this alias refers to a value that contains it"),
    ] {
        assert!(error(&text).starts_with(expected), "{expected} | {}", error(&text));
    }
    assert!(error(b"a: 1\nb: caf\xe9").starts_with("line 2: this is not text"));
}

/// Anchors of which each holds the one before it `width` times.
fn tower(levels: usize, width: usize) -> String {
    let mut text = "apiVersion: v1\nkind: ConfigMap\na0: &a0 text\n".to_owned();
    for level in 1..=levels {
        let aliases = vec![format!("*a{}", level - 1); width].join(", ");
        writeln!(text, "a{level}: &a{level} [{aliases}]").unwrap();
    }
    text
}

#[test]
fn input_that_is_too_large_or_expands_is_refused() {
    assert!(error(vec![0; MAX_INPUT_BYTES + 1]).contains("the limit is 256 MiB"));
    assert!(error(tower(30, 9)).contains("expands too far"));
    // Each of these documents is within the limit for one object.
    assert_eq!(objects(tower(5, 9)), []);
    assert!(error([tower(5, 9).as_str(); 1000].join("---\n")).contains("input expands too far"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), ["*a"; 20].join(", "));
    assert!(error(long).contains("object is too large"));
    for deep in [tower(200, 1), "[".repeat(200) + &"]".repeat(200)] {
        assert!(error(deep).contains("nested over 100 deep"));
    }
}

#[test]
fn a_list_may_be_larger_than_any_object() {
    let item = format!("- {{apiVersion: v1, kind: Secret, data: {}}}\n", "x".repeat(1 << 20));
    assert_eq!(objects(format!("items:\n{}kind: List\n", item.repeat(17))), []);
}

proptest! {
    #[test]
    fn any_text_is_read_or_refused_at_a_line(pieces in vec(select(vec![
        "\n", "  ", "- ", ": ", "? ", "[", "]", "{", "}", ", ", "&a ", "*a ", "<<", "---\n", "!!str ",
        "|", "\"", "é", "items", "kind: List\n", "kind: Pod\n", "apiVersion: v1\n", "0x",
    ]), 0..30)) {
        if let Err(error) = read(pieces.concat().as_bytes(), "default") {
            prop_assert!((1..=pieces.len() + 2).contains(&error.line));
        }
    }
}
