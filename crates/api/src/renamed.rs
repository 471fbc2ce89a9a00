//! Earlier names of public items.

/// A cell whose quarters have stand-ins.
#[deprecated(note = "use `DrainedCell`")]
pub type Away = crate::DrainedCell;
