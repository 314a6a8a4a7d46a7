//! The ways of running the autoscaler that are compared.

use windlass_model::Object;
use windlass_scenarios::build::priorities;

use crate::scenario::MACHINES;

const SPOT_FIRST: &str = "--expander=priority,least-waste";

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
    let mut policies = Vec::new();
    // The second is the cheapest of the sweep.
    for (tuning, scale_down, discount) in
        [("default", String::new(), 0), ("tuned", scale_down(1.0, 2), 66)]
    {
        let policy = |name, flags, priorities, is_baseline| Policy {
            name: format!("{name}, {tuning}"),
            flags: format!("{flags} {scale_down}"),
            priorities,
            is_baseline,
        };
        policies.extend([
            policy("least-waste", "--expander=least-waste", None, true),
            policy("spot first", SPOT_FIRST, Some(spot_first(discount)), true),
            policy("price", "--expander=price", None, false),
            policy("price and replacement", "--expander=price --replace-nodes", None, false),
        ]);
    }
    policies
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
