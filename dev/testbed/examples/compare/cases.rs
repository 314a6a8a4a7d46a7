//! The cases on a real API server.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use windlass_testbed::Autoscaler;

use crate::gpus::GPUS_PER_NODE;
use crate::manifests::Rule;
use crate::population::{BURST_PODS_PER_NODE, PODS_PER_NODE, burst, gpu_burst, probe};
use crate::real_cluster::RealCluster;
use crate::run::{Contender, Run, SETTLING, cpu_a_minute};
use crate::table::{Figure, Table, Unit};
use crate::{Case, Options};

pub const POOLS: usize = 10;
const BACKLOG: usize = 8000;
const BACKLOG_ROOM: usize = 50;
/// How long health checks go on after the backlog's nodes were requested.
const BACKLOG_AFTERMATH: Duration = Duration::from_secs(10);

/// One contender's turn at one case.
pub struct Turn<'a> {
    pub options: &'a Options,
    pub cluster: &'a mut RealCluster,
    pub contender: Contender,
    pub table: &'a mut Table,
}

impl Turn<'_> {
    pub fn take(mut self, case: Case) -> Result<()> {
        match case {
            Case::Pod => self.one_pod(),
            Case::Groups => self.ten_groups(),
            Case::Backlog => self.backlog(),
            Case::Start => self.start(),
            Case::Rest => self.rest(),
            Case::Relist => self.relist(),
            Case::Burst => self.burst("", Rule::None),
            Case::AntiAffinity => {
                self.burst(" with hostname anti-affinity", Rule::HostAntiAffinity)
            }
            Case::Spread => self.burst(" with hostname spread", Rule::HostSpread),
            Case::Gpus => self.gpus(),
            Case::Limit | Case::LimitPod => Ok(()),
        }?;
        self.cluster.clean()
    }

    fn add(&mut self, row: impl Into<String>, figure: Figure) {
        self.table.add(row, self.contender, figure);
    }

    fn api_cpu(&self) -> Result<f64> {
        self.cluster.api_server()?.cpu_seconds()
    }

    fn run(&self, room: impl Fn(usize) -> usize) -> Result<Run> {
        self.cluster.run(self.options, self.contender, room)
    }

    /// An autoscaler that has been round its loop.
    fn warm_run(&self, room: impl Fn(usize) -> usize) -> Result<Run> {
        let mut run = self.run(room)?;
        run.warm_up()?;
        Ok(run)
    }

    fn one_pod(&mut self) -> Result<()> {
        let mut run = self.warm_run(|_| 10)?;
        let pools = 0..self.options.samples.into();
        let time = run.latency(pools, |pool| self.cluster.create_probe(pool))?;
        self.add("unschedulable pod to resize request", time);
        Ok(())
    }

    fn ten_groups(&mut self) -> Result<()> {
        let mut run = self.warm_run(|_| 10)?;
        (1..POOLS).try_for_each(|pool| self.cluster.create_probe(pool))?;
        // From the last pod, so that the time it takes us to create the others does not count.
        let mark = run.mark()?;
        self.cluster.create_probe(0)?;
        (0..POOLS).for_each(|pool| run.needs(pool, 1));
        let time = run.wait_for_requests(mark)?.time;
        self.add("pods for ten groups at once", run.checked(time)?);
        Ok(())
    }

    fn backlog(&mut self) -> Result<()> {
        self.cluster.preload(&burst(BACKLOG, Rule::None))?;
        let mut run = self.run(|_| BACKLOG_ROOM)?;
        (0..POOLS).for_each(|pool| run.needs(pool, BACKLOG_ROOM));
        let path =
            if self.contender == Contender::Karpenter { "/healthz" } else { "/health-check" };
        run.autoscaler.get(path)?;
        let (mut slowest, mut failed) = (Duration::ZERO, 0);
        let mut check_health = |autoscaler: &mut Autoscaler| {
            let asked = Instant::now();
            let healthy = autoscaler.get(path).is_ok_and(|it| it.0.is_success());
            (slowest, failed) = (slowest.max(asked.elapsed()), failed + u32::from(!healthy));
            sleep(Duration::from_millis(50));
        };
        let time = run.wait_while(run.started, &mut check_health)?.time;
        let requested = Instant::now();
        while requested.elapsed() < BACKLOG_AFTERMATH {
            check_health(&mut run.autoscaler);
        }
        let row = |what| format!("{BACKLOG} pending pods at the start: {what}");
        self.add(row("every group at its maximum"), run.checked(time)?);
        self.add(row("peak memory"), Unit::Mebibytes.of(run.usage.take_peak_mib()?));
        self.add(row("slowest health check"), Unit::Seconds.of(slowest.as_secs_f64()));
        self.add(row("failed health checks"), Unit::Count.of(failed.into()));
        Ok(())
    }

    fn size(&self) -> String {
        format!("{} nodes and {} pods", self.options.nodes, self.options.nodes * PODS_PER_NODE)
    }

    fn start(&mut self) -> Result<()> {
        self.cluster.preload(&[probe(0)])?;
        let api_before = self.api_cpu()?;
        let mut run = self.run(|_| 10)?;
        run.needs(0, 1);
        let effort = run.wait_for_requests(run.started)?;
        let api_cpu = self.api_cpu()? - api_before;
        self.add(format!("start to first decision, {}", self.size()), run.checked(effort.time)?);
        self.add("start: own CPU", effort.cpu);
        self.add("start: API server's CPU", Unit::CpuSeconds.of(api_cpu));
        self.add("start: peak memory", Unit::Mebibytes.of(run.usage.take_peak_mib()?));
        Ok(())
    }

    fn rest(&mut self) -> Result<()> {
        let run = self.warm_run(|_| 10)?;
        sleep(SETTLING);
        let processes = [run.usage, self.cluster.api_server()?];
        let [own, api] = cpu_a_minute(processes, self.options.rest)?;
        self.add(format!("memory at rest, {}", self.size()), run.resident()?);
        self.add("a minute at rest: own CPU", own);
        self.add("a minute at rest: API server's CPU, its own upkeep included", api);
        Ok(())
    }

    fn relist(&mut self) -> Result<()> {
        let mut run = self.warm_run(|_| 10)?;
        let peak = run.relist_peak(0, || self.cluster.restart_with(&[probe(0)]))?;
        self.add("relist: peak memory", peak);
        Ok(())
    }

    fn gpus(&mut self) -> Result<()> {
        let nodes = self.options.nodes / 2;
        let pods = nodes * GPUS_PER_NODE;
        let mut run = self.warm_run(|pool| if pool == 0 { 2 * nodes } else { 0 })?;
        let at_start = Unit::CpuSeconds.of(run.usage.cpu_seconds()?);
        self.add(
            format!("{} nodes of {GPUS_PER_NODE} GPUs: own CPU to start", self.options.nodes),
            at_start,
        );
        run.needs(0, nodes);
        let mark = run.mark()?;
        self.cluster.stream_in(&gpu_burst(pods))?;
        let effort = run.wait_for_requests(mark)?;
        let row = |what| format!("{pods} pending pods with a claim each: {what}");
        self.add(row(format!("{nodes} nodes requested")), run.checked(effort.time)?);
        self.add(row("own CPU".into()), effort.cpu);
        self.add(row("peak memory".into()), Unit::Mebibytes.of(run.usage.take_peak_mib()?));
        Ok(())
    }

    fn burst(&mut self, title: &str, rule: Rule) -> Result<()> {
        let nodes = self.options.nodes;
        let pods = burst(nodes * BURST_PODS_PER_NODE, rule);
        let mut run = self.warm_run(|pool| if pool == 0 { 2 * nodes } else { 0 })?;
        run.needs(0, nodes);
        let (mark, api_before) = (run.mark()?, self.api_cpu()?);
        self.cluster.stream_in(&pods)?;
        let effort = run.wait_for_requests(mark)?;
        let api_cpu = self.api_cpu()? - api_before;
        let row = |what| format!("{} pending pods{title}: {what}", pods.len());
        self.add(row("first nodes requested".into()), effort.first);
        self.add(row(format!("{nodes} nodes requested")), run.checked(effort.time)?);
        self.add(row("own CPU".into()), effort.cpu);
        self.add(row("API server's CPU".into()), Unit::CpuSeconds.of(api_cpu));
        Ok(())
    }
}
