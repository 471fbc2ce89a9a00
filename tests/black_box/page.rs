//! `cellwise ui`, over statuses that the tests write themselves.

use cellwise_lab::{Page, Person};
use kube::api::{Patch, PatchParams};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    fleet::{Fleet, PATIENCE, assert_says},
    hub::{self, Hub},
};

const MARKUP: &str = r#"<img src="x" onerror="window.ran = true"><b>bold</b> &amp;"#;
const TIME: &str = "2026-03-02T12:00:00Z";

/// A Release that holds the Environment and has given az1 one quarter back, and its page.
async fn start() -> (Hub, Page) {
    let fleet = hub::take_turn().await;
    fleet.release("good", &fleet.commits.good).await;
    let uid = fleet.object("Release", "good").await["metadata"]["uid"].take();
    write(&fleet, "Environment", "lab", json!({"claim": {"name": "good", "uid": uid}})).await;
    returning(&fleet, 1, "az1: holding 1 of 4 quarters until 2999-01-01T00:00:00Z").await;
    let page = fleet.start_page(&fleet.kubeconfig_of(Person::Alice)).await.unwrap();
    (fleet, page)
}

async fn write(fleet: &Fleet, kind: &str, name: &str, status: Value) {
    let patch = Patch::Merge(json!({"status": status}));
    fleet.api(kind).patch_status(name, &PatchParams::default(), &patch).await.unwrap();
}

/// Writes a status that has `message` wherever there is free text.
async fn returning(fleet: &Fleet, returned: u8, message: &str) {
    let away = json!({"cell": "az1", "standIns": (["az2"; 4]), "returned": returned});
    let status = json!({
        "phase": "Progressing", "reason": "Returning", "message": message, "change": message,
        "startedAt": TIME, "waitingUntil": "2999-01-01T00:00:00Z",
        "routing": {"away": [away], "confirmedAt": TIME},
        "cells": [{
            "name": "az1", "step": "Returning", "direction": "Forward", "quarters": returned,
            "previousCommit": fleet.commits.start, "commit": fleet.commits.good,
            "gates": [{
                "name": "latency", "verdict": "Passed", "value": "0.05", "limit": "0.25",
                "series": message,
            }],
        }],
        "preflight": {
            "time": TIME,
            "checks": [{"name": "FluxHealthy", "result": "Warning", "message": message}],
        },
        "history": [{
            "sequence": 1, "time": TIME, "kind": "Effect", "reason": "Returning",
            "message": message, "hash": "0",
        }],
    });
    write(fleet, "Release", "good", status).await;
}

/// Reads the stream until `awaited` has come, and gives all that was read.
async fn read_until(stream: &mut Response, awaited: &str) -> String {
    let mut read = String::new();
    while !read.contains(awaited) {
        read += &String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap());
    }
    read
}

#[tokio::test]
async fn the_page_is_served_read_only_and_to_this_machine_alone() {
    let (fleet, page) = start().await;
    let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
    let events = format!("{}events", page.url());
    assert!(page.url().starts_with("http://127.0.0.1:"), "{}", page.url());

    let reply = http.get(page.url()).send().await.unwrap();
    let policy = reply.headers()["content-security-policy"].to_str().unwrap();
    assert_says(policy, &["default-src 'none'", "script-src 'self';"]);
    assert_says(&reply.text().await.unwrap(), &["<title>cellwise</title>"]);

    for url in [page.url(), &events] {
        for method in [Method::POST, Method::PUT, Method::DELETE, Method::HEAD] {
            let reply = http.request(method, url).send().await.unwrap();
            assert_eq!(reply.status(), StatusCode::METHOD_NOT_ALLOWED);
        }
        for (host, expected) in [
            ("localhost:9000", StatusCode::OK),
            ("example.test", StatusCode::FORBIDDEN),
            ("127.0.0.1.example.test:8484", StatusCode::FORBIDDEN),
        ] {
            let reply = http.get(url).header("host", host).send().await.unwrap();
            assert_eq!(reply.status(), expected, "{host}");
        }
    }

    let mut stream = http.get(&events).send().await.unwrap();
    read_until(&mut stream, "holding 1 of 4 quarters").await;
    returning(&fleet, 2, "a later message").await;
    let sent = read_until(&mut stream, "a later message").await;
    assert!(!sent.contains("https://"), "an address of the Environment's was sent: {sent}");
    fleet.api("Release").delete("good", &kube::api::DeleteParams::default()).await.unwrap();
    read_until(&mut stream, r#""releases":[]"#).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_page_follows_a_release_and_shows_markup_as_text() {
    let (fleet, page) = start().await;
    let browser = Browser::open(page.url()).await;
    let az1 = "[data-cell=az1]";
    browser.sees(az1, &["Returning", "Q1 home Q2 → az2", "latency", "0.05 ≤ 0.25"]).await;
    browser.sees("[data-cell=az2]", &["Q4 home", "7 quarters"]).await;
    browser.sees(".summary", &["holding 1 of 4 quarters until", "left"]).await;

    browser.run("window.sameDocument = true").await;
    returning(&fleet, 2, MARKUP).await;
    browser.sees(az1, &["Q2 home Q3 → az2"]).await;
    for place in [".summary h2", ".summary .message", az1, ".preflight", ".timeline"] {
        browser.sees(place, &[MARKUP]).await;
    }
    let facts = "return [window.sameDocument, window.ran, document.querySelector('img, b')]";
    assert_eq!(browser.run(facts).await, json!([true, null, null]));

    // Once the Release has ended, only the Environment knows where the quarters are.
    let away = json!({"cell": "az2", "standIns": (["az1"; 4])});
    write(&fleet, "Environment", "lab", json!({"routing": {"away": [away]}})).await;
    write(&fleet, "Release", "good", json!({"phase": "Failed"})).await;
    browser.sees("[data-cell=az2]", &["Q1 → az1"]).await;

    let revoke = ["delete", "clusterrolebinding", "lab-people"];
    assert!(fleet.kubectl().args(revoke).output().await.unwrap().status.success());
    browser.sees("#alerts", &["The cluster cannot be read"]).await;
    page.stop().await.unwrap();
    browser.sees("#alerts", &["The connection to cellwise ui is lost"]).await;
}
