//! The rules for disruption budgets.

use super::Review;
use crate::{
    Rule, Tier,
    finding::NO_BUDGET,
    object::{budget::Budget, field::Amount, pod::Pod, workload::Role},
};

const SET_ONE: &str = "give the budget maxUnavailable: 1, and no minAvailable";

/// `pods` is what a finding calls them.
pub(super) fn covers(review: &mut Review, rule: Rule, workload: Role, pod: &Pod, pods: &str) {
    let namespace = review.object.namespace();
    let mut budgets = review.index.budgets.selecting(namespace, &pod.labels).into_iter();
    let Some((name, budget)) = budgets.next() else {
        let fix = format!("add one in namespace {namespace} with maxUnavailable: 1");
        return review.fault(rule, format!("{NO_BUDGET} {pods}"), fix);
    };
    if let Some((other, _)) = budgets.next() {
        let message = format!("PodDisruptionBudgets {name} and {other} both select {pods}");
        return review.fault(rule, message, "keep one, because a pod with two cannot be evicted");
    }
    let has = match budget.max_unavailable {
        None => "no maxUnavailable".to_owned(),
        Some(Amount::Pods(1)) => return,
        // A percentage is rounded up, so any but zero allows an eviction.
        Some(amount) if !amount.is_zero() && workload != Role::Stateful => return,
        Some(amount) => format!("maxUnavailable: {amount}"),
    };
    // A finding that may only warn cannot stand for the budget's own.
    if review.tier == Tier::Core {
        review.report.blamed_budgets.insert((namespace, name));
    }
    review.fault(rule, format!("its PodDisruptionBudget {name} has {has}"), SET_ONE);
}

/// An operator may close its budget on purpose, while it moves the pods itself.
pub(super) fn allows_evictions(review: &mut Review, budget: &Budget) {
    let id = (review.object.namespace(), review.object.name());
    if budget.always_blocks() && !budget.has_operator && !review.report.blamed_budgets.contains(&id)
    {
        review.fault(Rule::Budget, "it allows no eviction, so no node can be drained", SET_ONE);
    }
}
