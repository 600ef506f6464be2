//! Suggesting the name that was meant.

/// A fix for a name that is not among `known`.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        None => "there are none yet; add it, or remove this reference".into(),
        Some(best) if likeness(best) > 0.8 => format!("did you mean `{best}`?"),
        Some(_) => {
            let more = if known.len() > 20 { ", ..." } else { "" };
            format!(
                "use one of: {}{more}",
                known.into_iter().take(20).collect::<Vec<_>>().join(", ")
            )
        }
    }
}
