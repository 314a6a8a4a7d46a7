//! The EC2 reads, with only the fields that windlass uses.

use serde::{Deserialize, de::DeserializeOwned};
use windlass_model::CloudError;

use super::{
    Action, Api, Requirements, Selection, Service, autoscaling::all_pages, errors::Failure,
    signed::Body,
};
use crate::instance_types::InstanceType;

/// EC2 takes 200 values in one request's filters, and gives at most 100 types a page.
pub const VALUES_PER_FILTER: usize = 100;

pub(super) const DESCRIBE_VERSIONS: Action = Action::optional(
    Service::Ec2,
    "DescribeLaunchTemplateVersions",
    "groups with a launch template are known only by their instances and tags",
);
pub(super) const DESCRIBE_TYPES: Action =
    Action::optional(Service::Ec2, "DescribeInstanceTypes", "the built-in table of types is used");
pub(super) const DESCRIBE_IMAGES: Action = Action::optional(
    Service::Ec2,
    "DescribeImages",
    "a group is taken to run Linux unless a tag, EKS or one of its nodes says otherwise",
);
pub(super) const MATCH_TYPES: Action = Action::optional(
    Service::Ec2,
    "GetInstanceTypesFromInstanceRequirements",
    "groups that select types by attribute are planned with their stated minimums",
);
pub(super) const DESCRIBE_INSTANCES: Action = Action::optional(
    Service::Ec2,
    "DescribeInstances",
    "a new image behind resolve:ssm: makes no instance outdated",
);
pub(super) const DESCRIBE_ZONES: Action = Action::optional(
    Service::Ec2,
    "DescribeAvailabilityZones",
    "a shifted zone that has no instance may be mistaken for another",
);

pub(super) type Params = Vec<(String, String)>;

/// A launch template by id or else by name, and `$Default`, `$Latest` or a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TemplateRef {
    pub id: Option<String>,
    pub name: Option<String>,
    pub version: String,
}

impl TemplateRef {
    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.id.as_deref()).unwrap_or_default()
    }

    pub fn number(&self) -> Option<u64> {
        self.version.parse().ok()
    }

    pub fn is_same_template(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(id), Some(other)) => id == other,
            _ => self.name == other.name,
        }
    }
}

/// What a launch template version or a launch configuration says about a machine.
#[derive(Clone, Debug, Default)]
pub struct LaunchSpec {
    /// A launch configuration has none.
    pub version: Option<u64>,
    pub instance_type: Option<String>,
    pub requirements: Option<Requirements>,
    pub image: Option<String>,
    /// Device names with their sizes in GiB.
    pub disks: Vec<(String, i64)>,
    pub market: Market,
    /// From its CPU options, in place of the type's default.
    pub vcpus: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Market {
    #[default]
    OnDemand,
    Spot,
    /// A Capacity Block or Capacity Reservation, which is paid for whether it is used or not.
    Reserved,
}

pub struct TemplateVersion {
    /// With both id and name, and the version as a number.
    pub reference: TemplateRef,
    pub is_default: bool,
    pub spec: LaunchSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Image {
    pub image_id: String,
    pub name: String,
    pub architecture: String,
    pub virtualization_type: String,
    /// `windows`, or empty.
    pub platform: String,
    pub root_device_name: String,
}

impl Api {
    pub async fn template_version(
        &self,
        of: &TemplateRef,
    ) -> Result<Option<LaunchSpec>, CloudError> {
        let key = if of.id.is_some() { "LaunchTemplateId" } else { "LaunchTemplateName" };
        let template = of.id.as_deref().unwrap_or(of.title());
        let params = params([(key, template), ("LaunchTemplateVersion.1", &of.version)]);
        let found = self.ec2_list::<VersionXml>(DESCRIBE_VERSIONS, params).await?;
        Ok(found.into_iter().next().map(|version| TemplateVersion::from(version).spec))
    }

    /// The latest and the default version of every launch template in the region.
    pub async fn current_template_versions(&self) -> Result<Vec<TemplateVersion>, CloudError> {
        let params = params([
            ("LaunchTemplateVersion.1", "$Latest"),
            ("LaunchTemplateVersion.2", "$Default"),
            ("MaxResults", "200"),
        ]);
        let found = self.ec2_list::<VersionXml>(DESCRIBE_VERSIONS, params).await?;
        Ok(found.into_iter().map(TemplateVersion::from).collect())
    }

    /// These types, or all for an empty list.
    pub async fn instance_types(
        &self,
        names: Vec<String>,
    ) -> Result<Vec<(String, InstanceType)>, CloudError> {
        let params = [filter("instance-type", names), params([("MaxResults", "100")])].concat();
        let found = self.ec2_list::<TypeXml>(DESCRIBE_TYPES, params).await?;
        Ok(found.into_iter().map(|xml| (xml.instance_type.clone(), xml.into())).collect())
    }

    pub async fn images(&self, ids: Vec<String>) -> Result<Vec<(String, Image)>, CloudError> {
        let params = [filter("image-id", ids), params([("IncludeDeprecated", "true")])].concat();
        let found = self.ec2_list::<Image>(DESCRIBE_IMAGES, params).await?;
        Ok(found.into_iter().map(|image| (image.image_id.clone(), image)).collect())
    }

    /// The image that each of these instances runs.
    pub async fn instance_images(
        &self,
        ids: Vec<String>,
    ) -> Result<Vec<(String, String)>, CloudError> {
        let params = [filter("instance-id", ids), params([("MaxResults", "1000")])].concat();
        let found = self.ec2_list::<LaunchedXml>(DESCRIBE_INSTANCES, params).await?;
        let instances = found.into_iter().flat_map(|it| it.instances_set.item);
        Ok(instances.filter_map(|it| Some((it.instance_id, it.image_id?))).collect())
    }

    /// The name and the id of each of the region's zones.
    pub async fn zones(&self) -> Result<Vec<(String, String)>, CloudError> {
        let found = self.ec2_list::<ZoneXml>(DESCRIBE_ZONES, Params::new()).await?;
        Ok(found.into_iter().map(|it| (it.zone_name, it.zone_id)).collect())
    }

    pub async fn matching_types(&self, selection: &Selection) -> Result<Vec<String>, CloudError> {
        let found = self.ec2_list::<TypeXml>(MATCH_TYPES, selection.params()).await?;
        Ok(found.into_iter().map(|xml| xml.instance_type).collect())
    }

    /// A valid request that no type can meet, made only to see whether it is allowed.
    pub(super) async fn match_no_type(&self) -> Result<(), CloudError> {
        let params = params([
            ("ArchitectureType.1", "x86_64"),
            ("VirtualizationType.1", "hvm"),
            ("InstanceRequirements.VCpuCount.Min", "1"),
            ("InstanceRequirements.MemoryMiB.Min", "1"),
            ("InstanceRequirements.MemoryMiB.Max", "1"),
        ]);
        self.ec2_list::<TypeXml>(MATCH_TYPES, params).await.map(drop)
    }

    pub(super) async fn ec2_list<T: DeserializeOwned>(
        &self,
        action: Action,
        params: Params,
    ) -> Result<Vec<T>, CloudError> {
        all_pages(|token| {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("Action", action.name), ("Version", "2016-11-15")])
                .extend_pairs(&params)
                .extend_pairs(token.map(|token| ("NextToken", token)))
                .finish();
            self.call(action, async |credentials| {
                let answer =
                    self.send_signed(Service::Ec2, credentials, "/", Body::Form(form)).await?;
                let page: Page<T> = read_answer(answer)?;
                Ok((page.items.item, page.next_token))
            })
        })
        .await
    }
}

pub(super) fn params<const N: usize>(pairs: [(&str, &str); N]) -> Params {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(super) fn numbered(key: &str, values: Vec<String>) -> Params {
    (1..).zip(values).map(|(number, value)| (format!("{key}.{number}"), value)).collect()
}

/// Unlike a list of ids, a filter does not fail the call for one id that does not exist.
pub(super) fn filter(name: &str, values: Vec<String>) -> Params {
    if values.is_empty() {
        return Params::new();
    }
    [params([("Filter.1.Name", name)]), numbered("Filter.1.Value", values)].concat()
}

pub(super) fn read_answer<T: DeserializeOwned>(
    answer: http::Response<String>,
) -> Result<T, Failure> {
    if answer.status().is_success() {
        return quick_xml::de::from_str(answer.body())
            .map_err(|error| Failure::Garbled(error.to_string()));
    }
    let error = quick_xml::de::from_str::<ErrorXml>(answer.body()).unwrap_or_default().innermost();
    Err(Failure::Answered {
        status: answer.status().as_u16(),
        code: error.code,
        message: error.message,
    })
}

/// EC2 nests its error in `Errors` and `Error`. Gateways in front of it may use only the latter.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct ErrorXml {
    #[serde(alias = "Errors")]
    error: Vec<ErrorXml>,
    code: Option<String>,
    message: String,
}

impl ErrorXml {
    fn innermost(mut self) -> Self {
        if self.error.is_empty() { self } else { self.error.swap_remove(0).innermost() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Set<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(rename = "launchTemplateVersionSet", alias = "instanceTypeSet", alias = "imagesSet")]
    #[serde(alias = "reservationSet", alias = "availabilityZoneInfo")]
    #[serde(alias = "spotPriceHistorySet", default = "Set::default")]
    items: Set<T>,
    next_token: Option<String>,
}

/// The instances of one launch, which EC2 calls a reservation.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LaunchedXml {
    instances_set: Set<InstanceXml>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct InstanceXml {
    instance_id: String,
    image_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ZoneXml {
    zone_name: String,
    zone_id: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VersionXml {
    launch_template_id: Option<String>,
    launch_template_name: Option<String>,
    version_number: u64,
    default_version: String,
    launch_template_data: DataXml,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct DataXml {
    instance_type: Option<String>,
    instance_requirements: Option<Requirements>,
    image_id: Option<String>,
    block_device_mapping_set: Set<MappingXml>,
    instance_market_options: MarketXml,
    capacity_reservation_specification: ReservationXml,
    cpu_options: CpuOptionsXml,
}

impl DataXml {
    fn market(&self) -> Market {
        let preference = &self.capacity_reservation_specification.capacity_reservation_preference;
        match self.instance_market_options.market_type.as_str() {
            "spot" => Market::Spot,
            "capacity-block" | "interruptible-capacity-reservation" => Market::Reserved,
            _ if preference == "capacity-reservations-only" => Market::Reserved,
            _ => Market::OnDemand,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ReservationXml {
    capacity_reservation_preference: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct CpuOptionsXml {
    core_count: u32,
    threads_per_core: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MarketXml {
    market_type: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MappingXml {
    device_name: String,
    ebs: EbsXml,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EbsXml {
    volume_size: Option<i32>,
}

impl From<VersionXml> for TemplateVersion {
    fn from(xml: VersionXml) -> Self {
        let data = xml.launch_template_data;
        let market = data.market();
        let vcpus = data.cpu_options.core_count.saturating_mul(data.cpu_options.threads_per_core);
        let disks = data.block_device_mapping_set.item.into_iter();
        Self {
            reference: TemplateRef {
                id: xml.launch_template_id,
                name: xml.launch_template_name,
                version: xml.version_number.to_string(),
            },
            is_default: xml.default_version == "true",
            spec: LaunchSpec {
                version: Some(xml.version_number),
                instance_type: data.instance_type.filter(|name| !name.is_empty()),
                requirements: data.instance_requirements,
                image: data.image_id,
                market,
                vcpus: (vcpus > 0).then_some(vcpus),
                disks: disks
                    .filter_map(|disk| Some((disk.device_name, disk.ebs.volume_size?.into())))
                    .collect(),
            },
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TypeXml {
    instance_type: String,
    v_cpu_info: CpusXml,
    memory_info: MemoryXml,
    processor_info: ProcessorXml,
    gpu_info: DevicesXml,
    neuron_info: DevicesXml,
    inference_accelerator_info: DevicesXml,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct CpusXml {
    default_v_cpus: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MemoryXml {
    size_in_mi_b: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ProcessorXml {
    supported_architectures: Set<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DevicesXml {
    #[serde(rename = "gpus", alias = "neuronDevices", alias = "accelerators")]
    devices: DeviceListXml,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceListXml {
    /// Inference accelerators are the one EC2 list whose items are called `member`.
    #[serde(alias = "member")]
    item: Vec<DeviceXml>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceXml {
    manufacturer: String,
    count: u32,
}

impl From<TypeXml> for InstanceType {
    fn from(xml: TypeXml) -> Self {
        let architectures = xml.processor_info.supported_architectures.item;
        let kinds = [xml.gpu_info, xml.neuron_info, xml.inference_accelerator_info];
        let accelerator = kinds.iter().find_map(|kind| {
            let devices = &kind.devices.item;
            // Neuron devices name no maker.
            let maker = Some(devices.first()?.manufacturer.as_str()).filter(|m| !m.is_empty());
            // A fraction of a GPU is counted as none here and as one by its device plugin.
            let count = devices.iter().fold(0, |sum, it| it.count.max(1).saturating_add(sum));
            Some((crate::instance_types::device_resource(maker.unwrap_or("aws"))?, count))
        });
        Self {
            vcpus: xml.v_cpu_info.default_v_cpus,
            memory_mib: xml.memory_info.size_in_mi_b,
            arm: architectures.iter().any(|name| name.starts_with("arm64")),
            accelerator,
        }
    }
}
