//! What is wrong with an adapter, for the officer. Wasmtime's messages quote names that the
//! adapter chose, so none is passed on.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdapterError {
    #[error("the adapter sandbox cannot start here: {cause}")]
    NoSandbox { cause: String },
    #[error("the adapter is over {mebibytes} MiB")]
    TooLarge { mebibytes: usize },
    #[error(
        "the adapter is not a WebAssembly component with one memory of at most {mebibytes} MiB"
    )]
    NotAComponent { mebibytes: usize },
    #[error("the adapter has imports, such as WASI, and none is allowed")]
    HasImports,
    #[error("the adapter does not implement decigate:adapter/scoring@1.0.0")]
    WrongInterface,
    #[error("the adapter fails as it starts, or its functions have the wrong types")]
    FailsToStart,
    #[error("the adapter refuses `config.{key}`. See docs/adapters.md")]
    RefusesSetting { key: String },
    #[error("the adapter's `config` lacks a setting that it needs. See docs/adapters.md")]
    LacksSetting,
    #[error("too many adapters are running to check this one's `config`. Try again")]
    Busy,
    #[error("the adapter failed while checking its `config`. Report this to its author")]
    FailsToCheck,
}
