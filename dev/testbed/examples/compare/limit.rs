//! windlass at Kubernetes' limit, fed by the stand-in API server.

use std::sync::Arc;
use std::thread::sleep;

use anyhow::Result;

use crate::Options;
use crate::account::Account;
use crate::api_stand_in::ApiStandIn;
use crate::population::{Layout, PODS_PER_NODE, Templates, probe};
use crate::run::{Contender, Run, SETTLING, cpu_a_minute};
use crate::table::{Figure, Table, Unit};

const CHANGES_A_SECOND: u32 = 500;

pub struct Limit<'a> {
    // First, so that the autoscaler ends before its API server.
    run: Run,
    api: ApiStandIn,
    options: &'a Options,
    contender: Contender,
    table: &'a mut Table,
}

impl<'a> Limit<'a> {
    /// Starts windlass with one pod pending, and waits for its node to be requested.
    pub fn start(
        options: &'a Options,
        templates: Arc<Templates>,
        contender: Contender,
        table: &'a mut Table,
    ) -> Result<Self> {
        let nodes = options.limit_nodes;
        let layout = Layout {
            has_gpus: false,
            nodes,
            pools: 100,
            replica_sets_per_deployment: 10,
            quiet_tenths: 3,
        };
        let api = ApiStandIn::start(templates, layout.items())?;
        api.add_pod_silently(probe(0));
        let (account, flag) =
            (Account::start(layout, |_| 10)?, format!("--kubernetes={}", api.server.url()));
        let mut run = Run::start(options, contender, account, &flag)?;
        run.needs(0, 1);
        let effort = run.wait_for_requests(run.started)?;
        let time = run.checked(effort.time)?;
        let peak = Unit::Mebibytes.of(run.usage.take_peak_mib()?);
        let mut limit = Self { run, api, options, contender, table };
        limit.add("start to first decision", time);
        limit.add("start: own CPU", effort.cpu);
        limit.add("start: peak memory", peak);
        Ok(limit)
    }

    fn add(&mut self, what: &str, figure: Figure) {
        let nodes = self.options.limit_nodes;
        let row = format!("{nodes} nodes and {} pods: {what}", nodes * PODS_PER_NODE);
        self.table.add(row, self.contender, figure);
    }

    fn add_memory(&mut self, what: &str) -> Result<()> {
        self.add(what, self.run.resident()?);
        Ok(())
    }

    /// Memory and CPU at rest, under churn and around a relist.
    pub fn footprint(mut self) -> Result<()> {
        self.api.remove_pending_pods();
        self.run.start_over();
        sleep(SETTLING);
        let [cpu] = cpu_a_minute([self.run.usage], self.options.rest)?;
        self.add("a minute at rest", cpu);
        self.add_memory("memory at rest")?;

        let churn = self.api.churn(CHANGES_A_SECOND);
        let [cpu] = cpu_a_minute([self.run.usage], self.options.rest)?;
        churn.abort();
        self.add(&format!("a minute of {CHANGES_A_SECOND} pod changes a second"), cpu);
        self.add_memory("memory after those")?;

        let peak = self.run.relist_peak(1, || {
            self.api.add_pod_silently(probe(1));
            self.api.expire_watches();
            Ok(())
        })?;
        self.add("relist: peak memory", peak);
        self.add_memory("memory after the relist")
    }

    pub fn latency(mut self) -> Result<()> {
        let samples = usize::from(self.options.samples);
        let time = self.time_pods(1, samples)?;
        self.add("unschedulable pod to resize request", time);
        let churn = self.api.churn(CHANGES_A_SECOND);
        let time = self.time_pods(1 + samples, samples)?;
        churn.abort();
        self.add(&format!("the same under {CHANGES_A_SECOND} pod changes a second"), time);
        Ok(())
    }

    fn time_pods(&mut self, first_pool: usize, count: usize) -> Result<Figure> {
        self.run.latency((first_pool..).take(count), |pool| {
            self.api.add_pod(probe(pool));
            Ok(())
        })
    }
}
