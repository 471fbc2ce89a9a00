//! A local copy of a repository's commits: keeping it fresh, and pushing from it.

mod history;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use cellwise_api::{Branch, Commit};
use cellwise_world::{ChangeSet, CommitLog, Failure, FailureKind};
use futures::FutureExt;
use tokio::time::timeout;

use super::{
    needed::Needed,
    output::Heads,
    remote::{Branches, Push, Ref, Remote, Update},
};
use crate::{
    Fence,
    cache::{Cache, Remembered, lock},
    flight::{Flight, Flights, SharedCalls},
    process::{self, Output, Stopped},
    workspace::Folder,
};

/// Each fetch that brings something adds about four files. Cloning anew stands in for repacking.
const PACK_FILE_LIMIT: usize = 2000;

const PUSH_TRIES: usize = 3;
/// Preflight asks again before each cell.
const CHANGES_KEPT: Duration = Duration::from_hours(2);
const FILTERS_KEPT: Duration = Duration::from_mins(5);

/// What a push sends.
#[derive(Clone, Copy)]
enum Load<'a> {
    /// Nothing, which deletes the ref.
    Nothing,
    /// A commit that the server has.
    Known(&'a Commit),
    /// A raw commit that it has not.
    New(&'a [u8]),
}

/// A clone, and the arguments of a command on it.
type LocalCommand = (PathBuf, Vec<String>);

pub(super) struct Mirror {
    pub(super) remote: Remote,
    pub(super) needed: Needed,
    clone: Mutex<Option<Arc<Folder>>>,
    listings: Flights<Arc<Heads>>,
    fetches: Flights<Arc<Folder>>,
    access_checks: Flights<Arc<[String]>>,
    filter_checks: Flights<bool>,
    filters: Remembered<bool>,
    /// The turn to fetch a commit by its hash.
    by_hash: Arc<tokio::sync::Mutex<()>>,
    fetches_by_hash: SharedCalls<(PathBuf, Commit), ()>,
    /// The Releases of a queue all ask the same, before any answer is remembered.
    commands: SharedCalls<LocalCommand, Result<Output, Stopped>>,
    /// The commit that was read last, since each preflight verifies it again.
    last_object: Mutex<Option<(Commit, Vec<u8>)>>,
    depths: Mutex<HashMap<Commit, u64>>,
    ancestry: Mutex<HashMap<(Commit, Commit), bool>>,
    stood_for: Mutex<HashMap<Commit, Commit>>,
    changes: Cache<(Commit, Commit), ChangeSet>,
    logs: Cache<(Commit, Commit, usize), CommitLog>,
}

impl Mirror {
    pub(super) fn new(remote: Remote) -> Self {
        Self {
            remote,
            needed: Needed::default(),
            clone: Mutex::default(),
            listings: Flights::default(),
            fetches: Flights::default(),
            access_checks: Flights::default(),
            filter_checks: Flights::default(),
            filters: Remembered::default(),
            by_hash: Arc::default(),
            fetches_by_hash: SharedCalls::default(),
            commands: SharedCalls::default(),
            last_object: Mutex::default(),
            depths: Mutex::default(),
            ancestry: Mutex::default(),
            stood_for: Mutex::default(),
            changes: Cache::new(CHANGES_KEPT),
            logs: Cache::new(CHANGES_KEPT),
        }
    }

    /// The server's branches, from a call that starts after this one.
    pub(super) async fn heads(self: &Arc<Self>) -> Result<Arc<Heads>, Failure> {
        self.in_time(self.listings.join(Arc::clone(self).list())).await
    }

    /// The same for a read, which [may wait](Flights::join_spaced) for others to share the call.
    pub(super) async fn heads_spaced(self: &Arc<Self>) -> Result<Arc<Heads>, Failure> {
        self.in_time(self.listings.join_spaced(Arc::clone(self).list())).await
    }

    async fn list(self: Arc<Self>) -> Result<Arc<Heads>, Failure> {
        self.remote.heads().await.map(Arc::new)
    }

    async fn in_time<T: Clone>(&self, call: Flight<T>) -> Result<T, Failure> {
        timeout(self.remote.workspace.timeout, call).await.map_err(|_| self.remote.timed_out())?
    }

    /// Where a branch is now. Whoever asks will also ask about its commits.
    pub(super) async fn tip(self: &Arc<Self>, branch: &Branch) -> Result<Option<Commit>, Failure> {
        self.needed.add_branch(branch);
        Ok(self.heads_spaced().await?.get(branch.as_str()).cloned())
    }

    /// Whether the server can send commits without their files.
    pub(super) async fn filters(self: &Arc<Self>) -> Result<bool, Failure> {
        let this = Arc::clone(self);
        let check = self
            .filter_checks
            .join(async move { this.filters.get(FILTERS_KEPT, this.remote.filters()).await });
        self.in_time(check).await
    }

    /// As for Git, a tag goes before a branch, and both before a hash.
    pub(super) async fn resolve(
        self: &Arc<Self>,
        revision: &str,
    ) -> Result<Option<Commit>, Failure> {
        let (tag, heads) = tokio::try_join!(self.remote.tag(revision), self.heads())?;
        let named = tag.or_else(|| heads.get(revision).cloned());
        if named.is_some() || !revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(named);
        }
        let clone = self.fetched().await?;
        let commit = format!("{revision}^{{commit}}");
        let output = self.local(&clone, &["rev-parse", "--verify", "--quiet", &commit]).await?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().parse().ok())
    }

    /// See [`Remote::open_push`]. The call starts after this one.
    pub(super) async fn open_push(self: &Arc<Self>) -> Result<Arc<[String]>, Failure> {
        self.in_time(self.access_checks.join(Arc::clone(self).check_access())).await
    }

    /// The same for a read, which [may wait](Flights::join_spaced) for others to share the call.
    pub(super) async fn open_push_spaced(self: &Arc<Self>) -> Result<Arc<[String]>, Failure> {
        self.in_time(self.access_checks.join_spaced(Arc::clone(self).check_access())).await
    }

    async fn check_access(self: Arc<Self>) -> Result<Arc<[String]>, Failure> {
        self.remote.open_push().await.map(Arc::from)
    }

    /// Pushes, and tells the server's words if it declines.
    pub(super) async fn push(
        self: &Arc<Self>,
        update: Update<'_>,
        fence: &dyn Fence,
    ) -> Result<Option<String>, Failure> {
        let Update { target, from, to } = update;
        self.send(target, from, to.map_or(Load::Nothing, Load::Known), fence).await
    }

    /// Like [`Self::push`], for a raw commit that was made here and whose parent is `tip`.
    pub(super) async fn append(
        self: &Arc<Self>,
        branch: &Branch,
        tip: &Commit,
        object: &[u8],
        fence: &dyn Fence,
    ) -> Result<Option<String>, Failure> {
        self.send(Ref::Branch(branch), Some(tip), Load::New(object), fence).await
    }

    async fn send(
        self: &Arc<Self>,
        target: Ref<'_>,
        from: Option<&Commit>,
        load: Load<'_>,
        fence: &dyn Fence,
    ) -> Result<Option<String>, Failure> {
        for _ in 0..PUSH_TRIES {
            // Git sends what it cannot prove that the server has, and must first fetch the trees
            // for that. The server's present heads spare it most of this.
            let clone = self.fetched().await?;
            let to = match load {
                Load::Nothing => None,
                Load::Known(to) if self.obtain(&clone, to).await? => Some(to.clone()),
                Load::Known(to) => return Err(self.lacks(to)),
                Load::New(object) => Some(self.store(&clone, object).await?),
            };
            let update = Update { target, from, to: to.as_ref() };
            match self.remote.push(&clone, update, fence).await? {
                Push::Done => return Ok(None),
                Push::Declined(quote) => return Ok(Some(quote)),
                Push::Outdated => {}
            }
        }
        // Or the commit was there at an earlier fetch, and its branch has been deleted since.
        Err(Failure::unavailable(format!(
            "no steady branch of {} leads to the commit for {target}",
            self.remote
        )))
    }

    async fn store(&self, clone: &Folder, object: &[u8]) -> Result<Commit, Failure> {
        let folder = self.remote.workspace.folder()?;
        folder.write_private("commit", object)?;
        let file = folder.path().join("commit");
        let arguments = ["hash-object", "-t", "commit", "-w", "--", &file.to_string_lossy()];
        let output = self.local(clone, &arguments).await?;
        String::from_utf8_lossy(&output.stdout).trim().parse().map_err(|_| self.damaged())
    }

    /// A clone that has `commit`, unless the server does not give it out.
    async fn clone_with(self: &Arc<Self>, commit: &Commit) -> Result<Option<Arc<Folder>>, Failure> {
        let current = lock(&self.clone).clone();
        if let Some(clone) = current
            && self.has(&clone, commit).await?
        {
            return Ok(Some(clone));
        }
        // A server that hangs is found out here, within one timeout, and holds up no long fetch.
        self.heads().await?;
        let clone = self.fetched().await?;
        Ok(self.obtain(&clone, commit).await?.then_some(clone))
    }

    /// Whether a clone that was just fetched has `commit`, if need be after asking for it by its
    /// hash. Its branch may have been deleted, or be one that is not fetched.
    async fn obtain(
        self: &Arc<Self>,
        clone: &Arc<Folder>,
        commit: &Commit,
    ) -> Result<bool, Failure> {
        if self.has(clone, commit).await? {
            return Ok(true);
        }
        let limit = self.remote.workspace.timeout;
        let (by_hash, busy) = (Arc::clone(&self.by_hash), self.still_fetching());
        let turn = async move { timeout(limit, by_hash.lock_owned()).await.map_err(|_| busy) };
        let (this, folder, wanted) = (Arc::clone(self), Arc::clone(clone), commit.clone());
        let fetch = async move { this.remote.fetch_commit(&folder, &wanted).await };
        let question = (clone.path().to_owned(), commit.clone());
        let fetch = self.fetches_by_hash.join(question, turn, fetch);
        timeout(limit, fetch).await.map_err(|_| self.still_fetching())??;
        self.has(clone, commit).await
    }

    /// The clone, after a fetch that starts after this call.
    async fn fetched(self: &Arc<Self>) -> Result<Arc<Folder>, Failure> {
        let this = Arc::clone(self);
        let fetch = self.fetches.join(async move { this.fetch().await });
        timeout(self.remote.workspace.timeout, fetch).await.map_err(|_| self.still_fetching())?
    }

    fn still_fetching(&self) -> Failure {
        Failure::unavailable(format!("{} is still being fetched", self.remote))
    }

    /// Whatever ails the old clone, be it a lock file or a damaged pack, a new one cures it.
    async fn fetch(self: &Arc<Self>) -> Result<Arc<Folder>, Failure> {
        let branches = if self.filters().await? {
            Branches::All
        } else {
            Branches::Only(self.needed.among(&*self.heads().await?))
        };
        let current = lock(&self.clone).clone();
        if let Some(clone) = current.filter(|clone| !is_fragmented(clone)) {
            match self.remote.fetch(&clone, &branches).await {
                Ok(()) => return Ok(clone),
                // A server that refuses or throttles would only do so again.
                Err(failure) if failure.kind != FailureKind::Unavailable => return Err(failure),
                Err(_) => {}
            }
        }
        let clone = Arc::new(self.remote.workspace.repository()?);
        self.remote.fetch(&clone, &branches).await?;
        // Or each later fetch and push would open a file for each branch. It works without.
        let _ = self.local(&clone, &["pack-refs", "--all"]).await;
        let _old = lock(&self.clone).replace(Arc::clone(&clone));
        Ok(clone)
    }

    async fn has(&self, clone: &Folder, commit: &Commit) -> Result<bool, Failure> {
        let peeled = format!("{commit}^{{commit}}");
        match self.local(clone, &["rev-parse", "--verify", "--quiet", &peeled]).await? {
            // A git that was killed has not said no.
            Output { code: None, .. } => Err(self.remote.stopped(Stopped::Lost)),
            Output { code: Some(0 | 1), stdout, .. } => {
                Ok(stdout.trim_ascii() == commit.as_str().as_bytes())
            }
            // Taking a fault for a no could end a Release as a downgrade.
            _ => Err(self.damaged()),
        }
    }

    pub(super) async fn local(
        &self,
        clone: &Folder,
        arguments: &[&str],
    ) -> Result<Output, Failure> {
        let output = self.local_within_limit(clone, arguments).await?;
        output.ok_or_else(|| self.remote.stopped(Stopped::TooMuchOutput))
    }

    /// Nothing, if the command prints more than is read.
    pub(super) async fn local_within_limit(
        &self,
        clone: &Folder,
        arguments: &[&str],
    ) -> Result<Option<Output>, Failure> {
        // Without its working directory the command would fail as if git were not installed.
        if !clone.path().exists() {
            return Err(self.damaged());
        }
        let limit = self.remote.workspace.timeout;
        let question =
            (clone.path().to_owned(), arguments.iter().map(ToString::to_string).collect());
        let turn = self.remote.slots.clone().for_clone(limit);
        let run = process::run(clone.git(arguments), limit).map(Ok);
        match self.commands.join(question, turn, run).await? {
            Ok(output) => Ok(Some(output)),
            Err(Stopped::TooMuchOutput) => Ok(None),
            Err(stopped) => Err(self.remote.stopped(stopped)),
        }
    }

    /// Gives up the clone, so that the next call makes a new one.
    pub(super) fn damaged(&self) -> Failure {
        let _old = lock(&self.clone).take();
        Failure::unavailable(format!(
            "the operator's copy of {} was damaged, and will be fetched again",
            self.remote
        ))
    }

    fn lacks(&self, commit: &Commit) -> Failure {
        Failure::refused(format!(
            "commit {} is on no branch of {}; push it",
            commit.short(),
            self.remote
        ))
    }
}

fn is_fragmented(clone: &Folder) -> bool {
    std::fs::read_dir(clone.path().join("objects/pack"))
        .is_ok_and(|files| files.count() > PACK_FILE_LIMIT)
}
