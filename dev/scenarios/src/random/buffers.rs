//! CapacityBuffers for some of the random runs.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use windlass_engine::Settings;
use windlass_model::{Kind, Object, names};
use windlass_plan::BufferSettings;

use super::Dice;
use crate::build;
use crate::build::BuildWorkload;
use windlass_sim::{Manifest, Step};

impl Dice {
    /// They draw from a stream of their own, so the rest of a seed's run does not depend on them.
    pub(super) fn add_buffers(&mut self, settings: &mut Settings) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.scenario.seed);
        rng.set_stream(u64::MAX);
        let others = std::mem::replace(&mut self.rng, rng);
        if self.one_in(3) {
            settings.planner.buffers = BufferSettings { controller: true, keep_room: true };
            (0..self.pick(&[1, 1, 2, 3]))
                .for_each(|index| self.add_buffer(&format!("spare{index}")));
        }
        self.rng = others;
    }

    /// It comes, may change its size, and may go.
    fn add_buffer(&mut self, name: &str) {
        let follows_workload = self.one_in(3);
        if !follows_workload {
            let cpu = self.pick(&["500m", "900m", "1500m", "3"]);
            let model = build::deployment(name, 0, &format!("cpu={cpu},memory=1Gi"));
            let model = match self.up_to(9) {
                0 => model.one_per(names::HOSTNAME),
                1 => model.spread_over(names::ZONE),
                2 => model.selecting(self.pick(&["pool=general", "pool=special"])),
                _ => model,
            };
            self.scenario.objects.push(Manifest::Template(model.pod));
        }
        let mut times: Vec<_> = (0..=self.up_to(2)).map(|_| self.moment()).collect();
        times.sort();
        for (index, at) in times.into_iter().enumerate() {
            let buffer = match follows_workload {
                true => build::buffer_of(name, "w0", self.pick(&[10, 50, 100])),
                false => build::buffer(name, self.up_to(6)),
            };
            match index {
                0 if self.one_in(2) => self.scenario.objects.push(buffer.into()),
                2 if self.one_in(2) => {
                    self.scenario
                        .changes
                        .push((at, Step::Delete(Kind::Buffer, Object::key(&buffer))));
                }
                _ => self.scenario.changes.push((at, Step::Apply(buffer.into()))),
            }
        }
    }
}
