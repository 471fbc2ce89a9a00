//! Traffic Manager, against a mock of Azure.

mod access;
mod errors;
mod sign_in;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::response::Response;
use cellwise_adapters::{AzureIdentity, Scope};
use cellwise_api::{AzureTrafficManager, Duration, Zone};
use cellwise_world::{
    EndpointChange, Failure,
    FailureKind::{Refused, Throttled, Unanswered, Unavailable},
    Health, ObservedRouting, Route, Setting, Urgency, query,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{
    Lease, PLANTED, Rig, assert_fails, eventually, scope,
    server::{Seen, Server, reply, with_header},
};

const PROFILES: &str =
    "/subscriptions/s1/resourceGroups/rg/providers/Microsoft.Network/trafficManagerProfiles";
const GROUPS: [&str; 9] = ["a-q1", "a-q2", "a-q3", "a-q4", "b-q1", "b-q2", "b-q3", "b-q4", "rest"];

/// May answer a call in the place of the model.
type Intercept = Box<dyn Fn(&Seen) -> Option<Response> + Send>;

struct Model {
    /// Each profile's properties, by its name.
    profiles: BTreeMap<String, Value>,
    /// The statuses with which the next calls to ARM fail.
    faults: VecDeque<u16>,
    token_life: u64,
    /// The last one goes first.
    intercepts: Vec<Intercept>,
}

impl Model {
    fn new() -> Self {
        let profile = |method, ttl, endpoints: Vec<Value>| json!({"profileStatus": "Enabled", "trafficRoutingMethod": method, "dnsConfig": {"ttl": ttl}, "endpoints": endpoints});
        let nested = |group: &str| {
            let subnets = if group == "rest" {
                json!([])
            } else {
                json!([{"first": "127.16.0.0", "scope": 16}])
            };
            json!({"name": group, "type": "Microsoft.Network/trafficManagerProfiles/nestedEndpoints", "properties":
                {"endpointStatus": "Enabled", "subnets": subnets, "targetResourceId": format!("{PROFILES}/shop-{group}")}})
        };
        let external = |(name, priority, monitor)| {
            json!({"name": name, "type": "Microsoft.Network/TrafficManagerProfiles/ExternalEndpoints", "properties":
                {"endpointStatus": "Enabled", "priority": priority, "endpointMonitorStatus": monitor}})
        };
        let child = profile(
            "Priority",
            45,
            [("A", 10, "Online"), ("b", 20, "Degraded")].map(external).into(),
        );
        let mut profiles =
            BTreeMap::from(GROUPS.map(|group| (format!("shop-{group}"), child.clone())));
        profiles.insert("shop".into(), profile("Subnet", 30, GROUPS.map(nested).into()));
        Self { profiles, faults: VecDeque::new(), token_life: 3600, intercepts: Vec::new() }
    }

    fn handle(&mut self, seen: &Seen) -> Response {
        if let Some(response) = self.intercepts.iter().rev().find_map(|intercept| intercept(seen)) {
            return response;
        }
        if seen.path().ends_with("/token") {
            return match seen.form().get("client_secret") {
                Some(secret) if secret != PLANTED => {
                    reply(401, &json!({"error_description": secret, "error_codes": [7_000_215]}))
                }
                _ => reply(
                    200,
                    &json!({"access_token": format!("{PLANTED}-token"), "expires_in": self.token_life}),
                ),
            };
        }
        if let Some(status) = self.faults.pop_front() {
            let error =
                json!({"error": {"code": "SomeCode", "message": seen.header("authorization")}});
            return with_header(reply(status, &error), "retry-after", "2");
        }
        let name = seen.path().strip_prefix(PROFILES).unwrap().split('/').nth(1).unwrap();
        reply(200, &json!({"properties": self.profiles[name]}))
    }

    fn endpoint(&mut self, profile: &str, index: usize) -> &mut Value {
        &mut self.profiles.get_mut(profile).unwrap()["endpoints"][index]["properties"]
    }
}

struct Azure {
    rig: Rig,
    server: Server,
    model: Arc<Mutex<Model>>,
    zone: Zone,
    urgency: Urgency,
    token_file: NamedTempFile,
}

impl Azure {
    async fn start() -> Self {
        let model = Arc::new(Mutex::new(Model::new()));
        let shared = model.clone();
        let server = Server::answering(move |seen| shared.lock().unwrap().handle(seen)).await;
        let token_file = NamedTempFile::new().unwrap();
        fs::write(&token_file, "first\n").unwrap();
        let rig = Rig::with(|config| {
            config.extra_ca = Some(server.ca.clone().into());
            config.azure.resource_manager = server.url().parse().unwrap();
            config.azure.authority = server.url().parse().unwrap();
            config.azure.identity_namespaces = vec![scope().namespace];
            let token_file = token_file.path().to_owned();
            config.azure.identity = Some(AzureIdentity::Workload {
                tenant: "own".into(),
                client: "operator".into(),
                token_file,
            });
        });
        let manager = AzureTrafficManager {
            profile_id: format!("{PROFILES}/shop").parse().unwrap(),
            secret_ref: None,
        };
        Self {
            rig,
            server,
            model,
            zone: Zone {
                name: "shop".parse().unwrap(),
                azure_traffic_manager: Some(manager),
                ha_proxy: None,
                power_dns: None,
                route53: None,
                webhook: None,
            },
            urgency: Urgency::Routine,
            token_file,
        }
    }

    fn intercept(&self, intercept: impl Fn(&Seen) -> Option<Response> + Send + 'static) {
        self.model.lock().unwrap().intercepts.push(Box::new(intercept));
    }

    fn sign_in_as(&mut self, name: &str, tenant: &str, secret: &str) {
        let data = [("tenantId", tenant), ("clientId", "principal"), ("clientSecret", secret)];
        self.zone.azure_traffic_manager.as_mut().unwrap().secret_ref =
            Some(self.rig.secret(name, &data));
    }

    async fn read_for(&self, scope: &Scope) -> Result<ObservedRouting, Failure> {
        let question = query::Routing {
            zone: self.zone.clone(),
            cells: vec!["a".parse().unwrap(), "b".parse().unwrap()],
            urgency: Urgency::Routine,
        };
        self.rig.adapters.traffic.routing(scope, &question).await
    }

    async fn read(&self) -> Result<ObservedRouting, Failure> {
        self.read_for(&scope()).await
    }

    /// Changes cell `a` in one group after another, with these faults.
    async fn write(
        &self,
        settings: &[(bool, u16)],
        faults: &[u16],
        lease: &Lease,
    ) -> Result<(), Failure> {
        self.model.lock().unwrap().faults.extend(faults);
        let change = |(&(enabled, priority), group): (_, &str)| EndpointChange {
            group: group.parse().unwrap(),
            cell: "a".parse().unwrap(),
            from: Setting { enabled: true, priority: 10 },
            to: Setting { enabled, priority },
        };
        let changes = settings.iter().zip(GROUPS).map(change).collect();
        self.rig
            .adapters
            .traffic
            .route(
                &scope(),
                &Route { zone: self.zone.clone(), changes, urgency: self.urgency },
                lease,
            )
            .await
    }

    /// One that has been read, so that the next call is a write.
    async fn warm() -> Self {
        let azure = Self::start().await;
        azure.read().await.unwrap();
        azure
    }

    fn count(&self, method: &str) -> usize {
        self.server.seen_with(method).len()
    }
}

const DISABLE: (bool, u16) = (false, 10);

#[tokio::test]
async fn a_routing_has_every_endpoint_its_health_and_the_largest_ttl() {
    let azure = Azure::start().await;
    azure.model.lock().unwrap().endpoint("shop-rest", 0)["endpointStatus"] = json!("Disabled");
    let routing = azure.read().await.unwrap();
    assert_eq!((routing.ttl, routing.groups.len()), (Duration::seconds(45), 9));
    let of = |group: &str| -> Vec<_> {
        routing.groups[&group.parse().unwrap()]
            .values()
            .map(|endpoint| (endpoint.setting.enabled, endpoint.setting.priority, endpoint.health))
            .collect()
    };
    assert_eq!(of("b-q2"), [(true, 10, Health::Up), (true, 20, Health::Down)]);
    assert_eq!(of("rest")[0], (false, 10, Health::Unknown));
    let seen = &azure.server.seen_with("GET")[0];
    assert_eq!(
        (seen.query(), seen.header("authorization")),
        ("api-version=2022-04-01", &*format!("Bearer {PLANTED}-token"))
    );
}

#[tokio::test]
async fn what_the_specification_leaves_optional_may_be_absent_or_null() {
    let azure = Azure::start().await;
    let whole = azure.read().await.unwrap();
    {
        let mut model = azure.model.lock().unwrap();
        for (name, profile) in &mut model.profiles {
            profile["profileStatus"] = Value::Null;
            for endpoint in profile["endpoints"].as_array_mut().unwrap() {
                let fields = endpoint.as_object_mut().unwrap();
                let [kind, own] = ["type", "name"].map(|field| fields.remove(field).unwrap());
                let kind = kind.as_str().unwrap().rsplit('/').next().unwrap();
                endpoint["id"] =
                    format!("{PROFILES}/{name}/{kind}/{}", own.as_str().unwrap()).into();
                for field in ["endpointStatus", "minChildEndpoints", "alwaysServe"] {
                    endpoint["properties"][field] = Value::Null;
                }
            }
        }
        model.profiles.get_mut("shop-a-q1").unwrap()["dnsConfig"] = Value::Null;
        model.profiles.get_mut("shop-a-q2").unwrap()["dnsConfig"] = json!({});
    }
    assert_eq!(azure.read().await.unwrap(), whole);

    // What a drain cannot do without is asked for by name.
    *azure.model.lock().unwrap().endpoint("shop-rest", 0) = Value::Null;
    for profile in azure.model.lock().unwrap().profiles.values_mut() {
        profile["dnsConfig"] = Value::Null;
    }
    assert_fails(azure.read().await, Refused, &["priority of its own to shop-rest/A", "TTL"]);
}

#[tokio::test]
async fn all_faults_of_a_layout_are_reported_together() {
    let azure = Azure::start().await;
    {
        let mut model = azure.model.lock().unwrap();
        model.endpoint("shop", 0)["targetResourceId"] = json!("https://127.0.0.1:1/elsewhere");
        model.endpoint("shop", 1)["endpointStatus"] = json!("Disabled");
        model.endpoint("shop", 2)["subnets"] = Value::Null;
        model.endpoint("shop", 3)["targetResourceId"] = json!(format!("{PROFILES}/shop-a-q3"));
        model.endpoint("shop-b-q1", 0)["alwaysServe"] = json!("Enabled");
        model.endpoint("shop-b-q1", 1)["priority"] = json!(10);
        model.profiles.get_mut("shop-b-q2").unwrap()["trafficRoutingMethod"] = json!("Weighted");
        model.profiles.get_mut("shop-b-q3").unwrap()["endpoints"][1]["name"] = json!("c");
        model.profiles.get_mut("shop-b-q4").unwrap()["profileStatus"] = json!("Disabled");
        model.profiles.get_mut("shop").unwrap()["endpoints"][8]["name"] = json!("others");
    }
    let remedies = [
        "nest a Traffic Manager profile under a-q1",
        "enable the parent's endpoint a-q2",
        "give subnets to a-q3",
        "child profile of its own to a-q4",
        "Azure probes shop-b-q1/A",
        "priority of its own to shop-b-q1/b",
        "Priority routing in shop-b-q2",
        "add the endpoint shop-b-q3/b",
        "no cell's endpoint, shop-b-q3/c",
        "enable shop-b-q4",
        "the nested endpoint rest",
        "no quarter of a cell, others",
    ];
    assert_fails(azure.read().await, Refused, &remedies);
}

#[tokio::test]
async fn only_the_fields_that_differ_are_patched_in_the_given_order() {
    let azure = Azure::start().await;
    azure
        .write(&[DISABLE, (true, 10), (true, 15), (false, 900)], &[], &Lease::held())
        .await
        .unwrap();
    let sent: Vec<_> = azure
        .server
        .seen_with("PATCH")
        .iter()
        .map(|request| (request.path().to_owned(), request.json()))
        .collect();
    let patch = |group, properties| {
        let kind = "Microsoft.Network/trafficManagerProfiles/externalEndpoints";
        let body = json!({"name": "A", "type": kind, "properties": properties});
        (format!("{PROFILES}/shop-{group}/externalEndpoints/A"), body)
    };
    let expected = [
        patch("a-q1", json!({"endpointStatus": "Disabled"})),
        patch("a-q3", json!({"priority": 15})),
        patch("a-q4", json!({"endpointStatus": "Disabled", "priority": 900})),
    ];
    assert_eq!(sent, expected);
}

#[tokio::test]
async fn the_fence_is_checked_before_every_patch_retries_included() {
    for faults in [&[][..], &[409], &[401]] {
        let azure = Azure::warm().await;
        assert_fails(
            azure.write(&[DISABLE, DISABLE], faults, &Lease::lasting(1)).await,
            Unavailable,
            &["leader"],
        );
        assert_eq!(azure.count("PATCH"), 1);
    }
}

#[tokio::test]
async fn after_a_429_no_call_of_its_kind_is_sent_until_retry_after_has_passed() {
    let azure = Azure::warm().await;
    let started = Instant::now();
    assert_fails(
        azure.write(&[DISABLE], &[429], &Lease::held()).await,
        Throttled(Duration::seconds(2)),
        &["s1"],
    );
    azure.read().await.unwrap();
    let before = azure.server.seen().len();
    let over = async || match azure.write(&[DISABLE], &[], &Lease::held()).await {
        Ok(()) => true,
        Err(failure) => {
            assert!(matches!(failure.kind, Throttled(_)) && azure.server.seen().len() == before);
            false
        }
    };
    eventually("the wait is over", over).await;
    assert!(started.elapsed().as_secs() >= 2);
}

#[tokio::test]
async fn a_409_is_retried_a_few_times() {
    let azure = Azure::warm().await;
    azure.write(&[DISABLE], &[409, 409], &Lease::held()).await.unwrap();
    assert_fails(
        azure.write(&[DISABLE], &[409; 4], &Lease::held()).await,
        Unavailable,
        &["endpoint A", "shop-a-q1"],
    );
    assert_eq!(azure.count("PATCH"), 7);
}

#[tokio::test]
async fn a_401_costs_the_token_once() {
    let azure = Azure::warm().await;
    azure.write(&[DISABLE], &[401], &Lease::held()).await.unwrap();
    assert_eq!(azure.count("POST"), 2);
    assert_fails(azure.write(&[DISABLE], &[401, 401], &Lease::held()).await, Refused, &["401"]);
}

#[tokio::test]
async fn a_server_error_leaves_a_write_unanswered_and_stops_the_rest() {
    let azure = Azure::warm().await;
    assert_fails(
        azure.write(&[DISABLE, DISABLE], &[503], &Lease::held()).await,
        Unanswered,
        &["503"],
    );
    assert_eq!(azure.count("PATCH"), 1);
    assert_fails(
        azure.write(&[DISABLE], &[403], &Lease::held()).await,
        Refused,
        &["SomeCode", "Traffic Manager Contributor"],
    );
    azure.model.lock().unwrap().faults.push_back(503);
    assert_fails(azure.read().await, Unavailable, &["profile shop", "503"]);
}

#[tokio::test]
async fn writes_that_were_never_sent_do_not_count_against_the_budget() {
    let (azure, nine, lease) = (Azure::warm().await, [DISABLE; 9], Lease::held());
    for _ in 0..20 {
        assert_fails(azure.write(&nine, &[403], &lease).await, Refused, &["403"]);
    }
    azure.write(&nine, &[], &lease).await.unwrap();
}

#[tokio::test]
async fn a_rollback_writes_when_forward_moves_have_used_up_their_share() {
    let mut azure = Azure::warm().await;
    let (nine, lease) = ([DISABLE; 9], Lease::held());
    let failure = loop {
        let before = azure.count("PATCH");
        assert!(before < 200, "nothing is held back");
        if let Err(failure) = azure.write(&nine, &[], &lease).await {
            assert_eq!(azure.count("PATCH"), before, "a move is admitted whole or not at all");
            break failure;
        }
    };
    assert!(matches!(failure.kind, Throttled(_)) && failure.message.contains("s1"), "{failure}");
    azure.urgency = Urgency::Rollback;
    for _ in 0..5 {
        azure.write(&nine, &[], &lease).await.unwrap();
    }
}

#[tokio::test]
async fn zones_are_read_a_few_at_a_time_and_those_that_hang_make_way() {
    let azure = Azure::start().await;
    azure.intercept(|seen| {
        let silence = futures::stream::pending::<Result<String, std::convert::Infallible>>();
        let hangs = seen.path().starts_with("/subscriptions/hangs");
        hangs.then(|| Response::new(axum::body::Body::from_stream(silence)))
    });
    let hanging = (0..4 * 24).map(async |n| {
        let mut zone = azure.zone.clone();
        let id = format!("{PROFILES}/shop").replace("/s1/", &format!("/hangs{n}/"));
        zone.azure_traffic_manager.as_mut().unwrap().profile_id = id.parse().unwrap();
        let question = query::Routing { zone, cells: Vec::new(), urgency: Urgency::Routine };
        azure.rig.adapters.traffic.routing(&scope(), &question).await
    });
    let began = Instant::now();
    let others = async {
        eventually("all were asked", async || azure.server.seen_with("GET").len() == 4 * 24).await;
        assert!(began.elapsed().as_secs() >= 3, "they did not take turns");
        azure.read().await.unwrap();
    };
    tokio::select! {
        _ = futures::future::join_all(hanging) => panic!("they held up the other zone"),
        () = others => {}
    }
}
