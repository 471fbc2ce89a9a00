//! Records on a real PowerDNS, which is version 4 or 5: large ones, and those of an older release.

use cellwise_api::{CellName, Group, Zone};
use cellwise_engine::world::{
    EndpointChange, Failure, Health, ObservedRouting, Route, Setting, Urgency, query,
};
use cellwise_lab::{Options, Traffic};
use serde_json::{Value, json};

use crate::{
    fleet::{Fleet, assert_says, ok, text},
    providers::Lease,
};

/// The records of `zone` with two cells, in the form that older releases installed.
const OLD_RECORDS: &str = include_str!("power_dns.json");

struct Server {
    fleet: Fleet,
    key: String,
    /// The lab's own `powerDNS`.
    spec: Value,
}

impl Server {
    async fn start() -> Self {
        let options = Options {
            cells: 2,
            traffic: Traffic::PowerDns,
            start_operator: false,
            ..Options::default()
        };
        let fleet = Fleet::start(options).await;
        let spec = fleet.environment_file().await["spec"]["traffic"]["zones"][0]["powerDNS"].take();
        let template = "go-template={{.data.apiKey | base64decode}}";
        let key = ok(fleet.kubectl().args(["get", "secret", "traffic", "-o", template]), "").await;
        Self { fleet, key, spec }
    }

    /// A zone whose cells are loopback addresses at which nothing listens.
    fn zone(&self, cells: u8) -> Zone {
        let cell = |n: u8| {
            let quarters = [0, 1, 2, 3].map(|q| [format!("10.{n}.{q}.0/24")]);
            json!({"name": format!("az{n:02}"), "address": format!("127.0.3.{n}"), "quarters": quarters})
        };
        let mut spec = self.spec.clone();
        spec["record"] = format!("of{cells}.example.test").into();
        spec["probeURL"] = "http://shop.example.test:1/healthz".into();
        spec["cells"] = (1..=cells).map(cell).collect();
        serde_json::from_value(json!({"name": "shop", "powerDNS": spec})).unwrap()
    }

    fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let url = format!("{}/api/v1/servers/localhost{path}", text(&self.spec["url"]));
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.request(method, url).header("x-api-key", &self.key)
    }

    async fn install(&self, records: impl ToString) {
        let request = self.request(reqwest::Method::PATCH, "/zones/example.test.");
        let reply = request.body(records.to_string()).send().await.unwrap();
        assert!(reply.status().is_success(), "{:?}", reply.text().await);
    }

    async fn is_version_4(&self) -> bool {
        let reply = self.request(reqwest::Method::GET, "").send().await.unwrap();
        text(&reply.json::<Value>().await.unwrap()["version"]).starts_with("4.")
    }

    /// Reads the zone as preflight does.
    async fn check(&self, zone: &Zone) -> Result<ObservedRouting, Failure> {
        let (adapters, scope) = self.fleet.adapters();
        let cells = zone.power_dns.iter().flat_map(|it| &it.cells).map(|it| it.name.clone());
        let question = query::Routing {
            zone: zone.clone(),
            cells: cells.collect(),
            urgency: Urgency::Routine,
        };
        adapters.traffic.routing(&scope, &question).await
    }

    /// Disables the last cell for its last quarter.
    async fn drain(&self, zone: &Zone) {
        let (adapters, scope) = self.fleet.adapters();
        let cell: CellName = zone.power_dns.as_ref().unwrap().cells.last().unwrap().name.clone();
        let group: Group = format!("{cell}-q4").parse().unwrap();
        let from = Setting { enabled: true, priority: 10 };
        let change = EndpointChange { group, cell, from, to: Setting { enabled: false, ..from } };
        let route = Route { zone: zone.clone(), changes: vec![change], urgency: Urgency::Routine };
        adapters.traffic.route(&scope, &route, &Lease(Ok(()))).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs pdns-server, pdns-backend-sqlite3 and sqlite3"]
async fn powerdns_records_resolve_or_preflight_says_that_they_do_not() {
    let server = Server::start().await;
    let is_version_4 = server.is_version_4().await;

    let zone = server.zone(2);
    server.install(OLD_RECORDS).await;
    match server.check(&zone).await {
        Ok(_) => assert!(is_version_4),
        Err(failure) => {
            assert!(!is_version_4, "{}", failure.message);
            assert_says(&failure.message, &["gives no address", "traffic generate"]);
        }
    }
    server.drain(&zone).await;
    let routing = server.check(&zone).await.unwrap();
    assert!(routing.groups.values().flatten().all(|(_, it)| it.health != Health::Up));

    for cells in [18, 24, 32] {
        let zone = server.zone(cells);
        server
            .install(cellwise_adapters::power_dns_records(zone.power_dns.as_ref().unwrap()))
            .await;
        if cells == 32 && !is_version_4 {
            assert_says(
                &server.check(&zone).await.unwrap_err().message,
                &["lua-records-exec-limit"],
            );
        } else {
            server.check(&zone).await.unwrap();
            server.drain(&zone).await;
            server.check(&zone).await.unwrap();
        }
    }
}
