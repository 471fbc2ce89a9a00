//! HTTP tests, and the reading of Secrets.

use std::{sync::atomic::Ordering, time::Duration};

use cellwise_api::SecretRef;
use cellwise_world::{
    FailureKind::Refused,
    query::{self, HeaderValue, HttpResult},
};

use crate::support::{
    NOWHERE, PLANTED, Rig, assert_fails, eventually, scope, scope_in,
    server::{Server, other_ca, reply, with_header},
};

pub fn get(url: &str) -> query::Http {
    query::Http {
        url: url.into(),
        connect_to: None,
        secret: None,
        headers: Vec::new(),
        status: 200,
        body_contains: None,
    }
}

/// A target, and adapters that trust it by their extra authority.
async fn site() -> (Rig, Server) {
    let server = Server::answering(|seen| match seen.path() {
        "/moved" => with_header(reply(302, ""), "location", "/"),
        "/long" => reply(200, &format!("{}Wiki", " ".repeat(1 << 20))),
        _ => reply(200, &format!("The Wiki, with {PLANTED}")),
    })
    .await;
    (Rig::with(|config| config.extra_ca = Some(server.ca.clone().into())), server)
}

async fn passes(rig: &Rig, question: query::Http) {
    assert_eq!(rig.adapters.smoke.http(&scope(), &question).await, Ok(HttpResult::Passed));
}

async fn fails(rig: &Rig, question: query::Http, words: &str) {
    let result = rig.adapters.smoke.http(&scope(), &question).await.unwrap();
    assert!(
        matches!(&result, HttpResult::Failed(why) if why.contains(words) && !why.contains(PLANTED)),
        "{result:?}"
    );
}

#[tokio::test]
async fn status_and_body_are_judged_and_the_body_is_never_quoted() {
    let (rig, server) = site().await;
    let expecting = |path, text: &str| query::Http {
        body_contains: Some(text.into()),
        ..get(&format!("{}{path}", server.url()))
    };
    passes(&rig, expecting("/", "Wiki")).await;
    fails(&rig, expecting("/", "Shop"), "expected \"Shop\"").await;
    fails(&rig, expecting("/long", "Wiki"), "first MiB").await;
    fails(&rig, expecting("/moved", "Wiki"), "expected status 200, saw 302").await;
    assert_eq!(server.connections(), 4, "each request has a connection of its own");
}

#[tokio::test]
async fn the_certificate_must_have_the_right_authority_and_name() {
    let (rig, (_, server)) = (Rig::new(), site().await);
    let trusting = |name, ca: &str, url: &str| query::Http {
        secret: Some(rig.secret(name, &[("ca.crt", ca)])),
        ..get(url)
    };
    passes(&rig, trusting("right", &server.ca, &server.url())).await;
    fails(&rig, trusting("wrong", &other_ca(), &server.url()), "not signed by a trusted authority")
        .await;
    let connect_to = Some(format!("127.0.0.1:{}", server.port));
    fails(
        &rig,
        query::Http { connect_to, ..trusting("right", &server.ca, "https://other.example.test/") },
        "another name",
    )
    .await;
    let garbled = trusting("garbled", PLANTED, &server.url());
    assert_fails(
        rig.adapters.smoke.http(&scope(), &garbled).await,
        Refused,
        &["ca.crt", "Secret shop/garbled"],
    );
}

#[tokio::test]
async fn connect_to_changes_the_address_but_not_the_host() {
    let (rig, server) = site().await;
    let port = server.port;
    for (host, target) in [
        ("shop.example.test".to_owned(), format!("127.0.0.1:{port}")),
        ("shop.example.test:1".to_owned(), format!("localhost:{port}")),
        (format!("shop.example.test:{port}"), "127.0.0.1".to_owned()),
    ] {
        passes(&rig, query::Http { connect_to: Some(target), ..get(&format!("https://{host}/")) })
            .await;
        assert_eq!(server.seen().pop().unwrap().header("host"), host);
    }
}

#[tokio::test]
async fn headers_come_from_the_spec_and_the_secret() {
    let (rig, server) = site().await;
    let secret = Some(rig.secret("test", &[("token", &format!("{PLANTED}\n"))]));
    let sending = |key: &str| {
        let headers = vec![
            ("X-Plain".parse().unwrap(), HeaderValue::Text("text".into())),
            ("X-Token".parse().unwrap(), HeaderValue::Secret(key.parse().unwrap())),
        ];
        query::Http { secret: secret.clone(), headers, ..get(&server.url()) }
    };
    passes(&rig, sending("token")).await;
    assert_eq!(
        (server.seen()[0].header("x-plain"), server.seen()[0].header("x-token")),
        ("text", PLANTED)
    );
    assert_fails(
        rig.adapters.smoke.http(&scope(), &sending("other")).await,
        Refused,
        &["Secret shop/test", "other"],
    );
}

#[tokio::test]
async fn a_dead_or_silent_target_is_an_answer_and_an_unusable_url_is_not() {
    let server = Server::start(|_| std::future::pending()).await;
    fails(&Rig::new(), get(NOWHERE), "the connection was refused").await;
    let rig = Rig::with(|config| {
        config.call_timeout = Duration::from_millis(300);
        config.extra_ca = Some(server.ca.clone().into());
    });
    fails(&rig, get(&server.url()), "call timeout").await;
    for url in ["http://127.0.0.1:1/".to_owned(), format!("https://user:{PLANTED}@127.0.0.1:1/")] {
        assert_fails(
            rig.adapters.smoke.http(&scope(), &get(&url)).await,
            Refused,
            &["https://host/path"],
        );
    }
}

#[tokio::test]
async fn a_secret_is_read_once_for_many_from_the_own_namespace_and_may_change() {
    let rig = Rig::new();
    let secret: SecretRef = rig.secret("test", &[("a", PLANTED)]);
    let question =
        query::SecretKeys { secret, keys: ["a", "b", "c"].map(|key| key.parse().unwrap()).into() };
    let ask = async |scope| rig.adapters.smoke.secret_keys(&scope, &question).await;
    for answer in futures::future::join_all((0..20).map(|_| ask(scope()))).await {
        assert_fails(answer, Refused, &["Secret shop/test", "b, c"]);
    }
    assert_eq!(rig.vault.reads.load(Ordering::SeqCst), 1);
    assert_fails(ask(scope_in("other")).await, Refused, &["Secret other/test does not exist"]);
    rig.secret("test", &[("a", "1"), ("b", "2"), ("c", "3")]);
    eventually("the new keys are seen", async || ask(scope()).await.is_ok()).await;
}
