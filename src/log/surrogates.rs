use std::borrow::Cow;

/// Replaces each escape for half of a character. JSON allows those, and a program makes one when it cuts an emoji in two.
pub(crate) fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut paired) = (Cow::Borrowed(json), usize::MAX);
    for at in memchr::memmem::find_iter(json.as_bytes(), b"\\u") {
        let Some(half @ 0xD800..0xE000) = unit(at).filter(|_| at != paired) else { continue };
        let is_escaped =
            json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        if is_escaped {
            continue;
        }
        if half < 0xDC00 && matches!(unit(at + 6), Some(0xDC00..0xE000)) {
            paired = at + 6;
        } else {
            mended.to_mut().replace_range(at..at + 6, "\\ufffd");
        }
    }
    mended
}
