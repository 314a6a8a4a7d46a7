//! The real kube-scheduler, asked which nodes it would accept for each pending pod.

use std::{collections::BTreeMap, fmt, fs};

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{Client, ControlPlane, items, program, text, wait_for};

use crate::{
    extender::{self, Extender},
    generate::{self, Sample, Subject},
    store,
};

const PENDING_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName%3D";
const DRA_GATES: &str = "--feature-gates=DRAAdminAccess=true,DRAPrioritizedList=true,\
    DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRADeviceTaints=true,DRAExtendedResource=true";

pub struct Referee {
    pub is_1_34: bool,
    gates: &'static str,
    plane: ControlPlane,
    configuration_flag: String,
    _extender: Extender,
}

/// By the name of the pod.
pub type Rulings = BTreeMap<String, Ruling>;

pub struct Ruling {
    /// That of the pod's PodScheduled condition.
    message: String,
    /// An error on one node ended the attempt, so the scheduler says nothing of the others.
    pub is_error: bool,
    pod: Value,
}

impl Referee {
    pub fn start(subject: Subject) -> Result<Self> {
        let version = program("kube-scheduler")?.arg("--version").output()?.stdout;
        let is_1_34 = String::from_utf8(version)?.contains("v1.34.");
        let gates =
            if matches!(subject, Subject::General) { "--feature-gates=" } else { DRA_GATES };
        let plane = ControlPlane::start_with(&[
            gates,
            "--runtime-config=resource.k8s.io/v1alpha3=true",
            // Every list then comes from etcd, so that a scheduler cannot start on stale data.
            "--watch-cache=false",
            // No controller runs that would lift its finalizers.
            "--disable-admission-plugins=StorageObjectInUseProtection",
        ])?;
        for (name, labels) in generate::namespaces() {
            plane.client().create_namespace(name, &labels)?;
        }
        store::load(plane.client(), &generate::fixtures(subject))?;

        let extender = Extender::start()?;
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.admin_kubeconfig("referee")?, "qps": 2000, "burst": 2000},
            "extenders": [extender.configuration()],
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        });
        let path = plane.file("scheduler.json");
        fs::write(&path, configuration.to_string())?;
        let configuration_flag = format!("--config={}", path.display());
        Ok(Self { is_1_34, gates, plane, configuration_flag, _extender: extender })
    }

    pub fn client(&self) -> &Client {
        self.plane.client()
    }

    /// A running scheduler's caches lag by an unknown time, but a new one fills them all before
    /// it looks at a pod. So each question goes to a new scheduler.
    pub fn ask(&mut self, sample: &Sample) -> Result<Rulings> {
        let sharing = format!("--feature-gates=DRAConsumableCapacity={}", sample.shares_devices);
        self.plane.start_scheduler(&[&self.configuration_flag, self.gates, &sharing])?;
        let rulings = wait_for("the scheduler to try every pending pod", || {
            self.plane.ensure_components_run()?;
            Ok(self.plane.client().list(PENDING_PODS)?.into_iter().map(Ruling::on).collect())
        });
        self.plane.stop_components();
        rulings
    }

    pub fn ask_again(&mut self, sample: &Sample) -> Result<Rulings> {
        for pod in self.client().list(PENDING_PODS)? {
            let path = format!("{}/status", store::path_of(&as_pod(pod))?);
            self.client().patch(&path, &json!({"status": {"conditions": null}}))?;
        }
        self.ask(sample)
    }
}

/// The items of a list do not say what they are.
fn as_pod(mut item: Value) -> Value {
    item["apiVersion"] = "v1".into();
    item["kind"] = "Pod".into();
    item
}

impl Ruling {
    fn on(pod: Value) -> Option<(String, Self)> {
        let scheduled =
            items(&pod["status"]["conditions"]).find(|it| it["type"] == "PodScheduled")?;
        let message = text(&scheduled["message"]);
        Some((
            text(&pod["metadata"]["name"]),
            Self { message, is_error: scheduled["reason"] == "SchedulerError", pod },
        ))
    }

    pub fn accepts(&self, node: &str) -> bool {
        self.message.contains(&extender::passed(node))
    }
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  kube-scheduler says: {}", self.message)?;
        write!(f, "  labels: {}\n  spec: {}", self.pod["metadata"]["labels"], self.pod["spec"])
    }
}
