//! windlass at its defaults, on the testbed's AWS.

use std::time::Duration;

use anyhow::Result;
use windlass_testbed::{Autoscaler, Client, Group, Kubelet, Testbed};

use crate::Contender;

const GROUP: &str = "workers";

pub struct Windlass {
    autoscaler: Autoscaler,
    bed: Testbed,
}

impl Windlass {
    pub fn start(nodes: usize, boot_delay: Duration) -> Result<Self> {
        let group = Group { boot_delay, ..Group::new(GROUP, 0, nodes * 2).sized(nodes) };
        let bed = Testbed::start(&[group])?;
        let mut autoscaler =
            bed.autoscaler(&["--replace-outdated-nodes", "--scan-interval=10s"])?;
        autoscaler.quiet = true;
        Ok(Self { autoscaler, bed })
    }
}

impl Contender for Windlass {
    fn client(&self) -> &Client {
        self.bed.client()
    }

    fn kubelet(&self) -> &Kubelet {
        &self.bed.kubelet
    }

    fn machines(&self) -> Result<usize> {
        Ok(self.bed.cloud.instances(GROUP).len())
    }

    fn outdate_all_nodes(&self) -> Result<()> {
        self.bed.cloud.new_template_version(GROUP)
    }

    fn log(&self) -> String {
        self.autoscaler.process.log()
    }
}
