//! `[tenant.NAME.sync]`: leave for a tenant's devices to upload their records. Leave to decide on a
//! device is no leave to upload, so without this table nothing goes.

use decigate_specs::DataClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::retention::Retention;
use crate::toml_file::TomlFile;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SyncGrant {
    /// The gateway's address, as a device reaches it.
    #[schemars(with = "String")]
    pub destination: Url,
    /// The most sensitive class of data that an uploaded record may be about.
    pub data_class: DataClass,
    /// How long the gateway keeps the records, such as `6 years`.
    pub retention: String,
}

impl SyncGrant {
    /// Data that nobody has vouched for may be PHI.
    pub fn covers(&self, class: DataClass) -> bool {
        class.min(DataClass::Phi) <= self.data_class
    }

    /// Whether a device that was given `sent_under` has agreed to all of this grant's terms.
    pub fn is_within(&self, sent_under: &Self) -> bool {
        let periods =
            Retention::parse(&sent_under.retention).zip(Retention::parse(&self.retention));
        let is_kept_no_longer = periods.is_some_and(|(told, own)| !told.is_shorter_than(&own));
        self.destination == sent_under.destination && is_kept_no_longer
    }

    pub(crate) fn check(
        &self,
        tenant: &str,
        is_clinical: bool,
        least_retention: Option<&Retention>,
        file: &mut TomlFile<'_>,
    ) {
        let at = |key| ["tenant", tenant, "sync", key];
        file.forbid(
            !is_destination(&self.destination),
            &at("destination"),
            "this is not an address that records may go to",
            "use https, or http on loopback, with no user, query or fragment",
        );
        file.forbid(
            is_clinical && !self.covers(DataClass::Phi),
            &at("data_class"),
            "a clinical tenant's records are about PHI",
            r#"set data_class = "phi""#,
        );
        let Some(retention) = Retention::parse(&self.retention) else {
            let fix = r#"write a number and a unit, as "6 years""#;
            return file.report(&at("retention"), "this is not a retention period", fix);
        };
        if let Some(least) = least_retention
            && retention.is_shorter_than(least)
        {
            let message = format!("this tenant's records must be kept for {least}");
            file.report(&at("retention"), message, "make it at least as long");
        }
    }
}

fn is_destination(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback);
    let has_user = !url.username().is_empty() || url.password().is_some();
    is_private && !has_user && url.query().is_none() && url.fragment().is_none()
}
