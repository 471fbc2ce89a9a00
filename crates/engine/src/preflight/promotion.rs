//! The check that a change has succeeded in the Environment that goes first.

use cellwise_api::{
    Commit, EnvironmentSpec, EnvironmentStatus, ObjectName, Success, Upgrade, Upgraded,
};

use super::{
    checks::{Checks, or_fault},
    findings::{Finding, Occasion},
};
use crate::{
    git::Git,
    pass::{Pass, all, both},
    wait::Need,
    world::query,
};

/// Nothing if the Release needs no promotion.
pub(super) fn check(checks: &Checks<'_>) -> Result<Option<Finding>, Need> {
    let (pass, spec) = (checks.pass, &checks.release.spec);
    let is_new = spec.names_commits() || spec.upgrade.is_some();
    let Some(from) = checks.environment.spec.promote_from.as_ref().filter(|_| is_new) else {
        return Ok(None);
    };
    let name = &from.environment;
    let none = EnvironmentStatus::default();
    let earlier = match or_fault(pass.ask(query::Environment { name: name.clone() })?) {
        Ok(Some(earlier)) => earlier,
        Ok(None) => {
            let missing = format!(
                "promoteFrom names Environment {name}, which does not exist; create it, or correct the name"
            );
            return Ok(Some(Err(missing)));
        }
        Err(fault) => return Ok(Some(Err(fault))),
    };
    let earlier = Earlier {
        pass,
        name,
        spec: &earlier.spec,
        status: earlier.status.as_ref().unwrap_or(&none),
    };
    if let Some(upgrade) = spec.upgrade {
        return Ok(Some(earlier.upgrade(upgrade)));
    }
    if checks.occasion == Occasion::Start {
        let undoing = |rollback| {
            format!(
                "Release {rollback} is rolling Environment {name} back, and may undo this commit; let it end, or run `cellwise abort {rollback}`"
            )
        };
        if let Err(fault) =
            rollback_in(pass, name)?.and_then(|rollback| rollback.map(undoing).map_or(Ok(()), Err))
        {
            // What came before the latest success is most likely what it goes back to.
            let mut earlier_ones =
                earlier.status.succeeded.iter().rev().skip(1).map(Success::commits);
            if !earlier_ones.any(|old| {
                spec.named_commits().all(|(source, commit)| old.get(source) == Some(commit))
            }) {
                return Ok(Some(Err(fault)));
            }
        }
    }
    let named = Git::each(pass, checks.repositories)
        .filter(|git| !checks.fleet.is_idle(git.source))
        .filter_map(|git| Some(earlier.commit(git, spec.named_commit(git.source)?)));
    let findings: Result<Vec<_>, _> = all(named)?.into_iter().collect();
    Ok(Some(findings.map(|each| each.join("; "))).filter(|finding| *finding != Ok(String::new())))
}

/// A rollback that has not ended, so that the Environment's latest success may be no success.
pub(crate) fn rollback_in(
    pass: &Pass<'_>,
    environment: &ObjectName,
) -> Result<Result<Option<String>, String>, Need> {
    let queue = match or_fault(pass.ask(query::Queue { environment: environment.clone() })?) {
        Ok(queue) => queue,
        Err(fault) => return Ok(Err(fault)),
    };
    // A summary does not tell a rollback from a restore or a dry run.
    let candidates = queue.iter().filter(|release| release.is_rollback);
    let whole = all(
        candidates.map(|release| pass.ask(query::WholeRelease { name: release.name.clone() }))
    )?;
    Ok(or_fault(whole.into_iter().collect::<Result<Vec<_>, _>>()).map(|whole| {
        let rollbacks = whole
            .into_iter()
            .flatten()
            .filter(|release| release.spec.is_rollback() && !release.spec.dry_run);
        rollbacks.filter_map(|release| release.metadata.name.clone()).min()
    }))
}

/// The Environment that goes first.
struct Earlier<'p> {
    pass: &'p Pass<'p>,
    name: &'p ObjectName,
    spec: &'p EnvironmentSpec,
    status: &'p EnvironmentStatus,
}

impl Earlier<'_> {
    fn finding(&self, what: &str, release: Option<&String>) -> Finding {
        let name = self.name;
        match release {
            Some(release) => {
                Ok(format!("{what} succeeded in Environment {name}, by Release {release}"))
            }
            None => Err(format!(
                "{what} has not succeeded in Environment {name}; release it there first"
            )),
        }
    }

    fn upgrade(&self, upgrade: Upgrade) -> Finding {
        let is_same = |done: &&Upgraded| {
            done.component == upgrade.component && done.version == upgrade.version
        };
        let done = self.status.upgraded.iter().rfind(is_same);
        self.finding(&upgrade.to_string(), done.map(|done| &done.release))
    }

    fn commit(&self, git: Git<'_>, commit: &Commit) -> Result<Finding, Need> {
        let (short, successes) = (git.short(commit), &self.status.succeeded);
        let mut theirs = self.spec.repositories().all();
        let by_name = theirs.clone().find(|(source, _)| *source == git.source);
        let url = git.repository.url.canonical();
        let by_url = || theirs.find(|(_, repository)| repository.url.canonical() == url);
        let Some((source, _)) = by_name.or_else(by_url) else {
            return Ok(Ok(format!(
                "{short} is of a source that Environment {} does not have",
                self.name
            )));
        };
        let delivered = |success: &Success| success.commits().get(source).cloned();
        if let Some(same) =
            successes.iter().rfind(|success| delivered(success).as_ref() == Some(commit))
        {
            return Ok(self.finding(&short, Some(&same.release)));
        }
        // Each success contains the ones before it, so the latest speaks for all.
        let Some((latest, later)) =
            successes.last().and_then(|last| Some((last, delivered(last)?)))
        else {
            return Ok(self.finding(&short, None));
        };
        let was_undone = self.pass.ask(query::WasUndone {
            repository: git.repository.clone(),
            environment: self.name.clone(),
            commit: commit.clone(),
        });
        let (is_contained, was_undone) = both(git.contains(&later, commit), was_undone)?;
        let later = git.short(&later);
        Ok(or_fault(both(is_contained, was_undone)).and_then(|found| match found {
            (false, _) => self.finding(&short, None),
            (true, false) => self.finding(&format!("{short}, as part of {later},"), Some(&latest.release)),
            // The later commit may be its very fix.
            (true, true) => Err(format!(
                "{short} was undone, rolled back or aborted in Environment {}; release {later}, which succeeded there",
                self.name
            )),
        }))
    }
}
