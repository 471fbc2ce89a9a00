//! The end of a drain: waiting for connections and Jobs, once no client can resolve to the cell.

use cellwise_api::{NoteKind, OnDrainTimeout, Reason};
use cellwise_guardrails::labels::WORKLOAD;
use jiff::Timestamp;

use super::Run;
use crate::{
    gate::{Probe, figure, variables},
    pass::Need,
    wait::{Stop, Wait, list, time},
    world::{Effect, Failure, RunningJob, StopJobs, query},
};

impl<'a> Run<'a, '_> {
    /// `gone_at` is when the last DNS answer that names the cell expired.
    pub(super) fn empty(&mut self, cell: usize, gone_at: Timestamp) -> Result<(), Stop> {
        let (connections, jobs) = (self.connections(cell, gone_at), self.jobs(cell, gone_at));
        let (name, connections, jobs) = (self.name(cell), connections?, jobs?);
        let busy = match &jobs {
            Ok(jobs) if jobs.is_empty() => None,
            Ok(jobs) => {
                Some(format!("these Jobs are running: {}", list(jobs.iter().map(|job| &job.id))))
            }
            Err(failure) => Some(format!("its Jobs cannot be listed: {failure}")),
        };
        let left: Vec<_> = connections.as_ref().err().cloned().into_iter().chain(busy).collect();
        let left = left.join(", and ");
        if !left.is_empty() {
            let deadline = self.deadline(cell, self.spec().traffic.drain_timeout);
            if !self.pass.reached(deadline) {
                return Wait::work(
                    Reason::Draining,
                    format!("{name}: {left}; waiting until {}", time(deadline)),
                )
                .until(deadline)
                .stop();
            }
            if self.can_undo(cell) && self.spec().traffic.on_drain_timeout == OnDrainTimeout::Halt {
                self.undo_drain(cell, Reason::DrainTimedOut, &left);
                self.halt_for_a_person(
                    Reason::DrainTimedOut,
                    &format!("the drain of {name} timed out and was undone: {left}"),
                );
                return Ok(());
            }
            // A cell that does not answer could not be deployed to either.
            self.stop_jobs(
                cell,
                jobs.map_err(|failure| Wait::outage(Reason::CellUnavailable, failure))?,
            )?;
            self.note(
                NoteKind::Warning,
                Reason::DrainTimedOut,
                cell,
                format!("{left}; going on, which cuts what is left"),
            );
        }
        let evidence = connections.unwrap_or_else(|_| "drainTimeout has passed".into());
        self.note(
            NoteKind::Decision,
            Reason::Drained,
            cell,
            format!("drained: DNS answers expired at {}, and {evidence}", time(gone_at)),
        );
        (self.work(cell).drained_at, self.work(cell).stopping_jobs_since) =
            (Some(self.pass.now()), None);
        Ok(())
    }

    /// Evidence that the cell's connections have ended, or what was seen instead.
    fn connections(&self, cell: usize, gone_at: Timestamp) -> Result<Result<String, String>, Need> {
        let spec = self.spec();
        let (Some(connections), Some(metrics)) = (&spec.traffic.connections, &spec.metrics) else {
            return Ok(Ok("no connection count is configured".into()));
        };
        let (variables, at) = (
            variables(spec, self.name(cell), &self.status.cells[cell].commit),
            self.pass.clock.pass_began,
        );
        let probe = Probe { pass: self.pass, metrics, variables, at, retired: &[] };
        self.pass.wake_at(metrics.interval.after(at));
        // The last sample of an agent that has died looks current for minutes.
        let (every, fresh) = (
            probe.query(&connections.series, None),
            probe.query(&connections.series, Some(gone_at)),
        );
        let (every, fresh) = match (every?, fresh?) {
            (Ok(every), Ok(fresh)) => (every, fresh),
            (Err(failure), _) | (_, Err(failure)) => {
                return Ok(Err(format!("its connections cannot be counted: {failure}")));
            }
        };
        let open: f64 = fresh.iter().map(|series| series.value).sum();
        Ok(if fresh.is_empty() || fresh.len() < every.len() || !open.is_finite() {
            Err(format!("there is no sample of its connections from after {}", time(gone_at)))
        } else if open <= f64::from(connections.max) {
            Ok(format!("{} connections are open", figure(open)))
        } else {
            Err(format!(
                "{} connections are open, and at most {} may be",
                figure(open),
                connections.max
            ))
        })
    }

    /// The Jobs that the drain waits for.
    fn jobs(
        &self,
        cell: usize,
        gone_at: Timestamp,
    ) -> Result<Result<Vec<&'a RunningJob>, &'a Failure>, Need> {
        let Some(rules) = &self.spec().guardrails else { return Ok(Ok(Vec::new())) };
        let (cluster, namespaces) =
            (self.planned(cell).cluster.clone(), rules.namespace_selector.clone());
        let counts = |job: &&RunningJob| {
            let label = |name| job.labels.get(name).map(String::as_str);
            // One that began later would be stopped before it had had its drainTimeout.
            job.created <= Some(gone_at)
                && !matches!(label(WORKLOAD), Some("consumer" | "internal"))
                && label("app.kubernetes.io/managed-by") != Some("cellwise")
        };
        Ok(self
            .pass
            .ask(query::RunningJobs { cluster, namespaces })?
            .map(|jobs| jobs.iter().filter(counts).collect()))
    }

    /// Waits until the Jobs are gone.
    fn stop_jobs(&mut self, cell: usize, jobs: Vec<&RunningJob>) -> Result<(), Stop> {
        if jobs.is_empty() {
            return Ok(());
        }
        let described = list(jobs.iter().map(|job| match &job.owner {
            Some(owner) => format!("{} (of {owner})", job.id),
            None => job.id.to_string(),
        }));
        let what = format!(
            "stopping the Jobs that outlasted drainTimeout, for their owners to run again: {described}"
        );
        if self.work(cell).stopping_jobs_since.is_none() {
            self.work(cell).stopping_jobs_since = Some(self.pass.now());
            self.note(NoteKind::Warning, Reason::JobsStopped, cell, &what);
        }
        let effect = StopJobs {
            cluster: self.planned(cell).cluster.clone(),
            jobs: jobs.into_iter().cloned().collect(),
        };
        self.pass
            .attempt(Effect::StopJobs(effect))
            .map_err(|failure| Wait::outage(Reason::CellUnavailable, failure))?;
        Wait::work(Reason::Draining, format!("{}: {what}", self.name(cell))).stop()
    }
}
