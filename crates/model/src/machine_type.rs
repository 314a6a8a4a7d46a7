//! An entry of a cloud's catalog.

use crate::Sym;

/// An instance type, machine type or VM size without accelerators.
#[derive(Clone, Debug, PartialEq)]
pub struct MachineType {
    pub name: Sym,
    pub cpus: u32,
    pub memory_mib: u32,
    /// The pods that it has addresses for, on a cloud where that goes by the type.
    pub pods: Option<u32>,
    /// It shares its cores, so its price goes by its memory.
    pub is_burstable: bool,
}

impl MachineType {
    pub fn new(name: impl Into<Sym>, cpus: u32, memory_mib: u32) -> Self {
        Self { name: name.into(), cpus, memory_mib, pods: None, is_burstable: false }
    }
}
