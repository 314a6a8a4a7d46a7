//! How often each rule was judged, excused and broken. A rule that is never judged proves nothing.

use std::collections::BTreeMap;

use super::Rule;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleTally(pub BTreeMap<(Rule, Option<&'static str>), Occasions>);

/// Those of one rule under one excuse, or with none in force.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Occasions {
    pub times: u64,
    /// Of those, the times that the rule did not hold.
    pub failed: u64,
}

impl RuleTally {
    pub fn count(&mut self, rule: Rule, excuse: Option<&'static str>, holds: bool) {
        let it = self.0.entry((rule, excuse)).or_default();
        (it.times, it.failed) = (it.times + 1, it.failed + u64::from(!holds));
    }
}
