//! Many objects, or many entries of one.

use cellwise_api::{Duration, Environment, NoteKind, Release, ReleaseStatus, Truth};
use kube::ResourceExt;

use super::{Look, Tone, phase, plain, text::span};

pub(crate) fn environments(all: &[Environment], look: Look) -> String {
    let rows = all.iter().flat_map(|environment| {
        let status = environment.status.clone().unwrap_or_default();
        let state = match (status.conditions.first(), &status.claim) {
            (Some(ready), _) if ready.status != Truth::True => {
                look.paint(Tone::Bad, &ready.message)
            }
            (_, Some(claim)) => look.paint(Tone::Busy, format!("releasing {}", claim.name)),
            (Some(_), None) => look.paint(Tone::Good, "idle"),
            (None, None) => look.paint(Tone::Faint, "not yet seen by the operator"),
        };
        let mut first = Some((environment.name_any(), state));
        environment.spec.clusters().map(move |(cluster, _)| {
            let cell_status = status.cell(&cluster.name);
            let traffic = match (
                environment.spec.cell(&cluster.name),
                cell_status.and_then(|cell| cell.drained_by.as_ref()),
            ) {
                (None, _) => look.paint(Tone::Faint, "stateful"),
                (Some(cell), _) if cell.out_of_service.is_some() => {
                    look.paint(Tone::Warn, "out of service")
                }
                (_, Some(release)) => look.paint(Tone::Warn, format!("drained by {release}")),
                (_, None) => "serving".into(),
            };
            let (name, state) = first.take().unwrap_or_default();
            [
                name,
                cluster.name.to_string(),
                cell_status.map_or("-", |cell| cell.commit.short()).into(),
                traffic,
                state,
            ]
        })
    });
    look.table(["ENVIRONMENT", "CELL", "COMMIT", "TRAFFIC", "STATE"], rows)
}

pub(crate) fn releases(all: &[Release], look: Look) -> String {
    let rows = all.iter().map(|release| {
        let status = release.status.clone().unwrap_or_default();
        let took = status
            .started_at
            .map(|start| span(Duration::between(start, status.completed_at.unwrap_or(look.now))));
        let detail = match (&status.in_hand, &status.failure) {
            (Some(at), _) => plain(format!(
                "{} {:?} {}",
                at.cell,
                at.step,
                at.traffic.as_deref().unwrap_or_default()
            )),
            (None, Some(failure)) => plain(&failure.message),
            (None, None) => status
                .reason
                .map(|reason| reason.to_string())
                .filter(|reason| *reason != phase(status.phase, Look { color: false, ..look }))
                .unwrap_or_default(),
        };
        let age = look.ago(release.creation_timestamp().map(|time| time.0));
        [
            release.name_any(),
            release.spec.environment.to_string(),
            plain(&status.change),
            phase(status.phase, look),
            age,
            took.unwrap_or_default(),
            detail,
        ]
    });
    look.table(["RELEASE", "ENVIRONMENT", "CHANGE", "PHASE", "AGE", "TOOK", "DETAIL"], rows)
}

pub(crate) fn history(status: &ReleaseStatus, look: Look) -> String {
    let rows = status.history.iter().map(|entry| {
        let note = &entry.note;
        let tone = match note.kind {
            NoteKind::Request | NoteKind::Approval => Tone::Strong,
            NoteKind::Decision => Tone::Good,
            NoteKind::Effect => Tone::Busy,
            NoteKind::Warning => Tone::Warn,
            NoteKind::Refusal => Tone::Bad,
        };
        let time = note.time.strftime("%F %T").to_string();
        let cell = note.cell.as_ref().map(ToString::to_string).unwrap_or_default();
        [
            entry.sequence.to_string(),
            time,
            look.paint(tone, format!("{:?}", note.kind)),
            note.reason.to_string(),
            cell,
            plain(&note.message),
        ]
    });
    let folded = status.audit.as_ref().map(|seal| seal.folded).filter(|folded| *folded > 0);
    let folded = folded.map(|last| {
        format!("Entries 1 to {last} are folded into a checkpoint; the operator's log has them.\n")
    });
    folded.unwrap_or_default()
        + &look.table(["#", "TIME (UTC)", "KIND", "REASON", "CELL", "MESSAGE"], rows)
}
