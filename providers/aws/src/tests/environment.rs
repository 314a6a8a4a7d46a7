//! What the environment decides. Each test runs its client half in a process of its own.

use std::process::Command;

use super::{
    stand_in::{Asg, Fault, QUEUE},
    *,
};

const AS_CLIENT: &str = "WINDLASS_TEST_CLIENT";
const WITH_QUEUE: &str = "WINDLASS_TEST_QUEUE";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "KEY"), ("AWS_SECRET_ACCESS_KEY", "secret")];

/// Starts the stand-in. In the child process it lists the groups instead, and exits.
async fn start() -> StandIn {
    if let Some(cloud_config) = std::env::var_os(AS_CLIENT) {
        let cloud_config = (!cloud_config.is_empty()).then(|| cloud_config.into());
        let queue = std::env::var(WITH_QUEUE).ok().map(|name| name.parse().unwrap());
        let lifecycle = LifecycleConfig { queue, ..LifecycleConfig::default() };
        match AwsCloud::connect_with(Config { cloud_config, ..by_tag() }, lifecycle).await {
            Ok(cloud) => match cloud.list_groups().await {
                Ok(listing) => {
                    println!("listed {:?}", listing.groups);
                    println!("received {:?}", cloud.receive_interruptions().await);
                }
                Err(error) => println!("{error}"),
            },
            Err(error) => println!("{error}"),
        }
        std::process::exit(0);
    }
    StandIn::with([Asg::new("web")]).await
}

/// Runs the current test again with only these variables, and checks what it prints.
async fn expect(aws: &StandIn, variables: &[&[(&str, &str)]], expected: &str) {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env_clear();
    child.envs([
        (AS_CLIENT, ""),
        ("AWS_REGION", REGION),
        ("AWS_ENDPOINT_URL", &aws.url),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("HOME", "/nonexistent"),
    ]);
    child.envs(variables.concat());
    let output = tokio::task::spawn_blocking(move || child.output()).await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(expected), "{output:?}");
}

fn file(text: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let path = file.path().to_str().unwrap().into();
    (file, path)
}

/// The URL of a server that hangs up on everybody.
async fn dead_end() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    url
}

#[tokio::test]
async fn irsa_trades_its_token_once_and_its_failures_are_told_apart() {
    let aws = start().await;
    let (_file, token) = file("token");
    let irsa = [("AWS_ROLE_ARN", "arn:aws:iam::1:role/r"), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)];
    expect(&aws, &[&irsa, &[("AWS_STS_REGIONAL_ENDPOINTS", "regional")]], "m5.large").await;
    assert_eq!(aws.calls("AssumeRoleWithWebIdentity").len(), 1);
    assert!(aws.calls("DescribeLaunchTemplateVersions")[0].scope.starts_with("ROLE/"));

    aws.fail("AssumeRoleWithWebIdentity", [Fault::Error(403, "AccessDenied")]);
    expect(&aws, &[&irsa], "denied (CredentialsRefused)").await;
    let no_sts = [("AWS_ENDPOINT_URL_STS", &*dead_end().await), ("AWS_MAX_ATTEMPTS", "1")];
    expect(&aws, &[&irsa, &no_sts], "VPC endpoint com.amazonaws.us-west-2.sts").await;
}

#[tokio::test]
async fn pod_identity_gives_credentials() {
    let aws = start().await;
    let (_file, token) = file("token");
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*format!("{}/pod-identity", aws.url)),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
    ];
    expect(&aws, &[&variables], "m5.large").await;
    assert!(aws.calls("DescribeAutoScalingGroups")[0].scope.starts_with("POD/"));
}

#[tokio::test]
async fn max_attempts_bounds_the_retries_of_a_read() {
    let aws = start().await;
    aws.fail("DescribeAutoScalingGroups", [Fault::Error(400, "Throttling"); 3]);
    let variables = [("AWS_MAX_ATTEMPTS", "1"), ("AWS_RETRY_MODE", "legacy")];
    expect(&aws, &[&KEYS, &variables], "throttled").await;
    assert_eq!(aws.take_call_count(), 1);
}

#[tokio::test]
async fn an_unreachable_service_names_its_vpc_endpoint() {
    let aws = start().await;
    let nowhere = dead_end().await;
    for (variable, service) in [("AUTO_SCALING", "autoscaling"), ("EC2", "ec2")] {
        let variable = format!("AWS_ENDPOINT_URL_{variable}");
        let variables = [(&*variable, &*nowhere), ("AWS_MAX_ATTEMPTS", "1")];
        let advice = format!("VPC endpoint com.amazonaws.us-west-2.{service}");
        expect(&aws, &[&KEYS, &variables], &advice).await;
    }
}

#[tokio::test]
async fn the_cloud_config_wins_in_its_own_region() {
    let aws = start().await;
    let other = StandIn::with([]).await;
    let section = |service, region| {
        format!(
            "[ServiceOverride \"{service}\"]\nService={service}\nRegion={region}\nURL={}\n\
             SigningRegion=signed-here\n",
            other.url
        )
    };
    let (_file, path) = file(&(section("ec2", REGION) + &section("autoscaling", "eu-west-1")));
    expect(&aws, &[&KEYS, &[(AS_CLIENT, &path)]], "m5.large").await;
    assert_eq!(aws.take_call_count(), 1);
    assert!(other.calls("DescribeInstanceTypes")[0].scope.contains("/signed-here/ec2/"));
}

#[tokio::test]
async fn the_queues_endpoint_can_be_overridden_in_both_ways() {
    let aws = start().await;
    let sqs = StandIn::with([]).await;
    let section = format!(
        "[ServiceOverride \"1\"]\nService=sqs\nRegion={REGION}\nURL={}\nSigningRegion={REGION}\n",
        sqs.url
    );
    let (_file, path) = file(&section);
    for setting in [("AWS_ENDPOINT_URL_SQS", &*sqs.url), (AS_CLIENT, &path)] {
        expect(&aws, &[&KEYS, &[setting, (WITH_QUEUE, QUEUE)]], "received Some(Ok(").await;
        assert_eq!((sqs.take_call_count(), aws.calls("ReceiveMessage").len()), (2, 0));
    }
}

#[tokio::test]
async fn every_service_goes_through_the_proxy_unless_exempt() {
    let aws = start().await;
    let proxy = StandIn::with([Asg::new("proxied")]).await;
    expect(&aws, &[&KEYS, &[("HTTP_PROXY", &proxy.url)]], "proxied").await;
    assert_eq!((aws.take_call_count(), proxy.take_call_count()), (0, 3));
    expect(&aws, &[&KEYS, &[("HTTP_PROXY", &proxy.url), ("NO_PROXY", "127.0.0.1")]], "web").await;
    assert_eq!((aws.take_call_count(), proxy.take_call_count()), (3, 0));
}

#[tokio::test]
async fn a_bad_setting_is_named_before_any_call() {
    let aws = start().await;
    for (variable, value, expected) in [
        ("AWS_REGION", "", "no AWS region"),
        ("AWS_REGION", "us west", "is not an AWS region"),
        ("AWS_ENDPOINT_URL_EKS", "not a url", "endpoint for eks is not a URL"),
        ("AWS_ENDPOINT_URL_ARC_ZONAL_SHIFT", "not a url", "endpoint for arc-zonal-shift is not"),
        ("AWS_CA_BUNDLE", "/nonexistent", "AWS_CA_BUNDLE \"/nonexistent\""),
        ("SSL_CERT_FILE", "/nonexistent", "SSL_CERT_FILE \"/nonexistent\""),
        ("SSL_CERT_FILE", "/dev/null", "holds no certificate"),
        ("SSL_CERT_DIR", "/nonexistent", "SSL_CERT_DIR \"/nonexistent\""),
        ("AWS_ACCESS_KEY_ID", "KEY\n", "hold a line break"),
        ("AWS_SECRET_ACCESS_KEY", "secret\n", "hold a line break"),
        ("AWS_MAX_ATTEMPTS", "many", "AWS_MAX_ATTEMPTS"),
        ("AWS_MAX_ATTEMPTS", "0", "AWS_MAX_ATTEMPTS"),
        (AS_CLIENT, "/nonexistent", "--cloud-config \"/nonexistent\""),
    ] {
        expect(&aws, &[&KEYS, &[(variable, value)]], expected).await;
    }
    assert_eq!(aws.take_call_count(), 0);
}
