//! Whether a cell's release may begin now.

use cellwise_api::{EnvironmentSpec, ReleaseSpec, ReleaseStatus};

use crate::{
    pass::Pass,
    procedure::{Caution, caution},
    wait::{StartWait, Stop},
};

/// Waits unless a window is open. Urgent Releases and rollbacks need none.
pub(crate) fn require_open(
    pass: &Pass<'_>,
    environment: &EnvironmentSpec,
    release: &ReleaseSpec,
    status: &ReleaseStatus,
) -> Result<(), Stop> {
    if release.urgent || caution(release.change()) == Caution::Undoing {
        return Ok(());
    }
    // A window that does not parse is a fault of the Environment, which stops the Release earlier.
    let opens = environment
        .windows
        .iter()
        .filter_map(|window| window.next_open(pass.clock.pass_began).ok());
    match opens.min() {
        Some(opens) if !pass.reached(opens) => {
            Err(StartWait::Window { opens, has_started: status.started_at.is_some() }.into())
        }
        _ => Ok(()),
    }
}
