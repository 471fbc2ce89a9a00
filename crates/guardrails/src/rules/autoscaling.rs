//! What autoscalers may do to a workload. Their minimums are judged with its replicas.

use super::Review;
use crate::{
    Kind, Rule, labels,
    object::{
        Body,
        autoscaler::{Horizontal, Target, Vertical},
        workload::Role,
    },
};

pub(super) fn horizontal<'a>(review: &mut Review<'a, '_>, autoscaler: &'a Horizontal) {
    let target = &autoscaler.target;
    if autoscaler.follows_load && is_stateful(review, target) {
        let message = format!("it scales the stateful workload {} on load", target.name);
        review.fault(Rule::Resources, message, or_relabel("remove it and set spec.replicas"));
    }
}

pub(super) fn vertical<'a>(review: &mut Review<'a, '_>, autoscaler: &'a Vertical) {
    let Vertical { target, only_recommends, policies } = autoscaler;
    if *only_recommends {
        return;
    }
    if is_stateful(review, target) {
        let message = format!("it resizes the stateful workload {}", target.name);
        let fix = or_relabel("set updatePolicy.updateMode: \"Off\"");
        return review.fault(Rule::Resources, message, fix);
    }
    let fix = "set minAllowed and maxAllowed in resourcePolicy.containerPolicies, for each container or \"*\"";
    if policies.is_empty() {
        return review.fault(Rule::Resources, "it has no bounds", fix);
    }
    let pod = review.index.workload(review.object.namespace(), target).and_then(Body::pod);
    let containers =
        pod.into_iter().flat_map(|pod| &pod.containers).map(|container| &container.name);
    let unlisted = containers.filter(|name| {
        !policies.iter().any(|policy| policy.container == **name || policy.container == "*")
    });
    let unbounded =
        policies.iter().filter(|policy| !policy.is_bounded).map(|policy| &policy.container);
    for name in unbounded.chain(unlisted) {
        review.fault(Rule::Resources, format!("it lacks bounds for container {name}"), fix);
    }
}

fn is_stateful<'a>(review: &Review<'a, '_>, target: &'a Target) -> bool {
    let workload = review.index.workload(review.object.namespace(), target);
    target.kind == Some(Kind::StatefulSet) && !target.said_to_consume
        || matches!(workload, Some(Body::Replicated(replicated)) if replicated.role == Role::Stateful)
}

fn or_relabel(fix: &str) -> String {
    format!("{fix}; for a consumer, label both objects {}: consumer", labels::WORKLOAD)
}
