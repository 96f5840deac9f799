//! Renders results for people and for other tools.

pub mod audit;
pub mod inspect;
pub mod packages;
