//! The provider against the testbed's moto, which was not written from the same reading of the API.

use windlass_model::InterruptionKind;

use super::*;

#[test]
fn a_spot_warning_and_a_new_template_version_are_read_from_moto() {
    let moto =
        windlass_testbed::Cloud::start(&[windlass_testbed::Group::new("web", 1, 3)]).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config = Config { static_groups: vec!["1:3:web".parse().unwrap()], ..Config::default() };
    let lifecycle = LifecycleConfig { queue: Some("spot".parse().unwrap()), ..Default::default() };
    let cloud = runtime.block_on(connect(&moto.url(), "us-east-1", keys(), config, lifecycle));
    let cloud = cloud.unwrap();
    let receive = || runtime.block_on(cloud.receive_interruptions()).unwrap();
    let old = moto.instances("web").remove(0);

    assert_eq!(receive().unwrap_err().kind, windlass_model::CloudErrorKind::NotFound);
    moto.create_queue("spot").unwrap();
    moto.send_spot_warning("spot", &old).unwrap();
    runtime.block_on(cloud.examine(&[], Depth::Full));
    let delivery = receive().unwrap();
    let [warning] = &delivery.interruptions[..] else { panic!("{delivery:?}") };
    assert_eq!((&*warning.instance, warning.kind), (&*old, InterruptionKind::Reclaim));
    assert_eq!(moto.messages_left("spot").unwrap(), 1);
    runtime.block_on(cloud.acknowledge(&delivery.receipts)).unwrap();
    assert_eq!(moto.messages_left("spot").unwrap(), 0);

    let before = runtime.block_on(only_group(&cloud));
    assert!(!before.instances[0].outdated);
    moto.new_template_version("web").unwrap();
    runtime.block_on(cloud.grow(&before, 2)).unwrap();
    let after = runtime.block_on(only_group(&cloud));
    assert_eq!((after.instances.len(), after.rolling), (2, false));
    assert!(after.instances.iter().all(|it| it.outdated == (*it.id == *old)), "{after:?}");
    assert_ne!(after.template.unwrap().machine, before.template.unwrap().machine);
}
