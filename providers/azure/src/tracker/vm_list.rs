//! A set's VMs as last listed, and what has happened to the set since. Azure allows far fewer of
//! these lists than the engine asks for, so an older one often has to serve.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_cloud::{BackgroundList, Listed};
use windlass_model::CloudError;

use crate::api::{
    Api,
    wire::{ScaleSet, Vm},
};

/// How long a write waits for a list. With the write's own time, it is within the engine's limit.
const PATIENCE: Duration = Duration::from_secs(4);

/// Each kind is also of the kinds before it.
#[derive(Clone, Copy)]
pub enum Change {
    /// One that the tracker can allow for, such as a write of ours. The next list may wait.
    Known,
    /// An operation has ended, and its VMs may have failed. The next list is urgent.
    Ending,
    /// One that we cannot account for. Nothing is deleted until the next list.
    Unknown,
}

pub struct VmList {
    list: BackgroundList<Vec<Vm>>,
    /// When each kind of change was last seen.
    changes: [Instant; 3],
}

impl Default for VmList {
    fn default() -> Self {
        Self { list: BackgroundList::default(), changes: [Instant::now(); 3] }
    }
}

impl VmList {
    pub fn note(&mut self, change: Change) {
        self.changes[..=change as usize].fill(Instant::now());
    }

    pub fn vms(&self) -> &[Vm] {
        self.list.latest.as_ref().map_or(&[], |it| &it.items)
    }

    /// Whether the list began after every change of this kind.
    pub fn shows(&self, change: Change) -> bool {
        self.holds(|it| it.began >= self.changes[change as usize])
    }

    /// Whether it may serve while no newer list can be had.
    pub fn is_recent(&self) -> bool {
        self.holds(Listed::is_recent)
    }

    /// Lists the VMs if the set has changed or the list is older than `max_age`. The error is
    /// `Throttled` if that has to wait.
    pub async fn renew(
        &mut self,
        api: &Arc<Api>,
        set: &ScaleSet,
        max_age: Duration,
        deadline: Instant,
    ) -> Result<(), CloudError> {
        let [changed, ended, _] = self.changes;
        let is_urgent = |latest: Option<&Listed<_>>| latest.is_none_or(|it| it.began < ended);
        self.list.renew(changed, max_age, deadline, |it| start(api, set, is_urgent(it))).await
    }

    /// Lists the VMs for a write that rests on all of them. If that takes longer than a write can
    /// wait, a list of the unchanged set will do for as long as the next one takes.
    pub async fn renew_now(&mut self, api: &Arc<Api>, set: &ScaleSet) -> Result<(), CloudError> {
        let took = self.list.latest.as_ref().map(Listed::took);
        let max_age = took.filter(|took| *took > PATIENCE).unwrap_or_default();
        let is_young = self.holds(|it| it.ended.elapsed() < max_age);
        if is_young && self.shows(Change::Known) {
            return Ok(());
        }
        let deadline = Instant::now() + PATIENCE;
        self.list.renew(self.changes[0], max_age, deadline, |_| start(api, set, true)).await
    }

    /// Puts in what a read of one VM gave. `None` means that it is gone.
    pub fn correct(&mut self, name: &str, now: Option<Vm>) {
        let Some(Listed { items, .. }) = &mut self.list.latest else { return };
        if let Some(index) = items.iter().position(|vm| vm.name == name) {
            items.splice(index..=index, now);
        }
    }

    fn holds(&self, test: impl Fn(&Listed<Vec<Vm>>) -> bool) -> bool {
        self.list.latest.as_ref().is_some_and(test)
    }
}

fn start(
    api: &Arc<Api>,
    set: &ScaleSet,
    urgent: bool,
) -> Result<impl Future<Output = Result<Vec<Vm>, CloudError>> + use<>, CloudError> {
    api.admit_vm_list(set, urgent)?;
    let (api, set) = (api.clone(), set.clone());
    Ok(async move { api.vms(&set).await })
}
