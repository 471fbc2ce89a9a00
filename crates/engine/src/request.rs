//! What a Release asks for, read together with its Environment.

use cellwise_api::{CellName, Duration, EnvironmentSpec, Gate, GateMode, Release, ReleaseSpec};

pub(crate) fn uid(release: &Release) -> &str {
    release.metadata.uid.as_deref().unwrap_or_default()
}

pub(crate) fn name(release: &Release) -> &str {
    release.metadata.name.as_deref().unwrap_or_default()
}

/// Whether the spec has changed since the stored status was written.
pub(crate) fn is_edited(release: &Release) -> bool {
    release.status.as_ref().map(|status| status.observed_generation) != release.metadata.generation
}

/// The gates that can hold the Release up or fail it.
pub(crate) fn enforced_gates<'a>(
    environment: &'a EnvironmentSpec,
    release: &'a ReleaseSpec,
) -> impl Iterator<Item = &'a Gate> {
    let gates = environment.gates.iter();
    gates.filter(|gate| gate.mode == GateMode::Enforce && !release.waives(&gate.name))
}

/// The hold after each quarter.
pub(crate) fn quarter_hold(environment: &EnvironmentSpec, release: &ReleaseSpec) -> Duration {
    if release.urgent { environment.soak.urgent.quarter } else { environment.soak.quarter }
}

/// The soak of a cell that has none of its own.
pub(crate) fn default_soak(environment: &EnvironmentSpec, release: &ReleaseSpec) -> Duration {
    if release.urgent { environment.soak.urgent.cell } else { environment.soak.cell }
}

/// The soak of one cell.
pub(crate) fn soak_of(
    environment: &EnvironmentSpec,
    release: &ReleaseSpec,
    cell: &CellName,
) -> Duration {
    let own = environment.cell(cell).and_then(|cell| cell.soak).filter(|_| !release.urgent);
    own.unwrap_or(default_soak(environment, release))
}
