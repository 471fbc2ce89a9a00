//! Whether the hub's admission policy ties each Approval to its creator.

use cellwise_api::APPROVAL_POLICY;
use jiff::Timestamp;
use k8s_openapi::{
    api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

const APPROVER_RULE: &str = "object.spec.approver == request.userInfo.username";

/// Since when every new Approval has had to name its own creator.
pub fn in_force_since(
    policy: &ValidatingAdmissionPolicy,
    binding: &ValidatingAdmissionPolicyBinding,
) -> Option<Timestamp> {
    let written = last_written(&policy.metadata).max(last_written(&binding.metadata));
    written.filter(|_| is_in_force(policy, binding) == Some(true))
}

/// An edit may have just restored a policy that was weakened, so it counts like a creation.
fn last_written(meta: &ObjectMeta) -> Option<Timestamp> {
    let edits = meta
        .managed_fields
        .iter()
        .flatten()
        .filter(|it| it.subresource.is_none() && meta.generation > Some(1));
    edits.filter_map(|it| it.time.as_ref()).chain(&meta.creation_timestamp).map(|time| time.0).max()
}

fn is_in_force(
    policy: &ValidatingAdmissionPolicy,
    binding: &ValidatingAdmissionPolicyBinding,
) -> Option<bool> {
    let (policy, binding) = (policy.spec.as_ref()?, &binding.spec);
    let has = |list: &Option<Vec<String>>, item: &str| {
        list.iter().flatten().any(|it| it == item || it == "*")
    };
    let constraints = policy.match_constraints.as_ref()?;
    let covers_approvals = constraints.resource_rules.iter().flatten().any(|rule| {
        has(&rule.api_groups, "cellwise.dev")
            && has(&rule.api_versions, "v1alpha1")
            && has(&rule.resources, "approvals")
            && has(&rule.operations, "CREATE")
            && rule.resource_names.is_none()
    });
    let selectors = [&constraints.namespace_selector, &constraints.object_selector];
    let binding = binding.as_ref()?;
    let no_exceptions = selectors
        .into_iter()
        .flatten()
        .all(|it| it.match_labels.is_none() && it.match_expressions.is_none())
        && constraints.exclude_resource_rules.is_none()
        && policy.match_conditions.is_none()
        && binding.match_resources.is_none();
    Some(
        covers_approvals
            && no_exceptions
            && policy.validations.iter().flatten().any(|it| it.expression == APPROVER_RULE)
            && binding.policy_name.as_deref() == Some(APPROVAL_POLICY)
            && has(&binding.validation_actions, "Deny"),
    )
}
