//! Plain data that the other modules pass between them.

#[macro_use]
mod keyword;

pub mod candidate;
pub mod explanation;
pub mod inventory;
pub mod invocation;
pub mod ir_job;
pub mod language;
pub mod lock;
pub mod package;
pub mod profile;
pub mod record;
pub mod request;
pub mod role;
pub mod target;
pub mod version;

pub use self::keyword::UnknownKeyword;
