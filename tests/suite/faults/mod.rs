//! What a cluster does to programs: kills, races, full and shared disks, other users.

mod disks;
mod kills;
mod races;
mod users;
