//! Locking that a panic elsewhere cannot make fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No critical section here can be left half done, so a panic elsewhere spoils nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
