//! Why a pass ends. A wait is a typed value, and only `describe` turns it into words.

mod describe;
mod on;
mod stop;

pub(crate) use describe::{Description, WaitKind};
pub(crate) use on::*;
pub(crate) use stop::{Need, Stop, waiting};
