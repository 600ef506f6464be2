//! Why a deployment could not be opened, or a bundle put in force.

use decigate_engine::bundle::BundleError;
use decigate_policies::FileProblem;
use url::Url;

use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no deployment in {}; run `decigate init`, or pass --dir", .0.display())]
    NoDeployment(std::path::PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Settings(Vec<FileProblem>),
    #[error("{file}: {cause}")]
    Key {
        file: &'static str,
        cause: decigate_signing::Error,
    },
    #[error(
        "keys/audit.key is not the audit key that trust.json names; restore it, or run \
         `decigate key rotate audit`"
    )]
    WrongAuditKey,
    #[error("keys/digest.key is damaged; restore it from your copy of keys/")]
    DamagedDigestKey,
    #[error("trust.json now belongs to another deployment; put this one's back")]
    ForeignTrustRoot,
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("the store holds another bundle in place of {digest}; restore a backup")]
    SwappedBundle { digest: String },
    #[error(transparent)]
    Store(#[from] decigate_store::Error),
    #[error(
        "the signed bundle does not allow the audit store at {address}; add it to `audit_stores` \
         in bundle/site.toml, then sign"
    )]
    StoreNotAllowed { address: String },
    #[error(
        "the signed bundle does not allow the collector at {0}; add it to `collectors` in \
         bundle/site.toml, then sign"
    )]
    CollectorNotAllowed(Box<Url>),
    #[error("traces cannot be exported: {0}")]
    Exporter(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("backend `{name}`: {cause}")]
    Backend { name: String, cause: BackendError },
    #[error(transparent)]
    Model(#[from] decigate_embedded::Error),
    #[error(transparent)]
    Remote(#[from] decigate_remote::Error),
    #[error("the system gave no random numbers: {0}")]
    Random(getrandom::Error),
    #[error("a thread ended early; report this as a bug")]
    Thread(#[from] tokio::task::JoinError),
}

#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    #[error(transparent)]
    Model(#[from] decigate_embedded::Error),
    #[error(transparent)]
    Remote(#[from] decigate_remote::Error),
    #[cfg(feature = "adapters")]
    #[error(transparent)]
    Adapter(#[from] decigate_sandbox::AdapterError),
    #[cfg(not(feature = "adapters"))]
    #[error("this build has no Wasm adapters; build it with the feature `adapters`")]
    NoAdapters,
}

impl From<decigate_signing::Error> for Error {
    fn from(error: decigate_signing::Error) -> Self {
        Self::Bundle(error.into())
    }
}
