//! The speedup in figures three rows tall.

/// Each digit is five rows of three dots, top row first. The three low bits of a number are a row's dots.
const FONT: [[u8; 5]; 10] = [
    [7, 5, 5, 5, 7],
    [6, 2, 2, 2, 7],
    [7, 1, 7, 4, 7],
    [7, 1, 3, 1, 7],
    [5, 5, 7, 1, 1],
    [7, 4, 7, 1, 7],
    [7, 4, 7, 5, 7],
    [7, 1, 1, 1, 1],
    [7, 5, 7, 5, 7],
    [7, 5, 7, 1, 7],
];

/// One of the three screen rows that draw `number`. Characters other than digits and the point are skipped.
pub(super) fn row(number: &str, row: usize) -> String {
    let mut line = String::new();
    for c in number.chars() {
        let (dots, columns) = match c.to_digit(10) {
            Some(digit) => (FONT[digit as usize], 3),
            None if c == '.' => ([0, 0, 0, 0, 1], 1),
            None => continue,
        };
        let (upper, lower) = ((2 * row).checked_sub(1).map_or(0, |dot| dots[dot]), dots[2 * row]);
        for column in (0..columns).rev() {
            line.push(
                [' ', '▄', '▀', '█'][usize::from((upper >> column & 1) << 1 | lower >> column & 1)],
            );
        }
        line.push(' ');
    }
    line
}
