//! A parked machine is Ready sooner than a new one, so waiting pods get those first.

use windlass_plan::ScaleUpOption;

use super::{Planning, expander::ExpanderChain};

/// How much dearer than the best option parked machines may be, for what they serve. An operator
/// who chooses by price has said that money counts for more than a minute.
const MARGIN: f64 = 4.01;
const MARGIN_BY_PRICE: f64 = 1.25;

impl Planning<'_, '_> {
    /// The group whose parked machines the next round starts, and its size with all of them.
    pub(super) fn parked_choice(
        &self,
        groups: &[usize],
        options: &[ScaleUpOption],
        chooser: &mut ExpanderChain,
    ) -> Option<(usize, u32)> {
        let with_parked = |at: usize| {
            let group = self.facts(groups[at]).group;
            let size = group.desired.saturating_add(group.lifecycle.parked.usable);
            (size > self.growth_limits.size(groups[at]) && !group.options.zero_or_max)
                .then_some((at, size))
        };
        (0..groups.len()).find_map(with_parked)?;
        let allowed = chooser.operators_choice(options);
        let dearness = |at: usize| options[at].dearness();
        let best = allowed.iter().copied().map(dearness).fold(f64::MAX, f64::min);
        let most = best * if chooser.mixes() { MARGIN_BY_PRICE } else { MARGIN };
        let (at, size) = (allowed.into_iter().filter_map(with_parked))
            .filter(|(at, _)| dearness(*at) <= most && options[*at].idle_devices.is_empty())
            .min_by(|a, b| dearness(a.0).total_cmp(&dearness(b.0)))?;
        Some((groups[at], size))
    }
}
