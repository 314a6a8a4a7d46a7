//! Says why pods get no node: in the log when the reason changes, and on each pod now and then.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
};

use tokio::time::Instant;
use windlass_model::{Interned, PodKey, PodShape};
use windlass_plan::{Obstacle, PodOutcome, PodReport};

use super::{events, repeats::REPEAT_INTERVAL};
use crate::{Decision, context::Context};

/// Stands for a reason without its numbers, which change while the reason does not.
type Gist = u64;

#[derive(Default)]
pub(super) struct PendingPods {
    announced: HashSet<(Interned<PodShape>, Gist)>,
    told: HashMap<PodKey, (Gist, Instant)>,
}

impl PendingPods {
    /// Tells whether any reason is new.
    pub fn report(&mut self, context: &Context, reports: &[PodReport]) -> bool {
        // A veto is asked about again in every pass, and is no news when it comes back.
        if reports.iter().any(|it| it.answer == PodOutcome::AwaitingExpander) {
            return false;
        }
        let (announced, told) =
            (std::mem::take(&mut self.announced), std::mem::take(&mut self.told));
        let (mut news, mut has_room) = (false, true);
        for report in reports {
            let Some(gist) = gist(&report.answer) else { continue };
            let key = (report.pods[0].shape.clone(), gist);
            if self.announced.insert(key.clone()) && !announced.contains(&key) {
                news = true;
                context.announce(Decision::Unserved(report.clone()));
            }
            for pod in &report.pods {
                let recent = told.get(&pod.key).filter(|(last, at)| {
                    *last == gist
                        && at.elapsed() < REPEAT_INTERVAL
                        && !context.settings.record_duplicated_events
                });
                if let Some(recent) = recent {
                    self.told.insert(pod.key.clone(), *recent);
                } else if has_room {
                    has_room = context.ports.cluster.record(events::unserved(pod, &report.answer));
                    self.told.extend(has_room.then(|| (pod.key.clone(), (gist, Instant::now()))));
                }
            }
        }
        news
    }
}

/// `None` for answers that are good news or that hold only for a moment.
fn gist(answer: &PodOutcome) -> Option<Gist> {
    let mut hasher = DefaultHasher::new();
    discriminant(answer).hash(&mut hasher);
    match answer {
        PodOutcome::NoGroup(verdicts) | PodOutcome::GangTooLarge { verdicts, .. } => {
            match verdicts.first() {
                Some(first) if matches!(first.obstacle, Obstacle::PassLimit(_)) => return None,
                Some(first) => (&*first.group, discriminant(&first.obstacle)).hash(&mut hasher),
                None => {}
            }
        }
        PodOutcome::Stuck { .. }
        | PodOutcome::Unevaluated(_)
        | PodOutcome::Halted(_)
        | PodOutcome::GangIncomplete { .. } => {}
        _ => return None,
    }
    Some(hasher.finish())
}
