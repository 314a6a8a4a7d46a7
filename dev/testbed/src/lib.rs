//! A real Kubernetes control plane and cloud stand-ins on loopback, for tests. See
//! `docs/testbed.md`.

mod autoscaler;
mod azure;
mod client;
mod cloud;
mod cluster_api;
mod control_plane;
mod gce;
mod group;
mod isolation;
mod json;
mod karpenter;
mod kubelet;
mod port;
mod process;
mod programs;
mod provider;
mod proxy;
mod rbac;
mod testbed;
mod wait;
mod workload;

pub use autoscaler::Autoscaler;
pub use azure::Azure;
pub use client::{Client, collection_path};
pub use cloud::{Call, Calls, Cloud, Fault};
pub use cluster_api::ClusterApi;
pub use control_plane::ControlPlane;
pub use gce::Gce;
pub use group::{Group, Machine};
pub use isolation::{cloud_config_flag, isolated_command};
pub use json::{is_serving, items, name_of, text};
pub use karpenter::Karpenter;
pub use kubelet::{Kubelet, Step};
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use process::Process;
pub use programs::command as program;
pub use provider::{Host, Provider};
pub use proxy::RefusingProxy;
pub use reqwest::{Method, StatusCode};
pub use testbed::Testbed;
pub use wait::{wait_for, wait_until};
pub use windlass_provider::lock;
pub use workload::Workload;
