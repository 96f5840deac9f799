//! Enums that users type and files store as fixed words.

#[derive(Debug, thiserror::Error)]
#[error("unknown {kind} `{word}`; expected one of: {expected}")]
pub struct UnknownKeyword {
    pub kind: &'static str,
    pub word: String,
    pub expected: String,
}

/// Declares an enum with one spelling per variant, for `Display`, `FromStr` and serde alike.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident, $kind:literal { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant,)+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::roles::UnknownKeyword;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                Self::ALL.iter().copied().find(|known| known.as_str() == word).ok_or_else(|| Self::Err {
                    kind: $kind,
                    word: word.to_owned(),
                    expected: [$($word,)+].join(", "),
                })
            }
        }
    };
}
