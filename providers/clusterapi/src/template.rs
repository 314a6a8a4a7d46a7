//! What a group's next node will be like, and the group's options.

use serde_json::Value;
use windlass_model::{
    AttachLimit, DeclaredTemplate, GroupOptions, Labels, Resources, Sym, Taint, TaintEffect, names,
};
use windlass_provider::Declared;

use crate::{fleet::Fleet, infrastructure::Status, objects::given};

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";
/// The kubelet's default.
const USUAL_PODS: i64 = 110;
/// Cluster API copies a Machine's labels to its Node if they are in these domains.
const COPIED_DOMAINS: [&str; 2] = ["node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];
const ROLE_DOMAIN: &str = "node-role.kubernetes.io";

pub struct Description {
    pub template: Result<DeclaredTemplate, String>,
    pub options: GroupOptions,
    pub warnings: Vec<String>,
    /// A pool's infrastructure says that it does.
    pub makes_machines: bool,
}

/// The annotations under [`CAPACITY`], over what the objects say.
#[derive(Default)]
struct Reading {
    declared: Declared,
    gpu_type: Option<String>,
    gpu_count: u32,
    dra_driver: Option<Sym>,
    attach_limits: Vec<AttachLimit>,
}

/// `status` is that of its infrastructure template, if it has one that has been asked for.
pub fn describe(
    fleet: &Fleet,
    status: Option<Status>,
    api_group: &str,
    architecture: &str,
) -> Description {
    let it = &fleet.scalable;
    let known = status.as_ref().and_then(|it| it.as_deref().ok()).unwrap_or(&Value::Null);
    let makes_machines = given(&known["infrastructureMachineKind"]).is_some();
    let mut reading = Reading::of_objects(fleet, known);
    let option_prefix = format!("{api_group}/autoscaling-options-");
    for (key, value) in &it.annotations {
        let outcome = match (key.strip_prefix(CAPACITY), key.strip_prefix(&option_prefix)) {
            (Some(name), _) => reading.read(name, value.trim()),
            (_, Some(name)) => reading.declared.read_option(name, &value.trim().to_lowercase()),
            _ => Ok(()),
        };
        if let Err(fix) = outcome {
            let warning =
                format!("The annotation {key:?} = {value:?} is not understood in full: {fix}.");
            reading.declared.warnings.push(warning);
        }
    }
    let capacity = reading.capacity();
    let Reading { declared, gpu_count, dra_driver, attach_limits, .. } = reading;
    let info = |name: &str| given(&known["nodeInfo"][name]);
    let os = info("operatingSystem").unwrap_or_else(|| "linux".into());
    let architecture = info("architecture").unwrap_or_else(|| architecture.into());
    let own = |key, usual| declared.label(key).unwrap_or(usual);
    let (os, architecture) = (own(names::OS, &os), own(names::ARCH, &architecture));
    let assumed_labels = Labels::from_iter([
        (names::OS, os),
        (names::BETA_OS, os),
        (names::ARCH, architecture),
        (names::BETA_ARCH, architecture),
    ]);
    let has_nodes = fleet.staying().any(|it| it.machine.as_ref().is_none_or(|it| it.has_node));
    let template = match (capacity.cpu > 0 && capacity.memory > 0) || has_nodes {
        true => Ok(DeclaredTemplate {
            machine: it.template.identity.join(" ").trim().into(),
            labels: declared
                .labels
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str()))
                .collect(),
            assumed_labels,
            taints: declared.taints,
            // What the kubelet keeps back is set in the bootstrap data, and learned from real nodes.
            estimate: capacity.clone(),
            capacity,
            dra_gpus: dra_driver.filter(|_| gpu_count > 0).map(|it| (it, gpu_count)),
            attach_limits,
            ..DeclaredTemplate::default()
        }),
        false => Err(unknown_size(status)),
    };
    Description { template, options: declared.options, warnings: declared.warnings, makes_machines }
}

fn unknown_size(status: Option<Status>) -> String {
    let why = match status {
        Some(Err(error)) => error.message,
        _ => "its infrastructure template gives no status.capacity".into(),
    };
    format!("its machines' size is unknown ({why}): annotate it {CAPACITY}cpu and {CAPACITY}memory")
}

impl Reading {
    fn of_objects(fleet: &Fleet, status: &Value) -> Self {
        let (template, mut declared) = (&fleet.scalable.template, Declared::default());
        for (name, amount) in status["capacity"].as_object().into_iter().flatten() {
            // A quantity may be written as a number.
            let amount = given(amount).unwrap_or_else(|| amount.to_string());
            let _ = declared.read_resource(name, &amount);
        }
        let labels = template.labels.iter().filter(|(key, _)| is_copied(key));
        let labels = labels.chain(&template.node_labels);
        declared.labels.extend(labels.map(|(key, value)| (key.clone(), value.clone())));
        for [key, value, effect] in &template.taints {
            let taint =
                TaintEffect::named(effect).map(|it| Taint::new(key.as_str(), value.as_str(), it));
            taint.into_iter().for_each(|it| declared.add_taint(it));
        }
        Self { declared, ..Self::default() }
    }

    fn read(&mut self, name: &str, text: &str) -> Result<(), &'static str> {
        let entries = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        let pairs = entries.clone().map(|it| {
            it.split_once('=').map(|(a, b)| (a.trim(), b.trim())).filter(|it| !it.0.is_empty())
        });
        match name {
            _ if text.is_empty() => {}
            // As in Cluster Autoscaler, that is no statement.
            "cpu" | "memory" | "maxPods" if text == "0" => {}
            "cpu" | "memory" => self.declared.read_resource(name, text)?,
            "ephemeral-disk" => self.declared.read_resource("ephemeral-storage", text)?,
            "maxPods" => self.declared.read_resource("pods", text)?,
            "gpu-type" => self.gpu_type = Some(text.into()),
            "gpu-count" => self.gpu_count = text.parse().map_err(|_| "write a whole number")?,
            "dra-driver" => self.dra_driver = Some(text.into()),
            "labels" => {
                let labels = pairs.map(|it| it.map(|(key, value)| (key.into(), value.into())));
                self.declared.labels.extend(labels.clone().flatten());
                labels
                    .collect::<Option<Vec<(String, String)>>>()
                    .ok_or("write KEY=VALUE, with commas between")?;
            }
            "taints" => {
                entries.clone().filter_map(taint).for_each(|it| self.declared.add_taint(it));
                let fix = "write KEY=VALUE:EFFECT or KEY:EFFECT, with commas between, where EFFECT \
                           is NoSchedule, PreferNoSchedule or NoExecute";
                entries.map(taint).collect::<Option<Vec<_>>>().ok_or(fix)?;
            }
            "csi-driver" => {
                let limit = |(driver, count): (&str, &str)| {
                    Some(AttachLimit { driver: driver.into(), count: count.parse().ok()? })
                };
                let limits: Option<Vec<_>> = pairs.map(|it| limit(it?)).collect();
                self.attach_limits = limits.ok_or("write DRIVER=LIMIT, with commas between")?;
                // Zero says that the driver has no limit.
                self.attach_limits.retain(|it| it.count > 0);
            }
            _ => {
                return Err("the names are cpu, memory, ephemeral-disk, maxPods, gpu-type, \
                    gpu-count, dra-driver, csi-driver, labels and taints");
            }
        }
        Ok(())
    }

    fn capacity(&mut self) -> Resources {
        match (&self.gpu_type, self.gpu_count) {
            (Some(name), count @ 1..) => _ = self.declared.read_resource(name, &count.to_string()),
            (None, 1..) if self.dra_driver.is_none() => self.declared.warnings.push(format!(
                "The annotation {CAPACITY}gpu-count is ignored: add gpu-type, such as \
                 nvidia.com/gpu, or dra-driver."
            )),
            _ => {}
        }
        let mut capacity = Resources::default();
        capacity.pods = USUAL_PODS;
        capacity.overlay(self.declared.resources.iter().cloned());
        capacity
    }
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect = TaintEffect::named(effect.trim()).filter(|_| !key.trim().is_empty())?;
    Some(Taint::new(key.trim(), value.trim(), effect))
}

fn is_copied(label: &str) -> bool {
    let domain = label.split('/').next().unwrap_or_default();
    let is_in = |wanted: &&str| {
        domain.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    domain == ROLE_DOMAIN || COPIED_DOMAINS.iter().any(is_in)
}
