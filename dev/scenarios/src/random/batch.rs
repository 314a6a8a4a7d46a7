//! Devices, gangs, ProvisioningRequests and quotas, for three random runs in seven.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use windlass_engine::Settings;
use windlass_sim::{Fault, FaultKind};

use super::Dice;
use crate::{build::seconds, manifests::*};

/// Parts of a scenario file.
#[derive(Default)]
struct Work {
    groups: Vec<Value>,
    objects: Vec<Value>,
    changes: Vec<Value>,
}

impl Dice {
    /// It draws from a stream of its own, so the rest of a seed's run does not depend on it.
    pub(super) fn add_batch_work(&mut self, settings: &mut Settings) {
        self.rng = ChaCha8Rng::seed_from_u64(self.scenario.seed);
        self.rng.set_stream(u64::from_be_bytes(*b"gpubatch"));
        let mut work = Work::default();
        match self.scenario.seed % 7 {
            0 => self.devices(&mut work),
            2 => self.gangs(&mut work),
            4 => self.requests(&mut work, settings),
            _ => return,
        }
        if self.one_in(2) {
            self.quota(&mut work, settings);
        }
        if self.one_in(2) {
            let kind = FaultKind::Shortage { group: "batch1".into(), instances: 1 + self.up_to(3) };
            let (at, lasts) = (self.moment() / 4, seconds(self.pick(&[300, 900])));
            self.scenario.faults.push(Fault { at, lasts, kind });
        }
        let Work { groups, objects, changes } = work;
        let more = scenario(json!({"groups": groups, "objects": objects, "changes": changes}));
        self.scenario.groups.extend(more.groups);
        self.scenario.objects.extend(more.objects);
        self.scenario.changes.extend(more.changes);
    }

    fn at(&mut self, change: Value) -> Value {
        with(change, json!({"at": format!("{}s", self.moment().as_secs())}))
    }

    /// Two groups in the pool `batch`.
    fn batch_groups(&mut self, work: &mut Work, group: impl Fn(&mut Self, &str, u32) -> Value) {
        for name in ["batch1", "batch2"] {
            let max = 2 + self.up_to(4);
            let common = json!({"labels": {"pool": "batch"}, "zones": ["z1"], "price": self.pick(&[0.4, 0.7]),
                                "launchInstances": self.one_in(2)});
            work.groups.push(with(group(self, name, max), common));
        }
    }

    fn devices(&mut self, work: &mut Work) {
        self.batch_groups(work, |dice, name, max| {
            let (model, count) = (dice.pick(&["a100", "h100"]), dice.pick(&[1, 1, 2, 4]));
            match dice.one_in(2) {
                true => gpu_group(name, 1 + dice.up_to(1), max, model, count),
                false => declaring(gpu_group(name, 0, max, model, count), count),
            }
        });
        work.objects.push(gpu_class());
        for name in ["infer", "tune"] {
            work.objects.push(claim_template(
                name,
                self.pick(&[1, 1, 2]),
                self.pick(&[None, None, Some("h100")]),
            ));
            let model = selecting(claiming(pod(self.pick(&["200m", "3"])), name), "batch");
            work.objects.push(deployment(name, self.up_to(3), model));
            for most in [10, 2, 6] {
                let scale = json!({"scale": {"workload": name, "replicas": self.up_to(most)}});
                work.changes.push(self.at(scale));
            }
        }
    }

    fn gangs(&mut self, work: &mut Work) {
        self.batch_groups(work, |dice, name, max| group(name, dice.up_to(2), max));
        for name in ["gang1", "gang2", "gang3"] {
            let (api, least) = (self.pick(&GangApi::ALL), self.pick(&[2, 4, 7, 13]));
            let member = api.member(selecting(pod(self.pick(&["900m", "5", "5"])), "batch"), name);
            work.objects.push(api.pod_group(name, least));
            let pods = least + self.pick(&[0, 0, 1]);
            let apply = json!({"apply": job(name, pods, self.pick(&["3m", "12m"]), member)});
            work.changes.push(self.at(apply));
        }
    }

    fn requests(&mut self, work: &mut Work, settings: &mut Settings) {
        settings.planner.requests.enabled = true;
        self.batch_groups(work, |dice, name, max| group(name, dice.up_to(2), max));
        for name in ["ask1", "ask2", "ask3"] {
            let (class, count) = (self.pick(&[ATOMIC, ATOMIC, CHECK]), self.pick(&[1, 3, 5, 13]));
            let model = selecting(pod(self.pick(&["2", "5", "5"])), "batch");
            let mut objects = request(name, class, &[(count, model.clone())]);
            if self.one_in(2) {
                objects.push(job(name, count, self.pick(&["3m", "12m"]), consuming(model, name)));
            }
            work.changes.push(self.at(json!({"apply": objects})));
        }
    }

    fn quota(&mut self, work: &mut Work, settings: &mut Settings) {
        settings.planner.capacity_quotas = true;
        let draw = |dice: &mut Self| {
            let nodes = 2 + dice.up_to(5);
            let limits = [
                json!({"nodes": nodes}),
                json!({"cpu": nodes * 8}),
                json!({"memory": format!("{}Gi", nodes * 32)}),
            ];
            quota("team", dice.pick(&[&["batch"][..], &["batch", "general"]]), dice.pick(&limits))
        };
        work.objects.push(draw(self));
        if self.one_in(3) {
            let apply = json!({"apply": draw(self)});
            work.changes.push(self.at(apply));
        }
    }
}
