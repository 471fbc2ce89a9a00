//! Releases at the shipped defaults, with the Environment of the setup page.
