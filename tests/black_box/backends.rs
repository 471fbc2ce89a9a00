//! Gates and the count of connections, on other metrics backends than the lab's own.

mod outside {
    use anyhow::ensure;
    use cellwise_engine::world::query;
    use cellwise_lab::{Port, wait_for};
    use jiff::{SignedDuration, Timestamp};
    use serde_json::json;
    use tokio::process::Child;

    use crate::{
        fleet::{Fleet, PATIENCE, assert_says, ends, text},
        metric_sources::{outside_program, serve},
    };

    struct Backend {
        /// The variable that names its program.
        variable: &'static str,
        /// Its flags for the scrape configuration, its data and its address.
        flags: [&'static str; 3],
        /// How long a sample may take until it can be queried.
        delay: &'static str,
        /// What it says of a function that it does not have.
        unknown_function: &'static str,
    }

    impl Backend {
        /// Starts it to scrape the lab's gateways.
        fn start(&self, fleet: &Fleet, port: &Port) -> Child {
            let job = json!({
                "job_name": "gateways", "scrape_interval": "250ms", "scrape_timeout": "250ms",
                "static_configs": [{"targets": [fleet.gateway_exporter()]}],
            });
            let [config, data, address] = self.flags;
            let flags: [&str; 3] = [
                &format!("{config}=config.yaml"),
                &format!("{data}=data"),
                &format!("{address}={}", port.address),
            ];
            let (program, folder) = (outside_program(self.variable), fleet.dir().join("backend"));
            serve(&program, &folder, &json!({"scrape_configs": [job]}).to_string(), &flags)
        }

        async fn judges_releases(&self) {
            let fleet = Fleet::of(2).await;
            let port = Port::any().unwrap();
            let (mut process, url) =
                (self.start(&fleet, &port), format!("http://{}", port.address));
            let (adapters, scope) = fleet.adapters();
            let has_traffic = wait_for("the backend to have traffic", PATIENCE, || async {
                let question = query::Metric {
                    url: url.parse()?,
                    secret: None,
                    expression: "sum by (cell) (increase(requests_total[2s])) > 10".into(),
                    at: Timestamp::now() - SignedDuration::from_secs(5),
                    sampled_since: None,
                };
                ensure!(adapters.metrics.metric(&scope, &question).await?.len() == 2);
                Ok(())
            });
            tokio::select! {
                ready = has_traffic => ready.unwrap(),
                status = process.wait() => panic!("the backend has ended: {status:?}"),
            }

            let gates = fleet.environment_file().await["spec"]["gates"].take();
            let faulty = json!({"name": "odd", "window": "2s", "threshold": {"query": "nonesuch(up)", "max": 1}});
            fleet
                .edit_environment(json!({
                    "metrics": {"url": url, "secretRef": null, "delay": self.delay},
                    "gates": [faulty],
                    // Shorter than the 30 s by which VictoriaMetrics would look back on its own.
                    "traffic": {"drainTimeout": "25s", "onDrainTimeout": "Halt"},
                }))
                .await;
            let (good, errors) = (&fleet.commits.good, &fleet.commits.errors);
            fleet.release("good", good).await;
            fleet.blocked_by("good", &[("Queries", &["gate odd", "check --live"])]).await;
            let checked = fleet.check(&fleet.environment_file().await, "--live").await;
            ends(&checked, 1, &[self.unknown_function]);
            fleet.edit_environment(json!({"gates": gates})).await;
            let has_stopped = |status: &serde_json::Value| {
                ["Succeeded", "Halted"].contains(&text(&status["phase"]))
            };
            let status = fleet.until("good", "at its end", has_stopped).await;
            assert_eq!(status["phase"], "Succeeded", "{}", status["message"]);
            fleet.assert_no_request_failed();

            fleet.release("errors", errors).await;
            let status = fleet.phase("errors", "RolledBack").await;
            assert_says(text(&status["message"]), &["gate availability"]);
            assert_eq!(fleet.clients_that_met(errors), ["az1-q1"]);
            fleet.assert_all_serve(good).await;
        }
    }

    #[tokio::test]
    #[ignore = "needs VictoriaMetrics"]
    async fn victoriametrics_judges_releases() {
        let backend = Backend {
            variable: "CELLWISE_TEST_VICTORIAMETRICS",
            flags: ["-promscrape.config", "-storageDataPath", "-httpListenAddr"],
            delay: "6s",
            unknown_function: "unsupported function",
        };
        backend.judges_releases().await;
    }

    #[tokio::test]
    #[ignore = "needs Prometheus 3"]
    async fn prometheus_3_judges_releases() {
        let backend = Backend {
            variable: "CELLWISE_TEST_PROMETHEUS",
            flags: ["--config.file", "--storage.tsdb.path", "--web.listen-address"],
            delay: "1s",
            unknown_function: "unknown function",
        };
        backend.judges_releases().await;
    }
}
