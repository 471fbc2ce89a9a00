//! The engine in a model world, one second at a time, with the promises checked after every step.
//!
//! The model answers the real `Query` and `Effect` types. The promises are judged by what its
//! clients receive and by what its Git and DNS hold, never by a status.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]
#![allow(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    clippy::cast_possible_wrap
)]

mod model;
mod operator;
mod people;
mod promises;
mod setup;

mod controls;
mod corners;
mod flux;
mod gates;
mod limits;
mod notifications;
mod order;
mod pace;
mod preflight;
mod procedure;
mod random;
mod stored;
mod sweep;
mod upgrades;
