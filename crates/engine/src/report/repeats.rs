//! Holds back an Event that was recorded a short while ago.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::{Event, EventTarget};

pub(super) const REPEAT_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// In a storm the oldest are forgotten early.
const MOST_KEPT: usize = 1000;

#[derive(Default)]
pub(crate) struct Repeats(VecDeque<(Instant, Event)>);

impl Repeats {
    /// Events on pods are not kept: a pod is evicted once, and `pending` spaces the rest.
    pub fn is_news(&mut self, event: &Event) -> bool {
        if matches!(event.target, EventTarget::Pod(_) | EventTarget::EvictedPod(_)) {
            return true;
        }
        while self.0.pop_front_if(|(at, _)| at.elapsed() >= REPEAT_INTERVAL).is_some() {}
        if self.0.iter().any(|(_, earlier)| earlier == event) {
            return false;
        }
        if self.0.len() == MOST_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((Instant::now(), event.clone()));
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use windlass_model::fixtures::node;

    use super::*;
    use crate::report::node_marked;

    #[tokio::test(start_paused = true)]
    async fn an_event_is_given_again_only_after_five_minutes() {
        let on = |name| node_marked(&Arc::new(node(name, "cpu=1")), 1);
        let mut repeats = Repeats::default();
        assert_eq!(["a", "b", "a"].map(|name| repeats.is_news(&on(name))), [true, true, false]);
        tokio::time::advance(REPEAT_INTERVAL).await;
        assert!(repeats.is_news(&on("a")));
    }
}
