//! What the fields that Flux's kinds have in common mean.

use cellwise_api::Truth;

use crate::{FluxCondition, FluxObject};

/// The reasons with which Ready is False while nothing is wrong with the object itself.
const ROUTINE: [&str; 3] = ["DependencyNotReady", "HealthCheckCanceled", "SourceNotReady"];

fn is(condition: Option<&FluxCondition>, status: Truth) -> Option<&FluxCondition> {
    condition.filter(|condition| condition.status == status)
}

impl FluxObject {
    /// Whether it has run since it was last asked to.
    pub fn has_handled_request(&self) -> bool {
        self.requested_at.is_none() || self.requested_at == self.handled_at
    }

    /// Whether a run on its latest spec has ended. Flux advances `observedGeneration` only when a run succeeds or stalls.
    pub fn has_finished_its_spec(&self) -> bool {
        self.observed_generation == self.generation
    }

    /// The condition, if it has this status and is about the latest spec.
    pub fn current<'a>(
        &self,
        condition: Option<&'a FluxCondition>,
        status: Truth,
    ) -> Option<&'a FluxCondition> {
        is(condition, status).filter(|condition| condition.observed_generation == self.generation)
    }

    /// Whether it is Ready and not stalled, for whichever spec.
    pub fn is_ready(&self) -> bool {
        is(self.ready.as_ref(), Truth::True).is_some() && !self.is_stalled()
    }

    fn is_stalled(&self) -> bool {
        is(self.stalled.as_ref(), Truth::True).is_some()
    }

    /// Whether its last run ended without success, for whatever reason.
    pub fn has_stopped_short(&self) -> bool {
        is(self.ready.as_ref(), Truth::False).is_some() || self.is_stalled()
    }

    /// Whether it is held up by another object, and not by a fault of its own.
    pub fn is_held_up(&self) -> bool {
        is(self.ready.as_ref(), Truth::False)
            .is_some_and(|ready| ROUTINE.contains(&ready.reason.as_str()))
    }

    /// Whether its last run fell short by a fault of its own.
    pub fn has_failed(&self) -> bool {
        self.has_stopped_short() && !self.is_held_up()
    }

    /// Whether Ready is False for this reason.
    pub fn has_failed_with(&self, reason: &str) -> bool {
        is(self.ready.as_ref(), Truth::False).is_some_and(|ready| ready.reason == reason)
    }

    /// Its Ready condition, for a message.
    pub fn readiness(&self) -> String {
        match &self.ready {
            Some(ready) => format!("Ready={:?}, {}: {}", ready.status, ready.reason, ready.message),
            None => "no Ready condition".into(),
        }
    }

    /// Why it will apply nothing, however long one waits.
    pub fn idleness(&self) -> Option<&'static str> {
        if self.deleting {
            Some("is being deleted")
        } else {
            self.suspended.then_some("is suspended")
        }
    }

    /// Why its run is not over or has not succeeded, whatever its revision.
    pub fn unfinished(&self) -> Option<String> {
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
