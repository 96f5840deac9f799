//! Chooses one candidate per role. Pure: each constraint is a named rule, each rejection is data.
