//! Picks one of the ways to add nodes.

use rand::{
    SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;
use windlass_model::{GroupId, OrderedSet};
use windlass_plan::{Advice, Expander, ScaleUpOption};

use super::priorities::Priorities;

/// The expanders of one pass. Each keeps its best options, and chance breaks what ties remain.
pub struct ExpanderChain<'a> {
    links: &'a [Expander],
    priorities: Option<&'a Priorities>,
    /// What the gRPC expander has said so far. `None` leaves that link out.
    advice: Option<&'a [Advice]>,
    /// No further answer is waited for.
    is_late: bool,
    question: Option<Vec<ScaleUpOption>>,
    random: ChaCha8Rng,
    unranked: OrderedSet<GroupId>,
}

impl<'a> ExpanderChain<'a> {
    pub fn new(links: &'a [Expander], priorities: Option<&'a Priorities>, seed: u64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed);
        Self {
            links,
            priorities,
            advice: None,
            is_late: false,
            question: None,
            random,
            unranked: OrderedSet::default(),
        }
    }

    pub fn with_advice(self, advice: Option<&'a [Advice]>, is_late: bool) -> Self {
        Self { advice, is_late, ..self }
    }

    /// The options that the gRPC expander has to be asked about before anything is bought.
    pub fn into_question(self) -> Option<Vec<ScaleUpOption>> {
        self.question
    }

    /// The groups that were options and that no priority pattern matches.
    pub fn unranked(&self) -> impl Iterator<Item = &GroupId> {
        self.unranked.iter()
    }

    /// An expander that has failed once is left out, or a hung one would cost a deadline a round.
    fn consult(&mut self, options: &[ScaleUpOption], kept: &mut Vec<usize>) {
        let Some(advice) = self.advice.filter(|_| !kept.is_empty()) else { return };
        let offered: Vec<_> = kept.iter().map(|at| &options[*at]).collect();
        // More pods of the same kind leave an answer standing, or a busy cluster would never get
        // one.
        let kind = |it: &ScaleUpOption| {
            it.pods.first().filter(|_| !self.is_late).map(|pod| pod.shape.clone())
        };
        let gist = |it: &ScaleUpOption| (it.group.clone(), kind(it));
        let applies =
            |it: &&Advice| it.options.iter().map(gist).eq(offered.iter().copied().map(gist));
        match advice.iter().rfind(applies).map(|it| &it.best) {
            Some(Some(best))
                if best.is_empty() || offered.iter().any(|option| best.contains(&option.group)) =>
            {
                kept.retain(|at| best.contains(&options[*at].group));
            }
            None if !self.is_late && advice.iter().all(|it| it.best.is_some()) => {
                self.question = Some(offered.into_iter().cloned().collect());
                kept.clear();
            }
            _ => {}
        }
    }

    /// Lower is better.
    fn score(&mut self, link: Expander, option: &ScaleUpOption) -> f64 {
        match (link, self.priorities) {
            (Expander::Random | Expander::Grpc, _) | (Expander::Priority, None) => 0.0,
            (Expander::MostPods, _) => -(option.pods.len() as f64),
            (Expander::LeastNodes, _) => option.nodes.into(),
            (Expander::LeastWaste, _) => option.waste(),
            (Expander::Price, _) => option.dearness(),
            (Expander::Priority, Some(priorities)) => match priorities.of(&option.group) {
                Some(priority) => -(priority as f64),
                None => {
                    self.unranked.insert(option.group.clone());
                    f64::MAX
                }
            },
        }
    }

    fn narrow(&mut self, links: &[Expander], options: &[ScaleUpOption]) -> Vec<usize> {
        let mut kept: Vec<usize> = (0..options.len()).filter(|_| self.question.is_none()).collect();
        for (place, link) in links.iter().enumerate() {
            // Further down a chain it only breaks ties.
            if *link == Expander::Grpc && (place == 0 || kept.len() > 1) {
                self.consult(options, &mut kept);
            }
            let scores: Vec<f64> = kept.iter().map(|at| self.score(*link, &options[*at])).collect();
            let best = scores.iter().copied().fold(f64::MAX, f64::min);
            // Equal waste can differ in its last bits when it is reached by other sums.
            let mut ties = scores.iter().map(|score| score - best < 1e-9);
            kept.retain(|_| ties.next() == Some(true));
        }
        kept
    }
}

impl ExpanderChain<'_> {
    /// The index of the option to take, or `None` to buy nothing. There is at least one option.
    pub(crate) fn choose(&mut self, options: &[ScaleUpOption]) -> Option<usize> {
        self.narrow(self.links, options).choose(&mut self.random).copied()
    }

    /// The indexes of the options that the operator's own rules put first: the priorities and the
    /// gRPC expander, if the chain begins with them.
    pub(crate) fn operators_choice(&mut self, options: &[ScaleUpOption]) -> Vec<usize> {
        let is_own = |link: &&Expander| matches!(link, Expander::Priority | Expander::Grpc);
        self.narrow(&self.links[..self.links.iter().take_while(is_own).count()], options)
    }

    /// Whether it lacks an answer of the gRPC expander. It picks nothing from then on.
    pub(crate) fn awaits_advice(&self) -> bool {
        self.question.is_some()
    }

    /// Whether rounds of buying go by [`Self::shortlist`] and price instead.
    pub(crate) fn mixes(&self) -> bool {
        self.links.contains(&Expander::Price)
    }

    /// The indexes of the options that a mix may draw on, in the order that breaks ties of price.
    pub(crate) fn shortlist(&mut self, options: &[ScaleUpOption]) -> Vec<usize> {
        let mut halves = self.links.split(|link| *link == Expander::Price);
        let mut kept = self.narrow(halves.next().unwrap_or_default(), options);
        kept.shuffle(&mut self.random);
        for link in halves.flatten().rev() {
            let mut scored: Vec<_> =
                kept.iter().map(|at| (self.score(*link, &options[*at]), *at)).collect();
            scored.sort_by(|a, b| a.0.total_cmp(&b.0));
            kept = scored.into_iter().map(|(_, at)| at).collect();
        }
        kept
    }

    /// How much the operator prefers a group. Higher is better.
    pub(crate) fn rank(&self, group: &GroupId) -> i64 {
        // After price, priorities only break ties.
        let mut deciding = self.links.iter().take_while(|link| **link != Expander::Price);
        let priorities = self.priorities.filter(|_| deciding.any(|it| *it == Expander::Priority));
        priorities.map_or(0, |it| it.of(group).unwrap_or(i64::MIN))
    }
}
