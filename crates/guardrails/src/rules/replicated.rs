//! The rules for Deployments and StatefulSets, by their role.

use super::{Review, budget, placement, pod};
use crate::{
    Kind, Rule, labels,
    object::{
        field::Amount,
        workload::{Home, Replicated, Role, Strategy},
    },
};

pub(super) fn check<'a>(review: &mut Review<'a, '_>, workload: &'a Replicated) {
    let template = &workload.pod;
    let autoscalers = review.index.autoscalers(review.object);
    match workload.role {
        Role::Serving => {
            replicas(review, Rule::Replicas, workload, 2);
            pod::spread(review, template, "kubernetes.io/hostname");
            budget::covers(review, Rule::Budget, workload);
            rolling(review, Rule::Rollout, workload);
            surges(review, workload);
            pod::readiness(review, Rule::Probes, template);
            pod::liveness(review, Rule::Probes, template);
            pod::shutdown(review, template);
        }
        Role::Stateful => {
            replicas(review, Rule::Replicas, workload, 3);
            pod::spread(review, template, "topology.kubernetes.io/zone");
            budget::covers(review, Rule::Budget, workload);
            if !workload.has_operator {
                rolling(review, Rule::Rollout, workload);
            }
            pod::readiness(review, Rule::Probes, template);
            pod::shutdown(review, template);
            pod::fixed_memory(review, template);
        }
        Role::Consumer => {
            replicas(review, Rule::Consumer, workload, 1);
            // The minimum decides, or a live consumer's verdict would change with its load.
            let fewest = autoscalers.iter().map(|(_, autoscaler)| autoscaler.minimum).min();
            if fewest.unwrap_or(workload.initial_replicas()) >= 2 {
                budget::covers(review, Rule::Consumer, workload);
            }
            rolling(review, Rule::Consumer, workload);
            pod::readiness(review, Rule::Consumer, template);
            pod::liveness(review, Rule::Consumer, template);
            finishes_message(review, workload);
        }
    }
    if workload.initial_replicas() > 0 || autoscalers.iter().any(|(_, autoscaler)| autoscaler.wakes)
    {
        placement::home_cell(review, &workload.home, "set replicas: 0 and pause any ScaledObject");
    }
}

fn replicas(review: &mut Review, rule: Rule, workload: &Replicated, needed: u64) {
    let may_stop = workload.role == Role::Serving || matches!(workload.home, Home::Cell(_));
    let too_few = |count: &u64| *count < needed && !(*count == 0 && may_stop);
    let autoscalers = review.index.autoscalers(review.object);
    // A stated count matters under an autoscaler too, because every apply sets it again.
    let is_required = autoscalers.is_empty() || workload.role == Role::Stateful;
    let stated = if is_required { Some(workload.initial_replicas()) } else { workload.replicas };
    if let Some(count) = stated.filter(too_few) {
        let default = if workload.replicas.is_none() { " by default" } else { "" };
        let fix = match workload.role {
            Role::Stateful => format!("set spec.replicas to {needed} or more"),
            Role::Serving | Role::Consumer => {
                format!(
                    "set spec.replicas to {needed} or more, or leave it out and use an autoscaler"
                )
            }
        };
        review.fault(rule, format!("replicas is {count}{default}, and it needs {needed}"), fix);
    }
    for (object, autoscaler) in autoscalers {
        if let Some(count) =
            [autoscaler.minimum].into_iter().chain(autoscaler.at_rest).find(too_few)
        {
            let kind = object.kind();
            let name = object.name();
            let fix = match kind {
                Kind::ScaledObject => format!(
                    "set its minReplicaCount to {needed} or more, and no lower idle or paused count{}",
                    if may_stop { " but 0" } else { "" }
                ),
                _ => format!("set its minReplicas to {needed} or more"),
            };
            let message = format!("{kind} {name} can scale it to {count}, and it needs {needed}");
            review.fault(rule, message, fix);
        }
    }
}

fn rolling(review: &mut Review, rule: Rule, workload: &Replicated) {
    let Strategy::Other(strategy) = &workload.strategy else { return };
    let fix = match workload.role {
        Role::Serving => "use RollingUpdate with maxUnavailable: 0".to_owned(),
        Role::Consumer => "use RollingUpdate".to_owned(),
        Role::Stateful => {
            format!(
                "use RollingUpdate, or name its operator in the annotation {}",
                labels::ROLLED_BY
            )
        }
    };
    review.fault(rule, format!("its update strategy is {strategy}"), fix);
}

/// A percentage that rounds down to zero does not count: it stops doing so when the workload grows.
fn surges(review: &mut Review, workload: &Replicated) {
    let Strategy::Rolling { max_unavailable, max_surge } = workload.strategy else { return };
    let fix = "set spec.strategy.rollingUpdate to {maxUnavailable: 0, maxSurge: 1}";
    match max_unavailable {
        None => review.fault(Rule::Rollout, "maxUnavailable is 25% by default", fix),
        Some(amount) if !amount.is_zero() => {
            review.fault(Rule::Rollout, format!("maxUnavailable is {amount}"), fix);
        }
        Some(_) => {}
    }
    if max_surge.is_some_and(Amount::is_zero) {
        review.fault(Rule::Rollout, "maxSurge is 0", fix);
    }
}

fn finishes_message(review: &mut Review, workload: &Replicated) {
    let Some(text) = &workload.longest_message else { return };
    let grace = workload.pod.grace_seconds;
    match text.parse::<u64>() {
        Ok(longest) if grace > longest => {}
        Ok(longest) => review.fault(
            Rule::Consumer,
            format!(
                "its grace period of {grace}s is no longer than its longest message, {longest}s"
            ),
            format!("set terminationGracePeriodSeconds above {longest}"),
        ),
        Err(_) => review.fault(
            Rule::Consumer,
            format!("the annotation {} is {text:?}", labels::LONGEST_MESSAGE),
            "write a whole number of seconds, such as \"90\"",
        ),
    }
}
