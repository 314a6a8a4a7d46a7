//! The order in which grows were decided, which need not be the one in which their calls land.

use windlass_model::{Group, GroupId};

use super::{SLACK, scene::Scene};
use crate::Grows;

impl Scene {
    pub(super) fn take_grows(&mut self, grows: &Grows) {
        let horizon = self.horizon();
        self.decisions.retain(|(at, _)| *at >= horizon);
        self.decisions.push((self.now, grows.clone()));
    }

    /// The nodes of `other` that were not yet on their way when it was decided to grow `id` to `to`.
    /// Those are the ones for buffers, which are planned last, and all that overtook a slow call.
    pub(super) fn bought_since(&self, (id, to): (&GroupId, u32), other: &Group) -> u32 {
        let own = self.decisions.iter().rposition(|(at, grows)| {
            *at >= self.horizon() && grows.sizes.iter().any(|it| (&it.0, it.1.end) == (id, to))
        });
        let Some(own) = own else { return 0 };
        let is_slow = self.now - self.decisions[own].0 > SLACK;
        let since = self.decisions[own..].iter().map(|(_, grows)| grows).enumerate();
        since
            .filter(|(nth, grows)| grows.for_buffers || (is_slow && *nth > 0))
            .flat_map(|(_, grows)| &grows.sizes)
            .filter(|(group, sizes)| *group == other.id && other.desired >= sizes.end)
            .map(|(_, sizes)| sizes.end - sizes.start)
            .sum()
    }
}
