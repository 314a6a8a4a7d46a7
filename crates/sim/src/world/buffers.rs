//! CapacityBuffers, joined with what they refer to as the real port joins them.

use std::sync::Arc;

use windlass_model::{
    Buffer, BufferReference, BufferSource, Object, ObjectKey, OrderedMap, Pod, PodTemplate, Sym,
};
use windlass_plan::{BufferSettings, Plan};

use super::World;
use crate::{Fact, Room};

pub(super) struct Buffers {
    pub settings: BufferSettings,
    /// What the checker was last told.
    rooms: OrderedMap<ObjectKey, Room>,
    /// What the autoscaler keeps for peaks to come. When they come is its own judgement, and the
    /// checker holds it to that.
    foreseen: Vec<Room>,
}

impl Buffers {
    pub fn new(settings: &BufferSettings) -> Self {
        Self { settings: settings.clone(), rooms: OrderedMap::default(), foreseen: Vec::new() }
    }
}

impl World {
    pub(super) fn apply_template(&mut self, pod: Arc<Pod>) {
        self.put(PodTemplate { key: Object::Pod(pod.clone()).key(), pod: Ok(pod) }.into());
    }

    pub(super) fn apply_buffer(&mut self, buffer: &Buffer) {
        let source = buffer.reference(self.buffers.settings.controller).map(|reference| {
            let source = self.source(&buffer.key.namespace, &reference);
            source.ok_or_else(|| format!("the scenario has no {reference}"))
        });
        self.put(Object::Buffer(Arc::new(Buffer { source, ..buffer.clone() })));
    }

    /// Has the buffers follow their workloads and templates.
    pub(super) fn update_buffers(&mut self) {
        for buffer in self.cluster.buffers.values().cloned().collect::<Vec<_>>() {
            self.apply_buffer(&buffer);
        }
        self.record_rooms();
    }

    pub fn hear_of_peaks(&mut self, plan: &Plan) {
        let scheduled = plan.buffers.iter().filter(|it| it.buffer.schedule().is_some());
        let scheduled =
            scheduled.filter_map(|it| Some((it.buffer.key.clone(), it.pod.as_ref()?, it.wanted)));
        let learned = plan.forecast.iter().flat_map(|it| &it.classes).filter(|it| it.wanted > 0);
        let learned = learned.map(|it| (ObjectKey::cluster_wide(&it.name), &it.pod, it.wanted));
        let rooms = scheduled.chain(learned).map(|(buffer, pod, count)| Room {
            buffer,
            pod: pod.clone(),
            count,
        });
        let rooms = Vec::from_iter(rooms);
        if rooms != self.buffers.foreseen {
            self.buffers.foreseen = rooms;
            self.record_rooms();
        }
    }

    fn record_rooms(&mut self) {
        let standing = self.cluster.buffers.values().filter(|it| it.schedule().is_none());
        let rooms = standing.filter_map(|it| room(it, &self.buffers.settings));
        let rooms = rooms.chain(self.buffers.foreseen.iter().cloned());
        let rooms = OrderedMap::from_iter(rooms.map(|it| (it.buffer.clone(), it)));
        if rooms != self.buffers.rooms {
            self.record(Fact::Rooms(rooms.values().cloned().collect()));
            self.buffers.rooms = rooms;
        }
    }

    fn source(&self, namespace: &Sym, reference: &BufferReference) -> Option<BufferSource> {
        match reference {
            BufferReference::Template(name) => {
                let pod = self.cluster.pod_templates.get(&ObjectKey::new(namespace, name))?;
                Some(BufferSource::new(pod.pod.clone()))
            }
            BufferReference::Workload { kind, name, .. } if *kind == "CronJob" => {
                let job = &self.cron_jobs.get(&ObjectKey::new(namespace, name))?.template;
                let replicas = Some(job.replicas.min(job.completions.unwrap_or(u32::MAX)));
                let firing = job.cron.as_ref().map(|it| it.0.clone());
                Some(BufferSource { replicas, firing, ..BufferSource::new(Ok(job.pod.clone())) })
            }
            BufferReference::Workload { kind, name, .. } => {
                let kind = if *kind == "Deployment" { "ReplicaSet" } else { kind.as_str() };
                let workload = self.workloads.named(&ObjectKey::new(namespace, name));
                let workload = workload.filter(|it| it.kind.to_string() == kind)?;
                let source = BufferSource::new(Ok(workload.pod.clone()));
                Some(BufferSource { replicas: Some(workload.replicas), ..source })
            }
        }
    }
}

/// What the API says that a buffer stands for.
fn room(buffer: &Buffer, settings: &BufferSettings) -> Option<Room> {
    let source = buffer.source.as_ref().filter(|_| settings.keep_room)?.as_ref().ok()?;
    let pod = source.pod.clone().ok()?;
    let count = if settings.controller {
        let spec = buffer.spec.as_ref().ok()?;
        let share = |(percent, of)| (f64::from(percent) * f64::from(of) / 100.0).ceil() as u32;
        let mut count = spec.replicas.max(spec.percentage.zip(source.replicas).map(share));
        for (resource, limit) in &spec.limits {
            if let each @ 1.. = pod.shape.requests.get(resource) {
                let most = u32::try_from(limit / each).unwrap_or(u32::MAX);
                count = Some(count.unwrap_or(most).min(most));
            }
        }
        count?
    } else {
        let is_ready = buffer.status.condition(Buffer::READY)?.holds;
        buffer.status.replicas.filter(|_| is_ready)?
    };
    (count > 0).then(|| Room { buffer: buffer.key.clone(), pod, count })
}
