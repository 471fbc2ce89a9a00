//! What differs between two commits, as far as Flux is concerned.

use std::collections::BTreeMap;

use cellwise_api::Commit;
use cellwise_world::{ChangeSet, Failure, ObjectRef, Repointed};
use serde_json::Value;

use super::remote::Remote;
use crate::{cells::git_repository, flight::blocking};

/// Fetches the two commits' trees and the YAML files that differ, into a clone of their own.
pub(super) async fn between(
    remote: &Remote,
    from: &Commit,
    to: &Commit,
) -> Result<ChangeSet, Failure> {
    let clone = remote.workspace.repository()?;
    let ends = [from.as_str(), to.as_str()];
    remote.fetch_trees(&clone, ends).await?;
    let names = remote.diff(&clone, &["--name-only", "-z"], ends, &[]).await?;
    let whole_files = ["--diff-filter=M", "--no-prefix", "--unified=100000000"];
    let patch = remote.diff(&clone, &whole_files, ends, &["*.yaml", "*.yml"]).await?;
    blocking(move || {
        let paths = names.split_terminator('\0').map(str::to_owned).collect();
        let mut changes = ChangeSet { paths, ..ChangeSet::default() };
        for edit in patch.split("\ndiff --git ").filter_map(ChangedFile::parse) {
            changes.new_chart_versions.extend(edit.new_chart_version());
            changes.repointed.extend(edit.repointed());
        }
        Ok(changes)
    })
    .await
}

/// A file at both commits.
struct ChangedFile<'a> {
    path: &'a str,
    before: String,
    after: String,
}

impl<'a> ChangedFile<'a> {
    /// From its patch, which has the whole file as context.
    fn parse(diff: &'a str) -> Option<Self> {
        let mut lines = diff.lines();
        let path = lines.find_map(|line| line.strip_prefix("+++ "))?.trim_end_matches('\t');
        let side = |sign| {
            let kept = lines.clone().filter_map(|line| line.strip_prefix([' ', sign]));
            kept.collect::<Vec<_>>().join("\n")
        };
        Some(Self { path, before: side('-'), after: side('+') })
    }

    /// The chart's folder, if this is a `Chart.yaml` whose version has changed.
    fn new_chart_version(&self) -> Option<String> {
        let (folder, name) = self.path.rsplit_once('/').unwrap_or(("", self.path));
        let version = |text| documents(text).first().map(|chart| chart["version"].clone());
        (name == "Chart.yaml" && version(&self.before) != version(&self.after))
            .then(|| folder.into())
    }

    fn repointed(&self) -> Vec<Repointed> {
        if !self.after.contains("GitRepository") {
            return Vec::new();
        }
        let before = branches(&self.before);
        let after = branches(&self.after);
        let repointed = after.into_iter().filter_map(|(id, to)| {
            let from = before.get(&id)?.clone().filter(|from| Some(from) != to.as_ref())?;
            Some(Repointed { path: self.path.into(), id, from, to })
        });
        repointed.collect()
    }
}

/// A template is no YAML, and Flux reports a file that is broken.
fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap_or_default()
}

/// The branch that each GitRepository in a file follows. One with a variable could be any.
fn branches(text: &str) -> BTreeMap<ObjectRef, Option<String>> {
    let all = documents(text).into_iter().filter(|document| document["kind"] == "GitRepository");
    let sources = all.map(|document| git_repository(&document));
    let branches = sources
        .map(|source| (source.object.id.clone(), source.followed_branch().map(str::to_owned)));
    branches
        .filter(|(_, branch)| !branch.as_ref().is_some_and(|name| name.contains("${")))
        .collect()
}
