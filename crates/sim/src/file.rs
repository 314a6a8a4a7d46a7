//! Scenario files: one document of our own, and Kubernetes manifests in it or beside it.

mod changes;
mod cron_job;
mod error;
mod faults;
mod field;
mod flags;
mod groups;
mod inventory;
mod json;
mod limits;
mod manifest;
mod members;
mod notes;
mod references;
mod schema;
mod snapshot;
mod spelling;
mod text;
mod tree;
mod workload;

use std::{fs::File, io::Read, path::Path, time::Duration};

use windlass_flags::{FlagError, Flags};
use windlass_model::{OrderedSet, Sym, Timestamp};

use self::{
    changes::Changes,
    error::Result,
    field::Field,
    manifest::{Item, Reader},
    members::Members,
    references::References,
    tree::{Documents, Node},
};
pub use self::{
    error::FileError,
    field::read_duration,
    snapshot::{Snapshot, group_definition},
};
use crate::{GroupSpec, Latency, Scenario};

const VERSION: u32 = 1;

const KEYS: [&str; 12] = [
    "version",
    "description",
    "duration",
    "seed",
    "start",
    "kubernetesVersion",
    "flags",
    "latency",
    "groups",
    "objects",
    "changes",
    "faults",
];

#[derive(Clone, Debug)]
pub struct ScenarioFile {
    pub scenario: Scenario,
    pub description: String,
    /// Headings for the timeline, in order of time.
    pub captions: Vec<(Duration, String)>,
    /// The 34 of Kubernetes 1.34, on which some of the controller's defaults depend.
    pub kubernetes_minor: Option<u32>,
    /// What was skipped or assumed, a line each.
    pub notes: Vec<String>,
    flags: Vec<String>,
}

impl ScenarioFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(text::unreadable)?;
        text::check_size(file.metadata().map_err(text::unreadable)?.len())?;
        Self::read(file)
    }

    /// Reads YAML or JSON, and stops at the first mistake.
    pub fn read(input: impl Read) -> Result<Self> {
        let text = text::read(input)?;
        Self::parse(&text).map_err(|error| FileError {
            message: windlass_provider::with_likely_cause(&text, error.message),
            ..error
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let mut documents = Documents::new(text);
        let (mut reader, mut items) = (Reader::default(), Vec::new());
        let mut header: Option<Node<'_>> = None;
        while let Some(document) = documents.next_document()? {
            let root = Field::root(&document);
            if !is_header(&root) {
                reader.read(&root, &mut items)?;
            } else if let Some(first) = &header {
                return Err(root.error(format_args!(
                    "this document has no kind, and the scenario is already on line {}",
                    first.line
                )));
            } else {
                check_header(&root)?;
                root.optional("objects", |objects| reader.read(objects, &mut items))?;
                header = Some(document);
            }
        }
        let header = header.ok_or_else(|| {
            FileError::on_line(
                1,
                format_args!("no scenario here: one starts with version: {VERSION}, then groups"),
            )
        })?;
        assemble(&Field::root(&header), reader, items)
    }

    /// The scenario's flags under `overrides`, each of which is one `--name=value`. The groups
    /// take the limits that `--nodes` gives them.
    pub fn apply_flags(&mut self, overrides: &[String]) -> std::result::Result<Flags, FlagError> {
        flags::apply(&self.flags, overrides, &mut self.scenario.groups)
    }
}

fn is_header(root: &Field<'_>) -> bool {
    let has = |key| root.entry(key).is_some();
    has("groups") && (has("version") || !has("metadata"))
        || !root.node.entries().is_empty()
            && !["kind", "apiVersion", "metadata"].into_iter().any(has)
}

/// The version comes first, since a newer file may well have keys that are unknown here.
fn check_header(header: &Field<'_>) -> Result<()> {
    if header.entry("metadata").is_some()
        && let Some(first) = header.entry("apiVersion").or_else(|| header.entry("kind"))
    {
        return Err(first.error("put a line of --- between the scenario and a manifest"));
    }
    match header.optional("version", |it| it.parse::<u64>("a whole number"))? {
        Some(version) if version > VERSION.into() => Err(header.error_at(
            "version",
            format_args!("{version} is newer than this windlass, which reads version {VERSION}"),
        )),
        Some(1..) => header.allow(&KEYS),
        Some(0) => {
            Err(header.error_at("version", format_args!("0 is no version: write {VERSION}")))
        }
        None => {
            header.allow(&KEYS)?;
            Err(header.error_at("version", format_args!("is missing: add version: {VERSION}")))
        }
    }
}

fn assemble(header: &Field<'_>, mut reader: Reader, mut items: Vec<Item>) -> Result<ScenarioFile> {
    let usual = Scenario::default();
    let newest = items.iter().filter_map(|item| item.created).max();
    let start = header.or("start", newest.unwrap_or(usual.start), start)?;
    inventory::date(&mut items, start);

    let mut known = References::default();
    reader.drop_repeats(&mut items);
    let groups = read_groups(header, &mut items, &mut known)?;
    if let Some(groups) = header.get("groups") {
        spelling::note_label_values("groups", groups.node, &mut reader.notes);
    }
    let nodes: OrderedSet<Sym> =
        items.iter().filter(|item| item.kind == "Node").map(|item| item.key.name.clone()).collect();
    reader.link(&mut items, |name| nodes.contains(name) || known.starts_with_node(name));
    items.iter().try_for_each(|item| known.add_item(item))?;
    items.iter_mut().for_each(|item| known.redirect(item));

    let changes = Changes { reader: &mut reader, known: &mut known }.read(header)?;
    let faults = header.each("faults", |entry| faults::read(entry, &known))?;
    // Without a duration, the last change gets as long to play out as a run without any.
    let last = changes.iter().map(|(at, _)| *at).chain(faults.iter().map(|fault| fault.at)).max();
    let long_enough = limits::TIME.min(last.unwrap_or_default() + usual.duration);
    let file = ScenarioFile {
        scenario: Scenario {
            start,
            duration: header.or("duration", long_enough, Field::duration)?,
            seed: header.or("seed", usual.seed, |it| it.integer(0..=u64::MAX))?,
            latency: header.or("latency", usual.latency, latency)?,
            groups,
            objects: items.into_iter().map(|item| item.manifest).collect(),
            changes,
            faults,
            scheduler_profile: reader.scheduler_profile,
            price_file: None,
        },
        description: header.or("description", "", Field::text)?.trim().to_owned(),
        captions: changes::captions(header)?,
        kubernetes_minor: header.optional("kubernetesVersion", minor_version)?,
        flags: header.or("flags", Vec::new(), flags::read)?,
        notes: reader.notes.into_lines(),
    };
    // On a copy, since the command line may yet replace the file's `--nodes`.
    let checked = flags::apply(&file.flags, &[], &mut file.scenario.groups.clone());
    checked.map_err(|error| header.error_at("flags", error))?;
    Ok(file)
}

fn read_groups(
    header: &Field<'_>,
    items: &mut [Item],
    known: &mut References,
) -> Result<Vec<GroupSpec>> {
    let mut members = Members::new(items);
    header.each("groups", |field| {
        let spec = groups::read(field, &mut members)?;
        if known.has_group(&spec.group.id) {
            return Err(field.error_at(
                "name",
                format_args!("{:?} is taken by an earlier group", spec.group.id),
            ));
        }
        known.add_group(&spec, field)?;
        Ok(spec)
    })
}

fn start(field: &Field<'_>) -> Result<Timestamp> {
    let time: Timestamp = field.parse("a time such as 2026-01-02T15:04:05Z")?;
    let years = Timestamp::UNIX_EPOCH..Timestamp::constant(32_503_680_000, 0);
    if years.contains(&time) {
        Ok(time)
    } else {
        Err(field.error("must be in the years 1970 to 2999"))
    }
}

fn minor_version(field: &Field<'_>) -> Result<u32> {
    let text = field.text()?;
    let minor = text.trim_start_matches('v').strip_prefix("1.").and_then(|it| it.split('.').next());
    let expected = || field.error(format_args!("expected a version such as 1.34, found {text:?}"));
    minor.and_then(|minor| minor.parse().ok()).ok_or_else(expected)
}

fn latency(field: &Field<'_>) -> Result<Latency> {
    field.allow(&["cloud", "api", "watch", "bind", "launch"])?;
    let usual = Latency::default();
    Ok(Latency {
        cloud: field.or("cloud", usual.cloud, Field::duration)?,
        api: field.or("api", usual.api, Field::duration)?,
        watch: field.or("watch", usual.watch, Field::duration)?,
        bind: field.or("bind", usual.bind, Field::duration)?,
        launch: field.or("launch", usual.launch, Field::duration)?,
    })
}
