//! Turns records into the packages that an output used.
