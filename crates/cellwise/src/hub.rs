//! Reaching the hub cluster the way kubectl does, and saying clearly when that fails.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use cellwise_api::{Environment, Release};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource, ResourceExt,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};

/// Who owns the fields that these commands set. Flux would take those of a name that starts with `kubectl`.
pub(crate) const FIELD_MANAGER: &str = "cellwise-cli";
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use, in place of $KUBECONFIG, ~/.kube/config or the pod's ServiceAccount
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the Environment [default: the context's, and for `run` all]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Hub {
    pub client: kube::Client,
    pub namespace: String,
    server: String,
}

/// What a name on the command line stands for.
pub(crate) enum Named {
    Release(Box<Release>),
    Environment(Box<Environment>),
}

impl ClusterArgs {
    /// Whether the command line itself names a cluster.
    pub fn names_one(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn connect(&self) -> anyhow::Result<Hub> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // A parser's error could quote the file, and with it a token.
        let unusable = |_| {
            anyhow!(
                "the kubeconfig has no such context, or cannot be used; see `kubectl config get-contexts`"
            )
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).ok();
                let file = file.with_context(|| {
                    format!("{} is not a readable kubeconfig; check --kubeconfig", path.display())
                })?;
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await.map_err(unusable)?,
            (None, None) => kube::Config::infer()
                .await
                .ok()
                .context("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")?,
        };
        // kube would repeat a write for minutes, long after the Lease or the user's patience is gone.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        namespace.parse::<cellwise_api::Name>().map_err(|error| anyhow!("--namespace: {error}"))?;
        let client = config.try_into().map_err(|error| {
            anyhow!("cannot sign in to {server}: {error}; try `kubectl auth whoami`")
        })?;
        Ok(Hub { client, namespace, server })
    }
}

impl Hub {
    /// The same cluster, in another namespace.
    pub fn within(&self, namespace: &str) -> anyhow::Result<Self> {
        namespace
            .parse::<cellwise_api::Name>()
            .map_err(|error| anyhow!("metadata.namespace: {error}"))?;
        Ok(Self { namespace: namespace.into(), ..self.clone() })
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// `what` completes "cannot", as in "list Releases".
    pub async fn call<T>(
        &self,
        what: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> anyhow::Result<T> {
        let unreachable = || {
            anyhow!(
                "cannot reach the cluster at {}; check your network, and --context",
                self.server
            )
        };
        match tokio::time::timeout(TIMEOUT, call).await.map_err(|_| unreachable())? {
            Ok(value) => Ok(value),
            Err(kube::Error::Api(status)) => Err(match status.code {
                401 => anyhow!("the cluster does not accept your credentials; sign in again"),
                403 if status.message.contains(" cannot ") => {
                    anyhow!(
                        "you may not {what} in namespace {}; ask for access, or choose another with -n",
                        self.namespace
                    )
                }
                // A missing object has details, and a missing kind has none.
                404 if status.details.as_ref().is_none_or(|details| details.name.is_empty()) => {
                    anyhow!(
                        "this cluster has no cellwise CRDs; choose the hub with --context, or run `kubectl apply -f crds/`"
                    )
                }
                _ => anyhow!("cannot {what}: {}", cellwise_api::Message::new(&status.message)),
            }),
            Err(kube::Error::HyperError(_) | kube::Error::Service(_)) => Err(unreachable()),
            Err(error) => Err(anyhow!("cannot {what}: {error}")),
        }
    }

    pub async fn environments(&self) -> anyhow::Result<Vec<Environment>> {
        Ok(readable(
            self.call("list Environments", self.api().list(&ListParams::default())).await?.items,
        ))
    }

    /// Newest first.
    pub async fn releases(&self, environment: Option<&str>) -> anyhow::Result<Vec<Release>> {
        let mut all: Vec<Release> = readable(
            self.call("list Releases", self.api().list(&ListParams::default())).await?.items,
        );
        all.retain(|release| {
            environment.is_none_or(|name| release.spec.environment.as_str() == name)
        });
        all.sort_by_key(|release| {
            std::cmp::Reverse((
                release.creation_timestamp(),
                release.status.as_ref().and_then(|status| status.requested_at),
            ))
        });
        Ok(all)
    }

    pub async fn environment(&self, name: &str) -> anyhow::Result<Environment> {
        let all = self.environments().await?;
        let known: Vec<_> = all.iter().map(ResourceExt::name_any).collect();
        let next = if known.is_empty() {
            "choose another with -n".into()
        } else {
            format!("it has {}", known.join(", "))
        };
        let found = all.into_iter().find(|environment| environment.name_any() == name);
        found.with_context(|| {
            format!("there is no Environment {name} in namespace {}; {next}", self.namespace)
        })
    }

    pub async fn named(&self, name: &str) -> anyhow::Result<Named> {
        if name.parse::<cellwise_api::ObjectName>().is_ok()
            && let Some(release) =
                self.call("read Releases", self.api::<Release>().get_opt(name)).await?
        {
            return Ok(Named::Release(release.into()));
        }
        let found = self
            .environments()
            .await?
            .into_iter()
            .find(|environment| environment.name_any() == name);
        let missing = || {
            format!(
                "there is no Release or Environment {name} in namespace {}; see `cellwise list`, or use -n",
                self.namespace
            )
        };
        Ok(Named::Environment(found.with_context(missing)?.into()))
    }

    /// A Release. An Environment stands for its running Release, or else its newest.
    pub async fn release(&self, name: &str) -> anyhow::Result<Release> {
        let environment = match self.named(name).await? {
            Named::Release(release) => return Ok(*release),
            Named::Environment(environment) => environment,
        };
        let claim = environment.status.and_then(|status| status.claim).map(|claim| claim.name);
        let releases =
            self.releases(Some(name)).await?.into_iter().filter(|release| !release.spec.dry_run);
        let first =
            releases.min_by_key(|release| (release.is_final(), release.metadata.name != claim));
        first.with_context(|| {
            format!(
                "Environment {name} has no Release yet; start one with `cellwise release {name}`"
            )
        })
    }
}

/// One object that cannot be read must not hide the others.
fn readable<K>(objects: Vec<DeserializeGuard<K>>) -> Vec<K> {
    let warn = |invalid: &kube::core::error_boundary::InvalidObject| {
        eprintln!(
            "warning: {} cannot be read: {}",
            invalid.metadata.name.as_deref().unwrap_or_default(),
            invalid.error
        );
    };
    objects.into_iter().filter_map(|object| object.0.inspect_err(warn).ok()).collect()
}
