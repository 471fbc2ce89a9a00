//! The resources that a Nexus cluster's owner provides, and the roles that its identity needs on them.

use cellwise_api::{CheckResult, Nexus};
use cellwise_world::Failure;
use futures::future::join_all;
use serde_json::Value;
use url::Url;

use super::{is, nexus, shown};
use crate::{
    azure::{Arm, Target},
    json::{items, text},
};

struct Kind {
    settings: &'static str,
    /// The field with its URL or, for a workspace, its resource ID.
    address: &'static str,
    resource_type: &'static str,
    role: &'static str,
    /// The IDs of that role, and of those that include it.
    roles: &'static [&'static str],
}

const KINDS: [Kind; 3] = [
    Kind {
        settings: "commandOutputSettings",
        address: "containerUrl",
        resource_type: "Microsoft.Storage/storageAccounts",
        role: "Storage Blob Data Contributor",
        roles: &["ba92f5b4-2d11-453d-a403-e96b0029c9fe", "b7e6dc6d-f1e8-4753-8033-0f276bb0955b"],
    },
    Kind {
        settings: "analyticsOutputSettings",
        address: "analyticsWorkspaceId",
        resource_type: "Microsoft.OperationalInsights/workspaces",
        role: "Log Analytics Contributor",
        roles: &[
            "92aaf0da-9dab-42b6-94a3-d43ce8d16293",
            "b24988ac-6180-42a0-ab88-20f7382dd24c",
            "8e3af657-a8ff-443c-a75c-2fe8c4bcb635",
        ],
    },
    Kind {
        settings: "secretArchiveSettings",
        address: "vaultUri",
        resource_type: "Microsoft.KeyVault/vaults",
        role: "Operator Nexus Key Vault Writer Service Role",
        roles: &["44f0a1a8-6fea-4b35-980a-8ff50c487c97"],
    },
];

pub(super) async fn check(arm: &Arm, nexus: &Nexus, cluster: &Value) -> Vec<(CheckResult, String)> {
    let provided = KINDS.iter().flat_map(|kind| {
        let settings = &cluster["properties"][kind.settings];
        let all = [settings].into_iter().chain(items(&settings["overrides"]));
        all.filter(|it| it[kind.address].is_string()).map(move |it| (kind, it))
    });
    let checks: Vec<_> =
        provided.map(|(kind, settings)| check_one(arm, nexus, cluster, kind, settings)).collect();
    join_all(checks)
        .await
        .into_iter()
        .map(|it| it.unwrap_or_else(|failure| (CheckResult::Failed, failure.message)))
        .collect()
}

async fn check_one(
    arm: &Arm,
    nexus: &Nexus,
    cluster: &Value,
    kind: &Kind,
    settings: &Value,
) -> Result<(CheckResult, String), Failure> {
    let (address, field) =
        (text(&settings[kind.address]), format!("{}.{}", kind.settings, kind.address));
    let target = |path, api_version| Target {
        what: format!("the resource in {field}"),
        path,
        api_version,
        role: "Reader",
        field: kind.address,
    };
    let url = Url::parse(address).ok();
    let name = url.as_ref().and_then(|url| url.host_str()?.split('.').next());
    let id = match name.filter(|it| is_plain(it)) {
        None => address.to_owned(),
        Some(name) => {
            let filter = format!("name eq '{name}' and resourceType eq '{}'", kind.resource_type);
            let all = target(format!("{}/resources", nexus::subscription(nexus)), "2021-04-01");
            let Some(found) = arm.list(&all, Some(&filter)).await?.pop() else {
                let message = format!(
                    "{name} of {field} is not to be seen in the cluster's subscription; only Nexus itself can check it"
                );
                return Ok((CheckResult::Warning, message));
            };
            text(&found["id"]).to_owned()
        }
    };
    let principal = principal(cluster, &settings["associatedIdentity"]).filter(|it| is_plain(it));
    let Some(principal) = principal
        .filter(|_| id.starts_with("/subscriptions/") && id.split('/').skip(1).all(is_plain))
    else {
        return Err(Failure::refused(format!(
            "the cluster's {} names no usable resource or identity; correct it",
            kind.settings
        )));
    };
    let assignments =
        target(format!("{id}/providers/Microsoft.Authorization/roleAssignments"), "2022-04-01");
    let assignments =
        arm.list(&assignments, Some(&format!("principalId eq '{principal}'"))).await?;
    let container = url.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
    let grants = |it: &Value| {
        let (role, scope) = (
            text(&it["properties"]["roleDefinitionId"]).to_ascii_lowercase(),
            text(&it["properties"]["scope"]),
        );
        // Assignments below the resource are listed too, such as those of other containers.
        kind.roles.iter().any(|it| role.ends_with(it))
            && (scope.len() <= id.len() || (!container.is_empty() && scope.ends_with(container)))
    };
    let (name, role) = (shown(&id.rsplit('/').next().into()), kind.role);
    Ok(if assignments.iter().any(grants) {
        (CheckResult::Passed, format!("the cluster's identity has the role {role} on {name}"))
    } else {
        (
            CheckResult::Failed,
            format!(
                "the cluster's identity {principal} lacks the role {role} on {name}; assign it"
            ),
        )
    })
}

fn principal<'a>(cluster: &'a Value, associated: &Value) -> Option<&'a str> {
    let mut identity = &cluster["identity"];
    if is(&associated["identityType"], "UserAssignedIdentity") {
        let mut all = identity["userAssignedIdentities"].as_object()?.iter();
        identity = all.find(|(id, _)| is(&associated["userAssignedIdentityResourceId"], id))?.1;
    }
    identity["principalId"].as_str()
}

/// Whether text from a reply can be part of a path or a filter.
fn is_plain(text: &str) -> bool {
    !text.trim_matches('.').is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.()".contains(c))
}
