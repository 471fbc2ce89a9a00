//! An application that Helm installs from a chart in the repository and from `valuesFrom`.
//!
//! As in Flux, changed values start no run, and a failed upgrade is not tried again by itself.

use std::sync::Arc;

use cellwise_api::{Duration, FluxKind, Truth};
use cellwise_engine::world::{ConfigRef, FluxObject, FluxRef, HelmChart, HelmRelease};

use super::{
    Time,
    cell::{Cell, condition, id},
    git::Rev,
};

const INTERVAL: Time = 211;

pub struct Helm {
    /// The revision that the values' ConfigMap holds.
    pub values: Rev,
    /// How long its controller takes to notice a request.
    pub lag: Time,
    pub is_reset: bool,
    noticed: Option<Time>,
    /// The request that the running upgrade answers, and when that ends.
    upgrade: Option<(Option<String>, Time)>,
}

impl Helm {
    /// Whether no later run can change the application.
    pub fn is_at_rest(&self, cell: &Cell) -> bool {
        self.upgrade.is_none() && self.values == cell.live && cell.live == cell.branch
    }
}

impl Cell {
    pub fn use_helm(&mut self, lag: Time) {
        self.helm =
            Some(Helm { values: self.live, lag, is_reset: false, noticed: None, upgrade: None });
        let named = |kind, name| FluxRef { kind, id: id(name) };
        let (values, version) =
            (vec![ConfigRef::ConfigMap(id("values"))], Some("1.0.0".to_owned()));
        let apps = self.apps();
        (apps.checks_health, apps.healthy) = (false, None);
        apps.settings.clone_from(&values);
        apps.flux_objects = vec![named(FluxKind::HelmRelease, "shop")];
        let flux = Arc::make_mut(&mut self.flux);
        let source = flux.source.as_ref().unwrap();
        let object = |name| FluxObject { id: id(name), ..source.object.clone() };
        let git = Some(FluxRef { kind: FluxKind::GitRepository, id: source.object.id.clone() });
        flux.helm_charts = vec![HelmChart {
            object: object("flux-system-shop"),
            source: git.clone(),
            chart: "./charts/shop".into(),
            source_revision: source.revision.clone(),
            revision: version.clone(),
            ..HelmChart::default()
        }];
        flux.helm_releases = vec![HelmRelease {
            object: object("shop"),
            chart: Some(named(FluxKind::HelmChart, "flux-system-shop")),
            generates_chart: true,
            chart_source: git,
            values_from: values,
            timeout: Duration::seconds(10),
            attempted_revision: version,
            ..HelmRelease::default()
        }];
    }

    pub fn helm_release(&mut self) -> &mut HelmRelease {
        &mut Arc::make_mut(&mut self.flux).helm_releases[0]
    }

    /// Says whether an object changed.
    pub(super) fn run_helm(&mut self, now: Time) -> bool {
        let Some(mut helm) = self.helm.take() else { return false };
        let changed = [self.upgrade(&mut helm, now), self.package()].contains(&true);
        self.helm = Some(helm);
        changed
    }

    fn package(&mut self) -> bool {
        let (chart, offered) =
            (&self.flux.helm_charts[0], &self.flux.source.as_ref().unwrap().revision);
        if chart.source_revision == *offered && chart.object.requested_at == chart.object.handled_at
        {
            return false;
        }
        let offered = offered.clone();
        let chart = &mut Arc::make_mut(&mut self.flux).helm_charts[0];
        chart.source_revision = offered;
        chart.object.handled_at.clone_from(&chart.object.requested_at);
        true
    }

    fn upgrade(&mut self, helm: &mut Helm, now: Time) -> bool {
        if let Some((request, _)) = helm.upgrade.take_if(|(_, ends)| *ends <= now) {
            let failed = self.live == Rev::Unready;
            let object = &mut self.helm_release().object;
            (object.handled_at, object.reconciling) = (request, None);
            object.stalled = failed.then(|| condition(Truth::True, "RetriesExceeded"));
            object.ready = Some(if failed {
                condition(Truth::False, "UpgradeFailed")
            } else {
                condition(Truth::True, "UpgradeSucceeded")
            });
            return true;
        }
        let object = &self.flux.helm_releases[0].object;
        if object.suspended || helm.upgrade.is_some() {
            return false;
        }
        let request = object.requested_at.clone();
        let noticed =
            request != object.handled_at && *helm.noticed.get_or_insert(now + helm.lag) <= now;
        if !noticed && (now % INTERVAL != 0 || object.stalled.is_some()) {
            return false;
        }
        helm.noticed = None;
        let tries_again = std::mem::take(&mut helm.is_reset) && object.stalled.is_some();
        if helm.values == self.live && !tries_again {
            self.helm_release().object.handled_at = request;
            return true;
        }
        self.replace(helm.values);
        let takes = if self.live == Rev::Unready { self.health_timeout } else { 2 };
        helm.upgrade = Some((request, now + takes));
        let object = &mut self.helm_release().object;
        (object.ready, object.stalled) = (Some(condition(Truth::Unknown, "Progressing")), None);
        object.reconciling = Some(condition(Truth::True, "Progressing"));
        true
    }
}
