//! The watches on a cell's Flux objects, joined into one state.

use std::sync::Arc;

use cellwise_api::{FluxKind, NamespacedRef};
use cellwise_world::{
    ArtifactGenerator, ExternalArtifact, Failure, FluxState, GitRepository, HelmChart, HelmRelease,
    Kustomization, ObjectRef, OciRepository,
};
use serde_json::Value;
use tokio::{
    sync::{mpsc::UnboundedSender, watch},
    task::JoinSet,
};

use super::{
    follower::{Follower, Known, NotFollowed, Objects},
    helm,
    kind::KindApi,
    kustomization::kustomization,
    sources,
};
use crate::{Scope, cells::api::Api};

/// A cell's Flux objects, kept current until this is dropped.
pub(in crate::cells) struct FluxWatch {
    state: watch::Receiver<Known<Arc<FluxState>>>,
    notify: Notify,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Notify(Scope, UnboundedSender<Scope>);

impl Notify {
    fn send(&self) {
        // Nobody listens while the operator shuts down.
        let _ = self.1.send(self.0.clone());
    }
}

impl FluxWatch {
    pub(in crate::cells) fn start(
        api: &Arc<Api>,
        source: &NamespacedRef,
        scope: Scope,
        changed: UnboundedSender<Scope>,
    ) -> Self {
        let id = ObjectRef::from(source);
        let mut start = FeedStarter { api, tasks: JoinSet::new() };
        let git = start.optional(FluxKind::GitRepository, sources::git_repository);
        let everywhere = format!("{}?", KindApi::of(FluxKind::Kustomization).everywhere());
        let feeds = Feeds {
            source: start.source(&id, git.clone()),
            source_id: id.clone(),
            kustomizations: start.follow("Kustomizations", everywhere, None, move |object| {
                kustomization(object, &id)
            }),
            git,
            oci: start.optional(FluxKind::OCIRepository, sources::oci_repository),
            generators: start.optional(FluxKind::ArtifactGenerator, sources::generator),
            external: start.optional(FluxKind::ExternalArtifact, sources::external_artifact),
            charts: start.optional(FluxKind::HelmChart, helm::chart),
            releases: start.optional(FluxKind::HelmRelease, helm::release),
        };
        let (sender, state) = watch::channel(None);
        let notify = Notify(scope, changed);
        start.tasks.spawn(feeds.combine(sender, notify.clone()));
        Self { state, notify, _tasks: start.tasks }
    }

    /// The objects or the failure, as soon as there is either.
    pub(in crate::cells) async fn state(&self) -> Known<Arc<FluxState>> {
        let mut state = self.state.clone();
        // What a task that has ended left behind is no longer current.
        state.has_changed().ok()?;
        state.wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Drop for FluxWatch {
    /// Whoever still counts on these watches asks again, and so starts new ones.
    fn drop(&mut self) {
        self.notify.send();
    }
}

type Feed<T> = watch::Receiver<Known<Objects<T>>>;

struct FeedStarter<'a> {
    api: &'a Arc<Api>,
    tasks: JoinSet<()>,
}

impl FeedStarter<'_> {
    fn follow<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        path: String,
        optional: Option<FluxKind>,
        trim: impl Fn(&Value) -> T + Send + Sync + 'static,
    ) -> Feed<T> {
        let (objects, feed) = watch::channel(None);
        let api = Arc::clone(self.api);
        let what = format!("the watch on Flux's {name}");
        let follower = Follower { api, what, path, optional, trim: Box::new(trim), objects };
        self.tasks.spawn(async move { follower.run().await });
        feed
    }

    /// The cell's own source has a watch of its own only while `all` GitRepositories
    /// cannot be followed, as under the role of an earlier version.
    fn source(&mut self, id: &ObjectRef, mut all: Feed<GitRepository>) -> Feed<GitRepository> {
        let (objects, feed) = watch::channel(None);
        let beside = KindApi::of(FluxKind::GitRepository).within(&id.namespace);
        let follower = Follower {
            api: Arc::clone(self.api),
            what: "the watch on Flux's GitRepositories".into(),
            path: format!("{beside}?fieldSelector=metadata.name%3D{}&", id.name),
            optional: None,
            trim: Box::new(sources::git_repository),
            objects,
        };
        self.tasks.spawn(async move {
            while all.wait_for(|known| matches!(known, Some(Ok(Err(_))))).await.is_ok() {
                tokio::select! {
                    () = Box::pin(follower.run()) => {}
                    _ = all.wait_for(|known| matches!(known, Some(Ok(Ok(_))))) => {}
                }
                follower.objects.send_replace(None);
            }
        });
        feed
    }

    fn optional<T: Send + Sync + 'static>(
        &mut self,
        kind: FluxKind,
        trim: fn(&Value) -> T,
    ) -> Feed<T> {
        let path = format!("{}?", KindApi::of(kind).everywhere());
        self.follow(&format!("{kind} objects"), path, Some(kind), trim)
    }
}

struct Feeds {
    source_id: ObjectRef,
    source: Feed<GitRepository>,
    kustomizations: Feed<Kustomization>,
    git: Feed<GitRepository>,
    oci: Feed<OciRepository>,
    generators: Feed<ArtifactGenerator>,
    external: Feed<ExternalArtifact>,
    charts: Feed<HelmChart>,
    releases: Feed<HelmRelease>,
}

impl Feeds {
    async fn combine(mut self, state: watch::Sender<Known<Arc<FluxState>>>, notify: Notify) {
        while self.changed().await.is_ok() {
            let next = match self.state() {
                Ok(state) => Some(Ok(Arc::new(state))),
                Err(Gap::Failed(failure)) => Some(Err(failure)),
                Err(Gap::NotYet) => continue,
            };
            if *state.borrow() != next {
                state.send_replace(next);
                notify.send();
            }
        }
    }

    async fn changed(&mut self) -> Result<(), watch::error::RecvError> {
        tokio::select! {
            changed = self.source.changed() => changed,
            changed = self.kustomizations.changed() => changed,
            changed = self.git.changed() => changed,
            changed = self.oci.changed() => changed,
            changed = self.generators.changed() => changed,
            changed = self.external.changed() => changed,
            changed = self.charts.changed() => changed,
            changed = self.releases.changed() => changed,
        }
    }

    fn state(&mut self) -> Result<FluxState, Gap> {
        let mut gaps = FluxState::default();
        let git_repositories = read(&mut self.git, FluxKind::GitRepository, &mut gaps)?;
        let source = if gaps.absent.is_empty() && gaps.forbidden.is_empty() {
            git_repositories.iter().find(|one| one.object.id == self.source_id).cloned()
        } else {
            read(&mut self.source, FluxKind::GitRepository, &mut gaps)?.pop()
        };
        Ok(FluxState {
            source,
            kustomizations: read(&mut self.kustomizations, FluxKind::Kustomization, &mut gaps)?,
            git_repositories,
            oci_repositories: read(&mut self.oci, FluxKind::OCIRepository, &mut gaps)?,
            generators: read(&mut self.generators, FluxKind::ArtifactGenerator, &mut gaps)?,
            external_artifacts: read(&mut self.external, FluxKind::ExternalArtifact, &mut gaps)?,
            helm_charts: read(&mut self.charts, FluxKind::HelmChart, &mut gaps)?,
            helm_releases: read(&mut self.releases, FluxKind::HelmRelease, &mut gaps)?,
            ..gaps
        })
    }
}

/// Why there is no whole state.
enum Gap {
    NotYet,
    Failed(Failure),
}

/// The objects of a kind. One that is not followed has none, and is noted in `gaps`.
fn read<T: Clone>(feed: &mut Feed<T>, kind: FluxKind, gaps: &mut FluxState) -> Result<Vec<T>, Gap> {
    match &*feed.borrow_and_update() {
        None => return Err(Gap::NotYet),
        Some(Err(failure)) => return Err(Gap::Failed(failure.clone())),
        Some(Ok(Ok(objects))) => {
            return Ok(objects.values().map(|object| T::clone(object)).collect());
        }
        Some(Ok(Err(NotFollowed::Absent))) => gaps.absent.push(kind),
        Some(Ok(Err(NotFollowed::Forbidden))) => gaps.forbidden.push(kind),
    }
    Ok(Vec::new())
}
