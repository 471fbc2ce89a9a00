//! Checks of the Environment and of the Release's own fields.

use cellwise_api::{
    CannotUndo, CellName, Change, CheckName, CheckResult, Method, Receiver, ReceiverKind, SourceId,
};

use super::{
    checks::Checks,
    findings::{Finding, Occasion},
    going_back::{Undelivered, delivered_commits},
    promotion,
};
use crate::{pass::all, text::list, validity::fault_or_outage, wait::Need, world::query};

impl Checks<'_> {
    pub(super) fn environment(&mut self) -> Result<(), Need> {
        let name = &self.release.spec.environment;
        let valid = fault_or_outage(self.pass, self.environment)?
            .map_or(Ok("the Environment is valid".into()), |fault| {
                Err(format!("Environment {name}: {fault}"))
            });
        self.found.add(CheckName::EnvironmentValid, None, valid);
        Ok(())
    }

    pub(super) fn request(&mut self) -> Result<(), Need> {
        let (valid, promoted) = (self.environment(), promotion::check(self));
        let named =
            self.release.spec.rollback_to.as_ref().filter(|_| self.occasion != Occasion::Resume);
        let undelivered = named
            .map(|name| delivered_commits(self.pass, self.environment, name))
            .transpose()?
            .and_then(Result::err);
        valid?;
        self.installation()?;
        if let Some(promoted) = promoted? {
            self.found.add(CheckName::Promoted, None, promoted);
        }
        match self.impossible_request().map(Undelivered::Never).or(undelivered) {
            Some(Undelivered::Never(fault)) => {
                self.found.rule_out(CheckName::RequestValid, None, fault);
            }
            Some(Undelivered::HubUnavailable(fault)) => {
                self.found.add(CheckName::RequestValid, None, Err(fault));
            }
            None => self.found.add(CheckName::RequestValid, None, self.request_fits()),
        }
        Ok(())
    }

    fn installation(&mut self) -> Result<(), Need> {
        let controls = self
            .pass
            .ask(query::AskedControls { environment: self.release.spec.environment.clone() })?;
        if controls.is_ok_and(|controls| !controls.is_installed()) {
            let message = "the operator cannot read Drains and Freezes, so none would count; \
                           apply this version's crds/ and deploy/hub/";
            self.found.add_result(CheckName::EnvironmentValid, None, CheckResult::Warning, message);
        }
        Ok(())
    }

    pub(super) fn receivers(&mut self) -> Result<(), Need> {
        let ask = |receiver: &Receiver| {
            let has = |keys: &[&str]| {
                let keys = keys.iter().filter_map(|key| key.parse().ok()).collect();
                self.pass.ask(query::SecretKeys { secret: receiver.secret_ref.clone(), keys })
            };
            let reply = has(receiver.kind.secret_keys())?;
            if reply.is_err() && receiver.kind == ReceiverKind::GitHub {
                // An App stands in for the token.
                return Ok(has(&["githubAppID", "githubAppPrivateKey"])?.or(reply));
            }
            Ok(reply)
        };
        let receivers = &self.environment.spec.notifications;
        for (receiver, reply) in receivers.iter().zip(all(receivers.iter().map(ask))?) {
            let (result, message) = match reply {
                Ok(()) => (CheckResult::Passed, "the receivers' Secrets exist".into()),
                Err(failure) => (
                    CheckResult::Warning,
                    format!("receiver {} is told nothing: {failure}", receiver.name),
                ),
            };
            self.found.add_result(CheckName::Receivers, None, result, message);
        }
        Ok(())
    }

    fn impossible_request(&self) -> Option<String> {
        const ONE_CHANGE: &str = "spec: set exactly one of commit, rollbackOf and upgrade, \
             or else rollbackTo or restore";
        let spec = &self.release.spec;
        match spec.change() {
            None => Some(ONE_CHANGE.into()),
            Some(_) if self.occasion == Occasion::Resume => None,
            Some(Change::Restore(_)) if spec.in_place => {
                Some("spec.inPlace: a restore has no use for it; create one without".into())
            }
            Some(Change::Restore(restore)) => {
                let is_unknown = |cell: &&CellName| self.environment.spec.cell(cell).is_none();
                let unknown = restore.cells.iter().find(is_unknown)?;
                Some(format!(
                    "spec.restore.cells: the Environment has no cell {unknown} that serves clients; \
                     name one of its spec.cells"
                ))
            }
            Some(Change::RollbackOf(name)) => self.cannot_undo(name.as_str()),
            Some(_) => None,
        }
    }

    fn cannot_undo(&self, name: &str) -> Option<String> {
        let claim = self.environment.status.as_ref().and_then(|status| status.claim.as_ref());
        // The running Release becomes the latest by yielding.
        if self.occasion == Occasion::Preemption && claim.is_some_and(|claim| claim.name == name) {
            return None;
        }
        Some(match self.environment.release_to_undo(Some(name)).err()? {
            CannotUndo::NotLatest { latest } => format!(
                "spec.rollbackOf: only the latest Release that changed a cell can be undone, which is {latest} \
             and not {name}; undo that one, go further back with rollbackTo, or release a commit that reverts the change"
            ),
            CannotUndo::NothingChanged => {
                "spec.rollbackOf: no Release has left a cell changed; release a commit instead"
                    .into()
            }
        })
    }

    fn request_fits(&self) -> Finding {
        let (spec, gates) = (&self.release.spec, &self.environment.spec.gates);
        // It may be on its way, in the same GitOps sync.
        let is_unknown = |name: &&String| self.repositories.get(SourceId::Named(name)).is_none();
        if let Some(name) = spec.revisions.keys().find(is_unknown) {
            let known = list(self.repositories.sources.iter().map(|source| &source.name));
            return Err(format!(
                "spec.revisions: the Environment has no source {name}; add it, or create a Release that names one of [{known}]"
            ));
        }
        if let Some(waiver) = spec
            .waived_gates
            .iter()
            .find(|waiver| !gates.iter().any(|gate| gate.name == waiver.name))
        {
            let known = list(gates.iter().map(|gate| &gate.name));
            return Err(format!(
                "spec.waivedGates: there is no gate {}; remove it, or name one of [{known}]",
                waiver.name
            ));
        }
        let is_known = |cell: &&CellName| {
            self.environment.spec.clusters().any(|(cluster, _)| cluster.name == **cell)
        };
        if let Some(cell) = spec
            .pause_after
            .iter()
            .find(|cell| !is_known(cell) && self.occasion != Occasion::Resume)
        {
            return Err(format!(
                "spec.pauseAfter: there is no cell {cell}; remove it, or correct the name"
            ));
        }
        let is_out = |cell: &&CellName| {
            self.fleet
                .members
                .iter()
                .any(|member| member.name() == *cell && member.method == Method::OutOfService)
        };
        if let Some(cell) =
            spec.pause_after.iter().find(|cell| is_out(cell) && self.occasion == Occasion::Start)
        {
            return Err(format!(
                "spec.pauseAfter: {cell} is out of service, so the pause would never come; name another cell"
            ));
        }
        let deleting = self.environment.metadata.deletion_timestamp.is_some();
        if deleting && self.occasion == Occasion::Start && self.fleet.drained.is_empty() {
            return Err(format!(
                "Environment {} is being deleted; create it again",
                spec.environment
            ));
        }
        let needs_in_place = self
            .fleet
            .members
            .iter()
            .any(|member| matches!(member.method, Method::InPlace | Method::Repair));
        match self.fleet.serving().filter(|member| member.method != Method::OutOfService).count() {
            0 => {
                Err("every cell is out of service; remove outOfService from one, or end its Drain"
                    .into())
            }
            count @ 2.. if spec.in_place && !needs_in_place && self.occasion == Occasion::Start => {
                Err(format!(
                    "spec.inPlace is allowed only when one cell is in service, and {count} are, or when a cell is down, or is out of service and leaves no room for a drain; create a Release without it"
                ))
            }
            _ => Ok("the Release fits the Environment".into()),
        }
    }
}
