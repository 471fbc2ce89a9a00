//! The two reasons to stop deciding. They are errors, so that `?` carries them out of a pass.

use super::on::WaitingOn;

/// A question has no answer yet. The pass has noted it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need;

#[derive(Debug, Clone)]
pub(crate) enum Stop {
    Need,
    Wait(WaitingOn),
}

impl From<Need> for Stop {
    fn from(_: Need) -> Self {
        Self::Need
    }
}

impl<Wait: Into<WaitingOn>> From<Wait> for Stop {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait.into())
    }
}

/// Splits a stop into its two meanings, for a caller that goes on in spite of a wait.
pub(crate) fn waiting<T>(result: Result<T, Stop>) -> Result<Result<T, WaitingOn>, Need> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Wait(wait)) => Ok(Err(wait)),
        Err(Stop::Need) => Err(Need),
    }
}
