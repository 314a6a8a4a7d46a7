//! windlass at its defaults, on the testbed's AWS.

use anyhow::Result;
use windlass_testbed::{Autoscaler, Client, Group, Kubelet, Testbed};

use crate::{Contender, GROUP};

pub struct Windlass {
    autoscaler: Autoscaler,
    bed: Testbed,
}

impl Windlass {
    pub fn start(group: Group) -> Result<Self> {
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
