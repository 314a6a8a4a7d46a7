//! What Kubernetes adds to CEL for device selectors: quantities, versions, regular expressions, and
//! maps in which an unknown domain is empty.

use std::{any::Any, cmp::Ordering};

use cel::{
    DeclarationError, Env, ExecutionError, RuntimeOptions, add_member_overload, add_overload,
    common::{
        traits::{Container, Indexer, Iterable, Sizer},
        types::{CelBool, CelDouble, CelInt, CelMap, CelString, Type},
        value::{CowVal, StaticVal, Val},
    },
    extensions,
};
use regex_lite::Regex;
use std::sync::LazyLock;
use windlass_model::Quantity;

/// The API server refuses an expression whose cost could pass a million.
const MOST_ITERATIONS: u64 = 100_000;

type Outcome<T> = Result<T, ExecutionError>;

pub fn env() -> Result<Env, DeclarationError> {
    let mut whole = Env::stdlib().with_optional_support(true);
    let env = &mut whole;
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    extensions::bindings(env)?;
    extensions::lists(env)?;
    extensions::network(env)?;
    extensions::sets(env)?;
    extensions::strings(env)?;
    extensions::two_var_comprehensions(env)?;
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches")?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;

    Amount::register(env)?;
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn add_int: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn sub_int: (Amount, CelInt) -> Amount, name = "sub")?;

    Version::register(env)?;
    add_overload!(env, fn semver: (CelString) -> Result<Version>)?;
    add_overload!(env, fn normalized: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)?;
    Ok(whole)
}

/// Declares a CEL type whose values are ordered.
macro_rules! ordered_type {
    ($type:ident($inner:ty), $name:literal, $compare:expr) => {
        #[derive(Clone, Debug)]
        pub struct $type(pub $inner);

        impl $type {
            fn register(env: &mut Env) -> Result<(), DeclarationError> {
                fn compare_to(a: &$type, b: &$type) -> CelInt {
                    ($compare(&a.0, &b.0) as i64).into()
                }
                fn is_greater_than(a: &$type, b: &$type) -> CelBool {
                    ($compare(&a.0, &b.0) == Ordering::Greater).into()
                }
                fn is_less_than(a: &$type, b: &$type) -> CelBool {
                    is_greater_than(b, a)
                }
                add_member_overload!(env, fn compare_to: ($type, $type) -> CelInt)?;
                add_member_overload!(env, fn is_greater_than: ($type, $type) -> CelBool)?;
                add_member_overload!(env, fn is_less_than: ($type, $type) -> CelBool)
            }
        }

        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>().is_some_and(|it| $compare(&self.0, &it.0).is_eq())
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $type {}
    };
}

ordered_type!(Amount(Quantity), "kubernetes.Quantity", Quantity::cmp);
ordered_type!(Version(semver::Version), "kubernetes.Semver", semver::Version::cmp_precedence);

fn regex(pattern: &CelString) -> Outcome<Regex> {
    Regex::new(pattern.inner()).map_err(|it| ExecutionError::function_error("matches", it))
}

fn matches(text: &CelString, pattern: &CelString) -> Outcome<CelBool> {
    Ok(regex(pattern)?.is_match(text.inner()).into())
}

fn find(text: &CelString, pattern: &CelString) -> Outcome<CelString<'static>> {
    Ok(regex(pattern)?.find(text.inner()).map_or("", |it| it.as_str()).to_owned().into())
}

fn quantity(text: &CelString) -> Outcome<Amount> {
    text.inner().parse().map(Amount).map_err(|it| ExecutionError::function_error("quantity", it))
}

fn is_quantity(text: &CelString) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign(it: &Amount) -> CelInt {
    it.0.millis().signum().into()
}

fn is_integer(it: &Amount) -> CelBool {
    as_integer(it).is_ok().into()
}

fn as_integer(it: &Amount) -> Outcome<CelInt> {
    let millis = it.0.exact_millis();
    let whole = i64::try_from(millis / 1000).ok().filter(|_| millis % 1000 == 0);
    whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "not whole"))
}

fn as_approximate_float(it: &Amount) -> CelDouble {
    (it.0.exact_millis() as f64 / 1000.0).into()
}

fn plus(it: &Amount, millis: i128) -> Amount {
    Amount(Quantity::from_millis(it.0.exact_millis().saturating_add(millis).max(-i128::MAX)))
}

fn add(a: &Amount, b: &Amount) -> Amount {
    plus(a, b.0.exact_millis())
}

fn sub(a: &Amount, b: &Amount) -> Amount {
    plus(a, -b.0.exact_millis())
}

fn add_int(a: &Amount, b: &CelInt) -> Amount {
    plus(a, i128::from(*b.inner()) * 1000)
}

fn sub_int(a: &Amount, b: &CelInt) -> Amount {
    plus(a, i128::from(*b.inner()) * -1000)
}

fn semver(text: &CelString) -> Outcome<Version> {
    text.inner().parse().map(Version).map_err(|it| ExecutionError::function_error("semver", it))
}

/// Reads `v1.02` as `1.2.0`.
fn normalized(text: &CelString, normalize: &CelBool) -> Outcome<Version> {
    if !*normalize.inner() {
        return semver(text);
    }
    let text = text.inner().strip_prefix('v').unwrap_or(text.inner());
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let parts = core.split('.').map(|it| it.parse::<u64>().map_or(it.into(), |it| it.to_string()));
    let mut parts = Vec::from_iter(parts);
    parts.resize(parts.len().max(3), "0".into());
    semver(&format!("{}{rest}", parts.join(".")).into())
}

fn is_semver(text: &CelString) -> CelBool {
    semver(text).is_ok().into()
}

fn major(it: &Version) -> CelInt {
    it.0.major.cast_signed().into()
}

fn minor(it: &Version) -> CelInt {
    it.0.minor.cast_signed().into()
}

fn patch(it: &Version) -> CelInt {
    it.0.patch.cast_signed().into()
}

/// `device.attributes` or `device.capacity`.
#[derive(Clone, Debug)]
pub struct Domains(pub CelMap<'static>);

impl Val for Domains {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>> {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Outcome<CowVal<'b, 'v>> {
        Ok(Indexer::get(&self.0, domain).unwrap_or_else(|_| CowVal::owned(CelMap::default())))
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Outcome<Box<dyn Val + 'v>> {
        self.get(domain).map(CowVal::into_owned)
    }
}
