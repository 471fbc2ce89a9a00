//! Traffic Manager's state, and the answers that follow from it.
//!
//! A parent profile routes by subnet to one child for each quarter, and to `rest`. Each child lists
//! every cell by priority.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::place::Place;

pub const PARENT: &str = "shop";
pub const TTL: u32 = 1;
pub const TOLERATED_FAILURES: u32 = 1;

/// How long a change takes to reach the name server.
const LAG: Duration = Duration::from_millis(300);

/// Names an endpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EndpointId {
    /// The parent `shop`, or a child such as `shop-az1-q1` or `shop-rest`.
    pub profile: String,
    /// In a child, a cell such as `az1`. In the parent, a group such as `az1-q1` or `rest`.
    pub endpoint: String,
}

impl EndpointId {
    /// The endpoint `endpoint` of the profile `profile`.
    pub fn new(profile: &str, endpoint: &str) -> Self {
        Self { profile: profile.to_owned(), endpoint: endpoint.to_owned() }
    }
}

/// Whether an endpoint may be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndpointStatus {
    /// It may.
    Enabled,
    /// It may not.
    Disabled,
}

/// The writable part of an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndpointSetting {
    /// Its `endpointStatus`.
    pub status: EndpointStatus,
    /// Its `priority`, from 1 to 1000. The lowest wins.
    pub priority: u16,
}

/// An `endpointMonitorStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Monitor {
    CheckingEndpoint,
    Online,
    Degraded,
    Disabled,
    Stopped,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    NotFound,
    PriorityOutOfRange,
    DuplicatePriority,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotFound => "there is no such endpoint",
            Self::PriorityOutOfRange => "a priority must be from 1 to 1000",
            Self::DuplicatePriority => "another endpoint of the profile has this priority",
        })
    }
}

pub enum Target {
    Cell(Ipv4Addr),
    /// A child profile, which is the fallback if it owns no subnets.
    Child {
        profile: String,
        subnets: Vec<Ipv4Net>,
    },
}

pub struct Endpoint {
    pub name: String,
    pub target: Target,
    pub setting: EndpointSetting,
    /// Earlier settings that the name server may still use, each with the time it was replaced.
    replaced: Vec<(Instant, EndpointSetting)>,
    health: Monitor,
    failures: u32,
    enabled_at: Option<Instant>,
}

impl Endpoint {
    pub fn new(name: String, target: Target, priority: u16) -> Self {
        Self {
            name,
            target,
            setting: EndpointSetting { status: EndpointStatus::Enabled, priority },
            replaced: Vec::new(),
            health: Monitor::CheckingEndpoint,
            failures: 0,
            enabled_at: None,
        }
    }

    /// The priority that the name server knows at `now`, unless it has the endpoint as disabled.
    fn served_priority(&self, now: Instant) -> Option<u16> {
        let lagging = self.replaced.iter().find(|(at, _)| now < *at + LAG);
        let setting = lagging.map_or(self.setting, |(_, setting)| *setting);
        (setting.status == EndpointStatus::Enabled).then_some(setting.priority)
    }
}

pub struct TrafficManager {
    /// The ID of its resource group.
    pub group: String,
    pub profiles: BTreeMap<String, Vec<Endpoint>>,
    pub probe_port: u16,
}

impl TrafficManager {
    pub fn new(cells: &[Place], probe_port: u16) -> Self {
        let mut groups = Vec::new();
        for (home, cell) in cells.iter().enumerate() {
            groups.extend(cell.quarters().map(|(id, block)| (id.to_string(), home, Some(block))));
        }
        groups.push(("rest".to_owned(), 0, None));
        let (mut profiles, mut parent) = (BTreeMap::new(), Vec::new());
        for ((name, home, block), position) in groups.into_iter().zip(1..) {
            let order = cells.iter().cycle().skip(home).take(cells.len()).zip(1..);
            let mut child: Vec<_> = order
                .map(|(cell, n)| {
                    Endpoint::new(cell.name.clone(), Target::Cell(cell.address), 10 * n)
                })
                .collect();
            // Not in the order of priority, which a reader must not rely on.
            child.sort_by(|a, b| a.name.cmp(&b.name));
            let profile = format!("{PARENT}-{name}");
            profiles.insert(profile.clone(), child);
            let subnets =
                block.and_then(|first| Ipv4Net::new(first, 16).ok()).into_iter().collect();
            parent.push(Endpoint::new(name, Target::Child { profile, subnets }, position));
        }
        profiles.insert(PARENT.to_owned(), parent);
        Self { group: super::resources::GROUP.to_owned(), profiles, probe_port }
    }

    pub fn endpoints(&self, profile: &str) -> &[Endpoint] {
        self.profiles.get(profile).map_or(&[], Vec::as_slice)
    }

    pub fn settings(&self) -> BTreeMap<EndpointId, EndpointSetting> {
        let all = self.profiles.iter().flat_map(|(profile, endpoints)| {
            endpoints.iter().map(|each| (EndpointId::new(profile, &each.name), each.setting))
        });
        all.collect()
    }

    pub fn set(
        &mut self,
        id: &EndpointId,
        new: EndpointSetting,
        now: Instant,
    ) -> Result<(), Refusal> {
        let endpoints = self.profiles.get_mut(&id.profile).ok_or(Refusal::NotFound)?;
        let taken = endpoints
            .iter()
            .any(|other| other.name != id.endpoint && other.setting.priority == new.priority);
        let endpoint = endpoints.iter_mut().find(|endpoint| endpoint.name == id.endpoint);
        let endpoint = endpoint.ok_or(Refusal::NotFound)?;
        if !(1..=1000).contains(&new.priority) {
            return Err(Refusal::PriorityOutOfRange);
        }
        if taken {
            return Err(Refusal::DuplicatePriority);
        }
        if (endpoint.setting.status, new.status)
            == (EndpointStatus::Disabled, EndpointStatus::Enabled)
        {
            endpoint.health = Monitor::CheckingEndpoint;
            endpoint.failures = 0;
            endpoint.enabled_at = Some(now);
        }
        endpoint.replaced.retain(|(at, _)| now < *at + LAG);
        endpoint.replaced.push((now, endpoint.setting));
        endpoint.setting = new;
        Ok(())
    }

    /// Counts a probe of `address` for the endpoints that were enabled when it was `sent`.
    pub fn record_probe(&mut self, address: Ipv4Addr, sent: Instant, passed: bool) {
        let probed = self.profiles.values_mut().flatten().filter(|endpoint| {
            matches!(endpoint.target, Target::Cell(target) if target == address)
                && endpoint.setting.status == EndpointStatus::Enabled
                && endpoint.enabled_at.is_none_or(|at| at <= sent)
        });
        for endpoint in probed {
            endpoint.failures = if passed { 0 } else { endpoint.failures.saturating_add(1) };
            if passed {
                endpoint.health = Monitor::Online;
            } else if endpoint.failures > TOLERATED_FAILURES {
                endpoint.health = Monitor::Degraded;
            }
        }
    }

    pub fn monitor(&self, endpoint: &Endpoint) -> Monitor {
        match &endpoint.target {
            _ if endpoint.setting.status == EndpointStatus::Disabled => Monitor::Disabled,
            Target::Cell(_) => endpoint.health,
            Target::Child { profile, .. } => {
                let seen: Vec<_> =
                    self.endpoints(profile).iter().map(|e| self.monitor(e)).collect();
                [Monitor::Online, Monitor::CheckingEndpoint, Monitor::Degraded]
                    .into_iter()
                    .find(|best| seen.contains(best))
                    .unwrap_or(Monitor::Stopped)
            }
        }
    }

    pub fn all_online(&self) -> bool {
        self.profiles.values().flatten().all(|endpoint| self.monitor(endpoint) == Monitor::Online)
    }

    /// The address that `client` gets. Where Azure's answer is not documented there is none.
    pub fn answer(&self, client: Ipv4Addr, now: Instant) -> Option<Ipv4Addr> {
        let child_for = |owns: &dyn Fn(&[Ipv4Net]) -> bool| {
            self.endpoints(PARENT).iter().find_map(|endpoint| match &endpoint.target {
                Target::Child { profile, subnets } if owns(subnets) => {
                    endpoint.served_priority(now).map(|_| profile)
                }
                _ => None,
            })
        };
        let child = child_for(&|subnets| subnets.iter().any(|it| it.contains(&client)))
            .or_else(|| child_for(&<[_]>::is_empty))?;
        let candidates =
            self.endpoints(child).iter().filter_map(|endpoint| match endpoint.target {
                Target::Cell(address) if endpoint.health != Monitor::Degraded => {
                    Some((endpoint.served_priority(now)?, address))
                }
                _ => None,
            });
        candidates.min().map(|(_, address)| address)
    }
}

#[cfg(test)]
mod tests {
    use super::EndpointStatus::{Disabled, Enabled};
    use super::*;

    /// A client in the first quarter of az2, whose stand-ins are az3 and then az1.
    const CLIENT: Ipv4Addr = Ipv4Addr::new(127, 20, 7, 7);
    const CHILD: &str = "shop-az2-q1";

    struct Case {
        model: TrafficManager,
        now: Instant,
    }

    impl Case {
        fn new() -> Self {
            Self {
                model: TrafficManager::new(&[1, 2, 3].map(Place::serving), 443),
                now: Instant::now(),
            }
        }

        fn set(&mut self, profile: &str, name: &str, status: EndpointStatus, priority: u16) {
            let setting = EndpointSetting { status, priority };
            self.model.set(&EndpointId::new(profile, name), setting, self.now).unwrap();
        }

        fn fail_probe(&mut self, cell: u8) {
            self.model.record_probe(Place::serving(cell).address, self.now, false);
        }

        /// The number of the cell that the client gets once changes have spread.
        fn answer(&mut self) -> Option<u8> {
            self.now += LAG;
            self.model.answer(CLIENT, self.now).map(|address| address.octets()[3])
        }
    }

    #[test]
    fn a_block_gets_its_home_and_a_stranger_gets_the_fallback() {
        let mut case = Case::new();
        assert_eq!(case.answer(), Some(2));
        assert_eq!(
            case.model.answer(Ipv4Addr::LOCALHOST, case.now),
            Some(Place::serving(1).address)
        );
    }

    #[test]
    fn a_disabled_endpoint_is_served_until_the_change_has_spread() {
        let mut case = Case::new();
        case.set(CHILD, "az2", Disabled, 10);
        assert_eq!(case.model.answer(CLIENT, case.now), Some(Place::serving(2).address));
        assert_eq!(case.answer(), Some(3));
    }

    #[test]
    fn failover_takes_one_failure_more_than_is_tolerated() {
        let mut case = Case::new();
        case.fail_probe(2);
        assert_eq!(case.answer(), Some(2));
        case.fail_probe(2);
        assert_eq!(case.answer(), Some(3));
    }

    #[test]
    fn a_newly_enabled_endpoint_is_served_before_it_is_probed() {
        let mut case = Case::new();
        case.fail_probe(2);
        case.fail_probe(2);
        case.set(CHILD, "az2", Disabled, 10);
        case.set(CHILD, "az2", Enabled, 10);
        assert_eq!(case.model.monitor(&case.model.endpoints(CHILD)[1]), Monitor::CheckingEndpoint);
        assert_eq!(case.answer(), Some(2));
    }

    #[test]
    fn a_stopped_or_degraded_child_gives_nothing_although_the_fallback_is_healthy() {
        let mut case = Case::new();
        case.set(CHILD, "az1", Disabled, 30);
        case.set(CHILD, "az3", Disabled, 20);
        case.fail_probe(2);
        case.fail_probe(2);
        assert_eq!(case.answer(), None);
        case.set(CHILD, "az2", Disabled, 10);
        assert_eq!(case.answer(), None);
    }

    #[test]
    fn a_disabled_owner_leaves_its_block_to_the_fallback() {
        let mut case = Case::new();
        case.set(PARENT, "az2-q1", Disabled, 5);
        assert_eq!(case.answer(), Some(1));
        case.set(PARENT, "rest", Disabled, 13);
        assert_eq!(case.answer(), None);
    }

    #[test]
    fn a_priority_is_in_range_and_unique_even_against_a_disabled_endpoint() {
        let mut case = Case::new();
        case.set(CHILD, "az2", Disabled, 10);
        let mut attempt = |priority| {
            let setting = EndpointSetting { status: Enabled, priority };
            case.model.set(&EndpointId::new(CHILD, "az1"), setting, case.now)
        };
        assert_eq!(attempt(10), Err(Refusal::DuplicatePriority));
        assert_eq!(attempt(1001), Err(Refusal::PriorityOutOfRange));
        assert_eq!(attempt(15), Ok(()));
    }
}
