//! Outside systems that fail, refuse, and are written to by others.

use cellwise_lab::{EndpointId, EndpointSetting, EndpointStatus, Fault, Handling};
use serde_json::{Value, json};

use crate::fleet::{Fleet, assert_says, printed, text};

#[tokio::test]
async fn a_refused_rewind_halts_with_the_cell_drained_and_finishes_when_the_rule_is_lifted() {
    let fleet = Fleet::of(2).await;
    let smoke = &fleet.commits.smoke;
    fleet.inject(Fault::GitRefusesRewinds).await.unwrap();
    fleet.release("bad", smoke).await;
    let status = fleet.phase("bad", "Halted").await;
    assert_says(text(&status["message"]), &["az1 stays drained", "hook declined", "force push"]);
    let mut own = fleet.endpoints().into_iter().filter(|(id, _)| id.endpoint == "az1");
    assert!(own.all(|(_, setting)| setting.status == EndpointStatus::Disabled));
    assert_eq!(fleet.object("Environment", "lab").await["status"]["cells"][0]["drainedBy"], "bad");

    fleet.clear(Fault::GitRefusesRewinds).await.unwrap();
    fleet.phase("bad", "RolledBack").await;
    fleet.assert_az1_alone_went_there_and_back(smoke);
    fleet.assert_all_serve(&fleet.commits.start).await;
    fleet.assert_no_request_failed();
}

/// The arguments of every process on this machine, as `ps` would show them.
fn process_arguments() -> String {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok())
        .collect()
}

#[tokio::test]
async fn passing_faults_neither_fail_a_good_release_nor_leak_a_secret() {
    let fleet = Fleet::of(2).await.without_gates().await;
    let good = &fleet.commits.good;
    fleet.edit_environment(json!({"soak": {"cell": "1h"}, "rolloutGrace": "5m"})).await;
    for fault in [
        Fault::AzureThrottles { requests: 2 },
        Fault::AzureConflicts { requests: 2 },
        Fault::AzureLosesReplies { requests: 1 },
    ] {
        fleet.inject(fault).await.unwrap();
    }
    fleet.release("good", good).await;
    fleet.step("good", "az1", "Returning").await;
    fleet.inject(Fault::AzureFails { requests: 3 }).await.unwrap();
    fleet.inject(Fault::AzureSlow { requests: 1, seconds: 6 }).await.unwrap();
    fleet.step("good", "az1", "Soaking").await;

    let mut seen = String::new();
    let is = |reason: &'static str| move |status: &Value| status["reason"] == reason;
    let cell = Fault::ApiServerDown { cell: "az1".into() };
    fleet.inject(cell.clone()).await.unwrap();
    seen += &fleet.until("good", "without its cell", is("CellUnavailable")).await.to_string();
    fleet.clear(cell).await.unwrap();
    fleet.inject(Fault::GitHangs).await.unwrap();
    fleet.edit_environment(json!({"soak": {"cell": "0s"}})).await;
    let hanging = std::cell::RefCell::new(String::new());
    let without_git = fleet.until("good", "without Git, with a git process", |status| {
        let arguments = process_arguments();
        if arguments.contains(&fleet.info().git.url) {
            hanging.replace(arguments);
        }
        is("GitUnavailable")(status) && !hanging.borrow().is_empty()
    });
    seen += &without_git.await.to_string();
    fleet.clear(Fault::GitHangs).await.unwrap();

    seen += &fleet.phase("good", "Succeeded").await.to_string();
    fleet.assert_all_serve(good).await;
    fleet.assert_no_request_failed();
    fleet.assert_each_client_switched_once_to(good);
    assert!(fleet.azure_requests().iter().any(|request| request.handling == Handling::ReplyLost));

    seen += &(fleet.events("good", "Succeeded").await + &fleet.operator_log() + &hanging.borrow());
    seen += &printed(&fleet.kubectl().args(["get", "cellwise", "-o=json"]).output().await.unwrap());
    assert!(fleet.secrets().len() > 5);
    for secret in fleet.secrets() {
        assert!(!seen.contains(&secret), "{secret} has leaked");
    }
}

#[tokio::test]
async fn what_others_change_stays_and_halts_the_release() {
    let fleet = Fleet::of(3).await.without_gates().await;
    let commits = &fleet.commits;
    fleet.edit_environment(json!({"soak": {"quarter": "1h"}})).await;
    fleet.release("good", &commits.good).await;
    fleet.step("good", "az1", "Returning").await;

    fleet.move_branch("lab-az1", &commits.next).await.unwrap();
    assert_says(
        text(&fleet.phase("good", "Halted").await["message"]),
        &["branch lab-az1", commits.next.short()],
    );
    assert_eq!(fleet.branch_tip("lab-az1").await.unwrap(), commits.next);
    fleet.move_branch("lab-az1", &commits.good).await.unwrap();
    fleet.until("good", "going on", |status| status["reason"] == "Returning").await;

    let endpoint = EndpointId::new("shop-az2-q1", "az3");
    let disabled =
        EndpointSetting { status: EndpointStatus::Disabled, ..fleet.endpoints()[&endpoint] };
    fleet.set_endpoint(&endpoint, disabled).unwrap();
    assert_says(text(&fleet.phase("good", "Halted").await["message"]), &["endpoint az3 of az2-q1"]);
    fleet.edit("good", json!({"abort": true})).await;
    fleet.phase("good", "Aborted").await;
    assert_eq!(fleet.endpoints()[&endpoint], disabled);
    fleet
        .set_endpoint(&endpoint, EndpointSetting { status: EndpointStatus::Enabled, ..disabled })
        .unwrap();
    fleet.assert_all_serve(&commits.start).await;
}
