//! The ways of running the autoscaler that are compared.

use windlass_model::Object;
use windlass_scenarios::build::priorities;

use crate::scenario::MACHINES;

const SPOT_FIRST: &str = "--expander=priority,least-waste";
const REPLACEMENT: &str = "--expander=price --replace-nodes";

pub struct Policy {
    pub name: String,
    pub flags: String,
    pub priorities: Option<Object>,
    /// It uses no price.
    pub is_baseline: bool,
}

/// The utilisation threshold, and the minutes of both the unneeded time and the delay after adding.
fn scale_down(threshold: f64, minutes: u32) -> String {
    format!(
        "--scale-down-utilization-threshold={threshold} --scale-down-unneeded-time={minutes}m \
         --scale-down-delay-after-add={minutes}m"
    )
}

/// Spot groups with at least this discount come first, then all other spot groups.
fn spot_first(discount: u32) -> Object {
    let best = MACHINES.iter().filter(|it| it.spot_discount >= discount);
    let best: Vec<_> = best.map(|it| format!("spot-{}", it.name)).collect();
    priorities(&format!("30: [{}]\n20: [spot]\n10: [on-demand]", best.join(", ")))
}

pub fn compared() -> Vec<Policy> {
    let policy = |name: &str, flags: String, discount: Option<u32>| Policy {
        name: name.into(),
        flags,
        priorities: discount.map(spot_first),
        is_baseline: discount.is_some(),
    };
    vec![
        policy("spot first, default", SPOT_FIRST.into(), Some(0)),
        // The cheapest of the sweep.
        policy("spot first, tuned", format!("{SPOT_FIRST} {}", scale_down(1.0, 2)), Some(66)),
        policy("price and replacement, default", REPLACEMENT.into(), None),
        policy(
            "price and replacement, tuned",
            format!(
                "{REPLACEMENT} --replace-eviction-cost=0.025 --replace-min-node-age=5m {}",
                scale_down(0.5, 2)
            ),
            None,
        ),
    ]
}

pub fn sweep() -> Vec<Policy> {
    let rankings = [(0, 0.9, 5), (58, 0.9, 5), (58, 0.9, 2), (60, 0.9, 5)];
    let timings = [(66, 0.7, 5), (66, 0.8, 5), (66, 0.9, 5), (66, 0.9, 2), (66, 1.0, 2)];
    let policy = |(discount, threshold, minutes)| Policy {
        name: format!("{discount}% off first, threshold {threshold}, {minutes}m"),
        flags: format!("{SPOT_FIRST} {}", scale_down(threshold, minutes)),
        priorities: Some(spot_first(discount)),
        is_baseline: true,
    };
    rankings.into_iter().chain(timings).map(policy).collect()
}
