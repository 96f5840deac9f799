//! Turns a profile and compiler arguments into commands, an environment and a policy.
