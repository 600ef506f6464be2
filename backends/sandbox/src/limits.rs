//! The one engine that all adapters share, and what a call may spend.
//!
//! Work is metered in fuel, about one unit an instruction, so a busy machine cannot make a sound
//! adapter look like a loop. A generous clock stands behind it, for work that costs more time than
//! fuel.

use std::sync::LazyLock;
use std::time::Duration;

use decigate_specs::Reason;
use wasmtime::{
    Config, Engine, OperatorCost, PoolConcurrencyLimitError, PoolingAllocationConfig, Store, Trap,
};

use crate::error::AdapterError;

pub const MAX_COMPONENT_BYTES: usize = 8 << 20;
pub const MAX_MEMORY_BYTES: usize = 32 << 20;
/// The config, the state's JSON and the question together.
pub const MAX_INPUT_BYTES: usize = 2 << 20;
const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// Instances alive at once. An unused slot costs only address space.
const SLOTS: u32 = 128;

const BRIEF_FUEL: u64 = 4_000_000;
const FULL_FUEL: u64 = 200_000_000;
const FUEL_PER_INPUT_BYTE: u64 = 500;
const TICK: Duration = Duration::from_millis(50);
const FULL_TICKS: u64 = 100;

/// What one call may spend.
#[derive(Clone, Copy)]
pub struct Budget {
    pub fuel: u64,
    pub ticks: u64,
}

/// Why a call gave no answer. It holds none of the adapter's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    OutOfFuel,
    OutOfTime,
    PoolFull,
    Failed(Reason),
}

/// The engine, which is made on first use.
pub fn engine() -> Result<&'static Engine, AdapterError> {
    static ENGINE: LazyLock<Result<Engine, AdapterError>> = LazyLock::new(|| {
        start(SLOTS).map_err(|error| AdapterError::NoSandbox {
            cause: format!("{error:#}"),
        })
    });
    ENGINE.as_ref().map_err(AdapterError::clone)
}

pub fn start(slots: u32) -> wasmtime::Result<Engine> {
    // A component has its own core module, and may have a few small ones for glue.
    const PARTS: u32 = 4;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_memories(slots)
        .max_memories_per_component(1)
        .max_memory_size(MAX_MEMORY_BYTES)
        .total_core_instances(slots * PARTS)
        .max_core_instances_per_component(PARTS)
        .total_tables(slots * PARTS)
        .max_tables_per_component(PARTS)
        // Clearing a small instance by hand is quicker than having the kernel do it.
        .linear_memory_keep_resident(1 << 20)
        .table_keep_resident(1 << 16);
    // These call into the host, at the price of hundreds of instructions.
    let cost = OperatorCost {
        MemoryGrow: u8::MAX,
        TableGrow: u8::MAX,
        ..OperatorCost::new()
    };
    let mut config = Config::new();
    config
        .allocation_strategy(pool)
        // The default of 4 GiB a slot is more address space than some machines have.
        .memory_reservation(MAX_MEMORY_BYTES as u64)
        .memory_guard_size(1 << 16)
        .consume_fuel(true)
        .operator_cost(cost)
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(None);
    let engine = Engine::new(&config)?;
    let weak = engine.weak();
    std::thread::Builder::new()
        .name("adapter-clock".into())
        .spawn(move || {
            while weak
                .upgrade()
                .map(|engine| engine.increment_epoch())
                .is_some()
            {
                std::thread::sleep(TICK);
            }
        })?;
    Ok(engine)
}

impl Budget {
    /// Grows with the input, so that a long text is not taken for a loop.
    pub fn full(input_bytes: usize) -> Self {
        Self {
            fuel: FULL_FUEL + FUEL_PER_INPUT_BYTE * input_bytes as u64,
            ticks: FULL_TICKS,
        }
    }

    /// Copying the input in is work too. Two ticks, because the first may be about to fall.
    pub fn brief(input_bytes: usize) -> Self {
        Self {
            fuel: BRIEF_FUEL.saturating_sub(4 * input_bytes as u64),
            ticks: 2,
        }
    }

    pub fn store(self, engine: &Engine) -> wasmtime::Result<Store<()>> {
        let mut store = Store::new(engine, ());
        store.set_fuel(self.fuel)?;
        store.set_epoch_deadline(self.ticks);
        store.set_hostcall_fuel(MAX_OUTPUT_BYTES);
        Ok(store)
    }
}

impl From<wasmtime::Error> for Stop {
    fn from(error: wasmtime::Error) -> Self {
        match error.downcast_ref() {
            Some(Trap::OutOfFuel) => Self::OutOfFuel,
            Some(Trap::Interrupt) => Self::OutOfTime,
            _ if error.is::<PoolConcurrencyLimitError>() => Self::PoolFull,
            _ => Self::Failed(Reason::BackendInvalid),
        }
    }
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

impl From<Stop> for Reason {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::OutOfFuel => Self::BackendInvalid,
            Stop::OutOfTime => Self::BackendUnavailable,
            Stop::PoolFull => Self::Overloaded,
            Stop::Failed(reason) => reason,
        }
    }
}
