//! One autoscaler process with a cloud of its own, and the measurements that every case shares.

use std::any::Any;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;
use windlass_testbed::{Autoscaler, Karpenter, RefusingProxy, cloud_config_flag, isolated_command};

use crate::Options;
use crate::account::{Account, DISCOVERY_TAG};
use crate::karpenter;
use crate::requests::Requests;
use crate::table::{Figure, Unit, Verdict};
use crate::usage::Usage;

/// The Lease is long so that it outlasts a restart of the API server.
const COMMON_FLAGS: [&str; 4] = [
    "--cloud-provider=aws",
    "--aws-use-static-instance-list",
    "--leader-elect-lease-duration=10m",
    "--leader-elect-renew-deadline=9m",
];
/// Devices, repair and the stored state are on by default.
pub const WINDLASS_FLAGS: &str = "--steer-pods --replace-outdated-nodes --learned-headroom";
const EAGER_FLAGS: &str = "--scale-up-gather-quiet=0s --bypassed-scheduler-names=default-scheduler";
pub const FASTEST_FLAGS: &str = "--scan-interval=1s --frequent-loops-enabled --kube-client-qps=1000 \
     --kube-client-burst=1000 --bypassed-scheduler-names=default-scheduler --salvo-scale-up \
     --fastpath-binpacking-enabled";

const POLL: Duration = Duration::from_millis(5);
/// How long an autoscaler is watched for a request too many.
const AFTERMATH: Duration = Duration::from_millis(2300);
/// Between the last sign of work and a measurement at rest.
pub const SETTLING: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Windlass,
    /// windlass without its gathering time. It runs only the cases that time single pods
    Eager,
    /// Cluster Autoscaler at its defaults
    Ca,
    /// Cluster Autoscaler with --fastest-flags
    CaFastest,
    /// Karpenter with its kwok provider, at its defaults
    Karpenter,
}

impl Contender {
    pub fn title(self) -> &'static str {
        match self {
            Self::Windlass => "windlass",
            Self::Eager => "windlass, no gathering",
            Self::Ca => "Cluster Autoscaler",
            Self::CaFastest => "Cluster Autoscaler, fastest flags",
            Self::Karpenter => "Karpenter",
        }
    }

    pub fn is_windlass(self) -> bool {
        matches!(self, Self::Windlass | Self::Eager)
    }
}

pub struct Run {
    pub autoscaler: Autoscaler,
    contender: Contender,
    requests: Requests,
    pub usage: Usage,
    pub started: Mark,
    /// How many more nodes each pool should have been asked for by now.
    needed: Vec<usize>,
    timeout: Duration,
    proxy: RefusingProxy,
    /// Its files, and what serves or counts its requests.
    _surroundings: Box<dyn Any>,
}

/// Where a measurement begins.
#[derive(Clone, Copy)]
pub struct Mark {
    time: Instant,
    cpu_seconds: f64,
}

/// What it took to ask for the nodes.
pub struct Effort {
    /// Until the first request of the run, and until the last that was needed.
    pub first: Figure,
    pub time: Figure,
    pub cpu: Figure,
}

impl Run {
    /// `api_flag` says where the API server is.
    pub fn start(
        options: &Options,
        contender: Contender,
        account: Account,
        api_flag: &str,
    ) -> Result<Self> {
        let peer = || options.peer.as_deref().context("give --peer to run Cluster Autoscaler");
        let (binary, flags): (&Path, [&str; 2]) = match contender {
            Contender::Windlass => (&options.windlass, [&options.windlass_flags, ""]),
            Contender::Eager => (&options.windlass, [&options.windlass_flags, EAGER_FLAGS]),
            Contender::CaFastest => (peer()?, [&options.fastest_flags, ""]),
            _ => (peer()?, [""; 2]),
        };
        let (folder, proxy, url) = (TempDir::new()?, RefusingProxy::start()?, account.server.url());
        let mut command = isolated_command(binary, folder.path(), &url, &proxy);
        command
            .args(COMMON_FLAGS)
            .args([api_flag, &cloud_config_flag(&folder.path().join("cloud.conf"), &url)?])
            .arg(format!("--node-group-auto-discovery=asg:tag={DISCOVERY_TAG}"))
            .args(flags.join(" ").split_whitespace());
        let log = folder.path().join("log");
        let autoscaler = Autoscaler::spawn(&mut command, contender.is_windlass(), &log)?;
        Ok(Self::new(
            options,
            contender,
            autoscaler,
            account.requests.clone(),
            proxy,
            (folder, account),
        ))
    }

    pub fn start_karpenter(
        options: &Options,
        kubeconfig: &Path,
        requests: Requests,
        counter: impl Any,
    ) -> Result<Self> {
        let binary = options.karpenter.as_deref().context("give --karpenter to run Karpenter")?;
        let (folder, proxy) = (TempDir::new()?, RefusingProxy::start()?);
        let (types, log) = (folder.path().join("types.json"), folder.path().join("log"));
        fs::write(&types, karpenter::instance_types().to_string())?;
        let mut command = Karpenter::command(binary, kubeconfig, &types);
        let autoscaler = Autoscaler::spawn_with(&mut command, &log, Karpenter::port_flags)?;
        Ok(Self::new(options, Contender::Karpenter, autoscaler, requests, proxy, (folder, counter)))
    }

    fn new(
        options: &Options,
        contender: Contender,
        mut autoscaler: Autoscaler,
        requests: Requests,
        proxy: RefusingProxy,
        surroundings: impl Any,
    ) -> Self {
        autoscaler.quiet = !options.logs;
        Self {
            started: Mark { time: Instant::now(), cpu_seconds: 0.0 },
            usage: Usage(autoscaler.process.id()),
            needed: vec![0; requests.asked().len()],
            timeout: Duration::from_secs(options.timeout),
            autoscaler,
            contender,
            requests,
            proxy,
            _surroundings: Box::new(surroundings),
        }
    }

    pub fn mark(&self) -> Result<Mark> {
        Ok(Mark { time: Instant::now(), cpu_seconds: self.usage.cpu_seconds()? })
    }

    fn cpu_since(&self, mark: Mark) -> Result<f64> {
        Ok(self.usage.cpu_seconds()? - mark.cpu_seconds)
    }

    pub fn needs(&mut self, pool: usize, nodes: usize) {
        self.needed[pool] += nodes;
    }

    /// Takes back the requests so far, as if their pods had never been.
    pub fn start_over(&mut self) {
        self.requests.forget();
        self.needed.fill(0);
    }

    /// Waits until every pool has been asked for what it needs, or the time is up.
    pub fn wait_for_requests(&mut self, mark: Mark) -> Result<Effort> {
        self.wait_while(mark, |_| ())
    }

    /// Like `wait_for_requests`, calling `meanwhile` between looks.
    pub fn wait_while(
        &mut self,
        mark: Mark,
        mut meanwhile: impl FnMut(&mut Autoscaler),
    ) -> Result<Effort> {
        let is_short =
            |run: &Self| run.requests.asked().iter().zip(&run.needed).any(|(a, n)| a < n);
        while is_short(self) && mark.time.elapsed() < self.timeout {
            self.autoscaler.process.ensure_running()?;
            meanwhile(&mut self.autoscaler);
            sleep(POLL);
        }
        let finished = self.requests.times().map(|(_, last)| last).filter(|_| !is_short(self));
        let time = finished.unwrap_or_else(Instant::now).saturating_duration_since(mark.time);
        let (value, cpu_seconds) = (time.as_secs_f64(), self.cpu_since(mark)?);
        let asked = self.requests.asked();
        let (asked, needed) = (asked.iter().sum(), self.needed.iter().sum());
        let verdict = finished.map_or(Verdict::Unfinished { asked, needed }, |_| Verdict::Right);
        let first = self.requests.times().map_or_else(Instant::now, |(first, _)| first);
        Ok(Effort {
            first: Unit::Seconds.of(first.saturating_duration_since(mark.time).as_secs_f64()),
            time: Figure { value, unit: Unit::Seconds, verdict },
            cpu: Unit::CpuSeconds.of(cpu_seconds),
        })
    }

    /// The figure, marked as wrong if more nodes are asked for than needed, now or shortly.
    pub fn checked(&self, mut figure: Figure) -> Result<Figure> {
        sleep(AFTERMATH);
        let strays = self.proxy.requests();
        ensure!(strays.is_empty(), "requests tried to leave the machine: {strays:?}");
        let asked = self.requests.asked();
        if figure.verdict == Verdict::Right && asked != self.needed {
            let (asked, needed) = (asked.iter().sum(), self.needed.iter().sum());
            figure.verdict = Verdict::Wrong { asked, needed };
        }
        Ok(figure)
    }

    /// The median time from `add_pod` to its request, with one pod for each of `pools`.
    pub fn latency(
        &mut self,
        pools: impl Iterator<Item = usize>,
        add_pod: impl Fn(usize) -> Result<()>,
    ) -> Result<Figure> {
        let mut samples = Vec::new();
        for pool in pools {
            let mark = self.mark()?;
            add_pod(pool)?;
            self.needs(pool, 1);
            let time = self.wait_for_requests(mark)?.time;
            let sample = self.checked(time)?;
            if sample.verdict != Verdict::Right {
                return Ok(sample);
            }
            samples.push(sample);
        }
        samples.sort_by(|a, b| a.value.total_cmp(&b.value));
        samples.get(samples.len() / 2).copied().context("no pod was timed")
    }

    /// Returns once the autoscaler has been round its loop and fallen quiet.
    pub fn warm_up(&mut self) -> Result<()> {
        if self.contender != Contender::Karpenter {
            self.autoscaler.wait_for_first_loop()?;
            sleep(AFTERMATH);
            return Ok(());
        }
        // It has no loop, so its start is over once it uses under a tenth of a core.
        self.autoscaler.get("/readyz")?;
        while self.started.time.elapsed() < self.timeout {
            let mark = self.mark()?;
            sleep(AFTERMATH);
            self.autoscaler.process.ensure_running()?;
            if self.cpu_since(mark)? < AFTERMATH.as_secs_f64() / 10.0 {
                break;
            }
        }
        Ok(())
    }

    /// The peak memory from `cause` until a while after the pod that only a relist finds got its
    /// node.
    pub fn relist_peak(
        &mut self,
        pool: usize,
        cause: impl FnOnce() -> Result<()>,
    ) -> Result<Figure> {
        self.usage.take_peak_mib()?;
        cause()?;
        self.needs(pool, 1);
        let verdict = self.wait_for_requests(self.mark()?)?.time.verdict;
        sleep(SETTLING);
        self.checked(Figure { verdict, ..Unit::Mebibytes.of(self.usage.take_peak_mib()?) })
    }

    pub fn resident(&self) -> Result<Figure> {
        self.checked(Unit::Mebibytes.of(self.usage.resident_mib()?))
    }
}

/// The CPU time that each process uses in a minute, measured over `seconds`.
pub fn cpu_a_minute<const N: usize>(processes: [Usage; N], seconds: u64) -> Result<[Figure; N]> {
    let mut used = [0.0; N];
    for (sign, wait) in [(-1.0, 0), (1.0, seconds)] {
        sleep(Duration::from_secs(wait));
        for (sum, process) in used.iter_mut().zip(processes) {
            *sum += sign * process.cpu_seconds()?;
        }
    }
    Ok(used.map(|used| Unit::CpuSeconds.of(used * 60.0 / seconds as f64)))
}
