//! The operation that this process last started in each cell.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use cellwise_api::{CellName, Cluster};
use cellwise_world::{Failure, FailureKind, Run};
use tokio::task::JoinHandle;

use crate::{
    Scope,
    azure::{Arm, Target, Tracker},
    cache::lock,
};

pub(super) type Outcome = Result<(), String>;

pub(super) enum Started {
    Process(JoinHandle<Outcome>),
    Operation(Tracker),
    Ended(Outcome),
}

/// Without an address to follow, the resource's own state tells the rest.
impl From<Option<Tracker>> for Started {
    fn from(tracker: Option<Tracker>) -> Self {
        tracker.map_or(Self::Ended(Ok(())), Self::Operation)
    }
}

#[derive(Default)]
pub(super) struct Runs(Mutex<HashMap<(Scope, CellName), Arc<Slot>>>);

impl Runs {
    pub(super) fn slot(&self, scope: &Scope, cluster: &Cluster) -> Arc<Slot> {
        Arc::clone(lock(&self.0).entry((scope.clone(), cluster.name.clone())).or_default())
    }
}

/// A token, and what was started under it.
#[derive(Default)]
pub(super) struct Slot(tokio::sync::Mutex<Option<(String, Started)>>);

impl Slot {
    pub(super) async fn start(
        &self,
        token: &str,
        begin: impl Future<Output = Result<Started, Failure>>,
    ) -> Result<(), Failure> {
        let mut last = self.0.lock().await;
        match &*last {
            Some((known, _)) if known == token => return Ok(()),
            Some((_, Started::Process(task))) if !task.is_finished() => {
                return Err(Failure::conflict("an earlier talosctl is still upgrading the cell"));
            }
            _ => {}
        }
        *last = Some((token.to_owned(), begin.await?));
        Ok(())
    }

    pub(super) async fn report(
        &self,
        azure: Option<(&Arm, &Target<'_>)>,
    ) -> Result<Option<Run>, Failure> {
        let mut last = self.0.lock().await;
        let Some((token, started)) = &mut *last else { return Ok(None) };
        let outcome = match (&mut *started, azure) {
            (Started::Ended(outcome), _) => Some(outcome.clone()),
            (Started::Process(task), _) if task.is_finished() => Some(
                task.await.unwrap_or_else(|_| Err("it was interrupted inside the operator".into())),
            ),
            (Started::Process(_), _) => None,
            (Started::Operation(tracker), Some((arm, target))) => match arm
                .poll(target, tracker)
                .await
            {
                // Following takes a role on the resource group, and the resource tells enough without.
                Err(failure) if failure.kind == FailureKind::Refused => Some(Err(failure.message)),
                polled => polled?,
            },
            (Started::Operation(_), None) => Some(Err("the cell has left Azure".into())),
        };
        if let Some(outcome) = &outcome {
            *started = Started::Ended(outcome.clone());
        }
        Ok(Some(Run { token: token.clone(), outcome }))
    }
}
