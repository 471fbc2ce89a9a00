//! Checks that a tree of profiles has the one layout in which every move is a single write.

use std::collections::{BTreeMap, BTreeSet};

use cellwise_api::{CellName, Duration, Group, ProfileId, Quarter};
use cellwise_world::{Failure, Health, ObservedEndpoint, ObservedRouting, Setting};

use super::profile::{self, Address, Endpoint, EndpointKind, Profile, is, is_enabled};

/// How many names follow one remedy.
const NAMES_SHOWN: usize = 5;

pub(super) type Addresses = BTreeMap<(Group, CellName), Address>;

/// The cells that a parent has quarters for.
pub(super) fn cells_of(parent: &Profile) -> Vec<CellName> {
    let cell = |endpoint| match group_of(endpoint)? {
        Group::Quarter(cell, _) => Some(cell),
        Group::Rest => None,
    };
    parent
        .endpoints
        .iter()
        .flatten()
        .filter_map(cell)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

pub(super) fn group_of(endpoint: &Endpoint) -> Option<Group> {
    endpoint.name().to_ascii_lowercase().parse().ok()
}

/// What has been seen of a zone so far.
pub(super) struct Survey {
    cells: Vec<CellName>,
    routing: ObservedRouting,
    /// Whether any profile has told its TTL, without which no drain knows how long to wait.
    has_ttl: bool,
    addresses: Addresses,
    /// Each remedy with the places that need it, so that one mistake made everywhere reads as one.
    faults: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Survey {
    pub(super) fn new(cells: Vec<CellName>) -> Self {
        let routing = ObservedRouting::default();
        Self {
            cells,
            routing,
            has_ttl: false,
            addresses: Addresses::new(),
            faults: BTreeMap::new(),
        }
    }

    /// Takes in the parent, and tells which children to read.
    pub(super) fn parent(&mut self, parent: &Profile) -> Vec<(Group, ProfileId)> {
        self.profile(parent, "the parent");
        self.require(
            is(parent.traffic_routing_method.as_ref(), "Subnet"),
            "use Subnet routing in",
            "the parent",
        );
        let quarters = self
            .cells
            .iter()
            .flat_map(|cell| Quarter::ALL.map(|quarter| Group::Quarter(cell.clone(), quarter)));
        let mut missing: BTreeSet<_> = quarters.chain([Group::Rest]).collect();
        let mut targets = BTreeSet::new();
        let mut children = Vec::new();
        for endpoint in parent.endpoints.iter().flatten() {
            let Some(group) = group_of(endpoint).filter(|group| missing.remove(group)) else {
                self.fault("remove from the parent, as no quarter of a cell,", endpoint.name());
                continue;
            };
            if let Some(child) = self.nested(&group, endpoint) {
                let distinct = targets.insert(child.as_str().to_ascii_lowercase());
                self.require(distinct, "give a child profile of its own to", endpoint.name());
                children.push((group, child));
            }
        }
        for group in missing {
            self.fault("add to the parent the nested endpoint", &group.to_string());
        }
        children.sort();
        children
    }

    fn nested(&mut self, group: &Group, endpoint: &Endpoint) -> Option<ProfileId> {
        let name = endpoint.name();
        let properties = &endpoint.properties;
        self.require(
            is_enabled(properties.endpoint_status.as_ref()),
            "enable the parent's endpoint",
            name,
        );
        self.require(
            properties.min_child_endpoints.unwrap_or(1) <= 1,
            "set minChildEndpoints to 1 on",
            name,
        );
        let has_subnets = properties.subnets.as_ref().is_some_and(|subnets| !subnets.is_empty());
        match group {
            Group::Rest => self.require(!has_subnets, "remove the subnets of the fallback", name),
            Group::Quarter(..) => self.require(has_subnets, "give subnets to", name),
        }
        let nested = endpoint.kind() == Some(EndpointKind::Nested);
        let child = properties
            .target_resource_id
            .as_deref()
            .filter(|_| nested)
            .and_then(|id| id.parse().ok());
        self.require(child.is_some(), "nest a Traffic Manager profile under", name);
        child
    }

    /// Takes in a child.
    pub(super) fn child(&mut self, group: &Group, id: &ProfileId, child: &Profile) {
        let name = profile::name(id);
        self.profile(child, name);
        self.require(
            is(child.traffic_routing_method.as_ref(), "Priority"),
            "use Priority routing in",
            name,
        );
        let mut missing: BTreeSet<_> = self.cells.iter().cloned().collect();
        let mut priorities = BTreeSet::new();
        for endpoint in child.endpoints.iter().flatten() {
            let place = format!("{name}/{}", endpoint.name());
            let cell = endpoint
                .name()
                .to_ascii_lowercase()
                .parse()
                .ok()
                .filter(|cell| missing.remove(cell));
            let Some((cell, kind)) = cell.zip(endpoint.kind()) else {
                self.fault("remove, as no cell's endpoint,", &place);
                continue;
            };
            let observed = self.observe(endpoint, &place);
            let priority = observed.setting.priority;
            let usable =
                (1..=Setting::LAST_PRIORITY).contains(&priority) && priorities.insert(priority);
            self.require(usable, "give a priority of its own to", &place);
            let address = Address { profile: id.clone(), kind, name: endpoint.name().to_owned() };
            self.addresses.insert((group.clone(), cell.clone()), address);
            self.routing.groups.entry(group.clone()).or_default().insert(cell, observed);
        }
        for cell in missing {
            self.fault("add the endpoint", &format!("{name}/{cell}"));
        }
    }

    fn observe(&mut self, endpoint: &Endpoint, place: &str) -> ObservedEndpoint {
        let properties = &endpoint.properties;
        let monitor = |word| is(properties.endpoint_monitor_status.as_ref(), word);
        let probed = !is(properties.always_serve.as_ref(), "Enabled") && !monitor("Unmonitored");
        self.require(probed, "turn alwaysServe off, so that Azure probes", place);
        let enabled = is_enabled(properties.endpoint_status.as_ref());
        // The monitor's status may lag behind a write, and says nothing of a disabled endpoint.
        let health = if enabled && monitor("Online") {
            Health::Up
        } else if enabled && (monitor("Degraded") || monitor("Stopped")) {
            Health::Down
        } else {
            Health::Unknown
        };
        ObservedEndpoint {
            setting: Setting { enabled, priority: properties.priority.unwrap_or(0) },
            health,
        }
    }

    fn profile(&mut self, profile: &Profile, name: &str) {
        self.require(is_enabled(profile.status.as_ref()), "enable", name);
        if let Some(ttl) = profile.dns_config.as_ref().and_then(|dns| dns.ttl) {
            self.has_ttl = true;
            self.routing.ttl = self.routing.ttl.max(Duration::seconds(ttl));
        }
    }

    fn require(&mut self, holds: bool, remedy: &'static str, place: &str) {
        if !holds {
            self.fault(remedy, place);
        }
    }

    fn fault(&mut self, remedy: &'static str, place: &str) {
        self.faults
            .entry(remedy)
            .or_default()
            .insert(cellwise_api::Message::within(128, place).to_string());
    }

    /// The zone's routing, or every fault of its layout.
    pub(super) fn finish(
        mut self,
        parent: &ProfileId,
    ) -> Result<(ObservedRouting, Addresses), Failure> {
        self.require(self.has_ttl, "set the TTL of", "the parent");
        if self.faults.is_empty() {
            return Ok((self.routing, self.addresses));
        }
        let describe = |(remedy, places): (&&str, &BTreeSet<String>)| {
            let shown =
                places.iter().take(NAMES_SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ");
            match places.len().saturating_sub(NAMES_SHOWN) {
                0 => format!("{remedy} {shown}"),
                more => format!("{remedy} {shown} and {more} more"),
            }
        };
        let faults = self.faults.iter().map(describe).collect::<Vec<_>>().join("; ");
        Err(Failure::refused(format!("{} has the wrong layout: {faults}", profile::title(parent))))
    }
}
