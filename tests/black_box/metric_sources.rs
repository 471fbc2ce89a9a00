//! Named sources, on a real Prometheus and a real Alertmanager.

use std::{path::Path, process::Stdio};

use anyhow::{Context, ensure};
use cellwise_api::{Duration, GateSource, MetricSource};
use cellwise_engine::world::{AskedSource, query};
use cellwise_lab::{Port, wait_for};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::fleet::{Fleet, PATIENCE, assert_says, ends, printed, text};

/// Starts a server in `folder`, with `config` there as `config.yaml` and its output as `log`.
pub fn serve(program: &Path, folder: &Path, config: &str, flags: &[&str]) -> Child {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("config.yaml"), config).unwrap();
    let log = std::fs::File::create(folder.join("log")).unwrap();
    let mut command = Command::new(program);
    command.args(flags).current_dir(folder).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
    child.unwrap_or_else(|error| panic!("{}: {error}", program.display()))
}

/// A Prometheus with the port that is reserved for it, and its address.
pub fn prometheus(program: &Path, folder: &Path, config: &Value) -> ((Child, Port), String) {
    let port = Port::any().unwrap();
    let address = port.address;
    let flags = ["--config.file=config.yaml", &format!("--web.listen-address={address}")];
    ((serve(program, folder, &config.to_string(), &flags), port), format!("http://{address}"))
}

/// The program that a variable names.
pub fn outside_program(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable} to the path of that program"))
        .into()
}

#[tokio::test]
async fn an_environment_without_metrics_is_judged_by_its_sources() {
    let fleet = Fleet::of(2).await;
    let metrics = fleet.environment_file().await["spec"]["metrics"].take();
    let (url, secret) = (text(&metrics["url"]), &metrics["secretRef"]);
    let sources = |path: &str| {
        let mut sources = json!([
            {"name": "shared", "prometheus": {"url": url, "secretRef": secret}, "cellLabel": "cell"},
            {"name": "plain", "http": {
                "url": format!("{url}/api/v1/query?query=$(QUERY)&time=$(TO)"), "secretRef": secret,
                "valuePath": path, "errorPath": "$.warnings",
            }},
        ]);
        for source in sources.as_array_mut().unwrap() {
            for field in ["interval", "delay", "noDataTimeout"] {
                source[field] = metrics[field].clone();
            }
        }
        sources
    };
    let gates = |total: &str| {
        json!([
            {"name": "availability", "source": "shared", "window": "2s", "burnRate": {
                "objective": 99.9, "max": 14.4, "minEvents": 3, "total": total,
                "bad": r#"sum by (cell, app) (increase(requests_total{code=~"5.."}[$(WINDOW)]))"#,
            }},
            {"name": "traffic", "source": "plain", "window": "2s", "threshold": {
                "query": r#"sum(increase(requests_total{cell="$(CELL)"}[$(WINDOW)]))"#, "min": 0,
            }},
        ])
    };
    let total = "sum by (cell, app) (increase(requests_total[$(WINDOW)]))";
    fleet
        .edit_environment(json!({
            "metrics": null, "metricSources": sources("$.data.result[0].value"), "gates": gates(&total[..total.len() - 1]),
            "traffic": {"connections": {"source": "shared"}},
        }))
        .await;
    let file = fleet.environment_file().await;
    let faults = [
        "gate availability (burnRate.total)",
        "shared rejected the query at line 1, column",
        "unclosed left parenthesis",
        "not a number at $.data.result[0].value; correct spec.metricSources[plain].http.valuePath",
    ];
    let checked = wait_for("traffic", PATIENCE, || async {
        let checked = fleet.check(&file, "--live").await;
        ensure!(printed(&checked).contains("valuePath"), "{}", printed(&checked));
        Ok(checked)
    });
    ends(&checked.await.unwrap(), 1, &faults);
    let unknown = fleet.try_edit("Environment", "lab", json!({"metricSources": []})).await;
    assert_says(&unknown.unwrap_err().to_string(), &["not in spec.metricSources"]);

    fleet
        .edit_environment(
            json!({"metricSources": sources("$.data.result[0].value[1]"), "gates": gates(total)}),
        )
        .await;
    let (good, errors) = (&fleet.commits.good, &fleet.commits.errors);
    fleet.release("good", good).await;
    fleet.phase("good", "Succeeded").await;
    fleet.assert_no_request_failed();
    fleet.release("errors", errors).await;
    let status = fleet.phase("errors", "RolledBack").await;
    assert_says(text(&status["message"]), &["gate availability"]);
    assert_eq!(fleet.clients_that_met(errors), ["az1-q1"]);
}

#[tokio::test]
async fn prometheus_tells_when_its_alerts_began_and_what_a_query_would_have_got() {
    let fleet = crate::hub::take_turn().await;
    let folder = tempfile::tempdir().unwrap();
    let rule = |name: &str, pending: &str, team: &str| json!({"alert": name, "expr": "vector(1)", "for": pending, "labels": {"team": team}});
    let odd = "a \"b\" \\ c";
    let rules = [rule("Fires", "1s", odd), rule("Pends", "1h", odd), rule("Other", "0s", "d")];
    std::fs::write(
        folder.path().join("rules.yaml"),
        json!({"groups": [{"name": "a", "rules": rules}]}).to_string(),
    )
    .unwrap();
    let config = json!({"global": {"evaluation_interval": "250ms"}, "rule_files": ["rules.yaml"]});
    let began = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let (_process, url) = prometheus(&fleet.info().bin.join("prometheus"), folder.path(), &config);
    let source: MetricSource =
        serde_json::from_value(json!({"name": "a", "prometheus": {"url": url}})).unwrap();
    let source = AskedSource::try_from(GateSource::from(&source)).unwrap();
    let (adapters, scope) = fleet.adapters();

    let firing = wait_for("an alert", PATIENCE, || async {
        let labels = [("team".into(), odd.into())].into();
        let question = query::FiringAlerts { source: source.clone(), labels, at: Timestamp::now() };
        Some(adapters.metrics.firing_alerts(&scope, &question).await?)
            .filter(|it| !it.is_empty())
            .context("none")
    });
    let firing = firing.await.unwrap();
    assert_eq!(
        json!(firing.iter().map(|it| &it.labels).collect::<Vec<_>>()),
        json!([{"alertname": "Fires", "team": odd}])
    );
    assert!(
        (began..Duration::seconds(1).before(Timestamp::now())).contains(&firing[0].since.unwrap())
    );

    // More steps than fit in one request, and a series that is absent at every third.
    let question = query::Measure {
        source,
        expression: "vector(time()) and vector(time() % 3) > 0".into(),
        variables: [].into(),
        window: Duration::ZERO,
        at: began,
        sampled_since: None,
    };
    let since = Duration::seconds(12_000).before(began);
    let history =
        adapters.metrics.history(&scope, &question, since, Duration::seconds(1)).await.unwrap();
    assert_eq!(history.len(), 12_001);
    for (at, series) in history {
        let expected = (at.as_second() % 3 > 0).then(|| at.as_second().to_string());
        assert_eq!(
            series.iter().map(|it| it.value.to_string()).collect::<Vec<_>>(),
            Vec::from_iter(expected)
        );
    }
}

mod outside {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Alertmanager"]
    async fn alertmanager_blocks_a_start_and_fails_a_soak() {
        let fleet = Fleet::of(2).await;
        let reserved = Port::any().unwrap();
        let address = reserved.address;
        let config = json!({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]});
        let flags = [
            "--config.file=config.yaml",
            "--storage.path=data",
            "--cluster.listen-address=",
            &format!("--web.listen-address={address}"),
        ];
        let program = outside_program("CELLWISE_TEST_ALERTMANAGER");
        let _process =
            serve(&program, &fleet.dir().join("alertmanager"), &config.to_string(), &flags);
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let post = async |path: &str, body: Value| {
            let url = format!("http://{address}/api/v2/{path}");
            let send =
                || async { Ok(client.post(&url).json(&body).send().await?.error_for_status()?) };
            wait_for("Alertmanager", PATIENCE, send).await.unwrap();
        };
        let (team, later) = ("the \"shop\", a\\b", Duration::minutes(60).after(Timestamp::now()));
        let fire = async |name: &str, team: &str, cell: &str| {
            let labels = json!({"alertname": name, "team": team, "cluster": format!("lab-{cell}")});
            post(
                "alerts",
                json!([{"labels": labels, "startsAt": Timestamp::now(), "endsAt": later}]),
            )
            .await;
        };
        fleet
            .edit_environment(json!({
                "metricSources": [{
                    "name": "am", "alertmanager": {"url": format!("http://{address}")},
                    "cellLabel": "cluster", "cellValue": "lab-$(CELL)", "interval": "500ms", "delay": "0s",
                }],
                "gates": [{"name": "pages", "source": "am", "window": "1s", "alerts": {"matchLabels": {"team": team}, "watchdog": "Watchdog"}}],
                "soak": {"cell": "1h"},
            }))
            .await;
        fire("Theirs", "another", "az1").await;
        fleet.release("r", &fleet.commits.good).await;
        fleet.blocked_by("r", &[("Queries", &["Watchdog does not fire"])]).await;
        fire("DiskFull", team, "az1").await;
        post("alerts", json!([{"labels": {"alertname": "Watchdog"}, "endsAt": later}])).await;
        fleet.blocked_by("r", &[("StandInGates az1", &["DiskFull"])]).await;
        fleet.assert_untouched();

        let matchers = json!([{"name": "alertname", "value": "DiskFull", "isRegex": false}]);
        post("silences", json!({"matchers": matchers, "startsAt": Timestamp::now(), "endsAt": later, "createdBy": "on-call", "comment": "known"})).await;
        fleet.step("r", "az1", "Soaking").await;
        fire("CheckoutFails", team, "az1").await;
        let status = fleet.phase("r", "RolledBack").await;
        assert_says(
            text(&status["message"]),
            &["gate pages", r#"1 against a limit of 0 for {alertname="CheckoutFails"}"#],
        );
    }
}
