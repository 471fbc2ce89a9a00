//! A decision table: where the four quarters of a drained cell go.

use cellwise_api::Commit;
use cellwise_api::{Cluster, Method};
use serde_json::{from_value, json};

use super::{Fleet, Member, Purpose, Turn};

/// Drains cell `a` of cells `a`, `b`, `c`… that run the given commits, where `f` is the target and
/// `-` a cell that is out of service. Gives each quarter's stand-in, unless there is no room.
fn stand_ins(commits: &str, capacity: u8, purpose: Purpose) -> Option<String> {
    let cluster = |name: char| -> Cluster {
        from_value(
            json!({"name": name, "branch": name, "kubeConfig": {"secretRef": {"name": name}}}),
        )
        .unwrap()
    };
    let clusters: Vec<_> = ('a'..).take(commits.len()).map(cluster).collect();
    let commit = |digit: char| digit.to_string().repeat(40).parse::<Commit>().ok().map(Into::into);
    let members = clusters.iter().zip(commits.chars()).map(|(cluster, digit)| Member {
        cluster,
        method: if digit == '-' { Method::OutOfService } else { Method::Drain },
        capacity,
        commits: commit(digit),
        tips: None,
        target: commit('f'),
        version: None,
        turn: Turn::Waiting,
        is_expected_up: false,
        has_failed: false,
    });
    let fleet = Fleet {
        members: members.collect(),
        drained: Vec::new(),
        lists: &[],
        foreign: Vec::new(),
        last_resort: false,
    };
    let drained = fleet.without(&clusters[0].name, purpose).ok()?;
    Some(drained[0].stand_ins.iter().map(ToString::to_string).collect())
}

#[test]
fn quarters_go_where_their_clients_switch_once_and_there_is_room() {
    use Purpose::{AlreadyOut, Release, Rollback};
    let table = [
        // Among equals, the load is shared.
        ("111", 50, Release, Some("bcbc")),
        ("11111", 25, Release, Some("bcde")),
        // The same revision comes first, then the target, then one between the two.
        ("1f1", 100, Release, Some("cccc")),
        ("12f", 100, Release, Some("cccc")),
        // Room comes before all that.
        ("1f1", 50, Release, Some("ccbb")),
        // A rollback takes clients off the target.
        ("ff1", 100, Rollback, Some("cccc")),
        ("1-1", 100, Release, Some("cccc")),
        ("1-1", 50, Release, None),
        ("11", 99, Release, None),
        ("11", 99, Rollback, None),
        // Clients that have no cell are better off on a full one.
        ("11", 99, AlreadyOut, Some("bbbb")),
        ("1-", 100, AlreadyOut, None),
    ];
    for (commits, capacity, purpose, expected) in table {
        let found = stand_ins(commits, capacity, purpose);
        assert_eq!(found.as_deref(), expected, "{commits} at {capacity}% for {purpose:?}");
    }
}
