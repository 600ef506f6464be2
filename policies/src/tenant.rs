//! `tenants.toml`: who may call, and what each tenant is granted.

use std::num::NonZeroU32;
use std::sync::Arc;

use decigate_specs::{DataClass, is_name, named_enum, packs_or_crisis};
use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::retention::Retention;
use crate::sync::SyncGrant;
use crate::toml_file::TomlFile;
use crate::verdict_cache::VerdictCache;

/// The tenant of commands that are run without a caller's key.
pub const LOCAL_TENANT: &str = "_local";

named_enum! {
    /// What a caller is for.
    Role {
        Host = "host",
        Reviewer = "reviewer",
        Auditor = "auditor",
        Operator = "operator",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Tenant {
    pub name: String,
    pub clinical: bool,
    /// May use the Jev route.
    pub advisory: bool,
    /// Rule packs for requests that have no spec.
    pub tripwires: Vec<String>,
    /// The out-of-process backends granted.
    pub destinations: Vec<String>,
    /// Heads an accounting of disclosures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub legal_name: Option<String>,
    /// Without one, nothing of this tenant's can be destroyed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// Without one, its devices upload nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncGrant>,
}

/// Someone who may call, under one bundle.
#[derive(Debug, Serialize)]
pub struct Caller {
    pub name: String,
    #[serde(skip)]
    pub tenant: Arc<Tenant>,
    pub roles: Vec<Role>,
    pub data_class: DataClass,
    pub may_assert: Vec<DataClass>,
    pub expires: Option<Timestamp>,
    pub requests_per_minute: Option<NonZeroU32>,
    /// Under single sign-on, which of the issuer's users this is. Each has its own rate limit.
    #[serde(skip)]
    pub user: Option<String>,
    #[serde(skip)]
    pub(crate) verdicts: VerdictCache,
}

impl Caller {
    /// A caller that `tenants.toml` does not list: a local command, a signed-in person or a
    /// what-if.
    pub fn new(tenant: Arc<Tenant>, name: &str, roles: Vec<Role>, data_class: DataClass) -> Self {
        let name = name.into();
        let verdicts = VerdictCache::default();
        Self {
            name,
            tenant,
            roles,
            data_class,
            may_assert: Vec::new(),
            expires: None,
            requests_per_minute: None,
            user: None,
            verdicts,
        }
    }

    /// As `tenant/caller`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.tenant.name, self.name)
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TenantsFile {
    pub format: Option<u32>,
    #[serde(default)]
    pub tenant: IndexMap<String, TenantEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TenantEntry {
    #[serde(default)]
    clinical: bool,
    #[serde(default)]
    advisory: bool,
    #[serde(default)]
    tripwires: Vec<String>,
    #[serde(default)]
    destinations: Vec<String>,
    legal_name: Option<String>,
    retention: Option<toml::Value>,
    sync: Option<SyncGrant>,
    #[serde(default)]
    caller: IndexMap<String, CallerEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallerEntry {
    key_hash: Option<String>,
    roles: Option<Vec<Role>>,
    #[serde(default)]
    data_class: DataClass,
    #[serde(default)]
    may_assert: Vec<DataClass>,
    expires: Option<toml::Value>,
    requests_per_minute: Option<NonZeroU32>,
}

impl TenantEntry {
    /// The tenant, and its callers with their key hashes, of which an excerpt has none.
    pub fn check(
        self,
        name: &str,
        is_excerpt: bool,
        file: &mut TomlFile<'_>,
    ) -> (Arc<Tenant>, Vec<(Option<String>, Caller)>) {
        const NAME_FIX: &str =
            "use letters, digits, `.`, `_` and `-`, starting with a letter or digit";
        file.forbid(
            !is_name(name),
            &["tenant", name],
            "this is not a usable tenant name",
            NAME_FIX,
        );
        let retention = self.retention.as_ref().and_then(toml::Value::as_str);
        let retention = retention.and_then(Retention::parse);
        file.forbid(
            self.retention.is_some() && retention.is_none(),
            &["tenant", name, "retention"],
            "this is not a retention period",
            r#"write a whole number and its unit in quotes, as in "6 years" or "90 days""#,
        );
        file.require_printable(&["tenant", name, "legal_name"], self.legal_name.as_deref());
        let tripwires = packs_or_crisis(self.tripwires);
        let Self {
            clinical,
            advisory,
            destinations,
            ..
        } = self;
        let tenant = Arc::new(Tenant {
            name: name.into(),
            clinical,
            advisory,
            tripwires,
            destinations,
            legal_name: self.legal_name,
            retention,
            sync: self.sync,
        });
        if let Some(grant) = &tenant.sync {
            grant.check(name, tenant.clinical, tenant.retention.as_ref(), file);
        }
        let callers = self.caller.into_iter().map(|(caller, entry)| {
            let at = |key| ["tenant", name, "caller", &caller, key];
            file.forbid(
                !is_name(&caller),
                &at(""),
                "this is not a usable caller name",
                NAME_FIX,
            );
            let is_hash =
                |hash: &str| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
            let fault = match &entry.key_hash {
                Some(hash) if !is_hash(hash) => Some("this is not a key hash"),
                None if !is_excerpt => Some("`key_hash` is missing"),
                _ => None,
            };
            if let Some(fault) = fault {
                file.report(&at("key_hash"), fault, "let `decigate caller add` write it");
            }
            let expires = entry.expires.as_ref().map(expiry);
            file.forbid(
                expires == Some(None),
                &at("expires"),
                "this is not a date",
                "write it as 2030-01-31",
            );
            let roles = entry.roles.unwrap_or_else(|| vec![Role::Host]);
            let base = Caller::new(tenant.clone(), &caller, roles, entry.data_class);
            let CallerEntry {
                may_assert,
                requests_per_minute,
                ..
            } = entry;
            (
                entry.key_hash.map(|hash| hash.to_lowercase()),
                Caller {
                    may_assert,
                    expires: expires.flatten(),
                    requests_per_minute,
                    ..base
                },
            )
        });
        let callers = callers.collect();
        (tenant, callers)
    }
}

/// A time, or the start of a day in UTC; quoted or not.
pub(crate) fn expiry(value: &toml::Value) -> Option<Timestamp> {
    let text = value
        .as_str()
        .map(str::to_owned)
        .or_else(|| Some(value.as_datetime()?.to_string()))?;
    let day = || {
        Some(
            text.parse::<Date>()
                .ok()?
                .to_zoned(jiff::tz::TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    text.parse().ok().or_else(day)
}
