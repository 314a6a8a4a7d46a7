//! A bounded list of what happened, in which a flood of one kind does not push out the rest.

use std::{collections::VecDeque, hash::Hash};

use serde::{Deserialize, Serialize};
use windlass_model::{OrderedMap, Timestamp};

/// Items of one kind within such a time compete with each other for room.
const WINDOW_SECONDS: i64 = 6 * 60 * 60;

pub(crate) trait Item {
    fn time(&self) -> Timestamp;
    fn kind(&self) -> impl Hash + Eq;
    /// Of the items that share this and their minute, one is kept for as long as can be.
    fn subject(&self) -> impl Hash + Eq;
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Log<T> {
    /// Oldest first.
    pub items: VecDeque<T>,
    /// Nothing is known of the time before this.
    pub since: Option<Timestamp>,
    /// Some items up to this time have been left out.
    pub thinned_until: Option<Timestamp>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), since: None, thinned_until: None }
    }
}

impl<T: Item> Log<T> {
    pub fn push(&mut self, item: T, most: usize) {
        self.since.get_or_insert(item.time());
        if self.items.len() >= most {
            self.shrink(most * 9 / 10);
        }
        self.items.push_back(item);
    }

    /// Puts what an earlier process kept in front.
    pub fn follow(&mut self, earlier: Self, most: usize) {
        let later = std::mem::replace(self, earlier);
        self.since = self.since.or(later.since);
        self.thinned_until = self.thinned_until.max(later.thinned_until);
        later.items.into_iter().for_each(|it| self.push(it, most));
    }

    /// The latest third stays whole. Of the rest, the most crowded windows are thinned, and only
    /// once none is crowded do the oldest items go.
    pub fn shrink(&mut self, most: usize) {
        let Some(excess) = self.items.len().checked_sub(most) else { return };
        let mut is_kept = vec![true; self.items.len()];
        let mut windows: OrderedMap<_, Vec<usize>> = OrderedMap::default();
        for (at, item) in self.items.iter().enumerate().rev().skip(most / 3) {
            let window = item.time().as_second() / WINDOW_SECONDS;
            windows.entry((item.kind(), window)).or_default().push(at);
        }
        let windows = Vec::from_iter(windows.into_values());
        let freed = |share: usize| windows.iter().map(move |it| it.len().saturating_sub(share));
        let shares = Vec::from_iter(most / 50..=self.items.len());
        let enough = shares.partition_point(|it| freed(*it).sum::<usize>() >= excess);
        let share = shares[enough.saturating_sub(1)];
        for window in windows.iter().filter(|it| it.len() > share) {
            for at in self.most_telling_first(window).skip(share) {
                is_kept[at] = false;
                self.thinned_until = self.thinned_until.max(Some(self.items[at].time()));
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.items.retain(|_| is_kept.next().unwrap_or(true));
        let oldest = ..self.items.len().saturating_sub(most);
        let last = self.items.drain(oldest).next_back();
        if let Some(last) = last {
            self.since = Some(self.items.front().unwrap_or(&last).time());
        }
    }

    /// One for each subject and minute comes first, and among those the subjects take turns.
    fn most_telling_first(&self, window: &[usize]) -> impl Iterator<Item = usize> + use<T> {
        let mut seen: OrderedMap<_, usize> = OrderedMap::default();
        let mut ranked = Vec::from_iter(window.iter().map(|at| {
            let item = &self.items[*at];
            let [in_minute, in_all] = [Some(item.time().as_second() / 60), None].map(|minute| {
                *seen.entry((item.subject(), minute)).and_modify(|it| *it += 1).or_default()
            });
            (in_minute, in_all, *at)
        }));
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., at)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its second, kind and subject.
    type Line = (i64, &'static str, &'static str);

    impl Item for Line {
        fn time(&self) -> Timestamp {
            Timestamp::from_second(self.0).unwrap()
        }

        fn kind(&self) -> impl Hash + Eq {
            self.1
        }

        fn subject(&self) -> impl Hash + Eq {
            self.2
        }
    }

    fn log(lines: impl IntoIterator<Item = Line>) -> Log<Line> {
        let mut log = Log::default();
        for line in lines {
            log.push(line, 1000);
            assert!(log.items.len() <= 1000);
        }
        log
    }

    #[test]
    fn a_flood_leaves_what_came_before_it_and_its_own_rare_subjects() {
        let quiet = (0..300).map(|it| (it * 600, ["launch", "eviction"][it as usize % 2], "api"));
        let subject = |it| if it == 500 { "database" } else { "web" };
        let flood = (0..20_000).map(|it| (200_000 + it / 50, "eviction", subject(it)));
        let log = log(quiet.chain(flood));
        let count = |subject| log.items.iter().filter(|it| it.2 == subject).count();
        assert_eq!((count("api"), count("database")), (300, 1));
        assert_eq!(log.since.unwrap().as_second(), 0);
        assert!(log.thinned_until.unwrap().as_second() > 200_000);
        assert!(log.items.iter().is_sorted_by_key(|it| it.0));
    }

    #[test]
    fn a_subject_that_is_busy_all_day_does_not_push_out_a_rare_one() {
        let subject = |it| if it == 1500 { "database" } else { "web" };
        let log = log((0..8640).map(|it| (it * 10, "eviction", subject(it))));
        assert!(log.items.iter().any(|it| it.2 == "database"));
    }

    #[test]
    fn without_a_flood_the_oldest_go_and_the_reach_says_so() {
        let log = log((0..5000).map(|it| (it * 3600, "launch", "api")));
        assert_eq!((log.since, log.thinned_until), (Some(log.items[0].time()), None));
        assert!(log.items.len() >= 900 && log.items[0].0 >= 4000 * 3600);
    }
}
