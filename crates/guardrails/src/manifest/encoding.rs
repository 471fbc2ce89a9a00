//! From bytes to text.

use std::borrow::Cow;

use super::Unreadable;

const MARK: char = '\u{feff}';

/// Takes UTF-8, and the UTF-16 that a redirection in Windows PowerShell writes.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the input, and pass over the rest.
    let fault = if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' };
    if let Some((before, _)) = text.split_once(fault) {
        let line = before.matches('\n').count() + 1;
        return Err(Unreadable::at(line, "this is not text; save the file as UTF-8"));
    }
    // Files that were joined each bring their own mark.
    Ok(if text.contains(MARK) { text.replace(MARK, "").into() } else { text })
}
