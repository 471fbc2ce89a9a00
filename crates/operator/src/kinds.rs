//! What the loop needs to know of the two kinds that have a status.

use cellwise_api::{Environment, EnvironmentStatus, Note, Release, ReleaseStatus, audit};
use cellwise_engine::{
    Clock, Facts, Next,
    world::{Query, query},
};
use kube::Resource;
use serde::Serialize;

use crate::{context::Context, hub::Object};

pub(crate) trait Kind: Object {
    type Status: Serialize + PartialEq + Send + Sync;

    fn status(&self) -> Option<&Self::Status>;

    /// The name of the Environment that it is, or belongs to.
    fn environment(&self) -> &str;

    /// What each pass over it asks first, and so may ask while the object itself is read.
    fn first_query(&self) -> Option<Query> {
        None
    }

    fn step(&self, facts: &Facts, clock: &Clock) -> Next<Self::Status>;

    /// Adds the notes to the history of the status that is about to be stored, if it has one.
    fn append_to_history(
        &self,
        _context: &Context,
        _status: &mut Self::Status,
        _notes: Vec<Note>,
    ) -> Vec<audit::Entry> {
        Vec::new()
    }

    /// Tells the world what has just been stored.
    fn announce(&self, context: &Context, status: &Self::Status, entries: Vec<audit::Entry>);
}

impl Kind for Release {
    type Status = ReleaseStatus;

    fn status(&self) -> Option<&ReleaseStatus> {
        self.status.as_ref()
    }

    fn environment(&self) -> &str {
        self.spec.environment.as_str()
    }

    fn first_query(&self) -> Option<Query> {
        Some(query::Environment { name: self.spec.environment.clone() }.into())
    }

    fn step(&self, facts: &Facts, clock: &Clock) -> Next<ReleaseStatus> {
        cellwise_engine::step(self, facts, clock)
    }

    fn append_to_history(
        &self,
        context: &Context,
        status: &mut ReleaseStatus,
        notes: Vec<Note>,
    ) -> Vec<audit::Entry> {
        let uid = self.metadata.uid.as_deref().unwrap_or_default();
        let no_status = ReleaseStatus::default();
        context.audit_key.append(uid, self.status.as_ref().unwrap_or(&no_status), status, notes)
    }

    fn announce(&self, context: &Context, status: &ReleaseStatus, entries: Vec<audit::Entry>) {
        context.metrics.count_status_change(self, status, &entries);
        for entry in entries {
            let note = &entry.note;
            tracing::info!(
                target: "cellwise::audit",
                uid = self.metadata.uid,
                sequence = entry.sequence,
                kind = ?note.kind,
                reason = %note.reason,
                cell = note.cell.as_ref().map(cellwise_api::CellName::as_str),
                hash = entry.hash,
                "{}",
                note.message
            );
            context.events.publish(self.object_ref(&()), entry.note);
        }
    }
}

impl Kind for Environment {
    type Status = EnvironmentStatus;

    fn status(&self) -> Option<&EnvironmentStatus> {
        self.status.as_ref()
    }

    fn environment(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn step(&self, facts: &Facts, clock: &Clock) -> Next<EnvironmentStatus> {
        cellwise_engine::step_environment(self, facts, clock)
    }

    fn announce(&self, _: &Context, status: &EnvironmentStatus, _: Vec<audit::Entry>) {
        let ready = status.conditions.first();
        if let Some(ready) =
            ready.filter(|_| ready != self.status.as_ref().and_then(|old| old.conditions.first()))
        {
            tracing::info!(ready = ?ready.status, reason = %ready.reason, "{}", ready.message);
        }
    }
}
