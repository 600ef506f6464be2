//! Adding callers to `tenants.toml`, and taking them out.

use anyhow::{Context, Result, ensure};
use decigate_policies::Role;
use decigate_specs::{DataClass, is_name};
use toml_edit::{Array, value};

use crate::edit::edit_table;
use decigate_engine::sign_in::key_hash;
use decigate_runtime::Deployment;
use decigate_runtime::deployment::random_bytes;

const FILE: &str = "tenants.toml";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct NewCaller {
    /// The tenant; it is added if it is new
    pub tenant: String,
    pub name: String,
    /// host (the default), reviewer, auditor or operator; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    pub roles: Vec<Role>,
    /// The class of this caller's data: public, internal, personal, phi or unknown
    #[arg(long, value_name = "CLASS", default_value = "unknown")]
    pub data_class: DataClass,
    /// A class that its requests may claim instead; may be repeated
    #[arg(long, value_name = "CLASS")]
    pub may_assert: Vec<DataClass>,
    /// The day (UTC) on which the key stops working, as 2030-01-31
    #[arg(long, value_name = "DATE")]
    pub expires: Option<jiff::civil::Date>,
    #[arg(long, value_name = "N")]
    pub requests_per_minute: Option<std::num::NonZeroU32>,
}

/// Returns the new key. Only its hash is kept.
pub fn add(deployment: &Deployment, caller: &NewCaller) -> Result<String> {
    let NewCaller { tenant, name, .. } = caller;
    ensure!(
        is_name(tenant) && is_name(name),
        "names have letters, digits, `.`, `_` and `-`, and start with a letter or digit"
    );
    let key = format!("dg_{}", hex::encode(random_bytes()?));
    let roles = if caller.roles.is_empty() {
        &[Role::Host][..]
    } else {
        &caller.roles
    };
    edit_table(
        deployment,
        FILE,
        &["tenant", tenant, "caller", name],
        |table| {
            ensure!(
                table.is_empty(),
                "{tenant} already has a caller `{name}`; to replace its key, run `decigate caller remove {tenant} {name}` first"
            );
            let fields = [
                ("key_hash", Some(value(key_hash(&key)))),
                (
                    "roles",
                    Some(value(Array::from_iter(
                        roles.iter().map(|role| role.as_str()),
                    ))),
                ),
                ("data_class", Some(value(caller.data_class.as_str()))),
                (
                    "may_assert",
                    (!caller.may_assert.is_empty()).then(|| {
                        value(Array::from_iter(
                            caller.may_assert.iter().map(|class| class.as_str()),
                        ))
                    }),
                ),
                ("expires", caller.expires.map(|day| value(day.to_string()))),
                (
                    "requests_per_minute",
                    caller
                        .requests_per_minute
                        .map(|limit| value(i64::from(limit.get()))),
                ),
            ];
            fields
                .into_iter()
                .for_each(|(field, item)| drop(item.map(|item| table.insert(field, item))));
            Ok(())
        },
    )?;
    Ok(key)
}

pub fn remove(deployment: &Deployment, tenant: &str, name: &str) -> Result<()> {
    edit_table(deployment, FILE, &["tenant", tenant, "caller"], |callers| {
        callers
            .remove(name)
            .map(drop)
            .with_context(|| format!("{tenant} has no caller `{name}`; see `decigate caller list`"))
    })
}
