//! Gates over time: when a breach or a lack of data becomes a failure.

use cellwise_api::{
    Duration, Gate, GateMode, GateStatus, Message, Metrics, NoteKind, OnFailure, OnLowTraffic,
    Reason, Step, Verdict,
};
use jiff::Timestamp;

use super::{
    Run,
    evidence::{Evidence, first_verdict},
};
use crate::{
    gate::{Reading, figure},
    pass::{Need, all},
    wait::{Stop, Wait, WaitKind, list, time},
};

/// How often values are written while no verdict changes.
const REFRESH: Duration = Duration::minutes(1);
/// How many gate results the cells that are not in hand may keep between them.
const RESULTS_KEPT: usize = 64;
const SERIES_BYTES: usize = 128;

/// What a cell's gates say together.
pub(super) enum Judgement {
    /// With the evidence.
    Passed(String),
    Open(Wait),
    Failed(Reason, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Released {
    NoneFailed,
    /// And has been turned back.
    OneFailed,
}

impl Judgement {
    fn severity(&self) -> u8 {
        match self {
            Self::Passed(_) => 0,
            Self::Open(wait) if wait.kind != WaitKind::Work => 3,
            Self::Open(wait) if wait.reason == Reason::MetricsUnavailable => 2,
            Self::Open(_) => 1,
            Self::Failed(Reason::GateNoData, _) => 4,
            Self::Failed(..) => 5,
        }
    }
}

impl<'p> Run<'_, 'p> {
    pub(super) fn enforced_gates(&self) -> impl Iterator<Item = &'p Gate> + use<'p> {
        let release = &self.release.spec;
        self.spec()
            .gates
            .iter()
            .filter(|gate| gate.mode == GateMode::Enforce && !release.waives(&gate.name))
    }

    /// Keeps the results of enforced gates whose timers run out first.
    pub(super) fn keep_worst(&self, mut gates: Vec<GateStatus>) -> Vec<GateStatus> {
        let kept = (RESULTS_KEPT / self.plan.cells.len().max(1)).max(2);
        if gates.len() > kept {
            gates.sort_by_cached_key(|it| {
                let only_warns = !self.enforced_gates().any(|gate| gate.name == it.name);
                let since = it.breached_since.or(it.no_data_since).or(it.unavailable_since);
                (only_warns, it.breached_since.is_none(), it.verdict, since)
            });
            gates.truncate(kept);
        }
        gates
    }

    pub(super) fn shortest_window(&self) -> Option<Duration> {
        self.enforced_gates().map(|gate| gate.window).min()
    }

    pub(super) fn may_fail_released_cells(&self) -> bool {
        self.status.abort.is_none()
            && !(self.is_ending() && self.plan.on_failure == OnFailure::Hold)
    }

    /// Cells already released stay under the gates, also while another is rolled back.
    pub(super) fn judge_released_cells(&mut self) -> Result<Released, Stop> {
        self.frozen = None;
        if !self.may_fail_released_cells() {
            return Ok(Released::NoneFailed);
        }
        let stand_ins = self.stand_ins();
        let is_released = |cell: &usize| {
            let it = &self.status.cells[*cell];
            it.step == Step::Done && it.quarters.is_some() && !stand_ins.contains(cell)
        };
        let released: Vec<_> = (0..self.plan.cells.len()).filter(is_released).collect();
        let judgements = all(released.into_iter().map(|cell| Ok((cell, self.judge(cell)?))))?;
        match judgements.into_iter().max_by_key(|(_, judgement)| judgement.severity()) {
            Some((cell, Judgement::Failed(reason, what)))
                if !self.is_ending() || reason == Reason::GateBreached =>
            {
                self.fail(cell, reason, &what)?;
                return Ok(Released::OneFailed);
            }
            Some((_, Judgement::Open(wait))) => self.frozen = Some(wait),
            _ => {}
        }
        Ok(Released::NoneFailed)
    }

    /// Judges every gate in one cell, and records the results.
    pub(super) fn judge(&mut self, cell: usize) -> Result<Judgement, Need> {
        let (spec, began) = (self.spec(), self.pass.clock.pass_began);
        let Some(metrics) = spec.metrics.as_ref().filter(|_| !spec.gates.is_empty()) else {
            self.cell(cell).gates.clear();
            return Ok(Judgement::Passed("there are no gates".into()));
        };
        self.pass.wake_at(metrics.interval.after(began));
        let found = all(spec.gates.iter().map(|gate| self.evidence(cell, metrics, gate)))?;
        let (mut results, mut judgements) = (Vec::new(), Vec::new());
        for (gate, evidence) in spec.gates.iter().zip(found) {
            let (reading, settled) = match evidence {
                Evidence::Reading(reading) => (reading, None),
                Evidence::OldBreach(reading, due) => {
                    (reading, Some(self.await_new_events(cell, metrics, gate, due)))
                }
                Evidence::Silence(labels, length) => {
                    let what = format!(
                        "gate {} has no data: {labels} has been silent for {length}, though it was not before the drain and is not in the other cells",
                        gate.name
                    );
                    let failure = Judgement::Failed(Reason::GateNoData, what);
                    (Reading::of(Verdict::SeriesGone, labels), Some(failure))
                }
            };
            let mut result = self.result(cell, gate, &reading);
            let judgement =
                settled.unwrap_or_else(|| self.weigh(cell, metrics, gate, &reading, &mut result));
            self.note_lapse(cell, gate, &reading, &result);
            judgements.push(match judgement {
                Judgement::Open(_) | Judgement::Failed(..) if gate.mode == GateMode::Warn => {
                    Judgement::Passed(format!("{} only warns", gate.name))
                }
                judgement => judgement,
            });
            results.push(result);
        }
        self.store(cell, results);
        let evidence = list(judgements.iter().filter_map(|it| {
            if let Judgement::Passed(evidence) = it { Some(evidence) } else { None }
        }));
        Ok(judgements
            .into_iter()
            .filter(|it| it.severity() > 0)
            .max_by_key(Judgement::severity)
            .unwrap_or(Judgement::Passed(evidence)))
    }

    /// The gate's new result, with the timers of its last.
    fn result(&self, cell: usize, gate: &Gate, reading: &Reading) -> GateStatus {
        let last = self.status.cells[cell].gates.iter().find(|last| last.name == gate.name);
        let within_limit = reading.verdict == Verdict::Passed
            || (reading.verdict == Verdict::Waiting && reading.figures.is_some());
        // Only a good sample clears a timer, so errors and short breaches cannot take turns for ever.
        let last = last.filter(|_| !within_limit && reading.verdict != Verdict::Waived);
        let answered = !reading.is_unanswered();
        // Quiet hours between two short breaches must not make them one long one.
        let is_calm =
            gate.on_low_traffic == OnLowTraffic::Wait && reading.verdict == Verdict::LowTraffic;
        GateStatus {
            name: gate.name.clone(),
            verdict: reading.verdict,
            value: reading.figures.map(|(value, _)| figure(value)),
            limit: reading.figures.map(|(_, limit)| figure(limit)),
            series: Message::within(SERIES_BYTES, if answered { &reading.about } else { "" }),
            breached_since: last.and_then(|last| last.breached_since).filter(|_| !is_calm),
            // A backend that comes back empty gets the whole timeout to fill up again.
            no_data_since: last.and_then(|last| last.no_data_since).filter(|_| answered),
            unavailable_since: last.and_then(|last| last.unavailable_since),
        }
    }

    fn weigh(
        &self,
        cell: usize,
        metrics: &Metrics,
        gate: &Gate,
        reading: &Reading,
        result: &mut GateStatus,
    ) -> Judgement {
        let (status, now) = (&self.status.cells[cell], self.pass.clock.pass_began);
        let (name, what) = (&status.name, format!("gate {} {reading}", gate.name));
        let step = self.progress(cell);
        let open = |reason, then: &str, at: Option<Timestamp>| {
            let when = at.map(|at| format!(" at {}", time(at))).unwrap_or_default();
            Judgement::Open(Wait {
                until: at,
                ..Wait::work(reason, format!("{name}: {what}; {then}{when}"))
            })
        };
        match reading.verdict {
            Verdict::Passed => {
                let (value, limit) = (
                    result.value.as_deref().unwrap_or_default(),
                    result.limit.as_deref().unwrap_or_default(),
                );
                Judgement::Passed(format!("{} is {value} (limit {limit})", gate.name))
            }
            Verdict::Waived => Judgement::Passed(format!("{} is waived", gate.name)),
            Verdict::Skipped => Judgement::Passed(format!("{} {reading}", gate.name)),
            Verdict::Waiting => match status.work.arrived_at.max(status.live_since) {
                Some(since) => open(
                    step,
                    "its first verdict is due",
                    Some(first_verdict(metrics, gate, since)),
                ),
                None => open(step, "traffic has yet to arrive", None),
            },
            Verdict::Breached => {
                let fails_at = gate.breach_for.after(*result.breached_since.get_or_insert(now));
                if self.pass.reached(fails_at) {
                    return Judgement::Failed(Reason::GateBreached, what);
                }
                // Without the value, which would rewrite the status at each evaluation.
                let message = format!(
                    "{name}: gate {} is breached, and fails if that lasts until {}",
                    gate.name,
                    time(fails_at)
                );
                Judgement::Open(Wait::work(step, message).until(fails_at))
            }
            Verdict::Unavailable | Verdict::QueryError => {
                let halts_at =
                    metrics.no_data_timeout.after(*result.unavailable_since.get_or_insert(now));
                if self.pass.reached(halts_at) {
                    let message = format!(
                        "{name}: {what}; mend that, and the Release goes on by itself, or waive the gate"
                    );
                    return Judgement::Open(Wait::halted(Reason::MetricsUnavailable, message));
                }
                open(
                    Reason::MetricsUnavailable,
                    "exposure is frozen, and the Release halts",
                    Some(halts_at),
                )
            }
            Verdict::SeriesGone
            | Verdict::Infinite
            | Verdict::NotANumber
            | Verdict::Empty
            | Verdict::LowTraffic => {
                if self.paused.is_some() {
                    return open(step, "the Release is paused", None);
                }
                let policy = self.policy_without_data(cell, gate, reading);
                if policy == OnLowTraffic::Wait
                    && reading.is_quiet()
                    && !status.step.is_active()
                    && !reading.series.is_empty()
                {
                    return Judgement::Passed(format!("{} has too little traffic", gate.name));
                }
                let ends_at = self.patience_ends(
                    cell,
                    metrics,
                    gate,
                    reading,
                    *result.no_data_since.get_or_insert(now),
                );
                let is_over = self.pass.reached(ends_at);
                match policy {
                    OnLowTraffic::Skip if is_over || !status.step.is_active() => {
                        result.verdict = Verdict::Skipped;
                        Judgement::Passed(format!("{} is skipped", gate.name))
                    }
                    OnLowTraffic::Fail if is_over => Judgement::Failed(
                        Reason::GateNoData,
                        format!("{what}, for {}", metrics.no_data_timeout),
                    ),
                    OnLowTraffic::Wait if is_over => {
                        let message = format!(
                            "{name}: {what}; the Release goes on by itself once there is data; or waive the gate, name the series in spec.retires, or abort"
                        );
                        Judgement::Open(Wait::halted(Reason::GateNoData, message))
                    }
                    OnLowTraffic::Skip => open(step, "it is skipped", Some(ends_at)),
                    OnLowTraffic::Fail => open(step, "it fails", Some(ends_at)),
                    OnLowTraffic::Wait => open(step, "the Release halts", Some(ends_at)),
                }
            }
        }
    }

    fn policy_without_data(&self, cell: usize, gate: &Gate, reading: &Reading) -> OnLowTraffic {
        // A cell that is not in hand has nothing left to prove, and failing a rollback would put
        // the bad commit back.
        let may_fail =
            self.status.cells[cell].step.is_active() && self.release.spec.rollback_of.is_none();
        match gate.on_low_traffic {
            OnLowTraffic::Skip if !reading.is_quiet() => OnLowTraffic::Fail,
            OnLowTraffic::Fail if reading.is_quiet() && !may_fail => OnLowTraffic::Wait,
            policy => policy,
        }
    }

    fn await_new_events(
        &self,
        cell: usize,
        metrics: &Metrics,
        gate: &Gate,
        since: Timestamp,
    ) -> Judgement {
        let what = format!(
            "{}: gate {} was breached, and has had too few events since to say whether that has lasted",
            self.name(cell),
            gate.name
        );
        let halts_at = metrics.no_data_timeout.after(since);
        Judgement::Open(if self.pass.reached(halts_at) {
            let remedy =
                "the Release goes on by itself once there is data; or waive the gate, or abort";
            Wait::halted(Reason::GateNoData, format!("{what}; {remedy}"))
        } else {
            Wait::work(
                self.progress(cell),
                format!("{what}; the Release halts at {}", time(halts_at)),
            )
            .until(halts_at)
        })
    }

    fn progress(&self, cell: usize) -> Reason {
        if self.status.cells[cell].step == Step::Returning {
            Reason::Returning
        } else {
            Reason::Soaking
        }
    }

    /// When a lack of data that began at `since` has lasted too long. One quarter needs four windows
    /// for the events that the whole cell has in one, so that time is added while events come in.
    fn patience_ends(
        &self,
        cell: usize,
        metrics: &Metrics,
        gate: &Gate,
        reading: &Reading,
        since: Timestamp,
    ) -> Timestamp {
        let is_filling = reading.verdict == Verdict::LowTraffic && !reading.lacks(&reading.about);
        let quarters = u64::from(self.status.cells[cell].quarters.unwrap_or(4).clamp(1, 4));
        let windows = if is_filling { 4_u64.div_ceil(quarters) - 1 } else { 0 };
        (metrics.no_data_timeout + gate.window * windows).after(since)
    }

    /// A skip or a warning changes nothing else, so the history is where it shows.
    fn note_lapse(&self, cell: usize, gate: &Gate, reading: &Reading, result: &GateStatus) {
        let status = &self.status.cells[cell];
        let last = status.gates.iter().find(|last| last.name == gate.name);
        // A result that `keep_worst` dropped would look new on every pass.
        if last.map_or(!status.step.is_active(), |last| last.verdict == result.verdict) {
            return;
        }
        match (result.verdict, gate.mode) {
            (Verdict::Skipped, _) => self.note(
                NoteKind::Warning,
                Reason::GateSkipped,
                cell,
                format!("skipping gate {}, which {reading}", gate.name),
            ),
            (Verdict::Breached, GateMode::Warn) => self.note(
                NoteKind::Warning,
                Reason::GateWarning,
                cell,
                format!("gate {} {reading}", gate.name),
            ),
            _ => {}
        }
    }

    fn store(&mut self, cell: usize, mut results: Vec<GateStatus>) {
        if !self.status.cells[cell].step.is_active() {
            results = self.keep_worst(results);
        }
        let (now, cell) = (self.pass.now(), self.cell(cell));
        let state = |it: &GateStatus| {
            (it.name.clone(), it.verdict, it.breached_since, it.no_data_since, it.unavailable_since)
        };
        if !results.iter().map(state).eq(cell.gates.iter().map(state))
            || cell.judged_at.is_none_or(|at| now >= REFRESH.after(at))
        {
            (cell.gates, cell.judged_at) = (results, Some(now));
        }
    }
}
