//! The nodes that an autoscaler has asked for, be it by resizes or by NodeClaims.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use windlass_testbed::lock;

#[derive(Clone)]
pub struct Requests(Arc<Mutex<Tally>>);

struct Tally {
    nodes: Vec<usize>,
    /// Those of the first request and the last.
    times: Option<(Instant, Instant)>,
}

impl Requests {
    pub fn new(pools: usize) -> Self {
        Self(Arc::new(Mutex::new(Tally { nodes: vec![0; pools], times: None })))
    }

    pub fn set(&self, pool: usize, nodes: usize) {
        let (mut tally, now) = (lock(&self.0), Instant::now());
        if std::mem::replace(&mut tally.nodes[pool], nodes) != nodes {
            tally.times = Some((tally.times.map_or(now, |(first, _)| first), now));
        }
    }

    /// How many more nodes each pool has been asked for.
    pub fn asked(&self) -> Vec<usize> {
        lock(&self.0).nodes.clone()
    }

    pub fn times(&self) -> Option<(Instant, Instant)> {
        lock(&self.0).times
    }

    /// Takes back what was asked for, as an operator might.
    pub fn forget(&self) {
        lock(&self.0).nodes.fill(0);
    }
}
