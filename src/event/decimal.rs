/// Parses a JSON number, multiplies it by ten to the power of `places`, and rounds it to an integer.
///
/// A number with no sign or exponent is parsed with integers, because `f64` cannot hold a count of
/// nanoseconds since 1970 exactly.
#[inline]
pub(crate) fn scale_decimal(number: &[u8], places: usize) -> Option<i64> {
    let point = number.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(number.len());
    let fraction = match &number[point..] {
        [] if point > 0 => &[],
        [b'.', fraction @ ..] if point > 0 && fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => {
            let scaled =
                str::from_utf8(number).ok()?.parse::<f64>().ok()? * 10f64.powi(places as i32);
            return (scaled.abs() < 9e18).then(|| scaled.round() as i64);
        }
    };
    // Nineteen digits fit in `u64`.
    if point + places > 19 {
        return None;
    }
    let append = |value: u64, digit: u8| value * 10 + u64::from(digit - b'0');
    let decimal = |place: usize| fraction.get(place).copied().unwrap_or(b'0');
    let value =
        (0..places).map(decimal).fold(number[..point].iter().copied().fold(0, append), append);
    (value + u64::from(decimal(places) >= b'5')).try_into().ok()
}
