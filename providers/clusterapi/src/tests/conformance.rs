//! The suite that every cloud passes.

use windlass_conformance::{Fault, GroupSetup, LABEL, Subject, TAINT, Truth};
use windlass_model::{GroupId, names};

use super::*;
use crate::objects::given;

windlass_conformance::suite!(ClusterApi);

struct ClusterApi {
    management: Management,
    cloud: ClusterApiCloud,
}

impl Subject for ClusterApi {
    const HAS_PRICES: bool = false;

    async fn start(groups: Vec<GroupSetup>) -> Self {
        let objects = groups.into_iter().map(|setup| {
            let labels = format!("{}={},{}=a", LABEL.0, LABEL.1, names::ZONE);
            let taint = format!("{}={}:NoSchedule", TAINT.0, TAINT.1);
            let mut it = deployment(&setup.name, setup.size);
            it = annotated(it, "capacity.cluster-autoscaler.kubernetes.io/labels", &labels);
            it = annotated(it, "capacity.cluster-autoscaler.kubernetes.io/taints", &taint);
            if setup.managed { it } else { annotated(it, MAX, "0") }
        });
        let management = Management::with(objects).await;
        Self { cloud: management.cloud().await, management }
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.cloud
    }

    fn id(&self, name: &str) -> GroupId {
        format!("MachineDeployment/team/{name}").into()
    }

    fn truth(&self, name: &str) -> Truth {
        let store = self.management.store();
        let desired = store.get("machinedeployments", name)["spec"]["replicas"].as_u64().unwrap();
        let machines = store
            .all("machines")
            .into_iter()
            .filter(|it| it["metadata"]["labels"]["group"] == name);
        Truth {
            desired: desired as u32,
            running: machines.filter_map(|it| given(&it["spec"]["providerID"])).collect(),
        }
    }

    /// Until the watches have caught up, or have broken as they should.
    async fn pass_time(&self) {
        self.management.store().converge();
        for _ in 0..3000 {
            let is_up = self.cloud.mirror.current().await.is_ok();
            let seen = self.cloud.mirror.read(|it| it.scalables.len() + it.machines.len());
            let (is_refusing, objects) = {
                let store = self.management.store();
                (store.refusal.is_some(), store.objects.len() - 1)
            };
            if is_up != is_refusing && (is_refusing || seen == objects) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the watches do not follow");
    }

    fn set_fault(&self, fault: Option<Fault>) {
        let mut store = self.management.store();
        store.has_no_capacity = fault == Some(Fault::NoCapacity);
        store.refusal = match fault {
            Some(Fault::Throttled) => Some(429),
            Some(Fault::Denied) => Some(403),
            _ => None,
        };
        store.loses_answers = fault == Some(Fault::LostAnswers);
    }

    fn delete_group(&self, name: &str) {
        self.management.store().delete("machinedeployments", name);
    }
}
