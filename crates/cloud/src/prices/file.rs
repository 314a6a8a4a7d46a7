//! `--price-file`, which may be edited at any time.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{sync::Notify, task::spawn_blocking, time::sleep};
use windlass_model::{Commitment, Group};

use super::rules::{OTHER_FORMATS, Rules};
use crate::{PriceNotice, lock};

const READ_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct PriceFile {
    /// `None` if edits are not followed.
    path: Option<PathBuf>,
    /// The last good ones.
    rules: Mutex<Arc<Rules>>,
}

impl PriceFile {
    /// The error names the file, the place and the fix.
    pub fn open(path: &Path) -> Result<Self, String> {
        Ok(Self { rules: Mutex::new(read(path)?.into()), path: Some(path.into()) })
    }

    /// As it is now, for a run that must be repeatable.
    pub fn frozen(self) -> Self {
        Self { path: None, ..self }
    }

    /// What its rules make of a group whose price in the cloud is `listed`.
    pub fn price(&self, group: &Group, listed: Option<f64>) -> Option<f64> {
        let rules = self.rules();
        rules.price(group).or(listed.map(|it| it * rules.factor(group)))
    }

    /// The same without its prices, for groups that have had those applied.
    pub fn only_commitments(&self) -> Self {
        Self { path: None, rules: Mutex::new(self.rules().only_commitments().into()) }
    }

    pub fn commitments(&self, groups: &[&Group]) -> Vec<Commitment> {
        self.rules().commitments(groups)
    }

    /// The lines of the rules that count for none of these groups.
    pub fn idle_rules(&self, groups: &[Group]) -> Vec<u64> {
        self.rules().idle(groups)
    }

    pub(super) fn rules(&self) -> Arc<Rules> {
        lock(&self.rules).clone()
    }

    /// It goes by the content: a mounted ConfigMap changes by the swap of a link.
    pub(super) async fn follow(
        &self,
        changed: &Notify,
        announce: &(dyn Fn(PriceNotice) + Sync),
    ) -> Infallible {
        let mut mistake = None;
        loop {
            let Some(path) = self.path.clone() else { return std::future::pending().await };
            let Ok(outcome) = spawn_blocking(move || read(&path)).await else {
                // Only a runtime that is shutting down cancels it.
                return std::future::pending().await;
            };
            let before = std::mem::replace(&mut mistake, outcome.as_ref().err().cloned());
            match outcome {
                Ok(rules) if before.is_some() || rules != *self.rules() => {
                    *lock(&self.rules) = rules.into();
                    announce(PriceNotice::FileRead);
                    changed.notify_one();
                }
                Err(why) if before != mistake => announce(PriceNotice::FileInvalid(why)),
                _ => {}
            }
            sleep(READ_INTERVAL).await;
        }
    }
}

fn read(path: &Path) -> Result<Rules, String> {
    // A file that is there and is too large or not text is most likely a price list or a
    // spreadsheet.
    let unread = |why| if path.is_file() { format!("{why} ({OTHER_FORMATS})") } else { why };
    let rules = windlass_provider::read_text(path).map_err(unread).and_then(|text| text.parse());
    rules.map_err(|why| format!("--price-file {}: {why}", path.display()))
}
