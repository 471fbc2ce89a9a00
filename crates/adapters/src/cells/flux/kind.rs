//! Where a cell serves each of Flux's kinds.

use cellwise_api::FluxKind;

use crate::cells::api::escape;

const ALL: [FluxKind; 7] = [
    FluxKind::GitRepository,
    FluxKind::OCIRepository,
    FluxKind::ArtifactGenerator,
    FluxKind::ExternalArtifact,
    FluxKind::HelmChart,
    FluxKind::Kustomization,
    FluxKind::HelmRelease,
];

/// The API of one kind, in the version that cellwise reads.
pub(super) struct KindApi {
    pub(super) group: &'static str,
    version: &'static str,
    pub(super) plural: &'static str,
}

impl KindApi {
    pub(super) fn of(kind: FluxKind) -> Self {
        const SOURCE: &str = "source.toolkit.fluxcd.io";
        let (group, version, plural) = match kind {
            FluxKind::GitRepository => (SOURCE, "v1", "gitrepositories"),
            FluxKind::OCIRepository => (SOURCE, "v1", "ocirepositories"),
            FluxKind::ExternalArtifact => (SOURCE, "v1", "externalartifacts"),
            FluxKind::HelmChart => (SOURCE, "v1", "helmcharts"),
            FluxKind::ArtifactGenerator => {
                ("source.extensions.fluxcd.io", "v1beta1", "artifactgenerators")
            }
            FluxKind::Kustomization => ("kustomize.toolkit.fluxcd.io", "v1", "kustomizations"),
            FluxKind::HelmRelease => ("helm.toolkit.fluxcd.io", "v2", "helmreleases"),
        };
        Self { group, version, plural }
    }

    pub(super) fn discovery(&self) -> String {
        format!("/apis/{}/{}", self.group, self.version)
    }

    pub(super) fn everywhere(&self) -> String {
        format!("{}/{}", self.discovery(), self.plural)
    }

    pub(super) fn within(&self, namespace: &str) -> String {
        format!("{}/namespaces/{}/{}", self.discovery(), escape(namespace), self.plural)
    }
}

pub(super) fn named(name: &str) -> Option<FluxKind> {
    ALL.into_iter().find(|kind| kind.to_string() == name)
}

/// The verbs that following a kind takes. Two kinds are never asked to reconcile.
pub(super) fn verbs(kind: FluxKind) -> &'static [&'static str] {
    match kind {
        FluxKind::OCIRepository | FluxKind::ExternalArtifact => &["list", "watch"],
        _ => &["list", "watch", "patch"],
    }
}
