//! What a cluster does to programs: kills, races, full and shared disks, other users.

mod containers;
mod disks;
mod injection;
mod kills;
mod races;
mod users;
