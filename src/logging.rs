//! Log lines on standard error and in a file, as text or JSON.

use std::{
    fmt,
    io::{self, Write},
    sync::OnceLock,
};

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};
use windlass_flags::{Flags, LogFlags, LogFormat, Severity};

use crate::{log_file::LogFile, terminal::escape};

static FORMAT: OnceLock<LogFormat> = OnceLock::new();
static FILE: OnceLock<LogFile> = OnceLock::new();

/// Starts logging, with the command line's own warnings.
pub fn start(flags: &Flags) {
    if FORMAT.set(flags.logs.format).is_ok() {
        tracing_subscriber::registry()
            .with(filter(&flags.logs))
            .with(Lines(flags.logs.format))
            .init();
    }
    if let Some(path) = &flags.logs.file {
        match LogFile::open(path, flags.logs.most_mebibytes.map(|it| u64::from(it) << 20)) {
            Ok(file) => _ = FILE.set(file),
            Err(error) => tracing::warn!("cannot write to --log-file {}: {error}", path.display()),
        }
    }
    for warning in &flags.warnings {
        tracing::warn!("{warning}");
    }
}

/// Says why the process ends, whatever the threshold. Once logging has started, it is a log line.
pub fn fatal(message: &str) {
    write_line(match FORMAT.get() {
        Some(format) => {
            Record { message: message.to_owned(), ..Record::new("FATAL") }.render(*format)
        }
        None => format!("windlass: {}", escape(message)),
    });
}

/// Only our own crates are heard. Libraries put response bodies and signed headers in their
/// lines, at times even in warnings, and their errors reach us as values anyway.
fn filter(flags: &LogFlags) -> Targets {
    let level = match (flags.threshold, flags.verbosity) {
        (Severity::Info, ..4) => LevelFilter::INFO,
        (Severity::Info, 4..6) => LevelFilter::DEBUG,
        (Severity::Info, 6..) => LevelFilter::TRACE,
        (Severity::Warning, _) => LevelFilter::WARN,
        (Severity::Error, _) => LevelFilter::ERROR,
        (Severity::Fatal, _) => LevelFilter::OFF,
    };
    Targets::new().with_target("windlass", level)
}

struct Lines(LogFormat);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut record = Record::new(event.metadata().level().as_str());
        event.record(&mut record);
        write_line(record.render(self.0));
    }
}

fn write_line(line: String) {
    // With standard error gone there is nobody left to tell, and scaling should go on.
    let line = line + "\n";
    let _ = io::stderr().write_all(line.as_bytes());
    let _ = FILE.get().map(|it| it.write(&line));
}

struct Record {
    time: Timestamp,
    level: &'static str,
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Record {
    fn new(level: &'static str) -> Self {
        Self { time: Timestamp::now(), level, message: String::new(), fields: Vec::new() }
    }

    fn render(self, format: LogFormat) -> String {
        match format {
            LogFormat::Text => self.text(),
            LogFormat::Json => self.json(),
        }
    }

    fn text(self) -> String {
        let fields: String =
            self.fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        escape(&format!("{:.3} {:5} {}{fields}", self.time, self.level, self.message))
    }

    /// `ts` and `msg` are as Kubernetes components write them, so log pipelines keep working.
    fn json(self) -> String {
        let fixed = [
            ("ts", Value::from(self.time.as_microsecond() as f64 / 1000.0)),
            ("level", self.level.to_lowercase().into()),
            ("msg", self.message.into()),
        ];
        let entries = self.fields.into_iter().chain(fixed);
        let object: Map<_, _> = entries.map(|(name, value)| (name.to_owned(), value)).collect();
        crate::terminal::escape_json(&Value::from(object).to_string())
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(message)) => self.message = message,
            other => self.fields.push(other),
        }
    }
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    fn record(message: &str) -> Record {
        let fields = vec![("group", "a b".into()), ("nodes", 2.into())];
        Record {
            time: Timestamp::constant(1, 500_000_000),
            level: "INFO",
            message: message.into(),
            fields,
        }
    }

    #[test]
    fn cluster_text_cannot_forge_a_line_or_steer_the_terminal() {
        assert_eq!(
            record("pod\nFATAL \x1b[2J\u{9b}\u{202e}é").text(),
            r#"1970-01-01T00:00:01.500Z INFO  pod\nFATAL \u{1b}[2J\u{9b}\u{202e}é group="a b" nodes=2"#
        );
    }

    #[test]
    fn nor_can_it_in_json() {
        assert!(record("\u{9b}\u{202e}").json().is_ascii());
    }

    #[test]
    fn a_json_line_has_the_keys_of_kubernetes_components() {
        let line = record("a\nb").json();
        assert_eq!(line.lines().count(), 1);
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap(),
            serde_json::json!({"ts": 1500.0, "level": "info", "msg": "a\nb", "group": "a b", "nodes": 2})
        );
    }

    #[test]
    fn verbosity_opens_up_our_lines_and_never_a_librarys() {
        let shown = |verbosity, target, level| {
            filter(&LogFlags { verbosity, ..LogFlags::default() }).would_enable(target, &level)
        };
        assert!(shown(0, "windlass_engine::drain", Level::INFO));
        assert!(!shown(0, "windlass_kube", Level::DEBUG));
        assert!(shown(4, "windlass_kube", Level::DEBUG));
        assert!(!shown(4, "windlass_kube", Level::TRACE));
        assert!(!shown(10, "aws_sigv4", Level::DEBUG));
        assert!(!shown(10, "kube_client", Level::WARN));
    }
}
