//! Whole repositories, in the shapes that Flux's users choose.

use crate::repository::{
    NONE, Repository, Run, app, bootstrap, budget, chart, deployment, git_repository, helm_release,
    kustomization, remote_release,
};

fn scale(name: &str, count: u8) -> String {
    format!("replicas: [{{name: {name}, count: {count}}}]\n")
}

/// Bases, an overlay for each cluster, and a folder for each cluster.
pub fn monorepo() -> Repository {
    let overlay = "resources: [../base/cart, ../base/web]\n";
    let repository = Repository::of(&[
        ("apps/base/cart/kustomization.yaml", "namespace: shop\nresources: [cart.yaml]\n"),
        ("apps/base/cart/cart.yaml", &format!("# The cart\n---\n{}", app("cart", "1"))),
        ("apps/base/web/kustomization.yaml", "resources: [release.yaml]\n"),
        ("apps/base/web/release.yaml", &helm_release("web", "./charts/web", "")),
        ("apps/staging/kustomization.yaml", overlay),
        (
            "apps/production/kustomization.yaml",
            &format!("{overlay}{}patches: [{{path: web.yaml}}]\n", scale("cart", 2)),
        ),
        (
            "apps/production/web.yaml",
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease
metadata: {name: web, namespace: shop}\nspec: {values: {pods: {count: 3}}}\n",
        ),
        ("infrastructure/controllers/dns.yaml", &app("dns", "1")),
        ("infrastructure/controllers/ingress.yaml", &remote_release("ingress", "")),
        ("mkdocs.yml", "site_name: Fleet\n"),
    ]);
    chart(&repository, "charts/web");
    for name in ["staging", "production"] {
        bootstrap(&repository, &format!("clusters/{name}"));
        let apps = kustomization("apps", &format!("./apps/{name}"), "");
        repository.write(&format!("clusters/{name}/apps.yaml"), apps);
        let infrastructure = kustomization("infrastructure", "./infrastructure/controllers", "");
        repository.write(&format!("clusters/{name}/infrastructure.yaml"), infrastructure);
    }
    repository
}

const MONOREPO_FINDINGS: [&str; 3] = [
    "replicas default/dns ./infrastructure/controllers/dns.yaml:1 clusters/production,clusters/staging",
    "replicas shop/cart ./apps/base/cart/cart.yaml:3 clusters/staging",
    "replicas shop/web ./apps/base/web/release.yaml:1 clusters/staging",
];

#[test]
#[ignore = "needs kustomize and helm"]
fn each_cluster_is_built_and_judged_apart_and_no_base_on_its_own() {
    let repository = monorepo();
    let run = repository.lint(".");
    assert_eq!(run.findings(), MONOREPO_FINDINGS);
    let pull = "web --repo https://charts.test/stable --version '1.2.3'";
    assert_eq!(
        run.unjudged(),
        [format!("HelmRelease shop/ingress: this chart is not on disk: {pull}")]
    );
    assert_eq!((run.code, &run.json()["passedOver"]), (1, &1.into()));

    let production =
        "replicas default/dns infrastructure/controllers/dns.yaml:1 clusters/production";
    assert_eq!(repository.lint("clusters/production").findings(), [production]);
    assert_eq!(repository.lint(". --cell production").findings().len(), 1);
    assert_eq!(repository.lint(". --exclude clusters/staging --exclude dns.yaml").code, 0);
    assert_eq!(repository.lint("clusters").findings().len(), 3);

    // The same without a bootstrap, and without Git.
    for folder in ["clusters/staging/flux-system", "clusters/production/flux-system", ".git"] {
        std::fs::remove_dir_all(repository.path(folder)).unwrap();
    }
    assert_eq!(repository.lint(".").findings(), MONOREPO_FINDINGS);
    assert_eq!(repository.lint("clusters/production").findings(), [production]);
}

#[test]
#[ignore = "needs kustomize and helm"]
fn an_external_artifact_is_put_together_as_its_generator_says() {
    let repository = monorepo();
    for name in ["staging", "production"] {
        let generator = format!(
            "apiVersion: source.extensions.fluxcd.io/v1beta1
kind: ArtifactGenerator
metadata: {{name: flux-system, namespace: flux-system}}
spec:
  sources: [{{alias: fleet, kind: GitRepository, name: flux-system}}]
  artifacts:
    - name: apps
      copy:
        - {{from: '@fleet/apps/base/', to: '@artifact/'}}
        - {{from: '@fleet/apps/{name}/**', to: '@artifact/here/'}}
"
        );
        let apps = kustomization("apps", "./here", "")
            .replace("GitRepository, name: flux-system", "ExternalArtifact, name: apps");
        repository.write(&format!("clusters/{name}/apps.yaml"), generator + &apps);
    }
    let run = repository.lint(".");
    assert_eq!(run.findings(), MONOREPO_FINDINGS);
    assert_eq!(run.unjudged().len(), 1, "{run:#?}");
}

#[test]
fn a_missing_program_fails_the_run_and_the_rest_is_still_judged() {
    let repository = monorepo();
    let run = |arguments| Run::of(repository.lint_command(arguments).env("PATH", "/nonexistent"));
    for arguments in [".", ". --exclude dns.yaml", "apps", "apps/base/cart"] {
        let run = run(arguments);
        let missing = "kustomize is not installed; install kustomize, and put it on the PATH";
        assert!(run.code == 2 && run.errors.contains(missing), "{run:#?}");
    }
    let findings = run(". -o json").json()["findings"].take();
    assert_eq!((findings.as_array().unwrap().len(), &findings[0]["name"]), (1, &"dns".into()));
}

#[test]
fn a_mistyped_path_fails_if_its_source_is_known_to_be_on_disk() {
    let typo = kustomization("apps", "./aps", "");
    let repository = Repository::of(&[("cluster/apps.yaml", &typo), (".team/apps/a.txt", "")]);
    // So far, nothing shows that this folder is the source.
    let run = repository.lint(".");
    assert_eq!((run.code, run.unjudged().len()), (0, 1), "{run:#?}");
    assert_eq!(repository.lint(". --fail-on-unjudged").code, 1);

    repository.write("cluster/sync.yaml", kustomization("flux-system", "./cluster", ""));
    let of_team = typo.replace("name: flux-system,", "name: team,");
    repository.write("cluster/apps.yaml", &of_team);
    assert_eq!(repository.lint(".").code, 0);
    for (contents, arguments) in
        [(of_team, ". --source team=.team"), (typo, "."), (helm_release("web", "./aps", ""), ".")]
    {
        repository.write("cluster/apps.yaml", contents);
        let run = repository.text(arguments);
        assert!(run.code == 2 && run.errors.contains("has no ./aps; correct"), "{run:#?}");
    }
}

#[test]
#[ignore = "needs kustomize and helm"]
fn a_file_that_is_named_beside_its_folder_is_judged_once() {
    let repository = monorepo();
    for (folder, file) in [
        (".", "apps/base/cart/cart.yaml"),
        (".", "apps/base/web/release.yaml"),
        (".", "clusters/staging/apps.yaml"),
        ("apps/base/cart", "apps/base/cart/cart.yaml apps/base/cart/kustomization.yaml"),
        ("infrastructure", "./infrastructure/controllers/dns.yaml"),
        ("apps/base/cart/cart.yaml", "./apps/base/cart/cart.yaml"),
    ] {
        assert_eq!(repository.lint(&format!("{folder} {file}")), repository.lint(folder), "{file}");
    }
    repository.write("apps/base/cart/unlisted.yaml", app("unlisted", "1"));
    let run = repository.lint("apps/base/cart apps/base/cart/unlisted.yaml");
    assert_eq!((run.findings().len(), run.unjudged().len()), (2, 0), "{run:#?}");
}

#[test]
#[ignore = "needs kustomize"]
fn a_tenants_own_repository_is_judged_once_it_is_checked_out() {
    let tenant = git_repository("team", "https://git.test/org/fleet.git", "team")
        + &kustomization("team", "./", "  targetNamespace: team")
            .replace("name: flux-system,", "name: team,");
    let patch = "patches:
- target: {kind: Kustomization}
  patch: '- {op: replace, path: /spec/path, value: ./staging}'";
    let repository = Repository::of(&[
        ("clusters/staging/tenants.yaml", &kustomization("tenants", "./tenants/staging", "")),
        ("tenants/base/team/kustomization.yaml", "resources: [sync.yaml]"),
        ("tenants/base/team/sync.yaml", &tenant),
        ("tenants/staging/kustomization.yaml", &format!("resources: [../base/team]\n{patch}")),
        ("docs/example.yaml", &app("example", "1")),
        (".sourceignore", "/*\n!/clusters/\n!/tenants/\n"),
    ]);
    bootstrap(&repository, "clusters/staging");
    let run = repository.lint(".");
    assert_eq!(run.findings(), NONE);
    let other = "GitRepository flux-system/team is another repository or branch";
    assert_eq!(run.unjudged(), [format!("Kustomization flux-system/team: {other}")]);

    repository.write(".team/staging/api.yaml", app("api", "1"));
    let run = repository.lint(". --source team=.team");
    assert_eq!(run.findings(), ["replicas team/api ./.team/staging/api.yaml:1 clusters/staging"]);
    assert_eq!(run.unjudged(), NONE);
}

#[test]
#[ignore = "needs kustomize and helm"]
fn a_home_cluster_passes_its_variables_down_and_leaves_out_what_is_switched_off() {
    let top = "  patches:
    - target: {group: kustomize.toolkit.fluxcd.io, kind: Kustomization}
      patch: |
        apiVersion: kustomize.toolkit.fluxcd.io/v1
        kind: Kustomization
        metadata: {name: any}
        spec:
          postBuild:
            substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: secrets}]";
    let settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {COUNT: '1'}
---\napiVersion: v1\nkind: Secret\nmetadata: {name: secrets}
stringData: {SIZE: 'ENC[AES256_GCM,data:AAAA]'}\nsops: {version: 3.9.0}\n";
    let echo = "apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: echo}
spec: {url: 'oci://registry.test/charts/web', ref: {tag: 1.2.3}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: echo}
spec:
  chartRef: {kind: OCIRepository, name: echo}
  values: {pods: {count: '${COUNT}'}, host: 'echo.${DOMAIN}'}
";
    let child = |name: &str| {
        let path = format!("./kubernetes/apps/home/{name}/app");
        kustomization(name, &path, "  targetNamespace: home")
    };
    let repository = Repository::of(&[
        (
            "kubernetes/flux/cluster/ks.yaml",
            &(kustomization("apps", "./kubernetes/apps", top)
                + &kustomization(
                    "meta",
                    "./kubernetes/flux/meta",
                    "  targetNamespace: flux-system",
                )),
        ),
        ("kubernetes/flux/meta/settings.yaml", settings),
        ("kubernetes/apps/home/kustomization.yaml", "resources: [./echo/ks.yaml, ./wiki/ks.yaml]"),
        ("kubernetes/apps/home/echo/ks.yaml", &child("echo")),
        ("kubernetes/apps/home/echo/app/release.yaml", echo),
        ("kubernetes/apps/home/wiki/ks.yaml", &child("wiki")),
        ("kubernetes/apps/home/wiki/app/wiki.yaml", &app("wiki", "${SIZE}")),
        ("kubernetes/apps/home/off/ks.yaml", &child("off")),
        ("kubernetes/apps/home/off/app/off.yaml", &app("old", "1")),
        ("talos/patches/network.yaml", "machine: {network: {}}\n"),
        ("Taskfile.yaml", "tasks: {a: {cmd: {{.B}} c}}\n"),
    ]);
    chart(&repository, ".pulled/web");
    let echo =
        "replicas home/echo ./kubernetes/apps/home/echo/app/release.yaml:6 kubernetes/flux/cluster";
    let run = repository.lint(". --charts .pulled");
    assert_eq!(run.findings(), [echo]);
    let unreached = "this file: no Flux Kustomization that was built leads to it";
    let size = "Deployment home/wiki: it needs ${SIZE} from Secret flux-system/secrets";
    assert_eq!(run.unjudged(), [size, unreached, unreached]);

    let stand_in =
        "{apiVersion: v1, kind: Secret, metadata: {name: secrets, namespace: flux-system},
      stringData: {SIZE: '1'}}";
    repository.write(".stand-in.yaml", stand_in);
    let run = repository.lint(". .stand-in.yaml --charts .pulled --exclude off");
    assert_eq!((run.findings().len(), run.unjudged().len()), (2, 0), "{run:#?}");
}

#[test]
#[ignore = "needs kustomize and flux"]
fn a_kustomization_gives_the_findings_of_what_flux_builds_from_it() {
    let spec = "  targetNamespace: shop
  namePrefix: eu-
  components: [../slow]
  images: [{name: registry.example.com/app, newName: 'mirror.test/${ZONE/-/}'}]
  commonMetadata: {labels: {cellwise.dev/workload: stateful}}
  postBuild: {substitute: {ZONE: eu-1, COUNT: '2'}}
  patches:
    - target: {kind: PodDisruptionBudget}
      patch: '- {op: replace, path: /spec/maxUnavailable, value: 2}'";
    let slow = "apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: '- {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 5}'";
    let repository = Repository::of(&[
        ("cluster/apps.yaml", &kustomization("apps", "./apps", spec)),
        ("apps/kustomization.yaml", "namespace: other\nnamePrefix: us-\nresources: [cart.yaml]"),
        ("apps/cart.yaml", &app("cart", "${COUNT:=7}")),
        ("slow/kustomization.yaml", slow),
    ]);
    let messages = |run: Run| {
        let all = run.json()["findings"].as_array().unwrap().clone();
        let fields = ["rule", "namespace", "name", "message"];
        all.iter().map(|found| fields.map(|field| found[field].clone())).collect::<Vec<_>>()
    };
    let ours = messages(repository.lint("."));
    let build =
        "build kustomization apps --path ./apps --kustomization-file cluster/apps.yaml --dry-run";
    repository.write("flux.yaml", repository.tool("flux", build));
    assert_eq!(ours, messages(repository.lint("flux.yaml")));
    let rules: Vec<_> = ours.iter().map(|[rule, ..]| rule.as_str().unwrap()).collect();
    assert_eq!(rules.join(" "), "replicas spread budget shutdown resources images");
    assert_eq!(ours[0][2], "eu-cart");
}

#[test]
#[ignore = "needs kustomize"]
fn a_broken_build_is_an_error_that_hides_no_other_finding() {
    let repository = Repository::of(&[
        ("cluster/all.yaml", &(kustomization("a", "./a", "") + &kustomization("b", "./b", ""))),
        ("a/kustomization.yaml", "resources: [gone.yaml]"),
        ("b/cart.yaml", &app("cart", "1")),
    ]);
    let run = repository.text(". --write-baseline known.json");
    assert_eq!(run.code, 2);
    assert!(run.errors.contains("flux-system/a: ./a/gone.yaml does not exist"), "{run:#?}");
    assert!(run.out.ends_with("1 finding in 2 objects; 1 not judged\n"), "{run:#?}");
    assert!(!repository.path("known.json").exists());
}

#[test]
fn a_budget_counts_only_in_the_cluster_that_it_is_sent_to() {
    let far = "  kubeConfig: {secretRef: {name: far}}";
    let repository = Repository::of(&[
        ("cluster/all.yaml", &(kustomization("a", "./a", far) + &kustomization("b", "./b", ""))),
        ("a/cart.yaml", &deployment("cart", "2")),
        ("b/cart.yaml", &app("cart", "2")),
    ]);
    let expected = "budget default/cart ./a/cart.yaml:1 cluster (kubeConfig flux-system/far)";
    assert_eq!(repository.lint(".").findings(), [expected]);
}

#[test]
fn a_budget_with_an_unknown_variable_is_not_called_missing() {
    let secret = "  postBuild: {substituteFrom: [{kind: Secret, name: secrets}]}";
    for role in ["serving", "consumer"] {
        let labels = format!("  name: cart\n  labels: {{cellwise.dev/workload: {role}}}\n");
        let repository = Repository::of(&[
            ("cluster/all.yaml", &kustomization("apps", "./apps", secret)),
            ("apps/cart.yaml", &deployment("cart", "2").replacen("  name: cart\n", &labels, 1)),
        ]);
        let without = repository.lint(".").findings();
        repository.write("apps/budget.yaml", budget("cart"));
        let with = repository.lint(".").findings();
        assert_eq!(without.len(), with.len() + 1, "{role}");

        repository.write("apps/budget.yaml", budget("cart").replace(": 1", ": ${SPARE}"));
        let run = repository.lint(".");
        assert_eq!((run.findings(), run.unjudged().len()), (with, 1), "{role}");
    }
}
