//! Signing in to Azure, and who may use which identity.

use std::fs;

use cellwise_world::FailureKind::Refused;
use serde_json::json;

use super::Azure;
use crate::support::{PLANTED, assert_fails, eventually, scope_in, server::reply};

#[tokio::test]
async fn a_token_need_not_come_with_its_lifetime() {
    let azure = Azure::start().await;
    let grant = json!({"token_type": "Bearer", "access_token": PLANTED});
    azure.intercept(move |seen| seen.path().ends_with("/token").then(|| reply(200, &grant)));
    azure.read().await.unwrap();
    assert_eq!(azure.count("POST"), 1);
}

#[tokio::test]
async fn concurrent_callers_share_one_sign_in() {
    let azure = Azure::start().await;
    futures::future::try_join_all((0..5).map(|_| azure.read())).await.unwrap();
    assert_eq!(azure.count("POST"), 1);
    let (seen, form) = (&azure.server.seen()[0], azure.server.seen()[0].form());
    assert_eq!(
        (seen.path(), &*form["client_id"], &*form["client_assertion"]),
        ("/own/oauth2/v2.0/token", "operator", "first")
    );
    assert_eq!(form["scope"], format!("{}/.default", azure.server.url()));
}

#[tokio::test]
async fn a_token_is_renewed_with_the_file_as_it_is_then() {
    let azure = Azure::start().await;
    azure.model.lock().unwrap().token_life = 1;
    azure.read().await.unwrap();
    fs::write(&azure.token_file, "second").unwrap();
    let renewed = async || {
        azure.read().await.unwrap();
        azure.server.seen_with("POST").pop().unwrap().form()["client_assertion"] == "second"
    };
    eventually("the new file is used", renewed).await;
}

#[tokio::test]
async fn a_service_principal_signs_in_and_its_tenant_cannot_alter_the_url() {
    let mut azure = Azure::start().await;
    for (n, tenant) in ["..", "a/b", "a?b", "@127.0.0.1:1"].into_iter().enumerate() {
        azure.sign_in_as(&format!("odd-{n}"), tenant, PLANTED);
        assert_fails(azure.read().await, Refused, &["tenantId"]);
    }
    assert!(azure.server.seen().is_empty());
    azure.sign_in_as("good", "theirs", PLANTED);
    azure.read().await.unwrap();
    assert_eq!(azure.server.seen()[0].path(), "/theirs/oauth2/v2.0/token");
    azure.sign_in_as("bad", "theirs", &format!("{PLANTED}-wrong"));
    assert_fails(azure.read().await, Refused, &["AADSTS7000215", "Secret shop/bad"]);
}

#[tokio::test]
async fn the_operators_identity_is_not_lent_to_other_namespaces() {
    let azure = Azure::warm().await;
    let before = azure.server.seen().len();
    assert_fails(
        azure.read_for(&scope_in("other")).await,
        Refused,
        &["--identity-namespaces", "other"],
    );
    assert_eq!(azure.server.seen().len(), before);
}
