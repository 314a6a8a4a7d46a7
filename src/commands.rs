//! The commands, and the choice among them.

mod advise;
mod completions;
mod controller;
mod demo;
mod doctor;
mod explain;
mod serve;
mod simulate;
mod snapshot;
mod verify;

use windlass_flags::Split;

use crate::{Failure, terminal};

/// A subcommand. This table is the source of dispatch, `--help` and completions.
struct Command {
    name: &'static str,
    /// What stands for each required word, such as `FILE`.
    operands: &'static [&'static str],
    summary: &'static str,
    options: &'static [Opt],
    /// Whether it takes the controller's flags too.
    takes_flags: bool,
    run: fn(&Split) -> Result<(), Failure>,
}

/// One of a subcommand's own options: its name, what stands for its value, and its help.
type Opt = (&'static str, &'static str, &'static str);

const UI: Opt = ("ui", "BOOL", "Runs at a watchable pace with the dashboard, until it is stopped.");
const UI_ADDRESS: Opt = ("ui-address", "HOST:PORT", "With --ui: where the dashboard listens.");
const SPEED: Opt = ("speed", "N", "With --ui: simulated seconds in a real one. The default is 15.");

static COMMANDS: &[Command] = &[
    Command {
        name: "demo",
        operands: &[],
        summary: "Runs the controller on a simulated cluster and cloud. It needs nothing else.",
        options: &[UI, UI_ADDRESS, SPEED],
        takes_flags: false,
        run: demo::run,
    },
    Command {
        name: "simulate",
        operands: &["FILE"],
        summary: "Runs a scenario in YAML or JSON on virtual time, and reports. - is standard input.",
        options: &[
            ("output", "FORMAT", "text, which is the default, or json."),
            ("seed", "N", "Replaces the scenario's seed. The same seed gives the same report."),
            ("duration", "DURATION", "Replaces the scenario's length, as in 1h30m."),
            ("report", "FILE", "Also saves the run's charts and decisions as one HTML file."),
            UI,
            UI_ADDRESS,
            SPEED,
        ],
        takes_flags: true,
        run: simulate::run,
    },
    Command {
        name: "doctor",
        operands: &[],
        summary: "Checks permissions, groups and tags, and names each fix. It changes nothing.",
        options: &[("output", "FORMAT", "text, which is the default, or json.")],
        takes_flags: true,
        run: doctor::run,
    },
    Command {
        name: "verify",
        operands: &[],
        summary: "Adds one real node to a scratch group and removes it, and reports each call.",
        options: verify::OPTIONS,
        takes_flags: true,
        run: verify::run,
    },
    Command {
        name: "status",
        operands: &[],
        summary: "Shows a running controller's groups, scale-ups, backoffs and candidates.",
        options: explain::OPTIONS,
        takes_flags: true,
        run: explain::status,
    },
    Command {
        name: "explain",
        operands: &["pod|node", "NAME"],
        summary: "Says why a pod is pending or was evicted, and why a node stays or went.",
        options: explain::OPTIONS,
        takes_flags: true,
        run: explain::run,
    },
    Command {
        name: "history",
        operands: &[],
        summary: "Lists past launches, waits, evictions, removals and swaps, with their reasons.",
        options: explain::HISTORY_OPTIONS,
        takes_flags: true,
        run: explain::history,
    },
    Command {
        name: "cost",
        operands: &[],
        summary: "Divides the cost by namespace, workload or label, and says what has been saved.",
        options: explain::COST_OPTIONS,
        takes_flags: true,
        run: explain::cost,
    },
    Command {
        name: "snapshot",
        operands: &[],
        summary: "Saves a live cluster, its groups and the given scaling flags as a scenario.",
        options: &[("output", "FILE", "Where to write it, in place of standard output.")],
        takes_flags: true,
        run: snapshot::run,
    },
    Command {
        name: "advise",
        operands: &[],
        summary: "Says which node groups to add or drop, and what that saves. It changes nothing.",
        options: advise::OPTIONS,
        takes_flags: true,
        run: advise::run,
    },
    Command {
        name: "provider",
        operands: &[],
        summary: "Serves one AWS region's node groups to externalgrpc clients.",
        options: serve::OPTIONS,
        takes_flags: true,
        run: serve::provider,
    },
    Command {
        name: "router",
        operands: &[],
        summary: "Serves the providers of several regions at one address.",
        options: serve::OPTIONS,
        takes_flags: true,
        run: serve::router,
    },
    Command {
        name: "completions",
        operands: &["SHELL"],
        summary: "Prints a completion script for bash, zsh or fish.",
        options: &[],
        takes_flags: false,
        run: completions::run,
    },
];

/// Only the first word can name a subcommand, because existing manifests have stray words among
/// their flags, which Cluster Autoscaler ignores.
pub fn run(args: &[String]) -> Result<(), Failure> {
    let first = args.first().map_or("", String::as_str);
    if let Some(command) = COMMANDS.iter().find(|command| command.name == first) {
        return command.start(&args[1..]);
    }
    let names = COMMANDS.iter().map(|command| command.name);
    if let Some(meant) = windlass_flags::nearest(first, names) {
        return Err(Failure::Usage(format!("unknown command {first:?}: did you mean {meant}?")));
    }
    if let Some(mode) =
        serve::implied_command(args).filter(|_| !["help", "version"].contains(&first))
    {
        let command = COMMANDS.iter().find(|it| it.name == mode && it.options == serve::OPTIONS);
        let unknown =
            || Failure::Usage(format!("the mode {mode:?} is neither provider nor router"));
        return command.ok_or_else(unknown)?.start(args);
    }
    let flags = windlass_flags::parse(args)?;
    if flags.help && !args.iter().any(|it| it.starts_with("--help")) {
        terminal::print(&short_help())
    } else if flags.help || first == "help" {
        terminal::print(&help())
    } else if flags.version || first == "version" {
        print_version()
    } else {
        controller::run(&flags)
    }
}

fn print_version() -> Result<(), Failure> {
    terminal::print(concat!("windlass ", env!("CARGO_PKG_VERSION"), "\n"))
}

/// Fits on one screen.
fn short_help() -> String {
    let line = |it: &Command| format!("  {:<12} {}\n", it.name, it.summary);
    format!(
        "windlass grows and shrinks a Kubernetes cluster's node groups.\n\n\
         Usage: windlass [FLAGS]    runs the controller, with Cluster Autoscaler's flags\n       \
         windlass COMMAND\n\nCommands:\n{}\n\
         windlass COMMAND -h lists a command's options, and windlass --help every flag.\n",
        COMMANDS.iter().map(line).collect::<String>()
    )
}

fn help() -> String {
    let commands: String = COMMANDS
        .iter()
        .map(|command| format!("  {}\n      {}\n", command.usage(), command.summary))
        .collect();
    format!(
        "windlass grows and shrinks a Kubernetes cluster's node groups.\n\n\
         Usage:\n  windlass [FLAGS]\n      Runs the controller. It takes Cluster Autoscaler's flags.\n\
         {commands}\n{}",
        windlass_flags::help()
    )
}

impl Command {
    fn start(&self, args: &[String]) -> Result<(), Failure> {
        let own: Vec<_> = self.options.iter().map(|(name, ..)| *name).collect();
        let args: Vec<_> = args.iter().map(|arg| self.with_implied_value(arg)).collect();
        let split = windlass_flags::split(&args, &own)?;
        let asks = |flag: &str| split.flags.iter().any(|given| given == flag);
        if asks("--help=true") {
            terminal::print(&self.help())
        } else if asks("--version=true") {
            print_version()
        } else if split.words.len() != self.operands.len()
            || !(self.takes_flags || split.flags.is_empty())
        {
            Err(Failure::Usage(format!("write it as: {}", self.usage())))
        } else {
            (self.run)(&split)
        }
    }

    /// An option of the kind `BOOL` may stand alone.
    fn with_implied_value(&self, arg: &str) -> String {
        let is_it = |(name, kind, _): &Opt| *kind == "BOOL" && arg.strip_prefix("--") == Some(name);
        if self.options.iter().any(is_it) { format!("{arg}=true") } else { arg.to_owned() }
    }

    fn usage(&self) -> String {
        let options = (!self.options.is_empty()).then_some("[OPTIONS]");
        let flags = self.takes_flags.then_some("[FLAGS]");
        let words = [&["windlass", self.name], self.operands, options.as_slice(), flags.as_slice()];
        words.concat().join(" ")
    }

    fn help(&self) -> String {
        let mut help = format!("{}\n\nUsage: {}\n", self.summary, self.usage());
        if !self.options.is_empty() {
            help += "\nOptions:\n";
        }
        for (name, placeholder, meaning) in self.options {
            help += &format!("  --{name}={placeholder}\n      {meaning}\n");
        }
        if self.takes_flags {
            help += "\nFLAGS are the controller's, which windlass --help lists.\n";
        }
        help
    }
}
