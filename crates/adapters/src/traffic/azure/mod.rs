//! Azure Traffic Manager: a parent profile that routes by subnet, and below it one profile per
//! quarter that lists every cell by priority. Only the children's endpoints are ever written.

mod access;
mod blocks;
mod budget;
mod layout;
mod profile;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use cellwise_api::{AzureTrafficManager, CellName, ClientBlocks, Group, ProfileId};
use cellwise_world::{EndpointChange, Failure, ObservedRouting, Urgency};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use self::{
    access::Access,
    budget::Budget,
    layout::{Addresses, Survey},
    profile::{Address, Profile, Resource},
};
use crate::{
    Fence, Scope,
    azure::{Arm, Azure, Principal, Target, subscription_of},
    cache::{Cache, Version, lock},
};

const IDLE: Duration = Duration::from_hours(1);
const CONCURRENT_READS: usize = 16;
/// Each read at once is a connection, so zones take turns.
const CONCURRENT_ZONES: usize = 24;
/// After this a read goes on without its turn, so that a subscription that hangs holds up no other.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub(super) struct TrafficManager {
    azure: Arc<Azure>,
    timeout: Duration,
    /// Where each zone's endpoints were at its last read, which spares a write that read.
    addresses: Cache<(String, AzureTrafficManager), Mutex<Option<Arc<Addresses>>>>,
    budgets: Cache<String, Budget>,
    readers: Semaphore,
    /// Azure answers simultaneous writes to one profile with a conflict.
    writers: Cache<String, tokio::sync::Mutex<()>>,
}

/// What the calls about one zone need.
struct Session<'a> {
    manager: &'a TrafficManager,
    zone: &'a AzureTrafficManager,
    urgency: Urgency,
    arm: Arm,
    budget: Arc<Budget>,
    addresses: Arc<Mutex<Option<Arc<Addresses>>>>,
}

impl TrafficManager {
    pub(super) fn new(azure: Arc<Azure>, timeout: Duration) -> Self {
        let addresses = Cache::new(IDLE);
        let budgets = Cache::new(IDLE);
        let writers = Cache::new(IDLE);
        let readers = Semaphore::new(CONCURRENT_ZONES);
        Self { azure, timeout, addresses, budgets, readers, writers }
    }

    pub(super) async fn routing(
        &self,
        scope: &Scope,
        zone: &AzureTrafficManager,
        cells: &[CellName],
        urgency: Urgency,
    ) -> Result<ObservedRouting, Failure> {
        Ok(self.session(scope, zone, urgency).await?.read(Some(cells)).await?.0)
    }

    pub(super) async fn route(
        &self,
        scope: &Scope,
        zone: &AzureTrafficManager,
        changes: &[EndpointChange],
        urgency: Urgency,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        self.session(scope, zone, urgency).await?.write(changes, fence).await
    }

    pub(super) async fn route_access(
        &self,
        scope: &Scope,
        zone: &AzureTrafficManager,
    ) -> Result<(), Failure> {
        let session = self.session(scope, zone, Urgency::Routine).await?;
        let addresses = session.addresses().await?;
        Access::check(&session, &addresses).await
    }

    pub(super) async fn blocks(
        &self,
        scope: &Scope,
        zone: &AzureTrafficManager,
    ) -> Result<ClientBlocks, Failure> {
        self.session(scope, zone, Urgency::Routine).await?.blocks().await
    }

    async fn session<'a>(
        &'a self,
        scope: &Scope,
        zone: &'a AzureTrafficManager,
        urgency: Urgency,
    ) -> Result<Session<'a>, Failure> {
        let secret = zone.secret_ref.as_ref();
        let field = "azureTrafficManager.secretRef";
        let arm = self.azure.arm(scope, Principal { secret, field }).await?;
        let key = (scope.namespace.clone(), zone.clone());
        let any = Version::default();
        let addresses = self.addresses.get(key, any, async { Ok(Mutex::default()) }).await?;
        let fresh = async { Ok(Budget::new(self.azure.config.rates, Instant::now())) };
        let budget =
            self.budgets.get(subscription_of(zone.profile_id.as_str()), any, fresh).await?;
        Ok(Session { manager: self, zone, urgency, arm, budget, addresses })
    }
}

impl Session<'_> {
    /// Reads a whole zone. Without `cells`, it expects those that the parent has quarters for.
    ///
    /// A list of the resource group would be one call, but Azure leaves the endpoints' health out of it.
    async fn read(
        &self,
        cells: Option<&[CellName]>,
    ) -> Result<(ObservedRouting, Arc<Addresses>), Failure> {
        // All at once, so that no part of the answer is older than the rest by a wait.
        self.admit_reads(4 * cells.map_or(0, <[_]>::len) + 2).await?;
        if self.urgency == Urgency::Rollback {
            return Box::pin(self.survey(cells)).await;
        }
        let turn = self.manager.readers.acquire().await;
        // On the heap, so that those who wait are small.
        let mut survey = Box::pin(self.survey(cells));
        if let Ok(result) = timeout(LONGEST_TURN, &mut survey).await {
            return result;
        }
        drop(turn);
        survey.await
    }

    async fn survey(
        &self,
        cells: Option<&[CellName]>,
    ) -> Result<(ObservedRouting, Arc<Addresses>), Failure> {
        let id = &self.zone.profile_id;
        let parent = self.profile(id).await?;
        let mut survey =
            Survey::new(cells.map_or_else(|| layout::cells_of(&parent), <[_]>::to_vec));
        let children: Vec<(Group, ProfileId)> = survey.parent(&parent);
        let child = |(group, id): (Group, ProfileId)| async move {
            self.profile(&id).await.map(|child| (group, id, child))
        };
        // In order, so that of several failures the same one is reported each time.
        let children: Vec<_> =
            stream::iter(children).map(child).buffered(CONCURRENT_READS).try_collect().await?;
        for (group, id, child) in &children {
            survey.child(group, id, child);
        }
        let (routing, addresses) = survey.finish(id)?;
        let addresses = Arc::new(addresses);
        *lock(&self.addresses) = Some(Arc::clone(&addresses));
        Ok((routing, addresses))
    }

    async fn profile(&self, id: &ProfileId) -> Result<Profile, Failure> {
        let target = self.target(profile::title(id), id.to_string());
        Ok(self.arm.get::<Resource>(&target).await?.properties)
    }

    async fn addresses(&self) -> Result<Arc<Addresses>, Failure> {
        let known = lock(&self.addresses).clone();
        match known {
            Some(addresses) => Ok(addresses),
            None => Ok(self.read(None).await?.1),
        }
    }

    async fn write(&self, changes: &[EndpointChange], fence: &dyn Fence) -> Result<(), Failure> {
        let addresses = self.addresses().await?;
        let changes: Vec<_> = changes.iter().filter(|change| change.from != change.to).collect();
        self.admit_writes(changes.len())?;
        for (index, change) in changes.iter().enumerate() {
            let written = self.write_one(&addresses, change, fence).await;
            written.inspect_err(|_| self.budget.refund(changes.len() - index - 1))?;
        }
        Ok(())
    }

    async fn write_one(
        &self,
        addresses: &Addresses,
        change: &EndpointChange,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        let EndpointChange { group, cell, .. } = change;
        let address = addresses.get(&(group.clone(), cell.clone())).ok_or_else(|| {
            Failure::conflict(format!(
                "{} has no endpoint {cell} for {group}",
                profile::title(&self.zone.profile_id)
            ))
        })?;
        let key = address.profile.as_str().to_ascii_lowercase();
        let fresh = async { Ok(tokio::sync::Mutex::new(())) };
        let writer = self.manager.writers.get(key, Version::default(), fresh).await?;
        let _turn = timeout(self.manager.timeout, writer.lock()).await.map_err(|_| {
            Failure::unavailable(format!("{address} is waiting for another write to its profile"))
        })?;
        let target = self.target(address.to_string(), address.path());
        self.arm.patch(&target, &patch(address, change), fence).await
    }

    async fn admit_reads(&self, reads: usize) -> Result<(), Failure> {
        timeout(self.manager.timeout, self.budget.read(reads, self.urgency)).await.map_err(|_| {
            Failure::unavailable(format!(
                "{}: other Releases and Environments are using all the reads that Azure allows its subscription",
                profile::title(&self.zone.profile_id)
            ))
        })
    }

    fn admit_writes(&self, writes: usize) -> Result<(), Failure> {
        self.budget.write(writes, self.urgency, Instant::now()).map_err(|pause| {
            let millis = u64::try_from(pause.as_millis()).unwrap_or(u64::MAX).saturating_add(1);
            let subscription = subscription_of(self.zone.profile_id.as_str());
            Failure::throttled(
                cellwise_api::Duration::millis(millis),
                format!(
                    "the writes that Azure allows the subscription {subscription} are used up for now"
                ),
            )
        })
    }

    fn target(&self, what: String, path: String) -> Target<'_> {
        let api_version = &self.manager.azure.config.api_version;
        Target { what, path, api_version, role: "Traffic Manager Contributor", field: "profileId" }
    }
}

/// Only what differs, so that a person's change of the other field stays.
fn patch(address: &Address, EndpointChange { from, to, .. }: &EndpointChange) -> Value {
    let mut properties = Map::new();
    if from.enabled != to.enabled {
        properties.insert(
            "endpointStatus".into(),
            if to.enabled { "Enabled" } else { "Disabled" }.into(),
        );
    }
    if from.priority != to.priority {
        properties.insert("priority".into(), to.priority.into());
    }
    // The specification does without the name and the type, but Microsoft's PowerShell sends them.
    json!({"name": address.name, "type": address.resource_type(), "properties": properties})
}
