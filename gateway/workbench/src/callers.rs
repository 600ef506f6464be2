//! Adding callers to `tenants.toml`, and taking them out.

use decigate_policies::Role;
use decigate_specs::{DataClass, is_name};
use toml_edit::{Array, value};

use crate::edit::{EditError, edit_table};
use decigate_engine::sign_in::key_hash;
use decigate_runtime::Deployment;
use decigate_runtime::deployment::random_bytes;

const FILE: &str = "tenants.toml";

#[derive(Clone, Debug, Default)]
pub struct NewCaller {
    /// It is added if it is new.
    pub tenant: String,
    pub name: String,
    /// With none, the caller is a host.
    pub roles: Vec<Role>,
    pub data_class: DataClass,
    pub may_assert: Vec<DataClass>,
    pub expires: Option<jiff::civil::Date>,
    pub requests_per_minute: Option<std::num::NonZeroU32>,
}

/// Returns the new key. Only its hash is kept.
pub fn add(deployment: &Deployment, caller: &NewCaller) -> Result<String, EditError> {
    let NewCaller { tenant, name, .. } = caller;
    if !is_name(tenant) || !is_name(name) {
        return Err(EditError::BadName);
    }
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
            if !table.is_empty() {
                return Err(EditError::CallerExists {
                    tenant: tenant.clone(),
                    name: name.clone(),
                });
            }
            let roles: Array = roles.iter().map(|role| role.as_str()).collect();
            table.insert("key_hash", value(key_hash(&key)));
            table.insert("roles", value(roles));
            table.insert("data_class", value(caller.data_class.as_str()));
            if !caller.may_assert.is_empty() {
                let classes = caller.may_assert.iter().map(|class| class.as_str());
                table.insert("may_assert", value(Array::from_iter(classes)));
            }
            if let Some(day) = caller.expires {
                table.insert("expires", value(day.to_string()));
            }
            if let Some(limit) = caller.requests_per_minute {
                table.insert("requests_per_minute", value(i64::from(limit.get())));
            }
            Ok(())
        },
    )?;
    Ok(key)
}

pub fn remove(deployment: &Deployment, tenant: &str, name: &str) -> Result<(), EditError> {
    edit_table(deployment, FILE, &["tenant", tenant, "caller"], |callers| {
        if callers.remove(name).is_none() {
            return Err(EditError::NoCaller {
                tenant: tenant.into(),
                name: name.into(),
            });
        }
        Ok(())
    })
}
