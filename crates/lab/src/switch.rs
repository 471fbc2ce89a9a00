//! The switch on each part that can be broken.

use serde::{Deserialize, Serialize};

/// Whether a fault is in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    /// It is.
    On,
    /// It is not.
    Off,
}
