//! Confines, executes and traces a compile, then checks its outputs.
