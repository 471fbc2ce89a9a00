//! What keeps a stage from going on.

use cellwise_api::Reason;

use crate::wait::{Need, Stop, WaitingOn};

/// It is an error, so that `?` carries it to the scheduler.
#[derive(Debug, Clone)]
pub(crate) enum Interruption {
    Need,
    Waiting(WaitingOn),
    Failed(CellFailure),
}

/// Why a cell's revision does not do. The scheduler decides what follows.
#[derive(Debug, Clone)]
pub(crate) struct CellFailure {
    pub reason: Reason,
    pub what: String,
}

impl Interruption {
    pub fn failed(reason: Reason, what: impl Into<String>) -> Self {
        Self::Failed(CellFailure { reason, what: what.into() })
    }
}

impl From<Need> for Interruption {
    fn from(_: Need) -> Self {
        Self::Need
    }
}

impl From<WaitingOn> for Interruption {
    fn from(wait: WaitingOn) -> Self {
        Self::Waiting(wait)
    }
}

impl From<Stop> for Interruption {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Need => Self::Need,
            Stop::Wait(wait) => Self::Waiting(wait),
        }
    }
}
