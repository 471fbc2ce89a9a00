//! Runs the rules on each cluster, and joins the findings that clusters share.

use std::collections::{BTreeMap, HashMap};

use cellwise_guardrails::{Config, Finding, Rule, check};

use super::{
    cluster::{Cluster, Placed, Route},
    manifest::Place,
};

pub struct Found {
    pub finding: Finding,
    pub place: Place,
    /// The folder that was built. It is empty for a file that was judged as it is.
    pub cluster: String,
}

pub fn judge(config: &Config, cluster: &Cluster) -> Vec<Found> {
    let mut by_destination = BTreeMap::<_, Vec<&Placed>>::new();
    for placed in &cluster.objects {
        by_destination.entry(&placed.route.remote).or_default().push(placed);
    }
    let mut found = Vec::new();
    for together in by_destination.values() {
        let objects: Vec<_> = together.iter().map(|placed| placed.object.clone()).collect();
        for finding in check(config, &objects) {
            let is_about_budgets = finding.rule == Rule::Budget || finding.lacks_a_budget();
            if is_about_budgets && cluster.unread_budgets.contains(&finding.namespace) {
                continue;
            }
            let Placed { place, route: Route { start, remote }, .. } = together[finding.object];
            let via = remote.as_ref().map(|remote| format!(" (kubeConfig {remote})"));
            let cluster = format!("{start}{}", via.unwrap_or_default()).trim_start().into();
            found.push(Found { finding, place: place.clone(), cluster });
        }
    }
    found
}

/// A finding, with each cluster that has it.
pub struct Joined<'a> {
    pub finding: &'a Finding,
    pub place: &'a Place,
    pub clusters: Vec<&'a str>,
}

pub fn join(all: &[Found]) -> Vec<Joined<'_>> {
    let mut joined: Vec<Joined> = Vec::new();
    let mut positions = HashMap::new();
    for Found { finding, place, cluster } in all {
        let is_built = !cluster.is_empty();
        let mut position = joined.len();
        if is_built {
            position = *positions.entry((place, finding.to_string())).or_insert(position);
        }
        if position == joined.len() {
            joined.push(Joined { finding, place, clusters: Vec::new() });
        }
        let clusters = &mut joined[position].clusters;
        if is_built && clusters.last() != Some(&cluster.as_str()) {
            clusters.push(cluster);
        }
    }
    joined
}
