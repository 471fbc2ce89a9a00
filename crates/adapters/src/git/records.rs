//! The commits that were undone, recorded in the repository so that they outlive the hub.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cellwise_api::{Branch, Commit};
use cellwise_world::{Failure, FailureKind, UndoneCommit};
use tokio::time::{Instant, timeout};

use super::{
    mirror::Mirror,
    record_name,
    remote::{NoFence, Ref, Update},
};
use crate::{
    Fence, Scope,
    cache::{Remembered, lock},
    flight::Flights,
};

/// How many records one answer holds.
const NEWEST: usize = 32;
const VERDICT_KEPT: Duration = Duration::from_mins(5);
/// Only another rollback can show that a rule was lifted, so a refusal must lapse by itself.
const REFUSAL_KEPT: Duration = Duration::from_hours(24);
/// How servers word a push that a rule has stopped. Any other reason may be the trial's own clash.
const RULES: [&str; 5] = ["declined", "hidden ref", "denied", "prohibited", "not permitted"];
/// How Gitea and Forgejo turn away a reader. They let one open a push, which may be a pull request.
const READ_ONLY: [&str; 2] = ["permission denied for writing", "not allowed to push to repository"];
const REMEDY: &str = "let these credentials create refs below refs/cellwise/";

/// An answer, with all that it follows from.
struct Selection {
    recorded: Vec<UndoneCommit>,
    unless_in: Commit,
    newest: Vec<UndoneCommit>,
}

/// The records in one repository.
pub(super) struct Records {
    pub(super) mirror: Arc<Mirror>,
    /// Each Environment's last answer, since a preflight asks at every poll.
    selections: Mutex<HashMap<Scope, Selection>>,
    trials: Flights<Option<String>>,
    /// The server's words, if the last trial has shown that it takes no records.
    verdict: Remembered<Option<String>>,
    /// The last record that the server refused, unless it has taken one since.
    refusal: Mutex<Option<(Instant, Failure)>>,
}

impl Records {
    pub(super) fn new(mirror: Mirror) -> Self {
        let (selections, trials, verdict, refusal) = Default::default();
        Self { mirror: Arc::new(mirror), selections, trials, verdict, refusal }
    }

    pub(super) async fn newest(
        &self,
        scope: &Scope,
        unless_in: &Commit,
    ) -> Result<Vec<UndoneCommit>, Failure> {
        let names = self.mirror.open_push_spaced().await?;
        let recorded: Vec<_> =
            names.iter().filter_map(|name| record_name::parse(scope, name)).collect();
        if recorded.is_empty() {
            return Ok(recorded);
        }
        if let Some(last) = lock(&self.selections).get(scope)
            && (&last.recorded, &last.unless_in) == (&recorded, unless_in)
        {
            return Ok(last.newest.clone());
        }
        // What a commit contains cannot be told until it has been pushed.
        let is_pushed = self.mirror.depth(unless_in).await?.is_some();
        let mut commits: Vec<_> = recorded.iter().map(|undone| &undone.commit).collect();
        commits.dedup();
        let outside = self.mirror.newest_outside(unless_in, &commits, NEWEST).await?;
        let records = outside
            .iter()
            .flat_map(|commit| recorded.iter().filter(move |undone| undone.commit == *commit));
        let newest: Vec<_> = records.take(NEWEST).cloned().collect();
        if is_pushed {
            let unless_in = unless_in.clone();
            let selection = Selection { recorded, unless_in, newest: newest.clone() };
            lock(&self.selections).insert(scope.clone(), selection);
        }
        Ok(newest)
    }

    pub(super) async fn has(&self, scope: &Scope, commit: &Commit) -> Result<bool, Failure> {
        let names = self.mirror.open_push_spaced().await?;
        let mut recorded = names.iter().filter_map(|name| record_name::parse(scope, name));
        Ok(recorded.any(|undone| undone.commit == *commit))
    }

    pub(super) async fn write(
        &self,
        scope: &Scope,
        undone: &UndoneCommit,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        let name = record_name::name(scope, undone);
        if self.mirror.open_push().await?.contains(&name) {
            return Ok(());
        }
        let create = Update { target: Ref::Named(&name), from: None, to: Some(&undone.commit) };
        let quote = match self.mirror.push(create, fence).await {
            Ok(Some(quote)) => quote,
            Ok(None) => {
                *lock(&self.refusal) = None;
                self.verdict.set(None);
                return Ok(());
            }
            // The lease is lost only to a ref of that name.
            Err(failure) if failure.kind == FailureKind::Conflict => return Ok(()),
            Err(failure) => return Err(failure),
        };
        // Servers word a lost race in many ways. Whether the ref is there now tells it from a rule.
        if self.mirror.open_push().await?.contains(&name) {
            return Ok(());
        }
        let refusal = Failure::refused(format!(
            "{} refused to record commit {} as undone; {REMEDY}. It said: {quote}",
            self.mirror.remote,
            undone.commit.short()
        ));
        *lock(&self.refusal) = Some((Instant::now(), refusal.clone()));
        Err(refusal)
    }

    /// Fails only on evidence of a refusal. A server that gives no verdict is other checks' concern.
    pub(super) async fn access(
        self: &Arc<Self>,
        scope: &Scope,
        branch: Branch,
    ) -> Result<(), Failure> {
        if let Some((since, refusal)) = &*lock(&self.refusal)
            && since.elapsed() < REFUSAL_KEPT
        {
            return Err(refusal.clone());
        }
        let Some(quote) = self.objection(scope, branch).await? else { return Ok(()) };
        Err(Failure::refused(format!(
            "{} takes no record of undone commits; {REMEDY}. To a trial it said: {quote}",
            self.mirror.remote
        )))
    }

    /// Fails if the server says to a trial that these credentials may write nothing at all.
    pub(super) async fn may_write(
        self: &Arc<Self>,
        scope: &Scope,
        branch: Branch,
    ) -> Result<(), Failure> {
        self.objection(scope, branch).await.map(drop)
    }

    /// The result of a recent [`trial`]. One without a verdict is no objection.
    async fn objection(
        self: &Arc<Self>,
        scope: &Scope,
        branch: Branch,
    ) -> Result<Option<String>, Failure> {
        let this = Arc::clone(self);
        let name = format!("{}trial", record_name::folder(scope));
        let verdict = self.trials.join(async move {
            this.verdict.get(VERDICT_KEPT, trial(&this.mirror, &name, &branch)).await
        });
        match timeout(self.mirror.remote.workspace.timeout, verdict).await {
            Ok(Ok(quote)) => Ok(quote),
            Ok(Err(failure)) if failure.kind == FailureKind::Refused => Err(failure),
            _ => Ok(None),
        }
    }
}

/// The server's words, if one of its rules objects to a new ref at the tip of `branch`.
///
/// For credentials that may only read it fails, so that the verdict is not kept once that is mended.
///
/// A dry run meets no rule. Deleting a ref that is not there meets the rules for deletions, which
/// are often others.
async fn trial(
    mirror: &Arc<Mirror>,
    name: &str,
    branch: &Branch,
) -> Result<Option<String>, Failure> {
    let heads = mirror.heads().await?;
    let Some(tip) = heads.get(branch.as_str()) else { return Ok(None) };
    let is_rule = |quote: &String| {
        let reason = quote.split(": ").next().unwrap_or_default();
        RULES.iter().any(|sign| reason.contains(sign))
    };
    match mirror
        .push(Update { target: Ref::Trial(name), from: None, to: Some(tip) }, &NoFence)
        .await
    {
        Ok(Some(quote)) if READ_ONLY.iter().any(|sign| quote.contains(sign)) => {
            Err(mirror.remote.read_only(&quote))
        }
        Ok(quote) => Ok(quote.filter(is_rule)),
        Err(failure) if failure.kind == FailureKind::Unavailable => Err(failure),
        // The next poll would learn no more, and might wait as long.
        Err(_) => Ok(None),
    }
}
