//! Times how long nodes stay once they are due to go.

use std::collections::HashMap;

use windlass_engine::{Decision, Pass};
use windlass_model::{Sym, Timestamp};
use windlass_plan::{NodeVerdict, RemovalEnd, Wait};

use super::table::Histograms;

/// Since when each node has been past its unneeded time.
#[derive(Default)]
pub struct Due(HashMap<Sym, Timestamp>);

impl Due {
    pub fn planned(&mut self, pass: &Pass, histograms: &Histograms) {
        let mut earlier = std::mem::take(&mut self.0);
        for report in pass.plan.nodes.iter().filter(|report| is_due(&report.verdict)) {
            let name = &report.node.name;
            match earlier.remove(name) {
                Some(since) => self.0.insert(name.clone(), since),
                // A node is still reported as leaving for a while after its instance has ended.
                None if report.verdict == NodeVerdict::Leaving => continue,
                None => self.0.insert(name.clone(), pass.time),
            };
        }
        for since in earlier.into_values() {
            observe(histograms, false, since, pass.time);
        }
    }

    pub fn decided(&mut self, at: Timestamp, decision: &Decision, histograms: &Histograms) {
        match decision {
            Decision::Removing(removal) if removal.cause.is_none() => {
                self.0.entry(removal.node.name.clone()).or_insert(at);
            }
            Decision::RemovalEnded { removal, end: RemovalEnd::Removed } => {
                if let Some(since) = self.0.remove(&removal.node.name) {
                    observe(histograms, true, since, at);
                }
            }
            _ => {}
        }
    }
}

fn is_due(verdict: &NodeVerdict) -> bool {
    match verdict {
        NodeVerdict::Stays(_) => false,
        NodeVerdict::Unneeded { wait, .. } => !matches!(wait, Wait::Timer { .. }),
        NodeVerdict::Leaving => true,
    }
}

fn observe(histograms: &Histograms, deleted: bool, since: Timestamp, now: Timestamp) {
    let seconds = now.duration_since(since).as_secs_f64().max(0.0);
    histograms.removal_latency.with_label_values(&[deleted.to_string()]).observe(seconds);
}
