//! The gates of `cellwise init --gates`, on the metrics of the real gateways.
//!
//! Each gateway has a service for each condition, and Prometheus labels each as a cell of that name.

mod outside {
    use std::{
        path::Path,
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering},
        },
        time::Duration,
    };

    use anyhow::ensure;
    use axum::http::{StatusCode, Uri};
    use cellwise_lab::{Port, wait_for};
    use serde_json::{Value, json};
    use tokio::{process::Child, task::JoinSet};

    use crate::{
        fleet::{Fleet, ok, printed},
        metric_sources::{outside_program, prometheus, serve},
    };

    /// Each condition, and what preflight says of it.
    const CONDITIONS: [(&str, &str); 4] = [
        ("healthy", "the gates pass"),
        ("dead", "gate outage is breached"),
        ("flaky", "gate availability is breached"),
        ("slow", "gate latency is breached"),
    ];
    /// The last gets no requests, and is in the healthy cell.
    const SERVICES: [&str; 5] = ["healthy", "dead", "flaky", "slow", "unused-healthy"];

    struct Ports {
        clients: Port,
        metrics: Port,
        application: u16,
    }

    impl Ports {
        /// Nothing listens on port 1.
        fn of(&self, service: &str) -> u16 {
            if service == "dead" { 1 } else { self.application }
        }
    }

    fn haproxy(folder: &Path, ports: &Ports) -> Child {
        let (clients, metrics) = (ports.clients.address, ports.metrics.address);
        let backends = SERVICES
            .map(|it| format!("backend {it}\n server a 127.0.0.1:{}\n", ports.of(it)))
            .concat();
        let config = format!(
            "global\n maxconn 200\ndefaults\n mode http\n retries 0\n timeout connect 5s\n timeout client 30s\n timeout server 30s\n\
             frontend metrics\n bind {metrics}\n http-request use-service prometheus-exporter\n\
             frontend clients\n bind {clients}\n use_backend %[path,field(2,/)]\n{backends}"
        );
        serve(
            &outside_program("CELLWISE_TEST_HAPROXY"),
            folder,
            &config,
            &["-db", "-f", "config.yaml"],
        )
    }

    fn traefik(folder: &Path, ports: &Ports) -> Child {
        let mut routes = json!({});
        for name in SERVICES {
            routes["routers"][name] = json!({"rule": format!("Path(`/{name}`)"), "service": name, "entryPoints": ["clients"]});
            let servers = json!([{"url": format!("http://127.0.0.1:{}", ports.of(name))}]);
            routes["services"][name] = json!({"loadBalancer": {"servers": servers}});
        }
        let flags = [
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            "--providers.file.filename=config.yaml",
            "--metrics.prometheus.entryPoint=metrics",
            &format!("--entryPoints.clients.address={}", ports.clients.address),
            &format!("--entryPoints.metrics.address={}", ports.metrics.address),
        ];
        serve(
            &outside_program("CELLWISE_TEST_TRAEFIK"),
            folder,
            &json!({"http": routes}).to_string(),
            &flags,
        )
    }

    fn envoy(folder: &Path, ports: &Ports) -> Child {
        let address =
            |port: u16| json!({"socket_address": {"address": "127.0.0.1", "port_value": port}});
        let filters = "type.googleapis.com/envoy.extensions.filters";
        let routes = SERVICES
            .map(|it| json!({"match": {"path": format!("/{it}")}, "route": {"cluster": it}}));
        let clusters = SERVICES.map(|it| {
            let endpoints =
                json!([{"lb_endpoints": [{"endpoint": {"address": address(ports.of(it))}}]}]);
            json!({"name": it, "load_assignment": {"cluster_name": it, "endpoints": endpoints}})
        });
        let manager = json!({
            "@type": format!("{filters}.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "clients",
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
            "http_filters": [{"name": "router", "typed_config": {"@type": format!("{filters}.http.router.v3.Router")}}],
        });
        let listener = json!({
            "address": address(ports.clients.address.port()),
            "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
        });
        let config = json!({
            "admin": {"address": address(ports.metrics.address.port())},
            "static_resources": {"listeners": [listener], "clusters": clusters},
        });
        let flags = ["--config-path", "config.yaml", "--concurrency", "1", "--disable-hot-restart"];
        serve(&outside_program("CELLWISE_TEST_ENVOY"), folder, &config.to_string(), &flags)
    }

    /// Starts the application behind the gateway, and clients in front of it.
    async fn traffic(tasks: &mut JoinSet<()>) -> Ports {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let application = listener.local_addr().unwrap().port();
        let ports =
            Ports { clients: Port::any().unwrap(), metrics: Port::any().unwrap(), application };
        let count = Arc::new(AtomicUsize::new(0));
        let router = axum::Router::new().fallback(move |uri: Uri| async move {
            if uri.path() == "/slow" {
                tokio::time::sleep(Duration::from_millis(1500)).await;
            }
            let fails =
                uri.path() == "/flaky" && count.fetch_add(1, Ordering::Relaxed).is_multiple_of(20);
            if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }
        });
        tasks.spawn(async { axum::serve(listener, router).await.unwrap() });
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for (name, _) in CONDITIONS {
            let (client, url) =
                (client.clone(), format!("http://{}/{name}", ports.clients.address));
            tasks.spawn(async move {
                let (mut pace, mut requests) =
                    (tokio::time::interval(Duration::from_millis(50)), JoinSet::new());
                loop {
                    pace.tick().await;
                    requests.spawn(client.get(&url).send());
                    while requests.try_join_next().is_some() {}
                }
            });
        }
        ports
    }

    async fn judge(fleet: &Fleet, gateway: &str, start: fn(&Path, &Ports) -> Child, path: &str) {
        let mut tasks = JoinSet::new();
        let (ports, folder) = (traffic(&mut tasks).await, fleet.dir().join(gateway));
        let _gateway = start(&folder, &ports);
        let job = json!({
            "job_name": gateway, "scrape_interval": "1s", "metrics_path": path,
            "static_configs": [{"targets": [ports.metrics.address.to_string()]}],
            "metric_relabel_configs": [{
                "source_labels": ["proxy", "service", "envoy_cluster_name"],
                "regex": ".*(healthy|dead|flaky|slow).*", "target_label": "cell",
            }],
        });
        let program = outside_program("CELLWISE_TEST_PROMETHEUS");
        let (_prometheus, url) =
            prometheus(&program, &folder.join("prometheus"), &json!({"scrape_configs": [job]}));
        let written = ok(
            fleet.program("cellwise").args(["init", "--gates", gateway, "--metrics-url", &url]),
            "",
        )
        .await;
        for (condition, says) in CONDITIONS {
            let written: Value =
                serde_saphyr::from_str(&written.replace("$(CELL)", condition)).unwrap();
            let mut file = fleet.environment_file().await;
            for field in ["metrics", "gates"] {
                file["spec"][field] = written["spec"][field].clone();
            }
            file["spec"]["metrics"]["delay"] = "2s".into();
            let what = format!("{says} for {gateway}");
            let verdict = wait_for(&what, Duration::from_mins(2), || async {
                let report = printed(&fleet.check(&file, "--live").await);
                ensure!(
                    report.contains(says),
                    "{report}\n{}",
                    std::fs::read_to_string(folder.join("log"))?
                );
                Ok(())
            });
            verdict.await.unwrap();
        }
    }

    #[tokio::test]
    #[ignore = "needs HAProxy, Traefik, Envoy and Prometheus"]
    async fn each_gateways_gates_tell_healthy_from_dead_flaky_and_slow() {
        let fleet = Fleet::of(2).await;
        judge(&fleet, "haproxy", haproxy, "/metrics").await;
        judge(&fleet, "traefik", traefik, "/metrics").await;
        judge(&fleet, "envoy", envoy, "/stats/prometheus").await;
    }
}
