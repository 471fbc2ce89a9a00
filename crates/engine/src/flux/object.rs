//! What the fields that Flux's kinds have in common mean.

use cellwise_api::Truth;

use crate::world::{FluxCondition, FluxObject};

/// The reasons with which Ready is False while nothing is wrong with the object itself.
const ROUTINE: [&str; 3] = ["DependencyNotReady", "HealthCheckCanceled", "SourceNotReady"];

pub(super) fn is(condition: Option<&FluxCondition>, status: Truth) -> Option<&FluxCondition> {
    condition.filter(|condition| condition.status == status)
}

impl FluxObject {
    pub(super) fn has_handled_request(&self) -> bool {
        self.requested_at.is_none() || self.requested_at == self.handled_at
    }

    /// Flux advances `observedGeneration` only when a run succeeds or stalls.
    pub(super) fn has_finished_its_spec(&self) -> bool {
        self.observed_generation == self.generation
    }

    /// The condition, if it has this status and is about the latest spec.
    pub(super) fn current<'a>(
        &self,
        condition: Option<&'a FluxCondition>,
        status: Truth,
    ) -> Option<&'a FluxCondition> {
        is(condition, status).filter(|condition| condition.observed_generation == self.generation)
    }

    pub(super) fn is_ready(&self) -> bool {
        is(self.ready.as_ref(), Truth::True).is_some() && !self.is_stalled()
    }

    fn is_stalled(&self) -> bool {
        is(self.stalled.as_ref(), Truth::True).is_some()
    }

    /// Whether its last run ended without success, for whatever reason.
    pub(super) fn has_stopped_short(&self) -> bool {
        is(self.ready.as_ref(), Truth::False).is_some() || self.is_stalled()
    }

    /// Whether it is held up by another object, and not by a fault of its own.
    pub(super) fn is_held_up(&self) -> bool {
        is(self.ready.as_ref(), Truth::False)
            .is_some_and(|it| ROUTINE.contains(&it.reason.as_str()))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_stopped_short() && !self.is_held_up()
    }

    pub(super) fn has_failed_with(&self, reason: &str) -> bool {
        is(self.ready.as_ref(), Truth::False).is_some_and(|ready| ready.reason == reason)
    }

    pub(crate) fn readiness(&self) -> String {
        match &self.ready {
            Some(ready) => format!("Ready={:?}, {}: {}", ready.status, ready.reason, ready.message),
            None => "no Ready condition".into(),
        }
    }

    /// Why it will apply nothing, however long one waits.
    pub(crate) fn idleness(&self) -> Option<&'static str> {
        if self.deleting {
            Some("is being deleted")
        } else {
            self.suspended.then_some("is suspended")
        }
    }

    /// Why its run is not over or has not succeeded, whatever its revision.
    pub(super) fn unfinished(&self) -> Option<String> {
        if !self.is_ready() {
            Some(format!("has {}", self.readiness()))
        } else if !self.has_finished_its_spec() {
            Some("has not yet seen its latest spec".into())
        } else if !self.has_handled_request() {
            Some("has not yet handled the request to reconcile".into())
        } else {
            let running = self.current(self.ready.as_ref(), Truth::True).is_none()
                || is(self.reconciling.as_ref(), Truth::True).is_some();
            running.then(|| "is reconciling".into())
        }
    }
}
