//! What a dry run would do, and how that compares with what others did.

use serde::{Deserialize, Serialize};
use windlass_engine::Remark;
use windlass_plan::counted;

use super::{Entry, Reason, Scene};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DryRun {
    /// What the latest pass would have started.
    pub would: Vec<String>,
    /// Counted since the process started.
    pub agreed: u64,
    pub differed: u64,
    /// The latest, oldest first.
    pub differences: Vec<Entry>,
}

impl DryRun {
    pub(super) fn of(scene: &Scene) -> Option<Self> {
        let withheld = scene.frame.plan.withheld.as_ref()?;
        let would =
            withheld.iter().map(|it| Remark::Would(it.clone().into()).to_string()).collect();
        let tally = scene.board.history().tally.clone();
        let differences = tally.differences.into();
        Some(Self { would, agreed: tally.agreed, differed: tally.differed, differences })
    }

    pub(super) fn alert(&self) -> Reason {
        let text = format!(
            "this is a dry run, so nothing is written; {} withheld now. Against what others did: \
             {}, {}",
            counted(self.would.len(), "action"),
            counted(self.agreed, "agreement"),
            counted(self.differed, "difference"),
        );
        Reason::new("dry_run", text, None)
    }
}
