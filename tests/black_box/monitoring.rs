//! The metrics, the alert rules and the dashboard, in the real Prometheus.

use anyhow::ensure;
use cellwise_lab::{Fault, wait_for};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::fleet::{Fleet, PATIENCE, text};

const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The series of `query`, once one of them has a number. A query that does not run fails at once.
pub async fn data(fleet: &Fleet, query: &str) -> Value {
    fleet.query_metrics(query).await.unwrap();
    let is_number = |it: &Value| text(&it["value"][1]).parse().is_ok_and(f64::is_finite);
    let series = wait_for(query, PATIENCE, || async {
        let series = fleet.query_metrics(query).await?;
        ensure!(items(&series).iter().any(is_number), "it returns {series}");
        Ok(series)
    });
    series.await.unwrap()
}

async fn firing(fleet: &Fleet, alert: &str, labels: &str) {
    data(fleet, &format!(r#"ALERTS{{alertname="{alert}", alertstate="firing", {labels}}}"#)).await;
}

/// Waits until the leader is scraped, and no series matches.
async fn gone(fleet: &Fleet, selector: &str) {
    data(fleet, &format!("absent({selector}) and on () cellwise_leader == 1")).await;
}

/// The queries of the panels and the variables, filled in as Grafana would.
fn dashboard_queries(fleet: &Fleet) -> Vec<String> {
    let dashboard = DASHBOARD
        .replace("$namespace", &fleet.info().namespace)
        .replace("$environment", &fleet.info().environment)
        .replace("$gate", "availability")
        .replace("$__range", "1h")
        .replace("$__rate_interval", "1h");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let variables = items(&dashboard["templating"]["list"]).iter().filter_map(|variable| {
        let arguments = text(&variable["query"]).strip_prefix("label_values(")?;
        Some(arguments.rsplit_once(',').unwrap().0)
    });
    targets.map(|target| text(&target["expr"])).chain(variables).map(String::from).collect()
}

/// The expression of a rule.
fn expression<'a>(rules: &'a [Value], alert: &str) -> &'a str {
    text(&rules.iter().find(|rule| rule["alert"] == alert).unwrap()["expr"])
}

/// Drains az1, for which az2 has no room, and freezes the Environment.
async fn check_controls(fleet: &Fleet, rules: &[Value], panels: &[String]) {
    let drain = json!({"environment": "lab", "cell": "az1", "reason": "brownout"});
    fleet.apply(&fleet.manifest("Drain", "out", &drain)).await.unwrap();
    let freeze = json!({"environment": "lab", "reason": "holidays"});
    fleet.apply(&fleet.manifest("Freeze", "winter", &freeze)).await.unwrap();
    let forgotten = expression(rules, "CellwiseDrainForgotten");
    let forgotten_tomorrow = forgotten.replace("time()", "time() + 24 * 3600 + 1");
    for query in [
        r#"cellwise_drain_phase{drain="out", cell="az1", phase="Refused"}"#,
        r#"ALERTS{alertname="CellwiseDrainStuck", drain="out"}"#,
        r#"cellwise_freeze_active{freeze="winter"} == 1"#,
        &forgotten_tomorrow,
    ] {
        data(fleet, query).await;
    }
    for query in panels {
        data(fleet, query).await;
    }
    gone(fleet, forgotten).await;

    // It is then Draining for ten scrapes.
    fleet.edit_environment(json!({"traffic": {"propagation": "10s"}})).await;
    fleet.try_edit("Drain", "out", json!({"force": true, "expiresAfter": "48h"})).await.unwrap();
    data(fleet, r#"ALERTS{alertname="CellwiseDrainSlow", drain="out", cell="az1"}"#).await;
    fleet.edit_environment(json!({"traffic": {"propagation": "1s"}})).await;
    data(fleet, r#"cellwise_drain_phase{phase="Drained"}"#).await;
    data(fleet, r#"cellwise_cell_traffic_ratio{cell="az1"} == 0"#).await;
    let too_long = expression(rules, "CellwiseCellDrainedTooLong");
    for silent in [expression(rules, "CellwiseDrainStuck"), &forgotten_tomorrow, too_long] {
        gone(fleet, silent).await;
    }

    fleet.edit_environment(json!({"gates": null, "tests": null})).await;
    for (kind, name) in [("Drain", "out"), ("Freeze", "winter")] {
        fleet.api(kind).delete(name, &DeleteParams::default()).await.unwrap();
    }
    gone(fleet, r#"{__name__=~"cellwise_drain_.*|cellwise_freeze_active"}"#).await;
    data(fleet, r#"cellwise_cell_traffic_ratio{cell="az1"} == 1"#).await;
}

#[tokio::test]
async fn a_halt_fires_its_alert_the_dashboard_has_data_and_series_go_with_their_object() {
    let rules: Value = serde_saphyr::from_str(ALERTS).unwrap();
    let rules = items(&rules["groups"][0]["rules"]);
    for rule in rules {
        let name = text(&rule["alert"]);
        let link = format!("docs/monitoring.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(MANUAL.contains(&format!("\n### {name}\n")), "{name} has no runbook");
    }
    assert_eq!(MANUAL.matches("\n### Cellwise").count(), rules.len(), "a runbook has no alert");

    let fleet = Fleet::of(2).await;
    // `increase` needs to have seen the counters at zero.
    data(&fleet, "cellwise_releases_total == 0").await;
    fleet.start_operator().unwrap();
    fleet.inject(Fault::GitRefusesRewinds).await.unwrap();
    fleet.release("bad", &fleet.commits.errors).await;
    fleet.phase("bad", "Halted").await;

    firing(&fleet, "CellwiseReleaseHalted", r#"release="bad", reason="RollbackStuck""#).await;
    for alert in ["CellwiseCellDrainedTooLong", "CellwiseCellsOnDifferentRevisions"] {
        data(&fleet, &format!(r#"ALERTS{{alertname="{alert}", alertstate="pending"}}"#)).await;
    }
    let errors = &fleet.commits.errors;
    for query in [
        r#"cellwise_cell_traffic_ratio{cell="az1"} == 0"#,
        r#"cellwise_cell_traffic_ratio{cell="az2"} == 1"#,
        &format!(r#"cellwise_cell_revision_info{{cell="az1", commit="{errors}"}}"#),
        r#"cellwise_gate_value{cell="az1", gate="availability"} > (cellwise_gate_limit == 14.4)"#,
        r#"cellwise_external_requests_total{system="Git", operation="Write", result="Refused"}"#,
        // The follower is scraped, and says nothing about the objects.
        "count(cellwise_leader) == 2 and sum(cellwise_leader) == 1 and count(cellwise_release_phase) == 1",
    ] {
        data(&fleet, query).await;
    }
    let (once_ended, while_running): (Vec<_>, Vec<_>) = dashboard_queries(&fleet)
        .into_iter()
        .partition(|query| query.contains("cellwise_release_duration_seconds"));
    let (of_controls, while_running): (Vec<_>, Vec<_>) = while_running
        .into_iter()
        .partition(|query| query.contains("cellwise_drain_") || query.contains("cellwise_freeze_"));
    for query in while_running {
        data(&fleet, &query).await;
    }

    fleet.clear(Fault::GitRefusesRewinds).await.unwrap();
    fleet.phase("bad", "RolledBack").await;
    firing(&fleet, "CellwiseReleaseRolledBack", r#"release="bad", reason="GateBreached""#).await;
    gone(&fleet, r#"ALERTS{alertname=~"CellwiseReleaseHalted|CellwiseDrift|CellwiseNoLeader"}"#)
        .await;
    data(&fleet, r#"cellwise_releases_total{phase="RolledBack"} == 1"#).await;
    for query in once_ended {
        data(&fleet, &query).await;
    }

    fleet.edit_list("cells", |cells| cells[1]["capacity"] = 99.into()).await;
    fleet.release("cramped", &fleet.commits.good).await;
    fleet.phase("cramped", "Blocked").await;
    data(&fleet, r#"ALERTS{alertname="CellwiseReleaseBlocked", release="cramped"}"#).await;

    fleet.api("Release").delete("cramped", &DeleteParams::default()).await.unwrap();
    fleet.api("Release").delete("bad", &DeleteParams::default()).await.unwrap();
    gone(&fleet, r#"{release="bad"}"#).await;
    check_controls(&fleet, rules, &of_controls).await;
    fleet.api("Environment").delete("lab", &DeleteParams::default()).await.unwrap();
    gone(&fleet, r#"{job="cellwise", environment="lab"}"#).await;
}
