//! In each layout, a commit that breaks any one object is rolled back in the first cell.

use cellwise_lab::{Commit, Files, Layout};
use serde_json::json;

use super::{replace, start};
use crate::fleet::{assert_says, text};

/// The name of a broken version, how it is broken, and what the Release must say of it.
type Breakage = (&'static str, fn(&mut Files), &'static [&'static str]);

/// A tab cannot indent YAML.
fn spoil(files: &mut Files, path: &str) {
    *files.get_mut(path).unwrap() += "---\nkind: Broken\nmetadata:\n\tname: broken\n";
}

const ROOT: Breakage = (
    "root",
    |files| spoil(files, "cluster/kustomizations.yaml"),
    &["Kustomization flux-system/flux-system: "],
);
const INFRASTRUCTURE: Breakage = (
    "infrastructure",
    |files| spoil(files, "infrastructure/namespace.yaml"),
    &["Kustomization flux-system/infrastructure: "],
);
const APPS: Breakage = ("apps", |files| spoil(files, "apps/shop.yaml"), &["/apps: "]);
const REFUSED: Breakage = (
    "refused",
    |files| replace(files, "apps/shop.yaml", "replicas: 2", "replicas: -2"),
    &["/apps: ReconciliationFailed", "spec.replicas"],
);
const UNREADY: Breakage = (
    "never-ready",
    |files| files.values_mut().for_each(|it| *it = it.replace("\"healthy\"", "\"unready\"")),
    &["Deployment shop/shop"],
);

async fn rolls_back_each(layout: Layout, breakages: &[Breakage]) {
    let fleet = start(layout).await.without_gates().await;
    fleet.edit_environment(json!({"rolloutTimeout": "100s", "rolloutGrace": "3s"})).await;
    let mut moves = Vec::new();
    for (version, edit, says) in breakages {
        let commit = fleet.ship(version, edit).await;
        let status = fleet.phase(version, "RolledBack").await;
        println!("{layout:?}, {version}: {}", status["message"]);
        assert_eq!(status["reason"], "RolloutFailed");
        assert_says(text(&status["message"]), says);
        moves.extend([commit, fleet.commits.start.clone()].map(|it| ("lab-az1".to_owned(), it)));
        assert_eq!(fleet.moves(), moves);
        assert_eq!(fleet.running("az1").await, "start");
        assert!(fleet.clients_that_met(&Commit::new(*version)).is_empty());
        fleet.assert_all_serve(&fleet.commits.start).await;
    }
    fleet.assert_settled_on("start").await;

    let good = &fleet.commits.good;
    fleet.release("good", good).await;
    fleet.phase("good", "Succeeded").await;
    fleet.assert_settled_on("good").await;
    fleet.assert_all_serve(good).await;
    fleet.assert_no_request_failed();
    fleet.assert_each_client_switched_once_to(good);
}

#[tokio::test]
#[ignore = "needs Go"]
async fn plain_kustomizations() {
    let moved: Breakage = (
        "moved",
        |files| drop(files.remove("apps/shop.yaml")),
        &["Kustomization flux-system/apps: ", "path not found"],
    );
    rolls_back_each(Layout::Plain, &[ROOT, INFRASTRUCTURE, APPS, REFUSED, moved, UNREADY]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_branch_in_ref_name() {
    rolls_back_each(Layout::RefName, &[ROOT, INFRASTRUCTURE, APPS, UNREADY]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_monorepo_with_an_artifact_generator() {
    let generator: Breakage = (
        "generator",
        |files| replace(files, "cluster/kustomizations.yaml", "@fleet/apps/", "@fleet/typo/"),
        &["ArtifactGenerator flux-system/fleet: BuildFailed"],
    );
    rolls_back_each(Layout::Monorepo, &[ROOT, generator, INFRASTRUCTURE, APPS, UNREADY]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn variables_from_another_kustomization() {
    let settings: Breakage = (
        "settings",
        |files| spoil(files, "settings/shop.yaml"),
        &["Kustomization flux-system/settings: "],
    );
    rolls_back_each(Layout::Variables, &[ROOT, INFRASTRUCTURE, settings, APPS, UNREADY]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_tenant_with_a_source_of_its_own() {
    let source: Breakage = (
        "source",
        |files| replace(files, "cluster/kustomizations.yaml", "{name: git}", "{name: typo}"),
        &["GitRepository team-shop/fleet", "typo"],
    );
    rolls_back_each(Layout::Tenants, &[ROOT, INFRASTRUCTURE, source, APPS, UNREADY]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_helm_release_with_a_chart_in_the_repository() {
    let chart: Breakage = (
        "chart",
        |files| replace(files, "charts/shop/Chart.yaml", "version: 1.0.0", "version: [1.0"),
        &["HelmChart flux-system/shop-shop: "],
    );
    let template: Breakage = (
        "template",
        |files| {
            replace(files, "charts/shop/Chart.yaml", "1.0.0", "1.0.1");
            replace(files, "charts/shop/templates/shop.yaml", ".Values.image", "typo .Values");
        },
        &["HelmRelease shop/shop: ", "function \"typo\" not defined"],
    );
    let values: Breakage = (
        "values",
        |files| replace(files, "apps/shop.yaml", "    image: ", "    image: [ "),
        &["HelmRelease shop/shop: ValuesError"],
    );
    let breakages = [ROOT, INFRASTRUCTURE, APPS, chart, template, values, UNREADY];
    rolls_back_each(Layout::Helm, &breakages).await;
}
