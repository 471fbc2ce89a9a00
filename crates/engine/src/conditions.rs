//! The conditions of a Release or an Environment.

use cellwise_api::{Condition, ConditionKind, Message, Reason, Truth};
use jiff::Timestamp;

/// New conditions, which keep the transition times of those in `old` that hold as before.
pub(crate) fn conditions(
    old: &[Condition],
    truths: &[(ConditionKind, Truth)],
    reason: Reason,
    message: &str,
    observed_generation: i64,
    now: Timestamp,
) -> Vec<Condition> {
    let message = Message::new(message);
    let condition = |&(kind, status): &(ConditionKind, Truth)| {
        let unchanged = old.iter().find(|old| (old.kind, old.status) == (kind, status));
        let last_transition_time = unchanged.map_or(now, |old| old.last_transition_time);
        Condition {
            kind,
            status,
            reason,
            message: message.clone(),
            observed_generation,
            last_transition_time,
        }
    };
    truths.iter().map(condition).collect()
}
