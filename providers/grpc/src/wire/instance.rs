//! Instances, and the placeholders that stand for capacity which has none.

use windlass_model::{
    CloudError, CloudErrorKind, Group, Instance, InstanceState, LaunchFailure, ScaleIn, Sym,
    Timestamp,
};

use super::{
    pb::{self, instance_status::State},
    strings,
};

/// Marks a placeholder's id, here and in servers built on Cluster Autoscaler's AWS provider.
pub const PLACEHOLDER: &str = "i-placeholder-";

const OUT_OF_RESOURCES: i32 = 1;
const OTHER_CLASS: i32 = 99;

/// What the protocol calls an instance.
pub fn wire_id(instance: &Instance) -> &Sym {
    instance.provider_id.as_ref().unwrap_or(&instance.id)
}

impl From<&Instance> for pb::Instance {
    fn from(instance: &Instance) -> Self {
        let plain = |state: State| pb::InstanceStatus { state: state.into(), error: None };
        let status = match &instance.state {
            InstanceState::Creating => plain(State::Creating),
            InstanceState::Running | InstanceState::Stopped => plain(State::Running),
            InstanceState::Deleting => plain(State::Deleting),
            InstanceState::Failed(error) => failed(error),
        };
        let details = pb::InstanceDetails {
            id: instance.id.to_string(),
            lacks_provider_id: instance.provider_id.is_none(),
            zone: instance.zone.as_ref().map(Sym::to_string),
            protected: instance.protected,
            outdated: instance.outdated,
            stopped: instance.state == InstanceState::Stopped,
        };
        Self { id: wire_id(instance).to_string(), status: Some(status), details: Some(details) }
    }
}

impl From<&pb::Instance> for Instance {
    fn from(instance: &pb::Instance) -> Self {
        let details = instance.details.clone().unwrap_or_default();
        let state = match instance.status.as_ref().map(pb::InstanceStatus::state) {
            Some(State::Creating) => {
                instance.failure().map_or(InstanceState::Creating, InstanceState::Failed)
            }
            Some(State::Deleting) => InstanceState::Deleting,
            _ if details.stopped => InstanceState::Stopped,
            Some(State::Running | State::Unspecified) | None => InstanceState::Running,
        };
        Self {
            id: Sym::new(if details.id.is_empty() { &instance.id } else { &details.id }),
            provider_id: (!details.lacks_provider_id).then(|| Sym::new(&instance.id)),
            zone: details.zone.map(Sym::from),
            state,
            protected: details.protected,
            outdated: details.outdated,
        }
    }
}

impl pb::Instance {
    pub fn placeholder(id: String, error: &CloudError) -> Self {
        Self { id, status: Some(failed(error)), details: None }
    }

    pub fn is_placeholder(&self) -> bool {
        self.details.is_none() && self.id.contains(PLACEHOLDER)
    }

    pub fn failure(&self) -> Option<CloudError> {
        let status = self.status.as_ref().filter(|status| status.state() == State::Creating)?;
        let error = status.error.as_ref().filter(|error| !error.code.is_empty())?;
        let kind = match error.class {
            OUT_OF_RESOURCES => CloudErrorKind::OutOfCapacity,
            _ => CloudErrorKind::Rejected,
        };
        Some(CloudError::new(kind, &error.code, &error.message))
    }
}

fn failed(error: &CloudError) -> pb::InstanceStatus {
    let class = match error.kind {
        CloudErrorKind::OutOfCapacity | CloudErrorKind::Quota => OUT_OF_RESOURCES,
        _ => OTHER_CLASS,
    };
    // Without a code, the error would not count.
    let code = if error.code.is_empty() { error.kind.to_string() } else { error.code.clone() };
    let error = pb::InstanceError { code, message: error.message.clone(), class };
    pb::InstanceStatus { state: State::Creating.into(), error: Some(error) }
}

impl From<&Group> for pb::GroupDetails {
    fn from(group: &Group) -> Self {
        let failure = group.launch_failure.as_ref();
        let seconds =
            |at: Timestamp| pb::Seconds { seconds: at.as_second(), nanos: at.subsec_nanosecond() };
        Self {
            min_size: group.min,
            max_size: group.max,
            target_size: group.desired,
            launch_error: failure.map(|failure| (&failure.error).into()),
            launch_failed_at: failure.map(|failure| seconds(failure.at)),
            launching: group.launching,
            launches_suspended: group.launches_suspended,
            scale_in: pb::ScaleIn::from(group.scale_in).into(),
            rolling: group.rolling,
            clusters: strings(&group.clusters),
            warnings: group.warnings.clone(),
            usable_parked: group.lifecycle.parked.usable,
            parked: strings(&group.lifecycle.parked.provider_ids),
        }
    }
}

impl pb::GroupDetails {
    pub fn launch_failure(&self) -> Option<LaunchFailure> {
        let at = self.launch_failed_at?;
        let at = Timestamp::new(at.seconds, at.nanos).ok()?;
        Some(LaunchFailure { at, error: self.launch_error.clone()?.into() })
    }
}

impl From<ScaleIn> for pb::ScaleIn {
    fn from(scale_in: ScaleIn) -> Self {
        match scale_in {
            ScaleIn::PicksVictims => Self::PicksVictims,
            ScaleIn::AllProtected => Self::AllProtected,
            ScaleIn::Suspended => Self::Suspended,
            ScaleIn::Impossible => Self::Impossible,
        }
    }
}

impl From<pb::ScaleIn> for ScaleIn {
    fn from(scale_in: pb::ScaleIn) -> Self {
        match scale_in {
            pb::ScaleIn::PicksVictims => Self::PicksVictims,
            pb::ScaleIn::AllProtected => Self::AllProtected,
            pb::ScaleIn::Suspended => Self::Suspended,
            pb::ScaleIn::Impossible => Self::Impossible,
        }
    }
}
