use serde_json::{Value, json};

use super::*;

/// `total` nodes with these labels, of which `healthy` have no fault.
fn nodes(labels: &[(&str, &str)], healthy: usize, total: usize) -> Vec<Node> {
    let node = |index| Node {
        kubelet: None,
        name: format!("node-{index}"),
        labels: labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        faults: if index < healthy { Vec::new() } else { vec![NodeFault::NotReady] },
    };
    (0..total).map(node).collect()
}

fn result(name: CheckName, rules: Value, nodes: &[Node]) -> CheckResult {
    check(Some(&serde_json::from_value(rules).unwrap()), nodes)
        .into_iter()
        .find(|finding| finding.0 == name)
        .unwrap()
        .1
}

fn passes(name: CheckName, rules: Value, nodes: &[Node]) -> bool {
    result(name, rules, nodes) == CheckResult::Passed
}

#[test]
fn only_a_spare_may_be_cordoned_and_it_may_be_nothing_else() {
    use NodeFault::{Cordoned, Degraded, NotReady, PoweredOff};
    for (spare, faults, expected) in [
        ("no", vec![], true),
        ("no", vec![Cordoned], false),
        ("no", vec![NotReady], false),
        ("no", vec![PoweredOff], false),
        ("no", vec![Degraded("DiskPressure".into())], false),
        ("yes", vec![Cordoned], true),
        ("yes", vec![NotReady], false),
        ("yes", vec![PoweredOff, Cordoned], false),
    ] {
        let mut all = nodes(&[(CONTROL_PLANE_LABELS[0], ""), ("spare", spare)], 3, 3);
        all[2].faults.clone_from(&faults);
        let rules = json!({"spareSelector": {"matchLabels": {"spare": "yes"}}});
        assert_eq!(
            passes(CheckName::ControlPlaneNodes, rules, &all),
            expected,
            "{spare} {faults:?}"
        );
    }
}

#[test]
fn a_managed_control_plane_is_skipped_and_not_passed() {
    assert_eq!(
        result(CheckName::ControlPlaneNodes, json!({}), &nodes(&[], 3, 3)),
        CheckResult::Skipped
    );
}

#[test]
fn management_needs_half_plus_one_in_each_group_and_three_quarters_of_all() {
    for (groups, expected) in [
        ([(3, 4), (20, 20)], true),
        ([(2, 4), (20, 20)], false),
        ([(3, 5), (20, 20)], true),
        ([(2, 5), (20, 20)], false),
        ([(1, 2), (20, 20)], false),
        ([(3, 4), (3, 4)], true),
        ([(37, 50), (38, 50)], true),
        ([(37, 50), (37, 50)], false),
        ([(0, 0), (0, 0)], false),
    ] {
        let group = |name, (healthy, total)| {
            nodes(&[("role", "management"), ("group", name)], healthy, total)
        };
        let all =
            [group("a", groups[0]), group("b", groups[1]), nodes(&[("group", "a")], 0, 9)].concat();
        let selector = json!({"matchExpressions": [{"key": "role", "operator": "In", "values": ["management"]}]});
        let rules = json!({"management": {"selector": selector, "groupLabel": "group"}});
        assert_eq!(passes(CheckName::ManagementNodes, rules, &all), expected, "{groups:?}");
    }
}

#[test]
fn each_rack_must_exceed_its_threshold_or_be_wholly_healthy() {
    for (threshold, healthy, total, expected) in [
        (json!(8), 9, 10, true),
        (json!(8), 8, 10, false),
        (json!(8), 4, 4, true),
        (json!("80%"), 9, 10, true),
        (json!("80%"), 8, 10, false),
        (json!("80%"), 5, 6, true),
        (json!("100%"), 10, 10, true),
        (json!("100%"), 9, 10, false),
        (json!("0%"), 1, 10, true),
        (json!("0%"), 0, 10, false),
    ] {
        let not_compute = nodes(&[("rack", "a"), (CONTROL_PLANE_LABELS[0], "")], 9, 9);
        let all =
            [nodes(&[("rack", "a")], healthy, total), nodes(&[("rack", "b")], 50, 50), not_compute]
                .concat();
        let rules = json!({"compute": {"rackLabel": "rack", "threshold": threshold}});
        assert_eq!(
            passes(CheckName::ComputeNodes, rules, &all),
            expected,
            "{healthy} of {total} against {threshold}"
        );
    }
}
