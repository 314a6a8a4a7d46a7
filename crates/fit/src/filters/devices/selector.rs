//! Runs the CEL expressions that select devices.

mod library;

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, Program, Value,
    common::{
        types::{CelBool, CelInt, CelMap, CelMapKey, CelString},
        value::Val,
    },
};
use library::{Amount, Domains, Version};
use rustc_hash::FxHashMap;
use windlass_model::{Attribute, Device, Pool, Quantity, Selection, Sym};

/// The API server's limit.
const MOST_BYTES: usize = 10 << 10;
/// Bounds what an error adds to a message.
const MOST_CHARACTERS: usize = 200;

static ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(library::env().expect("no two overloads clash")));

type Entries = HashMap<CelMapKey<'static>, Box<dyn Val>>;

/// Compiles an expression only when some pool has no answer for it yet.
#[derive(Default)]
pub struct Selectors(RefCell<FxHashMap<Sym, Result<Program, Sym>>>);

impl Selectors {
    pub fn select(&self, expression: &Sym, pool: &Pool) -> Selection {
        pool.selections.get_or_run(expression, || {
            let mut programs = self.0.borrow_mut();
            let program = programs.entry(expression.clone()).or_insert_with(|| compile(expression));
            pool.devices
                .iter()
                .map(|it| run(program.as_ref().map_err(Sym::clone)?, &pool.driver, it))
                .collect()
        })
    }
}

fn compile(expression: &str) -> Result<Program, Sym> {
    if expression.len() > MOST_BYTES {
        return Err("it is longer than 10 KiB".into());
    }
    // The parser recurses, and takes much stack for each level.
    let parse = || ENV.compile(expression).map_err(brief);
    let parsed = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(64 << 20)
            .spawn_scoped(scope, parse)
            .ok()?
            .join()
            .ok()
    });
    parsed.unwrap_or_else(|| Err("it cannot be parsed".into()))
}

fn run(program: &Program, driver: &Sym, device: &Device) -> Result<bool, Sym> {
    let mut context = Context::with_env(ENV.clone());
    context.add_variable_as_val("device", variable(driver, device));
    match program.execute(&context).map_err(brief)? {
        Value::Bool(selects) => Ok(selects),
        _ => Err("it does not give true or false".into()),
    }
}

fn brief(error: impl ToString) -> Sym {
    let text = error.to_string();
    String::from_iter(text.chars().take_while(|it| !it.is_control()).take(MOST_CHARACTERS)).into()
}

fn variable(driver: &Sym, device: &Device) -> Box<dyn Val> {
    let text = |text: &Sym| Box::new(CelString::from(text.to_string()));
    let attributes = device.attributes.iter().filter_map(|(name, value)| {
        let value: Box<dyn Val> = match value {
            Attribute::Int(it) => Box::new(CelInt::from(*it)),
            Attribute::Bool(it) => Box::new(CelBool::from(*it)),
            Attribute::Text(it) => text(it),
            Attribute::Version(it) => Box::new(Version(it.parse().ok()?)),
        };
        Some((name, value))
    });
    let capacity = device.capacity.iter().map(|it| {
        (&it.name, Box::new(Amount(Quantity::from_millis(it.value.into()))) as Box<dyn Val>)
    });
    let fields: [(&str, Box<dyn Val>); 4] = [
        ("driver", text(driver)),
        ("allowMultipleAllocations", Box::new(CelBool::from(device.is_shareable))),
        ("attributes", by_domain(driver, attributes)),
        ("capacity", by_domain(driver, capacity)),
    ];
    Box::new(CelMap::from(Entries::from_iter(fields.map(|(name, value)| (name.into(), value)))))
}

fn by_domain<'a>(
    driver: &str,
    values: impl Iterator<Item = (&'a Sym, Box<dyn Val>)>,
) -> Box<dyn Val> {
    let mut domains: HashMap<&str, Entries> = HashMap::new();
    for (name, value) in values {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().insert(name.to_owned().into(), value);
    }
    let entry = |(domain, entries): (&str, Entries)| {
        (domain.to_owned().into(), Box::new(CelMap::from(entries)) as Box<dyn Val>)
    };
    Box::new(Domains(CelMap::from(Entries::from_iter(domains.into_iter().map(entry)))))
}
