//! Instant queries.

use cellwise_api::Duration;
use cellwise_world::{
    Failure,
    FailureKind::{Refused, Throttled, Unavailable},
    Series, query,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    PLANTED, Rig, assert_fails, eventually, scope,
    server::{Server, reply, with_header},
};

fn question(rig: &Rig, server: &Server) -> query::Metric {
    query::Metric {
        url: format!("{}/api/prom/", server.url()).parse().unwrap(),
        secret: Some(rig.secret("metrics", &[("bearerToken", PLANTED), ("ca.crt", &server.ca)])),
        expression: "up{cell=\"az1\"}".into(),
        at: Timestamp::from_millisecond(1_700_000_000_050).unwrap(),
        sampled_since: None,
    }
}

async fn ask(status: u16, body: impl ToString) -> Result<Vec<Series>, Failure> {
    let (rig, body) = (Rig::new(), body.to_string());
    let server =
        Server::answering(move |_| with_header(reply(status, &body), "retry-after", "7")).await;
    rig.adapters.metrics.metric(&scope(), &question(&rig, &server)).await
}

fn success(kind: &str, result: &Value) -> Value {
    json!({"status": "success", "infos": ["harmless"], "warnings": ["PromQL info: harmless"], "data": {"resultType": kind, "result": result}})
}

#[tokio::test]
async fn a_query_is_posted_below_the_prefix_with_the_credentials_of_the_moment() {
    let (rig, server) =
        (Rig::new(), Server::answering(|_| reply(200, &success("vector", &json!([])))).await);
    let question = query::Metric {
        sampled_since: Timestamp::from_second(1_699_999_990).ok(),
        ..question(&rig, &server)
    };
    for _ in 0..2 {
        assert_eq!(rig.adapters.metrics.metric(&scope(), &question).await, Ok(Vec::new()));
    }
    assert_eq!(server.connections(), 1);
    let (seen, form) = (&server.seen_with("POST")[0], server.seen()[0].form());
    assert_eq!(
        (seen.path(), seen.header("authorization")),
        ("/api/prom/api/v1/query", &*format!("Bearer {PLANTED}"))
    );
    assert_eq!(
        form["query"],
        r#"up{cell="az1"} and (timestamp(up{cell="az1"}) >= 1699999990.000)"#
    );
    assert_eq!((&*form["time"], &*form["partial_response"]), ("1700000000.050", "false"));

    rig.secret(
        "metrics",
        &[("username", "a"), ("password", "b"), ("tenant", "shop"), ("ca.crt", &server.ca)],
    );
    let rotated = async || {
        rig.adapters.metrics.metric(&scope(), &question).await.unwrap();
        let seen = server.seen().pop().unwrap();
        (seen.header("authorization"), seen.header("x-scope-orgid")) == ("Basic YTpi", "shop")
    };
    eventually("the new credentials are sent", rotated).await;
}

#[tokio::test]
async fn every_series_comes_back_sorted_with_nan_and_infinity_intact() {
    let result = json!([
        {"metric": {"z": "1", "app": "c\"", "__name__": "up"}, "value": [1.5, "1e-07"]},
        {"metric": {"app": "b"}, "value": [1.5, "+Inf"]},
        {"metric": {"app": "a"}, "value": [1.5, "NaN"]},
    ]);
    let all = ask(200, success("vector", &result)).await.unwrap();
    let shown: Vec<_> =
        all.iter().map(|sample| format!("{} {}", sample.labels, sample.value)).collect();
    assert_eq!(shown, [r#"{app="a"} NaN"#, r#"{app="b"} inf"#, r#"{app="c\"", z="1"} 0.0000001"#]);
    assert_eq!(
        ask(200, success("scalar", &json!([1, "2"]))).await,
        Ok(vec![Series { labels: "{}".into(), value: 2.0 }])
    );
}

#[tokio::test]
async fn a_result_that_no_gate_can_judge_is_refused_with_the_remedy() {
    assert_fails(ask(200, success("matrix", &json!([]))).await, Refused, &["rate"]);
    assert_fails(ask(200, success("string", &json!([1, "text"]))).await, Refused, &["numbers"]);
    let histogram = json!([{"metric": {}, "histogram": [1, {"count": "1"}]}]);
    assert_fails(ask(200, success("vector", &histogram)).await, Refused, &["histogram_quantile"]);
    let many = Value::from(vec![json!({"metric": {}, "value": [1, "1"]}); 2001]);
    assert_fails(ask(200, success("vector", &many)).await, Refused, &["2000 series"]);
    assert_fails(ask(200, " ".repeat(5 << 20)).await, Refused, &["4 MiB"]);
}

#[tokio::test]
async fn a_partial_or_garbled_answer_is_no_answer() {
    let mut partial = success("vector", &json!([{"metric": {}, "value": [1, "0"]}]));
    partial["isPartial"] = false.into();
    assert_eq!(ask(200, &partial).await.unwrap().len(), 1);
    let mut flagged = partial.clone();
    flagged["isPartial"] = true.into();
    assert_fails(ask(200, flagged).await, Unavailable, &["partial result"]);
    partial["warnings"] = json!(["store 10.0.0.7 is down"]);
    assert_fails(ask(200, partial).await, Unavailable, &["warning"]);
    assert_fails(ask(200, "<html>").await, Unavailable, &["not a query result"]);
    let error = json!({"status": "error", "data": {"resultType": "vector", "result": []}});
    assert_fails(ask(200, error).await, Unavailable, &["not a query result"]);
}

#[tokio::test]
async fn each_error_status_has_its_kind_and_echoes_no_secret() {
    let error = json!({"status": "error", "error": format!("parse error for {PLANTED}")});
    assert_fails(ask(400, &error).await, Refused, &["parse error"]);
    for (statuses, kind) in [
        (&[401, 403, 404, 413][..], Refused),
        (&[302, 422, 500, 503], Unavailable),
        (&[429], Throttled(Duration::seconds(7))),
    ] {
        for status in statuses {
            assert_fails(
                ask(*status, &error).await,
                kind,
                &["the metrics backend https://127.0.0.1"],
            );
        }
    }
}
