//! The moto server, and the calls that the testbed itself makes to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;

use crate::group::Group;
use crate::port::Port;
use crate::process::Process;
use crate::programs;

const IMAGE: &str = "ami-0123456789abcdef0";

/// The parameters of a call in the AWS query protocol.
pub(super) type Params = BTreeMap<String, String>;

pub(super) fn params<const N: usize>(pairs: [(&str, &str); N]) -> Params {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Service {
    AutoScaling,
    Ec2,
    Sts,
    Sqs,
}

pub(super) struct Moto {
    http: reqwest::blocking::Client,
    _server: Process,
    port: Port,
}

impl Moto {
    pub fn start(folder: &Path) -> Result<Self> {
        // moto takes seconds to load its own list of images.
        let images = folder.join("images.json");
        let image = json!({
            "ami_id": IMAGE, "name": "node", "description": "node", "owner_id": "123456789012", "public": true,
            "state": "available", "architecture": "x86_64", "virtualization_type": "hvm", "hypervisor": "xen",
            "image_type": "machine", "root_device_name": "/dev/xvda", "root_device_type": "ebs", "sriov": "simple",
        });
        fs::write(&images, json!([image]).to_string())?;
        let port = Port::reserve()?;
        let mut command = programs::command("moto_server")?;
        command
            .args(["--host=127.0.0.1", &format!("--port={}", port.number)])
            .env("MOTO_AMIS_PATH", images);
        let mut server = Process::spawn(&mut command, &folder.join("moto.log"))?;
        server.wait_until_ready(|| port.is_listening())?;
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(180))
            .build()?;
        Ok(Self { http, _server: server, port })
    }

    pub fn url(&self) -> String {
        self.port.url("http")
    }

    pub fn forward(
        &self,
        region: &str,
        service: Service,
        params: &Params,
    ) -> Result<(StatusCode, String)> {
        let (name, version) = match service {
            Service::AutoScaling => ("autoscaling", "2011-01-01"),
            Service::Ec2 => ("ec2", "2016-11-15"),
            Service::Sts => ("sts", "2011-06-15"),
            Service::Sqs => ("sqs", "2012-11-05"),
        };
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(params.iter().filter(|(key, _)| *key != "Version"))
            .append_pair("Version", version);
        // moto reads the service and the region from the signature's scope, and checks nothing
        // else.
        let scope = format!("testbed/20260101/{region}/{name}/aws4_request");
        let response = self
            .http
            .post(self.url())
            .header(
                AUTHORIZATION,
                format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"),
            )
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish())
            .send()?;
        Ok((response.status(), response.text()?))
    }

    pub fn call(&self, region: &str, service: Service, params: &Params) -> Result<String> {
        let (status, body) = self.forward(region, service, params)?;
        ensure!(status.is_success(), "moto refused {params:?}: {body}");
        Ok(body)
    }

    pub fn create_group(&self, group: &Group) -> Result<()> {
        self.write_template("CreateLaunchTemplate", group)?;
        let mut create = params([
            ("Action", "CreateAutoScalingGroup"),
            ("AutoScalingGroupName", &group.name),
            ("MinSize", &group.min.to_string()),
            ("MaxSize", &group.max.to_string()),
            ("DesiredCapacity", &group.initial_size.to_string()),
            ("AvailabilityZones.member.1", group.zone),
            ("LaunchTemplate.LaunchTemplateName", &group.name),
            ("LaunchTemplate.Version", "1"),
        ]);
        for (number, (key, value)) in (1..).zip(&group.tags) {
            create.insert(format!("Tags.member.{number}.Key"), key.clone());
            create.insert(format!("Tags.member.{number}.Value"), value.clone());
        }
        self.call(group.region(), Service::AutoScaling, &create).map(drop)
    }

    /// `version` is the next number.
    pub fn add_template_version(&self, group: &Group, version: u32) -> Result<()> {
        self.write_template("CreateLaunchTemplateVersion", group)?;
        let update = params([
            ("Action", "UpdateAutoScalingGroup"),
            ("AutoScalingGroupName", &group.name),
            ("LaunchTemplate.LaunchTemplateName", &group.name),
            ("LaunchTemplate.Version", &version.to_string()),
        ]);
        self.call(group.region(), Service::AutoScaling, &update).map(drop)
    }

    fn write_template(&self, action: &str, group: &Group) -> Result<()> {
        let template = params([
            ("Action", action),
            ("LaunchTemplateName", &group.name),
            ("LaunchTemplateData.ImageId", IMAGE),
            ("LaunchTemplateData.InstanceType", group.machine.name),
            ("LaunchTemplateData.BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
            ("LaunchTemplateData.BlockDeviceMapping.1.Ebs.VolumeSize", "100"),
        ]);
        self.call(group.region(), Service::Ec2, &template).map(drop)
    }

    pub fn resize(&self, group: &Group, size: usize) -> Result<()> {
        let size = size.to_string();
        let resize = params([
            ("Action", "SetDesiredCapacity"),
            ("AutoScalingGroupName", &group.name),
            ("DesiredCapacity", &size),
        ]);
        self.call(group.region(), Service::AutoScaling, &resize).map(drop)
    }

    pub fn instance_ids(&self, group: &Group) -> Result<Vec<String>> {
        let describe = params([
            ("Action", "DescribeAutoScalingGroups"),
            ("AutoScalingGroupNames.member.1", &group.name),
        ]);
        let described: Described = quick_xml::de::from_str(&self.call(
            group.region(),
            Service::AutoScaling,
            &describe,
        )?)?;
        let groups = described.describe_auto_scaling_groups_result.auto_scaling_groups.member;
        Ok(groups
            .into_iter()
            .flat_map(|group| group.instances.member)
            .map(|instance| instance.instance_id)
            .collect())
    }
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(default = "Vec::new")]
    member: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    describe_auto_scaling_groups_result: DescribedGroups,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DescribedGroups {
    auto_scaling_groups: List<DescribedGroup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DescribedGroup {
    instances: List<DescribedInstance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DescribedInstance {
    instance_id: String,
}
