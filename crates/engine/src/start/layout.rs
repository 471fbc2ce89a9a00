//! The routing that a Release finds, and whether it can be drained and restored.

use cellwise_api::{CellName, CheckName, Duration, Environment, Release, RoutingRecord};

use crate::{
    fleet::Fleet,
    pass::{Pass, all},
    preflight::{Findings, check_layout},
    routing::{self, FailoverList},
    wait::Need,
    world::{ObservedRouting, Urgency, query},
};

pub(super) struct FoundRouting<'a> {
    /// The routing to restore, for the zones that could be read.
    pub to_restore: RoutingRecord,
    pub ttl: Duration,
    observed: Vec<&'a ObservedRouting>,
    faults: Vec<String>,
}

pub(super) fn read<'a>(
    pass: &Pass<'a>,
    release: &Release,
    environment: &Environment,
) -> Result<FoundRouting<'a>, Need> {
    let spec = &environment.spec;
    let mut cells: Vec<CellName> =
        spec.cells.iter().map(|cell| cell.cluster.name.clone()).collect();
    cells.sort();
    let ask = |zone: &cellwise_api::Zone| {
        pass.ask(query::Routing {
            zone: zone.clone(),
            cells: cells.clone(),
            urgency: Urgency::of(&release.spec),
        })
    };
    let replies = all(spec.traffic.zones.iter().map(ask))?;

    let recorded = environment.status.as_ref().and_then(|status| status.routing.as_ref());
    let mut away = recorded.map(|recorded| recorded.away.clone()).unwrap_or_default();
    away.retain(|drained| cells.contains(&drained.cell));
    let to_restore = RoutingRecord { away, ..RoutingRecord::default() };
    let mut zones =
        FoundRouting { to_restore, ttl: Duration::ZERO, observed: Vec::new(), faults: Vec::new() };
    for (zone, reply) in spec.traffic.zones.iter().zip(replies) {
        match reply {
            Ok(observed) => {
                zones
                    .to_restore
                    .original
                    .push(routing::adopt(&zone.name, &cells, observed, recorded));
                zones.ttl = zones.ttl.max(observed.ttl);
                zones.observed.push(observed);
            }
            Err(failure) => zones.faults.push(format!("zone {}: {failure}", zone.name)),
        }
    }
    if let Some(drained) = zones.to_restore.away.first() {
        let names =
            recorded.iter().flat_map(|recorded| &recorded.original).map(|original| &original.zone);
        for name in names.filter(|name| !spec.traffic.zones.iter().any(|zone| zone.name == **name))
        {
            zones.faults.push(format!(
                "zone {name} left the Environment while cell {} is drained in it; put it back until a Release has returned the cell",
                drained.cell
            ));
        }
    }
    Ok(zones)
}

impl FoundRouting<'_> {
    pub fn lists(&self) -> Vec<FailoverList<'_>> {
        let zones = self.to_restore.original.iter().zip(&self.observed);
        zones
            .filter_map(|(original, observed)| routing::lists(original, observed))
            .flatten()
            .collect()
    }

    pub fn check(&self, fleet: &Fleet<'_>, found: &mut Findings) {
        for fault in &self.faults {
            found.add(CheckName::TrafficLayout, None, Err(fault.clone()));
        }
        for original in &self.to_restore.original {
            found.add(CheckName::TrafficLayout, None, check_layout(&original.zone, fleet));
        }
    }
}
