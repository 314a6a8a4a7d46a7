//! How well many runs together have tested each of the checker's rules.

use std::fmt;

use windlass_sim::{Occasions, Rule, RuleTally};

/// A rule must be judged at least once in so many runs, on average.
const RUNS_PER_JUDGEMENT: u64 = 20;

#[derive(Default)]
pub struct Coverage(pub RuleTally);

impl Coverage {
    pub fn add(&mut self, tally: &RuleTally) {
        for (key, more) in &tally.0 {
            let sum = self.0.0.entry(*key).or_default();
            (sum.times, sum.failed) = (sum.times + more.times, sum.failed + more.failed);
        }
    }

    /// The rules that so many runs say too little about: those judged too seldom, and those
    /// excused more often than judged.
    pub fn hardly_judged(&self, runs: u64) -> Vec<Rule> {
        let is_weak = |rule: &Rule| {
            self.judged(*rule).times < self.times_excused(*rule).max(runs / RUNS_PER_JUDGEMENT)
        };
        Rule::ALL.iter().copied().filter(is_weak).collect()
    }

    fn judged(&self, rule: Rule) -> Occasions {
        self.0.0.get(&(rule, None)).copied().unwrap_or_default()
    }

    fn excuses(&self, rule: Rule) -> impl Iterator<Item = (&'static str, Occasions)> {
        let own = self.0.0.iter().filter(move |(key, _)| key.0 == rule);
        own.filter_map(|((_, excuse), it)| Some(((*excuse)?, *it)))
    }

    fn times_excused(&self, rule: Rule) -> u64 {
        self.excuses(rule).map(|(_, it)| it.times).sum()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>10} {:>8} {:>8}  rule", "judged", "excused", "broken")?;
        for &rule in Rule::ALL {
            let (Occasions { times, failed }, excused) =
                (self.judged(rule), self.times_excused(rule));
            writeln!(f, "{times:>10} {excused:>8} {failed:>8}  {rule:?}: {}", rule.text())?;
            for (excuse, Occasions { times, failed }) in self.excuses(rule) {
                writeln!(f, "{times:>19} {:>8}      {excuse} (needed {failed})", "")?;
            }
        }
        Ok(())
    }
}
