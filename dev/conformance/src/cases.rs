//! What the loop relies on, whichever cloud it runs against. Each case panics if it does not hold.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use windlass_cloud::{Drained, LaunchRequest, Listing, PRICES_LOADING, Replacement};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, ScaleIn, Taint,
    TaintEffect, fixtures, names,
};

use crate::{Fault, GroupSetup, LABEL, MAX_SIZE, PRICE, Subject, TAINT};

const WEB: &str = "managed-web";
const GIB: i64 = 1 << 30;
/// How often a case looks for a state before it gives up.
const LOOKS: usize = 1000;
/// How long the answer to a write is awaited, which is also when the engine gives up.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn only_managed_groups_are_found<S: Subject>() {
    let groups = vec![setup(WEB, 2), setup("managed-batch", 0), setup("other-web", 1)];
    let subject = S::start(groups).await;
    let listing = subject.cloud().list_groups().await.expect("a listing");
    assert_lists(&subject, &listing, &["managed-batch", WEB]);

    let web = listing.groups.iter().find(|it| it.id == subject.id(WEB)).expect("listed");
    assert_eq!((web.min, web.max, web.desired), (0, MAX_SIZE, 2));
    assert_eq!(running(web), sorted(subject.truth(WEB).running));

    let asked = [subject.id(WEB), subject.id("other-web")];
    assert_lists(&subject, &subject.cloud().read_groups(&asked).await.expect("a read"), &[WEB]);
}

pub async fn long_lists_are_read_to_their_end<S: Subject>() {
    let mut groups: Vec<_> = (0..110).map(|it| setup(&format!("managed-{it}"), 0)).collect();
    groups.push(setup(WEB, MAX_SIZE));
    let subject = S::start(groups.clone()).await;
    let names: Vec<&str> = groups.iter().map(|group| group.name.as_str()).collect();
    assert_lists(&subject, &subject.cloud().list_groups().await.expect("a listing"), &names);

    let ids: Vec<_> = names.iter().map(|name| subject.id(name)).collect();
    assert_lists(&subject, &subject.cloud().read_groups(&ids).await.expect("a read"), &names);
    assert_eq!(running(&read(&subject).await), sorted(subject.truth(WEB).running));
}

pub async fn an_empty_group_has_a_template<S: Subject>() {
    let (subject, _) = start::<S>(0).await;
    let template = until(&subject, |it| it.template.is_ok()).await.template.expect("checked");
    let labels = template.assumed_labels.overlaid(&template.labels);
    assert_eq!(labels.get_str(LABEL.0).map(|it| it.as_str()), Some(LABEL.1));
    assert_eq!(template.taints, [Taint::new(TAINT.0, TAINT.1, TaintEffect::NoSchedule)]);

    let zones = template.zones.iter().map(|zone| &zone.labels).chain([&labels]);
    assert!(zones.filter_map(|it| it.get_str(names::ZONE)).next().is_some(), "{template:#?}");

    let mut offered = template.estimate.clone();
    template.declared.iter().for_each(|(resource, amount)| offered.set(&resource, amount));
    assert_eq!(template.capacity.cpu, 2000);
    assert!((1500..=2000).contains(&offered.cpu), "{offered:?}");
    assert!((5 * GIB..=template.capacity.memory).contains(&offered.memory), "{offered:?}");
    assert!(template.capacity.memory <= 8 * GIB && offered.pods > 0, "{template:#?}");
}

pub async fn every_group_has_the_price_of_one_node<S: Subject>() {
    let subject = S::start(vec![setup(WEB, 3), setup("managed-empty", 0)]).await;
    subject.cloud().list_groups().await.expect("a listing");
    until(&subject, |it| it.template.is_ok()).await;
    let groups = subject.cloud().list_groups().await.expect("a listing").groups;
    let priced = groups.iter().filter(|_| S::HAS_PRICES);
    let expected = Vec::from_iter(priced.map(|it| (it.id.clone(), Ok(true))));
    assert_eq!(quotes(&subject, &groups).await, expected);
    assert_eq!(quotes(&subject, &groups[1..]).await, expected[expected.len().min(1)..]);
}

pub async fn a_price_that_cannot_be_had_is_not_made_up<S: Subject>() {
    for fault in [Fault::Denied, Fault::Throttled] {
        let (subject, _) = start::<S>(1).await;
        let group = [until(&subject, |it| it.template.is_ok()).await];
        subject.set_fault(Some(fault));
        assert!(quotes(&subject, &group).await.iter().all(|(_, it)| *it != Ok(false)));

        // Asking for prices must not get in the way of scaling.
        subject.set_fault(None);
        let group = until(&subject, |_| true).await;
        subject.cloud().grow(&group, 2).await.expect("a grow");
    }
}

/// Whether each price that is given is the right one, once none is still being loaded.
async fn quotes(
    subject: &impl Subject,
    groups: &[Group],
) -> Vec<(GroupId, Result<bool, CloudError>)> {
    for _ in 0..LOOKS {
        let mut quotes = subject.cloud().prices(groups).await;
        if !quotes.iter().any(|(_, it)| it.as_ref().is_err_and(|it| it.code == PRICES_LOADING)) {
            let is_right = |price: f64| (price - PRICE).abs() < 1e-6;
            quotes.sort_by_key(|(id, _)| groups.iter().position(|it| it.id == *id));
            return quotes.into_iter().map(|(id, it)| (id, it.map(is_right))).collect();
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("the prices did not come");
}

pub async fn a_group_grows<S: Subject>() {
    let (subject, group) = start::<S>(1).await;
    let before = subject.truth(WEB).running;
    subject.cloud().grow(&group, 4).await.expect("a grow");

    let grown = until(&subject, |it| running(it).len() == 4).await;
    let truth = subject.truth(WEB);
    assert_eq!((grown.desired, truth.desired, &truth.running[..1]), (4, 4, &before[..]));
    assert_eq!((running(&grown), grown.launch_failure), (sorted(truth.running), None));
}

pub async fn a_direct_launch_is_relative_and_safe_to_repeat<S: Subject>() {
    let (subject, stale) = start::<S>(1).await;
    subject.cloud().grow(&stale, 3).await.expect("a grow");
    let group = until(&subject, |it| running(it).len() == 3 && it.template.is_ok()).await;
    let zone = group.template.iter().flat_map(|it| &it.zones).next().map(|it| it.name.clone());
    let request = LaunchRequest { count: 2, zone, token: "once".into() };

    let first = subject.cloud().launch(&stale, &request).await.expect("an answer");
    let again = subject.cloud().launch(&stale, &request).await.expect("an answer");
    assert_eq!(first, again);
    // A cloud that cannot launch directly must have done nothing.
    let launched = first.map(|it| it.instances.len());
    assert!(matches!(launched, None | Some(2)), "{launched:?}");
    until(&subject, |it| running(it).len() == 3 + launched.unwrap_or(0)).await;
    assert_eq!(subject.truth(WEB).desired as usize, 3 + launched.unwrap_or(0));
}

pub async fn a_cloud_that_rules_out_a_surplus_lets_no_stale_write_make_one<S: Subject>() {
    let (subject, group) = start::<S>(1).await;
    subject.cloud().grow(&group, 5).await.expect("a grow");
    let grown = until(&subject, |it| running(it).len() == 5).await;
    if grown.scale_in != ScaleIn::Impossible {
        return assert!(!grown.may_withdraw(), "its instances are not protected");
    }
    // Whether these are refused or not, they must end nothing.
    let _ = subject.cloud().grow(&group, 2).await;
    let _ = subject.cloud().withdraw(&Group { desired: 5, ..group }, 1).await;
    for _ in 0..3 {
        subject.pass_time().await;
    }
    let truth = subject.truth(WEB);
    assert!(truth.desired >= 5 && running(&grown).iter().all(|it| truth.running.contains(it)));
}

pub async fn the_named_instance_is_removed_and_no_other<S: Subject>() {
    let (subject, group) = start::<S>(3).await;
    let mut kept = subject.truth(WEB).running;
    let doomed = kept.remove(1);
    remove(&subject, &group, instance(&group, &doomed)).await.expect("a removal");

    let shrunk = until(&subject, |it| it.desired == 2 && it.live_count() == 2).await;
    assert_eq!(running(&shrunk), sorted(kept.clone()));

    // After a restart, the loop may come to the same instance again.
    let listed = shrunk.instances.iter().find(|it| has_provider_id(it, &doomed));
    if let Err(error) = remove(&subject, &shrunk, listed.unwrap_or(instance(&group, &doomed))).await
    {
        assert!(matches!(error.kind, CloudErrorKind::NotFound | CloudErrorKind::Rejected));
    }
    assert_settles(&subject, &kept).await;
}

pub async fn drained_nodes_are_removed_together<S: Subject>() {
    let (subject, group) = start::<S>(4).await;
    let mut kept = subject.truth(WEB).running;
    let doomed: Vec<_> = kept.drain(1..=subject.cloud().removals_per_call().min(2)).collect();
    let node = fixtures::node("drained", "cpu=2");
    let drained = doomed.iter().map(|id| Drained {
        instance: instance(&group, id),
        node: &node,
        is_reusable: true,
    });
    subject.cloud().remove_nodes(&group, &drained.collect::<Vec<_>>()).await.expect("a removal");

    assert_settles(&subject, &kept).await;
}

pub async fn a_failed_launch_is_reported_and_can_be_taken_back<S: Subject>() {
    for size in [0, 1] {
        fail_a_launch::<S>(size).await;
    }
}

async fn fail_a_launch<S: Subject>(size: u32) {
    let (subject, group) = start::<S>(size).await;
    let before = subject.truth(WEB).running;
    subject.set_fault(Some(Fault::NoCapacity));
    subject.cloud().grow(&group, 3).await.expect("a grow");

    let mut group = until(&subject, |it| launch_error(it).is_some()).await;
    assert_eq!(launch_error(&group).map(|it| it.kind), Some(CloudErrorKind::OutOfCapacity));
    assert_eq!((group.desired, running(&group)), (3, before.clone()));

    // A cloud either lists what it could not launch, or leaves a gap.
    while let Some(failed) = group.instances.iter().find(|it| failure(it).is_some()).cloned() {
        remove(&subject, &group, &failed).await.expect("a removal");
        group = until(&subject, |it| it.live().all(|live| live.id != failed.id)).await;
    }
    if group.desired > size && !group.may_withdraw() {
        // The request stands, and is met once the cloud can.
        subject.set_fault(None);
        until(&subject, |it| running(it).len() == 3 && launch_error(it).is_none()).await;
        return assert_eq!(subject.truth(WEB).running[..1], before);
    }
    if group.desired > size {
        subject.cloud().withdraw(&group, size).await.expect("a withdrawal");
    }
    // A launch that was under way may still fail.
    subject.pass_time().await;
    subject.set_fault(None);
    until(&subject, |it| it.desired == size && launch_error(it).is_none()).await;
    assert_settles(&subject, &before).await;
}

pub async fn a_throttled_call_has_no_effect<S: Subject>() {
    refusals_have_no_effect::<S>(Fault::Throttled, CloudErrorKind::Throttled).await;
}

pub async fn a_denied_call_has_no_effect<S: Subject>() {
    refusals_have_no_effect::<S>(Fault::Denied, CloudErrorKind::Denied).await;
}

async fn refusals_have_no_effect<S: Subject>(fault: Fault, kind: CloudErrorKind) {
    let (subject, group) = start::<S>(2).await;
    let before = subject.truth(WEB).running;
    subject.set_fault(Some(fault));
    let grown = subject.cloud().grow(&group, 3).await;
    let removed = remove(&subject, &group, &group.instances[0]).await;
    assert_eq!([grown, removed].map(|it| it.map_err(|error| error.kind)), [Err(kind); 2]);

    // A group that cannot be read must not look deleted.
    subject.pass_time().await;
    let reads = [
        subject.cloud().list_groups().await,
        subject.cloud().read_groups(&[subject.id(WEB)]).await,
    ];
    for read in reads {
        let error = read.map(|listing| listing.unreadable.into_iter().next().map(|it| it.1));
        assert_eq!(error.unwrap_or_else(Some).map(|it| it.kind), Some(kind));
    }

    subject.set_fault(None);
    assert_settles(&subject, &before).await;
    let group = until(&subject, |_| true).await;
    subject.cloud().grow(&group, 3).await.expect("a grow once the fault is over");
}

pub async fn a_write_that_timed_out_takes_effect_once<S: Subject>() {
    let (subject, group) = start::<S>(2).await;
    without_an_answer(&subject, subject.cloud().grow(&group, 4)).await;
    let group = until(&subject, |it| running(it).len() >= 4).await;
    assert_eq!((group.desired, subject.truth(WEB).desired), (4, 4));

    let mut kept = subject.truth(WEB).running;
    let doomed = instance(&group, &kept.remove(0));
    without_an_answer(&subject, remove(&subject, &group, doomed)).await;
    until(&subject, |it| it.desired == 3 && it.live_count() == 3).await;
    assert_settles(&subject, &kept).await;
}

/// A provider may find out that the write went through. It must not say that it did not.
async fn without_an_answer(
    subject: &impl Subject,
    write: impl Future<Output = Result<(), CloudError>>,
) {
    subject.set_fault(Some(Fault::LostAnswers));
    if let Ok(Err(error)) = timeout(PATIENCE, write).await {
        assert_eq!(error.kind, CloudErrorKind::Transient, "{error}");
    }
    subject.set_fault(None);
}

pub async fn a_group_deleted_from_outside_is_gone<S: Subject>() {
    let subject = S::start(vec![setup(WEB, 1), setup("managed-kept", 1)]).await;
    subject.cloud().list_groups().await.expect("a listing");
    let group = read(&subject).await;
    subject.delete_group(WEB);
    let grown = subject.cloud().grow(&group, 2).await;
    assert_eq!(grown.map_err(|error| error.kind), Err(CloudErrorKind::NotFound));

    subject.pass_time().await;
    let both = [subject.id(WEB), subject.id("managed-kept")];
    for listing in [subject.cloud().read_groups(&both).await, subject.cloud().list_groups().await] {
        assert_lists(&subject, &listing.expect("an answer"), &["managed-kept"]);
    }
}

fn setup(name: &str, size: u32) -> GroupSetup {
    GroupSetup { name: name.into(), size, managed: name.starts_with("managed-") }
}

/// A cloud with one group, which has been listed and then read, as it is before any write.
async fn start<S: Subject>(size: u32) -> (S, Group) {
    let subject = S::start(vec![setup(WEB, size)]).await;
    subject.cloud().list_groups().await.expect("a listing");
    let group = read(&subject).await;
    (subject, group)
}

async fn read(subject: &impl Subject) -> Group {
    let mut listing = subject.cloud().read_groups(&[subject.id(WEB)]).await.expect("a read");
    assert_lists(subject, &listing, &[WEB]);
    listing.groups.remove(0)
}

async fn until(subject: &impl Subject, holds: impl Fn(&Group) -> bool) -> Group {
    for _ in 0..LOOKS {
        subject.pass_time().await;
        let listing = subject.cloud().read_groups(&[subject.id(WEB)]).await;
        if let Some(group) = listing.into_iter().flat_map(|it| it.groups).find(&holds) {
            return group;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("the awaited state did not come: {:#?}", read(subject).await);
}

async fn remove(subject: &impl Subject, group: &Group, it: &Instance) -> Result<(), CloudError> {
    subject.cloud().remove_instance(group, it, Replacement::None).await
}

/// Exactly these groups are listed, once each, and none is unreadable.
fn assert_lists(subject: &impl Subject, listing: &Listing, names: &[&str]) {
    assert_eq!(listing.unreadable, []);
    let listed = listing.groups.iter().map(|group| group.id.to_string()).collect();
    let expected = names.iter().map(|name| subject.id(name).to_string()).collect();
    assert_eq!(sorted(listed), sorted(expected));
}

/// Once the cloud has had its time, it runs these instances and wants no other.
async fn assert_settles(subject: &impl Subject, running: &[String]) {
    for _ in 0..3 {
        subject.pass_time().await;
    }
    let truth = subject.truth(WEB);
    assert_eq!((truth.desired as usize, &truth.running[..]), (running.len(), running));
}

fn running(group: &Group) -> Vec<String> {
    let running = group.instances.iter().filter(|it| it.state == InstanceState::Running);
    sorted(running.filter_map(|it| Some(it.provider_id.as_ref()?.to_string())).collect())
}

fn has_provider_id(instance: &Instance, id: &str) -> bool {
    instance.provider_id.as_deref() == Some(id)
}

fn instance<'a>(group: &'a Group, provider_id: &str) -> &'a Instance {
    let found = group.instances.iter().find(|it| has_provider_id(it, provider_id));
    found.unwrap_or_else(|| panic!("{provider_id} is not among {:#?}", group.instances))
}

fn failure(instance: &Instance) -> Option<&CloudError> {
    if let InstanceState::Failed(error) = &instance.state { Some(error) } else { None }
}

fn launch_error(group: &Group) -> Option<&CloudError> {
    let of_group = group.launch_failure.as_ref().map(|it| &it.error);
    of_group.or_else(|| group.instances.iter().find_map(failure))
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}
