//! Values built from defaults, so that a test or benchmark spells out only what matters.
//!
//! These panic on malformed text and are not for input from users.

use std::{sync::Arc, time::Duration};

use crate::{
    Buffer, BufferReference, BufferSpec, BufferStatus, ClusterState, Constraints, DeclaredTemplate,
    EvictionPolicy, Group, GroupOptions, Instance, InstanceState, Interned, Labels, Node,
    NodeConditions, NodeMarks, Object, ObjectKey, Owner, OwnerKind, Pod, PodKey, PodShape,
    PodStatus, Requirement, Resource, Resources, Scheduling, Selector, Taint, TaintEffect,
    Timestamp, names,
};

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_terminator(',').map(|pair| pair.split_once('=').expect("KEY=VALUE"))
}

/// `cpu=500m,memory=1Gi`
pub fn resources(text: &str) -> Resources {
    pairs(text)
        .map(|(name, quantity)| {
            let resource = Resource::named(name);
            let value = resource.value_of(quantity.parse().expect("a quantity"));
            (resource, value)
        })
        .collect()
}

/// `app=web,tier=front`
pub fn labels(text: &str) -> Labels {
    pairs(text).collect()
}

/// An unschedulable pod in `default`, owned by the ReplicaSet `web`.
pub fn pod(name: &str, requests: &str) -> Pod {
    let constraints = Constraints {
        namespace: "default".into(),
        scheduler: names::DEFAULT_SCHEDULER.into(),
        ..Constraints::default()
    };
    let shape = PodShape {
        requests: resources(&format!("pods=1,{requests}")),
        replacement_requests: None,
        constraints: constraints.into(),
    };
    Pod {
        key: PodKey { namespace: shape.namespace.clone(), name: name.into() },
        uid: name.into(),
        created: Timestamp::UNIX_EPOCH,
        shape: shape.into(),
        labels: Labels::default(),
        claims: Box::default(),
        owner: Some(Owner { kind: OwnerKind::ReplicaSet, name: "web".into() }.into()),
        eviction: EvictionPolicy { grace: Duration::from_secs(30), ..Default::default() }.into(),
        node: None,
        nominated_node: None,
        scheduling: Scheduling::Unschedulable { since: Timestamp::UNIX_EPOCH },
        termination: None,
        status: Interned::default(),
    }
}

impl Pod {
    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), scheduling: Scheduling::Other, ..self }
    }

    pub fn labelled(self, text: &str) -> Self {
        Self { labels: labels(text), ..self }
    }

    pub fn owned_by(self, kind: OwnerKind, name: &str) -> Self {
        Self { owner: Some(Owner { kind, name: name.into() }.into()), ..self }
    }

    pub fn shaped(self, edit: impl FnOnce(&mut Constraints)) -> Self {
        let shape = self.shape.constrained(edit);
        let key = PodKey { namespace: shape.namespace.clone(), ..self.key };
        Self { key, shape: shape.into(), ..self }
    }

    pub fn resized(self, edit: impl FnOnce(&mut PodShape)) -> Self {
        let mut shape = (*self.shape).clone();
        edit(&mut shape);
        Self { shape: shape.into(), ..self }
    }

    pub fn with_status(self, edit: impl FnOnce(&mut PodStatus)) -> Self {
        let mut status = (*self.status).clone();
        edit(&mut status);
        Self { status: status.into(), ..self }
    }

    pub fn with_policy(self, edit: impl FnOnce(&mut EvictionPolicy)) -> Self {
        let mut policy = (*self.eviction).clone();
        edit(&mut policy);
        Self { eviction: policy.into(), ..self }
    }
}

/// A Ready node for 110 pods, whose provider id is its name.
pub fn node(name: &str, allocatable: &str) -> Node {
    let allocatable = Interned::new(resources(&format!("pods=110,{allocatable}")));
    Node {
        name: name.into(),
        uid: name.into(),
        created: Timestamp::UNIX_EPOCH,
        provider_id: Some(name.into()),
        labels: Labels::from_iter([(names::HOSTNAME, name)]),
        capacity: allocatable.clone(),
        allocatable,
        conditions: NodeConditions { ready: true, ..NodeConditions::default() },
        marks: NodeMarks::default(),
        pools: Vec::new(),
    }
}

impl Node {
    pub fn labelled(self, text: &str) -> Self {
        Self { labels: self.labels.overlaid(&labels(text)), ..self }
    }

    pub fn tainted(mut self, key: &str, value: &str, effect: TaintEffect) -> Self {
        self.marks.taints.push(Taint::new(key, value, effect));
        self
    }
}

/// A running instance whose provider id is its id.
pub fn instance(id: &str) -> Instance {
    Instance {
        id: id.into(),
        provider_id: Some(id.into()),
        zone: None,
        state: InstanceState::Running,
        protected: false,
        outdated: false,
    }
}

/// An empty group of 0 to 100 whose nodes are estimated to offer `allocatable` and 110 pods.
pub fn group(id: &str, allocatable: &str) -> Group {
    let estimate = resources(&format!("pods=110,{allocatable}"));
    Group {
        id: id.into(),
        min: 0,
        max: 100,
        desired: 0,
        instances: Vec::new(),
        template: Ok(Arc::new(DeclaredTemplate {
            capacity: estimate.clone(),
            estimate,
            ..DeclaredTemplate::default()
        })),
        options: GroupOptions::default(),
        launch_failure: None,
        launching: false,
        lifecycle: Default::default(),
        takes_zone: false,
        launches_suspended: false,
        scale_in: crate::ScaleIn::PicksVictims,
        rolling: false,
        clusters: Vec::new(),
        warnings: Vec::new(),
    }
}

/// A CapacityBuffer in `default` for the PodTemplate of its own name, which has not been read.
pub fn buffer(name: &str, replicas: u32) -> Buffer {
    let spec = BufferSpec {
        strategy: None,
        reference: BufferReference::Template(name.into()),
        replicas: Some(replicas),
        percentage: None,
        limits: Vec::new(),
        schedule: None,
        refills: false,
    };
    Buffer {
        key: ObjectKey::new(&"default".into(), &name.into()),
        uid: name.into(),
        generation: 1,
        created: Timestamp::UNIX_EPOCH,
        spec: Ok(spec),
        is_annotated: false,
        status: BufferStatus::default(),
        source: None,
    }
}

impl Buffer {
    pub fn specified(mut self, edit: impl FnOnce(&mut BufferSpec)) -> Self {
        edit(self.spec.as_mut().expect("a valid spec"));
        self
    }
}

impl FromIterator<Object> for ClusterState {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut cluster = Self::default();
        for object in objects {
            cluster.put(object);
        }
        cluster
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        Self(labels.iter().map(|(k, v)| Requirement::equals(k.clone(), v.clone())).collect())
    }
}
