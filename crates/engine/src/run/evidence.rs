//! Reading one gate in one cell: which windows count, and what a series that is missing means.

use cellwise_api::{Duration, Gate, Metrics, OnLowTraffic, Step, Verdict};
use jiff::Timestamp;

use super::Run;
use crate::{
    gate::{Probe, Reading, variables, widening},
    pass::{Need, all},
};

/// What is known of one gate in one cell.
pub(super) enum Evidence {
    Reading(Reading),
    /// A breach whose `for` ran out at this time, but which only its first events keep up.
    OldBreach(Reading, Timestamp),
    /// This series has had no events for this long, though it had before and has in the other cells.
    Silence(String, Duration),
}

/// When the first window that began at `since` can be queried.
pub(super) fn first_verdict(metrics: &Metrics, gate: &Gate, since: Timestamp) -> Timestamp {
    (gate.window + metrics.delay).after(since)
}

impl<'a> Run<'a, '_> {
    /// For the latest window of the revision that the cell has.
    pub(super) fn probe_of<'s>(&'s self, cell: usize, metrics: &'s Metrics) -> Probe<'a, 's> {
        let variables = variables(self.spec(), self.name(cell), &self.status.cells[cell].commit);
        Probe::latest(self.pass, metrics, variables, &self.release.spec.retires)
    }

    pub(super) fn evidence(
        &self,
        cell: usize,
        metrics: &Metrics,
        gate: &Gate,
    ) -> Result<Evidence, Need> {
        let only = |verdict| Ok(Evidence::Reading(Reading::of(verdict, "")));
        let status = &self.status.cells[cell];
        let covers = |since: Timestamp| self.pass.reached(first_verdict(metrics, gate, since));
        if self.release.spec.waives(&gate.name) {
            return only(Verdict::Waived);
        } else if !status.live_since.is_none_or(covers) {
            return only(Verdict::Waiting);
        }
        let probe = self.probe_of(cell, metrics);
        let arrived = status.work.arrived_at.map(|at| Duration::between(at, probe.at));
        let mut reading = probe.read_widening(gate, arrived.unwrap_or_default())?;
        if reading.verdict == Verdict::Breached {
            return self.confirm(cell, probe, gate, reading);
        } else if reading.is_unanswered() {
            return Ok(Evidence::Reading(reading));
        }
        if reading.verdict == Verdict::Empty && self.is_all_retired(cell, probe, gate)? {
            return only(Verdict::Skipped);
        }
        if status.step.is_active() && !status.work.arrived_at.is_some_and(covers) {
            reading.verdict = Verdict::Waiting;
        } else if self.release.spec.rollback_of.is_some() {
            // What it undoes may have added a service, whose counters can stay behind at zero.
            if reading.series.values().any(|it| !it.is_silent()) {
                reading.series.retain(|_, it| !it.is_silent());
                reading = Reading::worst_of(reading.series);
            }
        } else if let Some(began) = self.compared_with(cell, gate) {
            return self.look_for_missing(cell, probe, gate, began, reading);
        }
        Ok(Evidence::Reading(reading))
    }

    /// Whether the Release retires every series that the gate had before the cell was changed.
    fn is_all_retired(&self, cell: usize, probe: Probe<'_, '_>, gate: &Gate) -> Result<bool, Need> {
        let began = self.status.cells[cell].started_at.filter(|_| !probe.retired.is_empty());
        let before =
            began.map(|it| self.earlier(cell, probe, gate, gate.window, it)).transpose()?;
        Ok(before.is_some_and(|it| it.verdict == Verdict::Skipped))
    }

    /// One burst stays in a long window for longer than `for`, so a breach has lasted only if it
    /// also shows in the events from the end of that time.
    fn confirm(
        &self,
        cell: usize,
        probe: Probe<'_, '_>,
        gate: &Gate,
        breach: Reading,
    ) -> Result<Evidence, Need> {
        let last = self.status.cells[cell].gates.iter().find(|last| last.name == gate.name);
        let due = last.and_then(|it| it.breached_since).map(|since| gate.breach_for.after(since));
        let Some(due) = due.filter(|due| self.pass.reached(*due)) else {
            return Ok(Evidence::Reading(breach));
        };
        let overdue = Duration::between(due, self.pass.clock.pass_began);
        let recent = probe.read_widening(gate, gate.window + overdue)?;
        let has_lasted = recent.verdict == Verdict::Breached
            && (gate.on_low_traffic != OnLowTraffic::Wait || is_steady(probe, gate, &recent)?);
        Ok(if has_lasted || recent.is_unanswered() {
            Evidence::Reading(recent)
        } else {
            Evidence::OldBreach(breach, due)
        })
    }

    /// The start of the cell's drain, if its series should be the same now as they were then.
    fn compared_with(&self, cell: usize, gate: &Gate) -> Option<Timestamp> {
        let status = &self.status.cells[cell];
        match (status.step, gate.on_low_traffic) {
            (Step::Done, OnLowTraffic::Skip) => None,
            (Step::Done, _) => status.started_at,
            (_, OnLowTraffic::Wait) => status.work.drain_began_at,
            _ => status.work.drain_began_at.filter(|_| status.quarters == Some(4)),
        }
    }

    /// A cell's series over the window that ended at `time`, under the labels that they have now.
    fn earlier(
        &self,
        cell: usize,
        probe: Probe<'_, '_>,
        gate: &Gate,
        window: Duration,
        time: Timestamp,
    ) -> Result<Reading, Need> {
        let (previous, at) =
            (&self.status.cells[cell].previous_commit, probe.metrics.delay.before(time));
        let variables = variables(self.spec(), self.name(cell), previous);
        let reading = Probe { variables, at, ..probe }.read_over(gate, window)?;
        Ok(renamed(reading, previous.as_str(), probe.variables.commit.as_str()))
    }

    /// The same gate in the other cells that serve, under the labels that `probe`'s cell would have.
    fn elsewhere(
        &self,
        probe: Probe<'_, '_>,
        gate: &Gate,
        window: Duration,
    ) -> Result<Vec<Reading>, Need> {
        let own = probe.variables;
        let others = self.status.cells.iter().enumerate().filter(|(_, it)| {
            it.name != *own.cell && it.quarters > Some(0) && it.step != Step::OutOfService
        });
        all(others.map(|(index, it)| {
            let theirs = Probe { at: probe.at, ..self.probe_of(index, probe.metrics) };
            let reading =
                renamed(theirs.read_over(gate, window)?, it.commit.as_str(), own.commit.as_str());
            Ok(renamed(reading, &format!("\"{}\"", it.name), &format!("\"{}\"", own.cell)))
        }))
    }

    fn look_for_missing(
        &self,
        cell: usize,
        probe: Probe<'_, '_>,
        gate: &Gate,
        began: Timestamp,
        reading: Reading,
    ) -> Result<Evidence, Need> {
        let before = self.earlier(cell, probe, gate, gate.window, began)?;
        let is_released = self.status.cells[cell].step == Step::Done;
        if before.is_unanswered() {
            return Ok(Evidence::Reading(if is_released { reading } else { before }));
        }
        let waits = gate.on_low_traffic == OnLowTraffic::Wait;
        let expected =
            before.series.iter().filter(|(_, it)| it.is_judged() || (waits && !it.is_silent()));
        let missing: Vec<_> =
            expected.map(|it| it.0.as_str()).filter(|it| reading.lacks(it)).collect();
        if missing.is_empty() {
            return Ok(Evidence::Reading(reading));
        }
        // A person may have taken its clients away.
        let is_routed = self.status.routing.foreign.iter().all(|it| it.cell != *self.name(cell));
        if (waits || is_released)
            && is_routed
            && let Some(silence) = self.silence(cell, probe, gate, began, missing.clone())?
        {
            return Ok(silence);
        }
        let mut absent =
            missing.into_iter().filter(|it| !reading.series.contains_key(*it)).peekable();
        if is_released || absent.peek().is_none() {
            return Ok(Evidence::Reading(reading));
        }
        // A series that has left every cell since the drain was not ended by this change.
        let then = Probe { at: probe.metrics.delay.before(began), ..probe };
        let (then, now) =
            (self.elsewhere(then, gate, gate.window), self.elsewhere(probe, gate, gate.window));
        let (then, now) = (then?, now?);
        let has_left_all = |labels: &str| {
            then.iter().any(|it| it.series.contains_key(labels))
                && now.iter().all(|it| !it.series.is_empty() && !it.series.contains_key(labels))
        };
        let gone = absent.find(|labels| !has_left_all(labels));
        Ok(Evidence::Reading(gone.map_or(reading, |it| Reading::of(Verdict::SeriesGone, it))))
    }

    /// Looks for a stretch of at least `noDataTimeout` in which one of `suspects` had no events
    /// here, while the other cells and this one's past say that it should have had plenty.
    fn silence(
        &self,
        cell: usize,
        probe: Probe<'_, '_>,
        gate: &Gate,
        began: Timestamp,
        mut suspects: Vec<&str>,
    ) -> Result<Option<Evidence>, Need> {
        let status = &self.status.cells[cell];
        let Some((since, quarters)) =
            status.work.arrived_at.or(status.live_since).zip(status.quarters)
        else {
            return Ok(None);
        };
        let (shortest, longest) =
            (gate.window + probe.metrics.no_data_timeout, Duration::between(since, probe.at));
        // A threshold counts nothing, so it cannot say whether some quarters should have had any.
        let needed =
            gate.burn_rate.as_ref().map(|it| f64::from(it.min_events) * 4.0 / f64::from(quarters));
        if longest < shortest || (needed.is_none() && quarters < 4) {
            return Ok(None);
        }
        let has_plenty = |reading: &Reading, labels: &str| {
            reading.series.get(labels).is_some_and(|it| it.is_judged() && it.events >= needed)
        };
        for window in widening(shortest, longest) {
            let own = probe.read_over(gate, window)?;
            suspects.retain(|labels| !own.is_unanswered() && own.lacks(labels));
            if suspects.is_empty() {
                break;
            }
            let (before, others) = (
                self.earlier(cell, probe, gate, window, began),
                self.elsewhere(probe, gate, window),
            );
            let (before, others) = (before?, others?);
            let is_silent = |labels: &&&str| {
                !others.is_empty()
                    && others.iter().chain([&before]).all(|it| has_plenty(it, labels))
            };
            if let Some(labels) = suspects.iter().find(is_silent) {
                return Ok(Some(Evidence::Silence((*labels).into(), window)));
            }
        }
        Ok(None)
    }
}

/// Whether a breached series is beyond the limit now, and was half of `for` ago, however few events
/// it had. A second burst is not, and stray errors are ruled out by asking for one more than enough.
fn is_steady(probe: Probe<'_, '_>, gate: &Gate, breach: &Reading) -> Result<bool, Need> {
    let mut gate = gate.clone();
    gate.burn_rate.iter_mut().for_each(|rate| rate.min_events = 1);
    let before = Duration::millis(gate.breach_for.as_millis() / 2).before(probe.at);
    let looks = all([before, probe.at].map(|at| Probe { at, ..probe }.read(&gate)))?;
    let mut firm = breach.series.iter().filter(|(_, it)| it.is_breached() && !it.is_marginal);
    Ok(firm.any(|(labels, _)| looks.iter().all(|it| it.breaches(labels))))
}

fn renamed(mut reading: Reading, from: &str, to: &str) -> Reading {
    let series = std::mem::take(&mut reading.series).into_iter();
    reading.series = series.map(|(labels, it)| (labels.replace(from, to), it)).collect();
    reading
}
