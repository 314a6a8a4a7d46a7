//! The stand-in's Auto Scaling Groups.

use super::{members, tag, template_ref};

#[derive(Clone)]
pub struct Asg {
    pub name: String,
    pub desired: u32,
    /// That of each instance that it launches.
    pub weight: u32,
    /// The ids in its warm pool.
    pub warm: Vec<String>,
    pub zones: Vec<&'static str>,
    pub tags: Vec<(String, String)>,
    /// Each an id and further XML.
    pub instances: Vec<(String, String)>,
    /// The XML that says what it launches.
    pub launches: String,
    pub suspended: Vec<&'static str>,
    /// The status of each instance refresh, oldest first.
    pub refreshes: Vec<&'static str>,
    /// Each a name, and `LAUNCHING` or `TERMINATING`.
    pub hooks: Vec<(&'static str, &'static str)>,
}

pub const MAX_SIZE: u32 = 20;

pub fn is_live(instance: &str) -> bool {
    instance.contains(">InService<") || instance.contains(">Pending")
}

pub fn weight(instance: &str) -> u32 {
    let text = instance.split_once("<WeightedCapacity>").and_then(|it| it.1.split_once('<'));
    text.map_or(1, |it| it.0.parse().unwrap())
}

impl Asg {
    /// An empty group of 0 to 20 with the tag `managed`, which launches the template `workers`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            desired: 0,
            weight: 1,
            warm: Vec::new(),
            zones: vec!["us-west-2a"],
            tags: vec![("managed".into(), String::new())],
            instances: Vec::new(),
            launches: tag("LaunchTemplate", template_ref("workers", "$Latest")),
            suspended: Vec::new(),
            refreshes: Vec::new(),
            hooks: Vec::new(),
        }
    }

    pub fn tagged(mut self, key: &str, value: &str) -> Self {
        self.tags.push((key.into(), value.into()));
        self
    }

    pub fn declaring(self, key: &str, value: &str) -> Self {
        self.tagged(&format!("k8s.io/cluster-autoscaler/node-template/{key}"), value)
    }

    pub fn wanting(self, desired: u32) -> Self {
        Self { desired, ..self }
    }

    pub fn launching(self, template: &str, version: &str) -> Self {
        Self { launches: tag("LaunchTemplate", template_ref(template, version)), ..self }
    }

    /// A mixed instances policy on the template `workers`, with these overrides.
    pub fn mixing(self, overrides: impl IntoIterator<Item = String>) -> Self {
        let base = tag("LaunchTemplateSpecification", template_ref("workers", "$Default"));
        let template = tag("LaunchTemplate", base + &members("Overrides", overrides));
        Self { launches: tag("MixedInstancesPolicy", template), ..self }
    }

    pub fn with_instance(mut self, id: &str, state: &str, more: &str) -> Self {
        self.instances.push((id.into(), tag("LifecycleState", state) + more));
        self
    }

    pub fn with(mut self, xml: &str) -> Self {
        self.launches += xml;
        self
    }

    pub fn distributed(self, strategy: &str) -> Self {
        self.with(&tag(
            "AvailabilityZoneDistribution",
            tag("CapacityDistributionStrategy", strategy),
        ))
    }

    pub fn arn(&self) -> String {
        format!(
            "arn:aws:autoscaling:us-west-2:1:autoScalingGroup:0:autoScalingGroupName/{}",
            self.name
        )
    }

    pub fn live(&self) -> impl Iterator<Item = &(String, String)> {
        self.instances.iter().filter(|(_, xml)| is_live(xml))
    }

    pub fn capacity(&self) -> u32 {
        self.live().map(|(_, xml)| weight(xml)).sum()
    }

    pub(super) fn xml(&self) -> String {
        let zone = tag("AvailabilityZone", self.zones[0]);
        let instances = self.instances.iter().map(|(id, more)| {
            let zone = if more.contains("<AvailabilityZone>") { "" } else { &zone };
            tag("InstanceId", id) + zone + more
        });
        let tags = self.tags.iter().map(|(key, value)| tag("Key", key) + &tag("Value", value));
        let parts = [
            tag("AutoScalingGroupName", &self.name),
            tag("AutoScalingGroupARN", self.arn()),
            tag("MinSize", 0),
            tag("MaxSize", MAX_SIZE),
            tag("DesiredCapacity", self.desired),
            tag("WarmPoolSize", self.warm.len()),
            members("AvailabilityZones", &self.zones),
            members("Instances", instances),
            members("Tags", tags),
            members("SuspendedProcesses", self.suspended.iter().map(|it| tag("ProcessName", it))),
            self.launches.clone(),
        ];
        tag("member", parts.concat())
    }

    pub(super) fn passes(&self, filter: &str, values: &[&str]) -> bool {
        self.tags.iter().any(|(key, value)| match filter.strip_prefix("tag:") {
            Some(wanted) => key == wanted && values.contains(&value.as_str()),
            None => filter == "tag-key" && values.contains(&key.as_str()),
        })
    }
}
