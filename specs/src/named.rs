//! Enums whose variants have one fixed spelling in files, records and messages.

/// A text that spells no variant. It holds the spellings that there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("use one of: {}", .0.join(", "))]
pub struct UnknownVariant(pub &'static [&'static str]);

/// Defines one, with `ALL`, `as_str`, `Display` and `FromStr`.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        $(#[$meta])*
        pub enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownVariant;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let text = text.trim();
                let found = Self::ALL.iter().find(|one| one.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or($crate::UnknownVariant(&[$($text,)+]))
            }
        }
    };
}

/// As [`named_enum`], with a sentence for each variant that is both its documentation and the
/// result of a method.
#[macro_export]
macro_rules! explained_enum {
    (
        $(#[$meta:meta])* $name:ident,
        $(#[$doc:meta])* $method:ident { $($variant:ident = $code:literal: $words:literal,)+ }
    ) => {
        $crate::named_enum! { $(#[$meta])* $name { $(#[doc = $words] $variant = $code,)+ } }

        impl $name {
            $(#[$doc])*
            pub fn $method(self) -> &'static str {
                match self { $(Self::$variant => $words,)+ }
            }
        }
    };
}
