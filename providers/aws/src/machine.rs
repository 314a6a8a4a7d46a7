//! Works out which machines a group launches, from as much of its definition as can be read.

use std::collections::{BTreeSet, HashSet};

use aws_sdk_autoscaling::types::{
    AutoScalingGroup, Instance, LaunchTemplateOverrides, LaunchTemplateSpecification,
};
use windlass_model::{CloudError, CloudErrorKind, Sym};

use crate::{
    api::{Image, LaunchSpec, Market, Requirements, Selection, TemplateRef},
    catalog::{Known, Lookup},
    instance_types::InstanceType,
    outdated::Reading,
};

/// One way in which a group can launch. A mixed instances policy has one for each override.
pub struct Launch {
    source: Source,
    spec: Lookup<LaunchSpec>,
    instance_type: Option<String>,
    requirements: Option<Requirements>,
    image: Option<String>,
    /// What `image` stands for today, if it names an SSM parameter.
    resolved_image: Option<Lookup<String>>,
}

enum Source {
    Template(TemplateRef),
    Configuration(String),
}

/// What all of a group's launches come to.
#[derive(Default)]
pub struct Machines {
    pub names: Vec<String>,
    pub types: Vec<InstanceType>,
    /// How many each named type has, if it has any.
    pub accelerators: Vec<(Sym, u32)>,
    /// Named types that neither EC2 nor the built-in table describes.
    pub unknown: Vec<String>,
    /// Why some launch has no type, if one has none.
    pub unreadable: Option<CloudError>,
    /// The smallest that any launch gives the kubelet.
    pub disk_gib: Option<i64>,
    pub windows: bool,
}

pub fn overrides(group: &AutoScalingGroup) -> &[LaunchTemplateOverrides] {
    let policy = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    policy.map_or(&[], |template| template.overrides())
}

pub fn launches(group: &AutoScalingGroup, known: &mut Known) -> Vec<Launch> {
    let policy = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let base = policy.and_then(|it| it.launch_template_specification()).or(group.launch_template());
    let plain = [LaunchTemplateOverrides::builder().build()];
    let overrides = Some(overrides(group)).filter(|list| !list.is_empty()).unwrap_or(&plain);
    let launch = |it: &LaunchTemplateOverrides| {
        let source = match it.launch_template_specification().or(base).and_then(reference) {
            Some(template) => Source::Template(template),
            None => Source::Configuration(text(group.launch_configuration_name())?),
        };
        let spec = match &source {
            Source::Template(template) => known.template(template),
            Source::Configuration(name) => known.configuration(name),
        };
        let mut launch = Launch {
            source,
            spec,
            instance_type: text(it.instance_type()),
            requirements: it.instance_requirements().map(Requirements::from),
            image: text(it.image_id()),
            resolved_image: None,
        };
        launch.inherit();
        launch.resolved_image = launch.parameter().map(|name| known.image_parameter(&name));
        Some(launch)
    };
    overrides.iter().filter_map(launch).collect()
}

fn reference(template: &LaunchTemplateSpecification) -> Option<TemplateRef> {
    let (id, name) = (text(template.launch_template_id()), text(template.launch_template_name()));
    let version = text(template.version()).unwrap_or_else(|| "$Default".into());
    (id.is_some() || name.is_some()).then_some(TemplateRef { id, name, version })
}

fn text(field: Option<&str>) -> Option<String> {
    field.filter(|text| !text.is_empty()).map(String::from)
}

/// Text that changes whenever new machines would differ.
pub fn fingerprint(group: &AutoScalingGroup, launches: &[Launch]) -> String {
    let mut parts: Vec<_> = launches.iter().flat_map(Launch::traits).collect();
    let policy = group.mixed_instances_policy().and_then(|it| it.instances_distribution());
    parts.extend(policy.map(|split| {
        let base = split.on_demand_base_capacity().unwrap_or(0);
        let percent = split.on_demand_percentage_above_base_capacity().unwrap_or(100);
        format!("{base} and {percent}% on demand")
    }));
    // AWS lists them in no fixed order.
    let subnets = group.vpc_zone_identifier().unwrap_or_default().split(',');
    let subnets: BTreeSet<_> = subnets.filter_map(|it| text(Some(it.trim()))).collect();
    parts.extend(subnets);
    let mut seen = HashSet::new();
    parts.retain(|part| seen.insert(part.clone()));
    parts.join(", ")
}

/// Whatever is unknown speaks for the instance.
pub fn is_outdated(
    group: &AutoScalingGroup,
    instance: &Instance,
    launches: &[Launch],
    known: &mut Known,
) -> bool {
    // Nothing could be launched in its place.
    if launches.is_empty() || launches.iter().any(Launch::is_missing) {
        return false;
    }
    let zones = group.availability_zones();
    let zone = text(instance.availability_zone());
    zone.is_some_and(|zone| !zones.is_empty() && !zones.contains(&zone))
        || !launches.iter().any(|launch| launch.may_have_made(instance, known))
}

/// The cached answers that may have changed so as to make a new instance look outdated.
pub fn readings(launches: &[Launch], known: &Known) -> Vec<Reading> {
    let defaults = launches.iter().filter_map(|launch| match &launch.source {
        Source::Template(it) if it.version == "$Default" => known.template_as_of(it),
        _ => None,
    });
    let defaults = defaults.map(|at| Reading::of("ec2:DescribeLaunchTemplateVersions", Some(at)));
    let parameters = launches.iter().filter_map(|it| known.parameter_as_of(&it.parameter()?));
    defaults.chain(parameters.map(|at| Reading::of("ssm:GetParameter", Some(at)))).collect()
}

impl Launch {
    /// Fills what the override left open from the launch template or configuration.
    fn inherit(&mut self) {
        let Lookup::Found(spec) = &self.spec else { return };
        if self.instance_type.is_none() && self.requirements.is_none() {
            self.instance_type = spec.instance_type.clone();
            self.requirements = spec.requirements.clone();
        }
        self.image = self.image.take().or_else(|| spec.image.clone());
    }

    fn parameter(&self) -> Option<String> {
        text(self.image.as_ref()?.strip_prefix("resolve:ssm:"))
    }

    fn image_id(&self) -> Option<&String> {
        match &self.resolved_image {
            Some(Lookup::Found(id)) => Some(id),
            Some(_) => None,
            None => self.image.as_ref(),
        }
    }

    fn is_missing(&self) -> bool {
        matches!(&self.spec, Lookup::Failed(error) if error.kind == CloudErrorKind::NotFound)
    }

    fn traits(&self) -> impl Iterator<Item = String> {
        // A template can be made again under its name.
        let id = if let Source::Template(it) = &self.source { it.id.clone() } else { None };
        let attributes = self.requirements.iter().flat_map(Requirements::attributes);
        [Some(self.title()), id, self.instance_type.clone(), self.image_id().cloned()]
            .into_iter()
            .flatten()
            .chain(attributes.map(|(key, value)| format!("{key}={value}")))
    }

    fn may_have_made(&self, instance: &Instance, known: &mut Known) -> bool {
        let template = instance.launch_template().and_then(reference);
        match (&self.source, template, text(instance.launch_configuration_name())) {
            // It was attached, or its launch configuration has been deleted.
            (_, None, None) => true,
            (Source::Template(today), Some(then), _) if today.is_same_template(&then) => {
                match self.version().zip(then.number()) {
                    Some((ours, its)) if ours == its => self.suits(instance, known),
                    // A version may have been added since we asked.
                    Some((ours, its)) => today.version == "$Latest" && its > ours,
                    None => true,
                }
            }
            (Source::Configuration(today), _, Some(then)) => *today == then,
            _ => false,
        }
    }

    /// Overrides and SSM parameters change the type and the image without a new version.
    fn suits(&self, instance: &Instance, known: &mut Known) -> bool {
        let types = self.instance_type.as_ref().zip(text(instance.instance_type()));
        let images = self.image_id().and_then(|ours| {
            let listed = text(instance.image_id());
            let ask_ec2 = || {
                self.resolved_image.as_ref()?;
                known.instance_image(instance.instance_id.as_ref()?)
            };
            Some((ours, listed.or_else(ask_ec2)?))
        });
        types.into_iter().chain(images).all(|(ours, its)| *ours == its)
    }

    pub fn market(&self) -> Option<Market> {
        if let Lookup::Found(spec) = &self.spec { Some(spec.market) } else { None }
    }

    fn vcpus(&self) -> Option<u32> {
        if let Lookup::Found(spec) = &self.spec { spec.vcpus } else { None }
    }

    fn version(&self) -> Option<u64> {
        match (&self.spec, &self.source) {
            (Lookup::Found(spec), _) => spec.version,
            (_, Source::Template(template)) => template.number(),
            (_, Source::Configuration(_)) => None,
        }
    }

    fn title(&self) -> String {
        match &self.source {
            Source::Configuration(name) => format!("launch configuration {name:?}"),
            Source::Template(template) => {
                let version = self.version().map_or(template.version.clone(), |n| n.to_string());
                format!("launch template {:?} version {version}", template.title())
            }
        }
    }

    /// The size of the disk that the kubelet uses. Bottlerocket keeps it apart from the system's.
    fn disk_gib(&self, image: Option<&Image>, bottlerocket: bool) -> Option<i64> {
        let Lookup::Found(spec) = &self.spec else { return None };
        let root = image.map_or("", |image| &image.root_device_name);
        let devices = if bottlerocket { &["xvdb"][..] } else { &[root, "xvda", "sda1"] };
        let bare = |device| str::trim_start_matches(device, "/dev/");
        let size = |&device| spec.disks.iter().find(|(name, _)| bare(name) == bare(device));
        devices.iter().find_map(size).map(|(_, size)| *size)
    }
}

impl Machines {
    /// `ami_type` is EKS's name for the image, such as `BOTTLEROCKET_ARM_64`, or empty.
    pub fn of(launches: &[Launch], ami_type: &str, known: &mut Known) -> Result<Self, String> {
        let mut machines = Self::default();
        for launch in launches {
            match &launch.spec {
                Lookup::Pending => return Err(format!("its {} is being read", launch.title())),
                Lookup::Failed(error) if error.kind == CloudErrorKind::NotFound => {
                    let title = launch.title();
                    return Err(format!(
                        "its {title} does not exist: give the group one that does"
                    ));
                }
                Lookup::Failed(error) => machines.unreadable = Some(error.clone()),
                Lookup::Found(_) => {}
            }
            // Otherwise the definition would seem to change after each restart.
            if matches!(launch.resolved_image, Some(Lookup::Pending)) {
                return Err("the SSM parameter that names its image is being read".into());
            }
            machines.add_launch(launch, ami_type, known)?;
        }
        if let Some(fewest) = launches.iter().filter_map(Launch::vcpus).min() {
            machines.types.iter_mut().for_each(|it| it.vcpus = it.vcpus.min(fewest));
        }
        Ok(machines)
    }

    fn add_launch(
        &mut self,
        launch: &Launch,
        ami_type: &str,
        known: &mut Known,
    ) -> Result<(), String> {
        // An image may also be given as the name of an SSM parameter, which tells much the same.
        let id = launch.image.as_ref().filter(|id| id.starts_with("ami-"));
        let image = id.and_then(|id| known.image(id).found());
        let about_image = match &image {
            Some(it) => format!("{ami_type} {} {} {}", it.platform, it.architecture, it.name),
            None => format!("{ami_type} {}", launch.image.as_deref().unwrap_or_default()),
        };
        let says = |word| about_image.to_ascii_lowercase().contains(word);
        // Only an image made for Kubernetes is believed: emulators hand out stock Windows images
        // to groups whose nodes are Linux.
        self.windows |= says("windows")
            && (ami_type.starts_with("WINDOWS") || ["eks", "k8s", "kube"].into_iter().any(says));
        let disk = launch.disk_gib(image.as_ref(), says("bottlerocket"));
        self.disk_gib = self.disk_gib.into_iter().chain(disk).min();

        if let Some(name) = &launch.instance_type {
            self.add_type(name, known);
        } else if let Some(requirements) = &launch.requirements {
            let names = matching_types(requirements, image, known)?;
            names.iter().for_each(|name| self.add_type(name, known));
            if names.is_empty() {
                self.types.push(requirements.least(says("arm64") || says("arm_64")));
            }
        }
        Ok(())
    }

    pub fn add_type(&mut self, name: &String, known: &mut Known) {
        if !self.names.contains(name) {
            self.names.push(name.clone());
            match known.instance_type(name) {
                Some(described) => {
                    self.types.push(described);
                    self.accelerators
                        .extend(described.accelerator.map(|(_, count)| (Sym::new(name), count)));
                }
                None => self.unknown.push(name.clone()),
            }
        }
    }
}

/// Empty when EC2 cannot be asked.
fn matching_types(
    requirements: &Requirements,
    image: Option<Image>,
    known: &mut Known,
) -> Result<Vec<String>, String> {
    let Some(image) = image else { return Ok(Vec::new()) };
    let selection = Selection {
        requirements: requirements.clone(),
        architecture: image.architecture,
        virtualization: image.virtualization_type,
    };
    match known.matching_types(&selection) {
        Lookup::Found(names) if names.is_empty() => {
            Err("no instance type meets its requirements and runs its image: widen them".into())
        }
        Lookup::Found(names) => Ok(names),
        Lookup::Failed(_) => Ok(Vec::new()),
        Lookup::Pending => {
            Err("the instance types that meet its requirements are being read".into())
        }
    }
}
