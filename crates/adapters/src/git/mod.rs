//! Git repositories, through the `git` program.

mod changes;
mod credentials;
mod diagnosis;
pub(crate) mod github;
mod issuer;
mod keys;
mod log;
mod mirror;
mod moves;
mod needed;
mod output;
pub(crate) mod rate_limit;
mod record_name;
mod records;
mod remedy;
mod remote;
mod repository;
mod revert;
mod rewind;
mod signature;
mod slots;

use std::{sync::Arc, time::Duration};

use cellwise_api::{Branch, Commit, GitProvider, GitUrl, Repository, SecretRef};
use cellwise_world::{
    ChangeSet, CommitInfo, CommitLog, Failure, MoveBranch, RecordUndone, Signature, UndoneCommit,
    query,
};
use url::Url;

pub use self::revert::claims_to_stand_for;
pub use self::rewind::Rewind;
use self::{
    credentials::Credentials, issuer::Issuers, keys::Keys, mirror::Mirror, moves::Mover,
    records::Records, remote::Remote, slots::AllSlots,
};
use crate::{
    Fence, Scope, azure::Azure, cache::Cache, flight::blocking, http::Clients, secrets::Secrets,
    workspace::Workspace,
};

const IDLE: Duration = Duration::from_hours(24);

/// Git repositories.
pub struct Git {
    secrets: Secrets,
    keys: Keys,
    issuers: Issuers,
    workspace: Arc<Workspace>,
    slots: AllSlots,
    repositories: Cache<(String, GitUrl, GitProvider, Option<SecretRef>), Records>,
}

impl Git {
    pub(crate) fn new(
        workspace: Arc<Workspace>,
        secrets: Secrets,
        clients: Clients,
        azure: Arc<Azure>,
    ) -> Self {
        Self {
            keys: Keys::new(secrets.clone()),
            secrets,
            issuers: Issuers { clients, azure },
            workspace,
            slots: AllSlots::new(),
            repositories: Cache::new(IDLE),
        }
    }

    /// Answers [`query::Tip`].
    pub async fn tip(
        &self,
        scope: &Scope,
        question: &query::Tip,
    ) -> Result<Option<Commit>, Failure> {
        self.mirror(scope, &question.repository).await?.tip(&question.branch).await
    }

    /// Answers [`query::OtherBranches`], in the order of their names.
    pub async fn other_branches(
        &self,
        scope: &Scope,
        question: &query::OtherBranches,
    ) -> Result<Vec<(Branch, Commit)>, Failure> {
        let repository = &question.repository;
        if repository.branches.is_empty() {
            return Ok(Vec::new());
        }
        let heads = self.mirror(scope, repository).await?.heads_spaced().await?;
        let mut others: Vec<(Branch, _)> = heads
            .iter()
            .filter(|(name, _)| repository.branches.iter().any(|pattern| pattern.matches(name)))
            .filter_map(|(name, tip)| Some((name.parse().ok()?, tip.clone())))
            .collect();
        others.sort_unstable();
        Ok(others)
    }

    /// Answers [`query::StandsFor`].
    pub async fn stands_for(
        &self,
        scope: &Scope,
        question: &query::StandsFor,
    ) -> Result<Commit, Failure> {
        self.mirror(scope, &question.repository).await?.stands_for(&question.commit).await
    }

    /// Answers [`query::Log`].
    pub async fn log(
        &self,
        scope: &Scope,
        question: &query::Log,
    ) -> Result<Arc<CommitLog>, Failure> {
        let query::Log { repository, from, to, limit } = question;
        self.mirror(scope, repository).await?.log(from, to, *limit).await
    }

    /// Answers [`query::FiltersFetches`].
    pub async fn filters_fetches(
        &self,
        scope: &Scope,
        question: &query::FiltersFetches,
    ) -> Result<bool, Failure> {
        self.mirror(scope, &question.repository).await?.filters().await
    }

    /// Answers [`query::GitKeys`].
    pub async fn keys(&self, scope: &Scope, question: &query::GitKeys) -> Result<(), Failure> {
        self.keys.check(scope, &question.repository).await
    }

    /// Answers [`query::Inspect`]. The server has a commit if a branch leads to it, or if it sends
    /// the commit when asked by its hash.
    pub async fn inspect(
        &self,
        scope: &Scope,
        question: &query::Inspect,
    ) -> Result<Option<CommitInfo>, Failure> {
        let depth = self.mirror(scope, &question.repository).await?.depth(&question.commit).await?;
        Ok(depth.map(|depth| CommitInfo { depth }))
    }

    /// Answers [`query::Contains`].
    pub async fn contains(
        &self,
        scope: &Scope,
        question: &query::Contains,
    ) -> Result<bool, Failure> {
        self.mirror(scope, &question.repository)
            .await?
            .contains(&question.descendant, &question.ancestor)
            .await
    }

    /// Answers [`query::Changes`].
    pub async fn changes(
        &self,
        scope: &Scope,
        question: &query::Changes,
    ) -> Result<Arc<ChangeSet>, Failure> {
        self.mirror(scope, &question.repository).await?.changes(&question.from, &question.to).await
    }

    /// Answers [`query::Verify`].
    pub async fn verify(
        &self,
        scope: &Scope,
        question: &query::Verify,
    ) -> Result<Signature, Failure> {
        let signers = self.keys.signers(scope, &question.repository).await?;
        let object =
            self.mirror(scope, &question.repository).await?.object(&question.commit).await?;
        blocking(move || Ok(signers.judge(&object, jiff::Timestamp::now()))).await
    }

    /// Answers [`query::PushAccess`]. A server applies a branch's own rules only to a real push.
    pub async fn push_access(
        &self,
        scope: &Scope,
        question: &query::PushAccess,
    ) -> Result<(), Failure> {
        let repository = &question.repository;
        let records = self.records(scope, repository).await?;
        records.mirror.needed.add_branch(&question.branch);
        records.mirror.open_push_spaced().await?;
        records.may_write(scope, repository.branch.clone()).await
    }

    /// Answers [`query::Undone`], from the call that answers [`query::PushAccess`].
    pub async fn undone(
        &self,
        scope: &Scope,
        question: &query::Undone,
    ) -> Result<Vec<UndoneCommit>, Failure> {
        self.records(scope, &question.repository).await?.newest(scope, &question.unless_in).await
    }

    /// Answers [`query::WasUndone`], from the same call.
    pub async fn was_undone(
        &self,
        scope: &Scope,
        question: &query::WasUndone,
    ) -> Result<bool, Failure> {
        let other = Scope { environment: question.environment.to_string(), ..scope.clone() };
        self.records(scope, &question.repository).await?.has(&other, &question.commit).await
    }

    /// Answers [`query::RecordAccess`].
    pub async fn record_access(
        &self,
        scope: &Scope,
        question: &query::RecordAccess,
    ) -> Result<(), Failure> {
        let repository = &question.repository;
        self.records(scope, repository).await?.access(scope, repository.branch.clone()).await
    }

    /// Performs [`RecordUndone`].
    pub async fn record_undone(
        &self,
        scope: &Scope,
        effect: &RecordUndone,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        self.records(scope, &effect.repository).await?.write(scope, &effect.undone, fence).await
    }

    /// The commit that a branch, a tag or a short hash stands for, if there is exactly one.
    pub async fn resolve(
        &self,
        scope: &Scope,
        repository: &Repository,
        revision: &str,
    ) -> Result<Option<Commit>, Failure> {
        self.mirror(scope, repository).await?.resolve(revision).await
    }

    /// Performs [`MoveBranch`].
    pub async fn move_branch(
        &self,
        scope: &Scope,
        effect: &MoveBranch,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        self.mover(scope, &effect.repository).await?.perform(effect, fence).await
    }

    /// Creates a scratch branch beside `branch`, rolls it back as `repository.rollback` says, and
    /// deletes it.
    pub async fn try_rewind(
        &self,
        scope: &Scope,
        repository: &Repository,
        branch: &Branch,
    ) -> Result<Rewind, Failure> {
        rewind::try_beside(&self.mover(scope, repository).await?, branch).await
    }

    async fn mover<'a>(
        &'a self,
        scope: &'a Scope,
        repository: &'a Repository,
    ) -> Result<Mover<'a>, Failure> {
        let mirror = self.mirror(scope, repository).await?;
        Ok(Mover { mirror, keys: &self.keys, scope, repository })
    }

    async fn mirror(&self, scope: &Scope, repository: &Repository) -> Result<Arc<Mirror>, Failure> {
        Ok(Arc::clone(&self.records(scope, repository).await?.mirror))
    }

    async fn records(
        &self,
        scope: &Scope,
        repository: &Repository,
    ) -> Result<Arc<Records>, Failure> {
        let (address, secret_ref) = (without_web_user(&repository.url), &repository.secret_ref);
        let secret = self.secrets.optional(scope, secret_ref.as_ref()).await?;
        let version = secret.version();
        let provider = repository.provider.unwrap_or_default();
        let open = async {
            let url = Url::parse(address.as_str()).map_err(|_| {
                Failure::refused(format!(
                    "{address} is not a valid address; correct spec.repository.url"
                ))
            })?;
            let issuer = self.issuers.of(scope, repository, &url, &secret).await?;
            let address = address.clone();
            let workspace = Arc::clone(&self.workspace);
            let slots = self.slots.for_repository(&url);
            // Decrypting an identity is slow by design.
            blocking(move || {
                let credentials =
                    Credentials::new(&url, provider, &secret, workspace.authorities())?;
                let remote = Remote::new(address, credentials, issuer, workspace, slots);
                Ok(Records::new(Mirror::new(remote)))
            })
            .await
        };
        let key = (scope.namespace.clone(), address.clone(), provider, secret_ref.clone());
        let records = self.repositories.get(key, version, open).await?;
        records.mirror.needed.add_repository(repository);
        Ok(records)
    }
}

/// Over HTTPS the Secret says who signs in. With a user in the address, git would ask for that
/// user's password. Over SSH the user counts.
fn without_web_user(address: &GitUrl) -> GitUrl {
    let rest = address.as_str().strip_prefix("https://").and_then(|rest| rest.split_once('@'));
    let plain = rest.and_then(|(_user, rest)| format!("https://{rest}").parse().ok());
    plain.unwrap_or_else(|| address.clone())
}
