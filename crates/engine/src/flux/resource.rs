//! One Flux object of any kind, and the other objects that it names.

use std::fmt;

use cellwise_api::FluxKind;

use crate::world::{
    Artifact, ArtifactGenerator, ConfigRef, ExternalArtifact, FluxObject, FluxRef, FluxState,
    GitRepository, HelmChart, HelmRelease, Kustomization, ObjectRef, OciRepository,
};

/// A [`FluxRef`] that borrows its name.
pub(crate) type Key<'a> = (FluxKind, &'a ObjectRef);

pub(crate) fn key(reference: &FluxRef) -> Key<'_> {
    (reference.kind, &reference.id)
}

/// A Flux object of any kind.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Resource<'a> {
    Git(&'a GitRepository),
    Oci(&'a OciRepository),
    Generator(&'a ArtifactGenerator),
    External(&'a ExternalArtifact),
    Chart(&'a HelmChart),
    Kustomization(&'a Kustomization),
    Release(&'a HelmRelease),
}

impl<'a> Resource<'a> {
    /// Every object, with the cell's own GitRepository first.
    pub fn all(state: &'a FluxState) -> impl Iterator<Item = Self> {
        (state.source.iter().chain(&state.git_repositories).map(Self::Git))
            .chain(state.oci_repositories.iter().map(Self::Oci))
            .chain(state.generators.iter().map(Self::Generator))
            .chain(state.external_artifacts.iter().map(Self::External))
            .chain(state.helm_charts.iter().map(Self::Chart))
            .chain(state.kustomizations.iter().map(Self::Kustomization))
            .chain(state.helm_releases.iter().map(Self::Release))
    }

    fn parts(self) -> (FluxKind, &'a FluxObject) {
        match self {
            Self::Git(it) => (FluxKind::GitRepository, &it.object),
            Self::Oci(it) => (FluxKind::OCIRepository, &it.object),
            Self::Generator(it) => (FluxKind::ArtifactGenerator, &it.object),
            Self::External(it) => (FluxKind::ExternalArtifact, &it.object),
            Self::Chart(it) => (FluxKind::HelmChart, &it.object),
            Self::Kustomization(it) => (FluxKind::Kustomization, &it.object),
            Self::Release(it) => (FluxKind::HelmRelease, &it.object),
        }
    }

    pub fn kind(self) -> FluxKind {
        self.parts().0
    }

    pub fn object(self) -> &'a FluxObject {
        self.parts().1
    }

    pub fn key(self) -> Key<'a> {
        (self.kind(), &self.object().id)
    }

    pub fn reference(self) -> FluxRef {
        FluxRef { kind: self.kind(), id: self.object().id.clone() }
    }

    /// Whether it changes workloads, and does not only hand content on.
    pub fn applies(self) -> bool {
        matches!(self, Self::Kustomization(_) | Self::Release(_))
    }

    /// The revision that it offers, if it is a source.
    pub fn revision(self) -> Option<&'a str> {
        match self {
            Self::Git(it) => it.revision.as_deref(),
            Self::Oci(it) => it.revision.as_deref(),
            Self::External(it) => it.revision.as_deref(),
            Self::Chart(it) => it.revision.as_deref(),
            Self::Generator(_) | Self::Kustomization(_) | Self::Release(_) => None,
        }
    }

    pub fn artifact(self) -> Option<&'a Artifact> {
        match self {
            Self::Git(it) => it.artifact.as_ref(),
            Self::Oci(it) => it.artifact.as_ref(),
            Self::External(it) => it.artifact.as_ref(),
            Self::Chart(it) => it.artifact.as_ref(),
            Self::Generator(_) | Self::Kustomization(_) | Self::Release(_) => None,
        }
    }

    /// Whether it is a source whose content changes only when its spec does.
    pub fn is_pinned(self) -> bool {
        match self {
            Self::Git(it) => it.followed_branch().is_none() && it.pinned_by != Some("semver"),
            Self::Oci(it) => it.pinned,
            _ => false,
        }
    }

    /// Where its content comes from. The first is the one whose revision it reports.
    pub fn sources(self) -> Vec<Key<'a>> {
        let git = |id| (FluxKind::GitRepository, id);
        match self {
            Self::Git(it) => it.includes.iter().map(git).collect(),
            Self::Oci(_) => Vec::new(),
            Self::Generator(it) => it.sources.values().flatten().map(key).collect(),
            Self::External(it) => it.generator.iter().map(key).collect(),
            Self::Chart(it) => it.source.iter().map(key).collect(),
            Self::Kustomization(it) => {
                it.git_repository.iter().map(git).chain(it.other_source.iter().map(key)).collect()
            }
            Self::Release(it) => it.chart.iter().chain(&it.chart_source).map(key).collect(),
        }
    }

    /// What its `dependsOn` names.
    pub fn dependencies(self) -> impl Iterator<Item = Key<'a>> {
        let names: &[ObjectRef] = match self {
            Self::Kustomization(it) => &it.depends_on,
            Self::Release(it) => &it.depends_on,
            _ => &[],
        };
        names.iter().map(move |id| (self.kind(), id))
    }

    /// The ConfigMaps and Secrets from which it takes variables or values.
    pub fn settings_read(self) -> &'a [ConfigRef] {
        match self {
            Self::Kustomization(it) => &it.substitute_from,
            Self::Release(it) => &it.values_from,
            _ => &[],
        }
    }

    /// The Flux objects that it has created.
    pub fn created(self) -> Vec<Key<'a>> {
        match self {
            Self::Kustomization(it) => (it.children.iter().map(|id| (FluxKind::Kustomization, id)))
                .chain(it.flux_objects.iter().map(key))
                .collect(),
            Self::Generator(it) => {
                it.artifacts.keys().map(|id| (FluxKind::ExternalArtifact, id)).collect()
            }
            Self::Release(it) if it.generates_chart => it.chart.iter().map(key).collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.object().id)
    }
}
