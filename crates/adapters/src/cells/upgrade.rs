//! What an upgrade needs of a cell's API server.

use std::collections::BTreeMap;

use cellwise_api::{Cluster, Host, Version};
use cellwise_guardrails::labels::{HOME_CELL, WORKLOAD};
use cellwise_world::{DeprecatedApi, Failure, Node, ObjectRef, Uncordon, query};
use serde_json::{Value, json};

use super::{
    Cells,
    api::{Write, escape},
    items, node, object_ref, text,
};
use crate::{Fence, Scope};

/// A Node, with what tells it from the others and whether it has rebooted.
pub(crate) struct Machine {
    pub(crate) node: Node,
    pub(crate) boot_id: String,
    addresses: Vec<String>,
}

impl Machine {
    pub(crate) fn is(&self, host: &Host) -> bool {
        let ip = |text: &str| text.parse::<std::net::IpAddr>().ok();
        let host = host.as_str();
        let name = self.node.name.as_str();
        let same = |name: &str| {
            name.eq_ignore_ascii_case(host) || (ip(name).is_some() && ip(name) == ip(host))
        };
        // Talos names a Node after the first label of its host name.
        same(name)
            || self.addresses.iter().any(|address| same(address))
            || (ip(host).is_none() && host.split('.').next() == Some(name))
    }
}

impl Cells {
    /// The cell's nodes, and the version of its API server.
    pub(crate) async fn machines(
        &self,
        scope: &Scope,
        cluster: &Cluster,
    ) -> Result<(Vec<Machine>, Option<Version>), Failure> {
        let api = self.api(scope, cluster).await?;
        let machine = |object: &Value| Machine {
            node: node::trim(object),
            boot_id: text(&object["status"]["nodeInfo"]["bootID"]).into(),
            addresses: items(&object["status"]["addresses"])
                .iter()
                .map(|address| text(&address["address"]).into())
                .collect(),
        };
        let (nodes, server) = tokio::try_join!(
            api.list("the list of nodes", "/api/v1/nodes?", machine),
            api.get("its version", "/version")
        )?;
        Ok((nodes.items, server.and_then(|server| Version::reported(text(&server["gitVersion"])))))
    }

    /// Answers [`query::DeprecatedApis`].
    pub async fn deprecated_apis(
        &self,
        scope: &Scope,
        question: &query::DeprecatedApis,
    ) -> Result<Vec<DeprecatedApi>, Failure> {
        let page = self
            .api(scope, &question.cluster)
            .await?
            .page("the API server's metrics", "/metrics")
            .await?;
        let mut apis: Vec<_> = page.lines().filter_map(deprecated).collect();
        apis.dedup();
        Ok(apis)
    }

    /// Answers [`query::ExhaustedBudgets`].
    pub async fn exhausted_budgets(
        &self,
        scope: &Scope,
        question: &query::ExhaustedBudgets,
    ) -> Result<Vec<ObjectRef>, Failure> {
        let exhausted = |budget: &Value| {
            let count = |name| budget["status"][name].as_u64().unwrap_or(0);
            (count("expectedPods") > 0 && count("disruptionsAllowed") == 0)
                .then(|| object_ref(budget))
        };
        let api = self.api(scope, &question.cluster).await?;
        let budgets = api.list(
            "the list of PodDisruptionBudgets",
            "/apis/policy/v1/poddisruptionbudgets?",
            exhausted,
        );
        Ok(budgets.await?.items.into_iter().flatten().collect())
    }

    /// Answers [`query::InternalApplications`].
    pub async fn internal_applications(
        &self,
        scope: &Scope,
        question: &query::InternalApplications,
    ) -> Result<Vec<ObjectRef>, Failure> {
        let api = self.api(scope, &question.cluster).await?;
        let selector =
            escape(&format!("{WORKLOAD}=internal,{HOME_CELL}={}", question.cluster.name));
        let mut found = Vec::new();
        for kind in ["deployments", "statefulsets"] {
            let what = format!("the list of {kind}");
            let path = format!("/apis/apps/v1/{kind}?labelSelector={selector}&");
            found.extend(api.list(&what, &path, object_ref).await?.items);
        }
        Ok(found)
    }

    /// Performs [`Uncordon`].
    pub async fn uncordon(
        &self,
        scope: &Scope,
        Uncordon { cluster, node }: &Uncordon,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        let what = format!("node {node}");
        let path = format!("/api/v1/nodes/{}", escape(node));
        let body = json!({"spec": {"unschedulable": null}});
        self.api(scope, cluster).await?.write(Write::Patch, &what, &path, &body, fence).await
    }
}

fn deprecated(line: &str) -> Option<DeprecatedApi> {
    let (labels, _) = line.strip_prefix("apiserver_requested_deprecated_apis{")?.split_once('}')?;
    let pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
    let labels: BTreeMap<_, _> =
        pairs.map(|(name, value)| (name, value.trim_matches('"'))).collect();
    let name = ["resource", "version", "group"]
        .map(|label| labels.get(label).copied().unwrap_or_default())
        .join(".");
    let removed_in = format!("{}.0", labels.get("removed_release")?).parse().ok()?;
    Some(DeprecatedApi { name: name.trim_end_matches('.').into(), removed_in })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_api_with_a_removal_counts_and_its_release_is_a_number() {
        let parse = |release| {
            deprecated(&format!(
                r#"apiserver_requested_deprecated_apis{{group="batch",removed_release="{release}",resource="cronjobs",subresource="",version="v1beta1"}} 1"#
            ))
        };
        assert_eq!(parse("1.25").unwrap().name, "cronjobs.v1beta1.batch");
        assert!(parse("1.9").unwrap().removed_in < parse("1.25").unwrap().removed_in);
        assert_eq!(parse(""), None);
    }
}
