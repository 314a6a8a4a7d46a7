//! The testbed itself: the other tests are only as good as its faults and its checks.

use anyhow::Result;
use windlass_testbed::{
    Calls, Cloud, Fault, Group, Machine, StatusCode, Step, Testbed, Workload, wait_until,
};

use crate::pool;

pub fn call(cloud: &Cloud, form: &str) -> Result<(StatusCode, String)> {
    let http = reqwest::blocking::Client::builder().no_proxy().timeout(None).build()?;
    let response = http.post(cloud.url()).body(format!("Action={form}")).send()?;
    Ok((response.status(), response.text()?))
}

fn resize(cloud: &Cloud, group: &str, size: usize) -> Result<StatusCode> {
    Ok(call(
        cloud,
        &format!("SetDesiredCapacity&AutoScalingGroupName={group}&DesiredCapacity={size}"),
    )?
    .0)
}

fn terminate(cloud: &Cloud, instance: &str) -> Result<StatusCode> {
    let form = format!(
        "TerminateInstanceInAutoScalingGroup&InstanceId={instance}&ShouldDecrementDesiredCapacity=true"
    );
    Ok(call(cloud, &form)?.0)
}

#[test]
fn the_cloud_enforces_limits_and_injects_faults() -> Result<()> {
    let cloud = Cloud::start(&[Group::new("a", 1, 3), Group::new("b", 0, 3)])?;
    assert_eq!(resize(&cloud, "a", 4)?, StatusCode::BAD_REQUEST);
    assert_eq!(terminate(&cloud, &cloud.instances("a")[0])?, StatusCode::BAD_REQUEST);

    cloud.inject(Fault::Deny, Calls::Group("a"));
    cloud.inject(Fault::Throttle, Calls::Action("DescribeAutoScalingGroups"));
    assert_eq!(resize(&cloud, "a", 2)?, StatusCode::FORBIDDEN);
    assert!(call(&cloud, "DescribeAutoScalingGroups")?.1.contains("<Code>Throttling</Code>"));
    assert_eq!(resize(&cloud, "b", 1)?, StatusCode::OK);
    assert_eq!((cloud.instances("a").len(), cloud.instances("b").len()), (1, 1));
    cloud.heal();

    cloud.fail_launches("b", true)?;
    assert_eq!(resize(&cloud, "b", 3)?, StatusCode::OK);
    assert_eq!(cloud.instances("b").len(), 1);
    assert!(
        call(&cloud, "DescribeAutoScalingGroups")?
            .1
            .contains("<DesiredCapacity>3</DesiredCapacity>")
    );
    for (scope, failure_listed) in
        [("", true), ("&AutoScalingGroupName=b", true), ("&AutoScalingGroupName=a", false)]
    {
        let (_, activities) = call(&cloud, &format!("DescribeScalingActivities{scope}"))?;
        assert_eq!(
            activities.contains("<StatusCode>Failed</StatusCode>"),
            failure_listed,
            "{scope}"
        );
    }
    cloud.fail_launches("b", false)?;
    assert_eq!((cloud.instances("b").len(), cloud.resizes("b")), (3, vec![1, 3]));
    Ok(())
}

#[test]
fn machines_join_run_pods_and_report_the_pods_they_lose() -> Result<()> {
    let bed = Testbed::start(&[Group { machine: Machine::G4DN_XLARGE, ..pool("gpu", 0, 1) }])?;
    let trainer =
        Workload::new("trainer", 1, "1").selecting("pool", "gpu").needing("nvidia.com/gpu");
    bed.kubelet.hold(Step::DevicePlugin);
    resize(&bed.cloud, "gpu", 1)?;
    bed.check_conduct()?;
    bed.deploy_pending(&trainer)?;
    bed.kubelet.release(Step::DevicePlugin);
    wait_until("the pod to run", || bed.runs(&trainer))?;

    terminate(&bed.cloud, &bed.cloud.instances("gpu")[0])?;
    let verdict = bed.check_conduct().unwrap_err().to_string();
    assert!(verdict.contains("terminated under these pods: {\"trainer-"), "{verdict}");
    Ok(())
}
