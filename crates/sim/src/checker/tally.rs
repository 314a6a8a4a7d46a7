//! How often each rule was judged, excused and broken. A rule that is never judged proves nothing.

use std::{collections::BTreeMap, fmt};

use super::Rule;

/// A rule must be judged at least once in so many runs, on average.
const RUNS_PER_JUDGEMENT: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleTally(BTreeMap<Rule, RuleCounts>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleCounts {
    /// Occasions with no excuse in force, on which the rule could have failed the run.
    pub judged: u64,
    /// Of those.
    pub broken: u64,
    /// The other occasions, by the name of the excuse.
    pub excused: BTreeMap<&'static str, Excused>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Excused {
    pub times: u64,
    /// Of those, the times that the rule did not hold.
    pub needed: u64,
}

impl RuleCounts {
    fn times_excused(&self) -> u64 {
        self.excused.values().map(|it| it.times).sum()
    }

    fn add_excused(&mut self, excuse: &'static str, more: Excused) {
        let sum = self.excused.entry(excuse).or_default();
        sum.times += more.times;
        sum.needed += more.needed;
    }
}

impl RuleTally {
    pub fn count(&mut self, rule: Rule, excuse: Option<&'static str>, holds: bool) {
        let (counts, failed) = (self.0.entry(rule).or_default(), u64::from(!holds));
        match excuse {
            Some(excuse) => counts.add_excused(excuse, Excused { times: 1, needed: failed }),
            None => (counts.judged, counts.broken) = (counts.judged + 1, counts.broken + failed),
        }
    }

    pub fn of(&self, rule: Rule) -> RuleCounts {
        self.0.get(&rule).cloned().unwrap_or_default()
    }

    pub fn add(&mut self, other: &Self) {
        for (rule, more) in &other.0 {
            let counts = self.0.entry(*rule).or_default();
            counts.judged += more.judged;
            counts.broken += more.broken;
            more.excused.iter().for_each(|(excuse, more)| counts.add_excused(excuse, *more));
        }
    }

    /// The rules that so many runs say too little about: those judged too seldom, and those
    /// excused more often than judged.
    pub fn hardly_judged(&self, runs: u64) -> Vec<Rule> {
        let is_weak = |rule: &Rule| {
            let counts = self.of(*rule);
            counts.judged < counts.times_excused().max(runs / RUNS_PER_JUDGEMENT)
        };
        Rule::ALL.iter().copied().filter(is_weak).collect()
    }
}

impl fmt::Display for RuleTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>10} {:>8} {:>8}  rule", "judged", "excused", "broken")?;
        for rule in Rule::ALL {
            let counts = self.of(*rule);
            let (judged, excused, broken) = (counts.judged, counts.times_excused(), counts.broken);
            writeln!(f, "{judged:>10} {excused:>8} {broken:>8}  {rule:?}: {}", rule.text())?;
            for (excuse, Excused { times, needed }) in &counts.excused {
                writeln!(f, "{times:>19} {:>8}      {excuse} (needed {needed})", "")?;
            }
        }
        Ok(())
    }
}
