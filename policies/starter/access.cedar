// Who may ask, and who may see records.
// Nothing is allowed unless a `permit` says so, and any `forbid` wins over every `permit`.

// A host may use the specs that are shared, and those that list its tenant.
@id("hosts-use-their-specs")
permit (principal, action == Action::"use", resource)
when { principal.roles.contains(Role::"host") }
when { resource.shared || resource.tenants.contains(principal.tenant) };

// An operator may fit a calibration, so long as the rows stay inside the gateway.
@id("operators-fit-in-process")
permit (principal, action == Action::"fit", resource)
when { principal.roles.contains(Role::"operator") && context.in_process }
when { resource.shared || resource.tenants.contains(principal.tenant) };

// The Jev route gives uncalibrated advice, which has no place in clinical work.
@id("no-advice-for-clinical-tenants")
forbid (principal, action == Action::"use", resource)
when { context.route == Route::"advisory" && principal.tenant.clinical };

@id("no-advice-on-phi")
forbid (principal, action == Action::"use", resource)
when { context.route == Route::"advisory" && context.data_class == DataClass::"phi" };

// Records stay within their tenant.
@id("staff-read-their-own-records")
permit (principal, action == Action::"read", resource)
when { resource == principal.tenant }
when { principal.roles.containsAny([Role::"auditor", Role::"reviewer", Role::"operator"]) };

@id("reviewers-label-their-own-records")
permit (principal, action == Action::"label", resource)
when { resource == principal.tenant && principal.roles.contains(Role::"reviewer") };
