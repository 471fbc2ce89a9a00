//! Which rules apply to which object.

mod autoscaling;
mod budget;
mod placement;
mod pod;
mod replicated;
mod run_to_end;

use std::collections::HashSet;

use crate::{Config, Finding, Kind, Object, Rule, index::Index, object::Body};

/// Judges the objects of one cell together. Findings come in the order of their objects.
pub fn check(config: &Config, objects: &[Object]) -> Vec<Finding> {
    let index = Index::new(objects);
    let mut report = Report::default();
    // Budgets go last, so that one that is already blamed for a workload is not reported again.
    let (budgets, others): (Vec<_>, Vec<_>) = objects
        .iter()
        .enumerate()
        .partition(|(_, object)| object.kind() == Kind::PodDisruptionBudget);
    for (position, object) in others.into_iter().chain(budgets) {
        Review { config, index: &index, position, object, report: &mut report }.run();
    }
    report.findings.sort_by_key(|finding| (finding.object, finding.rule));
    report.findings
}

#[derive(Default)]
struct Report<'a> {
    findings: Vec<Finding>,
    /// By namespace and name.
    blamed_budgets: HashSet<(&'a str, &'a str)>,
}

/// The review of one object.
struct Review<'a, 'r> {
    config: &'a Config,
    index: &'r Index<'a>,
    position: usize,
    object: &'a Object,
    report: &'r mut Report<'a>,
}

impl Review<'_, '_> {
    fn run(&mut self) {
        let body = self.object.body();
        match body {
            Body::Replicated(workload) => replicated::check(self, workload),
            Body::Job(job) => run_to_end::job(self, job),
            Body::CronJob(cron_job) => run_to_end::cron_job(self, cron_job),
            Body::OtherPods(_) => {}
            Body::Budget(budget) => budget::allows_evictions(self, budget),
            Body::Horizontal(autoscaler) => autoscaling::horizontal(self, autoscaler),
            Body::Vertical(autoscaler) => autoscaling::vertical(self, autoscaler),
            Body::Route(route) => placement::no_split(self, route),
        }
        if let Some(template) = body.pod() {
            pod::requests(self, template);
            pod::images(self, template);
        }
    }

    fn fault(&mut self, rule: Rule, message: impl Into<String>, fix: impl Into<String>) {
        self.report.findings.push(Finding {
            rule,
            object: self.position,
            kind: self.object.kind(),
            namespace: self.object.namespace().to_owned(),
            name: self.object.name().to_owned(),
            message: message.into(),
            fix: fix.into(),
        });
    }
}
