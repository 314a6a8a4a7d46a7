//! CapacityBuffers.

use windlass_model::{
    Buffer, BufferReference, BufferSpec, BufferStatus, Kind, Object, ObjectKey, Resource, Schedule,
    TimeZone, time_zone,
};

use super::{Convert, condition, non_empty, quantity, uid};
use crate::{error::Problems, wire};

const SCHEDULE: &str = "windlass/schedule";
const DURATION: &str = "windlass/duration";
const TIME_ZONE: &str = "windlass/time-zone";
const REFILL: &str = "windlass/refill";

impl Convert for wire::Buffer {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let spec = spec(&self, problems);
        let buffer = Buffer {
            key: key.clone(),
            uid: uid(&self.metadata, key),
            generation: self.metadata.generation,
            created: self.metadata.created(),
            spec: problems.fault().map_or(Ok(spec), |fault| Err(fault.to_string())),
            is_annotated: self.metadata.annotations.keys().any(|it| it.starts_with("windlass/")),
            status: status(self.status),
            source: None,
        };
        self.metadata.deletion_timestamp.is_none().then(|| Object::Buffer(buffer.into()))
    }
}

fn spec(wire::Buffer { metadata, spec, .. }: &wire::Buffer, problems: &mut Problems) -> BufferSpec {
    let strategy = non_empty(&spec.provisioning_strategy);
    // What another strategy needs is not for us to judge.
    let ignored = &mut Problems::default();
    let is_ours = strategy.as_ref().is_none_or(|it| it == Buffer::ACTIVE);
    let problems = if is_ours { problems } else { ignored };

    let reference = reference(spec, problems);
    let limit = |(name, amount): (&String, &wire::Quantity)| {
        let amount = quantity(amount, format_args!("spec.limits.{name}"), problems)?;
        let resource = Resource::named(name);
        Some((resource.clone(), resource.value_of(amount)))
    };
    let limits: Vec<_> = spec.limits.iter().filter_map(limit).collect();
    let percentage = spec.percentage.filter(|_| spec.scalable_ref.is_some());
    if spec.replicas.is_none() && percentage.is_none() && limits.is_empty() {
        problems
            .report("spec", "has no size: give replicas, limits, or a scalableRef's percentage");
    }
    let (schedule, refills) = timing(metadata).unwrap_or_else(|why| {
        problems.report("metadata.annotations", &why);
        (None, false)
    });
    BufferSpec {
        strategy,
        reference,
        replicas: spec.replicas,
        percentage,
        limits,
        schedule,
        refills,
    }
}

/// Its schedule, and whether it refills.
fn timing(metadata: &wire::ObjectMeta) -> Result<(Option<Schedule>, bool), String> {
    const KEYS: [&str; 4] = [SCHEDULE, DURATION, TIME_ZONE, REFILL];
    let mut ours = metadata.annotations.keys().filter(|it| it.starts_with("windlass/")).peekable();
    if ours.peek().is_none() {
        return Ok((None, false));
    } else if let Some(key) = ours.find(|it| !KEYS.contains(&it.as_str())) {
        return Err(format!("there is no annotation {key:?}; there are {}", KEYS.join(", ")));
    }
    let [schedule, duration, zone, refill] = KEYS.map(|it| metadata.annotation(it).map(str::trim));
    let (schedule, duration) =
        schedule.zip(duration).ok_or_else(|| format!("give both {SCHEDULE} and {DURATION}"))?;
    let zone = zone.map_or(Ok(TimeZone::UTC), time_zone)?;
    let refills = refill.map_or(Ok(false), |it| it.to_ascii_lowercase().parse());
    let refills = refills.map_err(|_| format!("write {REFILL} as \"true\" or \"false\""))?;
    Ok((Some(Schedule::parse(schedule, duration, zone)?), refills))
}

fn reference(spec: &wire::BufferSpec, problems: &mut Problems) -> BufferReference {
    // These words become part of a URL.
    let mut word = |text: &str, path: &str| {
        if !text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
            problems.report(path, "is missing, or does not begin with a letter or a digit");
        }
        text.into()
    };
    match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(it), None) => BufferReference::Template(word(&it.name, "spec.podTemplateRef.name")),
        (None, Some(it)) => BufferReference::Workload {
            group: match it.api_group.as_str() {
                "" | "core" => "".into(),
                group => word(group, "spec.scalableRef.apiGroup"),
            },
            kind: word(&it.kind, "spec.scalableRef.kind"),
            name: word(&it.name, "spec.scalableRef.name"),
        },
        _ => {
            problems.report("spec", "needs exactly one of podTemplateRef and scalableRef");
            BufferReference::Template("".into())
        }
    }
}

fn status(status: wire::BufferStatus) -> BufferStatus {
    BufferStatus {
        template: non_empty(&status.pod_template_ref.name),
        template_generation: status.pod_template_generation,
        replicas: status.replicas.map(|count| count.max(0).unsigned_abs()),
        strategy: non_empty(&status.provisioning_strategy),
        conditions: status.conditions.into_iter().map(condition).collect(),
    }
}
