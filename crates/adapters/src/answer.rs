//! Hands each question to the adapter that can answer it.

use cellwise_world::{Answer, Failure, Query};

use crate::{Adapters, Scope};

impl Adapters {
    /// Answers a question about anything but the hub's own objects.
    pub async fn answer(&self, scope: &Scope, query: &Query) -> Result<Answer, Failure> {
        let Self { git, cells, platforms, traffic, metrics, smoke, .. } = self;
        Ok(match query {
            Query::Tip(it) => Answer::Tip(git.tip(scope, it).await?),
            Query::Inspect(it) => Answer::Inspect(git.inspect(scope, it).await?),
            Query::Contains(it) => Answer::Contains(git.contains(scope, it).await?),
            Query::Changes(it) => Answer::Changes(git.changes(scope, it).await?),
            Query::Verify(it) => Answer::Verify(git.verify(scope, it).await?),
            Query::PushAccess(it) => git.push_access(scope, it).await.map(Answer::PushAccess)?,
            Query::Flux(it) => Answer::Flux(cells.flux(scope, it).await?),
            Query::UnreadyWorkloads(it) => {
                Answer::UnreadyWorkloads(cells.unready_workloads(scope, it).await?)
            }
            Query::Denied(it) => Answer::Denied(cells.denied(scope, it).await?),
            Query::Nodes(it) => Answer::Nodes(cells.nodes(scope, it).await?),
            Query::Autoscalers(it) => Answer::Autoscalers(cells.autoscalers(scope, it).await?),
            Query::Workloads(it) => Answer::Workloads(cells.workloads(scope, it).await?),
            Query::RunningJobs(it) => Answer::RunningJobs(cells.running_jobs(scope, it).await?),
            Query::CronJob(it) => Answer::CronJob(cells.cron_job(scope, it).await?),
            Query::Job(it) => Answer::Job(cells.job(scope, it).await?),
            Query::DeprecatedApis(it) => {
                Answer::DeprecatedApis(cells.deprecated_apis(scope, it).await?)
            }
            Query::ExhaustedBudgets(it) => {
                Answer::ExhaustedBudgets(cells.exhausted_budgets(scope, it).await?)
            }
            Query::InternalApplications(it) => {
                Answer::InternalApplications(cells.internal_applications(scope, it).await?)
            }
            Query::Platform(it) => Answer::Platform(platforms.state(scope, it, cells).await?),
            Query::Offer(it) => Answer::Offer(platforms.offer(scope, it).await?),
            Query::TalosHealth(it) => {
                platforms.talos_health(scope, it).await.map(Answer::TalosHealth)?
            }
            Query::Routing(it) => Answer::Routing(traffic.routing(scope, it).await?),
            Query::Metric(it) => Answer::Metric(metrics.metric(scope, it).await?),
            Query::SecretKeys(it) => smoke.secret_keys(scope, it).await.map(Answer::SecretKeys)?,
            Query::Http(it) => Answer::Http(smoke.http(scope, it).await?),
            Query::Environment(_)
            | Query::Environments(_)
            | Query::Release(_)
            | Query::Queue(_)
            | Query::Approvals(_)
            | Query::ApprovalPolicy(_) => {
                return Err(Failure::refused(
                    "an adapter was asked about the hub, which is a bug in cellwise",
                ));
            }
        })
    }
}
