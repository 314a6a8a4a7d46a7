//! Gives the solver numbers for DRA devices, which have no amounts of their own.
//!
//! A pod weighs as many as the devices that it asks for of its first class. A node holds as much
//! of a class as it was seen to take on trial.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_fit::{NodeId, World, wants_devices};
use windlass_model::{OrderedSet, Pod, Sym};
use windlass_solver::{DIMENSIONS, Size};

use super::market::Batch;
use crate::{pass::Pass, placer::Run};

/// The dimensions from this one on are for devices.
const FIRST: usize = 4;
const MOST_TRIED: u32 = 256;

#[derive(Default)]
pub(super) struct Claimed {
    /// The dimension and weight of each run that has one.
    weights: FxHashMap<usize, (usize, i64)>,
    /// By seller and dimension.
    rooms: FxHashMap<(usize, usize), i64>,
}

/// How many pods of a run the devices of an empty node serve.
pub(super) fn most_on(world: &mut World, run: &Run, node: NodeId) -> u32 {
    let pod = Pod::clone(&run.pod).resized(|it| (it.requests.cpu, it.requests.memory) = (0, 0));
    let pod = pod.shaped(|it| (it.spread, it.affinity) = Default::default());
    let (start, mut trial) = (world.checkpoint(), Run::new(Arc::new(pod), MOST_TRIED));
    trial.fill(world, node);
    world.rollback(start);
    trial.placed.len() as u32
}

impl Claimed {
    /// Adds the classes to the `devices`, and lifts the caps that their dimensions make needless.
    pub fn weigh(
        pass: &Pass,
        world: &World,
        runs: &[Run],
        lots: &mut [Batch],
        devices: &mut OrderedSet<Sym>,
    ) -> Self {
        let mut claimed = Self::default();
        for lot in lots.iter().filter(|it| wants_devices(pass.cluster, &runs[it.run].pod.shape)) {
            let requests = world.device_requests(&runs[lot.run].pod);
            let Some(class) = requests.first().map(|it| &it.class) else { continue };
            let own = requests.iter().filter(|it| it.class == *class);
            let weight = own.map(|it| i64::from(it.count.unwrap_or(1))).sum();
            let dimension = FIRST + devices.insert_full(class.clone()).0;
            if dimension >= DIMENSIONS {
                continue;
            }
            claimed.weights.insert(lot.run, (dimension, weight));
            for (seller, most) in lot.most.iter().enumerate() {
                let room = claimed.rooms.entry((seller, dimension)).or_default();
                *room = weight.saturating_mul((*most).into()).max(*room);
            }
        }
        for lot in lots {
            let Some(&(dimension, weight)) = claimed.weights.get(&lot.run) else { continue };
            for (seller, most) in lot.most.iter_mut().enumerate().filter(|it| *it.1 > 0) {
                if i64::from(*most) >= claimed.rooms[&(seller, dimension)] / weight {
                    *most = u32::MAX;
                }
            }
        }
        claimed
    }

    pub fn of_run(&self, run: usize, mut size: Size) -> Size {
        self.weights.get(&run).inspect(|(dimension, weight)| size[*dimension] = *weight);
        size
    }

    pub fn of_seller(&self, seller: usize, mut room: Size) -> Size {
        for (dimension, figure) in room.iter_mut().enumerate().skip(FIRST) {
            *figure = self.rooms.get(&(seller, dimension)).copied().unwrap_or(*figure);
        }
        room
    }
}
