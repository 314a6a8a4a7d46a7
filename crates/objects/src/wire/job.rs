//! Jobs.

use super::ObjectMeta;

messages! {
    pub struct Job {
        #[prost(message, required, tag = "1")]
        pub metadata: ObjectMeta,
        #[prost(message, required, tag = "2")]
        pub spec: JobSpec,
        #[prost(message, required, tag = "3")]
        pub status: JobStatus,
    }

    pub struct JobSpec {
        #[prost(uint32, optional, tag = "1")]
        pub parallelism: Option<u32>,
        #[prost(uint32, optional, tag = "2")]
        pub completions: Option<u32>,
        #[prost(message, required, tag = "6")]
        pub template: JobTemplate,
        #[prost(uint32, optional, tag = "7")]
        pub backoff_limit: Option<u32>,
        #[prost(bool, tag = "10")]
        pub suspend: bool,
        #[prost(message, required, tag = "11")]
        pub pod_failure_policy: FailurePolicy,
        #[prost(uint32, optional, tag = "12")]
        pub backoff_limit_per_index: Option<u32>,
    }

    pub struct JobTemplate {
        #[prost(message, required, tag = "2")]
        pub spec: ContainerNames,
    }

    pub struct ContainerNames {
        #[prost(message, repeated, tag = "2")]
        pub containers: Vec<ContainerName>,
    }

    pub struct ContainerName {
        #[prost(string, tag = "1")]
        pub name: String,
    }

    pub struct FailurePolicy {
        #[prost(message, repeated, tag = "1")]
        pub rules: Vec<FailureRule>,
    }

    pub struct FailureRule {
        #[prost(string, tag = "1")]
        pub action: String,
        #[prost(message, optional, tag = "2")]
        pub on_exit_codes: Option<ExitCodes>,
        #[prost(message, repeated, tag = "3")]
        pub on_pod_conditions: Vec<ConditionPattern>,
    }

    pub struct ExitCodes {
        #[prost(string, optional, tag = "1")]
        pub container_name: Option<String>,
        #[prost(string, tag = "2")]
        pub operator: String,
        #[prost(int32, repeated, packed = "false", tag = "3")]
        pub values: Vec<i32>,
    }

    /// Also a Job's own condition, which begins with the same two fields.
    pub struct ConditionPattern {
        #[prost(string, tag = "1")]
        #[serde(rename = "type")]
        pub kind: String,
        #[prost(string, tag = "2")]
        pub status: String,
    }

    pub struct JobStatus {
        #[prost(message, repeated, tag = "1")]
        pub conditions: Vec<ConditionPattern>,
        #[prost(uint32, tag = "5")]
        pub succeeded: u32,
        #[prost(uint32, tag = "6")]
        pub failed: u32,
        #[prost(message, required, tag = "8")]
        pub uncounted_terminated_pods: UncountedPods,
    }

    pub struct UncountedPods {
        #[prost(string, repeated, tag = "2")]
        pub failed: Vec<String>,
    }
}
