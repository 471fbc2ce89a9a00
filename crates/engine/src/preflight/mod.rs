//! The checks that run before the start, on each resume and before each drain.
//!
//! Every check that can be evaluated is, so that one status names every fault.

mod cell;
mod commit;
mod flux;
mod load;
mod nodes;
mod platform;
mod request;
mod unfollowed;
mod upgrade;
mod workloads;

use cellwise_api::{
    CellName, Check, CheckName, CheckResult, Duration, Environment, Message, NoteKind, Phase,
    Preflight, Reason, Release, ReleaseStatus, Repository, SafeguardMode, fitting,
};

use crate::{
    fleet::Fleet,
    pass::{Need, Pass, Reply, all},
    wait::{Stop, Wait, list},
};

const REFRESH: Duration = Duration::minutes(1);
const CHECKS_BYTES: usize = 20 * 1024;
/// More warnings than this would crowd everything else out of the history.
const NOTED_WARNINGS: usize = 16;

/// When preflight runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Start,
    Resume,
    /// Only the checks of health and capacity.
    Drain,
    /// Only the checks that need no change.
    Survey,
    /// Only the platform of the cell in hand, whose upgrade has paused.
    Pause,
}

/// One run of the checks.
pub(crate) struct Checks<'a, 'p> {
    pub pass: &'p Pass<'a>,
    pub release: &'p Release,
    pub environment: &'p Environment,
    pub repository: &'p Repository,
    pub fleet: &'p Fleet<'p>,
    pub occasion: Occasion,
    pub found: Findings,
}

/// The results so far.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    checks: Vec<Check>,
    /// Whether a check can never pass for this Release.
    hopeless: bool,
    pub signer: Option<Message>,
    /// The internal applications that an upgrade will interrupt.
    pub internal: Vec<String>,
}

/// What a check found: what is well, or what is wrong and the remedy.
pub(crate) type Finding = Result<String, String>;

impl Findings {
    pub fn add(&mut self, name: CheckName, cell: Option<&CellName>, finding: Finding) {
        match finding {
            Ok(message) => self.record(name, cell, CheckResult::Passed, message),
            Err(message) => self.record(name, cell, CheckResult::Failed, message),
        }
    }

    pub fn record(
        &mut self,
        name: CheckName,
        cell: Option<&CellName>,
        result: CheckResult,
        message: impl AsRef<str>,
    ) {
        self.checks.push(Check {
            name,
            cell: cell.cloned(),
            result,
            message: Message::new(message),
        });
    }

    fn skip(&mut self, name: CheckName, cell: Option<&CellName>, why: &str) {
        self.record(name, cell, CheckResult::Skipped, why);
    }

    fn rule_out(&mut self, name: CheckName, cell: Option<&CellName>, message: String) {
        self.hopeless = true;
        self.add(name, cell, Err(message));
    }

    pub fn into_checks(mut self) -> Vec<Check> {
        arrange(&mut self.checks);
        self.checks
    }

    /// Stores the results in `status`, and stops the Release if any is a failure.
    pub fn conclude(
        mut self,
        pass: &Pass<'_>,
        release: &Release,
        occasion: Occasion,
        status: &mut ReleaseStatus,
    ) -> Result<(), Stop> {
        let recent = status.preflight.as_ref().filter(|old| pass.now() < REFRESH.after(old.time));
        for check in &mut self.checks {
            if check.result == CheckResult::Failed && is_relaxed(check.name, release) {
                check.result = CheckResult::Warning;
            }
            // These quote live values, which would rewrite a blocked Release's status at each poll.
            if matches!(check.name, CheckName::StandInGates | CheckName::AutoscalerRoom)
                && let Some(old) =
                    recent.and_then(|old| old.checks.iter().find(|it| is_same(it, check)))
            {
                check.message = old.message.clone();
            }
        }
        let failures: Vec<_> =
            self.checks.iter().filter(|it| it.result == CheckResult::Failed).cloned().collect();
        store(pass, self.checks, occasion, status);
        let Some(first) = failures.first() else { return Ok(()) };
        let message = match failures.len() {
            1 => format!("preflight check {} failed: {}", label(first), first.message),
            count => format!(
                "{count} preflight checks failed, each explained in status.preflight: {}. The first: {}",
                list(failures.iter().map(label)),
                first.message
            ),
        };
        let phase = if self.hopeless && occasion == Occasion::Start {
            Phase::Failed
        } else {
            Phase::Blocked
        };
        Wait::phase(phase, Reason::PreflightFailed, message).stop()
    }
}

fn is_relaxed(check: CheckName, release: &Release) -> bool {
    // What a rollback undoes is likely the very reason for these two.
    let being_mended = matches!(check, CheckName::StandInGates | CheckName::FluxHealthy);
    (check.is_safeguard() && release.spec.safeguard_mode == SafeguardMode::None)
        || (being_mended && release.spec.rollback_of.is_some())
}

fn is_same(a: &Check, b: &Check) -> bool {
    (a.name, &a.cell, a.result) == (b.name, &b.cell, b.result)
}

fn label(check: &Check) -> String {
    match &check.cell {
        Some(cell) => format!("{:?} in {cell}", check.name),
        None => format!("{:?}", check.name),
    }
}

/// Puts failures first, and lists once what is equally well in several cells.
fn arrange(checks: &mut Vec<Check>) {
    checks.sort_by_key(|check| (check.result, check.name));
    checks.dedup_by(|later, earlier| {
        let well = matches!(later.result, CheckResult::Passed | CheckResult::Skipped);
        let same = well
            && (later.name, later.result, &later.message)
                == (earlier.name, earlier.result, &earlier.message);
        if same {
            earlier.cell = None;
        }
        same
    });
}

fn store(pass: &Pass<'_>, mut checks: Vec<Check>, occasion: Occasion, status: &mut ReleaseStatus) {
    let old = status.preflight.as_ref().map_or(&[][..], |old| &old.checks);
    let is_new = |check: &&Check| !old.iter().any(|it| is_same(it, check));
    let kept = |it: &&Check| {
        matches!(occasion, Occasion::Drain | Occasion::Pause)
            && !checks.iter().any(|new| new.name == it.name)
    };
    let kept: Vec<_> = old.iter().filter(kept).cloned().collect();
    checks.extend(kept);
    arrange(&mut checks);
    let fit = fitting(CHECKS_BYTES, &checks);
    let omitted = u32::try_from(checks.len() - fit).ok().filter(|omitted| *omitted > 0);
    checks.truncate(fit);
    for check in checks
        .iter()
        .filter(|it| it.result == CheckResult::Warning)
        .filter(is_new)
        .take(NOTED_WARNINGS)
    {
        let message = format!("{:?}: {}", check.name, check.message);
        pass.note(NoteKind::Warning, Reason::PreflightWarning, check.cell.as_ref(), message);
    }
    if status.preflight.as_ref().is_none_or(|old| old.checks != checks) {
        status.preflight = Some(Preflight { time: pass.now(), checks, omitted });
    }
}

impl Checks<'_, '_> {
    /// Runs every check of the occasion. All their questions are asked together.
    pub fn run(mut self) -> Result<Findings, Need> {
        let mut asked = Vec::new();
        match self.occasion {
            Occasion::Pause => return self.platforms().map(|()| self.found),
            Occasion::Start | Occasion::Resume if self.release.spec.upgrade.is_some() => {
                asked.push(self.request());
            }
            Occasion::Start | Occasion::Resume => asked.extend([self.request(), self.commit()]),
            Occasion::Survey => asked.extend([self.environment(), self.repository()]),
            Occasion::Drain => {}
        }
        if self.occasion != Occasion::Drain {
            asked.extend([self.queries(), self.receivers()]);
        }
        for member in self.fleet.in_service() {
            asked.push(self.cell(member));
        }
        asked.extend([self.load(), self.platforms()]);
        all(asked)?;
        Ok(self.found)
    }
}

/// A reply's failure as a finding's fault.
fn or_fault<T>(reply: Reply<'_, T>) -> Result<&T, String> {
    reply.map_err(|failure| failure.message.clone())
}
