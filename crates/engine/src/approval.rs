//! The plan's digest, and the Approvals that name it.

use cellwise_api::{
    APPROVAL_POLICY, Approved, ChangeKind, Digest, EnvironmentSpec, Message, Name, NoteKind, Phase,
    PlannedCell, Reason, Release, ReleaseStatus,
};
use serde_json::json;

use crate::{
    pass::Pass,
    release,
    wait::{Stop, Wait},
    world::{created, query},
};

/// What an approver consents to.
pub fn digest(release: &Release, environment: &EnvironmentSpec, cells: &[PlannedCell]) -> Digest {
    let spec = &release.spec;
    let cells: Vec<_> = cells.iter().map(|cell| (&cell.cluster, cell.method, &cell.to)).collect();
    let mut waived: Vec<&Name> = spec.waived_gates.iter().map(|waiver| &waiver.name).collect();
    waived.sort();
    let mut plan = json!([
        release::uid(release),
        [&spec.commit],
        [&spec.rollback_of],
        cells,
        &environment.gates,
        [spec.urgent, spec.in_place],
        spec.safeguard_mode,
        waived,
    ]);
    // Only where there is one, so that the digests of stored Approvals stay as they are.
    if let Some((items, upgrade)) = plan.as_array_mut().zip(spec.upgrade) {
        items.push(json!(upgrade));
    }
    if let Some(items) = plan.as_array_mut().filter(|_| !spec.retires.is_empty()) {
        items.push(json!({"retires": spec.retires}));
    }
    Digest::of(plan.to_string().as_bytes())
}

pub(crate) fn is_required(release: &Release, environment: &EnvironmentSpec) -> bool {
    let kind =
        if release.spec.upgrade.is_some() { ChangeKind::Upgrade } else { ChangeKind::Commit };
    environment.approval.required_for.contains(&kind)
}

/// Waits unless the plan in `status` is approved, or needs no Approval.
pub(crate) fn require(
    pass: &Pass<'_>,
    release: &Release,
    environment: &EnvironmentSpec,
    status: &mut ReleaseStatus,
) -> Result<(), Stop> {
    let Some(digest) = status.plan.as_ref().map(|plan| &plan.digest) else { return Ok(()) };
    if !is_required(release, environment)
        || status.approval.as_ref().is_some_and(|approved| approved.plan_digest == *digest)
    {
        return Ok(());
    }
    let name = release::name(release);
    let approvals = pass.get(query::Approvals { release: name.into() }, Reason::HubUnavailable);
    let policy = pass.get(query::ApprovalPolicy {}, Reason::HubUnavailable);
    let (approvals, policy) = (approvals?, *policy?);
    let wait = |reason, message| Wait::phase(Phase::AwaitingApproval, reason, message).stop();
    if policy.is_none() {
        let message = format!(
            "Approvals do not count, because the ValidatingAdmissionPolicy {APPROVAL_POLICY} or its binding \
             is missing or altered; apply deploy/hub/approval-policy.yaml, and then approve plan {digest}"
        );
        return wait(Reason::ApprovalPolicyMissing, message);
    }
    let for_this_plan = || approvals.iter().filter(|approval| approval.spec.plan_digest == *digest);
    // Anyone could have written the name in one that is older than the policy.
    let Some(approval) = for_this_plan().find(|approval| created(&approval.metadata) > policy)
    else {
        let why = if for_this_plan().next().is_some() {
            "its Approval is older than the admission policy, and does not count; "
        } else if approvals.is_empty() {
            ""
        } else {
            "an existing Approval is for another plan; "
        };
        let message =
            format!("{why}create an Approval with release {name} and planDigest {digest}");
        return wait(Reason::ApprovalRequired, message);
    };
    let (approver, object) =
        (&approval.spec.approver, approval.metadata.name.as_deref().unwrap_or_default());
    let message = format!("{approver} approved plan {digest} in Approval {object}");
    pass.note(NoteKind::Approval, Reason::Approved, None, message);
    status.approval =
        Some(Approved { approver: Message::new(approver), plan_digest: digest.clone() });
    Ok(())
}
