//! The arithmetic of a buffer's size.

use rustc_hash::FxHashMap;
use windlass_model::{BufferSpec, Quota, Resource, Resources, Sym};

/// The API's counts are signed 32-bit numbers.
const MOST: u64 = i32::MAX as u64;

/// The larger of `replicas` and the percentage, rounded up, as far as the limits allow.
pub(super) fn asked(
    spec: &BufferSpec,
    workload_replicas: Option<u32>,
    requests: &Resources,
) -> Result<u32, String> {
    let share = spec.percentage.zip(workload_replicas);
    let share = share.map(|(percent, of)| (u64::from(percent) * u64::from(of)).div_ceil(100));
    let stated = spec.replicas.map(u64::from).max(share);
    let count = stated.into_iter().chain(within(spec.limits.iter().cloned(), requests)).min();
    let unbounded = || "spec.limits names nothing that its pod requests: give replicas".to_owned();
    count.map(|count| count.min(MOST) as u32).ok_or_else(unbounded)
}

/// How many pods stay within these bounds, unless none of them applies.
fn within(bounds: impl Iterator<Item = (Resource, i64)>, requests: &Resources) -> Option<u64> {
    let counts = bounds.filter_map(|(resource, most)| most.checked_div(requests.get(&resource)));
    counts.min().map(|count| count.max(0).unsigned_abs())
}

/// What earlier pods that do not exist have taken of each ResourceQuota, by namespace and name.
#[derive(Default)]
pub(crate) struct Quotas(FxHashMap<(Sym, Sym), Resources>);

impl Quotas {
    /// Room for pods that could not be created is of no use. Gives the count that is left, and the
    /// quotas that cut it.
    pub fn take(
        &mut self,
        namespace: &Sym,
        quotas: &[Quota],
        requests: &Resources,
        asked: u32,
    ) -> (u32, Vec<Sym>) {
        let (mut count, mut limiting) = (asked, Vec::new());
        for Quota { name, left } in quotas {
            let taken = self.0.entry((namespace.clone(), name.clone())).or_default();
            let left =
                left.iter().map(|(it, left)| (it.clone(), left.saturating_sub(taken.get(it))));
            if let Some(most) = within(left, requests).filter(|most| *most < asked.into()) {
                count = count.min(most as u32);
                limiting.push(name.clone());
            }
        }
        for Quota { name, .. } in quotas {
            let all = requests.iter().map(|(it, each)| (it, each.saturating_mul(count.into())));
            *self.0.entry((namespace.clone(), name.clone())).or_default() += &all.collect();
        }
        (count, limiting)
    }
}
